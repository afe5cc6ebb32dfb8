"""A discounted gridworld: minimise E sum_t discount^t w . features(cell_t), by policy iteration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.linalg import spsolve

from ..errors import InputError
from ..estimators.cone import Cone
from ..estimators.planner import Plans
from .cells import cell_features, cell_mask, cell_numbers

ACTIONS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
"""Up, right, down and left, as changes of (row, column)."""


@dataclass(frozen=True, eq=False)
class Policy:
    """Each cell's action, and the expected cost from there; both of shape (rows, columns)."""

    actions: np.ndarray
    values: np.ndarray


class Gridworld:
    """Cells with features, in which a move into a wall or off the edge stays where it is.

    Args:
        features: shape (rows, columns, P). A reward is a negative cost.
        walls, exits: masks of the cells that cannot be entered, and of those that end an episode.
        slip: the chance of moving at a right angle to the chosen direction, half to either side.
    """

    def __init__(
        self,
        features: ArrayLike,
        *,
        walls: ArrayLike | None = None,
        exits: ArrayLike | None = None,
        discount: float = 0.9,
        slip: float = 0.0,
    ) -> None:
        array = cell_features(features)
        if not (0 < discount < 1 and 0 <= slip <= 1):
            raise InputError("Give a discount between 0 and 1, and a slip from 0 to 1.")
        self.shape, self.features, self.discount = (
            array.shape[:2],
            array.reshape(-1, array.shape[2]),
            discount,
        )
        self.walls, self.exits = cell_mask("walls", walls, self.shape), cell_mask("exits", exits, self.shape)
        cells = np.arange(len(self.features))
        places = np.argwhere(np.ones(self.shape))[:, None] + ACTIONS
        reached = np.ravel_multi_index(tuple(places.T), self.shape, mode="clip").T
        reached = np.where(self.walls.ravel()[reached], cells[:, None], reached)
        # Row 4 cell + action holds the chances of the next cell; after an exit there is none.
        targets = np.stack([np.roll(reached, turn, 1) for turn in (0, 1, -1)], -1)
        chances = ~self.exits.reshape(-1, 1, 1) * np.broadcast_to(
            [1 - slip, slip / 2, slip / 2], targets.shape
        )
        self._moves = scipy.sparse.csr_array(
            (chances.ravel(), (np.repeat(np.arange(reached.size), 3), targets.ravel())),
            (reached.size, len(cells)),
        )

    def _flow(self, actions: np.ndarray) -> scipy.sparse.csr_array:
        """Return I - discount P for a policy."""
        own = self._moves[len(ACTIONS) * np.arange(actions.size) + actions.ravel()]
        return scipy.sparse.eye_array(actions.size, format="csr") - self.discount * own

    def solve(self, weights: ArrayLike, bonus: np.ndarray | None = None) -> Policy:
        """Return the optimal policy; `bonus`, of shape (cells, 4), is taken off the cost of each action."""
        if np.shape(weights) != self.features.shape[1:] or not np.isfinite(weights).all():
            raise InputError(f"Give {self.features.shape[1]} finite weights, one for each feature.")
        cells = np.arange(len(self.features))
        costs = (self.features @ weights)[:, None] - (np.zeros(len(ACTIONS)) if bonus is None else bonus)
        actions = costs.argmin(1)
        while True:
            values = spsolve(self._flow(actions), costs[cells, actions]).reshape(-1)
            choices = costs + self.discount * (self._moves @ values).reshape(len(cells), -1)
            better = choices.min(1) < choices[cells, actions] - 1e-11 * np.abs(values).max()
            if not better.any():
                return Policy(actions.reshape(self.shape), values.reshape(self.shape))
            actions = np.where(better, choices.argmin(1), actions)

    def visits(self, policy: Policy, starts: np.ndarray) -> np.ndarray:
        """Return the expected discounted visits to each cell, given the chance of starting in each."""
        return spsolve(self._flow(policy.actions).T, starts).reshape(-1)

    def walk(self, policy: Policy, start: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Return a trace of rows (row, column, action), up to an exit or a discount of a millionth."""
        cell, trace = int(cell_numbers("The start", np.atleast_2d(start), self.walls)[0]), []
        for _ in range(int(np.log(1e-6) / np.log(self.discount)) + 1):
            action = policy.actions.flat[cell]
            trace.append((*divmod(cell, self.shape[1]), action))
            if self.exits.flat[cell]:
                break
            row = slice(*self._moves.indptr[len(ACTIONS) * cell + action :][:2])
            cell = rng.choice(self._moves.indices[row], p=self._moves.data[row])
        return np.array(trace)


class TracePlanner:
    """A `Planner` for one expert, seen in traces of rows (row, column, action). Its policies are `Policy`s.

    The loss counts, with the discount, the steps at which a policy acts unlike the expert in that cell.
    """

    def __init__(self, world: Gridworld, traces: Sequence[ArrayLike]) -> None:
        if not len(traces):
            raise InputError("There is no trace. Give at least one.")
        self.world, self.starts = world, np.zeros(len(world.features))
        seen, visits = np.zeros((len(self.starts), len(ACTIONS)), bool), np.zeros(len(self.starts))
        for number, trace in enumerate(map(np.asarray, traces), 1):
            if trace.ndim != 2 or trace.shape[1] != 3 or not np.isin(trace[:, 2], range(len(ACTIONS))).all():
                raise InputError(
                    f"Give trace {number} as rows of (row, column, action), with actions from 0 to 3."
                )
            cells = cell_numbers(f"Trace {number}", trace[:, :2], world.walls)
            seen[cells, trace[:, 2].astype(int)] = True
            self.starts[cells[0]] += 1 / len(traces)
            np.add.at(visits, cells, world.discount ** np.arange(len(cells)) / len(traces))
        self._unlike = (seen.any(1) & ~world.exits.ravel())[:, None] & ~seen
        self.experts = (visits @ world.features)[None]
        size = world.features.shape[1]
        # The discount bounds every cost, so no weights are ruled out.
        self.cone, self.apex = Cone(np.zeros((0, size))), np.zeros(size)
        self.neutral = np.ones(size) / (np.abs(world.features).max() or 1.0)

    def plan(self, weights: np.ndarray, *, augmented: bool = False) -> Plans:
        policy = self.world.solve(weights, self._unlike * float(augmented))
        visits = self.world.visits(policy, self.starts)
        loss = visits @ self._unlike[np.arange(len(visits)), policy.actions.ravel()]
        return Plans((visits @ self.world.features)[None], np.array([loss]), policy)

    def curvature(self, weights: np.ndarray, plans: Plans | None = None) -> None:
        return None
