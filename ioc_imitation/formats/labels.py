"""What the label of a column says: its words and its unit."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from ..errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
DEGREE = math.pi / 180
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_CLOCK_UNITS = (
    TIME_UNITS
    | dict.fromkeys(["sec", "secs", "second", "seconds"], 1.0)
    | dict.fromkeys(["msec", "millis", "milliseconds"], 1e-3)
    | dict.fromkeys(["\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"], 1e-6)
    | dict.fromkeys(["nsec", "nanos", "nanoseconds"], 1e-9)
    | {"min": 60.0}
)
_LENGTHS = (
    dict.fromkeys(["rad", "radian", "radians", "m"], 1.0)
    | dict.fromkeys(["deg", "degree", "degrees", "\N{DEGREE SIGN}"], DEGREE)
    | {"mm": 1e-3, "cm": 1e-2, "mrad": 1e-3, "rev": 2 * math.pi}
)
UNITS = {
    "time": _CLOCK_UNITS,
    "position": _LENGTHS,
    "pose": {unit: _LENGTHS[unit] for unit in ("m", "cm", "mm")},
    "velocity": {unit + per: size for unit, size in _LENGTHS.items() for per in ("/s", "/sec", "s", "ps", "")}
    | {"rpm": math.pi / 30},
    "acceleration": {unit + "/s2": size for unit, size in _LENGTHS.items()},
    "effort": {"nm": 1.0, "n": 1.0, "mnm": 1e-3, "nmm": 1e-3, "ncm": 1e-2},
}
"""For each kind of value, the size of each unit in SI units."""

_LONGEST = 300
_BRACKETED = re.compile(r"(.+?)[\s_]*[\[(]\s*([^\d\s\[\]()][^\[\]()]*)[\])]")
_SUFFIXED = re.compile(
    r"(.+?)(?:[\s_]+in)?[\s_/]+((?:rad|radians|deg|degrees|mm)(?:[_/]s|_per_s|ps)?|rpm|nm)", re.IGNORECASE
)
_CLOCK = re.compile(
    r"(?:(?:obs|observations?|data)[./])?(?:(?:elapsed|relative|rel|ros|sim|unix|epoch|header|wall|system)[_./]?)?"
    r"(?:t|ts|tout|times?|time_?stamps?|stamps?|date_?time|time_from_start|elapsed|secs?|seconds)"
    rf"(?:(?:_in)?[_/]+({'|'.join(_CLOCK_UNITS)}))?"
)


@lru_cache(maxsize=1 << 15)
def fold(label: str) -> str:
    """Remove the differences of letter case and spacing, and the marks that recorders put in front."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", label[:_LONGEST]).casefold()).strip("_%#'")


@lru_cache(maxsize=1 << 15)
def split_unit(label: str) -> tuple[str, str | None]:
    """Return the folded name and the unit, as in `Elbow angle [deg]` or `q1_deg`."""
    label = unicodedata.normalize("NFKC", label.strip()[:_LONGEST])
    found = _BRACKETED.fullmatch(label) or _SUFFIXED.fullmatch(label)
    if not found:
        return fold(label), None
    return fold(found[1]), re.sub(r"[\s_*·.^-]|per", "", found[2].casefold())


def squeeze(label: str) -> str:
    """Remove the difference between `joint_1` and `joint1` too."""
    return fold(label).replace("_", "")


def find(labels: Sequence[str], wanted: str) -> int | None:
    """Return the column with this label, spelt exactly or else up to case, spacing and unit."""
    for same in (
        lambda label: label == wanted,
        lambda label: fold(wanted) in (fold(label), split_unit(label)[0]),
        lambda label: squeeze(label) == squeeze(wanted),
    ):
        if found := [column for column, label in enumerate(labels) if same(label)]:
            return only(found, labels)
    return None


def only(columns: list[int], labels: Sequence[str]) -> int:
    if len(columns) > 1:
        raise InputError(
            f"Columns {columns[0] + 1} and {columns[1] + 1} are both {labels[columns[0]]!r}. Remove one."
        )
    return columns[0]


def is_unit(cell: str) -> bool:
    unit = split_unit(f"x [{cell.strip(' []()')}]")[1]
    return any(unit in units for units in UNITS.values())


@lru_cache(maxsize=1 << 15)
def is_clock(label: str) -> bool:
    return bool(_CLOCK.fullmatch(split_unit(label)[0]))


def clock_unit(label: str) -> float | None:
    """Return the seconds in one tick of a clock, if its label says."""
    name, unit = split_unit(label)
    found = _CLOCK.fullmatch(name)
    return _CLOCK_UNITS.get(unit or (found and found[1]) or "")
