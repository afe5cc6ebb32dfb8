"""Newton's method on the optimality conditions of a `Problem` with bounds alone, by Riccati sweeps.

It stays in the basin that it starts in, which IPOPT's barrier does not: where the Hessian is not convex,
a proximal term is added and then taken back to zero. A motion counts as solved only with that term gone
and the exact Hessian convex, so it is a strict local minimum.
"""

import numpy as np

from ..systems.taylor import Expansion
from .bounds import BoundedStep, solve_bounded
from .problem import Problem, Solution, stationarity
from .riccati import Riccati

STALE_DISTANCE = 3e-3
"""The Hessian is kept while the scaled motion has moved less than this."""


def newton(
    problem: Problem,
    start: np.ndarray | Expansion,
    near: Solution | None = None,
    *,
    tolerance: float = 1e-7,
    iterations: int = 60,
) -> Solution:
    """Solve from the given points; `near` is the solution of a similar problem, whose multipliers help."""
    expansion = start if isinstance(start, Expansion) else problem.expand(start)
    count, objective, size = len(expansion.points), problem.objective, problem.system.state_size
    costates = None if near is None else near.costates
    multipliers = np.zeros(expansion.points.shape) if near is None else near.multipliers
    multipliers = multipliers * np.isfinite(np.where(multipliers > 0, problem.upper, problem.lower))
    values, damping = objective.value(expansion), np.zeros(count)
    solved, stuck = np.zeros(count, bool), ~np.isfinite(values + expansion.defects.sum((1, 2)))
    moved, last_length, sweep = np.inf, np.full(count, np.inf), None
    stale = np.finfo(float).max if problem.is_linear_quadratic else STALE_DISTANCE
    with np.errstate(all="ignore"):
        gradient = objective.gradient(expansion)
        for _ in range(0 if stuck.any() else iterations):
            if moved > stale or damping.any():
                hessian, sweep = objective.hessian(expansion, costates), None
                exact = costates is not None or problem.system.is_linear
                moved = 0.0 if exact else np.inf
            found, damping = _convex_step(problem, expansion, hessian, gradient, multipliers, damping, sweep)
            # A sweep on older Jacobians would bias the step, unless they cannot have changed.
            sweep = found.sweep if problem.system.is_linear and not damping.any() else None
            length = np.abs(found.step).max((1, 2))
            usable = found.sweep.convex & np.isfinite(length)
            # Rounding sets a floor under the step of an ill-conditioned problem.
            small = (length < tolerance) | ((length < 100 * tolerance) & (length > last_length / 2))
            solved = usable & small & found.settled & (damping == 0) & exact
            stuck |= ~usable | (small & (damping > 0)) | (~found.settled & found.sweep.convex.all())
            if (solved | stuck).all():
                costates, multipliers = found.costates[:, 1:], found.multipliers
                break
            expansion, values, share = _line_search(problem, expansion, values, gradient, found, ~stuck)
            blend = share[:, None, None]
            costates = blend * found.costates[:, 1:] + (1 - blend) * (0.0 if costates is None else costates)
            multipliers, last_length = found.multipliers, length
            stuck |= (share == 0) & (damping > 1e3)
            damping = np.where(
                share < 0.2, np.maximum(10 * damping, 1e-3), np.where(share < 1, damping, damping / 8)
            )
            damping[(damping < 1e-5) | (length < 1e-4)] = 0.0
            moved += (share * length).max()
            gradient = objective.gradient(expansion)
        # Pins that cannot all hold balance against each other, and the step vanishes there too.
        lower, upper = problem.room(expansion.points)
        solved &= np.maximum(lower, -upper).max((1, 2)) < max(200 * tolerance, 1e-5)
        if costates is None:
            costates = np.zeros((count, problem.grid.steps, size))
        optimality = stationarity(expansion, gradient, costates, multipliers)
    return Solution(
        expansion, costates, multipliers, values, optimality, solved, found.sweep if solved.all() else None
    )


def second_order(problem: Problem, solution: Solution) -> Riccati:
    """Return the sweep of the exact Hessian at a solution, with its active bounds pinned."""
    hessian = problem.objective.hessian(solution.expansion, solution.costates)
    return Riccati(
        solution.expansion.jacobian, hessian, (solution.multipliers != 0) | (problem.lower == problem.upper)
    )


def _convex_step(
    problem: Problem,
    expansion: Expansion,
    hessian: np.ndarray,
    gradient: np.ndarray,
    multipliers: np.ndarray,
    damping: np.ndarray,
    sweep: Riccati | None,
) -> tuple[BoundedStep, np.ndarray]:
    """Solve the quadratic model, raising each motion's proximal weight until its model is convex."""
    room = problem.room(expansion.points)
    for _ in range(14):
        damped = hessian
        if damping.any():
            typical = np.abs(np.einsum("dkii->dki", hessian[:, :-1])).mean((1, 2)) + 1e-12
            damped = hessian + (damping * typical)[:, None, None, None] * np.eye(hessian.shape[-1])
        found = solve_bounded(
            expansion.jacobian, damped, gradient, expansion.defects, room, multipliers, sweep
        )
        if found.sweep.convex.all():
            break
        damping, sweep = np.where(found.sweep.convex, damping, np.maximum(5 * damping, 1e-3)), None
    return found, damping


def _line_search(
    problem: Problem,
    expansion: Expansion,
    values: np.ndarray,
    gradient: np.ndarray,
    found: BoundedStep,
    moving: np.ndarray,
) -> tuple[Expansion, np.ndarray, np.ndarray]:
    """Halve each motion's step until J plus a price on infeasibility falls. Return the share taken too."""
    # The price is each multiplier's own size and a margin, which makes the step a descent direction.
    prices = [
        1.1 * np.abs(each) + 0.1 * np.abs(each).mean((1, 2), keepdims=True) + 1e-12
        for each in (found.costates[:, 1:], found.multipliers)
    ]

    def infeasibility(at: Expansion) -> np.ndarray:
        lower, upper = problem.room(at.points)
        outside = np.maximum(lower, 0) - np.minimum(upper, 0)
        return (prices[0] * np.abs(at.defects)).sum((1, 2)) + (prices[1] * outside).sum((1, 2))

    before = infeasibility(expansion)
    slope = np.minimum((gradient * found.step).sum((1, 2)) - before, 0)
    length = np.abs(found.step[..., : problem.system.state_size]).max((1, 2))
    share = moving * (1.0 if problem.system.is_linear else np.minimum(1.0, 3 / np.maximum(length, 1e-300)))

    def attempt(step: np.ndarray) -> tuple[Expansion, np.ndarray, np.ndarray]:
        trial = problem.expand(
            expansion.points + np.where(share[:, None, None] > 0, step, 0.0) * problem.scales
        )
        trial_values = problem.objective.value(trial)
        change = trial_values + infeasibility(trial) - values - before
        # Near the solution the merit function drowns in rounding and in second-order defects; Newton is
        # right.
        near = np.isfinite(change) & (length < 0.02) & (share == 1)
        return trial, trial_values, (change <= 1e-4 * share * slope) | near | (share == 0)

    for halvings in range(12):
        step = share[:, None, None] * found.step
        trial, trial_values, accepted = attempt(step)
        if not accepted.all() and halvings < 3:
            # Curved dynamics make a good step look bad. Take out the defects that it did not foresee.
            unforeseen = np.nan_to_num(trial.defects - (1 - share[:, None, None]) * expansion.defects)
            correction = found.sweep.minimisers(np.zeros((*step.shape, 1)), unforeseen[..., None])[..., 0]
            trial, trial_values, accepted = attempt(
                np.where(accepted[:, None, None], step, step + correction)
            )
        if accepted.all():
            break
        share = np.where(accepted, share, share / 2 if halvings < 10 else 0.0)
    return trial, trial_values, share
