"""Every method's error on new starts, a heavier payload and noise, its fit time, and a 512 x 512 map.

The expert minimises a known quadratic cost.
Errors are RMS positions against the expert's own motions from starts that no method has seen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import casadi as ca
import numpy as np

from ioc_imitation import Cost, Demonstration, IocError, Robot, imitate
from ioc_imitation.baselines.interface import Imitator, rms_error, task_of
from ioc_imitation.baselines.policies import Cloning, optimal_expert
from ioc_imitation.comparison.contenders import ByCost, contender
from ioc_imitation.maps import learn_map
from ioc_imitation.maps.terrain import excess_costs, expert_routes, terrain
from ioc_imitation.systems import BUILTIN_SYSTEMS

from .measuring import Row, call, timed
from .tables import table

METHODS = (
    *("triangle", "bilevel", "inverse-lqr", "max-margin", "apprenticeship"),
    *("cloning", "dagger", "dmp", "promp", "shifted-mean"),
)
SHOWN, NEW, NOISE = 4, 4, 0.01
COLUMNS = {"new_starts": "new starts", "payload": "heavier payload", "noise": "noise"}


def seven_joints() -> Robot:
    """Return an upright arm under gravity, with the proportions of a collaborative robot."""
    links = zip((0.15, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1), (4, 4, 3, 2.7, 1.7, 1.8, 0.6), strict=True)
    parts = "".join(
        f'<joint name="joint{n + 1}" type="revolute"><parent link="link{n}"/><child link="link{n + 1}"/>'
        f'<origin xyz="0 0 {length}"/><axis xyz="0 {n % 2} {1 - n % 2}"/>'
        '<limit lower="-3" upper="3" effort="200" velocity="10"/></joint>'
        f'<link name="link{n + 1}"><inertial><origin xyz="0.01 0 0.08"/><mass value="{mass}"/>'
        '<inertia ixx="0.03" iyy="0.03" izz="0.015" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        for n, (length, mass) in enumerate(links)
    )
    return Robot(f'<robot name="seven"><link name="link0"/>{parts}</robot>')


def carrying(robot: Robot, mass: float) -> Robot:
    load = (
        f'<joint name="grip" type="fixed"><parent link="{robot.hand}"/><child link="load"/></joint>'
        f'<link name="load"><inertial><mass value="{mass}"/>'
        '<inertia ixx="0.002" iyy="0.002" izz="0.002" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>'
    )
    return Robot(robot.urdf.replace("</robot>", load))


@dataclass(frozen=True)
class Arm:
    name: str
    robot: Robot
    goal: tuple[float, ...]
    weights: tuple[float, ...]
    reach: float
    load: float

    def expert(self) -> Cost:
        centre = ca.DM(np.pad(self.goal, (0, 2 * len(self.goal))))
        running = [lambda x, u, t: ca.dot(ca.DM(self.weights), (ca.vertcat(x, u) - centre) ** 2)]
        return Cost.from_features(self.robot, running, duration=1.5, steps=50, goal=self.goal)


def arms() -> Iterator[Arm]:
    yield Arm(
        "2-link arm",
        cast(Robot, BUILTIN_SYSTEMS["two-link"]()),
        (0.8, -0.5),
        (30, 12, 2, 1, 0.5, 1),
        1.0,
        1.0,
    )
    weights = (10, 20, 8, 15, 5, 7, 4, 1, 2, 1.5, 1, 0.5, 0.7, 0.4, 0.01, 0.005, 0.02, 0.01, 0.03, 0.02, 0.04)
    yield Arm("7-joint arm", seven_joints(), (0.3, 0.4, 0.2, -1.2, 0.3, 0.8, 0.5), weights, 0.6, 2.0)


def mean_error(imitator: Imitator, truths: list[Demonstration]) -> float | None:
    try:
        errors = [rms_error(imitator.predict(*task_of(each)), each) for each in truths]
    except IocError:
        return None
    return float(np.sqrt(np.mean(np.square(errors))))


def on_arm(task: str, method: str) -> Row:
    arm = next(each for each in arms() if each.name == task)
    rng, cost, heavy = np.random.default_rng(0), arm.expert(), carrying(arm.robot, arm.load)
    starts = arm.goal + rng.uniform(-arm.reach, arm.reach, (SHOWN + NEW, len(arm.goal)))

    def motions(own: np.ndarray, robot: Robot | None = None) -> list[Demonstration]:
        return [Demonstration.from_motion(imitate(cost, start, robot=robot), len(arm.goal)) for start in own]

    shown, new, loaded = motions(starts[:SHOWN]), motions(starts[SHOWN:]), motions(starts[SHOWN:], heavy)
    noisy = [
        replace(each, positions=rng.normal(each.positions, NOISE), velocities=None, controls=None)
        for each in shown
    ]
    make, row = contender(method, arm.robot, expert=optimal_expert(cost)), dict.fromkeys(COLUMNS)

    def fit(given: list[Demonstration]) -> Imitator | IocError:
        try:
            return make().fit(given)
        except IocError as error:
            return error

    for column, prefix, given in (("new_starts", "", shown), ("noise", "noisy_", noisy)):
        fitted, times = timed(fit, given)
        row |= {prefix + key: value for key, value in times.items()}
        if isinstance(fitted, IocError):
            row[f"{prefix}refusal"] = str(fitted)
            continue
        row[column] = mean_error(fitted, new)
        if given is shown:
            # Whatever can use a model is given the heavier one; a primitive has no place for it.
            if isinstance(fitted, ByCost):
                fitted.cost = fitted.cost.on(heavy.driven_by(cast(Robot, fitted.cost.system).drive))
            elif isinstance(fitted, Cloning):
                fitted.system = heavy
            row["payload"] = mean_error(fitted, loaded)
    return row


def on_a_map(method: str, size: int = 512) -> Row:
    rng = np.random.default_rng(0)
    seen, *unseen = (terrain(size, rng) for _ in range(4))
    learned, row = timed(learn_map, seen, expert_routes(seen, 8, rng), method=method)
    excess = np.concatenate([excess_costs(learned, each, expert_routes(each, 10, rng)) for each in unseen])
    return row | {"mean_excess": excess.mean(), "worst_excess": excess.max()}


def run(methods: Sequence[str] = METHODS) -> Iterator[Row]:
    """Yield a row for each arm and method, and one for each method on the map."""
    for arm in arms():
        for method in methods:
            yield {"task": arm.name, "method": method} | call(on_arm, arm.name, method)
    for method in ("max-margin", "apprenticeship"):
        if method in methods:
            yield {"task": "512 x 512 map", "method": method} | call(on_a_map, method)


def milliradians(error: float | None) -> str:
    return "failed" if error is None else "< 0.01" if error < 1e-5 else f"{float(f'{1e3 * error:.2g}'):g}"


def markdown(rows: Sequence[Row]) -> str:
    excess = {"mean_excess": "mean excess cost", "worst_excess": "worst"}
    costs = {"seconds": "fit (s)", "noisy_seconds": "with noise (s)", "peak_mb": "peak MB"}
    worded = [
        row
        | {key: milliradians(row[key]) for key in COLUMNS if key in row}
        | {key: f"{row[key]:.2%}" for key in excess if key in row}
        for row in rows
    ]
    return "\n\n".join(
        table([row for row in worded if row["task"] == task], {"method": task} | COLUMNS | excess | costs)
        for task in dict.fromkeys(row["task"] for row in rows)
    )
