"""Joints for an arm that did not make the demonstrations, or whose joints were not recorded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pinocchio as pin

from ..collision.body import Body
from ..motions import resample
from . import frames
from .kinematics import Hand, flat
from .places import Place
from .stages import Stage

AnyPlace = TypeVar("AnyPlace", bound=Place)

SEEDS, KNOTS = 64, 25
"""How many postures are tried at the start, and at how many phases of each stage they are followed."""


def followed(
    hand: Hand,
    stages: Sequence[Stage],
    places: Sequence[AnyPlace],
    start: np.ndarray | None,
    *,
    oriented: bool,
) -> tuple[tuple[Stage, ...], list[AnyPlace]]:
    """Return the stages and the places with the postures in which this arm makes the whole task best.

    Each way to hold the first pose is followed to the end, so that none is chosen that strands a later stage.
    """
    lever, ends = frames.LEVER * oriented, np.array([place.pose for place in places])
    if start is None:
        low, high = np.clip(
            [hand.lower, hand.upper], hand.robot.rest_positions - np.pi, hand.robot.rest_positions + np.pi
        )
        seeds = (low + high) / 2 + (high - low) * np.random.default_rng(0).uniform(
            -0.4, 0.4, (SEEDS, len(low))
        )
        positions = hand.reach(ends[0], seeds, oriented=oriented)
    else:
        positions = start[None]
    phases, paths, misses = np.linspace(0, 1, KNOTS), [], []
    for index, stage in enumerate(stages):
        poses = stage.poses(ends[index : index + 2])
        for pose in poses[np.round(phases * (len(poses) - 1)).astype(int)]:
            positions = hand.toward(flat(pose), positions, lever, 0.02, 3)
            reached = hand.poses(positions)
            misses.append(
                np.hypot(
                    np.linalg.norm((reached - pose)[:, :3, 3], axis=1), lever * frames.angle(reached, pose)
                )
            )
            paths.append(positions)
    best = _best(hand, np.stack(paths, 1), np.stack(misses, 1)).reshape(len(stages), KNOTS, -1)
    dense = [
        resample(phases, own, np.linspace(0, 1, len(stage.slack)))
        for stage, own in zip(stages, best, strict=True)
    ]
    return (
        tuple(stage.with_postures(own) for stage, own in zip(stages, dense, strict=True)),
        [replace(place, posture=own) for place, own in zip(places, [best[0, 0], *best[:, -1]], strict=True)],
    )


def _best(hand: Hand, paths: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Prefer a path that is met, short, off the limits, with the elbow up, and clear of the robot itself."""
    robot, data = hand.robot, hand.robot.model.createData()

    def height(positions: np.ndarray) -> float:
        pin.forwardKinematics(robot.model, data, robot.configuration(positions))
        return float(np.mean([each.translation[2] for each in data.oMi]))

    room = np.minimum(paths - hand.lower, hand.upper - paths).min(1)
    costs = (
        (misses.mean(1) + misses.max(1) / 2) / 0.002
        + np.linalg.norm(np.diff(paths, axis=1), axis=-1).sum(1)
        + 4 * np.maximum(0.5 - room, 0).sum(1)
        - 30 * np.array([height(path[len(path) // 2]) for path in paths])
    )
    ranked, body = paths[np.argsort(costs)], Body(robot)
    return next((path for path in ranked[:12] if not body.collisions_in(path[::2])), ranked[0])
