"""Run the demo and save a view of its scene as docs/demo.png; scripts/picture sets up for this."""

import sys
import tempfile
from pathlib import Path

from browser import Tab, launch

from ioc_imitation.cli import main

with tempfile.TemporaryDirectory() as folder, launch() as chromium:
    if status := main(["demo", "--pick", "--out", folder]):
        sys.exit(status)
    tab = Tab.open(chromium, Path(folder) / "scene.html", width=880, height=400, scale=2)
    tab.seek(0.29 * float(tab.page.get_attribute("#seek", "max")))
    tab.page.screenshot(path=Path(__file__).parents[1] / "docs" / "demo.png")
