"""Rotations (..., 3, 3) and poses (..., 4, 4), many at a time."""

import numpy as np
import pinocchio as pin

LEVER = 0.1
"""Metres of the hand's travel that one radian of its turning counts for."""


def pose(position: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    result = np.tile(np.eye(4), (*np.shape(position)[:-1], 1, 1))
    result[..., :3, :3], result[..., :3, 3] = rotation, position
    return result


def from_columns(values: np.ndarray) -> np.ndarray:
    """Return the poses of rows x, y, z[, qx, qy, qz, qw]. Either sign of a quaternion gives the same."""
    if values.shape[1] == 3:
        return pose(values, np.eye(3))
    unit = values[:, 3:] / np.linalg.norm(values[:, 3:], axis=1, keepdims=True)
    cross = _skew(unit[:, :3])
    return pose(values[:, :3], np.eye(3) + 2 * unit[:, 3, None, None] * cross + 2 * cross @ cross)


def from_numbers(values: np.ndarray) -> np.ndarray:
    """Return the pose of x, y, z, roll, pitch and yaw."""
    return pose(values[:3], pin.rpy.rpyToMatrix(np.array(values[3:], float)))


def to_numbers(frame: np.ndarray) -> np.ndarray:
    return np.append(frame[:3, 3], pin.rpy.matrixToRpy(frame[:3, :3].copy()))


def _skew(vectors: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vectors[..., None, :])


def exp(vectors: np.ndarray) -> np.ndarray:
    """Return the rotations about vectors by their lengths (Rodrigues)."""
    angles, cross = np.linalg.norm(vectors, axis=-1)[..., None, None] / np.pi, _skew(vectors)
    return np.eye(3) + np.sinc(angles) * cross + np.sinc(angles / 2) ** 2 / 2 * cross @ cross


def about_vertical(angles: np.ndarray | float) -> np.ndarray:
    return exp(np.multiply.outer(angles, [0.0, 0.0, 1.0]))


def yaw(rotations: np.ndarray) -> np.ndarray:
    """Return the angle of the nearest rotation about the vertical."""
    return np.arctan2(
        rotations[..., 1, 0] - rotations[..., 0, 1], rotations[..., 0, 0] + rotations[..., 1, 1]
    )


def swing(rotation: np.ndarray) -> np.ndarray:
    """Return the horizontal vector s of rotation = about_vertical(yaw) exp(s)."""
    return pin.log3(about_vertical(-yaw(rotation)) @ rotation)


def angle(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the angle between the orientations of rotations or poses."""
    chord = np.linalg.norm((one - other)[..., :3, :3], axis=(-2, -1))
    return 2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1))


def tilt(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the angle between the verticals as two frames see them, which no yaw changes."""
    return 2 * np.arcsin(np.minimum(np.linalg.norm((one - other)[..., 2, :3], axis=-1) / 2, 1))


def distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return how far poses are apart, in metres, with turning counted by `LEVER`."""
    return np.hypot(np.linalg.norm((one - other)[..., :3, 3], axis=-1), LEVER * angle(one, other))


def nearest_rotation(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def typical(poses: np.ndarray) -> np.ndarray:
    """Return the median position of some poses, with their mean orientation."""
    return pose(np.median(poses[:, :3, 3], 0), nearest_rotation(poses[:, :3, :3].mean(0)))


def scatter(points: np.ndarray) -> float:
    """Return the RMS distance of points from their mean."""
    return float(np.sqrt(points.var(0).sum()))


def bearing(points: np.ndarray) -> np.ndarray:
    """Return the direction in the horizontal plane, as an angle."""
    return np.arctan2(points[..., 1], points[..., 0])


def wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
