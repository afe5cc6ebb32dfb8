"""Putinar's certificate that p >= 0 wherever every g_i >= 0, and its check.

p = sum_i g_i m_i' Q_i m_i,    g_0 = 1,    each Gram matrix Q_i positive semidefinite,

where m_i holds all monomials that keep the term within p's degree, rounded up to an even number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .polynomials import Polynomial, monomials, rank

SAMPLES = 1000


def gram_degree(degree: int, constraint_degree: int) -> int:
    """Return the degree of m_i, for p and g_i of these degrees."""
    return (degree + degree % 2 - constraint_degree) // 2


@dataclass(frozen=True, eq=False)
class Square:
    """One term g m' Q m.

    Attributes:
        basis: the exponents of m.
        products: for each entry of Q, the place of its monomial among those of m' Q m.
        multiplication: the map from the coefficients of m' Q m to those of the term.
    """

    constraint: Polynomial
    basis: np.ndarray
    products: np.ndarray
    multiplication: sparse.csr_array

    @property
    def size(self) -> int:
        return len(self.basis)

    @property
    def gathering(self) -> sparse.csr_array:
        """The map from the entries of Q to the coefficients of m' Q m."""
        entries = np.arange(self.size**2)
        return sparse.csr_array((np.ones(len(entries)), (self.products.ravel(), entries)))


@dataclass(frozen=True, eq=False)
class Inequality:
    """`polynomial` >= 0 on the set where all `constraints` >= 0, which lies in [-1, 1] in every variable."""

    name: str
    polynomial: Polynomial
    constraints: Sequence[Polynomial]

    @cached_property
    def variables(self) -> list[int]:
        return sorted(self.polynomial.support.union(*(each.support for each in self.constraints)))

    @cached_property
    def degree(self) -> int:
        return max(each.degree for each in (self.polynomial, *self.constraints))

    @cached_property
    def rows(self) -> np.ndarray:
        """The monomials whose coefficients the certificate must match."""
        return monomials(self.polynomial.count, 2 * gram_degree(self.degree, 0), self.variables)

    @cached_property
    def squares(self) -> list[Square]:
        squares, totals = [], self.rows.sum(1)
        for constraint in (self.polynomial.lift(1.0), *self.constraints):
            half = gram_degree(self.degree, constraint.degree)
            basis, squared = self.rows[totals <= half], self.rows[totals <= 2 * half]
            products = np.searchsorted(rank(squared), rank(basis[:, None] + basis))
            term = constraint * Polynomial.unknown(squared, 0)
            squares.append(Square(constraint, basis, products, term.matrix(self.rows, len(squared))))
        return squares


@dataclass(frozen=True)
class Verification:
    """How well Gram matrices prove an inequality.

    Attributes:
        least_eigenvalue: of any of the Gram matrices.
        identity_error: the sum of the absolute coefficients of p - sum_i g_i m_i' Q_i m_i.
        proved_minimum: what those two prove of p on the whole set, up to rounding; at most 0.
        sampled_minimum: the least value of p at seeded points of the set, corners among them.
    """

    name: str
    least_eigenvalue: float
    identity_error: float
    proved_minimum: float
    sampled_minimum: float


def verify(inequality: Inequality, unknowns: np.ndarray, grams: Sequence[np.ndarray]) -> Verification:
    """Check a certificate by multiplying it out, with none of the matrices that a solver was given."""
    polynomial = inequality.polynomial.given(unknowns)
    rest, least, shortfall = polynomial, np.inf, 0.0
    for square, gram in zip(inequality.squares, grams, strict=True):
        pairs = (square.basis[:, None] + square.basis).reshape(-1, polynomial.count)
        rest -= square.constraint * Polynomial.known(pairs, gram.ravel())
        eigenvalue = np.linalg.eigvalsh((gram + gram.T) / 2)[0]
        least = min(least, eigenvalue)
        # No monomial exceeds 1 on the set, so |m|^2 <= size and g <= the sum of its absolute coefficients.
        shortfall += max(-eigenvalue, 0.0) * square.size * np.abs(square.constraint.factors).sum()
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (SAMPLES, polynomial.count)).clip(-1, 1)
    for constraint in inequality.constraints:
        points = points[constraint(points) >= 0]
    error = float(np.abs(rest.factors).sum())
    sampled = float(polynomial(points).min()) if len(points) else 0.0
    return Verification(inequality.name, float(least), error, -error - float(shortfall), sampled)
