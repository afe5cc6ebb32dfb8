"""The examples in the README and on the page about learning run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
from arms import chain, chain_urdf, reaching

from ioc_imitation import imitate, read_demonstration, write_motion
from ioc_imitation.cli import main

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/learning.md", "docs/skills.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arm, goal = chain(2), [0.5, -0.4]
    Path("arm.urdf").write_text(chain_urdf(2))
    truth = reaching(arm, goal, [8, 5, 0.6, 0.4, 0.05, 0.1], 1.0, steps=50)
    for number, start in enumerate([[0, 0.3], [1, 0.1], [0.2, -1]], 1):
        write_motion(f"take{number}.csv", arm, imitate(truth, start, goal))
    names, ran = {"demonstrations": [read_demonstration("take1.csv", arm)]}, 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in block.splitlines():
            if line.startswith("ioc-imitation") and "reach*" not in line:
                assert main(shlex.split(line.replace("take*", "take1"), comments=True)[1:]) == 0
                ran += 1
    assert ran >= 2


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
