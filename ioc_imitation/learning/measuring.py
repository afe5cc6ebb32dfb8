"""Measuring a cost: its optimum between each demonstration's ends, as `imitate` would solve for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from ..control.problem import Problem, Solution
from ..control.solve import solve
from ..costs import Cost
from ..costs.features import WeightedFeatures
from ..costs.words import terms
from ..demonstrations.repeats import evenly
from ..demonstrations.task import Task
from ..errors import SolveError
from ..estimators.refinement import tolerance_for
from ..motions import Motion
from ..planning.respected import solve_as_shown
from ..planning.tasks import pose
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.taylor import Expansion
from .evidence import Evidence, HandError, Record
from .summary import summarise
from .trials import FEWEST_FOLDS, held_out
from .verdict import verdict


@dataclass(frozen=True, eq=False)
class Estimate:
    """A learned cost, and its optimal motion for each demonstration's task, solved on the true dynamics."""

    cost: Cost
    mimics: tuple[Motion, ...]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.cost)

    @property
    def imitation_error(self) -> float:
        """The RMS distance in position between the mimics and the recorded samples."""
        return float(self.cost.evidence["imitation_error"])

    @property
    def expected_error(self) -> float | None:
        """The same to expect of a new demonstration, given its ends; None if they cannot tell."""
        return self.evidence.expected_error

    def with_evidence(self, evidence: Evidence) -> "Estimate":
        return replace(self, cost=replace(self.cost, evidence=evidence.to_dict()))

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data."""
        grid = {"steps": self.cost.steps, "integrator": self.cost.integrator}
        return {
            **self.cost.evidence,
            **grid,
            "terms": terms(self.cost),
            "verdict": verdict(self.cost, self.evidence),
        }

    def __str__(self) -> str:
        return summarise(self.cost, self.evidence)


def measure(
    task: Task,
    cost: Cost,
    shifts: np.ndarray | None = None,
    near: Solution | None = None,
    ends: np.ndarray | None = None,
) -> Estimate:
    """Solve each demonstration's task, and put the errors into the cost's evidence.

    Args:
        shifts: how each mimic's positions move when its demonstration is held out, at even phases.
        near: optimal motions between about the same ends.
        ends: shape (D, 2, n_x); by default those of the projected demonstrations.
    """
    projection, at, count = task.projection, task.projection.expansion, task.system.position_count
    ends = task.ends(at.points) if ends is None else ends
    cost = replace(cost, respected=task.respected)
    optima = _optima(task, cost, ends, near)
    errors = projection.position_errors(projection.samples.mean_squares(optima))
    shown, mimics, expected = at.points[..., :count], optima.points[..., :count], None
    if shifts is not None and len(errors) >= FEWEST_FOLDS:
        shifts = np.array([evenly(np.arange(len(each)), each, at.grid.steps + 1) for each in shifts])
        expected, mimics = _rms(np.sqrt(held_out(errors**2, mimics - shown, shifts))), mimics + shifts
    first, last = task.positions[:, 0], task.positions[:, -1]
    last = last.mean(0) if getattr(task.system, "goal_planes", ()) else last  # nor is a straight move told
    straight = np.linspace(first, last, task.positions.shape[1], axis=1)
    distances = projection.position_errors(projection.mean_squares)
    evidence, reached = Evidence.of(cost), optima.points[:, [0, -1], : task.system.state_size]
    bounds = [each.bound for each in evidence.records] or [None] * len(errors)
    records = [
        Record(each.source, each.duration, len(each.time), float(distance), float(error), bound, own)
        for each, distance, error, bound, own in zip(
            task.demonstrations, distances, errors, bounds, reached, strict=True
        )
    ]
    evidence = replace(
        evidence,
        records=records,
        imitation_error=_rms(errors),
        expected_error=expected,
        straight_error=None if task.held_ends else _rms(straight - task.positions),
    )
    evidence = with_plain_errors(evidence, task.system, shown, mimics)
    return Estimate(cost, tuple(map(optima.motion, range(len(errors))))).with_evidence(evidence)


def _optima(task: Task, cost: Cost, ends: np.ndarray, near: Solution | None) -> Expansion:
    """Solve within what had to be respected. Of a goal that is a set, the cost chooses the end."""
    projection, at = task.projection, task.projection.expansion
    guess = (near or projection).expansion
    goals: Any = [None] * len(ends) if task.free_end else ends[:, 1]
    if (planes := getattr(task.system, "goal_planes", ())) or task.contacts:
        goals = [task.system.terminal_set] * len(ends) if planes else goals
        solutions = [
            solve_as_shown(pose(cost, at.grid[[n]], ends[n, 0], goal), guess.points[[n]], task.respected)
            for n, goal in enumerate(goals)
        ]
        optima = Expansion(at.system, at.grid, np.vstack([each.points for each in solutions]), at.scales)
    else:
        weights = np.array([cost.weights_between(*pair) for pair in zip(ends[:, 0], goals, strict=True)])
        objective = WeightedFeatures(cost.compiled, weights, at.grid)
        problem = Problem.between(
            task.system, at.grid, objective, at.scales, ends[:, 0], None if task.free_end else ends[:, 1]
        )
        tolerance = max(tolerance_for(projection.samples, guess), 1e-6)
        solutions = [solve(problem, guess, near, tolerance=tolerance / 10)]
        optima = solutions[0].expansion
    if failure := next(filter(None, (each.failure for each in solutions)), ""):
        raise SolveError(
            f"A cost was estimated, but no optimal motion was found for it: {failure}. "
            "Try the default method and family, or more demonstrations."
        )
    return optima


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def with_plain_errors(evidence: Evidence, system: System, shown: np.ndarray, mimics: np.ndarray) -> Evidence:
    """Add the RMS error between these positions at the hand, and in each unit if they have several."""
    units = system.positions_by_unit
    errors = {unit: _rms((shown - mimics)[..., columns]) for unit, columns in units.items() if len(units) > 1}
    hand = hand_error(system, shown, mimics) if isinstance(system, Robot) else None
    return replace(evidence, hand=hand, errors_by_unit=errors)


def hand_poses(robot: Robot, positions: np.ndarray) -> list[np.ndarray]:
    """Return the hand's rotations and positions, for joint positions with any leading axes."""
    joints = ca.SX.sym("q", len(robot.joints))
    turns, places = Batched([joints], robot.frame_placement(joints, robot.hand), [0])(positions)
    return [turns, places.reshape(*positions.shape[:-1], 3)]


def hand_error(robot: Robot, shown: np.ndarray, mimics: np.ndarray) -> HandError:
    turns, places = hand_poses(robot, np.array([shown, mimics]))
    angles = 2 * np.arcsin(np.minimum(np.linalg.norm(turns[0] - turns[1], axis=(-2, -1)) / np.sqrt(8), 1))
    distances = np.linalg.norm(places[0] - places[1], axis=-1)
    return HandError(robot.hand, 1e3 * _rms(distances), float(np.degrees(_rms(angles))))
