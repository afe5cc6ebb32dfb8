"""Jobs on local processes and on a real Dask scheduler with two worker processes, all on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Future, LocalCluster

from benchmarks.experts import random_arm, weight_error
from ioc_imitation import Cost, Demonstration, InputError, SolveError, imitate, learn, parallel, write_motion
from ioc_imitation.cli import main
from ioc_imitation.comparison import compare
from ioc_imitation.learning.batch import learn_many
from ioc_imitation.parallel import CrashError, Workers
from ioc_imitation.systems import BUILTIN_SYSTEMS

ROOT = str(Path(__file__).parent.parent)


def until(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


class Cluster:
    """The scheduler runs in this process. Nothing restarts a worker but `fill`."""

    def __init__(self, client):
        self.client, self.address, self.workers = client, client.scheduler.address, []

    def fill(self):
        self.workers = [each for each in self.workers if each.poll() is None]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--host=127.0.0.1"]
        command += [
            "--dashboard-address=127.0.0.1:0",
            "--no-dashboard",
            "--no-nanny",
            "--nthreads=1",
            "--death-timeout=120",
        ]
        while len(self.workers) < 2:
            environment = os.environ | {"PYTHONPATH": ROOT}
            self.workers.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        self.client.wait_for_workers(2, timeout=300)
        sockets = [each for worker in self.workers for each in psutil.Process(worker.pid).net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}

    def killing_a_worker(self, work):
        """Return work(), during which a worker is killed while it holds a task.

        Both are stopped until then, so that no job can end before it is seen.
        """
        self.fill()
        pids = self.client.run(os.getpid)
        with ThreadPoolExecutor(1) as pool:
            for worker in self.workers:
                worker.send_signal(signal.SIGSTOP)
            try:
                result = pool.submit(work)

                def holder():
                    assert not result.done(), result.result()
                    return next((pids[each] for each, held in self.client.processing().items() if held), None)

                pid = until(holder)
                victim = next(each for each in self.workers if each.pid == pid)
                victim.kill()
                assert victim.wait() == -signal.SIGKILL
            finally:
                for worker in self.workers:
                    worker.send_signal(signal.SIGCONT)
            return result.result(120)


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address=None,
            scheduler_kwargs={"allowed_failures": 1, "dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        own = Cluster(client)
        yield own
        for worker in own.workers:
            worker.kill()
            worker.wait()


@pytest.fixture(scope="module")
def reaches():
    """Of a point mass after a moving goal, which the first family cannot explain."""
    system = BUILTIN_SYSTEMS["ocp2"]()
    running = [lambda x, u, t: (x[0] - t) ** 2 + 2 * (x[1] - t / 2) ** 2 + 0.3 * u[0] ** 2 + 0.2 * u[1] ** 2]
    cost = Cost.from_features(system, running, duration=1, steps=20)
    starts = np.random.default_rng(0).uniform(0.2, 0.8, (4, 2))
    return system, [Demonstration.from_motion(imitate(cost, start, 1 - start), 2) for start in starts]


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    expert = random_arm(folder, 2, 1)
    paths = expert.record(folder, 4, 50)
    for name, own in {"left.v1": paths[:2], "right": paths[2:], "empty": [], "broken": paths[:1]}.items():
        (folder / name).mkdir()
        (folder / name / "notes.md").write_text("Recorded on Tuesday.")
        for path in own:
            shutil.copy(path, folder / name)
    (folder / "broken" / "cut.csv").write_text("time,joint1.position\n0,zero\n")
    return expert, folder


def batch(tasks, out, *options):
    expert, folder = tasks
    return main(["batch", str(expert.urdf), str(folder), "--out", str(out), "--steps=50", *options])


def test_a_folder_gives_a_cost_for_each_good_task_and_a_row_for_each_bad_one(tasks, tmp_path, capsys):
    (tmp_path / "broken.json").write_text("earlier")
    assert batch(tasks, tmp_path, "--jobs=1", "--json") == 2
    rows = {row["task"]: row for row in json.loads(capsys.readouterr().out)["tasks"]}
    assert "cut.csv" in rows["broken"]["failure"] and "no recording" in rows["empty"]["failure"]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["broken.json", "left.v1.json", "right.json"]
    assert (tmp_path / "broken.json").read_text() == "earlier"
    for name in ("left.v1", "right"):
        assert weight_error(Cost.load(rows[name]["output"]), tasks[0].robot.names, tasks[0].weights) < 0.01


def test_batch_takes_the_options_of_learn(tasks, tmp_path, capsys):
    assert batch(tasks, tmp_path, "--jobs=1", "--features=acceleration") == 2
    assert [each.name for each in Cost.load(tmp_path / "right.json").features] == ["acceleration"]
    assert batch(tasks, tmp_path / "none", "--degree=4") == 2
    assert (
        "an option of triangle-sos or hjb-sos" in capsys.readouterr().err and not (tmp_path / "none").exists()
    )


def test_learn_frees_the_final_time(tmp_path, capsys):
    arm, paths = BUILTIN_SYSTEMS["two-link"](), [str(tmp_path / f"{number}.csv") for number in range(3)]
    running = [lambda x, u, t: 8 + x.T @ np.diag([30, 12, 2, 1]) @ x + u.T @ np.diag([0.5, 1]) @ u]
    true = Cost.from_features(arm, running, duration=1.5, steps=40, goal=[0, 0])
    timed = [imitate(true, start, duration="free") for start in [(-1, 0.8), (-1.4, -0.7), (0.6, 0.7)]]
    for path, motion in zip(paths, timed, strict=True):
        write_motion(path, arm, motion)
    command = ["learn", "two-link", *paths, "-o", str(tmp_path / "cost.json"), "--free-time"]
    assert main(command) == 2
    assert "--free-time (`free_time`) is an option of bilevel" in capsys.readouterr().err
    assert main([*command, "--method=bilevel", "--json"]) == 0
    durations = json.loads(capsys.readouterr().out)["method"]["durations"]
    np.testing.assert_allclose(durations, [each.duration for each in timed], rtol=5e-3)


def test_a_folder_without_tasks_is_refused(tmp_path, capsys):
    for folder, cause in ((tmp_path, "no sub-folder"), (tmp_path / "absent", "Cannot read")):
        assert main(["batch", "two-link", str(folder), "--out", str(tmp_path / "out")]) == 2
        assert cause in capsys.readouterr().err


def test_a_task_that_raises_or_crashes_stops_no_other(reaches):
    system, shown = reaches

    def moody(task):
        from ioc_imitation.learning.methods import triangle

        if len(task.demonstrations) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return triangle(task) if len(task.demonstrations) > 2 else 1 / 0

    given = {"crash": shown[:1], "fault": shown[:2], "none": [], "good": shown}
    found = learn_many(system, given, method=moody, jobs=2)
    assert list(found) == list(given)
    assert [type(found[name]) for name in ("crash", "fault", "none")] == [CrashError, SolveError, InputError]
    np.testing.assert_array_equal(found["good"].cost.weights, learn(system, shown, jobs=1).cost.weights)


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_local_workers_have_one_blas_thread_and_end_with_their_parent(ending):
    script = f"""
import json, os, psutil
from ioc_imitation.parallel import Workers
def threads(_):
    import scipy.linalg, threadpoolctl
    return [each["num_threads"] for each in threadpoolctl.threadpool_info()]
counts = Workers(2).map(threads, range(2))
print(json.dumps([counts, [each.pid for each in psutil.Process().children()]]), flush=True)
{ending}
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": ROOT}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) as parent:
        counts, pids = json.loads(parent.stdout.readline())
    assert [set(each) for each in counts] == [{1}, {1}] and len(pids) >= 2

    def ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(ended, pids)))


def same_on_the_cluster(cluster, work):
    """work(**where) gives plain data: locally, on two workers, and with one of them killed."""
    local = work(jobs=1)
    cluster.fill()
    assert work(scheduler=cluster.address) == local
    assert cluster.killing_a_worker(lambda: work(scheduler=cluster.address)) == local
    return local


def test_the_cluster_chooses_the_same_family_and_weights(cluster, reaches):
    found = same_on_the_cluster(cluster, lambda **where: learn(*reaches, **where).to_dict())
    assert [each["family"] for each in found["method"]["tried"]] == ["constant", "line"]


def test_the_cluster_writes_the_same_costs(cluster, tasks, tmp_path):
    def work(**where):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        assert batch(tasks, out, *(f"--{name}={value}" for name, value in where.items())) == 2
        return {each.name: each.read_text() for each in out.iterdir()}

    assert len(same_on_the_cluster(cluster, work)) == 2


def test_the_cluster_compares_the_same(cluster, reaches):
    def work(**where):
        found = compare(*reaches, methods=["triangle", "shifted-mean"], folds=2, **{"jobs": 2} | where)
        return {row.method: row.errors for row in found.rows}

    assert [len(errors) for errors in same_on_the_cluster(cluster, work).values()] == [4, 4]


def heard_late(done):
    """The client may find the last worker gone before it hears what became of that worker's job."""
    heard = []

    def late(future):
        heard.append(done(future))
        return sum(heard) > 3

    return late


def test_a_job_that_fails_on_the_cluster_ends_in_an_error(cluster, monkeypatch):
    cluster.fill()
    workers = Workers(scheduler=cluster.address)
    with pytest.raises(ZeroDivisionError):
        workers.map(lambda number: 1 / number, [1, 0])
    with monkeypatch.context() as patch, pytest.raises(CrashError):
        patch.setattr(Future, "done", heard_late(Future.done))
        workers.map(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0])
    assert [each.wait(60) for each in cluster.workers] == [-signal.SIGKILL] * 2
    monkeypatch.setattr(parallel, "PATIENCE", 1.0)
    # Only the wait for a worker is short: connecting may take long on a loaded machine.
    monkeypatch.setattr("distributed.Client", lambda at, **options: Client(at, **options | {"timeout": 300}))
    with pytest.raises(SolveError, match="workers"):
        workers.map(abs, [1])
