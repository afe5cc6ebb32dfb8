"""An estimate of the torques that a robot's model does not explain: a wrong mass, friction or a push."""

import numpy as np

from ..motions import Motion
from ..systems import Robot
from ..systems.batched import Batched

LONGEST_GAP = 0.1
"""Seconds between calls beyond which nothing is inferred from the change of state."""

MODEL_ERROR, PUSH = 0.5, 10.0
"""What is credible of a robot that is off its plan: this share of the plan's largest torques, and what would
accelerate a joint by this many rad/s^2 or m/s^2."""

FRICTION = 0.1
"""So is friction of this share of a joint's limit. Limits are often placeholders, so a joint's counts for at
most half of the largest torque in the plan."""

MEMORY = 1.0
"""Seconds over which the estimate's usual size is averaged."""


class Observer:
    """Filters tau(q, v, dv/dt) less the torque that was applied.

    Cancelling that integrates the feedback. Against a robot that is held fast it would reach the torque
    limits in a tenth of a second, and fling the robot on its release. So while the robot is off its plan, the
    estimate may pass its usual size only by what is credible.

    Args:
        inverse: tau(q, v, a).
        bandwidth: in rad/s.
    """

    def __init__(self, robot: Robot, plan: Motion, inverse: Batched, bandwidth: float) -> None:
        self._inverse, self._bandwidth = inverse, bandwidth
        mass = robot.mass_and_bias(plan.states[0, : robot.position_count], 0)[0].full()
        peaks = np.abs(plan.controls).max(0)
        friction = FRICTION * np.minimum(robot.effort_limits, peaks.max() / 2)
        self._credible = MODEL_ERROR * peaks + PUSH * mass.diagonal() + friction

    def __call__(
        self, estimate: np.ndarray, states: np.ndarray, torque: np.ndarray, passed: float, *, astray: bool
    ) -> np.ndarray:
        """Update an estimate and its usual size, shape (2, n), by two states with a torque held between."""
        if passed > LONGEST_GAP:
            return estimate
        (torques, usual), count, middle = estimate, len(torque), (states[0] + states[1]) / 2
        explained = self._inverse(middle[:count], middle[count:], (states[1] - states[0])[count:] / passed)[0]
        torques = torques + min(-np.expm1(-self._bandwidth * passed), 0.4) * (explained - torque - torques)
        if astray:
            torques = torques.clip(-usual - self._credible, usual + self._credible)
        return np.array([torques, usual + passed / MEMORY * (np.abs(torques) - usual)])
