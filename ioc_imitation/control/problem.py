"""The one optimal control problem that projection, imitation, refinement and feedback all pose.

minimise J(z)    such that    x_(k+1) = F(x_k, u_k),    lower <= z <= upper,    constraints.
"""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Protocol

import numpy as np

from ..motions import Motion, resample
from ..systems import System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
from .constraints import Bounds, Constraint
from .riccati import Riccati


class Objective(Protocol):
    """J of D motions as a sum over N + 1 rows, with derivatives in an expansion's scaled deviations."""

    @property
    def is_quadratic(self) -> bool:
        """Whether J is a quadratic of z wherever the dynamics are linear."""

    def value(self, expansion: Expansion) -> np.ndarray:
        """Shape (D,)."""

    def gradient(self, expansion: Expansion) -> np.ndarray:
        """Shape (D, N + 1, n_z)."""

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        """Of J + costates . F, shape (D, N + 1, n_z, n_z); without costates, less the dynamics' curvature."""

    def __getitem__(self, motions: list[int]) -> "Objective":
        """The same objective for some of the motions."""


@dataclass(frozen=True, eq=False)
class Problem:
    """D problems on one system.

    Attributes:
        scales: a typical spread of each coordinate of z; tolerances are relative to it.
        lower, upper: shape (D, N + 1, n_z). Equal bounds pin an entry, as at the start.
        constraints: only a problem of one motion may have any.
    """

    system: System
    grid: Grid
    objective: Objective
    scales: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def between(
        cls,
        system: System,
        grid: Grid,
        objective: Objective,
        scales: np.ndarray,
        starts: np.ndarray | None = None,
        goals: np.ndarray | None = None,
    ) -> "Problem":
        """Pose it within the system's limits, with the first and last states pinned where they are given."""
        return cls(system, grid, objective, scales, *cls.limits(system, grid, starts, goals))

    @classmethod
    def like(
        cls, motions: Expansion, objective: Objective, points: np.ndarray, *, free_end: bool
    ) -> "Problem":
        """Pose it on the system and grid of some motions, between the ends of `points`."""
        system, size = motions.system, motions.system.state_size
        ends = np.clip(points[:, [0, -1], :size], system.lower[:size], system.upper[:size])
        return cls.between(
            system, motions.grid, objective, motions.scales, ends[:, 0], None if free_end else ends[:, 1]
        )

    @staticmethod
    def limits(
        system: System, grid: Grid, starts: np.ndarray | None, goals: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        size = system.state_size
        lower, upper = (np.tile(bound, (*grid.times.shape, 1)) for bound in (system.lower, system.upper))
        lower[:, -1, size:], upper[:, -1, size:] = -np.inf, np.inf
        for node, states in ((0, starts), (-1, goals)):
            if states is not None:
                lower[:, node, :size] = upper[:, node, :size] = states
        return lower, upper

    def __getitem__(self, motions: list[int]) -> "Problem":
        parts = {name: getattr(self, name)[motions] for name in ("grid", "objective", "lower", "upper")}
        return replace(self, **parts)

    def expand(self, points: np.ndarray) -> Expansion:
        with np.errstate(all="ignore"):
            return Expansion(self.system, self.grid, points, self.scales)

    @property
    def is_linear_quadratic(self) -> bool:
        return self.system.is_linear and self.objective.is_quadratic

    def under(self, *constraints: Constraint) -> "Problem":
        """Return the same problem with more constraints."""
        return replace(self, constraints=(*self.constraints, *constraints))

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.lower, self.upper, self.scales)

    def violation(self, at: Expansion) -> float:
        """Return the worst violation by one motion of a constraint, or of a bound that does not pin."""
        return max(each.violation(at) for each in (self.bounds, *self.constraints))

    def room(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds on a scaled step from `points`."""
        return (self.lower - points) / self.scales, (self.upper - points) / self.scales


class Status(Enum):
    """Why a solver stopped, in the words of a message."""

    SOLVED = "it is solved"
    INFEASIBLE = "no motion within the limits meets the constraints"
    BLOCKED = "no clear way was found"
    UNBOUNDED = "the cost falls without end"
    NOT_CONVERGED = "the solver did not converge"
    NOT_FINITE = "the dynamics or the cost are not finite there"


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a solver stopped. Only motions marked `solved` passed the checks and may be used.

    Attributes:
        costates: of the scaled defects, shape (D, N, n_x).
        multipliers: of the bounds, shape (D, N + 1, n_z).
        optimality: the largest entry of the Lagrangian's gradient, relative to its terms; shape (D,).
        sweep: the second-order model at the solution, if Newton's method ended there.
    """

    expansion: Expansion
    costates: np.ndarray
    multipliers: np.ndarray
    values: np.ndarray
    optimality: np.ndarray
    statuses: tuple[Status, ...]
    sweep: Riccati | None = None

    @property
    def solved(self) -> np.ndarray:
        return np.array([each is Status.SOLVED for each in self.statuses])

    @property
    def failure(self) -> str:
        """Why the first motion that is not solved is not; empty if all are."""
        return next((each.value for each in self.statuses if each is not Status.SOLVED), "")

    @property
    def points(self) -> np.ndarray:
        return self.expansion.points

    def patched(self, problem: Problem, motions: list[int], other: "Solution") -> "Solution":
        """Return it with another solution, of `problem[motions]`, in the place of those."""
        names = ("points", "costates", "multipliers", "values", "optimality", "statuses")
        fields = {name: np.array(getattr(self, name)) for name in names}
        for name, values in fields.items():
            values[motions] = getattr(other, name)
        expansion, statuses = problem.expand(fields.pop("points")), tuple(fields.pop("statuses"))
        return Solution(expansion, statuses=statuses, sweep=None, **fields)


def points_of(motion: Motion, steps: int) -> np.ndarray:
    """Return a motion as the points z_k of so many equal steps, shape (N + 1, n_z)."""
    times = np.linspace(motion.time[0], motion.time[-1], steps + 1)
    middles = (motion.time[:-1] + motion.time[1:]) / 2
    states = resample(motion.time, motion.states, times)
    return np.hstack([states, resample(middles, motion.controls, times + motion.duration / steps / 2)])


def stationarity(
    expansion: Expansion, gradient: np.ndarray, costates: np.ndarray, pushes: np.ndarray
) -> np.ndarray:
    """Return the largest entry of the Lagrangian's gradient, over the largest of the terms that make it up.

    `pushes` is the part that bounds and constraints add.
    """
    size = expansion.system.state_size
    residual = gradient + pushes
    residual[:, :-1] += np.vecmat(costates, expansion.jacobian)
    residual[:, 1:, :size] -= costates
    terms = np.maximum(np.abs(gradient).max((1, 2)), np.abs(costates).max((1, 2)))
    return np.abs(residual).max((1, 2)) / np.maximum(terms, 1e-9)
