"""Elementary functions with no branch or call, so that a loop over them vectorises.

Each takes a power of two out of its argument, by working on the bits of the float, and sums a short
series for what is left (Cody and Waite, Software Manual for the Elementary Functions, 1980). The
last functions are for NumPy's arrays: they sum the series of differences that would cancel.
"""

import math
from typing import Any

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, horner
from fastntk._runtime.types import Floats

LN2 = math.log(2)
LN2_LOW = 2.3190468138462996e-17  # log 2 less the float LN2

_FRACTION_BITS = 52  # of a float, below its exponent field
_BIAS = 1023  # the exponent field of 1.0
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS  # adding it rounds to a whole number, left in the low bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_UNDERFLOW = -746.0  # e^x rounds to 0 from here down
_LIFT = 100  # 2^(k + _LIFT) is a normal float even where 2^k is not

# Series, highest power first. That of (e^r − 1)/r in r is enough for |r| ≤ log(2)/2, that of
# (2 atanh s − 2s)/s³ in s² for |s| ≤ (√2 − 1)/(√2 + 1), and that of (sin x − x cos x)/x³ in x² for
# |x| ≤ 2.
_EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10, 0, -1))
_SINE_SERIES = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(13, -1, -1)]
# Those of (cosh y − 1)/y² and (sinh y − y)/y³ in y² are enough for |y| ≤ 1.
_COSH_SERIES = tuple(1 / math.factorial(k) for k in range(18, 1, -2))
_SINH_SERIES = tuple(1 / math.factorial(k) for k in range(19, 2, -2))


@inline
def bits_of(x: float) -> Any:
    """Return the integer that has the bits of a float."""
    return np.float64(x).view(np.int64)


@inline
def from_bits(bits: int) -> Any:
    """Return the float that has the bits of an integer."""
    return np.int64(bits).view(np.float64)


@inline
def _rounded(x: float) -> float:
    """Return the nearest whole number, for |x| < 2^51."""
    return (x + _ROUNDER) - _ROUNDER


@inline
def exponent_of(x: float) -> float:
    """Return ⌊log₂ x⌋ for a positive normal float."""
    return float((bits_of(x) >> _FRACTION_BITS) - _BIAS)


@inline
def power_of_two(k: float) -> Any:
    """Return 2^k for a whole k from −1022 to 1023."""
    return from_bits(bits_of(k + (_ROUNDER + _BIAS)) << _FRACTION_BITS)


@inline
def shifted(x: float, k: float) -> Any:
    """Return x·2^k for any whole k, where x is 0 or between 2^−900 and 2^900."""
    k = min(max(k, -2044.0), 2046.0)  # twice the range of `power_of_two`
    half = _rounded(k / 2)
    return x * power_of_two(k - half) * power_of_two(half)


@inline
def _reduced(x: float) -> tuple[Any, Any]:
    """Return 2^(k + _LIFT) and e^r − 1, where x = k log 2 + r is at most 600."""
    x = max(x, _LOG_UNDERFLOW)
    k = _rounded(x * (1 / LN2))
    r = fma(-k, LN2_LOW, fma(-k, LN2, x))
    return power_of_two(k + _LIFT), r * horner(_EXPM1_SERIES, r)


@inline
def exp(x: float) -> Any:
    """Return e^x, for x at most 600."""
    power, excess = _reduced(x)
    return fma(power, excess, power) * 2.0**-_LIFT


@jit
def exponentials(x: Floats, divisor: float) -> None:
    """Replace x by exp(x/divisor). NumPy's exponential vectorises only with AVX-512."""
    for i in range(len(x)):
        x[i] = exp(x[i] / divisor)


@inline
def expm1(x: float) -> Any:
    """Return e^x − 1, for x at most 600."""
    power, excess = _reduced(x)
    return fma(power, excess, power - 2.0**_LIFT) * 2.0**-_LIFT


@inline
def expm1mx(y: Any) -> Any:
    """Return e^y − 1 − y to its own relative accuracy, for a real or a complex y.

    It has a branch and a call, so a loop over it does not vectorise.
    """
    if y.real**2 + y.imag**2 > 1:
        return np.exp(y) - 1 - y
    square = y * y  # the even and the odd terms go apart, so that both sums run at once
    return fma(horner(_SINH_SERIES, square), y, horner(_COSH_SERIES, square)) * square


@jit
def expm1mx_of_array(y: Floats) -> Floats:
    """Return e^y − 1 − y for each element."""
    values = np.empty(len(y))
    for i in range(len(y)):
        values[i] = expm1mx(y[i])
    return values


@inline
def _log(high: float, low: float) -> Any:
    """Return log(high + low) = k log 2 + 2 atanh s.

    Here high + low = 2^k (1 + f) with 1 + f between √(1/2) and √2, and s = f/(2 + f). The series
    goes by 2 atanh s = f − s·(f − (2 atanh s − 2s)/s), in which the leading term f is exact.
    """
    bits = bits_of(high)
    k_field = (bits - _ROOT_HALF_BITS) & ~((1 << _FRACTION_BITS) - 1)  # k in the exponent's place
    k = from_bits(bits_of(_ROUNDER) + (k_field >> _FRACTION_BITS)) - _ROUNDER
    inverse_power = from_bits(bits_of(1.0) - k_field)
    f = fma(low, inverse_power, from_bits(bits - k_field) - 1)
    s = f / (2 + f)
    bracket = fma(-s * s, horner(_ATANH_SERIES, s * s), f)
    return fma(k, LN2, fma(-s, bracket, f))


@inline
def log(x: float) -> Any:
    """Return log x, for x between 1e-300 and 1e300."""
    return _log(x, 0.0)


@inline
def log1p(x: float) -> Any:
    """Return log(1 + x), for 1 + x between 1e-300 and 1e300."""
    high = 1 + x
    return _log(high, x - (high - 1))


def sin_minus_x_cos(x: Any) -> Any:
    """Return sin x − x cos x for real or complex arrays, with |x| up to 2."""
    return x**3 * np.polyval(_SINE_SERIES, x**2)
