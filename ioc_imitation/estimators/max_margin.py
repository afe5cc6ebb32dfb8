"""Maximum-margin planning with slack variables, by constraint generation. With costs in place of rewards:

    minimise   |w|^2 / (2 C) + mean_i slack_i,    w in the planner's cone, slack >= 0
    such that  w . mu(rival) >= w . mu(expert_i) + loss(expert_i, rival) - slack_i    for every rival.

Each round solves this over the rivals found so far, and the loss-augmented planner then finds the most
violated constraint of each expert. Left at that, the weights would zigzag for hundreds of rounds. So a
round stays near the best weights yet, in the planner's own curvature if it has one: a bundle method.
"""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError, SolveError
from .fit import Candidate, Fit
from .motion_planner import MotionPlanner
from .planner import Planner, Plans

LEAST_KEPT = 0.2
"""In one round a weight may shrink to this share, which keeps the planner on familiar ground."""

MOST_FAILURES = 4
"""Of the planner. They are slow, and the best weights so far still satisfy their constraints."""


@dataclass(frozen=True, eq=False)
class Margins:
    """Weights, and the constraints that they satisfy.

    Attributes:
        rivals: all that were generated, one `Plans` a round.
        converged: whether a further round promised less than the tolerance.
    """

    weights: np.ndarray
    slacks: np.ndarray
    objective: float
    rivals: list[Plans]
    converged: bool


def max_margin(
    planner: Planner, *, penalty: float = 1e4, tolerance: float = 1e-2, rounds: int = 100
) -> Margins:
    """Find weights for which each expert beats every rival by their loss, less a slack.

    Args:
        penalty: C, the price of slack, with |w| measured against the neutral weights.
        tolerance: stop once a round promises less than this share of the objective.
    """
    if not (0 < penalty < np.inf and tolerance > 0 and rounds >= 1):
        raise InputError("Give a positive penalty, a positive tolerance and one round or more.")
    best, (count, size) = planner.neutral, planner.experts.shape
    ridge = 1 / (penalty * best @ best)
    rivals, failures = [planner.plan(best, augmented=True)], 0
    curvature, damping, converged = planner.curvature(best, rivals[0]), 1.0, False

    def constraints() -> tuple[np.ndarray, np.ndarray]:
        """Return mu(rival) - mu(expert), shape (K, D, P), and the losses, shape (K, D)."""
        return (
            np.array([each.features for each in rivals]) - planner.experts,
            np.array([each.losses for each in rivals]),
        )

    def slacks(weights: np.ndarray) -> np.ndarray:
        gaps, losses = constraints()
        return (losses - gaps @ weights).max(0, initial=0.0)

    def objective(weights: np.ndarray) -> float:
        return float(ridge * weights @ weights / 2 + slacks(weights).mean())

    for _ in range(rounds):
        value, unit, (gaps, losses) = objective(best), np.abs(best).max(), constraints()
        proximal = np.zeros((size, size)) if curvature is None else damping * curvature
        # The unknowns are the step over `unit` and the slacks over `value`, so all are of order one.
        rows = np.hstack([gaps.reshape(-1, size) * unit / value, np.tile(np.eye(count), (len(gaps), 1))])
        rows = np.vstack([rows, np.eye(size + count)[size:]])
        limits = np.append((losses - gaps @ best) / value, np.zeros(count))
        lengths = np.linalg.norm(rows, axis=1)
        found, _ = planner.cone.minimise(
            (ridge * np.eye(size) + proximal) * unit**2 / value,
            np.append(ridge * best * unit / value, np.full(count, 1 / count)),
            at_least=(rows / lengths[:, None], limits / lengths),
            apex=(1 - LEAST_KEPT) * (planner.apex - best) / unit,
        )
        step = found[:size] * unit
        promised = value - objective(best + step)
        if promised <= tolerance * value:
            if converged := curvature is None or damping <= 1:
                break
            damping = 1.0
            continue
        trial = best + step * (0.5 if curvature is None else 1.0)
        try:
            rivals.append(planner.plan(trial, augmented=True))
        except SolveError:
            if (failures := failures + 1) == MOST_FAILURES:
                break
            damping *= 8
            continue
        gain = objective(best) - objective(trial)
        if gain > 0:
            best, curvature = trial, planner.curvature(trial, rivals[-1])
        if gain > 0.6 * promised:
            damping = max(damping / 3, 0.3)
    return Margins(best, slacks(best), objective(best), rivals, converged)


def fit(candidate: Candidate, *, penalty: float = 1e4, rounds: int = 40) -> Fit:
    """Learn by constraint generation, with the optimal-control solver as the planner.

    Args:
        penalty: C, the price of slack.
        rounds: the most calls of the planner, for each family.
    """
    planner = MotionPlanner(
        candidate.features, candidate.task.projection.expansion, free_end=candidate.task.free_end
    )
    found = max_margin(planner, penalty=penalty, rounds=rounds)
    lines = [
        f"Each demonstration beats its {len(found.rivals)} rivals by their loss, which is from 0 to 1, "
        f"less a slack of at most {found.slacks.max():.2g}."
        + " The search stopped before it had converged."
        * (not found.converged)
    ]
    evidence = {
        "slacks": found.slacks.tolist(),
        "rounds": len(found.rivals),
        "converged": found.converged,
    }
    return candidate.solved(found.weights, evidence | {"lines": lines})
