"""Limits that are tighter than the robot's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import casadi as ca
import numpy as np

from ...errors import InputError
from ...motions import Motion
from ...systems import Robot
from ..conditions import Condition, Timed
from ..drives import RESERVE
from ..problem import Constraint, Problem
from ..tracking import Tracking

Magnitudes = Mapping[str, float] | float
RATES = ("velocity", "acceleration", "jerk", "effort")


@dataclass(frozen=True, eq=False)
class Limits:
    """Limits by joint name; one number stands for every joint. They never widen the robot's own.

    Attributes:
        position: (lowest, highest).
        velocity, acceleration, jerk, effort: the largest magnitude.
    """

    position: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    velocity: Magnitudes = field(default_factory=dict)
    acceleration: Magnitudes = field(default_factory=dict)
    jerk: Magnitudes = field(default_factory=dict)
    effort: Magnitudes = field(default_factory=dict)

    def by_signal(self, robot: Robot) -> dict[str, tuple[float, float]]:
        """Return the limits of a robot. Other joints may be named only if none of its own is missing."""
        given = {kind: getattr(self, kind) for kind in RATES}
        named = {*self.position}.union(*(each for each in given.values() if isinstance(each, Mapping)))
        if (unknown := sorted(named - robot.parents.keys())) and not named >= {*robot.joints}:
            raise InputError(
                f"The limits name {unknown[0]!r}, which is no joint of {robot.name}. "
                f"Choose from: {', '.join(robot.joints)}."
            )
        bounds = {
            f"{joint}.position": self.position[joint] for joint in robot.joints if joint in self.position
        }
        for kind, sizes in given.items():
            for joint in robot.actuated if kind == "effort" else robot.joints:
                size = sizes.get(joint) if isinstance(sizes, Mapping) else sizes
                if size is not None and size != np.inf and (kind != "effort" or robot.has_inertia):
                    bounds[f"{joint}.{kind}"] = (-size, size)
        return bounds


@dataclass(frozen=True, eq=False)
class JointBounds:
    """(lowest, highest) by the name of a signal, for a robot under any drive."""

    joints: tuple[str, ...]
    bounds: Mapping[str, tuple[float, float]]

    @classmethod
    def of(cls, robot: Robot, several: Sequence[Limits]) -> "JointBounds":
        own = dict(zip(robot.state_names, zip(robot.lower, robot.upper, strict=True), strict=False))
        bounds: dict[str, tuple[float, float]] = {}
        for name, (low, high) in (item for limits in several for item in limits.by_signal(robot).items()):
            lowest, highest = bounds.get(name) or own.get(name, (-np.inf, np.inf))
            bounds[name] = max(low, lowest), min(high, highest)
            if not bounds[name][0] < bounds[name][1]:
                raise InputError(f"The limits of {name}, [{low:g}, {high:g}], leave no room. Correct them.")
        return cls(robot.joints, bounds)

    def tighten(self, problem: Problem) -> Problem:
        """Bound the coordinates of the problem's own system."""
        lower, upper, system = problem.lower.copy(), problem.upper.copy(), problem.system
        for index, name in enumerate(system.names):
            if name in self.bounds:
                nodes = slice(None if index < system.state_size else -1)
                share = RESERVE if name.endswith((".acceleration", ".jerk")) else 1.0
                low, high = np.multiply(share, self.bounds[name])
                own = lower[0, nodes, index], upper[0, nodes, index]
                if len(outside := np.flatnonzero((own[0] > high + 1e-9) | (own[1] < low - 1e-9))):
                    what = "The start" if outside[0] == 0 else "The goal"
                    raise InputError(
                        f"{what} has {name} = {own[0][outside[0]]:g}, outside the limits [{low:g}, {high:g}]. "
                        "Move it, or widen the limits."
                    )
                own[0][:], own[1][:] = np.clip(low, *own), np.clip(high, *own)
        return replace(problem, lower=lower, upper=upper)

    def follow(self, problem: Problem) -> Problem:
        """Tighten the problem of finding torques for the optimum of a chain of integrators."""
        tracking, count = cast(Tracking, problem.objective), len(self.joints)
        if any(name.endswith(".jerk") for name in self.bounds):
            # Held torques can match positions or velocities. Matching positions makes the velocities ring.
            precisions = tracking.precisions.copy()
            precisions[:, : 2 * count] = np.roll(precisions[:, : 2 * count], count, 1)
            tracking = replace(tracking, precisions=precisions)
        return self.tighten(replace(problem, objective=tracking))

    def conditions(self, problem: Problem) -> list[Condition]:
        """Bound the accelerations and torques that are not coordinates, at both ends of each step."""
        system, steps = problem.system, problem.grid.steps
        names = [name for name in self.bounds if name not in system.names and not name.endswith(".jerk")]
        if not names:
            return []
        limits = np.array(
            [self.bounds[name][1] * (RESERVE if "effort" in name[-6:] else 1) for name in names]
        )
        shares = [0.0] if problem.grid.integrator == "euler" else [0.0, 1.0]
        column = ca.vertcat(*map(system.signal, names)) / limits
        constraint = Constraint(
            "the limits", system, column, -1, 1, np.tile(range(steps), len(shares)).tolist()
        )
        return [Timed(constraint, np.repeat(shares, steps))]

    def exceeded(self, motion: Motion, kind: str) -> bool:
        """Tell whether differences of the velocities pass the limits of "acceleration" or "jerk".

        A motion that starts or ends at rest also has to rise from no acceleration, or fall to it.
        """
        count, step = len(self.joints), motion.time[1] - motion.time[0]
        velocities = motion.states[:, count : 2 * count]
        before, after = (int(np.abs(velocities[end]).max() < 1e-9) for end in (0, -1))
        padded = np.pad(velocities, ((before, after), (0, 0)), mode="edge")
        order = RATES.index(kind)
        limits = [self.bounds.get(f"{joint}.{kind}", (0, np.inf))[1] for joint in self.joints]
        return bool((np.abs(np.diff(padded, order, axis=0)) / step**order > np.multiply(limits, 1.001)).any())
