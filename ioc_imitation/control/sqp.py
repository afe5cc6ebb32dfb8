"""Sequential quadratic programming for one motion under its bounds and `Constraint`s.

Each quadratic program is solved through its `dual`. Like Newton's method, and unlike a barrier, it stays in
the basin that it starts in, and it takes rows that are redundant or that come and go.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..systems.taylor import Expansion
from .bounds import BoundedStep, solve_bounded
from .constraints import Constraint
from .dual import FEASIBLE, Rows, row_multipliers
from .problem import Problem, Solution, Status, stationarity
from .steps import LONGEST_STEP, Model, convex_step, line_search, typical_curvature


@dataclass(frozen=True, eq=False)
class _Step:
    """A quadratic program's solution, which removes the share `reduction` of every violation."""

    primal: BoundedStep
    multipliers: np.ndarray
    reduction: float


def sqp(problem: Problem, start: Expansion, near: Solution | None = None, iterations: int = 100) -> Solution:
    """With a constraint that is not smooth, `solved` says only that no more progress is to be had."""
    constraints, objective, at = [problem.bounds, *problem.constraints], problem.objective, start
    smooth, size = all(each.smooth for each in constraints), problem.system.state_size
    costates = np.zeros(at.defects.shape) if near is None else near.costates
    pins = np.zeros(at.points.shape) if near is None else near.multipliers * (problem.lower == problem.upper)
    shares: list[np.ndarray] = []
    prices, damping, last_length, stalls = np.zeros(len(constraints)), np.zeros(1), np.inf, 0
    status, pushes, walls = Status.NOT_CONVERGED, pins, pins
    with np.errstate(all="ignore"):
        for _ in range(iterations):
            gradient, hessian = objective.gradient(at), objective.hessian(at, costates)
            parts = [each.rows(at) for each in constraints]
            rows, held = Rows.joined(parts), []
            for each, part, own in zip(constraints, parts, shares, strict=False):
                if each.smooth and own.any():
                    each.add_curvature(at, own, hessian)
                    held += [Rows(part.values[own > 0], part.slopes[own > 0])] * each.stagewise
            if not (np.isfinite(hessian).all() and np.isfinite(rows.values).all()):
                status = Status.NOT_FINITE
                break
            likely = np.concatenate(shares) if shares else None
            found, damping = _step(problem, at, _models(hessian, gradient, held), rows, pins, damping, likely)
            if found is None:
                status = Status.INFEASIBLE
                break
            step, costates, pins = found.primal.step, found.primal.costates[:, 1:], found.primal.multipliers
            shares = np.split(found.multipliers, np.cumsum([len(part.values) for part in parts])[:-1])
            pushes = pins + rows.force(found.multipliers, step.shape)
            walls = pins + parts[0].force(shares[0], step.shape)
            length = float(np.abs(step[..., :size]).max())
            feasible = rows.values.min(initial=0.0) > -10 * FEASIBLE and np.abs(at.defects).max() < FEASIBLE
            # Rounding, and a model that had to be made convex, slow the last digits down.
            slow = last_length / 2 < length < 1e-3 and damping[0] < 1
            if feasible and (length < 1e-6 or (slow and stationarity(at, gradient, costates, pushes) < 1e-4)):
                status = Status.SOLVED
                break
            needed = 1.5 * np.array([own.sum() for own in shares])
            # Prices left over from far larger violations would bar every step along the constraints.
            prices = needed if smooth and stalls else np.maximum(needed, (needed + prices) / 2)
            at, share = _advance(problem, constraints, prices, at, gradient, found, parts)
            stalls, last_length = (stalls + 1) * (share < 0.02 or found.reduction < 0.05), length
            if not smooth and found.reduction == 1 and (length < 5e-3 or stalls > 1):
                status = Status.SOLVED
                break
            if stalls > 6:
                status = Status.NOT_CONVERGED if found.reduction == 1 else Status.INFEASIBLE
                break
            damping = np.clip(10 * damping, 1e-2, 1) if share < 0.1 else damping / 4 * (damping > 1e-4)
        optimality = stationarity(at, objective.gradient(at), costates, pushes)
        return Solution(at, costates, walls, objective.value(at), optimality, (status,))


def _models(hessian: np.ndarray, gradient: np.ndarray, active: list[Rows]) -> Iterator[Model]:
    """Yield the model, then the same with ever more of the squares of the active rows.

    The cost need not be convex across those, and their squares vanish while they stay active.
    """
    yield hessian, gradient
    if not active:
        return
    rows, width = Rows.joined(active), hessian.shape[-1]
    unit = typical_curvature(hessian) * (hessian.shape[1] - 1)
    weighted = rows.slopes * (unit / (rows.slopes.power(2).sum(1) + 1e-12))[:, None]
    square, squares = (rows.slopes.T @ weighted).tocoo(), np.zeros(hessian.shape)
    squares.reshape(-1, width)[square.row, square.col % width] = square.data
    slope = (np.maximum(rows.values, 0) @ weighted).reshape(gradient.shape)
    for weight in (0.3, 3.0, 30.0):
        yield hessian + weight * squares, gradient + weight * slope


def _step(
    problem: Problem,
    at: Expansion,
    models: Iterator[Model],
    rows: Rows,
    pins: np.ndarray,
    damping: np.ndarray,
    likely: np.ndarray | None,
) -> tuple[_Step | None, np.ndarray]:
    """Solve the convex model for as much of the violations as a step can remove."""
    fixed, below = problem.lower == problem.upper, problem.room(at.points)[0]
    room = np.where(fixed, below, -np.inf), np.where(fixed, below, np.inf)
    loose, (hessian, gradient), damping = convex_step(at, models, room, pins, damping)
    for reduction in (1.0, 0.3, 0.1, 0.03, 0.01) if loose.sweep.convex[0] else ():
        defects = reduction * at.defects
        free = solve_bounded(at.jacobian, hessian, gradient, defects, room, pins, loose.sweep)
        wanted = Rows(rows.values - (1 - reduction) * np.minimum(rows.values, 0), rows.slopes)
        multipliers = row_multipliers(free.sweep, free.step, wanted, likely)
        if multipliers is None:
            continue
        pushed = gradient + rows.force(multipliers, gradient.shape)
        primal = solve_bounded(at.jacobian, hessian, pushed, defects, room, pins, loose.sweep)
        modest = np.abs(primal.step[..., : at.system.state_size]).max() < 10 * LONGEST_STEP
        if modest or at.system.is_linear or reduction == 0.01:
            return _Step(primal, multipliers, reduction), damping
    return None, damping


def _advance(
    problem: Problem,
    constraints: Sequence[Constraint],
    prices: np.ndarray,
    at: Expansion,
    gradient: np.ndarray,
    found: _Step,
    parts: list[Rows],
) -> tuple[Expansion, float]:
    """Search along the step with the constraints priced. Return the share of the trusted step taken too."""
    step, pairs, rows = found.primal.step, list(zip(constraints, parts, strict=True)), Rows.joined(parts)
    worst = [max(each.tolerated, -1.01 * part.values.min(initial=0.0)) for each, part in pairs]

    def penalty(trial: Expansion) -> float:
        violations = np.array([each.violation(trial) for each in constraints])
        return np.inf if (violations > worst).any() else float(prices @ violations)

    def reaction(trial: Expansion, share: float, correction: np.ndarray) -> np.ndarray:
        reached = [each.values(trial) if each.smooth else part.after(share * step) for each, part in pairs]
        foreseen = (1 - share * found.reduction) * np.minimum(rows.values, 0)
        left = Rows(np.concatenate(reached) - foreseen, rows.slopes)
        multipliers = row_multipliers(found.primal.sweep, correction, left, found.multipliers)
        return np.zeros(step.shape) if multipliers is None else rows.force(multipliers, step.shape)

    length = np.abs(step[..., : problem.system.state_size]).max((1, 2))
    trusted = min(each.trusted(at, step) for each in constraints)
    longest = np.minimum(LONGEST_STEP / np.maximum(length, 1e-300), trusted)
    near = (length < 0.05) & all(each.smooth for each in constraints)
    trial, _, share = line_search(
        problem, at, problem.objective.value(at), gradient, found.primal, longest, near,
        reduction=found.reduction, penalty=penalty, reaction=reaction,
    )  # fmt: skip
    return trial, float(share[0] / longest[0])
