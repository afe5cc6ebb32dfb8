"""Choosing the number of steps and the integrator from the motion."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..control.solve import fit_controls
from ..motions import Demonstration
from ..systems import System
from ..systems.integrators import INTEGRATORS, STEP_TOLERANCE, Grid, advance, fastest_rate, integrator_for
from ..systems.scaling import spreads
from .smoothing import Smoothed

STEP_COUNTS = (50, 75, 100, 150, 200, 300, 400, 600, 800, 1000)

TURN_PER_STEP = 0.15
"""In one step, the motion's dominant frequency may advance by this many radians."""

EULER_MARGIN = 3
"""Recordings obey Euler's steps if those fit so many times better."""


def smooth_points(system: System, curves: Sequence[Smoothed], grid: Grid) -> np.ndarray:
    """Return points z_k that follow the smoothed positions and nearly obey the dynamics."""
    size = system.state_size
    orders = range(size // system.position_count)

    def states(times: np.ndarray, more: int) -> np.ndarray:
        rows = zip(curves, times, strict=True)
        return np.array(
            [np.hstack([each.curve(clock, order + more) for order in orders]) for each, clock in rows]
        )

    middles = np.minimum(grid.times + grid.step / 2, grid.durations[:, None])
    controls = fit_controls(system, states(middles, 0), states(middles, 1), middles)
    return np.concatenate(
        [np.clip(states(grid.times, 0), system.lower[:size], system.upper[:size]), controls], -1
    )


def obey_euler(system: System, demonstrations: Sequence[Demonstration]) -> bool:
    """Tell whether recordings of whole states and controls took Euler's steps, and not the true dynamics'."""
    lengths, size = {len(each.time) for each in demonstrations}, system.state_size
    parts = [[each.positions, each.velocities, each.controls] for each in demonstrations]
    rows = [np.hstack([part for part in own if part is not None]) for own in parts]
    if (
        len(lengths) > 1
        or max(lengths) > STEP_COUNTS[-1] + 1
        or {own.shape[1] for own in rows} != {len(system.names)}
    ):
        return False
    points, times = np.array(rows[:3]), np.array([each.time - each.time[0] for each in demonstrations[:3]])
    scales = spreads(system, system.names, points)[:size]

    def misfit(name: str) -> float:
        with np.errstate(all="ignore"):
            reached = advance(system, INTEGRATORS[name], points[:, :-1], times[:, :-1], np.diff(times))
        return float(np.std((reached - points[:, 1:, :size]) / scales))

    return misfit("euler") < misfit("rk4") / EULER_MARGIN > STEP_TOLERANCE / 100


def candidate_grids(
    system: System,
    demonstrations: Sequence[Demonstration],
    curves: Sequence[Smoothed],
    steps: int | None,
    integrator: str | None,
) -> Iterator[Grid]:
    """Yield grids that resolve the motion, from coarse to fine.

    Recordings that share an even clock of a modest length are tried on it first, as their controls were
    held on it.
    """
    durations = np.array([each.duration for each in demonstrations])
    clocks = np.linspace(0, durations, 400).T
    # The ratio of mean sizes, not of mean squares, which one sharp start would decide.
    speed, change = (
        np.array(
            [
                np.linalg.norm(each.curve(clock, order), axis=1).sum()
                for each, clock in zip(curves, clocks, strict=True)
            ]
        )
        for order in (1, 2)
    )
    needed = change @ durations / max(speed.sum(), 1e-300) / TURN_PER_STEP
    needed = min(needed, np.median([len(each.time) for each in demonstrations]))  # the samples show no more
    counts = [count for count in STEP_COUNTS if count >= min(needed, STEP_COUNTS[-1])]
    own = len(demonstrations[0].time) - 1
    even = all(
        len(each.time) == own + 1 and np.ptp(np.diff(each.time)) < 0.01 * each.duration / own
        for each in demonstrations
    )
    held = all(each.controls is not None for each in demonstrations)
    fewest = 2 if integrator == "euler" else 20 if held else needed
    if even and fewest <= own <= (STEP_COUNTS[-1] if integrator == "euler" else max(200, needed)):
        counts = [own] + [count for count in counts if count > own]
    rate = (
        0.0
        if integrator
        else fastest_rate(system, smooth_points(system, curves, Grid(durations, 10)), durations)
    )
    for count in counts if steps is None else [steps]:
        yield Grid(durations, count, integrator or integrator_for(rate, count))
