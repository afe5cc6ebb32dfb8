"""Learn a cost for each sub-folder of recordings, side by side."""

import argparse
import os
from typing import Any

from ..errors import InputError, IocError, SolveError
from .learn import add_learning_options, learning_options
from .options import add_recording_options, add_robot_options, load_system, recording_options
from .terminal import add_json_option, progress, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", metavar="ROBOT", help="a URDF or xacro file, or a built-in system")
    parser.add_argument("folder", metavar="FOLDER", help="each sub-folder NAME holds one task's recordings")
    parser.add_argument("--out", required=True, metavar="DIR", help="where each NAME.json is written")
    add_json_option(parser)
    add_learning_options(parser)
    add_robot_options(parser)
    add_recording_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..folders import learn_folder

    options, system = learning_options(arguments), load_system(arguments.robot, arguments)
    outcomes = learn_folder(
        system,
        arguments.folder,
        arguments.out,
        reading=recording_options(arguments),
        progress=progress,
        **options,
    )
    rows: list[dict[str, Any]] = []
    lines, width = [], max(map(len, outcomes))
    for name, outcome in outcomes.items():
        if isinstance(outcome, IocError):
            rows.append({"task": name, "failure": str(outcome)})
            news = f"failed: {outcome}"
        else:
            path = os.path.join(arguments.out, f"{name}.json")
            rows.append({"task": name, "failure": None, "output": path} | outcome.to_dict())
            error = f"{outcome.imitation_error:.2g} {rows[-1].get('unit', system.position_unit)}".strip()
            news = f"{len(outcome.mimics)} imitated to {error} RMS; wrote {path}"
        lines.append(f"{name:{width}}  {news}")
    report(arguments, {"tasks": rows}, "\n".join(lines))
    if failed := [each for each in outcomes.values() if isinstance(each, IocError)]:
        kind = InputError if all(isinstance(each, InputError) for each in failed) else SolveError
        raise kind(f"{len(failed)} of {len(outcomes)} tasks failed, and wrote nothing. The table says why.")
