"""Headless Chromium for tests of pages, which import the fixtures `chromium` and `open_page` from here."""

import io
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"]

# Software rendering is slow, so scenes are stopped as soon as they have loaded.
PAUSE = "addEventListener('load', () => window.viewer?.animator.pause())"


def chromium_path():
    names = [os.environ.get("IOC_IMITATION_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)


@dataclass
class Tab:
    """Playwright's `page`, with the errors that it logged and the addresses that it asked for."""

    page: Any
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @classmethod
    def open(cls, browser, source, *, width=640, height=420, scale=1, paused=True):
        """Open a file (a Path) or an address; `requests` leaves out the page itself."""
        address = source.resolve().as_uri() if isinstance(source, Path) else source
        tab = cls(browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale))
        tab.page.set_default_timeout(120_000)
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        tab.page.on("request", lambda request: request.url != address and tab.requests.append(request.url))
        tab.page.on("websocket", lambda socket: tab.requests.append(socket.url))
        if paused:
            tab.page.add_init_script(PAUSE)
        tab.page.goto(address)
        return tab

    def seek(self, time):
        """Pose a scene at a time in seconds."""
        self.page.evaluate(
            "t => { viewer.animator.pause(); viewer.animator.seek(t); viewer.render(); }", time
        )

    def pixels(self):
        """Return a screenshot, shape (height, width, 3), from 0 to 255."""
        return np.asarray(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"), float)


@pytest.fixture(scope="module")
def chromium():
    if chromium_path() is None:
        pytest.skip("Chromium is not on PATH, and IOC_IMITATION_CHROMIUM does not name it")
    with launch() as browser:
        yield browser


@pytest.fixture
def open_page(chromium):
    """`open_page(path or address, width=, height=, paused=)` returns a `Tab`."""
    yield lambda source, **options: Tab.open(chromium, source, **options)
    for context in chromium.contexts:
        context.close()
