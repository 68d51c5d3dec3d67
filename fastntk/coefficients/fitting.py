"""Fitting panels to a tail.

Each quarter of an octave is a panel, halved until a polynomial fits. Where the values are steep,
it fits their logarithm.
"""

import math
from collections.abc import Callable

import numpy as np

from fastntk._numerics import polynomials
from fastntk._numerics.elementary import LN2, shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats
from fastntk.coefficients import panels
from fastntk.coefficients.panels import COEFFICIENTS, EXPONENTS, HALF, LOGARITHMIC, START, TERMS

PER_OCTAVE = 4
# Chebyshev points, rounded so that they are exact floats on every panel.
_POINTS = np.round(256 * np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)) / 256
_TOLERANCE = 3e-14  # on the last two Chebyshev coefficients, just above the noise in the samples
_FLAT = math.e  # the widest ratio over which the values themselves are fitted
_STEEP = 24.0  # the widest range over which their logarithms keep the digits that the values need
_IN_RANGE = 800.0  # past a logarithm of this size no float64 is left, and only its own digits count
_NARROWEST = 2.0**-43  # of n; on a narrower panel the points would be rounded
_TO_CHEBYSHEV, _TO_POWERS = polynomials.fitting_matrices(_POINTS, TERMS)


@inline
def _transform(values: Floats, matrix: Floats) -> None:
    total = repeat(0.0, TERMS)
    for j in range(TERMS - 1, -1, -1):
        total += values[j] * load(matrix, j * TERMS, TERMS)
    store(values, 0, total)


@helper
def _fit_parity(
    mantissa: Floats, exponent: Floats, at: int, panel: Floats, parity: int, values: Floats
) -> bool:
    """Fit the samples from `at` on, in the form that the panel names; say whether the fit holds."""
    middle, unit = mantissa[at + TERMS // 2], exponent[at + TERMS // 2]
    if middle == 0:  # a parity vanishes everywhere or nowhere
        panel[EXPONENTS + parity] = -np.inf if panel[LOGARITHMIC] else 0.0
        return True
    middle, shift = math.frexp(middle)
    unit += shift
    low, high, level = np.inf, -np.inf, abs(unit) * LN2
    for j in range(TERMS):
        if panel[LOGARITHMIC]:
            fraction, shift = math.frexp(mantissa[at + j])
            values[j] = math.log(fraction) + (exponent[at + j] + shift - unit) * LN2
        else:
            values[j] = shifted(mantissa[at + j], exponent[at + j] - unit)
        low, high = min(low, values[j]), max(high, values[j])
    tolerance, factor, middle = _TOLERANCE, 1.0, values[TERMS // 2]
    if not panel[LOGARITHMIC]:
        fits, tolerance = high <= _FLAT * low, tolerance * middle
        if level < 600:
            factor, unit = shifted(1.0, unit), 0.0
    elif level - (high - low) > _IN_RANGE:
        fits, tolerance = high - low <= level / 16, tolerance * (1 + level / 64)
    else:
        fits = high - low <= _STEEP
    store(values, 0, load(values, 0, TERMS) - middle)
    _transform(values, _TO_CHEBYSHEV)
    fits &= abs(values[TERMS - 1]) + abs(values[TERMS - 2]) <= tolerance
    _transform(values, _TO_POWERS)
    values[0] += middle
    panel[EXPONENTS + parity] = unit
    for k in range(TERMS):
        panel[COEFFICIENTS + 2 * k + parity] = values[k] * factor
    return bool(fits)


@jit
def _fit(mantissa: Floats, exponent: Floats, rows: Floats) -> int:
    """Fit the panels to flat samples [parity, panel, point], and count those that fail.

    These get the form NaN.
    """
    failed, values = 0, np.empty(TERMS)
    for i in range(len(rows)):
        fits = False
        for form in range(2):
            if not fits:
                rows[i, LOGARITHMIC], fits = form, True
                for parity in range(2):
                    at = (parity * len(rows) + i) * TERMS
                    fits &= _fit_parity(mantissa, exponent, at, rows[i], parity, values)
        if not fits:
            rows[i, LOGARITHMIC] = np.nan
            failed += 1
    return failed


@jit
def _wanted(spans: Floats, firsts: Floats, lasts: Floats, kept: Floats) -> Floats:
    """Return a new row for each span, of START and HALF, that holds wanted orders not yet fitted.

    All three lists ascend.
    """
    rows, count, first = np.zeros((len(spans), panels.FIELDS)), 0, 0
    for i in range(len(spans)):
        start, end = spans[i, START], panels.end_of(spans, i)
        while first < len(lasts) and lasts[first] < start:
            first += 1
        k, missing = first, False
        while k < len(firsts) and firsts[k] < end and not missing:
            n, last = max(firsts[k], start), lasts[k]
            j = panels.find(kept, n)
            while j < len(kept) and kept[j, START] <= n < panels.end_of(kept, j):
                n, j = panels.end_of(kept, j), j + 1
            missing, k = n <= last and n < end, k + 1
        if missing:
            rows[count, START], rows[count, HALF] = start, spans[i, HALF]
            count += 1
    return rows[:count]


@jit
def _points(rows: Floats) -> Floats:
    points = np.empty(len(rows) * TERMS)
    for i in range(len(rows)):
        offsets = load(_POINTS, 0, TERMS) * rows[i, HALF]
        store(points, i * TERMS, offsets + (rows[i, START] + rows[i, HALF]))
    return points


def _all_quarters() -> Floats:
    octaves = 2.0 ** np.arange(256)
    starts = np.outer(octaves, 1 + np.arange(PER_OCTAVE) / PER_OCTAVE).ravel()
    return np.column_stack([starts, np.repeat(octaves / (2 * PER_OCTAVE), PER_OCTAVE)])


_QUARTERS = _all_quarters()


def _halved(rows: Floats) -> Floats:
    starts, halves = rows[:, START], rows[:, HALF]
    if (halves < 2 * _NARROWEST * starts).any():
        raise ArithmeticError("no polynomial fits the coefficients; please report this call")
    return np.column_stack([starts, halves / 2, starts + halves, halves / 2]).reshape(-1, 2)


def fit(tail: Callable[[Floats], Scaled], firsts: Floats, lasts: Floats, kept: Floats) -> Floats:
    """Return the `kept` rows, and new ones that cover the sorted ranges firsts[i] … lasts[i]."""
    low, high = math.frexp(firsts[0])[1] - 1, math.frexp(lasts[-1])[1]
    rows = _wanted(_QUARTERS[PER_OCTAVE * low : PER_OCTAVE * high], firsts, lasts, kept)
    parts = [kept] if len(kept) else []
    while len(rows):
        samples = tail(_points(rows))
        if not _fit(samples.mantissa.ravel(), samples.exponent.ravel(), rows):
            parts.append(rows)
            break
        failed = np.isnan(rows[:, LOGARITHMIC])
        parts.append(rows[~failed])
        rows = _wanted(_halved(rows[failed]), firsts, lasts, kept)
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, START])]
