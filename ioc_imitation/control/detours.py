"""What leaving an optimal motion costs, to second order and without solving again.

The cheapest motion that is off by dx at one time costs dx' S^-1 dx / 2 more than the optimum, where S^-1
is the Hessian of v + rv, the triangle's detour cost. The states with dx' S^-1 dx / 2 <= c form a tube
that is narrow where the expert cares. Ends and active limits stay as they are.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, SolveError
from ..systems import Robot, System
from ..systems.batched import Batched
from .between import locate, points_at, tangents_at
from .newton import second_order
from .problem import Problem, Solution
from .riccati import Riccati

if TYPE_CHECKING:
    from .imitation import Mimic


def hand_position(system: System) -> ca.SX:
    """Return the origin of the hand's frame in the world, as an expression of the system's state."""
    if not isinstance(system, Robot):
        raise InputError(f"{system.name} has no hand. Give its own coordinates instead.")
    return system.frame_placement(system.x[: system.position_count], system.hand)[1]


@dataclass(frozen=True, eq=False)
class Detours:
    """The detour tube of one solved motion, on the steps and states of the cost's own system.

    For an extra cost c, the tube at step k is the ellipsoid with the matrix 2 c S_k.
    """

    problem: Problem
    solution: Solution

    @classmethod
    def of(cls, mimic: "Mimic") -> "Detours":
        return cls(mimic.problem, mimic.solution)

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
        """Predict what passing these positions (or this whole state) at a time adds to the total cost."""
        target = np.ravel(np.asarray(positions, float))
        self.problem.system.full_state(target, "via-point")
        point = self._point(time)
        return self._cost(time, target - point[: len(target)], np.eye(len(target), len(point)))

    def hand_via_cost(self, time: float, position: ArrayLike) -> float:
        """Predict the same for a point in the world that the hand is to pass."""
        hand, slopes = self._hand(self._point(time))
        return self._cost(time, np.asarray(position, float) - hand, slopes)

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

    def _cost(self, time: float, gap: np.ndarray, slopes: np.ndarray) -> float:
        """Return gap' (E H^-1 E')^-1 gap / 2, for the rows E of a function of z at that time."""
        at = self.solution.expansion
        steps, shares = locate(at, np.array([time]))
        rows = slopes @ tangents_at(at, steps, shares)[0]
        pushes = np.zeros((*at.points.shape, len(rows)))
        pushes[0, steps[0]] = -rows.T
        compliance = rows @ self._sweep.solve(pushes)[0][0, steps[0]]
        force = np.linalg.lstsq(compliance, gap, rcond=1e-12)[0]
        return float(gap @ force / 2) if np.allclose(compliance @ force, gap, atol=1e-6) else np.inf
