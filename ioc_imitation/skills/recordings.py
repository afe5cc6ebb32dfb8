"""Recordings as the hand's poses, with the gripper and the objects beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from ..demonstrations.checks import check
from ..demonstrations.matching import match
from ..errors import InputError
from ..motions import Demonstration, resample
from ..systems import Robot, System
from . import frames
from .kinematics import Hand

RATE = 100.0
"""Samples a second that are kept, at most."""

JITTER = 0.03
"""A gripper's joint that keeps within this share of its range does nothing."""


@dataclass(frozen=True, eq=False)
class Take:
    """One recording, on a clock from 0.

    Attributes:
        hand: its poses, shape (n, 4, 4); likewise each of `objects`.
        joints: shape (n, p), where p is 0 if they were not recorded.
    """

    source: str
    time: np.ndarray
    hand: np.ndarray
    joints: np.ndarray
    gripper: np.ndarray | None
    objects: Mapping[str, np.ndarray]

    def hand_at(self, times: np.ndarray) -> np.ndarray:
        poses = resample(self.time, self.hand.reshape(-1, 16), times).reshape(-1, 4, 4)
        return frames.pose(poses[:, :3, 3], frames.nearest_rotation(poses[:, :3, :3]))

    def joints_at(self, times: np.ndarray) -> np.ndarray:
        return resample(self.time, self.joints, times) if self.joints.size else np.zeros((len(times), 0))

    def between(self, first: float, last: float) -> np.ndarray:
        """Return the hand's poses from one time to another."""
        return self.hand_at(np.r_[first, self.time[(self.time > first) & (self.time < last)], last])


def arm_of(robot: Robot) -> Robot:
    """Return the robot with every joint locked that does not carry its hand, driven by accelerations."""
    model = robot.model
    carriers = {
        model.names[joint] for joint in model.supports[model.frames[model.getFrameId(robot.hand)].parentJoint]
    }
    carriers |= {robot.mimics[joint] for joint in carriers & robot.mimics.keys()}
    idle = {
        joint: float(position)
        for joint, position in zip(robot.joints, robot.rest_positions, strict=True)
        if joint not in carriers or joint in robot.gripper
    }
    return robot.replace(locked=robot.locked | idle, drive="acceleration", hand=robot.hand)


def read_takes(system: System, recordings: Sequence[Demonstration]) -> tuple[Hand, list[Take], list[str]]:
    """Return the hand of the arm that the recordings move, them as checked, and notes."""
    if not isinstance(system, Robot) or system.actuated != system.joints:
        raise InputError(
            "Grippers, objects, marks and hand poses need a robot whose joints are all driven. "
            "Give such a robot, or record its joints alone."
        )
    recordings = [replace(each, source=PurePath(each.source).name) for each in recordings]
    notes = [*system.notes, *(f"{each.source}: {note}" for each in recordings for note in each.notes)]
    kinds = {0 if each.hand is None or each.positions.size else each.hand.shape[1] for each in recordings}
    if len(kinds) > 1:
        raise InputError(
            "The recordings differ in kind: joints, hand positions or whole hand poses. Give one kind."
        )
    if kinds == {0}:
        # Only the positions are learned from, so the rest need not be checked.
        matched, recordings, said = match(
            system, [replace(r, velocities=None, controls=None) for r in recordings]
        )
        recordings, found = check(matched, recordings)
        assert isinstance(matched, Robot)
        hand, notes = Hand(matched.driven_by("acceleration")), notes + said + found
    else:
        hand = Hand(arm_of(system))
    names = [name for name in recordings[0].objects if all(name in each.objects for each in recordings)]
    if lacking := sorted({name for each in recordings for name in each.objects} - {*names}):
        notes.append(f"Not every recording has {', '.join(lacking)}, so it is ignored.")
    ranges = dict(
        zip(system.joints, np.nan_to_num(np.diff(system.hard_limits, axis=0)[0], posinf=0), strict=True)
    )
    return (
        hand,
        [_take(hand, each, names, JITTER * ranges.get(each.gripper_name, 0)) for each in recordings],
        notes,
    )


def _take(hand: Hand, recording: Demonstration, objects: list[str], least_stroke: float) -> Take:
    ticks = np.floor((recording.time - recording.time[0]) * RATE + 1e-6)
    kept = recording.take(np.union1d(np.unique(ticks, return_index=True)[1], [len(ticks) - 1]))
    for name, values in {"the hand": kept.hand, **kept.objects}.items():
        if values is not None and values.shape[1] == 7 and not np.linalg.norm(values[:, 3:], axis=1).all():
            raise InputError(f"{kept.source}: a quaternion of {name} is zero. Remove that sample.")
    posed = kept.hand if not kept.positions.size else None
    poses = hand.poses(kept.positions) if posed is None else frames.from_columns(posed)
    seen = {name: frames.from_columns(kept.objects[name]) for name in objects}
    gripper = kept.gripper if kept.gripper is not None and np.ptp(kept.gripper) > least_stroke else None
    return Take(kept.source, kept.time, poses, kept.positions, gripper, seen)
