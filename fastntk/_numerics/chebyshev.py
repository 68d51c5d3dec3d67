"""Fitting polynomials at Chebyshev's points, and evaluating them.

A fit at these points is well conditioned, and the last coefficients of its Chebyshev series show
its error (Trefethen, Approximation Theory and Approximation Practice, 2013). Each fit here is of
the values less the one at the middle point, so that a large constant costs the others no digits.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats


def economised(series: Sequence[float], terms: int) -> tuple[float, ...]:
    """Shorten a Maclaurin series to its Chebyshev approximation on [0, 1], for `horner`.

    With T_j short for T_j(2x − 1), and the factors 2 and j/(j + k) replaced by 1 where j = 0,

        xᵏ = Σ_j 2·C(2k, k − j)/4ᵏ·T_j        T_j = Σ_k (−1)^(j−k)·j/(j + k)·C(j + k, 2k)·4ᵏ·xᵏ.
    """
    powers = np.zeros(terms)
    for j in reversed(range(terms)):
        size = math.fsum(c * math.comb(2 * k, k - j) / 4**k for k, c in enumerate(series[j:], j))
        for k in range(j + 1):
            weight = 2 * j * math.comb(j + k, 2 * k) * 4**k // (j + k) if j else 1  # with the 2
            powers[k] += (-1) ** (j - k) * weight * size
    return tuple(powers[::-1].tolist())


def points(count: int, bits: int) -> Floats:
    """Return Chebyshev's points rounded to so many bits, so that they stay exact on every piece."""
    exact = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    return np.round(2.0**bits * exact) / 2.0**bits


class Fitted(NamedTuple):
    """The polynomial middle + Σ series[k]·T_k(x), or one such for each row."""

    series: Floats
    middle: Any


class Fit:
    """The least-squares fit of a Chebyshev series to rows of values at points of [−1, 1].

    The values times the matrix `to_series` are the series, and that times `to_powers` is the same
    polynomial in powers of x. The two steps keep the digits; one matrix for both would not.
    """

    def __init__(self, points: Floats, terms: int) -> None:
        self.points = points
        basis = chebyshev.chebvander(points, terms - 1).T
        self.to_series = np.ascontiguousarray(np.linalg.solve(basis @ basis.T, basis).T)

    @cached
    def to_powers(self) -> Floats:
        """A row of powers, lowest first, for each polynomial T_k = 2x·T_{k−1} − T_{k−2}."""
        powers = np.eye(self.to_series.shape[1])
        for k in range(2, len(powers)):
            powers[k] = 2 * np.roll(powers[k - 1], 1) - powers[k - 2]
        return powers

    def __call__(self, values: Floats) -> Fitted:
        middle = values[..., len(self.points) // 2]
        series = np.einsum("...j,jk->...k", values - middle[..., None], self.to_series)
        return Fitted(series, middle)

    def series(self, values: Floats) -> Floats:
        """Return the fit as one series, with the middle value in its first term."""
        series, middle = self(values)
        series[..., 0] += middle
        return series


def interpolate(points: Floats, values: Floats) -> Fitted:
    """Return the polynomial through the values. It is quicker than a `Fit` that serves once."""
    middle = float(values[len(points) // 2])
    angles = np.arccos(np.maximum(points, -1))  # rounding may put the first point below −1
    basis = np.cos(np.outer(angles, np.arange(len(points))))
    return Fitted(np.asarray(np.linalg.solve(basis, values - middle), np.float64), middle)
