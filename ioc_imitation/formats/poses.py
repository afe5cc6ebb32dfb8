"""The poses of objects and of the hand, as columns x, y, z and qx, qy, qz, qw."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from .columns import kind_of, words_of
from .labels import split_unit

HAND = "hand"
AXES = ("x", "y", "z", "qx", "qy", "qz", "qw")

_SEP = r"(?:^|[./_])"
_COLUMN = re.compile(
    rf"/?(.*?)(?:{_SEP}(?:pose|transform))*"
    rf"(?:(?:{_SEP}(?:position|pos|translation))?{_SEP}p?([xyz])"
    rf"|{_SEP}(?:orientation|rotation|rot|quaternion|quat|q)[./_]?q?([xyzw]))"
)
_OF_THE_HAND = {"hand", "ee", "eef", "tcp", "tool", "effector", "gripper", "flange"}
_NO_POSE = {
    "linear",
    "angular",
    "wrench",
    "twist",
    "gyro",
    "imu",
    "mag",
    "euler",
    "rot",
    "rotation",
    "f",
    "m",
}
_NO_POSE |= {"t", "action", "actions", "cmd", "command", "next"}


def pose_columns(labels: Sequence[str], taken: Collection[int]) -> dict[str, dict[str, int]]:
    """Return the column of each axis of each pose, by the name of its object or `HAND`."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    names: dict[str, str] = {}
    for column, label in enumerate(labels):
        if column not in taken and (parts := _COLUMN.fullmatch(split_unit(label)[0])):
            stem, axis = parts[1], parts[2] or f"q{parts[3]}"
            if axis in found[stem]:
                continue
            found[stem][axis] = column
            spelt = label.strip(" /")[: len(stem)]
            names.setdefault(stem, spelt if spelt.casefold() == stem else stem)
    poses: dict[str, dict[str, int]] = {}
    for stem, axes in found.items():
        words = words_of(stem)
        if set(AXES[:3]) <= set(axes) and kind_of(words) in (None, "position") and not words & _NO_POSE:
            whole = AXES if len(axes) == len(AXES) else AXES[:3]
            name = HAND if not stem or words & _OF_THE_HAND else names[stem]
            poses.setdefault(name, {axis: axes[axis] for axis in whole})
    return poses


def continuous(poses: np.ndarray) -> np.ndarray:
    """Return rows of poses with unit quaternions, each of the sign that is nearest to the one before."""
    if poses.shape[1] == 3:
        return poses
    turns = poses[:, 3:] / np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    flips = np.cumsum(np.sum(turns[1:] * turns[:-1], axis=1) < 0)
    turns[1:][flips % 2 == 1] *= -1
    return np.hstack([poses[:, :3], turns])
