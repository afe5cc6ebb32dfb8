"""Where a recording moves and where it rests, by its speed."""

import numpy as np

from ..motions import Demonstration
from .smoothing import least_jumps, white_noise

PAUSE = 0.3
"""The seconds that a rest between two moves must last to be one."""

SLOW = 0.03
"""Of the peak speed."""

TWITCH = 0.02
"""Of the recording's extent: what stays this near to where it begins or ends is no part of the motion."""

MARKS = np.array([0.1, 0.4])
"""Of a move's extent: the times at which it has gone so far are well known, whatever the noise."""


def moves_in(time: np.ndarray, positions: np.ndarray, *, creeps: bool = True) -> list[tuple[int, int]]:
    """Return the first and the last sample of each stretch between rests, in which the body may creep."""
    extent = np.ptp(positions, axis=0).max()
    if len(time) < 10 or not extent:
        return []
    noise = _noise(positions)
    speeds, floor = _speeds(time, positions, noise)
    fast = np.flatnonzero(speeds > max(SLOW * speeds.max(), floor))
    stretches = np.split(fast, 1 + np.flatnonzero((np.diff(time[fast]) > PAUSE) & (np.diff(fast) > 1)))
    moves = [
        [each[0], each[-1]]
        for each in stretches
        if len(each) and np.ptp(positions[each], axis=0).max() > max(0.05 * extent, 10 * noise)
    ]
    if not moves:
        return []
    last = len(time) - 1
    for move, before, after in zip(
        moves, [0, *(end for _, end in moves)], [*(start for start, _ in moves[1:]), last], strict=False
    ):
        for side, rows in enumerate((np.arange(before, move[1] + 1), np.arange(after, move[0] - 1, -1))):
            outer = rows[0] in (0, last)
            inner = abs(move[side] - rows[0])
            if outer:  # a creep that goes far is motion, however slow
                away = np.abs(positions[rows] - positions[rows[0]]).max(1) > TWITCH * extent + 5 * noise
                inner = min(inner, int(away.argmax()))
            begins = _foot(speeds[rows[: inner + 1]], floor, creeps)
            begins = _onset(time[rows], positions[rows], begins, noise)
            # A short stillness is rest only if brisk motion follows as soon; else it is a slow tail.
            brief = outer and abs(time[rows[begins]] - time[rows[0]]) < PAUSE
            move[side] = rows[
                0 if brief and speeds[rows[: 2 * begins + 1]].max() < speeds.max() / 4 else begins
            ]
    return [(int(first), int(final)) for first, final in moves if final - first > 4]


def leads(time: np.ndarray, positions: np.ndarray, first: int, last: int) -> np.ndarray:
    """Return the seconds that a move takes to the first of `MARKS`, on to the next, and out of the noise.

    The columns are from its first sample and, backwards, from its last.
    """
    found, noise = [], _noise(positions)
    for rows in (np.arange(first, last + 1), np.arange(last, first - 1, -1)):
        gaps = positions[rows] - np.median(positions[rows[:3]], 0)
        away = np.maximum.accumulate(np.abs(gaps).max(1))
        near, far, seen = np.interp([*MARKS * away[-1], 5 * noise], away, np.abs(time[rows] - time[rows[0]]))
        found.append([near, far - near + 1e-9, min(seen, near)])
    return np.transpose(found)


def _noise(positions: np.ndarray) -> float:
    """Return the noisiest column's deviation, or what an encoder's counts hide."""
    counts, extent = least_jumps(positions), np.ptp(positions, axis=0).max()
    steps = np.median(counts[np.isfinite(counts)]) * (np.diff(positions, axis=0) == 0).any()
    return float(min(max(white_noise(positions).max(), steps / 4), 0.03 * extent) + 1e-9 * extent)


def _speeds(time: np.ndarray, positions: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """Return the speeds, smoothed until their noise is well below `SLOW`, and the most that noise gives."""
    from scipy.ndimage import gaussian_filter1d

    interval = float(np.median(np.diff(time)))
    width = max(0.5, 0.015 / interval)
    while True:
        smoothed = gaussian_filter1d(positions, width, axis=0, mode="mirror")
        speeds = np.abs(np.gradient(smoothed, axis=0)).max(1) / interval
        floor = 4 * noise / interval / np.sqrt(4 * np.sqrt(np.pi) * width**3)
        if floor < SLOW * speeds.max() or width > len(time) / 50:
            return speeds, floor
        width *= 1.4


def _foot(speeds: np.ndarray, floor: float, creeps: bool) -> int:
    """Follow the speed downhill from its last entry, and return where it stops falling.

    The slow tail of an approach falls all the way, or turns once. It holds no rest, and this returns 0.
    """
    dips = 1 + np.flatnonzero((speeds[1:-1] <= speeds[:-2]) & (speeds[1:-1] <= speeds[2:]))
    dips = dips if creeps else dips[:0]
    still = np.flatnonzero(speeds <= floor)
    return int(max(dips.max(initial=0) * (len(dips) > 1 or len(still) > 2), still.max(initial=0)))


def _onset(time: np.ndarray, positions: np.ndarray, near: int, noise: float) -> int:
    """Return the sample t0 near this one from which q = q0 + a (t - t0)^p + b (t - t0)^(p + 1) fits best.

    p is 1 or 2; a higher power would fit from almost any t0. A smooth start hides in the noise for a while,
    so the first sample is kept if it fits about as well. An exponential tail has no onset, and is followed
    until it is a tenth of the noise.
    """
    if near == 0:
        return 0
    beside = np.flatnonzero(np.abs(time[: near + 1] - time[near]) < PAUSE)
    drifts = positions[beside].std(0).max() > 2 * noise
    clear = near + int(np.argmax(np.abs(positions[near:] - positions[near]).max(1) > 30 * noise))
    first = max(0, min(near - 2 * (clear - near) - 3, beside[0] if drifts else near))
    clock, values = (
        np.abs(time[first : clear + 2] - time[first]),
        positions[first : clear + 2] - positions[first],
    )
    clock /= clock[-1]

    def misfits(designs: np.ndarray) -> np.ndarray:
        """Return chi^2 for each of some designs (..., samples, terms)."""
        bases = np.linalg.qr(designs)[0]
        return ((values - bases @ (bases.mT @ values)) ** 2).sum((-2, -1)) / noise**2

    onsets = np.unique(np.linspace(0, max(clear - 1 - first, 0), 60).astype(int))
    since = np.maximum(clock - clock[onsets, None], 0)[..., None]
    sharp = misfits(np.stack([since ** np.array([0, p, p + 1]) for p in (1, 2)])).min(0)
    rates = np.geomspace(2, 40, 30)
    tails = misfits(np.exp(rates[:, None, None] * (clock[:, None] - 1) * np.array([0, 1])))
    # A hand that rests on a robot makes it creep by more than the noise, which hides all finer detail.
    if drifts and tails.min() > 1.5 * values.size:
        return near
    if first == 0 and sharp[0] <= sharp.min() + 9:
        return 0
    constant = len(clock) / rates[tails.argmin()]  # in samples
    # A power of time passes for an exponential in the noise, but then grows more slowly.
    later = np.abs(
        positions[[clear, min(clear + round(1.5 * constant), len(time) - 1)]] - positions[first]
    ).max(1)
    fits = len(clock) > 20 and tails.min() <= sharp.min() + 2 * positions.shape[1] + 4
    if (drifts or fits) and later[1] > 0.7 * np.exp(1.5) * later[0]:
        return max(0, clear - int(np.log(300) * constant))
    level = onsets[sharp <= sharp.min() + 1]
    begins = first + int(np.median(level) if sharp.min() > 1 else level[-1])
    return begins * (begins > 2)


def at_rest(demonstration: Demonstration, noise: float) -> list[bool]:
    """Tell whether a motion begins and ends at rest. It does unless it is seen to be under way there.

    That takes a recorded velocity, or a speed in the outermost samples that is clear of the positions' noise
    and about that of the next ones. A motion from rest gains speed, if only within a sample.
    """
    found, velocities = [], demonstration.velocities
    for seen, side in zip(demonstration.rests, (1, -1), strict=True):
        time, positions = demonstration.time[::side], demonstration.positions[::side]
        if velocities is not None:
            least = 4 * white_noise(velocities) + 1e-3 * np.abs(velocities).max()
            found.append(seen or bool((np.abs(velocities[::side][0]) <= least).all()))
            continue
        distances = np.linalg.norm(positions - positions[0], axis=1)
        near = int(np.argmax(distances > 20 * noise + 1e-4 * distances.max()))
        far = min(3 * near, len(time) - 1)
        outer, inner = (
            np.linalg.norm(positions[b] - positions[a]) / abs(time[b] - time[a] or 1)
            for a, b in ((0, near), (near, far))
        )
        found.append(seen or not (0 < near <= max(1, len(time) / 20) and outer > 0.85 * inner))
    return found
