"""The section on where the demonstrations agree. It uses them alone, and no cost."""

import numpy as np

from ..demonstrations.alignment import warps
from ..demonstrations.repeats import evenly
from ..motions import resample
from .markup import Html, join, note, number, tag
from .plots import EXPERT, REFERENCE, Curve, grid, plot
from .study import Study

PHASES = np.linspace(0, 1, 101)

NARROW = 0.15
"""A narrow place lies this share of the widest spread below the wider parts on both sides of it."""


def spread_of(points: np.ndarray) -> np.ndarray:
    """Return the sample standard deviation of points (D, M, n) as a distance, shape (M,)."""
    return np.sqrt(points.var(0, ddof=1).sum(-1))


def narrow_places(widths: np.ndarray) -> np.ndarray:
    """Return the indices of the clear minima between the ends."""
    from scipy.signal import find_peaks

    return find_peaks(-widths, prominence=NARROW * widths.max())[0]


def spread_section(study: Study) -> Html | None:
    shown, count = study.cost.demonstrations, study.cost.system.position_count
    if len(shown) < 2:
        return None
    positions = np.array([evenly(each.time, each.states[:, :count], len(PHASES)) for each in shown])
    aligned = np.array([resample(PHASES, *pair) for pair in zip(positions, warps(positions), strict=True)])
    time, sentences, figures = PHASES * np.mean([each.duration for each in shown]), [], []
    in_place = study.points(aligned)
    for (name, unit), points in study.points(positions).items():
        timed, warped = spread_of(points), spread_of(in_place[name, unit])
        sentences += [
            tag("p", f"The spread of {name} is {spread_in_words(time, timed, unit)}"),
            note(f"With their timing aligned, it is {spread_in_words(time, warped, unit)}"),
        ]
        curves = [
            Curve(time, timed, EXPERT, label="as timed"),
            Curve(time, warped, REFERENCE, "dashed", label="timing aligned"),
        ]
        figures.append(plot(f"spread of {name}", unit, curves, named=True, from_zero=True))
    return join(
        sentences,
        grid(figures),
        note(
            f"The spread is the standard deviation of the {len(shown)} demonstrations, each stretched to "
            "their mean duration. Aligning them by dynamic time warping leaves how their paths differ."
        ),
    )


def spread_in_words(time: np.ndarray, widths: np.ndarray, unit: str) -> str:
    def size(index: int) -> str:
        return f"{number(round(widths[index], 6), 2)} {unit}".strip()

    if widths.max() < 1e-6:
        return "zero throughout."
    places = ", and to ".join(f"{size(n)} at {number(time[n], 2)} s" for n in narrow_places(widths))
    widest = int(widths.argmax())
    return (
        f"{size(0)} at the start and {size(-1)} at the end, and at most {size(widest)}, at "
        f"{number(time[widest], 2)} s. "
    ) + (f"On the way it narrows to {places}." if places else "It has no narrow place on the way.")
