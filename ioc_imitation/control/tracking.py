"""The distance between motions and raw samples, as an objective of optimal control.

Inside step k a motion is the cubic sum_p C_p s^p of the integrator. However many samples fall there,
their squared error is (C - fit)' gram (C - fit) plus a constant, so long recordings cost nothing extra.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..motions import Demonstration
from ..systems import System
from ..systems.integrators import Grid
from ..systems.taylor import Expansion


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples of D demonstrations, condensed onto a grid, in scaled coordinates.

    Attributes:
        gram: the mean of s^p s^q over a demonstration's samples, by step; shape (D, N, 4, 4).
        fit: the cubic that fits each step's samples best, shape (D, N, 4, n_x).
        remainder: the mean square that those cubics leave, shape (D, n_x).
        controls: the mean over each step of the recorded controls, shape (D, N, n_u).
        counts: the number of samples of each coordinate of z, zero if unrecorded; shape (D, n_z).
    """

    gram: np.ndarray
    fit: np.ndarray
    remainder: np.ndarray
    controls: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls, system: System, demonstrations: Sequence[Demonstration], grid: Grid, scales: np.ndarray
    ) -> "Samples":
        parts = [_condense(system, each, grid.steps, scales) for each in demonstrations]
        return cls(*map(np.array, zip(*parts, strict=True)))

    def __getitem__(self, motions: list[int]) -> "Samples":
        return Samples(*(getattr(self, each.name)[motions] for each in fields(self)))

    def gaps(self, expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
        """Return C - fit, and the controls less the recorded ones."""
        size = expansion.system.state_size
        cubics = expansion.cubics / expansion.scales[:size]
        return cubics - self.fit, expansion.points[:, :-1, size:] / expansion.scales[size:] - self.controls

    def mean_squares(self, expansion: Expansion) -> np.ndarray:
        """Return the scaled mean square error of each coordinate, zero if unrecorded; shape (D, n_z)."""
        states, controls = self.gaps(expansion)
        on_states = np.maximum((states * (self.gram @ states)).sum((1, 2)), 0) + self.remainder
        return np.concatenate([on_states, np.mean(controls**2, 1)], 1) * (self.counts > 0)


def _condense(
    system: System, demonstration: Demonstration, steps: int, scales: np.ndarray
) -> tuple[np.ndarray, ...]:
    size, time = system.state_size, demonstration.time - demonstration.time[0]
    states = np.hstack(
        [part for part in (demonstration.positions, demonstration.velocities) if part is not None]
    )
    counts = np.zeros(len(scales))
    counts[: states.shape[1]] = len(time)
    states = np.pad(states, ((0, 0), (0, size - states.shape[1]))) / scales[:size]
    place = time / time[-1] * steps
    step = np.minimum((place + 1e-6).astype(int), steps - 1)
    powers = np.vander(place - step, 4, increasing=True)
    edges = np.searchsorted(step, np.arange(steps + 1))
    gram, moments = np.zeros((steps, 4, 4)), np.zeros((steps, 4, size))
    for index in np.unique(step):
        own = slice(edges[index], edges[index + 1])
        gram[index], moments[index] = powers[own].T @ powers[own], powers[own].T @ states[own]
    fit = np.linalg.pinv(gram, rtol=1e-12, hermitian=True) @ moments
    remainder = np.mean((states - sum(powers[:, [power]] * fit[step, power] for power in range(4))) ** 2, 0)
    controls = np.zeros((steps, system.control_size))
    if demonstration.controls is not None:
        counts[size:] = len(time) - 1
        impulses = np.cumsum(np.diff(place)[:, None] * demonstration.controls[:-1], 0)
        at_nodes = [np.interp(np.arange(steps + 1), place, np.append(0, column)) for column in impulses.T]
        controls = np.diff(at_nodes).T / scales[size:]
    return gram / len(time), fit, remainder, controls, counts


@dataclass(frozen=True, eq=False)
class Tracking:
    """sum_i precisions_i mean_square_i / 2, for precisions (D, n_z), and its Gauss-Newton Hessian."""

    samples: Samples
    precisions: np.ndarray
    is_quadratic = True

    def __getitem__(self, motions: list[int]) -> "Tracking":
        return Tracking(self.samples[motions], self.precisions[motions])

    def leaning(self, controls: np.ndarray, precision: float | np.ndarray) -> "Tracking":
        """Also pull towards these scaled controls, which settles what the samples leave open."""
        size = self.samples.fit.shape[-1]
        precisions, counts = self.precisions.copy(), self.samples.counts.copy()
        precisions[:, size:] += precision
        counts[:, size:] += 1
        share = (precision / precisions[:, size:])[:, None]
        blended = share * controls + (1 - share) * self.samples.controls
        return Tracking(replace(self.samples, controls=blended, counts=counts), precisions)

    def value(self, expansion: Expansion) -> np.ndarray:
        return np.vecdot(self.precisions, self.samples.mean_squares(expansion)) / 2

    def _tangents(self, expansion: Expansion) -> np.ndarray:
        """Return dC/dd, shape (D, N, 4, n_x, n_z), for the distinct steps."""
        rises = expansion.state_tangents(expansion.grid.tableau.dense)[:, expansion.distinct]
        first = np.broadcast_to(np.eye(*rises.shape[-2:]), rises[:, :, :1].shape)
        return np.concatenate([first, rises], 2)

    def gradient(self, expansion: Expansion) -> np.ndarray:
        size, (states, controls) = expansion.system.state_size, self.samples.gaps(expansion)
        result = np.zeros(expansion.points.shape)
        weighted = self.samples.gram @ states * self.precisions[:, None, None, :size]
        result[:, :-1] = expansion.state_gradient(expansion.grid.tableau.dense, weighted[:, :, 1:])
        result[:, :-1, :size] += weighted[:, :, 0]
        result[:, :-1, size:] += controls * self.precisions[:, None, size:] / expansion.grid.steps
        return result

    def hessian(self, expansion: Expansion, costates: np.ndarray | None) -> np.ndarray:
        size, tangents = expansion.system.state_size, self._tangents(expansion)
        (*leading, _, _), width = self.samples.gram.shape, tangents.shape[-1]
        mixed = (self.samples.gram @ tangents.reshape(*tangents.shape[:3], -1)).reshape(*leading, -1, width)
        weighted = (tangents * self.precisions[:, None, None, :size, None]).reshape(
            *tangents.shape[:2], -1, width
        )
        result = np.zeros((*expansion.points.shape, width))
        result[:, :-1] = weighted.mT @ mixed
        np.einsum("dkii->dki", result)[:, :-1, size:] += (
            self.precisions[:, None, size:] / expansion.grid.steps
        )
        return result
