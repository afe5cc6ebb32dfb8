"""Distances between pairs of solids, for many poses of a robot at once."""

from collections.abc import Sequence
from typing import Any

import coal
import numpy as np
import pinocchio as pin

from ..systems import Robot
from ..systems.newton_euler import joint_axes
from .solids import FLOOR, Solid

_CHUNK = 50_000


class Pairs:
    """Pairs of solids that must not meet. Queries name a pose and a pair for each distance.

    Attributes:
        levers: the most that either solid of a pair moves against the other for a unit change of each
            joint, shape (P, n).
    """

    def __init__(self, robot: Robot, members: Sequence[tuple[Solid, Solid]]) -> None:
        self.robot, self.members, model = robot, list(members), robot.model
        self._solids = list(dict.fromkeys(solid for pair in members for solid in pair))
        index = {solid: place for place, solid in enumerate(self._solids)}
        self._sides = np.array([[index[solid] for solid in pair] for pair in members], int).reshape(-1, 2)
        self._joints = np.array([solid.joint for solid in self._solids], int)
        self._placements, self._centres, self._half_sides, self._radii = (
            np.array([getattr(solid, name) for solid in self._solids])
            for name in ("placement", "centre", "half_sides", "radius")
        )
        self._axes = joint_axes(model)
        self._rests = np.array([each.homogeneous for each in model.jointPlacements])
        self._parents = list(model.parents)
        levers = np.array([self._levers(solid) for solid in self._solids]).reshape(-1, model.nv)[self._sides]
        # 1 where a joint carries the second solid alone, and -1 where it carries the first alone.
        self._carried = (levers[:, 1] > 0) * 1.0 - (levers[:, 0] > 0)
        self.levers = (levers.sum(1) * np.abs(self._carried)) @ np.abs(robot.coupling)
        self._request, self._result = coal.DistanceRequest(), coal.DistanceResult()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.robot, self.members)

    def __len__(self) -> int:
        return len(self.members)

    def _levers(self, solid: Solid) -> np.ndarray:
        model, levers, joint = self.robot.model, np.zeros(len(self._axes)), solid.joint
        reach = np.linalg.norm((solid.placement @ np.append(solid.centre, 1))[:3]) + solid.radius
        while joint:
            slides, place = self._axes[joint - 1, :3].any(), model.joints[joint].idx_q
            levers[joint - 1] = 1.0 if slides else reach
            travel = max(abs(model.lowerPositionLimit[place]), abs(model.upperPositionLimit[place]))
            reach += np.linalg.norm(self._rests[joint, :3, 3]) + slides * min(travel or 10.0, 10.0)
            joint = self._parents[joint]
        return levers

    def _joint_frames(self, positions: np.ndarray) -> np.ndarray:
        """Return each joint's placement in the world, shape (S, joints + 1, 4, 4)."""
        values = positions @ self.robot.coupling.T + self.robot.offset
        frames = np.tile(np.eye(4), (len(positions), len(self._rests), 1, 1))
        for joint, (axis, value) in enumerate(zip(self._axes, values.T[..., None, None], strict=True), 1):
            cross, own = pin.skew(axis[3:]), frames[:, joint]
            own[:, :3, :3] += np.sin(value) * cross + (1 - np.cos(value)) * (cross @ cross)
            own[:, :3, 3] = value[:, 0] * axis[:3]
            own[...] = frames[:, self._parents[joint]] @ self._rests[joint] @ own
        return frames

    def _at_least(self, placed: np.ndarray, poses: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return a lower bound on each distance, from one solid's sphere to the other's box or sphere."""
        centres = np.matvec(placed[..., :3, :3], self._centres) + placed[..., :3, 3]
        result = np.empty(len(pairs))
        for part in (slice(first, first + _CHUNK) for first in range(0, len(pairs), _CHUNK)):
            sides, at = self._sides[pairs[part]], poses[part, None]
            between = centres[at, sides[:, ::-1]] - centres[at, sides]
            outside = np.abs(np.vecmat(between, placed[at, sides, :3, :3])) - self._half_sides[sides]
            to_box = np.linalg.norm(np.maximum(outside, 0), axis=-1) + np.minimum(outside.max(-1), 0)
            to_sphere = np.linalg.norm(between, axis=-1) - self._radii[sides]
            result[part] = (np.maximum(to_box, to_sphere) - self._radii[sides[:, ::-1]]).max(1)
        return result

    def _between(self, pair: int, placed: np.ndarray, *, triangles: bool = False) -> float:
        arguments = []
        for side, solid in zip(self._sides[pair], self.members[pair], strict=True):
            shape = solid.mesh if triangles and solid.mesh is not None else solid.convex
            arguments += [shape, coal.Transform3s(placed[side, :3, :3], placed[side, :3, 3])]
        self._result.clear()
        return float(coal.distance(*arguments, self._request, self._result))

    def distances(
        self,
        positions: np.ndarray,
        poses: np.ndarray,
        pairs: np.ndarray,
        enough: np.ndarray | float,
        doubted: np.ndarray | float = -np.inf,
    ) -> np.ndarray:
        """Return signed distances between convex hulls, or lower bounds on those that are above `enough`.

        Below `doubted` a hull gives way to its mesh, whose hollows may leave room.
        """
        placed = self._joint_frames(positions)[:, self._joints] @ self._placements
        result, doubted = self._at_least(placed, poses, pairs), np.broadcast_to(doubted, pairs.shape)
        for query in np.flatnonzero(result < enough).tolist():
            pair, own = pairs[query], placed[poses[query]]
            result[query] = distance = self._between(pair, own)
            one, other = self.members[pair]
            hollow = (one.mesh is not None or other.mesh is not None) and other.name != FLOOR
            if hollow and distance < doubted[query]:
                result[query] = max(distance, self._between(pair, own, triangles=True))
        return result

    def table(
        self, positions: np.ndarray, enough: np.ndarray | float, doubted: np.ndarray | float = -np.inf
    ) -> np.ndarray:
        """Return the `distances` of all pairs in all poses, shape (S, P)."""
        shape = (len(positions), len(self))
        limits = (np.broadcast_to(each, shape).ravel() for each in (enough, doubted))
        return self.distances(positions, *np.indices(shape).reshape(2, -1), *limits).reshape(shape)

    def contacts(self, positions: np.ndarray, near: float) -> tuple[np.ndarray, ...]:
        """Return the poses, pairs, distances and their gradients in q, of hulls nearer than `near`."""
        frames = self._joint_frames(positions)
        placed = frames[:, self._joints] @ self._placements
        poses, pairs = np.indices((len(positions), len(self))).reshape(2, -1)
        close = self._at_least(placed, poses, pairs) < near
        poses, pairs, found = poses[close], pairs[close], np.empty((close.sum(), 7))
        for row, pose, pair in zip(found, poses.tolist(), pairs.tolist(), strict=True):
            row[0] = self._between(pair, placed[pose])
            row[1:4], row[4:] = self._result.normal, self._result.getNearestPoint1()
        kept = (found[:, 0] < near) & np.isfinite(found).all(1)
        poses, pairs, found = poses[kept], pairs[kept], found[kept]
        # Both nearest points lie on the normal's line, so one of them gives the moment arm of either.
        turns, arms = frames[poses, 1:, :3, :3], found[:, None, 4:] - frames[poses, 1:, :3, 3]
        speeds = np.matvec(turns, self._axes[:, :3]) + np.cross(np.matvec(turns, self._axes[:, 3:]), arms)
        slopes = np.vecdot(speeds, found[:, None, 1:4]) * self._carried[pairs]
        return poses, pairs, found[:, 0], slopes @ self.robot.coupling
