"""Places that no event shows: those that the user marks, and objects that the hand goes by."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..errors import InputError
from . import frames
from .passages import Passages
from .places import NEAR, carried, held_out
from .recordings import Take
from .stages import VARIED

MARGIN = 0.05
"""The share of a stage, at each end, in which there is no room for another place."""


def marked(name: str, time: float, stages: Sequence[Passages]) -> np.ndarray:
    """Return the time in each recording that matches one in the first."""
    for stage in stages:
        phases = np.linspace(0, 1, stage.times.shape[1])
        if MARGIN < (phase := np.interp(time, stage.times[0], phases)) < 1 - MARGIN:
            return np.array([np.interp(phase, phases, own) for own in stage.times])
    spans = ", ".join(
        "{:.3g} to {:.3g} s".format(*np.quantile(stage.times[0], [MARGIN, 1 - MARGIN])) for stage in stages
    )
    raise InputError(
        f"At {time:g} s of the first recording the hand is not on its way between two places, so {name!r} "
        f"cannot be marked there. Choose a time from {spans}."
    )


def passed_objects(
    takes: Sequence[Take], stages: Sequence[Passages], taken: Collection[str]
) -> Mapping[str, np.ndarray]:
    """Return the times at which the hand is at each object that it goes out of its way for.

    The object must have been moved between the recordings, and tell where the hand passes twice as well as
    the stage's own ends do.
    """
    found, rows = {}, np.arange(len(takes))
    for name in takes[0].objects.keys() - {*taken} if len(takes) > 2 else ():
        poses = np.array([take.objects[name][0] for take in takes])
        for stage in stages if frames.scatter(poses[:, :3, 3]) > VARIED else ():
            gaps = np.linalg.norm(stage.hand[..., :3, 3] - poses[:, None, :3, 3], axis=-1)
            size = gaps.shape[1] - 1
            at = int(gaps.mean(0).argmin())
            if not (MARGIN < at / size < 1 - MARGIN and gaps[:, at].max() < NEAR):
                continue
            hand, ends = frames.pose(stage.hand[:, at, :3, 3], np.eye(3)), stage.hand[:, [0, -1]]
            between = [ends[:, 0] + share * (ends[:, 1] - ends[:, 0]) for share in np.linspace(0, 1, 5)]
            own, *rivals = (held_out(carried(hand, each, each[0], turns=False)) for each in (poses, *between))
            if own.loss < min(rival.loss for rival in rivals) - np.log(2):
                found[name] = stage.times[rows, at]
    return dict(sorted(found.items()))
