"""Numbers of about 31 digits, as sums of two floats, for compiled code.

exp(−700) is right to one eps only if the 700 is right to twenty digits. Exponents of that kind are
formed here, once for a whole integral. So are products over many layers, as `Wide` numbers, which
have an exponent of their own.

The arithmetic is Dekker's (A floating-point technique for extending the available precision, 1971),
with a fused multiply-add for the rounding error of a product.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime.jit import helper, inline
from fastntk._runtime.simd import fma


class Double(NamedTuple):
    """The number high + low, where `high` is the float nearest to it."""

    high: float
    low: float


class Wide(NamedTuple):
    """The number (high + low)·2^exponent, with `high` in [1/2, 1) or zero."""

    high: float
    low: float
    exponent: float


def nearest(value: Fraction) -> Double:
    """Round an exact number. Unlike the other functions, this one is called from Python."""
    high = float(value)
    return Double(high, float(value - Fraction(high)))


LN2 = Double(elementary.LN2, elementary.LN2_LOW)
LARGEST_EXACT = 2.0**52  # past it an exponent is itself rounded, and a mantissa means nothing
EXPONENT_OF_ZERO = -1e307  # below any other, and yet two of them add up to a float

# Each function halves its argument so many times that its series, highest power first, is enough.
_EXPM1_HALVINGS = 6
_EXPM1_SERIES = tuple(nearest(Fraction(1, math.factorial(k))) for k in range(13, 0, -1))
_ATAN_HALVINGS = 5
_ATAN_SERIES = tuple(nearest(Fraction((-1) ** k, 2 * k + 1)) for k in range(11, -1, -1))


@inline
def of(x: float) -> Double:
    """Return a float as a `Double`."""
    return Double(x, 0.0)


@inline
def _renormalised(large: float, small: float) -> Double:
    """Return large + small exactly, where |large| ≥ |small|."""
    high = large + small
    return Double(high, small - (high - large))


@inline
def add(x: Double, y: Double) -> Double:
    """Return x + y, to 31 digits of the larger."""
    total = x.high + y.high
    from_y = total - x.high
    rounding = (x.high - (total - from_y)) + (y.high - from_y)  # exact: Knuth's two-sum
    return _renormalised(total, rounding + (x.low + y.low))


@inline
def subtract(x: Double, y: Double) -> Double:
    return add(x, Double(-y.high, -y.low))


@inline
def multiply(x: Double, y: Double) -> Double:
    product = x.high * y.high
    rounding = fma(x.high, y.high, -product)
    return _renormalised(product, rounding + (x.high * y.low + x.low * y.high))


@inline
def divide(x: Double, y: Double) -> Double:
    quotient = x.high / y.high
    residual = fma(-quotient, y.high, x.high) + x.low - quotient * y.low
    return _renormalised(quotient, residual / y.high)


@helper
def wide(x: Double, exponent: float) -> Wide:
    """Return x·2^exponent."""
    high, shift = math.frexp(x.high)
    if high == 0:
        return Wide(0.0, 0.0, EXPONENT_OF_ZERO)
    return Wide(high, elementary.shifted(x.low, -float(shift)), exponent + shift)


@inline
def narrow(x: Wide, unit: float) -> Double:
    """Return x/2^unit."""
    shift = x.exponent - unit
    return Double(elementary.shifted(x.high, shift), elementary.shifted(x.low, shift))


@helper
def times(x: Wide, y: Wide) -> Wide:
    """Return the product of two wide numbers."""
    product = multiply(Double(x.high, x.low), Double(y.high, y.low))
    return wide(product, x.exponent + y.exponent)


@helper
def plus(x: Wide, y: Wide) -> Wide:
    """Return the sum of two wide numbers."""
    unit = max(x.exponent, y.exponent)
    return wide(add(narrow(x, unit), narrow(y, unit)), unit)


@helper
def expm1(x: Double) -> Double:
    """Return e^x − 1, for |x| < 3/4. With E = e^x − 1, the value at 2x is E·(E + 2)."""
    x = multiply(x, of(2.0**-_EXPM1_HALVINGS))
    total = of(0.0)
    for coefficient in _EXPM1_SERIES:
        total = multiply(add(total, coefficient), x)
    for _ in range(_EXPM1_HALVINGS):
        total = multiply(total, add(total, of(2.0)))
    return total


@helper
def exp(x: Double) -> Wide:
    """Return e^x = 2^k·e^r, where x = k log 2 + r and k is whole."""
    k = np.rint(divide(x, LN2).high) if x.high > EXPONENT_OF_ZERO else EXPONENT_OF_ZERO
    if abs(k) >= LARGEST_EXACT:
        return Wide(0.5, 0.0, k + 1)
    r = subtract(x, multiply(of(k), LN2))
    return wide(add(expm1(r), of(1.0)), k)


@helper
def log1p(x: Double) -> Double:
    """Return log(1 + x) for x from −1/2 to 1, by one step of Newton's iteration."""
    guess = math.log1p(x.high)
    residual = subtract(x, expm1(of(guess))).high
    return _renormalised(guess, residual / (1 + x.high))


@helper
def log(x: Double) -> Double:
    """Return log x = k log 2 + log m, where x = m·2^k and m is in [1/2, 1)."""
    parts = wide(x, 0.0)
    log_mantissa = log1p(subtract(Double(parts.high, parts.low), of(1.0)))
    return add(multiply(of(parts.exponent), LN2), log_mantissa)


@inline
def sqrt(x: Double) -> Double:
    """Return √x for x > 0, by one step of Newton's iteration."""
    root = math.sqrt(x.high)
    residual = fma(-root, root, x.high) + x.low
    return _renormalised(root, residual / (2 * root))


@inline
def atan(x: Double) -> Double:
    """Return atan x. The tangent of half the angle is x/(1 + √(1 + x²))."""
    for _ in range(_ATAN_HALVINGS):
        secant = sqrt(add(of(1.0), multiply(x, x)))
        x = divide(x, add(of(1.0), secant))
    square = multiply(x, x)
    total = of(0.0)
    for coefficient in _ATAN_SERIES:
        total = add(multiply(total, square), coefficient)
    return multiply(multiply(total, x), of(2.0**_ATAN_HALVINGS))
