"""The least time that a robot's limits leave for a task, so that a hopeless one is refused at once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..errors import SolveError
from ..systems import Robot, System
from ..systems.integrators import Grid
from .drives import SPEED_RESERVE, torque_driven
from .limits import JointBounds
from .request import Request


def least_times(distance: np.ndarray, speed: np.ndarray, acceleration: np.ndarray, rests: int) -> np.ndarray:
    """Return the least time of each joint's move, when it is at rest at so many of its two ends.

    Each rest takes a ramp. With the peak speed p = min(v, sqrt(2 a d / rests)), T = d / p + rests p / 2a.
    """
    distance = np.maximum(distance, 1e-100)
    peak = np.minimum(speed, np.sqrt(2 * acceleration * distance / rests)) if rests else speed
    return distance / peak + rests * np.nan_to_num(peak, posinf=0.0) / (2 * acceleration)


def _legs(system: System, request: Request, ramp: float) -> Iterator[tuple[float, float, str]]:
    """Yield, from each pose that is fixed to the next, the time that there is, the least, and its reason."""
    if not isinstance(system, Robot):
        return
    demands, end = request.demands, request.end
    count, limits = system.position_count, demands.limits or JointBounds(system.joints, {})
    speed = np.minimum(limits.sizes("velocity"), system.upper[count : 2 * count])
    speed *= SPEED_RESERVE if torque_driven(system) else 1.0
    acceleration = np.minimum(limits.sizes("acceleration"), speed / ramp)
    stops = [(0.0, "the start", request.start)]
    stops += [(each.time or 0.0, each.name, each.target) for each in demands.waypoints if not each.hand]
    stops += [(request.duration, "the goal", end)] if isinstance(end, np.ndarray) else []
    # A via-point between the ends hides that both are at rest, so they are also taken as one leg.
    for first, last in [*pairwise(stops), *[(stops[0], stops[-1])] * (len(stops) > 2)]:
        states = first[2], last[2]
        rests = sum(len(each) > count and not each[count : 2 * count].any() for each in states)
        distance = np.abs(states[1][:count] - states[0][:count])
        times = least_times(distance, speed, acceleration, rests)
        worst = int(times.argmax())
        reason = (
            f"{system.joints[worst]} moves {distance[worst]:.3g} {system.units[worst]} from {first[1]} to "
            f"{last[1]}, which within its limits takes at least {times[worst]:.3g} s"
        )
        yield last[0] - first[0], float(times[worst]), reason


def haste(system: System, request: Request, grid: Grid, ramp: int) -> str:
    """Raise `SolveError` if the limits leave too little time; return why, if they do only on this grid.

    Args:
        ramp: the fewest steps in which a joint is to reach its top speed.
    """
    for given, least, reason in _legs(system, request, 1e-100):
        if least > given:
            raise SolveError(
                f"No motion of {request.duration:.3g} s exists: {reason}, and has {given:.3g} s. "
                "That is out of reach; give a longer duration, or more time between via-points."
            )
    for given, least, reason in _legs(system, request, ramp * grid.step[0, 0]):
        if least > given:
            return f"{reason}, and has {given:.3g} s"
    return ""
