"""The step x+ = F(x, u) that learning and imitation share: a Runge-Kutta step with the control held.

    z_i = (x + h sum_j A_ij k_j, u),    k_i = f(z_i, t + c_i h),    F = x + h sum_i b_i k_i.

A running cost is integrated as one more state, h sum_i b_i l(z_i): Simpson's rule under `rk4`,
rectangles under `euler`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from .system import System

MAX_STEPS = 5000

STEP_TOLERANCE = 3e-3
"""How far one step may land from a finer simulation of it, as a share of each state's spread."""


@dataclass(frozen=True, eq=False)
class Tableau:
    """A Butcher tableau, with x(t + s h) = x + h sum_p s^(p + 1) sum_i dense[p, i] k_i inside the step."""

    matrix: np.ndarray
    dense: np.ndarray

    @cached_property
    def weights(self) -> np.ndarray:
        return self.dense.sum(0)

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.matrix.sum(1)

    @cached_property
    def explicit(self) -> bool:
        return not np.triu(self.matrix).any()


def _collocation(nodes: np.ndarray) -> Tableau:
    powers = np.arange(1, len(nodes) + 1)
    dense = np.linalg.inv(np.vander(nodes, increasing=True)) / powers[:, None]
    return Tableau(nodes[:, None] ** powers @ dense, dense)


INTEGRATORS = {
    "rk4": Tableau(
        np.diag([0.5, 0.5, 1.0], -1),
        np.array([[1, 0, 0, 0], [-3 / 2, 1, 1, -1 / 2], [2 / 3, -2 / 3, -2 / 3, 2 / 3]]),
    ),
    "euler": Tableau(np.zeros((1, 1)), np.array([[1.0], [0.0], [0.0]])),
    # Radau IIA of order 5 stays stable where damping or friction on a light link makes the dynamics stiff.
    "radau": _collocation(np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])),
}


@dataclass(frozen=True, eq=False)
class Grid:
    """The clocks of D motions, each cut into the same number N of equal steps.

    Attributes:
        goals: where each motion ends, shape (D, positions), for costs that draw it to its own goal.
    """

    durations: np.ndarray
    steps: int
    integrator: str = "rk4"
    goals: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.integrator not in INTEGRATORS:
            raise InputError(
                f"There is no integrator {self.integrator!r}. Choose from: {', '.join(INTEGRATORS)}."
            )
        if not 2 <= self.steps <= MAX_STEPS:
            raise InputError(f"{self.steps} steps were asked for. Use from 2 to {MAX_STEPS}.")
        if not (np.isfinite(self.durations) & (self.durations > 0)).all():
            raise InputError(
                f"The duration is {self.durations.min():g} s. Give a positive number of seconds."
            )

    def __getitem__(self, motions: slice | list[int] | np.ndarray) -> "Grid":
        goals = None if self.goals is None else self.goals[motions]
        return replace(self, durations=self.durations[motions], goals=goals)

    @property
    def tableau(self) -> Tableau:
        return INTEGRATORS[self.integrator]

    @cached_property
    def step(self) -> np.ndarray:
        """h, shape (D, 1)."""
        return self.durations[:, None] / self.steps

    @cached_property
    def times(self) -> np.ndarray:
        """Shape (D, N + 1)."""
        return self.durations[:, None] * np.linspace(0, 1, self.steps + 1)

    @cached_property
    def stage_phases(self) -> np.ndarray:
        """t / T at each stage, shape (N, S)."""
        return np.minimum((np.arange(self.steps)[:, None] + self.tableau.nodes) / self.steps, 1.0)

    @cached_property
    def stage_weights(self) -> np.ndarray:
        """h b_i, shape (D, 1, S)."""
        return self.step[..., None] * self.tableau.weights


def stage_matrix(tableau: Tableau, step: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """Return the derivative of k_i - f(z_i) in k, shape (..., S n_x, S n_x), from df/dz at the stages."""
    *leading, count, size, _ = jacobians.shape
    blocks = jacobians[..., None, :size] * tableau.matrix[:, None, :, None]
    return np.eye(count * size) - step[..., None, None] * blocks.reshape(*leading, count * size, -1)


def stages(
    system: System,
    tableau: Tableau,
    points: np.ndarray,
    times: np.ndarray,
    step: np.ndarray,
    mean_rates: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return z_i, shape (..., S, n_z), and k_i, shape (..., S, n_x), of the steps that start at `points`.

    `mean_rates`, shape (..., n_x), is a guess from which implicit steps start.
    """
    size, count = system.state_size, len(tableau.nodes)
    stage_times = times[..., None] + step[..., None] * tableau.nodes
    stage_points = np.repeat(points[..., None, :], count, -2)
    rates = np.zeros((*points.shape[:-1], count, size))
    if tableau.explicit:
        for stage in range(count):
            stage_points[..., stage, :size] += step[..., None] * (tableau.matrix[stage] @ rates)
            rates[..., stage, :] = system.rates(stage_points[..., stage, :], stage_times[..., stage])
        return stage_points, rates
    if mean_rates is not None:
        rates += mean_rates[..., None, :]
    starts, guess = (each.reshape(-1, count, each.shape[-1]) for each in (stage_points, rates))
    lengths = np.broadcast_to(step, points.shape[:-1]).ravel()
    found = _implicit_rates(system, tableau, starts, guess, stage_times.reshape(-1, count), lengths)
    rates = found.reshape(rates.shape)
    stage_points[..., :size] += step[..., None, None] * (tableau.matrix @ rates)
    return stage_points, rates


def _implicit_rates(
    system: System,
    tableau: Tableau,
    starts: np.ndarray,
    rates: np.ndarray,
    times: np.ndarray,
    step: np.ndarray,
) -> np.ndarray:
    """Solve k_i = f(z_i) for each of P steps, from `rates` (P, S, n_x); NaN where that fails.

    Most steps converge on their first Jacobian. Only those in which friction turns go on, with new ones.
    """
    (count, _, size), width = rates.shape, rates[0].size
    inverses, corrections = np.empty((count, width, width)), np.empty(rates.shape)
    shares, stale, going = np.ones(count), np.ones(count, bool), np.arange(count)

    def at(rows: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = starts[rows]
        points[..., :size] += step[rows, None, None] * (tableau.matrix @ guess)
        return points, times[rows]

    def newton_step(rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.matvec(inverses[rows], errors.reshape(len(rows), width)).reshape(errors.shape)

    for _ in range(100):
        if len(rows := going[stale[going]]):
            values, jacobians = system.linearize(*at(rows, rates[rows]))
            inverses[rows] = np.linalg.inv(stage_matrix(tableau, step[rows], jacobians))
            corrections[rows], shares[rows] = newton_step(rows, rates[rows] - values), 1.0
        before = np.abs(corrections[going]).max((1, 2))
        more = before > 1e-9 * (1 + np.abs(rates[going]).max((1, 2)))
        going, before = going[more], before[more]
        if not len(going):
            break
        trial = rates[going] - shares[going, None, None] * corrections[going]
        following = newton_step(going, trial - system.rates(*at(going, trial)))
        left = np.abs(following).max((1, 2)) / before
        better = left < 1 - shares[going] / 4  # Newton's method overshoots on friction's tanh
        renew = np.where(better, left > 0.1, ~stale[going] & (shares[going] == 1))
        rates[going[better]], corrections[going[better]] = trial[better], following[better]
        shares[going], stale[going] = np.where(better, 1.0, shares[going] / 2), renew
    rates[going] = np.nan
    return rates - corrections


def advance(
    system: System, tableau: Tableau, points: np.ndarray, times: np.ndarray, step: np.ndarray, parts: int = 1
) -> np.ndarray:
    """Return the states one step after `points` (..., n_z), taking that step in equal parts."""
    points = points.copy()
    for part in range(parts):
        rates = stages(system, tableau, points, times + part * step / parts, step / parts)[1]
        points[..., : system.state_size] += step[..., None] / parts * (tableau.weights @ rates)
    return points[..., : system.state_size]


def fastest_rate(system: System, points: np.ndarray, durations: np.ndarray) -> float:
    """Return the largest T |eigenvalue of df/dx| at points spread evenly over motions, shape (D, n, n_z).

    Coulomb friction is stiffest at rest, where any joint may come to be.
    """
    if system.sticks:
        points = points * (np.arange(points.shape[-1]) // system.position_count != 1)
    times = np.linspace(0, durations, points.shape[1]).T
    jacobians = np.nan_to_num(system.linearize(points, times)[1][..., : system.state_size])
    return float((np.abs(np.linalg.eigvals(jacobians)).max((1, 2)) * durations).max())


def integrator_for(rate: float, steps: int) -> str:
    """Return rk4, unless the `fastest_rate` nears its limit of stability, h |eigenvalue| = 2.8."""
    return "radau" if rate > 2 * steps else "rk4"
