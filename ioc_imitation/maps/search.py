"""The cheapest route over a map, and that search as a planner.

A route moves between the eight neighbours of a cell, and cuts no wall's corner. A move costs its length
times the mean of the two cells' costs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import dijkstra

from ..errors import InputError, SolveError
from ..estimators.cone import Cone
from ..estimators.planner import Plans
from ..motions import resample
from .cells import cell_numbers

MOVES = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])

NEAR = 0.02
"""A cell's loss grows from 0 on the expert's route to 1 at this share of that route's length from it."""


class Lattice:
    """The moves among the open cells of a map, given the mask of its walls."""

    def __init__(self, walls: ArrayLike) -> None:
        self.walls = np.asarray(walls, bool)
        rows, columns = self.walls.shape
        free = np.pad(~self.walls, 1)

        def shifted(down: int, right: int) -> np.ndarray:
            return free[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]

        allowed = np.stack(
            [~self.walls & shifted(*move) & shifted(move[0], 0) & shifted(0, move[1]) for move in MOVES], -1
        )
        sources, moves = np.nonzero(allowed.reshape(-1, len(MOVES)))
        self._counts = allowed.sum(-1).ravel()
        self._halves = np.hypot(*MOVES.T)[moves] / 2
        self._targets = sources + (MOVES @ [columns, 1])[moves]
        self._graph = scipy.sparse.csr_array(
            (
                self._halves.copy(),
                self._targets.astype(np.int32),
                np.append(0, self._counts.cumsum()).astype(np.int32),
            ),
            (self.walls.size,) * 2,
        )

    def route(
        self, costs: np.ndarray, start: ArrayLike, goal: ArrayLike, limit: float = np.inf
    ) -> np.ndarray:
        """Return the cheapest route as rows of (row, column). A `limit` on its cost shortens the search."""
        first, last = (
            cell_numbers(name, np.atleast_2d(cell), self.walls)[0]
            for name, cell in (("The start", start), ("The goal", goal))
        )
        if costs.shape != self.walls.shape or not (costs >= 0).all():
            raise InputError(f"Give a cost of zero or more for each cell, shape {self.walls.shape}.")
        flat, edges = costs.astype(float, copy=False).ravel(), self._graph.data
        flat.take(self._targets, out=edges, mode="clip")
        edges += flat.repeat(self._counts)
        edges *= self._halves
        before = dijkstra(self._graph, indices=first, return_predecessors=True, limit=limit)[1]
        cells = [last]
        while cells[-1] != first:
            if (cell := before[cells[-1]]) < 0:
                raise SolveError("No route joins the start to the goal. Check the walls.")
            cells.append(cell)
        return np.column_stack(np.unravel_index(cells[::-1], self.walls.shape))


def along(route: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the integral along a route of per-cell values: its cost, or its features."""
    halves = np.linalg.norm(np.diff(route, axis=0), axis=1) / 2
    return (np.append(halves, 0) + np.append(0, halves)) @ values[route[:, 0], route[:, 1]]


def drawn_route(name: str, points: ArrayLike, walls: np.ndarray) -> np.ndarray:
    """Return the cells under the straight strokes between points of (row, column)."""
    corners = np.column_stack(np.unravel_index(cell_numbers(name, points, walls), walls.shape))
    corners = corners[np.append(True, np.diff(corners, axis=0).any(1))]
    if (corners[0] == corners[-1]).all():
        raise InputError(f"{name} ends where it starts. Draw it from one place to another.")
    reach = np.append(0, np.abs(np.diff(corners, axis=0)).max(1).cumsum())
    route = resample(reach, corners, np.arange(reach[-1] + 1))
    route = np.floor(route + 0.5).astype(int)
    cell_numbers(name, route, walls)
    return route


@dataclass(frozen=True, eq=False)
class Example:
    """An expert's route on a map whose features lie in [0, 1]."""

    lattice: Lattice
    features: np.ndarray
    route: np.ndarray


def cell_costs(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return w_0 + sum_i w_i f_i + w'_i (1 - f_i): for w >= 0, any affine cost positive on [0, 1]^F."""
    rising, falling = np.split(weights[1:], 2)
    return features @ (rising - falling) + (weights[0] + falling.sum())


class RoutePlanner:
    """A `Planner` for the weights of `cell_costs`. Its policies are lists of routes.

    Features and losses are measured per length of the expert's route. No cell's loss is above the least
    cost of a cell, so the loss-augmented search has no negative edge.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        from scipy.ndimage import distance_transform_edt

        self._examples, size = examples, 1 + 2 * examples[0].features.shape[2]
        self._lengths = [np.linalg.norm(np.diff(each.route, axis=0), axis=1).sum() for each in examples]
        self._losses = []
        for each, length in zip(examples, self._lengths, strict=True):
            off = np.ones(each.lattice.walls.shape, bool)
            off[tuple(each.route.T)] = False
            self._losses.append(
                np.minimum(distance_transform_edt(off) / (NEAR * length), 1).astype(np.float32)
            )
        self.experts = self._totals([each.route for each in examples])
        self.apex = np.eye(size)[0]
        self.cone = Cone.positive(np.ones(size, bool), self.apex)
        self.neutral = 10 * (self.apex + 1 / size)
        self._last = [each.route for each in examples]

    def _totals(self, routes: Sequence[np.ndarray]) -> np.ndarray:
        rows = []
        for each, route, unit in zip(self._examples, routes, self._lengths, strict=True):
            length, totals = np.linalg.norm(np.diff(route, axis=0), axis=1).sum(), along(route, each.features)
            rows.append(np.concatenate([[length], totals, length - totals]) / unit)
        return np.array(rows)

    def plan(self, weights: np.ndarray, *, augmented: bool = False) -> Plans:
        routes, maps = [], {}
        for each, loss, last in zip(self._examples, self._losses, self._last, strict=True):
            if id(each.features) not in maps:
                maps = {id(each.features): cell_costs(each.features, weights)}
            costs = np.maximum(maps[id(each.features)] - augmented * loss, 0)
            start, goal = each.route[[0, -1]]
            try:
                routes.append(
                    each.lattice.route(
                        costs, start, goal, 1.000001 * min(along(each.route, costs), along(last, costs))
                    )
                )
            except SolveError:  # the drawn route cuts a wall's corner, so its cost is no limit
                routes.append(each.lattice.route(costs, start, goal))
        self._last = routes
        losses = np.array([along(route, loss) for route, loss in zip(routes, self._losses, strict=True)])
        return Plans(self._totals(routes), losses / self._lengths, routes)

    def curvature(self, weights: np.ndarray, plans: Plans | None = None) -> None:
        return None
