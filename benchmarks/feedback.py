"""The closed loop in MuJoCo: how often it ends at the goal, beside open-loop replay, and a call's time.

The acrobot and the Panda need IOC_IMITATION_DATA. Every cost is learned here, from demonstrations.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from xml.etree import ElementTree

import casadi as ca
import mujoco
import numpy as np

from ioc_imitation import Controller, Cost, Demonstration, Motion, Robot, imitate, learn, read_demonstration
from ioc_imitation.experiments.experts import arm_expert
from ioc_imitation.systems import BUILTIN_SYSTEMS

from .experts import panda as panda_expert
from .measuring import Row, call, data_folder
from .tables import table

PERIOD = 1e-3
POSITION_NOISE, VELOCITY_NOISE = 1e-3, 1e-2
PUSH_SECONDS, PUSH_SPEED = 0.05, 0.5
"""A push lasts this long, and would change the speed of some joint by this many rad/s."""

Policy = Callable[[np.ndarray, float], np.ndarray]


@dataclass(frozen=True)
class Case:
    """A learned cost and its trial. A run succeeds if the joints are within `tolerance` from `settling`
    seconds after the plan's end until `hold` seconds after it."""

    cost: Cost
    replan: float
    mass_error: float = 0.2
    push: bool = True
    tolerance: float = 0.02
    settling: float = 0.0
    hold: float = 0.3
    goal: Sequence[float] | None = None


def two_link(_: Path | None = None) -> Case:
    arm = cast(Robot, BUILTIN_SYSTEMS["two-link"]())
    return Case(learn(arm, Demonstration.from_motion(arm_expert(arm), 2), steps=100, jobs=1).cost, 100)


def acrobot(data: Path) -> Case:
    """Learned from a real swing-up. Upright is within 0.1 rad of (pi, 0), 2 s after the plan's end."""
    folder = data / "acrobot-hardware"
    robot = Robot.from_urdf(folder / "double_pendulum.urdf", actuated=["elbow"])
    recording = read_demonstration(folder / "experiment01.csv", robot, position="pos_meas{n}", window=(0, 5))
    cost = learn(robot, recording, family="spline:12", jobs=1).cost
    return Case(cost, 40, 0.02, False, 0.1, settling=2.0, hold=2.5, goal=(np.pi, 0))


def panda(data: Path, drive: str = "effort") -> Case:
    """Learned from two reaches of a synthetic expert, whose effort is its torque, acceleration or jerk."""
    known, rng = panda_expert(data), np.random.default_rng(0)
    robot, goal, on_states = known.robot.driven_by(drive), known.goal, known.weights[:14]
    on_controls = known.weights[14:] * (10 if drive == "acceleration" else 1)

    def running(x: ca.SX, u: ca.SX, _: ca.SX) -> ca.SX:
        return ca.dot(on_states, (x[:14] - np.pad(goal, (0, 7))) ** 2) + ca.dot(on_controls, u**2)

    expert = Cost.from_features(robot, [running], duration=1.5, steps=50)
    reaches = [
        imitate(expert, goal + rng.uniform(-0.6, 0.6, 7), goal).solution.expansion.motion(0) for _ in "ab"
    ]
    recordings = [
        Demonstration(each.time, each.states[:, :7], each.states[:, 7:14], trim=False) for each in reaches
    ]
    return Case(learn(robot, recordings, family="constant", steps=50, jobs=1).cost, 20)


def plant(robot: Robot) -> mujoco.MjModel:
    """Give MuJoCo the URDF itself, less its shapes and with the joints that are locked at 0 fixed."""
    root = ElementTree.fromstring(robot.urdf)
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
    for joint in root.findall("joint"):
        if joint.get("name") not in robot.joints:
            joint.set("type", "fixed")
            joint[:] = [tag for tag in joint if tag.tag in ("parent", "child", "origin")]
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
    model.opt.timestep, model.opt.integrator = PERIOD, mujoco.mjtIntegrator.mjINT_RK4
    assert tuple(model.joint(index).name for index in range(model.njnt)) == robot.joints
    return model


def replay(plan: Motion) -> Policy:
    return lambda _, t: plan.controls[min(int(t / plan.time[1] + 1e-9), len(plan.controls) - 1)]


def simulate(
    case: Case, policy: Policy, plan: Any, seed: int, *, adds_gravity: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the true positions, the commands and the wall time of each call in one disturbed run.

    Each link is heavier or lighter by the whole mass error. The push comes between 20% and 60% of the plan.
    """
    robot, rng = plan.system, np.random.default_rng(seed)
    model, nominal, count = plant(robot), plant(robot), len(robot.joints)
    factors = 1 + case.mass_error * rng.choice([-1, 1], model.nbody)
    model.body_mass[:] *= factors
    model.body_inertia[:] *= factors[:, None]
    world, still, push = mujoco.MjData(model), mujoco.MjData(nominal), np.zeros(count)
    mujoco.mj_setConst(model, world)
    world.qpos[:], world.qvel[:] = np.split(plan.states[0], 2)
    pushed = round(rng.uniform(0.2, 0.6) * plan.duration / PERIOD)
    positions, commands, seconds = [], [], []
    for tick in range(round((plan.duration + case.hold) / PERIOD)):
        noise = np.repeat([POSITION_NOISE, VELOCITY_NOISE], count) * rng.standard_normal(2 * count)
        measured = np.concatenate([world.qpos, world.qvel]) + noise
        began = time.perf_counter()
        command = policy(measured, tick * PERIOD)
        seconds.append(time.perf_counter() - began)
        positions.append(world.qpos.copy())
        commands.append(command)
        if case.push and tick == pushed:
            speed = rng.standard_normal(count)
            mujoco.mj_mulM(model, world, push, PUSH_SPEED / PUSH_SECONDS * speed / np.abs(speed).max())
        world.qfrc_applied[:] = robot.selection @ command + push * (tick < pushed + PUSH_SECONDS / PERIOD)
        if adds_gravity:
            still.qpos[:] = world.qpos
            mujoco.mj_forward(nominal, still)
            world.qfrc_applied[:] += still.qfrc_bias
        mujoco.mj_step(model, world)
    return np.array(positions), np.array(commands), np.array(seconds)


def final_error(case: Case, plan: Motion, positions: np.ndarray) -> float:
    goal = plan.states[-1, : positions.shape[1]] if case.goal is None else case.goal
    return float(np.abs(positions[round((plan.duration + case.settling) / PERIOD) :] - goal).max())


def measure(name: str, case: Case, runs: int) -> list[Row]:
    """Return a row for each way of control. The times of re-planning are of the calls that plan."""
    gains = Controller(case.cost, gravity="included")
    plan, rows = gains.mimic, []
    policies: dict[str, Policy] = {
        "open loop": replay(plan),
        "gains": gains,
        "re-planning": Controller(case.cost, gravity="included", mimic=plan, replan=case.replan),
    }
    for control, policy in policies.items():
        results = [simulate(case, policy, plan, seed) for seed in range(runs)]
        errors = np.array([final_error(case, plan, positions) for positions, _, _ in results])
        every = round(1 / (case.replan * PERIOD)) if control == "re-planning" else 1
        seconds = np.concatenate([each[::every] for _, _, each in results])
        rows.append(
            {
                "robot": name,
                "control": control,
                "runs": runs,
                "successes": int((errors < case.tolerance).sum()),
                "median_error": float(np.median(errors)),
                "worst_error": float(errors.max()),
                "call_ms_p99": 1e3 * float(np.percentile(seconds, 99)),
                "period_ms": 1e3 * every * PERIOD,
            }
        )
    return rows


CASES: dict[str, Callable[[Any], Case]] = {
    "2-link arm": two_link,
    "acrobot": acrobot,
    "Panda": panda,
    "Panda, acceleration": lambda data: panda(data, "acceleration"),
}


def trial(name: str, runs: int) -> Row:
    return {"rows": measure(name, CASES[name](data_folder()), runs)}


def run(runs: int = 20) -> Iterator[Row]:
    """Yield a row for each robot and way of control. The peak memory includes learning and MuJoCo."""
    for name in CASES if data_folder() else ["2-link arm"]:
        whole: Row = {"robot": name} | call(trial, name, runs)
        yield from [row | {"peak_mb": whole["peak_mb"]} for row in whole.get("rows", [])] or [whole]


def markdown(rows: Sequence[Row]) -> str:
    counts = {"robot": "robot", "control": "control", "successes": "at the goal", "runs": "of"}
    errors = {"median_error": "median error (rad)", "worst_error": "worst"}
    costs = {"call_ms_p99": "a call (ms, 99th percentile)", "period_ms": "period (ms)", "peak_mb": "peak MB"}
    return table(rows, counts | errors | costs)
