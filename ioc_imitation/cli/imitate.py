"""Solve for the motion that is optimal for a learned cost, on the true dynamics."""

import argparse

from .options import add_robot_options, load_system
from .terminal import add_json_option, check_output, numbers, report


def _duration(text: str) -> float | str:
    try:
        return text if text == "free" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of seconds nor 'free'") from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cost", metavar="cost.json")
    parser.add_argument("-o", "--output", metavar="mimic.csv", required=True)
    add_json_option(parser)
    add = parser.add_argument_group("task", "The defaults are the first demonstration's.").add_argument
    add(
        "--start",
        type=numbers,
        metavar="X,...",
        help="positions at rest, or a whole state; write --start=-1,0",
    )
    add("--goal", type=numbers, metavar="X,...", help="likewise")
    add("--duration", type=_duration, metavar="S", help="seconds, which rescale the motion, or 'free'")
    add("--robot", metavar="ROBOT", help="another body with the same joints")
    add("--steps", type=int, metavar="N", help="time steps (default: the cost's, or more if needed)")
    add_robot_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..control import imitate
    from ..costs import Cost
    from ..formats import write_motion

    check_output(arguments.output, [arguments.cost, arguments.robot])
    cost = Cost.load(arguments.cost)
    body = arguments.robot and load_system(arguments.robot, arguments)
    mimic = imitate(
        cost, arguments.start, arguments.goal, duration=arguments.duration, robot=body, steps=arguments.steps
    )
    write_motion(arguments.output, mimic.system, mimic)
    report(arguments, mimic.to_dict(), f"{mimic}\nWrote {arguments.output}.")
