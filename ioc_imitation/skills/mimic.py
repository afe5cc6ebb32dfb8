"""The motion that `imitate` returns for a skill."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..motions import resample
from ..planning.mimic import Mimic
from .skill import described


@dataclass(frozen=True)
class GripperEvent:
    """The gripper moves from `before` to `after` between the times `begin` and `end`.

    Attributes:
        name, kind: of its place; the kind is "grasp" or "release". An opening on the way is "open" in both.
        time: the middle of the arm's rest, or when the hand passes the place if it does not stop.
    """

    name: str
    kind: str
    time: float
    begin: float
    end: float
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class SkillMimic(Mimic):
    """The optimum of a whole task. Its `system` is the arm, driven by accelerations.

    Attributes:
        gripper_moves: `events`, and the openings on the way to a grasp.
        places: the hand's pose at each, shape (4, 4).
        stages: when each begins and ends.
    """

    gripper_name: str = ""
    gripper_moves: tuple[GripperEvent, ...] = ()
    places: Mapping[str, np.ndarray] = field(default_factory=dict)
    stages: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def events(self) -> tuple[GripperEvent, ...]:
        return tuple(each for each in self.gripper_moves if each.kind != "open")

    @property
    def positions(self) -> np.ndarray:
        return self.states[:, : self.system.position_count]

    def during(self, stage: str) -> np.ndarray:
        """Return the rows of `positions` in a stage."""
        begin, end = self.stages[stage]
        return self.positions[(self.time > begin - 1e-9) & (self.time < end + 1e-9)]

    def on_clock(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Return at each `time` what is given at even phases of each stage."""
        spans = zip(self.stages.values(), parts, strict=True)
        clock = np.concatenate([np.linspace(begin, end, len(part)) for (begin, end), part in spans])
        return resample(clock, np.vstack(parts), self.time)

    def gripper_at(self, time: np.ndarray | float) -> np.ndarray:
        """Return the gripper's value, in the unit of the recordings."""
        value = np.full(np.shape(time), self.gripper_moves[0].before)
        for move in self.gripper_moves:
            done = np.clip((time - move.begin) / (move.end - move.begin), 0, 1)
            value = np.where(
                done > 0, move.before + (move.after - move.before) * done**2 * (3 - 2 * done), value
            )
            value = np.where(done < 1, value, move.after)
        return value

    @property
    def gripper(self) -> np.ndarray | None:
        """Its value at each `time`."""
        return self.gripper_at(self.time) if self.gripper_moves else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "events": [*map(asdict, self.events)],
            "places": {name: described(pose) for name, pose in self.places.items()},
            "stages": [
                {"name": name, "begin": begin, "end": end} for name, (begin, end) in self.stages.items()
            ],
        }

    def __str__(self) -> str:
        rows = [(begin, f"{name}, until {end:.2f} s") for name, (begin, end) in self.stages.items()]
        rows += [
            (each.time, "{} at ({:.3f}, {:.3f}, {:.3f})".format(each.name, *self.places[each.name][:3, 3]))
            for each in self.events
        ]
        return "\n".join(
            [
                super().__str__(),
                *(f"{time:7.2f} s  {text}" for time, text in sorted(rows, key=lambda row: row[0])),
            ]
        )
