"""The main job on the bundled 2-link arm."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..demonstrations.task import quiet
from ..files import PathLike
from ..formats import write_motion
from ..learning import Estimate, learn
from ..motions import Demonstration
from ..outputs import COST, MOTION, PAGE, check_output
from ..planning import Mimic, imitate
from ..systems import BUILTIN_SYSTEMS, Robot
from ..viewer import show
from .experts import arm_expert, squared_torque_error


@dataclass(frozen=True, eq=False)
class DemoResult:
    estimate: Estimate
    mimic: Mimic
    joint_error: float
    torque_error: float

    def to_dict(self) -> dict[str, Any]:
        return self.estimate.to_dict() | {
            "joint_error": self.joint_error,
            "squared_torque_error": self.torque_error,
        }


def demo(out: PathLike = "demo", progress: Callable[[str], None] = quiet) -> DemoResult:
    """Learn and imitate the paper's expert. Write expert.csv, cost.json, mimic.csv and scene.html."""
    arm, folder = cast(Robot, BUILTIN_SYSTEMS["two-link"]()), Path(out)
    for name, kind in {
        "expert.csv": MOTION,
        "cost.json": COST,
        "mimic.csv": MOTION,
        "scene.html": PAGE,
    }.items():
        check_output(folder / name, kind)
    expert = arm_expert(arm, steps=100)
    estimate = learn(arm, Demonstration.from_motion(expert, 2, "expert.csv"), steps=100, progress=progress)
    mimic = imitate(estimate.cost, steps=100)
    write_motion(folder / "expert.csv", arm, expert)
    estimate.cost.save(folder / "cost.json")
    write_motion(folder / "mimic.csv", arm, mimic)
    show(arm, {"expert": expert, "mimic": mimic}, folder / "scene.html")
    joint_error = float(np.sqrt(np.mean((mimic.states - expert.states)[:, :2] ** 2)))
    return DemoResult(estimate, mimic, joint_error, squared_torque_error(mimic, expert))
