"""The scene as a browser draws it."""

import html
import json
import re

import numpy as np
import pinocchio as pin
import pytest
from browser import chromium, open_page  # noqa: F401
from numpy.testing import assert_allclose

from ioc_imitation.motions import Demonstration
from ioc_imitation.systems import BUILTIN_SYSTEMS, Robot, point_mass
from ioc_imitation.viewer import Box, Floor, Sphere, Tube, ViaPoint, scene_html, show

# ruff: noqa: F811

BLUE, ORANGE, PURPLE = (0, 114, 178), (230, 159, 0), (123, 63, 184)

# A skewed revolute axis, a continuous joint, a slider, a mimic joint and one to lock.
TANGLE = """<robot name="tangle"><link name="l0"/>{}</robot>""".format(
    "".join(
        f"""<link name="l{n}"><visual><origin xyz="0.1 0.0{n} 0" rpy="0.3 0 {n}"/>
              <geometry><box size="0.2 0.05 0.04"/></geometry></visual></link>
            <joint name="j{n}" type="{kind}"><parent link="l{n - 1}"/><child link="l{n}"/>
              <origin xyz="0.2 0 0.1" rpy="0.{n} 0.5 -0.2"/><axis xyz="{axis}"/>
              <limit lower="-3" upper="3" effort="1" velocity="1"/>{more}</joint>"""
        for n, (kind, axis, more) in enumerate(
            [
                ("revolute", "0.6 0 0.8", ""),
                ("continuous", "0 0 -1", ""),
                ("prismatic", "0 -1 0", ""),
                ("revolute", "0 1 0", ""),
                ("revolute", "1 0 0", '<mimic joint="j1" multiplier="-2" offset="0.1"/>'),
            ],
            start=1,
        )
    )
)

BOX_CENTRES = """group => {
  const centres = [], root = viewer.scene_tree.find(["Motions", "<object>"]).object;
  root.children[group].traverse((mesh) => {
    if (mesh.geometry?.type !== "BoxGeometry" || ![0, 5].includes(mesh.renderOrder)) return; // solid or shell
    mesh.geometry.computeBoundingSphere();
    centres.push(root.worldToLocal(mesh.localToWorld(mesh.geometry.boundingSphere.center.clone())).toArray());
  });
  return centres;
}"""


def sweep(start, goal, duration=2.0, rows=41, first=0.0):
    return Demonstration(first + np.linspace(0, duration, rows), np.linspace(start, goal, rows))


def coloured(pixels, colour):
    """Where the picture has this hue, however it is lit."""
    lengths = np.linalg.norm(pixels, axis=-1) * np.linalg.norm(colour)
    return pixels @ np.array(colour) > 0.99 * lengths


def bluish(pixels):
    """Where the first label is, solid or translucent."""
    return pixels[..., 2] - pixels[..., 0] > 40


def bare_pixels(tab):
    tab.page.add_style_tag(content="#legend, #controls { visibility: hidden }")
    return tab.pixels()


@pytest.fixture
def open_scene(open_page, tmp_path):
    def opened(system, motions, props=(), **options):
        show(system, motions, tmp_path / "scene.html", props=props)
        return open_page(tmp_path / "scene.html", **options)

    return opened


def test_coinciding_motions_are_both_seen_and_stay_in_view(open_scene):
    motion = sweep([0, 0.3], [2.5, 1.2])
    tab = open_scene(BUILTIN_SYSTEMS["two-link"](), {"expert": motion, "mimic": motion})
    centres = []
    for time in (0, 2):
        tab.seek(time)
        pixels = bare_pixels(tab)
        blue, orange = bluish(pixels), coloured(pixels, ORANGE)
        assert min(blue.sum(), orange.sum()) > 0.2 * (blue | orange).sum() > 300
        rows, columns = np.nonzero(blue | orange)
        assert 5 < rows.min() < rows.max() < 415 and 5 < columns.min() < columns.max() < 635
        assert np.ptp(columns) > 640 / 2 and np.ptp(rows) > 420 / 3  # neither far away nor edge-on
        centres.append(columns.mean())
    assert centres[0] > centres[1] + 50  # seen from above, the arm turns from right to left

    tab.page.add_style_tag(content="#legend { visibility: visible }")
    tab.page.get_by_label("mimic").uncheck()
    assert not coloured(bare_pixels(tab), ORANGE).any()
    assert tab.errors == tab.requests == []


def test_links_are_drawn_where_pinocchio_puts_them(open_scene):
    robot = Robot(TANGLE, locked={"j4": 0.7})
    start, goal = np.array([0.2, -1, 0]), np.array([1.2, 8, 0.3])
    motions = {"slow": sweep(start, goal, 2, 7), "quick": sweep(start, goal, 1, 5000, first=1e6)}
    tab = open_scene(robot, motions, width=300, height=200)
    model = pin.buildModelFromXML(TANGLE)
    visuals = pin.buildGeomFromUrdfString(model, TANGLE, pin.GeometryType.VISUAL)
    placed = visuals.createData()
    for time in (0.37, 1.5):
        tab.seek(time)
        for group, fraction in enumerate([time / 2, min(time, 1)]):  # the quick one waits at its end
            q = start + fraction * (goal - start)
            whole = pin.integrate(model, pin.neutral(model), np.array([*q, 0.7, 0.1 - 2 * q[0]]))
            pin.updateGeometryPlacements(model, model.createData(), visuals, placed, whole)
            expected = [each.translation for each in placed.oMg]
            assert_allclose(tab.page.evaluate(BOX_CENTRES, group), expected, atol=2e-5)


def test_it_plays_by_itself_in_real_time_and_loops(open_scene):
    tab = open_scene(point_mass(), {"a": sweep([0, 0], [1, 1], 2)}, width=300, height=200, paused=False)
    tab.page.wait_for_function("() => viewer.animator.playing && viewer.animator.time > 0")
    after = "s => { const a = viewer.animator; a.seek(0); a.mixer.update(s); return a.actions[0].time }"
    tab.page.click("#play")
    assert tab.page.evaluate(after, 1.25) == pytest.approx(1.25)
    assert tab.page.evaluate(after, 2.6 * 3 + 0.5) == pytest.approx(0.5)  # a loop has 0.6 s of rest
    tab.page.locator("#seek").fill("1.5")
    tab.page.get_by_text("1.50 / 2.00 s").wait_for()
    assert tab.page.inner_text("#play") == "Play"


def test_labels_stay_text_and_props_are_drawn_inside_a_frame(open_page, tmp_path):
    labels = ['</script><img src="x" onerror="document.title=1">', "<!--<script> $scene & \u00fc/\\"]
    path = np.linspace([0, 0], [1, 1], 10)
    props = [
        Sphere([0, 1], 0.1),
        Box([1, 0, 0], [0.1, 0.2, 0.1]),
        Floor(-0.1),
        ViaPoint([0.2, 0.6], label="<b>via</b>"),
        Tube(path, np.tile(np.diag([0.01, 0.002]), (10, 1, 1))),
    ]
    motions = {labels[0]: [sweep([0, 0], [1, 1]), sweep([0, 1], [1, 0])], labels[1]: sweep([0, 0], [1, 0])}
    page = scene_html(point_mass(), motions, props=props, title="<i>title</i>")
    report = tmp_path / "report.html"
    frame = f'<iframe sandbox="allow-scripts" width="620" height="400" srcdoc="{html.escape(page)}"></iframe>'
    report.write_text(f'<link rel="icon" href="data:,">{frame}', encoding="utf-8")
    tab = open_page(report)
    inner = tab.page.frames[1]
    shown = [*labels, "obstacle", "floor", "<b>via</b>", "tube"]
    assert inner.locator("#legend label").all_text_contents() == shown
    assert inner.title() == "<i>title</i>"
    assert inner.locator("img, b, i").count() == 0
    inner.add_style_tag(content="#legend { visibility: hidden }")
    pixels = tab.pixels()
    assert all(coloured(pixels, colour).sum() > 20 for colour in (BLUE, ORANGE, PURPLE))
    assert tab.errors == tab.requests == []
    assert (
        len(json.loads(re.findall('application/json">(.*?)</script>', page)[0])["props"][4]["shapes"]) == 10
    )


def test_faint_poses_are_the_last_labels_and_hide_no_obstacle(open_scene):
    """The camera looks down on the arm, and the ball lies under the start of the mimic's forearm."""
    arm, ball = BUILTIN_SYSTEMS["two-link"](), Sphere([3, 0.11, -0.3], 0.14)
    tab = open_scene(arm, {"expert": sweep([1, 0], [2, 1]), "mimic": sweep([0, 0], [2.5, 1])}, [ball])
    tab.seek(2)
    ends = """() => { const found = [];
      viewer.scene.traverse((each) => each.name === "end" && found.push(each)); return found; }"""
    assert tab.page.evaluate(f"({ends})().map((each) => each.children[0].children[0].rotation.z)") == [0, 2.5]
    red = []
    for _ in range(2):
        pixels = bare_pixels(tab)
        red.append(((pixels[..., 0] - pixels[..., 1] > 25) & (np.ptp(pixels[..., 1:], axis=-1) < 15)).sum())
        tab.page.evaluate(f"({ends})().forEach((each) => (each.visible = false))")
        tab.seek(2)
    assert red[0] > 0.9 * red[1] > 50


def test_a_narrow_window_is_filled(open_scene):
    tab = open_scene(point_mass(), {"a": sweep([0, 0], [1, 0.2]), "b": sweep([0, 0], [1, 0.3])}, width=390)
    assert tab.page.locator("#reset").evaluate("button => button.getBoundingClientRect().right") < 390
    assert np.ptp(np.nonzero(coloured(bare_pixels(tab), ORANGE))[1]) > 0.7 * 390


def test_a_mesh_is_drawn_after_its_file_is_gone(open_page, tmp_path):
    mesh = tmp_path / "fin.obj"
    mesh.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 1 4 3\n")
    robot = Robot(TANGLE.replace('<box size="0.2 0.05 0.04"/>', f'<mesh filename="{mesh}" scale="1 -1 1"/>'))
    motion = sweep([0, 0, 0, 0], [0.01, 0, 0, 0])
    show(robot, {"a": motion, "b": motion}, tmp_path / "scene.html")
    mesh.unlink()
    tab = open_page(tmp_path / "scene.html")
    pixels = bare_pixels(tab)
    assert coloured(pixels, ORANGE).sum() > 5000
    tab.page.add_style_tag(content="#legend { visibility: visible }")
    tab.page.get_by_label("b", exact=True).uncheck()
    assert bluish(bare_pixels(tab)).sum() > 5000
    assert tab.errors == tab.requests == []
