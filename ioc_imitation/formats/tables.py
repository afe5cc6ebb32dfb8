"""From a table with a column for each joint to samples."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from .clocks import to_seconds, two_part_seconds
from .columns import PLOTJUGGLER_CLOCK, choose_clock, choose_columns, find, own_labels
from .labels import UNITS, clock_unit, fold, split_unit
from .samples import Samples, listing


class Table(Protocol):
    labels: list[str]
    notes: list[str]

    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        """Return the stamps in the columns `clocks` as they are, and `columns` as floats."""

    def place(self, row: int) -> str:
        """Name a row for a person."""


class _Log(NamedTuple):
    """A vendor's recorder, known by its clock and one more label. It logs targets beside measurements."""

    name: str
    mark: str
    clock: str
    tick: float | None
    patterns: dict[str, str]


_FRANKA = {"position": "q[{i}]", "velocity": "dq[{i}]", "effort": "tau_J[{i}]"}
_LOGS = [
    _Log(
        "An RTDE log",
        "actual_q_0",
        "timestamp",
        None,
        {"position": "actual_q_{i}", "velocity": "actual_qd_{i}"},
    ),
    _Log("A libfranka log", "cmd.o_t_ee_d[0]", "time", 1e-3, {k: f"state.{v}" for k, v in _FRANKA.items()}),
    _Log("A libfranka log", "sent_commands", "duration", 1e-3, _FRANKA),
]


def table_samples(
    table: Table, system: System, patterns: Mapping[str, str], time: str | None, tick: float | None
) -> Samples:
    """Read the joints' columns; `time` names the clock and `tick` is its unit in seconds, if given."""
    labels = table.labels
    said: list[str] = []
    for log in _LOGS:
        if {log.clock, log.mark} <= set(map(fold, labels)):
            time, tick = time or log.clock, tick or (None if time else log.tick)
            if not patterns:
                present = (
                    each for each in log.patterns.items() if find(labels, each[1].format(i=0)) is not None
                )
                patterns, said = dict(present), [f"{log.name}: its actual values are read, not its targets."]
    choice, notes = choose_columns(labels, system, patterns)
    notes += said
    wanted = [
        (kind, joint, column)
        for kind, found in choice.items()
        for joint, column in found.items()
        if joint in system.position_names or joint in system.control_names
    ]
    clocks = choose_clock(labels, time, {column for _, _, column in wanted})
    stamps, series = table.read(clocks, [column for _, _, column in wanted])
    if len(clocks) == 2:
        seconds = two_part_seconds(stamps, table.place)
    else:
        # A step of 1 is more likely a frame or a millisecond than a second, except in a short trajectory CSV.
        own = set(own_labels(system)["position"].values()) & set(labels)
        slowest = (2.0 if own and len(stamps[0]) <= 201 else 1.0) if isinstance(system, Robot) else np.inf
        seconds, said = to_seconds(stamps[0], tick or clock_unit(labels[clocks[0]]), table.place, slowest)
        notes += said
    origins = {"time": [labels[column] for column in clocks]}
    sparse = PLOTJUGGLER_CLOCK in map(str.lower, labels)
    samples = Samples(seconds, {}, origins, table.place, sparse=sparse, notes=table.notes + notes)
    for (kind, joint, column), values in zip(wanted, series, strict=True):
        name, unit = split_unit(labels[column])
        if unit not in UNITS[kind] and (
            fold(joint) in fold(labels[column]).removeprefix(name)
            or {"(", "["} & {*patterns.get(kind, ""), *joint}
        ):
            unit = None  # the brackets belong to the joint's name or to the user's pattern
        if unit is not None and isinstance(system, Robot):
            if unit in UNITS[kind]:
                values = values * UNITS[kind][unit]
                samples.converted.add((kind, joint))
            elif kind == "position":
                raise InputError(
                    f"The unit of {labels[column]!r} is unknown. Use one of {listing(UNITS[kind])}, in UTF-8."
                )
            else:
                samples.notes.append(f"{labels[column]!r} was not read, as its unit is unknown.")
                continue
        samples.values.setdefault(kind, {})[joint] = values
        origins.setdefault(kind, []).append(labels[column])
    return samples
