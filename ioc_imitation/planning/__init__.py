"""Imitation: a request in, a mimic out, with its limits, via-points, obstacles and duration."""

from .imitation import Mimic, imitate
from .limits import Limits

__all__ = ["Limits", "Mimic", "imitate"]
