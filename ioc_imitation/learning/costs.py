"""From a search's choice to the `Estimate` that a user gets, for every method that fits features."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..costs import Cost
from ..costs.families import Family, product
from ..costs.path import Path
from ..demonstrations.alignment import by_arc_length
from ..demonstrations.task import Task
from ..errors import SolveError
from ..estimators.fit import Fit
from ..systems import Robot
from .determination import alternatives, determination, shares
from .evidence import Evidence, Tried
from .measuring import Estimate, measure
from .paths import PathFit, stands_for_a_path
from .screening import ROUGHLY
from .search import Search, label
from .trials import CLEARLY, FEWEST_FOLDS, Trial, noise_of
from .verdict import is_poor

DOUBT = 2.0
"""A hypothesis within this many standard errors of the chosen one may be the true one."""

NEAR_THE_GOAL = 0.25
"""A reference this near to the demonstrated goal, as a share of the longest move, moves with the goal."""


def estimate_of(search: Search, chosen: Fit | PathFit) -> Estimate:
    """Return the chosen cost, measured, with all the evidence that the search gathered.

    A fit may move its ends, and `imitate` may not. If only that put a cost ahead, the path is returned.
    """
    if isinstance(chosen, Fit) and search.path:
        with suppress(SolveError):
            estimate, trial = _measured(search, chosen), Trial.of(chosen)
            errors = np.square([each.imitation_error or 0.0 for each in estimate.evidence.records])
            achieved = replace(trial, fitted=errors, held_out=errors * trial.held_out / trial.fitted)
            # A cut's timing blurs any cost, so one that explains the motions with few weights is spared.
            plain = trial.size <= search.path.trial.size or len(errors) < FEWEST_FOLDS
            plain &= not (trial.task.are_repeats and stands_for_a_path(trial))
            poor = is_poor(estimate.cost, replace(estimate.evidence, expected_error=None))
            if (plain and trial.explains(ROUGHLY) and not poor) or search.beats_the_path(achieved):
                return estimate
        chosen = search.path
    return _measured(search, chosen)


def _measured(search: Search, chosen: Fit | PathFit) -> Estimate:
    if isinstance(chosen, PathFit):
        task, trial = chosen.task, chosen.trial
        ends = task.ends(task.projection.expansion.points, exact=False)
        estimate = measure(task, _between(chosen.cost(), ends[0]), chosen.shifts, ends=ends)
        weighed = [each.name for each in estimate.cost.features if len(each.factors) == 2]
        evidence = replace(estimate.evidence, undetermined=weighed)
        if _are_straight(task):  # then a straight move is the task, and the error is of timing alone
            evidence = replace(evidence, straight_error=None)
    else:
        task, trial = chosen.candidate.task, Trial.of(chosen)
        # A cost that explains the motion says best where it began. Any other might hide its misfit there.
        motions = chosen.refined.solution if trial.explains(ROUGHLY) else task.projection.expansion
        ends = task.ends(motions.points, exact=trial.explains())
        others = alternatives(chosen, trial) if chosen.refinable or trial.explains() else []
        count = task.system.position_count
        cut = np.array([each.rests for each in task.demonstrations])  # there a recording shows the position
        ends[cut, :count] = task.ends(task.projection.expansion.points)[cut, :count]
        cost = _between(_cost_of(chosen, trial, others, ends[:, 1, :count]), ends[0])
        estimate = measure(task, cost, chosen.shifts, chosen.refined.solution, ends)
        rivals = _rivals(search, trial)
        evidence = replace(
            estimate.evidence, minima=chosen.minima, alternatives=[label(each.family) for each in rivals]
        )
        cut_short = task.onset_doubts.any() and not task.held_ends
        if cut_short and trial.explains(ROUGHLY) and (evidence.expected_error or 0) > trial.error:
            evidence = _without_the_cuts(evidence, trial.error)
        evidence = determination(evidence, chosen, trial, rivals) if chosen.refinable else evidence
        if trial.family.criteria:
            fits = [fit for each in rivals if (fit := search.fits.get(each.family))]
            evidence = shares(evidence, chosen, list(search.blocks.entries), others, fits)
    effort = trial.family.effort if isinstance(task.system, Robot) else "control"
    evidence = replace(evidence, family=trial.family.name, effort=None if trial.family.criteria else effort)
    quick = [*[search.path.trial] * (search.path is not chosen)] if search.path else []
    quick += search.screening.trials.values() if search.screening else []
    tried = [_tried(each, each is trial) for each in (search.trials | {trial.family: trial}).values()]
    tried += [Tried(label(family)) for family in search.failed]
    return estimate.with_evidence(replace(evidence, tried=tried, screened=list(map(_tried, quick))))


def _without_the_cuts(evidence: Evidence, fitted: float) -> Evidence:
    """Return the errors to expect where a duration is given, not found by a cut.

    The fit moves the ends to make up for the cuts, and may hide some of its own error there too. So the
    truth lies between its error and that of `imitate`, and their geometric mean is taken.
    """
    assert evidence.expected_error
    share, hand = float(np.sqrt(fitted / evidence.expected_error)), evidence.hand
    return replace(
        evidence,
        expected_error=share * evidence.expected_error,
        errors_by_unit={unit: share * error for unit, error in evidence.errors_by_unit.items()},
        hand=hand and replace(hand, mm=share * hand.mm, degrees=share * hand.degrees),
    )


def refuse_failure(estimate: Estimate, *, named: bool) -> None:
    """A cost that is plainly off, and no better than a straight move, is no answer.

    That a cost which the user named is only level with a straight move is a finding, which the summary gives.
    """
    evidence, unit = estimate.evidence, estimate.cost.system.position_unit
    evidence = replace(evidence, expected_error=None) if named else evidence
    if evidence.minima and is_poor(estimate.cost, evidence, CLEARLY if named else 1.0):
        raise SolveError(
            f"The best cost is {evidence.error:.2g} {unit} RMS off the demonstrations, and a straight move "
            f"only {evidence.straight_error:.2g}: nothing was learned. Check that they show one task, or "
            "offer other families or features."
        )


def _cost_of(fit: Fit, trial: Trial, others: list[np.ndarray], goals: np.ndarray) -> Cost:
    task, family, members = fit.candidate.task, fit.candidate.family, list(fit.candidate.features.members)
    every, count = np.array([fit.refined.weights, *others]), task.system.position_count
    names, path = task.system.state_names[:count], None
    if family.reference == "own-goal":
        # Saved, the goal is a reference like any other, which moves with the ends.
        scales = {
            name: scale for each in members for name, scale in zip(each.factors, each.scales, strict=False)
        }
        members = [
            product(each.factors, scales, each.basis) if {*each.factors} & {*names} else each
            for each in members
        ]
        members += [product((name,), scales, members[0].basis) for name in names]
        every = np.pad(every, ((0, 0), (0, count * members[0].basis.size)))
        path = Path(np.zeros((1, count)), np.ones((1, count)))
    # What the demonstrations leave unexplained says nothing of another duration: the shape is kept.
    unexplained = task.is_flat and not trial.explains() and not family.criteria
    if family.paced or (unexplained and (not task.durations_differ or stands_for_a_path(trial))):
        members = [replace(each, timed_for=float(task.durations[0])) for each in members]
    cost = task.cost(members, every[0], fit.evidence)
    gains = np.repeat([each.gain for each in members], [each.basis.size for each in members])
    follows = task.is_flat and cost.goal is not None and not (path or task.goals_differ)
    noise = 2 * np.sqrt(noise_of(task))
    shown = np.array([goals.min(0) - noise, goals.max(0) + noise])
    return replace(
        cost,
        alternatives=tuple(every[1:] * gains),
        path=path,
        goals=shown if follows and _goes_with_the_goal(cost, family, task) else None,
    )


def _goes_with_the_goal(cost: Cost, family: Family, task: Task) -> bool:
    """Tell whether the reference is the joints' alone, and either ends near the goal or makes a shape."""
    if family.reference == "none" or family.hand or family.quartic or family.wrapped or family.criteria:
        return False
    best, count = cost.reference(np.ones(())), task.system.position_count
    gaps = [best[name] for name in task.system.state_names[:count]] - task.positions[:, -1].mean(0)
    return family.paced or np.abs(gaps).max() <= NEAR_THE_GOAL * np.ptp(task.positions, axis=1).max()


def _are_straight(task: Task) -> bool:
    paths = np.array([by_arc_length(each) for each in task.positions])
    chords = np.linspace(paths[:, 0], paths[:, -1], paths.shape[1], axis=1)
    return bool(np.std(paths - chords) < task.spread / 4)


def _between(cost: Cost, ends: np.ndarray) -> Cost:
    """Return the cost with these ends as its default task."""
    changes: dict[str, Any] = {"start": ends[0], "goal": None if cost.goal is None else ends[1]}
    return replace(cost, weights=cost.weights_between(*changes.values()), **changes)


def _rivals(search: Search, chosen: Trial) -> list[Trial]:
    """Return the other hypotheses that the demonstrations do not tell from the chosen one."""
    trials = (search.screening.trials if search.screening else {}) | search.trials
    return [
        each
        for family, each in trials.items()
        if family != chosen.family
        and each.score(1e-7).is_level_with(chosen.score(1e-7, len(each.fitted)), DOUBT)
    ]


def _tried(trial: Trial, chosen: bool = False) -> Tried:
    held_out = trial.error if len(trial.fitted) >= FEWEST_FOLDS else None
    size = trial.features.size if trial.features else None
    return Tried(label(trial.family), size, float(np.sqrt(trial.fitted.mean())), held_out, chosen)
