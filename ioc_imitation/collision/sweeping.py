"""Proving a whole motion clear, between its steps too.

If a pair is d_a and d_b apart at the ends of an interval in which its solids move at most m against each
other, it is at least (d_a + d_b - m) / 2 apart throughout. Intervals that this does not clear are halved.
"""

import numpy as np

from ..control.between import points_at
from ..systems.taylor import Expansion
from .pairs import Pairs

RESOLUTION = 2e-4
"""Metres. An interval is not halved once its solids move less than this; it counts as a breach."""


def travels(at: Expansion) -> np.ndarray:
    """Return a bound on |dq / d share| within each step, shape (N, n), from the Bezier form of its cubic."""
    rises = at.cubics[0, :, 1:, : at.system.position_count]
    return np.abs(np.array([[1, 0, 0], [1, 1, 0], [1, 2, 3]]) @ rises).max(1)


def positions_at(at: Expansion, places: np.ndarray) -> np.ndarray:
    """Return q at times that are counted in steps."""
    steps = np.minimum(places.astype(int), at.grid.steps - 1)
    return points_at(at, steps, places - steps)[:, : at.system.position_count]


def breaches(pairs: Pairs, at: Expansion, clearances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return times, in steps, and pairs that come within their clearance; none if the motion is clear.

    Every pair that does is named at least once.
    """
    if not len(pairs):
        return np.zeros(0), np.zeros(0, int)
    moves = travels(at) @ pairs.levers.T
    around = np.maximum(np.vstack([moves, moves[-1:]]), np.vstack([moves[:1], moves]))
    positions = at.points[0, :, : at.system.position_count]
    gaps = pairs.table(positions, clearances + around / 2 + RESOLUTION, clearances + RESOLUTION) - clearances
    found = [np.nonzero(gaps <= 0)]
    starts, which = np.indices(moves.shape).reshape(2, -1)
    before, after, moves, width = gaps[:-1].ravel(), gaps[1:].ravel(), moves.ravel(), 1.0
    while True:
        unproven = (before + after <= moves) & ~np.isin(which, np.concatenate([each[1] for each in found]))
        starts, which, before, after, moves = (
            part[unproven] for part in (starts, which, before, after, moves)
        )
        if not len(which):
            return np.concatenate([each[0] for each in found]) * 1.0, np.concatenate(
                [each[1] for each in found]
            )
        width, moves, needed = width / 2, moves / 2, clearances[which]
        places, poses = np.unique(starts + width, return_inverse=True)
        limits = needed + moves + RESOLUTION, needed + RESOLUTION
        middle = pairs.distances(positions_at(at, places), poses, which, *limits) - needed
        breached = (middle <= 0) | ((moves < RESOLUTION) & (middle + np.minimum(before, after) <= moves))
        found.append((starts[breached] + width, which[breached]))
        starts, which, moves = np.append(starts, starts + width), np.tile(which, 2), np.tile(moves, 2)
        before, after = np.append(before, middle), np.append(middle, after)
