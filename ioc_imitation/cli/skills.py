"""The options of `learn` and `imitate` that concern skills."""

import argparse
from collections.abc import Callable
from typing import Any

from ..errors import InputError
from .terminal import numbers


def _named(form: str, *counts: int) -> Callable[[str], tuple[str, Any]]:
    def parse(text: str) -> tuple[str, Any]:
        name, _, given = text.rpartition("=")
        if not name or len(values := numbers(given)) not in counts:
            raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
        return name.strip(), values if len(values) > 1 else values[0]

    return parse


def _repeatable(add: Callable[..., Any], option: str, form: str, counts: tuple[int, ...], text: str) -> None:
    add(option, type=_named(form, *counts), action="append", metavar=form, help=f"{text}; repeatable")


def _by_name(arguments: argparse.Namespace, option: str) -> dict[str, Any]:
    pairs = getattr(arguments, option) or ()
    if len(found := dict(pairs)) < len(pairs):
        raise InputError(f"--{option} names one place twice. Give each once.")
    return found


def add_skill_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("skills", "A gripper, objects or hand poses make a skill.").add_argument
    _repeatable(
        add, "--mark", "NAME=T", (1,), "a place: where the hand is at T seconds of the first recording"
    )
    add("--closed", choices=["low", "high"], help="which values close the gripper (default: from the data)")


def skill_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"mark": _by_name(arguments, "mark"), "closed": arguments.closed}


def add_place_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("places", "`learn` lists a skill's places.").add_argument
    _repeatable(add, "--place", "NAME=X,Y,Z[,ROLL,PITCH,YAW]", (3, 6), "where a place is now")
    _repeatable(add, "--move", "NAME=DX,DY,DZ[,YAW]", (3, 4), "the same, from its default")
    add(
        "--upright",
        type=float,
        nargs="?",
        const=True,
        metavar="DEGREES",
        help="the most that the hand tilts from how it held the object, or from its start (default: 5)",
    )


def place_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"upright": arguments.upright} | {name: _by_name(arguments, name) for name in ("place", "move")}
