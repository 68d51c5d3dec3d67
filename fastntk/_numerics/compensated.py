"""Kahan's sum, for real numbers, complex numbers and vectors alike."""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline


class Sum(NamedTuple):
    total: Any
    error: Any  # what rounding has left out of the total so far


@inline
def add(so_far: Sum, increment: Any) -> Sum:
    increment = increment + so_far.error
    total = so_far.total + increment
    return Sum(total, increment - (total - so_far.total))
