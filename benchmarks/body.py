"""Learning with no options when the URDF is wrong or the demonstrator had constraints."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ioc_imitation import Demonstration, IocError, Robot, learn, read_demonstration
from ioc_imitation.demonstrations.efforts import effort_residuals
from ioc_imitation.learning.body.torques import from_torques
from ioc_imitation.parallel import Workers

from .bodies import TRUTHS, Case, case, new_start_errors, rods
from .experts import weight_error
from .measuring import ROOT, Row, call, data_folder, timed
from .tables import table

JOINTS, SEEDS = (7, 3, 2), range(10)

CACHE = ROOT / "build/experts"
"""The experts take longer than the learning, so their optima are kept."""

PDP_SECONDS = 2700


def _fresh(task: Case) -> Robot:
    """Return the robot with nothing compiled yet, so that no run is timed on an earlier one's work."""
    return task.robot.replace(hand=task.robot.hand)


def score(task: Case, *, torques: bool) -> Row:
    shown = [each if torques else replace(each, controls=None) for each in task.shown]
    try:
        estimate, row = timed(learn, _fresh(task), shown, jobs=1, **task.given)
        row["error"] = float(np.sqrt(np.mean(np.square(new_start_errors(estimate.cost, task)))))
    except IocError as error:
        return {"refusal": str(error)}
    weights, body = task.expert.weights, estimate.evidence.body
    gaps = [abs(each.value / task.truth[name] - 1) for name, each in body.items() if name in task.truth]
    marked = estimate.evidence.undetermined or ()
    unmarked = {name[:-2]: weight for name, weight in weights.items() if name not in marked}
    return row | {
        "unmarked": weight_error(estimate.cost, [*unmarked], [*unmarked.values()])
        if len(unmarked) > 1
        else None,
        "expected": estimate.expected_error,
        "changed": bool(body),
        "parameters": max(gaps, default=None),
        "weights": weight_error(estimate.cost, [name[:-2] for name in weights], list(weights.values())),
    }


def measure(truth: str, joints: int, seeds: list[int]) -> Row:
    runs: list[Row] = []
    for seed in seeds:
        try:
            task = case(truth, joints, seed, CACHE)
        except RuntimeError:  # the expert's own solver failed
            continue
        for torques in (True,) if truth in ("speed", "obstacle") else (True, False):
            runs.append({"torques": torques} | score(task, torques=torques))
        if truth == "nothing" and "refusal" not in runs[-2]:
            runs[-2]["fixed"] = timed(learn, _fresh(task), task.shown, jobs=1, fixed_body=True)[1]["seconds"]
    return {"truth": truth, "joints": joints, "runs": runs}


def acrobot(folder: Path) -> Row:
    """Fit the body to two runs' swing-ups, and explain the third's measured torques."""
    robot = Robot.from_urdf(folder / "double_pendulum.urdf")
    reading = {"position": "pos_meas{n}", "effort": "tau_meas{n}", "window": (0, 4.5)}
    *shown, held = (
        read_demonstration(path, robot, **reading) for path in sorted(folder.glob("experiment*.csv"))
    )
    found = from_torques(robot, shown)
    urdf, fitted = (
        " and ".join(f"{size:.2g}" for size in effort_residuals(each, held)[0])
        for each in (robot, found.system)
    )
    return {
        "text": f"`acrobot-hardware`: a held-out run's torques are {urdf} N m RMS off by the URDF, "
        f"and {fitted} by the fitted body."
    }


def known_cost(folder: Path) -> Row:
    robot, system = Robot.from_urdf(folder / "arm.urdf"), rods({"m1": 1.3, "m2": 0.7, "l1": 0.7, "l2": 1.3})
    read = [read_demonstration(path, robot) for path in sorted(folder.glob("demo*.csv"))]
    shown = [
        Demonstration(each.time, np.hstack([each.positions, each.velocities]), None, each.controls)
        for each in read
    ]
    estimate, row = timed(learn, system, shown, free_end=True, jobs=1)
    m1, m2, l1, l2 = estimate.cost.system.parameters.values()
    gap = np.abs(np.array([m2 * l2**2, m2 * l1 * l2, (m1 / 3 + m2) * l1**2 * 3 / 4]) - 1).max()
    weights = weight_error(estimate.cost, system.names, [1, 1, 0.5, 0.5, 0.01, 0.01])
    return {
        "text": f"`arm-known-cost`, with masses and lengths 30% off: {row['seconds']:.2g} s, or "
        f"{PDP_SECONDS / row['seconds']:.0f} times as fast as PDP's published runs. "
        f"The weights are within {weights:.1e}. The data determine m2 l2², m2 l1 l2 and "
        f"(m1 / 3 + m2) l1², here to {gap:.1e}, and no parameter alone."
    }


def run() -> Iterator[Row]:
    work = [(truth, joints, list(SEEDS)) for joints in JOINTS for truth in TRUTHS]
    with ThreadPoolExecutor(Workers().width) as pool:
        yield from pool.map(lambda each: call(measure, *each), work)
    if data := data_folder():
        yield acrobot(data / "acrobot-hardware")
        yield known_cost(data / "arm-known-cost")


def _summary(row: Row, runs: Sequence[Row]) -> Row:
    def median(key: str, factor: float = 1.0) -> float | None:
        values = [each[key] for each in runs if each.get(key) is not None]
        return factor * float(np.median(values)) if values else None

    return {
        "truth": row["truth"] + ", no torques" * (not runs[0]["torques"]),
        "joints": row["joints"],
        "changed": f"{sum(each.get('changed', 0) for each in runs)} of {len(runs)}",
        "refused": sum("refusal" in each for each in runs),
        **{key: median(key, 1e3) for key in ("error", "expected")},
        **{key: median(key, 100) for key in ("parameters", "weights", "unmarked")},
        **{key: median(key) for key in ("seconds", "fixed")},
    }


def markdown(rows: Sequence[Row]) -> str:
    measured = sorted(
        (row for row in rows if "runs" in row), key=lambda row: (TRUTHS.index(row["truth"]), row["joints"])
    )
    groups = [
        (row, [each for each in row["runs"] if each["torques"] == own])
        for row in measured
        for own in (True, False)
    ]
    columns = {
        "truth": "unknown to the URDF",
        "joints": "joints",
        "changed": "body changed",
        "refused": "refused",
        "error": "new starts (mrad)",
        "expected": "`expected_error` (mrad)",
        "parameters": "worst parameter (%)",
        "weights": "worst weight (%)",
        "unmarked": "of those without `?` (%)",
        "seconds": "time (s)",
        "fixed": "with `--fixed-body`",
    }
    texts = [row["text"] for row in rows if "text" in row]
    return "\n\n".join([table([_summary(row, runs) for row, runs in groups if runs], columns), *texts])
