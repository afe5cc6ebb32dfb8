"""Noticing that a loop diverges, while its torques are still tame.

A robot that is pushed, held or started off its plan is not diverging. One that is either swings about the
plan ever harder, or runs away.
"""

from dataclasses import dataclass

import numpy as np

from ..errors import SolveError
from ..systems import Robot
from .cycle import Cycle
from .reference import Reference

SWINGS = 4
"""An oscillation is so many swings in a row, to alternate sides, each of the later ones no smaller than
`SUSTAINED` times the one before on its side."""

SUSTAINED = 0.9

LONGEST_SWING = 6.0
"""In units of 1 / bandwidth, and no less than a quarter of a second. Slower swings come from outside."""

SWING, RUNAWAY = (0.3, 0.25), (3.0, 2.0)
"""(a, b) in the threshold a + b top, for a robot's speeds in rad/s or m/s and the top speed of its plan."""

OVERSPEED = 1.5
"""A joint also runs away at this many times its speed limit."""

LOST = np.pi / 2
"""How far from its plan a passive joint has fallen for good, in rad or m."""


@dataclass(frozen=True, eq=False)
class Swings:
    """For each watched error: its filtered value, the peaks of its last swings, and when the last began.

    `margin` widens the thresholds of a system that has no units, by how far off its plan it started.
    """

    error: np.ndarray
    peaks: np.ndarray
    began: np.ndarray
    margin: float


class Watchdog:
    """Watches a robot's velocities, or all the states of another system in units of their spread."""

    def __init__(self, reference: Reference, joints: int) -> None:
        system = reference.system
        self._watched = slice(joints, 2 * joints or system.state_size)
        self._names, planned = system.names[self._watched], reference.points[:, self._watched]
        self._passive = np.flatnonzero(~system.selection.any(1)).tolist() if isinstance(system, Robot) else []
        self._position_names, self._joints = system.position_names, joints
        if joints:
            top = np.abs(planned).max()
            self._swing = np.full(joints, SWING[0] + SWING[1] * top)
            self._runaway = np.minimum(RUNAWAY[0] + RUNAWAY[1] * top, OVERSPEED * system.upper[self._watched])
        else:
            self._swing = reference.scales[self._watched]
            self._runaway = np.abs(planned).max(0) + 10 * self._swing

    def __call__(self, now: Cycle, before: tuple[Cycle, Swings] | None) -> Swings:
        """Take in one more error of the state.

        Raises:
            SolveError: if the loop diverges.
        """
        watched = now.error[self._watched]
        if before is None or (self._joints and not now.velocities.settled):
            margin = 1.0 if self._joints else 1 + float(np.abs(watched / self._swing).max())
            return Swings(watched, np.zeros((SWINGS, len(watched))), np.full(len(watched), now.clock), margin)
        (last, swings), bandwidth = before, now.timing.bandwidth
        smooth = swings.error + min(2 * bandwidth * (now.clock - last.clock), 1.0) * (watched - swings.error)
        runs = np.abs(now.state[self._watched]) > swings.margin * self._runaway
        if runs.any() and (runs := runs & (np.abs(now.state) > np.abs(last.state))[self._watched]).any():
            _stop(
                now,
                f"{self._names[runs.argmax()]} has run away to {now.state[self._watched][runs.argmax()]:.3g}",
            )
        for joint in self._passive:
            if abs(now.error[joint]) > LOST:
                _stop(
                    now, f"{self._position_names[joint]} has fallen {abs(now.error[joint]):.2g} from the plan"
                )
        least = swings.margin * self._swing + 4 * now.velocities.noise
        swinging = np.abs(smooth) > least / 4
        if not swinging.any():
            return Swings(smooth, swings.peaks, swings.began, swings.margin)
        peaks, turned = swings.peaks.copy(), swinging & (smooth * swings.peaks[-1] <= 0)
        stale = now.clock - swings.began > max(LONGEST_SWING / bandwidth, 0.25)
        peaks[:-1, stale], peaks[-1, stale & turned] = 0.0, 0.0
        peaks[:-1, turned] = peaks[1:, turned]
        peaks[-1] = np.where(turned | (smooth * peaks[-1] > peaks[-1] ** 2), smooth, peaks[-1])
        sizes = np.abs(peaks)
        oscillates = (sizes[-1] > least) & (sizes[0] > 0) & (sizes[2:] > SUSTAINED * sizes[:-2]).all(0)
        if oscillates.any():
            _stop(
                now, f"{self._names[oscillates.argmax()]} oscillates by {sizes[-1, oscillates.argmax()]:.2g}"
            )
        return Swings(smooth, peaks, np.where(turned, now.clock, swings.began), swings.margin)


def _stop(now: Cycle, symptom: str) -> None:
    raise SolveError(
        f"The loop diverges: at {now.clock:.3f} s, {symptom}. Stop the robot. The gains allow for "
        f"{now.timing}: give `latency` if it is longer, and check the URDF's inertias, the joints' order and "
        "signs, and `gravity`."
    )
