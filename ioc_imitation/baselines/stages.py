"""The Cartesian DMP, the TP-GMM, and Gaussians at each step multiplied across frames.

Each learns one stage of a skill from the hand's poses, cut and aligned as for the skill itself, and predicts
the hand's positions between two places. Its settings are those that best predict each demonstration from
the others; where they cannot tell, the first.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ..demonstrations.alignment import path_distance
from ..motions import resample
from ..skills import frames
from ..skills.kinematics import Hand, flat
from ..skills.mimic import SkillMimic
from .primitives import DMP, PHASES

Predictor = Callable[[np.ndarray], np.ndarray]
"""From the poses at the two ends, shape (2, 4, 4), to positions at even phases, shape (S, 3)."""

Fit = Callable[[np.ndarray], Predictor]
"""From the demonstrations' poses, shape (D, S, 4, 4)."""

MOST_HELD_OUT = 5

FLOORS = (0.01, 0.003, 0.03)
"""Metres, whose square is added to each variance."""


def tuned(candidates: Callable[[], Iterator[Fit]], hand: np.ndarray) -> Predictor:
    def error(fit: Fit) -> float:
        held = range(0, len(hand), -(-len(hand) // MOST_HELD_OUT))
        paths = [fit(np.delete(hand, index, 0))(hand[index, [0, -1]]) for index in held]
        return sum(
            path_distance(path, hand[index, :, :3, 3]) for path, index in zip(paths, held, strict=True)
        )

    return (min(candidates(), key=error) if len(hand) > 1 else next(candidates()))(hand)


def along(hand: Hand, mimic: SkillMimic, paths: Sequence[np.ndarray]) -> np.ndarray:
    """Return joints that take the hand along each stage's positions, timed and turned as in a mimic."""
    poses = hand.poses(mimic.positions)
    poses[:, :3, 3] = mimic.on_clock(paths)
    return hand.toward(flat(poses), mimic.positions, frames.LEVER, 0.02, 8)


def _dmp(hand: np.ndarray, gain: float, turned: bool) -> Predictor:
    """The mean forcing term, in the world's frame or in one that turns with the line between the ends."""

    def frame(ends: np.ndarray) -> np.ndarray:
        return frames.about_vertical(frames.bearing(ends[1, :3, 3] - ends[0, :3, 3]) * turned)

    phases, model = np.linspace(0, 1, hand.shape[1]), DMP.model(3, 30, gain, True)
    paths = [(each[:, :3, 3] - each[0, :3, 3]) @ frame(each[[0, -1]]) for each in hand]
    model.imitate(PHASES, resample(phases, np.mean(paths, 0), PHASES))  # the weights are linear in the path

    def predict(ends: np.ndarray) -> np.ndarray:
        model.configure(start_y=np.zeros(3), goal_y=(ends[1, :3, 3] - ends[0, :3, 3]) @ frame(ends))
        time, positions = model.open_loop()
        return ends[0, :3, 3] + resample(time, positions, phases) @ frame(ends).T

    return predict


def _in_frames(hand: np.ndarray, turned: bool) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return positions as both ends see them, shape (D, S, 2, 3), and how to get those frames' rotations."""
    usual = frames.nearest_rotation(hand[:, [0, -1], :3, :3].mean(0))

    def rotations(ends: np.ndarray) -> np.ndarray:
        return frames.about_vertical(frames.yaw(ends[..., :3, :3] @ usual.mT) * turned)

    ends = hand[:, None, [0, -1]]
    return np.vecmat(hand[:, :, None, :3, 3] - ends[..., :3, 3], rotations(ends)), rotations


def _product(
    means: np.ndarray, covariances: np.ndarray, rotations: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return the mean of the product of each phase's Gaussians, of shape (S, 2, 3) in the ends' frames."""
    precisions = rotations @ np.linalg.inv(covariances) @ rotations.mT
    pulls = np.matvec(precisions, ends[:, :3, 3] + np.matvec(rotations, means))
    return np.linalg.solve(precisions.sum(1), pulls.sum(1)[..., None])[..., 0]


def _gaussians(hand: np.ndarray, floor: float, turned: bool, coupled: bool) -> Predictor:
    local, rotations = _in_frames(hand, turned)
    gaps = local - local.mean(0)
    covariances = (gaps[..., None] * gaps[..., None, :]).mean(0) * (
        1 if coupled else np.eye(3)
    ) + floor**2 * np.eye(3)
    return lambda ends: _product(local.mean(0), covariances, rotations(ends), ends)


def _tp_gmm(hand: np.ndarray, floor: float, turned: bool, size: int) -> Predictor:
    """A mixture over (phase, position) in each frame by EM; regression on the phase, then the product."""
    local, rotations = _in_frames(hand, turned)
    phases = np.linspace(0, 1, local.shape[1])
    data = np.concatenate([np.broadcast_to(phases[:, None, None], (*local.shape[:3], 1)), local], -1).reshape(
        -1, 2, 4
    )
    shares = np.eye(size)[np.minimum((data[:, 0, 0] * size).astype(int), size - 1)].T
    for _ in range(10):
        weights = shares / (shares.sum(1, keepdims=True) + 1e-300)
        means = np.tensordot(weights, data, 1)
        gaps = data.swapaxes(0, 1) - means[:, :, None]
        covariances = (weights[:, None, :, None] * gaps).mT @ gaps + np.diag([1e-4, *[floor**2] * 3])
        squares = (
            np.vecdot(gaps @ np.linalg.inv(covariances), gaps) + np.linalg.slogdet(covariances)[1][..., None]
        )
        priors = shares.mean(1, keepdims=True) + 1e-300
        shares = _softmax(np.log(priors) - squares.sum(1) / 2)
    lags, variances = phases - means[:, 0, :1], covariances[:, 0, :1, 0]
    gates = _softmax(np.log(priors) - (lags**2 / variances + np.log(variances)) / 2)
    slopes = covariances[..., 1:, 0] / covariances[..., :1, 0]
    centres = np.einsum(
        "ks,ksfi->sfi", gates, means[:, None, :, 1:] + lags[..., None, None] * slopes[:, None]
    )
    spreads = np.tensordot(
        gates.T, covariances[..., 1:, 1:] - slopes[..., None] * covariances[..., :1, 1:], 1
    )
    return lambda ends: _product(centres, spreads, rotations(ends), ends)


def _softmax(logs: np.ndarray) -> np.ndarray:
    shares = np.exp(logs - logs.max(0))
    return shares / shares.sum(0)


def _candidates(fit: Callable[..., Predictor], **settings: tuple[object, ...]) -> Iterator[Fit]:
    for values in itertools.product(*settings.values()):
        yield partial(fit, **dict(zip(settings, values, strict=True)))


STAGE_BASELINES: dict[str, Fit] = {
    "cartesian-dmp": partial(
        tuned, partial(_candidates, _dmp, gain=(25.0, 12.0, 50.0), turned=(False, True))
    ),
    "tp-gmm": partial(tuned, partial(_candidates, _tp_gmm, floor=FLOORS, turned=(True, False), size=(8, 5))),
    "frame-gaussians": partial(
        tuned,
        partial(_candidates, _gaussians, floor=(*FLOORS, 0.001), turned=(True, False), coupled=(False, True)),
    ),
}
