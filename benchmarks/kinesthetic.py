"""A Panda's hand-guided reaches, each held out in turn: the learned cost beside movement primitives."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ioc_imitation import Demonstration, Robot, imitate, learn, read_demonstration
from ioc_imitation.baselines.interface import Prediction, optional, rms_error, task_of
from ioc_imitation.baselines.primitives import DMP, PHASES, ProMP, ShiftedMean
from ioc_imitation.motions import resample
from ioc_imitation.parallel import Workers

from .measuring import Row, call, data_folder, timed
from .tables import table

OURS = "ioc_imitation"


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


def fold(method: str, urdf: str, paths: list[str], held: int) -> Row:
    robot = Robot.from_urdf(urdf)
    recordings = [read_demonstration(path, robot) for path in paths]
    truth, imitator = recordings.pop(held), Learned(robot) if method == OURS else PEERS[method]()
    row = timed(imitator.fit, recordings)[1]
    prediction, predicting = timed(imitator.predict, *task_of(truth))
    row |= {"error": rms_error(prediction, truth), "samples": len(truth.time), "settings": imitator.settings}
    return row | {"predict_seconds": predicting["seconds"]}


def summary(folds: Sequence[Row]) -> Row:
    """Pool a method's folds. If one failed there is no figure, as the rest would flatter it."""
    if failures := [each["failure"] for each in folds if "failure" in each]:
        return {"failure": f"{len(failures)} of {len(folds)} folds, first {failures[0]}"}
    errors, samples = (np.array([each[key] for each in folds]) for key in ("error", "samples"))
    return {
        "pooled_rms": np.sqrt(np.average(errors**2, weights=samples)),
        "mean_rms": errors.mean(),
        "peak_mb": max(each["peak_mb"] for each in folds),
    } | {key: np.median([each[key] for each in folds]) for key in ("seconds", "predict_seconds")}


def measure(folder: Path, method: str, held: Sequence[int] | None) -> Row:
    paths = sorted(folder.glob("demo*.csv"))
    with ThreadPoolExecutor(Workers().width) as pool:
        folds = list(
            pool.map(
                lambda each: call(fold, method, folder / "panda.urdf", paths, each), held or range(len(paths))
            )
        )
    return {"method": method, "folds": folds} | summary(folds)


def run(held: Sequence[int] | None = None) -> Iterator[Row]:
    """Yield a row for each method, over the folds `held` or else all."""
    if data := data_folder():
        yield (ours := measure(data / "panda-kinesthetic", OURS, held))
        for method in PEERS:
            row = measure(data / "panda-kinesthetic", method, held)
            both = [key for key in ("pooled_rms", "mean_rms") if key in ours and key in row]
            yield row | {"ours": " / ".join(f"{ours[key] / row[key] - 1:+.1%}" for key in both)}


def markdown(rows: Sequence[Row]) -> str:
    errors = {
        "pooled_rms": "pooled RMS (rad)",
        "mean_rms": "mean RMS (rad)",
        "ours": "ours against it, pooled / mean",
    }
    costs = {"seconds": "fit (s)", "predict_seconds": "predict (s)", "peak_mb": "peak MB"}
    return table(rows, {"method": "method"} | errors | costs)
