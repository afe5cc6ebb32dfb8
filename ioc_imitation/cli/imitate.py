"""Solve for the motion that is optimal for a learned cost, on the true dynamics."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..outputs import MOTION, PAGE, check_not_learned_from, check_output
from .constraints import add_constraint_options, constraint_options
from .options import add_robot_options, load_system
from .skills import add_place_options, place_options
from .terminal import add_json_option, numbers, report

if TYPE_CHECKING:
    from ..costs import Cost
    from ..systems import System

_PASSED_ON = ("duration", "steps", "via", "hand_via", "hand_goal")


def _duration(text: str) -> float | str:
    try:
        return text if text == "free" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of seconds nor 'free'") from None


def _timed(text: str) -> tuple[float, list[float]]:
    try:
        time, values = text.split(":")
        return float(time), numbers(values)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not SECONDS:NUMBERS, as in 0.5:1,-0.3") from None


def _links(text: str) -> list[str]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not two links, as in forearm,base")
    return [name.strip() for name in text.split(",")]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cost", metavar="cost.json")
    parser.add_argument(
        "-o", "--output", metavar="mimic.csv", required=True, help="a table, or .yaml or .mcap for ROS 2"
    )
    parser.add_argument("--scene", metavar="scene.html", help="also write a page that plays the motion")
    add_json_option(parser)
    add = parser.add_argument_group(
        "task", "The defaults are the first demonstration's. Before a minus sign write =, as in --start=-1,0."
    ).add_argument
    add("--start", type=numbers, metavar="X,...", help="positions at rest, or a whole state")
    add("--goal", type=numbers, metavar="X,...", help="likewise")
    add("--hand-goal", type=numbers, metavar="X,Y,Z", help="where the hand ends; roll,pitch,yaw may follow")
    add("--duration", type=_duration, metavar="S", help="seconds, which rescale the motion, or 'free'")
    add(
        "--unwrapped",
        action="store_true",
        help="angles of continuous joints count whole turns from the start",
    )
    add("--extrapolate", action="store_true", help="allow a motion far outside what the evidence supports")
    add("--robot", metavar="ROBOT", help="another body with the same joints; for a skill, any arm")
    add("--steps", type=int, metavar="N", help="time steps (default: the cost's, or more if needed)")

    add = parser.add_argument_group("constraints", "Points are in the URDF's root frame, in m.").add_argument

    def repeatable(option: str, parse: Callable[[str], Any], form: str, text: str, **more: Any) -> None:
        add(option, type=parse, action="append", metavar=form, help=f"{text}; repeatable", **more)

    repeatable("--via", _timed, "T:POSITIONS", "positions to pass at a time")
    repeatable("--hand-via", _timed, "T:X,Y,Z", "a point for the hand to pass")
    add_constraint_options(add)
    add("--forget-obstacles", action="store_true", help="leave out those that `learn` was given")
    repeatable("--allow-contact", _links, "LINK,LINK", "two links that may touch")
    add("--no-self-collision", action="store_true", help="do not check the links against each other")
    add_place_options(parser)
    add_robot_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..costs import Cost
    from ..files import replacing
    from ..formats.writing import write_motion, writer_for
    from ..planning import imitate

    output, scene = arguments.output, arguments.scene
    if scene and (
        not scene.lower().endswith((".html", ".htm")) or os.path.abspath(scene) == os.path.abspath(output)
    ):
        raise InputError(
            f"The scene is a web page of its own, and {scene} is not named as one. Use scene.html."
        )
    writer_for(output)
    cost = Cost.load(arguments.cost)
    check_not_learned_from(output, arguments.cost, cost.evidence)
    for path, kind in (output, MOTION), (scene, PAGE):
        if path:
            check_output(path, kind, [arguments.cost, arguments.robot, arguments.limits])
    mimic = imitate(
        cost,
        arguments.start,
        arguments.goal,
        robot=_body(cost, arguments),
        extrapolate=arguments.extrapolate,
        unwrapped=arguments.unwrapped,
        forget_obstacles=arguments.forget_obstacles,
        self_collision=not arguments.no_self_collision,
        allow_contact=arguments.allow_contact or (),
        **constraint_options(arguments),
        **place_options(arguments),
        **{name: value for name in _PASSED_ON if (value := getattr(arguments, name)) is not None},
    )
    if scene:
        from ..viewer.mimics import mimic_html

        page = mimic_html(cost, mimic)
        with replacing(scene) as scratch:  # so that both files are written, or neither
            scratch.write_text(page, encoding="utf-8")
            write_motion(output, mimic.system, mimic)
    else:
        write_motion(output, mimic.system, mimic)
    report(arguments, mimic.to_dict(), f"{mimic}\nWrote {output}{f' and {scene}' if scene else ''}.")


def _body(cost: "Cost", arguments: argparse.Namespace) -> "System | None":
    from ..systems import Robot

    if arguments.robot:
        return load_system(arguments.robot, arguments)
    for name in ("actuated", "lock", "xacro_arg", "package_path"):
        if getattr(arguments, name):
            raise InputError(f"--{name.replace('_', '-')} says how to read a robot's file. Give --robot too.")
    if arguments.hand and isinstance(cost.system, Robot):
        return cost.system.replace(hand=arguments.hand)
    return None
