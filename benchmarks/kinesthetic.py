"""A Panda's hand-guided reaches and carries, held out in turn: the learned cost beside primitives."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from ioc_imitation import Demonstration, Robot, imitate, learn, read_demonstration
from ioc_imitation.baselines.interface import Prediction, optional, rms_error, task_of
from ioc_imitation.baselines.primitives import DMP, PHASES, ProMP, ShiftedMean
from ioc_imitation.demonstrations.alignment import path_distance
from ioc_imitation.demonstrations.rest import moves_in
from ioc_imitation.motions import resample
from ioc_imitation.parallel import Workers
from ioc_imitation.systems.batched import Batched

from .measuring import Row, call, data_folder, timed
from .tables import table

OURS = "ioc_imitation"
STAGES = ("reach", "carry")
SETS = (
    "panda-kinesthetic",
    *(f"{task}, {stage}" for task in ("pick-banana", "pick-fruit-basket", "pour-cereal") for stage in STAGES),
)


class Learned:
    """`learn` and `imitate` with every default."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot

    def fit(self, demonstrations: Sequence[Demonstration]) -> "Learned":
        self.cost = learn(self.robot, demonstrations, jobs=1).cost
        self.settings = {key: self.cost.evidence["method"][key] for key in ("family", "effort")}
        return self

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        mimic = imitate(self.cost, start, goal, duration=duration)
        return mimic.time, mimic.states[:, : len(start)]


class DefaultDMP(ShiftedMean):
    """The library's DMP as it comes, fitted to the demonstrations' mean."""

    def _path(self, settings: dict[str, Any], weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        model = optional("movement_primitives.dmp").DMP(ends.shape[1])
        model.imitate(PHASES, weights.mean(0))
        model.configure(start_y=ends[0].copy(), goal_y=ends[1].copy())
        time, positions = model.open_loop()
        return resample(time, positions, PHASES)


PEERS = {"shifted mean": ShiftedMean, "ProMP, tuned": ProMP, "DMP, tuned": DMP, "DMP, defaults": DefaultDMP}


def motions(data: Path, name: str) -> tuple[Robot, list[Demonstration]]:
    """Return a set's recordings without their rests. Of a pick, take the reach or the carry."""
    robot = Robot.from_urdf(data / "panda-kinesthetic/panda.urdf", locked={"panda_finger_joint1": 0})
    folder, _, stage = name.partition(", ")
    found = []
    for path in sorted((data / ("panda-pick" if stage else "") / folder).glob("*.csv")):
        whole = read_demonstration(path, robot)
        if stage and whole.gripper is not None:
            edges = [0, *(1 + np.flatnonzero(np.diff(whole.gripper)))][STAGES.index(stage) :]
            whole = replace(whole, gripper=None).take(slice(*edges[:2]))
        moves = moves_in(whole.time, whole.positions)
        found.append(replace(whole.take(slice(moves[0][0], moves[-1][1] + 1)), trim=False))
    return robot, found


def folds(method: str, name: str, held: Sequence[int] | None) -> Row:
    robot, recordings = motions(Path(str(data_folder())), name)
    positions = ca.SX.sym("q", len(robot.joints))
    hand, rows = Batched([positions], [robot.frame_placement(positions, robot.hand)[1]]), []
    for index in held or range(len(recordings)):
        truth, imitator = recordings[index], Learned(robot) if method == OURS else PEERS[method]()
        seconds = timed(imitator.fit, recordings[:index] + recordings[index + 1 :])[1]["cpu_seconds"]
        prediction = imitator.predict(*task_of(truth))
        distance = path_distance(hand(truth.positions)[0], hand(prediction[1])[0])
        rows.append([rms_error(prediction, truth), 1e3 * distance, seconds, len(truth.time)])
    return {"folds": rows}


def pooled(row: Row) -> Row:
    """Pool a method's folds. If one failed there is no figure, as the rest would flatter it."""
    if "failure" in row:
        return row
    errors, distances, seconds, samples = np.array(row["folds"]).T
    timed_error = np.sqrt(np.average(errors**2, weights=samples))
    return row | {"pooled_rms": timed_error, "path_distance": distances.mean(), "fit": np.median(seconds)}


def run(held: Sequence[int] | None = None, sets: Sequence[str] = SETS) -> Iterator[Row]:
    """Yield a row for each set and method, over the folds `held` or else all; then all sets together."""
    if not data_folder():
        return
    jobs = [(method, name) for name in sets for method in [OURS, *PEERS][: None if name == SETS[0] else 2]]
    with ThreadPoolExecutor(Workers().width) as pool:
        rows = dict(zip(jobs, pool.map(lambda job: call(folds, *job, held), jobs), strict=True))
    for method in (OURS, "shifted mean") if len(sets) > 1 else ():
        own = [rows[method, name] for name in sets]
        failed = [row for row in own if "failure" in row]
        rows[method, "all"] = (
            failed[0] if failed else {"folds": [fold for row in own for fold in row["folds"]]}
        )
    for (method, name), row in rows.items():
        row, ours = pooled(row), pooled(rows[OURS, name])
        both = [
            key for key in ("pooled_rms", "path_distance") if key in ours and key in row and method != OURS
        ]
        yield row | {
            "set": name,
            "method": method,
            "ours": " / ".join(f"{ours[k] / row[k] - 1:+.1%}" for k in both),
        }


def markdown(rows: Sequence[Row]) -> str:
    errors = {"pooled_rms": "timed error (rad)", "path_distance": "hand's path distance (mm)"}
    return table(
        rows, {"set": "set", "method": "method"} | errors | {"ours": "ours against it", "fit": "fit (CPU s)"}
    )
