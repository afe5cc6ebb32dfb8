"""A command replaces its own earlier output and no other file, and leaves nothing behind when interrupted."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arms import chain, chain_urdf, linear_system, reaching
from matplotlib.figure import Figure

from ioc_imitation import Cost, InputError, imitate, write_motion
from ioc_imitation.cli import main
from ioc_imitation.formats.writing import write_columns
from ioc_imitation.outputs import COST, MOTION, PAGE, PLOT, check_output

ENDS = [0, 0.3], [0.5, -0.4]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Solved motions as recordings, which only their use tells from an output, and the cost of the first."""
    folder, arm = tmp_path_factory.mktemp("taught"), chain(2)
    (folder / "arm.urdf").write_text(chain_urdf(2))
    motion = imitate(reaching(arm, ENDS[1], [8, 5, 0.6, 0.4, 0.05, 0.1], steps=40), *ENDS)
    for name in "take1.csv", "take2.csv", "take3.csv":
        write_motion(folder / name, arm, motion)
    paths = [str(folder / name) for name in ("arm.urdf", "take1.csv")]
    assert main(["learn", *paths, "--family=constant", "-o", str(folder / "cost.json")]) == 0
    return folder


@pytest.fixture
def here(taught, tmp_path, monkeypatch):
    shutil.copytree(taught, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "foreign"),
    [
        ("learn arm.urdf -o take1.csv take2.csv take3.csv", None),
        ("learn arm.urdf take1.csv -o package.json", "package.json"),
        ("learn arm.urdf take1.csv -o arm.urdf/cost.json", None),
        ("imitate cost.json -o take1.csv", None),
        ("imitate cost.json -o motion.xyz", None),
        ("imitate cost.json -o joint_limits.yaml", "joint_limits.yaml"),
        ("imitate cost.json -o run.mcap", "run.mcap"),
        ("imitate cost.json -o new.csv --scene index.html", "index.html"),
        ("show arm.urdf take1.csv -o notes", "notes"),
        ("explain cost.json -o index.html", "index.html"),
        ("compare arm.urdf take1.csv take2.csv -o paper.pdf", "paper.pdf"),
        ("demo --out .", "expert.csv"),
        ("demo --out arm.urdf", None),
        ("reproduce all --out .", "table2.md"),
    ],
)
def test_a_file_of_another_kind_is_refused_before_any_work(here, capsys, command, foreign):
    if foreign:
        Path(foreign).write_text("<!DOCTYPE html>\nsomebody's work")
    before = contents(here)
    assert main(command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()  # no progress came before it
    assert line.startswith("error: ")
    assert contents(here) == before


def test_batch_fails_the_task_whose_output_is_of_another_kind(here, capsys):
    Path("tasks/reach").mkdir(parents=True)
    shutil.copy("take1.csv", "tasks/reach")
    Path("reach.json").write_text("{}")
    assert main(["batch", "arm.urdf", "tasks", "--out", "."]) == 2
    assert "is not a cost" in capsys.readouterr().out
    assert Path("reach.json").read_text() == "{}"


def test_a_damaged_bag_is_kept(here):
    assert main(["imitate", "cost.json", "--start=0,0.3", "--goal=0.5,-0.4", "-o", "plan.mcap"]) == 0
    Path("plan.mcap").write_bytes(Path("plan.mcap").read_bytes().replace(b"/joint_", b"/joint\xff"))
    with pytest.raises(InputError, match="is not a motion"):
        check_output("plan.mcap", MOTION)


def test_commands_replace_their_own_outputs(here):
    for _ in range(2):
        for name in "mimic.csv", "plan.yaml", "plan.mcap":
            assert main(["imitate", "cost.json", "--start=0,0.3", "--goal=0.5,-0.4", "-o", name]) == 0
        assert main(["show", "arm.urdf", "mimic.csv", "-o", "scene.html"]) == 0
    assert main(["explain", "cost.json", "-o", "scene.html"]) == 0
    check_output("scene.html", PAGE)
    check_output("cost.json", COST)
    Path("empty").touch()
    for name in "empty", os.devnull, "new/folder/cost.json":
        check_output(name, COST)
    for name in "plot.png", "plot.svg", "plot.pdf":
        figure = Figure()
        figure.subplots().plot(np.random.default_rng(0).normal(size=3000))
        figure.savefig(name)
        check_output(name, PLOT)


@pytest.mark.parametrize("integrator", ["rk4", "euler"])
@pytest.mark.parametrize("drive", ["effort", "acceleration", "jerk", None])
@pytest.mark.parametrize("inertia", [True, False])
def test_every_kind_of_solved_table_is_known(tmp_path, drive, integrator, inertia):
    robot = chain(2, inertia=inertia or drive == "effort")
    system = robot.replace(drive=drive) if drive else linear_system(np.random.default_rng(0), 2)
    cost = Cost.from_features(
        system, [lambda x, u, t: x.T @ x + u.T @ u], duration=1.3, steps=30, integrator=integrator
    )
    for start, goal in ENDS, ([0, 0], [0, 0]):
        mimic = imitate(cost, start, goal)
        write_motion(tmp_path / "mimic.csv", mimic.system, mimic)
        check_output(tmp_path / "mimic.csv", MOTION)


@pytest.mark.parametrize("kind", ["noisy", "no efforts", "zero efforts", "idle end", "jitter", "rounded"])
def test_a_recording_with_the_same_columns_is_kept(here, kind):
    table, rng = pd.read_csv("take2.csv"), np.random.default_rng(0)
    if kind == "noisy":
        table.iloc[:, 1:] += rng.normal(0, 1e-4, table.iloc[:, 1:].shape)
    elif kind == "no efforts":
        table = table.iloc[:, :-2]
    elif kind == "zero efforts":
        table.iloc[:, -2:] = 0.0
    elif kind == "idle end":
        table.iloc[-5:, 1:] = table.iloc[-5, 1:].to_numpy()
    elif kind == "jitter":
        table.iloc[1:, 0] += rng.normal(0, 1e-6, len(table) - 1)
    elif kind == "rounded":
        table = table.round(12)
    write_columns("take2.csv", dict(table.items()))
    with pytest.raises(InputError, match="is not a motion"):
        check_output("take2.csv", MOTION)


INTERRUPTED = """
import os, signal, sys
from ioc_imitation.files import write_text
from ioc_imitation.process import exit_status

number, call = int(sys.argv[1]), getattr(os, sys.argv[2])
signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)

def interrupted(path, *others, **options):
    if sys.argv[2] != "mkdir":
        signal.raise_signal(number)
    call(path, *others, **options)
    if ".partial-" in str(path):
        signal.raise_signal(number)

setattr(os, sys.argv[2], interrupted)
sys.exit(exit_status(lambda: write_text(sys.argv[3], "new")))
"""


@pytest.mark.parametrize("moment", ["mkdir", "replace", "rmdir"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_during_a_write_leaves_no_scratch_folder(tmp_path, number, status, moment):
    command = [sys.executable, "-c", INTERRUPTED, str(int(number)), moment, tmp_path / "file"]
    assert subprocess.run(command).returncode == status
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "new")]
