"""The benchmark's own instruments: what they report of known loads, failures and costs."""

import numpy as np
import pytest

from benchmarks import kinesthetic, scaling
from benchmarks.__main__ import PAGES, PARTS
from benchmarks.measuring import command
from benchmarks.tables import table, with_section


def test_peak_memory_is_the_commands_and_not_the_callers():
    ballast = np.ones(20_000_000)
    assert 1 < command("--help")["peak_mb"] < ballast.nbytes / 2e6


def test_a_failed_command_has_a_cause_and_no_time():
    row = command("inspect", "absent.urdf")
    assert list(row) == ["failure"] and "status 2" in row["failure"] and "absent.urdf" in row["failure"]
    assert table([row | {"failure": "a|b\nc"}], {"seconds": "s"}) == "| failure |\n| --- |\n| a\\|b c |"


@pytest.mark.parametrize("part", PARTS)
def test_a_section_is_rewritten_in_place(part):
    page = PAGES[part].read_text("utf-8")
    once = with_section(page, part, r"\1 new")
    assert with_section(with_section(page, part, "older"), part, r"\1 new") == once
    assert once.count(r"\1 new") == 1 and once.count("<!--") == page.count("<!--")


def test_folds_are_pooled_by_sample_and_not_at_all_if_one_failed():
    row = kinesthetic.pooled({"folds": [[1.0, 10.0, 1, 5], [3.0, 20.0, 1, 3]]})
    assert [row[key] for key in ("pooled_rms", "path_distance")] == [2, 15]
    assert list(kinesthetic.pooled({"failure": "lost"})) == ["failure"]


def test_the_command_and_python_learn_the_same_random_cost(monkeypatch):
    monkeypatch.delenv("IOC_IMITATION_DATA", raising=False)
    (row,) = scaling.run(joints=[2], sizes=[(2, 50)], seed=3)
    assert row["weight_error"] == pytest.approx(row["command_weight_error"], abs=1e-9)
    assert row["weight_error"] < 0.01 and row["new_start_error"] < 1e-3
    assert "| 2 joints | 2 | 50 |" in scaling.markdown([row])
