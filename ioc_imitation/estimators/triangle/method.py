"""The default estimator: the triangle program, then the refinement; and the search for a cheaper rival."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ...control.solve import leads_back, solve, straight_guess
from ...costs.families import Family
from ...errors import SolveError
from ...systems.taylor import Expansion
from ..fit import Candidate, Fit
from ..motion_planner import posed
from ..refinement import Bilevel
from .program import Program, TriangleResult
from .regulariser import Regulariser
from .structured import solve_structured

SOLVERS = ("structured", "conic")

CONVEXITY_MARGINS = (3.0, 1.5)
"""The multiples of the dynamics' curvature under which a cost about a free reference is asked to stay convex.
"""

FAR = 1.0
"""An optimum this many spreads from the demonstrations, RMS, is beyond what their expansion describes."""

NEAR = 0.05
"""Demonstrations whose optimum lies within this many spreads are nearly stationary."""

Rival = tuple[int, Expansion]
"""A demonstration's number, and a motion between its ends that must cost more."""


def guard(program: Program, family: Family) -> tuple[Program, Regulariser]:
    """Return the program to solve, and its regulariser.

    About a free reference the demonstrations say little about stiffness, and a cost that is only just convex
    sends a motion from a nearby start far away. There the regulariser is firm, towards the softest cost that
    beats the rivals and stays convex under a multiple of the dynamics' curvature, and the program keeps that
    margin.
    """
    regulariser = (
        replace(Regulariser.of(program), firmness=50.0, tether=1.0 if len(program.rivals) else 0.1)
        if family.follows_a_curve
        else Regulariser.of(program)
    )
    for margin in CONVEXITY_MARGINS if family.follows_a_curve and program.curvature is not None else ():
        guarded = program.with_curvature(margin)
        for softness in 0.5 ** np.arange(9):
            if guarded.admits(replace(regulariser, softness=softness).plainest):
                return guarded, replace(regulariser, softness=softness / 3 ** len(program.rivals))
    return program, regulariser


def fit(candidate: Candidate, solver: str = "structured", rivals: Sequence[Rival] = ()) -> Fit:
    """Refine the weights of the convex program, or the candidate's guess if that leads to an optimum.

    Where the demonstrations are nearly stationary for a cost but no minima, or no safe ones, this fails,
    unless the candidate insists on weights all the same.
    """
    found = None
    if candidate.guess is not None and solver == "structured" and not rivals:
        with suppress(SolveError):
            found = _refined(candidate, candidate.bilevel(), candidate.guess, {})
    if found is None:
        return _from_the_program(candidate, solver, rivals)
    if _prior_may_have_held(found):
        with suppress(SolveError):
            found = min(found, _from_the_program(candidate, solver, ()), key=lambda each: each.error)
    return found


def _prior_may_have_held(found: Fit) -> bool:
    """Tell whether a fit of one or two clean demonstrations stopped short of them, but near.

    So few weigh little against the prior until they are matched closely, which the program does at once.
    """
    task = found.candidate.task
    near = 10 * task.projection.least_error < found.error < NEAR * task.spread
    return near and len(task.demonstrations) < 3


def _from_the_program(candidate: Candidate, solver: str, rivals: Sequence[Rival]) -> Fit:
    task, family, insist = candidate.task, candidate.family, candidate.insist
    at, independent = (
        task.projection[list(range(len(task.demonstrations)))[: task.few]].expansion,
        candidate.independent,
    )
    # The program only starts the refinement. About a free reference its optimum is flat and slow to reach.
    solve_program: Callable[[Program, Regulariser, float], TriangleResult] = partial(
        solve_structured, tolerance=0.1 if family.follows_a_curve else 0.01
    )
    if solver == "conic":
        from .conic import solve_conic

        solve_program = solve_conic
    program = Program(candidate.features, at, free_end=task.free_end)
    for rival in rivals:
        program.add_rival(*rival)
    # The less the demonstrations say about the weights, the more of the misfit the regulariser is worth.
    share = 1 / (3 * max(independent, 1) if family.follows_a_curve else 30 * independent)
    guarded, regulariser = guard(program, family)
    margins = family.follows_a_curve and program.curvature is not None
    if margins and guarded is program and not insist:
        raise SolveError(
            "No cost of this family is safely convex about the demonstrations. Try a richer family."
        )
    bilevel = candidate.bilevel(
        admissible=guarded.with_curvature(0.8).admits if margins else program.beats_rivals
    )
    excesses: dict[Fit, float] = {}

    def refined_from(convex: TriangleResult) -> Fit:
        if convex.stray > FAR and not at.system.is_linear:
            raise SolveError(
                "The optimum of this family's best cost is far from the demonstrations. Try a richer family."
            )
        # A weight that the misfit pushed to zero is unknown, not tiny, and would be slow to grow from there.
        positive = regulariser.roles.positive
        least = min(convex.stray, NEAR) * convex.weights[positive].mean()
        weights = np.where(positive, np.maximum(convex.weights, least), convex.weights)
        excesses[found := _refined(candidate, bilevel, weights, {"regularization": convex.strength})] = (
            convex.eps
        )
        return found

    first_order = cache(lambda: solve_program(program.with_curvature(0), regulariser, share))
    found, failure = None, None
    try:
        found = refined_from(solve_program(guarded, regulariser, share))
    except SolveError as error:
        failure = error
    if family.reference not in ("line", "spline") and _curvature_may_mislead(program, found):
        with suppress(SolveError):
            if first_order().stray < NEAR and (not found or first_order().eps < excesses[found] / 2):
                second = refined_from(first_order())
                found = second if not found or second.error < found.error else found
    if found and (not insist or found.error < at.scales[0] * FAR / 4):
        return found
    if failure and not insist:
        raise failure
    convex = first_order()
    if found and excesses[found] < 100 * convex.eps:
        return found
    minima = program.certify(convex.weights) is not None
    refined = bilevel.refine(convex.weights, iterations=30 * minima, patient=True)
    return Fit(candidate, refined, {"regularization": convex.strength}, minima=minima)


def _refined(candidate: Candidate, bilevel: Bilevel, weights: np.ndarray, evidence: dict[str, float]) -> Fit:
    sparse = bilevel.samples.counts.max() < bilevel.start.grid.steps / 2
    return Fit(candidate, bilevel.descend(weights)[1] if sparse else bilevel.refine(weights), evidence)


def _curvature_may_mislead(program: Program, found: Fit | None) -> bool:
    """Tell whether the program without curvature is worth a second start.

    Along a limit or with passive joints the costates are large, and noise decides much of them. And a motion
    that a limit holds in place need not be convex towards that limit.
    """
    system = program.expansion.system
    if program.curvature is None or (
        found and found.error < 1.1 * found.candidate.task.projection.least_error
    ):
        return False
    return system.control_size < system.position_count or bool((program.touching & ~program.pinned).any())


def without_rivals(found: Fit, solver: str, good_enough: float) -> Fit:
    """Add each cheaper rival as a cut and fit again, if that leaves none and imitates nearly as well.

    Otherwise return the fit as it was, with the distance to its rival in its evidence.
    """
    rivals: list[Rival] = []
    first = beaten = _find_rival(found) if found.minima else None
    again = found
    while beaten and len(rivals) < 3:
        rivals.append(beaten[0])
        try:
            again = fit(replace(found.candidate, insist=False), solver, rivals)
        except SolveError:
            break
        if again.error > max(1.2 * found.error, good_enough):
            break
        beaten = _find_rival(again)
    return (
        replace(found, evidence=found.evidence | {"rival_distance": first[1]}) if first and beaten else again
    )


def _find_rival(found: Fit) -> tuple[Rival, float] | None:
    """Look from a cold start for a cheaper motion than a mimic. Return it and how far away it lies.

    Two demonstrations are searched: the first, and the one of the first few that is imitated worst.
    """
    task, features, mimics = found.candidate.task, found.candidate.features, found.refined.solution
    system, size, count = task.system, task.system.state_size, task.system.position_count
    if system.is_linear and features.is_quadratic:
        return None  # a convex problem has one minimum
    chosen = sorted({0, int(found.mean_squares[: task.few].argmax())})
    problem = posed(features, found.refined.weights, mimics.expansion, task.free_end)[chosen]
    guess = straight_guess(system, problem.grid, *mimics.points[chosen][:, [0, -1], :size].swapaxes(0, 1))
    if leads_back(problem, guess, mimics.points[chosen]):
        return None
    cold = solve(problem, guess, tolerance=1e-3, iterations=30, fallback=not task.is_flat)
    apart = np.abs(cold.points - mimics.points[chosen])[..., :count]
    far = (apart / problem.scales[:count]).max((1, 2)) > 0.05
    for place in np.flatnonzero(cold.solved & far & (cold.values < mimics.values[chosen])).tolist():
        return (chosen[place], problem[[place]].expand(cold.points[[place]])), float(apart[place].max())
    return None


def bounds(found: Fit) -> list[float] | None:
    """Bound each projected demonstration's distance from the optimum between its ends, if it is a minimum."""
    task, at = found.candidate.task, found.candidate.task.projection.expansion
    program = Program(found.candidate.features, at, free_end=task.free_end, weights=found.refined.weights)
    certificate = program.certify(np.ones(1))
    return certificate.bounds(at.scales[: task.system.position_count]).tolist() if certificate else None
