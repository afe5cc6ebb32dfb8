"""Which joints of a URDF move freely, which follow them, and how far they may go."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from xml.etree.ElementTree import Element

import numpy as np
import pinocchio as pin

from ..errors import InputError
from .changes import LIMITS, apply_changes
from .hands import gripper_joints, tool_frame
from .urdf import build_model, parse

MAX_JOINTS = 100
"""The most joints that may move; locked ones do not count."""

LOCK_SLACK = 1.0
"""Joints may rest past their stated limits, but a lock farther out than this is in the wrong unit."""


def _stated_limits(model: pin.Model, name: str) -> np.ndarray:
    """Return a joint's lowest and highest position, its speed and its effort; zeros in a URDF mean unset."""
    joint = model.joints[model.getJointId(name)]
    low, high = model.lowerPositionLimit[joint.idx_q], model.upperPositionLimit[joint.idx_q]
    if joint.nq == 2 or low == high == 0:
        low, high = -np.inf, np.inf
    speed, effort = model.velocityLimit[joint.idx_v], model.effortLimit[joint.idx_v]
    limits = np.array([low, high, *(each if each > 0 else np.inf for each in (speed, effort))])
    return np.where(np.abs(limits) > 1e15, np.copysign(np.inf, limits), limits)


def _soften_limits(model: pin.Model, joints: Sequence[Element]) -> dict[str, np.ndarray]:
    """Narrow joints' ranges to the soft limits of their <safety_controller>. Return their hard limits."""
    hard = {}
    for joint in joints:
        safety, name = joint.find("safety_controller"), joint.attrib["name"]
        if safety is None or joint.get("type") not in ("revolute", "prismatic"):
            continue
        low, high = hard[name] = _stated_limits(model, name)[:2]
        soft = float(safety.get("soft_lower_limit", "-inf")), float(safety.get("soft_upper_limit", "inf"))
        # Exporters write zeros for unset, and those or any others that leave no room are no limits.
        if (low := max(low, soft[0])) < (high := min(high, soft[1])):
            index = model.joints[model.getJointId(name)].idx_q
            model.lowerPositionLimit[index], model.upperPositionLimit[index] = low, high
    return hard


class Linkage:
    """A URDF's model without its locked joints, with the map q_model = coupling q + offset of mimic joints.

    `joints`, `locked`, `model`, `parents`, `mimics` and `gripper` are `Robot`'s, and `hand` is its default.
    `inertias` are the URDF's own, by joint, before any changes.
    """

    def __init__(self, urdf: str, locked: Mapping[str, float], changes: Mapping[str, float]) -> None:
        whole, described = build_model(urdf), parse(urdf).findall("joint")
        self.hard_limits = _soften_limits(whole, described)
        self.inertias = {name: whole.inertias[index].copy() for index, name in enumerate(whole.names)}
        apply_changes(whole, changes)
        self._changes = changes
        mimics = {
            joint.attrib["name"]: (
                tag.attrib["joint"],
                float(tag.get("multiplier", 1)),
                float(tag.get("offset", 0)),
            )
            for joint in described
            if (tag := joint.find("mimic")) is not None and joint.get("type") != "fixed"
        }
        names = list(whole.names)[1:]
        self.parents = {
            name: whole.names[parent] if parent else ""
            for name, parent in zip(names, list(whole.parents)[1:], strict=True)
        }
        self.mimics = {name: leader for name, (leader, _, _) in mimics.items()}
        leaders = [name for name in names if name not in mimics]
        # A name with * stands for all that it matches, unless they are named too.
        self.locked = locked = {
            joint: float(locked.get(joint, position))
            for name, position in locked.items()
            for joint in [each for each in leaders if "*" in name and fnmatchcase(each, name)] or [name]
        }
        for joint, position in locked.items():
            if joint not in leaders:
                raise InputError(f"There is no joint {joint!r} to lock. Choose from: {', '.join(leaders)}.")
            low, high = _stated_limits(whole, joint)[:2]
            if not (np.isfinite(position) and low - LOCK_SLACK <= position <= high + LOCK_SLACK):
                raise InputError(
                    f"{joint} cannot be locked at {position:g}. "
                    f"Give a position from {low:g} to {high:g}, in rad or m."
                )
        self.joints = tuple(name for name in leaders if name not in locked)
        if not self.joints:
            raise InputError(
                "The robot has no joint that moves. Give a URDF with a revolute or prismatic joint."
            )
        coupling, offset = np.zeros((len(names), len(self.joints))), np.zeros(len(names))
        for row, name in enumerate(names):
            leader, factor = name, 1.0
            for _ in mimics:
                if leader in mimics:
                    leader, multiplier, shift = mimics[leader]
                    offset[row], factor = offset[row] + factor * shift, factor * multiplier
            if leader in self.joints:
                coupling[row, self.joints.index(leader)] = factor
            elif leader in locked:
                offset[row] += factor * locked[leader]
            else:
                raise InputError(
                    f"Joint {name!r} mimics {leader!r}, which is no free joint. Mend its <mimic> tag."
                )
        moves = coupling.any(axis=1)
        still = [int(row) + 1 for row in np.flatnonzero(~moves)]
        if moves.sum() > MAX_JOINTS:
            raise InputError(
                f"It is past the limit of {MAX_JOINTS} moving joints, with {moves.sum()}. Lock those that "
                f"are no "
                "part of the arm, as in --lock 'left_*=0'."
            )
        rest = pin.integrate(whole, pin.neutral(whole), offset)
        self.model = pin.buildReducedModel(whole, still, rest) if still else whole
        rows = [names.index(name) for name in list(self.model.names)[1:]]
        self.coupling, self.offset = coupling[rows], offset[rows]
        # A reduced model forgets these.
        self.damping, self.friction = whole.damping[rows], whole.friction[rows]
        self.rotors = whole.armature[rows]
        gripper = gripper_joints(whole, self.mimics)
        self.gripper = tuple(name for name in leaders if name in gripper)
        self.hand = tool_frame(whole, self.model, self.joints, gripper)

    def limits(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return the lowest and highest position, the speed and the effort of each of `joints`, and notes."""
        notes: tuple[str, ...] = ()
        limits = np.array([_stated_limits(self.model, name) for name in self.joints])
        for (row, column), stated in np.ndenumerate(limits):
            limits[row, column] = self._changes.get(f"{self.joints[row]}.{LIMITS[column]}", stated)
        for name, row, offset in zip(list(self.model.names)[1:], self.coupling, self.offset, strict=True):
            if name in self.mimics:
                leader, stated = int(np.argmax(row != 0)), _stated_limits(self.model, name)
                low, high = np.sort((stated[:2] - offset) / row[leader])
                low, high = max(low, limits[leader, 0]), min(high, limits[leader, 1])
                if low < high:
                    limits[leader, :2] = low, high
                else:  # as when a follower with the multiplier -1 was given its leader's limits
                    notes += (
                        f"The position limits of the mimic joint {name} allow no motion, and are ignored.",
                    )
                limits[leader, 2] = min(limits[leader, 2], stated[2] / abs(row[leader]))
        return limits.T, notes
