"""Experts whose bodies, limits and obstacles are not in the URDF that `learn` is given."""

import hashlib
import inspect
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
import scipy.sparse
from scipy.interpolate import BSpline

from ioc_imitation import Cost, Demonstration, Robot, System, imitate
from ioc_imitation.baselines.interface import rms_error
from ioc_imitation.files import replacing
from ioc_imitation.planning.request import CLEARANCE
from ioc_imitation.planning.surroundings import SLACK

from .experts import random_arm
from .optimiser import PIECES, Optimiser

DEMONSTRATIONS, NEW_STARTS, NOISE = 5, 3, 1e-3
RADIUS, BALL = 0.04, 0.02
TRUTHS = ("nothing", "payload", "masses", "damping", "friction", "speed", "obstacle")

Margin = Callable[[ca.SX, ca.SX, ca.SX], ca.SX]
"""Of q, v and a: what must not be negative."""


def within(expert: Optimiser, free: BSpline, margin: Margin) -> BSpline:
    """Return the expert's optimum under a constraint, by IPOPT, from the optimum without it."""
    count, phases = free.c.shape[1], (np.arange(PIECES) + 0.5) / PIECES
    unit = BSpline(free.t, np.eye(len(free.c)), 2)
    design = np.stack([unit(expert.duration * phases, order) for order in range(3)], 1).reshape(
        3 * PIECES, -1
    )
    design = ca.DM(scipy.sparse.csc_matrix(np.kron(design, np.eye(count))))
    inner, point = ca.MX.sym("c", free.c[2:-2].size), ca.SX.sym("z", 3 * count)
    points = ca.reshape(design @ ca.vertcat(free.c[:2].ravel(), inner, free.c[-2:].ravel()), 3 * count, -1)
    margins = ca.Function("margin", [point], [margin(*ca.vertsplit(point, count))]).map(PIECES)(points)
    if ca.Function("margins", [inner], [margins])(free.c[2:-2].ravel()).full().min() >= 0:
        return free
    problem = {
        "x": inner,
        "f": ca.sum2(expert.running.map(PIECES)(points, phases[None], 0)),
        "g": ca.vec(margins),
    }
    solver = ca.nlpsol(
        "expert",
        "ipopt",
        problem,
        {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-6}},
    )
    found = solver(x0=free.c[2:-2].ravel(), lbg=0)["x"].full().reshape(-1, count)
    if not solver.stats()["success"]:
        raise RuntimeError("the expert's solver did not converge")
    return BSpline(free.t, np.vstack([free.c[:2], found, free.c[-2:]]), 2)


def optimum(
    expert: Optimiser, start: np.ndarray, near: BSpline | None, margin: Margin | None, cache: Path | None
) -> BSpline:
    """Solve from `near`, or read what the same solvers made of the same problem before, a failure too.

    A file is named after the solvers' source, their inputs, and the cost and the margin at random points.
    """

    def solve() -> BSpline:
        return within(expert, near, margin) if margin else expert.motion(start, near=near)

    if cache is None:
        return solve()
    points = (
        np.random.default_rng(0).uniform(-1, 1, (8, 3, len(start))) * np.logspace(0, -3, 8)[:, None, None]
    )
    probes = [expert.running(each.ravel(), 0.3, 0) for each in points]
    probes += [margin(*map(ca.DM, each)) for each in points if margin]
    inputs = [*probes, start, expert.goal, expert.duration, PIECES, near.c if near else 0]
    words = [f"{value:.9g}" for each in inputs for value in ca.DM(each).full().ravel()]
    words += map(inspect.getsource, (Optimiser, within))
    path = cache / f"{hashlib.sha256(' '.join(words).encode()).hexdigest()}.npz"
    if not path.exists():
        found = {}
        with suppress(RuntimeError):
            found = dict(zip("tck", solve().tck, strict=True))
        cache.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **found)
    with np.load(path) as kept:
        if not kept:
            raise RuntimeError("the expert's solver did not converge")
        return BSpline(kept["t"], kept["c"], 2)


@dataclass(frozen=True, eq=False)
class Case:
    """`robot` is as its URDF says; `truth` holds what differs, and `given` what is told."""

    robot: Robot
    expert: Optimiser
    truth: dict[str, float]
    given: dict[str, Any]
    shown: list[Demonstration]
    optima: list[Demonstration]


def _changes(robot: Robot, truth: str, rng: np.random.Generator) -> dict[str, float]:
    kinds = {"damping": {"damping": 0.5}, "friction": {"damping": 0.5, "friction": 0.5, "rotor_inertia": 0.1}}
    changes = {
        f"{joint}.{kind}": value for kind, value in kinds.get(truth, {}).items() for joint in robot.joints
    }
    for joint in robot.joints if truth == "masses" else ():
        changes[f"{joint}.mass"] = robot.linkage.inertias[joint].mass * rng.choice([0.8, 1.2])
    return changes | {f"{robot.hand}.payload": 1.0} if truth == "payload" else changes


def arm(joints: int, seed: int) -> tuple[Robot, np.ndarray]:
    """Return a random arm with a hand beyond its last joint, and a goal."""
    with tempfile.TemporaryDirectory() as folder:
        drawn = random_arm(Path(folder), joints, seed)
        ball = '<collision><geometry><sphere radius="{}"/></geometry></collision>'
        hand = (
            f'<link name="hand">{ball.format(BALL)}</link><joint name="flange" type="fixed">'
            f'<parent link="link{joints}"/><child link="hand"/><origin xyz="0.1 0.05 0.25"/></joint></robot>'
        )
        urdf = drawn.urdf.read_text().replace("</inertial>", "</inertial>" + ball.format(1e-3))
        return Robot(urdf.replace("</robot>", hand), hand="hand"), drawn.goal


def _obstacle(robot: Robot, motions: list[BSpline], clock: np.ndarray) -> tuple[dict[str, Any], Margin]:
    """Put a sphere in a demonstration's way, far from all ends. The hand is a ball."""
    q = ca.SX.sym("q", len(robot.joints))
    hand = ca.Function("hand", [q], [robot.frame_placement(q, "hand")[1]])
    paths = [hand.map(len(clock))(each(clock).T).full().T for each in motions]
    points, ends = np.vstack(paths[:DEMONSTRATIONS]), np.vstack([each[[0, -1]] for each in paths])
    centres = points * (1 + RADIUS / 2 / np.linalg.norm(points, axis=1, keepdims=True))
    room = np.linalg.norm(centres[:, None] - ends, axis=2).min(1)
    centre, reach = centres[room.argmax()], min(RADIUS + BALL + CLEARANCE + SLACK, 0.85 * room.max())
    return {
        "spheres": [(centre, reach - BALL - CLEARANCE - SLACK)]
    }, lambda q, v, a: ca.sumsqr(hand(q) - centre) - reach**2


def case(truth: str, joints: int, seed: int, cache: Path | None = None) -> Case:
    rng, (robot, goal) = np.random.default_rng([seed, joints, 3]), arm(joints, seed)
    changes, given = _changes(robot, truth, rng), {}
    starts = goal + rng.uniform(-0.9, 0.9, (DEMONSTRATIONS + NEW_STARTS, joints))
    motions, margin = [None] * len(starts), None
    for body in (*(true := robot.changed(changes)).smoothed, true):
        expert = Optimiser(body, ["constant"], "torque", goal, 1.2, seed)
        motions = [optimum(expert, *pair, None, cache) for pair in zip(starts, motions, strict=True)]
    clock = np.linspace(0, expert.duration, 100)
    if truth == "speed":
        limit = 0.75 * np.median([np.abs(each(clock, 1)).max() for each in motions])
        limit = max(limit, 1.2 * np.abs(starts - goal).max() / expert.duration)
        changes = {f"{joint}.max_velocity": limit for joint in robot.joints}

        def margin(q: ca.SX, v: ca.SX, a: ca.SX) -> ca.SX:
            return ca.vertcat(limit - v, limit + v)

    if truth == "obstacle":
        given, margin = _obstacle(robot, motions, clock)
    if margin:
        motions = [optimum(expert, *pair, margin, cache) for pair in zip(starts, motions, strict=True)]
    shown = [expert.record(each, rng, noise=NOISE, torques=True) for each in motions[:DEMONSTRATIONS]]
    optima = [expert.record(each, rng) for each in motions[DEMONSTRATIONS:]]
    return Case(robot, expert, changes, given, shown, optima)


def new_start_errors(cost: Cost, task: Case) -> list[float]:
    mimics = [
        imitate(cost, *each.positions[[0, -1]], self_collision=False, **task.given) for each in task.optima
    ]
    count = task.robot.position_count
    return [
        rms_error((own.time, own.states[:, :count]), each)
        for own, each in zip(mimics, task.optima, strict=True)
    ]


def rods(parameters: dict[str, float]) -> System:
    """Return two uniform rods in a horizontal plane, with the masses m1 and m2 and the lengths l1 and l2."""

    def rates(x: ca.SX, u: ca.SX, _: ca.SX, p: dict[str, ca.SX]) -> ca.SX:
        outer, both = p["m2"] * p["l2"] ** 2 / 3, p["m2"] * p["l1"] * p["l2"] / 2
        inner, cross = (p["m1"] / 3 + p["m2"]) * p["l1"] ** 2, outer + both * ca.cos(x[1])
        mass = ca.blockcat([[inner + 2 * cross - outer, cross], [cross, outer]])
        bias = both * ca.sin(x[1]) * ca.vertcat(-x[3] * (2 * x[2] + x[3]), x[2] ** 2)
        return ca.vertcat(x[2:], ca.solve(mass, u - bias))

    units = {"state_units": ["rad"] * 2 + ["rad/s"] * 2, "control_units": ["N m"] * 2}
    return System(rates, ["q1", "q2", "v1", "v2"], ["u1", "u2"], parameters=parameters, **units)
