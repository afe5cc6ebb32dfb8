"""Small plots over time as inline SVG: sharp at any size, quick to make, and with no script."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .markup import Html, join, number, tag

WIDTH, HEIGHT = 320, 184
LEFT, RIGHT, TOP, BOTTOM = 48, 312, 8, 160
MOST_POINTS = 300

EXPERT, MIMIC, TUBE, REFERENCE = "#0072b2", "#d97400", "#2aa889", "#7b3fb8"
PALETTE = ("#332288", "#cc6677", "#117733", "#999933", "#66b2dd", "#882255", "#44aa99", "#aa4499")


@dataclass(frozen=True, eq=False)
class Curve:
    """Values over time: a line, "broad" or "dashed" by `style`, or the band of a `radius` around it."""

    time: np.ndarray
    values: np.ndarray
    color: str
    style: str = ""
    radius: np.ndarray | None = None
    label: str | None = None

    @property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        kept = np.unique(np.linspace(0, len(self.time) - 1, MOST_POINTS).round().astype(int))
        time, values = self.time[kept], self.values[kept]
        if self.radius is None:
            return time, values
        radius = self.radius[kept]
        return np.append(time, time[::-1]), np.append(values + radius, (values - radius)[::-1])


def ticks(low: float, high: float) -> np.ndarray:
    """Return three to seven round numbers from low to high."""
    steps = 10 ** np.floor(np.log10((high - low) / 6)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[(high - low) / steps <= 6.001][0]
    return step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1)


def plot(
    title: str,
    unit: str,
    curves: Sequence[Curve],
    *,
    named: bool = False,
    from_zero: bool = False,
    window: tuple[float, float] = (-np.inf, np.inf),
) -> Html:
    """Return a figure; if `named`, with the curves' labels under it. Lines break off outside the `window`."""
    outlines = [curve.outline for curve in curves]
    end = max(time.max() for time, _ in outlines)
    values = np.concatenate([each for _, each in outlines]).clip(*window)
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    margin = max(0.06 * np.ptp(values), 1e-4 * np.abs(values).max()) or 1.0
    low, high = 0.0 if from_zero else values.min() - margin, values.max() + margin

    def x(time: np.ndarray) -> np.ndarray:
        return np.round(LEFT + (RIGHT - LEFT) * time / end, 1)

    def y(value: np.ndarray) -> np.ndarray:
        return np.round(
            BOTTOM - (BOTTOM - TOP) * (np.nan_to_num(value).clip(low, high) - low) / (high - low), 1
        )

    parts = []
    for level, place in zip(levels := ticks(low, high), y(levels), strict=True):
        parts.append(tag("path.grid", d=f"M{LEFT} {place}H{RIGHT}"))
        parts.append(tag("text", number(level, 6), x=LEFT - 5, y=place + 4.5, text_anchor="end"))
    for moment, place in zip(moments := ticks(0, end), x(moments), strict=True):
        label = number(moment, 4) + " s" * bool(moment == moments[-1])
        anchor = "end" if place > RIGHT - 8 else "middle"
        parts.append(tag("path.axis", d=f"M{LEFT} {BOTTOM}H{RIGHT}M{place} {BOTTOM}v4"))
        parts.append(tag("text", label, x=place + 6 * (anchor == "end"), y=BOTTOM + 18, text_anchor=anchor))
    for curve, (time, series) in zip(curves, outlines, strict=True):
        points = [f"{a:g},{b:g}" for a, b in zip(x(time).tolist(), y(series).tolist(), strict=True)]
        hint = curve.label and tag("title", curve.label)
        if curve.radius is not None:
            parts.append(tag("polygon", points=" ".join(points), fill=curve.color))
            continue
        sides = (series > high) * 1 - (series < low)
        drawn = np.pad(sides[1:] * sides[:-1] != 1, 1)
        for first, last in np.flatnonzero(np.diff(drawn)).reshape(-1, 2):
            line = " ".join(points[first : last + 1])
            parts.append(tag(f"polyline.{curve.style}", hint, points=line, stroke=curve.color))
    caption = tag("figcaption", title, tag("span", f" {unit}") if unit else None)
    crowded = ".crowded" * (len(curves) > 4)
    picture = tag(f"svg{crowded}", parts, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
    key = legend((curve.label or "", curve.color, curve.style) for curve in curves) if named else None
    return tag("figure", caption, picture, key)


def several(title: str, unit: str, time: np.ndarray, series: dict[str, np.ndarray]) -> Html:
    """Return a figure of named series, each in a style of its own."""
    curves = [
        Curve(time, values, PALETTE[index % len(PALETTE)], "dashed" * (index >= len(PALETTE)), label=name)
        for index, (name, values) in enumerate(series.items())
    ]
    return plot(title, unit, curves, named=True)


def legend(entries: Iterable[tuple[str, str, str]]) -> Html:
    """Return a key of (label, colour, style)."""
    return tag(
        "p.legend",
        (tag("span", tag(f"i.{style}", style=f"color:{color}"), label) for label, color, style in entries),
    )


def grid(figures: Iterable[Html]) -> Html:
    return tag("div.plots", figures)


def interval_mark(
    value: float, interval: Sequence[float] | None, span: tuple[float, float], *, hollow: bool
) -> Html:
    """Return a dot and its interval on a logarithmic axis over `span`."""
    low, high = np.log10(span)

    def place(at: float) -> float:
        return round(6 + 208 * float((np.log10(np.clip(at, *span)) - low) / (high - low)), 1)

    decades = 10.0 ** np.arange(np.ceil(low), np.floor(high) + 1)
    parts = join(
        (tag("path.grid", d=f"M{place(decade)} 0v20") for decade in decades),
        None
        if interval is None
        else tag("path.interval", d=f"M{place(interval[0])} 10H{place(interval[1])}"),
        tag("circle" + ".hollow" * hollow, cx=place(value), cy=10, r=3),
    )
    return tag("svg.mark", parts, viewBox="0 0 220 20")
