"""What Newton's method and the SQP share: a step on a model that is made convex, and the search along it."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

import numpy as np

from ..systems import Robot
from ..systems.taylor import Expansion
from .bounds import BoundedStep, solve_bounded
from .problem import Problem
from .riccati import Riccati

LONGEST_STEP = 3.0
"""In spreads of the states."""

Model = tuple[np.ndarray, np.ndarray]
"""A Hessian and a gradient."""


def typical_curvature(hessian: np.ndarray) -> np.ndarray:
    """Return the mean size of the diagonal, for each motion."""
    return np.abs(np.einsum("dkii->dki", hessian[:, :-1])).mean((1, 2)) + 1e-12


def _proximal_metric(hessian: np.ndarray, *, sticks: bool) -> np.ndarray:
    """Return the proximal term's matrices, for a weight of one.

    Friction bends the cost downwards, sharply, but only at the few steps where a joint turns. Enough to make
    that convex everywhere would hold back the whole motion, so it is put where the Hessian is negative.
    """
    uniform = typical_curvature(hessian)[:, None, None, None] * np.eye(hessian.shape[-1])
    if not sticks:
        return uniform
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    return uniform / 30 + 30 * (vectors * np.maximum(-values, 0)[..., None, :]) @ vectors.mT


def convex_step(
    at: Expansion,
    models: Iterator[Model],
    room: tuple[np.ndarray, np.ndarray],
    multipliers: np.ndarray,
    damping: np.ndarray,
    sweep: Riccati | None = None,
) -> tuple[BoundedStep, Model, np.ndarray]:
    """Solve the first of some models that is convex; of the last, raise each motion's proximal weight.

    Return the step, the model that it minimises, and the proximal weights.
    """
    hessian, gradient = plain = next(models)
    metric = cache(lambda: _proximal_metric(plain[0], sticks=at.system.sticks))
    for _ in range(16):
        damped = hessian + damping[:, None, None, None] * metric() if damping.any() else hessian
        found, sweep = (
            solve_bounded(at.jacobian, damped, gradient, at.defects, room, multipliers, sweep),
            None,
        )
        if found.sweep.convex.all():
            break
        if other := next(models, None):
            hessian, gradient = other
        else:
            damping = np.where(found.sweep.convex, damping, np.maximum(5 * damping, 1e-3))
    return found, (damped, gradient), damping


def _stepped(at: Expansion, step: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """Return the points after a step. Free torques also take up the friction that it did not foresee."""
    points, size = at.points + step * at.scales, at.system.state_size
    if at.system.sticks:
        changes = np.matvec(at.stage_tangents, step[:, :-1, None])
        remainder = cast(Robot, at.system).friction_remainder(at.stage_points, changes)
        points[:, :-1, size:] += at.grid.tableau.weights @ remainder * ~pinned[:, :-1, size:]
    return points


def line_search(
    problem: Problem,
    at: Expansion,
    values: np.ndarray,
    gradient: np.ndarray,
    found: BoundedStep,
    longest: np.ndarray,
    near: np.ndarray,
    *,
    reduction: float = 1.0,
    penalty: Callable[[Expansion], float] = lambda _: 0.0,
    reaction: Callable[[Expansion, float, np.ndarray], np.ndarray] | None = None,
) -> tuple[Expansion, np.ndarray, np.ndarray]:
    """Halve each motion's step until J plus a price on infeasibility falls. Return J and the share taken too.

    Args:
        longest: the share of the step to try first.
        near: where the whole step is right, though the merit function drowns in second-order violations.
        reduction: the share of every violation that the whole step removes.
        penalty: the priced violation of the problem's constraints.
        reaction: their force against a correction, given the trial, its share and that correction.
    """
    # The price is each multiplier's own size and a margin, which makes the step a descent direction.
    prices = [
        1.1 * np.abs(each) + 0.1 * np.abs(each).mean((1, 2), keepdims=True) + 1e-12
        for each in (found.costates[:, 1:], found.multipliers)
    ]

    def infeasibility(trial: Expansion) -> np.ndarray:
        lower, upper = problem.room(trial.points)
        outside = np.maximum(lower, 0) - np.minimum(upper, 0)
        priced = (prices[0] * np.abs(trial.defects)).sum((1, 2)) + (prices[1] * outside).sum((1, 2))
        return priced + penalty(trial)

    before, share = infeasibility(at), longest
    slope = np.minimum((gradient * found.step).sum((1, 2)) - reduction * before, 0)

    def attempt(step: np.ndarray) -> tuple[Expansion, np.ndarray, np.ndarray, np.ndarray]:
        trial = problem.expand(
            _stepped(at, np.where(share[:, None, None] > 0, step, 0.0), found.sweep.pinned)
        )
        trial_values = problem.objective.value(trial)
        change = trial_values + infeasibility(trial) - values - before
        finite = np.isfinite(change)
        accepted = (change <= 1e-4 * share * slope) | (finite & near & (share == 1)) | (share == 0)
        return trial, trial_values, accepted, finite

    step = share[:, None, None] * found.step
    for halvings in range(12):
        trial, trial_values, accepted, finite = attempt(step)
        if halvings < 3 and (finite & ~accepted).any():
            # Curvature makes a good step look bad. Take out the violations that it did not foresee.
            unforeseen = np.nan_to_num(trial.defects - (1 - reduction * share[:, None, None]) * at.defects)
            correction = found.response(np.zeros(step.shape), unforeseen)
            if reaction:
                correction = found.response(reaction(trial, share[0], correction), unforeseen)
            step = step + np.where(accepted[:, None, None], 0, correction)
            trial, trial_values, accepted, _ = attempt(step)
        if accepted.all():
            break
        share = np.where(accepted, share, share / 2 if halvings < 10 else 0.0)
        step = np.where(accepted[:, None, None], step, share[:, None, None] * found.step)
    return trial, trial_values, share
