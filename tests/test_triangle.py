"""The structured solve against the conic reference, and the bound against re-solved motions."""

import numpy as np
import pytest
from arms import chain, error_up_to_scale, linear_system, reaching, with_noise
from numpy.testing import assert_allclose

from ioc_imitation import Demonstration, Task, imitate, learn
from ioc_imitation.control.problem import Problem
from ioc_imitation.control.solve import solve
from ioc_imitation.costs.families import Family
from ioc_imitation.costs.features import WeightedFeatures
from ioc_imitation.estimators.triangle import Program, Regulariser
from ioc_imitation.estimators.triangle.conic import solve_conic
from ioc_imitation.estimators.triangle.structured import solve_structured


def imperfect_task(system, cost, rng, *, free_end=False, count=2, steps=12, noise=0.02):
    """Demonstrations that obey the dynamics and are nearly optimal."""
    size, shown = system.position_count, []
    for _ in range(count):
        motion = imitate(
            cost, rng.uniform(-1, 1, size), None if free_end else rng.uniform(-0.3, 0.3, size), steps=steps
        )
        exact = Demonstration.from_motion(motion, size)
        shown.append(with_noise(exact, lambda values: noise * rng.normal(size=values.shape)))
    return Task(system, tuple(shown), free_end, steps, "rk4")


def program_for(task, family="constant"):
    return Program(task.features(Family.named(family)), task.projection.expansion, free_end=task.free_end)


def resolved(program, weights):
    """Return the excess cost of each demonstration and its largest scaled distance from the true optimum."""
    at = program.expansion
    objective = WeightedFeatures(program.features, weights, at.grid)
    solution = solve(Problem.like(at, objective, at.points, free_end=program.free_end), at.points)
    assert solution.solved.all()
    gaps = ((solution.points - at.points) / at.scales)[..., : at.system.state_size]
    return objective.value(at) - solution.values, np.linalg.norm(gaps, axis=2).max(1)


@pytest.mark.parametrize(
    ("seed", "family", "free_end"),
    [
        (0, "constant", False),
        (1, "constant", True),
        (2, "line", False),
        (3, "coupled", False),
        (4, "spline:5", True),
        (5, "varying:5", False),
    ],
)
def test_both_solvers_reach_the_same_optimum_on_linear_systems(seed, family, free_end):
    rng = np.random.default_rng(seed)
    system = linear_system(rng)
    cost = reaching(system, rng.normal(size=3) / 3, rng.uniform(0.3, 3, 5), 1.5)
    program = program_for(imperfect_task(system, cost, rng, free_end=free_end), family)
    regulariser = Regulariser.of(program)
    fast, reference = (
        solve_structured(program, regulariser, 0, 1e-3),
        solve_conic(program, regulariser, 0, 1e-3),
    )
    assert fast.objective == pytest.approx(reference.objective, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_holds_on_random_linear_systems(seed):
    rng = np.random.default_rng(seed)
    limits = {"control_bounds": (-2.5, 2.5)} if seed % 4 == 1 else {}
    system = linear_system(rng, rng.integers(2, 5), rng.integers(1, 3) + 1, **limits)
    cost = reaching(system, np.zeros(system.state_size), rng.uniform(0.1, 5, len(system.names)), 1.5)
    task = imperfect_task(system, cost, rng, free_end=seed % 2 == 1, steps=25, noise=0.05)
    program = program_for(task, ("constant", "line", "coupled")[seed % 3])
    result = solve_structured(program, Regulariser.of(program), 0.03)
    certificate, (excess, distance) = program.certify(result.weights), resolved(program, result.weights)
    assert certificate.strictness == pytest.approx(1)
    assert (excess <= certificate.eps * (1 + 1e-5)).all()
    if not limits:  # the sweep pins the ends by a penalty, which errs on the safe side
        assert_allclose(excess, certificate.eps, rtol=3e-3)
    assert (distance**2 <= certificate.eps).all()
    assert (distance <= certificate.bounds(np.ones(system.state_size))).all()


@pytest.mark.parametrize("free_end", [False, True])
def test_on_a_torque_limit_the_bound_holds_and_the_first_order_program_finds_the_cost(free_end):
    """Strictness is asked past the limit too, which between pinned ends excludes the true cost.

    Clarabel does not reach that optimum, and the conic reference refuses there.
    """
    arm, truth = chain(2, effort=10), [8, 5, 0.6, 0.4, 0.05, 0.1]
    cost, starts = reaching(arm, [0.3, -0.2], truth, 1.0), ([-0.3, 0.2], [0.7, -0.6])
    motions = [imitate(cost, start, None if free_end else [0.3, -0.2], steps=44) for start in starts]
    assert max(np.abs(each.controls).max() for each in motions) == pytest.approx(arm.effort_limits[0])
    task = Task(arm, tuple(Demonstration.from_motion(each, 2) for each in motions), free_end, 44, "rk4")
    program = program_for(task)
    assert np.mean(np.abs(motions[0].controls[:, 0]) > 9.999) > 0.3
    for solver in (solve_structured, solve_conic)[: 1 + free_end]:
        weights = solver(program, Regulariser.of(program), 0, 1e-8).weights
        assert resolved(program, weights)[1].max() <= program.certify(weights).bounds(np.ones(4)).max()
        assert not free_end or error_up_to_scale(weights[:6] / program.expansion.scales**2, truth) < 0.02
    weights = solve_structured(program.with_curvature(0), Regulariser.of(program), 0, 1e-8).weights
    assert error_up_to_scale(weights[:6] / program.expansion.scales**2, truth) < 0.02


def test_the_conic_reference_is_selectable():
    rng = np.random.default_rng(0)
    system = linear_system(rng)
    shown = [
        imitate(reaching(system, [0, 0, 0], [1, 2, 3, 1, 2], steps=20), rng.normal(size=3), [0, 0, 0])
        for _ in range(2)
    ]
    estimate = learn(system, shown, solver="conic")
    assert estimate.to_dict()["method"]["solver"] == "conic"
    assert_allclose([term["weight"] for term in estimate.to_dict()["terms"]], [1, 2, 3, 1, 2], rtol=1e-3)


def test_a_rival_that_is_added_as_a_cut_costs_more():
    """The margin that is asked for is twice what the fit has without the cut."""
    arm, time = chain(1, damping=0), np.linspace(0, 2, 61)
    path = 2.5 * np.sin(np.pi * time / 2)[:, None] ** 2
    task = Task(arm, (Demonstration(time, path),), steps=60)
    program, at = program_for(task, "spline:11"), task.projection.expansion
    still = Task(arm, (Demonstration(time, path / 10),), steps=60).projection.expansion
    program.add_rival(0, still)
    before = (
        program.rivals[0]
        @ solve_structured(program_for(task, "spline:11"), Regulariser.of(program), 0.03).weights
    )
    program.rivals /= 2 * abs(before)
    weights = solve_structured(program, Regulariser.of(program), 0.03).weights
    distance = (((still.points - at.points) / at.scales)[0, :, :2] ** 2).sum(1).max()
    excess = (program.features.totals(still) - program.features.totals(at)) @ weights
    assert excess >= 2 * abs(before) * distance * (1 - 1e-6)
