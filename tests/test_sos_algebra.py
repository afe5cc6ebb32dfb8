"""Polynomials, Putinar's certificates and the Schur complement, each against a slow and obvious form."""

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from ioc_imitation.estimators.sos.polynomials import (
    Polynomial,
    from_expression,
    monomial_count,
    monomials,
    rank,
)
from ioc_imitation.estimators.sos.presolve import slices
from ioc_imitation.estimators.sos.putinar import Inequality, verify
from ioc_imitation.estimators.sos.schur import ChainFactor, GramBlock
from ioc_imitation.systems.expressions import from_casadi, to_casadi


def random_polynomial(rng, count, degree):
    return Polynomial.known(monomials(count, degree), rng.normal(size=monomial_count(count, degree)))


@pytest.mark.parametrize(("count", "degree"), [(1, 5), (3, 4), (7, 3), (30, 2)])
def test_rank_numbers_the_monomials_in_order(count, degree):
    assert_array_equal(rank(monomials(count, degree)), np.arange(monomial_count(count, degree)))


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_agrees_with_values_and_differences(seed):
    rng = np.random.default_rng(seed)
    p, q, points = random_polynomial(rng, 3, 3), random_polynomial(rng, 3, 2), rng.uniform(-1, 1, (20, 3))
    assert_allclose((2 - p * q + q**2)(points), 2 - p(points) * q(points) + q(points) ** 2, atol=1e-12)
    step = np.array([0, 1e-6, 0])
    assert_allclose(p.derivative(1)(points), (p(points + step) - p(points - step)) / 2e-6, atol=1e-7)
    assert_allclose(p.fixed({2: 0.3})(points), p(np.column_stack([points[:, :2], np.full(20, 0.3)])))


def test_a_polynomial_of_unknowns_is_linear_in_them():
    rng = np.random.default_rng(0)
    known, unknown, values = (
        random_polynomial(rng, 2, 2),
        Polynomial.unknown(monomials(2, 3), 0),
        rng.normal(size=10),
    )
    coefficients = (unknown.derivative(0) * known).matrix(monomials(2, 4), 10) @ values
    assert_allclose(coefficients, (unknown.given(values).derivative(0) * known).factors)
    with pytest.raises(TypeError):
        unknown * unknown


def test_formulas_go_to_casadi_and_back():
    rng = np.random.default_rng(1)
    polynomial, points = random_polynomial(rng, 3, 5), rng.uniform(-1, 1, (9, 3))
    symbols = {name: ca.SX.sym(name) for name in "abc"}
    variables = dict(zip("abc", Polynomial.variables(3), strict=True))
    formula = to_casadi(polynomial.expression("abc"), symbols.__getitem__)
    function = ca.Function("p", [ca.vertcat(*symbols.values())], [formula])
    assert_allclose(function(points.T).full()[0], polynomial(points))
    assert_allclose(from_expression(from_casadi(formula, symbols), variables).factors, polynomial.factors)
    for other in (ca.sin(symbols["a"]), 1 / symbols["a"], symbols["a"] / symbols["b"], symbols["a"] ** 1.5):
        assert from_expression(from_casadi(other, symbols), variables) is None


def test_the_check_accepts_a_proof_and_exposes_false_ones():
    (x,) = Polynomial.variables(1)
    none, one = np.zeros(0), np.ones((1, 1))
    true = verify(Inequality("2 - x^2", 2 - x * x, [1 - x * x]), none, [np.diag([1.0, 0.0]), one])
    assert (true.proved_minimum, true.sampled_minimum) == (0, 1)
    false = Inequality("x^2 - 1", x * x - 1, [1 - x * x])
    indefinite = verify(false, none, [np.diag([-1.0, 1.0]), 0 * one])
    assert (indefinite.identity_error, indefinite.least_eigenvalue) == (0, -1)
    mismatched = verify(false, none, [np.diag([0.0, 1.0]), 0 * one])
    assert (mismatched.identity_error, mismatched.least_eigenvalue) == (1, 0)
    for check in (indefinite, mismatched):
        assert check.proved_minimum <= check.sampled_minimum < -0.99


def test_a_gram_block_adds_the_kronecker_congruence():
    rng = np.random.default_rng(2)
    x, _, z = Polynomial.variables(3)
    for square in Inequality("p", random_polynomial(rng, 3, 6), [1 - x * x, x + z]).squares:
        face = rng.normal(size=(square.size, square.size - 1))
        root = rng.normal(size=(square.size - 1,) * 2)
        to_rows = sparse.random_array((40, 84), density=0.1, rng=rng) @ square.multiplication
        found = np.zeros((40, 40))
        GramBlock(square, sparse.csr_array(face), to_rows).add_to(found, root @ root.T)
        whole = to_rows @ square.gathering @ np.kron(face @ root, face @ root)
        assert_allclose(found, np.triu(whole @ whole.T), atol=1e-7)


@pytest.mark.parametrize(("shared", "sizes"), [(4, [6]), (4, [5, 4, 9]), (300, [301, 310])])
def test_the_chain_factor_solves_the_dense_system(shared, sizes):
    rng = np.random.default_rng(3)
    blocks = [root @ root.T for root in (rng.normal(size=(size, 2 * size)) for size in sizes)]
    diagonal, coupling = rng.uniform(0, 9, shared), np.vstack([np.eye(size, shared) for size in sizes])
    dense, right = (
        linalg.block_diag(*blocks) + coupling * diagonal @ coupling.T,
        rng.normal(size=(sum(sizes), 2)),
    )
    factor = ChainFactor(map(np.triu, blocks), diagonal, slices(sizes))
    assert_allclose(dense @ factor.backward(factor.forward(right)), right, atol=1e-9)
