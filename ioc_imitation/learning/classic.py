"""What the classic methods share: the features to fit, and the choice of family by the re-solved error."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..control.newton import newton
from ..control.problem import Solution
from ..control.solve import solve
from ..costs import Cost, Features
from ..costs.families import Family
from ..errors import InputError, SolveError
from ..estimators.motion_planner import posed
from .features import FeatureChoice, chosen_features
from .ladder import ladder
from .selection import LEAST_GAIN, NEAR_ENOUGH
from .task import Task

MOST_STALLS = 2
"""The search ends after so many curves in a row that are no better."""


@dataclass(frozen=True, eq=False)
class Found:
    """A method's weights for some features, its evidence, and the optimal motions if it has them."""

    weights: np.ndarray
    evidence: dict[str, Any] = field(default_factory=dict)
    solution: Solution | None = None


Estimator = Callable[[Task, Features], Found]


def best_cost(
    task: Task,
    estimator: Estimator,
    family: str | None,
    features: FeatureChoice | None,
    families: Callable[[Task], list[Family]] = ladder,
    near: float = 3.0,
) -> Cost:
    """Fit the given features, the named family, or else `families` from simple to rich.

    A richer family is kept if it shrinks the error beyond the noise, and by more than chance would.

    Args:
        near: the search ends within this factor of the least error possible. A method that fits the projected
            motions, and not the samples, inherits their noise and comes no nearer with more weights.
    """
    if features is not None:
        if family is not None:
            raise InputError("Both a family and features were given. Leave out one of them.")
        task, chosen = chosen_features(task, features)
        found = _solved(task, chosen, estimator(task, chosen))
        return task.cost(chosen.members, found.weights, found.evidence, found.solution)
    projection, count = task.projection, task.system.position_count
    noise = np.mean(projection.position_errors(projection.noise) ** 2)
    floor = max(noise, np.mean(projection.position_errors(projection.mean_squares) ** 2))
    enough = near**2 * (floor + np.mean((NEAR_ENOUGH * projection.expansion.scales[:count]) ** 2))
    samples = np.minimum(projection.samples.counts[:, :count], projection.expansion.grid.steps + 1).sum()
    waiting, stalls = families(task) if family is None else ladder(task, family), 0
    tried: list[dict[str, Any]] = []
    best: tuple[float, Family, Features, Found] | None = None
    while waiting and stalls < MOST_STALLS and (best is None or best[0] > enough):
        candidate, improved = waiting.pop(0), False
        compiled = task.features(candidate)
        try:
            found = _solved(task, compiled, estimator(task, compiled), patient=best is None)
        except SolveError as error:
            task.progress(f"  {candidate.name}: no cost of this family fits")
            tried.append({"family": candidate.name, "weights": None, "imitation_error": None})
            failure = error
        else:
            assert found.solution is not None
            square = float(
                np.mean(
                    projection.position_errors(projection.samples.mean_squares(found.solution.expansion)) ** 2
                )
            )
            task.progress(f"  {candidate.name}: imitates to {square**0.5:.2g} {task.system.units[0]} RMS")
            tried.append({"family": candidate.name, "weights": compiled.size, "imitation_error": square**0.5})
            improved = best is None or (
                square - noise < LEAST_GAIN**2 * (best[0] - noise)
                and square < best[0] * samples ** ((best[2].size - compiled.size) / samples)
            )
            best = (square, candidate, compiled, found) if improved else best
        if candidate.coupled and not improved:
            waiting = [each for each in waiting if not each.coupled]
        stalls = 0 if improved else stalls + candidate.follows_a_curve
    if best is None:
        raise failure
    _, candidate, compiled, found = best
    evidence = {"family": candidate.name, "tried": tried, **found.evidence}
    return task.cost(compiled.members, found.weights, evidence, found.solution)


def _solved(task: Task, features: Features, found: Found, *, patient: bool = True) -> Found:
    """Add the optimal motions. Once there is a cost to fall back on, the search for them is brief."""
    at = task.projection.expansion
    solution = found.solution or (solve if patient else newton)(
        posed(features, found.weights, at, task.free_end), at, iterations=30 if patient else 12
    )
    if not solution.solved.all():
        raise SolveError(
            f"A cost was estimated, but no optimal motion was found for it: {solution.failure}. "
            "Try the default method, or other features."
        )
    return Found(found.weights, found.evidence, solution)
