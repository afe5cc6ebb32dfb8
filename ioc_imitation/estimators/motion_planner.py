"""The optimal-control solver as a planner between the ends of each demonstration."""

from dataclasses import dataclass

import numpy as np

from ..control.newton import newton
from ..control.problem import Objective, Problem, Solution
from ..control.riccati import Riccati, inner
from ..control.solve import solve
from ..costs.features import Features, WeightedFeatures
from ..errors import SolveError
from ..systems.taylor import Expansion
from .cone import Cone
from .planner import Plans
from .roles import Roles

FAR = 1.0
"""The loss of a step is half of its most at this distance from the expert, in spreads of position."""

MOST_DEFECT = 1e-6
"""Any motion that obeys the dynamics to this share of the spread is a rival, optimal or not."""


def neutral_weights(features: Features, at: Expansion, effort: float = 0.1) -> np.ndarray:
    """Return equal weights on the scaled features, about the reference that lies nearest to the motions.

    Efforts weigh less: at par an arm would rather hang against its limits than hold itself up.
    """
    roles = Roles.of(features)
    weights = np.where(roles.effort, effort, roles.positive)
    if roles.linear.any():
        gradients = features.gradients(at).reshape(-1, features.size)
        weights[roles.linear] = -np.linalg.lstsq(gradients[:, roles.linear], gradients @ weights, rcond=1e-6)[
            0
        ]
    return weights


def posed(features: Features, weights: np.ndarray, at: Expansion, free_end: bool) -> Problem:
    return Problem.like(at, WeightedFeatures(features, weights, at.grid), at.points, free_end=free_end)


@dataclass(frozen=True, eq=False)
class LessLoss:
    """A cost less the loss T mean_k s_k / (s_k + FAR^2).

    s_k is the squared scaled distance from the expert's positions.
    The loss is at most T, so it cannot make the problem unbounded.
    """

    cost: Objective
    experts: np.ndarray
    shares: np.ndarray
    is_quadratic = False

    def __getitem__(self, motions: list[int]) -> "LessLoss":
        return LessLoss(self.cost[motions], self.experts[motions], self.shares[motions])

    def _gaps(self, at: Expansion) -> tuple[np.ndarray, np.ndarray]:
        gaps = (at.points - self.experts) / at.scales
        gaps[..., at.system.position_count :] = 0
        return gaps, np.sum(gaps**2, -1) + FAR**2

    def losses(self, at: Expansion) -> np.ndarray:
        return np.sum(self.shares * (1 - FAR**2 / self._gaps(at)[1]), 1)

    def value(self, expansion: Expansion) -> np.ndarray:
        return self.cost.value(expansion) - self.losses(expansion)

    def gradient(self, expansion: Expansion) -> np.ndarray:
        gaps, totals = self._gaps(expansion)
        return self.cost.gradient(expansion) - (2 * FAR**2 * self.shares / totals**2)[..., None] * gaps

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        gaps, totals = self._gaps(expansion)
        positions = np.diag(np.arange(gaps.shape[-1]) < expansion.system.position_count)
        bend = positions - 4 * gaps[..., None] * gaps[..., None, :] / totals[..., None, None]
        return (
            self.cost.hessian(expansion, costates)
            - (2 * FAR**2 * self.shares / totals**2)[..., None, None] * bend
        )


class MotionPlanner:
    """A `Planner` whose policies are `Solution`s. Features and losses are means over time.

    Each search starts at the demonstrations, so on nonlinear dynamics a plan is a local optimum.
    """

    def __init__(self, features: Features, demonstrations: Expansion, *, free_end: bool) -> None:
        self._features, self._at, self._free_end = features, demonstrations, free_end
        self._durations = demonstrations.grid.durations
        self.experts = features.totals(demonstrations) / self._durations[:, None]
        self.cone = Cone.of(features)
        # The loss bends by at most 2 / FAR^2. Weights on positions that outweigh it keep the search convex,
        # and as the scale of a cost is free they exclude hardly any.
        positions = {(name, name) for name in features.system.state_names[: features.system.position_count]}
        held = np.array([each.factors in positions and not each.terminal for each in features.members])
        self.apex = 2 / FAR**2 * held[features.owners]
        self.neutral = 4 * neutral_weights(features, demonstrations)
        if (linear := Roles.of(features).linear).any():
            misfit = self.curvature(self.neutral)[linear]
            self.neutral[linear] -= np.linalg.lstsq(misfit[:, linear], misfit @ self.neutral, rcond=1e-4)[0]
        self._last: Solution | None = None

    def plan(self, weights: np.ndarray, *, augmented: bool = False) -> Plans:
        at = self._at
        cost = WeightedFeatures(self._features, weights, at.grid)
        against = LessLoss(cost, at.points, at.grid.step)
        problem = Problem.like(at, against if augmented else cost, at.points, free_end=self._free_end)
        if augmented:
            # The slacks are a millionth of the cost, so a looser solve's defects would show in them.
            found = newton(problem, at, self._last, tolerance=1e-7, iterations=30)
            lower, upper = problem.room(found.points)
            usable = max(np.abs(found.expansion.defects).max(), lower.max(), -upper.min()) < 10 * MOST_DEFECT
        else:
            found = (newton if self._last else solve)(
                problem, at, self._last, tolerance=1e-6, iterations=12 if self._last else 40
            )
            usable = found.solved.all()
        if not usable:
            raise SolveError(
                "The planner found no motion near the demonstrations for these weights. Try the default "
                "method."
            )
        self._last = found
        totals = self._features.totals(found.expansion) / self._durations[:, None]
        return Plans(totals, against.losses(found.expansion) / self._durations, found)

    def curvature(self, weights: np.ndarray, plans: Plans | None = None) -> np.ndarray:
        """Return G' H^-1 G, of the features' gradients and the cost's Hessian along the dynamics."""
        at = self._at if plans is None else plans.policy.expansion
        problem = posed(self._features, weights, self._at, self._free_end)
        hessian, pinned = problem.objective.hessian(at, None), problem.lower == problem.upper
        sweep = Riccati(at.jacobian, hessian, pinned)
        if not sweep.convex.all():  # features that are not convex
            sweep = Riccati(
                at.jacobian, np.abs(hessian).max() * np.eye(pinned.shape[-1]) + 0 * hessian, pinned
            )
        gradients = self._features.gradients(at)
        result = -inner(gradients / self._durations[:, None, None, None], sweep.minimisers(gradients)) / len(
            pinned
        )
        values, vectors = np.linalg.eigh(result + result.T)
        return (vectors * np.maximum(values / 2, 0)) @ vectors.T
