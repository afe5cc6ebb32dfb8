"""Stand-ins for the parts of ROS 2 that no package index has: the trajectory controller, and launch."""

import runpy
import sys
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
from scipy.interpolate import BPoly

FIELDS = ("positions", "velocities", "accelerations")


def accepted_curve(message, joints, before=None):
    """Apply joint_trajectory_controller's rules to a message's fields, and join its points as it does.

    `before` is the robot's (q, v, a) on receipt. Returns q(t) as quintics, in the order of `joints`.
    """
    points = message["points"]
    assert message["header"]["stamp"] == {"sec": 0, "nanosec": 0}
    assert sorted(message["joint_names"]) == sorted(joints)
    assert points
    assert np.abs(points[-1]["velocities"]).max() <= np.finfo(np.float32).eps
    assert all(len(point[field]) == len(joints) for point in points for field in FIELDS)
    assert not any(len(point["effort"]) for point in points)
    ticks = [
        point["time_from_start"]["sec"] * 10**9 + point["time_from_start"]["nanosec"] for point in points
    ]
    assert (np.diff(ticks) > 0).all()
    order = [list(message["joint_names"]).index(joint) for joint in joints]
    knots = [np.array([point[field] for field in FIELDS])[:, order] for point in points]
    if before is not None and ticks[0] > 0:
        ticks, knots = [0, *ticks], [np.array(before), *knots]
    return BPoly.from_derivatives(np.array(ticks) / 1e9, knots)


class Arm:
    """A robot that does just what its trajectory controller commands, unless it is `blocked`."""

    def __init__(self, joints, positions):
        self.joints, self.blocked, self.received = list(joints), False, []
        self.place(positions)

    def place(self, positions):
        self._rest, self._curve, self._began = np.array(positions, float), None, 0.0

    def receive(self, message, now):
        self.received.append(message)
        self._curve, self._began = accepted_curve(message, self.joints, self.state(now)), now

    def is_over(self, now):
        return self._curve is None or now >= self._began + self._curve.x[-1]

    def state(self, now):
        """Return q, v and a."""
        if self._curve is None or self.blocked:
            return self._rest, 0 * self._rest, 0 * self._rest
        time = np.clip(now - self._began, 0, self._curve.x[-1])
        self._rest = self._curve(time)
        return self._rest, self._curve(time, 1), self._curve(time, 2)


class Action:
    """The controller's action as a client of rclpy sees it. It answers, and ends goals, in `update`."""

    def __init__(self, arm):
        self.arm, self.active, self.deaf, self.cancels = arm, True, False, True
        self._sent, self._result, self._cancel = None, None, False

    def send_goal_async(self, message):
        self._sent = message, Future()
        return self._sent[1]

    def _ask_cancel(self):
        self._cancel, answer = self.cancels, Future()
        answer.set_result(SimpleNamespace(goals_canceling=["the goal"] * self.cancels))
        return answer

    def update(self, now):
        if self._sent and not self.deaf:
            (message, response), self._sent, self._cancel = self._sent, None, False
            if self.active:
                self.arm.receive(message, now)
                self._result = Future()
            response.set_result(
                SimpleNamespace(
                    accepted=self.active,
                    get_result_async=lambda: self._result,
                    cancel_goal_async=self._ask_cancel,
                )
            )
        if self._result and self._cancel:
            self.end(now, status=5)
        elif self._result and self.arm.is_over(now):
            self.end(now, status=4)

    def end(self, now, status, error_code=0, error_string=""):
        if status != 4:
            self.arm.place(self.arm.state(now)[0])
        future, self._result = self._result, None
        result = SimpleNamespace(error_code=error_code, error_string=error_string)
        future.set_result(SimpleNamespace(status=status, result=result))


def launch(path, **given):
    """Return the nodes and processes that a launch file starts, with every substitution made."""
    values = {}

    def declare(name, *, description, default_value=None):
        assert isinstance(default_value, str | None) and description
        values[name] = given.pop(name, default_value)
        assert values[name] is not None, f"{name} is required"

    def typed(configuration, *, value_type):
        text = configuration.perform(None)
        return {"true": True, "false": False}[text] if value_type is bool else value_type(text)

    ros = Mock(
        LaunchDescription=list,
        LaunchContext=object,
        DeclareLaunchArgument=declare,
        LaunchConfiguration=lambda name: SimpleNamespace(perform=lambda _: values[name]),
        ParameterValue=lambda value, value_type: lambda: typed(value, value_type=value_type),
        Node=lambda *, package, executable, parameters, output: SimpleNamespace(
            package=package, executable=executable, parameters={k: v() for k, v in parameters[0].items()}
        ),
        ExecutableInPackage=SimpleNamespace,
        ExecuteProcess=lambda *, cmd, output: SimpleNamespace(**vars(cmd[0]), arguments=cmd[1:]),
        OpaqueFunction=lambda *, function: function(None)[0],
    )
    names = [
        "",
        ".actions",
        ".substitutions",
        "_ros.actions",
        "_ros.parameter_descriptions",
        "_ros.substitutions",
    ]
    with patch.dict(sys.modules, {f"launch{name}": ros for name in names}):
        actions = runpy.run_path(str(Path(path)))["generate_launch_description"]()
    assert not given, f"{path} declares no {list(given)}"
    return [action for action in actions if action is not None]
