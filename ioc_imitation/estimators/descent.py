"""Gauss-Newton over a cost's weights and each demonstration's ends, and what holding one out would change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .prior import Prior

State = TypeVar("State")

SMOOTH_SAMPLES = 3
"""A misfit that is not white noise counts as this many independent samples a coordinate and demonstration."""

NOISE_MARGIN = 1.2
"""A misfit within this factor of the noise's estimated variance is all taken for noise."""


class Model:
    """The Gauss-Newton model in (theta, a demonstration's own ends), with those ends eliminated.

    Args:
        tangents: the motions' derivatives in (w, the ends), shape (D, ..., ..., unknowns).
        hessians, gradients: of each demonstration's misfit in the same unknowns.
        slopes: dw/dtheta.
    """

    def __init__(
        self, tangents: np.ndarray, hessians: np.ndarray, gradients: np.ndarray, slopes: np.ndarray
    ) -> None:
        size, self._tangents, self._chain = len(slopes), tangents, np.eye(tangents.shape[-1])
        self._chain[:size, :size] = slopes
        self._hessians = hessians = self._chain.T @ hessians @ self._chain
        self._gradients = gradients = gradients @ self._chain
        cross = hessians[:, size:, :size]
        solved = np.linalg.solve(
            hessians[:, size:, size:], np.concatenate([cross, gradients[:, size:, None]], -1)
        )
        self._follow, self._own = solved[..., :-1], solved[..., -1]
        self._each = (
            hessians[:, :size, :size] - cross.mT @ self._follow,
            gradients[:, :size] - np.vecmat(self._own, cross),
        )
        self.information, self._gradient = (part.sum(0) for part in self._each)

    def response(self, change: np.ndarray) -> np.ndarray:
        """Return the change of the motions, to first order."""
        return np.matvec(self._tangents, (change @ self._chain.T)[:, None])

    def folds(self, prior: np.ndarray, slope: np.ndarray, shaping: np.ndarray) -> np.ndarray:
        """Return each demonstration's change of the unknowns, were the weights fitted without it.

        They move by (H - H_d)^-1 g_d, which is one Newton step of that fit.
        """
        gradients = self._each[1] - (self._gradient + slope) / len(self._own)
        total = self.information + prior
        rest = total - self._each[0] + np.diag(1e-10 * total.diagonal() + 1e-15 * np.trace(total))
        moves = np.linalg.solve(rest, gradients[..., None])[..., 0]
        moves /= np.maximum(
            1, np.abs(moves[:, shaping]).max(1, keepdims=True) / 1.5
        )  # as far as the model holds
        return np.hstack([moves, -np.matvec(self._follow, moves)])

    def step(
        self, prior: np.ndarray, slope: np.ndarray, shaping: np.ndarray, reach: float
    ) -> tuple[np.ndarray, float]:
        """Return the unknowns' change and its promised gain; no shaping weight moves beyond `reach`."""
        damping = 1e-12 * np.trace(self.information) / len(slope)
        total = self.information + prior
        total += np.diag(1e-13 * total.diagonal())
        for _ in range(60):
            step = -np.linalg.solve(total + damping * np.diag(shaping), self._gradient + slope)
            if np.abs(step[shaping]).max() <= reach:
                break
            damping = max(4 * damping, 0.1)
        change = np.hstack([np.tile(step, (len(self._own), 1)), -self._own - self._follow @ step])
        change *= min(1.0, reach / 0.02)  # once the weights can hardly move, the references are held back too
        step = change[0, : len(step)]
        on_samples = np.sum(change * (self._gradients + np.matvec(self._hessians, change) / 2))
        return change, -float(on_samples + step @ (slope + prior @ step / 2))


@dataclass(frozen=True, eq=False)
class Descended(Generic[State]):
    """Where a descent stopped, and how firmly the samples hold the weights there.

    Attributes:
        information: the Gauss-Newton Hessian in theta of the samples alone, with the ends eliminated.
        prior, prior_gradient: the Hessian and the gradient in theta of the prior.
        folds: the change of theta when each demonstration is held out, shape (D, P).
        shifts: the change of that demonstration's own optimal motion then.
    """

    weights: np.ndarray
    theta: np.ndarray
    solution: State
    information: np.ndarray
    prior: np.ndarray
    prior_gradient: np.ndarray
    folds: np.ndarray
    shifts: np.ndarray
    iterations: int


class Descent(ABC, Generic[State]):
    """Minimises misfit + prior. Each trial is solved for, and kept only if this falls."""

    prior: Prior
    coordinates: int
    """How many are recorded, over all demonstrations."""

    @abstractmethod
    def _linearised(self, solution: State, slopes: np.ndarray) -> tuple[Model, Callable[[State], float]]:
        """Return the model there, and the misfit as it is weighed there."""

    @abstractmethod
    def _solved(self, weights: np.ndarray, near: State, response: np.ndarray) -> State | None:
        """Return the optimal motions between the ends of `near` plus `response`, if there are any."""

    def _lacking(self, solution: State) -> float:
        """Return the share of the misfit that must still go for the fit to be of any use."""
        return 0.0

    def _descend(
        self, first: np.ndarray, theta: np.ndarray, solution: State, iterations: int, tolerance: float
    ) -> Descended[State]:
        """Descend until a step promises less than `tolerance` of the misfit. `first` centres the prior."""
        prior, reach, failures = self.prior, 2.0, 0
        shaping = ~prior.roles.linear
        for iteration in range(iterations + 1):
            (weights, slopes), (hessian, centre) = prior.weights(theta), prior.about(theta, first)
            model, misfit = self._linearised(solution, slopes)
            value, moved = misfit(solution) + (theta - centre) @ hessian @ (theta - centre) / 2, False
            while iteration < iterations and failures < 3 + iteration and not moved:
                change, promised = model.step(hessian, hessian @ (theta - centre), shaping, reach)
                # White noise adds to the misfit without bound, and no step can take it away.
                if promised < 0.02 + max(tolerance, self._lacking(solution) / 4) * min(
                    value, SMOOTH_SAMPLES * self.coordinates
                ):
                    break
                step, gain = change[0, : len(theta)], -1.0
                stepped = prior.stepped(theta, step)
                trial_weights = prior.weights(stepped)[0]
                if prior.roles.convex(trial_weights):
                    trial = self._solved(trial_weights, solution, model.response(change))
                    if trial is not None:
                        gain = value - misfit(trial) - (stepped - centre) @ hessian @ (stepped - centre) / 2
                if gain < 0.25 * promised:
                    reach = min(reach, max(np.abs(step[shaping]).max(), 0.1)) / 3
                elif gain > 0.7 * promised:
                    reach = min(2 * reach, 3.0)
                if gain > 0 and trial is not None:
                    theta, solution, moved = stepped, trial, True
                else:
                    failures += 1
            if not moved:
                break
        slope = hessian @ (theta - centre)
        folds = model.folds(hessian, slope, shaping)
        evidence = (model.information, hessian, slope, folds[:, : len(theta)], model.response(folds))
        return Descended(weights, theta, solution, *evidence, iteration)
