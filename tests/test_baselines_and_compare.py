import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import casadi as ca
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

from ioc_imitation import Cost, Demonstration, InputError, imitate, write_motion
from ioc_imitation.baselines.interface import rms_error, task_of
from ioc_imitation.baselines.policies import Cloning, Dagger, optimal_expert
from ioc_imitation.baselines.primitives import DMP, ProMP, ShiftedMean
from ioc_imitation.cli import main
from ioc_imitation.comparison import compare
from ioc_imitation.learning import methods
from ioc_imitation.systems import BUILTIN_SYSTEMS

GOAL = [0.8, -0.5]


@pytest.fixture(scope="module")
def true():
    def running(x, u, t):
        return ca.dot(ca.DM([30, 12, 2, 1, 0.5, 1]), (ca.vertcat(x, u) - ca.DM([*GOAL, 0, 0, 0, 0])) ** 2)

    return Cost.from_features(BUILTIN_SYSTEMS["two-link"](), [running], duration=1.5, steps=30, goal=GOAL)


def reaches(true, seed, count):
    starts = GOAL + np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return [Demonstration.from_motion(imitate(true, start), 2) for start in starts]


@pytest.fixture(scope="module")
def shown(true):
    return reaches(true, 0, 4)


def error(imitator, demonstrations):
    return np.mean([rms_error(imitator.predict(*task_of(each)), each) for each in demonstrations])


def ends(pid):
    """Wait for a killed process to be gone, or to be a zombie that only its new parent can collect."""
    for _ in range(1200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.1)
    return False


class Hangs:
    """Records the time that it has left, and then lets it run out at once, so that no test waits for it."""

    def __init__(self, record):
        self.record = record

    def fit(self, demonstrations):
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
        self.record.write_text(json.dumps([signal.getitimer(signal.ITIMER_REAL)[0], os.getpid(), helper.pid]))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(1000)


@pytest.mark.parametrize("primitive", [DMP, ProMP, ShiftedMean])
def test_a_primitive_repeats_one_motion_and_moves_its_ends(primitive, shown):
    fitted = primitive().fit(shown[:1])
    assert error(fitted, shown[:1]) < 0.01
    start, goal = shown[0].positions[[0, -1]] + [[0.1], [-0.1]]
    clock, positions = fitted.predict(start, goal, 4.0)
    assert clock[[0, -1]].tolist() == [0, 4]
    assert_allclose(positions[[0, -1]], [start, goal], atol=0.03)


def test_dagger_beats_cloning_from_new_starts(true, shown):
    cloned, new = Cloning(true.system).fit(shown[:3]), reaches(true, 1, 6)
    assert error(cloned, shown[:3]) < 0.03
    assert error(Dagger(true.system, optimal_expert(true)).fit(shown[:3]), new) < error(cloned, new)


def test_cloning_takes_any_regressor_and_dagger_checks_its_expert(true, shown):
    from sklearn.neighbors import KNeighborsRegressor

    assert error(Cloning(true.system, regressor=KNeighborsRegressor(1)).fit(shown[:1]), shown[:1]) < 1e-3
    with pytest.raises(InputError, match="expert's answer"):
        Dagger(true.system, lambda motion, goal: [0.0], regressor=KNeighborsRegressor(1)).fit(shown[:1])


def test_failures_are_rows_and_the_rest_go_on(true, shown, tmp_path):
    makers = {
        "hangs": partial(Hangs, tmp_path / "pids"),
        "crashes": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "raises": lambda: 1 / 0,
        "mean": ShiftedMean,
    }
    found = compare(true.system, shown, methods=makers, folds=2, timeout=900, jobs=2)
    rows = {row.method: row for row in found.rows}
    assert found.rows[0].method == "mean"
    assert rows["mean"].errors[2] == pytest.approx(error(ShiftedMean().fit(shown[1::2]), [shown[2]]))
    for name, reason in [("hangs", "out of time"), ("crashes", "crashed"), ("raises", "ZeroDivisionError")]:
        assert len(rows[name].failures) == 4 and reason in rows[name].failure and reason in str(found)
    left, *pids = json.loads((tmp_path / "pids").read_text())
    assert 600 < left <= 900 and all(map(ends, pids))
    found.draw(tmp_path / "motions.png")
    assert (tmp_path / "motions.png").read_bytes().startswith(b"\x89PNG")


def test_a_fold_is_stopped_at_its_timeout(true, shown):
    found = compare(true.system, shown, methods={"sleeps": partial(time.sleep, 100)}, timeout=0.2, jobs=1)
    assert "out of time: a fold took over 0.2 s" in found.rows[0].failure


def test_a_killed_caller_leaves_no_process(tmp_path):
    script = (
        "import os, sys, time, pathlib\n"
        "from ioc_imitation.comparison.isolation import pack, run_apart\n"
        "folder = pathlib.Path(sys.argv[1])\n"
        "run_apart(pack([lambda: ((folder / str(os.getpid())).touch(), time.sleep(1000))], 1000))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ) as caller:
        while caller.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.05)
        caller.kill()
    assert ends(int(next(tmp_path.iterdir()).name))


def test_a_users_method_is_compared_on_dask(true, shown, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(methods, "_METHODS", dict(methods._METHODS))
    methods.register_method("mine", lambda task: methods.find_method("inverse-lqr")(task, family="constant"))
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        found = compare(true.system, shown, methods=["mine"], jobs=1, scheduler=cluster.scheduler_address)
    assert not found.rows[0].failures and found.rows[0].error < 1e-3


def test_an_option_goes_to_the_methods_that_take_it(true, shown, monkeypatch):
    def picky(task, *, degree=0):
        raise InputError(f"degree {degree}")

    def plain(task):
        raise InputError("no option")

    monkeypatch.setattr(methods, "_METHODS", methods._METHODS | {"picky": picky, "plain": plain})
    found = compare(true.system, shown, methods=["picky", "plain"], folds=2, jobs=1, degree=3, family=None)
    failures = {row.method: row.failure for row in found.rows}
    assert "degree 3" in failures["picky"] and "no option" in failures["plain"]
    assert "The option degree went to picky." in found.notes


def test_the_command(true, tmp_path, capsys):
    paths = [str(tmp_path / f"reach{number}.csv") for number in range(3)]
    for path, start in zip(paths, [(0, 0.3), (-0.4, -1.2), (1.6, 0.2)], strict=True):
        write_motion(path, true.system, imitate(true, start))
    command = ["compare", "-o", str(tmp_path / "scene.html"), "--jobs", "1", "two-link"]
    assert main([*command, *paths, "--json", "--methods", "shifted-mean,triangle"]) == 0
    best, worst = json.loads(capsys.readouterr().out)["methods"]
    assert best["method"] == "triangle" and best["held_out_error"] < 1e-3 < worst["held_out_error"]
    assert "shifted-mean" in (tmp_path / "scene.html").read_text(encoding="utf-8")
    for more, message in [
        (paths[:1], "learn --method"),
        ([*paths, "--methods", "magic"], "Choose from"),
        ([*paths, "--methods", "dagger"], "--expert"),
        ([*paths, "--methods", "triangle,shifted-mean", "--free-time"], "option of bilevel"),
        ([*paths, "--timeout", "nan"], "timeout"),
        ([*paths, "-o", paths[0]], "Cannot draw"),
    ]:
        assert main([*command, *more]) == 2
        assert message in capsys.readouterr().err
