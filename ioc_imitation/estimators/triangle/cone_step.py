"""One step of the structured solve: a small cone program in y = (w, s, proximal weight), by Clarabel."""

import clarabel
import numpy as np
import scipy.linalg
import scipy.sparse

from .regulariser import Regulariser


def cone_step(
    hessian: np.ndarray,
    gradient: np.ndarray,
    strength: float,
    regulariser: Regulariser,
    cuts: np.ndarray,
    point: np.ndarray,
) -> np.ndarray:
    """Return the step x that minimises x' H x / 2 + g . x + strength (the regulariser's norms at point + x).

    It keeps cuts (point + x) >= 1 and the regulariser's signs. The solver's status is not needed: the line
    search checks whatever point it reached.
    """
    size, linear = len(point), np.append(regulariser.roles.linear, [False, False])
    # |r| <= (|r|^2 / |r0| + |r0|) / 2, with equality at r0: a quadratic that leads to the same optimum.
    references = np.pad(regulariser.references, ((0, 0), (0, 1)))
    present = max(float(np.linalg.norm(references @ point)), 1e-4 * regulariser.duration)
    square = strength / present * references.T @ references
    hessian, gradient = (
        hessian + square + 1e-14 * np.trace(hessian) * np.diag(linear),
        gradient + square @ point,
    )
    origin, basis = _without_references(hessian, gradient, cuts, linear)

    last = np.eye(size)[-1:]
    rows = [
        np.vstack([cuts, np.pad(regulariser.signs, ((0, 0), (0, 1))), last, *([] if point[-1] else [-last])])
    ]
    cones = [clarabel.NonnegativeConeT(len(rows[0]))]
    for block in regulariser.roles.blocks:
        row, column = np.tril_indices(len(block))
        rows.append(np.eye(size)[block[row, column]] * np.where(row == column, 0.99, np.sqrt(2))[:, None])
        cones.append(clarabel.PSDTriangleConeT(len(block)))
    rows.append(np.pad(regulariser.spread, ((1, 0), (0, 1))))
    cones.append(clarabel.SecondOrderConeT(len(rows[-1])))
    matrix = np.vstack(rows)
    offsets = matrix @ (point + origin) - (np.arange(len(matrix)) < len(cuts))
    # One more unknown bounds the norm.
    bound = np.arange(len(matrix))[:, None] == len(matrix) - len(rows[-1])
    reduced = basis.T @ hessian @ basis
    reduced[np.abs(reduced) < 1e-9] = 0.0
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.direct_solve_method = False, 1, "qdldl"
    settings.tol_gap_abs = settings.tol_gap_rel = 1e-6
    solution = clarabel.DefaultSolver(
        scipy.sparse.csc_matrix(np.pad(np.triu(reduced), (0, 1))),
        np.append((gradient + hessian @ origin) @ basis, strength),
        scipy.sparse.csc_matrix(-np.hstack([matrix @ basis, bound])),
        offsets,
        cones,
        settings,
    ).solve()
    return origin + basis @ np.nan_to_num(np.array(solution.x[:-1]))


def _without_references(
    hessian: np.ndarray, gradient: np.ndarray, cuts: np.ndarray, linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return x0 and T such that the best step is x0 + T y, with y far shorter for a spline.

    Only the cuts constrain the linear weights b. So b is its unconstrained best for the other unknowns,
    plus a combination of H_bb^-1 (each cut's part in b).
    """
    origin, basis = np.zeros(len(linear)), np.eye(len(linear))[:, ~linear]
    if not linear.any():
        return origin, basis
    root = scipy.linalg.cholesky(hessian[np.ix_(linear, linear)])
    origin[linear] = -scipy.linalg.cho_solve((root, False), gradient[linear])
    basis[linear] = -scipy.linalg.cho_solve((root, False), hessian[np.ix_(linear, ~linear)])
    span, sizes, _ = np.linalg.svd(
        scipy.linalg.solve_triangular(root, cuts[:, linear].T, trans="T"), full_matrices=False
    )
    moves = np.zeros((len(linear), int(np.sum(sizes > 1e-4))))
    moves[linear] = scipy.linalg.solve_triangular(root, span[:, sizes > 1e-4])
    return origin, np.hstack([basis, moves])
