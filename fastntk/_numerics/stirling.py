"""Stirling's error, log Γ(x) − (x − 1/2) log x + x − log √(2π), which is about 1/(12x).

A ratio of gamma functions keeps its digits if the main terms are combined by hand, and only these
small errors are added up. The asymptotic series is DLMF 5.11.1.
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import horner
from fastntk._runtime.types import Floats

LOG_TWO_PI = math.log(2 * math.pi)
LARGE = 12.0  # from this x on, the first term that the series leaves out is below eps
_SERIES = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)  # B_2k/(2k (2k − 1))


@inline
def stirling_error(x: float) -> float:
    """Return Stirling's error for x from LARGE on, with no branch."""
    inverse = 1 / x
    return float(horner(_SERIES, inverse * inverse) * inverse)


@inline
def any_stirling_error(x: float) -> float:
    """Return Stirling's error for any positive x."""
    if x >= LARGE:
        return stirling_error(x)
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_TWO_PI / 2


@jit
def stirling_errors(x: Floats) -> Floats:
    """Return Stirling's error at each of a vector of positive x."""
    errors = np.empty(len(x))
    for i in range(len(x)):
        errors[i] = any_stirling_error(x[i])
    return errors
