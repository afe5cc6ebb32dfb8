"""An estimate of the torques that a robot's model does not explain: a wrong mass, friction or a push."""

from dataclasses import dataclass

import numpy as np

from ..motions import Motion
from ..systems import Robot
from .cycle import Cycle
from .dynamics import Dynamics
from .timing import LONGEST_GAP

MODEL_ERROR, PUSH = 0.5, 10.0
"""What is credible of a robot that is off its plan: this share of the plan's largest torques, and what would
accelerate a joint by this many rad/s^2 or m/s^2."""

FRICTION = 0.1
"""So is friction of this share of a joint's limit. Limits are often placeholders, so a joint's counts for at
most half of the largest torque in the plan."""

ROTOR_INERTIA = 0.1
"""So is this inertia on each joint, in kg m^2: what geared motors add, and URDFs leave out."""

MEMORY = 1.0
"""Seconds over which the estimate's usual value is averaged."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The disturbance, its usual value, and (time, torque) of the calls whose torques may still act."""

    torques: np.ndarray
    usual: np.ndarray
    sent: tuple[tuple[float, np.ndarray], ...] = ()


class Observer:
    """Filters tau(q, v, dv/dt) less the torque that acted meanwhile, which was sent a latency earlier.

    Cancelling that integrates the feedback. Against a robot that is held fast it would reach the torque
    limits in a tenth of a second, and fling the robot on its release. So while the robot is off its plan, the
    estimate may leave its usual value only by what is credible.
    """

    def __init__(self, robot: Robot, plan: Motion, dynamics: Dynamics) -> None:
        self._dynamics = dynamics
        mass = dynamics.mass(plan.states[0, : robot.position_count])
        peaks = np.abs(plan.controls).max(0)
        friction = FRICTION * np.minimum(robot.effort_limits, peaks.max() / 2)
        accelerations = np.abs(np.diff(plan.states[:, len(mass) :], axis=0)).max(0) / plan.time[1]
        self._credible = (
            MODEL_ERROR * peaks + PUSH * mass.diagonal() + friction + ROTOR_INERTIA * accelerations
        )

    def __call__(
        self, estimate: Estimate, before: Cycle, torque: np.ndarray, now: Cycle, rates: np.ndarray
    ) -> Estimate:
        """Update an estimate by one more state.

        Args:
            torque: the one that was sent at the call `before`.
            rates: the matrices G and F of d' = G (disturbance - d) - F d.
        """
        passed, lag = now.clock - before.clock, now.timing.latency + now.timing.velocity_lag
        sent = (*estimate.sent, (before.clock, torque))
        while len(sent) > 1 and sent[1][0] <= before.clock - lag:
            sent = sent[1:]
        if passed > LONGEST_GAP or not before.velocities.settled or sent[0][0] > before.clock - lag + 1e-9:
            return Estimate(estimate.torques, estimate.usual, sent)
        acted, begin = 0.0, before.clock - lag
        for (_, each), end in zip(sent, [*(time for time, _ in sent[1:]), np.inf], strict=True):
            end = min(end, now.clock - lag)
            if end > begin + 1e-12:
                acted, begin = acted + (end - begin) / passed * each, end
        q, v = ((before.state + now.state) / 2).reshape(2, -1)
        needed = self._dynamics.torques(q, v, (now.state - before.state)[len(q) :] / passed, v)
        # One late call must not overshoot: the bandwidth allows only for the usual ones.
        rate = rates[0] @ (needed - acted - estimate.torques) - rates[1] @ estimate.torques
        change = min(passed, now.timing.longest_period) * rate
        departure = estimate.torques + change - estimate.usual
        if now.astray:  # cut short on one joint alone, it would throw the light links
            departure /= max(1.0, (np.abs(departure) / self._credible).max())
        return Estimate(estimate.usual + departure, estimate.usual + passed / MEMORY * departure, sent)
