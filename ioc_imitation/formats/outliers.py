"""Samples that no robot could have made: leaps, and the zeros of a buffer or of an unready driver."""

from collections import deque
from itertools import islice

import numpy as np

ABRUPT = 3.0
"""A step is abrupt if it is this many times the steps beside it."""

LEAST_LEAP = 0.02
"""A smaller step, in rad or m, is never a leap."""

STALL_SPEED = 15.0
"""A logger that stalls makes leaps too. Below this speed, in rad/s, one counts only if it comes back."""


def runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and the stop of each run of true values, shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _distance(one: np.ndarray, other: np.ndarray | float) -> np.ndarray:
    return np.abs(one - other).max(axis=-1)


def zero_rows(time: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return which rows are all zeros that the motion does not lead into or out of."""
    zero = np.count_nonzero(positions, axis=1) == 0
    if not zero.any() or (~zero).sum() < 3:
        return np.zeros(len(time), bool)
    dropped = zero & (time < np.maximum.accumulate(time))
    others = np.flatnonzero(~zero)
    steps = _distance(positions[others[1:]], positions[others[:-1]])
    ends, steps = others[1:][steps > 0], steps[steps > 0]  # a value that is repeated tells nothing of speed
    for start, stop in runs(zero):
        for row, inward in (start - 1, -1), (stop, 1):
            if 0 <= row < len(time):
                at = int(np.searchsorted(ends, row, "right"))
                beside = steps[at : at + 2] if inward > 0 else steps[max(at - 2, 0) : at]
                # A motion that goes on at its usual pace would have covered this much of a gap in the clock.
                waited = abs(time[row] - time[row - inward]) / max(
                    abs(time[others[-1]] - time[others[0]]) / len(others), 1e-9
                )
                pace = beside.max(initial=0) * (waited if 1 < waited < 100 else 1)
                if _distance(positions[row], 0) > max(ABRUPT * pace, LEAST_LEAP) and len(beside) == 2:
                    dropped[start:stop] = True
    return dropped


def leaps(
    time: np.ndarray, positions: np.ndarray, fastest: np.ndarray
) -> tuple[np.ndarray, list[tuple[int, float]]]:
    """Return the rows that a leap led to, and the row and size of each leap after which the motion goes on.

    A leap is a run of steps that begins and ends abruptly, far beyond the noise and faster than the joints'
    `fastest` speeds. What follows is dropped up to the leap back. Without one, an idle side is.
    """
    dropped = np.zeros(len(time), bool)
    moves = np.diff(positions, axis=0)
    changes = np.flatnonzero(moves.any(axis=1))  # a value that is repeated tells nothing of speed
    if len(changes) < 8 or np.abs(moves).max() <= LEAST_LEAP:
        return dropped, []
    moves, sizes = moves[changes], _distance(moves[changes], 0)
    # Messages come in bursts, so no step counts as briefer than most are.
    period = np.quantile(np.diff(time[changes]), 0.9)
    durations = np.maximum(np.diff(time)[changes], period)
    fast = (np.abs(moves) > fastest * durations[:, None]).any(axis=1)
    fast &= sizes > max(LEAST_LEAP, 10 * np.median(sizes))
    beside, found = np.r_[0, sizes, 0], []
    for start, stop in runs(fast):
        abrupt = sizes[start] > ABRUPT * beside[start] and sizes[stop - 1] > ABRUPT * beside[stop + 1]
        onward = np.sum(moves[start + 1 : stop] * moves[start : stop - 1], axis=1) > 0
        returns = _distance(positions[changes[stop - 1] + 1], positions[changes[start]]) < sizes[start] / 2
        abrupt &= returns or sizes[start] > STALL_SPEED * durations[start]
        if abrupt and not (len(onward) > 4 and onward.mean() > 0.8 and durations[start:stop].sum() > 0.1):
            found.append((changes[start], changes[stop - 1] + 1))
    if not found:
        return dropped, []
    speed, lasting = np.quantile((sizes / durations)[~fast], 0.9), []
    # The stretch with the most motion is believed, and the leaps are followed outwards from it.
    main = int(np.argmax(np.diff(np.searchsorted(changes, [0, *np.ravel(found), len(time)]))[::2]))
    for waiting in deque(found[main:]), deque(pair[::-1] for pair in reversed(found[:main])):
        while waiting:
            good, landing = waiting[0]
            inward = 1 if landing > good else -1
            size = _distance(positions[good + inward], positions[good])
            ends = np.array([end for _, end in islice(waiting, 100)])
            away, off = (_distance(positions[rows], positions[good]) for rows in (ends - inward, ends))
            elapsed = np.abs(time[ends] - time[good])
            stale = _distance(positions[ends - inward], positions[landing]) < LEAST_LEAP
            back = (off < away) & (off < size / 2 + speed * elapsed) & ((elapsed < 1.5) | stale)
            for _ in range(1 + int(np.argmax(back))):
                landing = waiting.popleft()[1]
            dropped[min(good, landing) + 1 : max(good, landing)] = True
            if not back.any():
                lasting.append((good, landing))
    unexplained = []
    for good, landing in lasting:
        beyond = slice(landing, None) if landing > good else slice(landing + 1)
        kept, size = positions[beyond][~dropped[beyond]], _distance(positions[landing], positions[good])
        if len(kept) < 5 or np.ptp(kept, axis=0).max() < min(0.1 * size, 0.05):
            dropped[beyond] = True
        else:
            unexplained.append((int(max(good, landing)), float(size)))
    return dropped, [(row, size) for row, size in unexplained if not dropped[row]]
