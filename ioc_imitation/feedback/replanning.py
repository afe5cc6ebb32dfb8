"""Planning again on a receding horizon, by one Newton step for each new state (a real-time iteration).

The horizon has the true dynamics and the limits. Its cost is the learned one to second order about the
plan, and the plan's value function prices what lies beyond it.
"""

import time

import numpy as np

from ..control.bounds import solve_bounded
from .gains import Gains
from .reference import Reference, Trajectory


class Replanner:
    """Keeps the last horizon, from which the next one starts.

    Args:
        horizon: in the plan's steps.
        period: seconds between plans. One that takes longer than that, in wall time, is given up.

    Attributes:
        latest: the last plan and its gains; None if it failed.
        replans, fallbacks: how many plans were made in this run, and how many failed.
    """

    def __init__(self, reference: Reference, horizon: int, period: float) -> None:
        self._reference, self._horizon, self._period = reference, horizon, period
        self.reset()

    def reset(self) -> None:
        self._last: tuple[int, np.ndarray, np.ndarray] | None = None
        self.latest: tuple[Trajectory, np.ndarray] | None = None
        self._next, self.replans, self.fallbacks = 0.0, 0, 0

    def is_due(self, clock: float) -> bool:
        return clock >= self._next - 1e-9

    def __call__(
        self, clock: float, step: int, deviation: np.ndarray, gains: Gains, load: np.ndarray | float
    ) -> None:
        """Plan from a step on.

        Args:
            clock: the caller's time.
            deviation: of the state from the plan's.
            load: the part of the controls' range that goes to cancel a disturbance.
        """
        self.latest, self._next = self._solve(step, deviation, gains, load), clock + self._period
        self.replans += self.latest is not None
        self.fallbacks += self.latest is None

    def _solve(
        self, step: int, deviation: np.ndarray, gains: Gains, load: np.ndarray | float
    ) -> tuple[Trajectory, np.ndarray] | None:
        began, reference, size = time.perf_counter(), self._reference, len(deviation)
        rows = np.minimum(step + np.arange(self._horizon + 1), reference.steps)
        planned, scales = reference.points[rows], reference.scales
        points, multipliers = planned.copy(), np.zeros((1, *planned.shape))
        if self._last is not None and 0 <= (gone := step - self._last[0]) < self._horizon:
            kept = self._horizon - gone
            points[:kept], multipliers[0, :kept] = self._last[1][gone:-1], self._last[2][gone:-1]
        self._last = None
        lower, upper = (np.tile(bound, (len(rows), 1)) for bound in (reference.lower, reference.upper))
        lower[:, size:], upper[:, size:] = lower[:, size:] + load, upper[:, size:] + load
        lower[-1, size:], upper[-1, size:] = -np.inf, np.inf
        lower[0, :size] = upper[0, :size] = points[0, :size] = planned[0, :size] + deviation
        # No control can keep the next position from where the present speed takes it.
        lower[1, : reference.system.position_count], upper[1, : reference.system.position_count] = (
            -np.inf,
            np.inf,
        )
        multipliers *= np.isfinite(np.where(multipliers > 0, upper, lower))
        hessians = gains.hessians[rows]
        hessians[-1] = 0.0
        hessians[-1, :size, :size] = gains.values[rows[-1]]
        with np.errstate(all="ignore"):
            at = reference.expand(points)
            defects = at.defects.copy()
            defects[0, rows[:-1] == reference.steps - 1] += reference.jump / scales[:size]
            slopes, room = at.jacobian, ((lower - points)[None] / scales, (upper - points)[None] / scales)
            if not np.isfinite(slopes).all() or time.perf_counter() - began > self._period:
                return None
            gradient = np.matvec(hessians, (points - planned) / scales)
            found = solve_bounded(slopes, hessians[None], gradient[None], defects, room, multipliers)
        inside = (room[0] - 1e-3 <= found.step) & (found.step <= room[1] + 1e-3)
        if not (found.settled[0] and found.sweep.convex[0] and inside.all()):
            return None
        change = found.step[0] * scales
        self._last = step, points + change, found.multipliers[0]
        paths = at.cubics[0].copy()
        paths[:, 0] += change[:-1, :size]
        paths[:, 1] += np.diff(change[:, :size], axis=0) - defects[0] * scales[:size]
        trajectory = Trajectory(reference.step, step, paths, (points + change)[:-1, size:])
        return trajectory, reference.unscaled(found.sweep.gains[0])
