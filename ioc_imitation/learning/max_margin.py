"""The method `max-margin`: each demonstration must be cheaper than any rival motion, by their distance."""

from ..costs import Cost, Features
from ..estimators import max_margin as estimator
from ..estimators.motion_planner import MotionPlanner
from .classic import Found, best_cost
from .features import FeatureChoice
from .task import Task


def max_margin(
    task: Task,
    *,
    family: str | None = None,
    features: FeatureChoice | None = None,
    penalty: float = 1e4,
    rounds: int = 40,
) -> Cost:
    """Learn by constraint generation, with the optimal-control solver as the planner.

    Args:
        penalty: C, the price of slack.
        rounds: the most calls of the planner, for each family.
    """

    def estimate(task: Task, features: Features) -> Found:
        planner = MotionPlanner(features, task.projection.expansion, free_end=task.free_end)
        found = estimator.max_margin(planner, penalty=penalty, rounds=rounds)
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
        return Found(found.weights, evidence | {"lines": lines})

    return best_cost(task, estimate, family, features)
