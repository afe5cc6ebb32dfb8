"""The region that the demonstrations show to be safe, and keeping a whole motion to it.

It is each joint's demonstrated range and all heights of the hand above the lowest demonstrated, widened to
the poses that the request itself names. A motion may leave it by far only where the evidence supports that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import casadi as ca
import numpy as np

from ..control.constraints import PathConstraint
from ..control.problem import Solution
from ..control.solve import solve
from ..costs import Cost
from ..errors import SolveError
from ..systems import Robot, TerminalSet
from ..systems.batched import Batched
from ..systems.taylor import Expansion
from .constraining import Optimum
from .findings import Excess
from .request import Request
from .tasks import demonstrated_guess, pose
from .waypoints import hand_position

FAR = {"rad": 0.2, "m": 0.04, "height": 0.004}
"""How far a joint or the hand's height may leave the region without the support of evidence."""

MARGIN = 0.2
"""The share of that which is left to a motion that has to be kept inside."""

SUPPORT = 1 / 3
"""An excursion is supported if the doubt of it is at most this share of its part beyond `FAR`."""

BRAKING = 0.1
"""A pose that is named with a speed also covers where that speed leads in this share of the duration."""

NAME = "the demonstrated region"


@dataclass(frozen=True, eq=False)
class Region:
    """That of one request to a robot's learned cost.

    Its signals are the joints' positions and then the hand's height. Arrays of shape (2, signals) hold the
    lower side, negated, and the upper side, so that more is always further out.
    """

    cost: Cost
    request: Request

    @classmethod
    def of(cls, cost: Cost, request: Request) -> "Region | None":
        return cls(cost, request) if cost.demonstrations and isinstance(cost.system, Robot) else None

    def excursions(self, at: Expansion) -> tuple[Excess, ...]:
        """Return the joint that leaves the region by farthest, and the hand, if they do by far."""
        beyond = self._sides(at.points[0]).max(0) - self._edges(at)
        return self._describe(beyond * (beyond > 1.01 * self._far))

    def confine(self, optimum: Optimum) -> Optimum:
        """Return the cost's optimum inside the region, if this one leaves it by far without support."""
        at, demands = optimum.solution.expansion, self.request.demands
        edges = self._edges(at)
        beyond = self._sides(at.points[0]) - edges
        excursion = beyond.max(0)
        far = unsupported = excursion > self._far
        if far.any() and self.cost.alternatives:
            unsupported = far & (self._doubt(optimum, beyond) > SUPPORT * (excursion - self._far))
        # What is barred to one joint would go to the others, so they are held close too.
        close = unsupported | (~far & unsupported[:, :-1].any())
        limits = edges + np.where(close, MARGIN * self._far, np.maximum(self._far, 1.1 * excursion))
        if unsupported.any():
            return self._inside(optimum, limits, excursion * unsupported)
        may_touch = demands.self_collision and demands.body and len(demands.body.pairs())
        if (demands.obstacles or may_touch) and not demands.has_floor:  # no way round leads through the table
            return self._above(optimum, -limits[0, -1])
        return optimum

    def _above(self, optimum: Optimum, height: float) -> Optimum:
        robot, steps = self.cost.system, optimum.problem.grid.steps
        above = PathConstraint(NAME, robot, hand_position(robot)[2], height, np.inf, range(1, steps + 1))
        return replace(
            optimum,
            problem=optimum.problem.under(above),
            admissible=lambda positions: self._height(positions)[0][..., 0] >= height,
        )

    def _inside(self, optimum: Optimum, limits: np.ndarray, unsupported: np.ndarray) -> Optimum:
        optimum, count = self._above(optimum, -limits[0, -1]), self.cost.system.position_count
        lower, upper = optimum.problem.lower.copy(), optimum.problem.upper.copy()
        own = lower[..., :count], upper[..., :count]
        own[0][:], own[1][:] = np.clip(-limits[0, :-1], *own), np.clip(limits[1, :-1], *own)
        problem = replace(optimum.problem, lower=lower, upper=upper)
        # A joint that went far may be in another basin than the demonstrations, so those are the start.
        shown = demonstrated_guess(self.cost, problem, self.request.start, self.request.end)
        guesses = [(optimum.solution.points, optimum.solution), (shown, None)]
        for guess, near in guesses[:: -1 if unsupported[:, :-1].any() else 1]:
            if (found := solve(problem, guess, near)).solved[0]:
                return optimum.priced(NAME, problem, found)
        raise SolveError(
            f"{' '.join(map(str, self._describe(unsupported)))} The evidence does not support that, and no "
            "motion was found that stays inside. Ask for ends and a duration nearer to those demonstrated, "
            "add demonstrations, or allow it with --extrapolate."
        )

    def _doubt(self, optimum: Optimum, beyond: np.ndarray) -> np.ndarray:
        """Return how far off each side may be while the motion is `beyond` it, shape (2, signals).

        That is its rivals' disagreement, plus the cost's own error, which they share and so cannot show.
        """
        problem, solution = optimum.problem, optimum.solution
        own, disagreement = self._sides(solution.points[0]), np.zeros(beyond.shape)
        for found in self._rivals(optimum):
            if not found.solved[0]:
                return np.full(beyond.shape[1:], np.inf)
            disagreement = np.maximum(disagreement, np.abs(self._sides(found.points[0]) - own))
        count = problem.system.position_count
        lever = np.linalg.norm(self._height(solution.points[0, own[:, 0, -1].argmax(), :count])[1])
        ends, levers = solution.points[0, [0, -1], :count], np.append(np.ones(count), lever)
        error = self._error(ends, beyond[..., :-1].max()) * levers
        return (disagreement * (beyond > 0)).max(0) + error

    def _rivals(self, optimum: Optimum) -> Iterator[Solution]:
        """Yield the optima, for the same request, of other costs that the demonstrations support as well."""
        cost, problem, solution, end = self.cost, optimum.problem, optimum.solution, self.request.end
        rivals = [(replace(cost, weights=weights, alternatives=()), end) for weights in cost.alternatives]
        if isinstance(end, np.ndarray):
            # Whether the cost moves with a goal beyond those shown is open: it may as well stay.
            goals = np.array([each.states[-1] for each in cost.demonstrations])
            rivals.append((cost, end.clip(goals.min(0), goals.max(0))))
        for other, goal in rivals:
            vars(other)["compiled"] = cost.compiled  # the features are the same
            objective = pose(other, problem.grid, self.request.start, goal).objective
            yield solve(replace(problem, objective=objective), solution.expansion, solution, fallback=False)

    def _error(self, ends: np.ndarray, excursion: float) -> float:
        """Return the error to expect of a joint, in proportion to how far beyond those shown the ends lie.

        How a path bends to new ends shows only as far as the demonstrations' own ends differ, and never
        that it swings out by more than they moved. A cost that is the same at all times is tried all along
        the motions.
        """
        cost, count = self.cost, ends.shape[1]
        shown = np.array([each.states[[0, -1], :count].ravel() for each in cost.demonstrations])
        spread = float(np.linalg.norm(np.ptp(shown, axis=0)))
        distance = float(np.linalg.norm(shown - ends.ravel(), axis=1).min())
        unshown = max(excursion - distance, 0.0)
        if all(each.basis.size == 1 for each in cost.features):
            spread, unshown = max(spread, float(np.linalg.norm(self._shown.sum(0)[:-1]))), 0.0
        error = cost.evidence.get("expected_error") or cost.evidence.get("imitation_error", 0.0)
        return float(error) * max(1.0, distance / max(spread, 1e-3)) + unshown

    def _edges(self, at: Expansion) -> np.ndarray:
        """Only a terminal set leaves it to the motion itself where the region must reach."""
        end = at.points[0, -1:] if isinstance(self.request.end, TerminalSet) else self.request.start[None]
        return np.maximum(self._named, self._sides(end)[0])

    @cached_property
    def _named(self) -> np.ndarray:
        cost, request, count = self.cost, self.request, self.cost.system.position_count
        vias = []
        for each in request.demands.waypoints:
            # Of the poses that put the hand there, the cost might choose any. Count one like those shown.
            share = (each.time or 0.0) / request.duration
            seeds = [one.states[round(share * len(one.controls)), :count] for one in cost.demonstrations]
            vias.append(each.reach(cost.system, seeds) if each.hand else each.target)
        goals = [request.end] if isinstance(request.end, np.ndarray) else []
        poses, lead = [], BRAKING * min(request.duration, cost.duration)
        for states, seconds in ([request.start, *vias], lead), ([*vias, *goals], -lead):
            poses += [each[:count] for each in states]
            poses += [
                each[:count] + seconds * each[count : 2 * count] for each in states if len(each) > count
            ]
        edges = np.maximum(self._shown, self._sides(np.array(poses)).max(0))
        edges[1, -1] = 1e9  # the hand may rise as it likes
        return edges

    @property
    def _shown(self) -> np.ndarray:
        if "shown" not in (memory := self.cost.memory):
            memory["shown"] = self._sides(np.vstack([each.states for each in self.cost.demonstrations])).max(
                0
            )
        return cast(np.ndarray, memory["shown"])

    def _sides(self, states: np.ndarray) -> np.ndarray:
        positions = states[:, : self.cost.system.position_count]
        signals = np.hstack([positions, self._height(positions)[0]])
        return np.stack([-signals, signals], 1)

    @cached_property
    def _height(self) -> Batched:
        """The hand's height and its gradient, as a function of the positions."""
        if "height" not in (memory := self.cost.memory):
            robot = self.cost.system
            positions, height = robot.x[: robot.position_count], hand_position(robot)[2]
            memory["height"] = Batched([positions], [height, ca.gradient(height, positions)])
        return cast(Batched, memory["height"])

    @cached_property
    def _far(self) -> np.ndarray:
        system = self.cost.system
        return np.array([FAR[unit] for unit in (*system.units[: system.position_count], "height")])

    def _describe(self, beyond: np.ndarray) -> tuple[Excess, ...]:
        system, amounts = self.cost.system, beyond.max(0)
        joint = int((amounts / self._far)[:-1].argmax())
        found = (
            Excess("motion", system.names[joint], float(amounts[joint]), system.units[joint]),
            Excess("motion", "hand.z", float(amounts[-1]), "m"),
        )
        return tuple(each for each in found if each.beyond > 0)
