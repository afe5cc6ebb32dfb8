"""A robot's parameters from recorded torques, whatever cost the motions minimise.

Both sides of tau = tau(URDF) + Y pi(theta) are averaged under cubic B-splines phi. Since the integral of
phi a is that of phi'' q, accelerations then carry the positions' noise in a known way, and the averages are
whitened for it, for the torques' own noise, for what is sharper than the samples, and for friction at rest,
which may be anything up to its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ...demonstrations.discretisation import obey_euler
from ...demonstrations.smoothing import smooth, white_noise
from ...motions import Demonstration
from ...systems import Robot
from ...systems.robot import FRICTION_SPEED
from ..criterion import Score, contenders, search
from ..trials import CLEARLY, FEWEST_FOLDS
from .findings import Finding
from .parameters import Blocks, Parameters, half_widths, typical

FEWEST_SAMPLES, MOST_SAMPLES, MOST_RECORDINGS = 24, 600, 8
"""Longer recordings are averaged down, and only the first are used."""

WINDOWS, LONGEST_WINDOW = 16, 0.15
"""A recording has so many averages, or more so that they lie at most these seconds apart."""

NEAR_ENOUGH = 0.003
"""A misfit below this share of a joint's torque is put down to the sampling, not to the body."""

UNEXPLAINED = 0.25
"""Torques of which the best body leaves this share are no evidence: something else pushed the arm."""

BLOCKS = frozenset({"payload", "centre", "offset", *Parameters.KINDS})
"""An offset is the sensors', and no part of the body."""


@dataclass(frozen=True, eq=False)
class _Recording:
    """Smoothed states and recorded torques between the samples, where a held torque acts."""

    time: np.ndarray
    points: np.ndarray
    torques: np.ndarray
    position_noise: np.ndarray
    torque_noise: np.ndarray

    @classmethod
    def of(cls, robot: Robot, shown: Demonstration) -> "_Recording":
        assert shown.controls is not None
        fitted, block = smooth(shown.time, shown.positions), -(-len(shown.time) // MOST_SAMPLES)
        edges, torques = shown.time[::block], shown.controls @ robot.selection.T
        impulses = np.cumsum(np.vstack([0 * torques[0], np.diff(shown.time)[:, None] * torques[:-1]]), 0)
        middles, means = (
            (edges[1:] + edges[:-1]) / 2,
            np.diff(impulses[::block], axis=0) / np.diff(edges)[:, None],
        )
        points = np.array([fitted.curve(middles, order) for order in range(3)])
        return cls(edges, points, means, fitted.noise / block**0.5, white_noise(torques) / block**0.5)

    @property
    def unresolved(self) -> np.ndarray:
        """How far each torque is from a smooth curve, beyond noise. There the samples miss some motion."""
        kinks = np.abs(np.diff(self.torques, 3, axis=0)) - 3 * np.sqrt(20) * self.torque_noise
        return np.pad(np.maximum(kinks, 0), ((1, 2), (0, 0)), "edge")

    def averages(self, order: int = 0) -> np.ndarray:
        """Return phi or a derivative, times the samples' spans, shape (K, T). All vanish at the ends."""
        from scipy.interpolate import BSpline

        time, spans = self.time, np.diff(self.time)
        count = min(max(WINDOWS, round((time[-1] - time[0]) / LONGEST_WINDOW)), len(spans) // 3)
        knots = np.pad(np.linspace(time[0], time[-1], count + 1), 3, "edge")
        values = BSpline(knots, np.eye(count + 3)[:, 2:-2], 3)(time[:-1] + spans / 2, order).T
        whole = ~(values[:, spans > 10 * np.median(spans)] != 0).any(1)  # nothing is known of a gap
        return (values * spans)[whole] * count / (time[-1] - time[0])


@dataclass(frozen=True, eq=False)
class _Fit:
    theta: np.ndarray
    widths: np.ndarray
    score: Score
    torque_error: float


class Regression:
    """Whitened equations, in folds. The unknowns are theta, each joint's offset, and the torques' delay."""

    def __init__(self, robot: Robot, demonstrations: Sequence[Demonstration]) -> None:
        self._recordings = recordings = [_Recording.of(robot, each) for each in demonstrations]
        speeds, accelerations = typical(np.hstack([each.points[1:] for each in recordings]))
        sizes = typical(np.vstack([each.torques for each in recordings]))
        self.parameters, self._sizes = Parameters(robot, sizes, speeds, accelerations), sizes
        self._masses = [
            np.abs(robot.mass_and_bias(each.points[0].mean(0), 0)[0].full()) for each in recordings
        ]
        self._equations = [self._averaged(each) for each in recordings]
        count = len(robot.joints)
        self._blocks = np.r_[self.parameters.blocks, ["offset"] * count, ["delay"]]
        self._doubts = np.r_[
            self.parameters.doubts, sizes / 10, np.median(np.diff(recordings[0].time)) + 0.005
        ]
        self._bounds = np.hstack([self.parameters.bounds, np.outer([-1, 1], np.full(count + 1, np.inf))])
        self._fits: dict[Blocks, _Fit] = {}
        self.weigh(np.zeros(len(self._blocks)))

    def _averaged(self, own: _Recording) -> np.ndarray:
        """Return the columns of Y, the offsets, the delay and the URDF's misfit; shape (n, K, ...)."""
        robot, averages = self.parameters.robot, own.averages()
        offsets = np.broadcast_to(np.eye(len(robot.joints)), (len(own.torques), *[len(robot.joints)] * 2))
        columns = np.tensordot(
            averages, np.concatenate([self.parameters.regressor(*own.points), offsets], -1), 1
        )
        misfit = averages @ (own.torques - robot.efforts(*own.points))
        return np.dstack([columns, own.averages(1) @ own.torques, misfit]).swapaxes(0, 1)

    def weigh(self, theta: np.ndarray) -> None:
        """Whiten for the body `theta`, which says how noise in the motion shows in the torques."""
        values = self.parameters.nominal + theta[: len(self.parameters.nominal)]
        friction, rotors = (values[self.parameters.blocks == kind] for kind in ("friction", "rotor_inertia"))
        floors, whitened = NEAR_ENOUGH * self._sizes, []
        for own, mass, equations in zip(self._recordings, self._masses, self._equations, strict=True):
            plain, bent = own.averages(), own.averages(2)
            shaken = (mass + np.diag(rotors)) ** 2 @ own.position_noise**2
            stuck = plain @ np.exp(-((own.points[1] / FRICTION_SPEED / 2) ** 2)) * friction / 2
            covariances = np.multiply.outer(own.torque_noise**2, plain @ plain.T)
            covariances += np.multiply.outer(shaken, bent @ bent.T)
            np.einsum("jkk->jk", covariances)[:] += (floors**2 + stuck**2 + (plain @ own.unresolved) ** 2).T
            whitened.append(np.linalg.solve(np.linalg.cholesky(covariances), equations))
        self._folds, self._plain = self._folded(whitened), self._folded(self._equations)
        self._fits.clear()

    @property
    def folds(self) -> int:
        return len(self._folds)

    @property
    def lacks_gravity(self) -> bool:
        """Whether the torques are nearer to those beyond holding the weight, which some robots log."""
        points, torques = (
            np.hstack([each.points for each in self._recordings]),
            np.vstack([each.torques for each in self._recordings]),
        )
        robot = self.parameters.robot
        misfit = torques - robot.efforts(*points)
        return bool(
            np.sum((misfit + robot.efforts(points[0], *0 * points[1:])) ** 2) < 0.99 * np.sum(misfit**2)
        )

    def _folded(self, equations: list[np.ndarray]) -> list[np.ndarray]:
        """Each recording is a fold; of one or two, each third of its time."""
        parts = 1 if len(equations) >= FEWEST_FOLDS else FEWEST_FOLDS
        return [
            np.concatenate(part) for each in equations for part in np.array_split(each, parts, 1) if part.size
        ]

    def _columns(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what turns the equations into the misfit, and its derivative in the unknowns."""
        size = len(self.parameters.nominal)
        values, slopes = self.parameters.linear(theta[:size])
        return np.r_[values, theta[size:], -1], scipy.linalg.block_diag(
            slopes, np.eye(len(theta) - size + 1)[:, :-1]
        )

    def fit(self, blocks: Blocks) -> _Fit:
        if blocks not in self._fits:
            self._fits[blocks] = self._fit(
                np.isin(self._blocks, [*blocks, "delay"]), 3 + 3 * ("centre" in blocks)
            )
        return self._fits[blocks]

    def _fit(self, free: np.ndarray, iterations: int) -> _Fit:
        from scipy.optimize import lsq_linear

        rows, doubts, theta, noise = np.vstack(self._folds), self._doubts[free], np.zeros(len(free)), 1.0
        for _ in range(iterations):
            values, slopes = self._columns(theta)
            design = rows @ slopes[:, free] * doubts / noise
            root = scipy.linalg.cholesky(design.T @ design + np.eye(len(doubts)))
            target = design.T @ (design @ (theta[free] / doubts) - rows @ values / noise)
            target = scipy.linalg.solve_triangular(root, target, trans="T")
            found = lsq_linear(root, target, self._bounds[:, free] / doubts, "bvls")
            theta[free] = np.clip(found.x * doubts, *self._bounds[:, free])
            noise = max(1.0, np.sqrt(np.mean((rows @ self._columns(theta)[0]) ** 2)))
        # A fold is held out by one Newton step, in the unknowns that are not on a bound.
        values, slopes = self._columns(theta)
        inner, total = found.active_mask == 0, root.T @ root
        slopes, folds, errors, plain = (slopes[:, free] * doubts)[:, inner], [], [], []
        for fold, unweighted in zip(self._folds, self._plain, strict=True):
            own = fold @ slopes / noise
            rest = total[np.ix_(inner, inner)] - own.T @ own + 1e-9 * np.diag(total.diagonal()[inner])
            folds.append(np.linalg.solve(rest, own.T @ fold @ values / noise))
            errors.append(np.mean((fold @ (values + slopes @ folds[-1])) ** 2))
            plain.append(np.mean((unweighted @ (values + slopes @ folds[-1])) ** 2))
        moves, widths = np.zeros((len(folds), len(doubts))), np.zeros(len(free))
        moves[:, inner] = folds
        widths[free] = doubts * half_widths(np.linalg.inv(total).diagonal(), moves)
        # Whitened noise is 1, and no body can be told to do better.
        return _Fit(
            theta, widths, Score(np.sqrt(np.maximum(errors, 0) + 1), free.sum()), float(np.mean(plain) ** 0.5)
        )

    def choose(self) -> Blocks:
        """Return the fewest blocks that predict as well as any.

        Friction comes with a gear's damping and rotor. It can stand in for much of their torque, and they
        then seem idle, but the optimal motions differ.
        """

        def neighbours(blocks: Blocks) -> list[Blocks]:
            return self.parameters.neighbours(blocks, BLOCKS)

        starts = [frozenset(), *neighbours(frozenset()), BLOCKS]
        fewest = contenders(search(starts, neighbours, lambda each: self.fit(each).score))[0]
        return fewest | {"damping", "rotor_inertia"} if "friction" in fewest else fewest


def from_torques(robot: Robot, demonstrations: Sequence[Demonstration]) -> Finding:
    """Return the body that predicts held-out torques clearly better than this one, or else this one."""
    usable = [
        each
        for each in demonstrations
        if each.controls is not None
        and len(each.time) >= FEWEST_SAMPLES
        and np.diff(each.time).max() < each.duration / 4
    ]
    # Euler's steps would pass for another body.
    if not usable or robot.drive != "effort" or obey_euler(robot, usable):
        return Finding(robot)
    regression, none = Regression(robot, usable[:MOST_RECORDINGS]), frozenset[str]()
    if (
        regression.folds < FEWEST_FOLDS
        or regression.lacks_gravity
        or regression.fit(none).score.loss < np.log(CLEARLY)
    ):
        return Finding(robot)
    regression.weigh(regression.fit(BLOCKS).theta)
    blocks, size = regression.choose(), len(regression.parameters.names)
    own, best = regression.fit(blocks & {"offset"}), regression.fit(blocks)
    better = best.score.loss + np.log(CLEARLY) < own.score.loss and not own.score.is_level_with(best.score)
    if not better or best.torque_error > UNEXPLAINED * np.sqrt(np.mean(regression.parameters.torques**2)):
        return Finding(robot)
    note = (
        f"With these changes to the body, held-out torques are {best.torque_error:.2g} RMS off, "
        f"and by the URDF {regression.fit(none).torque_error:.2g}. --fixed-body believes the URDF."
    )
    found = regression.parameters.finding(blocks, best.theta[:size], best.widths[:size], "torques")
    return replace(found, notes=(note,))
