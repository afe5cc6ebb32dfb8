"""How far one cost is from another, whatever its scale: equation (9) of the paper."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .cost import Cost

NODES = 9
"""Gauss-Legendre nodes on each axis, which is exact for costs of degree 8."""

MAX_POINTS = 2**14
"""At each time. Where a Gauss grid would have more, Sobol points stand in for it."""


def _quadrature(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points of the unit cube and their weights."""
    if NODES**size > MAX_POINTS:
        from scipy.stats import qmc

        return qmc.Sobol(size, seed=0).random(MAX_POINTS), np.full(MAX_POINTS, 1 / MAX_POINTS)
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    grid = np.indices([NODES] * size).reshape(size, -1).T
    return (nodes[grid] + 1) / 2, (weights[grid] / 2).prod(1)


def scale_free_error(wanted: np.ndarray, found: np.ndarray) -> float:
    """Return min over alpha of |wanted - alpha found| / |wanted|, for two vectors."""
    alpha = wanted @ found / (found @ found) if found.any() else 0.0
    return float(np.linalg.norm(wanted - alpha * found) / np.linalg.norm(wanted))


def cost_error(
    true: Cost,
    estimate: Cost | Callable[[np.ndarray, np.ndarray, float], ArrayLike],
    box: tuple[ArrayLike, ArrayLike] | None = None,
) -> float:
    """Return min over alpha of |l - alpha l_estimate| / |l|, in the L2 norm over X x U x [0, T]; from 0 to 1.

    Args:
        estimate: a cost, or a function of rows of states, rows of controls and a time.
        box: the lowest and the highest z = (x, u); by default the bounds of the true cost's system.
    """
    system = true.system
    if isinstance(estimate, Cost) and estimate.system.names != system.names:
        raise InputError("The two costs are for different states and controls. Compare costs of one system.")
    try:
        lower, upper = (
            np.broadcast_to(np.asarray(side, float), len(system.names))
            for side in ((system.lower, system.upper) if box is None else box)
        )
    except ValueError as error:
        raise InputError(f"Give the box as (lower, upper), each of {len(system.names)} numbers.") from error
    if not np.isfinite([lower, upper]).all():
        raise InputError(f"{system.name} is unbounded, so there is no set to integrate over. Give a box.")
    (cube, weights), (phases, spans) = _quadrature(len(lower)), _quadrature(1)
    states, controls = np.split(lower + cube * (upper - lower), [system.state_size], axis=1)
    wanted, found = (
        (
            np.array([cost(states, controls, t) for t in true.duration * phases[:, 0]])
            * np.sqrt(np.outer(spans, weights))
        ).ravel()
        for cost in (true, estimate)
    )
    if not (wanted.any() and np.isfinite(wanted @ found)):
        raise InputError("The true cost is zero, or a cost is not finite, on the box. Give another box.")
    return scale_free_error(wanted, found)
