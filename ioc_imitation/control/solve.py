"""Solving a `Problem`: Newton's method under bounds alone, the SQP under constraints, IPOPT if they fail."""

from dataclasses import replace

import numpy as np

from ..systems import System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
from .constraints import PathConstraint
from .dual import FEASIBLE
from .ipopt import interior_point
from .newton import newton
from .problem import Problem, Solution, Status
from .sqp import sqp

SAME_WAY = 0.75
"""In spreads of the positions: how far smoothing the friction may move an optimum."""


def solve(
    problem: Problem,
    guess: np.ndarray | Expansion,
    near: Solution | None = None,
    *,
    tolerance: float = 1e-7,
    iterations: int = 80,
    fallback: bool = True,
    continuation: bool = False,
) -> Solution:
    """Find a local optimum of each motion from a guess (D, N + 1, n_z). Check the result's `solved`.

    Args:
        near: the solution of a similar problem, whose multipliers help.
        fallback: whether to go on to IPOPT, which is slow, and may leave the basin of the guess.
        continuation: whether to go by way of the optima under smoother friction. That is quicker from a guess
            that does not know where joints stick, and slower from a recording.
    """
    start, warm = guess if isinstance(guess, Expansion) else problem.expand(guess), near is not None
    for system in problem.system.smoothed if continuation else ():
        rough = newton(replace(problem, system=system), start.points, near, tolerance=1e-3)
        if not rough.solved.all():
            break
        start, near = problem.expand(rough.points), rough
    # Constraints that the guess does not touch may not bind at all, and Newton's method is far quicker.
    untouched = (
        not each.local and (each.values(start) > 10 * FEASIBLE).all() for each in problem.constraints
    )
    if (fallback and not warm) or all(untouched):
        found = newton(problem, start, near, tolerance=tolerance, iterations=iterations)
        if found.solved.all():
            if all(each.violation(found.expansion) < 1e-9 for each in problem.constraints):
                return found
            start, near = found.expansion, found
    if problem.constraints:
        found = sqp(problem, start, near, iterations)
        # From a neighbouring optimum, a verdict of infeasible stands; IPOPT is slow to repeat it.
        fallback &= not (warm and Status.INFEASIBLE in found.statuses)
        fallback &= all(isinstance(each, PathConstraint) for each in problem.constraints)
    if found.solved.all() or not fallback:
        return found
    for motion in np.flatnonzero(~found.solved).tolist():
        single = _from_afar(problem[[motion]], start.points[[motion]], 5 * iterations)
        found = single if len(found.statuses) == 1 else found.patched(problem, [motion], single)
        if not single.solved[0]:
            break
    return found


def leads_back(problem: Problem, guess: np.ndarray, known: np.ndarray) -> bool:
    """Tell whether a guess leads to the `known` optima, but for the moments at which joints stick.

    Those make many minima side by side, which are slow to find and no other way to move. Without friction,
    solving is as quick as asking, and the answer is no.
    """
    if not problem.system.sticks:
        return False
    rough = newton(replace(problem, system=problem.system.smoothed[0]), guess, tolerance=1e-3, iterations=10)
    gaps = np.abs(rough.points - known) / problem.scales
    return bool(rough.solved.all() and gaps[..., : problem.system.position_count].max() < SAME_WAY)


def follow(
    problem: Problem, guess: np.ndarray | Expansion, near: Solution | None = None, gap: float = FEASIBLE
) -> Solution:
    """Solve a problem of `Tracking`, whose motion need not follow best if it obeys all to within `gap`.

    Gauss-Newton crawls over the last digits where friction turns, and so does rounding on a fine grid.
    """
    found = solve(problem, guess, near, tolerance=1e-5, iterations=12, fallback=False)
    below, above = problem.room(found.points)
    if found.solved.all() or np.max([np.abs(found.expansion.defects).max(), below.max(), -above.min()]) < gap:
        return replace(found, statuses=(Status.SOLVED,) * len(found.statuses))
    return solve(problem, guess, near, tolerance=1e-5)


def _from_afar(problem: Problem, points: np.ndarray, iterations: int) -> Solution:
    """Solve one motion by IPOPT, and polish its result, or finish one that got as far as a real motion."""
    found = polished = interior_point(problem, points, iterations=iterations)
    if found.solved[0] and not problem.constraints:
        polished = newton(problem, found.expansion, found, iterations=5)
    elif not found.solved[0] and np.abs(found.expansion.defects).max() < FEASIBLE:
        polished = sqp(problem, found.expansion, found, iterations=15)
    return polished if polished.solved[0] else found


def fit_controls(system: System, states: np.ndarray, rates: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the controls, within limits, whose dx/dt is nearest to `rates`, taking f as affine in u."""
    size = system.state_size
    rest = np.clip(0.0, system.lower[size:], system.upper[size:])
    points = np.concatenate([states, np.broadcast_to(rest, (*states.shape[:-1], len(rest)))], -1)
    drift, jacobians = system.linearize(points, times)
    controls = rest + np.matvec(
        np.linalg.pinv(np.nan_to_num(jacobians[..., size:])), np.nan_to_num(rates - drift)
    )
    return np.clip(controls, system.lower[size:], system.upper[size:])


def straight_guess(system: System, grid: Grid, starts: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Return a guess that knows no demonstration: a smooth, straight move from each start to its goal."""
    phase, count = np.linspace(0, 1, grid.steps + 1)[:, None], system.position_count
    states = starts[:, None] + (goals - starts)[:, None] * phase**2 * (3 - 2 * phase)
    if count < system.state_size:
        speed = (goals - starts)[:, None, :count] * 6 * phase * (1 - phase)
        states[..., count : 2 * count] += speed / grid.durations[:, None, None]
    rates = np.gradient(states, axis=1) / grid.step[..., None]
    return np.concatenate([states, fit_controls(system, states, rates, grid.times)], -1)
