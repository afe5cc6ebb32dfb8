"""A user's session with the installed nodes: record, learn, plan, execute, stop.

ros_session.py PREFIX    runs in the current folder, in the environment that .ci/ros sets up

Each node is started with the executable and the parameters that its launch file gives. The robot lives on a
simulated clock, which advances only as the node keeps up, so no outcome depends on the machine's speed.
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
from control_msgs.action import FollowJointTrajectory, GripperCommand
from geometry_msgs.msg import PoseStamped, TransformStamped
from rcl_interfaces.srv import ListParameters, SetParameters
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.task import Future
from rclpy.time import Time
from ros_stand_ins import Arm, launch
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory

from ioc_imitation.cli import main

PREFIX = Path(sys.argv[1])
# Every topic and service is in this namespace, so that no other node on the machine is spoken to.
SPACE = f"/check_{os.getpid()}"
START, GOAL = np.array([-1.0, 0.3]), np.array([0.2, -0.5])
SERVICES = {"record": ["start", "stop"], "imitate": ["plan", "execute", "stop"]}
TICK, PATIENCE = 0.01, 120
"""Seconds of the simulated clock, and of the real one after which a wait is given up."""


def fields_of(value: Any) -> Any:
    """Return a message as plain data."""
    if hasattr(value, "get_fields_and_field_types"):
        return {name: fields_of(getattr(value, name)) for name in value.get_fields_and_field_types()}
    return value if isinstance(value, str | int | float) else [fields_of(each) for each in value]


class TrajectoryServer:
    """The controller's action. As joint_trajectory_controller's, it is there while `active` is false too."""

    def __init__(self, bench: "Bench") -> None:
        self.bench, self.active, self.cancelled = bench, False, 0
        self.ending: Future | None = None
        self.action = ActionServer(
            bench,
            FollowJointTrajectory,
            "arm_controller/follow_joint_trajectory",
            self.execute,
            goal_callback=lambda _: GoalResponse.ACCEPT if self.active else GoalResponse.REJECT,
            cancel_callback=self.cancel,
            callback_group=ReentrantCallbackGroup(),
        )

    async def execute(self, goal: Any) -> Any:
        self.bench.arm.receive(fields_of(goal.request.trajectory), self.bench.now)
        self.ending = Future(executor=rclpy.get_global_executor())
        result = await self.ending
        (goal.canceled if goal.is_cancel_requested else goal.abort if result.error_code else goal.succeed)()
        return result

    def cancel(self, _: Any) -> CancelResponse:
        self.cancelled += 1
        self.end()
        return CancelResponse.ACCEPT

    def end(self, **result: Any) -> None:
        """Hold the robot where it is, and give the verdict."""
        self.bench.arm.place(self.bench.arm.state(self.bench.now)[0])
        ending, self.ending = self.ending, None
        ending.set_result(FollowJointTrajectory.Result(**result))


class Bench(Node):
    """The robot with its controller, the clock, and the user."""

    def __init__(self) -> None:
        super().__init__("bench", namespace=SPACE)
        self.arm, self.ticks, self.silent = Arm(["elbow", "shoulder"], START[::-1]), 1000, False
        self.statuses, self.previews, self.peer = [], [], None
        self.server, self.frozen, self.reported = None, False, None
        self.states = self.create_publisher(JointState, "joint_states", 10)
        self.clock = self.create_publisher(Clock, "clock", 10)
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(String, "imitate/status", lambda m: self.statuses.append(m.data), latched)
        self.create_subscription(JointTrajectory, "imitate/preview", self.previews.append, latched)
        # A server drops its answer to a client that it has not discovered, so all are there before it is.
        kinds = {"list_parameters": ListParameters, "set_parameters": SetParameters}
        self.callers = {
            f"{node}/{name}": self.create_client(kinds.get(name, Trigger), f"{node}/{name}")
            for node, names in SERVICES.items()
            for name in [*names, *kinds]
        }

    def start_controller(self) -> None:
        def receive(message: JointTrajectory) -> None:
            self.arm.receive(fields_of(message), self.now)

        self.create_subscription(JointTrajectory, "arm_controller/joint_trajectory", receive, 10)

    @property
    def now(self) -> float:
        return self.ticks * TICK

    @property
    def positions(self) -> np.ndarray:
        return self.arm.state(self.now)[0][::-1]

    def tick(self) -> None:
        """Advance the clock, report the state, and let the node have its turn."""
        self.ticks += 1
        if self.server and self.server.ending and self.arm.is_over(self.now):
            self.server.end()
        if not self.frozen:
            self.reported = self.arm.state(self.now)
        message = JointState(name=self.arm.joints)
        message.header.stamp = Time(seconds=self.now).to_msg()
        message.position, message.velocity, _ = (each.tolist() for each in self.reported)
        self.clock.publish(Clock(clock=message.header.stamp))
        if not self.silent:
            self.states.publish(message)
        if self.peer:
            self.call(f"{self.peer}/list_parameters")

    def until(self, condition: Callable[[], Any], meanwhile: Callable[[], Any] = lambda: None) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain; the statuses were {self.statuses}"
            rclpy.spin_once(self, timeout_sec=0.01)
            meanwhile()

    def wait(self, seconds: float) -> None:
        for _ in range(round(seconds / TICK)):
            self.tick()

    def place(self, positions: np.ndarray) -> None:
        self.arm.place(positions[::-1])
        self.wait(0.6)

    def call(self, service: str, **request: Any) -> Any:
        client = self.callers[service]
        self.until(client.service_is_ready)
        future = client.call_async(client.srv_type.Request(**request))
        self.until(future.done)
        return future.result()

    def ask(self, service: str, expected: str) -> None:
        response = self.call(service)
        assert response.message.startswith(expected), response
        assert response.success != expected.startswith("refused"), response

    def set(self, name: str, value: Any) -> bool:
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(f"{self.peer}/set_parameters", parameters=parameters).results[0].successful

    def plan(self) -> None:
        self.previews.clear()
        self.place(START)
        self.ask("imitate/plan", "planned")
        self.wait(0.3)

    def begin(self) -> float:
        """Plan and execute, and return the trajectory's duration, rounded up."""
        received = self.arm.received
        received.clear()
        self.plan()
        self.ask("imitate/execute", "executing")
        self.until(lambda: received and self.previews)
        assert received == [fields_of(self.previews[-1])]
        return received[0]["points"][-1]["time_from_start"]["sec"] + 1.0

    def verdict(self, expected: str, seconds: float) -> None:
        """Let the robot move for so long, and hear the one verdict on that."""

        def verdicts() -> list[str]:
            return [each for each in self.statuses if each.startswith(("followed", "failed"))]

        self.statuses.clear()
        self.wait(seconds)
        self.until(verdicts)
        assert [each.partition(":")[0] for each in verdicts()] == [expected], self.statuses

    def greet(self, name: str) -> list[str]:
        """Ask for a new node's parameters until it answers."""
        client, futures = self.callers[f"{name}/list_parameters"], []

        def ask_again() -> None:
            futures.append(client.call_async(ListParameters.Request()))
            rclpy.spin_until_future_complete(self, futures[-1], timeout_sec=1)

        self.until(lambda: all(self.callers[f"{name}/{each}"].service_is_ready() for each in SERVICES[name]))
        self.until(lambda: futures and futures[-1].done(), ask_again)
        return futures[-1].result().result.names

    @contextmanager
    def running(self, name: str, **arguments: str) -> Iterator[Callable[[int], None]]:
        """Start a node, and yield the function that ends it by a signal."""
        path = PREFIX / "share/ioc_imitation/launch" / f"{name}.launch.py"
        [node] = launch(path, joint_states="joint_states", **arguments)
        Path("parameters.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": node.parameters}}))
        options = ["-r", f"__ns:={SPACE}", "-r", f"/clock:={SPACE}/clock", "--params-file", "parameters.yaml"]
        options += ["-r", f"/tf:={SPACE}/tf", "-r", f"/tf_static:={SPACE}/tf_static"]
        process = subprocess.Popen([PREFIX / "lib" / node.package / node.executable, "--ros-args", *options])

        def end(number: int) -> None:
            self.peer = None
            process.send_signal(number)
            self.until(lambda: process.poll() is not None)
            assert process.returncode == 0

        try:
            declared, self.peer = self.greet(name), name
            assert set(node.parameters) <= set(declared), declared
            yield end
            end(signal.SIGINT)
        finally:
            process.kill()


def record(bench: Bench) -> None:
    """A guided motion of least jerk is saved on request, and a second one when the node is interrupted."""
    rest = {"velocities": [0, 0], "accelerations": [0, 0], "effort": []}
    point = {"positions": GOAL[::-1], "time_from_start": {"sec": 2, "nanosec": 0}, **rest}
    guided = fields_of(JointTrajectory(joint_names=bench.arm.joints)) | {"points": [point]}

    def is_heard() -> bool:
        bench.ask("record/start", "recording")
        bench.wait(0.1)
        return bench.call("record/stop").success

    with bench.running("record", folder="trial"):
        bench.ask("record/stop", "refused: Nothing is being recorded")
        bench.until(is_heard)
        assert bench.set("folder", "taught")
        for number in (1, 2):
            bench.place(START + 0.2 * (number - 1))
            bench.ask("record/start", "recording")
            bench.wait(0.2)
            bench.arm.receive(guided, bench.now)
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
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 2 and f"error: {cause}" in done.stderr, done.stderr


def imitate(bench: Bench) -> None:
    received = bench.arm.received
    received.clear()
    bench.place(START + 0.1)
    arguments = {"controller": "arm_controller", "speed": "0.5", "preview_page": "preview.html"}
    with bench.running("imitate", use_sim_time="true", **arguments) as end:
        bench.until(lambda: bench.call("imitate/plan").success, lambda: bench.wait(0.2))  # once it hears
        bench.until(lambda: bench.previews and bench.statuses)
        bench.ask("imitate/execute", "refused: Nothing listens")
        assert not bench.set("controller", "another")
        bench.start_controller()
        bench.place(START + 0.12)
        bench.until(lambda: bench.call("imitate/execute").message.startswith("refused: The robot has moved"))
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

        assert bench.set("goal", (GOAL + 0.1).tolist())
        bench.verdict("followed", bench.begin() + 0.3)
        assert len(received) == 1
        np.testing.assert_allclose(bench.positions, GOAL + 0.1, atol=1e-9)

        seconds = bench.begin()
        bench.wait(0.7)
        bench.arm.blocked, held = True, bench.positions
        bench.verdict("failed", seconds - 0.7)
        bench.until(lambda: len(received) == 2)
        bench.arm.blocked = False
        bench.wait(0.3)
        np.testing.assert_allclose(bench.positions, held, atol=1e-9)

        assert bench.set("speed", 0.25)
        for stop in (lambda: bench.ask("imitate/stop", "stopped: braking"), lambda: end(signal.SIGTERM)):
            bench.begin()
            bench.wait(2)
            bench.frozen = True
            bench.wait(0.2)
            stop()
            bench.until(lambda: len(received) == 2)
            bench.frozen, direction = False, np.sign(bench.arm.state(bench.now)[1])
            for _ in range(60):
                bench.tick()
                assert (bench.arm.state(bench.now)[1] * direction).min() > -1e-9
            assert len(received[-1]["points"]) == 1
            assert not np.abs(bench.arm.state(bench.now)[1]).max() > 1e-9
            assert np.abs(bench.positions - GOAL).max() > 0.3


def imitate_by_action(bench: Bench) -> None:
    """Beside its topic, the controller now has an action."""
    server = bench.server = TrajectoryServer(bench)
    arguments = {"controller": "arm_controller", "speed": "1", "goal": ",".join(map(str, GOAL))}
    with bench.running("imitate", use_sim_time="true", **arguments) as end:
        bench.until(lambda: bench.call("imitate/plan").success, lambda: bench.wait(0.2))

        def is_rejected() -> bool:
            """Until the node has discovered the action, it finds nothing or the topic."""
            bench.plan()
            said = bench.call("imitate/execute").message
            bench.call("imitate/stop")
            return said.startswith("refused: The controller rejected")

        bench.until(is_rejected)
        server.active = True
        bench.verdict("followed", bench.begin() + 0.3)
        np.testing.assert_allclose(bench.positions, GOAL, atol=1e-9)

        bench.begin()
        bench.wait(0.8)
        server.end(error_code=FollowJointTrajectory.Result.PATH_TOLERANCE_VIOLATED, error_string="elbow")
        bench.until(lambda: "aborted: PATH_TOLERANCE_VIOLATED: elbow" in bench.statuses[-1])

        def freeze() -> None:
            bench.frozen = True
            bench.until(lambda: server.ending is None, bench.tick)
            bench.frozen = False

        for stop in (lambda: bench.ask("imitate/stop", "stopped"), freeze, lambda: end(signal.SIGTERM)):
            bench.begin()
            bench.wait(0.8)
            stop()
            bench.until(lambda: server.ending is None)
            bench.wait(0.6)
            assert len(bench.arm.received) == 1, "A cancel that is confirmed needs no braking."
            assert np.abs(bench.positions - GOAL).max() > 0.1
        assert server.cancelled == 3


def pick(bench: Bench) -> None:
    """A skill, with the box on TF and the bin as a pose. The fingers stall on the box."""
    assert main(["demo", "--pick", "--out", "pick"]) == 0
    bench.arm = Arm(["pan", "shoulder", "elbow", "wrist_pitch", "wrist_roll"], [0, -0.1, 1.6, 1.64, 0])
    commands = []

    def grip(goal: Any) -> Any:
        commands.append((goal.request.command.position, bench.arm.state(bench.now)[0][0]))
        stalled = goal.request.command.position < 0.02
        (goal.abort if stalled else goal.succeed)()
        return GripperCommand.Result(stalled=stalled, reached_goal=not stalled)

    server = ActionServer(bench, GripperCommand, "hand/gripper_cmd", grip)
    box, bin_ = TransformStamped(child_frame_id="seen_box"), PoseStamped()
    box.header.frame_id = bin_.header.frame_id = "base"
    box.transform.translation.x, box.transform.translation.y, box.transform.translation.z = 0.4, 0.2, 0.02
    bin_.pose.position.x, bin_.pose.position.y = 0.4, -0.1
    tf, poses = (
        bench.create_publisher(TFMessage, "tf", 1),
        bench.create_publisher(PoseStamped, "imitate/places/bin", 1),
    )

    def is_begun() -> bool:
        tf.publish(TFMessage(transforms=[box]))
        poses.publish(bin_)
        bench.wait(0.2)
        planned = "release is at (0.39" in bench.call("imitate/plan").message
        return planned and bench.call("imitate/execute").success

    arguments = {"controller": "arm_controller", "gripper_controller": "hand", "places": "box=seen_box"}
    with bench.running("imitate", use_sim_time="true", cost="pick/cost.json", speed="1", **arguments):
        bench.until(is_begun)
        bench.statuses.clear()
        bench.until(
            lambda: any(each.startswith(("followed", "failed")) for each in bench.statuses), bench.tick
        )
        assert bench.statuses[-1].startswith("followed"), bench.statuses
    expected = [(0.04, 0), (0.015, np.arctan2(0.2, 0.4)), (0.04, np.arctan2(-0.1, 0.4))]
    assert (np.abs(np.subtract(commands, expected)) < [1e-3, 0.02]).all(), commands
    assert len(bench.arm.received) == 3
    server.destroy()


if __name__ == "__main__":
    [view] = launch(PREFIX / "share/ioc_imitation/launch/view.launch.py", robot="two-link")
    assert os.access(PREFIX / "lib" / view.package / view.executable, os.X_OK)
    rclpy.init()
    bench = Bench()
    record(bench)
    check_files()
    check_bad_starts()
    imitate(bench)
    imitate_by_action(bench)
    pick(bench)
    rclpy.shutdown()
    print("The nodes recorded, planned, refused, moved and stopped as they should.")
