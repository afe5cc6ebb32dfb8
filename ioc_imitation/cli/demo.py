"""Run the main job on the bundled 2-link arm."""

import argparse
import os

from .terminal import add_json_option, progress, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="demo", metavar="DIR", help="the folder to write (default: demo)")
    parser.add_argument("--pick", action="store_true", help="put a box into a bin, on the 5-joint arm")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.pick:
        _pick(arguments)
        return
    from ..experiments.demo import demo

    result = demo(arguments.out, progress)
    text = (
        f"{result.estimate}\n\nThe mimic's joints are within {result.joint_error:.2g} rad RMS of the "
        f"expert's, and its squared torque error is {result.torque_error:.2g}.\n"
        "Wrote expert.csv, cost.json and mimic.csv in "
        f"{arguments.out}. Open {os.path.join(arguments.out, 'scene.html')} to watch them."
    )
    report(arguments, result.to_dict(), text)


def _pick(arguments: argparse.Namespace) -> None:
    from ..experiments.pick_demo import demo_pick

    result = demo_pick(arguments.out, progress)
    text = (
        f"{result.estimate}\n\nWith the box and the bin where they never were:\n{result.mimic}\n"
        f"Wrote pick1.csv to pick5.csv, cost.json and mimic.csv in {arguments.out}. "
        f"Open {os.path.join(arguments.out, 'scene.html')} to watch it."
    )
    report(arguments, result.to_dict(), text)
