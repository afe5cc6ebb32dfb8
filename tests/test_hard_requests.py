"""Requests at the edge of what a robot can do, on real arms, checked between the steps by Pinocchio."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pinocchio as pin
import pytest
from arms import assert_obeys_pinocchio, chain, chain_urdf, reaching
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import nnls

from ioc_imitation import Cost, InputError, Limits, Robot, SolveError, imitate
from ioc_imitation.control.dual import nonnegative
from ioc_imitation.control.ipopt import interior_point
from ioc_imitation.control.problem import Status
from ioc_imitation.control.sqp import sqp
from ioc_imitation.planning import planner
from ioc_imitation.planning.detours import Detours
from ioc_imitation.planning.pace import least_times

UR5_GOAL = np.array([0.5, -1.2, 1.4, -1.5, -1.5, 0.3])
KINOVA_GOAL = np.array([1, 2.9, 1.3, -2, 1.4, 1])
OFFSET = np.array([0.45, -0.55, 0.3, -0.4, 0.45, 0.05])


def reach(robot, goal, efforts, duration):
    weights = np.r_[np.full(6, 10), np.ones(6), np.broadcast_to(efforts, 6)]
    cost = reaching(robot, goal, weights, duration, start=goal + OFFSET, steps=50)
    return replace(cost, goal=np.pad(goal, (0, 6)))


@pytest.fixture(scope="module")
def ur5(data):
    robot = Robot.from_urdf(data / "robots/urdf/ur5_robot.urdf")
    return reach(robot, UR5_GOAL, [0.005, 0.002, 0.005, 0.05, 0.05, 0.05], 2)


@pytest.fixture(scope="module")
def kinova(data):
    """Its wrist is so light that a held torque changes its speed much within one step."""
    return reach(Robot.from_urdf(data / "robots/urdf/kinova.urdf"), KINOVA_GOAL, 0.03, 2.5)


def between_steps(mimic):
    """Simulate each held torque, and return q, v and a at nine times in every step."""
    robot, rows = mimic.system, []
    model, data, count = robot.model, robot.model.createData(), len(robot.joints)

    def rate(_, x, u):
        q, v = robot.configuration(x[:count]), x[count:]
        return np.r_[v, pin.aba(model, data, q, v, u - model.damping * v)]

    times = np.linspace(0, mimic.time[1], 9)
    for x, u in zip(mimic.states, mimic.controls, strict=False):
        states = solve_ivp(rate, times[[0, -1]], x, t_eval=times, args=(u,), rtol=1e-8, atol=1e-10).y.T
        rows += [np.r_[each, rate(0, each, u)[count:]] for each in states]
    return np.hsplit(np.array(rows), 3)


def positions(mimic, time):
    return CubicHermiteSpline(mimic.time, *np.hsplit(mimic.states, 2))(time)


def hand_pose(robot, q):
    data = robot.model.createData()
    pin.framesForwardKinematics(robot.model, data, robot.configuration(q))
    placement = data.oMf[robot.model.getFrameId(robot.hand)]
    return np.r_[placement.translation, pin.rpy.matrixToRpy(placement.rotation)]


def test_speed_limits_hold_between_the_steps(kinova):
    shares = np.abs(between_steps(imitate(kinova))[1]) / kinova.system.upper[6:12]
    assert shares.max() == pytest.approx(1, abs=2e-3)


def test_position_limits_hold_between_the_steps():
    """The joint starts towards its limit at speed, and turns back at it."""
    cost = reaching(chain(2), [0, 0], [1, 1, 0.1, 0.1, 0.02, 0.04], duration=1, steps=25)
    for limit in (0.05, 0.06, 0.07):
        mimic = imitate(cost, [0, 0, 2, 0], [-0.5, 0], limits=Limits(position={"joint1": (-1, limit)}))
        assert limit - 2e-3 < between_steps(mimic)[0][:, 0].max() < limit + 2e-4


def test_an_acceleration_that_drifts_under_held_torques_gets_more_steps(kinova):
    mimic = imitate(kinova, limits=Limits(acceleration=0.65))
    assert np.abs(between_steps(mimic)[2]).max() == pytest.approx(0.65, rel=0.02)


def test_a_whole_pose_of_the_hand_is_passed(ur5):
    free, rng = imitate(ur5), np.random.default_rng(0)
    for _ in range(3):
        pose = hand_pose(ur5.system, positions(free, 0.94) + rng.uniform(-0.3, 0.3, 6))
        mimic = imitate(ur5, hand_via=[(0.94, pose)])
        assert hand_pose(ur5.system, positions(mimic, 0.94)) == pytest.approx(pose, abs=5e-4)


def test_a_motion_ten_times_as_slow_is_found(kinova):
    assert_obeys_pinocchio(kinova.system, imitate(kinova, duration=25))


def test_torques_follow_a_very_slow_chain_of_integrators():
    cost = reaching(chain(2).driven_by("acceleration"), [0, 0], [0, 0, 0, 0, 1, 1], steps=10)
    mimic = imitate(cost, [-1.2, 0.3], [-1.9, -0.4], duration=60)
    assert_obeys_pinocchio(mimic.system, mimic)
    assert positions(mimic, 30) == pytest.approx([-1.55, -0.05], abs=1e-3)


def test_all_limits_at_once_on_a_chain_whose_torques_need_shorter_steps(ur5):
    robot, sizes = ur5.system.driven_by("acceleration"), (0.29, 0.49, 2.0)
    cost = reaching(robot, UR5_GOAL, np.repeat([10, 1, 0.1], 6), 3, steps=25)
    mimic = imitate(cost, UR5_GOAL + OFFSET, UR5_GOAL, limits=Limits({}, *sizes))
    speeds, step = np.pad(mimic.states[:, 6:], ((1, 1), (0, 0))), mimic.time[1]
    peaks = [np.abs(np.diff(speeds, order, axis=0)).max() / step**order for order in range(3)]
    assert len(mimic.controls) > 25
    assert all(0.9 * size < peak <= 1.001 * size for peak, size in zip(peaks, sizes, strict=True))
    assert np.abs(between_steps(mimic)[1]).max() <= 1.001 * sizes[0]


def test_a_free_duration_respects_a_low_speed_limit():
    """Time is dear, so the cheapest motion is nearly the quickest: 1.5 rad at 0.4 rad/s."""
    running = [lambda x, u, t: 100 + ca.sumsqr(x[2:]) + 0.01 * ca.sumsqr(u)]
    cost = Cost.from_features(chain(2), running, duration=2, steps=60)
    mimic = imitate(cost, [0, 0], [1.5, 0.5], duration="free", limits=Limits(velocity=0.4))
    assert 3.75 < mimic.duration < 1.07 * 3.75


def test_hopeless_tasks_are_refused_without_solving(ur5, monkeypatch):
    monkeypatch.delattr(planner, "solve_task")
    with pytest.raises(SolveError, match=r"shoulder_lift_joint moves 0\.55 rad .* at least 2\.75 s"):
        imitate(ur5, limits=Limits(velocity=0.2))
    with pytest.raises(SolveError, match=r"from the via-point at 1\.9 s to the goal"):
        imitate(ur5, via=[(1.9, UR5_GOAL + 1)])
    with pytest.raises(InputError, match=r"At the goal, .* collides with the sphere"):
        imitate(ur5, spheres=[(hand_pose(ur5.system, UR5_GOAL)[:3], 0.1)])


def test_least_times_have_their_closed_forms():
    speeds, accelerations = np.array([1, 9, 2, np.inf]), np.array([2, 2, np.inf, np.inf])
    assert least_times(np.full(4, 2.0), speeds, accelerations, 2) == pytest.approx([2.5, 2, 1, 0])
    assert least_times(np.full(4, 2.0), speeds, accelerations, 1) == pytest.approx([2.25, 2**0.5, 1, 0])
    assert least_times(np.full(4, 2.0), speeds, accelerations, 0) == pytest.approx([2, 2 / 9, 1, 0])


def test_any_guess_at_the_active_rows_gives_scipys_answer():
    rng = np.random.default_rng(0)
    for share in np.linspace(0, 1, 20):
        matrix, target = rng.standard_normal((40, 25)), rng.standard_normal(40)
        found = nonnegative(matrix.T @ matrix, -target @ matrix, rng.random(25) < share)
        assert found == pytest.approx(nnls(matrix, target)[0], abs=1e-9)


@pytest.mark.parametrize("numbers", [3, 6])
def test_hand_detours_are_predicted_on_the_true_kinematics(ur5, numbers):
    free, rng = imitate(ur5), np.random.default_rng(1)
    for time in (0.5, 0.9, 1.3):
        target = hand_pose(ur5.system, positions(free, time) + rng.uniform(-0.15, 0.15, 6))[:numbers]
        [price] = imitate(ur5, hand_via=[(time, target)]).findings.prices
        assert (price.predicted, price.doubt) == (pytest.approx(price.cost, rel=0.03), "")
        assert Detours.of(free).hand_via_cost(time, target) == pytest.approx(price.predicted)


def test_a_prediction_says_when_it_cannot_be_trusted():
    cost = reaching(chain(2), [0, 0], [1, 1, 0.1, 0.1, 0.02, 0.04], start=[1.5, 0], steps=60)
    goal, via = [1.5, 0], (1.0, [1.2, 0.9])
    free = Detours.of(imitate(cost, goal=goal))
    near = free.states[30, :2] + 0.02
    assert not free.predict(1.0, near).doubt
    assert "too large" in free.predict(1.0, [-1.5, 2.5]).doubt
    assert free.predict(1.0, [5, 0, 0], hand=True).cost == np.inf
    assert "other constraints" in Detours.of(imitate(cost, goal=goal, via=[via])).predict(0.5, near).doubt
    limits = Limits(velocity=1.05 * np.abs(free.states[:, 2:]).max())
    limited = imitate(cost, goal=goal, limits=limits)
    with pytest.warns(UserWarning, match="runs into a limit"):
        Detours.of(limited).via_cost(*via)


def test_newtons_method_the_sqp_and_ipopt_agree_under_bounds_and_a_via_point(kinova):
    free = imitate(kinova)
    slower = imitate(kinova, limits=Limits(velocity=0.5)).solution
    assert sqp(free.problem, slower.expansion, slower).points[0, :, :12] == pytest.approx(
        free.states, abs=1e-3
    )
    passing = imitate(kinova, via=[(1.013, positions(free, 1.013) + 0.1)])
    found = interior_point(passing.problem, free.solution.points)
    assert found.statuses == (Status.SOLVED,)
    assert found.points[0, :, :6] == pytest.approx(passing.states[:, :6], abs=1e-4)


def test_joints_that_stick_are_solved_for_on_few_steps():
    """Explicit steps of this length are unstable at rest, where friction is stiffest."""
    robot = Robot(chain_urdf(2).replace('damping="0.05"', 'damping="0.5" friction="0.8"'))
    mimic = imitate(reaching(robot, [0.6, 0.7], [60, 30, 2, 1, 1, 3], 1), [-1.2, 0.4], [0.6, 0.7])
    model, data = robot.model, robot.model.createData()

    def rate(_, x, u):
        return np.r_[x[2:], pin.aba(model, data, x[:2], x[2:], u - 0.5 * x[2:] - 0.8 * np.tanh(x[2:] / 0.05))]

    assert len(mimic.controls) <= 200
    for x, u, after in zip(mimic.states, mimic.controls, mimic.states[1:], strict=False):
        reached = solve_ivp(rate, mimic.time[:2], x, "Radau", args=(u,), rtol=1e-7, atol=1e-9).y[:, -1]
        assert reached == pytest.approx(after, abs=5e-3)
