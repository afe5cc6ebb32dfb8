"""`cost.json` and the pages name no folder, and `cost.json` carries the meshes that imitation needs."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from robot_builders import INERTIAL, chain_urdf

from ioc_imitation import Cost, Robot, imitate, write_motion
from ioc_imitation.cli import main
from ioc_imitation.systems import portable
from ioc_imitation.systems.geometry import read_triangles
from ioc_imitation.systems.urdf import parse
from ioc_imitation.viewer.figures import robot_figure

# Two plates at y = +-10 cm, in millimetres. A ball between them touches the convex hull alone.
FORK = "".join(f"v {x} {y} {z}\n" for y in (-100, 100) for x, z in ((0, -20), (0, 20), (400.1, 0)))
FORK += "f 1 2 3\nf 4 5 6\n"
BALL = [((1.1, 0, 0), 0.03)]


def mesh(kind, filename, more=""):
    return f'<{kind}><geometry><mesh filename="{filename}" scale=".001 .001 .001"/></geometry>{more}</{kind}>'


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "secret_project").mkdir()
    (folder / "parts").mkdir()
    (folder / "parts/fork.obj").write_text(FORK)
    (folder / "fork.obj").write_text(FORK.replace("400.1", "300"))
    (folder / "wood.png").touch()
    texture = '<material name="wood"><texture filename="wood.png"/></material>'
    shapes = mesh("collision", "package://parts/fork.obj") + mesh("visual", "fork.obj", texture)
    absent = mesh("visual", folder / "gone.stl") + mesh("visual", r"C:\Users\secret_project\gone.stl")
    text = chain_urdf(["a", "b"], inertial=INERTIAL + shapes).replace(
        '<link name="base_link"/>', f'<link name="base_link">{absent}<sensor log="{folder}"/></link>{texture}'
    )
    (folder / "arm.urdf").write_text(text.replace("<robot ", f'<robot path="{folder}" '))
    return folder


def reach(home):
    robot = Robot.from_urdf(home / "arm.urdf")
    features = ["a.velocity^2 + b.velocity^2 + 0.01 * (a.effort^2 + b.effort^2)"]
    return Cost.from_features(robot, features, duration=1, start=(-0.8, 0), goal=(0.8, 0), steps=40)


def test_no_output_names_a_folder(home, tmp_path):
    cost, (urdf, take, out) = reach(home), (str(home / name) for name in ("arm.urdf", "take.csv", "out"))
    write_motion(take, cost.system, imitate(cost))
    (home / "again").mkdir()
    again = shutil.copy(take, home / "again")
    for command in [
        ["learn", urdf, take, "--family", "constant", "-o", f"{out}/cost.json"],
        ["imitate", f"{out}/cost.json", "-o", f"{out}/mimic.csv", "--scene", f"{out}/mimic.html"],
        ["explain", f"{out}/cost.json", "-o", f"{out}/report.html"],
        ["show", urdf, take, f"{home}/./take.csv", f"{out}/mimic.csv", "-o", f"{out}/scene.html"],
        ["compare", urdf, take, again, "--methods", "shifted-mean", "--jobs=1", "-o", f"{out}/compared.html"],
    ]:
        assert main(command) == 0
    written = {path.name: path.read_text("utf-8") for path in (home / "out").iterdir()}
    assert len(written) == 6 and "gone.stl" in written["cost.json"]
    assert [name for name, text in written.items() if home.name in text or tmp_path.name in text] == []


def test_a_cost_copied_alone_has_the_same_geometry(home, tmp_path):
    cost = reach(home)
    before = imitate(cost, spheres=BALL)
    drawn = robot_figure(cost.system).to_dict()
    shapes = [read_triangles(tag) for tag in parse(cost.system.urdf).findall("link/collision//mesh")]
    cost.save(tmp_path / "first.json")
    shutil.rmtree(home)
    Cost.load(tmp_path / "first.json").save(tmp_path / "second.json")
    copy = Cost.load(tmp_path / "second.json")
    after = imitate(copy, spheres=BALL)
    assert (
        after.findings.obstacles == before.findings.obstacles and "70 mm" in after.findings.obstacles.detail
    )
    assert after.findings.obstacles.verdict == "clear" and np.array_equal(after.states, before.states)
    assert robot_figure(copy.system).to_dict() == drawn
    for tag, shape in zip(parse(copy.system.urdf).findall("link/collision//mesh"), shapes, strict=True):
        assert all(map(np.array_equal, read_triangles(tag), shape))
    assert len(json.loads((tmp_path / "second.json").read_text())["meshes"]) == 2


def packed(**arrays):
    np.savez(archive := io.BytesIO(), **{"vertices": np.eye(3), "triangles": [[0, 1, 2]], "unit": 1} | arrays)
    return base64.b64encode(archive.getvalue()).decode()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: text[:120] + "AAAA" + text[124:],
        lambda text: "",
        lambda text: packed(triangles=[[0, 1, 3]]),
        lambda text: packed(triangles=np.zeros((0, 3))),
        lambda text: packed(unit=np.nan),
        lambda text: packed(vertices=np.array([{}])),
    ],
)
def test_a_damaged_mesh_is_never_called_clear(home, damage):
    reach(home).save(path := home / "cost.json")
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"meshes": {k: damage(v) for k, v in document["meshes"].items()}}))
    assert imitate(Cost.load(path), floor=-2).findings.obstacles.verdict == "not verified"


def test_past_the_budget_visual_meshes_go_first(home, monkeypatch):
    monkeypatch.setitem(portable.BUDGETS, "visual", 1)
    reach(home).save(path := home / "cost.json")
    assert list(json.loads(path.read_text())["meshes"]) == ["1/fork.obj"]
    assert imitate(Cost.load(path), spheres=BALL).findings.obstacles.verdict == "clear"
