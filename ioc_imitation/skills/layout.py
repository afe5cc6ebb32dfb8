"""Where a skill's places are in one request, and the poses in which the arm meets them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..collision.solids import finite, in_words
from ..errors import InputError
from . import frames
from .kinematics import Hand
from .places import Place, carried, swung
from .skill import Skill

MISS = 3e-4
"""Metres by which the hand may miss a place."""

TURNED, TILTED, UNASKED = np.radians([2, 25, 45])
"""How far the hand may be turned from a pose that was asked for; tilted from it, if the arm cannot have every
pose; and tilted from the demonstrations' own, if only the position was asked for."""

FLIPPED = 1.2
"""Radians. A joint between the first and the last that is so far from where the demonstrations lead has
flipped over, and the hand could not keep to its path on the way there."""


@dataclass(frozen=True, eq=False)
class Target(Place):
    """A place as it is asked for.

    Attributes:
        exact: whether its orientation was asked for, and is not only the demonstrations' preference.
        fixed: whether its `posture` is given, or is otherwise the only one in which the arm meets it.
    """

    exact: bool = False
    fixed: bool = False

    @property
    def title(self) -> str:
        return f"the place {self.name}" if self.named else "the start" if self.kind == "start" else "the goal"


def _given(skill: Skill, place: Mapping[str, ArrayLike], move: Mapping[str, ArrayLike]) -> None:
    if not (isinstance(place, Mapping) and isinstance(move, Mapping)):
        raise InputError("Give `place` and `move` as dictionaries, as in {'grasp': (0.5, 0.1, 0.05)}.")
    for name in {*place, *move} - {*skill.defaults, *skill.objects}:
        remedy = (
            f"Choose from: {', '.join(skill.defaults)}"
            if skill.defaults
            else "It has none; mark one in `learn`"
        )
        raise InputError(f"The skill has no place {name!r}. {remedy}.")
    for name in place.keys() & move.keys():
        raise InputError(f"{name} is both placed and moved. Do one of them.")


def targets(skill: Skill, place: Mapping[str, ArrayLike], move: Mapping[str, ArrayLike]) -> list[Target]:
    """Return where each end of a stage is asked to be."""
    _given(skill, place, move)

    def now(name: str, pose: np.ndarray) -> np.ndarray:
        if name in place:
            values = finite(place[name], 6 if np.size(place[name]) > 3 else 3, f"place {name}")
            return frames.from_numbers(values) if len(values) == 6 else frames.pose(values, pose[:3, :3])
        if name in move:
            values = np.append(finite(move[name], 4 if np.size(move[name]) > 3 else 3, f"move of {name}"), 0)
            return frames.pose(pose[:3, 3] + values[:3], frames.about_vertical(values[3]) @ pose[:3, :3])
        return pose

    leaders, found = {name: (pose, now(name, pose)) for name, pose in skill.objects.items()}, []
    for each in skill.places:
        pose = carried(each.pose, *leaders[each.follows], turns=each.turns) if each.follows else each.pose
        said = each.name if each.name in {*place, *move} else each.follows
        pose = now(each.name, pose)
        unturned = (said in place and np.size(place[said]) == 3) or (said != each.name and not each.turns)
        if unturned and each.swings:
            pose = swung(each.pose, pose[:3, 3], skill.hand.base)
        # What follows a place turns with its yaw alone, so that a lift stays vertical.
        turn = frames.about_vertical(frames.yaw(pose[:3, :3] @ each.pose[:3, :3].T))
        leaders[each.name] = each.pose, frames.pose(pose[:3, 3], turn @ each.pose[:3, :3])
        exact = (each.grips and not unturned) or np.size(place.get(each.name, ())) == 6
        found.append(replace(Target(**vars(each)), pose=pose, exact=exact and skill.oriented))
    return found


def holds(places: Sequence[Place]) -> list[tuple[int, int]]:
    """Return the first and the last place of each stretch with something in the hand; without any, of all."""
    grips = [(index, place.kind) for index, place in enumerate(places) if place.grips]
    edges = [0] * (not grips or grips[0][1] == "release") + [index for index, _ in grips] + [len(places) - 1]
    return list(zip(edges[::2], edges[1::2], strict=False))


def levelled(target: Target, held: np.ndarray, limit: float) -> Target:
    """Tilt a pose back to within a limit of how the hand held the object."""
    excess = frames.tilt(target.pose, held) - 0.8 * limit
    if excess <= 0 or (target.fixed and excess < 0.2 * limit):
        return target
    if target.fixed:
        raise InputError(
            f"At {target.title} the hand is tilted more than --upright allows. Change one of them."
        )
    axis = np.cross(held[2, :3], target.pose[2, :3])
    rotation = target.pose[:3, :3] @ frames.exp(excess * axis / np.linalg.norm(axis))
    return replace(target, pose=frames.pose(target.pose[:3, 3], rotation))


def met(hand: Hand, target: Target, *, oriented: bool, anywhere: bool = False) -> tuple[Target, float]:
    """Return the pose nearest to a target that the arm can have, and the angle between them.

    Args:
        anywhere: whether the nearest position will do too, as for a parking pose.
    """
    if target.fixed:
        return target, 0.0
    pose, count = target.pose, len(target.posture)
    most = TILTED if target.exact else UNASKED
    strict = target.exact and hand.dexterous
    # The arm may have to swing far round its base, which no small step from the demonstrated posture finds.
    swing = frames.wrapped(
        np.diff(frames.bearing(np.array([hand.poses(target.posture), pose])[:, :3, 3] - hand.base))
    )
    near = np.outer([1, -1, 0], np.eye(count)[0]) * swing
    far = np.random.default_rng(0).standard_normal((32, count)) * np.linspace(0.1, 1.2, 32)[:, None]
    for seeds in (near, np.vstack([near, far])):
        found = hand.reach(pose, target.posture + seeds, oriented=oriented)
        reached = hand.poses(found)
        misses, turns = (
            np.linalg.norm((reached - pose)[:, :3, 3], axis=1),
            frames.angle(reached, pose) * oriented,
        )
        sound = (misses < MISS) & (turns < TURNED if strict else frames.tilt(reached, pose) * oriented < most)
        sound &= np.abs(found[:, None] - found[: len(near)])[..., 1:-1].max(2, initial=0).min(1) < FLIPPED
        costs = np.linalg.norm((found - target.posture)[:, 1:], axis=1) + 2 * turns + 100 * misses
        best = int(np.argmin(costs + 100 * ~sound + 0.01 * np.abs(found - target.posture)[:, 0]))
        if sound[best] or (anywhere and len(seeds) > len(near)):
            spare = sound[best] and turns[best] < 1e-4 and count > (hand.freedoms if oriented else 3)
            spare &= hand.dexterous or not oriented
            return replace(target, pose=reached[best], posture=found[best], fixed=not spare), float(
                turns[best]
            )
    nearest = (
        f"the nearest is {misses.min():.2g} m away"
        if misses.min() > MISS
        else "it gets there only with its hand turned away, or in a posture unlike any that was shown"
    )
    raise InputError(
        f"{target.title[0].upper()}{target.title[1:]} is out of reach. No pose within the limits puts "
        f"{hand.robot.hand} at {in_words(frames.to_numbers(pose).round(3))}: {nearest}. Move it."
    )
