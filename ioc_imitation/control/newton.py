"""Newton's method on the optimality conditions of a `Problem` with bounds alone, by Riccati sweeps.

It stays in the basin that it starts in, which IPOPT's barrier does not: where the Hessian is not convex,
a proximal term is added and then taken back to zero. A motion counts as solved only with that term gone
and the exact Hessian convex, so it is a strict local minimum.
"""

from dataclasses import replace

import numpy as np

from ..systems.taylor import Expansion
from .problem import Problem, Solution, Status, stationarity
from .riccati import Riccati
from .steps import LONGEST_STEP, convex_step, line_search

STALE_DISTANCE = 3e-3
"""The Hessian is kept while the scaled motion has moved less than this, or than 100 tolerances."""

SLIDING_STEP = 0.25
"""What a long or damped step under friction counts as, in iterations. The moments at which joints stick and
slip hardly change the cost, and each step can move them by only about one time step."""


def newton(
    problem: Problem,
    start: np.ndarray | Expansion,
    near: Solution | None = None,
    *,
    tolerance: float = 1e-7,
    iterations: float = 60,
) -> Solution:
    """Solve from the given points; `near` is the solution of a similar problem, whose multipliers help."""
    expansion = start if isinstance(start, Expansion) else problem.expand(start)
    count, objective, size = len(expansion.points), problem.objective, problem.system.state_size
    costates = None if near is None else near.costates
    multipliers = np.zeros(expansion.points.shape) if near is None else near.multipliers
    multipliers = multipliers * np.isfinite(np.where(multipliers > 0, problem.upper, problem.lower))
    values, damping = objective.value(expansion), np.zeros(count)
    solved, stuck = np.zeros(count, bool), ~np.isfinite(values + expansion.defects.sum((1, 2)))
    moved, last_length, sweep, few = np.inf, np.full(count, np.inf), None, False
    stale = np.finfo(float).max if problem.is_linear_quadratic else STALE_DISTANCE
    stale = stale if problem.system.sticks else max(stale, 100 * tolerance)
    with np.errstate(all="ignore"):
        gradient = objective.gradient(expansion)
        spent = iterations if stuck.any() else 0.0
        while spent < iterations:
            if moved > stale or damping.any():
                hessian, sweep = objective.hessian(expansion, costates), None
                exact = costates is not None or problem.system.is_linear
                moved = 0.0 if exact else np.inf
            model, room = iter([(hessian, gradient)]), problem.room(expansion.points)
            found, _, damping = convex_step(expansion, model, room, multipliers, damping, sweep)
            # A sweep on older Jacobians would bias the step, unless they cannot have changed.
            sweep = found.sweep if problem.system.is_linear and not damping.any() else None
            length = np.abs(found.step).max((1, 2))
            usable = found.sweep.convex & np.isfinite(length)
            # Rounding sets a floor under the step of an ill-conditioned problem.
            small = (length < tolerance) | ((length < 100 * tolerance) & (length > last_length / 2))
            solved = usable & small & found.settled & (damping == 0) & exact
            # A damped step is short by design, whatever the tolerance. Only at a saddle does it vanish.
            saddle = small & (damping > 0) & (last_length < 1e-4)
            stuck |= ~usable | saddle | (~found.settled & found.sweep.convex.all())
            # Where friction turns, one motion may take many more steps than the rest. It then goes on alone.
            few = spent > 2 and solved.mean() > 0.5 and not stuck.any() and not problem.system.is_linear
            if (solved | stuck).all() or few:
                costates, multipliers = found.costates[:, 1:], found.multipliers
                break
            reach = np.abs(found.step[..., :size]).max((1, 2))
            longest = 1.0 if problem.system.is_linear else np.minimum(1.0, LONGEST_STEP / reach)
            expansion, values, share = line_search(
                problem, expansion, values, gradient, found, np.where(stuck, 0.0, longest), reach < 0.02
            )
            spent += SLIDING_STEP if problem.system.sticks and (damping.any() or length.max() > 0.1) else 1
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
    statuses = tuple(Status.SOLVED if each else Status.NOT_CONVERGED for each in solved)
    result = Solution(
        expansion, costates, multipliers, values, optimality, statuses, found.sweep if solved.all() else None
    )
    if few and (rest := np.flatnonzero(~solved).tolist()):
        own = replace(result, costates=costates[rest], multipliers=multipliers[rest])
        own = newton(
            problem[rest], result.points[rest], own, tolerance=tolerance, iterations=iterations - spent
        )
        return result.patched(problem, rest, own)
    return result


def second_order(problem: Problem, solution: Solution) -> Riccati:
    """Return the sweep of the exact Hessian at a solution, with its active bounds pinned."""
    hessian = problem.objective.hessian(solution.expansion, solution.costates)
    return Riccati(
        solution.expansion.jacobian, hessian, (solution.multipliers != 0) | (problem.lower == problem.upper)
    )
