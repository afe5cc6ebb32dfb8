"""What leaving an optimal motion costs, to second order and without solving again.

The cheapest motion that is off by dx at one time costs dx' S^-1 dx / 2 more than the optimum, where S^-1
is the Hessian of v + rv, the triangle's detour cost. The states with dx' S^-1 dx / 2 <= c form a tube
that is narrow where the expert cares. Ends and active limits stay as they are.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..collision.solids import finite
from ..control.between import locate, points_at, tangents_at
from ..control.newton import second_order
from ..control.problem import Problem, Solution, stationarity
from ..control.riccati import Riccati
from ..errors import InputError, SolveError
from ..systems import Robot, System
from ..systems.batched import Batched
from .mimic import Mimic
from .waypoints import hand_miss_function, hand_position

GRAZE = 2e-3
"""A detour may pass a limit by this share of a coordinate's spread, or of the limit, and still be trusted."""

CURVED = 0.05
"""Nor is it trusted if the terms beyond second order change its cost by more than this share."""


@dataclass(frozen=True)
class Prediction:
    """What a via-point would add to the total cost, and the reason to `doubt` that, if there is one."""

    cost: float
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class _Detour:
    """The change of the scaled motion and of its costates, under a `force` at a share of one step."""

    step: np.ndarray
    costates: np.ndarray
    force: np.ndarray
    steps: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class Detours:
    """The detour tube of one solved motion, on the steps and states of the cost's own system.

    For an extra cost c, the tube at step k is the ellipsoid with the matrix 2 c S_k.

    Attributes:
        constrained: whether more than its bounds shapes the motion, such as a via-point or an obstacle.
    """

    problem: Problem
    solution: Solution
    constrained: bool = False

    @classmethod
    def of(cls, mimic: Mimic) -> "Detours":
        at, solution = mimic.solution.expansion, mimic.solution
        gradient = mimic.problem.objective.gradient(at)
        # The bounds' multipliers alone leave the motion stationary unless something else pushes on it.
        pushed = stationarity(at, gradient, solution.costates, solution.multipliers)[0] > 1e-4
        return cls(mimic.problem, solution, bool(pushed or mimic.demands.waypoints))

    @property
    def time(self) -> np.ndarray:
        """Shape (N + 1,)."""
        return self.problem.grid.times[0]

    @property
    def states(self) -> np.ndarray:
        """The tube's centre, shape (N + 1, n_x)."""
        return self.solution.points[0, :, : self.problem.system.state_size]

    @cached_property
    def covariances(self) -> np.ndarray:
        """S_k in the states' units, squared, for each unit of cost; shape (N + 1, n_x, n_x)."""
        scales = self.problem.scales[: self.problem.system.state_size]
        return self._sweep.covariances()[0] * np.outer(scales, scales)

    @cached_property
    def hand_covariances(self) -> np.ndarray:
        """J S_k J' for the hand's Jacobian J, in square metres for each unit of cost; shape (N + 1, 3, 3)."""
        slopes = self._hand(self.solution.points[0])[1][..., : self.problem.system.state_size]
        return slopes @ self.covariances @ slopes.mT

    def via_cost(self, time: float, positions: ArrayLike) -> float:
        """Predict what passing these positions (or this whole state) at a time adds to the total cost.

        Warns where the prediction cannot be trusted; `predict` returns the reason instead.
        """
        return _with_warning(self.predict(time, positions))

    def hand_via_cost(self, time: float, position: ArrayLike) -> float:
        """Predict the same for the hand's passing x, y, z in the world, and perhaps roll, pitch and yaw."""
        return _with_warning(self.predict(time, position, hand=True))

    def predict(self, time: float, target: ArrayLike, *, hand: bool = False) -> Prediction:
        """Predict the cost of a via-point, and check the detour that this assumes."""
        system, at, point = self.problem.system, self.solution.expansion, self._point(time)
        target = (
            finite(target, 6 if np.size(target) > 3 else 3, "hand's target") if hand else np.ravel(target)
        )
        if not hand:
            system.full_state(target, "via-point")
        size, (steps, shares) = system.position_count if hand else len(target), locate(at, np.array([time]))
        # The motion's response to a push on each of these coordinates at that time gives their own S.
        rows = tangents_at(at, steps, shares)[0, :size]
        pushes = np.zeros((*at.points.shape, size))
        pushes[0, steps[0]] = -rows.T
        responses, costates = self._sweep.solve(pushes)
        compliance = rows @ responses[0, steps[0]]
        gap = _cheapest_gap(system, point[:size], compliance, target) if hand else target - point[:size]
        if gap is None:
            return Prediction(np.inf, "no pose near the motion puts the hand there")
        if isinstance(system, Robot):
            gap[: system.position_count] -= system.whole_turns(gap[: system.position_count])
        force = np.linalg.lstsq(compliance, gap, rcond=1e-12)[0]
        if not np.allclose(compliance @ force, gap, atol=1e-6):
            return Prediction(np.inf, "the motion is held there by an end or a limit")
        cost = float(gap @ force / 2)
        detour = _Detour(responses @ force, costates[:, 1:] @ force, force, steps, shares)
        return Prediction(cost, self._doubt(cost, detour))

    def _doubt(self, cost: float, detour: _Detour) -> str:
        """Try the model's own detour on the true dynamics and cost, which takes no solve."""
        problem, solution, at = self.problem, self.solution, self.solution.expansion
        if self.constrained:
            return "the motion has other constraints, of which the tube knows nothing"
        trial = problem.expand(at.points + detour.step * at.scales)
        if problem.violation(trial) > GRAZE:
            return "the detour runs into a limit"
        held, before = self._sweep.pinned & (problem.lower != problem.upper), solution.multipliers
        pushes = before + self._sweep.penalty * detour.step
        if (held & (before * pushes < 0)).any():
            return "the detour leaves a limit that held the motion"
        # The Lagrangian along the detour, with its multipliers, is its cost to one order more.
        passed, planned = (points_at(each, detour.steps, detour.shares)[0] for each in (trial, at))
        linear = tangents_at(at, detour.steps, detour.shares)[0] @ detour.step[0, detour.steps[0]]
        with np.errstate(all="ignore"):
            closer = (
                (problem.objective.value(trial) - solution.values)[0]
                + ((solution.costates + detour.costates) * (trial.defects - at.defects)).sum()
                - detour.force @ (passed - planned - linear)[: len(detour.force)]
            )
        rounding = 1e-9 * abs(solution.values[0])
        if not abs(closer - cost) <= CURVED * cost + rounding:
            return "the detour is too large for a second-order model"
        return ""

    @cached_property
    def _sweep(self) -> Riccati:
        sweep = self.solution.sweep or second_order(self.problem, self.solution)
        if not sweep.convex[0]:
            raise SolveError(
                "Some detour from this motion costs nothing, so it has no tube. Give the effort a weight."
            )
        return sweep

    @cached_property
    def _hand(self) -> Batched:
        system = self.problem.system
        hand = hand_position(system)
        return Batched([system.z], [hand, ca.jacobian(hand, system.z)], [1])

    def _point(self, time: float) -> np.ndarray:
        if not 0 <= time <= self.time[-1]:
            raise InputError(f"The motion has no time {time:g} s. Give one from 0 to {self.time[-1]:g} s.")
        at = self.solution.expansion
        return points_at(at, *locate(at, np.array([time])))[0]


def _with_warning(prediction: Prediction) -> float:
    if prediction.doubt:
        warnings.warn(f"This predicted cost is not to be trusted: {prediction.doubt}.", stacklevel=3)
    return prediction.cost


def _cheapest_gap(
    system: System, positions: np.ndarray, compliance: np.ndarray, target: np.ndarray
) -> np.ndarray | None:
    """Return the dq that puts the hand at a target with the least dq' S^-1 dq, on the true kinematics.

    The hand's Jacobian alone will not do: the joints that are cheapest to move go far, and round a curve.
    With dq = S^(1/2) y, the least |y|^2 is found under an ever stiffer penalty on the miss.
    """
    from scipy.optimize import least_squares

    function, identity = hand_miss_function(system, target), np.eye(len(positions))
    variances, axes = np.linalg.eigh(compliance)
    root, sizes = axes * np.sqrt(np.maximum(variances, 0) / np.abs(variances).max()), 0 * positions
    for weight in (0.3, 0.03, 3e-3, 1e-4):
        sizes = least_squares(
            lambda y, weight: np.append(function(positions + root @ y)[0], weight * y),
            sizes,
            lambda y, weight: np.vstack([function(positions + root @ y)[1] @ root, weight * identity]),
            method="lm",
            args=(weight,),
            max_nfev=60,
        ).x
    return root @ sizes if np.abs(function(positions + root @ sizes)[0]).max() < 2e-4 else None
