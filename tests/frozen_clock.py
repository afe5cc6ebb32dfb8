"""A fixture that keeps the machine's load out of tests of re-planning, which gives up when it runs late."""

from types import SimpleNamespace

import pytest

from ioc_imitation.feedback import replanning


@pytest.fixture(autouse=True)
def replanning_clock(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: 0.0)
    monkeypatch.setattr(replanning, "time", clock)
    return clock
