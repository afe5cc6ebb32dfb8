"""Run the demo and the tutorials, and save their pages as the pictures in docs/; scripts/picture sets up."""

import os
import tempfile
from pathlib import Path

from browser import Tab, launch
from manual import run_examples

DOCS = Path(__file__).resolve().parents[1] / "docs"

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for tutorial in "tutorial-pick.md", "tutorial-cost.md":
        run_examples(DOCS / tutorial, {})
    with launch() as chromium:
        scenes = ("demo/scene.html", "demo.png", 0.29), ("pick.html", "pick-scene.png", 0.55)
        for page, picture, phase in scenes:
            tab = Tab.open(chromium, Path(page), width=880, height=400, scale=1.5)
            tab.seek(phase * float(tab.page.get_attribute("#seek", "max")))
            tab.page.screenshot(path=DOCS / picture)
        for page, picture, last in (
            ("pick-report.html", "pick-report.png", "#task"),
            ("mover.html", "cost-report.png", ".verdict"),
        ):
            tab = Tab.open(chromium, Path(page), width=880, height=900)
            bottom = tab.page.locator(last).evaluate("part => part.getBoundingClientRect().bottom")
            clip = {"x": 0, "y": 20, "width": 880, "height": bottom - 10}
            tab.page.screenshot(path=DOCS / picture, clip=clip)
