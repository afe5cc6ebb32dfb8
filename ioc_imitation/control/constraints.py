"""Constraints c >= 0 on one motion, at any times."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..systems import System
from ..systems.batched import Batched
from ..systems.taylor import Expansion
from .between import points_at, tangents_at
from .dual import Rows


class Constraint:
    """Something that a motion must do."""

    smooth = True
    """Whether Newton's method can converge on it. Distances between solids have kinks."""

    local = False
    """Whether it holds only about the guess, so that no solver may stray from there."""

    tolerated = np.inf
    """The violation that no step may go beyond, as the rows say too little there."""

    stagewise = True
    """Whether each row depends on one step alone."""

    def values(self, at: Expansion) -> np.ndarray:
        raise NotImplementedError

    def rows(self, at: Expansion) -> Rows:
        raise NotImplementedError

    def add_curvature(self, at: Expansion, multipliers: np.ndarray, hessian: np.ndarray) -> None:
        """Add the Hessian of -multipliers . c, where it is known."""

    def trusted(self, at: Expansion, deviation: np.ndarray) -> float:
        """Return the share of a deviation over which the rows can be trusted."""
        return 1.0

    def violation(self, at: Expansion) -> float:
        return float(np.max(-self.values(at), initial=0.0))


class Bounds(Constraint):
    """lower <= z <= upper, for bounds of shape (1, N + 1, n_z) other than those that pin."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray, scales: np.ndarray) -> None:
        self._rows = Rows.of_bounds(lower / scales, upper / scales)

    def values(self, at: Expansion) -> np.ndarray:
        return self._rows.after(at.points / at.scales)

    def rows(self, at: Expansion) -> Rows:
        return Rows(self.values(at), self._rows.slopes)


class PathConstraint(Constraint):
    """lower <= g(z, t) <= upper, for a column g of the system's symbols, some share of a step after nodes.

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
        shares: np.ndarray | float = 0.0,
    ) -> None:
        self.name, self.nodes = name, np.array(nodes, int)
        self._shares = np.zeros(len(self.nodes)) + shares
        self._inputs, self._column = [system.z, system.t], column
        shape = (len(self.nodes), column.numel())
        self.lower, self.upper = (np.broadcast_to(np.asarray(each, float), shape) for each in (lower, upper))
        bounds = np.array([self.lower, self.upper])
        sides, *places = np.nonzero(np.isfinite(bounds))
        self._places, self._bounds, self._signs = tuple(places), bounds[np.isfinite(bounds)], 1.0 - 2 * sides

    def __getstate__(self) -> dict[str, Any]:
        """CasADi pickles functions, but not symbols."""
        own = {name: value for name, value in self.__dict__.items() if name not in ("_inputs", "_column")}
        return own | {"function": ca.Function("constraint", self._inputs, [self._column])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state.pop("function")
        self.__dict__.update(state, _inputs=function.sx_in())
        self._column = function(*self._inputs)

    @cached_property
    def _function(self) -> Batched:
        return Batched(self._inputs, [self._column])

    @cached_property
    def _jacobian(self) -> Batched:
        return Batched(self._inputs, [ca.jacobian(self._column, self._inputs[0])], [0])

    @cached_property
    def _hessian(self) -> Batched:
        weights = ca.SX.sym("weights", self._column.numel())
        hessian = ca.hessian(ca.dot(weights, self._column), self._inputs[0])[0]
        return Batched([*self._inputs, weights], [hessian], [0])

    def _arguments(self, at: Expansion) -> tuple[np.ndarray, np.ndarray]:
        times = (self.nodes + self._shares)[:, None] * at.grid.step
        return points_at(at, self.nodes, self._shares), times

    def evaluate(self, at: Expansion) -> np.ndarray:
        """Return g, shape (nodes, n_g)."""
        return self._function(*self._arguments(at))[0]

    def jacobian(self, at: Expansion) -> np.ndarray:
        """Return the derivative of g in the scaled deviation at each node, shape (nodes, n_g, n_z)."""
        return self._jacobian(*self._arguments(at))[0] @ tangents_at(at, self.nodes, self._shares)

    def add_hessian(self, at: Expansion, weights: np.ndarray, hessian: np.ndarray) -> None:
        """Add that of weights . g, less the dynamics' curvature inside a step."""
        tangents = tangents_at(at, self.nodes, self._shares)
        inner = self._hessian(*self._arguments(at), weights)[0]
        np.add.at(hessian[0], self.nodes, tangents.mT @ inner @ tangents)

    def values(self, at: Expansion) -> np.ndarray:
        return self._signs * (self.evaluate(at)[self._places] - self._bounds)

    def rows(self, at: Expansion) -> Rows:
        slopes = self._signs[:, None] * self.jacobian(at)[self._places]
        return Rows.on_steps(at.points.size, self.nodes[self._places[0]], self.values(at), slopes)

    def add_curvature(self, at: Expansion, multipliers: np.ndarray, hessian: np.ndarray) -> None:
        weights = np.zeros(self.lower.shape)
        np.add.at(weights, self._places, -self._signs * multipliers)
        if weights.any():
            self.add_hessian(at, weights, hessian)
