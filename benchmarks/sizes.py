"""`learn` as a whole command, with no options, on people's recordings and on another solver's motions."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ioc_imitation import Demonstration, Robot, read_demonstration
from ioc_imitation.demonstrations.repeats import evenly

from .experts import panda
from .measuring import Row, command, data_folder
from .optimiser import Optimiser
from .tables import table


def _written(folder: Path, robot: Robot, recordings: Sequence[Demonstration]) -> list[Path]:
    paths = [folder / f"take{number}.csv" for number in range(len(recordings))]
    for path, each in zip(paths, recordings, strict=True):
        rows = np.column_stack([each.time, each.positions])
        np.savetxt(path, rows, "%.9g", ",", header=",".join(["time", *robot.joints]), comments="")
    return paths


def _cases(data: Path) -> Iterator[tuple[str, str, Sequence[Demonstration]]]:
    expert, rng = panda(data), np.random.default_rng(0)
    people = [read_demonstration(path, expert.robot) for path in sorted(data.glob("panda-kinesthetic/*.csv"))]
    yield "13 hand-guided recordings", "2 s, 350 MB", people
    pairs, shares = rng.integers(len(people), size=(50, 2)), rng.uniform(0, 0.5, 50)
    blends = []
    for (one, other), share in zip(pairs, shares, strict=True):
        own, mixed = people[one], people[other]
        theirs = evenly(mixed.time, mixed.positions, len(own.time))
        blends.append(replace(own, positions=(1 - share) * own.positions + share * theirs))
    yield "50 blends of two of them", "5 s, 600 MB", blends
    time = np.arange(6001) / 100
    waves = np.sin(time[:, None] * rng.uniform(0.3, 1.5, 7) + rng.uniform(0, 6, 7))
    fade = np.sin(np.pi / 2 * np.minimum(np.minimum(time, 60 - time) / 3, 1))[:, None] ** 2
    noise = 1e-4 * rng.standard_normal(waves.shape)
    yield (
        "one wiping motion of 60 s at 100 Hz",
        "3 s, 400 MB",
        [Demonstration(time, expert.goal + 0.4 * fade * waves + noise)],
    )
    solver = Optimiser(expert.robot, ["constant"], "torque", expert.goal, 2.0, 0, effort_weight=0.002)
    starts = expert.goal + rng.uniform(-0.3, 0.3, (10, 7))
    yield (
        "ten optimal motions of 100 steps",
        "4 s, 500 MB",
        [solver.record(solver.motion(each), rng, rate=50) for each in starts],
    )


def run() -> Iterator[Row]:
    if not (data := data_folder()):
        return
    expert = panda(data)
    for name, target, recordings in _cases(data):
        with tempfile.TemporaryDirectory() as folder:
            paths = _written(Path(folder), expert.robot, recordings)
            row = command("learn", expert.urdf, *paths, "-o", Path(folder, "cost.json"), "--json")
        summary = row.pop("summary", {"method": {}})
        errors = {key: summary.get(key) for key in ("imitation_error", "expected_error")}
        yield {"work": name, "target": target, "family": summary["method"].get("family")} | errors | row


def markdown(rows: Sequence[Row]) -> str:
    costs = {
        "work": "a Panda's",
        "target": "target",
        "seconds": "s",
        "peak_mb": "peak MB",
        "family": "family",
    }
    return table(rows, costs | {"imitation_error": "imitation error (rad)", "expected_error": "expected"})
