"""The bilevel method with a free final time: each demonstration's duration is its expert's choice too.

    minimise over x, u and T    integral from 0 to T of (l(x, u) + price) dt.

With the pace p = T / T_recorded as one more state, constant and free at both ends, this is a problem of fixed
duration: dx/dt = p f(x, u) at the cost p (l + price). The recorded pace is 1, and is fitted like any sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import casadi as ca
import numpy as np

from ..control.problem import Problem
from ..control.solve import solve
from ..control.tracking import Samples
from ..costs import Feature, Features
from ..errors import SolveError
from ..systems import System
from ..systems.taylor import Expansion
from .motion_planner import posed
from .refinement import Bilevel, Refined

PACE = "#pace"
SLOWEST = 4.0


class Paced(System):
    """A system on the recorded clock, with the pace as its first state."""

    def __init__(self, plain: System) -> None:
        size = plain.state_size
        super().__init__(
            lambda x, u, t: ca.vertcat(0, x[0] * plain.dynamics(x[1:], u, x[0] * t)),
            [PACE, *plain.state_names],
            plain.control_names,
            state_bounds=(np.append(1 / SLOWEST, plain.lower[:size]), np.append(SLOWEST, plain.upper[:size])),
            control_bounds=(plain.lower[size:], plain.upper[size:]),
            state_units=["pace", *plain.units[:size]],
            control_units=plain.units[size:],
            name=plain.name,
        )
        self._plain, self.position_names = plain, (PACE, *plain.position_names)

    def signal(self, name: str) -> ca.SX:
        return (
            self.x[0] if name == PACE else ca.substitute(self._plain.signal(name), self._plain.z, self.z[1:])
        )

    def unit(self, name: str) -> str:
        return "pace" if name == PACE else self._plain.unit(name)


class _FreePace(Bilevel):
    def __init__(self, *arguments: Any, free_end: bool) -> None:
        super().__init__(*arguments, free_end=free_end)
        self._end_precisions[:: self.start.system.state_size] = 1e-9  # the pace is no end to be estimated

    def problem(self, weights: np.ndarray, points: np.ndarray) -> Problem:
        problem = super().problem(weights, points)
        problem.lower[..., 0], problem.upper[..., 0] = 1 / SLOWEST, SLOWEST
        return problem


@dataclass(frozen=True, eq=False)
class Timed:
    """Weights, the price of a second, and the duration that is then cheapest for each demonstration."""

    weights: np.ndarray
    price: float
    durations: np.ndarray


def _first(array: np.ndarray, value: float | np.ndarray) -> np.ndarray:
    return np.insert(array, 0, value, -1)


def refine_with_free_time(fixed: Bilevel, start: Refined, noise: np.ndarray) -> Timed:
    """Continue a fit of fixed durations, now with the durations among what the cost must explain."""
    at, system, samples = start.solution.expansion, Paced(fixed.start.system), fixed.samples
    members: Sequence[Feature] = [
        each if each.terminal else replace(each, expression=["mul", PACE, each.expression])
        for each in fixed.features.members
    ]
    features = Features(system, [*members, Feature("time", PACE)])
    grid = replace(at.grid, goals=_first(at.points[:, -1, : at.system.position_count], 1.0))
    paced = Expansion(system, grid, _first(at.points, 1.0), _first(at.scales, 1.0))
    recorded = Samples(
        samples.gram,
        _first(samples.fit, np.eye(4)[0]),
        _first(samples.remainder, 0.0),
        samples.controls,
        _first(samples.counts, 1.0),
    )
    # With the pace held, its multiplier is -dJ/dp, which the price must balance.
    held = posed(features, np.append(start.weights, 0.0), paced, fixed.free_end)
    held.lower[:, 1:, 0], held.upper[:, 1:, 0] = -np.inf, np.inf
    price = float(np.mean(solve(held, paced).multipliers[:, 0, 0] / at.grid.durations))
    try:
        if not price > 0:
            raise SolveError("shorter motions would be cheaper even if time were free")
        bilevel = _FreePace(features, paced, recorded, _first(noise, 0.0), free_end=fixed.free_end)
        found = bilevel.refine(np.append(start.weights, price), iterations=60)
    except SolveError as error:
        raise SolveError(
            "No price of time makes the recorded durations the cheapest for this cost. Leave the final "
            "time fixed."
        ) from error
    return Timed(
        found.weights[:-1], float(found.weights[-1]), found.solution.points[:, 0, 0] * at.grid.durations
    )
