"""Bounds between the steps.

A solver bounds the states at the steps' ends, and under a held torque a speed or a position can bulge past
its limit in between. Where it does, the bounds at both ends of that step are drawn in by as much.
"""

from dataclasses import replace

import numpy as np

from ..systems import Robot
from ..systems.taylor import Expansion
from .problem import Problem

POSITION_TOLERANCE, SPEED_TOLERANCE = 1e-4, 1e-3
"""What is let pass: in rad or m, and as a share of the speed limit."""

ROUNDS = 6


def state_limits(problem: Problem) -> np.ndarray:
    """Return the lowest and the highest of each coordinate at any inner node, shape (2, n_z)."""
    return np.array([problem.lower[0, 1:-1].min(0), problem.upper[0, 1:-1].max(0)])


def drawn_in(problem: Problem, at: Expansion, limits: np.ndarray) -> Problem | None:
    """Return the problem with the bounds that keep a robot's motion within `limits`; None if it is within."""
    if not isinstance(problem.system, Robot) or at.grid.integrator == "euler":
        return None
    count = problem.system.position_count
    signs, limits = np.array([-1.0, 1.0])[:, None, None], limits[:, None, : 2 * count]
    # Both sides at once, each turned into an upper one: shape (2, steps or nodes, 2 n).
    paths = np.vander(np.linspace(0, 1, 17), 4, increasing=True) @ at.cubics[0, ..., : 2 * count]
    peaks, nodes = (signs[..., None] * paths).max(2), signs * at.points[0, :, : 2 * count]
    tolerances = np.where(np.arange(2 * count) < count, POSITION_TOLERANCE, SPEED_TOLERANCE * np.abs(limits))
    excess = peaks - np.maximum(signs * limits, np.maximum(nodes[:, :-1], nodes[:, 1:]))
    if not (excess > tolerances).any():
        return None
    # What is nearly too much is corrected too, and by a little more, or each round would bring up new steps.
    excess = np.where(excess > tolerances / 4, 1.2 * excess, 0.0)
    excess = np.pad(excess, ((0, 0), (1, 1), (0, 0)))
    around = np.maximum(excess[:, :-1], excess[:, 1:])
    low, high = signs * np.where(around > 0, nodes - around, np.inf)
    lower, upper = problem.lower.copy(), problem.upper.copy()
    own = lower[0, :, : 2 * count], upper[0, :, : 2 * count]
    own[0][:], own[1][:] = np.clip(low, *own), np.clip(high, *own)
    return replace(problem, lower=lower, upper=upper)
