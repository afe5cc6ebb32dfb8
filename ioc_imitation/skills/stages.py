"""A stage: how the hand goes from one place to the next, wherever they are.

With a_0, a_1 the positions at its ends and w(s) the progress from one to the other, the hand belongs at

    p(s) = (1 - w) a_0 + w a_1 + F_0 m_0(s) + F_1 m_1(s) + F_c m_c(s),      R(s) = O(w) M(s).

m_0 and m_1 are the way out and the way in, in the frames F of their places; near a place w stands still, so
the hand moves rigidly with it. m_c is the rest, such as the lift, in the frame of the chord. O blends how
the two places are turned. The curves are linear in the demonstrations, so holding one out costs nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..demonstrations.alignment import path_distance
from ..learning.criterion import Score, contenders, search
from . import frames
from .passages import Passages

RIGID = 0.06
"""Metres around a place within which the hand moves rigidly with it."""

VARIED = 0.04
"""The RMS scatter of a place, in metres, above which demonstrations can tell how the hand follows it."""

NEGLIGIBLE = 0.005
"""Metres of error that are no reason to prefer one hypothesis."""

MOST_HELD_OUT = 12
"""So many demonstrations are enough to judge a hypothesis by."""

UNLIKE = 3.0
"""A demonstration that is so many times harder to predict than usual is left out of a stage."""

POSITION_SLACK, ORIENTATION_SLACK = (0.002, 0.005, 0.03), (0.02, 0.05, 0.2)
"""In m and rad: beside a place, and the least and the most elsewhere. A cost's weight is 1 / slack^2."""

_PROGRESS, _OFFSETS, _TURNING, _JOINTS = 0, slice(1, 10), slice(10, 19), slice(19, None)


@dataclass(frozen=True)
class Blocks:
    """A hypothesis on how a stage follows its ends.

    Attributes:
        rigid: whether the hand moves rigidly with a place when it is near.
        turn: what turns the way in and out: the hand's "pose" there, its "yaw", the place's bearing from
            the robot's "base", or "nothing".
        chord: whether the middle turns with the line between the ends.
        arc: whether the hand swings round the robot's base instead of following that line.
        ridge: of a regression of the curves on where the ends are; 0 for no regression.
    """

    rigid: bool = True
    turn: str = "pose"
    chord: bool = True
    arc: bool = False
    ridge: float = 0.0

    def neighbours(self) -> Iterator["Blocks"]:
        yield from (replace(self, turn=turn) for turn in ("pose", "yaw", "base", "nothing"))
        yield from (replace(self, ridge=ridge) for ridge in (0.0, 0.1, 0.5))
        yield from (replace(self, rigid=not self.rigid), replace(self, chord=not self.chord))
        yield replace(self, arc=not self.arc)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The frames of a stage.

    Attributes:
        placed: whether each end is a place; the start and the parking pose are none.
        ends: their typical poses, shape (2, 4, 4).
        span: the typical horizontal distance between them.
        base: a point on the axis about which the arm swings.
    """

    blocks: Blocks
    placed: tuple[bool, bool]
    ends: np.ndarray
    span: float
    base: np.ndarray

    def curves(self, hand: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """Return w, m_0, m_1, m_c, M and the joints' own offset from a blend of their ends, as columns."""
        ends, points = hand[[0, -1]], hand[:, :3, 3]
        progress, shares = self.progress(points)
        offsets = shares[..., None] * np.vecmat(
            (points - self._line(ends, progress))[:, None], self._frames(ends)
        )
        turning = self._turning(ends, progress).mT @ hand[:, :3, :3]
        posture = joints - blend(joints[[0, -1]], progress)
        return np.column_stack([progress, offsets.reshape(-1, 9), turning.reshape(-1, 9), posture])

    def poses(self, curves: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the hand's poses that some curves give between two ends."""
        progress, offsets = curves[:, _PROGRESS].clip(0, 1), curves[:, _OFFSETS].reshape(-1, 3, 3).copy()
        if self.span > RIGID:  # a shorter move swerves less
            offsets[:, 2, :2] *= min(1.0, _span(ends) / self.span)
        points = self._line(ends, progress) + np.matvec(self._frames(ends), offsets).sum(1)
        turning = frames.nearest_rotation(curves[:, _TURNING].reshape(-1, 3, 3))
        return frames.pose(points, self._turning(ends, progress) @ turning)

    def progress(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return w, and the shares of the way out, the way in and the middle, shape (S, 3).

        Progress is horizontal, so that a lift stays vertical however far it goes.
        """
        chord = (points[-1] - points[0])[:2]
        span = max(float(np.linalg.norm(chord)), 1e-9)
        along = np.maximum.accumulate(np.clip((points - points[0])[:, :2] @ chord / span, 0, span))
        lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
        steps, near = np.diff(along) * min(1.0, span / 0.1) ** 4 + 0.02 * lengths, []
        for placed, way in zip(self.placed, (1, -1), strict=True):
            away = np.maximum.accumulate(np.linalg.norm(points[::way] - points[::way][0], axis=1))
            radii = away / max(min(RIGID, 0.4 * away[-1]), 1e-9) if placed and self.blocks.rigid else away + 3
            steps = steps * _smoothstep(2 * (radii[:-1] - 1))[::way]
            near.append(1 - _smoothstep((radii - 1) / 1.5)[::way])
        progress = np.append(0, np.cumsum(steps + 1e-9))
        progress /= progress[-1]
        out, into = near[0] * (1 - progress), near[1] * progress
        return progress, np.column_stack([out, into, 1 - out - into])

    def _line(self, ends: np.ndarray, progress: np.ndarray) -> np.ndarray:
        points = ends[:, :3, 3]
        if not self.blocks.arc:
            return blend(points, progress)
        own = points - self.base
        usual = np.unwrap(frames.bearing(self.ends[:, :3, 3] - self.base))  # so that it swings the way shown
        polar = [
            np.linalg.norm(own[:, :2], axis=1),
            usual + frames.wrapped(frames.bearing(own) - usual),
            own[:, 2],
        ]
        radius, bearing, height = blend(np.transpose(polar), progress).T
        return self.base + np.column_stack([radius * np.cos(bearing), radius * np.sin(bearing), height])

    def _frames(self, ends: np.ndarray) -> np.ndarray:
        """Return F_0, F_1 and F_c."""
        turned = ends[:, :3, :3] @ self.ends[:, :3, :3].mT
        bearings = [frames.bearing(each[:, :3, 3] - self.base) for each in (ends, self.ends)]
        yaws = {"yaw": frames.yaw(turned), "base": bearings[0] - bearings[1], "nothing": np.zeros(2)}
        own = turned if self.blocks.turn == "pose" else frames.about_vertical(yaws[self.blocks.turn])
        chord = frames.bearing(ends[1, :3, 3] - ends[0, :3, 3]) * self.blocks.chord
        return np.array([*own, frames.about_vertical(chord)])

    def _turning(self, ends: np.ndarray, progress: np.ndarray) -> np.ndarray:
        """Return O. Yaw is blended apart from tilt, so that turning a place spills nothing."""
        turned = ends[:, :3, :3] @ self.ends[:, :3, :3].mT
        swings = blend(np.array([frames.swing(each) for each in turned]), progress)
        return frames.about_vertical(blend(frames.yaw(turned)[:, None], progress)[:, 0]) @ frames.exp(swings)


@dataclass(frozen=True, eq=False)
class Stage:
    """The cost of one stage.

    Attributes:
        curves: those of `Geometry.curves`, and their slopes in the ends' positions; shape (1 or 7, S, ...).
        layouts: the lowest, the mean and the highest of those six coordinates.
        slack: how far the demonstrations stray at each phase, in m and rad; shape (S, 2).
        error: the path distance to a demonstration that was held out, in metres; None with only one.
    """

    name: str
    duration: float
    geometry: Geometry
    curves: np.ndarray
    layouts: np.ndarray
    slack: np.ndarray
    error: float | None

    def curves_for(self, ends: np.ndarray) -> np.ndarray:
        """The regression is not followed beyond the layouts that were shown."""
        low, mean, high = self.layouts
        return np.tensordot(
            np.append(1, ends[:, :3, 3].ravel().clip(low, high) - mean)[: len(self.curves)], self.curves, 1
        )

    def poses(self, ends: np.ndarray) -> np.ndarray:
        return self.geometry.poses(self.curves_for(ends), ends)

    def postures(self, ends: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """Return the demonstrated joints, shifted to those at the two ends."""
        curves = self.curves_for(ends)
        return blend(joints, curves[:, _PROGRESS].clip(0, 1)) + curves[:, _JOINTS]

    def swinging(self) -> "Stage":
        """Return the stage with the hand swinging round the robot's base."""
        return replace(self, geometry=replace(self.geometry, blocks=replace(self.geometry.blocks, arc=True)))

    def with_postures(self, postures: np.ndarray) -> "Stage":
        """Return the stage for an arm that makes it with these joints, shape (S, p)."""
        offsets = np.zeros((len(self.curves), *postures.shape))
        offsets[0] = postures - blend(postures[[0, -1]], self.curves[0, :, _PROGRESS])
        return replace(self, curves=np.concatenate([self.curves[..., : _JOINTS.start], offsets], -1))


def blend(ends: np.ndarray, progress: np.ndarray) -> np.ndarray:
    return ends[0] + progress[:, None] * (ends[1] - ends[0])


def _smoothstep(values: np.ndarray) -> np.ndarray:
    clipped = values.clip(0, 1)
    return clipped**2 * (3 - 2 * clipped)


def _span(ends: np.ndarray) -> float:
    return float(np.linalg.norm(ends[1, :2, 3] - ends[0, :2, 3]))


def is_straight(hand: np.ndarray) -> bool:
    """Tell whether most paths, of shape (D, S, 4, 4), keep within 3% of their length of a line."""
    points = hand[..., :3, 3] - hand[:, :1, :3, 3]
    areas = np.linalg.norm(np.cross(points, points[:, -1:]), axis=-1).max(1)
    return bool(np.median(areas - 0.03 * np.sum(points[:, -1] ** 2, 1)) < 0)


def prior(hand: np.ndarray, placed: tuple[bool, bool], base: np.ndarray) -> Geometry:
    """Return what is believed of a stage until varied demonstrations say otherwise, from poses (D, S, 4, 4).

    A straight move stays straight, unless it is a descent or a lift, whose direction is what matters.
    """
    ends = hand[:, [0, -1]]
    span, rise = float(np.median([*map(_span, ends)])), np.median(np.abs(np.diff(ends[..., 2, 3])))
    straight = is_straight(hand) and span > rise / 2
    typical = np.array([frames.typical(ends[:, side]) for side in (0, 1)])
    return Geometry(Blocks(rigid=not straight, chord=span > 0.1), placed, typical, span, base)


def shapes(hand: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return numbers, in metres, that are alike at like moments of a stage, whatever its layout."""
    geometry = prior(hand, (False, False), base)
    curves = np.array([geometry.curves(each, np.zeros((len(each), 0))) for each in hand])
    length = np.median(np.linalg.norm(hand[:, -1, :3, 3] - hand[:, 0, :3, 3], axis=1))
    return curves * np.r_[length, np.ones(9), np.full(9, frames.LEVER / np.sqrt(2))]


def _fitted(name: str, shown: Passages, geometry: Geometry, curves: np.ndarray, kept: np.ndarray) -> Stage:
    layouts = shown.hand[kept][:, [0, -1], :3, 3].reshape(-1, 6)
    centred, coefficients = layouts - layouts.mean(0), curves[kept].mean(0)[None]
    if geometry.blocks.ridge:
        gram = centred.T @ centred
        shares = np.linalg.solve(gram + (geometry.blocks.ridge * gram.trace() + 1e-9) * np.eye(6), centred.T)
        coefficients = np.concatenate([coefficients, np.tensordot(shares, curves[kept], 1)])
    ranges = np.array([layouts.min(0), layouts.mean(0), layouts.max(0)])
    return Stage(name, shown.duration, geometry, coefficients, ranges, np.zeros(0), None)


def fit_stage(
    name: str, shown: Passages, placed: tuple[bool, bool], base: np.ndarray
) -> tuple[Stage, np.ndarray, np.ndarray]:
    """Choose a stage's blocks by how well they predict demonstrations that are held out, and fit it.

    Return which demonstrations it kept too, and the mean square error of each one's joints when held out.
    """
    believed, count = prior(shown.hand, placed, base), len(shown.hand)
    kept, ends, everyone = np.ones(count, bool), shown.hand[:, [0, -1]], np.arange(count * (count > 1))

    def fits(blocks: Blocks, held: np.ndarray) -> list[Stage]:
        """Return the fit without each held-out demonstration, and last that to all that are kept."""
        geometry = replace(believed, blocks=blocks)
        curves = np.array([geometry.curves(*each) for each in zip(shown.hand, shown.joints, strict=True)])
        groups = [*(kept & (everyone != index) for index in held), kept]
        return [_fitted(name, shown, geometry, curves, group) for group in groups]

    def errors(blocks: Blocks, held: np.ndarray) -> np.ndarray:
        pairs = zip(fits(blocks, held), shown.hand[held], strict=False)
        return np.array(
            [path_distance(stage.poses(own[[0, -1]])[:, :3, 3], own[:, :3, 3]) for stage, own in pairs]
        )

    def score(blocks: Blocks) -> Score | None:
        if blocks.ridge and kept.sum() < 5:
            return None
        changes = sum(value != getattr(believed.blocks, key) for key, value in vars(blocks).items())
        held = everyone[kept][:: -(-kept.sum() // MOST_HELD_OUT)]
        return Score(np.hypot(errors(blocks, held), NEGLIGIBLE), changes + bool(blocks.ridge))

    blocks, sides = believed.blocks, [side for side in (0, 1) if placed[side] or not any(placed)]
    if count > 3:
        usual = errors(blocks, everyone)
        kept = usual < UNLIKE * np.hypot(np.median(usual), NEGLIGIBLE)
    if count > 2 and any(frames.scatter(ends[kept, side, :3, 3]) > VARIED for side in sides):
        blocks = contenders(search([blocks], Blocks.neighbours, score))[0]
    *others, stage = fits(blocks, everyone)
    missed, squares = np.zeros((0, shown.hand.shape[1], 2)), np.zeros(0)
    if others:
        poses = np.array([each.poses(own) for each, own in zip(others, ends, strict=True)])
        gaps = np.linalg.norm((poses - shown.hand)[..., :3, 3], axis=-1)
        missed = np.stack([gaps, frames.angle(poses, shown.hand)], -1)[kept]
        distances = map(path_distance, poses[kept, :, :3, 3], shown.hand[kept, :, :3, 3])
        stage = replace(stage, error=float(np.mean([*distances])))
    if others and shown.joints.size:
        trios = zip(others, ends, shown.joints, strict=True)
        squares = np.array([np.mean((each.postures(own, q[[0, -1]]) - q) ** 2) for each, own, q in trios])
    return replace(stage, slack=_slack(stage, missed)), kept, squares


def _slack(stage: Stage, missed: np.ndarray) -> np.ndarray:
    """Return the scatter at each phase, as if two more demonstrations had a middling one; tight at places."""
    beside, least, most = np.transpose([POSITION_SLACK, ORIENTATION_SLACK])
    scatter = np.sqrt(((missed**2).sum(0) + 2 * (most / 2) ** 2) / (len(missed) + 2)).clip(least, most)
    middle = stage.geometry.progress(stage.poses(stage.geometry.ends)[:, :3, 3])[1][:, 2:]
    return beside + middle * (scatter - beside)
