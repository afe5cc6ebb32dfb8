"""Choosing the family: from simple to rich, keeping the simplest that explains the motion once re-solved."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..costs import Basis
from ..costs.families import Family
from ..errors import InputError, SolveError
from ..systems.scaling import kinds, pooled
from .fitting import Fit, fit
from .task import Task

LINE = Basis(1, 2)
KNOTS = (5, 7, 11, 19, 35, 67, 131)
"""Cubic splines of 2, 4, 8, ... pieces, so that each holds the one before."""

MOST_COEFFICIENTS = 500

NEAR_ENOUGH, CURVE_NEAR_ENOUGH, CURVE_CONTROLS_NEAR_ENOUGH = 3e-3, 3e-4, 3e-3
"""A smooth error below this share of the spread is put down to the time steps, not to the cost. A free
reference is there only to follow the motion, so it is held to more."""

LEAST_GAIN = 0.85
"""A richer family must also shrink the RMS error to this share."""

WORTH_A_PROCESS = 3.0
"""Families are fitted side by side if the first took this many seconds."""


def splines(task: Task) -> list[Family]:
    most = (
        min(task.projection.expansion.grid.steps, max(len(each.time) for each in task.demonstrations)) * 0.7
    )
    return [
        Family(f"spline:{size}", Basis(3, size))
        for size in KNOTS
        if size <= max(min(most, MOST_COEFFICIENTS / task.system.state_size), KNOTS[0])
    ]


def ladder(task: Task, name: str | None = None) -> list[Family]:
    """Return the families to try, in order: all that apply, or those of one name."""
    plain = [
        Family("constant"),
        Family("line", LINE),
        Family("coupled", coupled="states"),
        Family("coupled-effort", coupled="all"),
    ]
    kind, _, size = (name or "").partition(":")
    if name is None:
        return plain + splines(task)
    if kind == "spline" and (not size or (size.isdecimal() and 4 <= int(size) <= 200)):
        return [Family(name, Basis(3, int(size)))] if size else splines(task)
    if named := [family for family in plain if family.name == name]:
        return named
    names = ", ".join(family.name for family in plain)
    raise InputError(
        f"There is no family {name!r}. Choose from: {names}, spline, or spline:K with K from 4 to 200."
    )


def score(found: Fit) -> float:
    """Return the Bayesian information criterion of the re-solved error, with one noise level for each kind of record."""
    projection, system = found.task.projection, found.task.system
    counts = np.minimum(projection.samples.counts, projection.expansion.grid.steps + 1)
    misfit = pooled(found.refined.mean_squares, kinds(system, system.names), counts > 0)
    return float(
        np.sum(counts * np.log(misfit + (CURVE_NEAR_ENOUGH / 2) ** 2))
        + found.features.size * np.log(counts.sum())
    )


def explains(found: Fit) -> bool:
    """Tell whether the motion is imitated about as well as any motion of the model could follow it."""
    projection, system = found.task.projection, found.task.system
    tests = [(slice(system.position_count), NEAR_ENOUGH)]
    if found.family.follows_a_curve:
        tests = [
            (slice(system.position_count), CURVE_NEAR_ENOUGH),
            (slice(system.state_size, None), CURVE_CONTROLS_NEAR_ENOUGH),
        ]
    for part, slack in tests:
        misfit, best, noise = (
            each[:, part].mean()
            for each in (found.refined.mean_squares, projection.mean_squares, projection.noise)
        )
        if (
            misfit
            > max(1.15 * best, noise * (1 + 2 / np.sqrt(1 + projection.samples.counts[:, part].sum())))
            + slack**2
        ):
            return False
    return True


def better(found: Fit, best: Fit) -> bool:
    """Tell whether a later family earns its place: by the criterion, and on the error beyond the noise."""
    excess, before = (
        np.maximum(each.refined.mean_squares - each.task.projection.noise, 0).mean() for each in (found, best)
    )
    earns = excess <= LEAST_GAIN**2 * before or found.features.size <= best.features.size or explains(found)
    return earns and score(found) < score(best)


def _attempt(task: Task, solver: str, family: Family) -> Fit | SolveError:
    try:
        return fit(task, family, solver=solver)
    except SolveError as error:
        return error


def _attempts(task: Task, families: list[Family], solver: str) -> Iterator[tuple[Family, Fit | SolveError]]:
    """Fit the families, which the caller may thin out between results. Any number of workers yields the same."""
    attempt, width = partial(_attempt, task, solver), 1
    ahead: dict[Family, Fit | SolveError] = {}
    while families:
        if families[0] not in ahead:
            began, wave = time.perf_counter(), families[:width]
            ahead = dict(
                zip(wave, task.workers.map(attempt, wave) if width > 1 else map(attempt, wave), strict=True)
            )
            if task.workers.scheduler or time.perf_counter() - began > WORTH_A_PROCESS:
                width = task.workers.width
        family = families.pop(0)
        yield family, ahead[family]


def select(task: Task, families: Sequence[Family], solver: str) -> tuple[Fit, list[dict[str, object]]]:
    """Return the chosen family's fit, and a record of each that was tried."""
    if len(families) == 1:
        return fit(task, families[0], solver=solver, insist=True), []
    waiting, tried, stalls = list(families), [], 0
    best: Fit | None = None
    for family, found in _attempts(task, waiting, solver):
        if isinstance(found, SolveError):
            task.progress(f"  {family.name}: no cost of this family fits")
            tried.append({"family": family.name, "weights": None, "imitation_error": None})
            improved = False
        else:
            task.progress(f"  {family.name}: imitates to {found.error:.2g} {task.system.units[0]} RMS")
            tried.append(
                {"family": family.name, "weights": found.features.size, "imitation_error": found.error}
            )
            improved = best is None or better(found, best)
            best = found if improved else best
            if best is not None and explains(best):
                break
        if family.coupled and not improved:
            waiting[:] = [each for each in waiting if not each.coupled]
        # A coarse curve may be no better than none, so only the finer ones count as stalls.
        if improved:
            stalls = 0
        elif best is not None and isinstance(found, Fit) and family.reference.size > KNOTS[2]:
            stalls += 1 + (best.family.follows_a_curve and found.error < 1.1 * best.error)
        if stalls >= 2:
            break
    return best or fit(task, families[-1], solver=solver, insist=True), tried
