"""What every method is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import casadi as ca
import numpy as np

from ..costs import Cost, Feature, Features
from ..costs.families import Family, Scales
from ..motions import Demonstration
from ..parallel import SERIAL, Workers
from ..planning.respected import demands_of
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.scaling import spreads
from .contacts import Contacts
from .projection import Projection, project
from .rest import at_rest
from .smoothing import Smoothed, smooth

ALIKE = 0.1
"""Durations or goals that differ by less than this share, or of the spread, say nothing of other ones."""

SLOW = 0.2
"""Of the peak speed: a person's motion that is cut off below this was coming to rest."""


class Count(str):
    """A line of progress that also says how much of the work is `done`, out of a `total`."""

    done: int
    total: int

    @classmethod
    def of(cls, done: int, total: int, line: str) -> "Count":
        count = cls(line)
        count.done, count.total = done, total
        return count


def quiet(_: str) -> None:
    """Report no progress."""


@dataclass(frozen=True, eq=False)
class Task:
    """A system and demonstrations whose columns are its own.

    Attributes:
        free_end: whether the motions end wherever is cheapest, so that a terminal cost is to be learned.
        steps, integrator: the user's choice, if any; `projection.expansion.grid` is what is used.
        progress: takes one line of news for a person.
        fixed_body: whether the system is to be believed as it is.
        respected: obstacles and limits that the demonstrator had to respect, as a `Cost` keeps them.
        held_ends: whether to fit between the demonstrated ends even if the goal is a set.
    """

    system: System
    demonstrations: tuple[Demonstration, ...]
    free_end: bool = False
    steps: int | None = None
    integrator: str | None = None
    workers: Workers = SERIAL
    progress: Callable[[str], None] = field(default=quiet)
    fixed_body: bool = True
    respected: Mapping[str, Any] = field(default_factory=dict)
    held_ends: bool = False
    _variants: dict[tuple[object, ...], "Task"] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"progress": quiet, "workers": SERIAL, "_variants": {}}

    @cached_property
    def curves(self) -> list[Smoothed]:
        """The smoothed positions, on clocks that start at 0."""
        return [smooth(each.time - each.time[0], each.positions) for each in self.demonstrations]

    @cached_property
    def durations(self) -> np.ndarray:
        return np.array([each.duration for each in self.demonstrations])

    @cached_property
    def positions(self) -> np.ndarray:
        """The smoothed positions at 51 phases, shape (D, 51, n)."""
        return np.array(
            [own.curve(np.linspace(0, t, 51)) for own, t in zip(self.curves, self.durations, strict=True)]
        )

    @cached_property
    def spread(self) -> float:
        """The RMS distance of the positions from their means."""
        return float(np.sqrt(self.positions.var((0, 1)).mean())) or 1.0

    @cached_property
    def resting(self) -> np.ndarray:
        """Whether each demonstration begins and ends at rest, shape (D, 2). Passive joints must show it."""
        if not self.is_flat:
            return np.array([each.rests for each in self.demonstrations])
        pairs = zip(self.demonstrations, self.curves, strict=True)
        found = np.array([at_rest(each, float(curve.noise.max())) for each, curve in pairs])
        # Without velocities, a start that is sharper than the noise lets show passes for one under way.
        return found | np.outer(
            [each.velocities is None for each in self.demonstrations], found.mean(0) > 0.25
        )

    @cached_property
    def slow(self) -> np.ndarray:
        """The same for motions that are no optimiser's, whose slow ends count as rest too."""
        speeds = np.linalg.norm(np.gradient(self.positions, axis=1, edge_order=2), axis=2)
        return self.resting | self.is_flat & (speeds[:, [0, -1]] < SLOW * speeds.max(1, keepdims=True))

    @cached_property
    def onset_doubts(self) -> np.ndarray:
        """The seconds by which each end may be mistimed, shape (D, 2): up to a sample, if it was cut."""
        return np.array(
            [np.multiply(each.rests, each.duration / len(each.time)) for each in self.demonstrations]
        )

    @property
    def end_spread(self) -> float:
        """The RMS distance of the demonstrations' ends from their means."""
        return float(np.sqrt(self.positions[:, [0, -1]].var(0).mean()))

    @property
    def are_repeats(self) -> bool:
        """Whether the demonstrations differ in their ends by much less than they move."""
        return self.end_spread < self.spread / 2

    @property
    def goals_differ(self) -> bool:
        return bool(self.positions[:, -1].std(0).max() > ALIKE * self.spread)

    @property
    def durations_differ(self) -> bool:
        return bool(np.ptp(self.durations) > ALIKE * self.durations.max())

    @property
    def few(self) -> int:
        """How many demonstrations are enough for a first look, which is dear on many joints."""
        return max(5, 30 // self.system.position_count)

    @property
    def is_flat(self) -> bool:
        """Whether it is a robot whose joints are all driven, so that any smooth path is a motion."""
        return isinstance(self.system, Robot) and self.system.actuated == self.system.joints

    @cached_property
    def projection(self) -> Projection:
        return project(self.system, self.demonstrations, self.steps, self.integrator, self.curves)

    @cached_property
    def contacts(self) -> Contacts:
        if not isinstance(robot := self.system, Robot) or not (self.respected or robot.goal_planes):
            return Contacts()
        found = Contacts.of(
            robot, demands_of(robot, self.respected), self.demonstrations, self.curves, self.resting
        )
        return replace(found, goal=None) if self.held_ends else found

    def variant(self, drive: str | None = None, steps: int | None = None) -> "Task":
        """Return the task with another drive, such as "acceleration", or on other steps."""
        own = getattr(self.system, "drive", None)
        key = (drive or own, steps or self.steps)
        self._variants.setdefault((own, self.steps), self)
        if key not in self._variants:
            task = replace(self, steps=steps or self.steps)
            if drive and drive != own:
                bare = tuple(replace(each, controls=None) for each in self.demonstrations)
                task = replace(task, system=cast(Robot, self.system).driven_by(drive), demonstrations=bare)
            vars(task).update(curves=self.curves, _variants=self._variants)
            self._variants[key] = task
        return self._variants[key]

    def values(self, signals: Sequence[str]) -> np.ndarray:
        """Return signals along the projected demonstrations, shape (D, N, n)."""
        function = Batched([self.system.z], [ca.vertcat(*map(self.system.signal, signals))])
        return function(self.projection.expansion.points[:, :-1])[0]

    def _with_its_effort(self, family: Family) -> Family:
        drive = getattr(self.system, "drive", "effort")
        return family if drive == "effort" else replace(family, effort=drive)

    def scales(self, family: Family | None = None) -> dict[str, tuple[float, float]]:
        """Return the centre and the spread of the states, the controls and a family's further signals."""
        system, at, family = self.system, self.projection.expansion, self._with_its_effort(family or Family())
        placed, _, efforts = family.signals(system)
        names, values, widths = list(system.names), at.points[:, :-1], at.scales
        if further := [name for name in placed + efforts if name not in names]:
            more = self.values(further)
            names, values = names + further, np.concatenate([values, more], -1)
            widths = np.concatenate([widths, spreads(system, further, more)])
        centres = values.mean((0, 1)) * np.isin(names, placed)
        if family.quartic or family.wrapped:
            centres[: system.position_count] = at.points[
                : 1 if family.wrapped else None, -1, : system.position_count
            ].mean(0)
        return {
            name: (float(centre), float(width))
            for name, centre, width in zip(names, centres, widths, strict=True)
        }

    def features(self, family: Family, scales: Scales | None = None) -> Features:
        """Return a family's features, scaled to the demonstrations."""
        family = self._with_its_effort(family)
        ending = float(self.durations.mean()) / 10 if self.free_end else None
        members = family.features(self.system, scales or self.scales(family), terminal_time=ending)
        timed_for = float(self.durations[0]) if family.paced else None
        return Features(self.system, [replace(each, timed_for=timed_for) for each in members])

    def ends(self, points: np.ndarray, *, exact: bool = True) -> np.ndarray:
        """Return the ends (D, 2, n_x) of motions like the demonstrations, at rest where those are.

        Args:
            exact: whether an end that is under way stays so even if it is slow.
        """
        system, size, count = self.system, self.system.state_size, self.system.position_count
        ends = np.clip(points[:, [0, -1]], system.lower, system.upper)[..., :size]
        ends[self.resting if exact else self.slow, count:] = 0.0
        return ends

    def cost(
        self, features: Sequence[Feature], weights: np.ndarray, evidence: Mapping[str, Any] | None = None
    ) -> Cost:
        """Return the cost of these weights, with the first demonstration's task as its default.

        Args:
            evidence: plain data from the method; its "lines" are printed in the summary.
        """
        at = self.projection.expansion
        start, goal = self.ends(at.points)[0]
        own = {
            name: scale for each in features for name, scale in zip(each.factors, each.scales, strict=False)
        }
        return Cost(
            self.system,
            tuple(features),
            np.asarray(weights, float),
            float(at.grid.durations[0]),
            at.grid.steps,
            at.grid.integrator,
            start,
            None if self.free_end or self.system.terminal_set else goal,
            self.scales() | own,
            self.projection.motions,
            {"method": dict(evidence or {})},
        )
