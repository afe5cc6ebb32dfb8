"""What the recording node does: joint states in, one trajectory CSV for each demonstration out."""

import os
from array import array
from itertools import count
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..formats.messages import KINDS
from ..formats.samples import listing
from ..formats.writing import write_columns
from .joint_states import JointState
from .settings import RecordSettings

MOST_SAMPLES = 10_000_000
"""Of all joints together: 400 MB, or about 24 minutes of 7 joints at 1 kHz. A recording ends there."""


class Recorder:
    """A request that is refused raises an `InputError`, and loses nothing."""

    def __init__(self) -> None:
        self._series: dict[str, array[float]] | None = None
        self._joints: tuple[str, ...] = ()
        self._count = 0

    @property
    def recording(self) -> bool:
        return self._series is not None

    def start(self, settings: RecordSettings) -> str:
        if self.recording:
            raise InputError("A recording is under way. Call stop to save it, or discard.")
        self._series, self._joints, self._count = {}, settings.joints, 0
        return "recording"

    def add(self, message: JointState, now: float) -> None:
        if self._series is None or self._count >= MOST_SAMPLES:
            return
        for name, *values in message.by_joint():
            if name in self._joints or not self._joints:
                self._series.setdefault(name, array("d")).extend([message.stamp or now, now, *values])
                self._count += 1

    def discard(self) -> str:
        self._series = None
        return "discarded"

    def stop(self, settings: RecordSettings) -> str:
        """Save the recording under the first free name in the folder."""
        if self._series is None:
            raise InputError("Nothing is being recorded. Call start first.")
        tables = {name: _on_rising_clock(values) for name, values in self._series.items()}
        if max(map(len, tables.values()), default=0) < 2:
            self.discard()
            raise InputError(
                f"Nothing was saved, as no motion of {listing(self._joints) or 'any joint'} came on "
                f"{settings.joint_states}. Check the driver and the parameters, and start again."
            )
        columns = _on_one_clock(tables)
        names = (Path(settings.folder).expanduser() / f"demo_{number:03}.csv" for number in count(1))
        path = next(name for name in names if not os.path.lexists(name))
        write_columns(path, columns)
        time, missing = columns["time"], [joint for joint in self._joints if joint not in tables]
        gap = np.diff(time).max()
        remarks = [f"No position of {listing(missing)} came."] * bool(missing)
        remarks += [f"It has a gap of {gap:.2g} s."] * bool(gap > max(0.1, 10 * np.median(np.diff(time))))
        remarks += ["It reached the limit of its length, and ends there."] * (self._count >= MOST_SAMPLES)
        self.discard()
        saved = f"saved: {path.absolute()}, {len(time)} samples of {len(tables)} joints in {time[-1]:.3g} s."
        return " ".join([saved, *remarks])


def _on_rising_clock(values: "array[float]") -> np.ndarray:
    """Return rows of time, position, velocity and effort. A stamp that never changes gives way to receipt."""
    rows = np.array(values).reshape(-1, 5)
    rows = np.delete(rows, 1 if np.ptp(rows[:, 0]) else 0, axis=1)
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


def _on_one_clock(tables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the CSV's columns, at the times of the joint that moved and was reported most often."""
    time = max(tables.values(), key=lambda rows: (np.ptp(rows[:, 1]) > 1e-3, len(rows)))[:, 0]
    columns = {"time": time - time[0]}
    for index, kind in enumerate(KINDS, start=1):
        for joint, rows in tables.items():
            known = rows[np.isfinite(rows[:, index])]
            if 2 * len(known) > len(rows):
                columns[f"{joint}.{kind}"] = np.interp(time, known[:, 0], known[:, index])
    return columns
