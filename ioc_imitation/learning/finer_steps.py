"""Fitting again on shorter time steps, where those and not noise limit the answer."""

from dataclasses import replace

import numpy as np

from ..control.newton import newton
from ..control.problem import Problem, points_of
from ..costs.features import WeightedFeatures
from ..costs.words import terms
from ..errors import InputError, SolveError
from .fitting import Fit, fit
from .judging import CLOSE, within

SETTLED = 0.04
"""Weights whose logarithms move apart by less on half the step need no finer one."""


def on_finer_steps(found: Fit, solver: str) -> Fit:
    """Halve the time step, up to twice, while it biases the weights or the mimic."""
    if found.task.steps or found.family.follows_a_curve or not within(found, CLOSE):
        return found
    samples, settled = max(len(each.time) for each in found.task.demonstrations) - 1, False
    for _ in range(2):
        task, grid = found.task, found.task.projection.expansion.grid
        if samples < 1.3 * grid.steps:
            break
        coarse = _blurs_the_mimic(found)
        if not coarse and (settled or not _beyond_noise(found)):
            break
        finer = replace(task, steps=min(2 * grid.steps, samples), integrator=grid.integrator)
        task.progress(f"  {found.family.name}: again on {finer.steps} steps")
        try:
            again = fit(finer, found.family, solver=solver).polished()
        except (SolveError, InputError):  # the latter, if the finer problem is too large
            break
        if again.error > (1.05 if coarse else 0.7) * found.error:
            break
        found, settled = again, bool(np.ptp(_logarithms(again) - _logarithms(found)) < SETTLED)
    return found


def _logarithms(found: Fit) -> np.ndarray:
    cost = found.task.cost(found.features.members, found.refined.weights)
    return np.log([term["weight"] for term in terms(cost) if term["signal"]])


def _beyond_noise(found: Fit) -> bool:
    count, noise = found.task.system.position_count, found.task.projection.noise
    return bool(found.refined.mean_squares[:, :count].mean() > 4 * noise[:, :count].mean() + 1e-10)


def _blurs_the_mimic(found: Fit) -> bool:
    """Tell whether one of the first mimics, from rest to rest, moves on half the step.

    The fit does not show this: its free end velocities stand in for a start that is sharper than a step.
    """
    at = found.refined.solution.expansion
    count, solutions = at.system.position_count, []
    for parts in (1, 2):
        grid = replace(at.grid[:3], steps=parts * at.grid.steps)
        points = np.array([points_of(at.motion(index), grid.steps) for index in range(len(grid.durations))])
        ends = points[:, [0, -1], : at.system.state_size] * (np.arange(at.system.state_size) < count)
        objective = WeightedFeatures(found.features, found.refined.weights, grid)
        goal = None if found.task.free_end else ends[:, 1]
        problem = Problem.between(at.system, grid, objective, at.scales, ends[:, 0], goal)
        solutions.append(newton(problem, points, tolerance=1e-4, iterations=12))
    own, finer = solutions
    gaps = ((own.points - finer.points[:, ::2]) / at.scales)[..., :count]
    return bool((own.solved & finer.solved & (np.sqrt(np.mean(gaps**2, (1, 2))) > CLOSE / 2)).any())
