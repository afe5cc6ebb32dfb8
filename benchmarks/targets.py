"""The speeds that the project holds itself to, each beside what was measured."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ioc_imitation import Cost, Robot, imitate, read_demonstration
from ioc_imitation.costs.families import Family
from ioc_imitation.estimators.triangle import Program, Regulariser, TriangleResult
from ioc_imitation.estimators.triangle.structured import solve_structured
from ioc_imitation.learning import Task
from ioc_imitation.systems.taylor import Expansion

from .experts import Expert, learn_in_python, learned, measure_learning, panda
from .measuring import Row, call, command, data_folder, timed
from .scaling import growth
from .tables import cell, table

STRENGTH = 1e-3
"""The lambda at which both solvers are timed."""

NEARBY = 0.05
"""A nearby start is within this many radians in each joint."""


def estimator(solver: str, urdf: str, locked: dict[str, float] | None, path: str, steps: int) -> Row:
    """Time one solve, and apart from it what both solvers need: the Taylor expansion and the program."""
    solve: Callable[..., TriangleResult] = solve_structured
    if solver == "conic":
        from ioc_imitation.estimators.triangle.conic import solve_conic

        solve = solve_conic
    robot = Robot.from_urdf(urdf, locked=locked or {})
    task = Task(robot, (read_demonstration(path, robot),), steps=steps)
    features, at = task.features(Family()), task.projection.expansion

    def expand() -> tuple[Program, Regulariser]:
        program = Program(features, Expansion(robot, at.grid, at.points, at.scales), free_end=False)
        return program, Regulariser.of(program)

    given, expanding = timed(expand)
    result, row = timed(solve, *given, 0.0, STRENGTH)
    return row | {"expansion_seconds": expanding["seconds"], "objective": result.objective}


def imitate_again(path: str) -> Row:
    """Return the median time of 20 motions from nearby starts, after a first."""
    cost, rng = Cost.load(path), np.random.default_rng(0)
    count, start = cost.system.position_count, imitate(cost).states[0]
    runs = [timed(imitate, cost, start[:count] + rng.uniform(-NEARBY, NEARBY, count)) for _ in range(20)]
    row = {key: np.median([times[key] for _, times in runs]) for key in runs[0][1]}
    return row | {"optimality_residual": max(mimic.optimality_residual for mimic, _ in runs)}


def _row(work: str, target: str, row: Row, *keys: str) -> Row:
    """Label a measurement, and put these of its figures in words."""
    result = ", ".join(f"{key.replace('_', ' ')} {cell(row[key])}" for key in keys if key in row)
    return row | {"work": work, "target": target, "result": result}


def on_an_arm(expert: Expert, folder: Path, steps: int = 50) -> Iterator[Row]:
    name, given = expert.name, (expert.urdf, expert.locked, expert.record(folder, 2, steps)[1], steps)
    conic, fast = call(estimator, "conic", *given), call(estimator, "structured", *given)
    yield _row(
        f"conic reference, {name}, 1 demonstration, {steps} steps",
        "",
        conic,
        "objective",
        "expansion_seconds",
    )
    if "objective" in conic and "objective" in fast:
        whole = [each["seconds"] + each["expansion_seconds"] for each in (conic, fast)]
        fast |= {"speedup": conic["seconds"] / fast["seconds"], "speedup_with_expansion": whole[0] / whole[1]}
        fast["objective_over_reference"] = fast["objective"] / conic["objective"]
    ratios = ("speedup", "speedup_with_expansion", "objective_over_reference")
    yield _row("the estimator, the same program", "100 times as fast, objective within 1%", fast, *ratios)
    ten = measure_learning(expert, folder, 10, steps, "command")
    if "seconds" in ten and "seconds" in conic:
        ten["time_over_reference"] = ten["seconds"] / conic["seconds"]
    target = "weights within 1%, half the reference's time, 1 GB"
    yield _row(f"`learn`, {name}, 10 demonstrations", target, ten, "weight_error", "time_over_reference")
    yield _row(
        f"`imitate` again, {name}", "0.2 s", call(imitate_again, folder / "cost.json"), "optimality_residual"
    )
    one = measure_learning(expert, folder, 1, steps, "Python")
    yield _row(f"`learn` in Python, {name}, 1 demonstration, {steps} steps", "", one, "weight_error")
    for what, size in (("demonstrations", (10, steps)), ("steps", (1, 10 * steps))):
        row = measure_learning(expert, folder, *size, "Python")
        row |= growth(row, one)
        yield _row(
            f"ten times the {what}",
            "12 times the time and memory",
            row,
            "time_factor",
            "memory_factor",
            "weight_error",
        )


def known_cost(source: Path, folder: Path) -> Iterator[Row]:
    urdf, paths, output = source / "arm.urdf", sorted(source.glob("demo*.csv")), folder / "known.json"
    truth = Robot.from_urdf(urdf).names, (1, 1, 0.5, 0.5, 0.01, 0.01)
    flags = ("--window=0:3.5", "--steps=35", "--integrator=euler", "--free-end")
    row = learned(command("learn", urdf, *paths, *flags, "-o", output), output, *truth)
    yield _row("`learn`, arm-known-cost", "3 s", row, "weight_error", "imitation_error")
    options = {"steps": 35, "integrator": "euler", "free_end": True}
    row = learned(
        call(learn_in_python, urdf, paths, output, None, {"window": (0, 3.5)}, options), output, *truth
    )
    yield _row("the same in Python", "", row, "weight_error", "imitation_error")


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        demo = command("demo", "--out", folder / "demo", "--json")
        demo |= {key: value for key, value in demo.pop("summary", {}).items() if key.endswith("_error")}
        yield _row("`demo`", "5 s", demo, "joint_error", "squared_torque_error")
        yield _row("`--help`", "0.3 s", command("--help"))
        again = call(imitate_again, folder / "demo/cost.json")
        yield _row("`imitate` again, 2-link arm", "0.02 s", again, "optimality_residual")
        if data := data_folder():
            yield from known_cost(data / "arm-known-cost", folder)
            yield from on_an_arm(panda(data), folder)


def markdown(rows: Sequence[Row]) -> str:
    return table(
        rows, {"work": "work", "target": "target", "seconds": "s", "peak_mb": "peak MB", "result": "result"}
    )
