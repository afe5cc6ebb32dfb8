"""URDFs as CAD exporters and simulators write them. MuJoCo gives the efforts."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from robot_builders import INERTIAL, LIMIT, chain_urdf, limb, urdf

from ioc_imitation import Cost, InputError, Robot
from ioc_imitation.collision.solids import link_solids

ARM = chain_urdf(["a", "b"])
XACRO = '<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">'


def with_tags(tags, text=ARM):
    return text.replace("</robot>", f"{tags}</robot>")


def with_mesh(filename):
    return ARM.replace(
        "</inertial>", f'</inertial><visual><geometry><mesh filename="{filename}"/></geometry></visual>'
    )


@pytest.fixture
def load(tmp_path):
    def load_text(text, name="arm.urdf"):
        (tmp_path / name).write_text(text, "latin-1")
        return Robot.from_urdf(tmp_path / name)

    return load_text


def assert_moves_as(robot, text):
    model = mujoco.MjModel.from_xml_string(text)
    world = mujoco.MjData(model)
    world.qpos[:], world.qvel[:], world.qacc[:] = point = np.random.default_rng(0).normal(size=(3, model.nv))
    mujoco.mj_inverse(model, world)
    assert_allclose(robot.efforts(*point), world.qfrc_inverse, atol=1e-9)


SAME = {
    "a comment before the declaration": f'<!-- Generated -->\n<?xml version="1.0"?>{ARM}',
    "dashes and Latin-1 in a comment": with_tags("<!-- ------ 90\N{DEGREE SIGN} ------ -->"),
    "SolidWorks' empty tags": ARM.replace(
        LIMIT, '<limit lower="0" upper="0" effort="0" velocity="0"/><dynamics/><safety_controller/>'
    ),
    "SDF's unset limits": ARM.replace('effort="500" velocity="50"', 'effort="-1" velocity="-1"'),
    "an inertia of minus zero": with_tags(
        limb(
            "c",
            "b",
            "fixed",
            inertial=INERTIAL.replace('"1"', '"0"').replace("0.01", "-5e-20").replace("0.02", "0"),
        )
    ),
    "a frame with a mass of zero": with_tags(
        limb("c", "b", "fixed", inertial='<inertial><mass value="0"/></inertial>')
    ),
    "controllers' tags": with_tags(
        '<transmission name="t"><joint name="a"/></transmission>'
        '<ros2_control><joint name="a"/></ros2_control>'
        '<gazebo reference="a_link"><sensor:camera/></gazebo>'
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_an_exporters_habits_leave_the_dynamics_as_they_are(load, form):
    assert_moves_as(load(SAME[form]), ARM)


@pytest.mark.parametrize("kind", ["revolute", "continuous", "prismatic"])
@pytest.mark.parametrize("axis", ["0 -1 0", "0 -0.001 0", "0 2 2"])
def test_an_axis_has_any_length_and_sign(load, kind, axis):
    text = chain_urdf(["a", "b"], kind=kind).replace('"0 1 0"', f'"{axis}"')
    assert_moves_as(load(text), text)


@pytest.mark.parametrize(
    "filename", ["package:///part.stl", "package://part.stl", "package://assets/part.stl", r"assets\part.stl"]
)
def test_meshes_beside_the_file_are_found(load, tmp_path, filename):
    (tmp_path / "assets").mkdir()
    (tmp_path / ("assets/part.stl" if "assets" in filename else "part.stl")).touch()
    assert load(with_mesh(filename)).notes == ()


def test_xacro_needs_only_the_packages_that_it_opens(load):
    plugin = "<gazebo><plugin><parameters>$(find bringup)/controllers.yaml</parameters></plugin></gazebo>"
    text = with_tags(plugin, with_mesh("file://$(find gone)/a.stl")).replace('<robot name="arm">', XACRO)
    robot = load(text, "arm.XACRO")
    assert_moves_as(robot, ARM)
    assert "such as package://gone/a.stl" in robot.notes[0]
    for needed in [
        '<xacro:include filename="$(find gone)/*.xacro"/>',
        '<xacro:include filename="$(find gone)/hand.xacro" optional="true"/>',
        '<xacro:property name="f" value="$(find gone)/a.yaml"/><a b="${xacro.load_yaml(f)}"/>',
    ]:
        with pytest.raises(InputError, match="package 'gone' was not found"):
            load(with_tags(needed, text), "arm.xacro")


LOOPS = {
    "gazebo": '<gazebo><joint name="j"><parent>b_link</parent><child>base_link</child></joint></gazebo>',
    "mujoco": '<mujoco><equality><connect body1="b_link" body2="base_link"/></equality></mujoco>',
    "Onshape": (limb("closing_rod_1", "base", "fixed") + limb("closing_rod_2", "b", "fixed"))
    .replace("_1_link", "_1")
    .replace("_2_link", "_2"),
}


@pytest.mark.parametrize("tool", LOOPS)
def test_a_loop_that_only_a_simulator_closes_is_refused(load, tool):
    with pytest.raises(InputError, match=f"{tool}.*closed chain"):
        load(with_tags(LOOPS[tool]))
    coupled = urdf(limb("a", "base"), limb("b", "a", extra=LIMIT + '<mimic joint="a" multiplier="-1"/>'))
    assert load(with_tags(LOOPS[tool], coupled)).joints == ("a",)


def test_quaternions_turn_joints_and_shapes_or_are_refused(load, tmp_path):
    def turned(by):
        shape = f'<collision><origin {by}/><geometry><box size="1 2 3"/></geometry></collision>'
        return chain_urdf(["a", "b"], inertial=INERTIAL + shape).replace('"0.4 0 0"', f'"0.4 0 0" {by}')

    text, plain = turned(f'quat_xyzw="0 {np.sin(0.3)} 0 {np.cos(0.3)}"'), turned('rpy="0 0.6 0"')
    with pytest.raises(InputError, match=r'version="1\.1"'):
        load(text)
    robot = load(text.replace("<robot ", '<robot version="1.1" '))
    Cost.from_features(robot, ["a.effort^2"], duration=1).save(tmp_path / "cost.json")
    robot = Cost.load(tmp_path / "cost.json").system
    assert_allclose(robot.efforts(*np.ones((3, 2))), Robot(plain).efforts(*np.ones((3, 2))))
    ours, theirs = (link_solids(each, "collision")[0][0].placement for each in (robot, Robot(plain)))
    assert_allclose(ours, theirs, atol=1e-12)
