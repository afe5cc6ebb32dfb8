"""How often a loop calls and how late it is, as stated or as its calls show."""

import numpy as np

PHASE_LOSS = 0.6
"""Radians of phase that the loop's lag may cost at the crossover. The loop turns unstable near 1.3."""

MOST_BANDWIDTH = 200.0
"""In rad/s. Beyond it lie the resonances of gears and links, which no rigid model knows."""

UNKNOWN_PERIOD, LEAST_LATENCY = 0.01, 0.002
"""Seconds that the gains allow for: the period until a second call, and a latency that is not given."""

LONGEST_GAP = 0.1
"""Seconds between calls beyond which nothing is inferred from the change of state."""

WINDOW = 16
"""How many of the last intervals between calls count."""


class Timing:
    """The timing of a loop, in seconds.

    Args:
        stated: the period and the latency that the user gave; 0 and None if none.
        intervals: between the last calls.
        moments: the sums of the regression for `velocity_lag`.
        filtering: the lag of the filter on the velocities.

    Attributes:
        period: how long a torque is usually held; 0 while that is unknown.
        latency: from a measurement until its torque acts; one cycle, unless stated.
        velocity_lag: how old a measured velocity is: 0 if it is exact, half a period if a difference.
        longest_period, longest_latency: what the gains allow for. One pause alone does not count.
        bandwidth: in rad/s. Holding a torque and differencing each lag by half a period, beside the latency.
    """

    def __init__(
        self,
        stated: tuple[float, float | None] = (0.0, None),
        intervals: tuple[float, ...] = (),
        moments: tuple[float, float] = (0.0, 0.0),
        filtering: float = 0.0,
    ) -> None:
        self._stated, self.intervals, self._moments = stated, intervals, moments
        (period, latency), ordered = stated, sorted(intervals)
        usual = ordered[(len(ordered) - 1) // 2] if ordered else np.inf
        self.period = usual if usual < LONGEST_GAP else period
        self.latency = self.period if latency is None else latency
        self.velocity_lag = self.period * min(max(moments[0] / (moments[1] or 1.0), 0.0), 0.5)
        self.longest_period = max([period, *ordered[-2:][:1]]) or UNKNOWN_PERIOD
        self.longest_latency = max(self.longest_period, LEAST_LATENCY) if latency is None else latency
        self.bandwidth = min(
            PHASE_LOSS / (self.longest_period + self.longest_latency + filtering), MOST_BANDWIDTH
        )

    def after(
        self, passed: float, before: np.ndarray, now: np.ndarray, joints: int, filtering: float
    ) -> "Timing":
        """Take in one more call, and the states at it and at the last.

        Velocities of the age b have (q_k - q_(k-1)) / T - (v_k + v_(k-1)) / 2 = (b / T) (v_k - v_(k-1)).
        """
        moments = self._moments
        if joints and passed < LONGEST_GAP:
            moved, change = (now - before).reshape(2, joints)
            square = float(change @ change)
            moments = (
                moments[0] + float(change @ (moved / passed - now[joints:])) + square / 2,
                moments[1] + square,
            )
        return Timing(self._stated, (*self.intervals[1 - WINDOW :], passed), moments, filtering)

    def __str__(self) -> str:
        return f"{1 / self.longest_period:.4g} Hz with a latency of {1e3 * self.longest_latency:.3g} ms"
