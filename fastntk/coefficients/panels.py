"""A tail as piecewise polynomials in n, and the coefficients that they give.

A panel holds a polynomial for each parity, of a_n·Rⁿ or of its logarithm. The panel of an order
depends on nothing but the order, and every path through here rounds alike, so an order always gets
the same bits.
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

# A panel is one row of floats: where it starts, half its width, whether it is of logarithms, a
# power of two for each parity, and then its coefficients, even and odd in turn.
START, HALF, LOGARITHMIC, EXPONENTS, COEFFICIENTS = 0, 1, 2, 3, 5
FIELDS = COEFFICIENTS + 2 * TERMS

_LANES = 32
_COUNTING = np.arange(float(_LANES))
_CHUNK = 1 << 18  # rows filled in one call: a huge page


@inline
def find(rows: Floats, n: float) -> int:
    """Return the last panel that starts at or before n."""
    low, count = 0, len(rows)
    while count > 1:
        half = count // 2
        low += half * (rows[low + half, START] <= n)
        count -= half
    return low


@inline
def end_of(rows: Floats, i: int) -> float:
    return float(rows[i, START] + 2 * rows[i, HALF])


@inline
def _polynomial(rows: Floats, i: int, n: float, parity: int) -> float:
    x = (n - rows[i, START]) / rows[i, HALF] - 1
    total = 0.0
    for k in range(TERMS - 1, -1, -1):
        total = fma(total, x, rows[i, COEFFICIENTS + 2 * k + parity])
    return total


@inline
def _is_plain(rows: Floats, i: int, log_radii: Floats) -> bool:
    """Say whether the polynomials give the coefficients themselves."""
    scaled = rows[i, EXPONENTS] != 0 or rows[i, EXPONENTS + 1] != 0
    return not (scaled or rows[i, LOGARITHMIC] or log_radii[0, 0] or log_radii[1, 0])


@inline
def _logarithm(
    fitted: float, logarithmic: bool, exponent: float, rate: float, rate_rest: float, n: float
) -> float:
    """Turn the value of a polynomial into log a_n, with no branch."""
    fall = n * rate
    small = (fitted if logarithmic else elementary.log(fitted)) - (
        fma(n, rate, -fall) + n * rate_rest
    )
    log = (small + exponent * LN2_LOW) + fma(exponent, LN2, -fall)
    return float(log if (logarithmic or fitted > 0) and exponent > -np.inf else -np.inf)


@helper
def _finish(fitted: float, rows: Floats, i: int, log_radii: Floats, n: float, parity: int) -> float:
    """Turn the value of a polynomial into a_n."""
    exponent, rate = rows[i, EXPONENTS + parity], log_radii[parity, 0]
    fall = n * rate
    small = -(fma(n, rate, -fall) + n * log_radii[parity, 1])
    if rows[i, LOGARITHMIC]:
        fitted, small = 1.0, small + fitted
    if abs(exponent) > 1e15 or fall > 1e15:
        return np.inf if exponent * LN2 > fall else 0.0
    halvings = np.rint((fall - small) / LN2)
    reduced = fma(halvings, LN2, -fall) + (halvings * LN2_LOW + small)
    return float(shifted(fitted * elementary.exp(reduced), exponent - halvings))


@inline
def _value(rows: Floats, i: int, log_radii: Floats, n: float, parity: int, log: bool) -> float:
    fitted = _polynomial(rows, i, n, parity)
    if log:
        logarithmic, exponent = rows[i, LOGARITHMIC] != 0, rows[i, EXPONENTS + parity]
        return _logarithm(
            fitted, logarithmic, exponent, log_radii[parity, 0], log_radii[parity, 1], n
        )
    return (
        fitted if _is_plain(rows, i, log_radii) else _finish(fitted, rows, i, log_radii, n, parity)
    )


@inline
def flat_value(rows: Floats, i: int, n: float, parity: int) -> tuple[float, float]:
    """Return a_n·Rⁿ from a panel where it is not zero, as a mantissa near 1 and an exponent."""
    x = (n - rows[i, START]) / rows[i, HALF] - 1
    even = odd = 0.0  # the polynomial's two halves, which the processor takes side by side
    for k in range(TERMS // 2 - 1, -1, -1):
        even = fma(even, x * x, rows[i, unsigned(COEFFICIENTS + 4 * k + parity)])
        odd = fma(odd, x * x, rows[i, unsigned(COEFFICIENTS + 4 * k + 2 + parity)])
    fitted, exponent = fma(odd, x, even), rows[i, EXPONENTS + parity]
    if rows[i, LOGARITHMIC]:
        shift = np.rint(fitted / LN2)
        reduced = fma(-shift, LN2, fitted) - shift * LN2_LOW
        return elementary.exp(reduced) if abs(reduced) < 1 else 1.0, exponent + shift
    shift = float((elementary.bits_of(fitted) >> 52) - 1023)
    return fitted * elementary.power_of_two(-shift), exponent + shift


@inline
def log_value(rows: Floats, log_radii: Floats, n: float, parity: int) -> float:
    """Return log a_n for a real n."""
    return _value(rows, find(rows, n), log_radii, n, parity, np.bool_(True))  # type: ignore[arg-type]


@jit
def one(rows: Floats, log_radii: Floats, n: float, log: bool) -> float:
    """Return a_n or its logarithm, or NaN if no panel holds the order."""
    i = find(rows, n)
    if not (len(rows) and rows[i, START] <= n < end_of(rows, i)):
        return np.nan
    return _value(rows, i, log_radii, n, int(n) & 1, log)


@jit
def shift(mantissa: Floats, exponent: Floats, n: int) -> float:
    """Return one coefficient of a head."""
    return float(shifted(mantissa[n], exponent[n]))


@jit
def _look_up(rows: Floats, log_radii: Floats, orders: Floats, out: Floats, log: bool) -> None:
    for k, n in enumerate(orders):
        out[k] = _value(rows, find(rows, n), log_radii, n, int(n) & 1, log)


@jit
def log_values(rows: Floats, log_radii: Floats, orders: Floats, parity: int) -> Floats:
    """Return log a_n at real n."""
    out = np.empty(len(orders))
    for k, n in enumerate(orders):
        out[k] = log_value(rows, log_radii, n, parity)
    return out


@jit
def _fill(rows: Floats, log_radii: Floats, start: int, out: Floats, finished: bool) -> None:
    n, stop = start, start + len(out)
    while n < stop:
        i = find(rows, float(n))
        first, end = n, min(stop, math.ceil(end_of(rows, i)))
        if n % 2:
            end = n + 1
        scale, last = 1 / rows[i, HALF], (i + 1) * FIELDS - 2
        x = (load(_COUNTING, 0, _LANES) + (n - rows[i, START])) * scale - 1.0  # exact
        # What spills over the end, the next panel overwrites.
        while n % 2 == 0 and n < end and n + _LANES <= stop:
            total = repeat(load(rows, last, 2), _LANES)
            for k in range(1, TERMS):
                total = fma(total, x, load(rows, last - 2 * k, 2))
            store(out, n - start, total)
            x += _LANES * scale
            n += _LANES
        for m in range(n, end):
            out[m - start] = _polynomial(rows, i, float(m), m & 1)
        if finished and not _is_plain(rows, i, log_radii):
            for m in range(first, end):
                out[m - start] = _finish(out[m - start], rows, i, log_radii, float(m), m & 1)
        n = end


@jit
def _to_logarithms(rows: Floats, log_radii: Floats, start: int, out: Floats) -> None:
    """Take what `_fill` has left unfinished."""
    (even_rate, even_rest), (odd_rate, odd_rest) = log_radii[0], log_radii[1]
    n, stop = start, start + len(out)
    while n < stop:
        i = find(rows, float(n))
        part = out[n - start : math.ceil(end_of(rows, i)) - start]
        logarithmic = rows[i, LOGARITHMIC] != 0
        even_exponent, odd_exponent, first = rows[i, EXPONENTS], rows[i, EXPONENTS + 1], float(n)
        for k in range(len(part)):
            odd = (n + k) & 1
            exponent = odd_exponent if odd else even_exponent
            rate, rest = odd_rate if odd else even_rate, odd_rest if odd else even_rest
            part[k] = _logarithm(part[k], logarithmic, exponent, rate, rest, first + np.int32(k))
        n += len(part)


class Panels(NamedTuple):
    """Fitted panels in the order of their starts. Ask only for the orders that were fitted."""

    rows: Floats
    log_radii: Floats  # of each parity, as a high and a low part

    def fill(self, start: int, out: Floats, log: bool) -> None:
        """Write consecutive coefficients, or their logarithms, from order `start` on."""
        if len(out) <= _CHUNK:
            _fill(self.rows, self.log_radii, start, out, not log)
            if log:
                _to_logarithms(self.rows, self.log_radii, start, out)
            return

        def fill_chunks(span: slice) -> None:
            for chunk in threads.spans(span.start, span.stop, _CHUNK):
                self.fill(start + chunk.start, out[chunk], log)

        threads.for_each(
            fill_chunks, threads.spans(0, len(out), max(_CHUNK, min(len(out) // 16, 16 * _CHUNK)))
        )

    def look_up(self, orders: Floats, log: bool) -> Floats:
        out = np.empty(len(orders))
        threads.for_each(
            lambda span: _look_up(self.rows, self.log_radii, orders[span], out[span], log),
            threads.spans(0, len(out), _CHUNK // 4),
        )
        return out


ZERO_LOG_RADII = np.zeros((2, 2))  # for coefficients that have no geometric factor
NONE = Panels(np.empty((0, FIELDS)), ZERO_LOG_RADII)
