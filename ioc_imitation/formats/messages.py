"""Joint states as messages, each of which names the joints that it carries."""

import re
from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..systems import System
from .clocks import to_seconds
from .columns import choose_clock, find
from .labels import clock_unit, fold
from .samples import Samples, limit_samples, listing
from .text import TextTable, is_number, number

KINDS = ("position", "velocity", "effort")
_NAME_COLUMN = re.compile(r"(.*[./_])?(?:name(\[\d+\]|[./]?\d+))|joint|joint_name|name")


class Messages:
    """Collects the values of a system's joints compactly, whatever order or subset each message has."""

    def __init__(self, system: System, patterns: Mapping[str, str]) -> None:
        self.count = 0
        self._joints = system.position_names
        self._kinds = [kind for kind in KINDS if not patterns or kind in patterns or kind == "position"]
        self._layouts: dict[tuple[str, tuple[str, ...]], tuple[array[int], bytearray]] = {}

    def add(self, names: Sequence[str], *fields: Any) -> None:
        """Add a message's positions, velocities and efforts; a field of another length is absent."""
        layout = tuple(names)
        for kind, values in zip(KINDS, fields, strict=False):
            if len(values) == len(layout) and kind in self._kinds:
                if (kind, layout) not in self._layouts:
                    self._layouts[kind, layout] = array("q"), bytearray()
                rows, kept = self._layouts[kind, layout]
                rows.append(self.count)
                kept += np.asarray(values, float).tobytes()
        self.count += 1
        limit_samples(self.count)

    def samples(
        self, time: np.ndarray, origins: dict[str, list[str]], place: Callable[[int], str]
    ) -> Samples:
        seen = list(dict.fromkeys(name for _, layout in self._layouts for name in layout))
        folded = {fold(joint): joint for joint in self._joints if joint not in seen}
        joints = {name: name if name in self._joints else folded.get(fold(name)) for name in seen}
        values: dict[str, dict[str, np.ndarray]] = {}
        while self._layouts:
            (kind, layout), (rows, kept) = self._layouts.popitem()
            block = np.frombuffer(kept).reshape(len(rows), len(layout))
            for name, series in zip(layout, block.T, strict=True):
                if (joint := joints[name]) is None:
                    continue
                if layout.count(name) > 1:
                    raise InputError(
                        f"{place(rows[0]).capitalize()} names {name!r} twice. Mend its publisher."
                    )
                if kind == "position" and np.isnan(series).any():
                    where = place(rows[int(np.argmax(np.isnan(series)))])
                    raise InputError(f"The position of {name} at {where} is NaN or empty. Remove it.")
                if joint not in values.setdefault(kind, {}):
                    values[kind][joint] = np.full(self.count, np.nan)
                values[kind][joint][np.asarray(rows)] = series
        if "position" not in values:
            raise InputError(
                f"It has positions of {listing(seen) or 'no joint'}, but the robot's joints are "
                f"{listing(self._joints)}. Give the robot that was recorded."
            )
        others = [name for name in seen if joints[name] is None]
        notes = [f"Recorded, but no free joint of the robot: {listing(others)}."] * bool(others)
        return Samples(time, values, origins, place, sparse=True, notes=notes)


def has_name_columns(labels: Sequence[str]) -> bool:
    """Say whether rows name their joints, as those of `rostopic echo -p` or a table in long form do."""
    return bool(_layout(labels)[1])


def _layout(labels: Sequence[str]) -> list[list[int]]:
    """Return the columns of the names, and of the positions, velocities and efforts that go with them."""
    names = {
        column: found for column, label in enumerate(labels) if (found := _NAME_COLUMN.fullmatch(fold(label)))
    }
    layout = [list(names)]
    for kind in KINDS:
        columns = [find(labels, f"{found[1] or ''}{kind}{found[2] or ''}") for found in names.values()]
        layout.append([column for column in columns if column is not None])
    return layout


def _by_header(cells: list[str], layout: list[list[int]], width: int) -> list[list[Any]]:
    if len(cells) < width or "".join(cells[width:]).strip() or any(is_number(cells[c]) for c in layout[0]):
        raise ValueError("the row does not fit the header")
    names = [cells[column].strip() for column in layout[0]]
    return [names, *([number(cells[column]) for column in columns] for columns in layout[1:])]


def _by_order(cells: list[str], layout: list[list[int]]) -> list[list[Any]]:
    """Read a row of `rostopic echo -p`, whose header fits the first message only: names, then numbers."""
    rest = [cell.strip() for cell in cells[layout[0][0] :]]
    while rest and not rest[-1]:
        rest.pop()
    count = next((index for index, cell in enumerate(rest) if is_number(cell)), len(rest))
    numbers = [number(cell) for cell in rest[count:]]
    if len(cells) < layout[0][0] or len(numbers) not in (count, 2 * count, 3 * count):
        raise ValueError("the numbers do not fit the names")
    position, second, third = (numbers[start * count : (start + 1) * count] for start in range(3))
    if not third and layout[3] and not layout[2]:  # this publisher gives efforts but no velocities
        second, third = [], second
    return [rest[:count], position, second, third]


def row_samples(
    table: TextTable, system: System, patterns: Mapping[str, str], time: str | None, tick: float | None
) -> Samples:
    """Read a text table of which each row is a message."""
    labels, messages = table.labels, Messages(system, patterns)
    layout = _layout(labels)
    stamp = find(labels, "field.header.stamp")
    echoed = stamp is not None and [c for part in layout for c in part] == [*range(layout[0][0], len(labels))]
    if stamp is not None and time is None:
        receipt = find(labels, "%time")
        clocks, tick = [stamp, stamp if receipt is None else receipt], tick or 1e-9
    else:
        clocks = choose_clock(labels, time, set())
        if len(clocks) > 1:
            raise InputError("Its time is in two columns. Add them into one, and name that with --time.")
    stamps: list[list[str]] = [[] for _ in clocks]
    lines = []
    for line, cells in table.rows():
        try:
            try:
                message = _by_header(cells, layout, len(labels))
            except ValueError:
                if not echoed:
                    raise
                message = _by_order(cells, layout)
            messages.add(*message)
            for column, kept in zip(clocks, stamps, strict=True):
                kept.append(cells[column])
        except InputError:
            raise
        except (ValueError, IndexError) as error:
            raise InputError(
                f"Line {line} does not have a number for each joint. Mend or remove it."
            ) from error
        lines.append(line)
    if not lines:
        raise InputError("It has no row under its header. Record a whole motion.")
    table.lines = np.array(lines)
    chosen = (
        -1 if len(set(stamps[0])) == 1 else 0
    )  # a publisher that sets no stamp leaves the time of receipt
    label = labels[clocks[chosen]]
    seconds, notes = to_seconds(stamps[chosen], tick or clock_unit(label), table.place, 1.0)
    origins = {
        kind: [labels[column] for column in columns] for kind, columns in zip(KINDS, layout[1:], strict=True)
    }
    samples = messages.samples(seconds, {"time": [label]} | origins, table.place)
    samples.notes += notes
    return samples
