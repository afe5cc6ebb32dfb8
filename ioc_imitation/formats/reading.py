"""One way in for every kind of recording."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..motions import Demonstration, Motion
from ..systems import Robot, System
from .angles import to_radians
from .arrays import array_table, load_arrays
from .columns import driven, free_fingers
from .echo import echo_log, echo_start
from .gripper import choose_gripper
from .matlab import is_hdf5
from .named_rows import find_layout, row_log
from .options import ReadOptions
from .poses import HAND
from .repair import repair
from .samples import HDF5_FILES, LEROBOT_INFO, ROS2_FILES, Log, choose_episodes, limit_bytes, listing
from .tables import table_log
from .text import TextTable, read_text

_BAGS = (".bag", ".bag.active", "metadata.yaml", *ROS2_FILES)


@dataclass(frozen=True, eq=False)
class Recording:
    """A demonstration, with where its time, positions, velocities and efforts came from.

    Attributes:
        episode: its file or folder and its number there, if that holds episodes.
    """

    demonstration: Demonstration
    origins: dict[str, list[str]]
    accelerations: np.ndarray | None = None
    episode: tuple[str, int] | None = None


def read_demonstration(source: Any, system: System, **options: Any) -> Demonstration:
    """Read one recorded motion of `system`, in SI units and with time starting at 0.

    Args:
        source: the path of a table, a bag, a file of arrays or a LeRobot folder; a data frame; a mapping
            of arrays; or one array of time, positions and optionally velocities and efforts.
        options: the fields of `ReadOptions`.
    """
    return read_recording(source, system, **options).demonstration


def read_demonstrations(sources: Any, system: System, **options: Any) -> list[Demonstration]:
    """Read every episode of a source, or of a list of sources, as `read_demonstration` reads one."""
    several = isinstance(sources, list | tuple)
    return [
        each.demonstration for each in read_recordings(sources if several else [sources], system, **options)
    ]


def read_recording(source: Any, system: System, **options: Any) -> Recording:
    first, *others = read_recordings([source], system, **options)
    if others and first.episode:
        raise InputError(
            f"{first.episode[0]} holds {len(others) + 1} episodes. Choose one, as in --episodes "
            f"{first.episode[1]}, or read them all with `read_demonstrations`."
        )
    return first


def read_recordings(sources: Sequence[Any], system: System, **keywords: Any) -> list[Recording]:
    """Read all episodes of the sources. An option must have an effect on one of them at least."""
    options, recordings, used = ReadOptions(**keywords), [], set[str]()
    for source in sources:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the given arrays"
        with _naming(name):
            log = _log(source, system, options)
            known = to_radians(log, system, options.angle_unit)
            used |= log.used
            if log.episodes is None:
                parts: dict[int | None, Log] = {None: log}
            else:
                used.add("episodes")
                order = np.argsort(log.episodes, kind="stable")
                numbers, starts = np.unique(log.episodes[order], return_index=True)
                rows = dict(zip(numbers.tolist(), np.split(order, starts[1:]), strict=True))
                parts = {
                    number: log.take(rows[number])
                    for number in choose_episodes(rows, options.episode_numbers)
                }
                next(iter(parts.values())).notes = log.notes
        for number, part in parts.items():
            title = name if number is None else f"{name.rstrip(os.sep)} (episode {number})"
            with _naming(title, " Or leave it out with --episodes." * (len(parts) > 1)):
                demonstration, accelerations = _demonstration(part, system, options, title, known)
            recordings.append(
                Recording(
                    demonstration, part.origins, accelerations, None if number is None else (name, number)
                )
            )
    options.refuse_unused(used)
    return recordings


@contextmanager
def _naming(name: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}{remedy}") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error


def _log(source: Any, system: System, options: ReadOptions) -> Log:
    """Read with the library that suits the source, which is imported only then."""
    if not isinstance(source, str | os.PathLike):
        return table_log(array_table(source, system, options), system, options)
    path = Path(source)
    size, suffix = path.stat().st_size, path.suffix.lower()
    if not (path.is_dir() or path.is_file()):
        raise InputError("It is a pipe or a device. Save the recording to a file first.")
    if (path / LEROBOT_INFO).is_file() or (suffix in (".parquet", ".pq") and path.is_file()):
        from .parquet import parquet_log

        return parquet_log(path, system, options)
    if path.is_dir() or path.name.lower().endswith(_BAGS):
        from .bags import bag_log

        return bag_log(path, system, options)
    if suffix in HDF5_FILES or (suffix == ".mat" and is_hdf5(path)):
        from .hdf5 import hdf5_log

        return hdf5_log(path, system, options)
    limit_bytes(size)
    if suffix in (".npz", ".npy", ".mat"):
        return table_log(array_table(load_arrays(path), system, options), system, options)
    if not isinstance(options.time, str | None):
        raise InputError("For a table in a file, `time` is the label of a column.")
    if workbook := suffix in (".xlsx", ".xlsm"):
        from .workbooks import sheet_table

        table = sheet_table(path, system, options)
    elif start := echo_start(text := read_text(path)):
        return echo_log(text, start, system, options)
    else:
        table = TextTable(text)
    layout = find_layout(table, options.patterns)
    log = row_log(table, layout, system, options) if layout else table_log(table, system, options)
    lines = table.lines
    log.place = lambda row: f"line {lines[row]}"  # which lets go of the text
    log.used |= {"episodes"} if workbook else set()
    return log


def _demonstration(
    log: Log, system: System, options: ReadOptions, source: str, unit_known: bool
) -> tuple[Demonstration, np.ndarray | None]:
    """Return the demonstration in a log of one episode, and its accelerations if they are the controls."""
    time, values = repair(log, system, options)
    joints, fingers = values["position"], [*free_fingers(system), options.gripper]
    candidates = {
        joint: joints[joint] for joint in system.position_names if joint in fingers and joint in joints
    } | values["gripper"]
    gripper = choose_gripper(candidates, options.gripper)
    names = tuple(joint for joint in system.position_names if joint in joints and joint not in gripper)
    if not names and HAND not in values["pose"]:
        raise InputError(
            f"It has none of the arm's joints among {listing(system.position_names)}. Check the robot."
        )

    def gather(kind: str, joints: tuple[str, ...]) -> np.ndarray | None:
        lacking = [joint for joint in joints if joint not in values.get(kind, {})]
        if joints and not lacking:
            return np.column_stack([values[kind].pop(joint) for joint in joints])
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
    log.origins.pop("gripper", None)
    log.origins |= {"gripper": gripper[:1]} if gripper else {}
    return Demonstration(
        time,
        np.zeros((len(time), 0)) if positions is None else positions,
        velocities,
        controls,
        names,
        source,
        tuple(log.notes),
        trim=options.window is None,
        gripper=candidates[gripper[0]] if gripper else None,
        gripper_name=gripper[0] if gripper else "gripper",
        hand=values["pose"].pop(HAND, None),
        objects=values["pose"],
        unit_known=unit_known,
    ), accelerations


def read_motion(path: Any, system: System, **options: Any) -> Motion:
    """Read a recording as a motion to play; `options` are those of `read_demonstration`.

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
