"""The one criterion by which hypotheses are compared, and the one search over them.

A hypothesis is judged by how well it predicts each demonstration when that one is held out of its fit.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

Hypothesis = TypeVar("Hypothesis", bound=Hashable)

LEAST_GAIN = 0.02
"""Errors within this share of each other are level, however steady the difference."""


@dataclass(frozen=True, eq=False)
class Score:
    """How well a hypothesis predicts.

    Attributes:
        errors: the RMS error on each held-out demonstration; positive, with the least that matters added in.
        size: its number of unknowns. Of two that predict alike, the smaller is taken.
    """

    errors: np.ndarray
    size: float

    @property
    def loss(self) -> float:
        return float(np.log(self.errors).mean())

    def is_level_with(self, best: "Score", within: float = 1.0) -> bool:
        """Tell whether it is within so many standard errors of the best, on paired log errors."""
        gaps = np.log(self.errors / best.errors)
        error = gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
        return bool(gaps.mean() <= max(within * error, LEAST_GAIN))


def contenders(scores: dict[Hypothesis, Score]) -> list[Hypothesis]:
    """Return the hypotheses that are level with the best, the simplest first.

    Unsteady errors are level with anything, so one that a simpler hypothesis outdoes does not count.
    """
    best = min(scores.values(), key=lambda each: each.loss)
    level = [
        each
        for each, score in scores.items()
        if score.is_level_with(best)
        and not any(other.size < score.size and other.loss < score.loss for other in scores.values())
    ]
    return sorted(level, key=lambda each: (scores[each].size, scores[each].loss))


def search(
    starts: Sequence[Hypothesis],
    neighbours: Callable[[Hypothesis], Iterable[Hypothesis]],
    score: Callable[[Hypothesis], Score | None],
) -> dict[Hypothesis, Score]:
    """Score the starts, then the neighbours of the chosen one until it stays the choice. Return all scores.

    The choice is the first of the result's `contenders`. `score` gives None for what cannot be fitted.
    """
    scores: dict[Hypothesis, Score] = {}
    seen: set[Hypothesis] = set()
    waiting: Iterable[Hypothesis] = starts
    while fresh := [each for each in dict.fromkeys(waiting) if each not in seen]:
        seen.update(fresh)
        scores |= {each: found for each in fresh if (found := score(each)) is not None}
        waiting = neighbours(contenders(scores)[0]) if scores else ()
    return scores
