"""Places that a motion must pass or end at, for the joints or for the hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import casadi as ca
import numpy as np
import pinocchio as pin

from ..collision.solids import in_words
from ..control.between import locate
from ..control.constraints import PathConstraint
from ..errors import InputError
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.taylor import Expansion


def hand_position(system: System) -> ca.SX:
    """Return the origin of the hand's frame in the world, as an expression of the system's state."""
    if not isinstance(system, Robot):
        raise InputError(f"{system.name} has no hand. Give its own coordinates instead.")
    return system.frame_placement(system.x[: system.position_count], system.hand)[1]


def hand_miss(system: System, target: np.ndarray) -> ca.SX:
    """Return a column that is zero where the hand is at x, y, z, and perhaps roll, pitch and yaw."""
    gap = hand_position(system) - target[:3]
    if len(target) == 3:
        return gap
    robot = cast(Robot, system)
    rotation = robot.frame_placement(robot.x[: robot.position_count], robot.hand)[0]
    # Three numbers for three freedoms, 2 sin(angle / 2) axis: more would contradict each other to first
    # order. Unlike sin(angle) axis, it does not vanish again at half a turn.
    turn = rotation @ pin.rpy.rpyToMatrix(target[3:]).T
    return ca.vertcat(gap, 2 * ca.inv_skew(turn) / ca.sqrt(ca.fmax(1 + ca.trace(turn), 1e-12)))


def hand_miss_function(system: System, target: np.ndarray) -> Batched:
    """Return `hand_miss` and its Jacobian as a function of the positions."""
    miss, positions = hand_miss(system, target), system.x[: system.position_count]
    return Batched([positions], [miss, ca.jacobian(miss, positions)], [1])


@dataclass(frozen=True, eq=False)
class Waypoint:
    """A target at a time, or at the end if that is None.

    Attributes:
        target: positions or a whole state; for the `hand` x, y, z, and perhaps roll, pitch and yaw.
    """

    time: float | None
    target: np.ndarray
    hand: bool = False

    @property
    def name(self) -> str:
        if self.time is None:
            return "the hand's goal"
        return ("the hand's" if self.hand else "the") + f" via-point at {self.time:g} s"

    def miss(self, system: System) -> ca.SX:
        """Return a column that is zero where the target is met."""
        return hand_miss(system, self.target) if self.hand else system.x[: len(self.target)] - self.target

    def constraint(self, at: Expansion) -> PathConstraint:
        """Return it as a constraint on motions with the system and the grid of this one."""
        steps, shares = locate(at, np.array([at.grid.durations[0] if self.time is None else self.time]))
        return PathConstraint(self.name, at.system, self.miss(at.system), 0, 0, steps.tolist(), shares)

    def position_miss(self, at: Expansion) -> float:
        positions = self if self.hand else replace(self, target=self.target[: at.system.position_count])
        return positions.constraint(at).violation(at)

    def attained_by(self, system: System, positions: np.ndarray) -> "Waypoint":
        """Return the hand's target as a pose from `reach` has it.

        An arm that cannot move its hand every way, such as a planar one, never quite meets a rounded target.
        """
        robot = cast(Robot, system)
        placement = robot.frame_placement(ca.SX(positions), robot.hand)
        rotation, point = (ca.evalf(part).full() for part in placement)
        return replace(self, target=np.append(point, pin.rpy.matrixToRpy(rotation))[: len(self.target)])

    def reach(self, system: System, seeds: Sequence[np.ndarray]) -> np.ndarray:
        """Return positions within the limits that put the hand there, near the seed that misses least."""
        from scipy.optimize import least_squares

        count, function = system.position_count, hand_miss_function(system, self.target)
        low, high, nearest = system.lower[:count] - 1e-12, system.upper[:count] + 1e-12, np.inf
        scatter = np.random.default_rng(0).standard_normal((24, count)) * np.linspace(0.1, 2, 24)[:, None]
        seeds = sorted(seeds, key=lambda seed: float(np.linalg.norm(function(seed)[0])))[:5]
        for seed in [*seeds, *(seeds[0] + scatter)]:
            positions = np.clip(seed, low, high)
            for weight in (0.1, 1e-3, 1e-5):  # on the distance from the seed, which holds spare joints
                positions = least_squares(
                    lambda q, weight, near: np.append(function(q)[0], weight * (q - near)),
                    positions,
                    lambda q, weight, _: np.vstack([function(q)[1], weight * np.eye(count)]),
                    (low, high),
                    args=(weight, positions),
                    max_nfev=40,
                    gtol=1e-13,
                ).x
            nearest = min(nearest, float(np.linalg.norm(function(positions)[0])))
            if nearest < 1e-4:
                return np.clip(positions, system.lower[:count], system.upper[:count])
        raise InputError(
            f"No pose within the limits puts {cast(Robot, system).hand} at {in_words(self.target)}; "
            f"the nearest is {nearest:.2g} away. Move {self.name}."
        )
