"""Polynomials that stand in for elementary functions in vector code, fitted on first use."""

from collections.abc import Callable

import numpy as np

from fastntk._jit import inline
from fastntk._scaled import precise
from fastntk._simd import Vector, fma, repeat
from fastntk._types import Big, Floats

LANES = 32  # eight independent chains hide the latency of Horner's rule
_SAMPLES = 32
_NEGLIGIBLE = 2.0**-55  # a Chebyshev coefficient, over the first


def fit(function: Callable[[Big, Big], Big], high: float) -> Floats:
    """Return the midpoint of [0, high], then coefficients about it, highest power first.

    `function(context, x)` is evaluated in mpmath, so the fit is right to the last bit.
    """
    big, middle = precise(), high / 2
    cosines = [big.cospi(big.mpf(j) / (2 * _SAMPLES)) for j in range(4 * _SAMPLES)]
    odd = range(1, 2 * _SAMPLES, 2)
    values = [function(big, middle * (1 + cosines[j])) for j in odd]
    series = [
        big.fdot(values, [cosines[j * k % len(cosines)] for j in odd]) * (2 if k else 1) / _SAMPLES
        for k in range(_SAMPLES)
    ]
    while abs(series[-1]) < _NEGLIGIBLE * abs(series[0]):
        series.pop()
    powers = np.polynomial.chebyshev.cheb2poly(np.array(series, object))
    return np.array(
        [middle, *[float(c / big.mpf(middle) ** k) for k, c in enumerate(powers)][::-1]]
    )


@inline
def evaluate(polynomial: Floats, x: Vector) -> Vector:
    x = x - polynomial[0]
    total = repeat(polynomial[1], LANES)
    for k in range(2, len(polynomial)):
        total = fma(total, x, polynomial[k])
    return total


def lanes(count: int) -> Floats:
    """Return room for `count` values, followed by zeros up to a whole number of vectors."""
    room = np.empty(-(-count // LANES) * LANES)
    room[count:] = 0.0
    return room
