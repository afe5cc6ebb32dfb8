"""The scene of a skill's motion: the gripper moving, the places, and the paths that were shown."""

from collections.abc import Sequence

import numpy as np

from ..demonstrations.alignment import by_arc_length
from ..motions import Demonstration
from ..planning import Mimic
from ..skills.mimic import SkillMimic
from ..skills.skill import Skill
from ..systems import Robot
from .props import Prop, Tube, ViaPoint
from .remarks import remarks_on
from .scene import scene_html

MOST_PATHS, BEADS, BEAD = 5, 200, 0.003
"""Each demonstration is drawn as so many beads, of this radius in metres."""

HALF_OPEN = 0.4
"""The share of its range at which a finger is drawn holding, if the recordings do not give its joint."""


def skill_html(skill: Skill, mimic: Mimic, props: Sequence[Prop] = ()) -> str:
    arm = mimic.system
    assert isinstance(mimic, SkillMimic) and isinstance(arm, Robot)
    joint = mimic.gripper_name if mimic.gripper_name in arm.locked else next(iter(arm.gripper), "")
    robot, opening = arm, mimic.gripper
    if opening is not None and joint in arm.locked:
        robot = arm.replace(
            locked={name: at for name, at in arm.locked.items() if name != joint}, hand=arm.hand
        )
        if joint != mimic.gripper_name:
            event, index = mimic.events[0], robot.joints.index(joint)
            wide, held = (event.before, event.after)[:: 1 if event.kind == "grasp" else -1]
            low, high = np.nan_to_num([robot.lower[index], robot.upper[index]], posinf=0, neginf=0)
            opening = high - (1 - HALF_OPEN) * (high - low) * np.clip((opening - wide) / (held - wide), 0, 1)
    motion = Demonstration(mimic.time, mimic.positions, names=arm.joints, gripper=opening, gripper_name=joint)
    points = np.vstack([by_arc_length(path, BEADS) for path in skill.paths[:MOST_PATHS]])
    shown = Tube(points, np.tile(BEAD**2 * np.eye(3), (len(points), 1, 1)), "demonstrations")
    times = {each.name: f" at {each.time:.1f} s" for each in mimic.events}
    places = [ViaPoint(pose[:3, 3], name + times.get(name, "")) for name, pose in mimic.places.items()]
    return scene_html(robot, {"mimic": motion}, props=[*props, *places, shown], remarks=remarks_on(mimic))
