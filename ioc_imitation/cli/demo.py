"""Run the main job on the bundled 2-link arm."""

import argparse
import os

from .terminal import add_json_option, progress, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="demo", metavar="DIR", help="the folder to write (default: demo)")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..experiments.demo import demo

    result = demo(arguments.out, progress)
    text = (
        f"{result.estimate}\n\nThe mimic's joints are within {result.joint_error:.2g} rad RMS of the "
        f"expert's, and its squared torque error is {result.torque_error:.2g}.\n"
        "Wrote expert.csv, cost.json and mimic.csv in "
        f"{arguments.out}. Open {os.path.join(arguments.out, 'scene.html')} to watch them."
    )
    report(arguments, result.to_dict(), text)
