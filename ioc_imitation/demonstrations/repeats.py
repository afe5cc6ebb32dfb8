"""Rest at the ends of a recording, and several repeats in one."""

from dataclasses import dataclass, replace

import numpy as np

from ..motions import Demonstration, resample
from .smoothing import least_jumps, white_noise

PAUSE = 0.3
"""The seconds that a rest must last to be one."""


@dataclass(frozen=True, eq=False)
class Cut:
    """One motion, the samples `first` to `last`; the rests beside it reach to `earliest` and `latest`."""

    recording: Demonstration
    first: int
    last: int
    earliest: int
    latest: int

    @property
    def rests(self) -> np.ndarray:
        """The rest before and after the motion, as shares of its duration."""
        before, start, end, after = self.recording.time[[self.earliest, self.first, self.last, self.latest]]
        return np.array([start - before, after - end]) / (end - start)

    def motion(self, rest: float = 0.0) -> Demonstration:
        """Return the motion, with up to this share of its duration of rest at each end."""
        whole, (start, end) = self.recording, self.recording.time[[self.first, self.last]]
        if self.rests.any():
            whole = replace(whole, rests=(self.earliest < self.first, self.last < self.latest))
        first = max(self.earliest, int(np.searchsorted(whole.time, start - rest * (end - start))))
        stop = min(self.latest + 1, int(np.searchsorted(whole.time, end + rest * (end - start), "right")))
        if (first, stop) == (0, len(whole.time)):
            return whole
        return whole.take(slice(first, stop))


def cut(recording: Demonstration, *, keep_end: bool = False) -> tuple[list[Cut], list[str]]:
    """Find the motions in a recording, and say what was left out.

    Rest is where the positions stay within the sensors' noise. The slow tail of an approach still drifts,
    so it stays.
    """
    time, last = recording.time, len(recording.time) - 1
    moves = _moves(recording) if recording.trim else []
    if not moves:
        return [Cut(recording, 0, last, 0, last)], []
    if keep_end:
        moves[-1] = (moves[-1][0], last)
    groups = _repeats(recording, moves)
    edges = [0, *(index for move in moves for index in move), last]
    cuts = []
    for number, (opening, closing) in enumerate(groups, 1):
        source = recording.source + f" (repeat {number})" * (len(groups) > 1)
        cuts.append(
            Cut(
                replace(recording, source=source),
                moves[opening][0],
                moves[closing][1],
                edges[2 * opening],
                edges[2 * closing + 3],
            )
        )
    if len(cuts) > 1:
        spans = ", ".join(
            f"{time[each.first] - time[0]:.3g} to {time[each.last] - time[0]:.3g} s" for each in cuts[:6]
        )
        return cuts, [
            f"{recording.source}: split at its rests into {len(cuts)} repeats: "
            f"{spans}{', ...' * (len(cuts) > 6)}. A --window keeps it whole."
        ]
    return cuts, []


def _moves(recording: Demonstration) -> list[tuple[int, int]]:
    """Return the first and the last sample of each stretch between rests."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    time, positions = recording.time, recording.positions
    extent, quantum = np.ptp(positions, axis=0).max(), least_jumps(positions)
    tolerance = np.minimum(
        10 * white_noise(positions).max() + 2 * np.median(quantum[np.isfinite(quantum)]) if extent else 0,
        0.01 * extent,
    )
    span = max(3, round(PAUSE / np.median(np.diff(time)))) | 1
    if len(time) < 3 * span:
        return []
    calm = (maximum_filter1d(positions, span, axis=0) - minimum_filter1d(positions, span, axis=0)).max(
        1
    ) <= tolerance
    calm[: span // 2] = calm[-(span // 2) :] = False
    resting = maximum_filter1d(calm, span, mode="constant")
    changes = np.flatnonzero(np.diff(np.concatenate([[True], resting, [True]]) * 1))
    stretches = [
        (max(int(first) - 1, 0), min(int(last), len(time) - 1)) for first, last in changes.reshape(-1, 2)
    ]
    moves = [
        (first, last)
        for first, last in stretches
        if np.ptp(positions[first : last + 1], axis=0).max() > 0.05 * extent and last - first > 4
    ]
    if not moves:
        return []
    # What creeps before the first move or after the last is no rest.
    away = [
        np.flatnonzero(np.abs(positions - np.median(positions[end], 0)).max(1) > tolerance)
        for end in (slice(span), slice(-span, None))
    ]
    moves[0] = (min(moves[0][0], max(int(away[0].min(initial=len(time))) - 1, 0)), moves[0][1])
    moves[-1] = (moves[-1][0], max(moves[-1][1], min(int(away[1].max(initial=0)) + 1, len(time) - 1)))
    return moves


def _repeats(recording: Demonstration, moves: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the first and last move of each repeat of the shortest pattern that recurs, if one does."""
    shapes = np.array(
        [
            evenly(recording.time[first : last + 1], recording.positions[first : last + 1])
            for first, last in moves
        ]
    )
    for period in range(1, (len(moves) + 1) // 2 + 1):
        gaps = np.sqrt(np.mean((shapes[period:] - shapes[:-period]) ** 2, (1, 2)))
        if len(gaps) and (gaps < 0.6 * np.sqrt(recording.positions.var(0).mean())).all():
            if len(moves) % period == 0 and len(moves) > period:
                return [(first, first + period - 1) for first in range(0, len(moves), period)]
            if (
                len(moves) % period == period - 1 > 0
            ):  # the last repeat lacks the way back, so that is no part of one
                return [(first, first + period - 2) for first in range(0, len(moves), period)]
    return [(0, len(moves) - 1)]


def evenly(time: np.ndarray, values: np.ndarray, count: int = 100) -> np.ndarray:
    """Return values at equal steps of phase."""
    clock = np.linspace(time[0], time[-1], count)
    return resample(time, values, clock)
