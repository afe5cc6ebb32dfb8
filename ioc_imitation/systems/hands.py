"""Which joints of a URDF are a gripper's, and which link is the tool frame."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pinocchio as pin

from .urdf_checks import GRIPPER

_FINGER = re.compile("finger|jaw|knuckle|thumb|claw", re.IGNORECASE)
_WRIST = re.compile("wrist|roll|pitch|yaw|rotat", re.IGNORECASE)
_SENSOR = re.compile("camera|(?<![a-z])cam(?![a-z])|optical|realsense|lidar|marker|ar_tag", re.IGNORECASE)
_TOOL_CENTRE = re.compile(
    "tcp|grasp|pinch|tool_?(frame|cent)|gripper_?(frame|cent)|ee_gripper", re.IGNORECASE
)


def _links(model: pin.Model) -> list[pin.Frame]:
    return [frame for frame in model.frames if frame.type == pin.BODY]


def gripper_joints(whole: pin.Model, mimics: Mapping[str, str]) -> frozenset[str]:
    """Return the joints that open and close a hand, with all that they carry and all that mimic them.

    Such a joint is named as a gripper's, or ends the chain in a link that is named as a finger, or starts
    one of several branches that are each shorter than the arm that bears them. A robot that would be all
    gripper has none.
    """
    names, joints = list(whole.names), range(1, whole.njoints)
    children = {
        joint: [each for each in joints if whole.parents[each] == joint] for joint in range(len(names))
    }
    moved = {frame.parentJoint: frame.name for frame in reversed(_links(whole))}

    def opens(joint: int) -> bool:
        name, parent = names[joint], whole.parents[joint]
        if GRIPPER.search(name):
            # A wrist may be named after the gripper that it bears.
            return bool(_FINGER.search(name)) or not (_WRIST.search(name) or len(children[joint]) > 1)
        if _FINGER.search(moved[joint]) and not children[joint] and not _WRIST.search(name):
            return True
        fork = {names[each] for each in whole.subtrees[parent]} - {names[parent]}
        branches = [each for each in children[parent] if mimics.get(names[each], names[each]) in fork]
        longest = max([2, *(len(whole.subtrees[each]) for each in branches)])
        return len(branches) > 1 and longest < len(whole.supports[parent]) - 1

    found = {names[each] for joint in joints if opens(joint) for each in whole.subtrees[joint]}
    found |= {follower for follower, leader in mimics.items() if leader in found}
    return frozenset(found if len(found) < len(joints) else ())


def tool_frame(whole: pin.Model, model: pin.Model, free: Collection[str], gripper: Collection[str]) -> str:
    """Return the link that counts as the hand, in a `model` that is the `whole` one less its locked joints.

    Of the links behind the most free joints of an arm, and behind none of a gripper, it is one named as a
    tool's centre, or else the farthest that is no finger and no sensor.
    """
    on_arm = {frame.name for frame in _links(whole) if whole.names[frame.parentJoint] not in gripper}
    fingered = sum(bool(_FINGER.search(frame.name)) for frame in _links(whole)) > 1

    def rank(frame: pin.Frame) -> tuple[float, ...]:
        return (
            sum(model.names[joint] in free for joint in model.supports[frame.parentJoint]),
            not _SENSOR.search(frame.name),
            bool(_TOOL_CENTRE.search(frame.name)),
            not (fingered and _FINGER.search(frame.name)),
            round(float(np.linalg.norm(frame.placement.translation)), 9),
            bool(re.search("tool|hand", frame.name, re.IGNORECASE)),
        )

    return str(max((frame for frame in _links(model) if frame.name in on_arm), key=rank).name)
