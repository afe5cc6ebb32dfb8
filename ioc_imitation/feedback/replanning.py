"""Planning again on a receding horizon, by one Newton step for each new state (a real-time iteration).

The horizon has the true dynamics and the limits. Its cost is the learned one to second order about the
plan, and the plan's value function prices what lies beyond it.
"""

import time

import numpy as np

from ..control.between import cubics
from ..control.bounds import solve_bounded
from .reference import Policy, Reference


class Replanner:
    """Keeps the last horizon, from which the next one starts.

    Args:
        horizon: in the plan's steps.
        budget: seconds of wall time after which a new plan is given up.
    """

    def __init__(self, reference: Reference, horizon: int, budget: float) -> None:
        self._reference, self._horizon, self._budget = reference, horizon, budget
        self._last: tuple[int, np.ndarray, np.ndarray] | None = None

    def reset(self) -> None:
        self._last = None

    def __call__(self, step: int, deviation: np.ndarray, load: np.ndarray | float) -> Policy | None:
        """Return the policy from a step on, or None if there is none within the limits and the budget.

        Args:
            deviation: of the state from the plan's.
            load: the part of the controls' range that goes to cancel a disturbance.
        """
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
        hessians = reference.hessians[rows]
        hessians[-1] = 0.0
        hessians[-1, :size, :size] = reference.values[rows[-1]]
        with np.errstate(all="ignore"):
            at = reference.expand(points)
            defects = at.defects.copy()
            defects[0, rows[:-1] == reference.steps - 1] += reference.jump / scales[:size]
            slopes, room = at.jacobian, ((lower - points)[None] / scales, (upper - points)[None] / scales)
            if not np.isfinite(slopes).all() or time.perf_counter() - began > self._budget:
                return None
            gradient = np.matvec(hessians, (points - planned) / scales)
            found = solve_bounded(slopes, hessians[None], gradient[None], defects, room, multipliers)
        inside = (room[0] - 1e-3 <= found.step) & (found.step <= room[1] + 1e-3)
        if not (found.settled[0] and found.sweep.convex[0] and inside.all()):
            return None
        change = found.step[0] * scales
        self._last = step, points + change, found.multipliers[0]
        paths = cubics(at)
        paths[:, 0] += change[:-1, :size]
        paths[:, 1] += np.diff(change[:, :size], axis=0) - defects[0] * scales[:size]
        return Policy(step, paths, (points + change)[:-1, size:], reference.unscaled(found.sweep.gains[0]))
