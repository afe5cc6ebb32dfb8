"""The cost's own feedback, u = u_k + K_k (x - x(t)): stiff where the expert cared, and soft elsewhere."""

import math
from typing import cast

import numpy as np

from ..systems import Robot
from .cycle import Cycle
from .dynamics import Dynamics
from .gains import Gains
from .reference import Reference
from .replanning import Replanner
from .timing import LONGEST_GAP, MOST_BANDWIDTH, Timing


class Regulator:
    """The law above, for passive joints, a compliant robot, or a system that is no robot with torques.

    Gains are scheduled over bandwidths that halve. Those for loops of 100 Hz or more are designed beforehand,
    so that no call waits for them.

    Args:
        dynamics: of a robot that is driven by torques.
    """

    def __init__(
        self,
        reference: Reference,
        dynamics: Dynamics | None,
        replanner: Replanner | None,
        *,
        decay: float | None,
        firm: bool,
    ) -> None:
        self._reference, self._dynamics, self._replanner = reference, dynamics, replanner
        self._decay, self._firm = decay, firm
        self._schedule: dict[int, Gains] = {}
        self._verdicts: dict[str, bool] = {}
        for level in range(self._level(Timing()) + 1):
            self._gains(level)

    @staticmethod
    def _level(timing: Timing) -> int:
        return math.ceil(math.log2(MOST_BANDWIDTH / timing.bandwidth) - 0.25)

    def _gains(self, level: int) -> Gains:
        if level not in self._schedule:
            self._schedule[level] = Gains(
                self._reference, MOST_BANDWIDTH / 2**level, self._decay, firm=self._firm
            )
        return self._schedule[level]

    def stable(self, timing: Timing) -> bool:
        if str(timing) not in self._verdicts:
            self._verdicts[str(timing)] = self._gains(self._level(timing)).stable(timing)
        return self._verdicts[str(timing)]

    def __call__(
        self, now: Cycle, before: tuple[Cycle, np.ndarray, np.ndarray] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the controls of the body, and the point z of the cost's own system to remember.

        The error that was measured is taken to last until the control acts.
        """
        reference, plan, size = self._reference, self._reference.plan, len(now.state)
        time, gains = sum(now.hold) / 2, self._gains(self._level(now.timing))
        planned, error = plan.state(time), now.error
        if reference.system.state_size > size:  # the acceleration of a chain of three is ours to keep
            drift = np.zeros(size // 2)
            if before and (passed := now.clock - before[0].clock) < LONGEST_GAP:
                acceleration, jerk = before[2][size:].reshape(2, -1)
                drift = acceleration + passed * jerk - now.pace**2 * planned[size:]
            error = np.append(error, drift)
        row = plan.locate(time)[0]
        control = plan.controls[row] + gains.matrices[row] @ error
        if replanner := self._replanner:
            if replanner.is_due(now.clock):
                replanner(now.clock, int(time / plan.step + 1e-9), error, gains, 0.0)
            if replanner.latest and time < replanner.latest[0].end:
                latest, matrices = replanner.latest
                own = latest.locate(time)[0]
                control = latest.controls[own] + matrices[own] @ (planned + error - latest.state(time))
        if not isinstance(reference.system, Robot):
            return control, control
        return self._for_robot(now, time, error, control)

    def _for_robot(
        self, now: Cycle, time: float, error: np.ndarray, control: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slow the plan's share of a control to the pace, and turn it into torques if the robot has any."""
        system, plan, count = cast(Robot, self._reference.system), self._reference.plan, len(now.state) // 2
        levels = plan.state(time).reshape(-1, count)
        paced = levels * now.pace ** np.arange(len(levels))[:, None]
        if system.drive == "effort" and self._dynamics:
            a, dynamics = plan.rate(time)[count:], self._dynamics
            change = dynamics.torques(*paced, now.pace**2 * a, paced[1]) - dynamics.planned(*levels, a)
            return control + change @ system.selection, control
        control = control + (now.pace ** len(levels) - 1) * plan.controls[plan.locate(time)[0]]
        point = np.append(paced.ravel() + error, control)
        q, v, a = point.reshape(-1, count)[:3]
        return self._dynamics.torques(q, v, a, paced[1]) if self._dynamics else a, point
