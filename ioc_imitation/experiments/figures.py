"""A picture of each result."""

import itertools
from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np
from matplotlib.figure import Figure

from .results import Result
from .trials import two_link

COLOURS = {"hjb-sos": "#0072b2", "triangle-sos": "#d55e00", "triangle": "#009e73"}


def _panels(result: Result, rows: int, columns: int, size: float = 3.2, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(size * columns, 7), size * rows + 0.6), layout="constrained")
    figure.suptitle(result.title, fontsize="medium", wrap=True)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _lines(across: str, measure: str, *, logarithmic: bool = True) -> Callable[[Result], Figure]:
    """Draw means and standard errors against one of the cases' settings, with a panel for the others."""

    def draw(result: Result) -> Figure:
        def rest(row: Any) -> str:
            return ", ".join(f"{key} {value}" for key, value in row.case.items() if key != across)

        groups = [(label, list(rows)) for label, rows in itertools.groupby(result.rows, rest)]
        figure, panels = _panels(result, -(-len(groups) // 2), min(len(groups), 2), 4, sharey=True)
        for axes, (label, rows) in zip(panels.flat, groups, strict=True):
            places = range(len(rows))
            for method in rows[0].cells:
                cells = [row.cells[method] for row in rows]
                means = np.array([cell.mean for cell in cells], float)
                errors = [
                    cell.deviation / np.sqrt(len(cell.values)) if cell.deviation else 0 for cell in cells
                ]
                axes.errorbar(
                    places, means, errors, marker="o", capsize=3, color=COLOURS[method], label=method
                )
            if any(row.published for row in rows):
                for side, method in enumerate(("hjb-sos", "triangle-sos")):
                    values = [
                        float(row.published[side].split()[0]) if row.published else np.nan for row in rows
                    ]
                    axes.plot(places, values, "x:", color=COLOURS[method], label=f"{method}, published")
            axes.set_xticks(places, [f"{row.case[across]:g}" for row in rows])
            axes.set(title=label, xlabel=across, ylabel=measure, yscale="log" if logarithmic else "linear")
        panels[0, 0].legend(fontsize="small")
        return figure

    return draw


def _paths(result: Result) -> Figure:
    figure, panels = _panels(result, 1, len(result.curves), sharex=True, sharey=True)
    for axes, (name, states) in zip(panels.flat, result.curves.items(), strict=True):
        axes.plot(*np.transpose(result.curves["expert"]), color="0.7", zorder=0)
        if states:
            axes.scatter(*np.transpose(states), c=np.arange(len(states)), s=10)
        axes.set(title=name if states else f"{name} failed", xlabel="x1", ylabel="x2", aspect=1)
        axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    return figure


def _snapshots(result: Result) -> Figure:
    arm, moments = two_link(), (0, 20, 30, 50, 70, 80, 100)
    origins = [arm.frame_placement(arm.x[:2], frame)[1] for frame in (*arm.joints, arm.hand)]
    skeleton = ca.Function("skeleton", [arm.x], [ca.horzcat(*origins)[:2, :]])
    figure, panels = _panels(result, len(result.curves), len(moments), 1.6, sharex=True, sharey=True)
    for row, (name, states) in zip(panels, result.curves.items(), strict=True):
        row[0].set_ylabel(name if states else f"{name} failed")
        for axes, moment in zip(row, moments, strict=True):
            axes.plot(*skeleton(result.curves["expert"][moment]).full(), color="0.85", linewidth=6)
            if states:
                axes.plot(*skeleton(states[moment]).full(), "o-", color=COLOURS.get(name, "black"))
            axes.margins(0.1, 0.6)
            axes.set(aspect=1, xticks=[], yticks=[], title=f"{moment / 100:g} s" * (name == "expert"))
    return figure


def _contours(result: Result) -> Figure:
    figure, panels = _panels(result, len(result.rows), len(result.rows[0].cells))
    for line, row, grids in zip(panels, result.rows, result.curves["values"], strict=True):
        for axes, (method, values) in zip(line, grids.items(), strict=True):
            if values:
                axes.contourf(*[np.linspace(-1, 1, len(values))] * 2, values, 14)
            axes.plot(*np.transpose(result.curves["expert"]), "r+")
            title = (
                method + f", degree {row.case['degree']}" * (method != "triangle") + " failed" * (not values)
            )
            axes.set(title=title, xlabel="x1", ylabel="x2", aspect=1)
    return figure


DRAWINGS: dict[str, Callable[[Result], Figure]] = {
    "figure2": _lines("degree", "error (9)", logarithmic=False),
    "figure3": _paths,
    "figure4": _paths,
    "figure5": _snapshots,
    "figure6": _contours,
    "figure7": _lines("degree", "error (9)", logarithmic=False),
    "table1": _lines("demonstrations", "squared error"),
    "table2": _lines("degree", "seconds"),
    "table3": _lines("trajectories", "seconds"),
    "table5": _lines("regularization", "squared torque error"),
}
