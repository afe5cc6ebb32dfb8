"""Max-margin and apprenticeship learning on grids: a discounted gridworld, and the search of a map."""

from .gridworld import Gridworld, Policy, TracePlanner
from .learning import MapCost, learn_map, learn_weights
from .picture import draw_map
from .search import Lattice, RoutePlanner

__all__ = [
    "Gridworld",
    "Lattice",
    "MapCost",
    "Policy",
    "RoutePlanner",
    "TracePlanner",
    "draw_map",
    "learn_map",
    "learn_weights",
]
