"""Demonstrations that go different ways, and one that is far from all others."""

from collections.abc import Sequence

import numpy as np

from ..motions import Demonstration
from .alignment import by_arc_length
from .repeats import evenly

APART = 3.0
"""Groups lie this many times further apart than the demonstrations within one."""

PLAINLY = 0.1
"""Their shapes also differ by this share of the motion's extent, RMS."""


def largest_group(demonstrations: Sequence[Demonstration]) -> tuple[list[int], list[str]]:
    """Return the demonstrations to learn from, and say which are left out and why.

    Motions between different ends differ for that reason, and belong together. Those between the same ends
    that go different ways do not: their mean goes where nobody went.
    """
    from scipy.sparse.csgraph import connected_components

    count, names = len(demonstrations), np.array([each.source for each in demonstrations])
    if count < 2:
        return [0], []
    paths = np.array([by_arc_length(evenly(each.time, each.positions, 60), 40) for each in demonstrations])
    shares = np.linspace(0, 1, paths.shape[1])[:, None]
    whole, shapes, ends = (
        np.array([np.sqrt(((part - each) ** 2).sum(2).mean(1)) for each in part])
        for part in (paths, paths - (1 - shares) * paths[:, :1] - shares * paths[:, -1:], paths[:, [0, -1]])
    )
    extent = np.median(np.linalg.norm(np.ptp(paths, axis=1), axis=1))
    usual = np.median(np.sort(whole, 1)[:, 1]) if count > 2 else PLAINLY * extent
    apart = (whole > APART * usual) & (shapes > PLAINLY * extent)
    other_way = apart & (shapes > APART * ends)
    labels = connected_components(~other_way)[1]
    # Among repeats of one motion, one with other ends and another shape is a mistake.
    for index in np.flatnonzero((apart.sum(1) == count - 1) & (count > 3)):
        others = np.delete(np.arange(count), index)
        if whole[index, others].min() > APART * np.median(whole[np.ix_(others, others)].max(1)) / 2:
            labels[index] = count + index
    groups = sorted(
        (np.flatnonzero(labels == each) for each in np.unique(labels)), key=lambda g: (-len(g), g[0])
    )
    kept, notes = groups[0], []
    for group in groups[1:]:
        distance = f"{whole[np.ix_(group, kept)].min():.2g} RMS"
        notes.append(
            f"{names[group[0]]} is unlike the others: its path is {distance} from the nearest of theirs. "
            "It is left out."
            if len(group) == 1 < len(kept)
            else f"The demonstrations go different ways, {distance} apart: {', '.join(names[kept])} go one, "
            f"which is learned, and {', '.join(names[group])} another, which is left out. Learn from those "
            "alone to take it."
        )
    return kept.tolist(), notes
