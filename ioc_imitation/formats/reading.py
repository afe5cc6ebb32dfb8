"""One way in for every kind of recording."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..motions import Demonstration, Motion
from ..systems import Robot, System
from ..systems.chains import angle_names
from .columns import driven
from .echo import echo_samples, is_echo
from .labels import DEGREE, TIME_UNITS
from .named_rows import find_layout, row_samples
from .repair import repair
from .samples import MAX_FILE_BYTES, ROS2_FILES, Samples, listing
from .tables import table_samples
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


def read_recording(
    source: Any,
    system: System,
    *,
    position: str | None = None,
    velocity: str | None = None,
    effort: str | None = None,
    time: str | ArrayLike | None = None,
    time_unit: str | None = None,
    topic: str | None = None,
    angle_unit: str = "rad",
    window: tuple[float | None, float | None] | None = None,
) -> Recording:
    """Read one recorded motion of `system`, in SI units and with time starting at 0.

    Args:
        source: the path of a text table, a bag, a .npz, .npy or .mat file; a data frame; a mapping of
            arrays; or one array of time, positions and optionally velocities and efforts.
        position, velocity, effort: column patterns with {joint}, {n} (from 1) or {i} (from 0), or
            comma-separated labels. Once one is given, only those given are read.
        time: the label of the clock; for arrays without one, the stamps themselves or the step.
        time_unit: "s", "ms", "us" or "ns", where neither the label nor the stamps say.
        topic: the topic of a bag.
        angle_unit: "rad" or "deg", for the turning joints' columns that state no unit.
        window: (start, end) in seconds from the first sample, both included; None leaves an end open.
    """
    if angle_unit not in ("rad", "deg") or time_unit not in (None, *TIME_UNITS):
        raise InputError(f"The angle unit is rad or deg, and the time unit one of {listing(TIME_UNITS)}.")
    given = {"position": position, "velocity": velocity, "effort": effort}
    patterns = {kind: pattern for kind, pattern in given.items() if pattern is not None}
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the given arrays"
    try:
        samples = _samples(source, system, patterns, time, TIME_UNITS.get(time_unit or ""), topic)
        if not samples.values.get("position"):
            raise InputError(f"It has none of the joints {listing(system.position_names)}. Check the robot.")
        angles = angle_names(system)
        for kind, by_joint in samples.values.items() if angle_unit == "deg" else ():
            for joint in angles & set(by_joint):
                if kind != "effort" and (kind, joint) not in samples.converted:
                    by_joint[joint] = by_joint[joint] * DEGREE
        seconds, values = repair(samples, angles)
        rows = _within(seconds, window)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error
    names = tuple(joint for joint in system.position_names if joint in values["position"])

    def gather(kind: str, joints: tuple[str, ...]) -> np.ndarray | None:
        lacking = [joint for joint in joints if joint not in values.get(kind, {})]
        if joints and not lacking:
            return np.column_stack([values[kind].pop(joint)[rows] for joint in joints])
        if len(lacking) < len(joints):
            samples.notes.append(f"No {kind} is used, as there is none for {listing(lacking)}.")
        samples.origins.pop(kind, None)
        return None

    pushed, accelerated = driven(system), False
    if isinstance(system, Robot):
        pushed = tuple(joint for joint in pushed if joint in names and system.drive == "effort")
        accelerated = system.drive != "effort"
    positions, velocities = gather("position", names), gather("velocity", names)
    controls, accelerations = gather("effort", pushed), gather("acceleration", names if accelerated else ())
    assert positions is not None
    seconds = seconds[rows] - seconds[rows][0]
    demonstration = Demonstration(
        seconds, positions, velocities, controls, names, name, tuple(samples.notes), trim=window is None
    )
    return Recording(demonstration, samples.origins, accelerations)


def _samples(
    source: Any, system: System, patterns: Mapping[str, str], time: Any, tick: float | None, topic: str | None
) -> Samples:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        size = path.stat().st_size
        if not (path.is_dir() or path.is_file()):
            raise InputError("It is a pipe or a device. Save the recording to a file first.")
        suffix = path.suffix.lower()
        if path.is_dir() or path.name.lower().endswith(_BAGS):
            from .bags import bag_samples

            return bag_samples(path, system, patterns, topic)
        if size > MAX_FILE_BYTES:
            raise InputError(f"It is past the limit of {MAX_FILE_BYTES / 1e9:.0f} GB. Cut out the motion.")
        if suffix not in (".npz", ".npy", ".mat"):
            if not isinstance(time, str | None):
                raise InputError("For a text table, `time` is the label of a column.")
            if is_echo(path):
                return echo_samples(path, system, patterns)
            table = TextTable(path)
            if layout := find_layout(table, patterns):
                return row_samples(table, layout, system, patterns, time, tick)
            return table_samples(table, system, patterns, time, tick)
    from .arrays import ArrayTable

    arrays = ArrayTable(source, system, time)
    return table_samples(arrays, system, arrays.patterns(patterns), arrays.clock, tick or arrays.tick)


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
    recording = read_recording(path, system, **options)
    read, time = recording.demonstration, recording.demonstration.time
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
