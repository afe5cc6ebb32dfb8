"""The search, with no options, against being told the true blocks, on seeded tasks of every kind.

The first 2 `TASKS` seeds, and all even ones, are for working on the method. The next odd ones are reported.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ioc_imitation import Cost, Demonstration, IocError, Robot, imitate, learn
from ioc_imitation.baselines.interface import rms_error
from ioc_imitation.costs.words import terms
from ioc_imitation.parallel import Workers

from .experts import random_arm
from .measuring import Row, call, timed
from .optimiser import Optimiser
from .tables import table

TASKS, NEW_STARTS, FLOOR = 104, 3, 1e-3
BLOCKS = (
    *["constant"] * 3,
    *("effort", "line", "coupled", "hand", "quartic", "varying"),
    *("line+coupled", "line+hand", "coupled+quartic", "varying+hand"),
)


@dataclass(frozen=True, eq=False)
class Case:
    """A task's recordings, the expert's optima from new starts, and new recordings from those starts."""

    about: Row
    robot: Robot
    shown: list[Demonstration]
    optima: list[Demonstration]
    further: list[Demonstration]


def case(seed: int) -> Case:
    rng = np.random.default_rng([seed, 0])
    about: Row = {
        "seed": seed,
        "joints": int(rng.choice([2, 2, 3, 3, 4, 5, 6, 7])),
        "blocks": BLOCKS[seed // 2 % len(BLOCKS)],
        "effort": str(rng.choice(["torque", "torque", "net-torque", "acceleration"])),
        "demonstrations": int(rng.choice([1, 2, 3, 3, 5, 5, 10])),
        "noise": str(rng.choice(["none", "white", "suboptimal"])),
        "idle": bool(rng.random() < 0.3),
        "torques": bool(rng.random() < 0.3),
    }
    with tempfile.TemporaryDirectory() as folder:
        arm = random_arm(Path(folder), about["joints"], seed)
        robot, duration = arm.robot, round(rng.uniform(1, 1.6), 1)
    expert = Optimiser(robot, about["blocks"].split("+"), about["effort"], arm.goal, duration, seed)
    starts = arm.goal + rng.uniform(-0.7, 0.7, (NEW_STARTS + about["demonstrations"], about["joints"]))
    optima = motions = [expert.motion(start) for start in starts]
    if about["noise"] == "suboptimal":
        motions = [expert.off_its_optimum(each, rng) for each in optima]
    noise = {"none": 0.0, "white": rng.choice([1e-3, 3e-3]), "suboptimal": 2e-4}[about["noise"]]
    shown = [
        expert.record(each, rng, noise=noise, idle=about["idle"], torques=about["torques"])
        for each in motions[NEW_STARTS:]
    ]
    further = [expert.record(each, rng, noise=noise) for each in motions[:NEW_STARTS]]
    about["weights"] = expert.weights
    return Case(about, robot, shown, [expert.record(each, rng) for each in optima[:NEW_STARTS]], further)


def _errors(cost: Cost, task: Case) -> list[float]:
    """Return the RMS error from new starts against the optima, and against new recordings."""
    mimics = [imitate(cost, *each.positions[[0, -1]], duration=each.duration) for each in task.optima]
    predictions = [(each.time, each.states[:, : task.about["joints"]]) for each in mimics]
    return [
        float(np.sqrt(np.mean([rms_error(*pair) ** 2 for pair in zip(predictions, truths, strict=True)])))
        for truths in (task.optima, task.further)
    ]


def _weights(cost: Cost, truth: dict[str, float]) -> Row:
    """Count the true weights, in the summary's scale, that intervals cover and that unmarked ones miss."""
    method, found = cost.evidence["method"], {each["name"]: each["weight"] for each in terms(cost)}
    truth = {name: truth.get(re.sub(r"\((\S+) .*\)", r"\1", name), 0.0) for name in found}
    intervals = {name: ends for name, ends in method["intervals"].items() if ends[0] < ends[1]}
    firm = [name for name in found if name not in method["undetermined"] and found[name] != 1]
    return {
        "intervals": len(intervals),
        "covered": sum(low <= truth[name] <= high for name, (low, high) in intervals.items()),
        "unmarked": len(firm),
        "missed": sum(abs(found[name] - truth[name]) > 0.25 * abs(truth[name]) for name in firm),
    }


def score(task: Case, *, told: bool) -> Row:
    options = {"family": task.about["blocks"], "effort": task.about["effort"]} if told else {}
    try:
        estimate, row = timed(learn, task.robot, task.shown, jobs=1, **options)
        evidence = estimate.cost.evidence
        row |= {key: evidence["method"][key] for key in ("family", "effort")}
        row |= {"expected_error": evidence["expected_error"]} | _weights(estimate.cost, task.about["weights"])
        row["error"], row["new_demonstrations"] = _errors(estimate.cost, task)
    except IocError as error:
        return {"refusal": str(error)}
    return row


def measure(seed: int) -> Row:
    task = case(seed)
    return task.about | {"searched": score(task, told=False), "told": score(task, told=True)}


def run(seeds: Sequence[int] = range(2 * TASKS + 1, 3 * TASKS, 2)) -> Iterator[Row]:
    with ThreadPoolExecutor(Workers().width) as pool:
        yield from pool.map(lambda seed: call(measure, seed), seeds)


def _summary(name: str, rows: Sequence[Row]) -> Row:
    found = [row["searched"] for row in rows if "error" in row["searched"]]
    pairs = [row for row in rows if "error" in row["searched"] and "error" in row["told"]]
    ratios = [max(row["searched"]["error"], FLOOR) / max(row["told"]["error"], FLOOR) for row in pairs]
    factors = [
        max(each["expected_error"], FLOOR) / max(each["new_demonstrations"], FLOOR)
        for each in found
        if each["expected_error"] is not None
    ]

    def share(part: str, whole: str) -> str:
        return f"{sum(each[part] for each in found)} of {sum(each[whole] for each in found)}"

    return {
        "tasks": f"{name}: {len(rows)}",
        "refused": f"{len(rows) - len(found)} / {sum('refusal' in row['told'] for row in rows)}",
        "error": 1e3 * float(np.median([each["error"] for each in found])),
        "mean": float(np.exp(np.mean(np.log(ratios)))),
        "worst": max(ratios),
        "expected": f"{sum(0.5 <= each <= 2 for each in factors)} of {len(factors)}",
        "covered": share("covered", "intervals"),
        "missed": share("missed", "unmarked"),
        "seconds": float(np.median([each["cpu_seconds"] for each in found])),
    }


def markdown(rows: Sequence[Row]) -> str:
    rows = [row for row in rows if "searched" in row]
    many = [row for row in rows if row["demonstrations"] >= 3]
    groups = {
        "3 or more demonstrations": many,
        **{f"of those, noise {kind}": [r for r in many if r["noise"] == kind] for kind in ("none", "white")},
        "of those, suboptimal": [row for row in many if row["noise"] == "suboptimal"],
        "1 or 2": [row for row in rows if row["demonstrations"] < 3],
    }
    columns = {
        "tasks": "tasks",
        "refused": "refused, searched / told",
        "error": "median error (mrad)",
        "mean": "over being told: geometric mean",
        "worst": "worst",
        "expected": "`expected_error` within 2 times",
        "covered": "90% intervals that cover",
        "missed": "unmarked weights over 25% off",
        "seconds": "median CPU s",
    }
    return table([_summary(name, own) for name, own in groups.items() if own], columns)
