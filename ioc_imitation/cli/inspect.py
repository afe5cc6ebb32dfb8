"""Say what was read, and whether recording and model agree."""

import argparse
import json

from .options import add_recording_options, add_robot_options, load_system, recording_options
from .terminal import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", metavar="ROBOT", help="a URDF, xacro or MJCF file, or a built-in system")
    parser.add_argument(
        "recordings", metavar="RECORDING", nargs="*", help="tables, bags, data sets or array files"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_robot_options(parser)
    add_recording_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..inspection import inspect

    report = inspect(
        load_system(arguments.robot, arguments), arguments.recordings, **recording_options(arguments)
    )
    say(json.dumps(report.to_dict(), indent=2) if arguments.json else str(report))
