"""Filtering measured velocities as much as their noise demands, and clean ones not at all.

At a period T, differences of positions with a noise s have the noise s / (T + F) after a low pass of F
seconds. Their third differences, which hold next to nothing of a motion, are about 10 s / T on the
worst joint.
"""

from dataclasses import dataclass

import numpy as np

TOLERATED_NOISE = 0.05
"""In rad/s or m/s."""

LONGEST_FILTER = 0.02
"""In seconds."""

WINDOW = 31
"""Of how many calls the median counts, so that a blow is not taken for noise."""


@dataclass(frozen=True, eq=False)
class VelocityFilter:
    """A low pass on the error of the velocities, so that the planned motion passes without lag.

    Attributes:
        value, lag, noise: the filtered error, F, and the noise that is left.
        age: seconds since the first call.
        recent: the last errors as they were measured.
        roughness: the last third differences.
    """

    value: np.ndarray
    lag: float = 0.0
    noise: float = 0.0
    age: float = 0.0
    recent: tuple[np.ndarray, ...] = ()
    roughness: tuple[float, ...] = ()

    @property
    def settled(self) -> bool:
        """Whether its first values, which nothing could filter, are forgotten."""
        return self.age >= (2 * self.lag if len(self.roughness) > 2 else LONGEST_FILTER) - 1e-9

    def after(self, error: np.ndarray, passed: float) -> "VelocityFilter":
        recent, age = (*self.recent[-3:], error), self.age + passed
        if len(recent) < 4:
            return VelocityFilter(error, age=age, recent=recent)
        third = float(np.abs(np.dot((-1.0, 3.0, -3.0, 1.0), recent)).max())
        roughness = (*self.roughness[1 - WINDOW :], third)
        noise = sorted(roughness)[len(roughness) // 2] / 10
        lag = min(passed * max(noise / TOLERATED_NOISE - 1, 0.0), LONGEST_FILTER)
        share = passed / (passed + min(lag, age))
        earlier = self.value if self.roughness else np.mean(self.recent, 0)
        value = earlier + share * (error - earlier) if lag else error
        return VelocityFilter(value, lag, share * noise, age, recent, roughness)
