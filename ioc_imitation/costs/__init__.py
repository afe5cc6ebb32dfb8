"""Costs that are linear in their weights: features, the learned `Cost`, and its file."""

from .cost import Cost
from .features import Basis, Feature, Features

__all__ = ["Basis", "Cost", "Feature", "Features"]
