"""The options that say which robot is meant and how to read its recordings."""

import argparse
import math
import os
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import InputError

if TYPE_CHECKING:
    from ..motions import Demonstration
    from ..systems import System


class _Once(argparse.Action):
    """Stores a value, and refuses a second that would replace it."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (None, values):
            raise argparse.ArgumentError(self, "is given twice. Give it once.")
        setattr(namespace, self.dest, values)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _locks(text: str) -> list[tuple[str, float]]:
    try:
        return [
            (name.strip(), float(value)) for name, value in (each.rsplit("=", 1) for each in _names(text))
        ]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not JOINT=VALUE,..., as in elbow=0.5") from None


def _assignment(text: str) -> tuple[str, str]:
    name, found, value = text.partition("=")
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME:=VALUE, as in ur_type:=ur5e")
    return name.removesuffix(":"), value


def _window(text: str) -> tuple[float, float]:
    try:
        first, last = text.split(":")
        start, end = float(first or 0), float(last or math.inf)
        if 0 <= start < end:
            return start, end
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not START:END in rising seconds, as in 0:3.5")


def add_robot_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument_group("robot").add_argument, action=_Once)
    add("--actuated", type=_names, metavar="JOINT,...", help="the driven joints (default: all)")
    add(
        "--lock",
        type=_locks,
        action="extend",
        metavar="JOINT=VALUE,...",
        help="hold joints still, in rad or m; a * in a name stands for any text",
    )
    add("--hand", metavar="LINK", help="the end effector (default: the tool frame)")
    add(
        "--xacro-arg",
        type=_assignment,
        action="append",
        metavar="NAME:=VALUE",
        help="an argument of a xacro file; repeatable",
    )
    add(
        "--package-path",
        action="append",
        metavar="DIR",
        help="a folder that holds ROS packages, for $(find) and meshes; repeatable",
    )


def load_system(name_or_path: str, arguments: argparse.Namespace) -> "System":
    """Return the built-in system of this name, or the robot in this file, as the robot options say."""
    from ..systems import BUILTIN_SYSTEMS, Robot

    given = vars(arguments)
    options = {
        "actuated": given.get("actuated"),
        "locked": given.get("lock") and dict(given["lock"]),
        "hand": given.get("hand"),
    }
    options = {name: value for name, value in options.items() if value is not None}
    for option in "lock", "xacro_arg":
        if len(dict(pairs := given.get(option) or ())) < len(set(pairs)):
            raise InputError(f"--{option.replace('_', '-')} gives two values for one name. Give one.")
    if name_or_path in BUILTIN_SYSTEMS:
        if given.get("xacro_arg") or given.get("package_path"):
            raise InputError(f"{name_or_path} is built in. Leave out --xacro-arg and --package-path.")
        system = BUILTIN_SYSTEMS[name_or_path]()
        if not options:
            return system
        if not isinstance(system, Robot):
            raise InputError(f"{name_or_path} has no joints. Leave out --actuated, --lock and --hand.")
        return system.replace(**options)
    if not os.path.exists(name_or_path):
        raise InputError(
            f"Cannot read {name_or_path}: no such file. Give the path of a URDF, xacro or MJCF file, or one "
            f"of: "
            f"{', '.join(BUILTIN_SYSTEMS)}."
        )
    return Robot.from_urdf(
        name_or_path, dict(given.get("xacro_arg") or ()), given.get("package_path") or (), **options
    )


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "recordings",
        "In a column pattern, {joint} is a joint's name, {n} its number from 1 and {i} from 0. "
        "Once one pattern is given, only those given are read.",
    )
    add = partial(group.add_argument, action=_Once)
    add(
        "--position",
        metavar="PATTERN",
        help="the columns of positions, as in 'pos_meas{n}', or a bag's names",
    )
    add("--velocity", metavar="PATTERN", help="the columns of velocities")
    add("--effort", metavar="PATTERN", help="the columns of torques and forces")
    add("--time", metavar="COLUMN", help="the column of time stamps")
    add("--time-unit", choices=["s", "ms", "us", "ns"], help="the unit of a clock that does not show its own")
    add("--rate", type=float, metavar="HZ", help="the samples a second of a recording without a clock")
    add(
        "--angle-unit",
        type=lambda text: text.replace("normalized", "normalised"),
        choices=["rad", "deg", "normalised"],
        help="normalised is LeRobot's -100 to 100 (default: as the file shows, or else rad)",
    )
    add("--window", type=_window, metavar="A:B", help="seconds from the first sample; no further trimming")
    add(
        "--episodes",
        metavar="0,2,5-9",
        help="the episodes of a LeRobot folder or an HDF5 file (default: all)",
    )
    add(
        "--gripper",
        metavar="NAME",
        help="the gripper's joint or column, or none (default: the one that moves)",
    )
    add("--topic", action="append", help="a bag's topic; repeatable (default: those with the robot's joints)")
    add(
        "--object",
        action="append",
        metavar="NAME[=TOPIC]",
        help="an object's TF frame or topic of poses; repeatable",
    )


def recording_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_demonstration` and `read_motion` that were given."""
    from ..formats.options import ReadOptions

    names = (each.name for each in fields(ReadOptions))
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def read_recordings(
    paths: Sequence[str], system: "System", arguments: argparse.Namespace
) -> "list[Demonstration]":
    """Return every episode of every path."""
    from ..formats import read_demonstrations

    return read_demonstrations(list(paths), system, **recording_options(arguments))
