"""The controller against MuJoCo, on learned costs."""

from dataclasses import replace
from itertools import count

import casadi as ca
import numpy as np
import pinocchio as pin
import pytest
from frozen_clock import replanning_clock  # noqa: F401
from robot_builders import chain

from benchmarks import feedback
from ioc_imitation import Controller, Cost, InputError, Limits, SolveError, System, imitate


@pytest.fixture(scope="module")
def two_link():
    return feedback.two_link()


@pytest.fixture(scope="module")
def acrobot(data):
    return feedback.acrobot(data)


@pytest.fixture(scope="module")
def panda(data):
    return feedback.panda(data)


@pytest.fixture(scope="module")
def reach():
    """The least torque, with no weight on any state: the softest cost there is."""
    return Cost.from_features(
        chain(), [lambda x, u, t: ca.sumsqr(u)], duration=0.6, start=[1, 0.2], goal=[1.6, -0.4], steps=40
    )


def successes(case, controller, runs, **options):
    plan = controller.mimic
    paths = (feedback.simulate(case, controller, plan, seed, **options)[0] for seed in range(runs))
    return sum(feedback.final_error(case, plan, path) < case.tolerance for path in paths)


@pytest.mark.parametrize(("name", "least"), [("two_link", 19), ("panda", 19), ("acrobot", 18)])
def test_gains_reach_the_goal_where_replay_does_not(request, name, least):
    case = request.getfixturevalue(name)
    controller = Controller(case.cost, gravity="included")
    assert successes(case, controller, 20) >= least
    plan = controller.mimic
    replayed = feedback.simulate(case, feedback.replay(plan), plan, 0)[0]
    assert feedback.final_error(case, plan, replayed) > 5 * case.tolerance


@pytest.mark.parametrize("name", ["two_link", "panda", "acrobot"])
def test_replanning_reaches_the_goal(request, name):
    case = request.getfixturevalue(name)
    controller = Controller(case.cost, gravity="included", replan=case.replan)
    assert successes(case, controller, 2) == 2
    assert controller.replans > controller.fallbacks


@pytest.mark.parametrize("drive", ["acceleration", "jerk"])
def test_chains_of_integrators_give_torques(data, drive):
    case = feedback.panda(data, drive)
    assert case.cost.system.drive == drive
    assert successes(case, Controller(case.cost, gravity="included"), 2) == 2
    assert successes(case, Controller(case.cost, gravity="robot", replan=20), 1, adds_gravity=True) == 1


def test_the_disturbance_estimate_is_what_holds_a_soft_cost(reach):
    case = feedback.Case(reach, 50)
    errors = []
    for options in ({}, {"observer": 0}):
        controller = Controller(reach, gravity="included", **options)
        path = feedback.simulate(case, controller, controller.mimic, 0)[0]
        errors.append(np.abs(path[-1] - reach.goal[:2]).max())
    assert errors[0] < 0.002
    assert errors[1] > 3 * errors[0]


def test_on_the_plan_it_returns_the_plan_and_then_holds(reach):
    included, bare = (
        Controller(reach, gravity=gravity, torque_rate=1e6) for gravity in ("included", "robot")
    )
    plan, model = included.mimic, reach.system.model
    for node in (30, 17, 0):  # an earlier time begins a new run
        state, time = plan.states[node], plan.time[node]
        weight = pin.computeGeneralizedGravity(model, model.createData(), state[:2])
        assert included(state, time) == pytest.approx(plan.controls[node], abs=1e-6)
        assert bare(state, time) == pytest.approx(plan.controls[node] - weight, abs=1e-6)
    included.reset()
    weight = pin.computeGeneralizedGravity(model, model.createData(), reach.goal[:2])
    assert included(reach.goal, 100.0) == pytest.approx(weight, abs=1e-6)


def test_gains_are_the_costs_own():
    """Far from the end, x'' = u under x^2 + v^2 + u^2 has the gains (1, sqrt 3)."""
    system = System(lambda x, u, t: [x[1], u], ["x", "v"], ["u"])
    running = [lambda x, u, t: ca.sumsqr(x) + u**2]
    cost = Cost.from_features(system, running, duration=10, start=[0, 0], goal=[0, 0], steps=1000)
    controller = Controller(cost, gravity="included")
    assert [controller(state, 0)[0] for state in np.eye(2)] == pytest.approx([-1, -(3**0.5)], rel=0.01)


@pytest.mark.parametrize("replan", [None, 100])
def test_torques_and_their_rate_stay_within_limits_whatever_the_state(reach, replan):
    controller = Controller(
        reach, gravity="included", limits=Limits(effort=9), torque_rate=300, replan=replan
    )
    rng = np.random.default_rng(0)
    torques = []
    with pytest.raises(SolveError, match="diverges"):
        for tick in range(1000):  # anywhere, and at last too fast
            state = np.append(rng.uniform(-60, 60, 2), rng.uniform(-1, 1, 2) + max(tick - 300, 0) / 10)
            torques.append(controller(state, tick / 1000))
    assert len(torques) > 300 and np.abs(torques).max() <= 9
    assert np.abs(np.diff(torques, axis=0)).max() == pytest.approx(0.3)
    assert controller.fallbacks > 0 or replan is None


def test_a_speed_limit_is_kept_but_for_the_costs_own_gains(reach):
    """Started behind the plan, which already runs at the limit, those gains speed up to catch it."""
    plan = imitate(reach, limits=Limits(velocity=1.3))
    late = replace(plan, states=plan.states + np.array([-0.1, 0, 0, 0]))
    case, exact = feedback.Case(reach, 100, mass_error=0, push=False), feedback.Loop(noise=(0, 0))

    def top_speed(**options):
        controller = Controller(reach, gravity="included", mimic=plan, **options)
        path = feedback.simulate(case, controller, late, 0, exact)[0]
        return np.abs(np.diff(path[::15], axis=0)).max() / 0.015

    kept = top_speed(), top_speed(replan=100), top_speed(observer=0, replan=100)
    assert max(kept) < 1.35 < 1.45 < top_speed(observer=0)


def test_the_gains_stand_in_for_a_plan_that_runs_late(reach, replanning_clock):  # noqa: F811
    gains, late = (Controller(reach, gravity="included", replan=replan) for replan in (None, 100))
    replanning_clock.perf_counter = count(step=0.011).__next__
    assert late(reach.start + 0.01, 0) == pytest.approx(gains(reach.start + 0.01, 0))
    assert (late.replans, late.fallbacks) == (0, 1)


def test_a_disturbed_run_still_passes_its_via_point(reach):
    controller = Controller(reach, gravity="included", via=[(0.45, [1.5, 0.1])])
    path = feedback.simulate(feedback.Case(reach, 50), controller, controller.mimic, 1)[0]
    assert path[450] == pytest.approx([1.5, 0.1], abs=0.02)


def test_what_is_refused(reach):
    with pytest.raises(TypeError, match="gravity"):
        Controller(reach)
    wrong = {"gravity": "none", "friction": True, "torque_rate": 0.01, "replan": 0, "rate": 0, "latency": -1}
    for options in (
        *({name: value} for name, value in wrong.items()),
        {"torque_rate": [1, 2, 3]},
        {"rotor_inertia": -1},
    ):
        with pytest.raises(InputError, match=next(iter(options))):
            Controller(reach, **{"gravity": "included"} | options)
    controller = Controller(reach, gravity="included")
    for state, time in (([0, 0], 0), ([np.nan, 0, 0, 0], 0), ([0, 0, 0, 0], -1)):
        with pytest.raises(InputError, match="finite"):
            controller(state, time)


def test_an_end_that_cannot_be_held_is_not_pretended():
    drifting = System(lambda x, u, t: 2 + u, ["x"], ["u"], control_bounds=(-1, 1))
    cost = Cost.from_features(drifting, [lambda x, u, t: u**2], duration=1, start=[0], goal=[2.5])
    controller = Controller(cost, gravity="included")
    assert controller([1.25], 0.5) == pytest.approx([0.5])
    with pytest.raises(SolveError, match="cannot be held"):
        controller([2.5], 1.1)
