"""Keeping the hand from tilting."""

import casadi as ca
import numpy as np

from ..control.constraints import PathConstraint
from ..control.problem import Problem
from ..errors import InputError
from ..systems import Robot, System
from ..systems.batched import Batched

UPRIGHT = 5.0
"""Degrees, if no number is given."""

SHARE = 0.97
"""Of the limit, at the nodes and halfway between them. The motion in between needs the rest."""


def tilt_limit(system: System, upright: float | bool | None) -> float | None:
    """Return in rad what `imitate` takes in degrees."""
    if upright is None or upright is False:
        return None
    if not isinstance(system, Robot):
        raise InputError(f"{system.name} has no hand. Leave out --upright.")
    degrees = UPRIGHT if upright is True else upright
    if not 0 < degrees < 90:
        raise InputError(f"The tilt is limited to {degrees:g} degrees. Give a number between 0 and 90.")
    return float(np.radians(degrees))


def keep_upright(
    problem: Problem, limit: float, held: np.ndarray, first: int = 0, last: int | None = None
) -> Problem:
    """Keep the vertical, as the hand sees it, within a limit of where it is at the joints `held`."""
    robot = problem.system
    assert isinstance(robot, Robot)
    joints, last = robot.x[: robot.position_count], problem.grid.steps if last is None else last
    vertical = robot.frame_placement(joints, robot.hand)[0][2, :].T
    seen = Batched([joints], [vertical])
    column = (ca.dot(vertical, seen(held)[0]) - np.cos(SHARE * limit)) / np.sin(limit)
    end = problem.lower[0, last, : len(held)]
    if (end == problem.upper[0, last, : len(held)]).all() and (
        cosine := seen(end)[0] @ seen(held)[0]
    ) < np.cos(SHARE * limit):
        raise InputError(
            f"At the goal the hand is tilted by {np.degrees(np.arccos(cosine)):.1f} degrees, more than "
            "--upright allows. Change one of them."
        )
    halves = np.arange(2 * first + 1, 2 * last + 1)
    return problem.under(
        PathConstraint("upright", robot, column, 0, np.inf, (halves // 2).tolist(), halves % 2 / 2)
    )
