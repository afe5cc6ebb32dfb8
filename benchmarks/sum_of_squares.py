"""Time and peak memory of `triangle-sos`: against its plain form, at the paper's sizes, and by trajectories.

Each program is built, solved and checked in a fresh process
on one thread. The times leave out imports and the compiling of the solver's kernels, which happens once.
"""

from collections.abc import Sequence
from typing import Any

from ioc_imitation import imitate
from ioc_imitation.estimators.sos.method import samples_of
from ioc_imitation.experiments import trials
from ioc_imitation.experiments.experts import arm_expert, expert, squared_torque_error
from ioc_imitation.systems import BUILTIN_SYSTEMS

from .measuring import Row, call, timed
from .tables import table

COUNTS = (2, 4, 6, 8, 10)


def measure(task: str, trajectories: int, repeats: int, **options: Any) -> Row:
    """Solve one program in this process, and keep the least time of some repeats."""
    system = BUILTIN_SYSTEMS[task]()
    if task == "ocp1":
        motions = [expert(task, start) for start in trials.random_starts(task, trajectories, [0, 0])]
    else:
        motions = [expert(task) if task == "ocp3" else arm_expert(trials.two_link())]
    trials.load_solvers()
    runs = [
        timed(trials.polynomials, "triangle-sos", system, samples_of(motions), **options)
        for _ in range(repeats)
    ]
    found, row = min(runs, key=lambda run: run[1]["seconds"])
    row |= {"solver": found.solver, "objective": found.objective, "iterations": found.iterations}
    if task == "two-link":
        mimic, solving = timed(lambda: trials.on_steps(imitate(trials.polynomial_cost(found, motions))))
        row |= {
            "mimic_seconds": solving["seconds"],
            "squared_torque_error": squared_torque_error(mimic, motions[0]),
        }
    return row


def _row(task: str, degree: int, trajectories: int = 1, repeats: int = 1, **options: Any) -> Row:
    case = {"task": task, "degree": degree, "trajectories": trajectories, "regularization": 1e-6} | options
    return case | call(measure, **case, repeats=repeats)


def run(plain: bool = True) -> list[Row]:
    """Return a row for each program. Without `plain`, the minute that Clarabel takes at degree 8 is saved."""
    rows = [fast := _row("ocp1", 8, regularization=1e-2)]
    if plain:
        rows.append(slow := _row("ocp1", 8, regularization=1e-2, solver="clarabel"))
    if plain and "seconds" in fast and "seconds" in slow:
        fast["speedup"] = slow["seconds"] / fast["seconds"]
        fast["objective_difference"] = abs(fast["objective"] / slow["objective"] - 1)
    rows += [_row("ocp3", 8), _row("two-link", 4)]
    for degree in (4, 6):
        rows += [_row("ocp1", degree, count, repeats=3) for count in COUNTS]
    return rows


def markdown(rows: Sequence[Row]) -> str:
    plain = (
        "task",
        "degree",
        "trajectories",
        "solver",
        "seconds",
        "objective",
        "speedup",
        "objective_difference",
        "squared_torque_error",
    )
    return table(rows, {key: key.replace("_", " ") for key in plain} | {"peak_mb": "peak MB"})
