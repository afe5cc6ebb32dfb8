"""What was recorded (`Demonstration`) and what obeys a model (`Motion`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .errors import InputError

_SERIES = ("time", "positions", "velocities", "controls", "gripper", "hand")


@dataclass(frozen=True, eq=False)
class Motion:
    """States on a clock, with each control held over its step.

    Attributes:
        time: shape (N + 1,), in seconds.
        states: x, shape (N + 1, n_x); for a robot, joint positions and then velocities.
        controls: u, shape (N, n_u); row k acts from time[k] to time[k + 1].
    """

    time: np.ndarray
    states: np.ndarray
    controls: np.ndarray

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[0])


@dataclass(frozen=True, eq=False)
class Demonstration:
    """The raw samples of one recorded motion, in SI units, on any rising clock.

    Attributes:
        time: shape (n,), in seconds.
        positions: shape (n, p); joint positions, or the whole state of a `System`.
        velocities: shape (n, p), if recorded.
        controls: shape (n, n_u), if recorded, for the driven joints; a row is held until the next.
        names: the joints (or states) of the columns of `positions`; empty means all, in order.
        source: where it came from, for messages.
        notes: what a person should know about how it was read.
        trim: whether rest at its ends may be cut off; false once the user has chosen a window.
        rests: whether the recording was seen to rest before and after these samples.
        gripper: shape (n,), the gripper's opening, if it moves. It is not among `positions`. A joint's
            is in SI units, and a column's as recorded, such as 0 and 1.
        gripper_name: its joint, or else the label of its column.
        objects: by name, shape (n, 3) or (n, 7): x, y, z and optionally the quaternion qx, qy, qz, qw.
        hand: the same for the hand, in a recording without joints; `positions` then has shape (n, 0).
        unit_known: whether the user or the file stated the angles' unit, so that large ones are believed.
    """

    time: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray | None = None
    controls: np.ndarray | None = None
    names: tuple[str, ...] = ()
    source: str = "the demonstration"
    notes: tuple[str, ...] = ()
    trim: bool = True
    rests: tuple[bool, bool] = (False, False)
    gripper: np.ndarray | None = None
    gripper_name: str = "gripper"
    objects: Mapping[str, np.ndarray] = field(default_factory=dict)
    hand: np.ndarray | None = None
    unit_known: bool = False

    def __post_init__(self) -> None:
        for name in _SERIES:
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, self._checked(name, given))
        objects = {name: self._checked("objects", each) for name, each in self.objects.items()}
        object.__setattr__(self, "objects", objects)
        if len(self.time) < 2:
            raise InputError(f"{self.source} has fewer than two samples. Record a whole motion.")
        if (np.diff(self.time) <= 0).any():
            row = int(np.argmax(np.diff(self.time) <= 0)) + 1
            raise InputError(
                f"{self.source}: the clock does not rise at sample {row + 1} ({self.time[row - 1]:g} s, then "
                f"{self.time[row]:g} s). Sort the samples, or split the recording there."
            )

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[0])

    @property
    def shows_a_skill(self) -> bool:
        """Whether it has a gripper that moves, objects, or the hand's poses."""
        return self.gripper is not None or bool(self.objects) or self.hand is not None

    def _checked(self, name: str, given: np.ndarray) -> np.ndarray:
        values = np.array(given, dtype=float)
        if values.ndim != (1 if name in ("time", "gripper") else 2) or len(values) != len(self.time):
            raise InputError(
                f"{self.source}: `{name}` has shape {values.shape}. Give one row for each time stamp."
            )
        if name in ("hand", "objects") and values.shape[1] not in (3, 7):
            raise InputError(
                f"{self.source}: a pose in `{name}` has {values.shape[1]} columns. Give x, y, z, and "
                "optionally qx, qy, qz, qw."
            )
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise InputError(f"{self.source}: sample {row + 1} of `{name}` is NaN or infinite. Remove it.")
        return values

    def take(self, rows: slice | np.ndarray) -> "Demonstration":
        """Return these samples of everything that was recorded, on a clock that starts at 0."""
        series = {name: each[rows] for name in _SERIES if (each := getattr(self, name)) is not None}
        series["time"] = series["time"] - series["time"][:1]
        return replace(self, **series, objects={name: each[rows] for name, each in self.objects.items()})

    @classmethod
    def from_motion(cls, motion: Motion, position_count: int, source: str = "the motion") -> "Demonstration":
        """Treat a computed motion as a recording of its states and controls."""
        positions, rest = motion.states[:, :position_count], motion.states[:, position_count:]
        controls = np.vstack([motion.controls, motion.controls[-1:]])
        return cls(motion.time, positions, rest if rest.size else None, controls, source=source, trim=False)


def resample(time: np.ndarray, values: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Return the columns of `values`, given at `time`, interpolated linearly at `clock`."""
    return np.column_stack([np.interp(clock, time, column) for column in values.T])
