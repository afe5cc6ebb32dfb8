"""The search over blocks, for every method: a path, quick fits, then true fits of what might win."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from ..costs.families import Family
from ..errors import SolveError
from ..estimators.fit import Candidate, Estimator, Fit
from ..systems import Robot
from .blocks import Blocks
from .criterion import Score, contenders, search
from .paths import PathFit, fit_path, stands_for_a_path
from .screening import ROUGHLY, Screening
from .trials import CLEARLY, CURVE_NEAR_ENOUGH, FEWEST_FOLDS, NEAR_ENOUGH, Trial

WORTH_A_PROCESS = 3.0
"""Families are fitted side by side once one has taken this many seconds."""


@dataclass(eq=False)
class Search:
    """What was fitted on the true dynamics, with None for what could not be."""

    blocks: Blocks
    estimator: Estimator
    screening: Screening | None = None
    path: PathFit | None = None
    fits: dict[Family, Fit | None] = field(default_factory=dict)
    trials: dict[Family, Trial] = field(default_factory=dict)
    failed: list[Family] = field(default_factory=list)
    _slow: bool = False
    _settled: bool = False

    @cached_property
    def screened(self) -> list[Family]:
        """Make the path and the quick fits. These are the families that are level with the best of those."""
        blocks = self.blocks
        if blocks.paths:
            self.path = fit_path(blocks.task, blocks.named.knots if blocks.named else 0)
            self._tell(self.path.trial)
            if blocks.named:
                return []
        screening = Screening.of(blocks) if len(blocks.starts) > 1 or not blocks.named else None
        level = screening.search(blocks, self.path.trial.error if self.path else np.inf) if screening else []
        self.screening = screening if level else None
        return level

    def choose(self) -> Fit | PathFit:
        """Return the simplest hypothesis that predicts as well as any.

        A path keeps every detail that was shown and is safe at any duration. It gives way only to a cost that
        explains the motion down to its noise, or predicts clearly better.
        """
        blocks, starts, rest = self.blocks, self.blocks.starts, self.blocks.last_resort
        level = self.screened
        if self.path and blocks.named:
            return self.path
        if screening := self.screening:
            if self.path:
                # A moving anchor absorbs a quick fit's bias, and may hide the plain cost that it grew from.
                quick = screening.trials
                plain = [each for each in starts if each in quick and quick[level[0]].explains(ROUGHLY)]
                level = [level[0], *sorted(plain, key=lambda each: quick[each].error)[:1]]
                if not (level := [each for each in level if self.beats_the_path(quick[each], ROUGHLY**2)]):
                    return self.path
            # If its true fit fails, the next is one on accelerations, whose optimum is always found.
            others = sorted(
                (each for each in screening.trials if each != level[0]),
                key=lambda each: (each.effort != "acceleration", screening.trials[each].error),
            )
            starts, rest = level[:1], others[:1] + rest * (self.path is None)
        elif self.path:
            rest = []
        for first in (starts, *([each] for each in rest)):
            self._fit_together(first)
            if scores := search(first, self._promising, self._score):
                chosen = contenders(scores)[0]
                if (fit := self.fits[chosen]) and (not self.path or self.beats_the_path(self.trials[chosen])):
                    return fit
                break
        if self.path:
            return self.path
        if len(starts) > 1 and blocks.entries:
            raise SolveError(
                "The demonstrations are minima of none of these features. "
                "Offer others, or leave out --features."
            )
        return self.estimator(replace(self._candidate(rest[-1] if rest else starts[0]), insist=True))

    def beats_the_path(self, trial: Trial, slack: float = 1.0) -> bool:
        """Tell whether a cost is to be taken in the path's place; see `choose`."""
        assert self.path is not None
        disguised = stands_for_a_path(trial)
        # With more weights than a path has, fitting is no feat, and noise may hide that they are wrong.
        large = trial.size > self.path.trial.size
        holds = replace(trial, noise=0.0).settles if large else trial.explains
        if holds(slack) and not disguised:
            return True
        # Expanded about a demonstration, friction holds a quick fit to where its joints stood still.
        sticks = (
            cast(Robot, trial.task.system).linkage.friction.any() and trial.family.effort != "acceleration"
        )
        if sticks and trial.task.are_repeats and trial.family not in self.trials:
            return False
        if len(trial.fitted) < FEWEST_FOLDS:  # nothing shows which of the path's details matter
            # A motion too sharp for its samples blurs both, and then the one with fewer weights is taken.
            if trial.size <= self.path.trial.size and trial.explains(ROUGHLY**2) and not disguised:
                return trial.error < CLEARLY**2 * self.path.trial.error
            return not trial.task.are_repeats and CLEARLY * trial.error < self.path.trial.error
        # Of repeats, the held-out errors alone decide, as they do for the path.
        both = replace(trial, features=None) if trial.task.are_repeats else trial, self.path.trial
        # A far anchor does not go with a new goal, which no gain within a hundredth of the spread is worth.
        own, path = (each.score(NEAR_ENOUGH * ROUGHLY**disguised, len(trial.fitted)) for each in both)
        return own.loss + np.log(CLEARLY) * (1 if disguised or trial.task.are_repeats else 0.5) < path.loss

    def _promising(self, family: Family) -> list[Family]:
        """Return the neighbours of the present choice that might win."""
        own, near, self._settled = self.trials[family], self.blocks.neighbours(family), False
        if self.screening and family in self.screening.trials:
            near = self.screening.might_beat(own, near)
        elif own.explains():
            near = [each for each in near if _has_idle_terms(own, each)]
        elif (
            self.path
            and len(own.fitted) >= FEWEST_FOLDS
            and own.fitted.mean() ** 0.5 > CLEARLY * self.path.trial.error
        ):
            near = []  # true fits are dear, and this one is far behind
        elif splines := [each for each in self.trials.values() if each.family.knots]:
            # A coarse spline may lose to other blocks, and a finer one win.
            finest = min(splines, key=lambda each: (-each.family.knots, each.error))
            if finest.error < 2 * own.error:
                near += [
                    each for each in self.blocks.neighbours(finest.family) if each.knots > finest.family.knots
                ]
        self._fit_together(near)
        return near

    def _score(self, family: Family) -> Score | None:
        """Fit a family, unless one before it in this round has settled the matter."""
        if self._settled:
            return None
        if family not in self.fits:
            began = time.perf_counter()
            self.fits[family] = _attempt(self.estimator, self._candidate(family))
            self._slow = time.perf_counter() - began > WORTH_A_PROCESS
        if (fit := self.fits[family]) is None:
            self.failed.append(family)
            self.blocks.task.progress(f"  {label(family)}: no cost of this family fits")
            return None
        self._tell(trial := self.trials.setdefault(family, Trial.of(fit)))
        # Criteria are all tried, to find those that the data cannot tell apart.
        self._settled = trial.settles() and not family.criteria and not self.screening
        return trial.score(CURVE_NEAR_ENOUGH)

    def _fit_together(self, families: list[Family]) -> None:
        """Fit ahead on a cluster, or on all cores if fits are slow. That changes no result."""
        workers, fresh = self.blocks.task.workers, [each for each in families if each not in self.fits]
        if len(fresh) > 1 and (workers.scheduler or (self._slow and workers.width > 1)):
            candidates = list(map(self._candidate, fresh))
            for each in candidates:
                _ = each.task.projection  # made once, here
            fits = workers.map(partial(_attempt, self.estimator), candidates)
            for family, candidate, fit in zip(fresh, candidates, fits, strict=True):
                self.fits[family] = fit and replace(fit, candidate=candidate)

    def _candidate(self, family: Family) -> Candidate:
        blocks = self.blocks
        alone = bool(blocks.named or blocks.entries) and not blocks.last_resort
        alone &= bool(self.screening) or len(blocks.starts) == 1
        if not self.screening or family not in self.screening.trials or blocks.task.free_end or blocks.named:
            return blocks.candidate(family, insist=alone)
        guess, scales = self.screening.trials[family].weights, self.screening.along.scales(family)
        return blocks.candidate(family, guess=guess, scales=scales)

    def _tell(self, trial: Trial) -> None:
        error = f"{trial.error:.2g} {trial.task.system.position_unit}".strip()
        trial.task.progress(f"  {label(trial.family)}: {error} RMS")


_UNSCALED: dict[str, tuple[float, float]] = defaultdict(lambda: (0.0, 1.0))


def label(family: Family) -> str:
    """Name a hypothesis among those that were tried."""
    if family.criteria:
        return " + ".join(family.criteria)
    return family.name + f" ({family.effort})" * (family.effort != "torque")


def _attempt(estimator: Estimator, candidate: Candidate) -> Fit | None:
    with suppress(*(() if candidate.insist else (SolveError,))):
        return estimator(candidate)
    return None


def _has_idle_terms(trial: Trial, simpler: Family) -> bool:
    """Tell whether the terms that another family lacks have only a tenth of the largest weight."""
    assert trial.features is not None and trial.weights is not None
    kept = set(simpler.criteria or (each.name for each in simpler.features(trial.features.system, _UNSCALED)))
    running = [each for each in trial.features.members if not each.terminal]
    lacking = np.array([each in running and each.name not in kept for each in trial.features.members])
    sizes = np.abs(trial.weights)
    is_part = kept < {each.name for each in running}
    return bool(is_part and sizes[lacking[trial.features.owners]].max() < 0.1 * sizes.max())
