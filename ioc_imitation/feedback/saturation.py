"""The limits on the torques and on their rate."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..planning.mimic import Mimic
from ..systems import Robot
from .dynamics import Dynamics

RISE_TIMES = 0.1, 0.025
"""By default a torque may go from zero to its limit in the first of these many seconds, or faster if the plan
does. A weak joint may take the second, within `ROBOT_TORQUE_RATE`: most of its load is its own rotor."""

ROBOT_TORQUE_RATE = 950.0
"""In N m/s: the most by default for a robot that adds gravity itself. A Franka stops at 1,000."""


class Saturation:
    """Keeps a command within its limits, and likewise its sum with what the robot adds.

    Args:
        planned: the commands along the plan, one row a step.
        rate: the largest change of each in a second; None for the default.
        dynamics: of a robot whose joints are all driven.
        guarded: whether the robot checks that rate itself.
    """

    def __init__(
        self,
        mimic: Mimic,
        planned: np.ndarray,
        rate: ArrayLike | None,
        dynamics: Dynamics | None,
        *,
        guarded: bool,
    ) -> None:
        self._dynamics = dynamics
        body, limits = mimic.system, mimic.demands.limits
        self._lower, self._upper = body.lower[body.state_size :].copy(), body.upper[body.state_size :].copy()
        for index, name in enumerate(body.control_names):
            if limits and name in limits.bounds and not name.endswith(".jerk"):
                own = self._lower[index], self._upper[index]
                self._lower[index], self._upper[index] = np.clip(limits.bounds[name], *own)
        needed = np.abs(np.diff(planned, axis=0)).max(0) / mimic.time[1]
        if rate is None:
            span = (self._upper - self._lower) / 2
            if isinstance(body, Robot):
                span = np.where(np.isfinite(span), span, 10 * np.abs(planned).max() or 1.0)
            self.rate = np.max(
                [span / RISE_TIMES[0], np.minimum(span / RISE_TIMES[1], ROBOT_TORQUE_RATE), 3 * needed], 0
            )
            if guarded:
                self.rate = np.where(
                    needed < ROBOT_TORQUE_RATE, np.minimum(self.rate, ROBOT_TORQUE_RATE), self.rate
                )
            return
        if np.shape(rate) not in ((), needed.shape) or not (np.asarray(rate, float) > 0).all():
            raise InputError(f"Give `torque_rate` as one positive number, or {len(needed)} of them.")
        self.rate = np.broadcast_to(np.asarray(rate, float), needed.shape)
        if (needed > self.rate).any():
            worst = int((needed / self.rate).argmax())
            raise InputError(
                f"The plan changes {body.control_names[worst]} by {needed[worst]:.3g} a second, past the "
                f"`torque_rate` of {self.rate[worst]:g}. Plan with a longer duration or a jerk limit."
            )

    def __call__(
        self, command: np.ndarray, last: np.ndarray, passed: float, added: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        """Return the command nearest to one that is wanted, some seconds after the last.

        A heavy joint that falls short would throw the light ones that it carries. So the
        free joints f keep their accelerations as the saturated ones s lose ds: df = M_fs M_ss^-1 ds.
        """
        most = self.rate * passed
        lower, upper = (
            np.maximum(self._lower, self._lower - added),
            np.minimum(self._upper, self._upper - added),
        )
        result = command.clip(last - most, last + most).clip(lower, upper)
        if self._dynamics and (saturated := result != command).any():
            mass = self._dynamics.mass(state[: len(command)])[:, saturated]
            command = command + mass @ np.linalg.solve(mass[saturated], (result - command)[saturated])
            result = command.clip(last - most, last + most).clip(lower, upper)
        return result
