"""What a control law is told in one cycle of the loop."""

from dataclasses import dataclass

import numpy as np

from .timing import Timing
from .velocities import VelocityFilter


@dataclass(frozen=True, eq=False)
class Cycle:
    """One call of the controller.

    Attributes:
        clock, time: the caller's seconds, and the plan's, which are behind if it has waited.
        pace: how fast the plan's time runs, from 0 to 1. Speeds are pace v then, and accelerations pace^2 a.
        measured: the state, with continuous joints on the plan's turn.
        state: the same with its velocities filtered.
        error: that less the plan at its pace, each part at the time when it was measured.
        astray: whether it is off the plan.
    """

    clock: float
    time: float
    pace: float
    measured: np.ndarray
    state: np.ndarray
    error: np.ndarray
    astray: bool
    timing: Timing
    velocities: VelocityFilter

    @property
    def hold(self) -> tuple[float, float]:
        """The plan's times between which this cycle's torque will act."""
        begin = self.time + self.pace * self.timing.latency
        return begin, begin + self.pace * self.timing.period
