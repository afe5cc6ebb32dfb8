"""Conditions c >= 0 on one motion at any times, in the form that `sequential` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..systems.taylor import Expansion
from .between import points_at, tangents_at
from .problem import Constraint, Problem

FEASIBLE = 1e-6
"""The violation that is put down to rounding, in a condition's own units."""


@dataclass(frozen=True, eq=False)
class Rows:
    """values + slopes d >= 0 for the flattened, scaled deviation d of a motion; `slopes` is sparse."""

    values: np.ndarray
    slopes: Any

    @classmethod
    def on_steps(cls, at: Expansion, steps: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> "Rows":
        """Make rows that each depend on one d_k, from slopes of shape (R, n_z)."""
        from scipy.sparse import csr_array

        rows, entries = np.nonzero(slopes)
        places = rows, steps[rows] * len(at.scales) + entries
        return cls(values, csr_array((slopes[rows, entries], places), (len(values), at.points.size)))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        from scipy.sparse import vstack

        return cls(
            np.concatenate([each.values for each in parts]), vstack([each.slopes for each in parts], "csr")
        )

    def force(self, multipliers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return what the rows add to the Lagrangian's gradient."""
        return -(multipliers @ self.slopes).reshape(shape)


class Condition:
    """Something that a motion must do."""

    smooth = True
    """Whether Newton's method can converge on it. Distances between solids have kinks."""

    tolerated = np.inf
    """The violation that no step may go beyond, as the rows say too little there."""

    stagewise = True
    """Whether each row depends on one step alone."""

    def values(self, at: Expansion) -> np.ndarray:
        raise NotImplementedError

    def rows(self, at: Expansion) -> Rows:
        raise NotImplementedError

    def bend(self, at: Expansion, multipliers: np.ndarray, hessian: np.ndarray) -> None:
        """Add the Hessian of -multipliers . c, where it is known."""

    def trusted(self, at: Expansion, deviation: np.ndarray) -> float:
        """Return the share of a deviation over which the rows can be trusted."""
        return 1.0

    def violation(self, at: Expansion) -> float:
        return float(np.max(-self.values(at), initial=0.0))


class Within(Condition):
    """The bounds of a problem, other than those that pin."""

    def __init__(self, problem: Problem) -> None:
        bounds = np.array([problem.lower[0], problem.upper[0]])
        loose = np.isfinite(bounds) & (bounds[0] != bounds[1])
        sides, self._steps, self._entries = np.nonzero(loose)
        self._bounds, self._signs = bounds[loose], 1.0 - 2 * sides

    def values(self, at: Expansion) -> np.ndarray:
        gaps = at.points[0, self._steps, self._entries] - self._bounds
        return self._signs * gaps / at.scales[self._entries]

    def rows(self, at: Expansion) -> Rows:
        slopes = self._signs[:, None] * np.eye(len(at.scales))[self._entries]
        return Rows.on_steps(at, self._steps, self.values(at), slopes)


class Timed(Condition):
    """A `Constraint` that holds some share of a step after each of its nodes."""

    def __init__(self, constraint: Constraint, shares: np.ndarray | float = 0.0) -> None:
        self._constraint, self._shares = constraint, np.zeros(len(constraint.nodes)) + shares
        bounds = np.array([constraint.lower, constraint.upper])
        sides, *places = np.nonzero(np.isfinite(bounds))
        self._places = tuple(places)
        self._bounds, self._signs = bounds[np.isfinite(bounds)], 1.0 - 2 * sides

    def _when(self, at: Expansion) -> tuple[np.ndarray, np.ndarray]:
        steps = np.minimum(self._constraint.nodes, at.grid.steps - 1)
        return steps, self._shares + self._constraint.nodes - steps

    def _arguments(self, at: Expansion) -> tuple[np.ndarray, np.ndarray]:
        steps, shares = self._when(at)
        return points_at(at, steps, shares), (steps + shares)[:, None] * at.grid.step

    def values(self, at: Expansion) -> np.ndarray:
        return self._signs * (self._constraint.values(*self._arguments(at))[0][self._places] - self._bounds)

    def rows(self, at: Expansion) -> Rows:
        steps, shares = self._when(at)
        slopes = self._constraint.jacobian(*self._arguments(at))[0] @ tangents_at(at, steps, shares)
        return Rows.on_steps(
            at, steps[self._places[0]], self.values(at), self._signs[:, None] * slopes[self._places]
        )

    def bend(self, at: Expansion, multipliers: np.ndarray, hessian: np.ndarray) -> None:
        weights, (steps, shares) = np.zeros(self._constraint.lower.shape), self._when(at)
        np.add.at(weights, self._places, -self._signs * multipliers)
        tangents = tangents_at(at, steps, shares)
        inner = self._constraint.curvature(*self._arguments(at), weights)[0]
        np.add.at(hessian[0], steps, tangents.mT @ inner @ tangents)
