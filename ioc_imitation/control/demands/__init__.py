"""What a motion must do beyond what was demonstrated: via-points, a hand goal, limits and obstacles."""

from .limits import Limits
from .specification import Demands

__all__ = ["Demands", "Limits"]
