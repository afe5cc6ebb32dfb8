"""Demonstrations that end on a plane or a line, wherever was cheapest.

Each is also optimal between its own ends, and is learned from as that. Where it ends then tests the cost.
"""

from dataclasses import replace
from typing import Any, cast

import casadi as ca
import numpy as np

from ..demonstrations.task import Task
from ..errors import InputError, SolveError
from ..planning import imitate
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.goal_sets import Planes, distances
from .measuring import Estimate

MISS = 0.03
"""Metres by which a demonstration may miss the set."""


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


def with_ends_tested(estimate: Estimate, **options: Any) -> Estimate:
    """Add how far from the demonstrated places the cost ends when it chooses, as `end_error` in metres."""
    cost, evidence = estimate.cost, estimate.evidence
    if not getattr(cost.system, "goal_planes", None):
        return estimate
    robot, count = cast(Robot, cost.system), cost.system.position_count
    hand = Batched([robot.x[:count]], [robot.frame_placement(robot.x[:count], robot.hand)[1]])
    ends = []
    for record in evidence.records:
        assert record.ends is not None
        try:
            mimic = imitate(
                cost,
                record.ends[0],
                duration=record.duration,
                self_collision=False,
                extrapolate=True,
                **options,
            )
        except SolveError as error:
            raise SolveError(
                f"The cost finds no way to the goal's set from the start of {record.source}. {error}"
            ) from error
        ends.append([mimic.states[-1, :count], record.ends[1, :count]])
    gap = float(np.sqrt(np.mean(np.sum(np.diff(hand(np.array(ends))[0], axis=1) ** 2, -1))))
    note = (
        f"Left to choose where on the goal's set to end, the cost puts the hand {1e3 * gap:.2g} mm RMS "
        "from where the demonstrations did. The other errors are for given ends."
    )
    return estimate.with_evidence(
        replace(evidence, notes=[*evidence.notes, note], own=evidence.own | {"end_error": gap})
    )
