"""A quick fit of a family on a robot whose joints are all driven, by the Ritz method.

Each motion is a polynomial q(s) = sum_k c_k phi_k(s). Torques and the hand's pose are functions of (q, v, a),
expanded about the smoothed demonstration. Every family is then a quadratic in c, so an optimum is one linear
solve, and every effort is fitted on the same footing. Of the robot's limits only those of speed count.

The expansion is of second order in q. To first order, the squares of a unit vector's entries, whose sum is
constant, would make a spring towards the demonstration itself.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple, cast

import casadi as ca
import numpy as np
import scipy.linalg
from numpy.polynomial import legendre

from ..costs import Features
from ..costs.families import Family, Scales
from ..demonstrations.rest import SLOW
from ..demonstrations.smoothing import smooth
from ..demonstrations.task import Task
from ..systems import Robot
from ..systems.batched import Batched
from ..systems.scaling import spreads
from .descent import NOISE_MARGIN, SMOOTH_SAMPLES, Descended, Descent, Model
from .prior import Prior
from .ritz_contacts import Adjust, RitzContacts
from .roles import Roles

SIZE = 20
"""The coefficients of a joint's motion."""

NUDGE = 1e-5
"""The step of finite differences."""


@cache
def _basis() -> np.ndarray:
    """Return Legendre series as columns: four for q and dq/ds at the ends, then ones that vanish there."""
    size, unit = SIZE, np.eye(SIZE)
    ends = [
        legendre.legval(end, legendre.legder(unit[:4, :4], order, 2)) for order in (0, 1) for end in (-1, 1)
    ]
    bubbles = legendre.legint(unit[: size - 2, 2 : size - 2], 2, lbnd=-1, scl=0.5)
    return np.hstack(
        [np.pad(np.linalg.inv(ends), ((0, size - 4), (0, 0))), bubbles * np.arange(2, size - 2) ** 2]
    )


def _design(phases: np.ndarray, order: int = 0) -> np.ndarray:
    series = legendre.legder(_basis(), order, 2)
    return legendre.legvander(2 * phases - 1, len(series) - 1) @ series


class Linearisation:
    """Demonstrations as polynomials, and a robot's signals along them at Gauss's nodes.

    Attributes:
        design: phi and its two derivatives in the phase at the T nodes, shape (T, 3, K).
        grams, moments, squares: a motion's mean square error is c' gram c - 2 c' moment + square.
        ends, precisions: the first four coefficients, shape (D, 4, n), and how well they are known.
    """

    def __init__(self, task: Task) -> None:
        """Take the task's first few demonstrations."""
        few = slice(task.few)
        demonstrations, curves = task.demonstrations[few], task.curves[few]
        self.robot = cast(Robot, task.system).driven_by("acceleration")
        self._demonstrations, self._scales = demonstrations, dict[str, tuple[float, float]]()
        self.counts = np.array([len(each.time) for each in demonstrations])
        self.durations = np.array([each.duration for each in demonstrations])
        nodes, spans = legendre.leggauss(SIZE + 4)
        self.phases, self.spans = (nodes + 1) / 2, spans / 2
        self.design = np.stack([_design(self.phases, order) for order in range(3)], 1)
        self.products = np.einsum("trk,tsl->trskl", self.design, self.design).reshape(-1, SIZE**2)
        self.noise = np.array([np.mean(each.noise**2) for each in curves])

        def along(phases: np.ndarray) -> np.ndarray:
            """Return q and its derivatives in the phase, shape (D, phases, 3, n)."""
            pairs = zip(curves, self.durations, strict=True)
            return np.array(
                [[own.curve(t * phases, r) * t**r for r in range(3)] for own, t in pairs]
            ).swapaxes(1, 2)

        self.points, ends = along(self.phases), along(np.array([0.0, 1.0]))
        resting, doubts = (
            task.resting[few, :, None],
            (task.onset_doubts[few] / self.durations[:, None])[..., None],
        )
        self.ends = np.concatenate([ends[:, :, 0], np.where(resting, 0.0, ends[:, :, 1])], 1)
        # An end is open by the noise, and by what changes in its doubt of time or, under way, in a sample.
        noise, counts = self.noise[:, None, None] + 1e-10, self.counts[:, None, None]
        hidden = 4 * np.sqrt(noise) * np.abs(ends[:, :, 2]) * (doubts > 0)  # v^2 = 2 a q, within the noise
        hidden = np.minimum(hidden, (SLOW * np.abs(self.points[:, :, 1]).max((1, 2), keepdims=True)) ** 2)
        moving = (ends[:, :, 2] / counts) ** 2 + noise * counts**2 / 10
        speeds = np.where(resting, (ends[:, :, 2] * doubts) ** 2 + hidden + 1e-8, moving)
        inner = along(np.array([0.03, 0.97]))[:, :, 1] / 2
        self.precisions = 1 / np.concatenate([noise + (inner * doubts) ** 2, speeds], 1)
        designs = [_design((each.time - each.time[0]) / each.duration) for each in demonstrations]
        self.grams = np.array([each.T @ each / len(each) for each in designs])
        self.moments = np.array(
            [own.T @ each.positions / len(own) for own, each in zip(designs, demonstrations, strict=True)]
        )
        self.squares = np.array([np.mean(each.positions**2) for each in demonstrations])
        self._curves, self._given = curves, task.contacts[few]
        self._limit(task.system.upper[self.robot.position_count : self.robot.state_size])
        if task.contacts.goal:
            self.precisions[:, 1] = 1.0  # the cost chooses that end
        self._signals: dict[tuple[str, bool], tuple[np.ndarray, ...]] = {}

    def _limit(self, speeds: np.ndarray) -> None:
        contacts = self._given.with_speeds(speeds, self._curves, self.durations)
        self.touching = bool(contacts.touching)
        self.contacts = (
            RitzContacts(contacts, _design, self.durations, self.grams, self.moments) if contacts else None
        )

    def within(self, speeds: np.ndarray) -> "Linearisation":
        """Return the same under these limits of speed, in place of the robot's."""
        other = copy.copy(self)
        other._limit(speeds)
        return other

    def expand_near(self, motions: np.ndarray) -> None:
        """Expand about these optima plus what they leave of the samples, smoothed.

        That is far less noisy than the smoothed samples themselves, which had to follow every sharp turn.
        """
        for index, each in enumerate(self._demonstrations):
            phases = (each.time - each.time[0]) / each.duration
            rest = smooth(phases, each.positions - _design(phases) @ motions[index]).curve
            self.points[index] = self.design @ motions[index] + np.stack(
                [rest(self.phases, r) for r in range(3)], 1
            )
        self._signals.clear()

    def mean_squares(self, motions: np.ndarray) -> np.ndarray:
        """Return each demonstration's mean square error of position, for coefficients (D, K, n)."""
        inner = np.sum(motions * (self.grams @ motions - 2 * self.moments), 1).mean(1)
        return np.maximum(inner + self.squares, 1e-14)

    def signals(self, names: Sequence[str], paced: bool = False) -> list[np.ndarray]:
        """Return values (D, T, S), their derivatives in (q, q', q'') and their second derivatives in q."""
        paced &= bool(np.ptp(self.durations))
        durations = np.full(len(self.durations), self.durations[0]) if paced else self.durations
        keys = [(name, paced) for name in names]
        if fresh := {key: name for key, name in zip(keys, names, strict=True) if key not in self._signals}:
            function = Batched([self.robot.z], [ca.vertcat(*map(self.robot.signal, fresh.values()))])
            self._signals |= zip(fresh, zip(*self.expanded(function, durations), strict=True), strict=True)
        return [np.stack([self._signals[key][part] for key in keys], 2) for part in range(3)]

    def expanded(self, function: Batched, durations: np.ndarray) -> list[np.ndarray]:
        """Return the same of any function of (q, v, a), with its outputs first: (S, D, T), and so on."""
        count = self.points.shape[-1]
        unit, (rows, columns) = np.eye(3 * count), np.triu_indices(count)
        nudges = NUDGE * np.vstack([0 * unit[0], unit, unit[rows] + unit[columns]]).reshape(-1, 3, count)
        points = (self.points[:, :, None] + nudges) / np.vander(durations, 3, True)[:, None, None, :, None]
        values = np.moveaxis(function(points.reshape(*points.shape[:3], -1))[0], -1, 0)
        rises, both = np.split(values[..., 1:] - values[..., :1], [3 * count], -1)
        bends = np.zeros((*values.shape[:3], count, count))
        bends[..., rows, columns] = bends[..., columns, rows] = both - rises[..., rows] - rises[..., columns]
        return [values[..., 0], rises / NUDGE, bends / NUDGE**2]

    def scales(self, family: Family) -> Scales:
        """Return the centre and the spread of the states and of a family's signals, each as first found."""
        placed, _, efforts = family.signals(self.robot)
        names, count = (
            list(dict.fromkeys([*self.robot.state_names, *placed, *efforts])),
            self.points.shape[-1],
        )
        if any(name not in self._scales for name in names):
            values = self.signals(names)[0]
            centres = (self.spans @ values).mean(0) * np.isin(names, placed)
            centres[:count] = self.ends[:, 1].mean(0)
            even = np.searchsorted(np.cumsum(self.spans), np.linspace(0.01, 0.99, 50))
            pairs = zip(centres.tolist(), spreads(self.robot, names, values[:, even]).tolist(), strict=True)
            self._scales = dict(zip(names, pairs, strict=True)) | self._scales
        return self._scales

    def fit(
        self,
        family: Family,
        features: Features,
        scales: Scales,
        guess: np.ndarray,
        rival: float,
        near: np.ndarray | None,
    ) -> Descended["Optimum"] | None:
        """Descend from a guess; more briefly, the further the error stays above a `rival` one.

        `near` is another family's optimum. Quartic terms bend too much to be expanded about the samples.
        """
        ritz = Ritz(self, family, features, scales, near)
        if near is None and self.contacts and self.contacts.goal:  # from afar, a free end leads astray
            ritz.contacts = self.contacts.with_held_end()
            held, ritz.contacts = ritz.descend(guess, rival), self.contacts
            guess = held.weights if held else guess
        return ritz.descend(guess, rival)


class Optimum(NamedTuple):
    """Coefficients (D, K, n), and the cost's Hessian: its free part's factors, and the ends' columns."""

    motions: np.ndarray
    roots: list[tuple[np.ndarray, bool]]
    on_ends: np.ndarray
    adjust: Adjust | None = None


def _response(roots: list[tuple[np.ndarray, bool]], pushes: np.ndarray) -> np.ndarray:
    """Return how the optima move between held ends when columns (D, K n, R) are added to the gradient."""
    result, free = np.zeros(pushes.shape), slice(-len(roots[0][0]), None)
    for own, root, columns in zip(result, roots, pushes, strict=True):
        own[free] = -scipy.linalg.cho_solve(root, columns[free], check_finite=False) if columns.size else 0
    return result


class Ritz(Descent[Optimum]):
    def __init__(
        self,
        along: Linearisation,
        family: Family,
        features: Features,
        scales: Scales,
        motions: np.ndarray | None,
    ) -> None:
        self._along, self._features, self.prior = along, features, Prior(Roles.of(features))
        self.contacts = along.contacts
        self.coordinates, count = along.ends[:, 0].size, along.ends.shape[2]
        self.names = names = list(
            dict.fromkeys(
                [*along.robot.state_names[:count], *(n for f in features.members for n in f.factors)]
            )
        )
        values, slopes, bends = along.signals(names, family.paced)
        centres, widths = np.array([scales[name] for name in names]).T
        values, slopes = (values - centres) / widths, slopes / widths[:, None]
        # To second order about n0, n^4 / 12 is the square of n0 (n - 2 n0 / 3), halved.
        own = values[..., : count * family.quartic]
        near = (
            own
            if motions is None or not family.quartic
            else (along.design[:, 0] @ motions - centres[:count]) / widths[:count]
        )
        if family.reference == "own-goal":
            values = (
                values
                - np.pad(along.ends[:, 1:2] - centres[:count], ((0, 0), (0, 0), (0, len(names) - count)))
                / widths
            )
        one = np.ones((*values.shape[:2], 1))
        values = np.concatenate([values, near * (own - 2 * near / 3), one], 2)
        self._slopes = np.concatenate(
            [slopes, near[..., None] * slopes[:, :, : near.shape[2]], 0 * slopes[:, :, :1]], 2
        )
        self._values, self._bends = (
            values,
            np.pad(bends / widths[:, None, None], ((0, 0), (0, 0), (0, near.shape[2] + 1), (0, 0), (0, 0))),
        )
        self._offsets = values - np.matvec(self._slopes, along.points.reshape(*values.shape[:2], -1))
        quartics = iter(range(len(names), len(names) + count))
        pairs = [
            [*map(names.index, each.factors), -1][:2] if each.factors else [next(quartics)] * 2
            for each in features.members
        ]
        self._first, self._second = np.array(pairs)[features.owners].T
        self._of_joints = np.isin(
            self._first, [n for n, name in enumerate(names) if name in along.robot.state_names]
        )
        # l = sum_p w_p share_p n_first n_second, integrated over the phase
        self._shares = features.basis_values(along.phases) * along.spans[:, None]
        self._shares /= 1 + (self._first == self._second)

    def descend(self, guess: np.ndarray, rival: float) -> Descended[Optimum] | None:
        self._rival, roles = rival, self.prior.roles
        # Torques and the hand may bend the cost downwards; stiffer joints make it convex.
        for _ in range(8):
            theta = self.prior.theta(guess)
            if first := self._optimum(self.prior.weights(theta)[0], self._along.ends):
                return self._descend(theta, theta, first, 30, 0.01)
            guess = np.where(self._of_joints & roles.positive, 4 * guess, guess)
        return None

    def _lacking(self, solution: Optimum) -> float:
        return 1 - self._rival**2 / self._along.mean_squares(solution.motions).mean()

    def _optimum(self, weights: np.ndarray, ends: np.ndarray) -> Optimum | None:
        along, (motions, nodes, signals, _), count = self._along, self._slopes.shape, ends.shape[2]
        matrix = np.zeros((signals, signals, nodes))
        np.add.at(matrix, (self._first, self._second), (self._shares * weights).T)
        matrix = (matrix + matrix.swapaxes(0, 1)).T
        weighted, forces = self._slopes.mT @ matrix, np.matvec(matrix, self._values)
        blocks, slopes = weighted @ self._slopes, weighted @ self._offsets[..., None]
        curvature = np.vecmat(forces, self._bends.reshape(*forces.shape, -1)).reshape(
            motions, nodes, count, count
        )
        blocks[..., :count, :count] += curvature
        slopes[..., :count, :] -= curvature @ along.points[:, :, 0, :, None]
        blocks = blocks.reshape(motions, nodes, 3, count, 3, count).transpose(0, 3, 5, 1, 2, 4)
        hessian = (blocks.reshape(motions * count**2, -1) @ along.products).reshape(
            motions, count, count, SIZE, -1
        )
        hessian = hessian.transpose(0, 3, 1, 4, 2).reshape(motions, count * SIZE, -1)
        gradient, held = self._pulled_back(slopes), 4 * count
        on_ends, adjust = hessian[..., :held], None
        try:
            roots = [scipy.linalg.cho_factor(each, check_finite=False) for each in hessian[:, held:, held:]]
            found = _response(roots, gradient + on_ends @ ends.reshape(motions, -1, 1)).reshape(
                motions, -1, count
            )
            found[:, :4] = ends
            if self.contacts:
                found, adjust = self.contacts.optimum(found, gradient, on_ends, partial(_response, roots))
        except np.linalg.LinAlgError:
            return None
        return Optimum(found, roots, on_ends, adjust)

    def _pulled_back(self, columns: np.ndarray) -> np.ndarray:
        """Turn derivatives in (q, q', q'') at the nodes, (D, T, 3 n, R), into ones in c, (D, K n, R)."""
        design = self._along.design.reshape(-1, SIZE)
        return (design.T @ columns.reshape(len(columns), len(design), -1)).reshape(
            len(columns), -1, columns.shape[-1]
        )

    def _solved(self, weights: np.ndarray, near: Optimum, response: np.ndarray) -> Optimum | None:
        return self._optimum(weights, (near.motions + response)[:, :4])

    def _gradients(self, points: np.ndarray) -> np.ndarray:
        """Return each weight's share of the cost's gradient in (q, q', q''), shape (D, T, 3 n, P)."""
        along, count, size = self._along, points.shape[-1] // 3, self._features.size
        values, rates = self._offsets + np.matvec(self._slopes, points), self._slopes.mT
        turns = np.matvec(self._bends, (points[..., :count] - along.points[:, :, 0])[:, :, None]).mT
        gradients = np.zeros((*rates.shape[:3], size))
        for one, other in ((self._first, self._second), (self._second, self._first)):
            gradients += rates[..., one] * (values[..., other] * self._shares)[:, :, None]
            gradients[:, :, :count] += turns[..., one] * (self._values[..., other] * self._shares)[:, :, None]
        return gradients

    def _linearised(self, solution: Optimum, slopes: np.ndarray) -> tuple[Model, Callable[[Optimum], float]]:
        along, (motions, roots, on_ends, adjust), size = self._along, solution, len(slopes)
        (number, _, count), held = motions.shape, motions[0, :4].size
        points = (along.design @ motions[:, None]).reshape(*self._slopes.shape[:2], -1)
        pushes = np.concatenate([self._pulled_back(self._gradients(points)), on_ends], 2)
        tangents = _response(roots, pushes)
        tangents[:, :held, size:] = np.eye(held)
        tangents = adjust(tangents, pushes) if adjust else tangents
        # White noise averages out over the samples, and a smooth error hardly.
        error = along.mean_squares(motions).mean()
        white = min(NOISE_MARGIN * along.noise.mean(), error)
        trust = 1 / (white / along.counts + (error - white + 1e-12) / SMOOTH_SAMPLES)[:, None, None]
        mixed = (trust * along.grams @ tangents.reshape(number, SIZE, -1)).reshape(tangents.shape)
        hessians = tangents.mT @ mixed
        slope = np.vecmat((trust * (along.grams @ motions - along.moments)).reshape(number, -1), tangents)
        np.einsum("dii->di", hessians)[:, size:] += along.precisions.reshape(number, -1)
        slope[:, size:] += (along.precisions * (motions[:, :4] - along.ends)).reshape(number, -1)

        def misfit(at: Optimum) -> float:
            ends = np.sum(along.precisions * (at.motions[:, :4] - along.ends) ** 2)
            return float(count * trust.ravel() @ along.mean_squares(at.motions) + ends) / 2

        return Model(tangents.reshape(*motions.shape, -1), hessians, slope, slopes), misfit
