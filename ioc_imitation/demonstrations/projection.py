"""Projection: the nearest motions that obey the dynamics and the limits, with both ends free."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..control.problem import Problem
from ..control.solve import follow
from ..control.tracking import Samples, Tracking
from ..errors import InputError, SolveError
from ..motions import Demonstration, Motion
from ..systems import System
from ..systems.integrators import STEP_TOLERANCE, Grid
from ..systems.scaling import kinds, pooled, spreads
from ..systems.taylor import Expansion
from .discretisation import candidate_grids, smooth_points
from .smoothing import Smoothed, smooth

# The error first expected of each kind of record, as a share of its spread: positions are trusted most.
POSITION_ERROR, VELOCITY_ERROR, CONTROL_ERROR = 3e-4, 1e-2, 3e-2

SMOOTH_CONTROL_ERROR = 0.1
"""How far controls are expected to lie from those of the smoothed positions. Without this pull, positions
alone would leave them free to alternate from step to step."""

MAX_COORDINATES = 96
MAX_BYTES = 16e9


@dataclass(frozen=True, eq=False)
class Projection:
    """Demonstrations on the dynamics, beside the raw samples that they came from.

    Attributes:
        noise: the scaled variance of the white noise in each coordinate of `samples`, shape (D, n_z).
    """

    expansion: Expansion
    samples: Samples
    noise: np.ndarray

    def __getitem__(self, motions: list[int]) -> "Projection":
        at = self.expansion
        return Projection(
            Expansion(at.system, at.grid[motions], at.points[motions], at.scales),
            self.samples[motions],
            self.noise[motions],
        )

    @cached_property
    def motions(self) -> tuple[Motion, ...]:
        return tuple(self.expansion.motion(index) for index in range(len(self.noise)))

    @cached_property
    def mean_squares(self) -> np.ndarray:
        return self.samples.mean_squares(self.expansion)

    @property
    def least_error(self) -> float:
        """The RMS error of position that no optimal motion is expected to beat: the model's, or the noise."""
        squares = [np.mean(self.position_errors(each) ** 2) for each in (self.mean_squares, self.noise)]
        return float(np.sqrt(max(squares)))

    def position_errors(self, mean_squares: np.ndarray) -> np.ndarray:
        """Turn scaled mean squares into each demonstration's RMS error of position, in its units."""
        count = self.expansion.system.position_count
        return np.sqrt(np.mean((mean_squares * self.expansion.scales**2)[:, :count], 1))


def project(
    system: System,
    demonstrations: Sequence[Demonstration],
    steps: int | None = None,
    integrator: str | None = None,
    curves: Sequence[Smoothed] = (),
) -> Projection:
    """Project demonstrations, whose columns are the system's, onto one grid.

    By default it is the coarsest that resolves the motion and whose steps agree with a finer simulation.
    `curves` are the smoothed positions, if they are at hand.
    """
    if len(system.names) > MAX_COORDINATES:
        raise InputError(
            f"{system.name} has {len(system.names)} states and controls; the limit is "
            f"{MAX_COORDINATES}. Lock joints."
        )
    curves = curves or [smooth(each.time - each.time[0], each.positions) for each in demonstrations]
    noise = np.array(
        [_noise(system, each, curve) for each, curve in zip(demonstrations, curves, strict=True)]
    )
    grids, enough = list(candidate_grids(system, demonstrations, curves, steps, integrator)), 0.0
    for grid in grids:
        if grid.steps < enough and grid is not grids[-1]:
            continue
        check_memory(system, grid)
        projection = _project_onto(system, demonstrations, smooth_points(system, curves, grid), grid, noise)
        if projection is None:
            enough = 2 * grid.steps
            continue
        if grid.integrator == "euler" or grid is grids[-1]:
            return projection
        # Where Coulomb friction turns, single steps are off at any length, and that hardly moves the motion.
        errors = projection.expansion.lasting_errors
        error = np.nan_to_num(np.quantile(errors, 0.98 if system.sticks else 1), nan=1.0) / STEP_TOLERANCE
        if error < 1:
            return projection
        enough = grid.steps * error ** (1 / 5)  # a step's error falls as h^5
    raise SolveError(
        f"No motion of {system.name} was found near the recordings. Check the robot, its driven joints and "
        "the units with `inspect`, or use more --steps."
    )


def check_memory(system: System, grid: Grid, weights: int = 0) -> None:
    """Refuse a fit that would need more than `MAX_BYTES`, or than this machine has."""
    size = len(system.names)
    needed = 8 * grid.times.size * size * ((20 if system.is_linear else 100) * size + 8 * weights)
    most = min(MAX_BYTES, 0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    if needed > most:
        raise InputError(
            f"{len(grid.durations)} demonstrations of {grid.steps} steps are too many for a system of this "
            f"size: they need about {needed / 1e9:.0f} GB, and the limit is {most / 1e9:.0f}. Use fewer "
            "demonstrations, or fewer --steps."
        )


def _noise(system: System, demonstration: Demonstration, curve: Smoothed) -> np.ndarray:
    """Return the standard deviation of the white noise on each recorded coordinate."""
    noise, count = np.zeros(len(system.names)), system.position_count
    noise[:count] = curve.noise
    if demonstration.velocities is not None:
        noise[count : 2 * count] = smooth(demonstration.time, demonstration.velocities).noise
    if demonstration.controls is not None:
        noise[system.state_size :] = smooth(demonstration.time, demonstration.controls).noise
    return noise


def _smoothed_over_steps(controls: np.ndarray) -> np.ndarray:
    """Smooth (D, N, n_u) too: two derivatives bring back the noise that was left in the positions."""
    clock, columns = np.arange(float(controls.shape[1])), controls.swapaxes(0, 1)
    return smooth(clock, columns.reshape(len(clock), -1)).curve(clock).reshape(columns.shape).swapaxes(0, 1)


def _forgotten(system: System, starts: np.ndarray, grid: Grid) -> np.ndarray:
    """Tell which first velocities friction wipes out before any position shows them; shape (D, n_z)."""
    found, count = np.zeros(starts.shape, bool), system.position_count
    if system.sticks:
        rest = np.pad(starts[:, :count], ((0, 0), (0, len(system.names) - count)))
        decays = -system.linearize(rest, grid.times[:, 0])[1].diagonal(0, 1, 2)
        found[:, : system.state_size] = decays * grid.step > 3
    return found


def _project_onto(
    system: System, demonstrations: Sequence[Demonstration], points: np.ndarray, grid: Grid, noise: np.ndarray
) -> Projection | None:
    """Track the samples a few times over, trusting each kind of record as far as it could be followed."""
    size, count = system.state_size, system.position_count
    scales = spreads(system, system.names, points)
    samples = Samples.of(system, demonstrations, grid, scales)
    noise = (noise / scales) ** 2
    noise[:, size:] *= np.minimum(
        1, grid.steps / np.maximum(samples.counts[:, size:], 1)
    )  # a step averages them
    groups, recorded = kinds(system, system.names), samples.counts > 0
    first = (
        np.repeat([POSITION_ERROR, VELOCITY_ERROR, CONTROL_ERROR], [count, size - count, system.control_size])
        ** 2
    )
    least = np.maximum(pooled(noise, groups, recorded), first / 1e4)
    variances, best = np.maximum(least, first), None
    smooth_controls = _smoothed_over_steps(points[:, :-1, size:] / scales[size:])
    leaning = np.where(recorded[:, size:], 1.0, SMOOTH_CONTROL_ERROR**-2)  # recorded controls need no help
    forgotten = _forgotten(system, points[:, 0], grid) & ~recorded
    for _ in range(3):
        tracking = Tracking(samples, np.minimum(samples.counts, 4 * grid.steps) / grid.steps / variances)
        problem = Problem.between(system, grid, tracking.leaning(smooth_controls, leaning), scales)
        problem.lower[:, 0][forgotten] = problem.upper[:, 0][forgotten] = points[:, 0][forgotten]
        solution = follow(problem, points if best is None else best.expansion, best, STEP_TOLERANCE / 10)
        if not solution.solved.all():
            if best is not None:
                break
            variances = 1e3 * variances
            continue
        best, found = (
            solution,
            np.maximum(least, pooled(samples.mean_squares(solution.expansion), groups, recorded)),
        )
        if (np.abs(np.log10(found / variances))[recorded.any(0)] < 1).all():
            break
        variances = found
    if best is None:
        return None
    best.expansion.grid = replace(grid, goals=best.points[:, -1, :count])
    return Projection(best.expansion, samples, noise)
