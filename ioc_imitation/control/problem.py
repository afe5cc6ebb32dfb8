"""The one optimal control problem that projection, imitation, refinement and feedback all pose.

minimise J(z)    such that    x_(k+1) = F(x_k, u_k),    lower <= z <= upper,    constraints.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..motions import Motion, resample
from ..systems import System
from ..systems.batched import Batched
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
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


class Constraint:
    """lower <= c(z_k, t_k) <= upper at some nodes k, for a column c of the system's symbols `z` and `t`.

    The control of the last node is not a decision: constrain controls at earlier nodes only.
    """

    def __init__(
        self,
        name: str,
        system: System,
        column: ca.SX,
        lower: ArrayLike,
        upper: ArrayLike,
        nodes: Sequence[int],
    ) -> None:
        self.name, self.nodes = name, np.array(nodes, int)
        self._inputs, self._column = [system.z, system.t], column
        shape = (len(self.nodes), column.numel())
        self.lower, self.upper = (np.broadcast_to(np.asarray(each, float), shape) for each in (lower, upper))

    def __getstate__(self) -> dict[str, Any]:
        """CasADi pickles functions, but not symbols."""
        own = {name: value for name, value in self.__dict__.items() if name not in ("_inputs", "_column")}
        return own | {"function": ca.Function("constraint", self._inputs, [self._column])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state.pop("function")
        self.__dict__.update(state, _inputs=function.sx_in())
        self._column = function(*self._inputs)

    @cached_property
    def values(self) -> Batched:
        """c, as a function of (z, t)."""
        return Batched(self._inputs, [self._column])

    @cached_property
    def jacobian(self) -> Batched:
        return Batched(self._inputs, [ca.jacobian(self._column, self._inputs[0])], [0])

    @cached_property
    def curvature(self) -> Batched:
        """The Hessian of multipliers . c, as a function of (z, t, multipliers)."""
        multipliers = ca.SX.sym("multipliers", self._column.numel())
        hessian = ca.hessian(ca.dot(multipliers, self._column), self._inputs[0])[0]
        return Batched([*self._inputs, multipliers], [hessian], [0])

    def arguments(self, expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
        return expansion.points[:, self.nodes], expansion.grid.times[:, self.nodes, None]

    def violation(self, expansion: Expansion) -> np.ndarray:
        """Return the worst violation in each motion, in the constraint's own units."""
        values = self.values(*self.arguments(expansion))[0]
        return np.maximum(self.lower - values, values - self.upper).max((1, 2), initial=0.0)


@dataclass(frozen=True, eq=False)
class Problem:
    """D problems on one system.

    Attributes:
        scales: a typical spread of each coordinate of z; tolerances are relative to it.
        lower, upper: shape (D, N + 1, n_z). Equal bounds pin an entry, as at the start.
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

    def solved_by(self, found: "Solution") -> np.ndarray:
        """Tell for each motion whether an optimum within the bounds alone also meets the constraints."""
        return np.all(
            [found.solved, *(each.violation(found.expansion) < 1e-9 for each in self.constraints)], 0
        )

    def room(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds on a scaled step from `points`."""
        return (self.lower - points) / self.scales, (self.upper - points) / self.scales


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
    solved: np.ndarray
    sweep: Riccati | None = None
    failure: str = ""

    @property
    def points(self) -> np.ndarray:
        return self.expansion.points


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
