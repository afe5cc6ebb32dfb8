"""What every reader returns, and the limits that they share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import InputError

MAX_FILE_BYTES = 4_000_000_000
MAX_SAMPLES = 5_000_000
MAX_COLUMNS = 10_000
MAX_EPISODES = 10_000

HDF5_FILES = (".hdf5", ".h5", ".hdf")
LEROBOT_INFO = "meta/info.json"
ROS2_FILES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
"""How the files in a ROS 2 bag's folder end."""

Signals = dict[str, dict[str, np.ndarray]]
"""Series by joint for "position", "velocity", "effort" and "acceleration", by label for "gripper", and by
names such as `box.qx` for "pose"."""


@dataclass
class Log:
    """Signals on the recorder's clock, before any repair. NaN stands where a row lacks one.

    Attributes:
        time: shape (n,), in seconds.
        origins: for "time" and each kind of value, the columns or the topics that it came from.
        place: names a row for a person, such as "line 12".
        sparse: whether rows are messages, each with some of the joints and perhaps out of order.
        units: the size of the unit of each (kind, joint) whose label states one. These are in SI already.
        lerobot: whether angles may be in any of LeRobot's units.
        episodes: the number of each row's episode, if there are any.
        used: which of the options that suit only some formats had an effect.
    """

    time: np.ndarray
    values: Signals
    origins: dict[str, list[str]]
    place: Callable[[int], str]
    sparse: bool = False
    units: dict[tuple[str, str], float] = field(default_factory=dict)
    lerobot: bool = False
    episodes: np.ndarray | None = None
    used: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def take(self, rows: np.ndarray) -> "Log":
        """Return these rows, with notes of their own."""
        return replace(
            self,
            time=self.time[rows],
            values={
                kind: {key: each[rows] for key, each in part.items()} for kind, part in self.values.items()
            },
            origins=dict(self.origins),
            place=lambda row: self.place(rows[row]),
            notes=[],
        )


def limit_samples(count: int) -> None:
    if count > MAX_SAMPLES:
        raise InputError(
            f"It has more than the limit of {MAX_SAMPLES:,} samples. Cut out the motion, or choose "
            f"--episodes."
        )


def limit_bytes(count: int, limit: int | None = None) -> None:
    if count > (limit := limit or MAX_FILE_BYTES):
        raise InputError(f"Its contents are past the limit of {limit / 1e9:g} GB. Cut out the motion.")


def choose_episodes(present: Iterable[int], wanted: Iterable[int] | None) -> list[int]:
    present = sorted(present)
    if lacking := sorted(set(wanted or ()).difference(present)):
        raise InputError(
            f"It has no episode {listing(map(str, lacking))}. Give --episodes some of "
            f"{listing(map(str, present))}."
        )
    if len(chosen := present if wanted is None else sorted(wanted)) > MAX_EPISODES:
        raise InputError(
            f"It has more than the limit of {MAX_EPISODES:,} episodes. Choose some with --episodes."
        )
    return chosen


@contextmanager
def parsing(kind: str, remedy: str = "Save it again") -> Iterator[None]:
    """Name the cause when a library fails: damage surfaces as any error of its parsers and decompressors."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(f"It is no readable {kind} ({reason}). {remedy}.") from error


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names for a message, leaving out the end of a long list."""
    shown = ["".join(c if c.isprintable() else "?" for c in name[:80]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
