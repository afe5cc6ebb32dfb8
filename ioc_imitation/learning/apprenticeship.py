"""The method `apprenticeship`: match the demonstrations' feature totals with a mixture of optimal motions."""

import numpy as np

from ..costs import Cost, Features
from ..estimators import apprenticeship as estimator
from ..estimators.motion_planner import MotionPlanner
from .classic import Found, best_cost
from .features import FeatureChoice
from .task import Task


def apprenticeship(
    task: Task,
    *,
    family: str | None = None,
    features: FeatureChoice | None = None,
    form: str = "max-margin",
    epsilon: float = 1e-4,
    rounds: int = 30,
    patience: int | None = 8,
) -> Cost:
    """Return the cost of the policy that is most like the demonstrations. The mixture is in its evidence.

    Args:
        form: "max-margin" or "projection".
        epsilon: the margin to stop at, in the time means of the scaled features.
        rounds: the most calls of the planner, for each family.
        patience: stop early after so many rounds that bring no policy nearer, as on noisy data.
    """

    def estimate(task: Task, features: Features) -> Found:
        planner = MotionPlanner(features, task.projection.expansion, free_end=task.free_end)
        found = estimator.apprenticeship(
            planner, form=form, epsilon=epsilon, rounds=rounds, patience=patience
        )
        used = np.flatnonzero(found.shares)
        lines = [
            f"A mixture of {len(used)} of {len(found.shares)} policies has the demonstrations' mean "
            "features to "
            f"{found.bound:.2g} in the 1-norm, and so their cost to that much for any weights from -1 to 1. "
            f"The last margin is {found.margin:.2g}"
            + (". " if found.converged else f", above the {epsilon:g} asked for. ")
            + "The cost shown is that of the one policy that is most like the demonstrations."
        ]
        evidence = {
            "form": form,
            "margin": found.margin,
            "converged": found.converged,
            "feature_mismatch": found.mismatch.tolist(),
            "mixture": [{"share": float(found.shares[n]), "weights": found.costs[n].tolist()} for n in used],
            "lines": lines,
        }
        return Found(found.weights, evidence, found.policies[found.nearest].policy)

    return best_cost(task, estimate, family, features)
