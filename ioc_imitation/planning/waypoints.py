"""Places that a motion must pass or end at, for the joints or for the hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import casadi as ca
import numpy as np
import pinocchio as pin

from ..collision.solids import in_words
from ..control.between import locate
from ..control.conditions import Condition, Timed
from ..control.problem import Constraint, Problem, Solution
from ..errors import InputError, SolveError
from ..systems import Robot, System
from ..systems.taylor import Expansion
from .detours import Detours, Prediction, hand_miss, hand_miss_function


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

    def condition(self, at: Expansion) -> Condition:
        """Return it as a condition on motions with the system and the grid of this one."""
        steps, shares = locate(at, np.array([at.grid.durations[0] if self.time is None else self.time]))
        return Timed(Constraint(self.name, at.system, self.miss(at.system), 0, 0, steps.tolist()), shares)

    def position_miss(self, at: Expansion) -> float:
        positions = self if self.hand else replace(self, target=self.target[: at.system.position_count])
        return positions.condition(at).violation(at)

    def prediction(
        self, problem: Problem, solution: Solution, others: Sequence[Condition]
    ) -> Prediction | None:
        """Return what the detour tube expects it to cost, if it can tell."""
        try:
            found = Detours(problem, solution).predict(
                self.time or 0.0, self.target, hand=self.hand, others=others
            )
        except SolveError:
            return None
        return found if np.isfinite(found.cost) else None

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
            for pull in (0.1, 1e-3, 1e-5):  # towards the seed, so that spare joints stay near it
                positions = least_squares(
                    lambda q, pull, near: np.append(function(q)[0], pull * (q - near)),
                    positions,
                    lambda q, pull, _: np.vstack([function(q)[1], pull * np.eye(count)]),
                    (low, high),
                    args=(pull, positions),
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
