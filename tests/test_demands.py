"""Via-points, hand goals and limits, against closed forms and Pinocchio."""

import json
from dataclasses import replace

import casadi as ca
import numpy as np
import pinocchio as pin
import pytest
from robot_builders import chain
from scipy.interpolate import CubicHermiteSpline

from ioc_imitation import Cost, InputError, Limits, SolveError, imitate, read_limits, read_motion
from ioc_imitation.cli import main
from ioc_imitation.planning.detours import Detours

JOINTS = ("shoulder", "elbow", "wrist")
GOAL = np.array([1.2, -0.6, 0.4])


@pytest.fixture(scope="module", params=["effort", "acceleration", "jerk"])
def cost(request):
    weight = {"effort": 0.01, "acceleration": 0.01, "jerk": 1e-4}[request.param]
    running = [lambda x, u, t: 5 * ca.sumsqr(x[:3] - GOAL) + ca.sumsqr(x[3:6]) + weight * ca.sumsqr(u)]
    robot = chain(JOINTS).driven_by(request.param)
    return Cost.from_features(robot, running, duration=1.5, start=[0.2, 0.5, 0], goal=GOAL, steps=60)


@pytest.fixture(scope="module")
def demo_cost(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(folder)]) == 0
    return folder / "cost.json"


def positions(mimic, time):
    return CubicHermiteSpline(mimic.time, *np.hsplit(mimic.states, 2))(time)


def hand(robot, q):
    data = robot.model.createData()
    pin.framesForwardKinematics(robot.model, data, q)
    return data.oMf[robot.model.getFrameId(robot.hand)]


def test_a_detour_of_least_acceleration_has_its_closed_form():
    """Between two rests the cheapest way through d at T / 2 has an integral of a^2 of 192 d^2 / T^3."""
    robot = chain(["only"]).driven_by("acceleration")
    cost = Cost.from_features(robot, [lambda x, u, t: u**2], duration=2, start=[0], goal=[0], steps=200)
    detours, expected = Detours.of(imitate(cost)), 192 * 0.3**2 / 8
    assert detours.via_cost(1, [0.3]) == pytest.approx(expected, rel=1e-3)
    assert 0.3**2 / detours.covariances[100, 0, 0] / 2 == pytest.approx(expected, rel=1e-3)
    assert imitate(cost, via=[(1, [0.3])]).total_cost == pytest.approx(expected, rel=1e-3)


def test_via_points_between_nodes_are_passed_and_priced(cost):
    via = [(1.013, [1.3, -0.2, 0.1]), (0.407, [0.3, 0.6, -0.3])]
    free, mimic = imitate(cost), imitate(cost, via=via, steps=240)
    for time, wanted in via:
        assert positions(mimic, time) == pytest.approx(wanted, abs=5e-4)
    prices = [price.cost for price in mimic.findings.prices]
    assert min(prices) > 0
    assert sum(prices) == pytest.approx(mimic.total_cost - free.total_cost, rel=0.02)


def test_the_tube_predicts_small_detours_from_a_learned_cost(demo_cost):
    cost, rng = Cost.load(demo_cost), np.random.default_rng(0)
    free = imitate(cost)
    for time in rng.uniform(0.1, 0.9, 5):
        point = positions(free, time) + rng.uniform(-0.05, 0.05, 2)
        solved = imitate(cost, via=[(time, point)]).total_cost - free.total_cost
        assert Detours.of(free).via_cost(time, point) == pytest.approx(solved, rel=0.1)
    point = hand(cost.system, positions(free, 0.4) + 0.01).translation
    solved = imitate(cost, hand_via=[(0.4, point)]).total_cost - free.total_cost
    assert Detours.of(free).hand_via_cost(0.4, point) == pytest.approx(solved, rel=0.1)


def test_the_hand_passes_and_ends_where_it_is_asked(cost):
    passed, goal = [1.0, 0, -0.4], [0.7, 0, -0.6]
    mimic = imitate(cost, hand_via=[(0.61, passed)], hand_goal=goal)
    assert hand(cost.system, positions(mimic, 0.61)).translation == pytest.approx(passed, abs=5e-4)
    assert hand(cost.system, mimic.states[-1, :3]).translation == pytest.approx(goal, abs=1e-5)
    assert mimic.states[-1, 3:] == pytest.approx(0, abs=1e-9)


def test_a_planar_arm_meets_targets_that_are_rounded_off_its_plane(cost):
    mimic = imitate(cost, hand_via=[(0.61, [1.0, 4e-5, -0.4])], hand_goal=[0.7, -4e-5, -0.6])
    assert hand(cost.system, positions(mimic, 0.61)).translation == pytest.approx([1, 0, -0.4], abs=5e-4)
    assert hand(cost.system, mimic.states[-1, :3]).translation == pytest.approx([0.7, 0, -0.6], abs=1e-5)


def test_a_hand_goal_leaves_spare_joints_to_the_cost(cost):
    mimic = imitate(cost, hand_goal=[0.7, 0, -0.6])
    for turn in (-0.05, 0.05):  # the wrist does not move the hand's origin
        other = imitate(cost, goal=mimic.states[-1, :3] + [0, 0, turn])
        assert other.total_cost > mimic.total_cost
    posed = imitate(cost, hand_goal=[0.7, 0, -0.6, 0, 0.5, 0])
    assert hand(cost.system, posed.states[-1, :3]).rotation == pytest.approx(
        pin.rpy.rpyToMatrix(0, 0.5, 0), abs=1e-4
    )


def test_a_cost_learned_between_fixed_ends_keeps_spare_joints_as_demonstrated(cost):
    shown = imitate(cost, goal=GOAL + np.array([0, 0, 1])).solution.expansion.motion(0)
    learned = replace(cost, goal=shown.states[-1], demonstrations=(shown,))
    end = imitate(learned, hand_goal=[0.85, 0, -0.6]).states[-1, :3]
    assert hand(cost.system, end).translation == pytest.approx([0.85, 0, -0.6], abs=1e-6)
    assert end[2] == pytest.approx(GOAL[2] + 1, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "order"), [("velocity", 0), ("acceleration", 1), ("jerk", 2), ("effort", 0)]
)
def test_a_limit_holds_and_binds(cost, kind, order):
    def peak(mimic):
        series = mimic.controls if kind == "effort" else np.pad(mimic.states[:, 3:], ((1, 1), (0, 0)))
        return np.abs(np.diff(series, order, axis=0)).max() / mimic.time[1] ** order

    duration = 0.6 if kind == "effort" else 1.5  # quick enough that the peak is not the weight at rest
    # The jerk peaks at the jump from rest, far above what it is on the way.
    limit = {"effort": 0.9, "jerk": 0.3}.get(kind, 0.7) * peak(imitate(cost, duration=duration))
    mimic = imitate(cost, duration=duration, limits=[Limits(**{kind: limit}), Limits(**{kind: 2 * limit})])
    assert 0.9 * limit < peak(mimic) <= 1.001 * limit
    assert mimic.findings.prices[0].cost > 0


def test_impossible_demands_are_refused(cost):
    for demands in ({"limits": Limits(velocity=0.1)}, {"via": [(0.01, [3, 3, 3])]}):
        with pytest.raises(SolveError, match="No motion"):
            imitate(cost, **demands)
    for message, demands in {
        "between 0 and 1.5": {"via": [(2, GOAL)]},
        "outside its limits": {"via": [(1, [9, 0, 0])]},
        "list of": {"via": (1, GOAL)},
        "only one": {"goal": GOAL, "hand_goal": [1, 0, 0]},
        "No pose": {"hand_goal": [5, 0, 0]},
        "no joint": {"limits": Limits(velocity={"elbo": 1})},
        "The goal has": {"limits": Limits(position={"shoulder": (0, 1)})},
        "no room": {"limits": Limits(jerk=-1)},
        "not positive": {"spheres": [([1, 1, 1], 0)]},
    }.items():
        with pytest.raises(InputError, match=message):
            imitate(cost, **demands)


def test_moveit_limits_are_read(tmp_path):
    path = tmp_path / "joint_limits.yaml"
    path.write_text(
        "default_velocity_scaling_factor: 0.1\njoint_limits:\n"
        "  a: {has_velocity_limits: true, max_velocity: 2e0, has_jerk_limits: false, max_jerk: 1}\n"
        "  b: {has_acceleration_limits: true, max_acceleration: 0,"
        " min_position: -1, max_position: !degrees 90 }"
    )
    limits = read_limits(path)
    assert (limits.velocity, limits.acceleration, limits.jerk) == ({"a": 2}, {}, {})
    assert limits.position == {"b": (-1, np.pi / 2)}
    for text in (
        "",
        "[",
        "joint_limits: [1]",
        "joint_limits: {a: {max_jerk: fast}}",
        "!!python/name:os.getcwd",
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=r"joint_limits\.yaml"):
            read_limits(path)


def test_universal_robots_limits_are_read(data):
    limits = read_limits(data / "robots/xacro-ur5e/ur_description/config/ur5e/joint_limits.yaml")
    assert (limits.velocity["elbow_joint"], limits.effort["elbow_joint"]) == (np.pi, 150)


def test_what_lies_outside_the_demonstrations_is_said(demo_cost):
    cost = Cost.load(demo_cost)
    assert not imitate(cost).findings.extrapolation
    mimic = imitate(cost, cost.start[:2] + np.array([0, 0.3]))
    assert "The start lies outside what was demonstrated, by 0.3 rad in elbow.position." in str(mimic)


def test_the_command_takes_every_kind_of_constraint(demo_cost, tmp_path, capsys):
    out, scene, limits = tmp_path / "mimic.csv", tmp_path / "scene.html", tmp_path / "limits.yaml"
    limits.write_text("joint_limits: {elbow: {max_velocity: 5.5}}")
    options = (
        "--via 0.2:-2,2 --hand-via 0.85:1.5,-0.8,0 --sphere 2.9,-0.7,0,0.2 --box 0,3,0,1,1,1 --floor=-0.3"
    )
    command = ["imitate", str(demo_cost), "-o", str(out), "--scene", str(scene), "--limits", str(limits)]
    assert main([*command, *options.split(), "--max-jerk", "5000", "--json"]) == 0
    summary, motion = json.loads(capsys.readouterr().out), read_motion(out, Cost.load(demo_cost).system)
    assert (len(summary["prices"]), summary["obstacles"]["verdict"]) == (6, "clear")
    assert positions(motion, 0.2) == pytest.approx([-2, 2], abs=1e-4)
    assert np.abs(motion.states[:, 3]).max() <= 5.5
    assert all(f'"kind":"{kind}"' in scene.read_text() for kind in ("Sphere", "Box", "Floor", "ViaPoint"))
    written = out.read_bytes()
    assert main([*command, "--floor", "1"]) == 2
    assert main([*command, "--max-velocity", "0.5", "--via", "0.5:0,0"]) == 3
    assert out.read_bytes() == written


def test_a_motion_that_keeps_its_shape_changes_speed_at_its_ends_too():
    running = [lambda x, u, t: 30 * ca.sumsqr(x[:2] - ca.sin(3 * t)) + ca.sumsqr(u)]
    cost = Cost.from_features(
        chain(inertial=""), running, duration=1, start=[0, 0, 0.5, -0.2], goal=[1, 0.5, 0.3, 0], steps=20
    )
    cost = replace(cost, features=tuple(replace(each, timed_for=1.0) for each in cost.features))
    own, slow = imitate(cost), imitate(cost, duration=4)
    assert slow.states == pytest.approx(own.states / [1, 1, 4, 4], abs=1e-6)
    assert imitate(cost, cost.start, duration=4).states[0] == pytest.approx(cost.start)
