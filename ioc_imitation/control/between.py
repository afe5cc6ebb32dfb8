"""A solved motion at any time, by the integrator's own polynomial inside each step."""

import numpy as np

from ..systems.taylor import Expansion


def locate(expansion: Expansion, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the step that each time falls in, and the share of that step that has passed."""
    place = np.asarray(times, float) / expansion.grid.step[0, 0]
    steps = np.clip((place + 1e-9).astype(int), 0, expansion.grid.steps - 1)
    return steps, place - steps


def points_at(expansion: Expansion, steps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return z = (x, u) at shares of steps, shape (R, n_z). The last node is step N, at share 0."""
    points, inside = expansion.points[0, steps], shares != 0
    if inside.any():
        powers = np.vander(shares[inside], 4, increasing=True)
        points[inside, : expansion.system.state_size] = np.vecmat(powers, expansion.cubics[0, steps[inside]])
    return points


def tangents_at(expansion: Expansion, steps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the derivative of `points_at` in the scaled deviation d_k of its step, shape (R, n_z, n_z)."""
    scales, size = expansion.scales, expansion.system.state_size
    result = np.tile(np.eye(len(scales)), (len(steps), 1, 1))
    if shares.any():
        rises = expansion.state_tangents(expansion.grid.tableau.dense)[0]
        for power in range(3):
            result[:, :size] += shares[:, None, None] ** (power + 1) * rises[steps % len(rises), power]
    return result * scales[:, None]
