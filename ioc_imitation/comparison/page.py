"""`comparison.html`: the ranking, then each held-out demonstration's motions and errors."""

from typing import TYPE_CHECKING

import numpy as np

from ..costs.words import counted, in_unit, listed
from ..report.markup import Html, bullets, definitions, frame, join, note, number, table, tag
from ..report.page import document
from ..viewer.scene import Motions, takes_html

if TYPE_CHECKING:
    from .results import Comparison, Row

HELD_OUT = "held out"

MOST_TAKES, MOST_SHOWN = 20, 3
"""The scene has the first so many demonstrations, and at first shows so many of the best methods."""


def comparison_html(found: "Comparison") -> str:
    sections = {
        "ranking": ("The ranking", _ranking(found)),
        "motions": ("The motions", _scene(found)),
        "errors": ("Each demonstration", _errors(found)),
    }
    if remarks := bullets(found.remarks):
        sections["notes"] = "Failures and notes", remarks
    return document(f"Methods compared on {found.system.name}", definitions(_verdict(found)), sections)


def _verdict(found: "Comparison") -> dict[str, str]:
    """Name the best, and those that the demonstrations do not tell from it. Only whole rows compete."""
    whole, count = [row for row in found.rows if not row.failures], len(found.demonstrations)
    lines = {"Best": f"None: each method failed on some of the {count} demonstrations."}
    if whole:
        best, *others = whole
        lines["Best"] = (
            f"{best.method}, with an error of {in_unit(best.error or 0, found.unit)} RMS on {count} held-out "
            "demonstrations."
        )
        if level := [row.method for row in others if _is_level(row, best)]:
            lines["Not ruled out"] = f"{listed(level)}: too few or too varied results to rank behind it."
    if failed := [f"{row.method} (on {len(row.failures)})" for row in found.rows if row.failures]:
        lines["Failed"] = f"{listed(failed)}."
    return lines


def _is_level(row: "Row", best: "Row") -> bool:
    """Compare squared errors demonstration by demonstration, as all methods share what makes one hard."""
    gaps = np.array([row.errors[key] ** 2 - error**2 for key, error in best.errors.items()])
    return bool(gaps.mean() <= 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)))


def _name(found: "Comparison", row: "Row") -> Html:
    return join(tag("i.swatch", style=f"background:{found.colors[row.method]}"), row.method)


def _ranking(found: "Comparison") -> Html:
    every = [error for row in found.rows for error in row.errors.values()]
    high = max(every, default=0) or 1.0
    low, count = max(min(every, default=0), 1e-6 * high) / 1.2, len(found.demonstrations)

    def dots(row: "Row") -> Html:
        places = 6 + 208 * np.log(np.maximum([*row.errors.values()], low) / low) / np.log(high / low)
        style = f"fill:{found.colors[row.method]};stroke:none;opacity:0.7"
        marks = (tag("circle", cx=round(place, 1), cy=10, r=4, style=style) for place in places.tolist())
        return tag("svg.mark", tag("path.grid", d="M0 10H220"), marks, viewBox="0 0 220 20")

    rows = [
        [
            _name(found, row),
            number(row.error),
            " to ".join(number(end(row.errors.values()), 2) for end in (min, max) if row.errors),
            tag("b.loose", f"{len(row.failures)} of {count}") if row.failures else "none",
            dots(row),
            number(row.seconds, 2),
        ]
        for row in found.rows
    ]
    error = ">RMS error" + f" ({found.unit})" * bool(found.unit)
    return join(
        table(["method", error, ">range", ">failures", "~each error, on a log scale", "~>fit (CPU s)"], rows),
        note(" ".join(found.protocol), " Methods that failed come last, whatever their other errors."),
    )


def _label(found: "Comparison", index: int) -> str:
    fold = next(fold for fold, held in enumerate(found.folds, 1) if index in held)
    return f"{index + 1}. {found.demonstrations[index].source}, fold {fold}"


def _scene(found: "Comparison") -> Html:
    takes: dict[str, Motions] = {
        _label(found, index): {
            HELD_OUT: held,
            **{row.method: row.motions.get(index, []) for row in found.rows},
        }
        for index, held in enumerate(found.demonstrations[:MOST_TAKES])
    }
    hidden, colors = [row.method for row in found.rows[MOST_SHOWN:]], found.colors | {HELD_OUT: "#5b6673"}
    return join(
        tag(
            "p",
            "Pick a held-out demonstration from the menu, and tick the methods to show.",
            f" The menu has the first {counted(len(takes), 'demonstration')}."
            * (len(takes) < len(found.demonstrations)),
        ),
        frame(
            takes_html(found.system, takes, colors=colors, hidden=hidden, ends=HELD_OUT), "The motions in 3D"
        ),
    )


def _errors(found: "Comparison") -> Html:
    def rows(index: int) -> list[list[Html | str]]:
        return [
            [_name(found, row), number(row.errors[index]) if index in row.errors else "failed"]
            for row in found.rows
        ]

    heads = ["method", ">error" + f" ({found.unit})" * bool(found.unit)]
    return join(
        tag("details", tag("summary", _label(found, index)), table(heads, rows(index)))
        for index in range(len(found.demonstrations))
    )
