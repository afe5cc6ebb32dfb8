"""A path and a stiffness: the cost of motions that no simpler one explains, such as most of a person's.

    l = |a - path''|^2 + 2 w^2 |v - path'|^2 + w^4 |q - path|^2

A deviation dies away critically damped at the rate w. The demonstrations do not show it; it is set a little
above the path's own rate of turning.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..costs import Basis, Cost
from ..costs.families import Family, product, terminal_features
from ..costs.path import Path
from ..demonstrations.task import Task
from ..estimators.path import PHASES, RIDGES, Repeats
from ..motions import resample
from .criterion import Score
from .trials import CURVE_NEAR_ENOUGH, FEWEST_FOLDS, Trial, held_out, noise_of

FEWEST_FOR_REGRESSION = 5


@dataclass(frozen=True, eq=False)
class PathFit:
    """`shifts` is how each prediction moves when its demonstration is held out, at `PHASES`."""

    trial: Trial
    path: Path
    shifts: np.ndarray

    @property
    def task(self) -> Task:
        """The task on double integrators, with two steps or more for each piece of the path."""
        task, pieces = self.trial.task, len(self.path.shape) - 3
        return task.variant("acceleration", task.steps or max(50, 3 * pieces))

    def cost(self) -> Cost:
        task, size, count = self.task, len(self.path.shape), self.path.shape.shape[1]
        system, scales, duration = task.system, task.scales(), float(task.durations[0])
        nominal = self.path.between(*task.positions[0, [0, -1]])
        basis, speeds = Basis(3, size).derivative(nominal)
        rate = 1.5 * np.linalg.norm(basis.derivative(speeds)[1]) / (np.linalg.norm(speeds) + 1e-12)
        rate = np.clip(rate, 3.0, size) / duration
        features = [product((name, name), scales) for name in system.names]
        weights = list(
            np.repeat([rate**4, 2 * rate**2, 1], count) * [scales[name][1] ** 2 for name in system.names]
        )
        for place, name in enumerate(system.names):
            features.append(product((name,), scales, Basis(3 - place // count, size - place // count)))
            weights += [0.0] * features[-1].basis.size
        if task.free_end:
            features += terminal_features(system, scales, 10 / rate)
            weights += [each for square in weights[: 2 * count] for each in (square, 0.0)]
        features = [replace(each, timed_for=duration) for each in features]
        return replace(task.cost(features, np.array(weights) / weights[0]), path=self.path)


def fit_path(task: Task, knots: int = 0) -> PathFit:
    """Fit the path, with as much regression on the ends as predicts best."""
    count, family = len(task.demonstrations), Family("path", effort="acceleration")
    resting = task.slow.mean(0) >= 0.5
    repeats = Repeats.of(
        task.curves, task.durations, resting, knots, max(len(each.time) for each in task.demonstrations)
    )
    ridge = np.inf
    if count >= FEWEST_FOR_REGRESSION:
        # Shrinkage adds no terms, so the best is taken, not the least that is level.
        least = CURVE_NEAR_ENOUGH * task.spread
        ridge = min(RIDGES, key=lambda each: Score(repeats.shape_errors(each) + least, 0).loss)
    own = repeats.predictions(ridge, held_out=False)
    clocks = [(each.time - each.time[0]) / each.duration for each in task.demonstrations]
    slides = 0.0
    if goal := task.contacts.goal:  # left to choose, a path ends where the first demonstration did
        slides = (goal.ends[0] - goal.ends)[:, None] * (PHASES**2 * (3 - 2 * PHASES))[:, None]
    gaps = zip(own + slides, clocks, task.demonstrations, strict=True)
    fitted = np.array(
        [np.mean((resample(PHASES, path, clock) - each.positions) ** 2) for path, clock, each in gaps]
    )
    shifts = repeats.predictions(ridge, held_out=True) - own if count >= FEWEST_FOLDS else 0 * own
    trial = Trial(
        task, family, fitted, held_out(fitted, own + slides - repeats.motions, shifts), noise_of(task)
    )
    return PathFit(trial, repeats.path(ridge), shifts)


def stands_for_a_path(trial: Trial) -> bool:
    """Tell whether a cost's reference is a spline, or lies further outside the motions than they extend.

    Such an anchor acts as a force that was fitted to one timing and one pair of ends. So does a line, or
    a hand's goal that varies, if the demonstrations are repeats.
    """
    assert trial.features is not None and trial.weights is not None
    family = trial.family
    if trial.task.are_repeats and (family.reference == "line" or (family.hand and family.varying)):
        return True
    if family.follows_a_curve or family.reference in ("none", "own-goal"):
        return family.follows_a_curve
    members, positions = trial.features.members, trial.task.positions
    scales = {name: scale for each in members for name, scale in zip(each.factors, each.scales, strict=False)}
    best = Cost(trial.features.system, members, trial.weights, 1.0, scales=scales).reference(
        np.linspace(0, 1, 9)
    )
    anchors = np.array([best[name] for name in trial.task.system.state_names[: positions.shape[2]]]).T
    low, high = positions.min((0, 1)), positions.max((0, 1))
    return bool(np.abs(anchors - anchors.clip(low, high)).max() > (high - low).max())
