"""Ritz's optimum under contact forces, and with its end free along a goal that is a set."""

import copy
from collections.abc import Callable

import numpy as np

from ..demonstrations.contacts import PHASES, Contacts, Maps
from .forces import Forces

Response = Callable[[np.ndarray], np.ndarray]
"""Takes columns (D, K n, R) that are added to the gradient to the optimum's changes, with held ends."""

Adjust = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes such changes, and the columns, to the changes under the contacts."""


class RitzContacts:
    """Takes the basis as a function of the phases and the order, and the rest as `Linearisation` has it."""

    def __init__(
        self,
        contacts: Contacts,
        design: Callable[..., np.ndarray],
        durations: np.ndarray,
        grams: np.ndarray,
        moments: np.ndarray,
    ) -> None:
        from scipy.sparse import eye_array, kron

        self.goal, self._grams, self._moments, count = contacts.goal, grams, moments, moments.shape[2]
        q, v = (kron(each, eye_array(count), "csr") for each in (design(PHASES), design(PHASES[::4], 1)))
        self._rows = contacts.on([Maps(q, v / each, ramps=True) for each in durations])
        self._end = slice(count, 2 * count)

    def with_held_end(self) -> "RitzContacts":
        held = copy.copy(self)
        held.goal = None
        return held

    def _weigh(self, columns: np.ndarray) -> np.ndarray:
        width = self._moments.shape[2] * columns.shape[2]
        return (self._grams @ columns.reshape(*self._grams.shape[:2], width)).reshape(columns.shape)

    def optimum(
        self, motions: np.ndarray, gradient: np.ndarray, on_ends: np.ndarray, response: Response
    ) -> tuple[np.ndarray, Adjust]:
        """Go on from the optimum between held ends, of the cost c' H c / 2 + gradient' c.

        Raises:
            LinAlgError: if no end on the set is cheapest.
        """
        shape, flat = motions.shape, motions.reshape(len(motions), -1, 1)
        flat, freed = (
            self._freed(flat, gradient, on_ends, response) if self.goal else (flat, lambda own, _: own)
        )
        pushes = -self._rows.slopes
        forces = Forces(self._rows, freed(response(pushes), pushes), self._weigh)
        slope = self._weigh(flat)[..., 0] - self._moments.reshape(len(flat), -1)
        sizes, change = forces.settled(flat[..., 0], slope, np.zeros(self._rows.floors.shape))
        return (flat[..., 0] + change).reshape(shape), lambda *both: forces.tangents(sizes, freed(*both))

    def _freed(
        self, motions: np.ndarray, gradient: np.ndarray, on_ends: np.ndarray, response: Response
    ) -> tuple[np.ndarray, Adjust]:
        """With E the motion's response to its end along the set, that end moves by -(E' H E)^-1 E' g."""
        assert self.goal
        goal, end = self.goal, self._end
        slope = gradient[:, end] + on_ends[..., end].mT @ motions
        bend = goal.tangents.mT @ goal.curvature(-slope[..., 0])
        slides = response(pushes := on_ends[..., end] @ goal.tangents)
        slides[:, end] = goal.tangents
        np.linalg.cholesky(stiffness := slides.mT @ pushes + bend @ goal.tangents)
        gains = slides @ np.linalg.inv(stiffness)
        moved = motions - gains @ (goal.tangents.mT @ slope + bend @ (motions[:, end] - goal.ends[..., None]))
        return moved, lambda own, pushes: own - gains @ (slides.mT @ pushes + bend @ own[:, end])
