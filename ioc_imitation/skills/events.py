"""The gripper's events: which of its moves are grasps and releases.

A gripper may start closed, open on the way, close part way onto the object, try again, open, and close
on nothing. A grasp is a closing that is followed by a carry, and a release is the opening that ends it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..demonstrations.smoothing import white_noise
from ..errors import InputError
from . import frames
from .recordings import Take

SWING = 0.12
"""The share of the gripper's range by which it must turn back for a new move to begin."""

CARRY = 0.02
"""Metres that the hand must go for anything to have been carried or lifted."""

FUMBLE = 0.2
"""A carry shorter than this share of the longest is a grasp that failed."""

PASSING = 0.5
"""Above this share of its top speed, the hand has not stopped for an event."""


@dataclass(frozen=True)
class Event:
    """A move of the gripper from `before` to `after`, or a mark, in one recording.

    Attributes:
        kind: "grasp", "release" or "mark".
        time: when the fingers meet the object or let it go.
        seconds: how long the move takes; 0 if it falls between two samples.
        pace: the hand's speed then, as a share of its top speed.
    """

    kind: str
    time: float
    before: float = 0.0
    after: float = 0.0
    seconds: float = 0.0
    pace: float = 1.0


def find_events(takes: Sequence[Take], closed: str | None) -> tuple[list[Take], list[list[Event]], list[str]]:
    """Return the recordings that have the commonest sequence of events, their events, and notes.

    Args:
        closed: whether the gripper's "low" or "high" values close it; by default the hand's path tells.
    """
    if closed not in (None, "low", "high"):
        raise InputError(f"`closed` is {closed!r}. Say 'low' or 'high'.")
    gripping = [each for each in takes if each.gripper is not None]
    turned = 2 * sum(map(_closes_upwards, gripping)) > len(gripping) if closed is None else closed == "high"
    found = [_events(each, -1.0 if turned else 1.0) for each in takes]
    orders = [tuple(event.kind for event in events) for events in found]
    usual = max(Counter(orders).items(), key=lambda item: (bool(item[0]), item[1]))[0]
    notes = ["The gripper is taken to close as its value rises; --closed low says otherwise."] * turned
    notes += [
        f"{take.source} has {', '.join(order) or 'no grasp or release'}, where the others have "
        f"{', '.join(usual)}. It was left out."
        for take, order in zip(takes, orders, strict=True)
        if order != usual
    ]
    kept = [index for index, order in enumerate(orders) if order == usual]
    return [takes[index] for index in kept], [found[index] for index in kept], notes


def _turning_points(opening: np.ndarray, swing: float) -> list[int]:
    """Return the samples at which a signal peaks or bottoms out, ignoring swings below a size."""
    points, low, high, rising = list[int](), 0, 0, None
    for index, value in enumerate(opening.tolist()):
        low, high = index if value < opening[low] else low, index if value > opening[high] else high
        if rising is not True and value > opening[low] + swing:
            points, rising, high = [*points, low], True, index
        elif rising is not False and value < opening[high] - swing:
            points, rising, low = [*points, high], False, index
    return [*points, high if rising else low] if points else []


def _moves(take: Take, sign: float) -> list[Event]:
    """Return every closing, as a grasp, and every opening, as a release. It opens towards `sign`."""
    if take.gripper is None:
        return []
    opening, time = sign * take.gripper, take.time
    points = _turning_points(opening, max(SWING * np.ptp(opening), 10 * white_noise(opening[:, None])[0]))
    later, earlier = (take.hand_at(time + shift) for shift in (0.15, -0.15))
    speeds = frames.distance(later, earlier)
    moves = []
    for first, last in pairwise(points):
        done = (opening[first : last + 1] - opening[first]) / (opening[last] - opening[first])
        finish = int(np.argmax(done >= 0.85))
        begin = int(np.flatnonzero(done[:finish] <= 0.15)[-1])
        closing = opening[last] < opening[first]
        rows = slice(first + begin, first + finish + 1)
        when = np.interp(0.8 if closing else 0.2, np.maximum.accumulate(done[begin : finish + 1]), time[rows])
        seconds = np.ptp(time[rows]) / 0.7 * (finish > begin + 1)
        pace = np.interp(when, time, speeds) / max(np.quantile(speeds, 0.98), 1e-9)
        levels = take.gripper[first + begin - np.argmax(done[begin::-1] <= 0.03)], take.gripper[last]
        moves.append(Event("grasp" if closing else "release", *map(float, (when, *levels, seconds, pace))))
    return moves


def _travel(take: Take, first: float, last: float) -> float:
    poses = take.between(first, last)
    return float(frames.distance(poses, poses[0]).max())


def _looks_like_a_grasp(take: Take, move: Event, since: float, until: float) -> bool:
    """Tell whether the hand comes down to a move of the gripper, stops, and goes up from it."""
    rises = []
    for poses in take.between(since, move.time)[::-1], take.between(move.time, until):
        offsets = (poses - poses[0])[:, :3, 3]
        nearby = np.argmax(np.append(np.linalg.norm(offsets, axis=1), np.inf) > 0.15)
        rises.append(offsets[:nearby, 2].max())
    return bool(move.pace < PASSING / 2 and min(rises) > CARRY)


def _closes_upwards(take: Take) -> bool:
    moves = _moves(take, 1.0)
    return (
        len(moves) > 1
        and moves[0].kind == "release"
        and _looks_like_a_grasp(take, moves[0], 0.0, moves[1].time)
    )


def _events(take: Take, sign: float) -> list[Event]:
    moves = _moves(take, sign)
    if not moves or take.gripper is None:
        return []
    if moves[0].kind == "release":
        if len(moves) == 1:  # it began with the object in its hand
            return moves if _travel(take, 0.0, moves[0].time) > CARRY else []
        moves = moves[1:]
    stroke = np.ptp(take.gripper)
    holds: list[list[Event]] = []
    for hold in (moves[index : index + 2] for index in range(0, len(moves), 2)):
        if holds and _travel(take, holds[-1][-1].time, hold[0].time) < CARRY:
            if sign * (holds[-1][0].after - hold[0].after) > SWING * stroke:
                continue  # it closed on nothing, further than the object let it
            if len(hold) == 2 and _travel(take, holds[-1][0].time, holds[-1][1].time) > CARRY:
                holds[-1][1] = hold[1]  # it loosened its grip and took it again
                continue
        holds.append(hold)
    # A last closing that is never undone is mostly on nothing.
    if (
        holds[1:]
        and not holds[-1][1:]
        and not _looks_like_a_grasp(take, holds[-1][0], holds[-2][-1].time, take.time[-1])
    ):
        holds.pop()
    carries = [_travel(take, hold[0].time, hold[1].time if hold[1:] else take.time[-1]) for hold in holds]
    least = max(CARRY, FUMBLE * max(carries))
    real = [hold for hold, carry in zip(holds, carries, strict=True) if carry > least] or holds[-1:]
    real = [hold for hold in real if hold[0].pace < PASSING] or real
    return [_settled(take, event, hold) for hold in real for event in hold]


def _settled(take: Take, event: Event, hold: list[Event]) -> Event:
    """Give a grasp and its release the width at which the object is held."""
    assert take.gripper is not None
    times = np.linspace(hold[0].time, hold[1].time if hold[1:] else take.time[-1], 21)[1:]
    width = float(np.median(np.interp(times, take.time, take.gripper)))
    if abs(width - hold[0].after) > abs(width - hold[0].before):  # the recording ends as it closes
        width = hold[0].after
    return replace(event, after=width) if event.kind == "grasp" else replace(event, before=width)
