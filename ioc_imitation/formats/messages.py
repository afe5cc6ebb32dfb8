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


def row_samples(
    table: TextTable, system: System, patterns: Mapping[str, str], time: str | None, tick: float | None
) -> Samples:
    """Read a text table of which each row is a message."""
    labels, messages = table.labels, Messages(system, patterns)
    names, *fields = _layout(labels)
    echoed = "field.header.stamp" in labels and "%time" in labels
    if echoed and time is None:
        clocks, tick = [labels.index("field.header.stamp"), labels.index("%time")], tick or 1e-9
    else:
        clocks = choose_clock(labels, time, set())[:1]
    stamps: list[list[str]] = [[] for _ in clocks]
    lines = []
    for line, cells in table.rows():
        try:
            if echoed:  # the header fits the first message only: later ones may carry other joints
                rest = cells[names[0] :]
                while rest and not rest[-1].strip():
                    rest.pop()
                count = next((index for index, cell in enumerate(rest) if is_number(cell)), len(rest))
                numbers = [number(cell) for cell in rest[count:]]
                if count == 0 < len(rest) or len(numbers) not in (0, count, 2 * count, 3 * count):
                    raise ValueError
                parts = [numbers[start * count : (start + 1) * count] for start in range(3)]
                if not parts[2] and not fields[1]:
                    parts[1:] = [], parts[1] if fields[2] else []
                messages.add([cell.strip() for cell in rest[:count]], *parts)
            elif len(cells) < len(labels) or "".join(cells[len(labels) :]).strip():
                raise ValueError
            else:
                parts = [[number(cells[column]) for column in columns] for columns in fields]
                messages.add([cells[column].strip() for column in names], *parts)
            for column, kept in zip(clocks, stamps, strict=True):
                kept.append(cells[column])
        except InputError:
            raise
        except (ValueError, IndexError) as error:
            raise InputError(
                f"Line {line} does not have a number for each joint. Mend or remove it."
            ) from error
        lines.append(line)
    table.lines = np.array(lines)
    chosen = (
        -1 if len(set(stamps[0])) == 1 else 0
    )  # a publisher that sets no stamp leaves the time of receipt
    label = labels[clocks[chosen]]
    seconds, notes = to_seconds(stamps[chosen], tick or clock_unit(label), table.place, 1.0)
    origins = {
        kind: [labels[column] for column in columns] for kind, columns in zip(KINDS, fields, strict=True)
    }
    samples = messages.samples(seconds, {"time": [label]} | origins, table.place)
    samples.notes += notes
    return samples
