"""Obstacles and goals that are sets: what `learn` refuses, what it makes of the ends, and what it says."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import casadi as ca
import numpy as np

from ..demonstrations.task import Task
from ..errors import InputError, SolveError
from ..estimators.fit import Fit
from ..systems import Robot, System
from ..systems.batched import Batched
from ..systems.goal_sets import Planes, distances
from .measuring import Estimate, hand_poses
from .paths import PathFit
from .screening import ROUGHLY
from .search import Search
from .trials import Trial, noise_of

MISS = 0.03
"""Metres by which a demonstration may miss the set, beyond its noise at a lever of 1 m."""

UNEXPLAINED = "No cost explains where on the goal's set the demonstrations end, so that played no part."

FIT_CONTACTS = ("triangle", "bilevel")
"""The methods that refine their weights on the imitation error, and so under contact forces."""


def ending_on(system: System, planes: Planes, *, free_end: bool) -> System:
    if not planes:
        return system
    if not isinstance(system, Robot) or free_end:
        raise InputError("A goal plane or line needs a robot, and goes without --free-end. Leave one out.")
    return system.replace(goal_planes=planes)


def refuse_misses(task: Task) -> None:
    if isinstance(robot := task.system, Robot) and robot.goal_planes:
        q = ca.SX.sym("q", robot.position_count)
        gaps = np.linalg.norm(
            Batched([q], [distances(robot, robot.goal_planes, q)])(task.positions[:, -1])[0], axis=1
        )
        if gaps.max() > MISS + 3 * np.sqrt(noise_of(task)):
            raise InputError(
                f"{task.demonstrations[gaps.argmax()].source} ends with the hand ({robot.hand}) "
                f"{gaps.max():.2g} m from the goal's plane or line. Check --hand, the point and direction, "
                "which are in the URDF's root frame."
            )


def choose_by_the_ends(held: Search) -> tuple[Search, Fit | PathFit]:
    """Search again with the ends free along the goal's set, so that they too speak for a cost.

    They are left out if no cost explains them and one that is as simple explains the motions between them.
    The demonstrator then chose them for other reasons, or the recordings were cut short.
    """
    task = held.blocks.task
    if not task.held_ends or not (task := replace(task, held_ends=False)).contacts.goal:
        return held, held.choose()
    free = Search(replace(held.blocks, task=task), held.estimator)
    between, ends = _quickly(held), _quickly(free)
    if between and between.settles(ROUGHLY) and not (ends and ends.settles(ROUGHLY)):
        # Richer families would only absorb the ends, and their true fits are dear.
        only = replace(free.blocks, named=between.family, efforts=(between.family.effort,), paths=False)
        free = Search(only, held.estimator)
    try:
        chosen = free.choose()
    except SolveError:
        return held, held.choose()
    if not _trial(chosen).settles() and (not between or between.explains(ROUGHLY)):
        with suppress(SolveError):
            if (own := _trial(other := held.choose())).settles() and own.size <= _trial(chosen).size + 1:
                return held, other
    return free, chosen


def _quickly(search: Search) -> Trial | None:
    """Return the choice of the quick fits, if there are any."""
    return search.screening.trials[search.screened[0]] if search.screened and search.screening else None


def _trial(chosen: Fit | PathFit) -> Trial:
    return Trial.of(chosen) if isinstance(chosen, Fit) else chosen.trial


def with_constraints_told(task: Task, estimate: Estimate, method: str) -> Estimate:
    """Add notes, and as `end_error` how many metres from the demonstrated places the cost chooses to end."""
    evidence, contacts, notes, own = estimate.evidence, task.contacts, [], {}
    if contacts.touching:
        fitted = method in FIT_CONTACTS and evidence.family != "path"
        notes.append(
            f"{contacts.touching} of {len(task.demonstrations)} demonstrations touch an obstacle, "
            "or come near a limit of acceleration or jerk. "
            + (
                "The cost is what remains without that push."
                if fitted
                else "This cost has their detours in it."
            )
        )
    if task.respected:
        notes.append("`imitate` keeps to the obstacles and limits that were given here.")
    if getattr(task.system, "goal_planes", ()):
        ends = [each.states[-1, : task.system.position_count] for each in estimate.mimics]
        hands = hand_poses(cast(Robot, task.system), np.array([ends, task.positions[:, -1]]))[1]
        own["end_error"] = float(np.sqrt(np.mean(np.sum((hands[0] - hands[1]) ** 2, -1))))
        notes.append(
            f"The cost chooses where on the goal's set to end, {1e3 * own['end_error']:.2g} mm RMS "
            "from where the demonstrations put the hand. The errors above include that choice."
        )
    return estimate.with_evidence(replace(evidence, notes=evidence.notes + notes, own=evidence.own | own))
