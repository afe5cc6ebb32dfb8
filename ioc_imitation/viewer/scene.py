"""From a system and its motions to a page that plays them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..demonstrations.matching import STILL
from ..errors import InputError
from ..files import PathLike, write_text
from ..motions import Demonstration, Motion, resample
from ..systems import Robot, System
from .camera import outline, view_direction
from .figures import Figure, ball_figure, robot_figure
from .props import Floor, JointTube, Prop, prop_shapes
from .shapes import flat

Playable = Motion | Demonstration
Motions = Mapping[str, Playable | Sequence[Playable]]

KEYS_PER_SECOND = 60
MAX_KEYS = 100_000
"""Poses in one page, shared among its motions; likewise the points of their traces."""

MAX_ROBOTS = 4
"""Robots of one colour; more would merge into a heap, so further motions show their traces alone."""


def scene_html(
    system: System,
    motions: Motions,
    *,
    props: Sequence[Prop | JointTube] = (),
    title: str | None = None,
    remarks: Sequence[str] = (),
) -> str:
    """Return one offline page that plays the motions together, each from its own first sample.

    Args:
        motions: for each label of the legend, a motion or recording, or several that share its colour. Of
            several labels the first is translucent, and the last has its ends drawn.
        props: obstacles, a floor, via-points and tubes to draw as well.
        title: the page's heading; by default the system's name.
        remarks: lines to show under the legend.
    """
    return takes_html(system, {"": motions}, props=props, title=title, remarks=remarks)


def takes_html(
    system: System,
    takes: Mapping[str, Motions],
    *,
    props: Sequence[Prop | JointTube] = (),
    title: str | None = None,
    remarks: Sequence[str] = (),
    colors: Mapping[str, str] | None = None,
    hidden: Sequence[str] = (),
    ends: str | None = None,
) -> str:
    """Return a scene with a menu of takes, each a set of motions. The `props` belong to the first.

    Args:
        colors: CSS colours by label, instead of the default ones.
        hidden: the labels that are switched off at first.
        ends: the label whose first and last poses are drawn; by default the last.
    """
    labels = list(dict.fromkeys(label for motions in takes.values() for label in motions))
    scene = _describe(system, list(takes.values()), labels, props) | {
        "takes": list(takes),
        "colors": [(colors or {}).get(label) for label in labels],
        "hidden": [label in hidden for label in labels],
        "ends": len(labels) - 1 if ends is None else labels.index(ends),
        "remarks": list(remarks),
        "title": system.name if title is None else title,
    }
    # Importing meshcat would start up IPython and ZeroMQ, and only its viewer is needed.
    viewer = Path(str(distribution("meshcat").locate_file("meshcat/viewer/dist")))
    sources = {
        "page": Path(__file__).with_name("page.html"),
        "player": Path(__file__).with_name("player.js"),
        "meshcat": viewer / "main.min.js",
        "notices": viewer / "main.min.js.LICENSE.txt",
    }
    parts = {name: path.read_text(encoding="utf-8") for name, path in sources.items()}
    # With no "<" in it, no label can close the script element that holds the data.
    data = json.dumps(scene, separators=(",", ":")).replace("<", "\\u003c")
    return Template(parts["page"]).substitute(parts, scene=data)


def show(
    system: System,
    motions: Motions,
    output: PathLike | None = None,
    *,
    props: Sequence[Prop | JointTube] = (),
    title: str | None = None,
    browser: bool = True,
) -> None:
    """Write the page of `scene_html` to `output`, or else serve it on loopback until interrupted.

    Args:
        browser: whether to open the served page in the default browser.
    """
    page = scene_html(system, motions, props=props, title=title)
    if output is None:
        from .server import serve

        serve(page, browser=browser)
    else:
        write_text(output, page)


def _describe(
    system: System, takes: Sequence[Motions], labels: list[str], props: Sequence[Prop | JointTube]
) -> dict[str, Any]:
    """Return all that player.js draws."""
    recordings = [
        ({"take": take, "group": labels.index(label)}, _recording(system, label, motion))
        for take, motions in enumerate(takes)
        for label, given in motions.items()
        for motion in (given if isinstance(given, Sequence) else [given])
    ]
    if not recordings:
        raise InputError("There is nothing to show. Give at least one motion.")
    positions = np.vstack([each.positions for _, each in recordings])
    columns = list(range(system.position_count))
    if isinstance(system, Robot):
        robot = _without_idle_limbs(system, positions)
        columns = [system.joints.index(joint) for joint in robot.joints]
        recordings = [
            (group, replace(each, positions=each.positions[:, columns])) for group, each in recordings
        ]
        figure = robot_figure(robot)
    else:
        figure = ball_figure(system, positions)
    played: list[dict[str, Any]] = []
    swept, hands = [], []
    for group, recording in recordings:
        data, points, hand = _play(figure, recording, max(MAX_KEYS // len(recordings) // len(takes), 100))
        if (
            isinstance(system, Robot)
            and [each for each, _ in recordings[: len(played)]].count(group) >= MAX_ROBOTS
        ):
            data |= {"times": [0, recording.duration], "joints": []}
        played.append(data | group)
        swept.append(points)
        hands.append(hand)
    points = np.vstack(swept)
    direction = view_direction(figure.facing, points, np.vstack(hands))
    points = np.vstack([outline(each) for each in swept + hands])

    def hand_path(path: np.ndarray) -> np.ndarray:
        return figure.paths(figure.joint_values(path[:, columns]))[-1]

    placed = [prop.at_hand(hand_path) if isinstance(prop, JointTube) else prop for prop in props]
    drawn = [(prop, prop_shapes(prop, points)) for prop in placed]
    framed = [shape.corners() for prop, shapes in drawn if not isinstance(prop, Floor) for shape in shapes]
    crowded = not all(each["joints"] for each in played)
    return figure.to_dict() | {
        "labels": [str(label) for label in labels],
        "motions": played,
        "props": [
            {"kind": type(prop).__name__, "label": prop.label, "shapes": [each.to_dict() for each in shapes]}
            for prop, shapes in drawn
        ],
        "direction": flat(direction),
        "outline": flat(outline(np.vstack([points, *framed]))),
        "unit": "m" if isinstance(system, Robot) else system.units[0],
        "axes": not isinstance(system, Robot),
        "notes": figure.notes + [f"Past {MAX_ROBOTS} motions of a colour, only traces are drawn."] * crowded,
    }


def _recording(system: System, label: str, motion: Playable) -> Demonstration:
    """Return checked samples of all the system's positions; those that a recording lacks stay at rest."""
    count = system.position_count
    if isinstance(motion, Motion):
        motion = Demonstration(motion.time, np.asarray(motion.states)[..., :count], source=label)
    names = motion.names or system.position_names
    if motion.positions.shape[1] != len(names) or not set(names) <= set(system.position_names):
        raise InputError(
            f"{label} is no motion of {system.name}. Give positions of: {', '.join(system.position_names)}."
        )
    positions = np.tile(np.clip(0, system.lower, system.upper)[:count], (len(motion.time), 1))
    positions[:, [system.position_names.index(name) for name in names]] = motion.positions
    if motion.gripper is not None and motion.gripper_name in system.position_names:
        positions[:, system.position_names.index(motion.gripper_name)] = motion.gripper
    return Demonstration(motion.time - motion.time[0], positions)


def _without_idle_limbs(robot: Robot, positions: np.ndarray) -> Robot:
    """Lock the limbs in which nothing moves: they turn grey, and a default hand leaves them."""
    moving = {
        joint for joint, span in zip(robot.joints, np.ptp(positions, axis=0), strict=True) if span > STILL
    }
    moving |= {joint for joint, leader in robot.mimics.items() if leader in moving}
    carried = moving.union(*map(robot.beyond, moving))
    idle = {
        joint: position
        for joint, position, low, high in zip(
            robot.joints, positions[0], robot.lower, robot.upper, strict=False
        )
        if joint not in carried and not robot.beyond(joint) & moving and low <= position <= high
    }
    return robot.replace(locked=robot.locked | idle, actuated=None) if idle and moving else robot


def _play(
    figure: Figure, recording: Demonstration, most: int
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Return a motion's keys and traces, the points that it sweeps, and those that it traces."""
    time, values = recording.time, figure.joint_values(recording.positions)

    def evenly(count: float) -> tuple[np.ndarray, np.ndarray]:
        clock = np.linspace(0, time[-1], int(count))
        return clock, resample(time, values, clock)

    count = min(max(KEYS_PER_SECOND * time[-1], 400), most)
    clock, smooth = evenly(count)
    key_times, keys = (time, values) if len(time) <= count else (clock, smooth)
    paths = figure.paths(smooth)
    data = {
        "times": flat(key_times),
        "joints": [flat(column) for column in keys.T],
        "traces": [*map(flat, paths)],
    }
    return data, figure.swept_points(evenly(count // 5)[1]), np.vstack(paths)
