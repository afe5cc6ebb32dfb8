"""The closed loop in MuJoCo: how often it ends at the goal, a call's time, and how slow and late loops track.

The acrobot, the UR5 and the Panda need IOC_IMITATION_DATA. Every cost is learned here, from demonstrations.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast
from xml.etree import ElementTree

import casadi as ca
import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from ioc_imitation import Controller, Cost, Demonstration, Motion, Robot, imitate, learn, read_demonstration
from ioc_imitation.experiments.experts import arm_expert
from ioc_imitation.systems import BUILTIN_SYSTEMS

from .experts import Expert, random_cost
from .experts import panda as panda_expert
from .measuring import Row, call, data_folder
from .tables import table

PERIOD = 1e-3
POSITION_NOISE, VELOCITY_NOISE = 1e-3, 1e-2
ENCODER_NOISE = 1e-5
PUSH_SECONDS, PUSH_SPEED = 0.05, 0.5
"""A push lasts this long, and would change the speed of some joint by this many rad/s."""

GEARED: dict[str, Any] = {"friction": 0.5, "rotor_inertia": 0.1}
"""In N m and kg m^2, on each joint of a robot whose URDF has neither."""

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
    friction: float = 0.0
    rotor_inertia: float = 0.0


@dataclass(frozen=True)
class Loop:
    """A loop's period and latency in milliseconds, and how it measures.

    Attributes:
        differences: whether velocities are the differences of the measured positions.
        noise: on positions and on velocities.
    """

    period: int = 1
    latency: int = 0
    differences: bool = False
    noise: tuple[float, float] = (POSITION_NOISE, VELOCITY_NOISE)

    @classmethod
    def late(cls, period: int, latency: int | None = None) -> "Loop":
        """One that has only encoders, and is one cycle late unless told otherwise."""
        return cls(period, period if latency is None else latency, True, (ENCODER_NOISE, 0.0))


IDEAL = Loop()


def two_link(_: Path | None = None, drive: str = "effort") -> Case:
    """Learned from the paper's expert, which swings to and fro at up to 12 rad/s."""
    arm = cast(Robot, BUILTIN_SYSTEMS["two-link"]())
    recording = Demonstration.from_motion(arm_expert(arm), 2)
    if drive != "effort":
        recording = replace(recording, controls=None)
    return Case(learn(arm.driven_by(drive), recording, steps=100, jobs=1).cost, 100)


def acrobot(data: Path) -> Case:
    """Learned from a real swing-up. Upright is within 0.1 rad of (pi, 0), 2 s after the plan's end."""
    folder = data / "acrobot-hardware"
    robot = Robot.from_urdf(folder / "double_pendulum.urdf", actuated=["elbow"])
    recording = read_demonstration(folder / "experiment01.csv", robot, position="pos_meas{n}", window=(0, 5))
    cost = learn(robot, recording, family="spline:12", jobs=1).cost
    return Case(cost, 40, 0.02, False, 0.1, settling=2.0, hold=2.5, goal=(np.pi, 0))


def panda(data: Path, drive: str = "effort") -> Case:
    return reaching(panda_expert(data), drive)


def ur5(data: Path, drive: str = "effort") -> Case:
    known = random_cost("UR5", data / "robots/urdf/ur5_robot.urdf", 6, 0)
    return reaching(replace(known, goal=np.array([0.3, -1.2, 1.2, -1.0, -1.3, 0.4])), drive)


def reaching(known: Expert, drive: str) -> Case:
    """Learned from two reaches of a synthetic expert, whose effort is its torque, acceleration or jerk."""
    rng, count = np.random.default_rng(0), len(known.goal)
    robot, goal, on_states = known.robot.driven_by(drive), known.goal, known.weights[: 2 * count]
    on_controls = known.weights[2 * count :] * (10 if drive == "acceleration" else 1)

    def running(x: ca.SX, u: ca.SX, _: ca.SX) -> ca.SX:
        return ca.dot(on_states, (x[: 2 * count] - np.pad(goal, (0, count))) ** 2) + ca.dot(on_controls, u**2)

    expert = Cost.from_features(robot, [running], duration=1.5, steps=50)
    reaches = [
        imitate(expert, goal + rng.uniform(-0.6, 0.6, count), goal).solution.expansion.motion(0) for _ in "ab"
    ]
    recordings = [
        Demonstration(each.time, *np.hsplit(each.states[:, : 2 * count], 2), trim=False) for each in reaches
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
    case: Case, policy: Policy, plan: Any, seed: int, loop: Loop = IDEAL, *, adds_gravity: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the true positions at each millisecond, and the command and wall time of each call, in one run.

    Each link is heavier or lighter by the whole mass error. The push comes between 20% and 60% of the plan.
    Until the first command acts, the robot holds itself up.
    """
    robot, rng = plan.system, np.random.default_rng(seed)
    model, nominal, count = plant(robot), plant(robot), len(robot.joints)
    factors = 1 + case.mass_error * rng.choice([-1, 1], model.nbody)
    model.body_mass[:] *= factors
    model.body_inertia[:] *= factors[:, None]
    model.dof_frictionloss[:] += case.friction
    model.dof_armature[:] += case.rotor_inertia
    world, still, push = mujoco.MjData(model), mujoco.MjData(nominal), np.zeros(count)
    mujoco.mj_setConst(model, world)
    world.qpos[:], world.qvel[:] = np.split(plan.states[0], 2)

    def weight() -> np.ndarray:
        still.qpos[:] = world.qpos
        mujoco.mj_forward(nominal, still)
        return still.qfrc_bias.copy()

    pushed = round(rng.uniform(0.2, 0.6) * plan.duration / PERIOD)
    acting = np.zeros(count) if adds_gravity else robot.selection @ robot.selection.T @ weight()
    earlier = world.qpos - loop.period * PERIOD * world.qvel
    positions, commands, seconds = [], [], []
    for tick in range(round((plan.duration + case.hold) / PERIOD)):
        if tick % loop.period == 0:
            noise = np.repeat(loop.noise, count) * rng.standard_normal(2 * count)
            measured = np.concatenate([world.qpos, world.qvel]) + noise
            if loop.differences:
                measured[count:], earlier = (
                    (measured[:count] - earlier) / (loop.period * PERIOD),
                    measured[:count],
                )
            began = time.perf_counter()
            commands.append(policy(measured, tick * PERIOD))
            seconds.append(time.perf_counter() - began)
        if tick >= loop.latency:
            acting = robot.selection @ commands[(tick - loop.latency) // loop.period]
        positions.append(world.qpos.copy())
        if case.push and tick == pushed:
            speed = rng.standard_normal(count)
            mujoco.mj_mulM(model, world, push, PUSH_SPEED / PUSH_SECONDS * speed / np.abs(speed).max())
        world.qfrc_applied[:] = acting + push * (tick < pushed + PUSH_SECONDS / PERIOD)
        if adds_gravity:
            world.qfrc_applied[:] += weight()
        mujoco.mj_step(model, world)
    return np.array(positions), np.array(commands), np.array(seconds)


def tracking_error(plan: Motion, positions: np.ndarray) -> float:
    """Return the farthest that any joint is from the plan, or from its end, at any millisecond."""
    path = CubicHermiteSpline(plan.time, *np.hsplit(plan.states, 2))
    return float(
        np.abs(positions - path(np.minimum(PERIOD * np.arange(len(positions)), plan.duration))).max()
    )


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


ARMS = {"2-link arm": two_link, "UR5": ur5, "Panda": panda}
PERIODS = 10, 8, 4, 1
"""In milliseconds."""


def late_run(
    case: Case, controller: Controller, loop: Loop, seed: int = 0, **body: Any
) -> tuple[float, float]:
    """Return the largest error along the plan, and the last one 0.5 s after it, of a run without a push."""
    plan = controller.mimic
    positions = simulate(replace(case, push=False, hold=0.5, **body), controller, plan, seed, loop)[0]
    return tracking_error(plan, positions), float(
        np.abs(positions[-1] - plan.states[-1, : positions.shape[1]]).max()
    )


def late_loops(name: str, drive: str) -> Row:
    """Run each loop with a controller that is told nothing of it. One that raises makes the row a failure."""
    case = ARMS[name](cast(Path, data_folder()), drive)
    controller, row, ends = Controller(case.cost, gravity="included"), {}, []
    for period in PERIODS:
        wrong = [late_run(case, controller, Loop.late(period), seed) for seed in range(2)]
        row[f"exact_{period}"] = late_run(case, controller, Loop.late(period), mass_error=0)[0]
        row[f"wrong_{period}"] = max(along for along, _ in wrong)
        ends += [last for _, last in wrong]
    geared = [late_run(case, controller, Loop.late(1, 2), **GEARED, mass_error=each)[0] for each in (0, 0.2)]
    return row | {"end_error": max(ends), "geared": max(geared)}


def trial(name: str, runs: int) -> Row:
    return {"rows": measure(name, CASES[name](data_folder()), runs)}


def run(runs: int = 10) -> Iterator[Row]:
    """Yield a row for each robot and way of control, and then for each robot and effort in late loops.

    The peak memory includes learning and MuJoCo.
    """
    for name in CASES if data_folder() else ["2-link arm"]:
        whole: Row = {"robot": name} | call(trial, name, runs)
        yield from [row | {"peak_mb": whole["peak_mb"]} for row in whole.get("rows", [])] or [whole]
    for name in ARMS if data_folder() else ["2-link arm"]:
        for effort, drive in (("torque", "effort"), ("acceleration", "acceleration")):
            yield {"robot": name, "effort": effort} | call(late_loops, name, drive)


def markdown(rows: Sequence[Row]) -> str:
    counts = {"robot": "robot", "control": "control", "successes": "at the goal", "runs": "of"}
    errors = {"median_error": "median error (rad)", "worst_error": "worst"}
    costs = {"call_ms_p99": "a call (ms, 99th percentile)", "period_ms": "period (ms)", "peak_mb": "peak MB"}
    late = {"robot": "robot", "effort": "effort"}
    for masses, heading in (("exact", "exact"), ("wrong", "20% off")):
        late |= {f"{masses}_{period}": f"{heading}, {1000 // period} Hz" for period in PERIODS}
    late |= {"end_error": "20% off, at the end", "geared": "geared"}
    return "\n\n".join(
        [
            table([row for row in rows if "effort" not in row], counts | errors | costs),
            "The largest error from the plan in late loops, in rad:",
            table([row for row in rows if "effort" in row], late),
        ]
    )
