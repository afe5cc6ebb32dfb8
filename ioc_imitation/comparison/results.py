"""What a comparison found, as a table, as plain data and as a picture."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, replacing, write_text
from ..motions import Demonstration
from ..systems import System

PICTURES = (".html", ".png", ".svg", ".pdf")

COLORS = {
    "triangle": "#e69f00",
    "bilevel": "#0072b2",
    "inverse-lqr": "#56b4e9",
    "max-margin": "#882255",
    "apprenticeship": "#999933",
    "triangle-sos": "#8c564b",
    "hjb-sos": "#332288",
    "cloning": "#d55e00",
    "dagger": "#222222",
    "dmp": "#009e73",
    "promp": "#cc79a7",
    "shifted-mean": "#7b3fb8",
}
"""A method has its colour in every picture and every run. Others take those that are left, by name."""

MOST_PLOTTED = 6
"""A plot has a column for each of the first so many demonstrations."""


@dataclass(eq=False)
class Row:
    """One method's results, by the number of the held-out demonstration.

    Attributes:
        errors: the RMS distance from its recorded positions.
        failures: why there is no motion for it.
        fit_seconds: the CPU time of each fit that ended.
    """

    method: str
    errors: dict[int, float] = field(default_factory=dict)
    motions: dict[int, Demonstration] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    fit_seconds: list[float] = field(default_factory=list)

    @property
    def error(self) -> float | None:
        """The RMS of `errors`. It leaves the failures out, so only rows with none are comparable."""
        return (
            float(np.sqrt(np.mean([self.errors[key] ** 2 for key in sorted(self.errors)])))
            if self.errors
            else None
        )

    @property
    def seconds(self) -> float | None:
        return float(np.mean(self.fit_seconds)) if self.fit_seconds else None

    @property
    def failure(self) -> str:
        return self.failures[min(self.failures)] if self.failures else ""


def check_picture(path: PathLike) -> None:
    if Path(path).suffix.lower() not in PICTURES:
        raise InputError(f"Cannot draw the motions as {path}. End its name in one of: {', '.join(PICTURES)}.")


@dataclass(frozen=True, eq=False)
class Comparison:
    """Rows from the best to the worst: by their failures, and then by their error.

    Attributes:
        skill: whether the errors are path distances of the hand, in metres.
    """

    system: System
    demonstrations: Sequence[Demonstration]
    folds: list[list[int]]
    rows: list[Row]
    notes: list[str]
    skill: bool = False

    @property
    def unit(self) -> str:
        return "m" if self.skill else self.system.position_unit

    @property
    def colors(self) -> dict[str, str]:
        names = sorted((row.method for row in self.rows), key=lambda name: (name != "skill", name))
        spare = cycle([color for name, color in COLORS.items() if name not in names] or COLORS.values())
        return {name: COLORS.get(name) or next(spare) for name in names}

    @property
    def protocol(self) -> list[str]:
        """How the errors were measured."""
        return [
            f"{len(self.demonstrations)} demonstrations, each held out once in {len(self.folds)} folds and "
            f"predicted from its start, goal and {'places' if self.skill else 'duration'}.",
            "Errors are the hand's path distance in m, averaged over the stages."
            if self.skill
            else f"Errors are of position, in {self.unit or 'its units'}.",
        ]

    @property
    def remarks(self) -> list[str]:
        partial = ["A row's error leaves out its failures."] * any(
            row.errors and row.failures for row in self.rows
        )
        return partial + [f"{row.method}, {row.failure}" for row in self.rows if row.failures] + self.notes

    def to_dict(self) -> dict[str, Any]:
        numbers = range(len(self.demonstrations))
        return {
            "unit": self.unit,
            "demonstrations": [each.source for each in self.demonstrations],
            "folds": self.folds,
            "methods": [
                {
                    "method": row.method,
                    "held_out_error": row.error,
                    "fit_seconds": row.seconds,
                    "failures": len(row.failures),
                    "errors": [row.errors.get(number) for number in numbers],
                    "reasons": [row.failures.get(number) for number in numbers],
                }
                for row in self.rows
            ],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        count, width = len(self.demonstrations), max(len("method"), *(len(row.method) for row in self.rows))
        lines = [
            *self.protocol,
            "",
            f"  {'method':{width}}  held out (RMS)     worst  fit (CPU s)  failures",
        ]
        for row in self.rows:
            error, worst, seconds = (
                "-" if value is None else f"{value:.3g}"
                for value in (row.error, max(row.errors.values(), default=None), row.seconds)
            )
            failures = (
                f"{len(row.failures)} of {count}: {row.failure.partition(':')[0]}" if row.failures else "none"
            )
            lines.append(f"  {row.method:{width}}  {error:>14}  {worst:>8}  {seconds:>11}  {failures}")
        remarks = self.remarks
        return "\n".join(
            [
                *lines,
                *[""] * bool(remarks),
                *(textwrap.fill(each, 100, subsequent_indent="  ") for each in remarks),
            ]
        )

    def draw(self, path: PathLike) -> None:
        """Write the ranking with a 3D scene (.html), or plots (.png, .svg, .pdf)."""
        check_picture(path)
        if Path(path).suffix.lower() != ".html":
            self._plot(path)
            return
        from .page import comparison_html

        write_text(path, comparison_html(self))

    def _plot(self, path: PathLike) -> None:
        from matplotlib.figure import Figure

        shown, names = self.demonstrations[:MOST_PLOTTED], self.system.position_names
        figure = Figure(figsize=(2 + 3 * len(shown), max(1.8 * len(names), 3.5)), layout="constrained")
        panels = figure.subplots(len(names), len(shown), squeeze=False, sharex="col")
        lines = {}
        for (joint, number), axes in np.ndenumerate(panels):
            held = shown[number]
            (lines["held out"],) = axes.plot(
                held.time - held.time[0], held.positions[:, joint], color="0.75", linewidth=5
            )
            axes.set_ylim(axes.get_ylim() + 0.3 * np.ptp(axes.get_ylim()) * np.array([-1, 1]))
            for place, row in enumerate(self.rows):
                if motion := row.motions.get(number):
                    style = {"color": self.colors[row.method], "linewidth": 1.2}
                    (lines[row.method],) = axes.plot(
                        motion.time, motion.positions[:, joint], zorder=50 - place, **style
                    )
            panels[0, number].set_title(held.source, fontsize="medium", parse_math=False)
            panels[-1, number].set_xlabel("time (s)")
            unit = self.system.units[joint]
            panels[joint, 0].set_ylabel(names[joint] + f" ({unit})" * bool(unit), parse_math=False)
        figure.legend(list(lines.values()), list(lines), loc="outside right upper")
        with replacing(path) as scratch:
            figure.savefig(scratch)
