"""What every reader returns, and the limits that they share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError

MAX_FILE_BYTES = 4_000_000_000
MAX_SAMPLES = 5_000_000
MAX_COLUMNS = 10_000

ROS2_FILES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
"""How the files in a ROS 2 bag's folder end."""


@dataclass
class Log:
    """Values by joint on the recorder's clock, before any repair.

    Attributes:
        time: shape (n,), in seconds from the first sample.
        values: for "position", "velocity", "effort" and "acceleration", a series of shape (n,) by joint;
            for "gripper", by label; for "pose", by names such as `box.qx`.
        origins: for "time" and each kind of value, the columns or the topic that it came from.
        place: names a row for a person, such as "line 12".
        sparse: whether a row may carry only some joints; the others are then NaN.
        converted: the (kind, joint) series whose unit the file stated, and that are in SI units already.
    """

    time: np.ndarray
    values: dict[str, dict[str, np.ndarray]]
    origins: dict[str, list[str]]
    place: Callable[[int], str]
    sparse: bool = False
    converted: set[tuple[str, str]] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def limit_samples(count: int) -> None:
    if count > MAX_SAMPLES:
        raise InputError(f"It has more than the limit of {MAX_SAMPLES:,} samples. Cut out the motion.")


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names for a message, leaving out the end of a long list."""
    shown = ["".join(c if c.isprintable() else "?" for c in name[:80]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
