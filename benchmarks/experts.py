"""Robots with known costs, their recordings as files, and `learn` on those by command and in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

from ioc_imitation import (
    Cost,
    Demonstration,
    IocError,
    Robot,
    imitate,
    learn,
    read_demonstration,
    write_motion,
)
from ioc_imitation.baselines.interface import rms_error
from ioc_imitation.costs.words import terms

from .measuring import Row, call, command, timed

REACH = 0.6
"""Each joint starts within this many radians of the goal."""


@dataclass(frozen=True, eq=False)
class Expert:
    """Reaches a goal in 1.5 s at the least sum of weighted squares of q - goal, v and u."""

    name: str
    urdf: Path
    goal: np.ndarray
    weights: np.ndarray
    locked: Mapping[str, float] | None = None

    @cached_property
    def robot(self) -> Robot:
        return Robot.from_urdf(self.urdf, locked=self.locked or {})

    @property
    def options(self) -> list[str]:
        """What a command needs to load the same robot."""
        return [f"--lock={joint}={value}" for joint, value in (self.locked or {}).items()]

    def cost(self, steps: int) -> Cost:
        centre = ca.DM(np.pad(self.goal, (0, 2 * len(self.goal))))
        running = [lambda x, u, t: ca.dot(ca.DM(self.weights), (ca.vertcat(x, u) - centre) ** 2)]
        return Cost.from_features(self.robot, running, duration=1.5, steps=steps, goal=self.goal)

    def record(self, folder: Path, count: int, steps: int) -> list[Path]:
        """Write optimal motions from seeded starts, unless they are there. Collisions play no part."""
        starts = self.goal + np.random.default_rng(0).uniform(-REACH, REACH, (count, len(self.goal)))
        paths = [folder / f"{self.urdf.stem}-{steps}-{number}.csv" for number in range(count)]
        cost = self.cost(steps)
        for path, start in zip(paths, starts, strict=True):
            if not path.exists():
                write_motion(path, self.robot, imitate(cost, start, steps=steps, self_collision=False))
        return paths


def panda(data: Path) -> Expert:
    weights = [10, 20, 8, 15, 5, 7, 4, 1, 2, 1.5, 1, 0.5, 0.7, 0.4, 0.01, 0.005, 0.02, 0.01, 0.03, 0.02, 0.04]
    goal = np.array([0.3, -0.3, 0.2, -2, 0.3, 1.8, 0.5])
    return Expert(
        "Panda", data / "panda-kinesthetic/panda.urdf", goal, np.array(weights), {"panda_finger_joint1": 0.0}
    )


def random_cost(name: str, urdf: Path, joints: int, seed: int) -> Expert:
    """Draw a goal, and weights within a factor of 3 of 10 (positions), 1 (velocities), 0.02 (torques)."""
    rng = np.random.default_rng([seed, joints, 1])
    weights = np.repeat([10, 1, 0.02], joints) * 3 ** rng.uniform(-1, 1, 3 * joints)
    return Expert(name, urdf, rng.uniform(-1, 1, joints), weights)


def random_arm(folder: Path, joints: int, seed: int) -> Expert:
    """Draw a cost and a chain under gravity: its axes, twists, lengths, masses and damping."""
    rng, parts = np.random.default_rng([seed, joints]), []

    def words(values: np.ndarray) -> str:
        return " ".join(map(str, values))

    for n in range(joints):
        mass, axis = rng.uniform(1.5, 4) * 0.8**n, rng.standard_normal(3)
        ixx, iyy, izz = mass * rng.uniform(0.006, 0.012, 3)
        parts.append(
            f'<joint name="joint{n + 1}" type="revolute"><parent link="link{n}"/><child link="link{n + 1}"/>'
            f'<origin xyz="0 0 {rng.uniform(0.1, 0.3)}" rpy="{words(rng.uniform(-0.6, 0.6, 3))}"/>'
            f'<axis xyz="{words(axis / np.linalg.norm(axis))}"/><dynamics damping="{rng.uniform(0, 0.2)}"/>'
            '<limit lower="-3" upper="3" effort="200" velocity="10"/></joint>'
            f'<link name="link{n + 1}"><inertial><origin xyz="{words(rng.uniform(0, 0.1, 3))}"/>'
            f'<mass value="{mass}"/>'
            f'<inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        )
    urdf = folder / f"random{joints}.urdf"
    urdf.write_text(f'<robot name="random"><link name="link0"/>{"".join(parts)}</robot>')
    return random_cost(f"{joints} joints", urdf, joints, seed)


def weight_error(cost: Cost, names: Sequence[str], weights: Sequence[float] | np.ndarray) -> float:
    """Return the running weights' largest relative error, at the scale where the median ratio is 1."""
    learned = {each["signal"]: each["weight"] for each in terms(cost) if not each["terminal"]}
    ratios = np.array([learned.get(name, 0.0) for name in names]) / weights
    return float(np.abs(ratios / (np.median(ratios) or 1) - 1).max())


def learn_in_python(urdf: str, paths: list[str], output: str, locked: Any, reading: Any, options: Any) -> Row:
    def work() -> None:
        robot = Robot.from_urdf(urdf, locked=locked or {})
        learn(robot, [read_demonstration(path, robot, **reading) for path in paths], **options).cost.save(
            output
        )

    return timed(work)[1]


def learned(row: Row, output: Path, names: Sequence[str], weights: Sequence[float] | np.ndarray) -> Row:
    """Add the accuracy of the cost that a measured run wrote."""
    if "failure" in row:
        return row
    cost = Cost.load(output)
    return row | {
        "family": cost.evidence["method"]["family"],
        "weight_error": weight_error(cost, names, weights),
        "imitation_error": cost.evidence["imitation_error"],
    }


def measure_learning(expert: Expert, folder: Path, count: int, steps: int, through: str) -> Row:
    """Learn folder/cost.json from `count` recordings, given only the steps. One more is held out."""
    (held, *paths), output = expert.record(folder, count + 1, steps), folder / "cost.json"
    if through == "command":
        row = command("learn", expert.urdf, *paths, *expert.options, "--steps", steps, "-o", output)
    else:
        row = call(learn_in_python, expert.urdf, paths, output, expert.locked, {}, {"steps": steps})
    row = learned(row, output, expert.robot.names, expert.weights)
    if "failure" not in row:
        row |= _from_a_new_start(Cost.load(output), read_demonstration(held, expert.robot))
    return {"robot": expert.name, "demonstrations": count, "steps": steps, "through": through} | row


def _from_a_new_start(cost: Cost, truth: Demonstration) -> Row:
    try:
        mimic = imitate(cost, *truth.positions[[0, -1]], steps=len(truth.time) - 1, self_collision=False)
    except IocError as error:
        return {"failure": f"from a new start: {error}"}
    return {"new_start_error": rms_error((mimic.time, mimic.states[:, : truth.positions.shape[1]]), truth)}
