"""Computed torque with a disturbance observer, for a robot whose joints are all driven by torques.

    v* = v_plan - L (q - q_plan),    tau = tau(q, v, a_plan + D (v* - v)) - d,    d' = G (disturbance - d).

This is a PID controller in each eigenvector of the mass matrix. The loop's bandwidth c and the robot's
inertia set the rates D, G and L, so the stiffness that a cost happens to have plays no part.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from ..planning.mimic import Mimic
from ..systems import Robot
from .cycle import Cycle
from .dynamics import Dynamics
from .gains import DECAY, Gains
from .observer import ROTOR_INERTIA, Estimate, Observer
from .reference import Reference, Trajectory
from .replanning import Replanner
from .timing import Timing

LEAST_BANDWIDTH = 10.0
"""In rad/s. With less, a wrong mass topples an arm faster than feedback rights it."""

SPEED_ERROR = 0.1
"""In rad/s or m/s. The torques must be able to follow an oscillation of this size at the bandwidth, as a
limit on their rate lags. So an inertia m under a limit r has m c^2 SPEED_ERROR <= r."""

RETURN_SPEED = 1.0
"""In rad/s or m/s. A robot returns to its plan no faster than this, or than the plan's own top speed."""

RETUNING = 0.01
"""Seconds for which the gains are kept."""

TUBE = 0.05
"""In rad or m. A new plan carries on from the last one, drawn to within this of the robot."""

REPLANNING_BANDWIDTH = 40.0
"""In rad/s: the most with which a new plan returns to the first, however stiff the cost."""


class Servo:
    """The law above.

    Args:
        observer, decay: the most for G, and L if the default will not do.
        torque_rate: the largest change of each torque in a second.
    """

    def __init__(
        self,
        mimic: Mimic,
        reference: Reference,
        dynamics: Dynamics,
        replanner: Replanner | None,
        *,
        observer: float,
        decay: float | None,
        firm: bool,
        torque_rate: np.ndarray,
    ) -> None:
        robot = cast(Robot, mimic.system)
        self._reference, self._dynamics, self._replanner = reference, dynamics, replanner
        self._observer, self._most_observer, self._decay = Observer(robot, mimic, dynamics), observer, decay
        self._torque_rate, self._count = torque_rate, robot.position_count
        self._speeds = slice(self._count, 2 * self._count)
        self._return_speed = max(RETURN_SPEED, np.abs(mimic.states[:, self._speeds]).max())
        self._tuning = 0, 0
        self._plan = _braked(reference)
        self._on_torques = reference.system.names == robot.names
        if replanner:
            self._gains = Gains(reference, REPLANNING_BANDWIDTH, decay, firm=firm)

    def stable(self, timing: Timing) -> bool:
        return timing.bandwidth >= LEAST_BANDWIDTH

    def __call__(
        self, now: Cycle, before: tuple[Cycle, np.ndarray, Estimate] | None
    ) -> tuple[np.ndarray, Estimate]:
        """Return the torques and the new estimate, given the last cycle, its torques and its estimate."""
        count, speeds, reference = self._count, self._speeds, self._reference
        # The inertia changes slowly, and its eigenvectors take a third of a call's time.
        tuning = int(now.clock / RETUNING), round(10 * math.log(now.timing.bandwidth))
        if tuning != self._tuning or before is None:
            self._tuning, self._rates = tuning, self._tuned(now)
        modes, damping, jerks, observing, decay = self._rates
        estimate = Estimate(np.zeros(count), np.zeros(count))
        if before:
            estimate = self._observer(before[2], before[0], before[1], now, observing)
        wanted = self._wanted(now, estimate, first=before is None)
        error, (begin, end) = self._error(now, wanted), now.hold
        middle = wanted.state((begin + end) / 2)
        change = (
            (wanted.state(end) - wanted.state(begin)) / (end - begin)
            if end - begin > 1e-9
            else wanted.rate(begin)
        )
        planned = now.pace * middle[speeds]
        correction = -decay @ error[:count]
        if now.astray:
            correction /= max(1.0, np.abs(correction).max() / self._return_speed)
        target = np.minimum(
            np.maximum(planned + correction, reference.lower[speeds]), reference.upper[speeds]
        )
        feedforward = np.where((planned + correction - target) * change[speeds] > 0, 0.0, change[speeds])
        velocities = planned + error[speeds]
        if len(now.timing.intervals) == 1 and now.timing.period:
            # The first call could not know how late its torque would act: make up for it now.
            damping = np.maximum(damping, 1 / max(now.timing.period, now.timing.latency))
        shortfall = (target - velocities) @ modes
        # A torque must be gone by when it has made up the speed: a^2 <= jerk |v* - v| / 2.
        damped = np.copysign(
            np.minimum(damping * np.abs(shortfall), np.sqrt(jerks * np.abs(shortfall) / 2)), shortfall
        )
        accelerations = now.pace**2 * feedforward + modes @ damped
        torques = self._dynamics.torques(middle[:count] + error[:count], velocities, accelerations, target)
        return torques - estimate.torques, estimate

    def _tuned(self, now: Cycle) -> tuple[np.ndarray, ...]:
        """Return the inertia's eigenvectors, D and the greatest jerk in each, the observer's rates, and L."""
        inertias, modes = np.linalg.eigh(self._dynamics.mass(now.state[: self._count]))
        jerks = 1 / (inertias * (np.abs(modes) / self._torque_rate[:, None]).max(0) + 1e-12)
        bandwidths = np.minimum(np.sqrt(jerks / SPEED_ERROR), now.timing.bandwidth)
        # An inertia that is n times the model's stays stable while L < c / n. Where that would be too slow a
        # return, the estimate forgets at the excess, and the law is nearer to PD, which any inertia bears.
        safe = 0.75 * bandwidths * inertias / (inertias + ROTOR_INERTIA)
        decay = np.minimum(
            bandwidths / 3, self._decay or safe.clip(bandwidths / 40, bandwidths / 5).clip(max=DECAY)
        )
        rates = [np.minimum(bandwidths / 2, self._most_observer), np.maximum(decay - safe, 0.0), decay]
        matrices = modes * np.array(rates)[:, None] @ modes.T
        return modes, 0.7 * bandwidths, jerks, matrices[:2], matrices[2]

    def _error(self, now: Cycle, wanted: Trajectory) -> np.ndarray:
        """Return the error from a motion that may have left the plan."""
        if wanted is self._plan and now.time < self._reference.duration:
            return now.error
        return now.error + (self._reference.plan.state(now.time) - wanted.state(now.time))[: len(now.error)]

    def _wanted(self, now: Cycle, estimate: Estimate, *, first: bool) -> Trajectory:
        """Return the motion to follow: the latest plan, or the first one while that waits."""
        reference, replanner = self._reference, self._replanner
        if replanner is None:
            return self._plan
        if now.pace < 1:
            replanner.latest = None
            return self._plan
        wanted = (
            replanner.latest[0] if replanner.latest and now.hold[1] < replanner.latest[0].end else self._plan
        )
        if not replanner.is_due(now.clock):
            return wanted
        step, error = int(now.time / reference.step + 1e-9), self._error(now, wanted)
        deviation = wanted.state(step * reference.step) - reference.plan.state(step * reference.step)
        if first:
            deviation[: len(error)] += error
        else:  # from the measured state, each new plan would forgive the error that friction leaves
            deviation[: self._count] += (error - error.clip(-TUBE, TUBE))[: self._count]
        replanner(now.clock, step, deviation, self._gains, estimate.torques if self._on_torques else 0.0)
        return replanner.latest[0] if replanner.latest else self._plan


def _braked(reference: Reference) -> Trajectory:
    """Return the plan with one that ends in motion brought to its rest, by e'' + 2 a e' + a^2 e = 0."""
    plan, count, step = reference.plan, reference.system.position_count, reference.step
    speed = -reference.jump[count : 2 * count]
    if not reference.holds or np.abs(speed).max() < 1e-3:
        return plan
    rate, shares = min(DECAY, 1 / step), np.linspace(0, 1, 4)
    times = step * (np.arange(int(12 / (rate * step)))[:, None] + shares)[..., None]
    levels = [times, 1 - rate * times, rate * (rate * times - 2)][: reference.system.state_size // count]
    states = plan.cubics[-1, 0] + np.concatenate([speed * level for level in levels], -1) * np.exp(
        -rate * times
    )
    tail = np.linalg.solve(np.vander(shares, increasing=True), states)
    return replace(plan, cubics=np.concatenate([plan.cubics[:-1], tail, plan.cubics[-1:]]))
