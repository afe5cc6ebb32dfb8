"""A pick and place on the bundled 5-joint arm: shown five times, then done in a new layout."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..demonstrations.task import quiet
from ..files import PathLike, write_text
from ..formats import read_demonstration, write_motion
from ..formats.writing import write_columns
from ..learning import Estimate, learn
from ..outputs import COST, MOTION, PAGE, Kind, check_output, signed
from ..planning import Mimic, imitate
from ..skills import frames
from ..skills.skill import Skill
from ..systems import BUILTIN_SYSTEMS, Robot
from ..viewer import Box
from ..viewer.skills import skill_html
from .picks import BIN, BOX, five_link_demonstrator, random_layout

SHOWN = 5

LAYOUT = {"box": np.array([0.5, 0.2, BOX / 2, 0, 0, 0.5]), "bin": np.array([0.42, -0.22, 0, 0, 0, -0.2])}

_TAKE = Kind("a scripted pick", signed(rb"\Atime,pan,shoulder,elbow,wrist_pitch,wrist_roll,finger,box\.x,"))


@dataclass(frozen=True, eq=False)
class PickResult:
    estimate: Estimate
    mimic: Mimic

    def to_dict(self) -> dict[str, Any]:
        return self.estimate.to_dict() | {"mimic": self.mimic.to_dict()}


def demo_pick(out: PathLike = "demo", progress: Callable[[str], None] = quiet) -> PickResult:
    """Write pick1.csv to pick5.csv, cost.json, mimic.csv and scene.html."""
    arm, folder, rng = cast(Robot, BUILTIN_SYSTEMS["five-link"]()), Path(out), np.random.default_rng(1)
    paths = [folder / f"pick{number + 1}.csv" for number in range(SHOWN)]
    outputs = {"cost.json": COST, "mimic.csv": MOTION, "scene.html": PAGE} | {
        each.name: _TAKE for each in paths
    }
    for name, kind in outputs.items():
        check_output(folder / name, kind)
    for path in paths:
        take = five_link_demonstrator(arm)(random_layout(rng, 0.42), rng)
        assert take.gripper is not None
        columns = {
            "time": take.time,
            **dict(zip(take.names, take.positions.T, strict=True)),
            "finger": take.gripper,
        }
        for name, poses in take.objects.items():
            columns |= {
                f"{name}.{key}": each
                for key, each in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), poses.T, strict=True)
            }
        write_columns(path, {name: values.round(5) for name, values in columns.items()})
    estimate = learn(arm, [read_demonstration(path, arm) for path in paths], progress=progress)
    mimic = imitate(estimate.cost, place=LAYOUT)
    estimate.cost.save(folder / "cost.json")
    write_motion(folder / "mimic.csv", mimic.system, mimic)
    write_text(folder / "scene.html", skill_html(cast(Skill, estimate.cost), mimic, _objects()))
    return PickResult(estimate, mimic)


def _objects() -> list[Box]:
    box, bin_ = (frames.from_numbers(LAYOUT[name]) for name in ("box", "bin"))
    sides = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
    walls = [
        Box(
            bin_[:3] @ np.append(side * BIN[0] / 2 + [0, 0, BIN[1] / 2], 1),
            np.where(side, 0.006, [BIN[0], BIN[0], BIN[1]]),
            bin_[:3, :3],
            "box and bin",
        )
        for side in sides
    ]
    return [Box(box[:3, 3], np.full(3, BOX), box[:3, :3], "box and bin"), *walls]
