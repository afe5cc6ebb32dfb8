"""Choosing the effort and the family: the simplest that explains the motion once it is re-solved."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..costs.families import Family
from ..errors import InputError, SolveError
from ..systems import Robot
from ..systems.scaling import kinds, pooled
from .fitting import Fit, fit
from .ladder import (
    CONSTANT_FAMILY,
    EFFORT_FAMILY,
    KNOTS,
    VARYING_EFFORT_FAMILY,
    ladder,
    of_curve,
    shapes,
    splines,
)
from .task import Task

NEAR_ENOUGH, CURVE_NEAR_ENOUGH = 3e-3, 3e-4
"""A smooth error below this share of the spread is put down to the time steps, not to the cost. A free
reference is there only to follow the motion, so its positions are held to the smaller one."""

LEAST_GAIN = 0.85
"""A richer family must also shrink the RMS error to this share."""

CLOSE = 0.01
"""A cost about a goal or a line that comes within this share of the spread gives way only to one that halves
its error, and never to a free reference."""

SMALL = 4
"""With up to this many positions a fit is so quick that every family is tried, however unlikely."""

PLAUSIBLE = 0.25
"""Other shapes about a constant goal are tried if the plain one comes within this share of the spread."""

IDLE = 0.1
"""A constant cost is also tried without its terms of position if their weights are below this share of the
largest."""

WORTH_A_PROCESS = 3.0
"""Families are fitted side by side once one has taken this many seconds."""

EFFORTS = ("torque", "net-torque", "acceleration")


def _criterion(found: Fit, misfits: np.ndarray, columns: slice, unknowns: int) -> float:
    projection = found.task.projection
    counts = np.minimum(projection.samples.counts, projection.expansion.grid.steps + 1)[:, columns]
    return float(np.sum(counts * np.log(misfits)) + unknowns * np.log(counts.sum()))


def score(found: Fit) -> float:
    """Return the Bayesian information criterion of the re-solved error, over each kind of record."""
    system, recorded = found.task.system, found.task.projection.samples.counts > 0
    misfits = pooled(found.refined.mean_squares, kinds(system, system.names), recorded)
    return _criterion(found, misfits + (CURVE_NEAR_ENOUGH / 2) ** 2, slice(None), found.features.size)


def position_score(found: Fit) -> float:
    """Return the criterion on positions alone, counting the fitted ends: it compares across systems."""
    system, scales = found.task.system, found.task.projection.expansion.scales
    unknowns = found.features.size + len(found.task.demonstrations) * system.state_size * (
        2 - found.task.free_end
    )
    return _criterion(
        found,
        np.array(found.error**2 + (CURVE_NEAR_ENOUGH * scales[0]) ** 2),
        slice(system.position_count),
        unknowns,
    )


def explains(found: Fit) -> bool:
    """Tell whether the motion is imitated about as well as any motion of the model could follow it."""
    projection, system = found.task.projection, found.task.system
    tests = [(slice(system.position_count), NEAR_ENOUGH)]
    if found.family.follows_a_curve:
        tests = [
            (slice(system.position_count), CURVE_NEAR_ENOUGH),
            (slice(system.state_size, None), NEAR_ENOUGH),
        ]
    for part, slack in tests:
        misfit, best, noise = (
            each[:, part].mean()
            for each in (found.refined.mean_squares, projection.mean_squares, projection.noise)
        )
        chance = 2 / np.sqrt(1 + projection.samples.counts[:, part].sum())
        if misfit > max(1.15 * best, noise * (1 + chance)) + slack**2:
            return False
    return True


def within(found: Fit | None, share: float) -> bool:
    """Tell whether a fit's error is below this share of the positions' spread."""
    return found is not None and found.error < share * found.task.projection.expansion.scales[0]


def _close(found: Fit | None) -> bool:
    return found is not None and not found.family.follows_a_curve and within(found, CLOSE)


def _has_little_to_gain(found: Fit) -> bool:
    """Tell whether the model, or demonstrations that differ, explain the error, and not the curve."""
    projection = found.task.projection
    least = np.sqrt(np.mean(projection.position_errors(projection.mean_squares) ** 2))
    return found.error < 1.3 * least or len(found.task.demonstrations) > 2


def better(found: Fit, best: Fit) -> bool:
    """Tell whether a later family earns its place: by the criterion, and on the error beyond the noise."""
    if _close(best):
        return found.error < best.error / 2
    if found.held_out_error and best.held_out_error and not explains(found):
        return found.held_out_error < 0.99 * best.held_out_error
    if found.task is not best.task:
        return found.error <= (LEAST_GAIN if found.features.size >= best.features.size else 1.0) * best.error
    excess, before = (
        np.maximum(each.refined.mean_squares - each.task.projection.noise, 0).mean() for each in (found, best)
    )
    earns = excess <= LEAST_GAIN**2 * before or found.features.size <= best.features.size or explains(found)
    return earns and score(found) < score(best)


def effort_of(task: Task, family: Family) -> str:
    """Name what a family's effort is on a task's system."""
    if not isinstance(task.system, Robot):
        return "control"
    return task.system.drive if task.system.drive != "effort" else EFFORTS[family.net_of_gravity]


def _attempt(task: Task, solver: str, family: Family) -> Fit | None:
    try:
        return fit(task, family, solver=solver)
    except SolveError:
        return None


@dataclass
class Search:
    """The best fit so far, and a record of each that was tried."""

    solver: str
    best: Fit | None = None
    tried: list[dict[str, object]] = field(default_factory=list)
    width: int = 1

    @property
    def done(self) -> bool:
        return self.best is not None and explains(self.best)

    def climb(self, task: Task, families: list[Family], *, patience: int = 2) -> Fit | None:
        """Fit families until one explains the motion or finer curves stop helping. Return their best."""
        waiting, stalls = [] if self.done else list(families), 0
        own: Fit | None = None
        for family, found in self._attempts(task, waiting):
            self._record(task, family, found)
            if found and (self.best is None or better(found, self.best)):
                self.best = found
            if found and (own is None or better(found, own)):
                own, stalls = found, 0
            elif family.coupled:
                waiting[:] = [each for each in waiting if not each.coupled]
            # A coarse curve may be no better than none, so only the finer ones count as stalls.
            elif found and own and family.reference.size > KNOTS[1 if own.held_out_error else 2]:
                stalls += 1 + (own.family.follows_a_curve and _has_little_to_gain(own))
            if self.done or stalls >= patience or (patience == 1 and not (found and found is self.best)):
                break
        return own

    def attempt(self, task: Task, family: Family) -> Fit | None:
        """Fit one family, and leave the choice to the caller."""
        found = _attempt(task, self.solver, family)
        self._record(task, family, found)
        return found

    def _record(self, task: Task, family: Family, found: Fit | None) -> None:
        effort = effort_of(task, family)
        label = family.name + f" ({effort})" * (effort not in ("control", "torque"))
        news = (
            "no cost of this family fits"
            if found is None
            else f"imitates to {found.error:.2g} {task.system.position_unit}".strip() + " RMS"
        )
        task.progress(f"  {label}: {news}")
        self.tried.append(
            {
                "family": label,
                "weights": found and found.features.size,
                "imitation_error": found and found.error,
                "held_out_error": found and found.held_out_error,
            }
        )

    def _attempts(self, task: Task, families: list[Family]) -> Iterator[tuple[Family, Fit | None]]:
        """Fit the families, which the caller may thin out as it goes. Workers change no result."""
        attempt = partial(_attempt, task, self.solver)
        ahead: dict[Family, Fit | None] = {}
        while families:
            if families[0] not in ahead:
                began, wave = (
                    time.perf_counter(),
                    families[: task.workers.width if task.workers.scheduler else self.width],
                )
                _ = task.projection  # made once, here
                results = task.workers.map(attempt, wave) if len(wave) > 1 else [attempt(wave[0])]
                ahead = {
                    family: each and replace(each, task=task)
                    for family, each in zip(wave, results, strict=True)
                }
                self.width = task.workers.width if time.perf_counter() - began > WORTH_A_PROCESS else 1
            family = families.pop(0)
            yield family, ahead[family]


def select(
    task: Task, family: str | None, effort: str | None, solver: str
) -> tuple[Fit, list[dict[str, object]]]:
    """Return the chosen fit and a record of all tried. The user may have named family or effort."""
    robot = task.system if isinstance(task.system, Robot) else None
    if effort is not None and (effort not in EFFORTS or robot is None):
        raise InputError(
            f"The effort cannot be {effort!r} here. For a robot, choose from: {', '.join(EFFORTS)}."
        )
    if effort is not None:
        task = task.driven_by("acceleration" if effort == "acceleration" else "effort")

    def dressed(families: list[Family]) -> list[Family]:
        return [replace(each, net_of_gravity=effort == "net-torque") for each in families]

    search = Search(solver)
    if (
        family is None
        and effort is None
        and robot
        and robot.drive == "effort"
        and robot.actuated == robot.joints
    ):
        _search_efforts(search, task)
    families = dressed(ladder(task, family))
    if family and families[0].follows_a_curve and effort_of(task, families[0]) == "acceleration":
        task = task.as_guided()
    if family is None and not search.tried:
        constant = search.climb(task, families[:1])
        if effort_of(task, families[0]) == "acceleration":
            _search_profiles(search, task, constant)
        _search_families(search, task, families[0], constant)
    elif family and len(families) > 1:
        search.climb(task, families)
    if family is None:
        _without_idle_goal(search)
    return search.best or fit(task, families[-1], solver=solver, insist=True), search.tried


def _search_profiles(search: Search, task: Task, constant: Fit | None) -> None:
    """Try a profile of speed that moves between different ends share, as a planner's or a person's do."""
    if len(task.demonstrations) > 1 and within(constant, PLAUSIBLE):
        search.climb(task, [VARYING_EFFORT_FAMILY])


def _without_idle_goal(search: Search) -> None:
    """Drop the terms of position from a constant cost that is as good without. Their goal means nothing."""
    found = search.best
    if found is None or found.family.name != CONSTANT_FAMILY.name:
        return
    system, features = found.task.system, found.features
    positions = system.state_names[: system.position_count]
    placed = np.array([not each.terminal and each.factors[0] in positions for each in features.members])
    sizes = np.abs(found.refined.weights)
    if sizes[placed[features.owners]].max() < IDLE * sizes.max():
        bare = search.attempt(found.task, replace(EFFORT_FAMILY, net_of_gravity=found.family.net_of_gravity))
        if bare and score(bare) < score(found):
            search.best = bare


def _search_families(search: Search, task: Task, like: Family, constant: Fit | None) -> None:
    """Try all that is richer than the constant family, with the effort of `like`."""
    count, chain = len(task.demonstrations), effort_of(task, like) == "acceleration"
    small = task.system.position_count <= SMALL

    def climb(task: Task, families: list[Family]) -> Fit | None:
        return search.climb(task, [replace(each, net_of_gravity=like.net_of_gravity) for each in families])

    quadratic = [each for each in ladder(task)[1:] if not each.follows_a_curve]
    if constant and (small or within(constant, PLAUSIBLE)):
        climb(task, quadratic)
        climb(task, shapes(task) if count > 1 else [])
    elif small or not chain:
        climb(task, quadratic[:1])
    if search.done or _close(search.best):
        return
    task = task.as_guided() if chain else task
    curve = climb(task, splines(task))
    if curve and count > 2 and (small or curve is search.best):
        # b(t) is the product of the weights and the reference, so varying weights need a finer curve.
        finer = next(
            (each for each in splines(task) if each.reference.size > curve.family.reference.size),
            curve.family,
        )
        climb(task, [of_curve(finer, "varying"), of_curve(curve.family, "coupled-spline")])


def _search_efforts(search: Search, task: Task) -> None:
    """Try torque, then acceleration: people who guide a robot by hand do not minimise its torques."""
    like, small = CONSTANT_FAMILY, task.system.position_count <= SMALL
    # What fits none of a few demonstrations will not fit them all, and torque is the dear one to try.
    few = replace(task, demonstrations=task.demonstrations[:2])
    hopeless = not small and len(task.demonstrations) > 4 and _attempt(few, search.solver, like) is None
    torque = None if hopeless else search.climb(task, [like])
    if search.done:
        return
    chain = task.driven_by("acceleration")
    kinematic = search.climb(chain, [CONSTANT_FAMILY]) if len(task.demonstrations) > 1 or not torque else None
    _search_profiles(search, chain, kinematic)
    if (torque or small or within(kinematic, PLAUSIBLE)) and not search.done and task.feels_gravity:
        net = search.climb(task, [replace(like, net_of_gravity=True)])
        if net and (torque is None or better(net, torque)):
            torque, like = net, net.family
    if small or (torque and (kinematic is None or torque.error < kinematic.error)):
        _search_families(search, task, CONSTANT_FAMILY if small else like, torque)
        if small and like.net_of_gravity and not search.done:
            _search_families(search, task, like, torque)
        torque = None
    # With three demonstrations a free reference cannot come close by itself, so the effort is the right one.
    if search.done or _close(search.best) or (len(task.demonstrations) > 2 and within(search.best, CLOSE)):
        return
    _search_families(search, chain, CONSTANT_FAMILY, kinematic)
    if torque and search.best and not _close(search.best):
        finer = [each for each in splines(task) if each.reference.size >= search.best.family.reference.size]
        search.climb(task, [replace(each, net_of_gravity=like.net_of_gravity) for each in finer], patience=1)
