"""The cost of a whole task, as an objective on an arm that is driven by accelerations.

    J = integral of (|p - p*|^2 / sp^2 + |R - R*|^2 / (2 sR^2) + |q - q*|^2 / sq^2 + e |a - a*|^2) / 2 dt

The stars are the `Schedule`'s, and sp and sR its slack. a* is the acceleration of the postures q*: with
pinned ends that is the plain effort |a|^2 with a spring to a far anchor, written about the nominal motion.
"""

import numpy as np

from ..systems.taylor import Expansion
from .frames import LEVER
from .kinematics import Hand
from .passages import smoothed
from .schedule import Schedule

POSTURE_SLACK = 1.5
"""sq, in rad: so weak that it only settles what the hand leaves open."""

EASE, JOINT_SLACK = 0.05, 0.06
"""e = (EASE T)^4 / JOINT_SLACK^2, for a stage of T seconds: so large a swerve takes that share of it."""


class TaskCost:
    """An `Objective` of one motion."""

    is_quadratic = False

    def __init__(self, hand: Hand, schedule: Schedule, *, oriented: bool) -> None:
        step, count = schedule.grid.step[0, 0], schedule.postures.shape[1]
        self._hand, self._count, self._wanted = hand, count, schedule.hand
        self._lever = LEVER * oriented
        self._on_hand = step * hand.weights(schedule.slack[:, 0] ** -2, schedule.slack[:, 1] ** -2 * oriented)
        postures = np.pad(schedule.postures, ((1, 1), (0, 0)), "edge")
        velocities = (postures[2:] - postures[:-2]) / (2 * step)
        velocities[[0, -1]] = 0
        accelerations = smoothed(np.diff(velocities, axis=0, append=0) / step, 0.7)
        self.nominal = np.hstack([schedule.postures, velocities, accelerations])
        effort = np.maximum(EASE * schedule.pace, step) ** 4 / JOINT_SLACK**2
        weights = np.hstack([np.full_like(effort, POSTURE_SLACK**-2), 0 * effort, effort])
        weights[-1, 2] = 0
        self._on_joints = step * np.repeat(weights, count, 1)

    def guess(self) -> np.ndarray:
        """Return the postures, bent until the hand is near its path; shape (1, N + 1, n_z)."""
        guess = self.nominal.copy()
        guess[:, : self._count] = self._hand.toward(
            self._wanted, guess[:, : self._count], self._lever, 0.05, 3
        )
        return guess[None]

    def __getitem__(self, motions: list[int]) -> "TaskCost":
        return self

    def value(self, expansion: Expansion) -> np.ndarray:
        points = expansion.points
        gaps = self._hand.values(points[..., : self._count])[0] - self._wanted
        return (
            (self._on_hand * gaps**2).sum((1, 2))
            + (self._on_joints * (points - self.nominal) ** 2).sum((1, 2))
        ) / 2

    def _forces(self, expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = self._hand.linearised(expansion.points[..., : self._count])
        return self._on_hand * (values - self._wanted), slopes

    def gradient(self, expansion: Expansion) -> np.ndarray:
        result = self._on_joints * (expansion.points - self.nominal)
        result[..., : self._count] += np.vecmat(*self._forces(expansion))
        return result * expansion.scales

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        (forces, slopes), count = self._forces(expansion), self._count
        result = self._on_joints[None, ..., None] * np.eye(3 * count)
        result[..., :count, :count] += slopes.mT @ (self._on_hand[..., None] * slopes)
        if costates is not None:
            result[..., :count, :count] += self._hand.curvature(expansion.points[..., :count], forces)[0]
        return result * np.outer(expansion.scales, expansion.scales)
