"""Integrators, Taylor expansions and objectives against finite differences and closed forms."""

import casadi as ca
import numpy as np
import pytest
from arms import chain, positions_of
from numpy.testing import assert_allclose
from scipy.linalg import expm

from ioc_imitation import Cost, Demonstration, Motion, System
from ioc_imitation.control.tracking import Samples, Tracking
from ioc_imitation.costs import Basis, Feature, Features
from ioc_imitation.costs.features import WeightedFeatures
from ioc_imitation.systems import BUILTIN_SYSTEMS
from ioc_imitation.systems.batched import MANY_POINTS, Batched
from ioc_imitation.systems.integrators import INTEGRATORS, Grid, advance
from ioc_imitation.systems.taylor import Expansion, expand_about

SCALES = np.array([0.5, 0.7, 2.0, 1.5, 3.0, 4.0])


def expansion_at(integrator, shift=0.0):
    points = np.random.default_rng(0).normal(size=(2, 4, 6)) + shift * SCALES
    return Expansion(ARM, Grid(np.array([0.09, 0.15]), 3, integrator), points, SCALES)


ARM = chain(2)


def differences(function, integrator):
    """Central differences in each scaled coordinate of every node, stacked on a last axis."""
    steps = 1e-5 * np.eye(6)
    pairs = [(function(expansion_at(integrator, d)), function(expansion_at(integrator, -d))) for d in steps]
    return np.stack([(ahead - behind) / 2e-5 for ahead, behind in pairs], -1)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_the_step_has_the_derivatives_of_finite_differences(integrator):
    at = expansion_at(integrator)
    reached = differences(lambda each: each.defects + each.points[:, 1:, :4] / SCALES[:4], integrator)
    assert_allclose(at.jacobian, reached, atol=1e-6)
    assert_allclose(at.hessians, differences(lambda each: each.jacobian, integrator), atol=1e-6)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_cost_has_the_derivatives_of_finite_differences(integrator):
    members = [
        Feature(
            "a", ["mul", ["sin", "joint1.position"], ["sq", "joint2.net_effort"]], Basis(2, 4), timed_for=0.1
        ),
        Feature("b", ["mul", "phase", ["sq", "hand.z"]]),
        Feature("c", ["exp", "joint1.velocity"], terminal=True),
    ]
    at, features, rng = expansion_at(integrator), Features(ARM, members), np.random.default_rng(1)
    weights, costates = rng.normal(size=features.size), rng.normal(size=at.defects.shape)
    objective = WeightedFeatures(features, weights, at.grid)
    assert_allclose(objective.value(at), features.totals(at) @ weights)
    assert_allclose(objective.gradient(at), features.gradients(at) @ weights, atol=1e-10)
    assert_allclose(
        objective.gradient(at).sum(1), differences(objective.value, integrator), rtol=1e-6, atol=1e-6
    )

    def lagrangian_gradient(each):
        return objective.gradient(each) + np.pad(np.vecmat(costates, each.jacobian), ((0, 0), (0, 1), (0, 0)))

    assert_allclose(
        objective.hessian(at, costates), differences(lagrangian_gradient, integrator), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("rk4", 4), ("radau", 5)])
def test_integrators_have_their_order(integrator, order):
    matrix = np.array([[0.0, 1.0], [-3.0, -0.4]])
    system = System(lambda x, u, t: ca.DM(matrix) @ x + ca.vertcat(0, u), ["q", "v"], ["f"])
    start, exact = np.array([[1.0, 0.5, 0.0]]), expm(matrix) @ [1.0, 0.5]
    errors = [
        np.linalg.norm(
            advance(system, INTEGRATORS[integrator], start, np.zeros(1), np.ones(1), parts)[0] - exact
        )
        for parts in (20, 40)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_an_expansion_about_a_point_errs_at_the_next_order(order):
    arm, rng = BUILTIN_SYSTEMS["two-link"](), np.random.default_rng(order)
    centre, direction = rng.normal(size=6), rng.normal(size=6)
    polynomial = expand_about(arm, centre, order)
    errors = [
        np.linalg.norm(polynomial(z) - arm.rates(z, np.zeros(())))
        for z in centre + np.outer([0.02, 0.01], direction)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order + 1, abs=0.15)


def test_many_points_give_what_single_points_do():
    z = ca.SX.sym("z", 3)
    function = Batched(
        [z], [ca.jacobian(ca.tanh(z[0]) * ca.sin(z) / ca.sqrt(1 + z[2] ** 2), z), ca.SX(2, 1), z[1]], [0]
    )
    points = np.random.default_rng(0).normal(size=(2 * MANY_POINTS, 3))
    for together, alone in zip(function(points), zip(*map(function, points), strict=True), strict=True):
        assert_allclose(together, alone, rtol=1e-12)


def test_condensed_samples_keep_their_squared_error():
    """Under constant acceleration the position is known exactly at any time."""
    system, rng = chain(1).driven_by("acceleration"), np.random.default_rng(0)
    time = np.concatenate([[0], np.sort(rng.uniform(0, 2, 300)), [2]])
    errors, nodes = rng.normal(size=(302, 1)), np.linspace(0, 2, 11)
    samples = Samples.of(
        system,
        [Demonstration(time, 1.5 * time[:, None] ** 2 + errors)],
        Grid(np.array([2.0]), 10),
        np.ones(3),
    )
    at = Expansion(
        system,
        Grid(np.array([2.0]), 10),
        np.column_stack([1.5 * nodes**2, 3 * nodes, 0 * nodes + 3])[None],
        np.ones(3),
    )
    assert_allclose(samples.mean_squares(at), [[np.mean(errors**2), 0, 0]])


def test_tracking_has_the_gradient_of_finite_differences():
    at = expansion_at("rk4")
    shown = [
        positions_of(Motion(np.linspace(0, each, 9), np.ones((9, 4)), np.ones((8, 2))), 2)
        for each in at.grid.durations
    ]
    tracking = Tracking(
        Samples.of(ARM, shown, at.grid, SCALES), np.repeat([[1.0, 1, 0, 0, 0, 0]], 2, 0)
    ).leaning(np.ones((2, 3, 2)), 0.3)
    assert_allclose(tracking.gradient(at).sum(1), differences(tracking.value, "rk4"), atol=1e-7)


def test_formulas_and_functions_give_the_same_cost():
    text = Cost.from_features(
        ARM, ["(joint1.position - pi / 4)^2 * cos(phase) + abs(-joint2.effort)"], duration=2
    )
    function = Cost.from_features(
        ARM, [lambda x, u, t: (x[0] - np.pi / 4) ** 2 * ca.cos(t / 2) + ca.fabs(u[1])], duration=2
    )
    expected = (1 - np.pi / 4) ** 2 * np.cos(0.25) + 6
    assert [each([1, 2, 3, 4], [5, 6], 0.5) for each in (text, function)] == pytest.approx([expected] * 2)
