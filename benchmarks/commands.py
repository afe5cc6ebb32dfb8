"""Every other command, whole and as the function behind it, on the 2-link arm and on the Panda."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ioc_imitation as ioc
from ioc_imitation.comparison import compare
from ioc_imitation.experiments.demo import demo
from ioc_imitation.folders import learn_folder

from .experts import Expert, measure_learning, panda, random_cost
from .measuring import ROOT, Row, call, command, data_folder, timed
from .tables import cell, table

COMPARED = ["triangle", "dmp", "promp", "shifted-mean"]
COUNT, FOLDS = 4, 2


def in_python(name: str, folder: str, urdf: str, locked: Any, paths: list[str]) -> Row:
    """Do what a command does, from the same files to the same files."""
    where = Path(folder)

    def robot() -> ioc.Robot:
        return ioc.Robot.from_urdf(urdf, locked=locked or {})

    def work() -> Any:
        if name == "demo":
            return demo(where / "demo")
        if name == "explain":
            return ioc.explain(ioc.Cost.load(where / "cost.json"), where / "report.html")
        if name == "imitate":
            mimic = ioc.imitate(ioc.Cost.load(where / "cost.json"))
            return ioc.write_motion(where / "mimic.csv", mimic.system, mimic)
        arm = robot()
        if name == "inspect":
            return ioc.inspect(arm, paths)
        if name == "show":
            return ioc.show(arm, {path: ioc.read_motion(path, arm) for path in paths}, where / "scene.html")
        if name == "batch":
            return learn_folder(arm, where / "tasks", where / "costs")
        recordings = [ioc.read_demonstration(path, arm) for path in paths]
        return compare(arm, recordings, methods=COMPARED, folds=FOLDS).draw(where / "comparison.html")

    return timed(work)[1]


def _result(name: str, summary: Row, output: Path) -> str:
    match name:
        case "demo":
            return f"joint error {cell(summary['joint_error'])} rad"
        case "imitate":
            return f"optimality residual {cell(summary['optimality_residual'])}"
        case "inspect":
            return f"{len(summary['recordings'])} recordings read"
        case "batch":
            return (
                f"worst imitation error {cell(max(each['imitation_error'] for each in summary['tasks']))} rad"
            )
        case "compare":
            errors = (
                f"{each['method']} {cell(each['held_out_error'] or 'failed')}" for each in summary["methods"]
            )
            return f"held-out error in rad: {', '.join(errors)}"
    return f"a page of {output.stat().st_size / 1e6:.2g} MB"


def on_an_arm(expert: Expert, folder: Path, names: Sequence[str]) -> Iterator[Row]:
    yield {"command": "`learn`", "robot": expert.name} | _learning(expert, folder)
    paths, cost, page = expert.record(folder, COUNT + 1, 50)[1:], folder / "cost.json", folder / "page.html"
    for path in paths:
        (folder / "tasks" / path.stem).mkdir(parents=True)
        shutil.copy(path, folder / "tasks" / path.stem)
    recordings = [expert.urdf, *paths, *expert.options]
    arguments = {
        "demo": ["--out", folder / "demo", "--json"],
        "imitate": [cost, "-o", folder / "mimic.csv", "--json"],
        "show": [*recordings, "-o", page],
        "inspect": [*recordings, "--json"],
        "explain": [cost, "-o", page],
        "compare": [*recordings, f"--methods={','.join(COMPARED)}", f"--folds={FOLDS}", "-o", page, "--json"],
        "batch": [expert.urdf, folder / "tasks", *expert.options, "--out", folder / "costs", "--json"],
    }
    for name in names:
        row = command(name, *arguments[name])
        if "failure" not in row:
            row["result"] = _result(name, row.pop("summary", {}), page)
        inside = call(in_python, name, folder, expert.urdf, expert.locked, paths)
        yield {"command": f"`{name}`", "robot": expert.name} | _beside(row, inside)


def _learning(expert: Expert, folder: Path) -> Row:
    row, inside = (measure_learning(expert, folder, COUNT, 50, through) for through in ("command", "Python"))
    return _beside(row | {"result": f"weight error {cell(row.get('weight_error'))}"}, inside)


def _beside(whole: Row, inside: Row) -> Row:
    own = {f"python_{key}": inside.get(key) for key in ("seconds", "peak_mb")}
    return {"failure": inside.get("failure")} | whole | own


def run(
    names: Sequence[str] = ("demo", "imitate", "show", "inspect", "explain", "compare", "batch"),
) -> Iterator[Row]:
    yield {"command": "`--help`"} | command("--help")
    with tempfile.TemporaryDirectory() as folder:
        yield from on_an_arm(
            random_cost("2-link arm", ROOT / "urdf/two_link.urdf", 2, 0), Path(folder), names
        )
    if data := data_folder():
        with tempfile.TemporaryDirectory() as folder:
            yield from on_an_arm(panda(data), Path(folder), [name for name in names if name != "demo"])


def markdown(rows: Sequence[Row]) -> str:
    times = {
        "seconds": "whole (s)",
        "peak_mb": "its MB",
        "python_seconds": "Python (s)",
        "python_peak_mb": "its MB",
    }
    return table(rows, {"command": "command", "robot": "robot"} | times | {"result": "result"})
