"""Coulomb friction: implicit steps through it, optima under it, and learning with and without torques."""

from dataclasses import replace

import numpy as np
import pytest
from arms import reaching
from scipy.integrate import solve_ivp

from benchmarks.bodies import arm, case, new_start_errors
from ioc_imitation import imitate, learn
from ioc_imitation.control.newton import newton
from ioc_imitation.control.problem import Problem
from ioc_imitation.control.solve import straight_guess
from ioc_imitation.costs import Features
from ioc_imitation.costs.families import product
from ioc_imitation.costs.features import WeightedFeatures
from ioc_imitation.learning.body.motion import RECORD_TORQUES
from ioc_imitation.systems.integrators import INTEGRATORS, Grid, advance


def sticking(joints, seed, **more):
    robot, goal = arm(joints, seed)
    kinds = {"friction": 0.5, "damping": 0.5} | more
    return robot.changed({f"{joint}.{kind}": kinds[kind] for joint in robot.joints for kind in kinds}), goal


def simulated(robot, state, torque, seconds):
    def rate(time, x):
        return robot.dynamics(x, torque, time).full().ravel()

    return solve_ivp(rate, (0, seconds), state, "LSODA", rtol=1e-9, atol=1e-11).y[:, -1]


@pytest.fixture(scope="module")
def task():
    return case("friction", 3, 101)


def test_implicit_steps_through_sticking_and_slipping_agree_with_scipy():
    (robot, goal), rng = sticking(3, 0), np.random.default_rng(0)
    positions, velocities = goal + rng.normal(0, 0.5, (12, 3)), rng.normal(0, 0.1, (12, 3))
    torques = robot.efforts(positions, *np.zeros((2, 12, 3))) + rng.normal(0, 0.7, (12, 3))
    points = np.hstack([positions, velocities, torques])
    reached = advance(robot, INTEGRATORS["radau"], points, np.zeros(12), np.full(12, 0.01), 16)
    for point, end in zip(points, reached, strict=True):
        np.testing.assert_allclose(end, simulated(robot, point[:6], point[6:], 0.01), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_loose_tolerance_finds_the_optima_of_a_tight_one(seed):
    """Short damped steps are no saddle, and a slow motion is not lost among those that are done."""
    (robot, goal), rng = sticking(3, seed, rotor_inertia=0.1), np.random.default_rng(seed)
    centres, scales = np.pad(goal, (0, 6)), np.repeat([0.3, 0.6, 3.0], 3)
    sizes = dict(zip(robot.names, zip(centres, scales, strict=True), strict=True))
    features, grid = Features(robot, [product((n, n), sizes) for n in robot.names]), Grid(np.full(5, 1.2), 80)
    objective = WeightedFeatures(features, np.repeat([8, 1, 0.03], 3) * scales**2, grid)
    goals = np.tile(centres[:6], (5, 1))
    starts = goals + np.pad(rng.uniform(-0.9, 0.9, (5, 3)), ((0, 0), (0, 3)))
    problem = Problem.between(robot, grid, objective, scales, starts, goals)
    loose = newton(problem, straight_guess(robot, grid, starts, goals), tolerance=5e-4, iterations=25)
    tight = newton(problem, loose.points, loose)
    assert loose.solved.all() and tight.solved.all()
    assert tight.optimality.max() < 1e-5 and np.abs(tight.expansion.defects).max() < 1e-8
    np.testing.assert_allclose(loose.values, tight.values, rtol=1e-3)


@pytest.mark.parametrize("told", [False, True])
def test_a_cost_on_torques_is_learned_from_torques_or_from_the_true_urdf(task, told):
    shown = [replace(each, controls=None) for each in task.shown] if told else task.shown
    estimate = learn(task.robot.changed(task.truth) if told else task.robot, shown, jobs=1)
    assert (estimate.evidence.family, estimate.evidence.effort) == ("constant", "torque")
    assert max(new_start_errors(estimate.cost, task)) < 0.01
    assert RECORD_TORQUES not in estimate.evidence.notes


def test_without_torques_the_error_is_foretold_and_torques_are_advised(task):
    estimate = learn(task.robot, [replace(each, controls=None) for each in task.shown], jobs=1)
    error = np.sqrt(np.mean(np.square(new_start_errors(estimate.cost, task))))
    assert 0.5 < estimate.expected_error / error < 2
    assert "record its torques" in " ".join(str(estimate).split())


def test_torques_are_not_advised_where_the_urdf_is_right():
    right = case("nothing", 2, 100)
    estimate = learn(right.robot, [replace(each, controls=None) for each in right.shown], jobs=1)
    assert RECORD_TORQUES not in estimate.evidence.notes


def test_a_light_joint_that_breaks_away_within_a_step_is_imitated():
    """Its first speed is off, and friction wipes that out. The positions must hold up all the same."""
    robot, goal = sticking(2, 0)
    robot = robot.changed({"joint2.mass": robot.linkage.inertias["joint2"].mass / 30})
    cost = reaching(robot, goal, [8, 8, 1, 1, 0.005, 0.005], 2.0)
    mimic = imitate(cost, goal + np.array([0.3, -0.3]), goal, steps=100, self_collision=False)
    state = mimic.states[0]
    for torque, after in zip(mimic.controls[:20], mimic.states[1:], strict=False):
        state = simulated(robot, state, torque, mimic.time[1])
        np.testing.assert_allclose(state[:2], after[:2], atol=1e-3)
