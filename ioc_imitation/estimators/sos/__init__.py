"""The paper's sum-of-squares programs: the HJB baseline, and the same with the triangle inequality."""

from .estimate import PolynomialEstimate, estimate_polynomials
from .setting import Samples, Setting

__all__ = ["PolynomialEstimate", "Samples", "Setting", "estimate_polynomials"]
