"""JointTrajectory files, judged by the controller's own rules and on the curve that it would follow."""

import re
import subprocess
import sys

import numpy as np
import pinocchio as pin
import pytest
import yaml
from robot_builders import chain, swing
from ros_stand_ins import accepted_curve

from ioc_imitation import Cost, InputError, Motion, SolveError, imitate, read_demonstration, write_motion
from ioc_imitation.cli import main
from ioc_imitation.formats.joint_trajectory import joint_trajectory
from ioc_imitation.planning import Limits
from ioc_imitation.systems import BUILTIN_SYSTEMS

START, GOAL = [1.4, 0.2], [0.3, -0.6]


def reach(robot, effort=0.01):
    def running(x, u, _):
        return 20 * (x[0] - GOAL[0]) ** 2 + 20 * (x[1] - GOAL[1]) ** 2 + effort * (u[0] ** 2 + u[1] ** 2)

    return Cost.from_features(robot, [running], duration=1.5, start=START, goal=GOAL, steps=75)


def written(tmp_path, robot, motion):
    write_motion(tmp_path / "plan.yaml", robot, motion)
    message = yaml.safe_load((tmp_path / "plan.yaml").read_text("utf-8"))
    curve = accepted_curve(message, robot.joints)
    return message, curve, np.linspace(0, curve.x[-1], 3001)


def test_the_controller_would_follow_the_motion_from_rest_to_rest(tmp_path):
    robot = chain()
    mimic = imitate(reach(robot))
    message, curve, _ = written(tmp_path, robot, mimic)
    assert list(message) == ["header", "joint_names", "points"]
    for point, wanted in (message["points"][0], START), (message["points"][-1], GOAL):
        assert (point["positions"], point["velocities"], point["accelerations"]) == (wanted, [0, 0], [0, 0])
    step = mimic.time[1]
    hardest = np.abs(np.diff(mimic.states[:, :2], 2, axis=0)).max() / step**2
    assert curve.x[-1] == pytest.approx(mimic.duration + 2 * step)
    assert np.abs(curve(mimic.time + step) - mimic.states[:, :2]).max() <= 1.001 * step**2 * hardest / 6
    knots = curve.x[1:-1]
    assert np.abs(curve(knots + 1e-9, 2) - curve(knots - 1e-9, 2)).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_bounds_of_a_rough_motion_hold_between_the_points(tmp_path, seed):
    robot, step = chain(inertial=""), 0.02
    kicks = np.random.default_rng(seed).choice([-3.0, 3.0], (30, 2))
    accelerations = np.vstack([kicks, -kicks[::-1]])
    velocities = np.vstack([[0, 0], step * accelerations.cumsum(0)])
    positions = np.vstack([[0, 0], step * (velocities[:-1] + step * accelerations / 2).cumsum(0)])
    motion = Motion(step * np.arange(61), np.hstack([positions, velocities]), accelerations)
    _, curve, times = written(tmp_path, robot, motion)
    for order, values in enumerate([positions, velocities, accelerations]):
        assert (curve(times, order) <= values.max(0) + 1e-5).all()
        assert (curve(times, order) >= values.min(0) - 1e-5).all()
    own = joint_trajectory(robot, motion).at(times)
    np.testing.assert_allclose(own, [curve(times, order) for order in range(3)], atol=1e-5)


def test_a_motion_that_rides_its_limits_stays_within_them(tmp_path):
    robot = chain(extra='<limit lower="-0.6" upper="1.5" effort="11" velocity="1.6"/>')
    mimic = imitate(reach(robot, effort=1e-3))
    assert np.abs(mimic.controls).max() == pytest.approx(11)
    assert np.abs(mimic.states[:, 2:]).max() == pytest.approx(1.6)
    _, curve, times = written(tmp_path, robot, mimic)
    q, v, a = (curve(times, order) for order in range(3))
    data = robot.model.createData()
    torques = [pin.rnea(robot.model, data, *each).copy() for each in zip(q, v, a, strict=True)]
    assert np.abs(torques).max() <= 11.001
    assert np.abs(v).max() <= 1.6001
    assert q.min() >= -0.6 - 1e-9
    assert curve.x[-1] < 1.15 * mimic.duration


@pytest.mark.parametrize("limits", [{"velocity": 1.5, "acceleration": 5}, {"acceleration": 8, "jerk": 100}])
def test_tighter_limits_hold_on_the_controllers_curve(tmp_path, limits):
    robot = chain(inertial="")
    _, curve, times = written(tmp_path, robot, imitate(reach(robot, effort=1e-3), limits=Limits(**limits)))
    for kind, limit in limits.items():
        order = ["position", "velocity", "acceleration", "jerk"].index(kind)
        assert 0.85 * limit < np.abs(curve(times, order)).max() < 1.001 * limit


def test_the_curve_keeps_close_to_a_via_point(tmp_path):
    robot = chain(inertial="")
    mimic = imitate(reach(robot), via=[(0.7, [0.9, 0.2])])
    assert np.abs(np.diff(mimic.states[:, :2], 2, axis=0)).max() / 6 > 2e-3
    _, curve, _ = written(tmp_path, robot, mimic)
    assert np.abs(curve(mimic.time + curve.x[1]) - mimic.states[:, :2]).max() < 6e-4


def test_small_end_velocities_are_blended_without_harder_accelerations(tmp_path):
    robot = chain(inertial="")
    mimic = imitate(reach(robot, effort=5), [*START, -0.09, 0.05], [*GOAL, -0.08, 0.09], steps=300)
    message, curve, times = written(tmp_path, robot, mimic)
    assert [message["points"][row]["positions"] for row in (0, -1)] == [START, GOAL]
    assert (np.abs(curve(times, 2)).max(0) < 1.02 * np.abs(mimic.controls).max(0)).all()
    assert np.abs(curve(times)[:, None] - mimic.states[:, :2]).max(2).min(0).max() < 0.003


def test_a_moving_end_is_refused_with_options_that_mend_it(tmp_path, capsys):
    robot, output = chain(), tmp_path / "plan.yaml"
    moving = Cost.from_features(
        robot, [lambda x, u, t: u.T @ u], duration=1, start=[1, 0, 2, 0], goal=[0] * 4
    )
    moving.save(tmp_path / "cost.json")
    command = ["imitate", str(tmp_path / "cost.json"), "-o", str(output)]
    assert main([*command, "--start=0.5,0"]) == 0
    earlier = output.read_text()
    assert main(command) == 2
    complaint = capsys.readouterr().err
    assert "shoulder moves at 2 rad/s" in complaint
    assert output.read_text() == earlier
    assert main(command + re.findall(r"--\w+=\S+", complaint)) == 0
    accepted_curve(yaml.safe_load(output.read_text()), robot.joints)


def test_what_a_trajectory_controller_cannot_do_is_refused(tmp_path):
    path, rest = tmp_path / "plan.mcap", Motion(np.arange(3.0), np.zeros((3, 4)), np.zeros((2, 2)))
    with pytest.raises(InputError, match="no joints"):
        write_motion(path, BUILTIN_SYSTEMS["ocp1"](), Motion(rest.time, rest.states[:, :2], rest.controls))
    with pytest.raises(InputError, match="shoulder, which has no motor"):
        joint_trajectory(chain().replace(actuated=["elbow"]), rest)
    with pytest.raises(SolveError, match="N m of shoulder, whose limit is 3"):
        write_motion(path, chain(extra='<limit lower="-1" upper="1" effort="3" velocity="1"/>'), rest)
    with pytest.raises(SolveError, match="past its limits"):
        write_motion(path, chain(extra='<limit lower="1" upper="2" effort="30" velocity="1"/>'), rest)
    with pytest.raises(InputError, match="rest to rest"):
        write_motion(path, chain(), swing(chain()))
    assert not list(tmp_path.iterdir())


def test_an_uneven_clock_is_resampled(tmp_path):
    time = 2 * np.linspace(0, 1, 201) ** 1.3
    columns = [1 - np.cos(np.pi * time), np.pi * np.sin(np.pi * time)]
    robot = chain(["only"], inertial="")
    _, curve, _ = written(tmp_path, robot, Motion(time, np.column_stack(columns), np.zeros((200, 1))))
    np.testing.assert_allclose(curve(time + 0.01)[:, 0], columns[0], atol=1e-3)


def test_the_bag_holds_what_the_yaml_does_and_names_stay_text(tmp_path):
    robot = chain(["no", "1e3: [é"])
    mimic = imitate(reach(robot))
    message, curve, _ = written(tmp_path, robot, mimic)
    assert message["joint_names"] == ["no", "1e3: [é"]
    for _ in range(2):
        write_motion(tmp_path / "plan.mcap", robot, mimic)
    read = read_demonstration(tmp_path / "plan.mcap", robot, topic="/joint_trajectory")
    assert read.positions.tolist() == [point["positions"] for point in message["points"]]
    np.testing.assert_array_equal(read.time, curve.x)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plan.mcap", "plan.yaml"]


def test_the_writers_load_their_libraries_only_when_used():
    code = "import sys, ioc_imitation.formats; print({'rosbags', 'scipy.interpolate'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("drive", ["acceleration", "effort"])
def test_limits_that_bind_for_most_of_the_motion_are_met(drive):
    """The quickest move within them takes 1.1 s of the 1.5 s."""
    robot = chain(inertial="") if drive == "acceleration" else chain()
    mimic = imitate(reach(robot, 1e-3), limits=Limits(acceleration=5, jerk=40))
    speeds, step = np.pad(mimic.states[:, 2:], ((1, 1), (0, 0))), mimic.time[1]
    assert 4.8 < np.abs(np.diff(speeds, axis=0)).max() / step <= 5.001
    assert 39 < np.abs(np.diff(speeds, 2, axis=0)).max() / step**2 <= 40.001
    assert mimic.states[-1] == pytest.approx([*GOAL, 0, 0], abs=1e-6)
    assert mimic.optimality_residual < 1e-4
