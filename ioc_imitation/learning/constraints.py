"""What `learn` refuses and what it says, where the demonstrator had obstacles or a goal that is a set."""

from dataclasses import replace
from typing import cast

import casadi as ca
import numpy as np

from ..demonstrations.task import Task
from ..errors import InputError
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.goal_sets import Planes, distances
from .measuring import Estimate, hand_poses

MISS = 0.03
"""Metres by which a demonstration may miss the set."""

FIT_CONTACTS = ("triangle", "bilevel")
"""The methods that refine their weights on the imitation error, and so under contact forces."""


def ending_on(system: System, planes: Planes, *, free_end: bool) -> System:
    if not planes:
        return system
    if not isinstance(system, Robot) or free_end:
        raise InputError("A goal plane or line needs a robot, and goes without --free-end. Leave one out.")
    return system.replace(goal_planes=planes)


def refuse_misses(task: Task) -> None:
    if isinstance(robot := task.system, Robot) and robot.goal_planes:
        q = ca.SX.sym("q", robot.position_count)
        gaps = np.linalg.norm(
            Batched([q], [distances(robot, robot.goal_planes, q)])(task.positions[:, -1])[0], axis=1
        )
        if gaps.max() > MISS:
            raise InputError(
                f"{task.demonstrations[gaps.argmax()].source} ends with the hand ({robot.hand}) "
                f"{gaps.max():.2g} m from the goal's plane or line. Check --hand, the point and direction, "
                "which are in the URDF's root frame."
            )


def with_constraints_told(task: Task, estimate: Estimate, method: str) -> Estimate:
    """Add notes, and as `end_error` how many metres from the demonstrated places the cost chooses to end."""
    evidence, contacts, notes, own = estimate.evidence, task.contacts, [], {}
    if contacts.touching:
        fitted = method in FIT_CONTACTS and evidence.family != "path"
        notes.append(
            f"{contacts.touching} of {len(task.demonstrations)} demonstrations touch an obstacle, "
            "or a limit of acceleration or jerk. "
            + (
                "The cost is what remains without that push."
                if fitted
                else "This cost has their detours in it."
            )
        )
    if task.respected:
        notes.append("`imitate` keeps to the obstacles and limits that were given here.")
    if contacts.goal:
        ends = [each.states[-1, : task.system.position_count] for each in estimate.mimics]
        hands = hand_poses(cast(Robot, task.system), np.array([ends, contacts.goal.ends]))[1]
        own["end_error"] = float(np.sqrt(np.mean(np.sum((hands[0] - hands[1]) ** 2, -1))))
        notes.append(
            f"The cost chooses where on the goal's set to end, {1e3 * own['end_error']:.2g} mm RMS "
            "from where the demonstrations put the hand. The errors above include that choice."
        )
    return estimate.with_evidence(replace(evidence, notes=evidence.notes + notes, own=evidence.own | own))
