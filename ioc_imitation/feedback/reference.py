"""A plan, the rest that follows it, and the quadratic model of its cost."""

from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from ..control.overshoot import state_limits
from ..control.problem import Problem
from ..control.solve import solve
from ..planning.mimic import Mimic
from ..systems import Robot, System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion

NEARLY_AT_REST = 0.5
"""In spreads of the states."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A cubic of the states and a held control for each step, of `step` seconds, from step `first` on."""

    step: float
    first: int
    cubics: np.ndarray
    controls: np.ndarray

    @property
    def end(self) -> float:
        return self.step * (self.first + len(self.cubics))

    def locate(self, time: float) -> tuple[int, float]:
        """Return the row that a time falls in, and the share of it that has passed; or the nearest such."""
        place = min(max(time / self.step - self.first, 0.0), len(self.cubics))
        row = min(int(place + 1e-9), len(self.cubics) - 1)
        return row, place - row

    def state(self, time: float) -> np.ndarray:
        row, share = self.locate(time)
        return np.dot((1.0, share, share**2, share**3), self.cubics[row])

    def rate(self, time: float) -> np.ndarray:
        row, share = self.locate(time)
        return np.dot((0.0, 1.0, 2 * share, 3 * share**2), self.cubics[row]) / self.step


class Reference:
    """Steps 0 to N - 1 are the plan's; step N is the rest after it, and stands for every later one.

    Attributes:
        points, hessians: z_k and the Gauss-Newton H_k of the mimic's own objective, for k = 0..N.
        jacobians: (A_k, B_k) of the same steps, in scaled deviations.
        final_hessian: of the terminal cost.
        jump: from the plan's last state to the rest.
        holds: whether there is a rest near the plan's end that the controls can hold.
        driven: whether it is a robot whose joints are all driven.
    """

    def __init__(self, mimic: Mimic) -> None:
        problem, at = mimic.problem, mimic.solution.expansion
        self.system, self.scales, self.integrator = problem.system, problem.scales, problem.grid.integrator
        self.steps, self.step = problem.grid.steps, float(problem.grid.step[0, 0])
        self.duration, size = self.steps * self.step, self.system.state_size
        self.driven = isinstance(self.system, Robot) and self.system.actuated == self.system.joints
        self.lower, self.upper = state_limits(problem)
        self.hessians = _convex(problem.objective.hessian(at, None)[0])
        self.final_hessian = self.hessians[-1, :size, :size].copy()
        self.hessians[-1] = self.hessians[-2]
        last = np.append(at.points[0, -1, :size], at.points[0, -2, size:])
        rest = _rest(self.system, last, self.scales, mimic.duration)
        at_rest = self.expand(np.tile(last if rest is None else rest, (3, 1))).jacobian[0, :1]
        self.holds = rest is not None and (self.driven or _stabilisable(at_rest[0]))
        if rest is not None and self.holds:
            last = rest
            if self.system.control_size < self.system.position_count:
                at = self._landing(problem, at, rest)
        self.points = np.vstack([at.points[0, :-1], last])
        self.jacobians = np.concatenate([at.jacobian[0], at_rest])
        self.jump = (last - at.points[0, -1])[:size]
        still = np.pad(self.points[-1:, None, :size], ((0, 0), (0, 3), (0, 0)))
        rows = slice(self.steps + self.holds)
        self.plan = Trajectory(
            self.step, 0, np.concatenate([at.cubics[0], still])[rows], self.points[rows, size:]
        )

    def unscaled(self, gains: np.ndarray) -> np.ndarray:
        size = self.system.state_size
        return gains * self.scales[size:, None] / self.scales[:size]

    def expand(self, points: np.ndarray) -> Expansion:
        """Expand the dynamics along points that are one of the plan's steps apart."""
        grid = Grid(np.array([self.step * (len(points) - 1)]), len(points) - 1, self.integrator)
        return Expansion(self.system, grid, points[None], self.scales)

    def _landing(self, problem: Problem, plan: Expansion, rest: np.ndarray) -> Expansion:
        """Return the motion nearest to a plan that ends near the rest, among those that end in it.

        A real swing-up ends swaying, and a passive joint cannot be caught from a sway after the fact.
        """
        size = self.system.state_size
        if np.abs((rest - plan.points[0, -1]) / self.scales)[:size].max() > NEARLY_AT_REST:
            return plan
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[0, -1, :size] = upper[0, -1, :size] = rest[:size]
        nearness = _Deviation(plan.points, self.hessians[None])
        found = solve(replace(problem, objective=nearness, lower=lower, upper=upper), plan, tolerance=1e-5)
        return found.expansion if found.solved[0] else plan


@dataclass(frozen=True, eq=False)
class _Deviation:
    """The objective sum_k d_k' H_k d_k / 2 of one motion, for its scaled deviations d from `points`."""

    points: np.ndarray
    hessians: np.ndarray
    is_quadratic = True

    def __getitem__(self, motions: list[int]) -> "_Deviation":
        return self

    def value(self, expansion: Expansion) -> np.ndarray:
        return (self.gradient(expansion) * (expansion.points - self.points) / expansion.scales).sum(
            (1, 2)
        ) / 2

    def gradient(self, expansion: Expansion) -> np.ndarray:
        return np.matvec(self.hessians, (expansion.points - self.points) / expansion.scales)

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        return self.hessians.copy()


def _stabilisable(jacobian: np.ndarray) -> bool:
    """Hautus's test: (A - s I, B) has full rank at each eigenvalue s of A that does not decay."""
    size = len(jacobian)
    lasting = [each for each in np.linalg.eigvals(jacobian[:, :size]) if abs(each) > 1 - 1e-9]
    return all(
        np.linalg.matrix_rank(jacobian - each * np.eye(*jacobian.shape), 1e-9) == size for each in lasting
    )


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
