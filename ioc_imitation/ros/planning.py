"""From the robot's present positions to a trajectory that its controller accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..costs import Cost
from ..errors import InputError
from ..files import write_text
from ..formats.joint_limits import read_limits
from ..formats.joint_trajectory import JointTrajectory, joint_trajectory, position_controlled
from ..formats.samples import listing
from ..outputs import PAGE, check_output
from ..planning import Mimic, imitate
from ..skills.skill import Skill
from ..systems import Robot
from ..viewer.mimics import mimic_html
from .settings import ImitateSettings

START_TOLERANCE = 0.01
"""How far a joint may be from a plan's start, in rad or m."""

SETTLING = 0.25
"""The seconds before the first point, in which the controller closes that gap instead of jumping it."""


@dataclass(frozen=True, eq=False)
class Plan:
    """The optimum of a cost, and the trajectory that is previewed and then sent."""

    mimic: Mimic
    trajectory: JointTrajectory


def controller_joints(robot: Robot, given: Sequence[str]) -> tuple[str, ...]:
    if lacking := [joint for joint in robot.joints if given and joint not in given]:
        raise InputError(f"The cost moves {listing(lacking)}, which the parameter joints lacks. Add it.")
    if len(set(given)) < len(given):
        raise InputError("The parameter joints names a joint twice. Name each once.")
    return tuple(given) or robot.joints


def whole_turns(robot: Robot, joints: Sequence[str], gaps: np.ndarray) -> np.ndarray:
    """Return the whole turns in differences of positions, for the continuous joints; zero for the others."""
    endless = [joint in robot.joints and robot.continuous[robot.joints.index(joint)] for joint in joints]
    return 2 * np.pi * np.round(gaps / (2 * np.pi)) * endless


def plan_from(cost: Cost, present: Mapping[str, float], settings: ImitateSettings, **request: Any) -> Plan:
    """Plan from rest at the `present` positions of the controller's joints to a goal at rest.

    `request` is more for `imitate`.
    """
    robot = position_controlled(cost.system)
    count, measured = len(robot.joints), np.array([present[joint] for joint in robot.joints])
    # A driver may count a continuous joint's turns differently from the cost, also from one that was written.
    turns = robot.whole_turns(measured - (measured if cost.start is None else cost.start[:count]))
    start = measured - turns
    if settings.goal and len(settings.goal) != count:
        raise InputError(
            f"The goal has {len(settings.goal)} numbers. Give {count} positions, of {listing(robot.joints)}."
        )
    if len(settings.floor) > 1 or len(settings.allow_contact) % 2:
        raise InputError("Give one number as the parameter floor, and pairs of links as allow_contact.")
    if settings.places and not isinstance(cost, Skill):
        raise InputError("This cost has no places. Empty the parameter places.")
    options: dict[str, Any] = request | {
        "upright": settings.upright or None,
        "duration": settings.duration or None,
        "limits": read_limits(settings.limits) if settings.limits else None,
        "extrapolate": settings.extrapolate,
        "floor": next(iter(settings.floor), None),
        "allow_contact": list(zip(settings.allow_contact[::2], settings.allow_contact[1::2], strict=True)),
    }
    if settings.goal or isinstance(cost, Skill):
        goal = np.array(settings.goal) - turns if settings.goal else None
    elif cost.goal is None:
        goal = imitate(cost, start, **options).states[-1, :count]
    else:
        goal = cost.goal[:count]
    mimic = imitate(cost, start, goal, **options)
    moved = joint_trajectory(mimic.system, mimic, speed=settings.speed)

    joints = controller_joints(robot, settings.joints)
    columns = [joints.index(joint) for joint in robot.joints]
    fields = np.zeros((3, len(moved.time), len(joints)))
    fields[0] = [present[joint] for joint in joints]
    fields[..., columns] = moved.positions + turns, moved.velocities, moved.accelerations
    return Plan(mimic, JointTrajectory(joints, moved.time + SETTLING, *fields))


def check_preview(page: str) -> None:
    if not page.lower().endswith((".html", ".htm")):
        raise InputError(f"The preview is a web page, and {page} is not named as one. End it in .html.")
    check_output(page, PAGE)


def draw(cost: Cost, plan: Plan, page: str) -> None:
    """Write a page that plays the plan, at its own speed, beside the demonstrations."""
    write_text(page, mimic_html(cost, plan.mimic))
