"""Continuous joints: an angle stands for all that differ from it by whole turns."""

from dataclasses import replace

import numpy as np

from ..costs import Cost
from ..motions import resample
from ..systems import Robot, TerminalSet
from .request import Request


def on_shown_turns(cost: Cost, request: Request, *, unwrapped: bool) -> tuple[Request, np.ndarray]:
    """Return the request on the turns at which the cost was learned, and what was taken off its start.

    The goal goes next to that of the nearest demonstration, and the start and the via-points so that each
    joint travels most nearly as it did there. Angles that are `unwrapped` keep their differences instead.
    """
    robot, start, end = cost.system, request.start, request.end
    count = robot.position_count
    if not (isinstance(robot, Robot) and cost.demonstrations) or isinstance(end, TerminalSet):
        return request, np.zeros(count)

    def less(state: np.ndarray, turns: np.ndarray) -> np.ndarray:
        return state - np.pad(turns, (0, len(state) - count))

    ends = np.array([start] if end is None else [start, end])[:, :count]
    gaps = ends - np.array([each.states[[0, -1][: len(ends)], :count] for each in cost.demonstrations])
    nearest = int(np.square(gaps - robot.whole_turns(gaps)).sum((1, 2)).argmin())
    shown, gaps = cost.demonstrations[nearest], gaps[nearest]
    last = robot.whole_turns(gaps[-1])
    first = last if unwrapped else robot.whole_turns(gaps[0] - (gaps[-1] - last) * (end is not None))
    if unwrapped and end is not None and (cost.goal is None or (end != cost.goal)[:count].any()):
        first = last = robot.whole_turns(gaps[0])
    gaps, waypoints = gaps[[0, -1]] - [first, last], []
    for each in request.demands.waypoints:
        phase = min((each.time or 0.0) / request.duration, 1.0)
        path = resample(shown.time, shown.states, shown.time[:1] + phase * shown.duration)[0, :count]
        if not each.hand:
            expected = path + (1 - phase) * gaps[0] + phase * gaps[1]
            turns = first if unwrapped else robot.whole_turns(each.target[:count] - expected)
            each = replace(each, target=less(each.target, turns))
        waypoints.append(each)
    demands = replace(request.demands, waypoints=tuple(waypoints))
    end = None if end is None else less(end, last)
    return replace(request, start=less(start, first), end=end, demands=demands), first
