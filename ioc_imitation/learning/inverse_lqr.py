"""The method `inverse-lqr`: linear least squares on the optimality conditions along the demonstrations.

On nonlinear dynamics A_k and B_k are the Jacobians along each demonstration, which is exact.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..costs import Cost, Feature, Features
from ..costs.families import Family, product
from ..estimators.cone import Cone
from ..estimators.inverse_lqr import most_stationary
from ..estimators.motion_planner import neutral_weights, posed
from ..estimators.roles import Roles
from ..systems import System
from .classic import Found, best_cost
from .features import FeatureChoice
from .ladder import ladder
from .task import Task


class FullQuadratic(Family):
    """All of Q, R, q and r, and with a free end all of the terminal terms."""

    def features(
        self,
        system: System,
        scales: Mapping[str, tuple[float, float]],
        *,
        terminal_time: float | None = None,
        **_: Any,
    ) -> list[Feature]:
        forms = [
            (system.state_names, None),
            (system.control_names, None),
            (system.state_names, terminal_time),
        ]
        return [
            product(factors, scales, terminal_time=time)
            for names, time in forms[: 2 if terminal_time is None else 3]
            for factors in (*itertools.combinations_with_replacement(names, 2), *zip(names))
        ]


def _families(task: Task) -> list[Family]:
    """Try the whole quadratic cost second: it is the method's own."""
    plainest, *others = ladder(task)
    return [plainest, FullQuadratic("quadratic"), *others]


def _estimate(task: Task, features: Features) -> Found:
    at, roles = task.projection.expansion, Roles.of(features)
    plain = neutral_weights(features, at)
    problem = posed(features, plain, at, task.free_end)
    lower, upper = problem.room(at.points)
    # A limit that is touched has a multiplier of its own, so nothing is asked of the cost there.
    pinned = (problem.lower == problem.upper) | (lower > -1e-4) | (upper < 1e-4)
    scale = (roles.effort if roles.effort.any() else roles.positive) * 1.0
    found = most_stationary(at.jacobian, features.gradients(at), pinned, Cone.of(features), plain, scale)
    moved = np.linalg.norm(found.open, axis=1) > 0.05
    lines = [f"The optimality conditions hold to {found.residual:.1e} of the size of their terms."]
    if found.open.size:
        lines.append(
            f"The demonstrations cannot determine the cost: it can change in {found.open.shape[1]} "
            "directions beside its "
            "scale and explain them as well. Weights marked ? are the plainest that fit. Demonstrations "
            "from other "
            "starts settle all of these but the changes that leave every motion as it is."
        )
    evidence = {
        "residual": found.residual,
        "freedom": found.open.shape[1],
        "undetermined": [features.members[index].name for index in np.unique(features.owners[moved])],
        "lines": lines,
    }
    return Found(found.weights, evidence)


def inverse_lqr(task: Task, *, family: str | None = None, features: FeatureChoice | None = None) -> Cost:
    """Learn a positive semidefinite quadratic cost without solving any control problem."""
    return best_cost(task, _estimate, family, features, _families)
