"""Solving a `Problem`: Newton's method first, IPOPT where that is not enough."""

from dataclasses import replace

import numpy as np

from ..systems import System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
from .ipopt import interior_point
from .newton import newton
from .problem import Problem, Solution


def solve(
    problem: Problem,
    guess: np.ndarray | Expansion,
    near: Solution | None = None,
    *,
    tolerance: float = 1e-7,
    iterations: int = 80,
) -> Solution:
    """Find a local optimum of each motion from a guess (D, N + 1, n_z). Check the result's `solved`."""
    quick = newton(problem, guess, near, tolerance=tolerance, iterations=iterations)
    solved = problem.solved_by(quick)
    if solved.all():
        return quick
    start = guess.points if isinstance(guess, Expansion) else guess
    fields = {
        name: getattr(quick, name).copy()
        for name in ("points", "costates", "multipliers", "values", "optimality")
    }
    failure = ""
    for motion in np.flatnonzero(~solved).tolist():
        single = problem[[motion]]
        found = interior_point(
            single, (quick.points if quick.solved[motion] else start)[[motion]], iterations=5 * iterations
        )
        if found.solved[0] and not problem.constraints:
            polished = newton(single, found.expansion, found, iterations=5)
            found = polished if polished.solved[0] else found
        if len(solved) == 1:
            return found
        solved[motion], failure = found.solved[0], failure or found.failure
        for name, values in fields.items():
            values[motion] = getattr(found, name)[0]
        if failure:
            break
    return replace(
        quick,
        expansion=problem.expand(fields.pop("points")),
        solved=solved,
        sweep=None,
        failure=failure,
        **fields,
    )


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
