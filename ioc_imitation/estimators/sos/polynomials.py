"""Polynomials whose coefficients are numbers, or linear in a program's unknowns.

Monomials are ordered by total degree, so those of a lower degree are always a prefix.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ...systems.expressions import Expression

KNOWN = -1
"""In place of an unknown's number, for a term that has none."""


def monomial_count(variables: int, degree: int) -> int:
    return math.comb(variables + degree, degree) if degree >= 0 else 0


def monomials(count: int, degree: int, variables: Sequence[int] | None = None) -> np.ndarray:
    """Return the exponents of all monomials up to a degree in some of `count` variables, shape (M, count)."""
    choices = range(count) if variables is None else variables
    rows = [
        [factors.count(variable) for variable in range(count)]
        for total in range(degree + 1)
        for factors in itertools.combinations_with_replacement(choices, total)
    ]
    return np.array(rows, int).reshape(-1, count)


def rank(exponents: np.ndarray) -> np.ndarray:
    """Return the place of each monomial, shape (..., count), in the list that `monomials` makes."""
    count = exponents.shape[-1]
    tails = np.cumsum(exponents[..., ::-1], -1)
    below = [
        [monomial_count(n + 1, total - 1) for total in range(tails.max(initial=0) + 1)] for n in range(count)
    ]
    return np.array(below, int)[np.arange(count), tails].sum(-1)


def evaluate(exponents: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the monomials' values at points of shape (P, count), as (P, M)."""
    values = np.ones((len(points), len(exponents)))
    for column, powers in zip(points.T, exponents.T, strict=True):
        values *= np.vander(column, powers.max(initial=0) + 1, increasing=True)[:, powers]
    return values


@dataclass(frozen=True, eq=False)
class Polynomial:
    """sum_m factors[m] * theta[unknowns[m]] * z ** exponents[m], where theta[KNOWN] stands for 1."""

    exponents: np.ndarray
    factors: np.ndarray
    unknowns: np.ndarray

    __array_ufunc__ = None  # a NumPy number on the left defers to the operators here

    @classmethod
    def known(cls, exponents: np.ndarray, coefficients: ArrayLike) -> "Polynomial":
        return cls(exponents, np.asarray(coefficients, float), np.full(len(exponents), KNOWN))._collected()

    @classmethod
    def unknown(cls, exponents: np.ndarray, first: int) -> "Polynomial":
        """Give each monomial an unknown coefficient of its own, numbered from `first`."""
        return cls(exponents, np.ones(len(exponents)), first + np.arange(len(exponents)))

    @classmethod
    def variables(cls, count: int) -> "list[Polynomial]":
        return [cls.known(row[None], [1.0]) for row in np.eye(count, dtype=int)]

    @property
    def count(self) -> int:
        return self.exponents.shape[1]

    @property
    def degree(self) -> int:
        return int(self.exponents.sum(1).max(initial=0))

    @property
    def support(self) -> set[int]:
        """The variables that it depends on."""
        return set(np.flatnonzero(self.exponents.any(0)).tolist())

    def _collected(self) -> "Polynomial":
        keys = rank(self.exponents) * (self.unknowns.max(initial=0) + 2) + self.unknowns
        _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.bincount(groups, self.factors, len(first)).astype(float)
        kept = first[sums != 0]
        return Polynomial(self.exponents[kept], sums[sums != 0], self.unknowns[kept])

    def lift(self, other: "Polynomial | float") -> "Polynomial":
        """Return a number as a polynomial in the same variables."""
        return other if isinstance(other, Polynomial) else self.known(np.zeros((1, self.count), int), [other])

    def __add__(self, other: "Polynomial | float") -> "Polynomial":
        other = self.lift(other)
        return Polynomial(
            np.concatenate([self.exponents, other.exponents]),
            np.concatenate([self.factors, other.factors]),
            np.concatenate([self.unknowns, other.unknowns]),
        )._collected()

    def __mul__(self, other: "Polynomial | float") -> "Polynomial":
        other = self.lift(other)
        if (self.unknowns != KNOWN).any() and (other.unknowns != KNOWN).any():
            raise TypeError("a product of two unknown polynomials is not linear")
        return Polynomial(
            (self.exponents[:, None] + other.exponents).reshape(-1, self.count),
            np.outer(self.factors, other.factors).ravel(),
            np.maximum.outer(self.unknowns, other.unknowns).ravel(),
        )._collected()

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Polynomial":
        return Polynomial(self.exponents, -self.factors, self.unknowns)

    def __sub__(self, other: "Polynomial | float") -> "Polynomial":
        return self + -other

    def __rsub__(self, other: float) -> "Polynomial":
        return -self + other

    def __pow__(self, power: int) -> "Polynomial":
        return math.prod([self] * power, start=self.lift(1.0))

    def derivative(self, variable: int) -> "Polynomial":
        kept = self.exponents[:, variable] > 0
        exponents = self.exponents[kept]
        factors = self.factors[kept] * exponents[:, variable]
        exponents[:, variable] -= 1
        return Polynomial(exponents, factors, self.unknowns[kept])

    def fixed(self, values: Mapping[int, float]) -> "Polynomial":
        """Give some variables a value."""
        columns, exponents = list(values), self.exponents.copy()
        factors = self.factors * evaluate(exponents[:, columns], np.array([list(values.values())]))[0]
        exponents[:, columns] = 0
        return Polynomial(exponents, factors, self.unknowns)._collected()

    def at(self, point: np.ndarray) -> "Polynomial":
        """Return the value at a point, as a polynomial of degree 0."""
        return self.fixed(dict(enumerate(point)))

    def given(self, unknowns: np.ndarray) -> "Polynomial":
        """Give the unknowns their values."""
        return self.known(self.exponents, self.factors * np.append(unknowns, 1.0)[self.unknowns])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the values of a known polynomial at points of shape (P, count)."""
        return evaluate(self.exponents, points) @ self.factors

    def matrix(self, rows: np.ndarray, size: int) -> sparse.csr_array:
        """Return the map from `size` unknowns to the coefficients of the monomials `rows`."""
        places = np.searchsorted(rank(rows), rank(self.exponents))
        return sparse.csr_array((self.factors, (places, self.unknowns)), shape=(len(rows), size))

    def expression(self, names: Sequence[str]) -> Expression:
        """Write a known polynomial as a formula of named variables, in Horner's form."""

        def nested(exponents: np.ndarray, factors: np.ndarray, variable: int) -> Expression:
            if not exponents[:, variable:].any():
                return float(factors.sum())
            powers = exponents[:, variable]
            formula = nested(exponents[powers == powers.max()], factors[powers == powers.max()], variable + 1)
            for power in reversed(range(powers.max())):
                formula = ["mul", names[variable], formula]
                if (here := powers == power).any():
                    formula = ["add", nested(exponents[here], factors[here], variable + 1), formula]
            return formula

        return nested(self.exponents, self.factors, 0)


def from_expression(expression: Expression, symbols: Mapping[str, Polynomial]) -> Polynomial | None:
    """Return a formula as a polynomial of the named ones, or None if it is no polynomial."""
    values: dict[str, Any] = dict(symbols)
    *bindings, (_, result) = (
        [*expression[1], ("", expression[2])] if isinstance(expression, list) else [("", expression)]
    )
    for name, (operation, *arguments) in bindings:
        match operation, *(values[each] if isinstance(each, str) else each for each in arguments):
            case "add", left, right:
                values[name] = left + right
            case "sub", left, right:
                values[name] = left - right
            case "mul", left, right:
                values[name] = left * right
            case "div", left, float(right):
                values[name] = left * (1 / right)
            case "pow", left, float(right) if right.is_integer() and right >= 0:
                values[name] = left ** int(right)
            case "neg", only:
                values[name] = -only
            case "twice", only:
                values[name] = 2 * only
            case "sq", only:
                values[name] = only * only
            case _:
                return None
    return next(iter(symbols.values())).lift(values[result] if isinstance(result, str) else result)
