"""A hypothesis with its errors, however it was fitted, and what the criterion makes of them."""

from dataclasses import dataclass, replace

import numpy as np

from ..costs import Features
from ..costs.families import Family
from ..demonstrations.task import Task
from ..estimators.descent import SMOOTH_SAMPLES
from ..estimators.fit import Fit
from .criterion import Score

NEAR_ENOUGH, CURVE_NEAR_ENOUGH = 3e-3, 1e-4
"""A smooth error below this share of the spread is put down to the time steps, not to the cost. A free
reference is there only to follow the motion, so it is held to the smaller one."""

CLEARLY = 1.25
"""One error is clearly below another by this factor."""

MODES = 8
"""The numbers that describe a smooth motion of one coordinate, as far as an information criterion goes."""

FEWEST_FOLDS = 3
"""With fewer demonstrations none can be held out."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Errors are each demonstration's mean square of position.

    Attributes:
        fitted, held_out: with that demonstration in the fit, and without it.
        noise: what no motion of the model could follow.
        features, weights: the cost, unless it is a path.
    """

    task: Task
    family: Family
    fitted: np.ndarray
    held_out: np.ndarray
    noise: float
    features: Features | None = None
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Fit) -> "Trial":
        task, count = fit.candidate.task, fit.candidate.task.system.position_count
        projection = task.projection
        gaps = (fit.refined.solution.points - projection.expansion.points)[..., :count]
        least = max(
            1.15 * float(np.mean(projection.position_errors(projection.mean_squares) ** 2)), noise_of(task)
        )
        errors = fit.mean_squares, held_out(fit.mean_squares, gaps, fit.shifts)
        return cls(task, fit.candidate.family, *errors, least, fit.candidate.features, fit.refined.weights)

    @property
    def error(self) -> float:
        """The RMS error to expect, as far as the demonstrations tell."""
        return float(np.sqrt(np.mean(self.held_out if len(self.fitted) >= FEWEST_FOLDS else self.fitted)))

    @property
    def size(self) -> float:
        """The number of weights. A spline counts as no more than the smooth samples that it can absorb."""
        if self.features is None:
            return MODES * self.task.system.position_count
        sizes = [each.basis.size for each in self.features.members]
        # Of two that are level, plain torque is the plainer, and one that keeps its shape the safer.
        ties = (self.family.effort != "torque") / 4 - self.family.paced / 2
        return sum(min(size, MODES) + size / 1e3 for size in sizes) + ties

    def explains(self, slack: float = 1.0) -> bool:
        """Tell whether it is as near as the noise allows, or as so many times what the time steps do."""
        share = CURVE_NEAR_ENOUGH if self.family.follows_a_curve else NEAR_ENOUGH
        return bool(self.fitted.mean() <= self.noise + (slack * share * self.task.spread) ** 2)

    def settles(self, slack: float = 1.0) -> bool:
        """Tell whether it also predicts about that well, so that no further block is worth trying."""
        return self.explains(slack) and replace(self, fitted=np.array(self.error**2 / CLEARLY**2)).explains(
            slack
        )

    def score(self, floor: float, count: int | None = None, *, lead: bool = False) -> Score:
        """Return the held-out errors of so many demonstrations, with a floor as a share of the spread.

        Of one or two, it is the Bayesian information criterion as an error: n log(e^2) + size log(n), where a
        smooth misfit counts as n = `MODES` a coordinate, each with that much of the noise.
        """
        least = (floor * self.task.spread) ** 2
        if len(self.fitted) >= FEWEST_FOLDS:
            # Few folds are noisy, and the best of many hypotheses would win by luck. So each is averaged
            # with generalised cross-validation's estimate, in which a smooth misfit is a few samples.
            smooth = max(1 - self.noise / self.fitted.mean(), 0)
            samples = SMOOTH_SAMPLES * self.task.system.position_count * len(self.fitted)
            expected = self.fitted * (1 + smooth * np.expm1(2 * min(self.size / samples, 5)))
            expected = self.held_out if self.features is None else np.sqrt(expected * self.held_out)
            # That estimate is blind to a fit that threads every sample. Such a fit is a good `lead` to
            # further blocks, but as a choice its error may only be halved.
            expected = expected if lead else np.maximum(expected, self.held_out / 4)
            return Score(np.sqrt(expected[:count] + least), self.size)
        samples = MODES * self.task.system.position_count * len(self.fitted)
        share = min(1.0, MODES / np.mean([len(each.time) for each in self.task.demonstrations]))
        square = max(self.fitted.mean() - self.noise, 0) + share * min(self.noise, self.fitted.mean()) + least
        return Score(np.array([np.sqrt(square * samples ** (self.size / samples))]), self.size)


def noise_of(task: Task, count: int | None = None) -> float:
    """Return the mean square of the positions' white noise, and what chance may add to it."""
    samples = sum(each.positions.size for each in task.demonstrations[:count])
    return float(np.mean([each.noise**2 for each in task.curves[:count]]) * (1 + 2 / np.sqrt(samples)))


def held_out(mean_squares: np.ndarray, gaps: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the mean squares once motions, `gaps` away from the demonstrations, have moved by `shifts`."""
    return np.maximum(mean_squares + np.mean(shifts * (2 * gaps + shifts), (1, 2)), mean_squares / 4)
