"""A function that is dear to evaluate, as Chebyshev series on pieces that are halved to fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastntk._numerics.chebyshev import Fit, points
from fastntk._runtime.types import Floats

_FIT = Fit(points(24, bits=20), terms=24)
_TOLERANCE = 1e-15  # of the last terms of a series
_LAST_TERMS = 3  # that must all be small, as one alone may be so by chance or by symmetry
_FLAT = 16.0  # the widest ratio of sizes on a piece that is fitted to relative accuracy


class Piece(NamedTuple):
    lower: float
    upper: float
    series: Floats


def _fit_one(
    sample: Callable[[Floats], Floats], lower: float, upper: float, size: float
) -> Piece | None:
    """Return one piece for the whole interval, or None if it would not be accurate enough."""
    values = sample((lower + upper) / 2 + (upper - lower) / 2 * _FIT.points)
    series, middle = _FIT(values)
    series[0] += middle
    if not size:
        size = abs(values).max()
        # A narrow piece need not be flat, as the function may have a zero there.
        if upper - lower > 1 and size > _FLAT * abs(values).min():
            return None
    has_converged = abs(series[-_LAST_TERMS:]).max() <= _TOLERANCE * size
    return Piece(lower, upper, series) if has_converged else None


def fit(
    sample: Callable[[Floats], Floats],
    lower: float,
    upper: float,
    narrowest: float,
    size: float = 0.0,
) -> list[Piece]:
    """Return pieces from `upper` downward, to `lower` or until one of the narrowest does not fit.

    They are right to eps of `size` if that is given, and else to eps of the function's values.
    """
    if piece := _fit_one(sample, lower, upper, size):
        return [piece]
    if upper - lower <= narrowest:
        return []
    middle = (lower + upper) / 2
    pieces = fit(sample, middle, upper, narrowest, size)
    if pieces and pieces[-1].lower == middle:
        pieces += fit(sample, lower, middle, narrowest, size)
    return pieces


def evaluate(pieces: list[Piece], x: Floats) -> Floats:
    """Return the function that `fit` gave as pieces. Beyond their ends it counts as constant."""
    x = np.clip(x, pieces[-1].lower, pieces[0].upper)
    values = np.empty(len(x))
    for lower, upper, series in pieces:
        inside = (lower <= x) & (x <= upper)
        if inside.any():
            centred = (2 * x[inside] - (lower + upper)) / (upper - lower)
            values[inside] = chebyshev.chebval(centred, series)
    return values
