"""From columns to a log: the one path of text, spreadsheets, arrays, Parquet and HDF5."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from ..systems.chains import angle_names
from .clocks import PLOTJUGGLER_CLOCK, choose_clock, is_date_time, no_clock, to_seconds, two_part_seconds
from .columns import Choice, arm_joints, choose_columns, driven, own_labels
from .gripper import gripper_labels
from .labels import UNITS, clock_unit, find, fold, split_unit
from .options import ReadOptions
from .poses import HAND, pose_columns
from .samples import Log, listing

EPISODE = "episode_index"
_EPISODE_LABELS = (EPISODE, "episode", "episode_id")


class Table(ABC):
    """Labelled columns, of which only the chosen ones are read.

    Attributes:
        headerless: whether the labels merely count the columns.
        rate: the samples a second, if the file states them apart from its columns.
        angle_unit: the same for the unit of its angles.
    """

    labels: list[str]
    notes: list[str]
    headerless = False
    rate: float | None = None
    angle_unit: str | None = None

    @abstractmethod
    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        """Return the stamps in the columns `clocks` as they are, and `columns` as floats."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Name a row for a person."""

    def spell_out(self, pattern: str, system: System) -> str:
        """Return the column pattern that a user's stands for."""
        return pattern


class _Recorder(NamedTuple):
    """A vendor's recorder, known by its clock and one more label. It logs targets beside measurements."""

    name: str
    mark: str
    clock: str
    tick: float | None
    patterns: dict[str, str]


_RTDE = {"position": "actual_q_{i}", "velocity": "actual_qd_{i}"}
_FRANKA = {"position": "q[{i}]", "velocity": "dq[{i}]", "effort": "tau_J[{i}]"}
_RECORDERS = [
    _Recorder("An RTDE log", "actual_q_0", "timestamp", None, _RTDE),
    _Recorder(
        "A libfranka log", "cmd.o_t_ee_d[0]", "time", 1e-3, {k: f"state.{v}" for k, v in _FRANKA.items()}
    ),
    _Recorder("A libfranka log", "sent_commands", "duration", 1e-3, _FRANKA),
]


def table_log(table: Table, system: System, options: ReadOptions) -> Log:
    """Read the columns of the clock, the joints, the gripper and the poses."""
    labels, notes, tick = table.labels, [], options.tick
    time = options.time if isinstance(options.time, str | None) else "time"
    patterns = {kind: table.spell_out(pattern, system) for kind, pattern in options.patterns.items()}
    if table.headerless and patterns:
        time = time or (None if options.rate else "1")
    elif table.headerless:
        labels = _default_labels(len(labels), system, options)
        notes.append(f"Columns without names are taken as {listing(labels)}.")
    for recorder in _RECORDERS:
        if {recorder.clock, recorder.mark} <= set(map(fold, labels)):
            time, tick = time or recorder.clock, tick or (None if time else recorder.tick)
            if not patterns:
                patterns = {
                    k: v for k, v in recorder.patterns.items() if find(labels, v.format(i=0)) is not None
                }
                notes.append(f"{recorder.name}: its actual values are read, not its targets.")
    choice, said = choose_columns(labels, system, patterns)
    wanted = _wanted(labels, choice, system, options)
    taken = [column for _, _, column in wanted]
    clocks = choose_clock(labels, time, set(taken))
    if not choice and (
        unread := [label for column, label in enumerate(labels) if column not in taken + clocks]
    ):
        notes.append(
            f"It has no joints of the robot, so the hand's poses are read, and not {listing(unread)}."
        )
    if not clocks and not (options.rate or table.rate):
        raise no_clock(labels)
    episodes = [column for column, label in enumerate(labels) if fold(label) in _EPISODE_LABELS][:1]
    stamps, series = table.read(clocks + episodes, taken)
    sparse = PLOTJUGGLER_CLOCK in map(str.lower, labels)
    log = Log(
        np.zeros(0), {}, {}, table.place, sparse, used={"time", "rate"}, notes=table.notes + said + notes
    )
    if episodes:
        log.episodes = _episode_numbers(np.asarray(stamps.pop()))
    # A step of 1 is more likely a frame or a millisecond than a second, except in a short trajectory CSV.
    own = set(own_labels(system)["position"].values()) & set(table.labels)
    slowest = (2.0 if own and len(series[0]) <= 201 else 1.0) if isinstance(system, Robot) else np.inf
    if not isinstance(options.time, str | None) and not np.ndim(options.time):
        tick = tick or 1.0
    _set_clock(
        log,
        dict(zip([labels[column] for column in clocks], stamps, strict=True)),
        tick,
        slowest,
        options.rate,
    )
    if not len(log.time):
        rate = options.rate or table.rate or np.nan
        _check_rate(options.rate, table.rate)
        log.time, log.origins["time"] = np.arange(len(series[0])) / rate, [f"{rate:g} Hz"]
    for (kind, name, column), values in zip(wanted, series, strict=True):
        unit = _unit(labels[column], kind, name, patterns) if isinstance(system, Robot) else None
        if unit is None and kind in ("position", "velocity", "acceleration") and name in angle_names(system):
            unit = table.angle_unit and table.angle_unit + "/s2" * (kind == "acceleration")
        if unit is not None and unit not in UNITS[kind]:
            if kind == "position":
                raise InputError(
                    f"The unit of {labels[column]!r} is unknown. Use one of {listing(UNITS[kind])}."
                )
            log.notes.append(f"{labels[column]!r} was not read, as its unit is unknown.")
            continue
        if unit is not None:
            log.units[kind, name] = UNITS[kind][unit]
        log.values.setdefault(kind, {})[name] = values if unit is None else values * UNITS[kind][unit]
        log.origins.setdefault(kind, []).append(labels[column])
    return log


def _default_labels(width: int, system: System, options: ReadOptions) -> list[str]:
    """Return labels for columns that have none: time, positions, velocities, efforts."""
    if isinstance(options.time, str):
        raise InputError(
            "Its columns have no names. With --time, give theirs by number, as in --position 2,3."
        )
    own, layouts = own_labels(system), []
    for joints in system.position_names, arm_joints(system):
        labels = [own["position"][joint] for joint in joints]
        layouts.append(labels)
        if isinstance(system, Robot):
            labels = labels + [own["velocity"][joint] for joint in joints]
            layouts += [labels, labels + [own["effort"][joint] for joint in joints]]
        pushed = [name for name in driven(system) if name in joints or name not in system.position_names]
        layouts.append(labels + [own["effort"][name] for name in pushed])
    for labels in layouts * bool(options.rate) + [["time", *each] for each in layouts]:
        if len(labels) == width:
            return labels
    raise InputError(
        f"Its {width} columns have no names, and that number does not fit time, {listing(layouts[0])}, with "
        f"or "
        "without velocities and efforts. Name the columns, or give them by number, as in --position 2,3. "
        "Without a clock, give --rate."
    )


def _wanted(
    labels: list[str], choice: Choice, system: System, options: ReadOptions
) -> list[tuple[str, str, int]]:
    """Return the kind, the name and the column of each signal to read."""
    known = {*system.position_names, *system.control_names}
    wanted = [
        (kind, key, column) for kind, part in choice.items() for key, column in part.items() if key in known
    ]
    taken = {column for part in choice.values() for column in part.values()}
    poses = pose_columns(labels, taken) if isinstance(system, Robot) else {}
    if not any(kind == "position" for kind, _, _ in wanted) and (choice or HAND not in poses):
        lacking = [label for label in own_labels(system)["position"].values() if find(labels, label) is None]
        raise InputError(
            f"It has no columns for {listing(lacking)}; it has {listing(labels)}. Check that this is the "
            "right robot, or give --position a pattern such as 'angle{n}', a list, or an array's name."
        )
    for name, axes in poses.items():
        taken |= set(axes.values())
        if name != HAND or not choice:
            wanted += [("pose", f"{name}.{axis}", column) for axis, column in axes.items()]
    if options.gripper not in choice.get("position", ()):
        free = [label for column, label in enumerate(labels) if options.gripper or column not in taken]
        wanted += [("gripper", label, labels.index(label)) for label in gripper_labels(free, system, options)]
    return wanted


def _set_clock(
    log: Log, stamps: Mapping[str, Any], tick: float | None, slowest: float, rate: float | None
) -> None:
    """Set the time from the clock's columns, unless there is a rate and they count no seconds."""
    time = np.zeros(0)
    if len(stamps) == 2:
        time = two_part_seconds(list(stamps.values()), log.place)
    elif stamps:
        ((label, ticks),) = stamps.items()
        time, notes = to_seconds(ticks, tick or clock_unit(label), log.place, np.inf if rate else slowest)
        log.notes += notes
        if np.asarray(ticks[:1]).dtype.kind not in "mM" and not is_date_time(str(ticks[0])):
            log.used.add("time_unit")
    if rate is not None:
        steps = np.diff(time)
        if not (steps > 0).any() or (step := float(np.median(steps[steps > 0]))) == 1:  # unset, or a counter
            return
        _check_rate(rate, 1 / step)
    log.time, log.origins["time"] = time, list(stamps)


def _check_rate(given: float | None, stated: float | None) -> None:
    if given and stated and abs(given / stated - 1) > 0.02:
        raise InputError(
            f"It has a clock of its own, at {stated:.4g} Hz and not {given:g}. Leave out --rate."
        )


def _episode_numbers(labels: np.ndarray) -> np.ndarray:
    """Return the episodes' own numbers or, where they have names, count them in order of appearance."""
    names, first, index = np.unique(labels.astype(str) if labels.dtype.kind == "O" else labels, True, True)
    if all(str(name).strip().removesuffix(".0").isdecimal() for name in names):
        return names.astype(float).astype(int)[index]
    return np.argsort(np.argsort(first))[index]


def _unit(label: str, kind: str, name: str, patterns: Mapping[str, str]) -> str | None:
    stem, unit = split_unit(label)
    if kind == "gripper":
        return None
    # The brackets may belong to the joint's name or to the user's pattern.
    borrowed = fold(name) in fold(label).removeprefix(stem) or {"(", "["} & {*patterns.get(kind, ""), *name}
    return None if unit not in UNITS[kind] and borrowed else unit
