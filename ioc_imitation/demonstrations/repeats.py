"""Cutting a recording into its motions: without the rest at its ends, and one for each repeat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..motions import Demonstration, resample
from ..systems import Robot, System
from .rest import leads, moves_in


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

    def motion(self) -> Demonstration:
        """Return the motion without its rests."""
        if not self.rests.any():
            return self.recording
        seen = (self.earliest < self.first, self.last < self.latest)
        return replace(self.recording, rests=seen).take(slice(self.first, self.last + 1))


def cut(recording: Demonstration, system: System, *, keep_end: bool = False) -> tuple[list[Cut], list[str]]:
    """Find the motions in a recording, and say what was left out.

    Only a robot's are cut. With passive joints, what seems to creep is balancing, and stays.
    """
    time, last = recording.time, len(recording.time) - 1
    moves = []
    if recording.trim and isinstance(system, Robot):
        moves = moves_in(recording.time, recording.positions, creeps=system.actuated == system.joints)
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


def agreed(cuts: Sequence[Cut]) -> list[Cut]:
    """Move each end that the noise hides towards where the other motions have theirs.

    A lead, over the rise that follows it, is known to sigma and varies between motions by tau. Its
    best guess is  mean + tau^2 / (tau^2 + sigma^2) (own - mean).
    """
    seen = np.array([each.rests > 0 for each in cuts]).mean(0) >= 0.5
    if len(cuts) < 2 or not seen.any():
        return list(cuts)
    found = [leads(each.recording.time, each.recording.positions, each.first, each.last) for each in cuts]
    own, rises, hidden = np.swapaxes(found, 0, 1)
    own, doubts = own / rises, (hidden / rises / 2) ** 2 + 1e-12
    scatter = (1.48 * np.median(np.abs(own - np.median(own, 0)), 0)) ** 2
    # Motions whose rises are unlike, at the two ends, have leads as unlike.
    unlike = np.median(own, 0) ** 2 * np.log(rises[:, 0] / rises[:, 1]).var(ddof=1)
    spread = np.maximum(scatter - np.median(doubts, 0), unlike)
    mean = np.average(own, 0, 1 / (spread + doubts))
    moves = np.clip((mean - own) * doubts / (spread + doubts) * rises, -hidden, hidden) * seen * [-1, 1]
    moved = []
    for each, move in zip(cuts, moves, strict=True):
        time = each.recording.time
        nearest = np.abs(time[:, None] - time[[each.first, each.last]] - move).argmin(0)
        first, last = np.clip(nearest, each.earliest, each.latest).tolist()
        moved.append(replace(each, first=first, last=last) if each.recording.trim else each)
    return moved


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
