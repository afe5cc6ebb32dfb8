"""Bringing a system and its demonstrations into agreement about joints, their order and their turns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..motions import Demonstration
from ..systems import Robot, System
from ..systems.chains import angle_names, needed_joints
from ..systems.linkage import LOCK_SLACK

STILL = 1e-3
"""A joint that stays within this many rad or m does not move."""

_TURN = 2 * np.pi


def match(
    system: System, demonstrations: Sequence[Demonstration]
) -> tuple[System, list[Demonstration], list[str]]:
    """Return the system and the demonstrations with the same joints in the same order, and notes.

    Grippers and other limbs are locked if the recordings lack them or show them standing still. A
    joint of the recorded arm itself may not be missing.
    """
    if not demonstrations:
        raise InputError("There is no demonstration. Give at least one recording.")
    named = [_named(system, each) for each in demonstrations]
    matched, notes = _lock_idle(system, named) if isinstance(system, Robot) else (system, [])
    ordered = [_ordered(system, matched, each) for each in named]
    return matched, _on_one_branch(matched, ordered, notes), notes


def _pushed(system: System, names: Sequence[str]) -> list[str]:
    """Return the names of the columns of `controls` in a demonstration of the joints `names`."""
    if isinstance(system, Robot):
        return [name for name in names if name in system.actuated]
    return list(system.control_names)


def _named(system: System, demonstration: Demonstration) -> Demonstration:
    if not isinstance(demonstration, Demonstration):
        raise InputError("Give a list of demonstrations, each from `read_demonstration` or `Demonstration`.")
    if demonstration.hand is not None and not demonstration.positions.size:
        raise InputError(f"{demonstration.source} has the hand's poses and no joints. Record the joints too.")
    names = tuple(demonstration.names or system.position_names)
    known = system.parents if isinstance(system, Robot) else system.position_names
    if set(names) - set(known) or len(set(names)) < len(names):
        raise InputError(
            f"{demonstration.source} names {', '.join(names)}. Name each once, from: {', '.join(known)}."
        )
    for field, columns in ("positions", names), ("velocities", names), ("controls", _pushed(system, names)):
        values = getattr(demonstration, field)
        if values is not None and values.shape[1] != len(columns):
            raise InputError(
                f"{demonstration.source}: `{field}` has {values.shape[1]} columns. "
                f"Give {len(columns)}, for {', '.join(columns)}."
            )
    return demonstration if demonstration.names == names else replace(demonstration, names=names)


def _lock_idle(robot: Robot, demonstrations: list[Demonstration]) -> tuple[Robot, list[str]]:
    seen = {
        joint: [each.positions[:, each.names.index(joint)] for each in demonstrations if joint in each.names]
        for joint in robot.joints
    }
    every = {joint: np.concatenate(series) for joint, series in seen.items() if series}
    jitter = max([STILL, *(0.002 * np.ptp(positions) for positions in every.values())])
    arm = [joint for joint, positions in every.items() if np.ptp(positions) > jitter] or list(every)
    kept = {*arm, *needed_joints(robot, arm)}
    for joint, low, high in zip(robot.joints, robot.lower, robot.upper, strict=False):
        if joint in every and not low - LOCK_SLACK < np.median(every[joint]) < high + LOCK_SLACK:
            kept.add(joint)  # for the checks, which say what is wrong with it
    for each in demonstrations:
        if lacking := [joint for joint in robot.joints if joint in kept and joint not in each.names]:
            raise InputError(
                f"{each.source} has no position of {', '.join(lacking)}, which moves with the arm. "
                f"Record it or, if it stood still, say where with --lock {lacking[0]}=VALUE."
            )
    grippers = {each.gripper_name: each.gripper[0] for each in demonstrations if each.gripper is not None}
    locked = {
        joint: float(np.median(every.get(joint, np.clip(grippers.get(joint, rest), low, high))))
        for joint, rest, low, high in zip(
            robot.joints, robot.rest_positions, robot.lower, robot.upper, strict=False
        )
        if joint not in kept
    }
    notes = [
        f"Locked, as {reason}: {', '.join(joints)}."
        for reason, recorded in (("the recordings lack them", False), ("they never move", True))
        if (
            joints := [
                f"{joint} at {at:.3g}"
                for joint, at in locked.items()
                if bool(seen[joint]) == recorded and joint not in grippers
            ]
        )
    ]
    return (robot.replace(locked=robot.locked | locked) if locked else robot), notes


def _ordered(given: System, matched: System, demonstration: Demonstration) -> Demonstration:
    names, wanted = demonstration.names, matched.position_names
    if lacking := [name for name in wanted if name not in names]:
        raise InputError(f"{demonstration.source} has no column for {', '.join(lacking)}. Add it.")
    if names == wanted:
        return demonstration
    columns = [names.index(name) for name in wanted]
    efforts = [_pushed(given, names).index(name) for name in _pushed(matched, wanted)]
    return replace(
        demonstration,
        positions=demonstration.positions[:, columns],
        velocities=None if demonstration.velocities is None else demonstration.velocities[:, columns],
        controls=None if demonstration.controls is None else demonstration.controls[:, efforts],
        names=wanted,
    )


def _on_one_branch(
    system: System, demonstrations: list[Demonstration], notes: list[str]
) -> list[Demonstration]:
    """Shift angles by whole turns: into the joint's limits or, without any, next to the first recording."""
    result: list[Demonstration] = []
    for each in demonstrations:
        turns = np.zeros(system.position_count)
        for column, name in enumerate(system.position_names):
            if name not in angle_names(system) or not isinstance(system, Robot):
                continue
            angles, (low, high) = each.positions[:, column], system.hard_limits[:, column]
            if np.isfinite(high - low):
                # Only an angle reported in [0, 2 pi) or [-pi, pi) can be one turn off.
                fits = [
                    k
                    for k in (0, -1, 1)
                    if low - 0.05 <= angles.min() + k * _TURN <= high + 0.05 - np.ptp(angles)
                ]
                turns[column] = fits[0] if fits and abs(angles[0]) <= _TURN else 0
            elif result:
                # Both ends must agree, or these are different motions and not one motion on two branches.
                apart = (result[0].positions[[0, -1], column] - angles[[0, -1]]) / _TURN
                if np.abs(apart - np.round(apart[0])).max() < 0.25:
                    turns[column] = np.round(apart[0])
        if turns.any():
            shifted = ", ".join(np.array(system.position_names)[turns != 0])
            notes.append(
                f"{each.source}: {shifted} shifted by whole turns, to suit the limits and the others."
            )
            each = replace(each, positions=each.positions + _TURN * turns)
        result.append(each)
    return result
