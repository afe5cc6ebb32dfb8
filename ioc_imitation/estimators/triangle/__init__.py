"""The strict triangle program, solved by Riccati sweeps (`structured`) or as one conic program (`conic`)."""

from .program import Certificate, Program, TriangleResult
from .regulariser import Regulariser

__all__ = ["Certificate", "Program", "Regulariser", "TriangleResult"]
