"""Polynomials, as tuples or arrays of coefficients with the highest power first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastntk._runtime.jit import inline
from fastntk._runtime.simd import fma, like
from fastntk._runtime.types import Floats


@inline
def horner(coefficients: Any, x: Any) -> Any:
    """Return the polynomial at a real or complex number or vector."""
    total = like(x, coefficients[0])
    for k in range(1, len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


def economised(series: Sequence[float], terms: int) -> tuple[float, ...]:
    """Shorten a Maclaurin series to the Chebyshev approximation on [0, 1] with so many terms.

    Each step takes away the multiple of T_n(2x − 1) that cancels the highest power.
    """
    coefficients = np.array(series[::-1])
    for n in range(len(series) - 1, terms - 1, -1):
        k = np.arange(n, 0, -1)
        monic = np.cumprod(k * (0.5 - k) / ((n + k - 1) * (n - k + 1)))
        coefficients = coefficients[1:] - coefficients[0] * monic
    return tuple(coefficients.tolist())


def chebyshev_points(count: int, bits: int) -> Floats:
    """Return them rounded to so many bits, so that they stay exact floats on every piece."""
    return np.round(2.0**bits * np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2.0**bits


def fitting_matrices(points: Floats, terms: int) -> tuple[Floats, Floats]:
    """Return the matrices that take a row of values at points of [−1, 1] to the Chebyshev series
    that fits them best, and that series to powers, lowest first.

    Going by way of the series keeps the digits; the product of the two matrices would not.
    """
    values, powers = np.ones((terms, len(points))), np.eye(terms)
    values[1] = points
    for k in range(2, terms):
        values[k] = 2 * points * values[k - 1] - values[k - 2]
        powers[k] = 2 * np.roll(powers[k - 1], 1) - powers[k - 2]
    return np.ascontiguousarray(np.linalg.solve(values @ values.T, values).T), powers
