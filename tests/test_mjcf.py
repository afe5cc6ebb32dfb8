"""Robots from MJCF, against MuJoCo itself, and descriptions with many joints."""

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose
from robot_builders import limb, urdf

from ioc_imitation import InputError, Robot
from ioc_imitation.collision.solids import link_solids

ARM = """<mujoco model="arm"><compiler eulerseq="xYz"/>
<default><joint damping="0.5"/><geom density="700"/><motor gear="2"/>
 <default class="bend"><joint axis="0 1 0" range="-90 45"/><geom type="capsule" size="0.03"/></default>
</default>
<worldbody><body name="base" pos="0.1 0 0.5" euler="10 20 30"><geom type="box" size=".1 .1 .05"/>
 <body pos="0 0 0.1" childclass="bend"><joint name="pan" axis="0 0 2" pos="0.02 0 0" limited="false"/>
  <geom fromto="0 0 0 0.3 0 0.1"/>
  <frame pos="0.3 0 0" zaxis="1 1 0"><body name="forearm" xyaxes="0 1 0 1 0 1">
   <joint name="lift" ref="10" actuatorfrcrange="-5 5"/><joint name="roll" axis="1 0 0" pos="0 .1 0"/>
   <inertial pos="0.1 0 0" mass="1" diaginertia="0.01 0.02 0.025" quat="1 0 1 0"/>
   <body name="tip" pos="0.1 0 0" axisangle="1 1 0 40"><joint name="reach" type="slide" range="0 0.4"/>
    <geom type="cylinder" size=".02 .05" euler="0 30 5"/>
    <geom type="box" size=".1 .02 .03" pos=".1 0 0" mass=".3"/>
    <geom type="ellipsoid" size=".01 .02 .03" pos="0 .1 0"/><site name="tcp" pos="0.2 0.1 0.3"/>
</body></body></frame></body></body>
<body name="other" pos="0 1 0"><joint name="swing" axis="1 0 0"/><geom size=".1" pos="0 .2 0"/></body>
</worldbody>
<actuator><motor joint="pan" ctrlrange="-3 3"/>
 <position joint="reach" ctrlrange="0 .4" forcerange="-9 9" gear="1"/></actuator>
</mujoco>"""


@pytest.fixture
def load(tmp_path):
    def from_text(text, **options):
        (tmp_path / "robot.xml").write_text(text)
        return Robot.from_urdf(tmp_path / "robot.xml", **options)

    return from_text


def test_kinematics_dynamics_and_shapes_are_mujocos(load):
    robot, model = load(ARM), mujoco.MjModel.from_xml_string(ARM)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    world, order = mujoco.MjData(model), [model.joint(name).id for name in robot.joints]
    q, v, a = np.random.default_rng(0).uniform(0, 0.4, (3, 5))
    world.qpos[order], world.qvel[order], world.qacc[order] = q, v, a
    mujoco.mj_inverse(model, world)
    assert_allclose(robot.efforts(q, v, a), world.qfrc_inverse[order], atol=1e-7)
    data = robot.model.createData()
    pin.framesForwardKinematics(robot.model, data, robot.configuration(q))
    assert robot.hand == "tcp"
    assert_allclose(data.oMf[robot.model.getFrameId("tcp")].translation, world.site("tcp").xpos, atol=1e-9)
    centres = [
        (data.oMi[each.joint].homogeneous @ each.placement)[:3, 3]
        for each in link_solids(robot, "collision")[0]
    ]
    assert_allclose(np.sort(centres, axis=0), np.sort(world.geom_xpos, axis=0), atol=1e-9)
    limited = model.jnt_limited[order].astype(bool)
    assert_allclose(robot.hard_limits.T[limited], model.jnt_range[order][limited])
    assert np.isinf(robot.hard_limits.T[~limited]).all()
    efforts = {"pan": 6, "lift": 5, "roll": np.inf, "reach": 9, "swing": np.inf}
    assert dict(zip(robot.joints, robot.effort_limits, strict=True)) == efforts


def test_a_scene_with_an_include_an_object_a_coupling_and_an_absent_mesh(load, tmp_path):
    (tmp_path / "arm.xml").write_text(ARM.replace("<inertial", '<geom type="mesh" mesh="shell"/><inertial'))
    robot = load(
        '<mujoco><include file="arm.xml"/><asset><mesh file="shell.stl"/></asset>'
        '<worldbody><geom type="plane" size="1 1 1"/>'
        '<body name="cube"><freejoint/><geom size=".1"/></body></worldbody>'
        '<equality><joint joint1="roll" joint2="lift" polycoef="0 0.5 0 0 0"/></equality></mujoco>'
    )
    assert robot.mimics == {"roll": "lift"} and robot.drive == "effort"
    assert "'cube' is no part" in robot.notes[0] and "shell.stl" in robot.notes[1]


def test_a_mesh_is_given_no_made_up_mass(load):
    text = ARM.replace('size=".1" pos', 'type="mesh" mesh="m" pos').replace(
        "<default>", '<asset><mesh file="m.stl"/></asset><default>', 1
    )
    assert load(text).drive == "acceleration"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('<geom type="box" size=".1 .1', '<freejoint/><geom type="box" size=".1 .1', "floating base"),
        ('type="slide"', 'type="ball"', "ball joint"),
        (
            "<actuator>",
            '<equality><connect body1="tip" body2="other" anchor="0 0 0"/></equality><actuator>',
            "closed chain",
        ),
        ('childclass="bend"', 'childclass="typo"', "not valid.*typo"),
        ("<actuator>", '<include file="robot.xml"/><actuator>', "twice"),
    ],
)
def test_refusals(load, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(ARM.replace(old, new))


def test_over_100_joints_load_once_most_are_locked(load):
    text = urdf(
        limb("shoulder", "base"), limb("elbow", "shoulder"), *(limb(f"hair{n}", "base") for n in range(300))
    )
    with pytest.raises(InputError, match="--lock"):
        load(text)
    robot = load(text, locked={"hair7": 0.5, "hair*": 0})
    assert robot.joints == ("shoulder", "elbow") and len(robot.locked) == 300 and robot.locked["hair7"] == 0.5
