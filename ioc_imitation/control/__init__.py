"""Optimal control: one problem, one Riccati sweep, and imitation on top of them."""

from .demands import Limits
from .feedback import Controller
from .imitation import Mimic, imitate

__all__ = ["Controller", "Limits", "Mimic", "imitate"]
