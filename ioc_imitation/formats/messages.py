"""Joint states as messages, each of which names the joints that it carries."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..systems import System
from .gripper import gripper_labels
from .labels import fold
from .options import ReadOptions
from .samples import Log, limit_samples, listing

KINDS = ("position", "velocity", "effort")


class Messages:
    """Collects the values of a system's joints compactly, whatever order or subset each message has."""

    def __init__(self, system: System, options: ReadOptions) -> None:
        patterns, self._system, self._gripper = options.patterns, system, options.gripper
        self.count = 0
        self._joints = system.position_names
        self._kinds = [kind for kind in KINDS if not patterns or kind in patterns or kind == "position"]
        self._layouts: dict[tuple[str, tuple[str, ...]], tuple[array[int], bytearray]] = {}

    def add(self, names: Sequence[str], *fields: Any) -> None:
        """Add a message's positions, velocities and efforts; a field of another length is absent."""
        layout = tuple(names)
        for kind, values in zip(KINDS, fields, strict=False):
            if len(values) == len(layout) and kind in self._kinds:
                if (kind, layout) not in self._layouts:
                    self._layouts[kind, layout] = array("q"), bytearray()
                rows, kept = self._layouts[kind, layout]
                rows.append(self.count)
                kept += np.asarray(values, float).tobytes()
        self.count += 1
        limit_samples(self.count)

    def log(self, time: np.ndarray, origins: dict[str, list[str]], place: Callable[[int], str]) -> Log:
        seen = list(dict.fromkeys(name for _, layout in self._layouts for name in layout if name))
        folded, matched = {fold(joint): joint for joint in self._joints}, set()
        values: dict[str, dict[str, np.ndarray]] = {}
        grippers = gripper_labels(
            (name for name in seen if fold(name) not in folded), self._system, self._gripper
        )
        while self._layouts:
            (kind, layout), (rows, kept) = self._layouts.popitem()
            block = np.frombuffer(kept).reshape(len(rows), len(layout))
            for name, series in zip(layout, block.T, strict=True):
                joint = name if name in self._joints else folded.get(fold(name))
                if name in grippers and kind == "position":
                    matched.add(name)
                    values.setdefault("gripper", {}).setdefault(name, np.full(self.count, np.nan))[
                        np.asarray(rows)
                    ] = series
                if joint is None or (joint != name and joint in layout):
                    continue
                matched.add(name)
                if layout.count(name) > 1:
                    raise InputError(
                        f"{place(rows[0]).capitalize()} names {name!r} twice. Mend its publisher."
                    )
                if kind == "position" and np.isnan(series).any():
                    where = place(rows[int(np.argmax(np.isnan(series)))])
                    raise InputError(f"The position of {name} at {where} is NaN or empty. Remove it.")
                if joint not in values.setdefault(kind, {}):
                    values[kind][joint] = np.full(self.count, np.nan)
                values[kind][joint][np.asarray(rows)] = series
        if not seen:
            raise InputError(
                "Its messages have no positions with joint names. Record both, one for each joint."
            )
        if "position" not in values:
            raise InputError(
                f"It has positions of {listing(seen)}, but the robot's joints are "
                f"{listing(self._joints)}. Give the robot that was recorded."
            )
        others = [name for name in seen if name not in matched]
        notes = [f"Recorded, but no free joint of the robot: {listing(others)}."] * bool(others)
        return Log(time, values, origins, place, sparse=True, notes=notes)
