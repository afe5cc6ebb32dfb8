"""How a recording is to be read."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .labels import TIME_UNITS
from .samples import listing

ANGLE_UNITS = ("rad", "deg", "normalised")

_SUITS = {
    "time": "a table or arrays, and a bag's messages have their own stamps",
    "time_unit": "a clock in one column of plain numbers",
    "rate": "a table or arrays without a clock",
    "topic": "a bag",
    "object": "a bag; a table gives an object as the columns NAME.x, NAME.y, NAME.z",
    "episodes": "a source of several episodes, such as a LeRobot folder or an HDF5 file",
    "angle_unit": "angles whose labels state no other unit",
}


@dataclass(frozen=True, eq=False)
class ReadOptions:
    """The keywords of every function that reads recordings.

    Attributes:
        position, velocity, effort: column patterns with {joint}, {n} (from 1) or {i} (from 0), or
            comma-separated labels. Once one is given, only those given are read.
        time: the label of the clock; for arrays without one, the stamps themselves or the step.
        time_unit: "s", "ms", "us" or "ns", where neither the label nor the stamps say.
        rate: the samples a second of a recording without a clock.
        topic: the topic of a bag, or several. By default all that carry different joints of the robot.
        angle_unit: "rad", "deg", or "normalised" for -100 to 100 across each joint's limits. By default
            radians, unless the file shows otherwise.
        window: (start, end) in seconds from the first sample, both included; None leaves an end open.
        gripper: the gripper's joint or column, or "none". By default it is the one that moves.
        episodes: the numbers of the episodes to read, or text such as "0,2,5-9". By default all.
        object: for a bag, "NAME" of a TF frame or "NAME=TOPIC" of poses, or several.
    """

    position: str | None = None
    velocity: str | None = None
    effort: str | None = None
    time: str | ArrayLike | None = None
    time_unit: str | None = None
    rate: float | None = None
    topic: str | Sequence[str] | None = None
    angle_unit: str | None = None
    window: tuple[float | None, float | None] | None = None
    gripper: str | None = None
    episodes: str | int | Sequence[int] | None = None
    object: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.angle_unit not in (None, *ANGLE_UNITS) or self.time_unit not in (None, *TIME_UNITS):
            raise InputError(
                f"The angle unit is one of {listing(ANGLE_UNITS)}, and the time unit one of "
                f"{listing(TIME_UNITS)}."
            )
        if self.patterns and self.position is None:
            raise InputError("Once a column pattern is given, only those given are read. Add --position.")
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

    @property
    def topics(self) -> list[str]:
        return [self.topic] if isinstance(self.topic, str) else list(self.topic or ())

    @property
    def objects(self) -> dict[str, str]:
        """The topic or the frame of each object."""
        given = [
            each.partition("=")
            for each in ([self.object] if isinstance(self.object, str) else self.object or ())
        ]
        if len(objects := {name: source or name for name, _, source in given}) < len(given) or "" in objects:
            raise InputError("Give each --object a name of its own, as in --object cup=/cup/pose.")
        return objects

    @cached_property
    def episode_numbers(self) -> set[int] | None:
        if self.episodes is None:
            return None
        text = (
            self.episodes if isinstance(self.episodes, str) else ",".join(map(str, np.ravel(self.episodes)))
        )
        spans = [re.fullmatch(r"\s*(\d{1,6})(?:-(\d{1,6}))?\s*", part) for part in text.split(",")]
        ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else () for span in spans]
        if not all(ranges):
            raise InputError(f"{text[:80]!r} is no list of episodes. Give it as in --episodes 0,2,5-9.")
        return set().union(*ranges)

    def refuse_unused(self, used: Collection[str]) -> None:
        for name, suits in _SUITS.items():
            if getattr(self, name) is not None and name not in used:
                raise InputError(
                    f"--{name.replace('_', '-')} has no effect here: it is for {suits}. Leave it out."
                )
