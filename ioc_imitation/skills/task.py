"""A request to a skill, with its ends and its places met on the arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..planning.request import Demands, Requirement, measured_start, within_limits
from . import frames
from .arms import body_of, laden, made_room
from .kinematics import Hand
from .layout import TURNED, Target, holds, levelled, met
from .postures import followed
from .skill import Skill
from .stages import Stage


@dataclass(frozen=True, eq=False)
class Task:
    """See `imitate` for what is not told here.

    Attributes:
        hand: with the request's limits of position.
        start: the whole state, on the turns of the skill's postures; `turns` were taken off it.
        tilt: the limit of `upright`, in rad.
    """

    skill: Skill
    hand: Hand
    stages: Sequence[Stage]
    targets: Sequence[Target]
    demands: Demands
    requirements: Sequence[Requirement]
    tilt: float | None
    extrapolate: bool
    start: np.ndarray
    turns: np.ndarray
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        skill: Skill,
        wanted: Sequence[Target],
        start: ArrayLike | None,
        goal: ArrayLike | None,
        demands: Demands,
        requirements: Sequence[Requirement],
        tilt: float | None,
        extrapolate: bool,
    ) -> "Task":
        hand = skill.hand.within(demands.limits) if demands.limits else skill.hand
        arm, stages = hand.robot, skill.stages
        state, notes = (None, ()) if start is None else measured_start(arm, start, demands.limits)
        first, speeds = (None, np.zeros(len(arm.joints))) if state is None else np.split(state, 2)
        last = _goal(hand, wanted[-1], goal, demands)
        wanted = _with_ends(hand, wanted, first, last, demands)
        if not wanted[0].posture.size or (first is not None and not skill.demonstrations):
            stages, wanted = followed(hand, stages, wanted, first, oriented=skill.oriented)
        parks = wanted[-1].kind == "end" and not (wanted[-1].follows or demands.hand_goal)
        for index, given, as_shown in ((0, first, True), (-1, last, parks)):
            if given is not None or (as_shown and skill.demonstrations):
                shown = wanted[index].posture
                own = (
                    shown.clip(hand.lower, hand.upper)
                    if given is None
                    else given - arm.whole_turns(given - shown)
                )
                wanted[index] = replace(wanted[index], pose=hand.poses(own), posture=own, fixed=True)
        wanted, said = _met(hand, wanted, tilt, oriented=skill.oriented, parks=not demands.hand_goal)
        wanted = [made_room(hand, each, demands, oriented=skill.oriented) for each in wanted]
        begin = wanted[0].posture
        demands = replace(demands, body=laden(body_of(skill), wanted, demands.obstacles), hand_goal=None)
        turns = 0 * begin if first is None else arm.whole_turns(first - begin)
        return cls(
            skill, hand, stages, wanted, demands, requirements, tilt, extrapolate,
            np.append(begin, speeds), turns, (*notes, *said),
        )  # fmt: skip


def _goal(hand: Hand, end: Target, goal: ArrayLike | None, demands: Demands) -> np.ndarray | None:
    if (goal is not None or demands.hand_goal) and end.kind != "end":
        raise InputError(f"This skill ends at {end.title}, so it takes no goal. Move that place instead.")
    if goal is None:
        return None
    positions, speeds = np.split(within_limits(hand.robot, goal, "goal"), 2)
    if speeds.any():
        raise InputError("A skill ends at rest. Give the goal's positions alone.")
    return positions


def _with_ends(
    hand: Hand, wanted: Sequence[Target], first: np.ndarray | None, last: np.ndarray | None, demands: Demands
) -> list[Target]:
    wanted = list(wanted)
    for index, positions in ((0, first), (-1, last)):
        if positions is not None:
            wanted[index] = replace(wanted[index], pose=hand.poses(positions))
    if demands.hand_goal:
        numbers = demands.hand_goal.target
        pose = frames.from_numbers(np.append(numbers, frames.to_numbers(wanted[-1].pose)[len(numbers) :]))
        wanted[-1] = replace(wanted[-1], pose=pose, exact=len(numbers) > 3)
    return wanted


def _met(
    hand: Hand, wanted: Sequence[Target], tilt: float | None, *, oriented: bool, parks: bool
) -> tuple[list[Target], list[str]]:
    """Meet the places in their order. In a task that has any, the two ends need only be come near to."""
    found, notes, loose = list[Target](), [], parks and any(each.named for each in wanted)
    for index, target in enumerate(wanted):
        for begin, end in holds(wanted):
            if tilt and begin < index <= end:
                target = levelled(target, found[begin].pose, tilt)
        target, turned = met(hand, target, oriented=oriented, anywhere=loose and not target.named)
        found.append(target)
        if turned > TURNED and target.named:
            notes.append(
                f"At {target.title} the hand is turned {np.degrees(turned):.0f} degrees from the pose "
                "asked for, as near as this arm can."
            )
    return found, notes
