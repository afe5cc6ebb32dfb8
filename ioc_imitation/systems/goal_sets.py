"""Goals that are sets: the hand at rest anywhere on a plane, or on a line such as a bar."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .system import TerminalSet

if TYPE_CHECKING:
    from .robot import Robot

Planes = Sequence[Sequence[float]]
"""Rows (n, d) with |n| = 1: the points p with n . p = d for each."""


def planes_of(plane: ArrayLike | None, line: ArrayLike | None) -> Planes:
    """Read a point and a normal, or a point and a direction. Without either there are no planes."""
    if plane is None and line is None:
        return []
    given = np.ravel(np.asarray(line if plane is None else plane, float))
    if (
        (plane is not None and line is not None)
        or given.size != 6
        or not 0 < np.abs(given[3:]).sum() < np.inf
        or not np.isfinite(given).all()
    ):
        raise InputError(
            "Give one goal: a plane as a point and a normal, or a line as a point and a direction."
        )
    axes = np.linalg.svd(given[None, 3:])[2]
    normals = axes[1:] if plane is None else axes[:1]
    return np.column_stack([normals, normals @ given[:3]]).tolist()


def distances(robot: "Robot", planes: Planes, positions: ca.SX) -> ca.SX:
    """Return the hand's distance from each plane."""
    rows = np.array(planes)
    return ca.DM(rows[:, :3]) @ robot.frame_placement(positions, robot.hand)[1] - rows[:, 3]


def hand_on(robot: "Robot", planes: Planes) -> TerminalSet:
    """Return the states of rest with the hand on these planes, less those that a planar arm never leaves."""
    count, q = len(robot.joints), ca.SX.sym("q", len(robot.joints))
    poses = np.random.default_rng(0).uniform(-1, 1, (count, 8))
    gaps = ca.Function("gaps", [q], [distances(robot, planes, q)]).map(8)(poses).full()
    axes, sizes, _ = np.linalg.svd(gaps, full_matrices=False)
    kept = ca.DM(axes[:, sizes > 1e-6].T)
    return TerminalSet(zero=lambda x: ca.vertcat(kept @ distances(robot, planes, x[:count]), x[count:]))
