"""A kernel from the user's own function in mpmath."""

from fastntk.kernels.formula.kernel import Formula

__all__ = ["Formula"]
