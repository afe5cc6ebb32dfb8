"""Optimal control: one problem, one Riccati sweep, and imitation on top of them."""

from .imitation import Mimic, imitate

__all__ = ["Mimic", "imitate"]
