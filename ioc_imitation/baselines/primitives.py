"""The DMP and the ProMP of `movement_primitives`, the mean motion shifted to new ends, and least jerk.

All work on positions against the phase t / T, and know nothing of the robot. A primitive's settings are
those that best predict each training demonstration from the others.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..motions import Demonstration, resample
from .interface import Prediction, optional

PHASES = np.linspace(0, 1, 201)

MOST_HELD_OUT = 15
"""Tuning leaves out at most so many demonstrations in turn."""


class Primitive:
    """A motion encoded as weights, one vector for each demonstration.

    Attributes:
        settings: those that `fit` chose.
    """

    settings: dict[str, Any]

    def _candidates(self, paths: np.ndarray) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Yield settings, each with the weights of every path."""
        raise NotImplementedError

    def _path(self, settings: dict[str, Any], weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the positions at `PHASES` between two ends, from some demonstrations' weights."""
        raise NotImplementedError

    def fit(self, demonstrations: Sequence[Demonstration]) -> "Primitive":
        if not demonstrations:
            raise InputError("There is no demonstration. Give at least one.")
        paths = np.array(
            [
                resample((each.time - each.time[0]) / each.duration, each.positions, PHASES)
                for each in demonstrations
            ]
        )

        def error(candidate: tuple[dict[str, Any], np.ndarray]) -> float:
            (settings, weights), total = candidate, 0.0
            for index in range(0, len(paths), -(-len(paths) // MOST_HELD_OUT)):
                others = np.delete(weights, index, 0) if len(paths) > 1 else weights
                total += np.mean((self._path(settings, others, paths[index, [0, -1]]) - paths[index]) ** 2)
            return np.nan_to_num(total, nan=np.inf)

        self._count = paths.shape[-1]
        self.settings, self._weights = min(self._candidates(paths), key=error)
        return self

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        ends = np.array([start[: self._count], goal[: self._count]], float)
        return duration * PHASES, self._path(self.settings, self._weights, ends)


class ShiftedMean(Primitive):
    """The mean of the demonstrations, plus the straight line in time that takes it to both ends."""

    def _candidates(self, paths: np.ndarray) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        yield {}, paths

    def _path(self, settings: dict[str, Any], weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        mean = weights.mean(0)
        return mean + np.column_stack([1 - PHASES, PHASES]) @ (ends - mean[[0, -1]])


class LeastJerk:
    """The quintic in each joint with the least squared jerk between the ends. It learns nothing."""

    def fit(self, demonstrations: Sequence[Demonstration]) -> "LeastJerk":
        self._count = demonstrations[0].positions.shape[1]
        return self

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        from scipy.interpolate import BPoly

        # Position, velocity if it is given, and no acceleration
        ends = [np.pad(each, (0, 3 * self._count - len(each))).reshape(3, -1) for each in (start, goal)]
        return duration * PHASES, BPoly.from_derivatives([0, duration], ends)(duration * PHASES)


class DMP(Primitive):
    """A dynamic movement primitive with the demonstrations' mean forcing term.

    Tuned: the number of weights, the critically damped spring's gain, and the smooth scaling to a new goal.
    """

    @staticmethod
    def model(count: int, size: int, gain: float, smooth_scaling: bool) -> Any:
        return optional("movement_primitives.dmp").DMP(
            count, 1.0, PHASES[1], size, smooth_scaling=smooth_scaling, alpha_y=gain, beta_y=gain / 4
        )

    def _candidates(self, paths: np.ndarray) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        for size, gain, smooth in itertools.product((10, 30), (25.0, 6.0, 9.0, 14.0, 50.0), (False, True)):
            settings: dict[str, Any] = {"size": size, "gain": gain, "smooth_scaling": smooth}
            model, weights = self.model(paths.shape[-1], **settings), []
            for path in paths:
                model.imitate(PHASES, path)
                weights.append(model.get_weights().copy())
            yield settings, np.array(weights)

    def _path(self, settings: dict[str, Any], weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        model = self.model(ends.shape[1], **settings)
        model.set_weights(weights.mean(0))
        model.configure(start_y=ends[0].copy(), goal_y=ends[1].copy())
        time, positions = model.open_loop()
        return resample(time, positions, PHASES)


class ProMP(Primitive):
    """A probabilistic movement primitive, conditioned on both ends.

    The weights' distribution is their sample mean and covariance. Tuned: the number of weights, a ridge on
    that covariance, and how much of the covariance between joints is kept.
    """

    def _candidates(self, paths: np.ndarray) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        for size in (6, 12, 24):
            model = optional("movement_primitives.promp").ProMP(paths.shape[-1], size)
            weights = np.array([model.weights(PHASES.copy(), path, 1e-8) for path in paths])
            for ridge, coupling in itertools.product((1e-4, 1e-2, 0.1, 0.3, 1.0), (1.0, 0.5, 0.0)):
                yield {"size": size, "ridge": ridge, "coupling": coupling}, weights

    def _path(self, settings: dict[str, Any], weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        count, size = ends.shape[1], settings["size"]
        covariance = np.cov(weights.T, bias=True).reshape(count * size, -1)
        covariance *= np.maximum(np.kron(np.eye(count), np.ones((size, size))), settings["coupling"])
        covariance += settings["ridge"] * (covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
        model = optional("movement_primitives.promp").ProMP(count, size)
        model.from_weight_distribution(weights.mean(0), covariance)
        for phase, end in enumerate(ends):
            model = model.condition_position(end, t=phase)
        return model.mean_trajectory(PHASES.copy())
