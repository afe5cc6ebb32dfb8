"""The method `bilevel`: least squares between samples and optimal motions, from neutral weights."""

import contextlib

import numpy as np

from ..costs import Cost, Features
from ..errors import SolveError
from ..estimators.motion_planner import neutral_weights
from ..estimators.refinement import Bilevel, Refined
from .classic import Found, best_cost
from .features import FeatureChoice
from .task import Task


def _descend(task: Task, features: Features, effort: float) -> tuple[Bilevel, Refined]:
    projection, at = task.projection, task.projection.expansion
    curved = max(each.basis.size for each in features.members) > 2
    independent = max(len(task.demonstrations) - curved, 1e-3)
    problem = Bilevel(
        features, at, projection.samples, projection.noise, free_end=task.free_end, independent=independent
    )
    return problem.descend(neutral_weights(features, at, effort), patient=True)


def _from_neutral(task: Task, features: Features) -> tuple[Bilevel, Refined]:
    """Descend from neutral weights. If no step can be taken from there, make effort cheaper."""
    with contextlib.suppress(SolveError):
        problem, found = _descend(task, features, 0.1)
        if found.iterations or problem.start is not task.projection.expansion:
            return problem, found
    return _descend(task, features, 0.003)


def bilevel(
    task: Task, *, family: str | None = None, features: FeatureChoice | None = None, free_time: bool = False
) -> Cost:
    """Learn by Gauss-Newton steps on the imitation error. Positions at a few times are enough.

    Args:
        free_time: the expert also chose each duration, at one price of time, which is learned too.
    """

    def estimate(task: Task, features: Features) -> Found:
        problem, found = _from_neutral(task, features)
        lines = ["The weights are a local minimum of the imitation error, reached from neutral ones."]
        if not free_time:
            return Found(found.weights, {"lines": lines}, found.solution)
        from ..estimators.free_time import refine_with_free_time

        timed = refine_with_free_time(problem, found, task.projection.noise)
        miss = np.abs(timed.durations / problem.start.grid.durations - 1).max()
        lines.append(
            f"With the final time free, the cheapest durations are within {100 * miss:.2g}% of those "
            "recorded."
        )
        return Found(
            timed.weights, {"time_price": timed.price, "durations": timed.durations.tolist(), "lines": lines}
        )

    return best_cost(task, estimate, family, features, near=1.07)
