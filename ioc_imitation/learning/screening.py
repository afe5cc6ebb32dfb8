"""The search on Ritz's quick fits, which says what is worth a fit on the true dynamics."""

from functools import partial
from typing import cast

import numpy as np

from ..costs import Features
from ..costs.families import Family
from ..demonstrations.task import Task
from ..estimators.ritz import Linearisation
from ..estimators.roles import Roles
from ..systems import Robot
from .blocks import Blocks
from .criterion import Score, contenders, search
from .trials import CLEARLY, CURVE_NEAR_ENOUGH, FEWEST_FOLDS, NEAR_ENOUGH, Trial, noise_of

ROUGHLY = 3.0
"""A quick fit may be off by this many times what the time steps do."""

FEWEST_SAMPLES = 12
"""Fewer are not smoothed, and say too little of the accelerations to expand about."""

RIDDEN = 0.05
"""A limit shapes the motions if a joint spends this share of one's time on it, and less beyond it."""


class Screening:
    """Quick fits to the first few demonstrations.

    Attributes:
        trials, optima: of each family that was fitted; the latter as `Linearisation`'s coefficients.
    """

    def __init__(self, task: Task, along: Linearisation | None = None) -> None:
        self.task, self.trials, self._tried = task, dict[Family, Trial](), set[Family]()
        self.optima: dict[Family, np.ndarray] = {}
        self.along = along or Linearisation(task)

    @classmethod
    def of(cls, blocks: Blocks) -> "Screening | None":
        """Return one if quick fits hold: on true dynamics, with samples enough and no torque limit ridden."""
        task = blocks.task
        sparse = min(len(each.time) for each in task.demonstrations) < FEWEST_SAMPLES
        if (
            not task.is_flat
            or blocks.entries
            or sparse
            or task.integrator == "euler"
            or "jerk" in blocks.efforts
        ):
            return None
        found, robot = cls(task), cast(Robot, task.system)
        if robot.drive != "effort":
            return found
        limited = slice(robot.state_size, None)
        values = np.abs(found.along.signals(robot.names[limited])[0]) / robot.upper[limited]
        on, past = ((found.along.spans @ each).max(0) for each in (np.abs(values - 1) < 0.03, values > 1.1))
        return None if ((on > RIDDEN) & (on > past)).any() else found

    def search(self, blocks: Blocks, rival: float) -> list[Family]:
        """Return the families that are level with the best, simplest first.

        Args:
            rival: an RMS error to beat. The search ends once a round brings less than is still lacking.
        """
        rounds: list[Trial] = []

        def score(family: Family, lead: bool = True) -> Score | None:
            if family not in self._tried:
                self._fit(
                    family,
                    rounds[-1] if rounds else None,
                    min([rival, *(each.error for each in rounds[-1:])]),
                )
                # Only a cost that explains the motions can say how a shape changes with the duration.
                trial = self.trials.get(family)
                if trial and blocks.shapes(family) and not (family.paced or trial.explains(ROUGHLY)):
                    del self.trials[family]
            return self.trials[family].score(NEAR_ENOUGH, lead=lead) if family in self.trials else None

        def neighbours(family: Family, efforts: bool) -> list[Family]:
            rounds.append(own := self.trials[family])
            # A spline fits anything, so only its predictions speak for it.
            least = own.error if family.knots else own.fitted.mean() ** 0.5
            before = rounds[-2:][0].fitted.mean() ** 0.5
            best = min(rival, *(each.error for each in self.trials.values()))
            if len(rounds) > 1 and least / best > before / least:
                return []
            near = [
                each
                for each in blocks.neighbours(family)
                if not each.wrapped
                and (efforts or each.effort.endswith("torque") == family.effort.endswith("torque"))
            ]
            return [
                each
                for each in near
                if not own.settles(ROUGHLY) or self._features(each).size <= self._features(family).size
            ]

        def ranked() -> list[Family]:
            return sorted((each for each in blocks.starts if score(each)), key=lambda f: self.trials[f].error)

        if not (starts := ranked()):
            return []
        if self._is_scatter(rival) and self.trials[starts[0]].error > CLEARLY * rival:
            return starts[:1]
        if not self.trials[starts[0]].explains(ROUGHLY):
            self.along.expand_near(self.optima[starts[0]])
            for start in starts:
                self._fit(start, self.trials[start], np.inf)
        # An arm's accelerations absorb much of what a cost on torques lacks, so each is followed up alone.
        first, *others = ranked()
        for start in [first, *(each for each in others if "acceleration" in (each.effort, first.effort))][:2]:
            if not any(each.settles(ROUGHLY) for each in self.trials.values()):
                search([start], partial(neighbours, efforts=False), score)
                rounds.clear()
        led = contenders(search(list(self.trials), partial(neighbours, efforts=True), score))[0]
        scores = {family: each.score(NEAR_ENOUGH) for family, each in self.trials.items()}
        if contenders(scores)[0] != led:  # then the choice's own neighbours are still to be tried
            rounds.clear()
            scores = search(list(scores), partial(neighbours, efforts=True), partial(score, lead=False))
        return contenders(scores)

    def might_beat(self, true: Trial, neighbours: list[Family]) -> list[Family]:
        """Return the families that are worth a true fit too, given that of the present choice."""
        family, quick = true.family, {each: trial.fitted.mean() for each, trial in self.trials.items()}
        near, fitted = [each for each in neighbours if each in quick], true.fitted.mean()
        # Where the quick fit was biased, it may have taken blocks that only absorb its bias.
        bias = max(quick[family] - fitted, 0) * true.explains()
        found = [
            each
            for each in near
            if self.trials[each].size < true.size - 1
            and quick[each] < min(fitted, quick[family]) + ROUGHLY**2 * bias
        ]
        # Of exact recordings or contacts, it cannot tell apart families that both come within its bias.
        exact = self.trials[family].noise < (NEAR_ENOUGH * self.task.spread) ** 2
        if (exact or self.along.touching) and fitted > (CURVE_NEAR_ENOUGH * self.task.spread / 10) ** 2:
            found += [
                each
                for each in near
                if (each.effort != family.effort or self.trials[each].size < true.size - 1)
                and self.trials[each].explains(ROUGHLY**2)
                and quick[each] < ROUGHLY * quick[family]
            ]
        if not true.explains():
            best = min(self.trials.values(), key=lambda each: np.inf if each.family == family else each.error)
            if CLEARLY * best.error < true.error and best.error < 2 * self.trials[family].error:
                found.append(best.family)
            found += [each for each in neighbours if each.wrapped]
        return found

    def within(self, speeds: np.ndarray, trial: Trial) -> Trial | None:
        """Fit a trial's family again, under these limits of speed."""
        other = Screening(self.task, self.along.within(speeds))
        other.optima = dict(self.optima)
        other._fit(trial.family, trial, np.inf)
        return other.trials.get(trial.family)

    def _is_scatter(self, error: float) -> bool:
        """Tell whether repeats differ more than their ends do. Then no cost can tell them apart."""
        task = self.task
        return len(task.durations) >= FEWEST_FOLDS and task.are_repeats and error > task.end_spread / 2

    def _features(self, family: Family) -> Features:
        return Features(self.along.robot, family.features(self.along.robot, self.along.scales(family)))

    def _fit(self, family: Family, parent: Trial | None, rival: float) -> None:
        self._tried.add(family)
        along, features = self.along, self._features(family)
        guess = _inherited(features, parent)
        found = along.fit(
            family,
            features,
            along.scales(family),
            guess,
            rival,
            self.optima[parent.family] if parent else None,
        )
        if found is None:
            return
        motions = self.optima[family] = found.solution.motions
        errors = along.mean_squares(motions), along.mean_squares(motions + found.shifts)
        self.trials[family] = Trial(
            self.task, family, *errors, noise_of(self.task, self.task.few), features, found.weights
        )


def _inherited(features: Features, parent: Trial | None) -> np.ndarray:
    """Return a parent's weights where it has the same terms; else equal ones, small if they are new to it."""
    roles = Roles.of(features)
    weights = np.where(roles.effort, 0.1, roles.positive)
    if parent is None or parent.features is None or parent.weights is None:
        return weights
    old, before = Roles.of(parent.features), parent.weights
    typical = [np.exp(np.log(before[each]).mean()) for each in (old.effort, old.positive & ~old.effort)]
    weights = np.where(roles.effort, typical[0], 0.3 * typical[1] * roles.positive)
    known = {
        each.name: before[part]
        for each, part in zip(parent.features.members, parent.features.slices, strict=True)
    }
    for feature, part in zip(features.members, features.slices, strict=True):
        if feature.name in known:
            values = known[feature.name]
            weights[part] = np.interp(
                np.linspace(0, 1, feature.basis.size), np.linspace(0, 1, len(values)), values
            )
            weights[part] = weights[part] if feature.basis.size > 1 else values.mean()
    return weights if roles.convex(weights) else weights * ~roles.coupling
