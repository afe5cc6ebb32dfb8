"""The controller in loops as robots have them: slow, late, noisy and geared. MuJoCo is the robot."""

import pickle
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from frozen_clock import replanning_clock  # noqa: F401
from robot_builders import INERTIAL, LIMIT, chain, limb, urdf

from benchmarks.experts import panda
from benchmarks.feedback import GEARED, Case, Loop, late_run, simulate, tracking_error
from ioc_imitation import Controller, Cost, Robot, SolveError, System


def reach(robot, start, goal, stiffness=0.0, duration=1.0):
    """A move at the least effort, held to a smooth path by a spring."""
    count, start, goal = len(start), np.array(start, float), np.array(goal, float)

    def running(x, u, t):
        path = start + (goal - start) * (t / duration) ** 2 * (3 - 2 * t / duration)
        return stiffness * ca.sumsqr(x[:count] - path) + ca.sumsqr(u)

    return Cost.from_features(robot, [running], duration=duration, start=start, goal=goal, steps=40)


def arm(drive="acceleration", stiffness=0.0, **options):
    return reach(chain(**options).driven_by(drive), [1, 0.2], [1.6, -0.4], stiffness)


def closed(cost, **options):
    return Case(cost, 0), Controller(cost, **{"gravity": "included"} | options)


@pytest.fixture(scope="module")
def two_links():
    return closed(arm())


@pytest.fixture(scope="module")
def ur5(data):
    robot = Robot.from_urdf(data / "robots/urdf/ur5_robot.urdf", drive="acceleration")
    return closed(reach(robot, [0, -1.6, 1.6, -1.5, -1, 0], [0.7, -1, 1, -0.8, -1.6, 0.8], 1e4))


@pytest.fixture(scope="module")
def franka(data):
    expert = panda(data)
    return closed(expert.cost(50), start=expert.goal + 0.5 * (-1) ** np.arange(7))


@pytest.mark.parametrize(
    ("name", "period"), [("two_links", 4), ("two_links", 10), ("ur5", 8), ("franka", 10)]
)
def test_a_loop_that_is_one_cycle_late_follows_the_plan_untold(request, name, period):
    case, controller = request.getfixturevalue(name)
    assert late_run(case, controller, Loop.late(period), mass_error=0)[0] < 0.05
    along, last = late_run(case, controller, Loop.late(period), mass_error=0.2)
    assert along < 0.1 and last < 0.02


@pytest.mark.parametrize("name", ["two_links", "ur5", "franka"])
def test_friction_and_rotors_that_the_urdf_lacks_are_overcome(request, name):
    assert late_run(*request.getfixturevalue(name), Loop.late(1, 2), **GEARED)[0] < 0.05


@pytest.mark.parametrize("drive", ["effort", "acceleration"])
@pytest.mark.parametrize("stiffness", [0, 1e4, 1e9])
@pytest.mark.parametrize("options", [{}, {"replan": 25}])
def test_the_stiffness_of_a_cost_does_not_decide(drive, stiffness, options):
    case, controller = closed(arm(drive, stiffness), **options)
    assert late_run(case, controller, Loop.late(10), mass_error=0)[0] < 0.05
    assert late_run(case, controller, Loop.late(10), mass_error=0.2)[1] < 0.02


@pytest.mark.parametrize("drive", ["effort", "acceleration", "jerk"])
@pytest.mark.parametrize("options", [{}, {"replan": 25}])
def test_a_stiff_costs_own_gains_are_softened_for_a_slow_loop(drive, options):
    case, controller = closed(arm(drive, 1e9), observer=0, **options)
    plan = controller.mimic
    beside = replace(plan, states=plan.states + np.array([0.05, -0.05, 0, 0]))
    positions = simulate(replace(case, mass_error=0), controller, beside, 0, Loop.late(10))[0]
    assert tracking_error(plan, positions) < 0.07
    assert positions[-1] == pytest.approx(plan.states[-1, :2], abs=0.005)


def test_a_wrist_that_is_nearly_all_rotor_stays_stable_and_follows_once_that_is_said():
    light = INERTIAL.replace('"0.2 0 0"', '"0 0 0"').replace('"0.02"', '"1e-4"').replace('"0.01"', '"1e-4"')
    robot = Robot(
        urdf(limb("shoulder", "base"), limb("wrist", "shoulder", inertial=light)), drive="acceleration"
    )
    case, untold = closed(reach(robot, [1, 0.2], [1.6, -0.4]))
    case = replace(case, push=False, hold=4, rotor_inertia=0.1)
    errors = np.abs(simulate(case, untold, untold.mimic, 0, Loop.late(2))[0][1000:, 1] + 0.4)
    assert errors[2000:].max() < errors[:2000].max() < 0.7
    told = Controller(case.cost, gravity="included", mimic=untold.mimic, rotor_inertia=[0, 0.07])
    assert late_run(case, told, Loop.late(1, 2), **GEARED)[0] < 0.01


def test_a_plan_in_accelerations_gives_torques(two_links):
    case, controller = two_links
    plan = controller.mimic
    chained = plan.solution.expansion.motion(0)
    plan = replace(
        plan, system=plan.problem.system, time=chained.time, states=chained.states, controls=chained.controls
    )
    controller.reset()
    torque = Controller(case.cost, gravity="included", mimic=plan)(plan.states[0], 0)
    assert torque == pytest.approx(controller(plan.states[0], 0))


def watched(case, controller, loop, wiring=1.0):
    """Return the largest torque that was sent before the controller raised."""
    sent = []

    def policy(state, time):
        sent.append(controller(state, time))
        return wiring * sent[-1]

    with pytest.raises(SolveError, match=r"diverges|cannot hold"):
        simulate(replace(case, hold=2), policy, controller.mimic, 0, loop)
    return np.abs(sent).max()


@pytest.mark.parametrize(
    ("loop", "wiring"),
    [
        (Loop.late(8, 40), 1),
        (Loop.late(1, 15), 1),
        (Loop.late(50), 1),
        (Loop.late(8), [1, -1]),
        (Loop.late(8), 5),
    ],
    ids=["late", "fast and late", "slow", "a sign", "lighter than its URDF"],
)
def test_a_loop_that_diverges_raises_while_its_torques_are_tame(two_links, loop, wiring):
    case, controller = two_links
    plan = controller.mimic
    assert watched(case, controller, loop, np.array(wiring)) < 0.2 * plan.system.effort_limits.min()
    with pytest.raises(SolveError):
        controller(plan.states[-1], 10.0)
    assert controller(plan.states[0], 0.0) == pytest.approx(plan.controls[0], abs=0.1)


def test_a_latency_that_is_stated_is_allowed_for(two_links):
    case, untold = two_links
    told = Controller(case.cost, gravity="included", mimic=untold.mimic, latency=0.04)
    assert late_run(case, told, Loop.late(8, 40), mass_error=0)[0] < 0.05
    with pytest.raises(SolveError, match="20 Hz"):
        Controller(case.cost, gravity="included", mimic=untold.mimic, rate=20)


@pytest.mark.parametrize("start", [0.1, 50])
def test_a_loop_too_slow_for_an_unstable_system_is_refused_and_a_faster_one_holds_it(start):
    """x'' = 100 x + u falls at 10 / s."""
    system = System(lambda x, u, t: [x[1], 100 * x[0] + u], ["x", "v"], ["u"])
    cost = Cost.from_features(
        system, [lambda x, u, t: 1e8 * x[0] ** 2 + u**2], duration=1, start=[0, 0], goal=[0, 0]
    )
    with pytest.raises(SolveError, match="cannot hold"):
        Controller(cost, gravity="included", rate=10)
    controller, (x, v), acting = Controller(cost, gravity="included"), (start, 0.0), 0.0
    for time in 0.01 * np.arange(300):
        control, rest = controller([x, v], time)[0], -acting / 100
        x, v = (
            rest + (x - rest) * np.cosh(0.1) + v / 10 * np.sinh(0.1),
            10 * (x - rest) * np.sinh(0.1) + v * np.cosh(0.1),
        )
        acting = control
    assert abs(x) < 1e-4


@pytest.mark.parametrize("period", [1, 8])
def test_a_push_an_offset_and_a_coarse_encoder_are_no_divergence(two_links, period):
    case, controller = two_links
    plan = controller.mimic
    beside = replace(plan, states=plan.states + np.array([0.5, -0.5, 0, 0]))
    positions = simulate(
        replace(case, hold=1.5), controller, beside, 0, Loop(period, period, True, (1e-3, 0))
    )[0]
    assert positions[-1] == pytest.approx(plan.states[-1, :2], abs=0.01)
    assert np.abs(np.diff(positions[::20], axis=0)).max() / 0.02 < 2.5


def test_a_jittering_clock_with_a_pause_is_followed(two_links):
    case, controller = two_links
    rng, held = np.random.default_rng(0), []

    def policy(state, time):
        if not held or (rng.random() < 0.25 and not 0.4 < time < 0.45):
            held.append(controller(state, time))
        return held[-1]

    positions = simulate(case, policy, controller.mimic, 0, Loop(1, 2))[0]
    assert tracking_error(controller.mimic, positions) < 0.05


@pytest.mark.parametrize("replan", [None, 25])
def test_a_plan_that_ends_in_motion_is_braked_and_brought_back(replan):
    case, controller = closed(arm(), goal=[1.6, -0.4, 1.5, -1.5], replan=replan)
    positions, commands, _ = simulate(replace(case, hold=1.0), controller, controller.mimic, 0, Loop.late(4))
    assert positions[-1] == pytest.approx([1.6, -0.4], abs=0.005)
    assert positions[:, 0].max() < 1.7 and np.abs(commands).max() < 30


@pytest.mark.parametrize("observer", [100, 0])
def test_whole_turns_of_a_continuous_joint_change_no_torque(observer):
    robot = chain(kind="continuous", extra='<limit effort="60" velocity="6"/>')
    case, controller = closed(reach(robot, [2.7, 3.5], [3.5, 2.7]), observer=observer)
    case, runs = replace(case, mass_error=0.05), []
    for measure in (lambda q: q, lambda q: (q + np.pi) % (2 * np.pi) - np.pi, lambda q: q + 6 * np.pi):

        def policy(state, time, measure=measure):
            return controller(np.append(measure(state[:2]), state[2:]), time)

        runs.append(simulate(case, policy, controller.mimic, 0, Loop.late(4))[1])
    assert runs[1] == pytest.approx(runs[0], abs=1e-6) and runs[2] == pytest.approx(runs[0], abs=1e-6)


def test_a_joint_with_limits_is_not_wrapped(two_links):
    controller, start = two_links[1], two_links[1].mimic.states[0]
    controller.reset()
    assert controller(start + np.array([0, -2 * np.pi, 0, 0]), 0)[1] > controller(start, 0)[1] + 0.5


def test_a_robot_that_holds_itself_up_gets_no_jump_even_at_first(franka):
    case, plan = franka[0], franka[1].mimic
    controller = Controller(case.cost, gravity="robot", mimic=plan)
    positions, commands, _ = simulate(case, controller, plan, 0, Loop.late(1), adds_gravity=True)
    assert np.abs(np.diff(commands, axis=0, prepend=0)).max() < 1000 * 1e-3
    assert tracking_error(plan, positions) < 0.05


@pytest.mark.parametrize("drive", ["effort", "acceleration"])
@pytest.mark.parametrize("observer", [100, 0])
def test_friction_that_the_robot_cancels_is_not_cancelled_twice(drive, observer):
    cost = arm(drive, 1e4, extra=LIMIT + '<dynamics damping="0.4" friction="0.1"/>')
    both = closed(cost, observer=observer)[1]
    once = closed(cost, observer=observer, mimic=both.mimic, friction="robot")[1]
    state, time = both.mimic.solution.points[0, both.mimic.problem.grid.steps // 2, :4], 0.5
    assert both(state, time) - once(state, time) == pytest.approx(
        0.4 * state[2:] + 0.1 * np.sign(state[2:]), abs=1e-3
    )
    smooth = replace(both.mimic, system=chain())
    positions = simulate(Case(cost, 0, 0, False), once, smooth, 0, Loop.late(4))[0]
    assert tracking_error(smooth, positions) < 0.01


def test_a_controller_travels_to_another_process(two_links):
    controller, state = two_links[1], two_links[1].mimic.states[0] + 0.01
    controller.reset()
    assert pickle.loads(pickle.dumps(controller))(state, 0) == pytest.approx(controller(state, 0))
