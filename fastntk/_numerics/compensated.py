"""Kahan's sum, for real numbers, complex numbers and vectors alike."""

from typing import Any, NamedTuple

from fastntk._runtime.jit import inline


class Compensated(NamedTuple):
    total: Any
    error: Any  # what rounding has left out of the total so far


@inline
def add(so_far: Compensated, increment: Any) -> Compensated:
    increment = increment + so_far.error
    total = so_far.total + increment
    return Compensated(total, increment - (total - so_far.total))
