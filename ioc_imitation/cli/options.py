"""The options that say which robot is meant and how to read its recordings."""

import argparse
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError

if TYPE_CHECKING:
    from ..motions import Demonstration
    from ..systems import System

_RECORDING_OPTIONS = (
    "position",
    "velocity",
    "effort",
    "time",
    "time_unit",
    "topic",
    "angle_unit",
    "window",
    "rate",
    "gripper",
)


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
    add = parser.add_argument_group("robot").add_argument
    add("--actuated", type=_names, metavar="JOINT,...", help="the driven joints (default: all)")
    add(
        "--lock",
        type=_locks,
        action="extend",
        metavar="JOINT=VALUE,...",
        help="hold joints still, in rad or m",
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
    if name_or_path in BUILTIN_SYSTEMS:
        system = BUILTIN_SYSTEMS[name_or_path]()
        if not options:
            return system
        if not isinstance(system, Robot):
            raise InputError(f"{name_or_path} has no joints. Leave out --actuated, --lock and --hand.")
        return system.replace(**options)
    if not os.path.exists(name_or_path):
        raise InputError(
            f"Cannot read {name_or_path}: no such file. Give the path of a URDF or xacro file, or one of: "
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
    add = group.add_argument
    add("--position", metavar="PATTERN", help="the columns of positions, as in 'pos_meas{n}'")
    add("--velocity", metavar="PATTERN", help="the columns of velocities")
    add("--effort", metavar="PATTERN", help="the columns of torques and forces")
    add("--time", metavar="COLUMN", help="the column of time stamps")
    add("--time-unit", choices=["s", "ms", "us", "ns"], help="the unit of a clock that does not show its own")
    add("--rate", type=float, metavar="HZ", help="the samples a second of a recording without a clock")
    add(
        "--gripper",
        metavar="NAME",
        help="the gripper's joint or column, or none (default: the one that moves)",
    )
    add("--topic", help="the topic of a bag")
    add(
        "--angle-unit",
        choices=["rad", "deg"],
        default="rad",
        help="the unit of recorded angles (default: rad)",
    )
    add("--window", type=_window, metavar="A:B", help="seconds from the first sample; no further trimming")


def recording_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_demonstration` and `read_motion` that were given."""
    return {
        name: value for name in _RECORDING_OPTIONS if (value := getattr(arguments, name, None)) is not None
    }


def read_recordings(
    paths: Sequence[str], system: "System", arguments: argparse.Namespace
) -> "list[Demonstration]":
    from ..formats import read_demonstration

    return [read_demonstration(path, system, **recording_options(arguments)) for path in paths]
