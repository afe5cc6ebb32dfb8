"""What a command may write over: an empty file, or an earlier output of the same kind, known by content."""

import csv
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import PathLike

ENDS = 8192
"""The bytes at either end of a file in which its signature is looked for."""

MAX_MOTION_BYTES = 50_000_000


@dataclass(frozen=True)
class Kind:
    name: str
    recognises: Callable[[Path], bool]


def check_output(output: PathLike, kind: Kind, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or whose writing would lose a file."""
    if os.path.isdir(output):
        raise InputError(f"The output {output} is a folder. Name a file.")
    if os.path.exists(output) and not os.path.isfile(output):
        return  # a pipe or a device
    path = Path(os.path.realpath(output))
    folder = next(filter(os.path.lexists, path.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {output}: {folder} is no writable folder. Choose another path.")
    if not os.path.exists(path):
        return
    if any(each and os.path.exists(each) and path.samefile(each) for each in inputs):
        raise InputError(f"The output {output} is also an input, which would be lost. Name another file.")
    if path.stat().st_size and not (os.access(path, os.R_OK) and kind.recognises(path)):
        raise InputError(
            f"The output {output} exists and is not {kind.name} that ioc_imitation wrote, so it would be "
            "lost. Name another file, or remove that one first."
        )


def check_not_learned_from(output: PathLike, cost: PathLike, evidence: Mapping[str, Any]) -> None:
    """A solved motion may have served as a recording. The cost knows its name, and is no older than it."""
    path, entries = Path(os.path.realpath(output)), evidence.get("demonstrations")
    named = isinstance(entries, list) and any(
        isinstance(each, dict) and each.get("source") == path.name for each in entries
    )
    if named and os.path.isfile(path) and os.path.getmtime(path) <= os.path.getmtime(cost):
        raise InputError(
            f"The output {output} is a recording that {cost} was learned from. Name another file."
        )


def signed(signature: bytes) -> Callable[[Path], bool]:
    """Return a test of whether a regular expression is found at the start or the end of a file."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(ENDS)
            file.seek(max(file.tell(), path.stat().st_size - ENDS))
            return bool(re.search(signature, head + file.read()))

    return recognises


def _is_solved_table(path: Path) -> bool:
    """A recording may have the very same columns, but it has not a solver's numbers.

    Those are at full precision and on an even clock. The last row has a new state but repeats the controls;
    or under a jerk, which has no column, the accelerations integrate exactly to the velocities.
    """
    try:
        labels, *rows = csv.reader(path.read_text("utf-8").splitlines())
        while (
            labels[-2].endswith((".acceleration", ".effort"))
            and "." not in labels[-1]
            and rows[-1][1:] == rows[-2][1:]
        ):
            rows.pop()  # a skill may end at rest, once its gripper has acted
        columns = dict(zip(labels, zip(*(map(float, row) for row in rows), strict=True), strict=True))
        time = columns.pop("time")
        step = time[-1] - time[-2]
    except (ValueError, LookupError, csv.Error):
        return False
    if any(repr(float(cell)) != cell for row in rows for cell in row) or not columns:
        return False
    if len(time) > 2 and not math.isclose(time[-2] - time[-3], step):
        return False
    if all(len(set(column)) == 1 for column in columns.values()):
        return True  # nothing moves
    if all(float(f"{value:.15g}") == value for column in columns.values() for value in column):
        return False
    velocities, accelerations, efforts = (
        [column for label, column in columns.items() if label.endswith(ending)]
        for ending in (".velocity", ".acceleration", ".effort")
    )

    def held(controls: list[tuple[float, ...]]) -> bool:
        return any(map(any, controls)) and all(u[-1] == u[-2] for u in controls)

    def integrated(share: float) -> bool:
        """v+ - v = h ((1 - share) a + share a+)."""
        return bool(accelerations) and all(
            math.isclose(v[-1] - v[-2], step * (a[-2] + share * (a[-1] - a[-2])), rel_tol=1e-6, abs_tol=1e-9)
            for v, a in zip(velocities, accelerations, strict=False)
        )

    last = [] if "." in labels[-1] else [columns[labels[-1]]]  # a control of a system without joints
    return rows[-1][1:] != rows[-2][1:] and (held(efforts) or held(last) or integrated(0) or integrated(0.5))


def _is_trajectory_bag(path: Path) -> bool:
    from rosbags.rosbag2 import Reader

    try:
        with Reader(path) as bag:
            arm = [topic for topic in bag.topics if topic != "/gripper_trajectory"]
            return bag.message_count == len(bag.topics) and arm == ["/joint_trajectory"]
    except Exception:  # a damaged bag can fail in any way
        return False


def _is_motion(path: Path) -> bool:
    is_message = signed(rb"\Aheader:\s+stamp: \{sec: 0, nanosec: 0\}\s+frame_id: ''\s+joint_names:")
    other = _is_trajectory_bag if path.suffix.lower() == ".mcap" else _is_solved_table
    return path.stat().st_size <= MAX_MOTION_BYTES and (is_message(path) or other(path))


COST = Kind("a cost", signed(rb'"format":\s*"ioc_imitation\.cost"'))
MOTION = Kind("a motion", _is_motion)
PAGE = Kind("a page", signed(rb'(?s)\A<!DOCTYPE html>.*img-src data:">\s*<link rel="icon" href="data:,">'))
PLOT = Kind("a plot", signed(rb"Matplotlib v"))
