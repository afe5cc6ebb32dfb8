"""A plan, the rest that follows it, and the quadratic model of its cost that both are defended by."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np

from ..control.between import cubics
from ..control.bounds import solve_bounded
from ..control.overshoot import state_limits
from ..control.problem import Problem
from ..control.riccati import Riccati
from ..systems import System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion

if TYPE_CHECKING:
    from ..planning.imitation import Mimic

DECAY, UNDERACTUATED_DECAY = 10.0, 0.5
"""The least rate, in 1/s, at which errors die away at rest. Asking much of a passive joint takes torques that
saturate, which shrinks the region that it can be caught from."""

NEARLY_AT_REST = 0.5
"""In spreads of the states."""


@dataclass(frozen=True, eq=False)
class Policy:
    """u = controls[k] + gains[k] (x - x_k(t)) from step `first` on, where x_k is the cubic of step k."""

    first: int
    cubics: np.ndarray
    controls: np.ndarray
    gains: np.ndarray

    def state(self, step: int, share: float) -> np.ndarray:
        return np.array([1.0, share, share**2, share**3]) @ self.cubics[step - self.first]

    def rise(self, step: int, share: float) -> np.ndarray:
        """Return the derivative of `state` in the share."""
        return np.array([0.0, 1.0, 2 * share, 3 * share**2]) @ self.cubics[step - self.first]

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
        self.steps, self.step = problem.grid.steps, float(problem.grid.step[0, 0])
        self.lower, self.upper = state_limits(problem)
        size, passive = self.system.state_size, self.system.control_size < self.system.position_count
        decay = decay or (UNDERACTUATED_DECAY if passive else min(DECAY, 0.3 / self.step))
        self.hessians = _convex(problem.objective.hessian(at, None)[0])
        ending, gain = self.hessians[-1, :size, :size].copy(), np.zeros((self.system.control_size, size))
        self.hessians[-1] = self.hessians[-2]
        last = np.append(at.points[0, -1, :size], at.points[0, -2, size:])
        rest = _rest(self.system, last, self.scales, mimic.duration)
        held = None if rest is None else self._holding(rest, np.exp(decay * self.step))
        self.holds = held is not None
        if rest is not None and held is not None:
            last, (ending, gain) = rest, held
            self.hessians[slice(None) if firm else -1, :size, :size] += 2 * decay * self.step * ending
            at = self._landing(problem, at, rest) if passive else at
        self.points = np.vstack([at.points[0, :-1], last])
        self.jump = (last - at.points[0, -1])[:size]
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

    def _landing(self, problem: Problem, plan: Expansion, rest: np.ndarray) -> Expansion:
        """Bend a plan that ends near the rest to end in it.

        A real swing-up ends swaying, and a passive joint cannot be caught from a sway after the fact.
        """
        size, at, hessians = self.system.state_size, plan, self.hessians[None]
        if np.abs((rest - plan.points[0, -1]) / self.scales)[:size].max() > NEARLY_AT_REST:
            return plan
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[0, -1, :size] = upper[0, -1, :size] = rest[:size]
        landed, multipliers = replace(problem, lower=lower, upper=upper), np.zeros(lower.shape)
        for _ in range(10):
            gradient = np.matvec(hessians, (at.points - plan.points) / self.scales)
            found = solve_bounded(
                at.jacobian, hessians, gradient, at.defects, landed.room(at.points), multipliers
            )
            at, multipliers = problem.expand(at.points + found.step * self.scales), found.multipliers
            if not (found.settled[0] and np.isfinite(at.defects).all()):
                break
            if np.abs(at.defects).max() < 1e-6 and np.abs(at.points[0, -1] - rest)[:size].max() < 1e-4:
                return at
        return plan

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


def _rest(system: System, end: np.ndarray, scales: np.ndarray, time: float) -> np.ndarray | None:
    """Return the rest nearest to a plan's end, or one that takes no effort if that is about as near."""
    if ca.depends_on(system.rate, system.t):
        return None
    count, size, order = system.position_count, system.state_size, np.arange(len(scales))
    still = np.where((count <= order) & (order < size), 0.0, end)
    nearest = _equilibrium(system, still, scales * np.where(order < count, 1e-6, 1.0), time)
    if nearest is None or system.control_size >= count:
        return nearest
    idle = _equilibrium(system, still * (order < size), scales * (order < size), time)
    distances = [
        np.linalg.norm((each - end)[:count]) if each is not None else np.inf for each in (idle, nearest)
    ]
    return idle if distances[0] < 2 * distances[1] else nearest


def _equilibrium(system: System, point: np.ndarray, freedom: np.ndarray, time: float) -> np.ndarray | None:
    """Return a point within the limits where f = 0, by Newton steps that are least in units of `freedom`."""
    point = point.copy()
    for _ in range(20):
        rate, slopes = (part[0] for part in system.linearize(point[None], np.array([time])))
        if not np.isfinite(slopes).all():
            break
        if np.abs(rate).max() < 1e-8:
            return point if ((system.lower - 1e-6 <= point) & (point <= system.upper + 1e-6)).all() else None
        point -= freedom * np.linalg.lstsq(slopes * freedom, rate)[0]
    return None
