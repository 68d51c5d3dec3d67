"""Inclusions between reproducing kernel Hilbert spaces, with their best constants."""

from fastntk.rkhs.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
