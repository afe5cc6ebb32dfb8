"""The solids that a scene is made of."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

_CUBE = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Shape:
    """A unit "box", "sphere" or "cylinder" (along z), or a "mesh", stretched by `size` and then placed."""

    kind: str
    size: ArrayLike
    placement: pin.SE3 = field(default_factory=pin.SE3.Identity)
    vertices: np.ndarray = field(default_factory=lambda: _CUBE)
    faces: np.ndarray | None = None

    @property
    def matrix(self) -> np.ndarray:
        return self.placement.homogeneous * np.append(np.broadcast_to(self.size, 3), 1)

    def corners(self) -> np.ndarray:
        """Return the corners of a box that holds the shape, shape (8, 3)."""
        low, high, matrix = self.vertices.min(0), self.vertices.max(0), self.matrix
        return ((low + high) / 2 + _CUBE * (high - low)) @ matrix[:3, :3].T + matrix[:3, 3]

    def to_dict(self) -> dict[str, Any]:
        data = {"kind": self.kind, "matrix": flat(self.matrix.T)}
        if self.faces is not None:
            data |= {"vertices": flat(self.vertices), "faces": self.faces.ravel().tolist()}
        return data


def flat(values: ArrayLike) -> list[float]:
    """Return the entries as a list, rounded at a millionth of their range so that the page stays small."""
    entries = np.asarray(values, float).ravel()
    return entries.round(6 - int(np.log10(np.ptp(entries) or 1))).tolist()


def pointing(direction: np.ndarray, origin: ArrayLike = (0, 0, 0)) -> pin.SE3:
    """Return a frame at `origin` whose z axis lies along `direction`."""
    turn = pin.Quaternion.FromTwoVectors(np.array([0.0, 0, 1]), np.asarray(direction, float))
    return pin.SE3(turn.matrix(), np.asarray(origin, float))


def at(origin: ArrayLike) -> pin.SE3:
    return pin.SE3(np.eye(3), np.asarray(origin, float))
