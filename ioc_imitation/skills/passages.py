"""One stage of every recording, without the waiting and on one clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..demonstrations.alignment import warps
from ..demonstrations.smoothing import white_noise
from . import frames
from .recordings import Take

STILL = 0.005
"""Metres within which the hand counts as waiting, unless its noise is larger."""

SETTLING = (0.15, 0.4)
"""The least and the most seconds that the hand is given for those last millimetres of a stop."""

LONGEST_PAUSE = 3.0
"""Seconds. A pause on the way, such as a pour's, is kept for as long as most recordings have it."""

BLUR = 0.05
"""Seconds over which a passage is smoothed."""


@dataclass(frozen=True, eq=False)
class Passages:
    """D recordings of a stage at S phases, which are even in their mean time.

    Attributes:
        times: on each recording's own clock, shape (D, S).
        hand, joints: shape (D, S, 4, 4) and (D, S, p).
    """

    duration: float
    times: np.ndarray
    hand: np.ndarray
    joints: np.ndarray


def smoothed(values: np.ndarray, width: float) -> np.ndarray:
    """Blur rows by a Gaussian of so many samples, and add back the blur of what that took. The ends stay."""
    half = min(int(4 * width) + 1, len(values) - 1)
    kernel = np.exp(-((np.arange(-half, half + 1) / width) ** 2) / 2)

    def blurred(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [(half, half)] + [(0, 0)] * (rows.ndim - 1), "reflect", reflect_type="odd")
        return np.lib.stride_tricks.sliding_window_view(padded, len(kernel), 0) @ kernel / kernel.sum()

    once = blurred(values)
    return once + blurred(values - once)


def passages(
    takes: Sequence[Take],
    spans: np.ndarray,
    stops: tuple[bool, bool],
    shape: Callable[[np.ndarray], np.ndarray],
) -> Passages:
    """Cut a stage out of each recording, and warp their clocks onto each other.

    Args:
        spans: its first and last time in each, shape (D, 2).
        stops: whether the hand rests at its two ends.
        shape: turns poses (D, S, 4, 4) into the numbers (D, S, ...) that are matched, in metres.
    """
    steps = [_steps(take, first, last, stops) for take, (first, last) in zip(takes, spans, strict=True)]
    longest = min(np.median([pauses.max(initial=0) for *_, pauses in steps]), LONGEST_PAUSE)
    clocks = [
        np.append(0, np.cumsum(lengths * np.minimum(1, max(longest, SETTLING[1]) / np.maximum(pauses, 1e-9))))
        for _, lengths, pauses in steps
    ]
    duration = float(np.median([clock[-1] for clock in clocks]))
    phases = np.linspace(0, 1, int(np.clip(duration / 0.03, 40, 300)))

    def sampled(lagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = np.array(
            [
                np.interp(warp * clock[-1], clock, own[0])
                for warp, clock, own in zip(lagged, clocks, steps, strict=True)
            ]
        )
        return times, np.array([take.hand_at(own) for take, own in zip(takes, times, strict=True)])

    times, hand = sampled(np.tile(phases, (len(takes), 1)))
    if len(takes) > 1:
        times, hand = sampled(warps(shape(hand)))
    joints = np.array([take.joints_at(own) for take, own in zip(takes, times, strict=True)])
    width = BLUR / duration * len(phases)
    hand, joints = (smoothed(each.swapaxes(0, 1), width).swapaxes(0, 1) for each in (hand, joints))
    return Passages(
        duration, times, frames.pose(hand[..., :3, 3], frames.nearest_rotation(hand[..., :3, :3])), joints
    )


def _steps(take: Take, first: float, last: float, stops: tuple[bool, bool]) -> tuple[np.ndarray, ...]:
    """Return fine times, the seconds that each interval is to take, and the length of the pause it is in."""
    times = np.linspace(first, last, int(np.clip((last - first) / 0.01, 20, 6000)))
    poses, step = take.hand_at(times), max(times[1] - times[0], 1e-6)
    still = max(STILL, 6 * float(white_noise(take.hand[:, :3, 3]).max()))
    lengths, pauses = np.full(len(times) - 1, step), np.zeros(len(times) - 1)
    moving = np.ones(len(lengths), bool)
    for stop, way in zip(stops, (1, -1), strict=True):
        away = frames.distance(poses[::way][1:], poses[::way][0]) > still
        if stop:
            count = max(int(np.argmax(np.append(away, True))), 1)
            lengths[::way][:count], moving[::way][:count] = np.clip(count * step, *SETTLING) / count, False
    lag = min(round(SETTLING[1] / step), len(lengths))
    calm = frames.distance(poses[lag:], poses[:-lag]) < still / 2
    paused = (np.convolve(calm, np.ones(lag)) > 0) & moving
    for begin, end in np.flatnonzero(np.diff(np.r_[0, paused, 0])).reshape(-1, 2):
        pauses[begin:end] = (end - begin) * step
    return times, lengths, pauses
