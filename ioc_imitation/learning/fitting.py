"""Fitting one family: the triangle program, then the refinement, then the search for a cheaper rival."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..control.solve import solve, straight_guess
from ..costs import Features
from ..costs.families import Family
from ..errors import InputError, SolveError
from ..estimators.refinement import Bilevel, Refined
from ..estimators.roles import Roles
from ..estimators.triangle import Program, Pull, TriangleResult
from ..estimators.triangle.structured import solve_structured
from ..systems.taylor import Expansion
from .task import Task

SOLVERS = ("structured", "conic")

ROUGH = 0.03
"""While families are compared, refinement stops once a step promises less than this share of the misfit."""

Rival = tuple[int, Expansion]
"""A demonstration's number, and a motion between its ends that must cost more."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A family's weights, with the optimal motions that they give.

    Attributes:
        minima: whether the demonstrations could be made local minima. If not, they are only stationary
            for the weights, which were then not refined.
    """

    task: Task
    family: Family
    convex: TriangleResult
    bilevel: Bilevel
    refined: Refined
    minima: bool = True

    @property
    def features(self) -> Features:
        return self.bilevel.features

    @property
    def error(self) -> float:
        """The RMS error of position over all demonstrations, in its units."""
        return float(np.sqrt(np.mean(self.task.projection.position_errors(self.refined.mean_squares) ** 2)))

    def polished(self) -> "Fit":
        """Return it refined to the end."""
        if not self.minima:
            return self
        return replace(self, refined=self.bilevel.refine(self.convex.weights, resume=self.refined))


def evidence_in(task: Task, family: Family) -> float:
    """Return how many demonstrations speak about the weights: a free reference uses one of them up."""
    return max(len(task.demonstrations) - family.follows_a_curve, 1e-3)


def fit(
    task: Task,
    family: Family,
    features: Features | None = None,
    *,
    solver: str = "structured",
    rivals: Sequence[Rival] = (),
    insist: bool = False,
) -> Fit:
    """Fit a family, or other features in its name.

    If no cost of it has the demonstrations as minima this fails, unless `insist` asks for the weights for
    which they are most nearly stationary.
    """
    if solver not in SOLVERS:
        raise InputError(f"There is no solver {solver!r}. Choose from: {', '.join(SOLVERS)}.")
    features, projection, independent = (
        features or task.features(family),
        task.projection,
        evidence_in(task, family),
    )
    at = projection.expansion
    pull = Pull.of(Roles.of(features), float(at.grid.durations.mean()), family.reference.size)
    # The less the demonstrations say about the weights, the more of the misfit the pull is worth.
    share = 1 / ((3 if family.follows_a_curve else 30) * independent + 0.1)

    def estimate(second_order: bool) -> tuple[TriangleResult, Bilevel]:
        program = Program(features, at, free_end=task.free_end, second_order=second_order)
        for rival in rivals:
            program.add_rival(*rival)
        bilevel = Bilevel(
            features,
            at,
            projection.samples,
            projection.noise,
            free_end=task.free_end,
            independent=independent,
            rivals=program.rivals,
        )
        if solver == "conic":
            from ..estimators.triangle.conic import solve_conic

            return solve_conic(program, pull, share), bilevel
        return solve_structured(program, pull, share), bilevel

    try:
        convex, bilevel = estimate(second_order=True)
        return Fit(task, family, convex, bilevel, bilevel.refine(convex.weights, tolerance=ROUGH))
    except SolveError:
        if not insist:
            raise
    convex, bilevel = estimate(second_order=False)
    return Fit(
        task,
        family,
        convex,
        bilevel,
        bilevel.refine(convex.weights, iterations=0, patience=100),
        minima=False,
    )


def find_rival(found: Fit) -> tuple[Rival, float] | None:
    """Look from a cold start for a motion that is cheaper than a mimic and elsewhere. Return its distance too.

    Two demonstrations are searched: the one imitated worst, and the first.
    """
    task, mimics = found.task, found.refined.solution
    system, size, count = task.system, task.system.state_size, task.system.position_count
    if system.is_linear and found.features.is_quadratic:
        return None  # a convex problem has one minimum
    chosen = sorted({0, int(task.projection.position_errors(found.refined.mean_squares).argmax())})
    for index in chosen:
        problem = found.bilevel.problem(found.refined.weights, mimics.points)[[index]]
        starts, goals = mimics.points[[index], 0, :size], mimics.points[[index], -1, :size]
        cold = solve(
            problem, straight_guess(system, problem.grid, starts, goals), tolerance=1e-5, iterations=30
        )
        apart = np.abs(cold.points[0] - mimics.points[index])[:, :count]
        if (
            cold.solved[0]
            and cold.values[0] < mimics.values[index]
            and (apart / problem.scales[:count]).max() > 0.05
        ):
            return (index, cold.expansion), float(apart.max())
    return None
