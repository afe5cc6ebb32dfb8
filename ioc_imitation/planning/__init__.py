"""Imitation: a request in, a mimic out, with its limits, via-points, obstacles and duration."""

from .imitation import imitate
from .limits import Limits
from .mimic import Mimic

__all__ = ["Limits", "Mimic", "imitate"]
