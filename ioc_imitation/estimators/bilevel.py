"""The method `bilevel`: least squares between samples and optimal motions, from neutral weights."""

import contextlib

import numpy as np

from ..errors import SolveError
from .fit import Candidate, Fit
from .free_time import refine_with_free_time
from .motion_planner import neutral_weights
from .refinement import Bilevel, Refined


def _from_neutral(candidate: Candidate) -> tuple[Bilevel, Refined]:
    """Descend from neutral weights. If no step can be taken from there, make effort cheaper."""
    first = candidate.bilevel(independent=max(candidate.independent, 1e-3))
    with contextlib.suppress(SolveError):
        problem, found = first.descend(neutral_weights(first.features, first.start, 0.1), patient=True)
        if found.iterations or problem is not first:
            return problem, found
    return first.descend(neutral_weights(first.features, first.start, 0.003), patient=True)


def fit(candidate: Candidate, *, free_time: bool = False) -> Fit:
    """Learn by Gauss-Newton steps on the imitation error. Positions at a few times are enough.

    Args:
        free_time: the expert also chose each duration, at one price of time, which is learned too.
    """
    problem, found = _from_neutral(candidate)
    lines = ["The weights are a local minimum of the imitation error, reached from neutral ones."]
    if not free_time:
        return Fit(candidate, found, {"lines": lines})
    timed = refine_with_free_time(problem, found, candidate.task.projection.noise)
    miss = np.abs(timed.durations / problem.start.grid.durations - 1).max()
    lines.append(
        f"With the final time free, the cheapest durations are within {100 * miss:.2g}% of those recorded."
    )
    evidence = {"time_price": timed.price, "durations": timed.durations.tolist(), "lines": lines}
    return candidate.solved(timed.weights, evidence)
