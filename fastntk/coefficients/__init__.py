"""A kernel's Maclaurin coefficients at any order: what a family supplies, and what follows."""

from fastntk.coefficients.expansion import Expansion
from fastntk.coefficients.interface import Coefficients

__all__ = ["Coefficients", "Expansion"]
