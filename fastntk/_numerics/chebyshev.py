"""Fitting polynomials at Chebyshev's points, and evaluating them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fastntk._runtime.cached import cached
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import fma, like
from fastntk._runtime.types import Floats


@inline
def horner(coefficients: Any, x: Any) -> Any:
    """Return a polynomial, highest power first, at a real or complex number or vector."""
    total = like(x, coefficients[0])
    for k in range(1, len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


def economised(series: Sequence[float], terms: int) -> tuple[float, ...]:
    """Shorten a Maclaurin series to its Chebyshev approximation on [0, 1], for `horner`."""
    powers = np.zeros(terms)
    for j in reversed(range(terms)):  # xᵏ has the coefficient 2·C(2k, k − j)/4ᵏ of T_j(2x − 1)
        size = math.fsum(c * math.comb(2 * k, k - j) / 4**k for k, c in enumerate(series[j:], j))
        for k in range(j + 1):
            twice = 2 * j * math.comb(j + k, 2 * k) * 4**k // (j + k) if j else 1
            powers[k] += (-1) ** (j - k) * twice * size
    return tuple(powers[::-1].tolist())


def points(count: int, bits: int) -> Floats:
    """Return Chebyshev's points rounded to so many bits, so that they stay exact on every piece."""
    return np.round(2.0**bits * np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2.0**bits


class Fit:
    """The least-squares fit of a Chebyshev series to rows of values at points of [−1, 1].

    Going to powers by way of the series keeps the digits; one matrix for both steps would not.
    """

    def __init__(self, points: Floats, terms: int) -> None:
        self.points, values = points, chebyshev.chebvander(points, terms - 1).T
        self.to_series = np.ascontiguousarray(np.linalg.solve(values @ values.T, values).T)

    @cached
    def to_powers(self) -> Floats:
        """A row of powers, lowest first, for each Chebyshev polynomial."""
        powers = np.eye(self.to_series.shape[1])
        for k in range(2, len(powers)):
            powers[k] = 2 * np.roll(powers[k - 1], 1) - powers[k - 2]
        return powers

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the series less the middle value, which keeps its own digits, and that value."""
        middle = values[..., len(self.points) // 2]
        return np.einsum("...j,jk->...k", values - middle[..., None], self.to_series), middle


def interpolate(points: Floats, values: Floats) -> tuple[Floats, float]:
    """Return what a `Fit` with a term for each point does, for points that serve only once."""
    angles, middle = np.arccos(np.maximum(points, -1)), float(values[len(points) // 2])
    matrix = np.cos(np.outer(angles, np.arange(len(points))))
    return np.asarray(np.linalg.solve(matrix, values - middle), np.float64), middle
