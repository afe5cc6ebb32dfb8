"""The examples in the README, the tutorials and the pages on learning and skills run as they are written."""

import re
from pathlib import Path

import pytest
from arms import chain, chain_urdf, reaching
from manual import run_examples

from ioc_imitation import imitate, read_demonstration, write_motion

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/learning.md", "docs/skills.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arm, goal = chain(2), [0.5, -0.4]
    Path("arm.urdf").write_text(chain_urdf(2))
    truth = reaching(arm, goal, [8, 5, 0.6, 0.4, 0.05, 0.1], 1.0, steps=50)
    for number, start in enumerate([[0, 0.3], [1, 0.1], [0.2, -1]], 1):
        write_motion(f"take{number}.csv", arm, imitate(truth, start, goal))
    assert run_examples(ROOT / page, {"demonstrations": [read_demonstration("take1.csv", arm)]}) >= 2


@pytest.mark.parametrize(("page", "commands"), [("tutorial-pick.md", 5), ("tutorial-cost.md", 2)])
def test_a_tutorial_runs_in_an_empty_folder(page, commands, tmp_path, monkeypatch):
    """Its Python asserts what its text says."""
    monkeypatch.chdir(tmp_path)
    assert run_examples(ROOT / "docs" / page, {}) == commands


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
