"""The small interface that every body goes through: dynamics, names, units, bounds and a terminal set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .batched import Batched
from .expressions import from_casadi, to_casadi

Bounds = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True, eq=False)
class TerminalSet:
    """The states x with zero(x) = 0 and nonnegative(x) >= 0; each maps a CasADi column to a column."""

    zero: Callable[[ca.SX], Any] | None = None
    nonnegative: Callable[[ca.SX], Any] | None = None

    @classmethod
    def point(cls, state: ArrayLike) -> "TerminalSet":
        target = ca.DM(np.asarray(state, float))
        return cls(zero=lambda x: x - target)

    def at(self, state: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return the two columns, either of which may be empty."""
        zero, nonnegative = (column(part(state) if part else []) for part in (self.zero, self.nonnegative))
        return zero, nonnegative


def column(value: Any) -> ca.SX:
    """Make a CasADi column of a list, a number or an expression."""
    return ca.vertcat(ca.SX(0, 1), *value) if isinstance(value, list | tuple) else ca.vec(ca.SX(value))


class System:
    """Dynamics dx/dt = f(x, u, t).

    Args:
        dynamics: f, called once with CasADi columns x and u and the time t in seconds.
        states, controls: their names, which are also their CSV columns.
        state_bounds, control_bounds: (lower, upper), each a number or one number a coordinate.
        terminal_set: where a motion must end when it is given no goal.
        state_units, control_units: coordinates that share a unit are scaled together.
        parameters: first guesses, by name, of numbers that `learn` may fit. The dynamics then take a
            fourth argument, a dictionary of their symbols.

    Attributes:
        position_names: the leading states, those that a recording must hold; here, all of them.
        lower, upper: the bounds on a point z = (x, u), infinite where there is none.
    """

    def __init__(
        self,
        dynamics: Callable[..., Any],
        states: Sequence[str],
        controls: Sequence[str],
        *,
        state_bounds: Bounds = (-np.inf, np.inf),
        control_bounds: Bounds = (-np.inf, np.inf),
        terminal_set: TerminalSet | None = None,
        state_units: Sequence[str] | None = None,
        control_units: Sequence[str] | None = None,
        name: str = "system",
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        self.name = name
        self.state_names, self.control_names = tuple(states), tuple(controls)
        self.position_names = self.state_names
        self.names = self.state_names + self.control_names
        self.state_size, self.control_size = len(states), len(controls)
        self.units = (*(state_units or [""] * len(states)), *(control_units or [""] * len(controls)))
        self.terminal_set = terminal_set
        if not states or not controls or len({*self.names, "time", "phase"}) != len(self.names) + 2:
            raise InputError(
                "A system needs states and controls with distinct names, none `time` or `phase`."
            )
        if len(self.units) != len(self.names):
            raise InputError("Give one unit for each state and each control.")
        try:
            self.lower, self.upper = (
                np.concatenate([np.broadcast_to(on_x, len(states)), np.broadcast_to(on_u, len(controls))])
                * 1.0
                for on_x, on_u in zip(state_bounds, control_bounds, strict=True)
            )
        except ValueError as error:
            raise InputError("Give bounds as (lower, upper), each a number or one a coordinate.") from error
        if not (self.lower <= self.upper).all():
            crossed = self.names[int(np.argmin(self.lower <= self.upper))]
            raise InputError(f"The lower bound of {crossed} is above its upper bound. Correct the limits.")
        self.x, self.u = ca.SX.sym("x", self.state_size), ca.SX.sym("u", self.control_size)
        self.t = ca.SX.sym("t")
        self.z = ca.vertcat(self.x, self.u)
        self.parameters = {name: float(value) for name, value in (parameters or {}).items()}
        values = np.array(list(self.parameters.values()))
        if not np.isfinite(values).all() or self.parameters.keys() & {*self.names, "time"}:
            raise InputError("Give each parameter a finite value, and a name that no state or control has.")
        self.p = ca.SX.sym("p", len(values))
        self._symbols = {name: self.p[index] for index, name in enumerate(self.parameters)}
        self.general_rate = column(dynamics(self.x, self.u, self.t, *[self._symbols] * bool(parameters)))
        self.rate = ca.substitute(self.general_rate, self.p, values) if parameters else self.general_rate
        if self.rate.numel() != self.state_size:
            raise InputError(f"The dynamics return {self.rate.numel()} rates for {self.state_size} states.")

    def changed(self, changes: Mapping[str, float]) -> "System":
        """Return the system with other values of its parameters."""
        if unknown := sorted(changes.keys() - self.parameters.keys()):
            raise InputError(f"{self.name} has no parameter {unknown[0]!r}. Declare it in `parameters`.")
        return System.from_dict(self.to_dict() | {"parameters": self.parameters | dict(changes)})

    @property
    def position_count(self) -> int:
        return len(self.position_names)

    @cached_property
    def dynamics(self) -> ca.Function:
        """f(x, u, t) as a CasADi function."""
        return ca.Function("dynamics", [self.x, self.u, self.t], [self.rate])

    @cached_property
    def is_linear(self) -> bool:
        return bool(ca.is_linear(self.rate, self.z))

    @property
    def sticks(self) -> bool:
        """Whether Coulomb friction acts in its dynamics."""
        return False

    @cached_property
    def smoothed(self) -> tuple["System", ...]:
        """The same system with its near-discontinuities widened ever less, for solvers to work through."""
        return ()

    def signal(self, name: str) -> ca.SX:
        """Return a named quantity that a cost may use, as an expression of the symbols `x` and `u`.

        A name that ends in an apostrophe is the rate of change of the name before it.
        """
        if name.endswith("'") and name not in self.names:
            value = self.signal(name[:-1])
            if ca.depends_on(value, self.u):
                raise InputError(
                    f"{name[:-1]} depends on the control, so it has no rate here. Add the feature `jerk`."
                )
            return ca.jtimes(value, self.x, self.rate)
        if name not in self.names:
            raise InputError(f"{self.name} has nothing called {name!r}. It has: {', '.join(self.names)}.")
        return self.z[self.names.index(name)]

    def sped_up(self, pace: ca.SX) -> ca.SX:
        """Return the point z of the same path run `pace` times as fast, or z if that is unknown."""
        driftless = ca.is_linear(self.rate, self.u) and ca.substitute(self.rate, self.u, 0 * self.u).is_zero()
        return ca.vertcat(self.x, self.u * (pace if driftless else 1))

    @property
    def positions_by_unit(self) -> dict[str, list[int]]:
        """The columns of the positions that share each unit; pure numbers have the unit ""."""
        units = ["" if each == "1" else each for each in self.units[: self.position_count]]
        return {unit: [n for n, own in enumerate(units) if own == unit] for unit in units}

    @property
    def position_unit(self) -> str:
        """The unit of an error that pools all positions: such as "rad", or "mixed units" if they differ."""
        first, *others = self.positions_by_unit
        return "mixed units" if others else first

    def unit(self, name: str) -> str:
        """Return the unit of a signal."""
        return self.units[self.names.index(name)]

    def full_state(self, values: ArrayLike, what: str) -> np.ndarray:
        """Read a whole state, or positions alone as a state at rest."""
        given = np.ravel(np.asarray(values, float))
        if (
            len(given) not in range(self.position_count, self.state_size + 1, self.position_count)
            or not np.isfinite(given).all()
        ):
            whole = f", or {self.state_size} for a whole state" * (self.position_count < self.state_size)
            raise InputError(
                f"The {what} is {given.tolist()}. Give {self.position_count} finite numbers "
                f"({', '.join(self.position_names)}){whole}."
            )
        return np.concatenate([given, np.zeros(self.state_size - len(given))])

    # Values and derivatives at points z = (x, u) of shape (..., n_z) and times of shape (...).

    def rates(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return f, shape (..., n_x)."""
        return self._rates(points, times[..., None])[0]

    def linearize(
        self, points: np.ndarray, times: np.ndarray, rates: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return f and df/dz, shape (..., n_x, n_z). Giving f as `rates` may save work."""
        rates, jacobians = self._linearization(points, times[..., None])
        return rates, jacobians

    def curvature(
        self,
        points: np.ndarray,
        times: np.ndarray,
        rates: np.ndarray,
        jacobians: np.ndarray,
        adjoints: np.ndarray,
    ) -> np.ndarray:
        """Return the Hessian in z of adjoint . f, shape (..., n_z, n_z), given what `linearize` returned."""
        return self._curvature(points, times[..., None], adjoints)[0]

    def hessians(
        self, points: np.ndarray, times: np.ndarray, rates: np.ndarray, jacobians: np.ndarray
    ) -> np.ndarray:
        """Return the Hessian in z of each entry of f, shape (..., n_x, n_z, n_z)."""
        return np.stack(
            [self.curvature(points, times, rates, jacobians, row) for row in np.eye(self.state_size)], -3
        )

    @cached_property
    def _rates(self) -> Batched:
        return Batched([self.z, self.t], [self.rate])

    @cached_property
    def _linearization(self) -> Batched:
        return Batched([self.z, self.t], [self.rate, ca.jacobian(self.rate, self.z)], matrices=[1])

    @cached_property
    def _curvature(self) -> Batched:
        adjoint = ca.SX.sym("adjoint", self.state_size)
        return Batched([self.z, self.t, adjoint], [ca.hessian(ca.dot(adjoint, self.rate), self.z)[0]], [0])

    def to_dict(self) -> dict[str, Any]:
        """Return the system as plain JSON data."""
        symbols = {name: self.z[index] for index, name in enumerate(self.names)} | {"time": self.t}
        symbols |= self._symbols

        def formulas(values: ca.SX) -> list[Any]:
            return [from_casadi(values[index], symbols) for index in range(values.numel())]

        return {
            "kind": "system",
            "name": self.name,
            "states": list(self.state_names),
            "controls": list(self.control_names),
            "units": list(self.units),
            "lower": [None if np.isinf(bound) else bound for bound in self.lower.tolist()],
            "upper": [None if np.isinf(bound) else bound for bound in self.upper.tolist()],
            "dynamics": formulas(self.general_rate),
            **({"parameters": self.parameters} if self.parameters else {}),
            "terminal_set": self.terminal_set and [formulas(part) for part in self.terminal_set.at(self.x)],
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "System":
        names, size = data["states"] + data["controls"], len(data["states"])

        def build(formulas: list[Any], z: ca.SX, others: Mapping[str, ca.SX]) -> list[ca.SX]:
            return [
                to_casadi(each, lambda name: others[name] if name in others else z[names.index(name)])
                for each in formulas
            ]

        lower = [-np.inf if bound is None else bound for bound in data["lower"]]
        upper = [np.inf if bound is None else bound for bound in data["upper"]]
        ends = data["terminal_set"]
        return cls(
            lambda x, u, t, p=(): build(data["dynamics"], ca.vertcat(x, u), dict(p, time=t)),
            data["states"],
            data["controls"],
            state_bounds=(lower[:size], upper[:size]),
            control_bounds=(lower[size:], upper[size:]),
            terminal_set=ends
            and TerminalSet(lambda x: build(ends[0], x, {}), lambda x: build(ends[1], x, {})),
            state_units=data["units"][:size],
            control_units=data["units"][size:],
            name=data["name"],
            parameters=data.get("parameters"),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # CasADi symbols lose their identity in a pickle, so other processes rebuild them.
        return type(self).from_dict, (self.to_dict(),)
