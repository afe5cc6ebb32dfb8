"""Which weights the demonstrations determine, and which the prior decided."""

from itertools import compress
from typing import Any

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


def determination(found: Fit, terms: list[dict[str, Any]]) -> dict[str, Any]:
    """Name the features whose weight the samples do not fix, and give the others' 90% intervals.

    Only ratios of weights matter. A weight is determined relative to the best-known one, and has an
    interval if its ratio to the weight that `terms` sets to one is determined.
    """
    roles, features = found.bilevel.roles, found.features
    names = [features.members[owner].name for owner in features.owners]
    if not found.minima or (found.family.follows_a_curve and len(found.task.demonstrations) == 1):
        return {"undetermined": list(dict.fromkeys(compress(names, ~roles.linear))), "intervals": {}}
    spread = covariance(found)
    variances = spread.diagonal()
    apart = np.maximum(variances[:, None] + variances - 2 * spread, 0)
    known = (apart < DETERMINED**2) & roles.positive & roles.positive[:, None]
    anchor = int(np.argmax(known.sum(1) + roles.effort / 2))
    firm = known[anchor] & (known[anchor].sum() > 1 or roles.positive.sum() == 1)
    loose = (roles.positive & ~firm) | (roles.coupling & (variances > DETERMINED**2))
    # An interval speaks for the samples alone, so the prior's shift of the estimate is undone.
    shift = spread @ found.refined.prior_gradient
    weights = {term["name"]: term["weight"] for term in terms}
    unit = next((index for index, name in enumerate(names) if weights.get(name) == 1), anchor)
    intervals = {
        name: (
            weights[name]
            * np.exp(shift[index] - shift[unit] + np.array([-1.645, 1.645]) * apart[index, unit] ** 0.5)
        ).tolist()
        for index, name in enumerate(names)
        if known[index, unit] and not loose[index] and names.count(name) == 1
    }
    return {"undetermined": list(dict.fromkeys(compress(names, loose))), "intervals": intervals}
