"""What max-margin and apprenticeship learning need: a planner for costs that are linear in their weights."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .cone import Cone


@dataclass(frozen=True, eq=False)
class Plans:
    """One way of doing each of D experts' tasks.

    Attributes:
        features: the feature totals or expectations mu, shape (D, P); a plan costs w . mu.
        losses: how unlike its expert each plan is, zero for the expert's own; shape (D,).
        policy: the plans themselves, in the planner's own form.
    """

    features: np.ndarray
    losses: np.ndarray
    policy: Any


class Planner(Protocol):
    """Optimal control, a search of a map, or dynamic programming on a gridworld.

    Attributes:
        experts: the experts' own mu, shape (D, P).
        cone: the weights that it can plan for.
        apex: to plan against the loss, w - apex must lie in the cone.
        neutral: weights inside all that, which favour nothing.
    """

    experts: np.ndarray
    cone: Cone
    apex: np.ndarray
    neutral: np.ndarray

    def plan(self, weights: np.ndarray, *, augmented: bool = False) -> Plans:
        """Minimise w . mu, less the loss if `augmented`. Raise `SolveError` if there is no plan."""

    def curvature(self, weights: np.ndarray, plans: Plans | None = None) -> np.ndarray | None:
        """Estimate -d mu / d w, averaged over these plans or the experts; None where plans jump with w."""
