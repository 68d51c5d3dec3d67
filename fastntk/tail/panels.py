"""A pair of smooth sequences, the even and the odd coefficients, as piecewise polynomials in n.

Each quarter of an octave is a panel, halved until a polynomial fits. Where the values are steep or
near the end of float64's range, it fits their logarithm. The panel of an order depends on nothing
but the order, and every path through here rounds alike, so an order always gets the same bits.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import LN2, Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats

PER_OCTAVE = 4
_TERMS = 16  # on a quarter octave, a power law's Chebyshev coefficients fall 18-fold each
# Chebyshev points, rounded so that they are exact floats on every panel.
_POINTS = np.round(256 * np.cos(np.pi * (np.arange(_TERMS) + 0.5) / _TERMS)) / 256
_TOLERANCE = 3e-14  # on the last two Chebyshev coefficients, just above the noise in the samples
_FLAT = 1.0  # the widest range of logarithms over which the values themselves are fitted
_STEEP = 24.0  # and over which their logarithms keep the digits that the values need
_VANISHED = -800.0  # below this logarithm no float64 is left, and only the logarithm's digits count
_NARROWEST = 2.0**-43  # of n; on a narrower panel the points would be rounded
_LANES = 32
_CHUNK = 1 << 18  # rows filled in one call: a huge page

# A panel is one row of floats: these fields, then its coefficients, even and odd in turn.
_START, _HALF, _LOGARITHMIC, _EXPONENTS, _COEFFICIENTS = 0, 1, 2, 3, 5
_FIELDS = _COEFFICIENTS + 2 * _TERMS


@inline
def _interpolate(values: Floats) -> float:
    """Turn values at _POINTS into coefficients of powers; return the size of the last two terms."""
    for k in range(1, _TERMS):
        for j in range(_TERMS - 1, k - 1, -1):
            values[j] = (values[j] - values[j - 1]) / (_POINTS[j] - _POINTS[j - k])
    for k in range(_TERMS - 2, -1, -1):
        for j in range(k, _TERMS - 1):
            values[j] -= _POINTS[k] * values[j + 1]
    return float(abs(values[-1]) + 2 * abs(values[-2])) / 2.0 ** (_TERMS - 2)


@inline
def _fit_parity(mantissa: Floats, exponent: Floats, panel: Floats, parity: int) -> bool:
    """Fit one parity, in the form that the panel names; return whether the fit holds."""
    values, middle = np.empty(_TERMS), _TERMS // 2
    if mantissa[middle] == 0:  # a parity vanishes everywhere or nowhere
        panel[_EXPONENTS + parity] = -np.inf
        return True
    low, high, level = np.inf, -np.inf, exponent[middle] * LN2
    for j in range(_TERMS):
        values[j] = math.log(mantissa[j]) + (exponent[j] - exponent[middle]) * LN2
        low, high = min(low, values[j]), max(high, values[j])
    if panel[_LOGARITHMIC]:
        panel[_EXPONENTS + parity] = exponent[middle]
        vanished = level + high < _VANISHED
        fits = high - low <= (-(level + high) / 4 if vanished else _STEEP)
        fits &= _interpolate(values) <= _TOLERANCE * (1 - level / 16 if vanished else 1)
    elif high - low <= _FLAT and abs(level) < 600:
        for j in range(_TERMS):
            values[j] = math.ldexp(mantissa[j], int(exponent[j]))
        size = values[middle]
        fits = _interpolate(values) <= _TOLERANCE * size
    else:
        return False
    for k in range(_TERMS):
        panel[_COEFFICIENTS + 2 * k + parity] = values[k]
    return bool(fits)


@jit
def _fit(mantissa: Floats, exponent: Floats, panels: Floats) -> None:
    """Fit the panels to samples [parity, panel, point]. One that fails gets the form NaN."""
    for i in range(len(panels)):
        fits = False
        for form in (0.0, 1.0):
            if not fits:
                panels[i, _LOGARITHMIC], fits = form, True
                for parity in range(2):
                    fits &= _fit_parity(mantissa[parity, i], exponent[parity, i], panels[i], parity)
        if not fits:
            panels[i, _LOGARITHMIC] = np.nan


@inline
def _polynomial(panels: Floats, i: int, n: float, parity: int) -> float:
    x = (n - panels[i, _START]) / panels[i, _HALF] - 1
    total = 0.0
    for k in range(_TERMS - 1, -1, -1):
        total = fma(total, x, panels[i, _COEFFICIENTS + 2 * k + parity])
    return total


@inline
def _value(panels: Floats, i: int, n: float) -> float:
    parity = int(n) & 1
    if not panels[i, _LOGARITHMIC]:
        return _polynomial(panels, i, n, parity)
    exponent = panels[i, _EXPONENTS + parity]
    if exponent < 2 * _VANISHED / LN2:
        return 0.0
    return math.ldexp(math.exp(_polynomial(panels, i, n, parity)), int(exponent))


@inline
def _find(panels: Floats, n: float) -> int:
    """Return the last panel that starts at or before n."""
    low, count = 0, len(panels)
    while count > 1:
        half = count // 2
        low += half * (panels[low + half, _START] <= n)
        count -= half
    return low


@inline
def log_value(panels: Floats, n: float, parity: int) -> float:
    """Return log a_n for a real n, from `Panels.rows`."""
    i = _find(panels, n)
    fitted = _polynomial(panels, i, n, parity)
    if panels[i, _LOGARITHMIC]:
        return float(fitted + panels[i, _EXPONENTS + parity] * LN2)
    return math.log(fitted)


@jit
def _look_up(panels: Floats, orders: Floats, out: Floats) -> None:
    for k in range(len(orders)):
        out[k] = _value(panels, _find(panels, orders[k]), orders[k])


_COUNTING = np.arange(float(_LANES))


@jit
def _fill(panels: Floats, start: int, out: Floats) -> None:
    n, stop = start, start + len(out)
    while n < stop:
        i = _find(panels, float(n))
        end = min(stop, math.ceil(panels[i, _START] + 2 * panels[i, _HALF]))
        if n % 2 == 0 and not panels[i, _LOGARITHMIC]:
            scale, last = 1 / panels[i, _HALF], i * _FIELDS + _FIELDS - 2
            x = (load(_COUNTING, 0, _LANES) + (n - panels[i, _START])) * scale - 1.0  # exact
            while n + _LANES <= end:
                total = repeat(load(panels, last, 2), _LANES)
                for k in range(1, _TERMS):
                    total = fma(total, x, load(panels, last - 2 * k, 2))
                store(out, n - start, total)
                x += _LANES * scale
                n += _LANES
        elif n % 2:
            end = n + 1
        while n < end:
            out[n - start] = _value(panels, i, float(n))
            n += 1


class Panels(NamedTuple):
    """Fitted panels in the order of their starts. Ask only for the orders that were fitted."""

    rows: Floats

    def fill(self, start: int, out: Floats) -> None:
        """Write consecutive coefficients from order `start` on."""
        threads.for_each(
            lambda span: _fill(self.rows, start + span.start, out[span]),
            threads.spans(0, len(out), max(_CHUNK, min(len(out) // 16, 16 * _CHUNK))),
        )

    def look_up(self, orders: Floats) -> Floats:
        out = np.empty(len(orders))
        threads.for_each(
            lambda span: _look_up(self.rows, orders[span], out[span]),
            threads.spans(0, len(out), _CHUNK // 4),
        )
        return out


def fit(sample: Callable[[Floats], Scaled], firsts: Floats, lasts: Floats) -> Panels:
    """Fit the panels that meet the sorted ranges firsts[i] ≤ n ≤ lasts[i].

    `sample(n)` gives the even and the odd sequence at real n, as two rows.
    """
    octaves = 2.0 ** np.arange(math.frexp(firsts[0])[1] - 1, math.frexp(lasts[-1])[1])
    starts = np.outer(octaves, 1 + np.arange(PER_OCTAVE) / PER_OCTAVE).ravel()
    halves = np.repeat(octaves / (2 * PER_OCTAVE), PER_OCTAVE)
    fitted = []
    while len(starts):
        needed = np.searchsorted(firsts, starts + 2 * halves) > np.searchsorted(lasts, starts)
        starts, halves = starts[needed], halves[needed]
        if (halves < _NARROWEST * starts).any():
            raise ArithmeticError("no polynomial fits the coefficients; please report this call")
        samples = sample(((starts + halves)[:, None] + np.outer(halves, _POINTS)).ravel())
        rows = np.zeros((len(starts), _FIELDS))
        rows[:, _START], rows[:, _HALF] = starts, halves
        shape = (2, len(starts), _TERMS)
        _fit(samples.mantissa.reshape(shape), samples.exponent.reshape(shape), rows)
        failed = np.isnan(rows[:, _LOGARITHMIC])
        fitted.append(rows[~failed])
        starts = np.concatenate([starts[failed], (starts + halves)[failed]])
        halves = np.concatenate([halves[failed], halves[failed]]) / 2
    rows = np.concatenate(fitted)
    return Panels(rows[np.argsort(rows[:, _START])])
