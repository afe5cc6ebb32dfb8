"""What only a cost can show of the body: its parameters without torques, and a limit that is briefly ridden.

Both are asked only where the screening's plainest costs do not explain the motions and another comes near.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from ...costs.families import Family
from ...estimators.ritz_body import RitzWithBody
from ...systems import Robot
from ...systems.batched import Batched
from ..criterion import Score, contenders, search
from ..measuring import Estimate
from ..screening import ROUGHLY, Screening
from ..search import Search
from ..trials import CLEARLY, FEWEST_FOLDS, NEAR_ENOUGH, Trial
from .findings import Finding
from .limits import top_speeds
from .parameters import Blocks, Parameters, half_widths, typical

NEAR = 0.15
"""Of the spread. Motions that no screened cost comes so near are no optimiser's."""

BLOCKS = frozenset({"payload", "mass", "damping", "rotor_inertia"})
"""Friction is too sharp for a polynomial."""

NOTE = (
    "No torques were recorded, so the body is that under which a plain cost explains the motions. Its "
    "masses are known only relative to each other. --fixed-body believes the URDF."
)

RECORD_TORQUES = (
    "A plain cost comes near the motions, but none explains them. Friction or rotors that the URDF lacks "
    "look like that. If the arm can, record its torques too: `learn` finds the body from those."
)


def advice(search: Search, estimate: Estimate) -> list[str]:
    """Advise recording torques where the motions are nearly, but not quite, a plain cost's."""
    task, screening = search.blocks.task, search.screening
    unrecorded = all(each.controls is None for each in task.demonstrations)
    if task.fixed_body or not (screening and unrecorded) or task.are_repeats or len(search.blocks.starts) < 2:
        return []
    plain = [screening.trials[each] for each in search.blocks.starts if each in screening.trials]
    best = min(plain, key=lambda each: each.error)
    explained = replace(best, fitted=np.square([estimate.evidence.error or 0.0])).explains(ROUGHLY)
    return [RECORD_TORQUES] * (not explained and best.error < NEAR * task.spread)


def from_motion(search: Search) -> Finding | None:
    """Return another body, if a plain cost on it predicts better than any on this one."""
    blocks, task = search.blocks, search.blocks.task
    if task.fixed_body or task.free_end or blocks.named or len(task.demonstrations) < FEWEST_FOLDS:
        return None
    # Quick fits never explain Coulomb friction, so their misfit says nothing there.
    if task.system.sticks or not search.screened or (screening := search.screening) is None:
        return None
    plain = sorted(
        (screening.trials[each] for each in blocks.starts if each in screening.trials),
        key=lambda each: each.error,
    )
    best = screening.trials[search.screened[0]]
    slack = ROUGHLY if screening.along.touching else 1.0  # a polynomial rounds off the corner of a contact
    if plain[0].explains(slack) or best.fitted.mean() > (NEAR * task.spread) ** 2:
        return None
    if task.are_repeats and not best.explains(ROUGHLY):  # they cannot tell a body from a shape
        return None
    if found := _with_limits(screening, plain):
        return found
    if (best in plain and best.explains(ROUGHLY)) or any(
        each.controls is not None for each in task.demonstrations
    ):
        return None
    trials = [each for each in plain if each.family.effort.endswith("torque")]
    return _Bodies(screening).choose(trials, best) if trials else None


def _with_limits(screening: Screening, plain: list[Trial]) -> Finding | None:
    """Fit a plain cost with no joint faster than it ever was. If that explains, keep the limits it needs."""
    task, count = screening.task, screening.task.system.position_count
    stated, limits = (each.upper[count : 2 * count] for each in (task.system, top_speeds(task).system))
    fits = [trial for each in plain if (trial := screening.within(limits, each))]
    trial = min(fits, key=lambda each: each.fitted.mean(), default=None)
    if trial is None or CLEARLY**2 * trial.fitted.mean() > min(each.fitted.mean() for each in plain):
        return None
    for joint in np.flatnonzero(limits < stated):
        without = screening.within(rest := np.where(np.arange(count) == joint, stated, limits), trial)
        if without and without.fitted.mean() < CLEARLY**2 * trial.fitted.mean():
            limits, trial = rest, without
    ridden = [cast(Robot, task.system).joints[each] for each in np.flatnonzero(limits < stated)]
    return top_speeds(task, ridden) if ridden and trial.explains(ROUGHLY) else None


class _Bodies:
    """Quick fits of plain costs on torque, each with some blocks of the body."""

    def __init__(self, screening: Screening) -> None:
        self._screening, along = screening, screening.along
        robot, count = cast(Robot, screening.task.system), along.points.shape[-1]
        names = [
            f"{joint}.{kind}" for kind in ("effort", "velocity", "acceleration") for joint in robot.joints
        ]
        self._parameters = Parameters(
            robot, *np.split(typical(along.signals(names)[0].reshape(-1, 3 * count)), 3)
        )
        self._shares: dict[str, list[np.ndarray]] = {}
        self._fits: dict[tuple[Family, Blocks], tuple[Trial, np.ndarray, np.ndarray]] = {}

    def choose(self, plain: list[Trial], rival: Trial) -> Finding | None:
        def score(hypothesis: tuple[Family, Blocks]) -> Score | None:
            family, blocks = hypothesis
            if (found := self._fit(self._screening.trials[family], blocks)) is None:
                return None
            self._fits[hypothesis], own = found, found[0].score(NEAR_ENOUGH)
            return Score(own.errors, own.size + np.count_nonzero(found[2]))

        def neighbours(hypothesis: tuple[Family, Blocks]) -> Iterator[tuple[Family, Blocks]]:
            trial = self._fits[hypothesis][0]
            # A body that is worth a second block has taken away a good part of the misfit with its first.
            if not trial.settles() and CLEARLY * trial.error < self._screening.trials[trial.family].error:
                yield from ((trial.family, hypothesis[1] | {each}) for each in sorted(BLOCKS))

        scores = search(
            [(each.family, frozenset({one})) for each in plain for one in sorted(BLOCKS)], neighbours, score
        )
        if not scores:
            return None
        trial, theta, widths = self._fits[chosen := contenders(scores)[0]]
        own, other = scores[chosen], rival.score(NEAR_ENOUGH)
        better = own.loss + np.log(CLEARLY) < other.loss or (own.loss < other.loss and own.size <= other.size)
        if not (better and trial.explains(ROUGHLY) and (np.abs(theta) > widths).any()):
            return None
        return replace(self._parameters.finding(chosen[1], theta, widths, "motion"), notes=(NOTE,))

    def _expanded(self, effort: str) -> list[np.ndarray]:
        """Return the expansion of each parameter's share of the efforts."""
        if effort not in self._shares:
            along = self._screening.along
            shares = self._parameters.shares(along.robot.z, net=effort != "torque")
            parts = along.expanded(Batched([along.robot.z], [shares.T.reshape((-1, 1))]), along.durations)
            self._shares[effort] = [
                np.moveaxis(each.reshape(*shares.shape, *each.shape[1:]), (0, 1), (2, 3)) for each in parts
            ]
        return self._shares[effort]

    def _fit(self, plain: Trial, blocks: Blocks) -> tuple[Trial, np.ndarray, np.ndarray] | None:
        """Return the trial, the parameters' changes and their widths. An impossible one is dropped."""
        assert plain.features is not None and plain.weights is not None
        along, parameters, size = self._screening.along, self._parameters, plain.features.size
        free, theta, widths = np.isin(parameters.blocks, list(blocks)), *np.zeros((2, len(parameters.blocks)))
        while free.any():
            shares = [each[:, :, :, free] for each in self._expanded(plain.family.effort)]
            ritz = RitzWithBody(along, plain.family, plain.features, shares, parameters.doubts[free])
            if (found := ritz.descend(np.pad(plain.weights, (0, free.sum())), np.inf)) is None:
                return None
            theta[free] = found.weights[size:] * ritz.sizes
            outside = theta != np.clip(theta, *parameters.bounds)
            if not outside.any():
                variances = np.linalg.pinv(found.information + found.prior, hermitian=True).diagonal()
                widths[free] = half_widths(variances, found.folds)[size:] * ritz.sizes
                motions = found.solution.motions
                fitted, held_out = along.mean_squares(motions), along.mean_squares(motions + found.shifts)
                return replace(plain, fitted=fitted, held_out=held_out), theta, widths
            free, theta = free & ~outside, 0 * theta
        return None
