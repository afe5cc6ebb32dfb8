"""Where demonstrations touch what they had to respect, as inequalities that are linear about each.

The clearance that a demonstrator kept is known only roughly, and so is a link's shape. So the rows of one
link and obstacle, or of one kind of limit, have a level in common, which a fit may move a little.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from ..collision.body import Body
from ..errors import InputError
from ..motions import Demonstration
from ..planning.limits import JointBounds
from ..planning.request import Demands
from ..planning.respected import NEAR
from ..planning.surroundings import Surroundings
from ..systems import Robot
from ..systems.batched import Batched
from .smoothing import Smoothed

PHASES = np.linspace(0, 1, 161)
HATS = np.maximum(1 - np.abs(40 * PHASES - np.arange(41)[:, None]), 0)

DEEP = 0.02
"""Metres inside an obstacle that no error of the geometry explains."""

RIDING = {"acceleration": 0.7, "jerk": 0.5}
"""The share of a limit that counts as touching. Smoothing takes the top off these derivatives."""

LEEWAY = 0.05
"""The share of a limit by which its level may move; that of an obstacle may by `NEAR`."""


@dataclass(frozen=True, eq=False)
class GoalSet:
    """The set g(q) = 0 about each demonstration's end.

    Attributes:
        ends: shape (D, n).
        normals, tangents: orthonormal columns, shapes (D, n, r) and (D, n, n - r).
        bends: a force G' m across the set adds m . d2g to the cost's Hessian; this is that for a unit
            of force on each joint, shape (D, n, n, n).
    """

    ends: np.ndarray
    normals: np.ndarray
    tangents: np.ndarray
    bends: np.ndarray

    @classmethod
    def of(cls, robot: Robot, ends: np.ndarray) -> "GoalSet | None":
        """Return None if the set leaves no choice."""
        count = robot.position_count
        if not robot.goal_planes or not robot.terminal_set:
            return None
        gaps, q = robot.terminal_set.at(robot.x)[0], robot.x[:count]
        if not 0 < (rank := gaps.numel() - count) < count:
            return None
        slope = ca.jacobian(gaps[:rank], q)
        slopes, bends = Batched([q], [slope, ca.jacobian(ca.vec(slope.T), q)], [0, 1])(ends)
        bends = np.einsum("dir,drjk->dijk", np.linalg.pinv(slopes), bends.reshape(-1, rank, count, count))
        axes = np.linalg.svd(slopes)[2].mT
        return cls(ends, axes[..., :rank], axes[..., rank:], bends)

    def curvature(self, forces: np.ndarray) -> np.ndarray:
        """Return what the set adds to the Hessian in the end, where it adds `forces` to the gradient."""
        return np.einsum("di,dijk->djk", forces, self.bends)


class Rows(NamedTuple):
    """slopes' z >= floors + groups b for levels -1 <= b <= 1; shapes (D, X, M), (D, M) and (D, M, G)."""

    slopes: np.ndarray
    floors: np.ndarray
    groups: np.ndarray


Group = tuple[Any, np.ndarray]
"""Sparse slopes in the positions and then the velocities at `PHASES`, and their floors."""


@dataclass(frozen=True, eq=False)
class Contacts:
    """Each demonstration's groups of rows, and the goal if it is a set. True if there is either."""

    groups: Sequence[Sequence[Group]] = ()
    goal: GoalSet | None = None

    @classmethod
    def of(
        cls, robot: Robot, demands: Demands, shown: Sequence[Demonstration], curves: Sequence[Smoothed]
    ) -> "Contacts":
        groups, ends, body = [], [], Body(robot) if demands.obstacles else None
        for each, smoothed in zip(shown, curves, strict=True):
            positions = smoothed.curve(each.duration * PHASES)
            groups.append([*_of_obstacles(demands, body, positions, each.source)] if body else [])
            groups[-1] += _of_limits(demands.limits, smoothed, each.duration) if demands.limits else ()
            ends.append(positions[-1])
        return cls(groups, GoalSet.of(robot, np.array(ends)))

    @property
    def touching(self) -> int:
        """How many demonstrations touch an obstacle or a limit."""
        return sum(map(bool, self.groups))

    def __bool__(self) -> bool:
        return bool(self.touching or self.goal)

    def __getitem__(self, some: slice) -> "Contacts":
        goal = self.goal and GoalSet(*(each[some] for each in vars(self.goal).values()))
        return Contacts(self.groups[some], goal)

    def on(self, maps: Sequence[Any]) -> Rows:
        """Return the rows in other coordinates, given each motion's sparse map from those to (q, v)."""
        count, most = len(maps), max(sum(len(floors) for _, floors in each) for each in self.groups)
        rows = Rows(
            np.zeros((count, maps[0].shape[1], most)),
            -np.ones((count, most)),
            np.zeros((count, most, max(map(len, self.groups)))),
        )
        for motion, (groups, own) in enumerate(zip(self.groups, maps, strict=True)):
            part = slice(0)
            for group, (slopes, floors) in enumerate(groups):
                part = slice(part.stop, part.stop + len(floors))
                rows.slopes[motion, :, part] = (slopes @ own).toarray().T
                rows.floors[motion, part], rows.groups[motion, part, group] = floors, 1
        return rows


def _sparse(order: int, weights: np.ndarray, directions: np.ndarray) -> Any:
    """Return the slopes of sum_s weights[m, s] directions[m] . (q or v)(s)."""
    from scipy.sparse import csr_array

    slopes = np.eye(2)[order][:, None, None] * weights[:, None, :, None] * directions[:, None, None]
    return csr_array(slopes.reshape(len(slopes), -1))


def _of_obstacles(demands: Demands, body: Body, positions: np.ndarray, source: str) -> Iterator[Group]:
    """Each pair keeps the distance at which it came nearest."""
    pairs = Surroundings.between(body, demands, positions[0], positions[-1], source).apart().pairs
    poses, which, distances, normals = pairs.contacts(positions, demands.clearance + NEAR)
    for pair in np.unique(which):
        own, (link, obstacle) = which == pair, pairs.members[pair]
        if (least := distances[own].min()) < -DEEP and link.source == "collision" and link.mesh is None:
            raise InputError(
                f"In {source}, {link.name} goes {-least:.2g} m into {obstacle.name}. Check the obstacle, "
                "which is in the URDF's root frame and in m, or leave that recording out."
            )
        floors = np.vecdot(normals[own], positions[poses[own]]) - distances[own] + least
        yield _sparse(0, np.eye(len(PHASES))[poses[own]], normals[own] / NEAR), floors / NEAR


def _of_limits(limits: JointBounds, smoothed: Smoothed, duration: float) -> Iterator[Group]:
    """Bound means under hat functions, which suit any grid. Before and after there is no acceleration."""
    step, means = duration * PHASES[1], (HATS[:, 1:] + HATS[:, :-1]) / 2
    for order, kind, weights in (2, "acceleration", means), (3, "jerk", -np.diff(HATS) / step):
        sizes, values = limits.sizes(kind), smoothed.curve(duration * PHASES, order)
        if kind == "jerk":
            values[[0, -1]] += smoothed.curve(duration * PHASES[[0, -1]], 2) * [[1], [-1]] / (4 * step)
        sides, hats, joints = np.nonzero(HATS @ (np.array([values, -values]) > RIDING[kind] * sizes))
        if len(hats):
            on_speeds = np.diff(np.pad(weights, ((0, 0), (1, 1)))) / (step * means.sum(1, keepdims=True))
            directions = (1 - 2 * sides[:, None]) * np.eye(len(sizes))[joints] / (LEEWAY * sizes)
            yield _sparse(1, on_speeds[hats], directions), np.full(len(hats), -1 / LEEWAY)
