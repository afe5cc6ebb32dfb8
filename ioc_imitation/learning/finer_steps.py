"""Fitting again on shorter time steps, where those and not noise limit the answer."""

from dataclasses import replace

import numpy as np

from ..errors import InputError, SolveError
from ..estimators.fit import Fit
from ..estimators.roles import Roles
from .search import Search
from .trials import noise_of

CLOSE = 0.03
"""The time steps can matter only to a cost that comes within this share of the spread."""

BLUR = 0.005
"""Of the spread."""

SETTLED = 0.04
"""Weights whose logarithms move apart by less on half the step need no finer one."""


def on_finer_steps(search: Search, found: Fit) -> Fit:
    """Halve the time step, up to twice, while it biases the weights or blurs a sharp start."""
    first = found.candidate
    if first.task.steps or first.family.follows_a_curve or found.error > CLOSE * first.task.spread:
        return found
    samples, settled = max(len(each.time) for each in first.task.demonstrations) - 1, False
    for _ in range(2):
        steps = found.candidate.task.projection.expansion.grid.steps
        blurred = _blur(found) > BLUR * first.task.spread
        if samples < 1.3 * steps or not (blurred or (_beyond_noise(found) and not settled)):
            break
        finer = first.task.variant(steps=min(2 * steps, samples))
        finer.progress(f"  {first.family.name}: again on {finer.steps} steps")
        try:
            again = search.estimator(
                replace(first, task=finer, guess=found.refined.weights, sharp=_beyond_noise(found))
            )
        except (SolveError, InputError):  # the latter, if the finer problem is too large
            break
        if again.error > (1.05 if blurred else 0.8) * found.error:
            break
        changes = (again.refined.theta - found.refined.theta)[Roles.of(first.features).positive]
        found, settled = again, bool(np.ptp(changes) < SETTLED)
    return found


def _beyond_noise(found: Fit) -> bool:
    return bool(
        found.mean_squares.mean()
        > 1.5 * noise_of(found.candidate.task) + (3e-4 * found.candidate.task.spread) ** 2
    )


def _blur(found: Fit) -> float:
    """Return about how far a motion from rest lags, where the fit took a sharp start for one with a speed."""
    task, at = found.candidate.task, found.refined.solution.expansion
    count = task.system.position_count
    speeds = at.points[:, [0, -1], count : task.system.state_size][..., :count] * task.resting[..., None]
    return float(np.sqrt(np.sum((speeds * at.grid.step[..., None] / 2) ** 2) / len(speeds) / count / 3))
