"""How a recording is to be read."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from ..errors import InputError
from .labels import TIME_UNITS
from .samples import listing


@dataclass(frozen=True, eq=False)
class ReadOptions:
    """The keywords of every function that reads recordings.

    Attributes:
        position, velocity, effort: column patterns with {joint}, {n} (from 1) or {i} (from 0), or
            comma-separated labels. Once one is given, only those given are read.
        time: the label of the clock; for arrays without one, the stamps themselves or the step.
        time_unit: "s", "ms", "us" or "ns", where neither the label nor the stamps say.
        rate: the samples a second of a recording without a clock.
        topic: the topic of a bag.
        angle_unit: "rad" or "deg", for the turning joints' columns that state no unit.
        window: (start, end) in seconds from the first sample, both included; None leaves an end open.
        gripper: the gripper's joint or column, or "none". By default it is the one that moves.
    """

    position: str | None = None
    velocity: str | None = None
    effort: str | None = None
    time: str | ArrayLike | None = None
    time_unit: str | None = None
    rate: float | None = None
    topic: str | None = None
    angle_unit: str = "rad"
    window: tuple[float | None, float | None] | None = None
    gripper: str | None = None

    def __post_init__(self) -> None:
        if self.angle_unit not in ("rad", "deg") or self.time_unit not in (None, *TIME_UNITS):
            raise InputError(f"The angle unit is rad or deg, and the time unit one of {listing(TIME_UNITS)}.")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise InputError(f"The rate is {self.rate:g}. Give the samples a second, as in --rate 30.")
        if self.rate is not None and (self.time is not None or self.time_unit is not None):
            raise InputError(
                "--rate is for a recording without a clock. Leave out it, or --time and its unit."
            )

    @property
    def patterns(self) -> dict[str, str]:
        given = {"position": self.position, "velocity": self.velocity, "effort": self.effort}
        return {kind: pattern for kind, pattern in given.items() if pattern is not None}

    @property
    def tick(self) -> float | None:
        """The seconds in one unit of the clock, if given."""
        return TIME_UNITS.get(self.time_unit or "")
