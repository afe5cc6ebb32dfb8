"""The pages as a reader sees them in Chromium, and the terminal, against `--json` and oracles."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from arms import chain
from browser import chromium, open_page  # noqa: F401

from ioc_imitation import Cost, Demonstration, System, explain, imitate, learn
from ioc_imitation.cli import main
from ioc_imitation.comparison.results import Comparison, Row
from ioc_imitation.costs.cost import written_feature
from ioc_imitation.costs.families import product
from ioc_imitation.learning.evidence import Evidence
from ioc_imitation.learning.summary import summarise
from ioc_imitation.report import report_html
from ioc_imitation.systems import BUILTIN_SYSTEMS

ARM, TIME = BUILTIN_SYSTEMS["two-link"](), np.linspace(0, 2, 101)
OLD = Path(__file__).with_name("version_1")


def numbers(text):
    return [float(each) for each in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e-?\d+)?", text)]


def verdict_on(page):
    return dict(zip(*(page.locator(part).all_text_contents() for part in ("dt", "dd")), strict=True))


def rows_of(page, section):
    rows = page.locator(f"#{section} tbody tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return {row[0]: row[1:] for row in rows}


def repeats():
    """Four reaches that differ on either side of 1 s, and pass one point then."""
    phase = TIME / 2
    rise, bulge = phase**2 * (3 - 2 * phase), np.sin(2 * np.pi * phase) ** 2
    return [
        Demonstration(
            TIME, np.column_stack([1.5 * rise, 0.5 + np.sin(np.pi * phase) ** 4 + size * bulge]), source=name
        )
        for name, size in zip("abcd", [-0.06, -0.02, 0.03, 0.05], strict=True)
    ]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """The estimate, its JSON, and the path of its report."""
    estimate, path = learn(ARM, repeats(), jobs=1), tmp_path_factory.mktemp("people") / "report.html"
    explain(estimate.cost, path)
    data = json.loads(json.dumps(estimate.to_dict(), default=np.ndarray.tolist))
    return estimate, data, path


@pytest.fixture
def report(people, open_page):  # noqa: F811
    return open_page(people[2], width=390, height=900).page


def test_the_report_and_the_terminal_open_with_the_verdict_of_the_json(people, report):
    estimate, data, _ = people
    assert data["method"]["family"] == "path"
    assert verdict_on(report) == data["verdict"]
    hand = data["hand_error"]
    expected = [hand["mm"], hand["degrees"], data["expected_error"]]
    assert numbers(data["verdict"]["Expected error"]) == pytest.approx(expected, rel=0.05, abs=0.011)
    opening = str(estimate).partition("\n\n")[0]
    assert len(opening.splitlines()) <= 5
    assert opening.split() == " ".join(f"{key}: {text}" for key, text in data["verdict"].items()).split()
    listed = rows_of(report, "fit")
    for each in data["demonstrations"]:
        assert float(listed[each["source"]][3]) == pytest.approx(each["imitation_error"], rel=0.05)
    assert [name for name, row in rows_of(report, "weights").items() if "chosen" in row] == [
        "path (acceleration)"
    ]

    # A path has no shares and no weights, and what rests on its stiffness says so.
    assert "%" not in report.text_content("#cost") + report.text_content("header")
    assert report.locator("#cost table").count() == 0
    assert "?" not in str(estimate)
    assert re.search(r"time constant of [\d.]+ s, which is a default", report.text_content("#cost"))

    # Only the elbow differs, and the forearm is 2000 mm long.
    start, end, most, _, narrow, when = numbers(report.text_content("#spread p"))[:6]
    assert most == pytest.approx(2000 * np.std([-0.06, -0.02, 0.03, 0.05], ddof=1), rel=0.04)
    assert max(start, end, narrow) < 2
    assert when == pytest.approx(np.mean([each["duration"] for each in data["demonstrations"]]) / 2, abs=0.06)

    # The detour's price is what `imitate` adds for it.
    text = report.text_content("#detour")
    size, time, price = numbers(text)[:3]
    free = imitate(estimate.cost, extrapolate=True)
    point = np.array([np.interp(time, free.time, free.states[:, n]) for n in range(2)])
    point[int("elbow" in text)] += size
    [paid] = imitate(estimate.cost, via=[(time, point)], extrapolate=True).findings.prices
    assert price == pytest.approx(paid.cost, rel=0.03)
    assert "by the default stiffness" in text


def test_the_report_can_be_read_on_a_phone(people, report):
    report.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert report.evaluate("document.documentElement.scrollWidth") <= 390
    assert report.locator(".table").evaluate_all("all => all.every((t) => t.scrollWidth <= t.clientWidth)")
    sizes = "all => all.map((t) => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
    assert min(report.locator("svg text").evaluate_all(sizes)) >= 12
    ticks = "all => all.flatMap((s) => ['.grid', '.axis'].map((kind) => s.querySelectorAll(kind).length))"
    assert min(report.locator("figure svg").evaluate_all(ticks)) >= 3

    # Each recording has its own colour, and its curve of error has the RMS of the table.
    figure = report.locator("#imitation figure").first
    curves = figure.locator("polyline").evaluate_all(
        "all => all.map((c) => [c.textContent, c.getAttribute('stroke'), [...c.points].map((p) => p.y)])"
    )
    assert [name for name, _, _ in curves] == [*"abcd"]
    assert len({colour for _, colour, _ in curves}) == 4
    levels = figure.locator(".grid").evaluate_all("all => all.map((line) => line.getBBox().y)")
    axis = np.polyfit(levels, [*map(float, figure.locator("text").all_text_contents()[: len(levels)])], 1)
    for (_, _, heights), each in zip(curves, people[1]["demonstrations"], strict=True):
        assert np.sqrt(np.mean(np.polyval(axis, heights) ** 2)) == pytest.approx(
            each["imitation_error"], rel=0.06
        )


def test_the_reports_scene_plays_every_recording_and_lets_the_page_scroll(report):
    scene = report.frames[1]
    assert scene.locator("#take option").all_text_contents() == [*"abcd"]
    visible = """viewer.scene_tree.find(["Motions", "<object>"]).object.children[0].children
        .map((take) => take.visible)"""
    scene.select_option("#take", "c")
    scene.evaluate("viewer.animator.pause()")
    assert scene.evaluate(visible) == [False, False, True, False]

    camera = "viewer.camera.position.toArray()"
    home = scene.evaluate(camera)
    report.locator("iframe").hover()
    report.keyboard.down("Control")
    report.mouse.wheel(0, 200)
    report.keyboard.up("Control")
    scene.wait_for_function(f"() => Math.abs(viewer.camera.position.y - {home[1]}) > 0.01")
    scene.click("#reset")
    report.locator("iframe").hover()
    before = report.evaluate("scrollY")
    report.mouse.wheel(0, 100)
    report.wait_for_function(f"() => scrollY > {before}")
    assert scene.evaluate(camera) == pytest.approx(home)


def test_the_scene_of_imitate_says_what_imitate_said(people, tmp_path, capsys, open_page):  # noqa: F811
    people[0].cost.save(cost := tmp_path / "cost.json")
    options = ["--goal", "1.7,0.5", "--via", "0.9:0.8,1.4", "--sphere", "0,-1.5,0,0.2", "--clearance", "0.02"]
    files = ["-o", str(tmp_path / "mimic.csv"), "--scene", str(tmp_path / "scene.html")]
    assert main(["imitate", str(cost), *options, *files, "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    legend = open_page(tmp_path / "scene.html").page.inner_text("#legend")
    assert "Obstacles: {verdict}; {detail}.".format(**said["obstacles"]) in legend
    for words in "via-point at 0.9 s", "20 mm", "The goal lies outside", "the end of mimic", "Drag to turn":
        assert words in legend


def test_the_comparison_ranks_shows_failures_and_keeps_colours(tmp_path, open_page):  # noqa: F811
    shown = repeats()

    def row(name, errors, **failures):
        return Row(name, dict(enumerate(errors)), dict(enumerate(shown[: len(errors)])), **failures)

    rows = [
        row("promp", [0.01, 0.02, 0.03, 0.04]),
        row("<b>mine</b>", [0.02, 0.01, 0.04, 0.035]),
        row("dmp", [0.1, 0.11, 0.12, 0.13]),
        row("bilevel", [0.001, 0.001], failures={2: "no motion: stuck", 3: "no motion: stuck"}),
        row("hjb-sos", [], failures=dict.fromkeys(range(4), "does not apply: too large")),
    ]
    found = Comparison(ARM, shown, [[0, 2], [1, 3]], rows, [])
    found.draw(tmp_path / "comparison.html")
    tab = open_page(tmp_path / "comparison.html", width=390)
    page, scene = tab.page.frames
    said, ranking = verdict_on(page), rows_of(page, "ranking")
    assert said["Best"].startswith("promp, with an error of 0.027 rad")
    assert said["Not ruled out"].startswith("<b>mine</b>:")
    assert said["Failed"] == "bilevel (on 2) and hjb-sos (on 4)."
    methods = found.to_dict()["methods"]
    assert list(ranking) == [each["method"] for each in methods]
    for each in methods[:4]:
        errors = [error for error in each["errors"] if error]
        expected = [each["held_out_error"], min(errors), max(errors)]
        assert numbers(" ".join(ranking[each["method"]][:2])) == pytest.approx(expected, rel=0.01)
    assert page.locator("#ranking .table").evaluate("t => t.scrollWidth <= t.clientWidth")

    colours = page.locator("#ranking .swatch").evaluate_all("all => all.map((i) => i.style.background)")
    assert len(set(colours)) == 5
    for take, absent in ("2. b, fold 2", ["hjb-sos"]), ("3. c, fold 1", ["bilevel", "hjb-sos"]):
        scene.select_option("#take", take)
        scene.evaluate("viewer.animator.pause()")
        assert scene.locator("[data-absent]").all_text_contents() == absent
        assert (
            scene.locator("#labels input").evaluate_all("all => all.map((i) => i.style.color)")[1:] == colours
        )
    assert replace(found, rows=rows[2:]).colors["dmp"] == found.colors["dmp"]
    assert tab.errors == tab.requests == []


@pytest.mark.parametrize("name", ["acceleration", "spline", "constant"])
def test_a_cost_of_version_1_has_a_verdict_and_no_share_that_the_prior_chose(name):
    cost = Cost.load(OLD / f"{name}.json")
    page = report_html(cost)
    opening, terms = page.partition("</header>")[0], re.search('<section id="cost">.*?</section>', page)[0]
    assert re.search("Unknown, as it takes three.* mm and .* degrees at the hand", opening)
    determined = not cost.evidence["method"]["undetermined"]
    assert ("% for" in terms, "are undetermined" not in opening) == (determined, determined)


def test_version_1s_chosen_family_is_that_of_its_effort():
    cost = Cost.load(OLD / "acceleration.json")
    tried = [{"family": name} for name in ("spline:7", "spline:7 (acceleration)")]
    evidence = Evidence.of(replace(cost, evidence={"method": cost.evidence["method"] | {"tried": tried}}))
    assert [each.chosen for each in evidence.tried] == [False, True]


def test_errors_of_a_system_are_given_in_each_unit():
    system = System(lambda x, u, t: u, ["x", "v", "level"], ["a", "b", "c"], state_units=["m", "m/s", "1"])
    straight = np.linspace([0, 0, 0], [1, 1, 1], len(TIME)) + np.outer(np.sin(np.pi * TIME), [0.1, 0.02, 0])

    def least_effort(task):
        return task.cost([written_feature(system, "effort", "a^2 + b^2 + c^2", 2.0)], np.ones(1))

    estimate = learn(system, Demonstration(TIME, straight), method=least_effort)
    expected = {"m": 0.1 / np.sqrt(2), "m/s": 0.02 / np.sqrt(2), "": 0}
    assert estimate.to_dict()["errors_by_unit"] == pytest.approx(expected, abs=2e-3)
    assert re.search(r"0\.07\d* m, 0\.014 m/s and \S+ RMS", estimate.to_dict()["verdict"]["Expected error"])


def test_a_long_cost_is_summarised_by_kind():
    arm = chain(4).driven_by("acceleration")
    scales = dict.fromkeys(arm.names, (0.0, 1.0))
    features = tuple(product((name, name), scales) for name in arm.names)
    cost = Cost(arm, features, np.r_[100, 200, 300, 400, [20] * 4, [1] * 4], 1.0, scales=scales)
    lines = summarise(cost, Evidence()).partition("weights:\n")[2].splitlines()
    assert [line.partition("squares")[0].strip() for line in lines] == ["100 to 400", "20", "1"]


def test_a_terminal_gets_a_bar_that_is_gone_before_the_result(tmp_path):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "ioc_imitation",
        "explain",
        OLD / "constant.json",
        "-o",
        tmp_path / "r.html",
    ]
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        shown = b""
        while b"Wrote" not in shown and select.select([ours], [], [], 120)[0]:
            shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert process.returncode == 0
    assert re.search(rb"0:00:\d\d.* Solving for optimal motion 2 of 2", shown)
    assert shown.partition(b"Wrote")[0].endswith(b"\x1b[2K")  # the line is erased
