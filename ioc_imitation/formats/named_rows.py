"""Text tables whose rows name their joints, as those of `rostopic echo -p` or a table in long form do."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from .clocks import choose_clock, to_seconds, two_part_seconds
from .columns import NOT_OF_JOINTS, WORDS
from .labels import UNITS, clock_unit, find, split_unit
from .messages import KINDS, Messages
from .options import ReadOptions
from .samples import Log, listing
from .text import TextTable, is_number, number

_INDEXED = re.compile(r"(.*?)(?:\[(\d{1,4})\]|[./_]?(\d{1,4}))?", re.DOTALL)
_LAST_WORD = re.compile(r"(.*[./_])?(.*)", re.DOTALL)
_NAMES = re.compile(r"(.*[./_])??(?:joint_?names?|names?)|joint")
_LIST = re.compile(r"\s*(?:array\('d', )?[\[(](.*?)[\])]+\s*", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """The columns of the names, and of the positions, velocities and efforts that go with them.

    Attributes:
        listed: whether one cell holds all the names, as in "['a', 'b']". So may one cell the values.
    """

    names: list[int]
    fields: list[list[int]]
    listed: bool


def _split(label: str) -> tuple[str, int]:
    """Return a label's stem and its index, or -1 if it has none."""
    found = _INDEXED.fullmatch(split_unit(label)[0])
    assert found is not None
    return found[1], int(found[2] or found[3] or -1)


def find_layout(table: TextTable, patterns: Mapping[str, str]) -> Layout | None:
    """Return None if the rows do not name their joints."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for column, label in enumerate(table.labels):
        stem, index = _split(label)
        families[stem][index] = column
    given = {kind: _split(re.sub(r"\{[in]\}", "0", pattern))[0] for kind, pattern in patterns.items()}
    layouts: dict[str, Layout] = {}
    # Positions go with the names that are nearest to them, so those come last.
    for stem in sorted(filter(_NAMES.fullmatch, families), key=len):
        names, prefix = families[stem], _NAMES.findall(stem)[0]
        alone = list(names) == [-1]
        if stem == "joint" and not alone:
            continue  # joint1 and joint2 hold numbers
        listed = alone and any(map(_LIST.fullmatch, next(table.rows(), (0, []))[1][names[-1] :][:1]))

        def columns(other: str, names: dict[int, int] = names, listed: bool = listed) -> list[int]:
            own = families.get(other, {})
            return [own[index] for index in (sorted(own) if listed else names) if index in own]

        for other in families:
            head, word = _LAST_WORD.findall(other)[0]
            near = head == prefix if alone and not listed else head.startswith(prefix)
            usual = word in WORDS["position"].split() and NOT_OF_JOINTS.isdisjoint(re.split("[./_]", head))
            if other != stem and columns(other) and ((near and usual) or other == given.get("position")):
                rates = [
                    columns(given.get(kind, ""))
                    or next(filter(None, (columns(head + each) for each in WORDS[kind].split())), [])
                    for kind in KINDS[1:]
                ]
                layouts[other] = Layout(list(names.values()), [columns(other), *rates], listed)
    if "position" in given and given["position"] not in layouts and "{joint}" not in patterns["position"]:
        return None
    if len(layouts) > 1 and given.get("position") not in layouts:
        options = [
            re.sub(r"\d+(?=\]?$)", "{i}", table.labels[each.fields[0][0]]) for each in layouts.values()
        ]
        raise InputError(f"The positions could be {' or '.join(options[:8])}. Give one as --position.")
    return layouts.get(given.get("position", "")) or next(iter(layouts.values()), None)


def _items(cells: list[str]) -> list[str]:
    """Return the cells, or the entries of the list that a single one holds."""
    found = _LIST.fullmatch(cells[0]) if len(cells) == 1 else None
    return [each.strip(" '\"") for each in found[1].split(",") if each.strip()] if found else cells


def _by_header(cells: list[str], layout: Layout, width: int) -> list[list[Any]]:
    if len(cells) < width or "".join(cells[width:]).strip() or any(is_number(cells[c]) for c in layout.names):
        raise ValueError("the row does not fit the header")
    names, *fields = ([cells[column].strip() for column in each] for each in (layout.names, *layout.fields))
    if layout.listed:
        names, *fields = map(_items, [names, *fields])
        if len(fields[0]) != len(names):
            raise ValueError("the numbers do not fit the names")
    return [names, *([number(cell) for cell in field] for field in fields)]


def _by_order(cells: list[str], layout: Layout) -> list[list[Any]]:
    """Read a row of `rostopic echo -p`, whose header fits the first message only: names, then numbers."""
    rest = [cell.strip() for cell in cells[layout.names[0] :]]
    while rest and not rest[-1]:
        rest.pop()
    count = next((index for index, cell in enumerate(rest) if is_number(cell)), len(rest))
    numbers = [number(cell) for cell in rest[count:]]
    if len(cells) < layout.names[0] or len(numbers) not in (count, 2 * count, 3 * count):
        raise ValueError("the numbers do not fit the names")
    position, second, third = (numbers[start * count : (start + 1) * count] for start in range(3))
    if not third and layout.fields[2] and not layout.fields[1]:  # efforts are published, but no velocities
        second, third = [], second
    return [rest[:count], position, second, third]


def row_log(
    table: TextTable,
    layout: Layout,
    system: System,
    options: ReadOptions,
) -> Log:
    """Read a text table of which each row is a message."""
    labels, messages = (
        table.labels,
        Messages(system, options, options.position if "{joint}" in (options.position or "") else None),
    )
    time, tick = cast(str | None, options.time), options.tick
    stamp = find(labels, "field.header.stamp")
    used = [column for part in (layout.names, *layout.fields) for column in part]
    for column in used:
        find(labels, labels[column])  # refuses a label that is there twice
    echoed = stamp is not None and used == [*range(used[0], len(labels))]
    stamped = stamp is not None and time is None
    if stamp is not None and stamped:
        receipt = find(labels, "%time")
        clocks, tick = [stamp, stamp if receipt is None else receipt], tick or 1e-9
    else:
        if not (clocks := choose_clock(labels, time, set())):
            raise InputError(
                f"It has no time column among {listing(labels)}. Name it with --time, or add one."
            )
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
    notes: list[str] = []
    if len(clocks) == 2 and not stamped:
        seconds = two_part_seconds(stamps, table.place)
    elif (
        stamped
        and tick == 1e-9
        and all(each.strip().isdecimal() and len(each) < 20 for part in stamps for each in part)
    ):
        ticks, _, notes = messages.clock(*np.array(stamps).astype(np.uint64).astype(int))
        seconds, clocks = (ticks - ticks[0]) / 1e9, clocks[:1]
    else:
        # A publisher that sets no stamp leaves the time of receipt.
        chosen = -1 if len(set(stamps[0])) == 1 else 0
        clocks = [clocks[chosen]]
        seconds, notes = to_seconds(stamps[chosen], tick or clock_unit(labels[clocks[0]]), table.place, 1.0)
    origins = {
        kind: [labels[column] for column in columns]
        for kind, columns in zip(("time", *KINDS), (clocks, *layout.fields), strict=True)
    }
    log = messages.log(seconds, origins, table.place)
    log.notes += notes
    log.used |= {"time", "time_unit"} if len(clocks) == 1 else {"time"}
    if isinstance(system, Robot):
        _convert_units(log)
    return log


def _convert_units(log: Log) -> None:
    for kind in set(KINDS) & set(log.values):
        by_joint = log.values[kind]
        unit, *others = {split_unit(label)[1] for label in log.origins[kind]} or {None}
        if others or unit not in (None, *UNITS[kind]):
            raise InputError(
                f"{listing(log.origins[kind])} must all have one of the units {listing(UNITS[kind])}."
            )
        for joint in by_joint if unit else ():
            by_joint[joint] *= UNITS[kind][unit or ""]
            log.units[kind, joint] = UNITS[kind][unit or ""]
