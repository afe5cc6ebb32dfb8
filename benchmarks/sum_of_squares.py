"""Time and peak memory of `triangle-sos`: against its plain form, at the paper's sizes, and by trajectories.

Run as `python benchmarks/sum_of_squares.py`. Each program is built, solved and checked in a fresh process
on one thread. The times leave out imports and the compiling of the solver's kernels, which happens once.
"""

import json
import resource
import subprocess
import sys
import time
from typing import Any

from ioc_imitation import imitate
from ioc_imitation.experiments import trials
from ioc_imitation.experiments.experts import arm_expert, expert, squared_torque_error
from ioc_imitation.learning.sos import samples_of
from ioc_imitation.parallel import one_blas_thread
from ioc_imitation.systems import BUILTIN_SYSTEMS

COUNTS = (2, 4, 6, 8, 10)


def measure(task: str, trajectories: int, repeats: int, **options: Any) -> dict[str, Any]:
    """Solve one program in this process, and keep the least time of some repeats."""
    system = BUILTIN_SYSTEMS[task]()
    if task == "ocp1":
        motions = [expert(task, start) for start in trials.random_starts(task, trajectories, [0, 0])]
    else:
        motions = [expert(task) if task == "ocp3" else arm_expert(trials.two_link())]
    trials.load_solvers()
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        found = trials.polynomials("triangle-sos", system, samples_of(motions), **options)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    row = {"solver": found.solver, "objective": found.objective, "iterations": found.iterations}
    row |= {"seconds": min(times)[0], "cpu_seconds": min(cpu for _, cpu in times)}
    if task == "two-link":
        wall = time.perf_counter()
        mimic = trials.on_steps(imitate(trials.polynomial_cost(found, motions)))
        row["mimic_seconds"] = time.perf_counter() - wall
        row["squared_torque_error"] = squared_torque_error(mimic, motions[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return row | {"peak_mb": peak / 1e6}


def _row(task: str, degree: int, trajectories: int = 1, repeats: int = 1, **options: Any) -> dict[str, Any]:
    case = {"task": task, "degree": degree, "trajectories": trajectories, "regularization": 1e-6} | options
    command = [sys.executable, __file__, json.dumps(case | {"repeats": repeats})]
    return case | json.loads(subprocess.check_output(command, text=True))


def run(plain: bool = True) -> list[dict[str, Any]]:
    """Return a row for each program. Without `plain`, the minute that Clarabel takes at degree 8 is saved."""
    rows = [fast := _row("ocp1", 8, regularization=1e-2)]
    if plain:
        rows.append(slow := _row("ocp1", 8, regularization=1e-2, solver="clarabel"))
        fast["speedup"] = slow["cpu_seconds"] / fast["cpu_seconds"]
        fast["objective_difference"] = abs(fast["objective"] / slow["objective"] - 1)
    rows += [_row("ocp3", 8), _row("two-link", 4)]
    for degree in (4, 6):
        series = [_row("ocp1", degree, count, repeats=3) for count in COUNTS]
        rows += [row | {"seconds_per_trajectory": row["cpu_seconds"] / row["trajectories"]} for row in series]
    return rows


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["--no-plain"]):
        for result in run(plain=not sys.argv[1:]):
            print(
                ", ".join(
                    f"{key} {value:.6g}" if isinstance(value, float) else f"{key} {value}"
                    for key, value in result.items()
                )
            )
    else:
        with one_blas_thread():
            print(json.dumps(measure(**json.loads(sys.argv[1]))))
