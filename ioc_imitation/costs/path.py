"""A reference that moves with the ends of the motion that is asked for.

    path(s) = shape(s) + (1 - progress(s)) start + progress(s) goal + slopes(s) (start, goal)

Each joint has its own progress, which rises from 0 to 1 as the joint travels. So a joint that was shown to
move one way keeps doing so for any ends, and a detour keeps its size. The slopes are a regression on the
demonstrations' ends, and count only as far as those ranged.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Path:
    """K coefficients of B-splines for each of n positions. A goal is a path with K = 1 and a progress of 1.

    Attributes:
        shape, progress: shape (K, n).
        slopes: shape (K, n, 2 n), or None.
        ranges: the least and the most of the demonstrated (start, goal), shape (2, 2 n), with `slopes`.
    """

    shape: np.ndarray
    progress: np.ndarray
    slopes: np.ndarray | None = None
    ranges: np.ndarray | None = None

    def between(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return the coefficients, shape (K, n), between these positions."""
        path = self.shape + start + self.progress * (goal - start)
        if self.slopes is None or self.ranges is None:
            return path
        return path + self.slopes @ np.clip(np.append(start, goal), *self.ranges)

    def to_dict(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if values is not None}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Path":
        return cls(**{name: np.asarray_chkfinite(values, float) for name, values in data.items()})
