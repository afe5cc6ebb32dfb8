"""A cost with all that is needed to move by it."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..files import PathLike
from ..motions import Motion
from ..systems import Robot, System
from ..systems.expressions import Expression, from_casadi
from ..systems.integrators import Grid
from . import storage
from .features import Basis, Feature, Features
from .formulas import parse_formula
from .path import Path

Formula = Callable[[ca.SX, ca.SX, ca.SX], Any] | Expression


def written_feature(system: System, name: str, formula: Formula, duration: float) -> Feature:
    """Return the feature of a function of (x, u, t), a formula in text, or an expression."""
    if not callable(formula):
        return Feature(name, parse_formula(formula) if isinstance(formula, str) else formula)
    phase = ca.SX.sym("phase")
    symbols = {signal: system.z[index] for index, signal in enumerate(system.names)} | {"phase": phase}
    value = ca.SX(formula(system.x, system.u, phase * duration))
    if value.numel() != 1:
        raise InputError(
            f"The feature {name!r} returns {value.numel()} numbers. Return one, such as their sum."
        )
    return Feature(name, from_casadi(value, symbols))


@dataclass(frozen=True, eq=False)
class Cost:
    """J = integral of l(x, u, t) dt + terminal terms, with l linear in `weights`.

    Attributes:
        duration: T in seconds. The cost sees the phase t / T, so another duration stretches it.
        steps, integrator: the discretisation that it was learned with.
        start, goal: the default ends of a motion. Without a goal the motion ends in the system's
            terminal set if it has one, and else wherever is cheapest.
        scales: (centre, spread) of signals, in their units; a signal that is absent has (0, 1).
        demonstrations: the recordings, projected onto the dynamics.
        evidence: plain data on how it was learned and how well it imitates.
        alternatives: other weights that the demonstrations support as well. Where their motions agree with
            this cost's, the evidence supports it. Empty if the demonstrations cannot tell.
        path: the reference, if it moves with a motion's ends. `weights` hold it for `start` and `goal`.
        goals: the least and the most of the demonstrated goals, if one beyond takes the reference along.
        respected: the obstacles, and the limits of acceleration and jerk, that it was learned with.
    """

    system: System
    features: tuple[Feature, ...]
    weights: np.ndarray
    duration: float
    steps: int = 100
    integrator: str = "rk4"
    start: np.ndarray | None = None
    goal: np.ndarray | None = None
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    demonstrations: tuple[Motion, ...] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict)
    alternatives: tuple[np.ndarray, ...] = ()
    path: Path | None = None
    goals: np.ndarray | None = None
    respected: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        size = sum(feature.basis.size for feature in self.features)
        if not size or self.weights.shape != (size,) or not np.isfinite(self.weights).all():
            raise InputError(f"The cost has {size} terms and needs one finite weight for each.")
        Grid(np.array([self.duration]), self.steps, self.integrator)
        gains = np.repeat([each.gain for each in self.features], [each.basis.size for each in self.features])
        object.__setattr__(self, "weights", self.weights * gains)
        object.__setattr__(self, "alternatives", tuple(each * gains for each in self.alternatives))
        object.__setattr__(self, "features", tuple(replace(each, gain=1.0) for each in self.features))

    @classmethod
    def from_features(
        cls,
        system: System,
        features: Mapping[str, Formula] | Sequence[Formula],
        weights: ArrayLike | None = None,
        *,
        duration: float,
        terminal: Callable[[ca.SX], Any] | None = None,
        start: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        steps: int = 100,
        integrator: str = "rk4",
    ) -> "Cost":
        """Build a known cost, l = sum_i weights[i] features[i], with weights of one by default.

        A feature is a function of CasADi columns x and u and the time t in seconds, or a formula
        of named signals. `terminal` is a function of x that is paid once at the end.
        """
        named = (
            features
            if isinstance(features, Mapping)
            else {f"feature {n + 1}": f for n, f in enumerate(features)}
        )
        members = [written_feature(system, name, each, duration) for name, each in named.items()]
        values = np.ones(len(members)) if weights is None else np.array(weights, float)
        if terminal is not None:
            members.append(
                replace(
                    written_feature(system, "terminal cost", lambda x, u, t: terminal(x), duration),
                    terminal=True,
                )
            )
            values = np.append(values, 1.0)
        first = None if start is None else system.full_state(start, "start")
        last = None if goal is None else system.full_state(goal, "goal")
        return cls(system, tuple(members), values, float(duration), steps, integrator, first, last)

    @cached_property
    def compiled(self) -> Features:
        return Features(self.system, self.features)

    @cached_property
    def memory(self) -> dict[str, Any]:
        """Where solvers keep what they can reuse for this cost; never saved."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def coordinate_scales(self) -> np.ndarray:
        """The spread of each coordinate of z = (x, u)."""
        return np.array([self.scales.get(name, (0, 1.0))[1] for name in self.system.names])

    def weights_between(self, start: np.ndarray, goal: np.ndarray | None) -> np.ndarray:
        """Return the weights with the reference moved to a motion's ends."""
        count = self.system.position_count
        if self.goals is not None and goal is not None:
            shifts = goal[:count] - goal[:count].clip(*self.goals)
            return self._shifted(shifts) if shifts.any() else self.weights
        if self.path is None:
            return self.weights
        goal = self.demonstrations[0].states[-1] if goal is None else goal
        curves = [self.path.between(start[:count], goal[:count])]
        if len(curves[0]) > 1:
            basis = Basis(3, len(curves[0]))
            for _ in range(2):
                basis, rates = basis.derivative(curves[-1])
                curves.append(rates / self.duration)
        names = self.system.names[: count * len(curves)]
        references = dict(zip(names, (column for each in curves for column in each.T), strict=True))
        weights, slices = self.weights.copy(), self.compiled.slices
        for feature, part in zip(self.features, slices, strict=True):
            if len(feature.factors) == 1 and feature.factors[0] in references:
                weights[part] = 0.0
        for linear, square, other in self._pulls(references):
            centre, spread = self.scales[other]
            scaled = (
                references[other][-1 if self.features[square].terminal else slice(None)] - centre
            ) / spread
            weights[slices[linear]] -= weights[slices[square]] * scaled
        return weights

    def _shifted(self, shifts: np.ndarray) -> np.ndarray:
        """Return the weights with the positions' reference moved: b(s) - W(s) shifts, in the basis of b."""
        weights, slices, phases = self.weights.copy(), self.compiled.slices, np.linspace(0, 1, 401)
        moves = dict(zip(self.system.names, shifts, strict=False))
        for linear, square, other in self._pulls(moves):
            own, basis = self.features[square].basis(phases), self.features[linear].basis(phases)
            pull = own @ weights[slices[square]] * moves[other] / self.scales[other][1]
            weights[slices[linear]] -= np.linalg.lstsq(basis, pull)[0]
        return weights

    def _pulls(self, signals: Container[str]) -> Iterator[tuple[int, int, str]]:
        """Yield the terms of b = -W r over these signals: the features of b and of W, and the signal of r."""
        places = {(each.terminal, each.factors): index for index, each in enumerate(self.features)}
        for (terminal, factors), square in places.items():
            for name, other in dict.fromkeys([factors, factors[::-1]]) if len(factors) == 2 else ():
                if (terminal, (name,)) in places and name in signals and other in signals:
                    yield places[terminal, (name,)], square, other

    def on(self, system: System) -> "Cost":
        """Return the same cost for another body with the same states and controls."""
        if system.names != self.system.names:
            raise InputError(
                f"The cost is for {', '.join(self.system.names)}, "
                f"but {system.name} has {', '.join(system.names)}. "
                "Give a body with the same joints."
            )
        return replace(self, system=system)

    def __call__(self, x: ArrayLike, u: ArrayLike, t: ArrayLike = 0.0) -> Any:
        """Return the running cost l: a float, or an array for x, u and t with leading axes.

        u holds the driven joints' torques wherever the robot has inertias, also if the cost's effort is
        their acceleration. Only a cost of jerk takes its own system's x = (q, v, a) and u.

        Terms in t alone do not affect a motion. The quadratic part is shifted to a minimum of 0 at each time.
        """
        x, u = np.atleast_1d(np.asarray(x, float)), np.atleast_1d(np.asarray(u, float))
        if (x.shape[-1], u.shape[-1]) != (self.system.state_size, self.system.control_size):
            raise InputError(
                f"Give {self.system.state_size} numbers for x and {self.system.control_size} for u."
            )
        phases = np.clip(np.asarray(t, float) / self.duration, 0, 1)
        leading = np.broadcast_shapes(x.shape[:-1], u.shape[:-1], phases.shape)
        points = np.concatenate([np.broadcast_to(part, (*leading, part.shape[-1])) for part in (x, u)], -1)
        if isinstance(robot := self.system, Robot) and robot.drive == "acceleration" and robot.has_inertia:
            rates = robot.driven_by("effort").rates(points, phases)
            points[..., robot.state_size :] = rates[..., robot.position_count :]
        terms = self.compiled.terms(points, phases) * self.compiled.coefficients(self.weights, phases)
        value = terms.sum(-1) - self.floor(phases)
        return value if leading else float(value)

    def quadratic(
        self, phases: np.ndarray, *, terminal: bool = False, weights: np.ndarray | None = None
    ) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the signals' names, W and b of the part n' W n / 2 + b' n, in scaled signals n."""
        names = list(dict.fromkeys(name for feature in self.features for name in feature.factors))
        weights = self.weights if weights is None else weights
        coefficients = self.compiled.coefficients(weights, phases, terminal=terminal)
        matrix, vector = (
            np.zeros((*phases.shape, len(names), len(names))),
            np.zeros((*phases.shape, len(names))),
        )
        for index, feature in enumerate(self.features):
            match [names.index(name) for name in feature.factors]:
                case [only]:
                    vector[..., only] += coefficients[..., index]
                case [row, column]:
                    matrix[..., row, column] += coefficients[..., index]
                    matrix[..., column, row] = matrix[..., row, column]
        return names, matrix, vector

    def reference(self, phases: np.ndarray, *, terminal: bool = False) -> dict[str, np.ndarray]:
        """Return the value of each signal, in its unit, that the quadratic part likes best: -W^-1 b."""
        names, matrix, vector = self.quadratic(phases, terminal=terminal)
        best = -np.matvec(np.linalg.pinv(matrix, hermitian=True), vector)
        return {
            name: self.scales[name][0] + self.scales[name][1] * best[..., n] for n, name in enumerate(names)
        }

    def floor(self, phases: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the least value of the quadratic part, -b' W^-1 b / 2."""
        _, matrix, vector = self.quadratic(phases, weights=weights)
        return -np.vecdot(vector, np.matvec(np.linalg.pinv(matrix, hermitian=True), vector)) / 2

    def save(self, path: PathLike) -> None:
        """Write `cost.json`, atomically."""
        storage.save(self.__getstate__(), path)

    @classmethod
    def load(cls, path: PathLike) -> "Cost":
        """Read `cost.json`. Loading runs no code."""
        with storage.loading(path) as fields:
            if "skill" in fields:
                return import_module("..skills.skill", __package__).Skill.from_entries(
                    fields.pop("skill"), fields
                )
            cost = cls(**fields)
            # Damage should show now.
            _ = cost.reference(np.zeros(())), cost.compiled.is_quadratic
            if cost.path:
                cost.weights_between(cost.demonstrations[0].states[0], None)
        return cost
