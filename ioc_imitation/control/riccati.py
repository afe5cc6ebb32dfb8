"""The Riccati sweep: linear-quadratic control of D motions at once.

Over deviations d_k = (dx_k, du_k), k = 0..N, it solves

    minimise sum_k d_k' H_k d_k / 2 + g_k' d_k    such that    dx_(k+1) = F_k d_k + e_k.

Row N holds the terminal cost, whose control part is ignored. A pinned entry of d is held by a stiff
penalty, whose error the multipliers of `bounds.solve_bounded` take out.
"""

from functools import cached_property

import numpy as np

PENALTY = 1e8
"""A pin's stiffness over the cost's own. Stiffer would lose more digits in the sweep than it gains."""


class Riccati:
    """The backward sweep of the Hessians, after which each right-hand side is two cheap passes.

    Args:
        jacobians: F_k = (A_k, B_k), shape (D, N, n_x, n_z).
        hessians: H_k, shape (D, N + 1, n_z, n_z).
        pinned: which entries of d are held, shape (D, N + 1, n_z).

    Attributes:
        convex: for each motion, whether the problem has a strict minimum. Nothing else holds if not.
        values: the Hessian P_k of the value function, shape (D, N + 1, n_x, n_x).
        gains: K_k, with du_k = K_k dx_k + feedforward, shape (D, N, n_u, n_x).
    """

    def __init__(self, jacobians: np.ndarray, hessians: np.ndarray, pinned: np.ndarray) -> None:
        count, steps, size, width = jacobians.shape
        self.jacobians, self.pinned = jacobians, pinned
        stiffness = np.abs(np.einsum("dkii->dki", hessians)).sum(1).mean(1)
        self.penalty = PENALTY * np.maximum(stiffness, 1e-100)[:, None, None]
        # Step-major copies keep each step's matrices together.
        slopes, stage = np.ascontiguousarray(jacobians.swapaxes(0, 1)), hessians.swapaxes(0, 1).copy()
        np.einsum("kdii->dki", stage)[...] += self.penalty * pinned
        values = np.empty((steps + 1, count, size, size))
        policy = np.zeros((steps + 1, count, width, size))  # (I, K)
        policy[:, :, :size] = np.eye(size)
        values[-1] = stage[-1, :, :size, :size]
        with np.errstate(all="ignore"):
            for step in reversed(range(steps)):
                slope, total, closed = slopes[step], stage[step], policy[step]
                total += slope.mT @ values[step + 1] @ slope
                closed[:, size:] = -_solve(total[:, size:, size:], total[:, size:, :size])
                # P = (I, K)' Q (I, K) errs only to second order in K.
                value = closed.mT @ total @ closed
                np.add(value, value.mT, out=values[step])
                values[step] /= 2
        self._policy, self._slopes, self._values = policy, slopes, values
        self._control_hessians = stage[:-1, :, size:, size:]
        self.values, self.gains = values.swapaxes(0, 1), policy[:-1, :, size:].swapaxes(0, 1)
        self.convex = _positive(self._control_hessians) & _positive(values[:1])

    def solve(
        self, gradients: np.ndarray, defects: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimiser d, shape (D, N + 1, n_z, R), and the costates, shape (D, N + 1, n_x, R).

        Args:
            gradients: g for R problems, shape (D, N + 1, n_z, R).
            defects: e, shape (D, N, n_x, R); zero by default.
        """
        size, result = self._slopes.shape[2], self._backward(gradients, defects)
        costates = result[:, :, :size].copy()
        self._forward(result, defects)
        return result, costates + self.values @ result[:, :, :size]

    def minimisers(self, gradients: np.ndarray, defects: np.ndarray | None = None) -> np.ndarray:
        """Do as `solve` does, without the costates."""
        return self._forward(self._backward(gradients, defects), defects)

    @cached_property
    def _passes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return G_k = ((I, K)'; (0, I)), G_k F_k', and (I, K)_(k+1) F_k, step-major."""
        size, policy = self._slopes.shape[2], self._policy
        gather = np.zeros((*policy.shape[:3], policy.shape[2]))
        gather[:, :, :size] = policy.mT
        gather[:-1, :, size:, size:] = np.eye(policy.shape[2] - size)
        return gather, gather[:-1] @ self._slopes.mT, policy[1:] @ self._slopes

    def _backward(self, gradients: np.ndarray, defects: np.ndarray | None) -> np.ndarray:
        """Return the value's slope p and the feedforward f: (p, -Q_uu f) = G (g + F' (p + P e)_(k+1))."""
        (gather, back, _), size = self._passes, self._slopes.shape[2]
        result = np.matmul(gather.swapaxes(0, 1), gradients, order="C")
        rows = result.swapaxes(0, 1)
        if defects is not None:
            rows[:-1] += back @ (self._values[1:] @ defects.swapaxes(0, 1))
        for row, matrix, later in zip(rows[-2::-1], back[::-1], rows[:0:-1, :, :size], strict=True):
            row += matrix @ later
        # A pin makes Q_uu so ill-conditioned that multiplying by its inverse would lose the answer.
        rows[:-1, :, size:] = -_solve(self._control_hessians, rows[:-1, :, size:])
        return result

    def _forward(self, result: np.ndarray, defects: np.ndarray | None) -> np.ndarray:
        """Turn (p, f) in place into d_(k+1) = (I, K)_(k+1) (F_k d_k + e_k) + (0, f_(k+1))."""
        size, rows = self._slopes.shape[2], result.swapaxes(0, 1)
        first = -_solve(self._values[0], rows[0, :, :size])
        rows[:, :, :size] = 0.0
        rows[0] += self._policy[0] @ first
        if defects is not None:
            rows[1:] += self._policy[1:] @ defects.swapaxes(0, 1)
        for row, matrix, earlier in zip(rows[1:], self._passes[2], rows[:-1], strict=True):
            row += matrix @ earlier
        return result

    def covariances(self) -> np.ndarray:
        """Return S_k, shape (D, N + 1, n_x, n_x): a detour through dx_k costs dx_k' S_k^-1 dx_k / 2.

        S_k^-1 is the Hessian of v_k + rv_k, and S_(k+1) = (A + B K) S_k (A + B K)' + B Q_uu^-1 B'.
        """
        inputs = self._slopes[..., self._slopes.shape[2] :]
        result = np.empty_like(self._values)
        result[0] = np.linalg.inv(self._values[0])
        result[1:] = inputs @ _solve(self._control_hessians, inputs.mT)
        for step, loop in enumerate(self._slopes @ self._policy[:-1]):
            result[step + 1] += loop @ result[step] @ loop.mT
        return result.swapaxes(0, 1)


def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the inner products of two sets of columns, summing over all axes but the last of each."""
    return left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])


def _solve(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if matrices.shape[-1] == 1:
        return columns / matrices
    try:
        return np.linalg.solve(matrices, columns)
    except np.linalg.LinAlgError:
        return np.full((*matrices.shape[:-1], columns.shape[-1]), np.nan)


def _positive(matrices: np.ndarray) -> np.ndarray:
    """Tell for each motion whether all of its matrices, shape (K, D, n, n), are positive definite."""
    verdicts = np.isfinite(matrices).all((0, 2, 3))
    for motion in np.flatnonzero(verdicts):
        try:
            np.linalg.cholesky(matrices[:, motion])
        except np.linalg.LinAlgError:
            verdicts[motion] = False
    return verdicts
