"""Finite-horizon linear-quadratic control by dynamic programming.

    minimise   sum_(k < N) (x' Q_k x + u' R_k u) / 2 + q_k' x + r_k' u  +  x_N' Q_N x_N / 2 + q_N' x_N
    such that  x_(k+1) = A_k x_k + B_k u_k + c_k.

With the cost to go x' P x / 2 + p' x of step k + 1, the best control solves

    (R_k + B_k' P B_k) u + r_k + B_k' P (A_k x + c_k) + B_k' p = 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, SolveError
from .riccati import Riccati


@dataclass(frozen=True, eq=False)
class Regulator:
    """The optimal policy u_k = gains[k] x + offsets[k].

    Attributes:
        values, slopes: P_k and p_k of the cost to go, for k = 0..N.
        dynamics: (A_k, B_k, c_k) side by side, shape (N, n_x, n_x + n_u + 1).
    """

    gains: np.ndarray
    offsets: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    dynamics: np.ndarray

    def rollout(self, start: ArrayLike, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the optimal states and controls, from a state at step `first` to the end."""
        states, controls = [np.asarray(start, float)], []
        for gain, offset, step in list(zip(self.gains, self.offsets, self.dynamics, strict=True))[first:]:
            controls.append(gain @ states[-1] + offset)
            states.append(step @ np.concatenate([states[-1], controls[-1], [1.0]]))
        return np.array(states), np.array(controls)


def shaped(name: str, given: ArrayLike | None, *shape: int) -> np.ndarray:
    """Return an array of this shape. Its leading axes may be left out, and None means zero."""
    array = np.zeros(shape) if given is None else np.asarray(given, float)
    if array.shape not in (shape, shape[1:]) or not np.isfinite(array).all():
        raise InputError(f"{name} has shape {array.shape}. Give finite numbers of shape {shape[1:]}.")
    return np.broadcast_to(array, shape)


def step_matrices(A: ArrayLike, B: ArrayLike, steps: int) -> np.ndarray:
    """Return (A_k, B_k) side by side, shape (N, n_x, n_x + n_u)."""
    if np.ndim(B) < 2 or steps < 1:
        raise InputError("Give one step or more, and B as a matrix with a column for each control.")
    size, controls = np.shape(B)[-2:]
    return np.concatenate([shaped("A", A, steps, size, size), shaped("B", B, steps, size, controls)], -1)


def lqr(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    steps: int,
    *,
    q: ArrayLike | None = None,
    r: ArrayLike | None = None,
    c: ArrayLike | None = None,
    final_Q: ArrayLike | None = None,
    final_q: ArrayLike | None = None,
) -> Regulator:
    """Solve the problem above. Each running term is one array for all steps, or a stack of N.

    Raises:
        SolveError: if the cost has no minimum.
    """
    jacobians = step_matrices(A, B, steps)
    size, width = jacobians.shape[1:]
    hessians, gradients = np.zeros((steps + 1, width, width)), np.zeros((steps + 1, width))
    hessians[:-1, :size, :size] = shaped("Q", Q, steps, size, size)
    hessians[:-1, size:, size:] = shaped("R", R, steps, width - size, width - size)
    hessians[-1:, :size, :size] = shaped("final_Q", final_Q, 1, size, size)
    gradients[:-1] = np.hstack([shaped("q", q, steps, size), shaped("r", r, steps, width - size)])
    gradients[-1:, :size] = shaped("final_q", final_q, 1, size)
    hessians, drift = (hessians + hessians.mT) / 2, shaped("c", c, steps, size)
    # The sweep also chooses x_0. Holding it changes no policy, which can be read off any one optimum.
    pinned = np.zeros((1, steps + 1, width), bool)
    pinned[0, 0, :size] = True
    sweep = Riccati(jacobians[None], hessians[None], pinned)
    if not sweep.convex[0]:
        raise SolveError("The cost has no minimum. Make R positive definite, and Q positive semidefinite.")
    points, costates = (
        part[0, ..., 0] for part in sweep.solve(gradients[None, ..., None], drift[None, ..., None])
    )
    states, gains, values = points[:, :size], sweep.gains[0], sweep.values[0].copy()
    offsets, slopes = points[:-1, size:] - np.matvec(gains, states[:-1]), costates - np.matvec(values, states)
    # P_0 = Q_0 + A' P_1 (A + B K), free of the stiffness that held x_0.
    first = jacobians[0]
    values[0] = hessians[0, :size, :size] + first[:, :size].T @ values[1] @ first @ np.vstack(
        [np.eye(size), gains[0]]
    )
    return Regulator(gains, offsets, values, slopes, np.concatenate([jacobians, drift[..., None]], -1))
