"""Features: a spatial term phi_j(x, u, s) times a basis in the phase s = t / T.

    l(x, u, t) = sum_j sum_m w_jm B_jm(s) phi_j(x, u, s)

Estimators see them only through values, gradients and Hessians along a motion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import casadi as ca
import numpy as np

from ..errors import InputError
from ..systems import System
from ..systems.batched import Batched
from ..systems.expressions import Expression, to_casadi
from ..systems.integrators import Grid
from ..systems.taylor import Expansion


@dataclass(frozen=True)
class Basis:
    """`size` clamped B-splines of a degree on [0, 1], with even knots. They sum to one.

    The default is a constant; with size = degree + 1 they are the Bernstein polynomials.
    """

    degree: int = 0
    size: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.degree < self.size <= 10_000:
            raise InputError(f"A basis of degree {self.degree} cannot have {self.size} functions.")

    def __call__(self, phases: np.ndarray) -> np.ndarray:
        """Return the values at phases of shape (...), as (..., size)."""
        return _design(self, np.asarray(phases, float).tobytes()).reshape(*np.shape(phases), self.size)


CONSTANT = Basis()


@lru_cache(maxsize=64)
def _design(basis: Basis, packed_phases: bytes) -> np.ndarray:
    phases = np.clip(np.frombuffer(packed_phases), 0, 1)
    if basis.size == 1:
        return np.ones((len(phases), 1))
    from scipy.interpolate import BSpline

    knots = np.pad(np.linspace(0, 1, basis.size - basis.degree + 1), basis.degree, mode="edge")
    return BSpline.design_matrix(phases, knots, basis.degree).toarray()


@dataclass(frozen=True, eq=False)
class Feature:
    """One spatial term with its basis in time.

    Attributes:
        expression: a formula of the system's signals and `phase`; see `systems.expressions`.
        terminal: whether it is paid once at the end instead of every second.
        factors: if the term is n_a or n_a n_b (halved for a square), for scaled signals
            n = (signal - centre) / scale, their names. A cost's goal and stiffness are read from these.
        scales: the (centre, scale) of each factor, until a `Cost` holds them.
        timed_for: a duration. In a motion of another, the term sees the velocities and efforts that the same
            path would have in this one, so that the optimum keeps its shape and only its speed changes.
        gain: a factor that brings the term to a size of about one while it is fitted. A `Cost` has it in
            its weights.
    """

    name: str
    expression: Expression
    basis: Basis = CONSTANT
    terminal: bool = False
    factors: tuple[str, ...] = ()
    scales: tuple[tuple[float, float], ...] = ()
    gain: float = 1.0
    timed_for: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "expression": self.expression,
            "basis": {"degree": self.basis.degree, "size": self.basis.size},
            "terminal": self.terminal,
            "factors": list(self.factors),
            "timed_for": self.timed_for,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Feature":
        basis = Basis(int(data["basis"]["degree"]), int(data["basis"]["size"]))
        timed_for = None if data["timed_for"] is None else float(data["timed_for"])
        if timed_for is not None and not 0 < timed_for < np.inf:
            raise ValueError("a feature's duration is not a positive number")
        return cls(
            str(data["name"]),
            data["expression"],
            basis,
            bool(data["terminal"]),
            tuple(data["factors"]),
            timed_for=timed_for,
        )


def _clock(phases: np.ndarray, durations: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(phases, durations), -1)


def _stage_clock(grid: Grid) -> np.ndarray:
    return _clock(grid.stage_phases, grid.durations[:, None, None])


class Features:
    """Features compiled for one system. Their P weights are laid end to end, feature by feature.

    Results along motions have one row for each of the N steps, the integral over that step, and a
    last row for the terminal terms. Derivatives are in the expansion's scaled deviations.
    """

    def __init__(self, system: System, features: Sequence[Feature]) -> None:
        self.system, self.members = system, tuple(features)
        ends = np.cumsum([feature.basis.size for feature in features])
        self.slices = [
            slice(int(end) - each.basis.size, int(end)) for each, end in zip(features, ends, strict=True)
        ]
        self.size = int(ends[-1])
        self.owners = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        self._clock = ca.SX.sym("clock", 2)  # the phase and the duration
        phase, duration = ca.vertsplit(self._clock)
        self._terms = [
            each.gain
            * to_casadi(each.expression, lambda name: phase if name == "phase" else system.signal(name))
            for each in features
        ]
        self._own_duration = next((each.timed_for for each in features if each.timed_for), None)
        if self._own_duration:
            pace = duration / self._own_duration
            paced = ca.substitute(ca.vertcat(*self._terms), system.z, system.sped_up(pace))
            for index, each in enumerate(features):
                if each.timed_for:
                    self._terms[index] = paced[index] * (pace if each.terminal else 1)
        for feature, term in zip(features, self._terms, strict=True):
            if feature.terminal and ca.depends_on(term, system.u):
                raise InputError(f"The terminal term {feature.name!r} uses a control. Use states alone.")
        self._is_terminal = np.array([feature.terminal for feature in features])

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.system, self.members)

    def basis_values(self, phases: np.ndarray, *, terminal: bool = False) -> np.ndarray:
        """Return B(s) for each weight, shape (..., P): of the running terms, or of the terminal ones."""
        values = np.concatenate([feature.basis(phases) for feature in self.members], -1)
        return values * (self._is_terminal == terminal)[self.owners]

    def coefficients(self, weights: np.ndarray, phases: np.ndarray, *, terminal: bool = False) -> np.ndarray:
        """Return c_j(s) = sum_m w_jm B_jm(s), shape (..., J)."""
        starts = [part.start for part in self.slices]
        return np.add.reduceat(self.basis_values(phases, terminal=terminal) * weights, starts, -1)

    def terms(
        self, points: np.ndarray, phases: np.ndarray, durations: np.ndarray | None = None
    ) -> np.ndarray:
        """Return phi_j at points (..., n_z), as (..., J); by default for the cost's own duration."""
        own = np.array(self._own_duration or 1.0)
        return self._values(points, _clock(phases, own if durations is None else durations))[0]

    def totals(self, expansion: Expansion) -> np.ndarray:
        """Return the whole cost of each motion for each unit weight, shape (D, P)."""
        grid, one = expansion.grid, np.ones(())
        running = self._values(expansion.stage_points, _stage_clock(grid))[0] * grid.stage_weights[..., None]
        last = self._values(expansion.points[:, -1], _clock(one, grid.durations))[0][
            :, self.owners
        ] * self.basis_values(one, terminal=True)
        return (
            np.einsum("dnsp,nsp->dp", running[..., self.owners], self.basis_values(grid.stage_phases)) + last
        )

    def gradients(self, expansion: Expansion) -> np.ndarray:
        """Return the gradient of each row for each unit weight, shape (D, N + 1, n_z, P)."""
        grid, one = expansion.grid, np.ones(())
        spatial = self._jacobian(expansion.stage_points, _stage_clock(grid))[0] @ expansion.stage_tangents
        spatial *= grid.stage_weights[..., None, None]
        last = self._jacobian(expansion.points[:, -1], _clock(one, grid.durations))[0] * expansion.scales
        result = np.zeros((*expansion.points.shape, self.size))
        for index, (feature, part) in enumerate(zip(self.members, self.slices, strict=True)):
            if feature.terminal:
                result[:, -1, :, part] = last[:, index, :, None] * feature.basis(one)
            else:
                np.matmul(
                    spatial[:, :, :, index].mT, feature.basis(grid.stage_phases), result[:, :-1, :, part]
                )
        return result

    @cached_property
    def is_quadratic(self) -> bool:
        return all(ca.is_quadratic(term, self.system.z) for term in self._terms)

    @cached_property
    def curved(self) -> np.ndarray:
        """The indices of the weights whose features have a Hessian."""
        return np.flatnonzero(np.isin(self.owners, list(self._second_order[0])))

    def hessians(self, expansion: Expansion) -> np.ndarray:
        """Return the Hessian of each row for each of the `curved` weights, shape (D, C, N + 1, n_z, n_z).

        The motion inside a step is taken to first order, which is exact for linear dynamics.
        """
        grid, one, (supports, blocks) = expansion.grid, np.ones(()), self._second_order
        count, nodes, size = expansion.points.shape
        result = np.zeros((count, len(self.curved), nodes, size, size))
        running = blocks(expansion.stage_points, _stage_clock(grid))
        last = blocks(expansion.points[:, -1], _clock(one, grid.durations))
        place = 0
        for (index, support), block, end in zip(supports.items(), running, last, strict=True):
            feature = self.members[index]
            for function in range(feature.basis.size):
                if feature.terminal:
                    scaled = end * np.outer(expansion.scales[support], expansion.scales[support])
                    result[:, place, -1, support[:, None], support] = scaled * feature.basis(one)[function]
                else:
                    weight = grid.stage_weights * feature.basis(grid.stage_phases)[..., function]
                    result[:, place, :-1] = expansion.pull_back(block * weight[..., None, None], support)
                place += 1
        return result

    @cached_property
    def _values(self) -> Batched:
        return Batched([self.system.z, self._clock], [ca.vertcat(*self._terms)])

    @cached_property
    def _jacobian(self) -> Batched:
        return Batched(
            [self.system.z, self._clock], [ca.jacobian(ca.vertcat(*self._terms), self.system.z)], [0]
        )

    @cached_property
    def _second_order(self) -> tuple[dict[int, np.ndarray], Batched]:
        """For each curved term, the coordinates in which it is curved, and its Hessian in those."""
        supports, blocks = {}, []
        for index, term in enumerate(self._terms):
            hessian = ca.sparsify(ca.hessian(term, self.system.z)[0])
            if support := sorted(set(hessian.sparsity().row())):
                supports[index] = np.array(support)
                blocks.append(hessian[support, support])
        return supports, Batched([self.system.z, self._clock], blocks, range(len(blocks)))

    @cached_property
    def weighted(self) -> tuple[Batched, Batched]:
        """The gradient and the Hessian of sum_j c_j phi_j, each a function of (z, (s, T), c)."""
        coefficients = ca.SX.sym("c", len(self._terms))
        hessian, gradient = ca.hessian(ca.dot(coefficients, ca.vertcat(*self._terms)), self.system.z)
        inputs = [self.system.z, self._clock, coefficients]
        return Batched(inputs, [gradient]), Batched(inputs, [hessian], [0])


class WeightedFeatures:
    """The total cost J of motions on one grid, for fixed weights: an objective of optimal control."""

    def __init__(self, features: Features, weights: np.ndarray, grid: Grid) -> None:
        self._features, self._weights, self._grid = features, weights, grid
        self.is_quadratic = features.is_quadratic
        running = features.coefficients(weights, grid.stage_phases) * grid.stage_weights[..., None]
        self._running = (_stage_clock(grid), running)
        self._last = (
            _clock(np.ones(()), grid.durations[:, None]),
            features.coefficients(weights, np.ones(()), terminal=True),
        )

    def __getitem__(self, motions: list[int]) -> "WeightedFeatures":
        return WeightedFeatures(self._features, self._weights, self._grid[motions])

    def value(self, expansion: Expansion) -> np.ndarray:
        durations = self._grid.durations
        running = self._features.terms(
            expansion.stage_points, self._grid.stage_phases, durations[:, None, None]
        )
        last = self._features.terms(expansion.points[:, -1], np.ones(()), durations)
        return (running * self._running[1]).sum((1, 2, 3)) + last @ self._last[1]

    def gradient(self, expansion: Expansion) -> np.ndarray:
        slope = self._features.weighted[0]
        running = np.vecmat(slope(expansion.stage_points, *self._running)[0], expansion.stage_tangents).sum(2)
        last = slope(expansion.points[:, -1:], *self._last)[0] * expansion.scales
        return np.concatenate([running, last], 1)

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        slope, bend = self._features.weighted
        inner = bend(expansion.stage_points, *self._running)[0]
        if costates is not None and not expansion.system.is_linear:
            inner += expansion.stage_curvature(costates, slope(expansion.stage_points, *self._running)[0])
        last = bend(expansion.points[:, -1:], *self._last)[0] * np.outer(expansion.scales, expansion.scales)
        return np.concatenate([expansion.pull_back(inner), last], 1)
