"""Demonstrations of one motion beside each other: aligning them in time, and finding one unlike the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..motions import Demonstration, resample
from .repeats import evenly

PHASES = np.linspace(0, 1, 100)

UNLIKE = 3.0
"""A demonstration is flagged at this many times the usual distance from the median motion."""


def _shapes(demonstrations: Sequence[Demonstration]) -> np.ndarray:
    """Return the motions over phase, less a straight move between their own ends."""
    paths = np.array([evenly(each.time, each.positions, len(PHASES)) for each in demonstrations])
    return paths - paths[:, :1] - PHASES[:, None] * (paths[:, -1:] - paths[:, :1])


def unlike(demonstrations: Sequence[Demonstration]) -> list[str]:
    """Say which demonstrations stand apart, where the others are repeats of one motion."""
    if len(demonstrations) < 4:
        return []
    shapes = _shapes(demonstrations)
    typical = np.median(shapes, 0)
    distances, size = np.sqrt(np.mean((shapes - typical) ** 2, (1, 2))), np.sqrt(np.mean(typical**2))
    usual = np.median(distances)
    return [
        f"{each.source} is unlike the others: {distance:.2g} RMS from their median motion, "
        f"where {usual:.2g} is "
        "usual. It was learned from; leave it out if it is a mistake."
        for each, distance in zip(demonstrations, distances, strict=True)
        if usual < 0.5 * size and distance > max(UNLIKE * usual, 0.2 * size)
    ]


def align(
    demonstrations: Sequence[Demonstration], modes: int = 4, stiffness: float = 0.3
) -> list[Demonstration]:
    """Warp each clock smoothly, keeping its ends, so that the motions pass places at the same phases.

    The phase of a common time s is s + sum_m a_m sin(m pi s) / (m pi), which rises while sum |a_m| < 1.
    The warps average to none, so the common timing is the demonstrations' own.
    """
    from scipy.optimize import least_squares

    orders = np.arange(1, modes + 1) * np.pi
    waves, shapes = np.sin(PHASES[:, None] * orders) / orders, _shapes(demonstrations)
    size = np.sqrt(np.mean(shapes**2)) * np.sqrt(shapes[0].size) + 1e-12

    def warped(shape: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return resample(PHASES, shape, PHASES + waves @ amounts)

    def misfit(amounts: np.ndarray, shape: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.append((warped(shape, amounts) - mean) / size, stiffness * amounts)

    warps = np.zeros((len(shapes), modes))
    for _ in range(3):
        mean = np.mean([warped(*pair) for pair in zip(shapes, warps, strict=True)], 0)
        warps = np.array(
            [
                least_squares(misfit, own, args=(shape, mean), ftol=1e-3).x
                for shape, own in zip(shapes, warps, strict=True)
            ]
        )
        warps -= warps.mean(0)
        warps /= np.maximum(1, np.abs(warps).sum(1, keepdims=True) / 0.7)
    return [
        replace(
            each,
            time=each.duration
            * np.interp((each.time - each.time[0]) / each.duration, PHASES + waves @ own, PHASES),
            velocities=None,
            controls=None,
        )
        for each, own in zip(demonstrations, warps, strict=True)
    ]
