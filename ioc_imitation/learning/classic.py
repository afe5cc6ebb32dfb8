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
from ..systems import Robot
from .features import FeatureChoice, chosen_features
from .judging import LEAST_GAIN, NEAR_ENOUGH
from .ladder import ladder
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
    waiting = families(task) if family is None else ladder(task, family)
    search, stalls = _Search(task, estimator, near), 0
    search.attempt(task, waiting[0])
    if family is None and not search.done and _has_a_choice_of_effort(task):
        # People who guide a robot do not minimise its torques. Accelerations are also quicker to plan with.
        search.attempt(task.driven_by("acceleration"), waiting[0], rival=True)
    task, couple = search.best.task if search.best else task, True
    for candidate in waiting[1:]:
        if search.done or stalls == MOST_STALLS:
            break
        if couple or not candidate.coupled:
            improved = search.attempt(task, candidate)
            couple &= improved or not candidate.coupled
            stalls = 0 if improved else stalls + candidate.follows_a_curve
    if (best := search.best) is None:
        raise search.failure
    evidence = {"family": best.name, "tried": search.tried, **best.found.evidence}
    return best.task.cost(best.features.members, best.found.weights, evidence, best.found.solution)


def _has_a_choice_of_effort(task: Task) -> bool:
    robot = task.system
    return isinstance(robot, Robot) and robot.drive == "effort" and robot.actuated == robot.joints


@dataclass(frozen=True, eq=False)
class _Fitted:
    name: str
    task: Task
    features: Features
    found: Found
    mean_square: float


class _Search:
    """The best fit so far, and a record of all. Errors are mean squares of position, in its units."""

    failure: SolveError

    def __init__(self, task: Task, estimator: Estimator, near: float) -> None:
        projection, count = task.projection, task.system.position_count
        at, self._task, self._estimator = projection.expansion, task, estimator
        self._noise = np.mean(projection.position_errors(projection.noise) ** 2)
        floor = projection.least_error**2
        self._enough = near**2 * (floor + np.mean((NEAR_ENOUGH * at.scales[:count]) ** 2))
        self._samples = np.minimum(projection.samples.counts[:, :count], at.grid.steps + 1).sum()
        self.best: _Fitted | None = None
        self.tried: list[dict[str, Any]] = []

    @property
    def done(self) -> bool:
        return self.best is not None and bool(self.best.mean_square <= self._enough)

    def attempt(self, task: Task, family: Family, *, rival: bool = False) -> bool:
        """Fit a family, and tell whether it is the new best. A `rival` need only be about as good."""
        name = family.name + " (acceleration)" * (task is not self._task)
        best = self.best
        try:
            features, projection = task.features(family), task.projection
            found = _solved(task, features, self._estimator(task, features), patient=best is None)
        except SolveError as error:
            task.progress(f"  {name}: no cost of this family fits")
            self.tried.append({"family": name, "weights": None, "imitation_error": None})
            self.failure = error
            return False
        assert found.solution is not None
        errors = projection.position_errors(projection.samples.mean_squares(found.solution.expansion))
        square = float(np.mean(errors**2))
        task.progress(f"  {name}: imitates to {square**0.5:.2g} {task.system.position_unit} RMS")
        self.tried.append({"family": name, "weights": features.size, "imitation_error": square**0.5})
        if best is not None:
            chance = self._samples ** ((best.features.size - features.size) / self._samples)
            needed = min(
                self._noise + LEAST_GAIN**2 * (best.mean_square - self._noise), chance * best.mean_square
            )
            if square >= (best.mean_square / LEAST_GAIN**2 if rival else needed):
                return False
        self.best = _Fitted(name, task, features, found, square)
        return True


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
