"""Fitting panels to a tail.

Each quarter of an octave is a panel, halved until a polynomial fits. Where the values are steep,
it fits their logarithm.
"""

import math
from collections.abc import Callable

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._numerics.elementary import LN2, shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, inline, jit, plain
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Flags, Floats
from fastntk.coefficients import panels
from fastntk.coefficients.panels import COEFFICIENTS, EXPONENTS, HALF, LOGARITHMIC, START, TERMS

PER_OCTAVE = 4
_POINTS = chebyshev.points(TERMS, bits=8)
_TOLERANCE = 3e-14  # on the last two Chebyshev coefficients, just above the noise in the samples
_FLAT = math.e  # the widest ratio over which the values themselves are fitted
_STEEP = 24.0  # the widest range over which their logarithms keep the digits that the values need
_IN_RANGE = 800.0  # past a logarithm of this size no float64 is left, and only its own digits count
_MODERATE = 860  # a power of two that can stay within the polynomial
_NARROWEST = 2.0**-43  # of n; on a narrower panel the points would be rounded
_MOST_FAILED = 1 << 14  # panels in one round; only noise would fail more
_FIT = chebyshev.Fit(_POINTS, TERMS)
_TO_CHEBYSHEV, _TO_POWERS = _FIT.to_series, _FIT.to_powers  # for compiled code


@inline
def _transform(values: Floats, matrix: Floats) -> None:
    total = repeat(0.0, TERMS)
    for j in range(TERMS - 1, -1, -1):
        total += values[j] * load(matrix, j * TERMS, TERMS)
    store(values, 0, total)


@helper
def _interpolate(values: Floats, panel: Floats, parity: int, factor: float) -> float:
    """Write the polynomial through factor·values; return the size of its last two terms."""
    middle = values[TERMS // 2]
    store(values, 0, load(values, 0, TERMS) - middle)
    _transform(values, _TO_CHEBYSHEV)
    last = abs(values[TERMS - 1]) + abs(values[TERMS - 2])
    _transform(values, _TO_POWERS)
    values[0] += middle
    for k in range(len(values)):
        panel[COEFFICIENTS + 2 * k + parity] = values[k] * factor
    return float(last)


@jit
def _fit_values(mantissa: Floats, exponent: Floats, rows: Floats) -> bool:
    """Fit the panels to flat samples [parity, panel, point], and say whether all hold.

    Those that do not are marked as logarithmic.
    """
    all_hold, values = True, np.empty(plain(TERMS))
    for i in range(len(rows)):
        for parity in range(2):
            at = (parity * len(rows) + i) * TERMS
            if mantissa[at] == 0:  # a parity vanishes everywhere or nowhere
                continue
            unit = exponent[at] + math.frexp(mantissa[at])[1]
            for j in range(len(values)):
                values[j] = shifted(mantissa[at + j], exponent[at + j] - unit)
            low = high = values[0]
            for value in values:
                low, high = min(low, value), max(high, value)
            rows[i, EXPONENTS + parity] = apart = unit if abs(unit) > _MODERATE else 0.0
            last = _interpolate(values, rows[i], parity, shifted(1.0, unit - apart))
            if not (high <= _FLAT * low and last <= _TOLERANCE * high):
                rows[i, LOGARITHMIC], all_hold = 1.0, False
    return all_hold


@jit
def _fit_logarithms(
    mantissa: Floats, exponent: Floats, rows: Floats, noise: float, failed: Flags
) -> None:
    """Fit the panels that are marked as logarithmic, and mark those that fail again."""
    values = np.empty(plain(TERMS))
    for i in range(len(rows)):
        for parity in range(2 * int(rows[i, LOGARITHMIC])):
            at = (parity * len(rows) + i) * TERMS
            if mantissa[at] == 0:
                rows[i, EXPONENTS + parity] = -np.inf
                continue
            unit = exponent[at + TERMS // 2] + math.frexp(mantissa[at + TERMS // 2])[1]
            for j in range(len(values)):
                fraction, shift = math.frexp(mantissa[at + j])
                values[j] = math.log(fraction) + (exponent[at + j] - unit + shift) * LN2
            rise, size = values.max() - values.min(), abs(unit) * LN2
            rows[i, EXPONENTS + parity] = unit
            last = _interpolate(values, rows[i], parity, 1.0) - noise * (size + 16)
            if size - rise > _IN_RANGE:
                failed[i] |= not (rise <= size / 16 and last <= _TOLERANCE * (1 + size / 64))
            else:
                failed[i] |= not (rise <= _STEEP and last <= _TOLERANCE)


@jit
def _choose(spans: Floats, firsts: Floats, lasts: Floats, known: Floats, rows: Floats) -> int:
    """Start a row for each span that holds wanted orders not yet fitted, and count them.

    A span is a row of START and HALF. The spans, the ranges and the known rows all ascend.
    """
    count = first = plain(0)
    for i in range(len(spans)):
        start, end = spans[i, START], panels.end_of(spans, i)
        while first < len(lasts) and lasts[first] < start:
            first += 1
        k, missing = first, False
        while k < len(firsts) and firsts[k] < end and not missing:
            n, last = max(firsts[k], start), lasts[k]
            j = panels.find(known, n)
            while j < len(known) and known[j, START] <= n < panels.end_of(known, j):
                n, j = panels.end_of(known, j), j + 1
            missing, k = n <= last and n < end, k + 1
        if missing:
            rows[count, START], rows[count, HALF] = start, spans[i, HALF]
            count += 1
    return count


def _wanted(spans: Floats, firsts: Floats, lasts: Floats, known: Floats) -> Floats:
    rows = np.zeros((len(spans), panels.FIELDS))
    return rows[: _choose(spans, firsts, lasts, known, rows)]


@jit
def _points(rows: Floats) -> Floats:
    points = np.empty(len(rows) * TERMS)
    for i in range(len(rows)):
        offsets = load(_POINTS, 0, TERMS) * rows[i, HALF]
        store(points, i * TERMS, offsets + (rows[i, START] + rows[i, HALF]))
    return points


def points_of_an_octave() -> Floats:
    """Return the points at which the panels from 1 to 2 are sampled."""
    quarters: Floats = np.add.outer(np.arange(PER_OCTAVE), (1 + _POINTS) / 2).ravel()
    return 1 + quarters / PER_OCTAVE


def _all_quarters() -> Floats:
    octaves = 2.0 ** np.arange(256)
    starts = np.outer(octaves, 1 + np.arange(PER_OCTAVE) / PER_OCTAVE).ravel()
    return np.column_stack([starts, np.repeat(octaves / (2 * PER_OCTAVE), PER_OCTAVE)])


_QUARTERS = _all_quarters()


def _halved(rows: Floats) -> Floats:
    starts, halves = rows[:, START], rows[:, HALF]
    if (halves < 2 * _NARROWEST * starts).any() or len(rows) > _MOST_FAILED:
        raise ArithmeticError("no polynomial fits the coefficients; please report this call")
    return np.column_stack([starts, halves / 2, starts + halves, halves / 2]).reshape(-1, 2)


def _crowded(rows: Floats, breakpoints: Floats) -> Flags:
    """Say which panels have too many breakpoints within a width of them to see them all."""
    starts, halves = rows[:, START], rows[:, HALF]
    counts = breakpoints.searchsorted(starts + 4 * halves) - breakpoints.searchsorted(
        starts - 2 * halves
    )
    crowded: Flags = (counts > TERMS // 2) & (halves > np.maximum(8, 64 * _NARROWEST * starts))
    return crowded


def fit(
    tail: Callable[[Floats], Scaled],
    firsts: Floats,
    lasts: Floats,
    known: Floats,
    noise: float = 0.0,
    breakpoints: Floats | None = None,
) -> Floats:
    """Return the `known` rows, and new ones that cover the sorted ranges firsts[i] … lasts[i].

    A tail that is computed by its logarithm states that logarithm's relative `noise`.
    """
    low, high = math.frexp(firsts[0])[1] - 1, math.frexp(lasts[-1])[1]
    rows = _wanted(_QUARTERS[PER_OCTAVE * low : PER_OCTAVE * high], firsts, lasts, known)
    while breakpoints is not None and (crowded := _crowded(rows, breakpoints)).any():
        rows = np.concatenate(
            [rows[~crowded], _wanted(_halved(rows[crowded]), firsts, lasts, known)]
        )
        rows = rows[np.argsort(rows[:, START])]
    parts = [known] if len(known) else []
    while len(rows):
        samples = tail(_points(rows))
        mantissa, exponent = samples.mantissa.ravel(), samples.exponent.ravel()
        if _fit_values(mantissa, exponent, rows):
            parts.append(rows)
            break
        failed = np.zeros(len(rows), bool)
        _fit_logarithms(mantissa, exponent, rows, noise, failed)
        parts.append(rows[~failed])
        rows = _wanted(_halved(rows[failed]), firsts, lasts, known)
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, START])]
