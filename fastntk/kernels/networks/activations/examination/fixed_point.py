"""Chebyshev series in fixed point, whose terms are whole numbers in units of 2^(unit − BITS).

Python's integers are many times quicker than mpmath's numbers, and a fit needs only an absolute
accuracy. The series interpolates at Chebyshev's points of the first kind (DLMF §3.11(ii)).
"""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats

NODES = 64  # of a series, and so its number of terms
BITS = 320  # after the point
_NOISY_BITS = 40  # a term that has no more bits than this is rounding, and is set to 0
_LARGEST_ERROR = 1 << 1000  # larger ones are cut to this, which is still a float
_PLACE_BITS = 400  # below the width of a cell, with which any place in it is a whole number


class _Transform(NamedTuple):
    """The discrete cosine transform, times 2^BITS."""

    points: list[int]  # cos θ_i, with θ_i = (i + 1/2)·π/NODES
    matrix: Any  # 2·cos(k·θ_i)/NODES, and half of that for k = 0


@functools.cache
def _transform() -> _Transform:
    big = multiprecision.context(BITS + 16, owner="cosines")
    turn = 4 * NODES  # all angles are multiples of 2π/turn
    cosines = [int(big.ldexp(big.cospi(big.mpf(2 * k) / turn), BITS)) for k in range(turn)]
    angles = range(1, 2 * NODES, 2)
    rows = []
    for k in range(NODES):
        factor = 2 if k else 1
        rows.append([cosines[k * angle % turn] * factor // NODES for angle in angles])
    return _Transform([cosines[angle] for angle in angles], np.array(rows, object))


def points(big: Any, low: float, high: float) -> list[Big]:
    """Return Chebyshev's points, from `high` down to `low`."""
    middle = (big.mpf(low) + high) / 2
    half = big.ldexp(big.mpf(high) - low, -1 - BITS)
    return [middle + half * cosine for cosine in _transform().points]


def _whole_numbers(values: list[Big], unit: int) -> Any:
    return np.array([int(value.context.ldexp(value, BITS - unit)) for value in values], object)


def _derivative(terms: list[int]) -> list[int]:
    """Return as many terms of the derivative on [−1, 1], by d_{k−1} = d_{k+1} + 2k·c_k."""
    slope = [0] * (len(terms) + 1)
    for k in range(len(terms) - 1, 0, -1):
        slope[k - 1] = slope[k + 1] + 2 * k * terms[k]
    return [slope[0] // 2, *slope[1:-1]]


class Series(NamedTuple):
    """Σ c_k·T_k(t), where t runs from −1 to 1 as x runs from `low` to `high`."""

    low: float
    high: float
    terms: list[int]
    unit: int  # the function is smaller than 2^unit

    @classmethod
    def through(cls, low: float, high: float, values: list[Big], unit: int) -> Self:
        """Return the series that has these values at `points`."""
        terms = _transform().matrix.dot(_whole_numbers(values, unit)) >> BITS
        return cls(low, high, [term if abs(term) >> _NOISY_BITS else 0 for term in terms], unit)

    @property
    def degree(self) -> float:
        """The order of the last term that is not 0, or −inf if there is none."""
        return max((k for k, term in enumerate(self.terms) if term), default=-math.inf)

    def _at(self, places: list[float]) -> Any:
        """Return its values, by Clenshaw's recurrence b_k = 2t·b_{k+1} − b_{k+2} + c_k."""
        point = _PLACE_BITS - math.frexp(self.high - self.low)[1]
        low, high, *x = (int(math.ldexp(x, point)) for x in (self.low, self.high, *places))
        t = ((2 * np.array(x, object) - (low + high)) << BITS) // (high - low)
        current = later = 0 * t
        for k in range(int(max(self.degree, 0)), 0, -1):
            current, later = (t * current >> (BITS - 1)) - later + self.terms[k], current
        return (t * current >> BITS) - later + self.terms[0]

    def errors(self, places: list[float], values: list[Big]) -> Floats:
        """Return its distances from the values at some places, over 2^unit."""
        distances = abs(self._at(places) - _whole_numbers(values, self.unit))
        return np.asarray(np.minimum(distances, _LARGEST_ERROR) / (1 << BITS), float)

    def derivatives(self, count: int) -> Floats:
        """Return a row of terms for it and for each derivative by x, rounded only at the end."""
        big = multiprecision.precise()
        half = (big.mpf(self.high) - self.low) / 2
        rows = np.zeros((count, NODES))
        terms = self.terms
        scale = big.ldexp(1, self.unit - BITS)
        for row in rows:
            mantissa, exponent = big.frexp(scale)
            with np.errstate(under="ignore"):
                row[:] = np.ldexp(np.array(terms, float) * float(mantissa), exponent)
            terms = _derivative(terms)
            scale /= half
            if not any(terms):
                break
        return rows
