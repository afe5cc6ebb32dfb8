"""Where to look from, and what must be in view."""

from itertools import product

import numpy as np


def view_direction(facing: np.ndarray | None, points: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """Return the unit vector from the scene to the camera.

    A planar motion is faced, with a slight tilt that shows depth. Any other is seen from a little above,
    on the side where the hand is, and at three quarters to its widest horizontal extent.
    """
    if facing is not None and abs(facing[2]) > 0.9:
        return _direction(-90, 70)
    outward = hands.mean(0) - points.mean(0)
    if facing is not None:
        normal = -facing if facing @ (outward + np.array([1e-6, -2e-6, 0])) < 0 else facing
        return _direction(_azimuth(normal) + 10, np.degrees(np.arcsin(normal[2])) + 10)
    # The hand's path counts for as much as the whole robot, however small it is.
    spreads = [np.cov(each[:, :2].T) for each in (points, hands)]
    across = np.linalg.eigh(sum(spread / (spread.trace() + 1e-12) for spread in spreads))[1][:, 0]
    return _direction(_azimuth(across if across @ outward[:2] >= 0 else -across) - 30, 24)


def _azimuth(vector: np.ndarray) -> float:
    return float(np.degrees(np.arctan2(vector[1], vector[0])))


def _direction(azimuth: float, elevation: float) -> np.ndarray:
    around, up = np.radians([azimuth, elevation])
    return np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])


def outline(points: np.ndarray) -> np.ndarray:
    """Return the points that lie farthest in each of a few hundred directions: nearly their convex hull."""
    directions = np.array([each for each in product(range(-3, 4), repeat=3) if 3 in map(abs, each)], float)
    return points[np.unique([np.argmax(points @ direction) for direction in directions])]
