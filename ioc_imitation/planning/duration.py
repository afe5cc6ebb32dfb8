"""A free duration: minimise J(T) + price T over T.

A constant in the running cost changes no motion of fixed duration, so learning cannot see it. It is the
price of time. For a learned cost it is set to -dJ/dT at the demonstrations, which makes their own
durations stationary; a cost that was written down is taken as it is.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..costs import Cost, Features
from ..errors import SolveError
from .mimic import Mimic
from .planner import plan
from .request import Demands, Request

RANGE = 8.0
"""The search spans this factor either way from the cost's duration."""


def _spending(cost: Cost) -> Callable[[Mimic], float]:
    """Return J(T).

    A cost that keeps a motion's shape at any speed is indifferent to T. Of such a cost only the terms on
    velocity and effort count, and in real time.
    """
    if not any(each.timed_for for each in cost.features):
        return lambda mimic: mimic.total_cost
    led = {each.factors[0] for each in cost.features if len(each.factors) == 1 and not each.terminal}
    led -= set(cost.system.names[cost.system.position_count :])
    counts = np.array(
        [
            not each.terminal and len(each.factors) != 1 and led.isdisjoint(each.factors)
            for each in cost.features
        ]
    )
    real = Features(cost.system, [replace(each, timed_for=None) for each in cost.features])
    return lambda mimic: float(
        real.totals(mimic.solution.expansion)[0] @ (cost.weights * counts[real.owners])
    )


def best_duration(cost: Cost, request: Request) -> float:
    """Return the nearest locally cheapest duration of a request."""
    from scipy.optimize import minimize_scalar

    def attempt(task: Request, duration: float, steps: int | None = None) -> Mimic:
        task = replace(task, duration=duration, steps=steps or task.steps, extrapolate=True)
        return plan(cost, task, torques=False)

    spent, slopes = _spending(cost), []
    for motion in cost.demonstrations[:5]:
        # The demonstrations, which set the price of time, had none of the demands.
        end = None if cost.goal is None else motion.states[-1]
        shown = replace(request, start=motion.states[0], end=end, demands=Demands())
        shorter = attempt(shown, 0.999 * motion.duration)
        longer = attempt(shown, 1.001 * motion.duration, len(shorter.controls))
        slopes.append((spent(longer) - spent(shorter)) / (0.002 * motion.duration))
    price = -float(np.mean(slopes or [0.0]))

    needed: dict[float, int] = {}

    def total(duration: float, steps: int | None = None) -> float:
        try:
            mimic = attempt(request, duration, steps)
        except SolveError:
            return np.inf
        needed[duration] = len(mimic.controls)
        return spent(mimic) + price * duration

    durations = cost.duration * np.geomspace(1 / RANGE, RANGE, 19)
    place = len(durations) // 2
    totals: dict[int, float] = {}
    while 0 < place < len(durations) - 1:
        around = (place + 1, place, place - 1)  # with nothing feasible yet, go longer
        totals |= {index: total(durations[index]) for index in around if index not in totals}
        best = min(around, key=totals.__getitem__)
        if best == place:
            break
        place = best
    else:
        raise SolveError(
            f"No duration between {durations[0]:.3g} and {durations[-1]:.3g} s is cheapest: "
            "the cost keeps falling "
            f"as the motion gets {'longer' if place else 'shorter'}, or the goal is out of reach. "
            "Give a duration."
        )
    # J jumps where the number of steps changes, so the rest of the search keeps one.
    ceiling, steps = totals[place] + 1e3 * abs(totals[place]) + 1, needed[durations[place]]
    # Towards the shortest duration that the limits allow, the search can only bisect.
    precision = 1e-3 if np.isfinite(totals[place - 1]) else 2e-2
    bounds, options = (durations[place - 1], durations[place + 1]), {"xatol": precision * durations[place]}
    found = minimize_scalar(
        lambda t: min(total(t, steps), ceiling), bounds=bounds, method="bounded", options=options
    )
    return float(found.x if found.fun <= totals[place] else durations[place])
