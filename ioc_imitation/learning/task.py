"""What every method is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import casadi as ca
import numpy as np

from ..control.problem import Solution
from ..costs import Cost, Feature, Features
from ..costs.families import Family
from ..demonstrations.alignment import align
from ..demonstrations.projection import Projection, project
from ..motions import Demonstration
from ..parallel import SERIAL, Workers
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.scaling import spreads


def quiet(_: str) -> None:
    """Report no progress."""


@dataclass(frozen=True, eq=False)
class Task:
    """A system and demonstrations whose columns are its own.

    Attributes:
        free_end: whether the motions end wherever is cheapest, so that a terminal cost is to be learned.
        steps, integrator: the user's choice, if any; `projection.expansion.grid` is what is used.
        progress: takes one line of news for a person.
        paused, align: see `as_guided`.
        with_pauses: whether `demonstrations` are the paused ones, and so hold the rest at their ends.
        rough: see `project`.
    """

    system: System
    demonstrations: tuple[Demonstration, ...]
    free_end: bool = False
    steps: int | None = None
    integrator: str | None = None
    workers: Workers = SERIAL
    progress: Callable[[str], None] = field(default=quiet)
    paused: tuple[Demonstration, ...] = ()
    align: bool = False
    with_pauses: bool = False
    rough: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"progress": quiet, "workers": SERIAL, "_variants": {}}

    @cached_property
    def projection(self) -> Projection:
        return project(self.system, self.demonstrations, self.steps, self.integrator, rough=self.rough)

    @cached_property
    def _variants(self) -> dict[str, "Task"]:
        return {}

    def driven_by(self, drive: str) -> "Task":
        """Return the task on the same robot with another drive, such as "acceleration"."""
        robot = cast(Robot, self.system)
        if drive != robot.drive and drive not in self._variants:
            bare = tuple(replace(each, controls=None) for each in self.demonstrations)
            self._variants[drive] = replace(self, system=robot.driven_by(drive), demonstrations=bare)
        return self._variants.get(drive, self)

    def as_guided(self) -> "Task":
        """Return the task as repeats by a person: with their short pauses, and aligned if asked."""
        if (self.paused or self.align) and "guided" not in self._variants:
            repeats = self.paused or self.demonstrations
            repeats = tuple(align(repeats)) if self.align and len(repeats) > 1 else repeats
            self._variants["guided"] = replace(
                self, demonstrations=repeats, paused=(), align=False, with_pauses=bool(self.paused)
            )
        return self._variants.get("guided", self)

    def values(self, signals: Sequence[str]) -> np.ndarray:
        """Return signals along the projected demonstrations, shape (D, N, n)."""
        function = Batched([self.system.z], [ca.vertcat(*map(self.system.signal, signals))])
        return function(self.projection.expansion.points[:, :-1])[0]

    @cached_property
    def feels_gravity(self) -> bool:
        joints = cast(Robot, self.system).actuated
        whole, net = (
            self.values([f"{joint}.{kind}" for joint in joints]) for kind in ("effort", "net_effort")
        )
        return bool(np.abs(whole - net).max() > 0.01 * np.abs(whole).max())

    def scales(self, family: Family | None = None) -> dict[str, tuple[float, float]]:
        """Return the centre and the spread of the states, the controls and a family's further signals."""
        system, at, family = self.system, self.projection.expansion, family or Family("")
        placed, _, efforts = family.signals(system)
        names, values, widths = list(system.names), at.points[:, :-1], at.scales
        if further := [name for name in placed + efforts if name not in names]:
            more = self.values(further)
            names, values = names + further, np.concatenate([values, more], -1)
            widths = np.concatenate([widths, spreads(system, further, more)])
        centres = values.mean((0, 1)) * np.isin(names, placed)
        centres[: len(family.centres)] = family.centres
        return {
            name: (float(centre), float(width))
            for name, centre, width in zip(names, centres, widths, strict=True)
        }

    def features(self, family: Family) -> Features:
        """Return a family's features, scaled to the demonstrations."""
        durations = self.projection.expansion.grid.durations
        ending = float(durations.mean()) / 10 if self.free_end else None
        members = family.features(self.system, self.scales(family), terminal_time=ending)
        # A spline leads the motion by as much as its speed calls for, and varying weights shape that speed.
        if family.follows_a_curve or family.stiffness.size > 1:
            members = [replace(each, timed_for=float(durations[0])) for each in members]
        return Features(self.system, members)

    def _default_ends(self, points: np.ndarray) -> np.ndarray:
        """Return the ends of the first motion, at rest unless its recording shows otherwise."""
        system, first = self.system, self.demonstrations[0]
        size, count = system.state_size, system.position_count
        ends = np.clip(points[[0, -1]], system.lower, system.upper)[:, :size]
        resting = np.array(first.rests)
        if first.velocities is None and system.control_size >= count < size:
            speeds = points[:, count : 2 * count]
            blur = 1.5 * np.abs(np.diff(speeds, axis=0))[[0, -1]] + 0.02 * np.abs(speeds).max()
            resting |= (np.abs(speeds[[0, -1]]) <= blur).all(1)
        ends[resting, count:] = 0.0
        return ends

    def cost(
        self,
        features: Sequence[Feature],
        weights: np.ndarray,
        evidence: Mapping[str, Any] | None = None,
        solution: Solution | None = None,
    ) -> Cost:
        """Return the cost of these weights, with the first demonstration's task as its default.

        Args:
            evidence: plain data from the method; its "lines" are printed in the summary.
            solution: the optimal motions for the demonstrations, if the method has them already.
        """
        at = self.projection.expansion
        start, goal = self._default_ends((solution or at).points[0])
        cost = Cost(
            self.system,
            tuple(features),
            np.asarray(weights, float),
            float(at.grid.durations[0]),
            at.grid.steps,
            at.grid.integrator,
            start,
            None if self.free_end or self.system.terminal_set else goal,
            self.scales()
            | {
                name: scale
                for feature in features
                for name, scale in zip(feature.factors, feature.scales, strict=False)
            },
            self.projection.motions,
            {"method": dict(evidence or {})},
        )
        cost.memory["fitted"] = (self, solution)
        return cost
