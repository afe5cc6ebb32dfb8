"""Optimal motions z under contacts, R' z >= floors + G b, and their derivatives.

With the motion's responses Y to unit forces, the forces m >= 0 minimise m' R' Y m / 2 + m . gaps. The levels
b are each demonstration's own, such as the clearance that it kept. Variable projection takes them out of a
fit: they are whatever comes nearest to the samples, and the weights see only what they cannot absorb.
"""

from collections.abc import Callable

import numpy as np

from ..control.dual import nonnegative
from ..demonstrations.contacts import Rows

GIVE = 1e-8
"""A contact yields by this share of what the motion does. Neighbouring rows are almost alike."""

ROUNDS = 8


class Forces:
    """Takes Y, shape (D, X, M), and the product of the misfit's Hessian with columns of that shape."""

    def __init__(self, rows: Rows, responses: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray]) -> None:
        self._rows, self._responses, self._weigh = rows, responses, weigh
        self._compliance = rows.slopes.mT @ responses
        own, members = np.einsum("dii->di", self._compliance), np.abs(rows.groups)
        most = np.matvec(members, (own[..., None] * members).max(1, initial=0))
        self._yielding = self._compliance + np.where(most > 0, GIVE * most, 1)[..., None] * np.eye(
            own.shape[1]
        )

    def settled(
        self, motions: np.ndarray, gradient: np.ndarray, present: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the forces and the motions' change, from optima (D, X) under those that are `present`.

        `gradient` is the misfit's there.
        """
        rows, sizes, levels = self._rows, present, np.zeros(self._rows.groups.shape[::2])
        gaps = np.vecmat(motions, rows.slopes) - rows.floors - np.matvec(self._compliance, present)
        for _ in range(ROUNDS):
            parts = zip(self._yielding, gaps - np.matvec(rows.groups, levels), sizes > 0, strict=True)
            sizes = np.array([nonnegative(*each) for each in parts]) if sizes.size else sizes
            change = self._responses @ (sizes - present)[..., None]
            step = self._levels(self._moved(sizes, rows.groups), gradient[..., None] + self._weigh(change))
            levels, before = np.clip(levels + step[..., 0], -1, 1), levels
            if np.abs(levels - before).max(initial=0) < 1e-3:
                break
        return sizes, change[..., 0]

    def tangents(self, sizes: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Turn the motions' derivatives (D, X, R) under constant forces into those under the contacts."""
        held = free - self._moved(sizes, self._rows.slopes.mT @ free)
        lifts = self._moved(sizes, self._rows.groups)
        return held + lifts @ self._levels(lifts, self._weigh(held))

    def _moved(self, sizes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the motions' change when the rows that push are shifted."""
        acting = (sizes > 0)[..., None]
        matrix = np.where(acting & acting.mT, self._yielding, np.eye(sizes.shape[1]))
        return self._responses @ np.linalg.solve(matrix, acting * shifts)

    def _levels(self, lifts: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Return Newton's step of the levels, given the motions' derivatives in them."""
        hessians = lifts.mT @ self._weigh(lifts)
        return -np.linalg.pinv(hessians, 1e-8, hermitian=True) @ (lifts.mT @ gradients)
