"""A system as the paper's programs need it: polynomial, on a compact set, and scaled to [-1, 1]."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...systems import Robot, System, TerminalSet
from ...systems.expressions import from_casadi
from ...systems.system import column
from ...systems.taylor import expand_about
from .polynomials import Polynomial, from_expression

MARGIN = 0.25
"""A box that is taken from the data reaches past it by this share of its half width."""

_SLACK = 1e-6  # how far past the set's edge a sample may lie, in scaled coordinates


@dataclass(frozen=True, eq=False)
class Samples:
    """A trajectory as the paper takes it: rows (x_i, u_i, t_i), from the start to the terminal set."""

    time: np.ndarray
    states: np.ndarray
    controls: np.ndarray


@dataclass(frozen=True, eq=False)
class Setting:
    """The variables (x, u), or (x, u, t) if `timed`, each as n = (value - centre) / radius.

    Attributes:
        lower, upper: the box about X x U, and then the first and the last time.
        inequalities: g(x, u) >= 0 cuts X and U out of the box.
        terminal_set: X_T; without one, it is the trajectories' last states.
        order, about: dynamics that are no polynomial are expanded to this order about this point (x, u).
    """

    system: System
    timed: bool
    lower: np.ndarray
    upper: np.ndarray
    inequalities: Callable[[ca.SX, ca.SX], Any] | None
    terminal_set: TerminalSet | None
    order: int
    about: np.ndarray

    @classmethod
    def around(
        cls,
        system: System,
        trajectories: Sequence[Samples],
        *,
        time_dependent: bool,
        box: tuple[ArrayLike, ArrayLike] | None = None,
        inequalities: Callable[[ca.SX, ca.SX], Any] | None = None,
        terminal_set: TerminalSet | None = None,
        order: int = 2,
        about: ArrayLike | None = None,
    ) -> "Setting":
        """Choose the box: a system's own bounds, and where it has none the data's range with a margin.

        A robot's limits only cut that range, as one expansion holds in a small part of them.
        """
        size = len(system.names)
        if not trajectories or any(
            len(each.time) < 2
            or (each.states.shape, each.controls.shape)
            != ((len(each.time), system.state_size), (len(each.time), system.control_size))
            or not np.isfinite(each.states.sum() + each.controls.sum() + each.time.sum())
            or not each.time[-1] > each.time[0]
            for each in trajectories
        ):
            raise InputError(
                "Give trajectories of two or more rows, each a finite state, control and rising time."
            )
        if order < 1:
            raise InputError(f"The dynamics cannot be expanded to order {order}. Give 1 or more.")
        points = np.concatenate([np.hstack([each.states, each.controls]) for each in trajectories])
        middle, half = (points.max(0) + points.min(0)) / 2, np.ptp(points, axis=0) / 2
        units = np.array(system.units)
        # A coordinate that hardly moves borrows some width from those of its unit.
        half = np.maximum(half, [0.1 * half[units == unit].max() or 1.0 for unit in units]) * (1 + MARGIN)
        lower, upper = np.maximum(middle - half, system.lower), np.minimum(middle + half, system.upper)
        if not isinstance(system, Robot):
            lower = np.where(np.isfinite(system.lower), system.lower, lower)
            upper = np.where(np.isfinite(system.upper), system.upper, upper)
        try:
            if box is not None:
                lower, upper = (np.broadcast_to(np.asarray(side, float), size) for side in box)
            centre = np.broadcast_to(middle if about is None else np.asarray(about, float), size)
        except ValueError as error:
            raise InputError(
                f"Give the box's two sides and the point of expansion {size} numbers each."
            ) from error
        if not (sound := (lower < upper) & np.isfinite(upper - lower)).all():
            raise InputError(
                f"{system.names[sound.argmin()]} has no finite range. Give it bounds that differ."
            )
        first, last = min(each.time[0] for each in trajectories), max(each.time[-1] for each in trajectories)
        if time_dependent and any(last - each.time[-1] > 1e-9 * (last - first) for each in trajectories):
            raise InputError(
                "The trajectories must end at one time. Shift their clocks; their starts may differ."
            )
        if not time_dependent and ca.depends_on(system.rate, system.t):
            raise InputError(
                f"The dynamics of {system.name} depend on time. Let the polynomials depend on it too."
            )
        ending = terminal_set or system.terminal_set
        sides = np.append(lower, first), np.append(upper, last)
        return cls(system, time_dependent, *sides, inequalities, ending, order, centre)

    @property
    def count(self) -> int:
        return len(self.system.names) + self.timed

    @property
    def centre(self) -> np.ndarray:
        return (self.upper + self.lower) / 2

    @property
    def radius(self) -> np.ndarray:
        return (self.upper - self.lower) / 2

    @property
    def value_variables(self) -> list[int]:
        """Those of a value function: x, and t if there is one."""
        return [*range(self.system.state_size), *[self.count - 1] * self.timed]

    def scale(self, states: np.ndarray, controls: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Return rows (x, u, t) as points of the scaled variables, shape (n, count)."""
        return ((np.column_stack([states, controls, time]) - self.centre) / self.radius)[:, : self.count]

    def points(self, trajectory: Samples) -> np.ndarray:
        """Return a trajectory's scaled points. Outside X x U the program would reward a negative residual."""
        points = self.scale(trajectory.states, trajectory.controls, trajectory.time)
        if np.abs(points).max() > 1 + _SLACK or any(cut(points).min() < -_SLACK for cut in self.cuts):
            raise InputError(
                "A trajectory leaves the set of states and controls. Widen the bounds to hold it."
            )
        return points.clip(-1, 1)

    @cached_property
    def _unscaled(self) -> list[Polynomial]:
        """x, u and t in their own units, as polynomials of the scaled variables."""
        scaled = Polynomial.variables(self.count)
        padded = scaled if self.timed else [*scaled, scaled[0].lift(0.0)]
        return [
            n * radius + centre for n, radius, centre in zip(padded, self.radius, self.centre, strict=True)
        ]

    def _exactly(self, values: ca.SX) -> list[Polynomial] | None:
        system = self.system
        symbols = dict(zip((*system.names, "time"), [*ca.vertsplit(system.z), system.t], strict=True))
        unscaled, found = dict(zip(symbols, self._unscaled, strict=True)), []
        for index in range(values.numel()):
            if (polynomial := from_expression(from_casadi(values[index], symbols), unscaled)) is None:
                return None
            found.append(polynomial)
        return found

    def _normalised(self, values: ca.SX, what: str) -> list[Polynomial]:
        if (found := self._exactly(values)) is None or not all(each.degree for each in found):
            raise InputError(
                f"The sum-of-squares methods need {what} given by polynomials that are not constant."
            )
        return [each * (1 / np.abs(each.factors).max()) for each in found]

    @cached_property
    def exact_rates(self) -> list[Polynomial] | None:
        """f, if it is a polynomial."""
        return self._exactly(self.system.rate)

    @property
    def dynamics_degree(self) -> int:
        return self.order if self.exact_rates is None else max(each.degree for each in self.exact_rates)

    @cached_property
    def rates(self) -> list[Polynomial]:
        """dn/dt of each of the `value_variables`."""
        rates, one = self.exact_rates, self._unscaled[0].lift(1.0)
        if rates is None:
            taylor = expand_about(self.system, self.about, self.order, self.centre[-1])
            if not np.isfinite(taylor.coefficients).all():
                raise InputError(
                    "The dynamics are not smooth at the point of expansion. Choose another point."
                )
            offsets = [each - centre for each, centre in zip(self._unscaled, taylor.centre, strict=True)]
            terms = [
                math.prod((offsets[n] ** int(row[n]) for n in np.flatnonzero(row)), start=one)
                for row in taylor.exponents
            ]
            rates = [
                sum((term * factor for term, factor in zip(terms, factors, strict=True) if factor), one * 0.0)
                for factors in taylor.coefficients.T
            ]
        return [
            rate * (1 / self.radius[n]) for n, rate in zip(self.value_variables, [*rates, one], strict=False)
        ]

    @cached_property
    def cuts(self) -> list[Polynomial]:
        given = self.inequalities(self.system.x, self.system.u) if self.inequalities else []
        return self._normalised(column(given), "the states' and controls' sets")

    @cached_property
    def terminal_equations(self) -> list[Polynomial] | None:
        if self.terminal_set is None:
            return None
        return self._normalised(self.terminal_set.at(self.system.x)[0], "a terminal set")

    def constraints(self, variables: Sequence[int], start: float = -1.0) -> list[Polynomial]:
        """Return the g_i >= 0 of the set that these variables range over, from a scaled start time on."""
        scaled = Polynomial.variables(self.count)
        lowest = [-1.0] * len(self.system.names) + [start]
        sides = [(scaled[n] - lowest[n]) * (1 - scaled[n]) for n in variables]
        return sides + [cut for cut in self.cuts if cut.support <= set(variables)]
