"""From time stamps of any common kind to seconds since the first one."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
from dateutil.parser import isoparse

from ..errors import InputError
from .labels import TIME_UNITS

_TIME_OF_DAY = re.compile(r"(.*?)(?<![\d:])(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)(?![\d:])(.*)")


def is_date_time(cell: str) -> bool:
    return len(cell) < 60 and bool(_TIME_OF_DAY.fullmatch(cell))


def to_seconds(
    stamps: np.ndarray | Sequence[str], unit: float | None, place: Callable[[int], str], slowest: float
) -> tuple[np.ndarray, list[str]]:
    """Return seconds from the first stamp, and notes.

    Args:
        unit: the seconds in one tick, if known.
        slowest: the step from which ticks of unknown unit are no longer believed to be seconds.
    """
    if isinstance(stamps, np.ndarray) and stamps.dtype.kind in "mM":
        first, ticks, unit = 0.0, (stamps - stamps[0]) / np.timedelta64(1, "s"), 1.0
    elif isinstance(stamps, np.ndarray) and stamps.dtype.kind in "iuf":
        stamps = stamps.astype(float if stamps.dtype.kind == "f" else np.int64)
        with np.errstate(all="ignore"):
            first, ticks = float(stamps[0]), (stamps - stamps[0]).astype(float)
    elif is_date_time(str(stamps[0])):
        first, ticks, unit = 0.0, _date_times([str(stamp).strip() for stamp in stamps], place), 1.0
    elif str(stamps[0]).endswith(" sec"):  # a MATLAB timetable
        (first, ticks), unit = _numbers([str(stamp).removesuffix(" sec") for stamp in stamps], place), 1.0
    else:
        first, ticks = _numbers([str(stamp) for stamp in stamps], place)
    sound = np.abs(ticks) < 1e30
    if not sound.all():
        raise InputError(f"The time at {place(int(np.argmin(sound)))} is NaN or infinite. Remove that row.")
    if unit is not None:
        return ticks * unit, []
    name = _unit_of(first, ticks, slowest)
    return ticks * TIME_UNITS.get(name, 86400.0), [f"The clock counts {name}."] * (name != "s")


def two_part_seconds(stamps: Sequence[np.ndarray | Sequence[str]], place: Callable[[int], str]) -> np.ndarray:
    """Return seconds from the first stamp, given a column of seconds and one of nanoseconds."""
    whole, fine = (to_seconds(part, 1.0, place, np.inf)[0] for part in stamps)
    return whole + 1e-9 * fine


def _unit_of(first: float, ticks: np.ndarray, slowest: float) -> str:
    steps = np.diff(ticks)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    for name, size in TIME_UNITS.items():
        if 1e9 < first * size < 4e9 and 1e-5 < step * size <= 1:  # Unix time, from 2001 to 2096
            return name
    if 36526 < first < 73050 and 0 < step < 5e-5:  # from 2000 to 2099; as seconds, that is over 20 kHz
        return "days, as a spreadsheet's dates do"
    if step < slowest and step < 5e5:
        return "s"
    if step >= 5e5:  # in any coarser unit, that is two samples a second or fewer
        return "ns"
    raise InputError(
        f"The clock advances by {step:g} a sample, which may not be seconds. "
        "Give its unit with --time-unit s, ms, us or ns."
    )


def _numbers(stamps: list[str], place: Callable[[int], str]) -> tuple[float, np.ndarray]:
    """Subtract in decimal, as a double cannot hold a Unix time to the nanosecond."""
    ticks, row = np.empty(len(stamps)), 0
    try:
        first = Decimal(stamps[0].replace(",", "."))
        for row, stamp in enumerate(stamps):
            ticks[row] = Decimal(stamp.replace(",", ".")) - first
        return float(first), ticks
    except (ArithmeticError, ValueError) as error:
        raise InputError(
            f"The time at {place(row)} is {stamps[row][:40]!r}, which is no number. Mend or remove that row."
        ) from error


def _date_times(stamps: list[str], place: Callable[[int], str]) -> np.ndarray:
    seconds, days = np.empty(len(stamps)), set()
    for row, stamp in enumerate(stamps):
        found = _TIME_OF_DAY.fullmatch(stamp[:60])
        if not found:
            raise InputError(f"The time at {place(row)} is {stamp[:40]!r}. Mend or remove that row.")
        seconds[row] = 3600 * int(found[2] or 0) + 60 * int(found[3]) + float(found[4].replace(",", "."))
        days.add((found[1], found[5]))
    if len(days) == 1:  # within one day and zone, how the date is spelt does not matter
        return np.round(seconds - seconds[0], 9)
    try:
        moments = [isoparse(stamp) for stamp in stamps]
        return np.array([(moment - moments[0]).total_seconds() for moment in moments])
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The dates change during the recording, and {stamps[0][:40]!r} is not a sure way to write one. "
            "Write them as 2024-01-31T23:59:59.999, or as seconds."
        ) from error
