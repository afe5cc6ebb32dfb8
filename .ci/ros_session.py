"""A user's session with the installed nodes: record, learn, plan, execute, stop.

ros_session.py PREFIX    runs in the current folder, in the environment that .ci/ros sets up

Each node is started with the executable and the parameters that its launch file gives.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
import yaml
from rcl_interfaces.srv import ListParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from ros_stand_ins import Arm, launch
from rosbags.rosbag2 import Reader
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from ioc_imitation.cli import main

PREFIX = Path(sys.argv[1])
# Every topic and service is in this namespace, so that no other node on the machine is spoken to.
SPACE = f"/check_{os.getpid()}"
START, GOAL = np.array([-1.0, 0.3]), np.array([0.2, -0.5])


def fields_of(value: Any) -> Any:
    """Return a message as plain data."""
    if hasattr(value, "get_fields_and_field_types"):
        return {name: fields_of(getattr(value, name)) for name in value.get_fields_and_field_types()}
    return value if isinstance(value, str | int | float) else [fields_of(each) for each in value]


class Bench(Node):
    """The robot with its controller, and the user."""

    def __init__(self) -> None:
        super().__init__("bench", namespace=SPACE)
        self.arm, self.silent, self.statuses, self.previews = (
            Arm(["elbow", "shoulder"], START[::-1]),
            False,
            [],
            [],
        )
        self.states = self.create_publisher(JointState, "joint_states", 10)
        self.create_timer(0.01, self.report)
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, "imitate/status", lambda m: self.statuses.append(m.data), latched)
        self.create_subscription(JointTrajectory, "imitate/preview", self.previews.append, latched)

    def start_controller(self) -> None:
        def receive(message: JointTrajectory) -> None:
            self.arm.receive(fields_of(message), time.monotonic())

        self.create_subscription(JointTrajectory, "arm_controller/joint_trajectory", receive, 10)

    @property
    def positions(self) -> np.ndarray:
        return self.arm.state(time.monotonic())[0][::-1]

    def report(self) -> None:
        message = JointState(name=self.arm.joints)
        message.header.stamp = self.get_clock().now().to_msg()
        message.position, message.velocity, _ = (each.tolist() for each in self.arm.state(time.monotonic()))
        if not self.silent:
            self.states.publish(message)

    def until(self, condition: Callable[[], Any]) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain; the statuses were {self.statuses}"
            rclpy.spin_once(self, timeout_sec=0.01)

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def place(self, positions: np.ndarray) -> None:
        self.arm.place(positions[::-1])
        self.wait(0.6)

    def call(self, kind: Any, service: str, **request: Any) -> Any:
        client = self.create_client(kind, service)
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**request))
        self.until(future.done)
        self.destroy_client(client)
        return future.result()

    def ask(self, service: str, expected: str) -> None:
        response = self.call(Trigger, service)
        assert response.message.startswith(expected), response
        assert response.success != expected.startswith("refused"), response

    def set(self, name: str, value: Any) -> bool:
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, "imitate/set_parameters", parameters=parameters).results[0].successful

    def verdict(self, expected: str) -> None:
        self.statuses.clear()
        self.until(lambda: any(each.startswith(("followed", "failed")) for each in self.statuses))
        assert self.statuses[-1].startswith(expected), self.statuses

    @contextmanager
    def running(self, name: str, **arguments: str) -> Iterator[subprocess.Popen]:
        path = PREFIX / "share/ioc_imitation/launch" / f"{name}.launch.py"
        [node] = launch(path, joint_states="joint_states", **arguments)
        Path("parameters.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": node.parameters}}))
        options = ["--ros-args", "-r", f"__ns:={SPACE}", "--params-file", "parameters.yaml"]
        process = subprocess.Popen([PREFIX / "lib" / node.package / node.executable, *options])
        try:
            declared = self.call(ListParameters, f"{name}/list_parameters").result.names
            assert set(node.parameters) <= set(declared), declared
            self.until(self.states.get_subscription_count)
            self.wait(0.5)
            yield process
            process.send_signal(signal.SIGINT)
            self.until(lambda: process.poll() is not None and not self.states.get_subscription_count())
            assert process.returncode == 0
        finally:
            process.kill()


def record(bench: Bench) -> None:
    """A guided motion of least jerk is saved on request, and a second one when the node is interrupted."""
    rest = {"velocities": [0, 0], "accelerations": [0, 0], "effort": []}
    point = {"positions": GOAL[::-1], "time_from_start": {"sec": 2, "nanosec": 0}, **rest}
    guided = fields_of(JointTrajectory(joint_names=bench.arm.joints)) | {"points": [point]}
    with bench.running("record", folder="taught"):
        bench.ask("record/stop", "refused: Nothing is being recorded")
        for number in (1, 2):
            bench.place(START + 0.2 * (number - 1))
            bench.ask("record/start", "recording")
            bench.wait(0.2)
            bench.arm.receive(guided, time.monotonic())
            bench.wait(2.3)
            if number == 1:
                bench.ask("record/stop", "saved")
    assert main(["learn", "two-link", "taught/demo_001.csv", "taught/demo_002.csv", "-o", "cost.json"]) == 0


def check_files() -> None:
    """ROS 2's own decoder finds in the bag just the fields that the YAML has."""
    for name in ("plan.yaml", "plan.mcap"):
        assert main(["imitate", "cost.json", "-o", name]) == 0
    with Reader(Path("plan.mcap")) as bag:
        [(_, _, raw)] = bag.messages()
    message = deserialize_message(bytes(raw), JointTrajectory)
    assert fields_of(message) == yaml.safe_load(Path("plan.yaml").read_text())


def check_bad_starts() -> None:
    """A node that cannot start says why, with no traceback."""
    for setting, cause in {"cost:=absent.json": "Cannot read", "controller:=no way": "Invalid topic"}.items():
        options = ["--ros-args", "-r", f"__ns:={SPACE}", "-p", "joint_states:=joint_states", "-p", setting]
        command = [PREFIX / "lib/ioc_imitation/ioc-imitation-imitate-node", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 2 and f"error: {cause}" in done.stderr, done.stderr


def imitate(bench: Bench) -> None:
    received = bench.arm.received
    received.clear()
    bench.place(START + 0.1)
    with bench.running(
        "imitate", controller="arm_controller", speed="0.5", preview_page="preview.html"
    ) as node:
        bench.ask("imitate/plan", "planned")
        bench.ask("imitate/execute", "refused: Nothing listens")
        assert not bench.set("controller", "another")
        bench.start_controller()
        bench.place(START + 0.12)
        bench.ask("imitate/execute", "refused: The robot has moved")
        assert bench.set("speed", 7)
        bench.ask("imitate/plan", "refused: The parameter speed")
        bench.ask("imitate/execute", "refused")
        assert bench.set("speed", 1)
        bench.silent = True
        bench.wait(0.8)
        bench.ask("imitate/plan", "refused: The state of shoulder is stale")
        bench.silent = False
        assert Path("preview.html").is_file()
        assert not received

        def begin() -> None:
            bench.place(START)
            bench.ask("imitate/plan", "planned")
            bench.wait(0.3)
            bench.ask("imitate/execute", "executing")

        assert bench.set("goal", (GOAL + 0.1).tolist())
        begin()
        bench.verdict("followed")
        bench.wait(0.3)
        assert received == [fields_of(bench.previews[-1])]
        np.testing.assert_allclose(bench.positions, GOAL + 0.1, atol=1e-9)

        bench.arm.blocked = True
        begin()
        bench.verdict("failed")
        bench.until(lambda: len(received) == 3)
        bench.arm.blocked = False
        bench.wait(0.3)
        np.testing.assert_allclose(bench.positions, START, atol=1e-9)

        assert bench.set("speed", 0.25)
        for stop in (lambda: bench.ask("imitate/stop", "stopped: braking"), node.terminate):
            received.clear()
            begin()
            bench.wait(2)
            stop()
            bench.until(lambda: len(received) == 2)
            bench.wait(0.6)
            assert len(received[-1]["points"]) == 1
            assert not np.abs(bench.arm.state(time.monotonic())[1]).max() > 1e-9
            assert np.abs(bench.positions - GOAL).max() > 0.3


if __name__ == "__main__":
    [view] = launch(PREFIX / "share/ioc_imitation/launch/view.launch.py", robot="two-link")
    assert os.access(PREFIX / "lib" / view.package / view.executable, os.X_OK)
    rclpy.init()
    bench = Bench()
    record(bench)
    check_files()
    check_bad_starts()
    imitate(bench)
    rclpy.shutdown()
    print("The nodes recorded, planned, refused, moved and stopped as they should.")
