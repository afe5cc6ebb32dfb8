"""What every imitator offers, and the one way in which all are scored."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Protocol

import numpy as np

from ..errors import InputError
from ..motions import Demonstration, resample

Prediction = tuple[np.ndarray, np.ndarray]
"""Times from zero, shape (n,), and positions, shape (n, p)."""


class Imitator(Protocol):
    def fit(self, demonstrations: Sequence[Demonstration]) -> "Imitator":
        """Learn from demonstrations whose columns agree. Any tuning sees these alone."""

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        """Move between two ends, each of positions at rest or of positions and then velocities."""


def task_of(demonstration: Demonstration) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the first sample, the last and the duration: all that is told of a held-out motion."""
    parts = (demonstration.positions, demonstration.velocities)
    start, goal = np.hstack([part[[0, -1]] for part in parts if part is not None])
    return start, goal, demonstration.duration


def rms_error(prediction: Prediction, demonstration: Demonstration) -> float:
    """Return the RMS distance from the recorded positions, over samples and coordinates."""
    predicted = resample(*prediction, demonstration.time - demonstration.time[0])
    return float(np.sqrt(np.mean((predicted - demonstration.positions) ** 2)))


def optional(module: str) -> ModuleType:
    """Import a library of the `baselines` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"It needs {error.name}. Install ioc_imitation with its `baselines` extra."
        ) from error
