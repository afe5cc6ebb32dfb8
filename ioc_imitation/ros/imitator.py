"""What the imitating node decides: when to plan, when to refuse, and whether the robot followed.

Times are seconds on the node's clock. A request that is refused raises an `IocError`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..costs import Cost
from ..errors import InputError
from ..formats.joint_trajectory import GENTLE, JointTrajectory, position_controlled
from .joint_states import JointStates
from .planning import START_TOLERANCE, Plan, controller_joints, plan_from, whole_turns
from .settings import ImitateSettings

RESTING = 0.05
"""A joint slower than this many rad/s or m/s is at rest."""

LOCK_TOLERANCE = 0.05
"""How far a joint that carries the arm may be from where the cost's model has it locked, in rad or m."""

LAG = 0.25
"""The seconds by which the robot's reported state may trail the trajectory."""

ARRIVAL = 1.0
"""The seconds that the robot has, once the trajectory is over, to settle at the goal."""

BRAKING = (0.1, 0.5)
"""The least and the most seconds that a stop takes."""


@dataclass
class _Execution:
    trajectory: JointTrajectory
    settings: ImitateSettings
    began: float
    elapsed: float = 0.0
    worst: float = 0.0


class Imitator:
    """Plans on request, sends the plan on another, and watches the robot move.

    Args:
        send: publishes a trajectory to the controller.

    Attributes:
        states: to be updated with every joint state that comes.
    """

    def __init__(self, cost: Cost, send: Callable[[JointTrajectory], None]) -> None:
        self.cost, self.robot, self.states = cost, position_controlled(cost.system), JointStates()
        self._send = send
        self._plan: Plan | None = None
        self._execution: _Execution | None = None

    def plan(self, now: float, settings: ImitateSettings) -> Plan:
        """Plan from the present state. Nothing moves, and a failure leaves no earlier plan behind."""
        self.forget()
        self._require_idle()
        joints = controller_joints(self.robot, settings.joints)
        present = dict(zip(joints, self._at_rest(joints, now, settings).tolist(), strict=True))
        self._plan = plan_from(self.cost, present, settings)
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
        self._execution = _Execution(trajectory, settings, now)
        self._send(trajectory)
        return f"executing: {trajectory.duration:.3g} s."

    def watch(self, now: float) -> str | None:
        """Compare the robot with the trajectory, and stop it if it strays. Return the verdict, once."""
        if (run := self._execution) is None:
            return None
        trajectory, settings = run.trajectory, run.settings
        if now - run.began < run.elapsed - LAG:
            return self._fail(now, "The clock jumped back.")
        run.elapsed = now - run.began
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
                "nothing blocks the robot, and that its controller is active and has exactly these joints.",
            )
        if run.elapsed >= trajectory.duration and gaps[0].max() <= settings.goal_tolerance:
            self._execution = None
            ending = self._largest(trajectory, gaps[0])
            return f"followed: within {run.worst:.2g} of the plan on the way, and {ending} from the goal."
        if run.elapsed > trajectory.duration + ARRIVAL:
            return self._fail(now, f"At the end, {self._largest(trajectory, gaps[0])} from the goal.")
        return None

    @property
    def executing(self) -> bool:
        return self._execution is not None

    def stop(self, now: float) -> str:
        """Brake the robot if it follows a plan, and forget any plan.

        The controller rejects an empty trajectory, so this sends one point at rest, a braking distance ahead.
        """
        self.forget()
        if (run := self._execution) is None:
            return "stopped: nothing was being executed."
        self._execution, trajectory = None, run.trajectory
        [position], [velocity], _ = trajectory.at(np.array([max(now - run.began, run.elapsed)]))
        try:
            measured = self.states.positions(trajectory.joints, now, run.settings.state_timeout)
            position = measured - whole_turns(self.robot, trajectory.joints, measured - position)
            velocity = np.nan_to_num(self.states.velocities(trajectory.joints))
        except InputError:
            pass  # with no news of the robot, it is taken to be on the plan
        hardest = np.abs(trajectory.accelerations).max(0, initial=GENTLE)
        # A quintic from v to rest over v T / 2 peaks at an acceleration of 1.5 v / T.
        seconds = float(np.clip(1.5 * (np.abs(velocity) / hardest).max(), *BRAKING))
        # The plan's own range is within the limits.
        visited = np.vstack([trajectory.positions, position])
        end = (position + velocity * seconds / 2).clip(visited.min(0), visited.max(0))[None]
        self._send(JointTrajectory(trajectory.joints, np.array([seconds]), end, 0 * end, 0 * end))
        return f"stopped: braking for {seconds:.2g} s."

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
