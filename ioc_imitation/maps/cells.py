"""Checking what users say about the cells of a grid."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

MOST_CELLS = 2048 * 2048


def cell_features(features: ArrayLike) -> np.ndarray:
    array = np.asarray(features)
    if array.ndim != 3 or not array.size:
        raise InputError(
            f"The features have shape {array.shape}. Give an array of (rows, columns, features)."
        )
    if array.shape[0] * array.shape[1] > MOST_CELLS:
        raise InputError(f"The map has more than {MOST_CELLS:,} cells. Crop it, or make its cells larger.")
    if not np.isfinite(array).all():
        raise InputError(
            "Some features are NaN or infinite. Fill them in, and mark impassable cells as walls."
        )
    return array.astype(float, copy=False)


def cell_mask(name: str, mask: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    array = np.zeros(shape, bool) if mask is None else np.asarray(mask, bool)
    if array.shape != shape:
        raise InputError(f"The {name} have shape {array.shape}. Give one truth value a cell, shape {shape}.")
    return array


def cell_numbers(name: str, cells: ArrayLike, walls: np.ndarray) -> np.ndarray:
    """Return the flat numbers of cells given as rows of (row, column), which must be on the map and open."""
    places = np.rint(np.asarray(cells, float))
    if places.ndim != 2 or places.shape[1] != 2 or not places.size:
        raise InputError(f"{name} has shape {places.shape}. Give each cell as (row, column).")
    if not (inside := ((places >= 0) & (places < walls.shape)).all(1)).all():
        raise InputError(
            f"{name} leaves the map at {places[~inside][0].tolist()}. Give (row, column) within "
            f"{walls.shape}."
        )
    numbers = np.ravel_multi_index(tuple(places.astype(int).T), walls.shape)
    if (blocked := walls.ravel()[numbers]).any():
        raise InputError(
            f"{name} meets a wall at {places[blocked][0].astype(int).tolist()}. Keep to open cells."
        )
    return numbers
