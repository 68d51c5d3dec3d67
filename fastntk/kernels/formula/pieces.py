"""A function that is dear to evaluate, as Chebyshev series on pieces that are halved to fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastntk._numerics.chebyshev import Fit, points
from fastntk._runtime.types import Floats

_FIT = Fit(points(24, bits=20), terms=24)
_TOLERANCE = 1e-15
_FLAT = 16.0  # the widest ratio of sizes on a piece that is fitted to relative accuracy


class Piece(NamedTuple):
    low: float
    high: float
    series: Floats


def fit(
    sample: Callable[[Floats], Floats], low: float, high: float, narrowest: float, size: float = 0.0
) -> list[Piece]:
    """Return pieces from `high` downward, while they fit to eps of `size` or of their values."""
    values = sample((low + high) / 2 + (high - low) / 2 * _FIT.points)
    (series, middle), top = _FIT(values), size or abs(values).max()
    series[0] += middle
    is_flat = size or top <= _FLAT * abs(values).min() or high - low <= 1
    if is_flat and abs(series[-3:]).max() <= _TOLERANCE * top:
        return [Piece(low, high, series)]
    if high - low <= narrowest:
        return []
    half = (low + high) / 2
    upper = fit(sample, half, high, narrowest, size)
    reached = upper and upper[-1].low == half
    return upper + (fit(sample, low, half, narrowest, size) if reached else [])


def evaluate(pieces: list[Piece], x: Floats) -> Floats:
    """Take pieces that descend. Beyond their ends the function counts as constant."""
    values, x = np.empty(len(x)), np.clip(x, pieces[-1].low, pieces[0].high)
    for low, high, series in pieces:
        if (inside := (low <= x) & (x <= high)).any():
            values[inside] = chebyshev.chebval(
                (2 * x[inside] - (low + high)) / (high - low), series
            )
    return values
