"""Which joints belong to an arm, and which merely hang on the same robot."""

from collections.abc import Collection

from .robot import Robot
from .system import System


def angle_names(system: System) -> set[str]:
    """Return the positions that are angles."""
    return {name for name, unit in zip(system.position_names, system.units, strict=False) if unit == "rad"}


def needed_joints(robot: Robot, recorded: Collection[str]) -> list[str]:
    """Return the other free joints that must be taken to move with the `recorded` ones.

    These are passive joints, and those before, between or after the recorded ones on the same unbranched
    chain. Grippers, other limbs and a torso that carries several limbs are not among them.
    """
    parents = robot.parents
    moved = {joint for joint in parents if joint in recorded}
    moved |= {joint for joint, leader in robot.mimics.items() if leader in moved}
    carried = {each for joint in moved for each in robot.beyond(joint)}

    def in_gripper(joint: str) -> bool:
        siblings = [each for each in parents if parents[each] == parents[joint]]
        return joint in robot.gripper or len(siblings) > 1

    def is_needed(joint: str) -> bool:
        beyond = robot.beyond(joint)
        if joint not in robot.actuated:
            return joint in carried or bool(beyond & moved)
        if beyond & moved:
            limbs = [each for each in beyond - carried - moved if not robot.beyond(each) & moved]
            return joint in carried or not limbs
        while joint in carried and not in_gripper(joint):
            joint = parents[joint]
            if joint in moved:
                return True
        return False

    return [joint for joint in robot.joints if joint not in recorded and is_needed(joint)]
