"""Truncated power series, as float64 arrays of equal length, lowest order first."""

from fastntk.series.arithmetic import divide, multiply, square, square_root

__all__ = ["divide", "multiply", "square", "square_root"]
