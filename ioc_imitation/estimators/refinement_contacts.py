"""The refinement under contact forces, and with the end free along a goal that is a set.

Across that set the end is held by two opposite rows, and by a stiff spring that keeps each solve near them.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..control.problem import Objective, Problem, Solution
from ..control.tracking import Tracking
from ..demonstrations.contacts import PHASES, Contacts, GoalSet, Maps, Rows
from ..errors import SolveError
from ..planning.drives import torque_driven
from ..systems.taylor import Expansion
from .forces import Forces
from .refinement import Bilevel

STIFFNESS = 1e3
"""Of the spring, over the largest weight times the duration."""

OFFSET = 0.02
"""How far across the set an end may lie from its smoothed recording, in rad or m."""

ROUNDS, UNSEEN = 8, 0.04
"""The forces have settled once they would move the motions by less than this chi-square."""


@dataclass(frozen=True, eq=False)
class Loaded:
    """A cost plus loads . z + (z_N - end)' springs (z_N - end) / 2, in scaled coordinates."""

    cost: Objective
    loads: np.ndarray
    springs: np.ndarray
    ends: np.ndarray

    @property
    def is_quadratic(self) -> bool:
        return self.cost.is_quadratic

    def __getitem__(self, motions: list[int]) -> "Loaded":
        return Loaded(self.cost[motions], self.loads[motions], self.springs[motions], self.ends[motions])

    def value(self, at: Expansion) -> np.ndarray:
        points = at.points / at.scales
        gaps = points[:, -1] - self.ends
        stretched = np.vecdot(gaps, np.matvec(self.springs, gaps)) / 2
        return self.cost.value(at) + np.sum(self.loads * points, (1, 2)) + stretched

    def gradient(self, at: Expansion) -> np.ndarray:
        result = self.cost.gradient(at) + self.loads
        result[:, -1] += np.matvec(self.springs, at.points[:, -1] / at.scales - self.ends)
        return result

    def hessian(self, at: Expansion, costates: np.ndarray | None) -> np.ndarray:
        result = self.cost.hessian(at, costates)
        result[:, -1] += self.springs
        return result


@dataclass(frozen=True, eq=False)
class Pushed(Solution):
    """Optimal motions under contact forces of these `sizes`, shape (D, M)."""

    sizes: Any = None


class BilevelWithContacts(Bilevel):
    def __init__(self, *arguments: Any, contacts: Contacts, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._options["contacts"], self._goal = contacts, contacts.goal
        at, count = self.start, self.start.system.position_count
        self._rows = contacts.on([_maps(at, step) for step in at.grid.step[:, 0]])
        if self._goal:
            self._rows = _across(self._goal, at, self._rows)
            self._end_precisions[:, at.system.state_size :][:, :count] = 1e-6  # no pin is there to be moved
        self._sizes, self._end_forces = np.zeros(self._rows.floors.shape), np.zeros((len(at.points), count))

    def problem(self, weights: np.ndarray, points: np.ndarray) -> Problem:
        problem, system = super().problem(weights, points), self.start.system
        count, scales, width = system.position_count, self.start.scales, len(self.start.scales)
        springs, ends = np.zeros((len(points), width, width)), np.zeros((len(points), width))
        if goal := self._goal:
            problem.lower[:, -1, :count], problem.upper[:, -1, :count] = (
                system.lower[:count],
                system.upper[:count],
            )
            stiffness = STIFFNESS * np.abs(weights).max() * problem.grid.durations.mean() / scales[0] ** 2
            along = goal.tangents @ goal.tangents.mT
            own = stiffness * (np.eye(count) - along) + along @ goal.curvature(self._end_forces) @ along
            springs[:, :count, :count] = own * np.outer(scales[:count], scales[:count])
            ends[:, :count] = goal.ends / scales[:count]
        loads = -np.matvec(self._rows.slopes, self._sizes).reshape(points.shape)
        return replace(problem, objective=Loaded(problem.objective, loads, springs, ends))

    def _first_solution(self, weights: np.ndarray, patient: bool) -> Solution:
        self._sizes, self._end_forces = 0 * self._sizes, 0 * self._end_forces
        if found := self._settled(weights, super()._first_solution(weights, patient)):
            return found
        raise SolveError("The estimated cost has no optimum along the contacts. Try a richer family.")

    def _solved(self, weights: np.ndarray, near: Solution, response: np.ndarray) -> Solution | None:
        return self._settled(weights, self._under(cast(Pushed, near).sizes, weights, near, response))

    def _under(
        self, sizes: np.ndarray, weights: np.ndarray, near: Solution, response: np.ndarray
    ) -> Solution | None:
        count = self.start.system.position_count
        self._sizes, self._end_forces = sizes, near.costates[:, -1, :count] / self.start.scales[:count]
        return super()._solved(weights, near, response)

    def _settled(self, weights: np.ndarray, found: Solution | None) -> Pushed | None:
        """Change the forces until the misfit could not tell the next change."""
        for _ in range(ROUNDS):
            if found is None:
                break
            at, (forces, tracking) = found.expansion, self._forces(found)
            motions, slope = (
                each.reshape(len(each), -1) for each in (at.points / at.scales, tracking.gradient(at))
            )
            sizes, change = forces.settled(motions, slope, self._sizes)
            change = change.reshape(at.points.shape)
            if np.sum(change * np.matvec(tracking.hessian(at, None), change)) < UNSEEN:
                return Pushed(**vars(found), sizes=self._sizes)
            found = self._under(sizes, weights, found, change)
        return None

    def _forces(self, solution: Solution) -> tuple[Forces, Tracking]:
        at, slopes = solution.expansion, self._rows.slopes
        tracking = self._tracking(self.samples.mean_squares(at))
        bends = tracking.hessian(at, None)

        def by_step(columns: np.ndarray) -> np.ndarray:
            return columns.reshape(*at.points.shape, columns.shape[-1])

        responses = super()._tangents(solution, -by_step(slopes)).reshape(slopes.shape)
        return Forces(
            self._rows, responses, lambda each: (bends @ by_step(each)).reshape(each.shape)
        ), tracking

    def _tangents(self, solution: Solution, pushes: np.ndarray) -> np.ndarray:
        free = super()._tangents(solution, pushes).reshape(len(pushes), -1, pushes.shape[-1])
        return self._forces(solution)[0].tangents(cast(Pushed, solution).sizes, free).reshape(pushes.shape)


def _maps(at: Expansion, step: float) -> Maps:
    """Between the nodes, positions follow Hermite's cubics."""
    from scipy.sparse import csr_array, eye_array, kron

    count, away = at.system.position_count, at.grid.steps * PHASES[:, None] - np.arange(at.grid.steps + 1)
    near = np.maximum(1 - np.abs(away), 0)
    q, v = (csr_array(np.eye(count, len(at.scales), first) * at.scales) for first in (0, count))
    positions = kron(near**2 * (3 - 2 * near), q, "csr") + kron(step * away * near**2, v, "csr")
    return Maps(positions, kron(eye_array(at.grid.steps + 1), v, "csr"), bool(torque_driven(at.system)))


def _across(goal: GoalSet, at: Expansion, rows: Rows) -> Rows:
    """Add two opposite rows for each of the set's normals."""
    (number, count, rank), both = goal.normals.shape, np.hstack([np.eye(goal.normals.shape[2])] * 2)
    both[:, rank:] *= -1
    normals, slopes = goal.normals @ both / OFFSET, np.zeros((*at.points.shape, 2 * rank))
    slopes[:, -1, :count] = normals * at.scales[:count, None]
    groups = np.pad(rows.groups, ((0, 0), (0, 2 * rank), (0, rank)))
    groups[:, -2 * rank :, -rank:] = both.T
    return Rows(
        np.dstack([rows.slopes, slopes.reshape(number, -1, 2 * rank)]),
        np.hstack([rows.floors, np.vecmat(goal.ends, normals)]),
        groups,
    )
