"""The nodes: parameters, topics and services around `Imitator` and `Recorder`.

One thread runs every callback. Planning, the only slow one, is refused while the robot moves.
"""

import inspect
import math
import re
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Generic

import rclpy
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.action import ActionClient
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.duration import Duration as Timeout
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from sensor_msgs.msg import JointState as JointStateMessage
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ..costs import Cost
from ..errors import InputError, IocError
from ..formats.ros_files import MESSAGE_TYPES, build_message
from ..process import ENDING_SIGNALS
from ..skills.skill import Skill
from .goals import Goal
from .imitator import Imitator
from .joint_states import JointState
from .planning import check_preview, draw
from .recorder import Recorder
from .settings import ImitateSettings, Kind, RecordSettings
from .skills import SkillImitator

try:
    from control_msgs.action import FollowJointTrajectory, GripperCommand
except ModuleNotFoundError:  # it comes with ros2_control; without it, there is still the topic
    FollowJointTrajectory = GripperCommand = None
try:
    from tf2_msgs.msg import TFMessage
except ModuleNotFoundError:  # without it, places can still be numbers or poses
    TFMessage = None

CLASSES = dict(
    zip(MESSAGE_TYPES, (JointTrajectory, JointTrajectoryPoint, Header, Time, Duration), strict=True)
)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BAD_NEWS = ("refused", "failed")
WATCH_PERIOD = 0.02
PARTING = 1.0
"""The seconds, by the wall clock, for which a node that is ending waits for its goal to be cancelled."""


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
        if status.startswith(BAD_NEWS):
            self.get_logger().error(status)
        else:
            self.get_logger().info(status)
        self._status.publish(String(data=status))

    def offer(self, name: str, action: Callable[[], str | Awaitable[str]]) -> None:
        async def answer(_: Any, response: Any) -> Any:
            try:
                status = action()
                response.message = await status if inspect.isawaitable(status) else status
            except IocError as error:
                response.message = f"refused: {error}"
            response.success = not response.message.startswith(BAD_NEWS)
            self.say(response.message)
            return response

        # In a group of its own, a request that awaits the controller holds up no other callback.
        self.create_service(Trigger, f"~/{name}", answer, callback_group=MutuallyExclusiveCallbackGroup())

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


class _Gripper:
    """The client of a gripper's controller."""

    def __init__(self, node: Node, action: str, changed: Callable[[], None]) -> None:
        self._client, self._changed = GripperCommand and ActionClient(node, GripperCommand, action), changed

    def is_ready(self) -> bool:
        return bool(self._client and self._client.server_is_ready())

    def send(self, position: float, effort: float) -> Goal:
        request = GripperCommand.Goal()
        request.command.position, request.command.max_effort = position, effort
        return Goal(self._client.send_goal_async(request), self._changed)


class ImitateNode(_Node[ImitateSettings]):
    def __init__(self) -> None:
        super().__init__("imitate", ImitateSettings, lambda *news: self._imitator.states.update(*news), 10)
        settings = self.settings()
        self._commands = self.create_publisher(JointTrajectory, f"{settings.controller}/joint_trajectory", 1)
        self._preview = self.create_publisher(JointTrajectory, "~/preview", LATCHED)
        action = f"{settings.controller}/follow_joint_trajectory"
        self._client = FollowJointTrajectory and ActionClient(self, FollowJointTrajectory, action)
        cost = Cost.load(settings.cost)
        self._imitator = (
            self._for_skill(cost, settings)
            if isinstance(cost, Skill)
            else Imitator(cost, self._publish, self._submit)
        )
        self._answer: Future | None = None
        self.offer("plan", self._plan)
        self.offer("execute", self._execute)
        self.offer("stop", lambda: self._imitator.stop(self.now()))
        self.create_timer(WATCH_PERIOD, self._watch)
        self.say("ready")

    def _for_skill(self, skill: Skill, settings: ImitateSettings) -> Imitator:
        gripper = _Gripper(self, f"{settings.gripper_controller}/gripper_cmd", self._watch)
        imitator = SkillImitator(skill, self._publish, self._submit, gripper)
        places = imitator.places
        for name in skill.defaults:
            topic = "~/places/" + re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
            self.create_subscription(PoseStamped, topic, partial(places.hear_pose, name), 1)
        if TFMessage:
            static = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self.create_subscription(TFMessage, "/tf", lambda m: places.hear_transforms(m, self.now()), 100)
            self.create_subscription(
                TFMessage, "/tf_static", lambda m: places.hear_transforms(m, math.inf), static
            )
        return imitator

    def _publish(self, trajectory: Any) -> None:
        self._commands.publish(build_message(trajectory, CLASSES))

    def _plan(self) -> str:
        try:
            settings = self.settings()
            if settings.preview_page:
                check_preview(settings.preview_page)
            plan = self._imitator.plan(self.now(), settings)
            if settings.preview_page:
                draw(self._imitator.cost, plan, settings.preview_page)
        except IocError:
            self._imitator.forget()
            raise
        self._preview.publish(build_message(plan.trajectory, CLASSES))
        summary = f"planned: {plan.trajectory.duration:.3g} s at speed {settings.speed:g}."
        for name, pose in getattr(plan.mimic, "places", {}).items():
            summary += " The {} is at ({:.3f}, {:.3f}, {:.3f}).".format(name, *pose[:3, 3])
        return " ".join([summary, *plan.mimic.findings.lines()])

    def _has_action(self) -> bool:
        return bool(self._client and self._client.server_is_ready())

    def _submit(self, trajectory: Any) -> Goal | None:
        if not self._has_action():
            return None
        request = FollowJointTrajectory.Goal(trajectory=build_message(trajectory, CLASSES))
        return Goal(self._client.send_goal_async(request), self._watch)

    async def _execute(self) -> str:
        """Answer only once the controller has accepted the goal, or has not."""
        if not (self._has_action() or self._commands.get_subscription_count()):
            raise InputError(
                f"Nothing listens on {self._commands.topic_name}, or serves the action beside it. Start the "
                "controller, or name it with the parameter controller."
            )
        status = self._imitator.execute(self.now(), self.settings())
        if not self._imitator.starting:
            return status
        self._answer = Future(executor=self.executor)
        return await self._answer or status

    def _watch(self) -> None:
        verdict = self._imitator.watch(self.now())
        if self._answer is not None and not self._imitator.starting:
            answer, self._answer = self._answer, None
            stopped = None if self._imitator.following else "failed: It was stopped before it began."
            answer.set_result(verdict or stopped)
        elif verdict:
            self.say(verdict)

    def finish(self) -> None:
        if not self._imitator.executing:
            return
        self.say(self._imitator.stop(self.now()))
        deadline = time.monotonic() + PARTING
        while self._imitator.executing and time.monotonic() < deadline:
            self.executor.spin_once(timeout_sec=WATCH_PERIOD)
        if self._imitator.executing:
            self.say(f"stopped: {self._imitator.brake(self.now())}")
        self._commands.wait_for_all_acked(Timeout(seconds=5))


def spin(kind: Callable[[], _Node]) -> None:
    """Run a node until SIGINT, SIGTERM or SIGHUP. Under rclpy's own handlers it could send no stop."""
    ending = threading.Event()
    for number in ENDING_SIGNALS:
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
