"""The path that repeats have in common: aligned in time, averaged, and regressed on their ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..costs import Basis
from ..costs.path import Path
from ..demonstrations.alignment import warps
from ..demonstrations.smoothing import Smoothed
from ..motions import resample

PHASES = np.linspace(0, 1, 401)

KNOTS = (5, 7, 11, 19, 35, 67, 131)
"""Cubic splines of 2, 4, 8, ... pieces, so that each holds the one before."""

RIDGES = (np.inf, 100.0, 10.0, 3.0, 1.0, 0.3, 0.03, 1e-3)
"""Of the regression on the ends, over their mean variance. It needs five demonstrations."""

MOST_HELD_OUT = 20

IDLE = 0.2
"""A joint that travels less than this share of the busiest one's way borrows the others' progress."""


def knots_for(motion: np.ndarray, tolerance: float) -> int:
    """Return the fewest `KNOTS` that follow a motion, given at `PHASES`, to within an RMS distance."""
    for size in KNOTS:
        design = Basis(3, size)(PHASES)
        if np.std(motion - design @ np.linalg.solve(design.T @ design, design.T @ motion)) <= tolerance:
            break
    return size


@dataclass(frozen=True, eq=False)
class Repeats:
    """Demonstrations as splines on one timing.

    Attributes:
        motions: the smoothed positions at `PHASES`, shape (D, M, n).
        timings: the phases at which each passes the places that the common timing has at `PHASES`.
        coefficients: of the aligned motions, shape (D, K, n).
    """

    motions: np.ndarray
    timings: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(
        cls, curves: Sequence[Smoothed], durations: np.ndarray, resting: np.ndarray, knots: int, most: float
    ) -> "Repeats":
        """`resting` says if the path begins and ends at rest. Without `knots`, it takes up to `most`."""
        motions = np.array([each.curve(t * PHASES) for each, t in zip(curves, durations, strict=True)])
        timings = resample(PHASES[::4], warps(motions[:, ::4]).T, PHASES).T
        aligned = np.array(
            [each.curve(t * own) for each, t, own in zip(curves, durations, timings, strict=True)]
        )
        if not knots:
            # Detail is kept until it is lost in the noise, or in how the repeats differ.
            noise = np.sqrt(np.mean([each.noise**2 for each in curves]))
            typical = aligned[0] if len(aligned) < 3 else aligned.mean(0)
            scatter = min(np.std(aligned - aligned.mean(0)) / 50, 3e-3 * typical.std(0).max())
            knots = knots_for(typical, max(noise / 4, scatter, 1e-6 * typical.std(0).max()))
            knots = max(size for size in KNOTS if size <= max(min(knots, most), KNOTS[0]))
        # The ends are met exactly. At rest, the coefficient beside an end equals it.
        design, (first, last) = Basis(3, knots)(PHASES), 1 + resting
        coefficients = np.where(np.arange(knots)[:, None] < first, aligned[:, :1], aligned[:, -1:])
        inner = design[:, first : knots - last]
        gaps = aligned - design @ coefficients
        coefficients[:, first : knots - last] += np.linalg.solve(inner.T @ inner, inner.T @ gaps)
        return cls(motions, timings, coefficients)

    def path(self, ridge: float, without: int | None = None) -> Path:
        """Return the path of all demonstrations, or of all but one."""
        own = self.coefficients if without is None else np.delete(self.coefficients, without, 0)
        travel = np.abs(np.diff(own, axis=1)).sum(0) + 1e-300
        totals = travel.sum(0)
        travel += np.maximum(IDLE * totals.max() - totals, 0) * travel.sum(1, keepdims=True) / totals.sum()
        progress = np.pad(np.cumsum(travel, 0) / travel.sum(0), ((1, 0), (0, 0)))
        shapes = own - own[:, :1] - progress * (own[:, -1:] - own[:, :1])
        if np.isinf(ridge):
            # What the demonstrations share no more than chance would is shrunk away.
            chance = shapes.var(0).sum(0) / max(len(own) - 1, 1) / ((shapes.mean(0) ** 2).sum(0) + 1e-300)
            return Path(shapes.mean(0) * (1 - np.minimum(chance, 1) ** 2), progress)
        ends = own[:, [0, -1]].reshape(len(own), -1)
        apart = ends - ends.mean(0)
        # Each end moves its own joint's path, alike in all joints; the rest is any end on any joint.
        count, size = shapes.shape[2], np.mean(apart**2) * len(own) + 1e-12
        pairs, rest = apart.reshape(len(own), 2, count), shapes - shapes.mean(0)
        gram = (pairs @ pairs.mT).sum(0) + min(ridge, 1.0) * size * np.eye(2)
        alike = np.linalg.solve(gram, (pairs @ rest.mT).sum(0)).T
        rest = np.moveaxis(rest - alike @ pairs, 0, -1)
        slopes = rest @ np.linalg.solve(apart.T @ apart + ridge * size * np.eye(2 * count), apart.T).T
        slopes += np.kron(alike[:, None], np.eye(count))
        ranges = np.array([ends.min(0), ends.max(0)])
        return Path(shapes.mean(0) - slopes @ ends.mean(0), progress, slopes, ranges)

    def shape_errors(self, ridge: float) -> np.ndarray:
        """Return the first demonstrations' RMS distance from the path of the others, whatever its timing."""
        some = self.coefficients[:MOST_HELD_OUT]
        paths = [self.path(ridge, index).between(*own[[0, -1]]) for index, own in enumerate(some)]
        return np.sqrt(np.mean((paths - some) ** 2, (1, 2)))

    def predictions(self, ridge: float, *, held_out: bool) -> np.ndarray:
        """Return the path between each demonstration's ends at `PHASES`, fitted without it if `held_out`."""
        count, design = len(self.motions), Basis(3, self.coefficients.shape[1])(PHASES)
        if not held_out:
            path = self.path(ridge)
            return design @ [path.between(*own[[0, -1]]) for own in self.coefficients]
        found = []
        for index, own in enumerate(self.coefficients):
            timing = (self.timings.sum(0) - self.timings[index]) / (count - 1)
            found.append(resample(timing, design @ self.path(ridge, index).between(*own[[0, -1]]), PHASES))
        return np.array(found)
