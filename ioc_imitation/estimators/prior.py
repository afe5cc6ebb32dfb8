"""The unknowns theta of a cost, and what is believed of them before any demonstration.

theta holds the logarithms of the positive weights, and each other weight over its anchor, which makes a
linear weight minus its reference, and a coupling a correlation.
"""

from dataclasses import dataclass

import numpy as np

from .roles import Roles

# Standard deviations, in theta.
WITHIN_KIND, BETWEEN_KINDS, CORRELATION, GOAL, CURVE, KINK = 1 / 3, 2.0, 0.2, 10.0, 1e3, 10.0


@dataclass(frozen=True, eq=False)
class Prior:
    """If it is `rigid`, only the references may move."""

    roles: Roles
    rigid: bool = False

    def weights(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return w and dw/dtheta."""
        positive, anchors = self.roles.positive, self.roles.anchors
        sizes = np.exp(np.where(positive, theta, anchors @ theta))
        weights = np.where(positive, sizes, theta * sizes)
        return weights, np.diag(sizes) + weights[:, None] * anchors

    def theta(self, weights: np.ndarray, least: float = 1e-4) -> np.ndarray:
        """Return theta, with each positive weight raised to at least this share of their mean."""
        positive = self.roles.positive
        logarithms = np.log(np.maximum(weights, least * weights[positive].mean()))
        return np.where(positive, logarithms, weights / np.exp(self.roles.anchors @ logarithms))

    def stepped(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Take a step along a straight line in w, on which each positive weight bends away before zero.

        Stationarity is linear in w, so the valleys of the misfit are straight there and curved in theta.
        """
        weights, slopes = self.weights(theta)
        bent = np.where(step > -0.75, 1 + step, np.exp(4 * np.minimum(step, 0) + 3) / 4)
        return self.theta(np.where(self.roles.positive, weights * bent, weights + slopes @ step), 1e-12)

    def about(self, theta: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return its Hessian and its centre: weights of one kind are alike, and each kind is as at first.

        A goal lies within some spreads of the motions. A spline is nearly free, but flat at its ends.
        Likeness and correlations have Student's tails, so that weights which are plainly unequal are let go.
        """
        roles = self.roles
        flat = roles.kinks.T @ roles.kinks / KINK**2
        curves = first - roles.kinks.T @ np.linalg.lstsq(roles.kinks @ roles.kinks.T, roles.kinks @ first)[0]
        if self.rigid:
            return flat + np.diag(np.where(roles.linear, CURVE**-2, 1e10)), curves
        same = (roles.groups[:, None] == roles.groups) & roles.positive
        members = np.maximum(same.sum(1, keepdims=True), 1)
        mean = same / members
        apart = np.diag(roles.positive) - mean
        ties = 5 / (4 * WITHIN_KIND**2 + (apart @ theta) ** 2)
        hessian = apart.T @ (ties[:, None] * apart) + mean.T @ (mean / members) / BETWEEN_KINDS**2
        hessian += np.diag(
            roles.coupling * 5 / (4 * CORRELATION**2 + theta**2)
            + roles.linear / np.where(roles.curve, CURVE, GOAL) ** 2
        )
        return hessian + flat, np.where(roles.curve, curves, mean @ first)
