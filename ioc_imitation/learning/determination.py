"""Which weights the demonstrations determine, and which the prior decided."""

import numpy as np

from .fitting import Fit

DETERMINED = 0.25
"""The largest standard deviation, from the samples alone, of the logarithm of a determined weight."""


def covariance(found: Fit) -> np.ndarray:
    """Return the covariance of theta given the samples alone; it is huge along what they leave open."""
    information = found.refined.information
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-9 * information.diagonal().max()) + 1e-300)
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    # On exact data, rounding alone would seem to determine everything.
    vectors = vectors * sizes[:, None]
    cleaned = (vectors * np.where(values > 1e-9 * values[-1], values, 0)) @ vectors.T
    values, vectors = np.linalg.eigh(cleaned + 1e-3 * found.refined.prior)
    return (vectors / np.maximum(values, 1e-14 * values[-1])) @ vectors.T


def undetermined(found: Fit) -> list[str]:
    """Name the features whose weight, relative to the best-known one, the samples do not fix."""
    roles, features = found.bilevel.roles, found.features
    loose = ~roles.linear
    if found.minima and not (found.family.follows_a_curve and len(found.task.demonstrations) == 1):
        spread = covariance(found)
        variances = spread.diagonal()
        known = (
            (variances[:, None] + variances - 2 * spread < DETERMINED**2)
            & roles.positive
            & roles.positive[:, None]
        )
        anchor = int(np.argmax(known.sum(1) + roles.effort / 2))
        firm = known[anchor] & (known[anchor].sum() > 1 or roles.positive.sum() == 1)
        loose = (roles.positive & ~firm) | (roles.coupling & (variances > DETERMINED**2))
    return [features.members[index].name for index in np.unique(features.owners[loose])]
