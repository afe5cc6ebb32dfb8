"""What the imitating node decides: when to plan, when to refuse, and whether the robot followed.

Times are seconds on the node's clock. A request that is refused raises an `IocError`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..costs import Cost
from ..errors import InputError
from ..formats.joint_trajectory import JointTrajectory, position_controlled
from ..formats.samples import listing
from .braking import LAG, braking_point
from .goals import Goal, GoalState
from .joint_states import RESTING, JointStates
from .planning import START_TOLERANCE, Plan, controller_joints, plan_from, whole_turns
from .settings import ImitateSettings

LOCK_TOLERANCE = 0.05
"""How far a joint that carries the arm may be from where the cost's model has it locked, in rad or m."""

ARRIVAL = 1.0
"""The seconds that the robot has, once the trajectory is over, to settle at the goal."""

ACCEPTANCE, CANCELLATION = 1.0, 0.25
"""The seconds that the controller has to answer a goal, and to end one that is cancelled."""


@dataclass
class _Execution:
    trajectory: JointTrajectory
    settings: ImitateSettings
    began: float
    goal: Goal | None
    elapsed: float = 0.0
    worst: float = 0.0
    cancelled: float | None = None

    def advance(self, now: float) -> bool:
        """Bring `elapsed` up to date. Return False if the clock has jumped back, which the robot does not."""
        steady = now - self.began >= self.elapsed - LAG
        if not steady:
            self.began = now - self.elapsed
        self.elapsed = now - self.began
        return steady


class Imitator:
    """Plans on request, sends the plan on another, and watches the robot move.

    Args:
        send: publishes a trajectory on the controller's topic.
        submit: sends one to the controller's action, or returns None if it has none.

    Attributes:
        states: to be updated with every joint state that comes.
    """

    def __init__(
        self,
        cost: Cost,
        send: Callable[[JointTrajectory], None],
        submit: Callable[[JointTrajectory], Goal | None] = lambda _: None,
    ) -> None:
        self.cost, self.robot, self.states = cost, position_controlled(cost.system), JointStates()
        self._send, self._submit = send, submit
        self._plan: Plan | None = None
        self._execution: _Execution | None = None

    def plan(self, now: float, settings: ImitateSettings, **request: Any) -> Plan:
        """Plan from the present state. Nothing moves, and a failure leaves no earlier plan behind."""
        self.forget()
        self._require_idle()
        joints = controller_joints(self.robot, settings.joints)
        present = dict(zip(joints, self._at_rest(joints, now, settings).tolist(), strict=True))
        self._plan = plan_from(self.cost, present, settings, **request)
        return self._plan

    def forget(self) -> None:
        self._plan = None

    def execute(self, now: float, settings: ImitateSettings) -> str:
        """Send the plan as it was previewed, once."""
        self._require_idle()
        if self._plan is None:
            raise InputError(
                "There is no plan: none was made, or it failed, or it was used. Call plan first."
            )
        trajectory = self._plan.trajectory
        gaps = np.abs(self._at_rest(trajectory.joints, now, settings) - trajectory.positions[0])
        if gaps.max() >= START_TOLERANCE:
            self.forget()
            raise InputError(
                f"The robot has moved since the plan: {self._largest(trajectory, gaps)} from its start. "
                "Plan again."
            )
        self.forget()
        return self._begin(trajectory, now, settings)

    def _begin(self, trajectory: JointTrajectory, now: float, settings: ImitateSettings) -> str:
        goal = self._submit(trajectory)
        self._execution = _Execution(trajectory, settings, now, goal)
        if goal is None:
            self._send(trajectory)
        return f"executing: {trajectory.duration:.3g} s, by the controller's {'action' if goal else 'topic'}."

    def watch(self, now: float) -> str | None:
        """Hear the controller, and stop the robot if it strays. Return the verdict, once."""
        if (run := self._execution) is None:
            return None
        steady, goal = run.advance(now), run.goal
        if run.cancelled is not None:
            return self._watch_cancellation(run, now)
        if goal and goal.state is GoalState.REJECTED:
            self._execution = None
            return (
                "refused: The controller rejected the trajectory. Check that it is active "
                f"(ros2 control list_controllers), and that its joints are {listing(run.trajectory.joints)}."
            )
        if goal and goal.state is GoalState.ENDED:
            self._execution = None
            return f"failed: After {run.elapsed:.3g} s, the controller's goal was {goal.reason}."
        if self.starting and run.elapsed > ACCEPTANCE:
            return self._fail(now, "The controller does not answer. Check that it is running.")
        return self._compare(run, now) if steady else self._fail(now, "The clock jumped back.")

    def _compare(self, run: _Execution, now: float) -> str | None:
        trajectory, settings = run.trajectory, run.settings
        try:
            present = self.states.positions(trajectory.joints, now, settings.state_timeout)
        except InputError as error:
            return self._fail(now, str(error))
        gaps = present - trajectory.at(run.elapsed - np.linspace(0, LAG, 101))[0]
        gaps = np.abs(gaps - whole_turns(self.robot, trajectory.joints, gaps))
        nearest = gaps[gaps.max(1).argmin()]
        run.worst = max(run.worst, float(nearest.max()))
        if nearest.max() > settings.path_tolerance:
            return self._fail(
                now,
                f"After {run.elapsed:.3g} s, {self._largest(trajectory, nearest)} from the plan. Check that "
                "nothing blocks the robot, that its joint states are live, and that its controller is active "
                "and has exactly these joints.",
            )
        arrived = run.elapsed >= trajectory.duration and gaps[0].max() <= settings.goal_tolerance
        if arrived and (run.goal is None or run.goal.state is GoalState.SUCCEEDED):
            self._execution = None
            ending = self._largest(trajectory, gaps[0])
            return f"followed: within {run.worst:.2g} of the plan on the way, and {ending} from the goal."
        if run.elapsed > trajectory.duration + ARRIVAL:
            if arrived:
                return self._fail(now, "The controller gives no verdict. Check its goal tolerances.")
            return self._fail(now, f"At the end, {self._largest(trajectory, gaps[0])} from the goal.")
        return None

    @property
    def executing(self) -> bool:
        return self._execution is not None

    @property
    def following(self) -> bool:
        """Whether a plan is being executed, and is not being stopped."""
        return self._execution is not None and self._execution.cancelled is None

    @property
    def starting(self) -> bool:
        """Whether the controller has yet to answer a goal that is still wanted."""
        run = self._execution
        return bool(self.following and run and run.goal and run.goal.state is GoalState.SENT)

    def stop(self, now: float) -> str:
        """Stop the robot if it follows a plan, and forget any plan.

        A goal is cancelled, as only the controller knows the robot's true state. `watch` sees that through.
        """
        self.forget()
        if (run := self._execution) is None:
            return "stopped: nothing was being executed."
        if run.goal is None or run.goal.state is GoalState.SUCCEEDED:
            return f"stopped: {self.brake(now)}"
        if run.cancelled is None:
            run.advance(now)
            run.cancelled = run.elapsed
            run.goal.cancel()
        return "stopped: the controller's goal is cancelled."

    def brake(self, now: float) -> str:
        """End the execution by the controller's topic, which rejects an empty trajectory."""
        run, self._execution = self._execution, None
        assert run is not None
        run.advance(now)
        seen = self.states.last_change(run.trajectory.joints)
        point = braking_point(self.robot, run.trajectory, run.began, now, seen, run.settings.path_tolerance)
        self._send(point)
        return f"braking for {point.duration:.2g} s."

    def _watch_cancellation(self, run: _Execution, now: float) -> str | None:
        assert run.goal is not None and run.cancelled is not None
        if run.goal.state in (GoalState.REJECTED, GoalState.ENDED):
            self._execution = None
        elif run.goal.state is GoalState.SUCCEEDED:  # it ended first, perhaps pushing against an obstacle
            self.brake(now)
        elif run.elapsed > run.cancelled + CANCELLATION:
            return f"stopped: the controller has not confirmed the cancel, so by its topic: {self.brake(now)}"
        return None

    def _fail(self, now: float, reason: str) -> str:
        self.stop(now)
        return f"failed: {reason} The robot was told to stop."

    def _require_idle(self) -> None:
        if self.executing:
            raise InputError("The robot is following a plan. Wait for its end, or call stop.")

    def _at_rest(self, joints: tuple[str, ...], now: float, settings: ImitateSettings) -> np.ndarray:
        """Return the positions of a robot that stands still and matches the cost's model."""
        positions = self.states.positions(joints, now, settings.state_timeout)
        for joint, speed in zip(joints, np.abs(self.states.velocities(joints)), strict=True):
            if not speed <= RESTING:
                seen = "has only just been heard of" if np.isnan(speed) else f"moves at {speed:.2g} a second"
                raise InputError(
                    f"The robot is not known to be at rest: {joint} {seen}. Wait, and ask again."
                )
        for joint, locked in self.robot.locked.items():
            if joint in self.states and self.robot.beyond(joint).intersection(self.robot.joints):
                [found] = self.states.positions([joint], now, np.inf)
                if abs(found - locked) > LOCK_TOLERANCE:
                    raise InputError(
                        f"The cost's model has {joint} locked at {locked:.3g}, but it is at {found:.3g}. "
                        "Move it there."
                    )
        return positions

    def _largest(self, trajectory: JointTrajectory, gaps: np.ndarray) -> str:
        joint = trajectory.joints[int(gaps.argmax())]
        unit = self.robot.unit(f"{joint}.position") if joint in self.robot.joints else "rad or m"
        return f"{joint} is {gaps.max():.2g} {unit}"
