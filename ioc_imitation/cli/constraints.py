"""The options for limits, obstacles and goal sets, which `learn`, `compare` and `imitate` share."""

import argparse
from collections.abc import Callable
from typing import Any

from .terminal import numbers

_RATES = ("velocity", "acceleration", "jerk", "effort")


def _triples(form: str, *counts: int) -> Callable[[str], list[list[float]]]:
    def parse(text: str) -> list[list[float]]:
        values = numbers(text)
        if len(values) not in counts:
            raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
        return [values[first : first + 3] for first in range(0, len(values), 3)]

    return parse


def add_constraint_options(add: Callable[..., Any]) -> None:
    for kind, second in ("plane", "normal"), ("line", "direction"):
        text = f"the hand ends anywhere on this {kind}: a point and its {second}"
        add(f"--goal-{kind}", type=numbers, metavar="X,Y,Z,DX,DY,DZ", help=text)
    add("--limits", metavar="joint_limits.yaml", help="tighter limits, in MoveIt's format")
    for kind in _RATES:
        add(f"--max-{kind}", type=float, metavar="SIZE", help="one limit for every joint")
    add("--floor", type=float, metavar="Z", help="a height to stay above")
    sphere, box = "X,Y,Z,RADIUS", "X,Y,Z,SX,SY,SZ"
    add(
        "--sphere",
        type=_triples(sphere, 4),
        action="append",
        metavar=sphere,
        help="an obstacle; repeatable",
        dest="spheres",
    )
    add(
        "--box",
        type=_triples(f"{box}[,ROLL,PITCH,YAW]", 6, 9),
        action="append",
        metavar=box,
        help="centre, sides; roll,pitch,yaw may follow; repeatable",
        dest="boxes",
    )
    add("--clearance", type=float, metavar="M", help="from the floor and obstacles (default: 0.01)")


def constraint_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return those that were given, as keywords."""
    from ..planning import Limits

    sizes = {kind: size for kind in _RATES if (size := getattr(arguments, f"max_{kind}")) is not None}
    limits = [Limits(**sizes)] if sizes else []
    if arguments.limits:
        from ..formats.joint_limits import read_limits

        limits.append(read_limits(arguments.limits))
    given = {
        name: getattr(arguments, name)
        for name in ("goal_plane", "goal_line", "floor", "spheres", "boxes", "clearance")
    }
    return {name: value for name, value in given.items() if value is not None} | {"limits": limits}


def add_body_options(parser: argparse.ArgumentParser) -> None:
    """Add those of `learn` and `compare`; `body_options` reads them back."""
    about = "Limits and obstacles are those that the demonstrator had to respect."
    add = parser.add_argument_group("body", about).add_argument
    add("--fixed-body", action="store_true", help="believe the URDF: look for no payload, friction or limit")
    add_constraint_options(add)


def body_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return constraint_options(arguments) | {"fixed_body": arguments.fixed_body}
