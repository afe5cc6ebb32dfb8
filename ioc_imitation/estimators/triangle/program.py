"""The strict triangle program, expanded to second order about each step of the demonstrations.

    minimise   mean of eps + lambda regulariser(w),    eps = J(demonstration) - v_0(x*_0)
    such that  c_k + v_(k+1)(F) - v_k >= 0,  c_k - rv_(k+1)(F) + rv_k >= 0      (17b), (17f)
               v_k + rv_k >= v_0(x*_0)                                          (17k)
               Hessian of (v_k + rv_k) >= 2 I                                   (strictness)

With g(w) and H(w) the gradient and the Hessian of J over motions that obey the dynamics, the best v and
rv are Riccati sweeps and eps = g' H^-1 g / 2. Strictness then gives, in scaled states,

    max_k |x_k(optimum) - x*_k|^2 <= eps.
"""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...control.bounds import BoundedStep, solve_bounded
from ...control.problem import Problem
from ...control.riccati import Riccati, inner
from ...costs import Features
from ...costs.features import WeightedFeatures
from ...systems.taylor import Expansion
from ..roles import Roles

NEAR_BOUND = 0.1
"""A bound gets multipliers at the steps where a demonstration comes this near it, in scaled units.
Leaving the others out can only raise eps."""


@dataclass(frozen=True, eq=False)
class Certificate:
    """The best value functions for some weights.

    Attributes:
        eps: each demonstration's excess cost over the optimum, shape (D,).
        optimum: the step from the demonstrations to the optimum within the bounds.
        sweep: the sweep with only the ends pinned, from which `covariances` come.
        widths: the largest eigenvalue of each covariance; strictness asks for at most 1/2.
    """

    eps: np.ndarray
    optimum: BoundedStep
    sweep: Riccati
    covariances: np.ndarray
    widths: np.ndarray

    @property
    def strictness(self) -> float:
        """The factor by which the weights could shrink and still be strict."""
        return float(0.5 / self.widths.max())

    def bounds(self, scales: np.ndarray) -> np.ndarray:
        """Bound max_k |x_k(optimum) - x*_k| for each demonstration, whatever the weights' scale.

        The norm is over the leading states, each multiplied by its entry of `scales`.
        """
        leading = self.covariances[..., : len(scales), : len(scales)] * np.outer(scales, scales)
        return np.sqrt(2 * np.linalg.eigvalsh(leading)[..., -1].max(1) * self.eps)


@dataclass(frozen=True, eq=False)
class TriangleResult:
    """Strict weights, their mean eps, and the value of the objective at `strength` (lambda).

    `stray` is the scaled RMS distance in position from the demonstrations to the optimum, to second order.
    """

    weights: np.ndarray
    eps: float
    objective: float
    strength: float
    iterations: int
    stray: float


class Program:
    """The data of the program. All derivatives are in scaled deviations and linear in the weights.

    Attributes:
        gradients: of the step costs c_k, shape (D, N + 1, n_z, P).
        hessians: of the step costs, for the `curved` weights, shape (D, C, N + 1, n_z, n_z).
        curvature: the Hessian of F, shape (D, N, n_x, n_z, n_z); None for first-order dynamics.
        room: the nearby bounds on the deviations, equal to zero at pinned ends.
        touching: where a demonstration is on a bound or pinned.
        rivals: rows r, each asking r . w >= 1: that another motion cost more than a demonstration.
    """

    def __init__(
        self, features: Features, expansion: Expansion, *, free_end: bool, weights: np.ndarray | None = None
    ) -> None:
        """With `weights`, the program has their sum as its one feature, which is far cheaper to certify."""
        system, ends = expansion.system, expansion.points[:, [0, -1], : expansion.system.state_size]
        self.features, self.expansion, self.free_end = features, expansion, free_end
        self.jacobians = expansion.jacobian
        limits = Problem.limits(system, expansion.grid, ends[:, 0], None if free_end else ends[:, 1])
        lower, upper = ((bound - expansion.points) / expansion.scales for bound in limits)
        below, above = (np.where(room < NEAR_BOUND, np.maximum(room, 0), np.inf) for room in (-lower, upper))
        self.room = (-below, above)
        self.pinned, self.touching = limits[0] == limits[1], np.minimum(below, above) < 1e-4
        self.rivals = np.zeros((0, features.size))
        self._multipliers = np.zeros(lower.shape)
        if weights is None:
            self.gradients, self.hessians = features.gradients(expansion), features.hessians(expansion)
            self.curved, self.curvature = features.curved, None if system.is_linear else expansion.hessians
        else:
            total = WeightedFeatures(features, weights, expansion.grid)
            self.gradients, self.curved, self.curvature = (
                total.gradient(expansion)[..., None],
                np.arange(1),
                None,
            )
            self.hessians = total.hessian(expansion, self.plain[1][..., 0])[:, None]

    def with_curvature(self, factor: float) -> "Program":
        """Return it with the dynamics' curvature multiplied: by 0 for first order, by more for a margin."""
        result = copy.copy(self)
        result.plain = (self.plain[0], factor * self.plain[1])
        result.curvature = self.curvature if factor else None
        return result

    @cached_property
    def proximity(self) -> np.ndarray:
        """The Hessian of the mean square distance to the demonstrations, times their duration."""
        _, nodes, size = self.expansion.points.shape
        return np.tile(self.expansion.grid.step[..., None, None] * np.eye(size), (1, nodes, 1, 1))

    @cached_property
    def plain(self) -> tuple[np.ndarray, np.ndarray]:
        """Return g' H^-1 g for H = `proximity`, shape (P, P), and the costates that go with each weight.

        These least-squares costates stand in for grad v in the curvature term. They are exact when a
        demonstration is optimal, and they keep H linear in w.
        """
        steps, costates = Riccati(self.jacobians, self.proximity, self.touching).solve(self.gradients)
        return -inner(self.gradients, steps), np.ascontiguousarray(costates[:, 1:])

    def completion(self, roles: Roles) -> np.ndarray:
        """Return the matrix that sets the linear weights so as best to make the demonstrations stationary.

        With passive joints many references do. The one is taken whose costates add the least curvature,
        and whose ends are flattest.
        """
        (misfit, costates), linear, result = self.plain, roles.linear, np.diag(1.0 * ~roles.linear)
        if linear.any():
            sizes = np.eye(len(misfit)) + 1e4 * roles.kinks.T @ roles.kinks
            if self.curvature is not None:
                flat = self.curvature.reshape(*self.curvature.shape[:3], -1)
                bending = inner(costates, flat @ flat.mT @ costates)
                sizes = sizes + 1e8 * bending / (bending.diagonal()[linear].mean() + 1e-300)
            misfit = misfit + 1e-10 * misfit.diagonal()[linear].mean() * sizes
            result[linear] = -np.linalg.solve(misfit[np.ix_(linear, linear)], misfit[linear] @ result)
        return result

    def beats_rivals(self, weights: np.ndarray) -> bool:
        return bool((self.rivals @ weights > 0).all())

    def admits(self, weights: np.ndarray) -> bool:
        """Tell whether some multiple of these weights meets the constraints."""
        return self.beats_rivals(weights) and self.convex(weights)

    def convex(self, weights: np.ndarray) -> bool:
        return bool(Riccati(self.jacobians, self.hessian(weights), self.pinned).convex.all())

    def hessian(self, weights: np.ndarray) -> np.ndarray:
        """Return H(w) by steps, shape (D, N + 1, n_z, n_z)."""
        count, _, *shape = self.hessians.shape
        total = (weights[self.curved] @ self.hessians.reshape(count, len(self.curved), -1)).reshape(
            count, *shape
        )
        if self.curvature is not None:
            flat = self.curvature.reshape(*self.curvature.shape[:3], -1)
            total[:, :-1] += np.vecmat(self.plain[1] @ weights, flat).reshape(total[:, :-1].shape)
        return total

    def products(self, steps: np.ndarray) -> np.ndarray:
        """Return H_i d for each weight i and deviations d, shape (D, N + 1, n_z, P)."""
        result = np.zeros(self.gradients.shape)
        result[..., self.curved] = np.matvec(self.hessians, steps[:, None]).transpose(0, 2, 3, 1)
        if self.curvature is not None:
            result[:, :-1] += np.matvec(self.curvature, steps[:, :-1, None]).mT @ self.plain[1]
        return result

    def detour_costs(self, demonstration: int, detours: np.ndarray) -> np.ndarray:
        """Return d' H_i d / 2, shape (R, P), for R detours of shape (R, N + 1, n_z)."""
        squares = (detours[..., None] * detours[..., None, :]).reshape(*detours.shape[:2], -1)
        result = np.zeros((len(detours), self.features.size))
        result[:, self.curved] = (
            squares.reshape(len(detours), -1) @ self.hessians[demonstration].reshape(len(self.curved), -1).T
        )
        if self.curvature is not None:
            flat = self.curvature[demonstration].reshape(*self.curvature.shape[1:3], -1)
            result += inner(flat @ squares[:, :-1].transpose(1, 2, 0), self.plain[1][demonstration])
        return result / 2

    def certify(self, weights: np.ndarray, proximal: float = 0.0) -> Certificate | None:
        """Return the best value functions, or None if the demonstrations are no strict minima."""
        hessian = self.hessian(weights) + proximal * self.proximity if proximal else self.hessian(weights)
        sweep = Riccati(self.jacobians, hessian, self.pinned)
        if not sweep.convex.all():
            return None
        gradient = self.gradients @ weights
        found = solve_bounded(self.jacobians, hessian, gradient, None, self.room, self._multipliers, sweep)
        if not found.sweep.convex.all():
            return None
        self._multipliers = found.multipliers * ~self.pinned
        # By duality eps = d' H d / 2 + multipliers . slack, which does not cancel as g . d would.
        step = found.step
        eps = np.sum(
            step * (np.matvec(hessian, step) / 2 + self._multipliers + found.multipliers * self.pinned / 2),
            (1, 2),
        )
        covariances = sweep.covariances()
        return Certificate(
            np.maximum(eps, 0), found, sweep, covariances, np.linalg.eigvalsh(covariances)[..., -1]
        )

    def stray(self, certificate: Certificate) -> float:
        return float(
            np.sqrt(np.mean(certificate.optimum.step[..., : self.expansion.system.position_count] ** 2))
        )

    def add_rival(self, demonstration: int, rival: Expansion) -> None:
        """Ask that a motion between the same ends cost more than a demonstration, by its squared distance."""
        size, own = rival.system.state_size, self.expansion
        distance = np.sum(
            ((rival.points[0] - own.points[demonstration]) / own.scales)[:, :size] ** 2, 1
        ).max()
        excess = self.features.totals(rival)[0] - self.features.totals(own)[demonstration]
        self.rivals = np.vstack([self.rivals, excess / distance])
