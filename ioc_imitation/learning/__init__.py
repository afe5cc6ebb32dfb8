"""Learning: from demonstrations to a cost, with the evidence for it."""

from .estimate import Estimate, learn
from .methods import register_method
from .task import Task

__all__ = ["Estimate", "Task", "learn", "register_method"]
