"""What the ROS nodes decide, on a simulated clock and without rclpy. `.ci/ros` runs the nodes themselves."""

import ast
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest
from robot_builders import chain
from ros_stand_ins import Action, Arm, accepted_curve, launch
from scipy.interpolate import CubicHermiteSpline

from ioc_imitation import Cost, InputError, SolveError, imitate, read_demonstration
from ioc_imitation.cli import build_parser
from ioc_imitation.ros import recorder as recording
from ioc_imitation.ros.braking import LAG
from ioc_imitation.ros.goals import Goal
from ioc_imitation.ros.imitator import Imitator
from ioc_imitation.ros.joint_states import JointState
from ioc_imitation.ros.planning import check_preview
from ioc_imitation.ros.recorder import Recorder
from ioc_imitation.ros.settings import ImitateSettings, RecordSettings

ROOT = Path(__file__).parents[1]
DEFAULTS, GOAL, TICK = ImitateSettings(), [0.3, -0.6], 0.02


def reach(robot, **ends):
    def running(x, u, _):
        return 5 * (x[0] - GOAL[0]) ** 2 + 5 * (x[1] - GOAL[1]) ** 2 + x[2:].T @ x[2:] + 0.01 * u.T @ u

    return Cost.from_features(robot, [running], duration=1, steps=50, start=[1, 0], **ends)


@pytest.fixture(scope="module")
def cost():
    return reach(chain(), goal=[*GOAL, 0.5, 0])


class Cell:
    """An imitator and an arm on one clock. The arm reports its joints backwards, one in each message."""

    def __init__(
        self, cost, positions=(1.1, 0.1), joints=("shoulder", "elbow"), velocities=True, action=False
    ):
        self.arm, self.now, self.silent, self.delay = Arm(joints, positions), 100.0, set(), 0.0
        self.velocities, self.drift, self.noise = velocities, 0.0, 0.0
        self.action, self.frozen_at, self.history = Action(self.arm), np.inf, []
        self.imitator = Imitator(
            cost,
            lambda sent: self.arm.receive(sent.to_dict(), self.now),
            lambda sent: Goal(self.action.send_goal_async(sent.to_dict()), lambda: None) if action else None,
        )
        self.run(0.3)

    def run(self, seconds):
        """Return the verdicts given meanwhile."""
        verdicts = []
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            self.action.update(self.now)
            if self.now <= self.frozen_at:
                self.history.append(self.arm.state(self.now))
            q, v, _ = self.history[max(0, len(self.history) - 1 - round(self.delay / TICK))]
            if self.drift:
                self.arm.place(q + self.drift * TICK)
            for index, joint in reversed(list(enumerate(self.arm.joints))):
                if joint not in self.silent:
                    state = JointState(
                        self.now, [joint], [q[index]], [v[index] + self.noise] * self.velocities
                    )
                    self.imitator.states.update(state, self.now)
            verdicts.append(self.imitator.watch(self.now))
        return list(filter(None, verdicts))

    def plan(self, **settings):
        return self.imitator.plan(self.now, replace(DEFAULTS, **settings))

    def execute(self):
        return self.imitator.execute(self.now, DEFAULTS)

    @property
    def positions(self):
        return self.arm.state(self.now)[0]


@pytest.mark.parametrize(("delay", "velocities"), [(0, True), (0.15, False)])
def test_planning_moves_nothing_and_executing_reaches_the_goal_slowly(cost, delay, velocities):
    cell = Cell(cost, velocities=velocities)
    cell.delay = delay
    plan = cell.plan()
    assert (cell.run(1), cell.arm.received) == ([], [])
    assert plan.trajectory.positions[0].tolist() == [1.1, 0.1]
    assert not plan.mimic.states[-1, 2:].any()
    cell.execute()
    assert cell.arm.received == [plan.trajectory.to_dict()]
    assert cell.run(4) == []
    with pytest.raises(InputError, match="following a plan"):
        cell.plan()
    [verdict] = cell.run(1)
    assert verdict.startswith("followed")
    np.testing.assert_allclose(cell.positions, GOAL, atol=1e-12)
    with pytest.raises(InputError, match="no plan"):
        cell.execute()


def test_a_stale_or_incomplete_state_is_refused(cost):
    with pytest.raises(InputError, match=r"incomplete: no position of elbow .* only of shoulder"):
        Cell(cost, [1], ["shoulder"]).plan()
    with pytest.raises(InputError, match="incomplete"):
        Cell(cost, [1, np.nan]).plan()
    cell = Cell(cost)
    cell.plan()
    cell.silent = {"elbow"}
    cell.run(0.6)
    for request in cell.execute, cell.plan:
        with pytest.raises(InputError, match=r"elbow is stale: 0\.6 s old"):
            request()
    cell.imitator.states.update(JointState(5.0, ["elbow"], [0.1]), cell.now)  # fresh, but stamped long ago
    with pytest.raises(InputError, match="stale"):
        cell.plan()
    assert not cell.arm.received


@pytest.mark.parametrize("velocities", [True, False])
def test_a_moving_robot_is_refused_even_if_it_reports_no_speed(cost, velocities):
    cell = Cell(cost, velocities=velocities)
    cell.drift = 0.2
    cell.run(0.3)
    with pytest.raises(InputError, match=r"moves at 0\.2"):
        cell.plan()


def test_a_robot_that_has_moved_is_refused_and_a_smaller_gap_is_closed_smoothly(cost):
    cell = Cell(cost)
    cell.plan()
    cell.arm.place([1.1, 0.111])
    cell.run(0.3)
    with pytest.raises(InputError, match=r"moved since the plan: elbow is 0\.011 rad"):
        cell.execute()
    assert not cell.arm.received
    cell.plan()
    cell.arm.place([1.1, 0.12])
    cell.run(0.3)
    cell.execute()
    cell.run(TICK)
    assert cell.positions[1] == pytest.approx(0.12, abs=1e-4)


def test_a_failed_plan_leaves_none_to_execute():
    cell = Cell(reach(chain(extra='<limit lower="-2" upper="2" effort="50" velocity="3"/>'), goal=GOAL))
    for error, settings in [
        (SolveError, {"duration": 0.1}),
        (InputError, {"goal": (3, 0)}),
        (InputError, {"goal": (0, 0, 1, 1)}),
        (InputError, {"joints": ("elbow",)}),
        (InputError, {"floor": (5,)}),
    ]:
        cell.plan()
        with pytest.raises(error):
            cell.plan(**settings)
        with pytest.raises(InputError, match="no plan"):
            cell.execute()


def test_a_blocked_robot_is_stopped_where_it_is(cost):
    cell = Cell(cost)
    cell.plan()
    cell.execute()
    cell.run(0.6)
    cell.arm.blocked, held = True, cell.positions
    [verdict] = cell.run(2)
    assert re.match(r"failed: .* from the plan", verdict)
    cell.arm.blocked = False
    np.testing.assert_allclose(cell.positions, held, atol=1e-9)


def test_a_robot_that_ignores_a_short_plan_fails_at_its_end(cost):
    cell = Cell(cost, [0.35, -0.6])
    cell.plan(speed=1)
    cell.arm.blocked = True
    cell.execute()
    assert re.match(r"failed: At the end, shoulder is 0\.05 rad from the goal", *cell.run(3))


@pytest.mark.parametrize("cause", ["request", "silence", "clock"])
def test_a_stop_brakes_without_turning_back(cost, cause):
    cell = Cell(cost)
    cell.plan()
    cell.execute()
    cell.run(0.9)
    if cause == "request":
        assert cell.imitator.stop(cell.now).startswith("stopped: braking")
    elif cause == "clock":
        assert "clock jumped back" in cell.imitator.watch(0.0)
    else:
        cell.silent = {"shoulder"}
        assert "stale" in cell.run(0.52)[0]
    before = cell.arm.state(cell.now)
    braking = accepted_curve(cell.arm.received[1], cell.arm.joints, before)
    speeds = braking(np.linspace(0, braking.x[-1], 50), 1) / before[1]
    assert speeds.min() > -0.02
    assert speeds.max() < 1.05
    assert cell.run(5) == []
    assert np.abs(cell.positions - GOAL).max() > 0.1


def swerve(robot):
    """The shoulder turns back on the way, and the elbow ends at its limit."""

    def running(x, u, t):
        return 200 * (x[0] + 0.5) ** 2 + u.T @ u

    return Cost.from_features(robot.replace(drive="acceleration"), [running], duration=1.5, goal=[0.6, -2])


@pytest.mark.parametrize("velocities", [True, False])
@pytest.mark.parametrize("fault", ["none", "old", "frozen", "delayed"])
@pytest.mark.parametrize("speed", [0.25, 1])
def test_no_state_makes_a_stop_by_the_topic_reverse_a_joint(monkeypatch, speed, fault, velocities):
    """Stopped at any moment, on request or by the watch, through a controller's quintic and its cubic."""
    cost = swerve(chain(extra='<limit lower="-2" upper="2" effort="500" velocity="9"/>'))
    plan, rng = Cell(cost).plan(speed=speed), np.random.default_rng(0)
    monkeypatch.setattr("ioc_imitation.ros.imitator.plan_from", lambda *_: plan)
    for moment, age in rng.uniform([0, 0.02], [plan.trajectory.duration, 0.6], (12, 2)):
        cell = Cell(cost, velocities=velocities)
        cell.plan()
        cell.execute()
        # Under fresh stamps, a start that is delayed by more than LAG cannot be told from a blocked robot.
        cell.delay = age * LAG / 0.6 * (fault == "delayed")
        cell.frozen_at = cell.now + moment - age if fault in ("old", "frozen") else np.inf
        for _ in range(round(moment / TICK)):
            if fault == "old" and cell.now > cell.frozen_at:
                cell.silent = set(cell.arm.joints)
            if cell.run(TICK):
                break
        cell.imitator.stop(cell.now)
        q, v, a = (each[0] for each in plan.trajectory.at(np.array([cell.now - 100.3])))
        quintic = accepted_curve(cell.arm.received[1], cell.arm.joints, (q, v, a))
        cubic = CubicHermiteSpline(quintic.x, [q, quintic(quintic.x[-1])], [v, 0 * v])
        times = np.linspace(0, quintic.x[-1], 100)
        assert (cubic(times, 1) * np.sign(v)).min() > -0.02
        # Given its acceleration, a joint on the point of turning does so, whatever it is sent.
        turning = -a * np.sign(v) * quintic.x[-1] > 13 * np.abs(v)
        assert (quintic(times, 1) * np.sign(v))[:, ~turning].min(initial=0) > -0.02
        assert np.abs(quintic(times[-1])).max() <= 2 + 1e-9


@pytest.mark.parametrize("velocities", [True, False])
@pytest.mark.parametrize("moment", [0, 0.6, 2])
def test_a_blocked_robot_whose_sensors_flicker_is_not_pushed_on(cost, moment, velocities):
    cell, rng = Cell(cost, velocities=velocities), np.random.default_rng(0)
    cell.plan()
    cell.execute()
    cell.run(moment)
    held = cell.positions
    while not cell.arm.received[1:]:
        cell.arm.place(held + rng.normal(0, 1e-5, 2))
        cell.noise = rng.uniform(-0.03, 0.03)
        cell.run(TICK)
    np.testing.assert_allclose(cell.arm.received[1]["points"][0]["positions"], held, atol=0.02)


@pytest.fixture
def acting(cost):
    """A cell whose goal is on its way to the controller's action."""
    cell = Cell(cost, action=True)
    cell.plan(speed=0.5)
    assert cell.execute().endswith("action.")
    return cell


def test_a_goal_is_followed_once_the_controller_and_the_joints_agree(acting):
    assert acting.imitator.starting
    [verdict] = acting.run(3)
    assert verdict.startswith("followed")
    assert len(acting.arm.received) == 1
    np.testing.assert_allclose(acting.positions, GOAL, atol=1e-12)


def test_an_inactive_controller_is_noticed_at_once(acting):
    acting.action.active = False
    assert re.match("refused: The controller rejected .* active", *acting.run(TICK))
    assert not acting.imitator.executing and not acting.arm.received


@pytest.mark.parametrize(("status", "word"), [(6, "aborted"), (5, "cancelled"), (4, "aborted")])
def test_the_controllers_verdict_is_passed_on_and_not_fought(acting, status, word):
    acting.run(0.8)
    acting.action.end(acting.now, status, -4, "Too far.")
    assert re.match(f"failed: .* was {word}: PATH_TOLERANCE_VIOLATED: Too far.$", *acting.run(1))
    assert len(acting.arm.received) == 1


@pytest.mark.parametrize("cause", ["request", "frozen", "before the answer"])
def test_a_stop_cancels_the_goal_and_aims_nowhere(acting, cause):
    acting.run(0 if cause == "before the answer" else 0.8)
    if cause == "frozen":
        acting.frozen_at = acting.now
        assert acting.run(0.6)[0].startswith("failed")
    else:
        assert "cancelled" in acting.imitator.stop(acting.now)
    assert acting.run(3) == []
    assert len(acting.arm.received) == 1 and not acting.imitator.executing
    assert np.abs(acting.positions - GOAL).max() > 0.1


def test_a_cancel_that_is_ignored_is_followed_by_braking(acting):
    acting.action.cancels = False
    acting.run(0.6)
    acting.imitator.stop(acting.now)
    assert "not confirmed" in acting.run(1)[0]
    assert np.abs(acting.positions - GOAL).max() > 0.1
    assert not acting.arm.state(acting.now)[1].any()


def test_a_goal_that_is_accepted_too_late_is_cancelled(acting):
    acting.action.deaf = True
    assert acting.run(2)[0].startswith("failed")
    acting.action.deaf, held = False, acting.positions
    assert acting.run(3) == []
    np.testing.assert_allclose(acting.positions, held)


def test_a_preview_replaces_only_a_page_of_ours(tmp_path):
    (tmp_path / "index.html").write_text("somebody's work")
    for name in "index.html", "plan.csv":
        with pytest.raises(InputError, match="page"):
            check_preview(str(tmp_path / name))


def test_a_stop_with_nothing_to_stop_sends_nothing(cost):
    cell = Cell(cost)
    cell.plan()
    cell.imitator.stop(cell.now)
    with pytest.raises(InputError, match="no plan"):
        cell.execute()
    assert not cell.arm.received


def test_a_plan_keeps_a_limits_file(cost, tmp_path):
    entry = "{has_velocity_limits: true, max_velocity: 1.0}"
    (tmp_path / "limits.yaml").write_text(f"joint_limits: {{shoulder: {entry}, elbow: {entry}}}")
    cell = Cell(cost)
    assert np.abs(cell.plan(speed=1).trajectory.velocities).max() > 1.2
    assert (
        np.abs(cell.plan(speed=1, limits=str(tmp_path / "limits.yaml")).trajectory.velocities).max()
        <= 1.00001
    )


def test_extrapolation_is_off_unless_asked_for(cost, monkeypatch):
    solve = Mock(wraps=imitate)
    monkeypatch.setattr("ioc_imitation.ros.planning.imitate", solve)
    for given in None, "false", "True", True:
        Cell(cost).plan(extrapolate=ImitateSettings.read({"extrapolate": given}.get).extrapolate)
    assert [call.kwargs["extrapolate"] for call in solve.call_args_list] == [False, False, True, True]
    with pytest.raises(InputError, match="neither true nor false"):
        ImitateSettings.read({"extrapolate": "no"}.get)


def test_a_start_just_past_a_limit_is_moved_onto_it():
    cost = reach(chain(extra='<limit lower="-2" upper="2" effort="50" velocity="9"/>'), goal=GOAL)
    cell = Cell(cost, [2.004, 0.1])
    assert cell.plan(speed=1).trajectory.positions.max() <= 2
    cell.execute()
    assert cell.run(2)[0].startswith("followed")


def test_a_free_end_comes_to_rest():
    plan = Cell(reach(chain())).plan()
    assert not plan.mimic.states[-1, 2:].any()
    assert np.abs(plan.trajectory.positions[-1] - [1.1, 0.1]).max() > 0.3


def test_a_continuous_joint_on_another_turn_takes_the_short_way():
    cell = Cell(reach(chain(kind="continuous", extra=""), goal=GOAL), [1.1 - 2 * np.pi, 0.1])
    np.testing.assert_allclose(cell.plan().trajectory.positions[-1], [GOAL[0] - 2 * np.pi, GOAL[1]])


def test_the_controllers_other_joints_hold_still_and_locks_are_checked():
    joints = ("waist", "shoulder", "elbow", "finger")
    cost = reach(chain(joints).replace(locked={"waist": 0.2, "finger": 0}), goal=GOAL)
    cell = Cell(cost, [0.21, 1.1, 0.1, 0.7], joints)
    cell.plan(joints=joints[::-1], speed=1)
    cell.execute()
    assert cell.run(2)[0].startswith("followed")
    np.testing.assert_allclose(cell.positions, [0.21, *GOAL, 0.7])
    with pytest.raises(InputError, match=r"waist locked at 0\.2, but it is at 1"):
        Cell(cost, [1, 1.1, 0.1, 0], joints).plan()


def test_parameters_may_be_text_and_are_checked():
    given = {"speed": 1, "goal": "[0.5, -1]", "joints": "['a', b]", "duration": "2.5"}
    settings = ImitateSettings.read(given.get)
    assert (settings.speed, settings.goal, settings.joints, settings.duration) == (
        1,
        (0.5, -1),
        ("a", "b"),
        2.5,
    )
    assert ImitateSettings.read({"goal": [0.5, -1.0]}.get).goal == (0.5, -1)
    for name, value in ("speed", 2), ("speed", "nan"), ("speed", True), ("goal", "up"), ("state_timeout", 0):
        with pytest.raises(InputError, match=f"parameter {name} cannot be"):
            ImitateSettings.read({name: value}.get)


def record(recorder, settings, stamped=True):
    """Record an arm at 100 Hz, in changing order, and a gripper that has a publisher of its own."""
    recorder.start(settings)
    for time in np.arange(100) / 100:
        stamp, order = (1.7e9 + time) * stamped, slice(None, None, 1 if round(100 * time) % 2 else -1)
        fields = ["shoulder", "elbow"], [np.sin(time), time], [np.cos(time), 1], [np.nan, np.nan]
        recorder.add(JointState(stamp, *(each[order] for each in fields)), 50 + time + 0.003 * stamped)
        if round(100 * time) % 10 == 0:
            recorder.add(JointState(stamp, ["=finger"], [0.04]), 50 + time)


@pytest.mark.parametrize("stamped", [True, False])
def test_a_recording_is_read_back_and_replaces_no_file(tmp_path, stamped):
    recorder, settings = Recorder(), RecordSettings(folder=str(tmp_path))
    (tmp_path / "demo_001.csv").write_text("earlier")
    record(recorder, settings, stamped)
    with pytest.raises(InputError, match="under way"):
        recorder.start(settings)
    assert "demo_002.csv, 100 samples of 3 joints" in recorder.stop(settings)
    assert (tmp_path / "demo_001.csv").read_text() == "earlier"
    assert ",'=finger.position" in (tmp_path / "demo_002.csv").read_text()
    read = read_demonstration(tmp_path / "demo_002.csv", chain())
    np.testing.assert_allclose(read.positions, np.column_stack([np.sin(read.time), read.time]), atol=1e-6)
    np.testing.assert_allclose(read.velocities[:, 0], np.cos(read.time), atol=1e-6)
    assert read.controls is None


def test_a_recording_survives_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_SAMPLES", 40)
    recorder, settings = Recorder(), RecordSettings(folder=str(tmp_path / "file"), joints=("elbow", "wrist"))
    (tmp_path / "file").touch()
    record(recorder, settings)
    with pytest.raises(InputError, match="Cannot write"):
        recorder.stop(settings)
    said = recorder.stop(replace(settings, folder=str(tmp_path)))
    assert re.search("40 samples of 1 joint.*No position of wrist.*limit of its length", said)
    with pytest.raises(InputError, match="Nothing is being recorded"):
        recorder.stop(settings)
    recorder.start(settings)
    with pytest.raises(InputError, match="Nothing was saved"):
        recorder.stop(settings)


@pytest.mark.parametrize(("name", "kind"), [("record", RecordSettings), ("imitate", ImitateSettings)])
def test_launch_files_and_docs_have_every_parameter(name, kind):
    [node] = launch(ROOT / "launch" / f"{name}.launch.py")
    assert kind.read(node.parameters.pop) == kind()
    assert node.parameters == {"use_sim_time": False}
    assert (ROOT / "resource" / node.executable).is_file()
    manual = (ROOT / "docs" / "ros.md").read_text("utf-8")
    assert [key for key, _, _ in kind.declared() if f"| `{key}` |" not in manual] == []


def test_the_view_launch_file_runs_a_real_command(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").touch()
    [view] = launch(
        ROOT / "launch/view.launch.py", robot="arm.urdf", trajectories=f"{tmp_path}/*.csv 'c d.mcap'"
    )
    found = build_parser().parse_args(view.arguments).trajectories
    assert found == [str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), "c d.mcap"]


def test_the_manifest_declares_what_the_nodes_import():
    declared = {each.text for each in ElementTree.parse(ROOT / "package.xml").findall("exec_depend")}
    imported = set()
    for path in [*ROOT.glob("ioc_imitation/ros/*.py"), *ROOT.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - declared - sys.stdlib_module_names == {"numpy", "ioc_imitation"}


def test_without_ros_a_node_says_what_it_needs():
    code = "import sys, ioc_imitation.ros as ros; sys.modules['rclpy'] = None; sys.exit(ros.record_node())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr[:28]) == (2, "error: This is a ROS 2 node,")
