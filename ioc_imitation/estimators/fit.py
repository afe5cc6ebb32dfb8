"""What every estimator returns for one family."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..control.problem import Solution
from ..control.solve import solve
from ..costs import Features
from ..costs.families import Family
from ..demonstrations.projection import check_memory
from ..demonstrations.task import Task
from ..errors import SolveError
from .motion_planner import posed
from .refinement import Bilevel, Refined
from .refinement_contacts import BilevelWithContacts

CURVE_ERROR = 5e-3
"""A spline only approximates a reference. Were positions trusted below this share of their spread, it
would follow them at the price of ringing torques."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A family's features on the task that they need.

    Attributes:
        guess: weights near the answer, if a quicker fit has found some.
        insist: whether weights are wanted even if the demonstrations are no safe minima for them.
        sharp: see `Bilevel`.
    """

    task: Task
    family: Family
    features: Features
    guess: np.ndarray | None = None
    insist: bool = False
    sharp: bool = False

    @property
    def independent(self) -> int:
        """How many demonstrations speak about the weights: a free reference uses one of them up."""
        return len(self.task.demonstrations) - self.family.follows_a_curve

    def bilevel(self, *, contacts: bool = True, **options: Any) -> Bilevel:
        """Return the problem of imitating the samples."""
        task, projection = self.task, self.task.projection
        options.setdefault("independent", self.independent)
        if self.family.follows_a_curve:
            options["least_error"] = CURVE_ERROR
        options |= {"resting": task.resting, "doubts": task.onset_doubts, "sharp": self.sharp}
        at = projection.expansion
        check_memory(task.system, at.grid, self.features.size)
        kind = partial(BilevelWithContacts, contacts=task.contacts) if contacts and task.contacts else Bilevel
        return kind(
            self.features, at, projection.samples, projection.noise, free_end=task.free_end, **options
        )

    def solved(
        self, weights: np.ndarray, evidence: dict[str, Any], solution: Solution | None = None
    ) -> "Fit":
        """Return the fit of weights that were not found by the refinement."""
        at = self.task.projection.expansion
        problem = posed(self.features, weights, at, self.task.free_end)
        solution = solution or solve(
            problem, at, iterations=30, fallback=self.insist or self.family == Family()
        )
        if not solution.solved.all():
            raise SolveError(
                f"A cost was estimated, but no optimal motion was found for it: {solution.failure}. "
                "Try the default method, or other features."
            )
        return Fit(self, self.bilevel(contacts=False).assess(weights, solution), evidence, refinable=False)


@dataclass(frozen=True, eq=False)
class Fit:
    """A candidate's weights, with the optimal motions that they give.

    Attributes:
        evidence: plain data of the method's own; its "lines" are printed in the summary.
        refinable: whether the weights minimise the imitation error, so that its curvature gives intervals.
        minima: whether the demonstrations could be made local minima. If not, they are only stationary.
    """

    candidate: Candidate
    refined: Refined
    evidence: dict[str, Any] = field(default_factory=dict)
    refinable: bool = True
    minima: bool = True

    @cached_property
    def mean_squares(self) -> np.ndarray:
        """Each demonstration's mean square error of position, in its units."""
        projection = self.candidate.task.projection
        return (
            projection.position_errors(projection.samples.mean_squares(self.refined.solution.expansion)) ** 2
        )

    @property
    def error(self) -> float:
        return float(np.sqrt(self.mean_squares.mean()))

    @property
    def shifts(self) -> np.ndarray:
        """How each mimic's positions move when its demonstration is held out, shape (D, N + 1, n)."""
        task = self.candidate.task
        return (self.refined.shifts * task.projection.expansion.scales)[..., : task.system.position_count]


Estimator = Callable[[Candidate], Fit]
