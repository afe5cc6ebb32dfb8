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
from ..planning.limits import JointBounds, differencing
from ..planning.request import Demands
from ..planning.respected import NEAR
from ..planning.surroundings import Surroundings
from ..systems import Robot
from ..systems.batched import Batched
from .smoothing import Smoothed

PHASES = np.linspace(0, 1, 161)

DEEP = 0.02
"""Metres inside an obstacle that no error of the geometry explains."""

RIDING = (0.9, 0.7, 0.5)
"""The share of a limit of speed, acceleration and jerk that counts as touching. Smoothing takes tops off."""

BLUR = 0.06
"""It also blurs them over this share of the duration."""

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


class Maps(NamedTuple):
    """Sparse maps from a motion's coordinates to q at `PHASES`, and to v at the nodes of equal steps.

    See `differencing` for `ramps`.
    """

    positions: Any
    velocities: Any
    ramps: bool


@dataclass(frozen=True, eq=False)
class Touch:
    """normals . q >= floors at some of the `PHASES`, for one link and one obstacle."""

    poses: np.ndarray
    normals: np.ndarray
    floors: np.ndarray

    def rows(self, maps: Maps) -> tuple[np.ndarray, np.ndarray]:
        count = self.normals.shape[1]
        positions = maps.positions[(count * self.poses[:, None] + np.arange(count)).ravel()].toarray()
        return np.vecmat(self.normals, positions.reshape(*self.normals.shape, -1)) / NEAR, self.floors / NEAR


@dataclass(frozen=True, eq=False)
class Ride:
    """The limits of a derivative of the velocities, where one is `near`: by side, phase and joint."""

    order: int
    sizes: np.ndarray
    near: np.ndarray
    duration: float
    rests: Sequence[bool]

    def rows(self, maps: Maps) -> tuple[np.ndarray, np.ndarray]:
        from scipy.sparse import diags_array, kron

        steps = maps.velocities.shape[0] // len(self.sizes) - 1
        stencil = differencing(steps, self.duration / steps, self.order, self.rests, ramps=maps.ramps)
        near = self.near[:, np.linspace(0, len(PHASES) - 1, stencil.shape[0]).round().astype(int)]
        sides, rows = np.nonzero(near.reshape(2, -1))
        shares = kron(stencil, diags_array(1 / self.sizes), "csr")[rows] @ maps.velocities
        return (2 * sides[:, None] - 1) * shares.toarray() / LEEWAY, np.full(len(rows), -1 / LEEWAY)


@dataclass(frozen=True, eq=False)
class Contacts:
    """Each demonstration's groups of rows, and the goal if it is a set. True if there is either."""

    groups: Sequence[Sequence[Touch | Ride]] = ()
    goal: GoalSet | None = None

    @classmethod
    def of(
        cls,
        robot: Robot,
        demands: Demands,
        shown: Sequence[Demonstration],
        curves: Sequence[Smoothed],
        resting: np.ndarray,
    ) -> "Contacts":
        groups, ends, body, limits = [], [], Body(robot) if demands.obstacles else None, demands.limits
        for each, smoothed, rests in zip(shown, curves, resting, strict=True):
            positions = smoothed.curve(each.duration * PHASES)
            own: list[Touch | Ride] = [*_touches(demands, body, positions, each.source)] if body else []
            groups.append(own + ([*_rides(limits, smoothed, each.duration, rests)] if limits else []))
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

    def with_speeds(
        self, limits: np.ndarray, curves: Sequence[Smoothed], durations: np.ndarray
    ) -> "Contacts":
        """Add each joint's limit of speed, for a fit that has no bounds."""
        groups = []
        for own, smoothed, duration in zip(self.groups or [()] * len(curves), curves, durations, strict=True):
            near = _near(smoothed.curve(duration * PHASES, 1), RIDING[0] * limits)
            alone = [near * joint for joint in np.eye(len(limits), dtype=bool)]
            rides = [Ride(0, limits, each, duration, (False, False)) for each in alone if each.any()]
            groups.append([*own, *rides])
        return Contacts(groups, self.goal)

    def on(self, maps: Sequence[Maps]) -> Rows:
        """Return the rows in each motion's coordinates, padded with ones that always hold."""
        every = [[each.rows(own) for each in groups] for groups, own in zip(self.groups, maps, strict=True)]
        count, most = len(maps), max(sum(len(floors) for _, floors in each) for each in every)
        rows = Rows(
            np.zeros((count, maps[0].positions.shape[1], most)),
            -np.ones((count, most)),
            np.zeros((count, most, max(map(len, every)))),
        )
        for motion, groups in enumerate(every):
            part = slice(0)
            for group, (slopes, floors) in enumerate(groups):
                part = slice(part.stop, part.stop + len(floors))
                rows.slopes[motion, :, part], rows.floors[motion, part] = slopes.T, floors
                rows.groups[motion, part, group] = 1
        return rows


def _touches(demands: Demands, body: Body, positions: np.ndarray, source: str) -> Iterator[Touch]:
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
        yield Touch(poses[own], normals[own], floors)


def _rides(limits: JointBounds, smoothed: Smoothed, duration: float, rests: Sequence[bool]) -> Iterator[Ride]:
    for order, kind in enumerate(("acceleration", "jerk"), 1):
        sizes, values = limits.sizes(kind), smoothed.curve(duration * PHASES, order + 1)
        if kind == "jerk":  # smoothing makes a jump of a ramp from rest
            jumps = smoothed.curve(duration * PHASES[[0, -1]], 2) * np.multiply(rests, [1, -1])[:, None]
            values[[0, -1]] += jumps / (BLUR * duration)
        if (near := _near(values, RIDING[order] * sizes)).any():
            yield Ride(order, sizes, near, duration, rests)


def _near(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return (np.abs(PHASES[:, None] - PHASES) < BLUR) @ (np.array([values, -values]) > sizes)
