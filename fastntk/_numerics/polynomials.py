"""Polynomials that stand in for elementary functions in vector code, fitted on first use."""

from collections.abc import Callable

import numpy as np

from fastntk._numerics.scaled import precise
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import Vector, fma, load, repeat
from fastntk._runtime.types import Big, Floats

LANES = 16  # two sums of this width and their argument just fit the registers of AVX2
_SAMPLES = 40
_NEGLIGIBLE = 2.0**-56  # a Chebyshev coefficient, over the first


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
    while abs(series[-2]) < _NEGLIGIBLE * abs(series[0]):
        del series[-2:]  # `evaluate` takes terms in pairs
    powers = np.polynomial.chebyshev.cheb2poly(np.array(series, object))
    return np.array(
        [middle, *[float(c / big.mpf(middle) ** k) for k, c in enumerate(powers)][::-1]]
    )


@inline
def evaluate(polynomial: Floats, x: Vector) -> Vector:
    """Run Horner's rule on the odd and the even powers side by side, which hides its latency."""
    x = x - polynomial[0]
    square, odd, even = x * x, repeat(polynomial[1], LANES), repeat(polynomial[2], LANES)
    for k in range(1, len(polynomial) // 2):
        odd = fma(odd, square, load(polynomial, 2 * k + 1, 1))
        even = fma(even, square, load(polynomial, 2 * k + 2, 1))
    return fma(odd, x, even)


def lanes(count: int) -> Floats:
    """Return room for `count` values, followed by zeros up to a whole number of vectors."""
    room = np.empty(-(-count // LANES) * LANES)
    room[count:] = 0.0
    return room
