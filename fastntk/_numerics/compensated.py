"""Kahan's sum, for real numbers, complex numbers and vectors alike."""

from typing import TypeVar

from fastntk._runtime.jit import inline
from fastntk._runtime.simd import Vector

Number = TypeVar("Number", float, complex, Vector)


@inline
def add(total: Number, error: Number, increment: Number) -> tuple[Number, Number]:
    """Return the new total, and the rounding error to pass to the next call."""
    increment = increment + error
    rounded = total + increment
    return rounded, increment - (rounded - total)
