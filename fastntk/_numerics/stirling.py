"""What Stirling's formula leaves out: log Γ(x) − (x − 1/2) log x + x − log √(2π)."""

import math

import numpy as np

from fastntk._numerics.chebyshev import horner
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.types import Floats

LOG_TWO_PI = math.log(2 * math.pi)
LARGE = 12.0  # from here on, the term after these is below eps
_SERIES = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@inline
def stirling_error(x: float) -> float:
    """For x from LARGE on."""
    inverse = 1 / x
    return float(horner(_SERIES, inverse * inverse) * inverse)


@inline
def any_stirling_error(x: float) -> float:
    if x >= LARGE:
        return stirling_error(x)
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_TWO_PI / 2


@jit
def stirling_errors(x: Floats) -> Floats:
    errors = np.empty(len(x))
    for i in range(len(x)):
        errors[i] = any_stirling_error(x[i])
    return errors
