"""Numbers of about 31 digits, as sums of two floats, for compiled code.

exp(−700) is right to one eps only if the 700 is right to twenty digits. Exponents of that kind are
formed here, once for a whole integral. So are products over many layers, as `Wide` numbers, which
have an exponent of their own.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import helper, inline
from fastntk._runtime.simd import fma


class Double(NamedTuple):
    high: float
    low: float


class Wide(NamedTuple):
    """The number (high + low)·2^exponent, with `high` in [1/2, 1) or zero."""

    high: float
    low: float
    exponent: float


def nearest(value: Fraction) -> Double:
    """Round an exact number; this one is for Python."""
    return Double(float(value), float(value - Fraction(float(value))))


LN2 = Double(elementary.LN2, elementary.LN2_LOW)
_HALVINGS = 6  # of the argument of `expm1`, after which these terms are enough:
_EXPM1 = tuple(nearest(Fraction(1, math.factorial(k))) for k in range(13, 0, -1))
_ANGLE_HALVINGS = 5  # likewise, for `atan`
_ARCTANGENT = tuple(nearest(Fraction((-1) ** k, 2 * k + 1)) for k in range(11, -1, -1))
EXACT = 2.0**52  # up to here an exponent is exact, and a mantissa means something
_LEAST = -1e307  # the exponent of zero


@inline
def of(x: float) -> Double:
    return Double(x, 0.0)


@inline
def _tidy(large: float, small: float) -> Double:
    high = large + small
    return Double(high, small - (high - large))


@inline
def add(x: Double, y: Double) -> Double:
    """Return x + y, to 31 digits of the larger."""
    total = x.high + y.high
    taken = total - x.high
    return _tidy(total, (x.high - (total - taken)) + (y.high - taken) + (x.low + y.low))


@inline
def subtract(x: Double, y: Double) -> Double:
    return add(x, Double(-y.high, -y.low))


@inline
def multiply(x: Double, y: Double) -> Double:
    product = x.high * y.high
    return _tidy(product, fma(x.high, y.high, -product) + (x.high * y.low + x.low * y.high))


@inline
def divide(x: Double, y: Double) -> Double:
    quotient = x.high / y.high
    return _tidy(quotient, (fma(-quotient, y.high, x.high) + x.low - quotient * y.low) / y.high)


@helper
def wide(x: Double, exponent: float) -> Wide:
    """Return x·2^exponent."""
    high, shift = math.frexp(x.high)
    if high == 0:
        return Wide(0.0, 0.0, _LEAST)
    return Wide(high, elementary.shifted(x.low, -float(shift)), exponent + shift)


@inline
def narrow(x: Wide, unit: float) -> Double:
    """Return x/2^unit."""
    shift = x.exponent - unit
    return Double(elementary.shifted(x.high, shift), elementary.shifted(x.low, shift))


@helper
def times(x: Wide, y: Wide) -> Wide:
    return wide(multiply(Double(x.high, x.low), Double(y.high, y.low)), x.exponent + y.exponent)


@helper
def plus(x: Wide, y: Wide) -> Wide:
    unit = max(x.exponent, y.exponent)
    return wide(add(narrow(x, unit), narrow(y, unit)), unit)


@helper
def expm1(x: Double) -> Double:
    """Return e^x − 1, for |x| < 3/4."""
    x, total = multiply(x, of(2.0**-_HALVINGS)), of(0.0)
    for coefficient in _EXPM1:
        total = multiply(add(total, coefficient), x)
    for _ in range(_HALVINGS):
        total = multiply(total, add(total, of(2.0)))
    return total


@helper
def exp(x: Double) -> Wide:
    exponent = np.rint(divide(x, LN2).high) if x.high > _LEAST else _LEAST
    if abs(exponent) >= EXACT:
        return Wide(0.5, 0.0, exponent + 1)
    return wide(add(expm1(subtract(x, multiply(of(exponent), LN2))), of(1.0)), exponent)


@helper
def log1p(x: Double) -> Double:
    """Return log(1 + x) for x from −1/2 to 1, by one step of Newton's iteration."""
    guess = math.log1p(x.high)
    return _tidy(guess, subtract(x, expm1(of(guess))).high / (1 + x.high))


@helper
def log(x: Double) -> Double:
    parts = wide(x, 0.0)
    rest = log1p(subtract(Double(parts.high, parts.low), of(1.0)))
    return add(multiply(of(parts.exponent), LN2), rest)


@inline
def sqrt(x: Double) -> Double:
    root = math.sqrt(x.high)
    return _tidy(root, (fma(-root, root, x.high) + x.low) / (2 * root))


@inline
def atan(x: Double) -> Double:
    """Halve the angle until its series is short."""
    for _ in range(_ANGLE_HALVINGS):
        x = divide(x, add(of(1.0), sqrt(add(of(1.0), multiply(x, x)))))
    square, total = multiply(x, x), of(0.0)
    for coefficient in _ARCTANGENT:
        total = add(multiply(total, square), coefficient)
    return multiply(multiply(total, x), of(2.0**_ANGLE_HALVINGS))
