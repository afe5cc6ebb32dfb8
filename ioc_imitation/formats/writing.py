"""Writing a motion to a file, in the format that its suffix names."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike, replacing
from ..motions import Motion
from ..systems import Robot, System
from .ros_files import write_mcap, write_yaml


def motion_columns(system: System, motion: Motion) -> dict[str, np.ndarray]:
    """Return the columns of the trajectory CSV; the last row's control repeats the one before."""
    controls = np.vstack([motion.controls, motion.controls[-1:]])
    columns = {"time": motion.time, **dict(zip(system.state_names, motion.states.T, strict=True))}
    if not isinstance(system, Robot):
        return columns | dict(zip(system.control_names, controls.T, strict=True))
    if system.drive == "effort":
        efforts = controls @ system.selection.T
    else:
        if system.drive == "acceleration":
            columns |= dict(zip(system.control_names, controls.T, strict=True))
        if not system.has_inertia:
            return columns
        efforts = system.efforts(
            *np.hsplit(np.hstack([motion.states, controls]), 3 + (system.drive == "jerk"))[:3]
        )
    return columns | {
        f"{joint}.effort": series for joint, series in zip(system.joints, efforts.T, strict=True)
    }


def write_csv(path: PathLike, system: System, motion: Motion) -> None:
    gripper = getattr(motion, "gripper", None)
    beside = {} if gripper is None else {getattr(motion, "gripper_name", ""): gripper}
    write_columns(path, motion_columns(system, motion) | beside)


def write_columns(path: PathLike, columns: dict[str, np.ndarray]) -> None:
    with replacing(path) as scratch, open(scratch, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        # The apostrophe keeps a spreadsheet from running a joint's name as a formula.
        writer.writerow("'" * label.startswith(tuple("=+-@\t\r")) + label for label in columns)
        writer.writerows(row.tolist() for row in np.column_stack(list(columns.values())) + 0.0)


WRITERS: dict[str, Callable[[PathLike, System, Motion], None]] = {
    ".csv": write_csv,
    ".txt": write_csv,
    "": write_csv,
    ".yaml": write_yaml,
    ".yml": write_yaml,
    ".mcap": write_mcap,
}
"""By suffix. Each writes atomically."""


def writer_for(path: PathLike) -> Callable[[PathLike, System, Motion], None]:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(
            f"Cannot write {path}: the format is unknown. End it in {', '.join(filter(None, WRITERS))}."
        )
    return WRITERS[suffix]


def write_motion(path: PathLike, system: System, motion: Motion) -> None:
    """Write a motion of `system` at full precision, in the format of the path's suffix."""
    steps = len(motion.time) - 1
    shapes = (steps + 1, system.state_size), (steps, system.control_size)
    if (motion.states.shape, motion.controls.shape) != shapes:
        raise InputError(
            f"The motion has states {motion.states.shape} and controls {motion.controls.shape}, but "
            f"{system.name} needs {shapes[0]} and {shapes[1]}. Give the system that it was solved for."
        )
    writer_for(path)(path, system, motion)
