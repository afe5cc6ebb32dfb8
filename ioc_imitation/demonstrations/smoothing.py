"""A smooth curve through noisy samples on any clock, with an estimate of their noise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

_DEGREE, _MOST_PIECES = 5, 200


@dataclass(frozen=True, eq=False)
class Smoothed:
    """`curve(t, order)` gives the values or a derivative; `noise` is each column's standard deviation."""

    curve: "BSpline"
    noise: np.ndarray


def smooth(time: np.ndarray, values: np.ndarray) -> Smoothed:
    """Fit a quintic spline with a penalty on third differences, weighted by restricted maximum likelihood."""
    import scipy.linalg
    from scipy.interpolate import BSpline

    order = min(3, len(time) - 1)
    pieces = int(np.clip(len(time) - 1, 20, _MOST_PIECES))
    knots = time[0] + (time[-1] - time[0]) * (1 + 1e-12) / pieces * np.arange(-_DEGREE, pieces + _DEGREE + 1)
    design = BSpline.design_matrix(time, knots, _DEGREE, extrapolate=True)
    differences = np.diff(np.eye(design.shape[1]), order, axis=0)
    gram = (design.T @ design).toarray()
    penalty = differences.T @ differences * gram.diagonal().mean()
    # In this basis the fit is diagonal: gram = 1 - rough and penalty = rough.
    rough, basis = scipy.linalg.eigh(penalty, gram + penalty)
    rough = np.clip(rough, 0, 1)
    mean = values.mean(0)
    moments = basis.T @ (design.T @ (values - mean))
    weights = np.geomspace(1e-8, 1e10, 55)[:, None]
    diagonals = 1 - rough + weights * rough
    total = np.sum((values - mean) ** 2, 0)
    residual = np.maximum(total - (1 / diagonals) @ moments**2, 1e-13 * total + 1e-300)
    freedom = len(time) - order
    score = (
        freedom * np.log(residual)
        + np.log(diagonals).sum(1, keepdims=True)
        - len(differences) * np.log(weights)
    )
    # With a handful of samples noise cannot be told from motion, and they are taken as they are.
    best = score.argmin(0) * (len(time) >= 12)
    coefficients = basis @ (moments / diagonals[best].T) + mean
    noise = np.sqrt(residual[best, np.arange(len(best))] / freedom)
    # A sharp start passes for noise in the fit, and an uneven clock in the differences; rarely both.
    noise = np.where(noise > 2 * (jitter := white_noise(values)), jitter, noise)
    return Smoothed(BSpline(knots, coefficients, _DEGREE), np.maximum(noise, rounding_noise(values)))


def least_jumps(values: np.ndarray) -> np.ndarray:
    """Return each column's least change between samples, an encoder's count; infinite if it never changes."""
    jumps = np.abs(np.diff(values, axis=0))
    return np.where(jumps > 0, jumps, np.inf).min(0)


def rounding_noise(values: np.ndarray) -> np.ndarray:
    """Return each column's error from an encoder's whole counts, a count over sqrt(12), if it shows any.

    A slow joint stays on one count for many samples, so neither a fit nor differences see this as noise.
    """
    jumps, count = np.abs(np.diff(values, axis=0)), least_jumps(values)
    whole = (np.abs(jumps / count - np.round(jumps / count)) < 0.02).all(0)
    coarse = whole & (np.count_nonzero(np.diff(jumps == 0, axis=0), axis=0) > 6)  # not a ramp between rests
    return np.where(coarse, count / np.sqrt(12), 0.0)


def white_noise(values: np.ndarray) -> np.ndarray:
    """Return each column's white noise, from the median third difference, whose variance is 20 times its."""
    if len(values) < 6:
        return np.zeros(values.shape[1])
    return np.median(np.abs(np.diff(values, 3, axis=0)), axis=0) / (0.6745 * np.sqrt(20))
