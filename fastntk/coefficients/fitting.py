"""Fitting panels to a tail.

Each quarter of an octave of orders starts as one panel. The tail is sampled at Chebyshev's points,
and the polynomial through the samples is accepted if its last Chebyshev coefficients are
negligible. Where the values are steep, that is tried with their logarithms. A panel that fails both
ways is halved. Only panels that hold a wanted order are fitted, and none depends on its neighbours.

An *interval* here is a panel that is not yet fitted: a row of only START and HALF_WIDTH. `panels`
has the layout of the rows.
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
from fastntk.coefficients.panels import (
    COEFFICIENTS,
    EXPONENTS,
    HALF_WIDTH,
    IS_LOGARITHMIC,
    START,
    TERMS,
)

PER_OCTAVE = 4
_OCTAVES = 256  # more than reach FAR
_POINTS = chebyshev.points(TERMS, bits=8)
_MIDDLE = TERMS // 2  # the point whose value is taken out before a fit

_TOLERANCE = 3e-14  # on the last two Chebyshev coefficients, just above the noise in the samples
_WIDEST_RATIO = math.e  # of the values on a panel, if they themselves are fitted
_WIDEST_RISE = 24.0  # of their logarithms, if those are to keep the digits that the values need
_LOG_OUT_OF_RANGE = 800.0  # past a logarithm of this size no float64 is left
_MODERATE_EXPONENT = 860  # a power of two that can stay within the polynomial
_NARROWEST = 2.0**-43  # half width over n; on a narrower panel the points would be rounded
_MOST_FAILED = 1 << 14  # panels in one round; only noise would fail more

# Compiled code can read global arrays, but not the attributes of an object.
_FIT = chebyshev.Fit(_POINTS, TERMS)
_TO_CHEBYSHEV = _FIT.to_series
_TO_POWERS = _FIT.to_powers


def _all_quarter_octaves() -> Floats:
    octaves = 2.0 ** np.arange(_OCTAVES)
    starts = np.outer(octaves, 1 + np.arange(PER_OCTAVE) / PER_OCTAVE).ravel()
    half_widths = np.repeat(octaves / (2 * PER_OCTAVE), PER_OCTAVE)
    return np.column_stack([starts, half_widths])


_QUARTER_OCTAVES = _all_quarter_octaves()  # as intervals, from order 1 on


def points_of_an_octave() -> Floats:
    """Return the points at which the panels from 1 to 2 are sampled."""
    quarters: Floats = np.add.outer(np.arange(PER_OCTAVE), (1 + _POINTS) / 2).ravel()
    return 1 + quarters / PER_OCTAVE


@jit
def _points(rows: Floats) -> Floats:
    """Return the orders at which the panels are sampled, one panel after another."""
    points = np.empty(len(rows) * TERMS)
    for i in range(len(rows)):
        half_width = rows[i, HALF_WIDTH]
        centre = rows[i, START] + half_width
        store(points, i * TERMS, load(_POINTS, 0, TERMS) * half_width + centre)
    return points


@inline
def _first_sample(rows: Floats, i: int, parity: int) -> int:
    """Return where a panel's samples begin, in a flat array by parity, panel and point."""
    return (parity * len(rows) + i) * TERMS


@inline
def _times_matrix(vector: Floats, matrix: Floats) -> None:
    """Replace a vector by vector @ matrix."""
    total = repeat(0.0, TERMS)
    for j in range(TERMS - 1, -1, -1):
        total += vector[j] * load(matrix, j * TERMS, TERMS)
    store(vector, 0, total)


@helper
def _interpolate(values: Floats, row: Floats, parity: int, factor: float) -> float:
    """Write the polynomial through factor·values to a row, and use the values up.

    Return the size of the last two Chebyshev coefficients of the values.
    """
    middle = values[_MIDDLE]
    store(values, 0, load(values, 0, TERMS) - middle)
    _times_matrix(values, _TO_CHEBYSHEV)
    error = abs(values[TERMS - 1]) + abs(values[TERMS - 2])
    _times_matrix(values, _TO_POWERS)
    values[0] += middle
    for k in range(len(values)):
        row[COEFFICIENTS + 2 * k + parity] = values[k] * factor
    return float(error)


@jit
def _fit_values(mantissa: Floats, exponent: Floats, rows: Floats) -> bool:
    """Fit the panels to the samples, mark as logarithmic any that fail, and say if none did."""
    all_fit = True
    values = np.empty(plain(TERMS))
    for i in range(len(rows)):
        for parity in range(2):
            first = _first_sample(rows, i, parity)
            if mantissa[first] == 0:  # a parity vanishes everywhere or nowhere
                continue

            unit = exponent[first] + math.frexp(mantissa[first])[1]
            for j in range(len(values)):
                values[j] = shifted(mantissa[first + j], exponent[first + j] - unit)
            least = largest = values[0]
            for value in values:
                least = min(least, value)
                largest = max(largest, value)

            kept_apart = unit if abs(unit) > _MODERATE_EXPONENT else 0.0
            rows[i, EXPONENTS + parity] = kept_apart
            error = _interpolate(values, rows[i], parity, shifted(1.0, unit - kept_apart))
            if not (largest <= _WIDEST_RATIO * least and error <= _TOLERANCE * largest):
                rows[i, IS_LOGARITHMIC] = 1.0
                all_fit = False
    return all_fit


@inline
def _logarithms_fit(size: float, rise: float, error: float, noise: float) -> bool:
    """Judge the fit of logarithms of about some size, which differ by up to `rise`."""
    error -= noise * (size + 16)  # what the tail itself may be off by
    if size - rise > _LOG_OUT_OF_RANGE:  # no float is left, so only the logarithm's digits count
        return rise <= size / 16 and error <= _TOLERANCE * (1 + size / 64)
    return rise <= _WIDEST_RISE and error <= _TOLERANCE


@jit
def _fit_logarithms(
    mantissa: Floats, exponent: Floats, rows: Floats, noise: float, failed: Flags
) -> None:
    """Fit the panels that are marked as logarithmic, and flag those that fail again."""
    logs = np.empty(plain(TERMS))
    for i in range(len(rows)):
        if not rows[i, IS_LOGARITHMIC]:
            continue
        for parity in range(2):
            first = _first_sample(rows, i, parity)
            if mantissa[first] == 0:
                rows[i, EXPONENTS + parity] = -np.inf
                continue

            unit = exponent[first + _MIDDLE] + math.frexp(mantissa[first + _MIDDLE])[1]
            for j in range(len(logs)):
                fraction, shift = math.frexp(mantissa[first + j])
                logs[j] = math.log(fraction) + (exponent[first + j] - unit + shift) * LN2
            rise = logs.max() - logs.min()

            rows[i, EXPONENTS + parity] = unit
            error = _interpolate(logs, rows[i], parity, 1.0)
            if not _logarithms_fit(abs(unit) * LN2, rise, error, noise):
                failed[i] = True


@inline
def _first_uncovered(known: Floats, n: float) -> float:
    """Return the first order from n on that lies on none of the known panels."""
    i = panels.find(known, n)
    while i < len(known) and panels.holds(known, i, n):
        n = panels.end_of(known, i)
        i += 1
    return n


@jit
def _start_rows(
    intervals: Floats, firsts: Floats, lasts: Floats, known: Floats, rows: Floats
) -> int:
    """Start a row for each interval that holds a wanted order not yet fitted, and count them.

    The wanted ranges are firsts[k] … lasts[k]. They, the intervals and the known panels all ascend.
    """
    count = plain(0)
    earliest = plain(0)  # the first range that does not end before the interval
    for i in range(len(intervals)):
        start = intervals[i, START]
        end = panels.end_of(intervals, i)
        while earliest < len(lasts) and lasts[earliest] < start:
            earliest += 1
        for k in range(earliest, len(firsts)):
            if firsts[k] >= end:
                break
            n = _first_uncovered(known, max(firsts[k], start))
            if n <= lasts[k] and n < end:
                rows[count, START] = start
                rows[count, HALF_WIDTH] = intervals[i, HALF_WIDTH]
                count += 1
                break
    return count


def _needed_rows(intervals: Floats, firsts: Floats, lasts: Floats, known: Floats) -> Floats:
    """Return unfitted rows for the intervals that hold a wanted order which is not yet known."""
    rows = np.zeros((len(intervals), panels.COLUMNS))
    return rows[: _start_rows(intervals, firsts, lasts, known, rows)]


def _halves(rows: Floats) -> Floats:
    """Return the two halves of each panel, as intervals."""
    starts = rows[:, START]
    half_widths = rows[:, HALF_WIDTH]
    if (half_widths < 2 * _NARROWEST * starts).any() or len(rows) > _MOST_FAILED:
        raise ArithmeticError("no polynomial fits the coefficients; please report this call")
    pairs = np.column_stack([starts, half_widths / 2, starts + half_widths, half_widths / 2])
    return pairs.reshape(-1, 2)


def _is_crowded(rows: Floats, breakpoints: Floats) -> Flags:
    """Say which panels have more breakpoints within a width of them than their samples can see."""
    starts = rows[:, START]
    half_widths = rows[:, HALF_WIDTH]
    before = breakpoints.searchsorted(starts - 2 * half_widths)
    counts = breakpoints.searchsorted(starts + 4 * half_widths) - before
    # A panel with a sample for each order is narrow enough, and some halvings are left for the fit.
    may_be_halved = half_widths > np.maximum(TERMS / 2, 64 * _NARROWEST * starts)
    is_crowded: Flags = (counts > TERMS // 2) & may_be_halved
    return is_crowded


def _sorted(parts: list[Floats]) -> Floats:
    rows = np.concatenate(parts)
    return rows[np.argsort(rows[:, START])]


def fit(
    tail: Callable[[Floats], Scaled],
    firsts: Floats,
    lasts: Floats,
    known: Floats,
    noise: float = 0.0,
    breakpoints: Floats | None = None,
) -> Floats:
    """Return the `known` rows, and new ones that cover the sorted ranges firsts[k] … lasts[k].

    A tail that is computed by its logarithm states that logarithm's relative `noise`. One in which
    a narrow peak may hide between samples gives `breakpoints`: sorted orders that crowd around it.
    """
    first_octave = math.frexp(firsts[0])[1] - 1
    stop_octave = math.frexp(lasts[-1])[1]
    intervals = _QUARTER_OCTAVES[PER_OCTAVE * first_octave : PER_OCTAVE * stop_octave]
    rows = _needed_rows(intervals, firsts, lasts, known)

    while breakpoints is not None:
        is_crowded = _is_crowded(rows, breakpoints)
        if not is_crowded.any():
            break
        halves = _needed_rows(_halves(rows[is_crowded]), firsts, lasts, known)
        rows = _sorted([rows[~is_crowded], halves])

    fitted = [known] if len(known) else []
    while len(rows):
        samples = tail(_points(rows))
        mantissa = samples.mantissa.ravel()
        exponent = samples.exponent.ravel()
        if _fit_values(mantissa, exponent, rows):
            fitted.append(rows)
            break
        failed = np.zeros(len(rows), bool)
        _fit_logarithms(mantissa, exponent, rows, noise, failed)
        fitted.append(rows[~failed])
        rows = _needed_rows(_halves(rows[failed]), firsts, lasts, known)
    return fitted[0] if len(fitted) == 1 else _sorted(fitted)
