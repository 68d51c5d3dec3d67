"""A tail as piecewise polynomials in n, and the coefficients that they give.

A *panel* is an interval of orders with a polynomial p for each parity, in x = (n − centre)/(half
its width). With a power of two 2^e for each parity, and R the radius of that parity's law,

    a_n = p(x)·2^e·R^−n,     or on a logarithmic panel     a_n = exp(p(x))·2^e·R^−n.

`fitting` makes the panels. The panel of an order depends on nothing but the order, and every path
from a panel to a coefficient rounds alike, so an order always gets the same bits. See "Far
coefficients and long tables" in docs/methods.md.

Compiled functions take the panels as the array `rows`, and `i` is always an index into it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.elementary import LN2, LN2_LOW, shifted
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, inline, jit, unsigned
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats

TERMS = 16  # on a quarter octave, a power law's Chebyshev coefficients fall 18-fold each

# The columns of a panel's row.
START = 0
HALF_WIDTH = 1
IS_LOGARITHMIC = 2
EXPONENTS = 3  # e is at EXPONENTS + parity
COEFFICIENTS = 5  # that of xᵏ is at COEFFICIENTS + 2·k + parity
COLUMNS = COEFFICIENTS + 2 * TERMS

_HIGH, _LOW = range(2)  # the columns of `log_radii`, which has a row for each parity

_LANES = 32  # consecutive orders that a table evaluates at once
_LANE_NUMBERS = np.arange(float(_LANES))
_OUT_OF_RANGE = 1e15  # a power of two or of e so large that only its sign matters
_CHUNK = 1 << 18  # coefficients filled in one compiled call: a huge page
_TASKS = 16  # that the threads share, where each then has from one to so many chunks


@inline
def find(rows: Floats, n: float) -> int:
    """Return the last panel that starts at or before n, by a bisection with no branch."""
    low = 0
    count = len(rows)
    while count > 1:
        half = count // 2
        low += half * (rows[low + half, START] <= n)
        count -= half
    return low


@inline
def end_of(rows: Floats, i: int) -> float:
    """Return the order at which a panel ends. It is the first that the panel does not hold."""
    return float(rows[i, START] + 2 * rows[i, HALF_WIDTH])


@inline
def holds(rows: Floats, i: int, n: float) -> bool:
    """Say whether an order lies on a panel."""
    return bool(rows[i, START] <= n < end_of(rows, i))


@inline
def find_from(rows: Floats, guess: int, n: float) -> int:
    """Return the panel of n, which is likely to be the guess."""
    return guess if holds(rows, guess, n) else find(rows, n)


@inline
def _polynomial(rows: Floats, i: int, n: float, parity: int) -> float:
    """Return p(x), by Horner's rule."""
    x = (n - rows[i, START]) / rows[i, HALF_WIDTH] - 1
    total = 0.0
    for k in range(TERMS - 1, -1, -1):
        total = fma(total, x, rows[i, COEFFICIENTS + 2 * k + parity])
    return total


@inline
def _is_plain(rows: Floats, i: int, log_radii: Floats) -> bool:
    """Say whether a_n = p(x) for both parities."""
    is_scaled = rows[i, EXPONENTS] != 0 or rows[i, EXPONENTS + 1] != 0
    return not (is_scaled or rows[i, IS_LOGARITHMIC] or log_radii[0, _HIGH] or log_radii[1, _HIGH])


@inline
def _fall(n: float, log_radius_high: float, log_radius_low: float) -> tuple[float, float]:
    """Return n·log R as a high and a low part."""
    high = n * log_radius_high
    return high, fma(n, log_radius_high, -high) + n * log_radius_low


@inline
def _log_coefficient(
    p: float, is_logarithmic: bool, e: float, fall_high: float, fall_low: float
) -> float:
    """Return log a_n = log p + e·log 2 − n·log R, or with p for log p. It has no branch."""
    small = (p if is_logarithmic else elementary.log(p)) - fall_low
    log = (small + e * LN2_LOW) + fma(e, LN2, -fall_high)
    is_positive = (is_logarithmic or p > 0) and e > -np.inf
    return float(log if is_positive else -np.inf)


@helper
def _coefficient(
    p: float, is_logarithmic: bool, e: float, fall_high: float, fall_low: float
) -> float:
    """Return a_n = p·2^e·R^−n, or with exp(p) for p."""
    if abs(e) > _OUT_OF_RANGE or fall_high > _OUT_OF_RANGE:
        return np.inf if e * LN2 > fall_high else 0.0

    # Write a_n as factor·exp(small − fall_high)·2^e, and take whole halvings out of the exponent.
    if is_logarithmic:
        factor = 1.0
        small = p - fall_low
    else:
        factor = p
        small = -fall_low
    halvings = np.rint((fall_high - small) / LN2)
    reduced = fma(halvings, LN2, -fall_high) + (halvings * LN2_LOW + small)
    return float(shifted(factor * elementary.exp(reduced), e - halvings))


@inline
def _finished(p: float, rows: Floats, i: int, log_radii: Floats, n: float, parity: int) -> float:
    """Return a_n from p(x), on a panel that is not plain."""
    is_logarithmic = rows[i, IS_LOGARITHMIC] != 0
    fall_high, fall_low = _fall(n, log_radii[parity, _HIGH], log_radii[parity, _LOW])
    return _coefficient(p, is_logarithmic, rows[i, EXPONENTS + parity], fall_high, fall_low)


@inline
def _log_on_panel(rows: Floats, i: int, log_radii: Floats, n: float, parity: int) -> float:
    """Return log a_n for a real n on panel i."""
    p = _polynomial(rows, i, n, parity)
    is_logarithmic = rows[i, IS_LOGARITHMIC] != 0
    fall_high, fall_low = _fall(n, log_radii[parity, _HIGH], log_radii[parity, _LOW])
    return _log_coefficient(p, is_logarithmic, rows[i, EXPONENTS + parity], fall_high, fall_low)


@inline
def _at_whole_order(rows: Floats, i: int, log_radii: Floats, n: float, log: bool) -> float:
    """Return a_n or its logarithm, for a whole n on panel i."""
    parity = int(n) & 1
    if log:
        return _log_on_panel(rows, i, log_radii, n, parity)
    p = _polynomial(rows, i, n, parity)
    if _is_plain(rows, i, log_radii):
        return p
    return _finished(p, rows, i, log_radii, n, parity)


@inline
def scaled_value(rows: Floats, i: int, n: float, parity: int) -> tuple[float, float]:
    """Return a_n·Rⁿ from a panel where it is not zero, as a mantissa near 1 and an exponent.

    This serves sums over a tail, so it may round in its own way: it splits p(x) as E(x²) + x·O(x²),
    and the processor takes the two side by side.
    """
    x = (n - rows[i, START]) / rows[i, HALF_WIDTH] - 1
    even = odd = 0.0
    for k in range(TERMS // 2 - 1, -1, -1):
        even = fma(even, x * x, rows[i, unsigned(COEFFICIENTS + 4 * k + parity)])
        odd = fma(odd, x * x, rows[i, unsigned(COEFFICIENTS + 4 * k + 2 + parity)])
    p = fma(odd, x, even)
    e = rows[i, EXPONENTS + parity]

    if rows[i, IS_LOGARITHMIC]:
        shift = np.rint(p / LN2)
        reduced = fma(-shift, LN2, p) - shift * LN2_LOW  # only noise, if p is huge
        mantissa = elementary.exp(reduced) if abs(reduced) < 1 else 1.0
    else:
        shift = elementary.exponent_of(p)
        mantissa = p * elementary.power_of_two(-shift)
    return mantissa, e + shift


@inline
def log_value(rows: Floats, log_radii: Floats, n: float, parity: int) -> float:
    """Return log a_n for a real n."""
    return _log_on_panel(rows, find(rows, n), log_radii, n, parity)


@jit
def log_values(rows: Floats, log_radii: Floats, orders: Floats, parity: int) -> Floats:
    """Return log a_n at a vector of real n."""
    logs = np.empty(len(orders))
    for k, n in enumerate(orders):
        logs[k] = log_value(rows, log_radii, n, parity)
    return logs


@jit
def value_or_nan(rows: Floats, log_radii: Floats, n: float, log: bool) -> float:
    """Return a_n or its logarithm for a whole n, or NaN if no panel holds that order."""
    i = find(rows, n)
    if len(rows) and holds(rows, i, n):
        return _at_whole_order(rows, i, log_radii, n, log)
    return np.nan


@jit
def _look_up(rows: Floats, log_radii: Floats, orders: Floats, out: Floats, log: bool) -> None:
    for k, n in enumerate(orders):
        out[k] = _at_whole_order(rows, find(rows, n), log_radii, n, log)


@inline
def _write_vectors(rows: Floats, i: int, n: int, end: int, out: Floats, start: int) -> int:
    """Write p(x) from the even order n toward `end`, and return the first order not written.

    `out` begins at order `start`. The lanes hold even and odd orders in turn, as the row holds
    their coefficients. What the last vector spills past `end`, the next panel overwrites.
    """
    step = 1 / rows[i, HALF_WIDTH]  # a power of two, so x is exact
    x = (load(_LANE_NUMBERS, 0, _LANES) + (n - rows[i, START])) * step - 1.0
    leading = (i + 1) * COLUMNS - 2  # the flat index of the highest pair of coefficients
    while n < end and n + _LANES <= start + len(out):
        total = repeat(load(rows, leading, 2), _LANES)
        for k in range(1, TERMS):
            total = fma(total, x, load(rows, leading - 2 * k, 2))
        store(out, n - start, total)
        x += _LANES * step
        n += _LANES
    return n


@jit
def _fill(rows: Floats, log_radii: Floats, start: int, out: Floats, only_polynomials: bool) -> None:
    """Write a_n, or only p(x), for the consecutive orders from `start` on, panel by panel."""
    stop = start + len(out)
    first = start
    while first < stop:
        i = find(rows, float(first))
        if first % 2:  # one order alone, as a vector begins at an even one
            end = first + 1
            unwritten = first
        else:
            end = min(stop, math.ceil(end_of(rows, i)))
            unwritten = _write_vectors(rows, i, first, end, out, start)
        for n in range(unwritten, end):
            out[n - start] = _polynomial(rows, i, float(n), n & 1)
        if not (only_polynomials or _is_plain(rows, i, log_radii)):
            for n in range(first, end):
                out[n - start] = _finished(out[n - start], rows, i, log_radii, float(n), n & 1)
        first = end


@jit
def _to_logarithms(rows: Floats, log_radii: Floats, start: int, out: Floats) -> None:
    """Replace p(x) by log a_n, for the consecutive orders from `start` on.

    The inner loop vectorises only if it chooses between numbers that are already loaded, and counts
    in 32 bits.
    """
    even_high, even_low = log_radii[0]
    odd_high, odd_low = log_radii[1]
    first = start
    while first < start + len(out):
        i = find(rows, float(first))
        values = out[first - start : math.ceil(end_of(rows, i)) - start]
        is_logarithmic = rows[i, IS_LOGARITHMIC] != 0
        even_e = rows[i, EXPONENTS]
        odd_e = rows[i, EXPONENTS + 1]
        for k in range(len(values)):
            is_odd = (first + k) & 1
            e = odd_e if is_odd else even_e
            high = odd_high if is_odd else even_high
            low = odd_low if is_odd else even_low
            fall_high, fall_low = _fall(float(first) + np.int32(k), high, low)
            values[k] = _log_coefficient(values[k], is_logarithmic, e, fall_high, fall_low)
        first += len(values)


class Panels(NamedTuple):
    """Fitted panels in the order of their starts. Ask only for the orders that were fitted."""

    rows: Floats
    log_radii: Floats  # of each parity, as a high and a low part

    def fill(self, start: int, out: Floats, log: bool) -> None:
        """Write consecutive coefficients, or their logarithms, from order `start` on."""
        if len(out) <= _CHUNK:
            _fill(self.rows, self.log_radii, start, out, log)
            if log:
                _to_logarithms(self.rows, self.log_radii, start, out)
            return

        def fill_chunks(task: slice) -> None:
            for chunk in threads.spans(task.start, task.stop, _CHUNK):
                self.fill(start + chunk.start, out[chunk], log)

        task_length = max(_CHUNK, min(len(out) // _TASKS, _TASKS * _CHUNK))
        threads.for_each(fill_chunks, threads.spans(0, len(out), task_length))

    def look_up(self, orders: Floats, log: bool) -> Floats:
        """Return the coefficients, or their logarithms, at any whole orders."""
        out = np.empty(len(orders))

        def look_up_span(span: slice) -> None:
            _look_up(self.rows, self.log_radii, orders[span], out[span], log)

        threads.for_each(look_up_span, threads.spans(0, len(out), _CHUNK // 4))
        return out


ZERO_LOG_RADII = np.zeros((2, 2))  # for coefficients that have no geometric factor
NONE = Panels(np.empty((0, COLUMNS)), ZERO_LOG_RADII)
