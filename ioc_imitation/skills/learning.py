"""`learn` for recordings with a gripper, objects or marks, or of the hand's poses alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..errors import InputError
from ..motions import Demonstration, Motion, resample
from ..systems import Robot, System
from . import frames
from .arms import effort
from .events import CARRY, Event, find_events
from .kinematics import Hand
from .marks import marked, passed_objects
from .passages import Passages, passages
from .places import ABOVE, Place, fit_place, is_passing, nearest, with_gripper
from .postures import followed
from .recordings import Take, read_takes
from .skill import Skill
from .stages import Stage, fit_stage, shapes

ROWS = 100
"""Steps of each demonstration that are kept with the skill."""

Column = tuple[str, list[Event]]
"""The name of a place, and its event in each recording."""


class NoStagesError(InputError):
    """The recordings show one motion of the joints after all."""


def fit_skill(
    system: System, recordings: Sequence[Demonstration], marks: Mapping[str, float], closed: str | None
) -> tuple[Skill, list[Passages]]:
    """Return the skill, with what can be said of it without solving, and each stage as it was shown."""
    hand, given, notes = read_takes(system, recordings)
    takes, events, said = find_events(given, closed)
    notes += said
    columns, seen = list[Column](), Counter[str]()
    for column in zip(*events, strict=True):
        seen[kind := column[0].kind] += 1
        columns.append((kind + str(seen[kind]) * (seen[kind] > 1), list(column)))
    _check_names(columns, takes[0], marks, first_kept=takes[0] is given[0])
    gripper = (
        next((each.gripper_name for each in recordings if each.gripper is not None), "") if columns else ""
    )
    if not columns and any(each.gripper is not None for each in recordings):
        if takes[0].joints.size and not (marks or takes[0].objects):
            raise NoStagesError("The gripper neither grasps nor releases anything. Use --gripper none.")
        notes.append("The gripper neither grasps nor releases anything, and is left out.")
    speed = _gripper_speed(system, gripper)
    shown = _cut(hand, takes, columns)
    places = _places(hand, takes, columns, shown, speed)
    extra = {name: marked(name, time, shown) for name, time in marks.items()}
    extra |= passed_objects(takes, shown, [*marks, *(place.follows for place in places)])
    if extra:
        columns += [(name, [Event("mark", time) for time in times]) for name, times in extra.items()]
        columns.sort(key=lambda column: column[1][0].time)
        if min(np.diff([[event.time for event in own] for _, own in columns], axis=0).flat, default=1) < 0.1:
            raise InputError("Two marks fall together. Leave one out.")
        shown = _cut(hand, takes, columns)
        places = _places(hand, takes, columns, shown, speed)
    stages, squares = list[Stage](), list[np.ndarray]()
    for name, own, ends in zip(_stage_names(places), shown, pairwise(places), strict=True):
        first, last = (each.named or each.follows in takes[0].objects for each in ends)
        stage, kept, errors = fit_stage(name, own, (first, last), hand.base)
        stages, squares = [*stages, stage], [*squares, errors]
        if unlike := [take.source for take, keep in zip(takes, kept, strict=True) if not keep]:
            notes.append(f"The {name} is learned without {', '.join(unlike)}, where it is unlike the others.")
    oriented = not any(
        each.hand is not None and each.hand.shape[1] == 3 and not each.positions.size for each in recordings
    )
    if gripper in hand.robot.locked:  # so that its fingers are checked for collisions where they are widest
        widest = next(each.before if each.kind == "grasp" else each.after for each in places if each.grips)
        hand = Hand(hand.robot.replace(locked=hand.robot.locked | {gripper: widest}, hand=hand.robot.hand))
    jointed, robot = bool(takes[0].joints.size), hand.robot
    fitted = (tuple(stages), places) if jointed else followed(hand, stages, places, None, oriented=oriented)
    durations = np.array([stage.duration for stage in stages])
    expected = np.sqrt(np.average(np.mean(squares, 1), weights=durations)) if np.size(squares) else None
    skill = Skill(
        robot,
        effort(robot),
        np.ones(1),
        float(durations.sum() + sum(place.rest for place in places)),
        start=robot.full_state(fitted[1][0].posture, "start"),
        goal=robot.full_state(fitted[1][-1].posture, "goal"),
        demonstrations=tuple(
            _motion(durations, each) for each in zip(*(own.joints for own in shown), strict=True) if jointed
        ),
        evidence={
            "expected_error": expected,
            "demonstrations": [_described(each, given.index(each)) for each in takes],
            "notes": notes,
        },
        stages=fitted[0],
        places=tuple(fitted[1]),
        objects={name: frames.typical(each) for name, each in _objects(takes).items()},
        gripper=gripper,
        opening=float(np.median([take.gripper[0] for take in takes if take.gripper is not None] or 0)),
        lowest=float(min(take.hand[:, 2, 3].min() for take in takes)),
        oriented=oriented,
        paths=np.array(
            [_joined(durations, each) for each in zip(*(own.hand[..., :3, 3] for own in shown), strict=True)]
        ),
    )
    skill.memory["hand"] = hand
    return skill, shown


def _described(take: Take, number: int) -> dict[str, object]:
    return {
        "source": take.source,
        "number": number,
        "duration": float(take.time[-1]),
        "samples": len(take.time),
    }


def _check_names(columns: list[Column], first: Take, marks: Mapping[str, float], *, first_kept: bool) -> None:
    for name in {"", "start", "end", *(name for name, _ in columns)} & {*marks, *first.objects}:
        raise InputError(f"A mark or an object is called {name!r}, which is taken. Give it another name.")
    if marks and not first_kept:
        raise InputError(
            "Marks are timed on the first recording, whose gripper does not do what the others' does. "
            f"Put {first.source} first, and time them on it."
        )


def _gripper_speed(system: System, name: str) -> float:
    if isinstance(system, Robot) and name in system.joints:
        return float(system.upper[system.position_count + system.joints.index(name)])
    return np.inf


def _objects(takes: Sequence[Take]) -> dict[str, np.ndarray]:
    """Return where each object lay as each recording began, shape (D, 4, 4)."""
    return {name: np.array([take.objects[name][0] for take in takes]) for name in takes[0].objects}


def _cut(hand: Hand, takes: Sequence[Take], columns: Sequence[Column]) -> list[Passages]:
    """Return the stages between events. After the last event there is one only if the hand moves on."""
    times = [[0.0] * len(takes), *([event.time for event in own] for _, own in columns)]
    stops = [True, *(not is_passing(own) for _, own in columns), True]
    after = [take.between(time, take.time[-1]) for take, time in zip(takes, times[-1], strict=True)]
    if np.median([frames.distance(poses, poses[0]).max() for poses in after]) > CARRY / 2 or not stops[-2]:
        times.append([take.time[-1] for take in takes])
    if len(times) < 2:
        raise InputError("The hand does not move in these recordings. Give recordings of a motion.")
    return [
        passages(
            takes, np.transpose(times[n : n + 2]), (stops[n], stops[n + 1]), partial(shapes, base=hand.base)
        )
        for n in range(len(times) - 1)
    ]


def _places(
    hand: Hand, takes: Sequence[Take], columns: Sequence[Column], shown: Sequence[Passages], speed: float
) -> list[Place]:
    objects, jointed = _objects(takes), takes[0].joints.size

    def ending(name: str, poses: np.ndarray, joints: np.ndarray) -> Place:
        return Place(name, name, poses[0] if jointed else frames.typical(poses), joints[0])

    places = [ending("start", shown[0].hand[:, 0], shown[0].joints[:, 0])]
    for (name, events), stage in zip(columns, shown, strict=False):
        poses, kind = stage.hand[:, -1], events[0].kind
        # A mark with an object's name is where the hand is at that object.
        own = {name: objects[name]} if name in objects else objects
        place = Place(
            f"at {name}" if name in objects else name,
            kind,
            poses[0],
            np.zeros(0),
            passing=True,
            swings=not hand.dexterous,
        )
        held = places[-1].follows if kind != "grasp" else ""
        believed = name if name in objects else nearest(poses, {key: own[key] for key in own if key != held})
        back = kind == "release" and held and np.median(frames.distance(poses, stage.hand[:, 0])) < ABOVE / 2
        place = fit_place(place, poses, own, held if back else believed, hand.base)
        if kind != "mark":
            place = with_gripper(place, events, speed)
        elif not place.follows:
            place = replace(place, pose=frames.pose(poses[0, :3, 3], place.pose[:3, :3]))
        places.append(replace(place, posture=stage.joints[frames.distance(poses, place.pose).argmin(), -1]))
    if len(shown) > len(columns):
        poses, left = shown[-1].hand[:, -1], shown[-1].hand[:, 0]
        end, leaders, believed = (
            ending("end", poses, shown[-1].joints[:, -1]),
            objects,
            nearest(poses, objects),
        )
        if columns:
            above = np.median(np.linalg.norm((poses - left)[:, :2, 3], axis=1)) < ABOVE
            leaders, believed = {places[-1].name: left}, places[-1].name * bool(above)
            if any(
                place.kind == "grasp" for place in places[-1:]
            ):  # it takes what it holds to another object
                leaders |= {name: each for name, each in objects.items() if name != places[-1].follows}
        fitted = fit_place(end, poses, leaders, believed, hand.base)
        places.append(fitted if fitted.follows else end)
    return places


def _stage_names(places: Sequence[Place]) -> list[str]:
    """Name stages for what the hand does: reach, carry, retreat, then reach2 and so on; else move."""
    kinds, names, seen = [place.kind for place in places], [], Counter[str]()
    for index in range(1, len(places)):
        before = [kind for kind in kinds[:index] if kind in ("grasp", "release")]
        after = [kind for kind in kinds[index:] if kind in ("grasp", "release")]
        holding = before[-1:] == ["grasp"] or after[:1] == ["release"]
        seen[name := "carry" if holding else "reach" if after else "retreat" if before else "move"] += 1
        names.append(name + str(seen[name]) * (seen[name] > 1))
    return names


def _joined(durations: np.ndarray, parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return the stages of one demonstration one after another, at even times."""
    edges = np.append(0, np.cumsum(durations))
    times = np.concatenate([np.linspace(edges[n], edges[n + 1], len(part)) for n, part in enumerate(parts)])
    return resample(times, np.vstack(parts), np.linspace(0, edges[-1], ROWS + 1))


def _motion(durations: np.ndarray, parts: Sequence[np.ndarray]) -> Motion:
    time = np.linspace(0, durations.sum(), ROWS + 1)
    positions = _joined(durations, parts)
    velocities = np.gradient(positions, time, axis=0)
    return Motion(
        time, np.hstack([positions, velocities]).round(6), (np.diff(velocities, axis=0) / time[1]).round(5)
    )
