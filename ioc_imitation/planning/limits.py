"""Limits that are tighter than the robot's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import casadi as ca
import numpy as np

from ..control.constraints import Constraint, PathConstraint
from ..control.dual import Rows
from ..control.overshoot import drawn_in, state_limits
from ..control.problem import Problem, Solution
from ..control.solve import solve
from ..control.tracking import Tracking
from ..errors import InputError
from ..systems import Robot
from ..systems.taylor import Expansion
from .drives import RESERVE, torque_driven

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

    @property
    def on_jerk(self) -> bool:
        return any(name.endswith(".jerk") for name in self.bounds)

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
                        f"{what} has {name} = {own[0][outside[0]]:g}, outside [{low:g}, {high:g}]. "
                        "Move it, or widen the limits."
                    )
                own[0][:], own[1][:] = np.clip(low, *own), np.clip(high, *own)
        return replace(problem, lower=lower, upper=upper)

    def follow(self, problem: Problem) -> Problem:
        """Tighten the problem of finding torques for the optimum of a chain of integrators."""
        tracking, count = cast(Tracking, problem.objective), len(self.joints)
        if self.on_jerk:
            # Held torques cannot match both positions and velocities, and matching positions at every step
            # makes the velocities ring. These weights leave positions to be corrected over a few steps.
            precisions, scales = tracking.precisions.copy(), problem.scales
            lag = 3 * problem.grid.step * scales[count : 2 * count] / scales[:count]
            precisions[:, count : 2 * count] = precisions[:, :count] * lag**2
            tracking = replace(tracking, precisions=precisions)
        return self.tighten(replace(problem, objective=tracking))

    def smoothed(self, problem: Problem, solution: Solution) -> Solution | None:
        """Bring torques that follow a chain of integrators within the limits of acceleration and jerk."""
        limited = problem.under(*(self.differences(problem, kind) for kind in ("acceleration", "jerk")))
        if limited.violation(solution.expansion) < 1e-3:
            return solution
        found = solve(limited, solution.expansion, solution, iterations=15)
        within = found.solved[0] and not drawn_in(problem, found.expansion, state_limits(problem))
        return found if within else None

    def constraints(self, problem: Problem) -> list[Constraint]:
        """Bound what is not a coordinate: accelerations and torques at both ends of each step, and jerks."""
        system = problem.system
        others = [name for name in self.bounds if name not in system.names]
        names = [name for name in others if not name.endswith(".jerk")]
        constraints: list[Constraint] = [self._at_both_ends(problem, names)] if names else []
        if len(names) < len(others):
            constraints.append(self.differences(problem, "jerk", RESERVE if torque_driven(system) else 1.0))
        return constraints

    def _at_both_ends(self, problem: Problem, names: list[str]) -> Constraint:
        system, steps = problem.system, problem.grid.steps
        limits = [self.bounds[name][1] * (RESERVE if name.endswith(".effort") else 1) for name in names]
        shares = [0.0] if problem.grid.integrator == "euler" else [0.0, 1.0]
        column = ca.vertcat(*map(system.signal, names)) / np.array(limits)
        nodes = [*range(steps)] * len(shares)
        return PathConstraint("the limits", system, column, -1, 1, nodes, np.repeat(shares, steps))

    def swings(self, problem: Problem, at: Expansion) -> float:
        """Return by what share of its limit an acceleration passes it inside a step, under held torques."""
        if cast(Robot, problem.system).drive != "effort" or problem.grid.integrator == "euler":
            return 0.0
        count = len(self.joints)
        return max(0.0, (np.abs(at.stage_rates[..., count:]) / self.sizes("acceleration")).max() - 1)

    def sizes(self, kind: str) -> np.ndarray:
        """Return each joint's limit on one of `RATES`; infinite if none was given."""
        return np.array([self.bounds.get(f"{joint}.{kind}", (0, np.inf))[1] for joint in self.joints])

    def differences(self, problem: Problem, kind: str, share: float = 1.0) -> "Differences":
        """Return a share of the limits of "acceleration" or "jerk", on differences of the velocities."""
        return Differences(problem, RATES.index(kind), share * self.sizes(kind))


def differencing(steps: int, step: float, order: int, rests: Sequence[bool], *, ramps: bool) -> Any:
    """Return the sparse map from velocities at the nodes to accelerations (order 1) or jerks (order 2).

    Args:
        rests: whether the motion starts and ends at rest. Then it is at rest a step further out too.
        ramps: whether an acceleration may change within a step. Rising from rest, it then has half a step in
            which to reach its mean over the first.
    """
    from scipy.sparse import diags_array, eye_array

    before, after = map(int, rests)
    stencil = eye_array(steps + 1, format="csr")[np.pad(np.arange(steps + 1), (before, after), mode="edge")]
    for _ in range(order):
        stencil = (stencil[1:] - stencil[:-1]) / step
    if order == 2 and ramps:
        stencil = diags_array(np.r_[1 + before, np.ones(stencil.shape[0] - 2), 1 + after]) @ stencil
    return stencil


class Differences(Constraint):
    """|Differences of one order of the joints' velocities| <= limits h^order."""

    stagewise = False

    def __init__(self, problem: Problem, order: int, limits: np.ndarray) -> None:
        from scipy.sparse import csr_array, kron

        count, steps = len(limits), problem.grid.steps
        speeds = np.abs([problem.lower, problem.upper])[:, 0, :, count : 2 * count]
        rests = [speeds[:, end].max() < 1e-9 for end in (0, -1)]
        stencil = differencing(
            steps, problem.grid.step[0, 0], order, rests, ramps=bool(torque_driven(problem.system))
        )
        picks = (np.eye(count, len(problem.scales), count) * problem.scales / limits[:, None])[
            np.isfinite(limits)
        ]
        self._slopes = csr_array(kron(stencil, np.vstack([picks, -picks])))

    def values(self, at: Expansion) -> np.ndarray:
        return 1 + self._slopes @ (at.points / at.scales).ravel()

    def rows(self, at: Expansion) -> Rows:
        return Rows(self.values(at), self._slopes)
