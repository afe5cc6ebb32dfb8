"""Sequential quadratic programming for one motion under `Condition`s.

Each quadratic program is solved through its `dual`. Like Newton's method, and unlike a barrier, it stays in
the basin that it starts in, and it takes rows that are redundant or that come and go.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..systems.taylor import Expansion
from .bounds import BoundedStep, solve_bounded
from .conditions import FEASIBLE, Condition, Rows, Timed, Within
from .dual import row_multipliers
from .problem import Problem, Solution, stationarity

LONGEST_STEP = 3.0
"""In spreads of the states."""


@dataclass(frozen=True, eq=False)
class _Step:
    """A quadratic program's solution, which makes good the share `mended` of every violation."""

    primal: BoundedStep
    multipliers: np.ndarray
    mended: float


def sequential(
    problem: Problem,
    conditions: Sequence[Condition],
    start: Expansion,
    near: Solution | None = None,
    iterations: int = 100,
) -> Solution:
    """Minimise within the problem's bounds and the conditions, which stand in for its own constraints.

    With a condition that is not smooth, `solved` says only that no more progress is to be had.
    """
    conditions = [Within(problem), *conditions]
    objective, size, at = problem.objective, problem.system.state_size, start
    smooth = all(each.smooth for each in conditions)
    costates = np.zeros(at.defects.shape) if near is None else near.costates
    pins = np.zeros(at.points.shape) if near is None else near.multipliers * (problem.lower == problem.upper)
    shares: list[np.ndarray] = []
    prices, damping, last_length, stalls = np.zeros(len(conditions)), 0.0, np.inf, 0
    failure, pushes, walls = "the solver did not converge", pins, pins
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            gradient, hessian = objective.gradient(at), objective.hessian(at, costates)
            parts = [each.rows(at) for each in conditions]
            rows = Rows.joined(parts)
            held = []
            for each, part, own in zip(conditions, parts, shares, strict=False):
                if each.smooth and own.any():
                    each.bend(at, own, hessian)
                    held += [Rows(part.values[own > 0], part.slopes[own > 0])] * each.stagewise
            likely = np.concatenate(shares) if shares else None
            found, damping = _convex_step(problem, at, hessian, gradient, rows, held, pins, damping, likely)
            if found is None:
                failure = "no motion within the limits meets the constraints"
                break
            step, costates, pins = found.primal.step, found.primal.costates[:, 1:], found.primal.multipliers
            shares = np.split(found.multipliers, np.cumsum([len(part.values) for part in parts])[:-1])
            pushes = pins + rows.force(found.multipliers, step.shape)
            walls = pins + parts[0].force(shares[0], step.shape)
            length = float(np.abs(step[..., :size]).max())
            feasible = rows.values.min(initial=0.0) > -10 * FEASIBLE and np.abs(at.defects).max() < FEASIBLE
            # Rounding, and a model that had to be made convex, slow the last digits down.
            slow = last_length / 2 < length < 1e-3 and damping < 1
            if feasible and (length < 1e-6 or (slow and stationarity(at, gradient, costates, pushes) < 1e-4)):
                failure = ""
                break
            needed = 1.5 * np.array([own.sum() for own in shares])
            # Prices left over from far larger violations would bar every step along the constraints.
            prices = needed if smooth and stalls else np.maximum(needed, (needed + prices) / 2)
            at, share = _line_search(problem, conditions, prices, at, gradient, found, parts)
            stalls, last_length = (stalls + 1) * (share < 0.02 or found.mended < 0.05), length
            if not smooth and found.mended == 1 and (length < 5e-3 or stalls > 1):
                failure = ""
                break
            if stalls > 6:
                break
            damping = np.clip(10 * damping, 1e-2, 1) if share < 0.1 else damping / 4 * (damping > 1e-4)
        optimality = stationarity(at, objective.gradient(at), costates, pushes)
        values = objective.value(at)
    return Solution(at, costates, walls, values, optimality, np.array([not failure]), failure=failure)


def _convex_step(
    problem: Problem,
    at: Expansion,
    hessian: np.ndarray,
    gradient: np.ndarray,
    rows: Rows,
    held: list[Rows],
    pins: np.ndarray,
    damping: float,
    likely: np.ndarray | None,
) -> tuple[_Step | None, float]:
    """Make the model convex, and solve it for as much of the violations as a step can make good."""
    if not (np.isfinite(hessian).all() and np.isfinite(rows.values).all()):
        return None, damping
    fixed, below = problem.lower == problem.upper, problem.room(at.points)[0]
    room = np.where(fixed, below, -np.inf), np.where(fixed, below, np.inf)
    typical = np.abs(np.einsum("dkii->dki", hessian[:, :-1])).mean() + 1e-12
    plain, squares = (hessian, gradient), [0.3, 3.0, 30.0] if held else []
    for _ in range(18):
        damped = hessian + damping * typical * np.eye(hessian.shape[-1])
        loose = solve_bounded(at.jacobian, damped, gradient, at.defects, room, pins)
        if loose.sweep.convex[0]:
            break
        if squares:
            hessian, gradient = _squared(Rows.joined(held), squares.pop(0) * typical * at.grid.steps, *plain)
        else:
            damping = max(5 * damping, 1e-3)
    else:
        return None, damping
    for mended in (1.0, 0.3, 0.1, 0.03, 0.01):
        defects = mended * at.defects
        free = solve_bounded(at.jacobian, damped, gradient, defects, room, pins, loose.sweep)
        wanted = Rows(rows.values - (1 - mended) * np.minimum(rows.values, 0), rows.slopes)
        multipliers = row_multipliers(free, wanted, likely)
        if multipliers is None:
            continue
        pushed = gradient + rows.force(multipliers, gradient.shape)
        primal = solve_bounded(at.jacobian, damped, pushed, defects, room, pins, loose.sweep)
        modest = np.abs(primal.step[..., : at.system.state_size]).max() < 10 * LONGEST_STEP
        if modest or at.system.is_linear or mended == 0.01:
            return _Step(primal, multipliers, mended), damping
    return None, damping


def _squared(
    rows: Rows, weight: float, hessian: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add the squares of active rows, across which the cost need not be convex. They vanish while active."""
    weighted = rows.slopes * (weight / (rows.slopes.power(2).sum(1) + 1e-12))[:, None]
    square, width, hessian = (rows.slopes.T @ weighted).tocoo(), hessian.shape[-1], hessian.copy()
    hessian.reshape(-1, width)[square.row, square.col % width] += square.data
    return hessian, gradient + (np.maximum(rows.values, 0) @ weighted).reshape(gradient.shape)


def _line_search(
    problem: Problem,
    conditions: Sequence[Condition],
    prices: np.ndarray,
    at: Expansion,
    gradient: np.ndarray,
    found: _Step,
    parts: list[Rows],
) -> tuple[Expansion, float]:
    """Halve the step until J plus the priced violations falls. Return the share of the trusted step taken."""
    step, costates = found.primal.step, np.abs(found.primal.costates[:, 1:])
    on_defects = 1.1 * costates + 0.1 * costates.mean()

    worst = [
        max(each.tolerated, -1.01 * part.values.min(initial=0.0))
        for each, part in zip(conditions, parts, strict=True)
    ]

    def infeasibility(trial: Expansion) -> float:
        violations = np.array([each.violation(trial) for each in conditions])
        if (violations > worst).any():
            return np.inf
        pinned = np.where(problem.lower == problem.upper, problem.room(trial.points)[0], 0.0)
        return float(
            (on_defects * np.abs(trial.defects)).sum()
            + 1.1 * np.abs(found.primal.multipliers * pinned).sum()
            + prices @ violations
        )

    before, value = infeasibility(at), problem.objective.value(at)[0]
    slope = min(float((gradient * step).sum()) - found.mended * before, 0.0)
    length = np.abs(step[..., : problem.system.state_size]).max()
    longest = min(LONGEST_STEP / max(length, 1e-300), *(each.trusted(at, step) for each in conditions))
    near = length < 0.05 and all(each.smooth for each in conditions)
    for share in 0.5 ** np.arange(10):
        taken = share * longest
        trial = problem.expand(at.points + taken * step * problem.scales)
        for correcting in (share > 0.2, False):
            change = problem.objective.value(trial)[0] + infeasibility(trial) - value - before
            # Near the solution the merit function drowns in second-order violations; the full step is right.
            if change <= 1e-4 * taken * slope or (np.isfinite(change) and near):
                return trial, float(share)
            if not (correcting and np.isfinite(change)):
                break
            trial = _corrected(problem, conditions, parts, at, trial, found, taken)
    return at, 0.0


def _corrected(
    problem: Problem,
    conditions: Sequence[Condition],
    parts: list[Rows],
    at: Expansion,
    trial: Expansion,
    found: _Step,
    taken: float,
) -> Expansion:
    """Take out the violations that a share of the step did not foresee, which make a good step look bad."""
    sweep, step, left = found.primal.sweep, found.primal.step, 1 - taken * found.mended

    def response(force: np.ndarray) -> np.ndarray:
        return sweep.minimisers(force[..., None], (trial.defects - left * at.defects)[..., None])[..., 0]

    reached = [
        each.values(trial) if each.smooth else part.values + taken * (part.slopes @ step.ravel())
        for each, part in zip(conditions, parts, strict=True)
    ]
    rows = Rows.joined(parts)
    rows = Rows(np.concatenate(reached) - left * np.minimum(rows.values, 0), rows.slopes)
    free = replace(found.primal, step=response(np.zeros(step.shape)))
    multipliers = row_multipliers(free, rows, found.multipliers)
    if multipliers is None:
        return trial
    return problem.expand(trial.points + response(rows.force(multipliers, step.shape)) * problem.scales)


def finished(problem: Problem, solution: Solution) -> Solution:
    """Take up a solve that stopped short of the optimum, if it got as far as a motion that can be made."""
    conditions, at = [*map(Timed, problem.constraints)], solution.expansion
    if solution.solved[0] or not np.abs(at.defects).max() < FEASIBLE:
        return solution
    found = sequential(problem, conditions, at, solution, iterations=15)
    return found if found.solved[0] else solution
