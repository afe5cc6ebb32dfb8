"""Running a skill: the arm's trajectory in pieces from rest to rest, and the gripper's commands between."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from ..errors import InputError
from ..formats.joint_trajectory import JointTrajectory
from ..skills.mimic import GripperEvent, SkillMimic
from ..skills.skill import Skill
from ..systems import Robot
from .goals import Goal, GoalState
from .imitator import Imitator
from .places import Places
from .planning import SETTLING, Plan
from .settings import ImitateSettings

SQUEEZE = 0.25
"""The share of its stroke by which the gripper is told to close past the object, so that it holds."""

PATIENCE = 5.0
"""The seconds that the gripper's controller has to end a move."""


class Gripper(Protocol):
    def is_ready(self) -> bool:
        """Tell whether its controller's action is served."""

    def send(self, position: float, effort: float) -> Goal:
        """Send a `GripperCommand`."""


@dataclass(frozen=True)
class Grip:
    name: str
    position: float


def steps_of(plan: Plan, robot: Robot, settings: ImitateSettings) -> list[JointTrajectory | Grip]:
    """Cut a plan where the arm rests. An opening on the way comes before the piece that it belongs to."""
    mimic, whole, first = cast(SkillMimic, plan.mimic), plan.trajectory, 0
    steps: list[JointTrajectory | Grip] = []

    def piece(rows: slice) -> JointTrajectory:
        positions, velocities, accelerations = (
            each[rows].copy() for each in (whole.positions, whole.velocities, whole.accelerations)
        )
        velocities[[0, -1]] = accelerations[[0, -1]] = 0.0
        return JointTrajectory(
            whole.joints,
            whole.time[rows] - whole.time[rows][0] + SETTLING,
            positions,
            velocities,
            accelerations,
        )

    for event in mimic.events:
        begin, end = np.searchsorted(whole.time, whole.clock(mimic, np.array([event.begin, event.end])))
        if np.abs(whole.velocities[begin:end]).max(initial=0) > 1e-4:
            raise InputError(
                f"The demonstrations do not stop for the {event.name}, and this node moves the gripper "
                "only while the arm rests. Record them with a stop there."
            )
        if event.kind == "grasp":
            steps.append(
                Grip(
                    "opening",
                    _command(replace(event, kind="release", after=event.before), mimic, robot, settings),
                )
            )
        steps += [piece(slice(first, begin + 1)), Grip(event.name, _command(event, mimic, robot, settings))]
        first = min(end, len(whole.time) - 1)
    moves_on = not mimic.events or mimic.events[-1].end < max(end for _, end in mimic.stages.values())
    return [*steps, piece(slice(first, None))] if moves_on else steps


def _command(event: GripperEvent, mimic: SkillMimic, robot: Robot, settings: ImitateSettings) -> float:
    if len(settings.gripper_positions) == 2:
        return settings.gripper_positions[event.kind == "grasp"]
    if settings.gripper_positions or mimic.gripper_name not in robot.locked:
        raise InputError(
            f"The recordings' {mimic.gripper_name} is no joint's position. Give the parameter "
            "gripper_positions two numbers, for open and for closed."
        )
    free = robot.replace(locked={})
    limits = free.hard_limits[:, free.joints.index(mimic.gripper_name)]
    return float(
        np.clip(event.after + SQUEEZE * (event.after - event.before) * (event.kind == "grasp"), *limits)
    )


class SkillImitator(Imitator):
    """Sends each step once the one before it has succeeded.

    Attributes:
        places: to be told of every transform and pose that comes.
    """

    def __init__(
        self,
        skill: Skill,
        send: Callable[[JointTrajectory], None],
        submit: Callable[[JointTrajectory], Goal | None],
        gripper: Gripper,
    ) -> None:
        super().__init__(skill, send, submit)
        self.places, self._gripper, self._gripper_name = Places(self.robot), gripper, skill.gripper
        self._planned: list[JointTrajectory | Grip] = []
        self._steps: deque[JointTrajectory | Grip] = deque()
        self._grip: tuple[Grip, Goal, float] | None = None
        self._settings = ImitateSettings()

    def plan(self, now: float, settings: ImitateSettings, **request: Any) -> Plan:
        self.forget()
        if fingers := {self._gripper_name, *self.robot.gripper} & {*settings.joints}:
            raise InputError(f"The parameter joints names the gripper's {min(fingers)}. Leave it out.")
        plan = super().plan(now, settings, place=self.places(now, settings), **request)
        self.forget()
        self._planned = steps_of(plan, self.robot, settings)
        self._plan = plan
        return plan

    def _begin(self, trajectory: JointTrajectory, now: float, settings: ImitateSettings) -> str:
        if any(isinstance(step, Grip) for step in self._planned) and not self._gripper.is_ready():
            raise InputError(
                "Nothing serves the gripper's action. Start its controller, or name it with the parameter "
                "gripper_controller, and plan again."
            )
        self.places.forget_poses()
        self._steps, self._settings = deque(self._planned), settings
        self._next(now)
        return f"executing: {len(self._planned)} steps of the arm and the gripper."

    def _next(self, now: float) -> None:
        if isinstance(step := self._steps.popleft(), Grip):
            self._grip = step, self._gripper.send(step.position, self._settings.gripper_effort), now
        else:
            super()._begin(step, now, self._settings)

    def watch(self, now: float) -> str | None:
        if self._grip is None:
            verdict = super().watch(now)
        elif verdict := self._grip_verdict(*self._grip, now):
            self._grip = None
        if verdict and not verdict.startswith("followed"):
            self._steps.clear()
        elif verdict and self._steps:
            return self._go_on(now)
        return verdict

    def _go_on(self, now: float) -> str | None:
        """The arm may have been pushed while the gripper acted."""
        if isinstance(step := self._steps[0], JointTrajectory):
            try:
                gaps = np.abs(
                    self.states.positions(step.joints, now, self._settings.state_timeout) - step.positions[0]
                )
            except InputError as error:
                return self._fail(now, str(error))
            if gaps.max() > self._settings.goal_tolerance:
                return self._fail(
                    now, f"After the gripper's move, {self._largest(step, gaps)} from the plan."
                )
        self._next(now)
        return None

    def _grip_verdict(self, grip: Grip, goal: Goal, began: float, now: float) -> str | None:
        # A controller reports fingers that an object has stopped as an abort.
        if goal.state is GoalState.SUCCEEDED or (goal.stalled and grip.name.startswith("grasp")):
            return f"followed: to the end of the {grip.name}."
        if goal.state in (GoalState.REJECTED, GoalState.ENDED):
            return f"failed: The gripper's goal for the {grip.name} was {goal.reason or 'rejected'}."
        if not 0 <= now - began <= PATIENCE:
            return f"failed: The gripper has not ended the {grip.name} in {PATIENCE:g} s. The arm stays."
        return None

    @property
    def executing(self) -> bool:
        return super().executing or self._grip is not None

    @property
    def following(self) -> bool:
        return super().following or self._grip is not None

    def stop(self, now: float) -> str:
        """The gripper is left as it is, so that it drops nothing."""
        self._steps.clear()
        gripping, self._grip = self._grip, None
        said = super().stop(now)
        return "stopped: the arm was at rest, and stays." if gripping else said
