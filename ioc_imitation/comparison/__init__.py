"""The methods side by side on held-out demonstrations."""

from .cross_validation import compare
from .results import Comparison, Row

__all__ = ["Comparison", "Row", "compare"]
