"""The page of `explain`: its figures against independent ones, and Chromium's view of it."""

import json
import re
from dataclasses import replace
from html import escape, unescape

import casadi as ca
import numpy as np
import pytest
from browser import chromium, open_page  # noqa: F401
from robot_builders import chain, chain_urdf, limb, urdf
from scipy.interpolate import CubicHermiteSpline

from ioc_imitation import Cost, Demonstration, InputError, Motion, Robot, explain, imitate, learn
from ioc_imitation.cli import main
from ioc_imitation.costs import Basis, Feature
from ioc_imitation.costs.families import product
from ioc_imitation.report import report_html
from ioc_imitation.report.formulas import formula_of
from ioc_imitation.report.page import SECTIONS
from ioc_imitation.report.plots import Curve, plot, ticks
from ioc_imitation.report.study import Study
from ioc_imitation.systems import BUILTIN_SYSTEMS
from ioc_imitation.viewer import JointTube, show

GOAL, WEIGHTS = np.array([0.3, -0.6]), np.array([400.0, 100, 16, 25, 1, 2])
STARTS = [[1.4, 0.2], [-0.5, 0.4], [0.9, -1.5]]
HOSTILE = "</title></style></script></iframe><img src=x onerror=alert(1)>\"'&amp;{0}$x"


def squares(x, u, _=None):
    return ca.dot(ca.DM(WEIGHTS), ca.vertcat(x[:2] - GOAL, x[2:], u) ** 2)


def taught(robot, source="run{}.csv", noise=0.0):
    expert = Cost.from_features(robot, [squares], duration=1.5, steps=30)
    shown, rng = [], np.random.default_rng(0)
    for number, start in enumerate(STARTS):
        exact = Demonstration.from_motion(
            imitate(expert, start, GOAL, steps=30), 2, source.replace("{}", str(number))
        )
        shown.append(replace(exact, positions=exact.positions + rng.normal(0, noise, exact.positions.shape)))
    return learn(robot, shown, family="constant", steps=30, jobs=1)


@pytest.fixture(scope="module")
def estimate():
    return taught(chain())


def section(page, key):
    """Return a section's text, and its tables' rows by their first cell."""
    markup = re.search(f'<section id="{key}">(.*?)</section>', page, re.DOTALL)[1]

    def text(part):
        return unescape(re.sub("<[^>]*>", "", part))

    rows = [
        [*map(text, re.findall("<td[^>]*>(.*?)</td>", row))] for row in re.findall("<tr>(.*?)</tr>", markup)
    ]
    return text(markup), {row[0]: row[1:] for row in rows if row}


def with_method(cost, **entries):
    return replace(cost, evidence={**cost.evidence, "method": {**cost.evidence["method"], **entries}})


def test_the_cost_is_given_in_words_units_and_shares(estimate):
    text, rows = section(report_html(estimate.cost), "cost")
    assert list(rows)[:3] == [
        "(shoulder.position - 0.3 rad)²",
        "(elbow.position + 0.6 rad)²",
        "shoulder.velocity²",
    ]
    np.testing.assert_allclose([float(row[0]) for row in rows.values()], WEIGHTS, rtol=0.01)
    assert rows["(elbow.position + 0.6 rad)²"][1] == "per rad²"
    assert rows["elbow.effort²"][1] == "per (N m)²"

    def finely(motion):
        curve = CubicHermiteSpline(motion.time, motion.states[:, :2] - GOAL, motion.states[:, 2:])
        times = (np.arange(3000) + 0.5) / 2000
        return np.hstack([curve(times), curve(times, 1)])

    paid = WEIGHTS * sum(
        np.append((finely(each) ** 2).mean(0), (each.controls**2).mean(0)) for each in estimate.mimics
    )
    shares = [float(row[2].rstrip("%")) for row in rows.values()]
    np.testing.assert_allclose(shares, 100 * paid / paid.sum(), atol=0.15)
    assert "% for speed" in text


def test_the_mimics_are_those_that_were_measured_and_the_bound_has_its_own():
    noisy = taught(chain(), noise=0.01)
    cost, study = noisy.cost, Study.of(noisy.cost, print)
    _, rows = section(report_html(cost), "bound")
    for index, expert in enumerate(cost.demonstrations):
        np.testing.assert_allclose(study.mimics[index].states, noisy.mimics[index].states, atol=1e-4)
        optimum = imitate(cost, *expert.states[[0, -1]], steps=30)
        largest = np.linalg.norm((optimum.states - expert.states)[:, :2], axis=1).max()
        bound, measured, verdict = rows[f"run{index}.csv"]
        assert float(measured) == pytest.approx(largest, rel=0.05)
        assert (float(bound), verdict) == (
            pytest.approx(cost.evidence["method"]["bounds"][index], rel=0.05),
            "holds",
        )
    wrong = replace(cost, weights=cost.weights * np.linspace(1, 2, len(cost.weights)))
    _, rows = section(report_html(wrong), "bound")
    assert {row[2] for row in rows.values()} == {"exceeded"}


def test_the_tube_has_the_radius_of_the_closed_form():
    """With dx/dt = u and l = |u|^2, being off by d at t costs d^2 (1 / t + 1 / (T - t)) more."""
    system = BUILTIN_SYSTEMS["ocp1"]()
    cost = Cost.from_features(system, [lambda x, u, t: u.T @ u], duration=2, start=[0.5, 0.2], steps=20)
    tube, time = Study.of(cost, print).tube, np.linspace(0, 2, 21)
    np.testing.assert_allclose(tube.radii[:, 0], np.sqrt(tube.level * time * (2 - time) / 2), atol=1e-4)
    assert "at 1 s adds" in section(report_html(cost), "detour")[0]


def test_a_tube_of_joints_is_carried_to_the_hand():
    def hand(q):
        return np.column_stack([2 * np.cos(q[:, 0]), 2 * np.sin(q[:, 0]), 0 * q[:, 0]])

    tube = JointTube(np.linspace(0, 1, 200)[:, None] ** 2, np.full((200, 1, 1), 0.01)).at_hand(hand)
    gaps = np.linalg.norm(np.diff(tube.centers, axis=0), axis=1)
    np.testing.assert_allclose(gaps, gaps[0], rtol=1e-3)
    tangents = np.cross([0, 0, 1], tube.centers)
    np.testing.assert_allclose(tube.spreads, 0.01 * tangents[:, None] * tangents[..., None], atol=1e-5)


def test_a_weight_that_peaks_is_plotted_and_pinches_the_tube():
    system = BUILTIN_SYSTEMS["ocp1"]()
    scales = dict.fromkeys(system.names, (0.0, 1.0))
    features = [
        product((name, name), scales, Basis(1, 5) if "x" in name else Basis()) for name in system.names
    ]
    weights = np.array([0, 0, 100.0, 0, 0] * 2 + [1, 1])
    page = report_html(
        Cost(system, tuple(features), weights, 4.0, 40, start=np.array([0.5, 0.2]), scales=scales)
    )
    text = section(page, "detour")[0]
    assert "These weights change over time" in text
    assert "held most tightly at 2 s" in text
    assert "varies from 0 to 100" in section(page, "cost")[0]


def test_intervals_shares_and_open_weights_are_shown(estimate):
    names = ["shoulder.position^2", "elbow.position^2", "shoulder.velocity^2", "elbow.velocity^2"]
    cost = with_method(
        estimate.cost,
        intervals={names[0]: [350, 480], names[1]: None, names[2]: [15.991, 16.012]},
        undetermined=names[1:2],
        confounded=[names[2:]],
        shares={names[0]: 0.75, names[2]: 0.25, "jerk": 0},
        rival_distance=1.1,
    )
    page = report_html(cost)
    text, rows = section(page, "weights")
    assert rows["shoulder.position²"][1::2] == ["350 to 480", "determined"]
    assert rows["elbow.position²"][1::2] == ["\N{EN DASH}", "left open"]
    assert rows["shoulder.velocity²"][1] == "15.991 to 16.012"
    assert "leave 3 of 6 weights open" in text
    assert "cannot tell these apart: shoulder.velocity², elbow.velocity²" in text
    paid = (
        "75% for distance from the reference and 25% for speed, by weights that the data may not determine."
    )
    assert paid in section(page, "cost")[0]
    assert "not in this cost: jerk." in section(page, "cost")[0]
    assert "cheaper motion was found 1.1 rad away" in section(page, "bound")[0]


def test_absent_evidence_is_never_taken_for_good_news(estimate):
    page = report_html(replace(estimate.cost, evidence={}))
    assert "does not say which weights" in section(page, "weights")[0]
    assert "no bound" in section(page, "bound")[0]
    assert "this method does not say" in page.partition("</header>")[0]
    assert "%" not in section(page, "cost")[0]


def test_of_a_hundred_demonstrations_all_are_listed_and_the_worst_is_solved(estimate):
    cost = estimate.cost
    entries = [
        {"source": f"r{n}", "projection_error": 0.01, "imitation_error": 0.5 if n == 77 else 0.01}
        for n in range(100)
    ]
    page = report_html(
        replace(cost, demonstrations=(cost.demonstrations * 34)[:100], evidence={"demonstrations": entries})
    )
    listed, solved = section(page, "fit")[1], section(page, "bound")[1]
    assert len(listed) == 100
    assert [name for name in listed if "stands out" in name] == ["r77 stands out"]
    assert {"r0", "r77"} <= set(solved)
    assert len(solved) == 16
    assert len(page) < 1.5e6


@pytest.mark.parametrize("drive", ["acceleration", "jerk"])
def test_a_cost_on_a_chain_of_integrators(drive):
    robot = chain().driven_by(drive)
    cost = Cost.from_features(robot, [lambda x, u, t: u.T @ u], duration=2, start=[1, 0], goal=GOAL, steps=20)
    optimum = imitate(cost).solution.expansion.motion(0)
    for each in cost, replace(cost, demonstrations=(optimum,)):
        page = report_html(each)
        assert f"shoulder.{drive}² + elbow.{drive}²" in section(page, "cost")[0]
        assert f"elbow.{drive} rad/s" in section(page, "imitation")[0]
        assert "at 1 s adds" in section(page, "detour")[0]


@pytest.mark.parametrize("method", ["hjb-sos", "inverse-lqr"])
def test_other_methods_on_a_point_mass(tmp_path, method):
    system = BUILTIN_SYSTEMS["ocp1"]()
    expert = Cost.from_features(system, [lambda x, u, t: x.T @ x + u.T @ u], duration=4, steps=40)
    learn(system, imitate(expert, [0.5, -0.3]), method=method, jobs=1).cost.save(tmp_path / "cost.json")
    assert main(["explain", str(tmp_path / "cost.json"), "-o", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "u2²" in section(page, "cost")[0]
    [(bound, measured, _)] = section(page, "bound")[1].values()
    assert bound == "\N{EN DASH}"
    assert float(measured) < 0.05


def test_a_cost_with_no_motion_says_so():
    cost = Cost.from_features(
        BUILTIN_SYSTEMS["ocp1"](), [lambda x, u, t: t * x[0] ** 2 + u.T @ u], duration=0.1
    )
    page = report_html(cost)
    assert "no start of its own" in section(page, "imitation")[0]
    assert "time enters the formula of feature 1" in section(page, "detour")[0]
    beyond = Motion(np.array([0, 0.005, 0.01]), np.array([[1.0, 1], [0.5, 0.5], [0, 0]]), np.zeros((2, 2)))
    page = report_html(replace(cost, steps=4, demonstrations=(beyond,)))
    assert "No optimum was found for demonstration 1" in section(page, "imitation")[0]
    assert "<iframe" not in page


def test_a_poor_cost_is_called_so_at_the_top(estimate):
    for error, poor in (0.01, False), (0.5, True):
        page = report_html(replace(estimate.cost, evidence={"imitation_error": error}))
        assert ("poorly" in page.partition("</header>")[0]) == poor


def test_bad_input_is_refused_and_loses_nothing(estimate, tmp_path, capsys):
    path, output = tmp_path / "cost.json", tmp_path / "report.html"
    estimate.cost.save(path)
    document = json.loads(path.read_text())
    assert main(["explain", str(path), "-o", str(path)]) == 2
    with pytest.raises(InputError, match="web page"):
        explain(estimate.cost, tmp_path / "mimic.csv")
    show(estimate.cost.system, {"earlier": estimate.cost.demonstrations[0]}, output)
    earlier = output.read_text()
    for evidence in {"method": 3}, {"method": {"bounds": [1]}}, {"demonstrations": [{"ends": [1]}] * 3}:
        path.write_text(json.dumps(document | {"evidence": evidence}))
        assert main(["explain", str(path), "-o", str(output)]) == 2
        assert "evidence is damaged" in capsys.readouterr().err
    assert output.read_text() == earlier


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (["mul", ["sq", ["sub", "a", -0.5]], 3], "3 (a + 0.5)^2"),
        (["sub", "a", ["add", "b", ["sin", ["mul", "a", "b"]]]], "a - (b + sin(a b))"),
        (["sq", ["div", "a", ["mul", "b", "c"]]], "(a / (b c))^2"),
        (["let", [[f"s{n + 1}", ["mul", f"s{n}", ["cos", f"s{n}"]]] for n in range(60)], "s60"], None),
    ],
)
def test_formulas_keep_their_meaning(expression, text):
    assert formula_of(Feature("f", expression))[0] == text


def test_axes_have_a_few_round_ticks():
    rng = np.random.default_rng(0)
    for low, width in zip(rng.normal(size=200), 10 ** rng.uniform(-4, 6, 200), strict=True):
        found = ticks(low, low + width)
        assert 3 <= len(found) <= 7
        assert low - 1e-9 * width <= found[0] < found[-1] <= low + width * (1 + 1e-9)


def test_the_page_is_offline_in_order_and_keeps_names_as_text(tmp_path, open_page):  # noqa: F811
    urdf = chain_urdf([escape(HOSTILE), "elbow"]).replace('name="arm"', f'name="{escape(HOSTILE)}"')
    cost = taught(Robot(urdf), source="<b onclick=alert(2)>{}\udcff.csv").cost
    cost = with_method(cost, lines=[HOSTILE], family=HOSTILE, confounded=[[HOSTILE]])
    explain(replace(cost, evidence={**cost.evidence, "notes": [HOSTILE]}), tmp_path / "report.html")
    tab = open_page(tmp_path / "report.html", width=420, height=600)
    page, scene = tab.page.frames
    assert page.locator("h2").all_text_contents() == [title for title, _ in SECTIONS.values()]
    assert page.title() == page.text_content("h1") == f"The learned cost of {HOSTILE}"
    assert f"({HOSTILE}.position - 0.3 rad)²" in page.locator("td").all_text_contents()
    assert "<b onclick=alert(2)>0?.csv" in page.locator("td").all_text_contents()
    assert page.locator("img, script, [onclick], [onerror]").count() == 0
    assert scene.text_content("h1") == HOSTILE
    assert scene.locator("#legend label").all_text_contents() == ["demonstration", "mimic", "detour tube"]
    assert scene.locator("#pane canvas").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert (tab.errors, tab.requests) == ([], [])


def test_a_line_breaks_off_outside_its_window():
    values = np.array([0, 1, 84, 90, 84, 1, 0.0])
    figure = str(plot("q", "rad", [Curve(np.arange(7.0), values, "#000")], window=(-1, 2)))
    assert [len(each.split()) for each in re.findall('<polyline[^>]* points="([^"]*)"', figure)] == [3, 3]
    assert max(map(float, re.findall(r">([\d.]+)</text>", figure))) < 7


def test_a_robot_that_slides_and_turns_has_both_units():
    robot = Robot(urdf(limb("turn", "base"), limb("slide", "turn", "prismatic")))
    page = report_html(taught(robot, "the demonstration").cost)
    assert "imitation (rad)imitation (m)" in section(page, "fit")[0]
    assert "rad and m" not in page
    assert "demonstration 2" in section(page, "fit")[1]
    assert re.search(r"[\d.e-]+ rad and [\d.e-]+ m RMS", page.partition("</header>")[0])
    assert all(f"radius of the tube {unit}" in section(page, "detour")[0] for unit in ("rad", "m"))
