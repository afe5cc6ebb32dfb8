"""From time stamps of any common kind to seconds since the first one."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from dateutil.parser import isoparse

from ..errors import InputError
from .labels import MISSING, TIME_UNITS, find, fold, is_clock
from .samples import listing

PLOTJUGGLER_CLOCK = "__time"
"""PlotJuggler puts every topic on it, or from 3.17 on `time`, and leaves the other topics' cells empty."""

SKEW = 0.05
"""Two publishers' clocks disagree if their stamps, for one time of receipt, are this many seconds apart."""

_LARGE = re.compile(r"\s*(0*[1-9]\d{3,30}([.,]\d*)?|\d[.,]\d+[eE]\+?(0?[4-9]|1\d))\s*")
_TIME_OF_DAY = re.compile(r"(.*?)(?<![\d:])(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)(?![\d:])(.*)")


def is_date_time(cell: str) -> bool:
    return len(cell) < 60 and bool(_TIME_OF_DAY.fullmatch(cell))


def choose_clock(labels: Sequence[str], wanted: str | None, taken: set[int]) -> list[int]:
    """Return the column of the time, or the two of its seconds and nanoseconds, or none."""
    if wanted is not None:
        if (column := find(labels, wanted)) is None:
            raise InputError(f"It has no column {wanted!r} for --time. It has: {listing(labels)}.")
        return [column]
    found = [column for column, label in enumerate(labels) if column not in taken and is_clock(label)]
    if own := [column for column, label in enumerate(labels) if label.lower() == PLOTJUGGLER_CLOCK]:
        return own[:1]
    if not found or all(fold(labels[column]) in ("sec", "secs") for column in found):
        whole, fine = (
            [
                column
                for column, label in enumerate(labels)
                if re.fullmatch(rf"(.*[_./])?{word}s?", fold(label))
            ]
            for word in ("sec", "n(ano)?sec")
        )
        if len(whole) == len(fine) == 1:
            return whole + fine
    if len(found) > 1:
        raise InputError(f"The time could be {listing(labels[c] for c in found)}. Choose one with --time.")
    return found


def no_clock(labels: Sequence[str]) -> InputError:
    return InputError(
        f"It has no time column among {listing(labels)}. Name it with --time, or give the samples a second "
        "with --rate."
    )


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def is_set(stamps: np.ndarray) -> bool:
    """A simulated clock may start at 0 ns, but zeros later on, or one stamp throughout, were never set."""
    late_zeros = not stamps[np.argmax(stamps != 0) :].all() or (stamps[0] == 0 and stamps.max() > 1e18)
    return not late_zeros and (len(stamps) == 1 or bool(np.ptp(stamps)))


def synchronise(stamps: np.ndarray, receipts: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, str]:
    """Return one publisher's stamps on the clock of another, and what was mended.

    Args:
        stamps, receipts: of its messages, in nanoseconds.
        reference: the same two for the other, shape (2, m).
    """
    origin, (own, received) = reference[1, 0], reference
    if not np.ptp(received) or (is_set(stamps) and (receipts[0] > received[-1] or receipts[-1] < origin)):
        return stamps, ""  # the times of receipt cannot tell
    offsets = own - received
    expected = (
        receipts
        + offsets[0]
        + np.interp(receipts - origin, received - origin, offsets - offsets[0]).astype(int)
    )
    if not is_set(stamps):
        return expected, "are not set"
    low, skew, high = np.sort(stamps - expected)[np.array([1, 5, 9]) * len(stamps) // 10]
    if abs(skew) < 1e9 * SKEW:
        return stamps, ""
    steady = high - low < 1e9 * SKEW
    return (
        stamps - skew if steady else expected,
        f"are {abs(skew) / 1e9:.4g} s {'ahead' if skew > 0 else 'behind'}",
    )


def to_seconds(
    stamps: np.ndarray | Sequence[str], unit: float | None, place: Callable[[int], str], slowest: float
) -> tuple[np.ndarray, list[str]]:
    """Return seconds from a stamp near the start, with NaN for a missing one, and notes.

    Args:
        unit: the seconds in one tick, if known.
        slowest: the step from which ticks of unknown unit are no longer believed to be seconds.
    """
    if isinstance(stamps, np.ndarray) and stamps.dtype.kind in "mM":
        first, ticks, unit = 0.0, (stamps - stamps[0]) / np.timedelta64(1, "s"), 1.0
    elif isinstance(stamps, np.ndarray) and stamps.dtype.kind in "iuf":
        stamps = stamps.astype(float if stamps.dtype.kind == "f" else np.int64)
        with np.errstate(all="ignore"):
            start = stamps[np.argmax(np.isfinite(stamps))]
            first, ticks = float(start), (stamps - start).astype(float)
    elif is_date_time(str(stamps[0])):
        first, ticks, unit = 0.0, _date_times([str(stamp).strip() for stamp in stamps], place), 1.0
    elif str(stamps[0]).endswith(" sec"):  # a MATLAB timetable
        (first, ticks), unit = _numbers([str(stamp).removesuffix(" sec") for stamp in stamps], place), 1.0
    else:
        first, ticks = _numbers([str(stamp) for stamp in stamps], place)
    ticks = np.where(np.abs(ticks) < 1e30, ticks, np.nan)
    if unit is not None:
        return ticks * unit, []
    name = _unit_of(first, ticks[~np.isnan(ticks)], slowest)
    return ticks * TIME_UNITS.get(name, 86400.0), [f"The clock counts {name}."] * (name != "s")


def two_part_seconds(stamps: Sequence[np.ndarray | Sequence[str]], place: Callable[[int], str]) -> np.ndarray:
    """Return seconds from the first stamp, given a column of seconds and one of nanoseconds."""
    whole, fine = (to_seconds(part, 1.0, place, np.inf)[0] for part in stamps)
    return whole + 1e-9 * fine


def _unit_of(first: float, ticks: np.ndarray, slowest: float) -> str:
    steps = np.diff(ticks)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    first += ticks[len(ticks) // 2] if len(ticks) else 0  # the very first row may be a buffer's zeros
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
    ticks, row = np.full(len(stamps), np.nan), 0
    try:
        # The first rows may be empty, or a buffer's zeros.
        first = next(
            (Decimal(each.replace(",", ".")) for each in stamps[:1000] if _LARGE.fullmatch(each)), Decimal(0)
        )
        for row, stamp in enumerate(stamps):
            if stamp.strip().lower() not in MISSING:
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
