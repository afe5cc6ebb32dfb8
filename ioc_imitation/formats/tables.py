"""From a table with a column for each joint to samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from .clocks import to_seconds, two_part_seconds
from .columns import PLOTJUGGLER_CLOCK, choose_clock, choose_columns, find, own_labels
from .gripper import gripper_labels
from .labels import UNITS, clock_unit, fold, split_unit
from .options import ReadOptions
from .poses import HAND, pose_columns
from .samples import Log, listing


class Table(Protocol):
    labels: list[str]
    notes: list[str]

    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        """Return the stamps in the columns `clocks` as they are, and `columns` as floats."""

    def place(self, row: int) -> str:
        """Name a row for a person."""


class _Recorder(NamedTuple):
    """A vendor's recorder, known by its clock and one more label. It logs targets beside measurements."""

    name: str
    mark: str
    clock: str
    tick: float | None
    patterns: dict[str, str]


_FRANKA = {"position": "q[{i}]", "velocity": "dq[{i}]", "effort": "tau_J[{i}]"}
_RECORDERS = [
    _Recorder(
        "An RTDE log",
        "actual_q_0",
        "timestamp",
        None,
        {"position": "actual_q_{i}", "velocity": "actual_qd_{i}"},
    ),
    _Recorder(
        "A libfranka log", "cmd.o_t_ee_d[0]", "time", 1e-3, {k: f"state.{v}" for k, v in _FRANKA.items()}
    ),
    _Recorder("A libfranka log", "sent_commands", "duration", 1e-3, _FRANKA),
]


def table_log(table: Table, system: System, options: ReadOptions) -> Log:
    """Read the columns of the joints, the gripper and the poses."""
    labels, patterns, time, tick = (
        table.labels,
        options.patterns,
        cast(str | None, options.time),
        options.tick,
    )
    said: list[str] = []
    for recorder in _RECORDERS:
        if {recorder.clock, recorder.mark} <= set(map(fold, labels)):
            time, tick = time or recorder.clock, tick or (None if time else recorder.tick)
            if not patterns:
                present = (
                    each
                    for each in recorder.patterns.items()
                    if find(labels, each[1].format(i=0)) is not None
                )
                patterns, said = (
                    dict(present),
                    [f"{recorder.name}: its actual values are read, not its targets."],
                )
    choice, notes = choose_columns(labels, system, patterns)
    notes += said
    wanted = [
        (kind, joint, column)
        for kind, found in choice.items()
        for joint, column in found.items()
        if joint in system.position_names or joint in system.control_names
    ]
    taken = {column for _, _, column in wanted}
    poses = pose_columns(labels, taken) if isinstance(system, Robot) else {}
    if not choice and HAND not in poses:
        lacking = [label for label in own_labels(system)["position"].values() if find(labels, label) is None]
        raise InputError(
            f"It has no columns for {listing(lacking)}; it has {listing(labels)}. Check that this is the "
            "right robot, or name the columns with --position, as in --position 'angle{n}'."
        )
    taken |= {column for axes in poses.values() for column in axes.values()}
    for name, axes in poses.items():
        if name != HAND or not choice:
            wanted += [("pose", f"{name}.{axis}", column) for axis, column in axes.items()]
    free = [label for column, label in enumerate(labels) if column not in taken]
    wanted += [
        ("gripper", label, labels.index(label)) for label in gripper_labels(free, system, options.gripper)
    ]
    clocks = choose_clock(labels, time, taken, options.rate)
    stamps, series = table.read(clocks, [column for _, _, column in wanted])
    if options.rate is not None:
        seconds = np.arange(len(series[0])) / options.rate
    elif len(clocks) == 2:
        seconds = two_part_seconds(stamps, table.place)
    else:
        # A step of 1 is more likely a frame or a millisecond than a second, except in a short trajectory CSV.
        own = set(own_labels(system)["position"].values()) & set(labels)
        slowest = (2.0 if own and len(stamps[0]) <= 201 else 1.0) if isinstance(system, Robot) else np.inf
        seconds, said = to_seconds(stamps[0], tick or clock_unit(labels[clocks[0]]), table.place, slowest)
        notes += said
    origins = {"time": [labels[column] for column in clocks] or [f"{options.rate:g} Hz, as given"]}
    sparse = PLOTJUGGLER_CLOCK in map(str.lower, labels)
    log = Log(seconds, {}, origins, table.place, sparse=sparse, notes=table.notes + notes)
    for (kind, joint, column), values in zip(wanted, series, strict=True):
        name, unit = split_unit(labels[column])
        if kind == "gripper" or (
            unit not in UNITS[kind]
            and (
                fold(joint) in fold(labels[column]).removeprefix(name)
                or {"(", "["} & {*patterns.get(kind, ""), *joint}
            )
        ):
            unit = None  # the brackets belong to the joint's name or to the user's pattern
        if unit is not None and isinstance(system, Robot):
            if unit in UNITS[kind]:
                values = values * UNITS[kind][unit]
                log.converted.add((kind, joint))
            elif kind in ("position", "pose"):
                raise InputError(
                    f"The unit of {labels[column]!r} is unknown. Use one of {listing(UNITS[kind])}, in UTF-8."
                )
            else:
                log.notes.append(f"{labels[column]!r} was not read, as its unit is unknown.")
                continue
        log.values.setdefault(kind, {})[joint] = values
        origins.setdefault(kind, []).append(labels[column])
    return log
