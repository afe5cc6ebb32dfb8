"""Made-up terrain with a known cost, for trying the methods."""

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from .learning import MapCost
from .search import Lattice, along

FEATURES = ("forest", "water", "road", "slope", "soil colour")


def terrain(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a square map of `FEATURES`, each from 0 to 1."""

    def field(smoothness: float) -> np.ndarray:
        values = zoom(gaussian_filter(rng.standard_normal((64, 64)), smoothness), size / 64, order=3)
        return (values - values.mean()) / values.std()

    def patches(values: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + 3 * values, 0, 1)

    lines = field(7)
    road = 1.0 * (np.abs(lines) < max(size / 128, 1) * np.hypot(*np.gradient(lines)))
    water = patches(field(4) - 1) * (1 - road)
    forest = patches(field(2.5) - 0.3) * (1 - road) * (1 - water)
    return np.stack([forest, water, road, np.tanh(np.abs(field(2))), patches(field(3) / 12)], -1)


def true_costs(features: np.ndarray) -> np.ndarray:
    return 2 + features @ [4.0, 12.0, -1.2, 2.0, 0.0]


def colours(features: np.ndarray) -> np.ndarray:
    """Return the map as if seen from above."""
    tints = [(-0.5, -0.27, -0.35), (-0.55, -0.3, 0.25), (-0.4, -0.42, -0.2), (-0.12,) * 3, (0.1, 0, -0.05)]
    return np.clip((0.72, 0.76, 0.55) + features @ tints, 0, 1)


def expert_routes(features: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the truly cheapest routes between random cells that lie half the map apart or more."""
    costs, routes = true_costs(features), list[np.ndarray]()
    lattice = Lattice(np.zeros(costs.shape))
    while len(routes) < count:
        start, goal = rng.integers(costs.shape, size=(2, 2))
        if np.linalg.norm(goal - start) >= len(costs) / 2:
            routes.append(lattice.route(costs, start, goal))
    return routes


def excess_costs(learned: MapCost, features: np.ndarray, best: list[np.ndarray]) -> np.ndarray:
    """Return the share by which each learned route truly costs more than the best one between its ends."""
    costs, truth = learned.costs(features), true_costs(features)
    lattice = Lattice(np.zeros(costs.shape))
    return np.array(
        [along(lattice.route(costs, each[0], each[-1]), truth) / along(each, truth) - 1 for each in best]
    )
