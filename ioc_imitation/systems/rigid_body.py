"""Derivatives of the forward dynamics, taken through the far cheaper inverse dynamics.

The acceleration a(z) solves tau(q, v, a) = B u. With y = (q, v, a), the implicit function theorem gives

    da/dz = M^-1 (-dtau/dq, -dtau/dv, B),        Hess (m . a) = -(dy/dz)' Hess (M^-1 m . tau) (dy/dz).
"""

from functools import cached_property

import casadi as ca
import numpy as np

from .batched import Batched


class RigidBodyDerivatives:
    """The methods of `System` of the same names, for a robot driven by efforts."""

    def __init__(
        self, inverse_dynamics: ca.Function, mass_and_bias: ca.Function, selection: np.ndarray
    ) -> None:
        self._count, self._selection = len(selection), selection
        self._y = ca.SX.sym("y", 3 * self._count)
        self._x = self._y[: 2 * self._count]
        q, v, a = ca.vertsplit(self._y, self._count)
        self._torques = inverse_dynamics(q, v, a)
        self._mass, self._bias = mass_and_bias(q, v)

    @cached_property
    def _factors(self) -> tuple[ca.SX, ca.SX, list[int]]:
        return ca.ldl(self._mass, False)

    @cached_property
    def _forward(self) -> Batched:
        u = ca.SX.sym("u", self._selection.shape[1])
        acceleration = ca.ldl_solve(ca.SX(self._selection) @ u - self._bias, *self._factors)
        return Batched([ca.vertcat(self._x, u)], [ca.vertcat(self._x[self._count :], acceleration)])

    @cached_property
    def _inverse_mass(self) -> Batched:
        inverse = ca.ldl_solve(ca.densify(ca.SX.eye(self._count)), *self._factors)
        return Batched([self._y[: self._count]], [inverse], [0])

    @cached_property
    def _slopes(self) -> Batched:
        return Batched([self._y], [ca.jacobian(self._torques, self._x)], [0])

    @cached_property
    def _weighted_hessian(self) -> Batched:
        weights = ca.SX.sym("weights", self._count)
        # Curvature steers the steps, and the exact gradient decides where they end.
        hessian = ca.hessian(ca.dot(weights, self._torques), self._y)[0]
        return Batched([self._y, weights], [hessian], [0], np.float32)

    def rates(self, points: np.ndarray) -> np.ndarray:
        return self._forward(points)[0]

    def linearize(self, points: np.ndarray, rates: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        count, rates = self._count, self.rates(points) if rates is None else rates
        inverse = self._inverse_mass(points[..., :count])[0]
        jacobians = np.zeros((*rates.shape, points.shape[-1]))
        jacobians[..., :count, count : 2 * count] = np.eye(count)
        jacobians[..., count:, : 2 * count] = -inverse @ self._slopes(self._extended(points, rates))[0]
        jacobians[..., count:, 2 * count :] = inverse @ self._selection
        return rates, jacobians

    def _extended(self, points: np.ndarray, rates: np.ndarray) -> np.ndarray:
        return np.concatenate([points[..., : self._count], rates], -1)

    def _tangent(self, jacobians: np.ndarray) -> np.ndarray:
        """Return dy/dz."""
        positions = np.broadcast_to(
            np.eye(self._count, jacobians.shape[-1]), jacobians[..., : self._count, :].shape
        )
        return np.concatenate([positions, jacobians], -2)

    def _inverse_from(self, points: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
        """Return M^-1, which is da/du if all joints are driven."""
        inverse = jacobians[..., self._count :, 2 * self._count :]
        return (
            inverse if inverse.shape[-1] == self._count else self._inverse_mass(points[..., : self._count])[0]
        )

    def curvature(
        self, points: np.ndarray, rates: np.ndarray, jacobians: np.ndarray, adjoints: np.ndarray
    ) -> np.ndarray:
        weights = -np.matvec(self._inverse_from(points, jacobians), adjoints[..., self._count :])
        tangent = self._tangent(jacobians)
        return tangent.mT @ self._weighted_hessian(self._extended(points, rates), weights)[0] @ tangent

    def hessians(self, points: np.ndarray, rates: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
        count, size = self._count, points.shape[-1]
        inverse = self._inverse_from(points, jacobians)
        extended = np.broadcast_to(
            self._extended(points, rates)[..., None, :], (*inverse.shape[:-1], 3 * count)
        )
        tangent = self._tangent(jacobians)[..., None, :, :]
        result = np.zeros((*rates.shape, size, size))
        result[..., count:, :, :] = tangent.mT @ self._weighted_hessian(extended, -inverse)[0] @ tangent
        return result
