"""Maps side by side, with routes on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike, replacing

Routes = Mapping[str, Sequence[np.ndarray]]

_STYLES = [("#ffffff", 4.0), ("#d55e00", 1.6), ("#56b4e9", 1.6), ("#cc79a7", 1.6)]


def draw_map(path: PathLike, panels: Mapping[str, tuple[np.ndarray, Routes]]) -> None:
    """Write a picture with a panel for each title: a cost map or a colour image, and routes by label."""
    from matplotlib.figure import Figure

    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf") or not panels:
        raise InputError(f"Cannot draw {path}. Give a panel or more, and a name in .png, .svg or .pdf.")
    figure = Figure(figsize=(3.6 * len(panels), 4.2), layout="constrained")
    for axes, (title, (image, routes)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        axes.imshow(image, cmap="cividis")
        for number, (label, own) in enumerate(routes.items()):
            colour, width = _STYLES[number % len(_STYLES)]
            for index, route in enumerate(own):
                axes.plot(
                    *route.T[::-1],
                    color=colour,
                    linewidth=width if len(routes) > 1 else 1.6,
                    label=None if index else label,
                )
                axes.plot(*route[[0, -1]].T[::-1], "o", color=colour, markersize=4)
        axes.set_title(title, fontsize="medium", parse_math=False)
        axes.set_axis_off()
        if routes:
            axes.legend(
                loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, facecolor="0.75", fontsize="small"
            )
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=90)
