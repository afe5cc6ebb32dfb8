"""Aligning motions in time, and the distance between paths whatever their timing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..motions import Demonstration, resample
from .repeats import evenly

PACES = np.array([0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0])
"""How fast one clock may run against the other, in quarters."""

RIGIDITY = 0.01
"""The price of a pace e times the other's, over the mean square of the distances that warping removes."""


def warp(template: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Return the phases at which a motion passes each row of a template, by dynamic time warping.

    Both have shape (M, n), at equal steps of phase. The ends stay, and the result is smooth and rises.
    """
    from scipy.ndimage import gaussian_filter1d

    count, strides = len(template), (4 * PACES).astype(int)
    phases, fine = np.linspace(0, 1, count), np.linspace(0, 1, 4 * count - 3)
    dense = resample(phases, motion, fine)
    distances = (template**2).sum(1)[:, None] + (dense**2).sum(1) - 2 * template @ dense.T
    prices = (RIGIDITY * np.mean(((template - motion) ** 2).sum(1)) + 1e-12) * np.log(PACES)[:, None] ** 2
    sources = np.arange(len(fine)) - strides[:, None]  # the negative ones read the padding
    totals, choices = np.full(len(fine) + strides[-1], np.inf), np.zeros(distances.shape, int)
    totals[0] = 0.0
    for row in range(1, count):
        options = totals[sources] + prices
        choices[row] = options.argmin(0)
        totals[: len(fine)] = options.min(0) + distances[row]
    places = np.full(count, len(fine) - 1)
    for row in range(count - 1, 0, -1):
        places[row - 1] = places[row] - strides[choices[row, places[row]]]
    lags = np.pad(fine[places] - phases, count - 1, "reflect", reflect_type="odd")
    return phases + gaussian_filter1d(lags, 3.0)[count - 1 : 2 * count - 1]


def warps(motions: np.ndarray) -> np.ndarray:
    """Return for repeats (D, M, n) the phases (D, M) at which each passes the places of a common template.

    The template is their mean, shifted to each one's ends, and averaged anew from the warped repeats.
    """
    phases = np.linspace(0, 1, motions.shape[1])
    found = np.tile(phases, (len(motions), 1))
    # A repeat that goes elsewhere has no places in common with the template: it keeps its clock.
    offsets = (motions - motions.mean(0))[:, [0, -1]]
    repeats = np.abs(offsets).max((1, 2)) < np.ptp(motions.mean(0), axis=0).max()
    for _ in range(3 if repeats.sum() > 1 else 0):
        mean = np.mean([resample(phases, motions[n], found[n]) for n in np.flatnonzero(repeats)], 0)
        share = np.append(0, np.cumsum(np.linalg.norm(np.diff(mean, axis=0), axis=1)))[:, None]
        for index in np.flatnonzero(repeats):
            start, goal = motions[index, [0, -1]] - mean[[0, -1]]
            found[index] = warp(mean + start + (goal - start) * share / share[-1], motions[index])
        # The common timing is the repeats' own.
        found[repeats] = resample(found[repeats].mean(0), found[repeats].T, phases).T
    return found


def align(demonstrations: Sequence[Demonstration]) -> list[Demonstration]:
    """Warp each clock, keeping its ends, so that the motions pass places at the same phases."""
    found = warps(np.array([evenly(each.time, each.positions) for each in demonstrations]))
    phases = np.linspace(0, 1, found.shape[1])
    return [
        replace(
            each,
            time=each.duration * np.interp((each.time - each.time[0]) / each.duration, own, phases),
            velocities=None,
            controls=None,
        )
        for each, own in zip(demonstrations, found, strict=True)
    ]


def by_arc_length(path: np.ndarray, count: int = 100) -> np.ndarray:
    """Return points at equal distances along a path of shape (samples, n)."""
    return evenly(np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))), path, count)


def path_distance(one: np.ndarray, other: np.ndarray) -> float:
    """Return the mean distance between two paths, resampled by arc length and warped onto each other."""
    one, other = by_arc_length(one), by_arc_length(other)
    matched = resample(np.linspace(0, 1, len(other)), other, warp(one, other))
    return float(np.linalg.norm(one - matched, axis=1).mean())
