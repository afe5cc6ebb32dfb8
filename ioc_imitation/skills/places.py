"""Places: where the hand is at an event, and which object, if any, it follows there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..learning.criterion import Score, contenders
from . import frames
from .events import PASSING, Event
from .stages import NEGLIGIBLE, VARIED

NEAR = 0.2
"""Metres. Until varied demonstrations say otherwise, the hand follows the nearest object within this."""

ABOVE = 0.1
"""Metres, horizontally. A motion that ends this near to its last place ends with it, and is not parked."""

UNSEEN_MOVE, SETTLE = 1.0, 0.2
"""Seconds for a gripper's move that the recordings do not resolve, and of rest before and after any."""


@dataclass(frozen=True, eq=False)
class Place:
    """The end of a stage.

    Attributes:
        kind: "start", "grasp", "release", "mark" or "end".
        pose, posture: the hand and the joints there by default.
        follows: the object or the earlier place that it moves with, or "".
        turns: whether it also turns with that.
        swings: whether, told its position alone, it turns with its bearing from the robot's base.
        scatter: the RMS distance of the demonstrations there, in metres, in the frame of what it follows.
        passing: whether the hand goes through without stopping.
        before, after, seconds: the gripper's move.
    """

    name: str
    kind: str
    pose: np.ndarray
    posture: np.ndarray
    follows: str = ""
    turns: bool = True
    swings: bool = False
    scatter: float | None = None
    passing: bool = False
    before: float = 0.0
    after: float = 0.0
    seconds: float = 0.0

    @property
    def grips(self) -> bool:
        return self.kind in ("grasp", "release")

    @property
    def named(self) -> bool:
        """Whether it is a place of the task, which the user may move."""
        return self.grips or self.kind == "mark"

    @property
    def rest(self) -> float:
        """Seconds for which the arm stands still here."""
        return (self.seconds + 2 * SETTLE) * (self.grips and not self.passing)


def carried(pose: np.ndarray, source: np.ndarray, target: np.ndarray, *, turns: bool = True) -> np.ndarray:
    """Return where a pose goes when what it follows goes from `source` to `target`."""
    turn = target[..., :3, :3] @ source[..., :3, :3].mT if turns else np.eye(3)
    return frames.pose(
        target[..., :3, 3] + np.matvec(turn, (pose - source)[..., :3, 3]), turn @ pose[..., :3, :3]
    )


def swung(pose: np.ndarray, position: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return a pose at another position, turned as an arm turns it by swinging there."""
    turn = frames.about_vertical(frames.bearing(position - base) - frames.bearing(pose[..., :3, 3] - base))
    return frames.pose(position, turn @ pose[..., :3, :3])


def is_passing(events: Sequence[Event]) -> bool:
    return min(event.pace for event in events) > PASSING


def held_out(poses: np.ndarray, size: float = 0.0) -> Score:
    """Score the belief that some poses are one: how far each is from the mean of the others."""
    others = (poses.sum(0) - poses) / max(len(poses) - 1, 1)
    return Score(np.hypot(frames.distance(poses, others) * (len(poses) > 1), NEGLIGIBLE), size)


def fit_place(
    place: Place, poses: np.ndarray, leaders: Mapping[str, np.ndarray], believed: str, base: np.ndarray
) -> Place:
    """Find what the hand follows at a place, and where it is by default.

    Args:
        poses: the hand's in each demonstration, shape (D, 4, 4); likewise each of `leaders`.
        believed: the one that it follows unless they show otherwise, or "".
    """
    defaults = {name: frames.typical(each) for name, each in leaders.items()}
    views = {("", True): poses} | {
        (name, turns): carried(poses, each, defaults[name], turns=turns)
        for name, each in leaders.items()
        for turns in (True, False)
        if name == believed or frames.scatter(each[:, :3, 3]) > VARIED / 2
    }
    scores = {key: held_out(view, 2 * (key[0] != believed) + (not key[1])) for key, view in views.items()}
    follows, turns = contenders(scores)[0] if len(poses) > 2 else (believed, True)
    view = views[follows, turns]
    pose, swings = frames.typical(view), place.swings
    if len(poses) > 2 and frames.scatter(view[:, :3, 3]) > VARIED:
        points = np.tile(pose[:3, 3], (len(view), 1))
        turned = {True: swung(view, points, base), False: frames.pose(points, view[:, :3, :3])}
        swings = contenders({key: held_out(each, key != swings) for key, each in turned.items()})[0]
        pose = frames.typical(turned[swings])
    scatter = frames.scatter(view[:, :3, 3]) if len(view) > 1 else None
    return replace(place, pose=pose, follows=follows, turns=turns, swings=swings, scatter=scatter)


def nearest(poses: np.ndarray, objects: Mapping[str, np.ndarray]) -> str:
    """Return the object that is nearest to the hand's poses, if any is near."""
    gaps = {
        name: np.median(np.linalg.norm((each - poses)[:, :3, 3], axis=1)) for name, each in objects.items()
    }
    return min((name for name in gaps if gaps[name] < NEAR), key=gaps.__getitem__, default="")


def with_gripper(place: Place, events: Sequence[Event], speed: float) -> Place:
    """Add the gripper's typical move, no faster than its joint's limit of `speed`."""
    before, after, seconds = np.median(
        [[each.before, each.after, each.seconds] for each in events], 0
    ).tolist()
    passing = is_passing(events)
    seconds = max(seconds, 0.1) if passing else np.clip(seconds or UNSEEN_MOVE, 0.5, 2.0)
    seconds = max(float(seconds), 1.5 * abs(after - before) / speed)
    return replace(place, passing=passing, before=before, after=after, seconds=seconds)
