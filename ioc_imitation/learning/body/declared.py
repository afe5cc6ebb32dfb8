"""The parameters that a `System` declares, from recorded controls.

Short stretches are simulated from their first sample, and their ends are fitted to the recorded ones.
"""

from collections.abc import Sequence

import numpy as np

from ...demonstrations.discretisation import EULER_MARGIN
from ...motions import Demonstration
from ...systems import System
from ...systems.batched import Batched
from ...systems.integrators import INTEGRATORS
from ..criterion import Score
from ..trials import CLEARLY, FEWEST_FOLDS
from .findings import Change, Finding
from .parameters import half_widths

DOUBT = 0.5
"""A parameter is expected within this share of its value, or of 1 if that is 0. It keeps its sign."""

STRETCHES, LONGEST = 16, 50
"""Of a recording, and the most samples in one."""

NEAR_ENOUGH = 1e-5
"""Of each state's spread."""


class _Stretches:
    def __init__(self, system: System, demonstrations: Sequence[Demonstration]) -> None:
        self.nominal = np.array(list(system.parameters.values()))
        self.doubts = DOUBT * np.where(self.nominal, np.abs(self.nominal), 1)
        self._rates = Batched([system.z, system.t, system.p], [system.general_rate])
        length = int(np.clip((min(len(each.time) for each in demonstrations) - 1) // STRETCHES, 1, LONGEST))
        tables = [
            np.column_stack([each.time - each.time[0], each.positions, each.controls])
            for each in demonstrations
            if each.controls is not None
        ]
        parts = [
            [each[first : first + length + 1] for first in range(0, len(each) - length, length)]
            for each in tables
        ]
        self._times, self._states, self._controls = np.split(
            np.concatenate(parts), [1, 1 + system.state_size], -1
        )
        self._spreads = self._states.std((0, 1)) + 1e-12
        folds = max(len(parts), FEWEST_FOLDS)
        self.folds = np.array_split(np.arange(len(self._states) * system.state_size), folds)

    def misfits(self, theta: np.ndarray, integrator: str) -> np.ndarray:
        tableau, state, values = (
            INTEGRATORS[integrator],
            self._states[:, 0],
            self.nominal + theta * self.doubts,
        )
        for row, step in enumerate(np.diff(self._times, axis=1).swapaxes(0, 1)):
            rates = np.zeros((*state.shape, len(tableau.nodes)))
            for stage, node in enumerate(tableau.nodes):
                point = np.hstack([state + step * (rates @ tableau.matrix[stage]), self._controls[:, row]])
                rates[..., stage] = self._rates(point, self._times[:, row] + node * step, values)[0]
            state = state + step * (rates @ tableau.weights)
        return np.nan_to_num((state - self._states[:, -1]) / self._spreads, nan=1e3).clip(-1e3, 1e3).ravel()

    def fit(self, integrator: str) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the RMS misfit, theta in units of the doubts, and the misfits' derivative over that RMS."""
        from scipy.optimize import least_squares

        theta, noise = np.zeros(len(self.nominal)), 1.0
        bounds = (
            np.where(self.nominal > 0, -1 / DOUBT, -np.inf),
            np.where(self.nominal < 0, 1 / DOUBT, np.inf),
        )
        for _ in range(4):
            found = least_squares(
                lambda at, size=noise: np.r_[self.misfits(at, integrator) / size, at],
                theta,
                "3-point",
                bounds,
                max_nfev=40,
            )
            theta, slopes = found.x, found.jac[: -len(theta)] * noise
            noise = float(np.hypot(np.sqrt(np.mean(self.misfits(theta, integrator) ** 2)), NEAR_ENOUGH))
        return noise, theta, slopes / noise


def from_controls(system: System, demonstrations: Sequence[Demonstration]) -> Finding:
    """Return the system with the values that predict held-out stretches clearly better, or else as it is."""
    if not system.parameters:
        return Finding(system)
    if not (usable := [each for each in demonstrations if each.controls is not None]):
        return Finding(
            system, notes=("No controls were recorded, so the system's parameters stay as declared.",)
        )
    stretches = _Stretches(system, usable)
    fits = {name: stretches.fit(name) for name in ("rk4", "euler")}
    integrator = "euler" if EULER_MARGIN * fits["euler"][0] < fits["rk4"][0] else "rk4"
    noise, theta, slopes = fits[integrator]
    misfits, declared = (stretches.misfits(each, integrator) / noise for each in (theta, 0 * theta))
    total, moves, errors = slopes.T @ slopes + np.eye(len(theta)), [], []
    for rows in (each for each in stretches.folds if len(each)):
        moves.append(np.linalg.solve(total - slopes[rows].T @ slopes[rows], slopes[rows].T @ misfits[rows]))
        errors.append(
            [np.mean(each**2) for each in (misfits[rows] + slopes[rows] @ moves[-1], declared[rows])]
        )
    best, own = (Score(np.sqrt(each + (NEAR_ENOUGH / noise) ** 2), 0) for each in np.transpose(errors))
    if own.loss < best.loss + np.log(CLEARLY) or own.is_level_with(best):
        return Finding(system)
    variances = np.linalg.inv(total).diagonal()
    values, widths = (
        stretches.nominal + theta * stretches.doubts,
        half_widths(variances, np.array(moves)) * stretches.doubts,
    )
    changes = {
        # What trades off against another parameter is held by the prior alone.
        name: Change(
            value, nominal, [value - width, value + width] if variance < 0.1**2 else None, "", "controls"
        )
        for (name, nominal), value, width, variance in zip(
            system.parameters.items(), values.tolist(), widths.tolist(), variances, strict=True
        )
    }
    return Finding.of(system, changes)
