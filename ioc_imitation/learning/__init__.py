"""Learning: from demonstrations to a cost, with the evidence for it."""

from ..demonstrations.task import Task
from .estimate import learn
from .measuring import Estimate
from .methods import register_method

__all__ = ["Estimate", "Task", "learn", "register_method"]
