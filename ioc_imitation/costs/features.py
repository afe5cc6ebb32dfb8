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

    @property
    def knots(self) -> np.ndarray:
        return np.pad(np.linspace(0, 1, self.size - self.degree + 1), self.degree, mode="edge")

    def derivative(self, coefficients: np.ndarray) -> tuple["Basis", np.ndarray]:
        """Return the basis and the coefficients, shape (size - 1, n), of the curves' rates in the phase."""
        spans = (self.knots[self.degree + 1 : -1] - self.knots[1 : self.size])[:, None]
        return Basis(self.degree - 1, self.size - 1), self.degree * np.diff(coefficients, axis=-2) / spans


CONSTANT = Basis()


@lru_cache(maxsize=64)
def _design(basis: Basis, packed_phases: bytes) -> np.ndarray:
    phases = np.clip(np.frombuffer(packed_phases), 0, 1)
    if basis.size == 1:
        return np.ones((len(phases), 1))
    from scipy.interpolate import BSpline

    return BSpline.design_matrix(phases, basis.knots, basis.degree).toarray()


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


GOAL = "#goal."
"""Before a position's name: where the motion ends. Only features that are being fitted use it."""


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
        self._is_terminal = np.array([feature.terminal for feature in features])
        self._own_duration = next((each.timed_for for each in features if each.timed_for), None)
        # The scenario: the phase, the duration, and the goal's positions.
        self._scenario = ca.SX.sym("scenario", 2 + system.position_count)

    @cached_property
    def _terms(self) -> list[ca.SX]:
        system, (phase, duration, *goals) = self.system, ca.vertsplit(self._scenario)
        own = {"phase": phase} | {
            GOAL + name: goal for name, goal in zip(system.state_names, goals, strict=False)
        }
        terms = [
            each.gain
            * to_casadi(each.expression, lambda name: own[name] if name in own else system.signal(name))
            for each in self.members
        ]
        if self._own_duration:
            pace = duration / self._own_duration
            paced = ca.substitute(ca.vertcat(*terms), system.z, system.sped_up(pace))
            for index, each in enumerate(self.members):
                if each.timed_for:
                    terms[index] = paced[index] * (pace if each.terminal else 1)
        for feature, term in zip(self.members, terms, strict=True):
            if feature.terminal and ca.depends_on(term, system.u):
                raise InputError(f"The terminal term {feature.name!r} uses a control. Use states alone.")
        return terms

    def scenarios(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return (s, T, goal) at the stages, shape (D, N, S, ...), and at the ends, shape (D, ...)."""
        last = np.ones((len(grid.durations), self._scenario.numel()))
        last[:, 1], last[:, 2:] = grid.durations, 0.0 if grid.goals is None else grid.goals
        stages = np.tile(last[:, None, None], (1, *grid.stage_phases.shape, 1))
        stages[..., 0] = grid.stage_phases
        return stages, last

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.system, self.members)

    def basis_values(self, phases: np.ndarray, *, terminal: bool = False) -> np.ndarray:
        """Return B(s) for each weight, shape (..., P): of the running terms, or of the terminal ones."""
        values = np.concatenate([feature.basis(phases) for feature in self.members], -1)
        return values * (self._is_terminal == terminal)[self.owners]

    def coefficients(self, weights: np.ndarray, phases: np.ndarray, *, terminal: bool = False) -> np.ndarray:
        """Return c_j(s) = sum_m w_jm B_jm(s), shape (..., J), with the weights' leading axes first."""
        parts = zip(self.members, self.slices, strict=True)
        columns = [np.tensordot(weights[..., part], each.basis(phases), (-1, -1)) for each, part in parts]
        return np.stack(columns, -1) * (self._is_terminal == terminal)

    def terms(self, points: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """Return phi_j at points (..., n_z), as (..., J), for the cost's own duration."""
        scenario = np.full((*points.shape[:-1], self._scenario.numel()), self._own_duration or 1.0)
        scenario[..., 0] = phases
        return self.values(points, scenario)[0]

    def totals(self, expansion: Expansion) -> np.ndarray:
        """Return the whole cost of each motion for each unit weight, shape (D, P)."""
        grid, (stages, ends) = expansion.grid, self.scenarios(expansion.grid)
        running = self.values(expansion.stage_points, stages)[0] * grid.stage_weights[..., None]
        last = self.values(expansion.points[:, -1], ends)[0][:, self.owners]
        total = np.einsum("dnsp,nsp->dp", running[..., self.owners], self.basis_values(grid.stage_phases))
        return total + last * self.basis_values(np.ones(()), terminal=True)

    def gradients(self, expansion: Expansion) -> np.ndarray:
        """Return the gradient of each row for each unit weight, shape (D, N + 1, n_z, P)."""
        grid, one, (stages, ends) = expansion.grid, np.ones(()), self.scenarios(expansion.grid)
        spatial = self._jacobian(expansion.stage_points, stages)[0] @ expansion.stage_tangents
        spatial *= grid.stage_weights[..., None, None]
        last = self._jacobian(expansion.points[:, -1], ends)[0] * expansion.scales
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
        (count, nodes, size), (stages, ends) = expansion.points.shape, self.scenarios(grid)
        result = np.zeros((count, len(self.curved), nodes, size, size))
        running = blocks(expansion.stage_points, stages)
        last = blocks(expansion.points[:, -1], ends)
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
    def values(self) -> Batched:
        """phi as a function of (z, scenario)."""
        return Batched([self.system.z, self._scenario], [ca.vertcat(*self._terms)])

    @cached_property
    def _jacobian(self) -> Batched:
        return Batched(
            [self.system.z, self._scenario], [ca.jacobian(ca.vertcat(*self._terms), self.system.z)], [0]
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
        return supports, Batched([self.system.z, self._scenario], blocks, range(len(blocks)))

    @cached_property
    def weighted(self) -> tuple[Batched, Batched]:
        """The gradient and the Hessian of sum_j c_j phi_j, each a function of (z, scenario, c)."""
        coefficients = ca.SX.sym("c", len(self._terms))
        hessian, gradient = ca.hessian(ca.dot(coefficients, ca.vertcat(*self._terms)), self.system.z)
        inputs = [self.system.z, self._scenario, coefficients]
        return Batched(inputs, [gradient]), Batched(inputs, [hessian], [0])


class WeightedFeatures:
    """The total cost J of motions on one grid: an objective of optimal control.

    The weights have shape (P,), or (D, P) if each motion has its own.
    """

    def __init__(self, features: Features, weights: np.ndarray, grid: Grid) -> None:
        self._features, self._weights, self._grid = features, weights, grid
        self.is_quadratic, (stages, ends) = features.is_quadratic, features.scenarios(grid)
        running = features.coefficients(weights, grid.stage_phases) * grid.stage_weights[..., None]
        self._running = (stages, running)
        self._last = (ends[:, None], features.coefficients(weights, np.ones(1), terminal=True))

    def __getitem__(self, motions: list[int]) -> "WeightedFeatures":
        weights = self._weights[motions] if self._weights.ndim > 1 else self._weights
        return WeightedFeatures(self._features, weights, self._grid[motions])

    def value(self, expansion: Expansion) -> np.ndarray:
        running = self._features.values(expansion.stage_points, self._running[0])[0] * self._running[1]
        last = self._features.values(expansion.points[:, -1:], self._last[0])[0] * self._last[1]
        return running.sum((1, 2, 3)) + last.sum((1, 2))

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
