"""The Schur complement of an interior-point step, formed and factored by its structure.

K = blockdiag(M_1, ..., M_S) + C D C',

where M_j comes from the Gram blocks of stage j, the diagonal D from the L1 term, and C holds the
identity in the first rows of every stage. Time and memory are linear in the number of stages.
"""

from collections.abc import Iterable, Sequence

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from .putinar import Square


@numba.njit(cache=True, fastmath=True)
def gram_congruence(
    products: np.ndarray, lefts: np.ndarray, rights: np.ndarray, starts: np.ndarray, scaling: np.ndarray
) -> np.ndarray:
    """Return H[a, b] = sum of W[i, k] W[j, l] over the entries (i, j) of monomial a and (k, l) of monomial b.

    `lefts` and `rights` list the (i, j), those of monomial a from starts[a] on. Only b <= a and l <= k are
    visited: `products` rises along its rows, so they are a prefix of each.
    """
    size, count = len(products), len(starts) - 1
    result, sums, reach = np.zeros((count, count)), np.empty(size), np.zeros(size, np.uint64)
    for a in range(count):
        row = result[a]
        for k in range(size):
            while reach[k] <= k and products[k, reach[k]] <= a:
                reach[k] += np.uint64(1)
            length = reach[k]
            sums[:length] = 0.0
            for entry in range(starts[a], starts[a + 1]):
                factor, other = scaling[lefts[entry], k], scaling[rights[entry]]
                for column in range(length):
                    sums[column] += factor * other[column]
            sums[k] *= 0.5
            for column in range(length):
                row[np.uint64(products[k, column])] += 2 * sums[column]
        for b in range(a):
            result[b, a] = row[b]
    return result


@numba.njit(cache=True, fastmath=True)
def add_congruence(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, inner: np.ndarray
) -> None:
    """Add S H S' to the upper triangle of a matrix, for S given as entries sorted by row."""
    mixed, first = np.empty(len(inner)), 0
    while first < len(rows):
        last, target = first, matrix[rows[first]]
        mixed[:] = 0.0
        while last < len(rows) and rows[last] == rows[first]:
            factor, other = values[last], inner[columns[last]]
            for column in range(len(inner)):
                mixed[column] += factor * other[column]
            last += 1
        total = 0.0
        for entry in range(first, len(rows)):
            total += values[entry] * mixed[columns[entry]]
            if entry + 1 == len(rows) or rows[entry + 1] != rows[entry]:
                target[rows[entry]] += total
                total = 0.0
        first = last


class GramBlock:
    """One Gram matrix's part of its stage's M, given the map S from its square's coefficients to the rows."""

    def __init__(self, square: Square, face: sparse.csr_array, to_rows: sparse.csr_array) -> None:
        self._face = face.toarray() if face.shape[1] < square.size else None
        gathering, entries = square.gathering, to_rows.tocsr().tocoo()
        lefts, rights = np.divmod(gathering.indices.astype(np.uint32), np.uint32(square.size))
        self._pattern = square.products, lefts, rights, gathering.indptr.astype(np.uint32)
        self._map = entries.row.astype(np.uint32), entries.col.astype(np.uint32), entries.data

    def add_to(self, matrix: np.ndarray, scaling: np.ndarray) -> None:
        if self._face is not None:
            scaling = self._face @ scaling @ self._face.T
        add_congruence(matrix, *self._map, gram_congruence(*self._pattern, scaling))


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower factor. Near the optimum rounding breaks definiteness, and the diagonal is raised."""
    diagonal = matrix.diagonal().copy()
    for shift in 10.0 ** np.arange(-15, 1):
        factor, failed = lapack.dpotrf(matrix, lower=True)
        if not failed:
            return factor
        np.fill_diagonal(matrix, diagonal + shift * (np.abs(diagonal) + 1e-10 * np.abs(diagonal).max()))
    raise np.linalg.LinAlgError("the Schur complement is not positive definite")


class ChainFactor:
    """K = L L' by blocks. Eliminating a stage leaves the same form, with D less Z' Z:

    L_j L_j' = M_j + C D_j C',    Z_j = L_j^-1 C D_j,    D_(j+1) = D_j - Z_j' Z_j,    L_ij = C Z_j'.
    """

    def __init__(self, matrices: Iterable[np.ndarray], diagonal: np.ndarray, stages: Sequence[slice]) -> None:
        self._stages, self._shared = stages, len(diagonal)
        self._factors: list[np.ndarray] = []
        self._couplings: list[np.ndarray] = []
        size, coupling = len(diagonal), np.diag(diagonal).T
        for stage, transposed in zip(stages, matrices, strict=True):
            matrix = transposed.T  # LAPACK reads by columns, and only the lower triangle
            matrix[:size, :size] += coupling
            self._factors.append(cholesky(matrix))
            if stage is not stages[-1]:
                padded = np.zeros((len(matrix), size), order="F")
                padded[:size] = coupling
                # Columns of a diagonal D start with zeros, which the substitution may skip.
                width = size if self._couplings else 256
                for first in range(0, size, width):
                    part = padded[first:, first : first + width]
                    part[:] = blas.dtrsm(1.0, self._factors[-1][first:, first:], part, lower=True)
                self._couplings.append(padded)
                coupling -= (padded.T @ padded).T

    def forward(self, columns: np.ndarray) -> np.ndarray:
        """Return L^-1 columns."""
        result, carried = columns.copy(), np.zeros((self._shared, columns.shape[1]))
        for index, stage in enumerate(self._stages):
            result[stage][: self._shared] -= carried
            result[stage] = lapack.dtrtrs(self._factors[index], result[stage], lower=True)[0]
            if index < len(self._couplings):
                carried += self._couplings[index].T @ result[stage]
        return result

    def backward(self, columns: np.ndarray) -> np.ndarray:
        """Return L'^-1 columns."""
        result, carried = columns.copy(), np.zeros((self._shared, columns.shape[1]))
        for index, stage in reversed(list(enumerate(self._stages))):
            if index < len(self._couplings):
                result[stage] -= self._couplings[index] @ carried
            result[stage] = lapack.dtrtrs(self._factors[index], result[stage], lower=True, trans=1)[0]
            carried += result[stage][: self._shared]
        return result
