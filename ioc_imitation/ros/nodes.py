"""The nodes: parameters, topics and services around `Imitator` and `Recorder`.

One thread runs every callback. Planning, the only slow one, is refused while the robot moves.
"""

import signal
import threading
from collections.abc import Callable
from typing import Any, Generic

import rclpy
from builtin_interfaces.msg import Duration, Time
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration as Timeout
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState as JointStateMessage
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ..costs import Cost
from ..errors import InputError, IocError
from ..formats.ros_files import MESSAGE_TYPES, build_message
from .imitator import Imitator
from .joint_states import JointState
from .planning import draw
from .recorder import Recorder
from .settings import ImitateSettings, Kind, RecordSettings

CLASSES = dict(
    zip(MESSAGE_TYPES, (JointTrajectory, JointTrajectoryPoint, Header, Time, Duration), strict=True)
)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
WATCH_PERIOD = 0.02


class _Node(Node, Generic[Kind]):
    """Declares settings as parameters, follows the joint states, and answers requests with a status."""

    def __init__(
        self, name: str, kind: type[Kind], listener: Callable[[JointState, float], None], backlog: int
    ) -> None:
        super().__init__(name)
        self._kind = kind
        for key, default, description in kind.declared():
            rules = {"dynamic_typing": True, "read_only": key in kind.FIXED}
            self.declare_parameter(key, default, ParameterDescriptor(description=description, **rules))
        self._status = self.create_publisher(String, "~/status", LATCHED)

        def hear(message: Any) -> None:
            stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
            state = JointState(stamp, message.name, message.position, message.velocity, message.effort)
            listener(state, self.now())

        # A best-effort subscription hears publishers of either reliability.
        quality = QoSProfile(depth=backlog, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(JointStateMessage, self.settings().joint_states, hear, quality)

    def settings(self) -> Kind:
        return self._kind.read(lambda name: self.get_parameter(name).value)

    def now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def say(self, status: str) -> None:
        if status.startswith(("refused", "failed")):
            self.get_logger().error(status)
        else:
            self.get_logger().info(status)
        self._status.publish(String(data=status))

    def offer(self, name: str, action: Callable[[], str]) -> None:
        def answer(_: Any, response: Any) -> Any:
            try:
                response.message, response.success = action(), True
            except IocError as error:
                response.message, response.success = f"refused: {error}", False
            self.say(response.message)
            return response

        self.create_service(Trigger, f"~/{name}", answer)

    def finish(self) -> None:
        """Leave nothing half done when the node is told to end."""


class RecordNode(_Node[RecordSettings]):
    def __init__(self) -> None:
        self._recorder = recorder = Recorder()
        super().__init__("record", RecordSettings, recorder.add, backlog=1000)
        self.offer("start", lambda: recorder.start(self.settings()))
        self.offer("stop", lambda: recorder.stop(self.settings()))
        self.offer("discard", recorder.discard)
        self.say("ready")

    def finish(self) -> None:
        if self._recorder.recording:
            self.say(self._recorder.stop(self.settings()))


class ImitateNode(_Node[ImitateSettings]):
    def __init__(self) -> None:
        super().__init__("imitate", ImitateSettings, lambda *news: self._imitator.states.update(*news), 10)
        settings = self.settings()
        self._commands = self.create_publisher(JointTrajectory, f"{settings.controller}/joint_trajectory", 1)
        self._preview = self.create_publisher(JointTrajectory, "~/preview", LATCHED)
        self._imitator = Imitator(
            Cost.load(settings.cost), lambda sent: self._commands.publish(build_message(sent, CLASSES))
        )
        self.offer("plan", self._plan)
        self.offer("execute", self._execute)
        self.offer("stop", lambda: self._imitator.stop(self.now()))
        self.create_timer(WATCH_PERIOD, self._watch)
        self.say("ready")

    def _plan(self) -> str:
        try:
            settings = self.settings()
            plan = self._imitator.plan(self.now(), settings)
            if settings.preview_page:
                draw(self._imitator.cost, plan, settings.preview_page)
        except IocError:
            self._imitator.forget()
            raise
        self._preview.publish(build_message(plan.trajectory, CLASSES))
        summary = f"planned: {plan.trajectory.duration:.3g} s at speed {settings.speed:g}."
        return " ".join([summary, *plan.mimic.findings.lines()])

    def _execute(self) -> str:
        if not self._commands.get_subscription_count():
            raise InputError(
                f"Nothing listens on {self._commands.topic_name}. Start the controller, or name it with the "
                "parameter controller."
            )
        return self._imitator.execute(self.now(), self.settings())

    def _watch(self) -> None:
        if verdict := self._imitator.watch(self.now()):
            self.say(verdict)

    def finish(self) -> None:
        if self._imitator.executing:
            self.say(self._imitator.stop(self.now()))
            self._commands.wait_for_all_acked(Timeout(seconds=5))


def spin(kind: Callable[[], _Node]) -> None:
    """Run a node until SIGINT, SIGTERM or SIGHUP. Under rclpy's own handlers it could send no stop."""
    ending = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: ending.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = kind()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not ending.is_set():
                executor.spin_once(timeout_sec=0.1)
        finally:
            node.finish()
            node.destroy_node()
    except NameValidationException as error:
        raise InputError(f"{error}\nCorrect the parameter that names it.") from error
    finally:
        rclpy.try_shutdown()
