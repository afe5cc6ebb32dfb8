"""A box, a bin and an arm on a table, in MuJoCo with contacts."""

from collections.abc import Sequence
from xml.etree import ElementTree

import mujoco
import numpy as np

from ioc_imitation import Robot
from ioc_imitation.experiments.picks import BIN, BOX, OPEN, Layout
from ioc_imitation.motions import resample

WALL, STEP, SUBSTEPS = 0.006, 0.002, 10

PANDA_SHAPES = {
    "panda_hand": ("0.06 0.2 0.085", "0 0 0.02"),
    "panda_link7": ("0.09 0.09 0.08", "0 0 0.05"),
    "panda_link6": ("0.18 0.11 0.09", "0.045 0.01 0"),
    "panda_link5": ("0.1 0.12 0.3", "0 0.03 -0.11"),
    "panda_link4": ("0.17 0.17 0.1", "-0.04 0.04 0.02"),
    "panda_link3": ("0.16 0.12 0.16", "0.04 0.02 -0.04"),
    "panda_link2": ("0.11 0.22 0.13", "0 -0.07 0.03"),
    "panda_link1": ("0.11 0.13 0.22", "0 -0.03 -0.07"),
}
"""Boxes in place of the meshes, which the public data lack."""


def boxed(urdf: str) -> str:
    """Return a URDF without meshes."""
    robot = ElementTree.fromstring(urdf)
    for link in robot.findall("link"):
        link[:] = [tag for tag in link if tag.find(".//mesh") is None]
        if shape := PANDA_SHAPES.get(link.attrib["name"]):
            text = '<collision><geometry><box size="{}"/></geometry><origin xyz="{}"/></collision>'
            link.append(ElementTree.fromstring(text.format(*shape)))
    return ElementTree.tostring(robot, encoding="unicode")


class Tabletop:
    """The joints are under stiff position control, and the fingers squeeze with a limited force."""

    def __init__(self, robot: Robot, joints: Sequence[str]) -> None:
        spec, box = mujoco.MjSpec.from_string(robot.urdf), mujoco.mjtGeom.mjGEOM_BOX
        spec.option.timestep, spec.option.integrator = STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = 2 * bool(geom.contype), 0  # the arm meets all but itself
        for body in spec.bodies[1:]:
            body.gravcomp = 1
        fingers = [robot.gripper[0], *robot.mimics]
        for name in [*joints, *fingers]:
            gain, damping = (1500, 60) if name in fingers else (20000, 400)
            spec.joint(name).armature = 0.5
            actuator = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_position(kp=gain, kv=damping, timeconst=0.04)
        world, kinds = spec.worldbody, {"contype": 1, "conaffinity": 3, "solref": [0.005, 1], "priority": 1}
        world.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1], **kinds)
        thing = world.add_body(name="box")
        thing.add_freejoint(name="box")
        thing.add_geom(name="box", type=box, size=[BOX / 2] * 3, mass=0.1, condim=4, **kinds)
        bin_, half = world.add_body(name="bin", mocap=True), BIN[0] / 2 + WALL / 2
        for side in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
            size = [*np.where(side, WALL / 2, half), BIN[1] / 2]
            bin_.add_geom(type=box, size=size, pos=[*side * half, BIN[1] / 2], **kinds)
        world.add_body(name="cup", mocap=True).add_geom(type=box, size=[BOX / 2] * 3, **kinds)
        world.add_body(name="obstacle", mocap=True).add_geom(name="obstacle", type=box, size=[1] * 3, **kinds)
        self._spec, self._joints, self._fingers = spec, joints, fingers

    def play(
        self,
        layout: Layout,
        time: np.ndarray,
        joints: np.ndarray,
        closed: np.ndarray,
        obstacle: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> str:
        """Return what went wrong, or nothing if the box ends in the bin and nothing else was hit."""
        self._spec.geom("obstacle").size = np.ones(3) * 0.01 if obstacle is None else obstacle[1] / 2
        model = self._spec.compile()
        data = mujoco.MjData(model)
        data.mocap_pos[:] = [[0, 3 + n, 1] for n in range(model.nmocap)]
        for name, pose in layout.items():
            turn = [np.cos(pose[5] / 2), 0, 0, np.sin(pose[5] / 2)]
            if name == "box":
                data.joint("box").qpos[:] = [*pose[:3], *turn]
            else:
                index = model.body(name).mocapid[0]
                data.mocap_pos[index], data.mocap_quat[index] = pose[:3], turn
        if obstacle is not None:
            data.mocap_pos[model.body("obstacle").mocapid[0]] = obstacle[0]
        clock = np.arange(0, time[-1] + 0.3, STEP * SUBSTEPS)
        widths = np.tile(OPEN - (OPEN - BOX / 4) * closed[:, None], len(self._fingers))
        # The servos lag by kv / kp and their filter, so they are told the path that much earlier.
        commands = resample(time, np.hstack([joints, widths]), clock + 0.07)
        for name, value in zip([*self._joints, *self._fingers], commands[0], strict=True):
            data.joint(name).qpos[:] = value
        data.act[:] = commands[0]
        box, table = model.geom("box").id, model.geom("table").id
        fingers = np.isin(model.geom_bodyid, [model.joint(name).bodyid[0] for name in self._fingers])
        harmless = np.zeros((model.ngeom, model.ngeom), bool)
        harmless[box, table] = harmless[box, fingers] = True
        harmless |= harmless.T
        grasped = time[np.argmax(closed > 0)]
        for now, command in zip(clock, commands, strict=True):
            data.ctrl[:] = command
            mujoco.mj_step(model, data, SUBSTEPS)
            pairs = data.contact.geom[data.contact.dist < 0]
            for pair in pairs[~harmless[pairs[:, 0], pairs[:, 1]]]:
                return " hit ".join(model.body(model.geom_bodyid[each]).name for each in pair)
            if now < grasped and np.linalg.norm(data.joint("box").qpos[:3] - layout["box"][:3]) > 0.005:
                return "the box was pushed"
        offset, yaw = data.joint("box").qpos[:2] - layout["bin"][:2], layout["bin"][5]
        inside = (
            np.abs(np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]]) @ offset) < BIN[0] / 2
        )
        return "" if inside.all() and data.joint("box").qpos[2] < BOX else "the box is not in the bin"
