"""One way in for every kind of recording."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..motions import Demonstration, Motion
from ..systems import Robot, System
from ..systems.chains import angle_names
from .columns import driven
from .echo import echo_log, is_echo
from .gripper import choose_gripper, gripper_joints
from .labels import DEGREE
from .named_rows import find_layout, row_log
from .options import ReadOptions
from .poses import HAND
from .repair import repair
from .samples import MAX_FILE_BYTES, ROS2_FILES, Log, listing
from .tables import table_log
from .text import TextTable

_BAGS = (".bag", ".bag.active", "metadata.yaml", *ROS2_FILES)


@dataclass(frozen=True, eq=False)
class Recording:
    """A demonstration, with where its time, positions, velocities and efforts came from."""

    demonstration: Demonstration
    origins: dict[str, list[str]]
    accelerations: np.ndarray | None = None


def read_demonstration(source: Any, system: System, **options: Any) -> Demonstration:
    """Read one recorded motion of `system`; the source and the options are those of `read_recording`."""
    return read_recording(source, system, **options).demonstration


def read_recording(source: Any, system: System, **keywords: Any) -> Recording:
    """Read one recorded motion of `system`, in SI units and with time starting at 0.

    Args:
        source: the path of a text table, a bag, a .npz, .npy or .mat file; a data frame; a mapping of
            arrays; or one array of time, positions and optionally velocities and efforts.
        keywords: the fields of `ReadOptions`.
    """
    options = ReadOptions(**keywords)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the given arrays"
    try:
        log = _log(source, system, options)
        if not log.values.get("position") and f"{HAND}.x" not in log.values.get("pose", ()):
            raise InputError(f"It has none of the joints {listing(system.position_names)}. Check the robot.")
        angles, fingers = angle_names(system), gripper_joints(system)
        for kind, by_joint in log.values.items() if options.angle_unit == "deg" else ():
            for joint in angles & set(by_joint):
                if kind not in ("effort", "gripper") and (kind, joint) not in log.converted:
                    by_joint[joint] = by_joint[joint] * DEGREE
        seconds, values = repair(log, angles, fingers)
        rows = _within(seconds, options.window)
        joints = values.setdefault("position", {})
        candidates = {
            joint: joints[joint] for joint in joints if joint in fingers or joint == options.gripper
        }
        candidates = {key: series[rows] for key, series in (candidates | values["gripper"]).items()}
        gripper = choose_gripper(candidates, options.gripper)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error
    names = tuple(joint for joint in system.position_names if joint in joints and joint not in gripper)

    def gather(kind: str, joints: tuple[str, ...]) -> np.ndarray | None:
        lacking = [joint for joint in joints if joint not in values.get(kind, {})]
        if joints and not lacking:
            return np.column_stack([values[kind].pop(joint)[rows] for joint in joints])
        if len(lacking) < len(joints):
            log.notes.append(f"No {kind} is used, as there is none for {listing(lacking)}.")
        log.origins.pop(kind, None)
        return None

    pushed, accelerated = driven(system), False
    if isinstance(system, Robot):
        pushed = tuple(joint for joint in pushed if joint in names and system.drive == "effort")
        accelerated = system.drive != "effort"
    positions, velocities = gather("position", names), gather("velocity", names)
    controls, accelerations = gather("effort", pushed), gather("acceleration", names if accelerated else ())
    seconds = seconds[rows] - seconds[rows][0]
    poses = {key: each[rows] for key, each in values["pose"].items()}
    log.origins.pop("gripper", None)
    demonstration = Demonstration(
        seconds,
        np.zeros((len(seconds), 0)) if positions is None else positions,
        velocities,
        controls,
        names,
        name,
        tuple(log.notes),
        trim=options.window is None,
        gripper=candidates[gripper[0]] if gripper else None,
        gripper_name=gripper[0] if gripper else "gripper",
        hand=poses.pop(HAND, None),
        objects=poses,
    )
    return Recording(
        demonstration, log.origins | ({"gripper": gripper[:1]} if gripper else {}), accelerations
    )


def _log(source: Any, system: System, options: ReadOptions) -> Log:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        size = path.stat().st_size
        if not (path.is_dir() or path.is_file()):
            raise InputError("It is a pipe or a device. Save the recording to a file first.")
        suffix = path.suffix.lower()
        if path.is_dir() or path.name.lower().endswith(_BAGS):
            from .bags import bag_log

            return bag_log(path, system, options)
        if size > MAX_FILE_BYTES:
            raise InputError(f"It is past the limit of {MAX_FILE_BYTES / 1e9:.0f} GB. Cut out the motion.")
        if suffix not in (".npz", ".npy", ".mat"):
            if not isinstance(options.time, str | None):
                raise InputError("For a text table, `time` is the label of a column.")
            if is_echo(path):
                return echo_log(path, system, options)
            table = TextTable(path)
            if layout := find_layout(table, options.patterns):
                return row_log(table, layout, system, options)
            return table_log(table, system, options)
    from .arrays import ArrayTable

    arrays = ArrayTable(source, system, options.time)
    unit = options.time_unit or ("s" if arrays.tick else None)
    return table_log(
        arrays,
        system,
        replace(options, **arrays.patterns(options.patterns), time=arrays.clock, time_unit=unit),
    )


def _within(seconds: np.ndarray, window: tuple[float | None, float | None] | None) -> slice:
    if window is None or len(seconds) < 2:
        return slice(None)
    start, end = -np.inf if window[0] is None else window[0], np.inf if window[1] is None else window[1]
    rounding = 1e-3 * np.median(np.diff(seconds))
    inside = np.flatnonzero((seconds >= start - rounding) & (seconds <= end + rounding))
    if len(inside) < 2:
        raise InputError(
            f"The window {start:g}:{end:g} holds fewer than two samples. Choose one within 0:{seconds[-1]:g}."
        )
    return slice(inside[0], inside[-1] + 1)


def read_motion(path: Any, system: System, **options: Any) -> Motion:
    """Read a recording as a motion to play; `options` are those of `read_recording`.

    A file of `write_motion` comes back as it was. Other recordings need not obey the dynamics: joints
    that they lack stand at rest, and missing velocities and controls are estimated by differences.
    """
    recording = read_recording(path, system, **{"gripper": "none"} | options)
    read, time = recording.demonstration, recording.demonstration.time
    if read.hand is not None:
        raise InputError(
            f"{read.source} has the hand's poses and no joints. Learn from it, and play the mimic."
        )
    if not isinstance(system, Robot):
        if read.names != system.position_names:
            lacking = listing(name for name in system.position_names if name not in read.names)
            raise InputError(f"{read.source} has no column for {lacking}. Add it.")
        controls = np.zeros((len(time), system.control_size)) if read.controls is None else read.controls
        return Motion(time, read.positions, controls[:-1])
    columns = [system.joints.index(name) for name in read.names]
    q = np.tile(system.rest_positions, (len(time), 1))
    v, a = np.zeros_like(q), np.zeros_like(q)
    q[:, columns] = read.positions
    v[:, columns] = np.gradient(read.positions, time, axis=0) if read.velocities is None else read.velocities
    a[:, columns] = (
        np.gradient(v[:, columns], time, axis=0)
        if recording.accelerations is None
        else recording.accelerations
    )
    if system.drive == "jerk":
        return Motion(time, np.hstack([q, v, a]), np.diff(a, axis=0) / np.diff(time)[:, None])
    if system.drive == "acceleration":
        controls = a
    elif read.controls is not None and read.names == system.joints:
        controls = read.controls
    else:
        controls = system.efforts(q, v, a) @ system.selection
    return Motion(time, np.hstack([q, v]), controls[:-1])
