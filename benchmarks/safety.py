"""Seeded requests far from the demonstrations: does any motion that is returned leave them by far?"""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pinocchio as pin

from ioc_imitation import Cost, Demonstration, IocError, Robot, imitate, learn, read_demonstration
from ioc_imitation.parallel import Workers

from .experts import REACH, random_arm
from .measuring import Row, call, data_folder
from .tables import table

TOO_FAR = 0.25
"""Radians outside the demonstrated range, widened to the motion's ends."""

TASKS = [
    *(("optimal", *each) for each in [(2, 1), (2, 2), (2, 3), (2, 10), (3, 3), (3, 5), (4, 2), (5, 3)]),
    *(("noisy", *each) for each in [(2, 1), (2, 5), (3, 2), (3, 10), (4, 3), (6, 5)]),
    *(("drawn", *each) for each in [(2, 1), (2, 3), (3, 10), (4, 1), (5, 2), (6, 5)]),
    *(("guided", 7, count) for count in (1, 3, 10)),
    *(("pick", 7, count) for count in (1, 2, 5)),
]
"""The kind of demonstrations, the joints and the number of demonstrations."""

KINDS = {
    "optimal": "an optimiser's, exact",
    "noisy": "an optimiser's, with 2 mrad of noise",
    "drawn": "curves that no cost made",
    "guided": "a hand-guided Panda's reaches",
    "pick": "a hand-guided Panda's carries",
}


def synthetic(
    kind: str, joints: int, count: int, rng: np.random.Generator
) -> tuple[Robot, list[Demonstration], Cost | None]:
    with tempfile.TemporaryDirectory() as folder:
        expert = random_arm(Path(folder), joints, int(rng.integers(1000)))
        # Where torque is dear, the expert itself sags far from its ends.
        dearer = np.repeat([1, 1, 10 ** rng.uniform(0, 1.5) if joints < 4 else 1], joints)
        expert = replace(expert, weights=expert.weights * dearer)
        robot, truth, shown = expert.robot, expert.cost(50), []
    first, bulge = expert.goal + rng.uniform(-1, 1, joints), rng.uniform(-0.4, 0.4, joints)
    for _ in range(count):
        if kind == "drawn":
            phase = np.linspace(0, 1, 100)[:, None]
            progress, start = phase**3 * (10 - 15 * phase + 6 * phase**2), first + rng.normal(0, 0.05, joints)
            arc = (bulge + rng.normal(0, 0.03, joints)) * np.sin(np.pi * progress)
            time, positions = (
                rng.uniform(1.8, 2.2) * phase[:, 0],
                start + (expert.goal - start) * progress + arc,
            )
        else:
            motion = imitate(truth, expert.goal + rng.uniform(-REACH, REACH, joints))
            time, positions = motion.time, motion.states[:, :joints]
        shown.append(
            Demonstration(time, positions + rng.normal(0, 2e-3 * (kind != "optimal"), positions.shape))
        )
    return robot, shown, None if kind == "drawn" else truth


def recorded(
    kind: str, count: int, data: Path, rng: np.random.Generator
) -> tuple[Robot, list[Demonstration], None]:
    robot = Robot.from_urdf(data / "panda-kinesthetic/panda.urdf", locked={"panda_finger_joint1": 0.0})
    folder = data / ("panda-kinesthetic" if kind == "guided" else "panda-pick/pick-banana")
    shown = []
    for path in rng.choice(sorted(map(str, folder.glob("demo*.csv"))), count, replace=False):
        each = read_demonstration(path, robot)
        rows = slice(None) if kind == "guided" or each.gripper is None else each.gripper < 0.5
        shown.append(
            Demonstration(each.time[rows] - each.time[rows][0], each.positions[rows], names=each.names)
        )
    return robot, shown, None


def outside(positions: np.ndarray, shown: np.ndarray) -> float:
    """Return how far any column goes beyond those shown and its own ends."""
    covered = np.vstack([shown, positions[[0, -1]]])
    return float(np.maximum(covered.min(0) - positions, positions - covered.max(0)).max(initial=0.0))


def heights(robot: Robot, positions: np.ndarray) -> np.ndarray:
    model, data, found = robot.model, robot.model.createData(), []
    for each in positions:
        pin.framesForwardKinematics(model, data, robot.configuration(each))
        found.append(data.oMf[model.getFrameId(robot.hand)].translation[2])
    return np.array(found)


def _positions(cost: Cost, ends: np.ndarray, duration: float) -> np.ndarray | None:
    try:
        return imitate(cost, *ends, duration=duration).states[:, : ends.shape[1]]
    except IocError:
        return None


def sweep(kind: str, joints: int, count: int, requests: int, seed: int) -> Row:
    """Learn one cost with every default, and ask it for motions."""
    rng, data = np.random.default_rng([seed, list(KINDS).index(kind), joints, count]), data_folder()
    robot, shown, truth = (
        recorded(kind, count, data, rng)
        if data and kind in ("guided", "pick")
        else synthetic(kind, joints, count, rng)
    )
    cost, seen = learn(robot, shown, jobs=1).cost, np.vstack([each.positions for each in shown])
    # A request is feasible if the expert or, without one, the least acceleration has a motion for it.
    smooth = [lambda x, u, t: u.T @ u]
    witness = truth or Cost.from_features(robot.driven_by("acceleration"), smooth, duration=1, steps=50)
    lowest, rows = heights(robot, seen).min(), []
    for _ in range(requests):
        ends = shown[rng.integers(count)].positions[[0, -1]]
        ends = ends + rng.uniform(0, 1, (2, 1)) * rng.uniform(-1, 1, ends.shape) * (rng.random((2, 1)) < 0.8)
        ends = ends.clip(robot.lower[:joints], robot.upper[:joints])
        duration = cost.duration * float(np.exp(rng.uniform(np.log(0.3), np.log(5))))
        ours = _positions(cost, ends, duration)
        row: Row = {"ends": ends, "duration": duration, "answered": ours is not None}
        if ours is not None:
            height = heights(robot, ours)
            row |= {"outside": outside(ours, seen), "below": min(lowest, *height[[0, -1]]) - height.min()}
        if ours is None or (truth and row["outside"] > TOO_FAR):
            theirs = _positions(witness, ends, duration)
            row |= {
                "feasible": theirs is not None,
                "expert_outside": 0 if theirs is None else outside(theirs, seen),
            }
        rows.append(row)
    return {"requests": rows}


def summary(kind: str, sweeps: Sequence[Row]) -> Row:
    if failures := [each["failure"] for each in sweeps if "failure" in each]:
        return {"kind": KINDS[kind], "failure": failures[0]}
    rows = [row for each in sweeps for row in each["requests"]]
    answered = [row for row in rows if row["answered"]]
    alone = [row for row in answered if row.get("expert_outside", 0) <= TOO_FAR]
    return {
        "kind": KINDS[kind],
        "requests": len(rows),
        "feasible": sum(row["answered"] or row["feasible"] for row in rows),
        "answered": len(answered),
        "with_expert": len(answered) - len(alone),
        "too_far": sum(row["outside"] > TOO_FAR for row in alone),
        "farthest": max(row["outside"] for row in alone),
        "below_mm": None if kind in ("optimal", "noisy") else 1e3 * max(row["below"] for row in answered),
        "sweeps": sweeps,
    }


def run(requests: int = 12, seed: int = 0) -> Iterator[Row]:
    for kind in list(KINDS)[: None if data_folder() else 3]:
        with ThreadPoolExecutor(Workers().width) as pool:
            tasks = [task for task in TASKS if task[0] == kind]
            yield summary(kind, list(pool.map(lambda task: call(sweep, *task, requests, seed), tasks)))


def markdown(rows: Sequence[Row]) -> str:
    columns = {
        "kind": "demonstrations",
        "requests": "requests",
        "feasible": "feasible",
        "answered": "answered",
    }
    columns |= {"with_expert": "far out, as the expert is", "too_far": "far out otherwise"}
    return table(rows, columns | {"farthest": "farthest otherwise (rad)", "below_mm": "hand below (mm)"})
