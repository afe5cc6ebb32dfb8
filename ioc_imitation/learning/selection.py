"""Choosing the effort and the family: the simplest that explains the motion once it is re-solved."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..costs.families import Family
from ..errors import InputError, SolveError
from ..systems import Robot
from .fitting import Fit, fit
from .judging import CLOSE, better, explains, has_little_to_gain, is_close, promises, score, within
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

SMALL = 4
"""With up to this many positions a fit is so quick that every family is tried, however unlikely."""

LARGE = 8
"""With more positions than this, cross terms are too many to try unasked."""

REGULAR = 0.1
"""Of the spread; see `_is_regular`."""

PLAUSIBLE = 0.25
"""Other shapes about a constant goal are tried if the plain one comes within this share of the spread."""

NEARLY = 1.3
"""A fit within this factor of the best error is worth following up."""

IDLE = 0.1
"""A constant cost is also tried without its terms of position if their weights are below this share of the
largest."""

WORTH_A_PROCESS = 3.0
"""Families are fitted side by side once one has taken this many seconds."""

EFFORTS = ("torque", "net-torque", "acceleration")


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

    def climb(
        self, task: Task, families: list[Family], *, last: Callable[[Fit | None], bool] = lambda _: False
    ) -> Fit | None:
        """Fit families until one explains the motion or is the `last`, or finer curves stop helping.

        Return their best.
        """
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
                stalls += 1 + (own.family.follows_a_curve and has_little_to_gain(own))
            if own and own.family.follows_a_curve and family.name.startswith("spline"):
                while waiting and not promises(own, waiting[0].reference):
                    waiting.pop(0)
            if self.done or stalls >= 2 or last(found):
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
        if search.best:
            return _without_idle_goal(search, search.best), search.tried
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
    found = search.best or fit(task, families[-1], solver=solver, insist=True)
    return found if family else _without_idle_goal(search, found), search.tried


def _search_profiles(search: Search, task: Task, constant: Fit | None) -> None:
    """Try a profile of speed that moves between different ends share, as a planner's or a person's do."""
    if len(task.demonstrations) > 1 and within(constant, PLAUSIBLE):
        search.climb(task, [VARYING_EFFORT_FAMILY])


def _without_idle_goal(search: Search, found: Fit) -> Fit:
    """Drop the terms of position from a constant cost that is as good without. Their goal means nothing."""
    if found.family.name != CONSTANT_FAMILY.name:
        return found
    system, features = found.task.system, found.features
    positions = system.state_names[: system.position_count]
    placed = np.array([not each.terminal and each.factors[0] in positions for each in features.members])
    sizes = np.abs(found.refined.weights)
    if sizes[placed[features.owners]].max() < IDLE * sizes.max():
        bare = search.attempt(found.task, replace(EFFORT_FAMILY, net_of_gravity=found.family.net_of_gravity))
        if bare and score(bare) < score(found):
            return bare
    return found


def _search_families(search: Search, task: Task, like: Family, constant: Fit | None) -> None:
    """Try all that is richer than the constant family, with the effort of `like`."""
    if search.done:
        return
    count, chain = len(task.demonstrations), effort_of(task, like) == "acceleration"
    small = task.system.position_count <= SMALL

    def goal_moves(found: Fit | None) -> bool:
        """Then no other shape about a fixed goal is worth a fit."""
        return bool(found and constant and found.family.name == "line" and found.error < constant.error / 3)

    def climb(task: Task, families: list[Family]) -> Fit | None:
        dressed = [replace(each, net_of_gravity=like.net_of_gravity) for each in families]
        return search.climb(task, dressed, last=goal_moves)

    large = task.system.position_count > LARGE
    quadratic = [
        each for each in ladder(task)[1:] if not each.follows_a_curve and not (large and each.coupled)
    ]
    driven = task.system.control_size >= task.system.position_count
    tried = quadratic[:1] if small or not chain else []
    if (small and (constant or driven)) or within(constant, PLAUSIBLE):
        richer = quadratic[1:] + (shapes(task) if count > 1 else [])
        tried = quadratic[:1] + sorted(richer, key=lambda family: family.size(task.system))
    climb(task, tried)
    if search.done or is_close(search.best):
        return
    task = task.as_guided() if chain else task
    curve = climb(task, splines(task))
    if (
        curve
        and count > 2
        and (small or _is_regular(curve) or (search.best and curve.error < NEARLY * search.best.error))
    ):
        # b(t) is the product of the weights and the reference, so varying weights need a finer curve.
        finer = next(
            (each for each in splines(task) if each.reference.size > curve.family.reference.size),
            curve.family,
        )
        climb(task, [of_curve(finer, "varying"), *[of_curve(curve.family, "coupled-spline")] * (not large)])


def _is_regular(found: Fit | None) -> bool:
    """Tell whether several motions follow one simple cost so nearly that an optimiser may have made them.

    Then the effort matters for new motions, and the constant family does not show which it is: on an arm,
    accelerations absorb much of what a cost on torques lacks.
    """
    if found is None or found.task.system.position_count > LARGE:
        return False
    return len(found.task.demonstrations) > 2 and within(found, REGULAR)


def _search_constants(search: Search, task: Task) -> tuple[Fit | None, Fit | None]:
    """Fit constant weights on each effort. Return the better fit on torques, and that on accelerations.

    Where torque is dear to fit, a glimpse at two demonstrations says whether it is worth fitting to all.
    """
    count, small = len(task.demonstrations), task.system.position_count <= SMALL
    dear = not small and (count > 4 or task.system.position_count > LARGE)
    few = replace(task, demonstrations=task.demonstrations[:2], rough=True) if dear else task

    def rivals_the_best(glimpse: Fit | None) -> bool:
        return glimpse is not None and (search.best is None or glimpse.error < NEARLY * search.best.error)

    glimpse = _attempt(few, search.solver, CONSTANT_FAMILY) if dear else None
    at_once = not dear or within(glimpse, 5 * CLOSE)
    torque = search.climb(task, [CONSTANT_FAMILY]) if at_once else None
    if search.done:
        return torque, None
    chain = task.driven_by("acceleration")
    kinematic = search.climb(chain, [CONSTANT_FAMILY]) if count > 1 or not torque else None
    _search_profiles(search, chain, kinematic)
    if not at_once and (rivals_the_best(glimpse) or (glimpse and _is_regular(kinematic))):
        torque = search.climb(task, [CONSTANT_FAMILY])
    if (torque or small or within(kinematic, PLAUSIBLE)) and not search.done and few.feels_gravity:
        weightless = replace(CONSTANT_FAMILY, net_of_gravity=True)
        if not dear or rivals_the_best(_attempt(few, search.solver, weightless)):
            net = search.climb(task, [weightless])
            torque = net if net and (torque is None or better(net, torque)) else torque
    return torque, kinematic


def _search_efforts(search: Search, task: Task) -> None:
    """Try torque, then acceleration: people who guide a robot by hand do not minimise its torques."""
    torque, kinematic = _search_constants(search, task)
    if search.done:
        return
    like = torque.family if torque else CONSTANT_FAMILY
    thorough = task.system.position_count <= SMALL or _is_regular(kinematic)
    first = thorough or (torque is not None and (kinematic is None or torque.error < kinematic.error))

    def search_torques(both: bool) -> None:
        _search_families(search, task, CONSTANT_FAMILY if both else like, torque)
        if both and like.net_of_gravity and not (search.done or within(search.best, CLOSE / 10)):
            _search_families(search, task, like, torque)

    if first:
        search_torques(thorough or _is_regular(torque))
    # With three demonstrations a free reference cannot come close by itself, so the effort is the right one.
    if search.done or is_close(search.best) or (len(task.demonstrations) > 2 and within(search.best, CLOSE)):
        return
    _search_families(search, task.driven_by("acceleration"), CONSTANT_FAMILY, kinematic)
    if first or search.best is None:
        return
    if _is_regular(search.best) and within(search.best, 2 * CLOSE):
        search_torques(True)
    elif torque and not is_close(search.best):
        finer = [each for each in splines(task) if each.reference.size >= search.best.family.reference.size]
        finer = [replace(each, net_of_gravity=like.net_of_gravity) for each in finer]
        search.climb(task, finer, last=lambda found: found is not search.best)
