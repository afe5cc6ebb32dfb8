"""The small `reproduce all`, its numbers, and resuming."""

import json
import shutil
from itertools import product

import matplotlib.image
import pytest

from ioc_imitation import InputError, SolveError
from ioc_imitation.cli import main
from ioc_imitation.experiments import EXPERIMENTS, METHODS, runner, trials
from ioc_imitation.experiments.reproduction import OUTPUTS, reproduce
from ioc_imitation.outputs import check_output

QUICK = {"small": True, "methods": ["hjb-sos"], "jobs": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    assert main(["reproduce", "all", "--small", "--jobs", "1", "--out", str(out)]) == 0
    return out


def rows(folder, name):
    return json.loads((folder / f"{name}.json").read_text())["rows"]


def means(folder, name, method):
    return [row["cells"][method]["mean"] for row in rows(folder, name)]


# One test, so that parallel test runners do not each pay for the fixture.
def test_the_small_reproduction(folder, tmp_path, monkeypatch, capsys):
    for name in EXPERIMENTS:
        assert matplotlib.image.imread(folder / f"{name}.png").std() > 0.05
        assert "published baseline" in (folder / f"{name}.md").read_text()
        for row in rows(folder, name):
            assert tuple(row["cells"]) == METHODS
            assert all(cell["values"] and not cell["failures"] for cell in row["cells"].values())
    assert rows(folder, "table1")[0]["published"] == ["3.634 +- 0.571", "0.521 +- 0.096"]
    assert rows(folder, "table2")[0]["published"] == ["1.05", "2.04"]

    for method in ("hjb-sos", "triangle-sos"):
        # Where a solver stops in a flat optimal set decides these, so they are held to a range.
        assert all(
            0.2 < error < 0.9 for name in ("figure2", "figure7") for error in means(folder, name, method)
        )
        assert means(folder, "figure3", method)[0] < 1e-3
        assert rows(folder, "figure3")[0]["cells"][method]["chosen"] == {"degree": 4, "regularization": 1e-6}
        assert means(folder, "figure5", method) == means(folder, "table5", method)
        assert means(folder, "table5", method)[0] < 50  # an arm that stays still scores 65
    assert max(means(folder, "figure2", "triangle") + means(folder, "figure7", "triangle")) <= 0.05
    assert means(folder, "figure6", "triangle")[0] <= 0.05
    assert means(folder, "figure3", "triangle")[0] <= 2.5e-5
    from_one, from_three = means(folder, "table1", "triangle")
    assert from_one <= 0.521
    assert from_three <= 1e-3
    assert means(folder, "table5", "triangle")[0] < 6.01 / 10

    # A second run finds every trial, and prints the same table.
    shutil.copytree(folder / "trials", tmp_path / "trials")
    monkeypatch.delattr(runner, "attempt")
    capsys.readouterr()
    assert main(["reproduce", "table1", "--small", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out == (folder / "table1.md").read_text()
    for name, (suffix, kind) in product(EXPERIMENTS, OUTPUTS.items()):  # each may be written again
        check_output(folder / f"{name}.{suffix}", kind)


def test_an_interrupted_run_resumes_with_the_same_numbers(tmp_path, monkeypatch, capsys):
    whole = (
        reproduce("figure7", tmp_path / "whole", **QUICK | {"jobs": 2})["figure7"].rows[0].cells["hjb-sos"]
    )
    calls, attempt = [], runner.attempt

    def interrupted_once(trial):
        calls.append(trial.name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return attempt(trial)

    monkeypatch.setattr(runner, "attempt", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce("figure7", tmp_path, **QUICK)
    capsys.readouterr()
    resumed = reproduce("figure7", tmp_path, **QUICK)["figure7"].rows[0].cells["hjb-sos"]
    assert calls[1:] == [calls[1]] * 2
    assert capsys.readouterr().err.splitlines() == ["figure7: 1 of 2 trials", "figure7: 2 of 2 trials"]
    assert resumed.values == pytest.approx(whole.values, abs=1e-6)

    (tmp_path / "trials" / f"{calls[0]}.json").write_text('{"outcome": ')
    reproduce("figure7", tmp_path, **QUICK)
    assert calls[3:] == calls[:1]
    other = reproduce("figure7", tmp_path, seed=1, **QUICK)["figure7"].rows[0].cells["hjb-sos"]
    assert other.values != resumed.values


@pytest.mark.parametrize("name", ["figure4", "figure5", "table1"])
def test_a_failed_trial_is_shown_as_failed(name, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise SolveError("no answer")

    monkeypatch.setattr(trials, "estimate", refuse)
    result = reproduce(name, tmp_path, **QUICK)[name]
    assert result.rows[0].cells["hjb-sos"].failures == ["no answer"]
    assert "| failed" in str(result)


@pytest.mark.parametrize("options", [{"name": "table4"}, {"methods": ["bilevel"]}, {"seed": -1}, {"jobs": 0}])
def test_bad_requests_are_refused_before_any_work(options, tmp_path):
    with pytest.raises(InputError):
        reproduce(**{"name": "all", "out": tmp_path} | options)
    assert not list(tmp_path.iterdir())
