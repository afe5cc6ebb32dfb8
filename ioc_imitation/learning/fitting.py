"""Fitting one family: the triangle program, then the refinement, then the search for a cheaper rival."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..control.solve import solve, straight_guess
from ..costs import Features
from ..costs.families import Family
from ..errors import InputError, SolveError
from ..estimators.refinement import LEAST_ERROR, Bilevel, Refined
from ..estimators.triangle import Program, Pull, TriangleResult
from ..estimators.triangle.structured import solve_structured
from ..systems.taylor import Expansion
from .task import Task

SOLVERS = ("structured", "conic")

ROUGH = 0.03
"""While families are compared, refinement stops once a step promises less than this share of the misfit."""

MANY = 6
"""From this many demonstrations on, families are compared by the finer measure of held-out error."""

CURVE_ERROR = 5e-3
"""A spline only approximates a reference. Were positions trusted below this share of their spread, it
would follow them at the price of ringing torques."""

CONVEXITY_MARGINS = (3.0, 1.5)
"""The multiples of the dynamics' curvature under which a cost about a free reference is asked to stay convex.
"""

FAR = 1.0
"""An optimum this many spreads from the demonstrations, RMS, is beyond what their expansion describes."""

NEAR = 0.05
"""Demonstrations whose optimum lies within this many spreads are nearly stationary."""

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

    @property
    def held_out_error(self) -> float | None:
        """The error to expect on a new demonstration, if there are enough to tell."""
        return self.error * self.refined.optimism**0.5 if len(self.task.demonstrations) >= MANY else None

    def polished(self) -> "Fit":
        """Return it refined to the end."""
        if not self.minima:
            return self
        return replace(self, refined=self.bilevel.refine(self.convex.weights, resume=self.refined))


def evidence_in(task: Task, family: Family) -> int:
    """Return how many demonstrations speak about the weights: a free reference uses one of them up."""
    return len(task.demonstrations) - family.follows_a_curve


def guard(program: Program, family: Family) -> tuple[Program, Pull]:
    """Return the program to solve, and its pull.

    About a free reference the demonstrations say little about stiffness, and a cost that is only just
    convex sends a motion from a nearby start far away. There the pull is firm, towards the softest cost that
    beats the rivals and stays convex under a multiple of the dynamics' curvature, and the program keeps
    that margin.
    """
    pull = (
        replace(Pull.of(program), firmness=50.0, tether=1.0 if len(program.rivals) else 0.1)
        if family.follows_a_curve
        else Pull.of(program)
    )
    for margin in CONVEXITY_MARGINS if family.follows_a_curve and program.curvature is not None else ():
        guarded = program.with_curvature(margin)
        for softness in 0.5 ** np.arange(9):
            if guarded.admits(replace(pull, softness=softness).plainest):
                return guarded, replace(pull, softness=softness / 3 ** len(program.rivals))
    return program, pull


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

    Where the demonstrations are nearly stationary for a cost of it but no minima, or no safe ones, this
    fails, unless `insist` asks for weights all the same.
    """
    if solver not in SOLVERS:
        raise InputError(f"There is no solver {solver!r}. Choose from: {', '.join(SOLVERS)}.")
    features, projection, independent = (
        features or task.features(family),
        task.projection,
        evidence_in(task, family),
    )
    at = projection.expansion
    # The program only starts the refinement. About a free reference its optimum is flat and slow to reach.
    solve_program: Callable[[Program, Pull, float], TriangleResult] = partial(
        solve_structured, tolerance=0.1 if family.follows_a_curve else 0.01
    )
    if solver == "conic":
        from ..estimators.triangle.conic import solve_conic

        solve_program = solve_conic
    program = Program(features, at, free_end=task.free_end)
    for rival in rivals:
        program.add_rival(*rival)
    # The less the demonstrations say about the weights, the more of the misfit the pull is worth.
    share = 1 / (3 * max(independent, 1) if family.follows_a_curve else 30 * independent)
    guarded, pull = guard(program, family)
    margins = family.follows_a_curve and program.curvature is not None
    if margins and guarded is program and not insist:
        raise SolveError(
            "No cost of this family is safely convex about the demonstrations. Try a richer family."
        )
    bilevel = Bilevel(
        features,
        at,
        projection.samples,
        projection.noise,
        free_end=task.free_end,
        independent=independent,
        admissible=guarded.with_curvature(0.8).admits if margins else program.beats_rivals,
        resting=np.array([each.rests for each in task.demonstrations]) if task.with_pauses else None,
        least_error=CURVE_ERROR if family.follows_a_curve else LEAST_ERROR,
    )

    def refined_from(convex: TriangleResult) -> Fit:
        if convex.stray > FAR and not at.system.is_linear:
            raise SolveError(
                "The optimum of this family's best cost is far from the demonstrations. Try a richer family."
            )
        # A weight that the misfit pushed to zero is unknown, not tiny, and would be slow to grow from there.
        positive = bilevel.roles.positive
        least = min(convex.stray, NEAR) * convex.weights[positive].mean()
        convex = replace(
            convex, weights=np.where(positive, np.maximum(convex.weights, least), convex.weights)
        )
        if projection.samples.counts.max() < at.grid.steps / 2:
            return Fit(task, family, convex, *bilevel.descend(convex.weights))
        tolerance = ROUGH / (10 if len(task.demonstrations) >= MANY else 1)
        return Fit(task, family, convex, bilevel, bilevel.refine(convex.weights, tolerance=tolerance))

    first_order = cache(lambda: solve_program(program.with_curvature(0), pull, share))
    found, failure = None, None
    try:
        found = refined_from(solve_program(guarded, pull, share))
    except SolveError as error:
        failure = error
    if family.reference.size == 1 and _curvature_may_mislead(program, found):
        with suppress(SolveError):
            if first_order().stray < NEAR and (not found or first_order().eps < found.convex.eps / 2):
                second = refined_from(first_order())
                found = second if not found or second.error < found.error else found
    if found and (not insist or found.error < at.scales[0] * FAR / 4):
        return found
    if failure and not insist:
        raise failure
    convex = first_order()
    if found and found.convex.eps < 100 * convex.eps:
        return found
    minima = program.certify(convex.weights) is not None
    return Fit(
        task,
        family,
        convex,
        bilevel,
        bilevel.refine(convex.weights, iterations=30 * minima, patient=True),
        minima,
    )


def _curvature_may_mislead(program: Program, found: Fit | None) -> bool:
    """Tell whether the program without curvature is worth a second start.

    Along a limit or with passive joints the costates are large, and noise decides much of them. And a motion
    that a limit holds in place need not be convex towards that limit.
    """
    system = program.expansion.system
    if program.curvature is None or (found and found.error < 1.1 * found.task.projection.least_error):
        return False
    return system.control_size < system.position_count or bool((program.touching & ~program.pinned).any())


def find_rival(found: Fit) -> tuple[Rival, float] | None:
    """Look from a cold start for a cheaper motion than a mimic. Return it and how far away it lies.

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
