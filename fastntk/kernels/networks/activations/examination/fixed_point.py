"""Chebyshev series in fixed point, whose terms are whole numbers in units of 2^(unit − BITS)."""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats

NODES = 64
BITS = 320
_GUARD = 40  # bits at the end of the working precision that are taken for noise
_LARGEST_ERROR = 1 << 1000  # that is still a float
_PLACES = 400  # bits after the point, in which the edges of an interval are whole numbers


@functools.cache
def _transform() -> tuple[list[int], Any]:
    """Return Chebyshev's points, and the matrix from values to terms, both times 2^BITS."""
    big = multiprecision.context(BITS + 16, owner="cosines")
    turn = 4 * NODES
    cosines = [int(big.ldexp(big.cospi(big.mpf(2 * k) / turn), BITS)) for k in range(turn)]
    odd = range(1, 2 * NODES, 2)
    rows = [[cosines[k * i % turn] * (2 if k else 1) // NODES for i in odd] for k in range(NODES)]
    return [cosines[i] for i in odd], np.array(rows, object)


def points(big: Any, low: float, high: float) -> list[Big]:
    """Return Chebyshev's points, from `high` down to `low`."""
    middle = (big.mpf(low) + high) / 2
    half = big.ldexp(big.mpf(high) - low, -1 - BITS)
    return [middle + half * cosine for cosine in _transform()[0]]


def _whole(values: list[Big], unit: int) -> Any:
    return np.array([int(value.context.ldexp(value, BITS - unit)) for value in values], object)


def _derivative(terms: list[int]) -> list[int]:
    slope = [0] * (len(terms) + 1)
    for k in range(len(terms) - 1, 0, -1):
        slope[k - 1] = slope[k + 1] + 2 * k * terms[k]
    return [slope[0] // 2, *slope[1:-1]]


class Series(NamedTuple):
    low: float
    high: float
    terms: list[int]
    unit: int  # the function is smaller than 2^unit

    @classmethod
    def through(cls, low: float, high: float, values: list[Big], unit: int) -> Self:
        """Return the series that has these values at `points`."""
        terms = _transform()[1].dot(_whole(values, unit)) >> BITS
        return cls(low, high, [term if abs(term) >> _GUARD else 0 for term in terms], unit)

    @property
    def degree(self) -> float:
        """−inf, if all terms are 0."""
        return max((k for k, term in enumerate(self.terms) if term), default=-math.inf)

    def _at(self, places: list[float]) -> Any:
        """This is Clenshaw's recurrence."""
        low, high, *whole = (int(math.ldexp(x, _PLACES)) for x in (self.low, self.high, *places))
        t = ((2 * np.array(whole, object) - (low + high)) << BITS) // (high - low)
        current = later = 0 * t
        for k in range(int(max(self.degree, 0)), 0, -1):
            current, later = (t * current >> (BITS - 1)) - later + self.terms[k], current
        return (t * current >> BITS) - later + self.terms[0]

    def errors(self, places: list[float], values: list[Big]) -> Floats:
        """Return its distances from some values, over 2^unit."""
        differences = abs(self._at(places) - _whole(values, self.unit))
        return np.asarray(np.minimum(differences, _LARGEST_ERROR) / (1 << BITS), float)

    def derivatives(self, count: int) -> Floats:
        """Return a row of floats for it and for each derivative by x, rounded only at the end."""
        big = multiprecision.precise()
        rows = np.zeros((count, NODES))
        terms = self.terms
        scale = big.ldexp(1, self.unit - BITS)
        half = (big.mpf(self.high) - self.low) / 2
        for row in rows:
            mantissa, exponent = big.frexp(scale)
            with np.errstate(under="ignore"):
                row[:] = np.ldexp(np.array(terms, float) * float(mantissa), exponent)
            terms = _derivative(terms)
            scale /= half
            if not any(terms):
                break
        return rows
