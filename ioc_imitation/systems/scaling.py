"""Scales for signals. Each kind shares one spread, so a joint that barely moves gets no huge weight."""

from collections.abc import Sequence

import numpy as np

from .robot import Robot
from .system import System


def kinds(system: System, names: Sequence[str]) -> np.ndarray:
    """Number the kinds of some signals: the same unit, and the same role in the system."""
    roles = [
        (name in system.control_names, name.startswith("hand.") and name not in system.names)
        for name in names
    ]
    labels = [str((system.unit(name), role)) for name, role in zip(names, roles, strict=True)]
    return np.unique(labels, return_inverse=True)[1]


def pooled(values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return for each column the weighted mean of `values` (..., n) over all rows and over its group."""
    shares = np.broadcast_to(1.0 if weights is None else weights, values.shape).reshape(-1, len(groups))
    totals = np.bincount(groups, (values.reshape(shares.shape) * shares).sum(0))
    return (totals / np.maximum(np.bincount(groups, shares.sum(0)), 1e-300))[groups]


def spreads(system: System, names: Sequence[str], values: np.ndarray) -> np.ndarray:
    """Return the RMS spread about their means of signals' values (..., n), pooled by kind."""
    groups, flat = kinds(system, names), values.reshape(-1, len(names))
    spread = np.sqrt(pooled(flat.var(0), groups))
    if isinstance(system, Robot):
        # What moves by less than a centimetre, or a hundredth of its load, is not worth magnifying.
        is_effort = np.array([name.endswith("effort") for name in names])
        spread = np.maximum(spread, 0.01 * np.where(is_effort, np.sqrt(pooled(flat**2, groups)), 1.0))
    return np.where(spread > 1e-9, spread, 1.0)
