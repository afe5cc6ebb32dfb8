"""A plan, the rest that follows it, and the quadratic model of its cost that both are defended by."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from ...systems import System
from ...systems.integrators import Grid
from ...systems.taylor import Expansion
from ..between import cubics
from ..riccati import Riccati

if TYPE_CHECKING:
    from ..imitation import Mimic

DECAY, UNDERACTUATED_DECAY = 10.0, 0.5
"""The least rate, in 1/s, at which errors die away at rest. Asking much of a passive joint takes torques that
saturate, which shrinks the region that it can be caught from."""


@dataclass(frozen=True, eq=False)
class Policy:
    """u = controls[k] + gains[k] (x - x_k(t)) from step `first` on, where x_k is the cubic of step k."""

    first: int
    cubics: np.ndarray
    controls: np.ndarray
    gains: np.ndarray

    def state(self, step: int, share: float) -> np.ndarray:
        return np.array([1.0, share, share**2, share**3]) @ self.cubics[step - self.first]

    def __call__(self, state: np.ndarray, step: int, share: float) -> np.ndarray:
        row = step - self.first
        return self.controls[row] + self.gains[row] @ (state - self.state(step, share))


class Reference:
    """Steps 0 to N - 1 are the plan's; step N is the rest after it, and stands for every later one.

    A goal that is pinned would take gains without bound at the end. In its place stands the value function
    of the rest: that of the cost's last step, stiffened until all errors decay at a rate a. To be `firm` is
    to add the running cost a dx' P dx, which does the same along the whole plan.

    Attributes:
        points, hessians, values: z_k, the Gauss-Newton H_k and the value function's P_k, for k = 0..N.
        jump: from the plan's last state to the rest.
        holds: whether there is a rest near the plan's end that the controls can hold.
    """

    def __init__(self, mimic: "Mimic", decay: float | None, *, firm: bool) -> None:
        problem, at = mimic.problem, mimic.solution.expansion
        self.system, self.scales, self.integrator = problem.system, problem.scales, problem.grid.integrator
        self.steps, self.step, size = (
            problem.grid.steps,
            float(problem.grid.step[0, 0]),
            self.system.state_size,
        )
        self.lower, self.upper = problem.lower[0, 1], problem.upper[0, 1]
        if decay is None:
            passive = self.system.control_size < self.system.position_count
            decay = UNDERACTUATED_DECAY if passive else min(DECAY, 0.3 / self.step)
        self.hessians = _convex(problem.objective.hessian(at, None)[0])
        self.points, ending = at.points[0].copy(), self.hessians[-1, :size, :size].copy()
        self.points[-1, size:], self.hessians[-1] = self.points[-2, size:], self.hessians[-2]
        rest = _equilibrium(self.system, self.points[-1], self.scales, mimic.duration)
        held = None if rest is None else self._holding(rest, np.exp(decay * self.step))
        self.holds, gain = held is not None, np.zeros((self.system.control_size, size))
        if held is not None:
            self.points[-1], (ending, gain) = rest, held
            stiffer = 2 * decay * self.step * ending
            self.hessians[slice(None) if firm else -1, :size, :size] += stiffer
        self.jump = (self.points[-1] - at.points[0, -1])[:size]
        stages = self.hessians.copy()
        stages[-1, :size, :size] = ending
        sweep = Riccati(at.jacobian, stages[None], np.zeros(at.points.shape, bool))
        self.values = sweep.values[0]
        still = np.pad(self.points[-1:, None, :size], ((0, 0), (0, 3), (0, 0)))
        self.policy = Policy(
            0,
            np.concatenate([cubics(at), still]),
            self.points[:, size:],
            self.unscaled(np.concatenate([sweep.gains[0], gain[None]])),
        )

    def unscaled(self, gains: np.ndarray) -> np.ndarray:
        size = self.system.state_size
        return gains * self.scales[size:, None] / self.scales[:size]

    def expand(self, points: np.ndarray) -> Expansion:
        """Expand the dynamics along points that are one of the plan's steps apart."""
        grid = Grid(np.array([self.step * (len(points) - 1)]), len(points) - 1, self.integrator)
        return Expansion(self.system, grid, points[None], self.scales)

    def _holding(self, rest: np.ndarray, growth: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Return P and K of the regulator at rest. Stabilising dynamics that grow faster gives the decay."""
        from scipy.linalg import solve_discrete_are

        size, unit = self.system.state_size, np.trace(self.hessians[-1])
        slopes, weights = growth * self.expand(np.tile(rest, (3, 1))).jacobian[0, 0], self.hessians[-1] / unit
        on_state, on_control = slopes[:, :size], slopes[:, size:]
        try:
            value = solve_discrete_are(
                on_state, on_control, weights[:size, :size], weights[size:, size:], s=weights[:size, size:]
            )
        except (np.linalg.LinAlgError, ValueError):
            return None
        total = weights + slopes.T @ value @ slopes
        return unit * value, -np.linalg.solve(total[size:, size:], total[size:, :size])


def _convex(hessians: np.ndarray) -> np.ndarray:
    """Drop negative curvature, and leave no direction wholly free."""
    values, vectors = np.linalg.eigh(hessians)
    least = 1e-9 * max(np.abs(values[:-1]).max(), 1e-100)
    return (vectors * np.maximum(values, least)[:, None]) @ vectors.mT


def _equilibrium(system: System, point: np.ndarray, scales: np.ndarray, time: float) -> np.ndarray | None:
    """Return a point within the limits where f = 0, changing the positions as little as can be."""
    if ca.depends_on(system.rate, system.t):
        return None
    freedom = scales * np.where(np.arange(len(scales)) < system.position_count, 1e-4, 1.0)
    point, count = point.copy(), system.position_count
    point[count : system.state_size] = 0.0
    for _ in range(20):
        rate, slopes = (part[0] for part in system.linearize(point[None], np.array([time])))
        if not np.isfinite(slopes).all():
            break
        if np.abs(rate * time / scales[: system.state_size]).max() < 1e-8:
            return point if ((system.lower - 1e-6 <= point) & (point <= system.upper + 1e-6)).all() else None
        point -= freedom * np.linalg.lstsq(slopes * freedom, rate)[0]
    return None
