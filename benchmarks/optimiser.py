"""Experts that share neither solver nor grid with the product, and recordings of them.

A motion is a quadratic B-spline from rest to rest. Its cost is a midpoint sum through the inverse dynamics,
and damped Newton steps on the spline's coefficients minimise it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.interpolate import BSpline

from ioc_imitation import Demonstration, Robot

PIECES = 130


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Minimises a mixture of blocks, whose weights the seed draws within a factor of 2.5 of nominal ones."""

    robot: Robot
    blocks: Sequence[str]
    effort: str
    goal: np.ndarray
    duration: float
    seed: int
    effort_weight: float = 0.03

    @cached_property
    def _drawn(self) -> dict[str, np.ndarray]:
        count, rng = len(self.goal), np.random.default_rng([self.seed, 2])
        nominal = {"position": 8, "velocity": 1, "effort": self.effort_weight, "quartic": 25, "hand": 150}
        drawn = {
            kind: weight * 2.5 ** rng.uniform(-1, 1, 3 if kind == "hand" else count)
            for kind, weight in nominal.items()
        }
        mixing = np.eye(count) + rng.uniform(-0.6, 0.6, (count, count)) * np.tri(count, k=-1)
        root = (mixing if "coupled" in self.blocks else np.eye(count)) * np.sqrt(drawn["position"])
        drift = rng.uniform(-0.5, 0.5, count) * ("line" in self.blocks)
        return drawn | {"springs": root.T @ root * ("effort" not in self.blocks), "drift": drift}

    @property
    def weights(self) -> dict[str, float]:
        """The mean weights over time by the names of the product's terms, with 1 on the first effort."""
        drawn, joints = self._drawn, self.robot.joints
        springs = drawn["springs"] * (1.2 if "varying" in self.blocks else 1)
        effort = {"torque": "effort", "net-torque": "net_effort"}.get(self.effort, self.effort)
        squares = {"position": springs.diagonal(), "velocity": drawn["velocity"], effort: drawn["effort"]}
        weights = {
            f"{joint}.{kind}^2": own[n] for kind, own in squares.items() for n, joint in enumerate(joints)
        }
        for row, column in zip(*np.triu_indices(len(joints), 1), strict=True):
            weights[f"{joints[row]}.position * {joints[column]}.position"] = 2 * springs[row, column]
        if "hand" in self.blocks:
            weights |= {f"hand.{axis}^2": own for axis, own in zip("xyz", drawn["hand"], strict=True)}
        if "quartic" in self.blocks:
            weights |= {
                f"{joint}.position^4": own for joint, own in zip(joints, drawn["quartic"], strict=True)
            }
        return {name: float(weight / drawn["effort"][0]) for name, weight in weights.items() if weight}

    @cached_property
    def running(self) -> ca.Function:
        """The running cost plus push . effort, of (q, v, a), the phase and the push."""
        robot, count, drawn = self.robot, len(self.goal), self._drawn
        point, phase, push = ca.SX.sym("z", 3 * count), ca.SX.sym("s"), ca.SX.sym("push", count)
        q, v, a = ca.vertsplit(point, count)
        torque = robot.inverse_dynamics(q, v, a)
        efforts = {
            "torque": torque,
            "net-torque": torque - robot.inverse_dynamics(q, 0, 0),
            "acceleration": a,
        }
        cost = ca.bilin(ca.DM(drawn["springs"]), q - self.goal - ca.DM(drawn["drift"]) * (1 - phase))
        cost *= 0.2 + 3 * phase**2 if "varying" in self.blocks else 1
        cost += ca.dot(drawn["velocity"], v**2) + ca.dot(drawn["effort"], efforts[self.effort] ** 2)
        if "quartic" in self.blocks:
            cost += ca.dot(drawn["quartic"], (q - self.goal) ** 4)
        if "hand" in self.blocks:
            hand = ca.Function("hand", [q], [robot.frame_placement(q, robot.hand)[1]])
            cost += ca.dot(drawn["hand"], (hand(q) - hand(self.goal)) ** 2)
        cost += ca.dot(push, efforts[self.effort])
        return ca.Function("running", [point, phase, push], [cost])

    @cached_property
    def _stage(self) -> ca.Function:
        """The same with its gradient and Hessian in (q, v, a), on every piece."""
        point, phase, push = self.running.sx_in()
        hessian, gradient = ca.hessian(cost := self.running(point, phase, push), point)
        outputs = [cost, ca.densify(gradient), ca.densify(hessian)]
        return ca.Function("stage", [point, phase, push], outputs, {"cse": True}).map(PIECES)

    @cached_property
    def _knots(self) -> np.ndarray:
        return self.duration * np.pad(np.linspace(0, 1, PIECES + 1), 2, "edge")

    def motion(
        self, start: np.ndarray, push: np.ndarray | None = None, near: BSpline | None = None
    ) -> BSpline:
        """Return the optimum from a start to the goal; `push` is d(t) in J + integral of d . effort."""
        count, phases = len(start), (np.arange(PIECES) + 0.5) / PIECES
        unit = BSpline(self._knots, np.eye(PIECES + 2), 2)
        design = np.stack([unit(self.duration * phases, order) for order in range(3)], 1)
        design = scipy.sparse.kron(design.reshape(3 * PIECES, -1), np.eye(count), "csc")
        free, share = slice(2 * count, -2 * count), np.pad(np.linspace(0, 1, PIECES), 1, "edge")[:, None]
        x = (near.c if near else start + (self.goal - start) * share**2 * (3 - 2 * share)).ravel()

        def evaluate(x: np.ndarray) -> list[np.ndarray]:
            points = (design @ x).reshape(PIECES, -1).T
            return [each.full() for each in self._stage(points, phases, 0 if push is None else push.T)]

        (values, gradients, hessians), damping = evaluate(x), 0.0
        for _ in range(2000):  # friction on seven joints takes hundreds
            blocks = scipy.sparse.block_diag(np.split(hessians, PIECES, 1), "csc")
            hessian = (design.T @ blocks @ design)[free, free]
            bands = np.array([np.pad(hessian.diagonal(-k), (0, k)) for k in range(3 * count)])
            bands[0] += damping
            try:
                step = scipy.linalg.solveh_banded(bands, -(design.T @ gradients.T.ravel())[free], lower=True)
            except np.linalg.LinAlgError:
                damping = max(4 * damping, 1.0)
                continue
            if np.abs(step).max() < 1e-6 and damping < 1:
                return BSpline(self._knots, x.reshape(-1, count), 2)
            trial = evaluate(moved := x + np.pad(step, 2 * count))
            if trial[0].sum() <= values.sum() + 1e-9:
                x, (values, gradients, hessians), damping = moved, trial, damping / 4 * (damping > 0.5)
            else:
                damping = max(4 * damping, 1.0)
        raise RuntimeError("the expert's solver did not converge")

    def off_its_optimum(self, best: BSpline, rng: np.random.Generator, distance: float = 0.015) -> BSpline:
        """Return the optimum under a smooth push that moves it by about this much, RMS."""
        phases, start = (np.arange(PIECES) + 0.5) / PIECES, best.c[0]
        push = 0.003 * np.cos(np.pi * np.outer(phases, range(6))) @ rng.standard_normal((6, len(start)))
        moved = np.sqrt(np.mean((self.motion(start, push, best).c - best.c) ** 2))
        return self.motion(start, push * distance / moved, best)

    def record(
        self,
        motion: BSpline,
        rng: np.random.Generator,
        *,
        noise: float = 0.0,
        idle: bool = False,
        torques: bool = False,
        rate: float = 100.0,
    ) -> Demonstration:
        """Sample a motion. Torques are the means until the next sample, with 100 times the noise in N m."""
        before, after = rng.uniform(0.3, 1.2, 2) * idle
        time = np.arange(round((before + self.duration + after) * rate) + 1) / rate

        def at(clock: np.ndarray, order: int = 0) -> np.ndarray:
            return motion(np.clip(clock - before, 0, self.duration), order)

        positions, efforts = at(time), None
        if torques:
            middles = time + 0.5 / rate
            efforts = self.robot.efforts(
                at(middles), at(middles, 1), (at(time + 1 / rate, 1) - at(time, 1)) * rate
            )
            efforts += 100 * noise * rng.standard_normal(efforts.shape)
        return Demonstration(time, positions + noise * rng.standard_normal(positions.shape), None, efforts)
