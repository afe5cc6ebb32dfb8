"""Taylor expansions of the dynamics: along motions to second order, or about one point to any order."""

import math
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakValueDictionary

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..motions import Motion
from .integrators import Grid, advance, stage_matrix, stages
from .system import System

SOON = 0.03
"""Seconds."""

_OF_LINEAR_SYSTEMS: WeakValueDictionary[tuple[int, int, bytes], "Expansion"] = WeakValueDictionary()


class Expansion:
    """The step F of D motions, expanded about each of their N steps. Each order is computed on first use.

    Deviations are scaled: d = (z - z_k) / scales, and F's value is divided by the states' scales.

        F(z_k + scales d) - x_(k+1)  ~  defects + jacobian d + d' hessians d / 2

    Attributes:
        points: z_k = (x_k, u_k), shape (D, N + 1, n_z); the control of the last one means nothing.
        stage_points, stage_rates: the integrator's z_i and k_i, shape (D, N, S, ...).
    """

    def __init__(self, system: System, grid: Grid, points: np.ndarray, scales: np.ndarray) -> None:
        self.system, self.grid, self.points, self.scales = system, grid, points, scales
        self._size = size = system.state_size
        self._stage_times = grid.durations[:, None, None] * grid.stage_phases
        mean_rates = np.diff(points[..., :size], axis=1) / grid.step[..., None]
        self.stage_points, self.stage_rates = stages(
            system, grid.tableau, points[:, :-1], grid.times[:, :-1], grid.step, mean_rates
        )
        change = grid.step[..., None] * (grid.tableau.weights @ self.stage_rates)
        self.defects = (points[:, :-1, :size] + change - points[:, 1:, :size]) / scales[:size]

    def forget(self) -> None:
        """Free the derivatives, which take far more memory than the motions. They come back on use."""
        for name in ("stage_jacobians", "_first_order", "jacobian"):
            vars(self).pop(name, None)

    def motion(self, index: int) -> Motion:
        points = self.points[index]
        return Motion(
            self.grid.times[index].copy(), points[:, : self._size].copy(), points[:-1, self._size :].copy()
        )

    @cached_property
    def cubics(self) -> np.ndarray:
        """C, shape (D, N, 4, n_x): inside step k the integrator has x = sum_p C[k, p] share^p."""
        rises = self.grid.step[..., None, None] * (self.grid.tableau.dense @ self.stage_rates)
        return np.concatenate([self.points[:, :-1, None, : self._size], rises], 2)

    @cached_property
    def _twin(self) -> "Expansion | None":
        """An earlier expansion with the same derivatives, as those of linear dynamics on one grid are."""
        if not self.system.is_linear:
            return None
        first = _OF_LINEAR_SYSTEMS.setdefault((id(self.system), id(self.grid), self.scales.tobytes()), self)
        return None if first is self else first

    @cached_property
    def stage_jacobians(self) -> np.ndarray:
        """df/dz at the stages, unscaled."""
        if self._twin:
            return self._twin.stage_jacobians
        parts = (each[:, self.distinct] for each in (self.stage_points, self._stage_times, self.stage_rates))
        return self._for_all(self.system.linearize(*parts)[1])

    @cached_property
    def distinct(self) -> slice:
        """The steps whose derivatives differ: under linear dynamics that know no time, only the first."""
        return slice(
            1 if self.system.is_linear and not ca.depends_on(self.system.rate, self.system.t) else None
        )

    def _for_all(self, values: np.ndarray) -> np.ndarray:
        """Return a view with a row for every step, given those of the `distinct` ones."""
        shape = (*self.stage_points.shape[:2], *values.shape[2:])
        return values if values.shape == shape else np.broadcast_to(values, shape)

    @cached_property
    def _first_order(self) -> tuple[np.ndarray, np.ndarray]:
        if self._twin:
            return self._twin._first_order
        tableau, step, slopes = (
            self.grid.tableau,
            self.grid.step[..., None, None],
            self.stage_jacobians[:, self.distinct],
        )
        rates = slopes * self.scales
        tangents = np.zeros((*slopes.shape[:3], len(self.scales), len(self.scales)))
        tangents[...] = np.diag(self.scales)
        if not tableau.explicit:
            stacked = rates.reshape(*rates.shape[:2], -1, rates.shape[-1])
            rates = np.linalg.solve(stage_matrix(tableau, self.grid.step, slopes), stacked).reshape(
                rates.shape
            )
        for stage, row in enumerate(tableau.matrix):
            for other in np.flatnonzero(row):
                tangents[:, :, stage, : self._size] += step * row[other] * rates[:, :, other]
            if tableau.explicit and stage:
                rates[:, :, stage] = slopes[:, :, stage] @ tangents[:, :, stage]
        return tangents, rates

    @property
    def stage_tangents(self) -> np.ndarray:
        """dz_i/dd, shape (D, N, S, n_z, n_z)."""
        return self._for_all(self._first_order[0])

    def state_tangents(self, weights: np.ndarray) -> np.ndarray:
        """Return the derivative in d of h sum_i weights[p, i] k_i / scales, shape (D, N, p, n_x, n_z)."""
        rates = self._first_order[1]
        mixed = (weights @ rates.reshape(*rates.shape[:3], -1)).reshape(
            *rates.shape[:2], -1, *rates.shape[3:]
        )
        mixed *= self.grid.step[..., None, None, None] / self.scales[: self._size, None]
        return self._for_all(mixed)

    def state_gradient(self, weights: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """Return sum_p forces_p . `state_tangents`_p, for forces (D, N, p, n_x), without forming those."""
        on_stages = weights.T @ forces * self.grid.step[..., None, None] / self.scales[: self._size]
        return np.vecmat(on_stages, self._first_order[1]).sum(2)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """(A_k, B_k), shape (D, N, n_x, n_z)."""
        if self._twin:
            return self._twin.jacobian
        return (
            np.eye(self._size, len(self.scales))
            + self.state_tangents(self.grid.tableau.weights[None])[:, :, 0]
        )

    def _stage_adjoints(self, direct: np.ndarray) -> np.ndarray:
        """Solve m_j = direct_j + h sum_i A_ij (df/dx)_i' m_i, for columns of shape (D, N, S, n_x, R)."""
        tableau, slopes = self.grid.tableau, self.stage_jacobians
        if not tableau.explicit:
            stacked = direct.reshape(*direct.shape[:2], -1, direct.shape[-1])
            return np.linalg.solve(stage_matrix(tableau, self.grid.step, slopes).mT, stacked).reshape(
                direct.shape
            )
        adjoints = direct.copy()
        for stage, other in reversed(np.argwhere(tableau.matrix)):
            passed = slopes[:, :, stage, :, : self._size].mT @ adjoints[:, :, stage]
            adjoints[:, :, other] += self.grid.step[..., None, None] * tableau.matrix[stage, other] * passed
        return adjoints

    def stage_curvature(self, costates: np.ndarray, stage_gradients: np.ndarray) -> np.ndarray:
        """Return C: the Hessian of costates . F + sum_i stage_gradients_i . z_i is `pull_back(C)`."""
        direct = self.grid.stage_weights[..., None] * (costates / self.scales[: self._size])[:, :, None]
        direct += self.grid.step[..., None, None] * (
            self.grid.tableau.matrix.T @ stage_gradients[..., : self._size]
        )
        adjoints = self._stage_adjoints(direct[..., None])[..., 0]
        return self.system.curvature(
            self.stage_points, self._stage_times, self.stage_rates, self.stage_jacobians, adjoints
        )

    def pull_back(
        self, stage_hessians: np.ndarray, coordinates: slice | np.ndarray = slice(None)
    ) -> np.ndarray:
        """Return sum_i (dz_i/dd)' C_i (dz_i/dd), shape (D, N, n_z, n_z), for C_i over some coordinates."""
        tangents = self.stage_tangents[:, :, :, coordinates]
        shape = (*tangents.shape[:2], -1, tangents.shape[-1])
        return tangents.reshape(shape).mT @ (stage_hessians @ tangents).reshape(shape)

    @cached_property
    def hessians(self) -> np.ndarray:
        """The Hessian of each entry of F, shape (D, N, n_x, n_z, n_z)."""
        result = np.zeros((*self.jacobian.shape, len(self.scales)))
        if self.system.is_linear:
            return result
        direct = self.grid.stage_weights[..., None, None] * np.diag(1 / self.scales[: self._size])
        adjoints = self._stage_adjoints(np.broadcast_to(direct, (*self.stage_rates.shape, self._size)))
        # A few hundred steps at a time, as each holds S n_x matrices on the way.
        flat = [
            part.reshape(-1, *part.shape[2:])
            for part in (
                self.stage_points,
                self._stage_times,
                self.stage_rates,
                self.stage_jacobians,
                self.stage_tangents,
                adjoints,
                result,
            )
        ]
        for first in range(0, len(flat[0]), 128):
            *at, tangents, mixing, out = (part[first : first + 128] for part in flat)
            inner = tangents[:, :, None].mT @ self.system.hessians(*at) @ tangents[:, :, None]
            mixed = mixing.reshape(len(out), -1, self._size).mT @ inner.reshape(len(out), -1, out[0, 0].size)
            out[...] = mixed.reshape(out.shape)
        return result

    @cached_property
    def integration_errors(self) -> np.ndarray:
        """How far each step lands from the same step taken in halves, scaled; shape (D, N, n_x)."""
        grid = self.grid
        with np.errstate(all="ignore"):
            finer = advance(self.system, grid.tableau, self.points[:, :-1], grid.times[:, :-1], grid.step, 2)
        return (finer - self.points[:, 1:, : self._size]) / self.scales[: self._size] - self.defects

    @property
    def lasting_errors(self) -> np.ndarray:
        """The sizes of those errors; under stiff friction, of what is left `SOON` after.

        A light joint breaks away in far less than a step, and its speed is then off at any length of step.
        Friction soon wipes that out, and what counts is how far the joint has moved by then.
        """
        errors = left = self.integration_errors
        if not self.system.sticks or self.grid.tableau.explicit:
            return np.abs(errors)
        steps, count = self.grid.steps, self.system.position_count
        for later in range(1, min(round(SOON / self.grid.step.max()), steps // 10) + 1):
            following = np.minimum(np.arange(steps) + later, steps - 1)
            left = np.matvec(self.jacobian[:, following, :, : self._size], left)
        both = np.abs([errors, left])
        return np.concatenate([both.max(0)[..., :count], both.min(0)[..., count:]], -1)


@dataclass(frozen=True, eq=False)
class PolynomialDynamics:
    """f(z, t) ~ sum_m coefficients[m] prod_i ((z, t) - centre)_i ^ exponents[m, i]."""

    centre: np.ndarray  # (n_z + 1,)
    exponents: np.ndarray  # (M, n_z + 1)
    coefficients: np.ndarray  # (M, n_x)

    def __call__(self, point: np.ndarray, time: float = 0.0) -> np.ndarray:
        return np.prod((np.append(point, time) - self.centre) ** self.exponents, axis=1) @ self.coefficients


def expand_about(system: System, point: ArrayLike, order: int, time: float = 0.0) -> PolynomialDynamics:
    """Expand f about the point z = (x, u) and a time, keeping all nonzero terms up to a total degree."""
    variables, centre = ca.vertcat(system.z, system.t), np.append(np.asarray(point, float), time)
    # Each derivative is named by the sorted indices of its variables, so that it is taken once.
    level: dict[tuple[int, ...], ca.SX] = {(): system.rate}
    derivatives = dict(level)
    for _ in range(order):
        level = {
            (*indices, index): derivative
            for indices, value in level.items()
            for index in range(max(indices, default=0), len(centre))
            if not (derivative := ca.jacobian(value, variables[index])).is_zero()
        }
        derivatives |= level
    values = ca.Function("derivatives", [variables], [ca.horzcat(*derivatives.values())])(centre).full().T
    exponents = np.array(
        [np.bincount(np.array(indices, int), minlength=len(centre)) for indices in derivatives]
    )
    factorials = np.array([math.prod(map(math.factorial, row)) for row in exponents])
    return PolynomialDynamics(centre, exponents, values / factorials[:, None])
