"""The hand's pose as a function of the joints, and the joints that give it a pose.

A pose enters costs as the twelve numbers f = (p, the rows of R). R's last row is the vertical as the hand
sees it: its tilt, whatever its yaw.
"""

from copy import copy
from functools import cached_property

import casadi as ca
import numpy as np

from ..planning.limits import JointBounds
from ..systems import Robot
from ..systems.batched import Batched
from . import frames

YAW_SHARE = 0.1
"""Of the weight on the tilt, for an arm that cannot meet both."""


def flat(poses: np.ndarray) -> np.ndarray:
    """Return f, shape (..., 12)."""
    return np.concatenate([poses[..., :3, 3], poses[..., :3, :3].reshape(*poses.shape[:-2], 9)], -1)


def unflat(values: np.ndarray) -> np.ndarray:
    return frames.pose(values[..., :3], values[..., 3:].reshape(*values.shape[:-1], 3, 3))


class Hand:
    """The hand of a robot.

    Attributes:
        dexterous: whether the arm can move and turn it every way.
        base: the point on the first joint's axis about which the arm swings.
    """

    def __init__(self, robot: Robot) -> None:
        count = robot.position_count
        self.robot, self.lower, self.upper = robot, robot.lower[:count], robot.upper[:count]
        self._joints = robot.x[:count]
        rotation, point = robot.frame_placement(self._joints, robot.hand)
        self.column = ca.vertcat(point, ca.vec(rotation.T))
        self.values = Batched([self._joints], [self.column])
        self.linearised = Batched([self._joints], [self.column, ca.jacobian(self.column, self._joints)], [1])
        self.freedoms = int(np.linalg.matrix_rank(self.linearised(np.linspace(0.3, 1.1, count))[1], 1e-6))
        self.dexterous = self.freedoms == 6
        self.base = np.array(robot.model.jointPlacements[1].translation)

    def __reduce__(self) -> tuple[type, tuple[Robot]]:
        """CasADi does not pickle its symbols."""
        return Hand, (self.robot,)

    @cached_property
    def curvature(self) -> Batched:
        """The Hessian of forces . f, as a function of (q, forces)."""
        forces = ca.SX.sym("forces", 12)
        return Batched(
            [self._joints, forces], [ca.hessian(ca.dot(forces, self.column), self._joints)[0]], [0]
        )

    def within(self, limits: JointBounds) -> "Hand":
        """Return the same hand for searches that keep to tighter limits of position."""
        tighter, joints = copy(self), zip(self.robot.joints, self.lower, self.upper, strict=True)
        tighter.lower, tighter.upper = np.transpose(
            [limits.bounds.get(f"{name}.position", own) for name, *own in joints]
        )
        return tighter

    def miss(self, pose: np.ndarray, *, oriented: bool) -> ca.SX:
        """Return a column that is zero where the hand is at a pose, or at its position."""
        turn = ca.reshape(self.column[3:], 3, 3).T @ pose[:3, :3].T
        return ca.vertcat(self.column[:3] - pose[:3, 3], *[ca.inv_skew(turn)] * oriented)

    def poses(self, positions: np.ndarray) -> np.ndarray:
        return unflat(self.values(positions)[0])

    def weights(self, position: np.ndarray | float, orientation: np.ndarray | float) -> np.ndarray:
        """Return the weights on f that charge these for a square metre and a square radian."""
        rows = np.repeat([1.0, 1.0, 1.0] if self.dexterous else [YAW_SHARE, YAW_SHARE, 1.0], 3) / 2
        return np.concatenate(
            [np.multiply.outer(position, np.ones(3)), np.multiply.outer(orientation, rows)], -1
        )

    def toward(
        self, wanted: np.ndarray, positions: np.ndarray, lever: float, damping: float, iterations: int
    ) -> np.ndarray:
        """Take Levenberg-Marquardt steps from each row of `positions` to one f, or each to its own.

        Args:
            lever: the metres that a radian of the orientation counts for.
            damping: likewise, at least, for a radian of a joint's step.
        """
        weights, eye = self.weights(1.0, lever**2), np.eye(positions.shape[-1])
        dampings = np.full((len(positions), 1, 1), damping**2)
        for _ in range(iterations):
            values, slopes = self.linearised(positions)
            downhill = np.vecmat(weights * (wanted - values), slopes)
            free = np.where(downhill > 0, positions < self.upper, positions > self.lower)
            slopes = slopes * free[:, None]
            matrix = slopes.mT @ (weights[:, None] * slopes) + dampings * eye
            step = np.linalg.solve(matrix, (downhill * free)[..., None])[..., 0]
            if np.abs(step).max() < 1e-7:
                break
            step /= np.maximum(1, np.abs(step).max(-1, keepdims=True) / 0.4)
            trial = np.clip(positions + step, self.lower, self.upper)
            better = ((wanted - self.values(trial)[0]) ** 2 - (wanted - values) ** 2) @ weights < 0
            positions = np.where(better[:, None], trial, positions)
            dampings = np.maximum(dampings * np.where(better, 0.3, 10.0)[:, None, None], damping**2)
        return positions

    def reach(self, target: np.ndarray, seeds: np.ndarray, *, oriented: bool = True) -> np.ndarray:
        """Return for each seed the joints that put the hand at a position, turned as near as they can."""
        positions = np.clip(seeds, self.lower, self.upper)
        for lever, damping, iterations in ((0.2, 0.05, 15), (0.03, 2e-3, 20), (1e-3, 3e-4, 20)):
            positions = self.toward(flat(target), positions, lever * oriented, damping, iterations)
        return positions
