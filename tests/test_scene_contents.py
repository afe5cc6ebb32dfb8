"""What goes into a scene, read back from the page without a browser."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ioc_imitation.cli import main
from ioc_imitation.errors import InputError
from ioc_imitation.motions import Demonstration, Motion
from ioc_imitation.systems import BUILTIN_SYSTEMS, Robot, System, point_mass
from ioc_imitation.viewer import Sphere, Tube, scene_html
from ioc_imitation.viewer.figures import robot_figure

PENDULUM = """<robot name="pendulum"><link name="base"/>
  <link name="rod"><visual><origin xyz="0 0 -0.5"/><geometry>{}</geometry></visual></link>
  <joint name="pivot" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/></joint>
</robot>"""

COLLADA = """<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit name="millimeter" meter="0.001"/><up_axis>Z_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
  <source id="p"><float_array id="a" count="9">100 0 0 0 200 0 0 0 300</float_array><technique_common>
    <accessor source="#a" count="3" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>
    <param name="Z" type="float"/></accessor></technique_common></source>
  <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <triangles count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node id="n"><instance_geometry url="#g"/></node></visual_scene>
</library_visual_scenes><scene><instance_visual_scene url="#s"/></scene></COLLADA>"""

STL = """solid t\nfacet normal 0 0 1\nouter loop\nvertex 0.1 0 0\nvertex 0 0.2 0\nvertex 0 0 0.3
endloop\nendfacet\nendsolid t\n"""


def read(page):
    return json.loads(re.findall('application/json">(.*?)</script>', page)[0])


def describe(system, start, goal, rows=20, names=(), **options):
    motion = Demonstration(np.linspace(0, 2, rows), np.linspace(start, goal, rows), names=names)
    return read(scene_html(system, {"motion": motion}, **options))


def trace(scene, index=0):
    return np.reshape(scene["motions"][0]["traces"][index], (-1, 3))


def test_the_trace_follows_the_hand_between_coarse_samples():
    time, states = np.array([5.0, 6]), np.array([[0, 0, 9, 9], [2, 1, 9, 9]])
    scene = read(scene_html(BUILTIN_SYSTEMS["two-link"](), {"a": Motion(time, states, np.zeros((1, 2)))}))
    s = np.linspace(0, 1, len(trace(scene)))
    hand = np.exp(2j * s) + 2 * np.exp(3j * s)
    assert len(s) > 100
    assert_allclose(trace(scene), np.column_stack([hand.real, hand.imag, 0 * s]), atol=1e-5)
    assert scene["motions"][0]["times"] == [0, 1]
    assert scene["direction"][2] > 0.9


def test_a_vertical_pendulum_is_faced_and_its_tip_traced():
    scene = describe(Robot(PENDULUM.format('<box size="0.05 0.05 1"/>')), [0], [np.pi])
    assert abs(scene["direction"][1]) > 0.9
    assert_allclose(trace(scene, 1)[[0, -1]], [[0, 0, -1], [0, 0, 1]], atol=1e-5)


@pytest.mark.parametrize(
    ("units", "end"),
    [(["m"], [1, 0, 0]), (["m", "m", "rad"], [1, 2, 0]), (["m", "m/s", "m", "m", "m"], [1, 3, 4])],
)
def test_a_ball_is_at_the_first_states_of_one_unit(units, end):
    system = System(lambda x, u, t: x * u, list("abcde"[: len(units)]), ["u"], state_units=units)
    scene = describe(system, np.zeros(len(units)), np.arange(len(units)) + 1)
    assert_allclose(trace(scene)[-1], end)


def test_a_motion_that_stands_still_has_a_view():
    scene = describe(point_mass(3), [1, 1, 1], [1, 1, 1])
    assert np.linalg.norm(scene["direction"]) == pytest.approx(1, abs=1e-5)
    assert np.ptp(np.reshape(scene["outline"], (-1, 3)), axis=0).min() > 0


def test_a_crowd_of_one_colour_keeps_every_trace():
    motions = [Demonstration([0, 1], [[0, 0], [1, 0.1 * n]]) for n in range(6)]
    scene = read(scene_html(BUILTIN_SYSTEMS["two-link"](), {"expert": motions, "mimic": motions[0]}))
    assert [len(each["joints"]) for each in scene["motions"]] == [2, 2, 2, 2, 0, 0, 2]
    assert all(each["traces"] for each in scene["motions"])
    assert "only traces" in scene["notes"][0]


def test_the_page_does_not_grow_with_the_sample_rate():
    scene = describe(BUILTIN_SYSTEMS["two-link"](), [0, 0], [1, 2], rows=200_000)
    assert len(json.dumps(scene)) < 50_000
    assert [joint[-1] for joint in scene["motions"][0]["joints"]] == [1, 2]


@pytest.mark.parametrize(("name", "text"), [("part.dae", COLLADA), ("part.STL", STL)])
def test_meshes_keep_their_unit_scale_and_upward_axis(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    robot = Robot(PENDULUM.format(f'<mesh filename="{tmp_path / name}" scale="1 1 2"/>'))
    figure = robot_figure(robot)
    assert_allclose(figure.corners(1)[[0, -1]], [[0, 0, -0.5], [0.1, 0.2, 0.1]], atol=1e-6)
    assert figure.notes == []


@pytest.mark.parametrize("name", ["absent.stl", "damaged.stl", "damaged.dae", ""])
def test_an_unusable_mesh_gets_a_stand_in_and_a_note(tmp_path, name):
    for damaged in ("damaged.stl", "damaged.dae"):
        (tmp_path / damaged).write_text("not a mesh")
    scene = describe(Robot(PENDULUM.format(f'<mesh filename="{tmp_path / name}"/>')), [0], [1])
    assert {shape["kind"] for shape in scene["bodies"][0]["shapes"]} <= {"cylinder", "sphere"}
    assert scene["bodies"][0]["shapes"]
    assert "1 link." in scene["notes"][0]


def test_stand_ins_reach_from_every_joint_to_the_next(data):
    for name in ("panda", "ur5_robot", "baxter", "kinova", "double_pendulum_continuous"):
        path = data / "robots" / "urdf" / f"{name}.urdf"
        figure = robot_figure(Robot.from_urdf(path))
        for joint in range(1, figure.model.njoints):
            assert figure.shapes[joint], (path.name, joint)
            origin = np.append(figure.model.jointPlacements[joint].translation, 1)
            shapes = figure.shapes[figure.model.parents[joint]]
            inside = [np.abs(np.linalg.solve(each.matrix, origin)[:3]).max() <= 0.501 for each in shapes]
            assert any(inside), (path.name, joint)


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_the_arm_that_was_recorded_is_the_one_traced(data, side, sign):
    baxter = Robot.from_urdf(data / "robots" / "urdf" / "baxter.urdf")
    path = trace(describe(baxter, [0, 0], [0.3, 1], names=(f"{side}_s0", f"{side}_e1")))
    assert np.ptp(path, axis=0).max() > 0.2
    assert (sign * path[:, 1] > 0).all()


def test_a_tube_is_made_of_the_ellipsoids_given():
    factors = np.random.default_rng(0).normal(size=(4, 3, 3))
    centres, spreads = factors[:, 0], factors @ factors.swapaxes(1, 2) + 0.1 * np.eye(3)
    scene = describe(point_mass(3), [0, 0, 0], [1, 1, 1], props=[Tube(centres, spreads)])
    matrices = np.array([shape["matrix"] for shape in scene["props"][0]["shapes"]]).reshape(4, 4, 4)
    radii = matrices[:, :3, :3] / 2  # rows: the images of a unit sphere's axes
    assert_allclose(radii.swapaxes(1, 2) @ radii, spreads, atol=1e-4)
    assert_allclose(matrices[:, 3, :3], centres, atol=1e-5)
    assert (np.linalg.det(radii) > 0).all()


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(InputError, match="nothing to show"):
        scene_html(point_mass(), {"empty": []})
    with pytest.raises(InputError, match="x1, x2"):
        describe(point_mass(), [0], [1])
    with pytest.raises(InputError, match=r"mimic.*NaN"):
        scene_html(point_mass(), {"mimic": Motion(np.arange(2), np.full((2, 2), np.nan), np.zeros((1, 2)))})
    for prop in Sphere([0, np.nan], 1), Sphere([1], 1), Tube(np.zeros((3, 3)), np.ones((2, 3, 3))):
        with pytest.raises(InputError, match="cannot be drawn"):
            describe(point_mass(), [0, 0], [1, 1], props=[prop])


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.csv").write_text("time,shoulder.position,elbow.position\n0,0,0\n0.5,1,0.5\n")
    (tmp_path / "elbow.csv").write_text("time,elbow.position\n0,0\n0.3,1\n")


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (["a/run.csv", "elbow.csv"], ["run", "elbow"]),
        (["a/run.csv", "b/run.csv"], ["a/run.csv", "b/run.csv"]),
    ],
)
def test_show_writes_a_page_named_by_the_files(recordings, tmp_path, paths, labels):
    assert main(["show", "two-link", *paths, "-o", "scene.html"]) == 0
    scene = read((tmp_path / "scene.html").read_text(encoding="utf-8"))
    assert scene["labels"] == labels
    assert scene["motions"][1]["joints"] == ([[0, 0], [0, 1]] if "elbow" in labels else [[0, 1], [0, 0.5]])


def test_show_leaves_files_alone_when_it_fails(recordings, tmp_path, capsys):
    assert main(["show", "two-link", "a/run.csv", "-o", "scene.html"]) == 0
    old = (tmp_path / "scene.html").read_text()
    assert main(["show", "two-link", "absent.csv", "-o", "scene.html"]) == 2
    assert "absent.csv" in capsys.readouterr().err
    assert main(["show", "two-link", "a/run.csv", "-o", "elbow.csv"]) == 2
    assert (tmp_path / "scene.html").read_text() == old
    assert (tmp_path / "elbow.csv").read_text().startswith("time")
