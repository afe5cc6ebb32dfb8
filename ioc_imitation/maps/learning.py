"""From per-cell features and drawn paths to a cost map, and new routes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..estimators.apprenticeship import Apprentice, apprenticeship
from ..estimators.max_margin import Margins, max_margin
from ..estimators.planner import Planner
from .cells import cell_features, cell_mask
from .search import Example, Lattice, RoutePlanner, cell_costs, drawn_route


def learn_weights(planner: Planner, method: str = "max-margin", **options: Any) -> Margins | Apprentice:
    """Run "max-margin" or "apprenticeship" on any planner. Either result has `weights`."""
    if method == "max-margin":
        return max_margin(planner, **options)
    if method == "apprenticeship":
        return apprenticeship(planner, **options)
    raise InputError(f"There is no method {method!r} for grids. Choose from: max-margin, apprenticeship.")


@dataclass(frozen=True, eq=False)
class MapCost:
    """A cell's cost as a function of its features, up to scale.

    Attributes:
        least, span: each feature's range in the training maps.
        result: the weights of `search.cell_costs`, with the method's evidence.
    """

    least: np.ndarray
    span: np.ndarray
    result: Margins | Apprentice

    def costs(self, features: ArrayLike) -> np.ndarray:
        """Return the cost of each cell. Features beyond their range make none cheaper than all within it."""
        array, weights = cell_features(features), self.result.weights
        if array.shape[2] != len(self.least):
            raise InputError(
                f"The map has {array.shape[2]} features. Give the {len(self.least)} that were learned on."
            )
        floor = weights[0] + np.minimum(*np.split(weights[1:], 2)).sum()
        return np.maximum(cell_costs((array - self.least) / self.span, weights), floor)

    def route(
        self, features: ArrayLike, start: ArrayLike, goal: ArrayLike, walls: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the cheapest route on a map, as rows of (row, column)."""
        costs = self.costs(features)
        return Lattice(cell_mask("walls", walls, costs.shape)).route(costs, start, goal)


def learn_map(
    features: ArrayLike | Sequence[ArrayLike],
    paths: Sequence[Any],
    *,
    walls: ArrayLike | Sequence[ArrayLike] | None = None,
    method: str = "max-margin",
    **options: Any,
) -> MapCost:
    """Learn the cost for which drawn paths are the cheapest routes between their ends.

    Args:
        features: an array of (rows, columns, features), or a list of such maps.
        paths: each of points (row, column), joined by straight strokes; with several maps, a list for each.
        walls: a mask of impassable cells; with several maps, one for each.
        options: those of `max_margin` or `apprenticeship`.
    """
    several = isinstance(features, list | tuple) and len(features) > 0 and np.ndim(features[0]) == 3
    given: Any = (features, paths, walls) if several else ([features], [paths], [walls])
    maps = [cell_features(each) for each in given[0]]
    masks = [None] * len(maps) if given[2] is None else given[2]
    if not len(maps) == len(given[1]) == len(masks) or len({each.shape[2] for each in maps}) > 1:
        raise InputError("Give the same features for every map, and for each a list of paths and any walls.")
    least = np.min([each.min((0, 1)) for each in maps], 0)
    span = np.max([each.max((0, 1)) for each in maps], 0) - least
    span[span == 0] = np.inf  # nothing is known of a feature that never varied
    examples: list[Example] = []
    for array, drawn, mask in zip(maps, given[1], masks, strict=True):
        lattice, scaled = Lattice(cell_mask("walls", mask, array.shape[:2])), (array - least) / span
        for points in drawn:
            examples.append(
                Example(lattice, scaled, drawn_route(f"Path {len(examples) + 1}", points, lattice.walls))
            )
    if not examples:
        raise InputError("There is no path. Draw at least one.")
    return MapCost(least, span, learn_weights(RoutePlanner(examples), method, **options))
