"""Learning from motions that went round an obstacle, or rode a limit of acceleration or jerk.

By Bellman's principle each stretch that touches nothing is optimal between its own ends. So a cost with
constant weights is learned from those stretches, and then measured on the whole tasks, with the constraints.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from ...collision.body import Body
from ...collision.pairs import Pairs
from ...collision.solids import FLOOR
from ...costs import Cost
from ...costs.families import EFFORTS
from ...demonstrations.task import Task
from ...errors import InputError, SolveError
from ...motions import resample
from ...planning import imitate
from ...planning.request import Demands
from ...systems import Robot, System
from ..evidence import Record
from ..measuring import Estimate, measure
from ..methods import Method
from ..screening import ROUGHLY
from ..trials import NEAR_ENOUGH, noise_of
from .findings import Finding
from .limits import given_limits

NEAR = 0.005
"""Metres beyond the clearance that count as touching."""

RIDING = 0.9
"""The share of a limit that does."""

SHORTEST, FEWEST_SAMPLES = 0.15, 16
"""Of a stretch: its share of the duration, and its samples."""

FOLLOWED = 0.05
"""The cost must follow the stretches to this share of the spread, beyond their noise."""


@dataclass(frozen=True, eq=False)
class Respected:
    """What the demonstrator had to respect: `options` as `imitate` takes them, and checked as `demands`."""

    options: Mapping[str, Any]
    demands: Demands

    @classmethod
    def of(cls, system: System, **options: Any) -> "Respected":
        unused: dict[str, Any] = {"via": (), "hand_via": (), "hand_goal": None, "allow_contact": ()}
        return cls(options, Demands.checked(system, None, self_collision=False, **unused, **options))

    def limited(self, system: System) -> Finding:
        """Return the system within the limits."""
        limits = self.demands.limits
        return (
            given_limits(system, limits.bounds) if limits and isinstance(system, Robot) else Finding(system)
        )

    def learn(self, task: Task, method: Method, options: dict[str, Any]) -> Estimate:
        """Run a method on the stretches that touch nothing; on the whole if no cost explains those."""

        def run(own: Task, /, **more: Any) -> Estimate:
            found = method(own, **options, **more)
            return measure(own, found) if isinstance(found, Cost) else found

        if (stretches := self._stretches(task)) is None:
            return run(task)
        # A stretch has no phase and no goal of its own.
        constant = {} if "features" in options or "family" in options else {"family": "constant"}
        taken = inspect.signature(method).parameters
        possible = "family" in taken and options.get("family", "constant") == "constant"
        # Short stretches hardly tell efforts apart, and the whole tasks do.
        open_effort = "effort" in taken and not {"effort", "features"} & options.keys()
        efforts = [{"effort": each} for each in EFFORTS] if open_effort else [{}]
        runs: list[Callable[[Task], Estimate]] = [partial(run, **constant, **each) for each in efforts]
        if possible and (found := self._from_stretches(task, stretches, runs)):
            note = "The cost is that of the stretches between. Give `imitate` those that are still there."
        else:
            found = run(task)
            note = "No constant weights explain the stretches between, so this cost has the detours in it."
        note = f"The demonstrations touch an obstacle, or a limit of acceleration or jerk. {note}"
        return found.with_evidence(replace(found.evidence, notes=[*found.evidence.notes, note]))

    def _stretches(self, task: Task) -> Task | None:
        """Return the task of the stretches that touch nothing, or None if nothing is touched."""
        if not isinstance(task.system, Robot) or not (self.demands.obstacles or self.demands.limits):
            return None
        touching, parts = self._touching(task, task.system), []
        if not any(each.any() for each in touching):
            return None
        for shown, touches in zip(task.demonstrations, touching, strict=True):
            for rows in np.split(np.arange(len(touches)), np.flatnonzero(np.diff(touches)) + 1):
                if not touches[rows[0]] and len(rows) >= max(FEWEST_SAMPLES, SHORTEST * len(touches)):
                    rests = shown.rests[0] and not rows[0], shown.rests[1] and rows[-1] == len(touches) - 1
                    parts.append(replace(shown.take(rows), rests=rests))
        steps = task.steps or int(np.clip(max((len(each.time) for each in parts), default=0) - 1, 50, 200))
        return replace(task, demonstrations=tuple(parts), steps=steps, fixed_body=True)

    def _touching(self, task: Task, robot: Robot) -> list[np.ndarray]:
        demands, found = self.demands, []
        members = [(solid, each) for solid in Body(robot).outline for each in demands.obstacles]
        limits, near = demands.limits, demands.clearance + NEAR
        for shown, smoothed in zip(task.demonstrations, task.curves, strict=True):
            time = shown.time - shown.time[0]
            touches = np.zeros(len(time), bool)
            if members:
                clock = np.linspace(0, time[-1], min(len(time), 200))
                distances = Pairs(robot, members).table(smoothed.curve(clock), near, near)
                # A first link may stand in the floor however it turns.
                planted = [
                    other.name == FLOOR and not robot.model.parents[one.joint] for one, other in members
                ]
                close = ((distances < near) & ~((np.ptp(distances, axis=0) < 1e-6) & planted)).any(1)
                touches |= np.interp(time, clock, close) > 0
            for order, kind in ((2, "acceleration"), (3, "jerk")) if limits else ():
                sizes = [
                    limits.bounds.get(f"{joint}.{kind}", (0, np.inf))[1] for joint in robot.joints if limits
                ]
                touches |= (np.abs(smoothed.curve(time, order)) > RIDING * np.array(sizes)).any(1)
            found.append(touches)
        return found

    def _from_stretches(
        self, task: Task, stretches: Task, methods: list[Callable[[Task], Estimate]]
    ) -> Estimate | None:
        """Return the first cost that explains the whole tasks, or else the best."""
        estimates, noise = [], np.sqrt(noise_of(task))
        for method in methods if stretches.demonstrations and not task.free_end else ():
            with suppress(InputError, SolveError):
                if (found := method(stretches)).imitation_error < np.hypot(2 * noise, FOLLOWED * task.spread):
                    estimates.append(
                        self._on_whole_tasks(task.variant(cast(Robot, found.cost.system).drive), found)
                    )
                    if estimates[-1].imitation_error < np.hypot(noise, ROUGHLY * NEAR_ENOUGH * task.spread):
                        break
        return min(estimates, key=lambda each: each.imitation_error, default=None)

    def _on_whole_tasks(self, task: Task, found: Estimate) -> Estimate:
        features = [replace(each, timed_for=None) for each in found.cost.features]
        cost = replace(task.cost(features, found.cost.weights), alternatives=found.cost.alternatives)
        projection, count, mimics, records = task.projection, task.system.position_count, [], []
        ends, distances = (
            task.ends(projection.expansion.points),
            projection.position_errors(projection.mean_squares),
        )
        for shown, own, distance in zip(task.demonstrations, ends, distances, strict=True):
            mimic = imitate(cost, *own, duration=shown.duration, self_collision=False, **self.options)
            gaps = resample(mimic.time, mimic.states[:, :count], shown.time - shown.time[0]) - shown.positions
            error = float(np.sqrt(np.mean(gaps**2)))
            records.append(
                Record(shown.source, shown.duration, len(shown.time), float(distance), error, None, own)
            )
            mimics.append(mimic.solution.expansion.motion(0))
        error = float(np.sqrt(np.mean(np.square([each.imitation_error or 0 for each in records]))))
        expected = found.expected_error if len(records) > 2 else None
        evidence = replace(
            found.evidence,
            records=records,
            imitation_error=error,
            expected_error=expected
            and float(np.sqrt(error**2 + max(expected**2 - found.imitation_error**2, 0))),
            straight_error=None,
            hand=None,
            errors_by_unit={},
        )
        return Estimate(cost, tuple(mimics)).with_evidence(evidence)
