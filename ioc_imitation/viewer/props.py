"""Things to draw beside the motions. Points are in the world frame, in metres; a missing z is 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from ..errors import InputError
from ..motions import resample
from .shapes import Shape, at

TUBE_PIECES = 240


@dataclass(frozen=True, eq=False)
class Sphere:
    """A round obstacle."""

    center: ArrayLike
    radius: float
    label: str = "obstacle"


@dataclass(frozen=True, eq=False)
class Box:
    """An obstacle with sides of full length `size`, turned by a rotation matrix if one is given."""

    center: ArrayLike
    size: ArrayLike
    rotation: ArrayLike | None = None
    label: str = "obstacle"


@dataclass(frozen=True, eq=False)
class Floor:
    """The horizontal plane at z = `height`."""

    height: float = 0.0
    label: str = "floor"


@dataclass(frozen=True, eq=False)
class ViaPoint:
    """A marker on a point that the hand is to pass."""

    position: ArrayLike
    label: str = "via-point"


@dataclass(frozen=True, eq=False)
class Tube:
    """The translucent union of the ellipsoids (p - c)' S^-1 (p - c) <= 1.

    Attributes:
        centers: c, shape (n, 3) or (n, 2).
        spreads: S, positive semidefinite, shape (n, 3, 3) or (n, 2, 2); its eigenvalues are squared radii.
    """

    centers: ArrayLike
    spreads: ArrayLike
    label: str = "tube"


@dataclass(frozen=True, eq=False)
class JointTube:
    """Ellipsoids around a path of the system's positions, drawn as the `Tube` that they make at its hand.

    Attributes:
        positions: shape (n, p).
        spreads: as those of a `Tube`, shape (n, p, p).
    """

    positions: np.ndarray
    spreads: np.ndarray
    label: str = "tube"

    def at_hand(self, hand: Callable[[np.ndarray], np.ndarray]) -> Tube:
        """Return J S J' along the hand's path, at even distances, so that the ellipsoids merge."""
        centers, nudges = hand(self.positions), 1e-6 * np.eye(self.positions.shape[1])
        slopes = np.stack([hand(self.positions + nudge) - centers for nudge in nudges], -1) / 1e-6
        spreads = slopes @ self.spreads @ slopes.mT
        radii = np.sqrt(np.abs(np.trace(spreads, axis1=1, axis2=2)))
        lengths = np.linalg.norm(np.diff(np.column_stack([centers, radii]), axis=0, prepend=np.nan), axis=1)
        along = np.nancumsum(lengths)
        even = np.linspace(0, along[-1], TUBE_PIECES)
        flat = np.hstack([centers, spreads.reshape(-1, 9)])
        dense = resample(along, flat, even)
        return Tube(dense[:, :3], dense[:, 3:].reshape(-1, 3, 3), self.label)


Prop = Sphere | Box | Floor | ViaPoint | Tube


def prop_shapes(prop: Prop, points: np.ndarray) -> list[Shape]:
    """Return the shapes of a prop; those with no size of their own are sized to suit the scene's points."""
    extent = np.ptp(points, axis=0).max()
    try:
        shapes = _shapes(prop, points.mean(0), extent)
        if all(np.isfinite(shape.matrix).all() for shape in shapes):
            return shapes
    except (ValueError, TypeError, IndexError):
        pass
    raise InputError(
        f"This {type(prop).__name__} cannot be drawn. Give finite numbers, two or three for each point."
    )


def _shapes(prop: Prop, middle: np.ndarray, extent: float) -> list[Shape]:
    match prop:
        case Sphere():
            return [Shape("sphere", 2 * prop.radius, at(_spatial(prop.center)))]
        case Box():
            rotation = np.eye(3) if prop.rotation is None else np.asarray(prop.rotation, float).reshape(3, 3)
            size = np.maximum(_spatial(prop.size), 0.002 * extent)
            return [Shape("box", size, pin.SE3(rotation, _spatial(prop.center)))]
        case Floor():
            size = extent * np.array([1.5, 1.5, 0.002])
            return [Shape("box", size, at([*middle[:2], prop.height - size[2] / 2]))]
        case ViaPoint():
            return [Shape("sphere", 0.035 * extent, at(_spatial(prop.position)))]
        case Tube():
            spreads = np.asarray(prop.spreads, float)
            missing = (0, 3 - spreads.shape[2])
            squares, axes = np.linalg.eigh(np.pad(spreads, [(0, 0), missing, missing]))
            widths = 2 * np.sqrt(np.maximum(squares, (0.002 * extent) ** 2))
            return [
                Shape("sphere", width, pin.SE3(frame * np.linalg.det(frame), _spatial(center)))
                for center, width, frame in zip(np.asarray(prop.centers), widths, axes, strict=True)
            ]
    raise TypeError(prop)


def _spatial(point: ArrayLike) -> np.ndarray:
    values = np.asarray(point, float)
    return (np.append(values, 0) if values.shape == (2,) else values).reshape(3)
