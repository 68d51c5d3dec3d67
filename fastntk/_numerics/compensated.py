"""Kahan's compensated sum, for real numbers, complex numbers and vectors alike.

What each addition rounds away is carried into the next, so the error does not grow with the number
of terms (Higham, Accuracy and Stability of Numerical Algorithms, 2002, chapter 4).
"""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline


class Compensated(NamedTuple):
    """The number total + error."""

    total: Any
    error: Any  # what rounding has left out of the total so far


@inline
def add(so_far: Compensated, increment: Any) -> Compensated:
    """Return so_far + increment."""
    increment = increment + so_far.error
    total = so_far.total + increment
    return Compensated(total, increment - (total - so_far.total))
