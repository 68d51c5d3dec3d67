"""Elementary functions with no branch or call, so that a loop over them vectorises."""

import math
from typing import Any

import numpy as np

from fastntk._numerics.chebyshev import horner
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma
from fastntk._runtime.types import Floats

_SINE_LESS = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(13, -1, -1)]
LN2, LN2_LOW = math.log(2), 2.3190468138462996e-17
_EXPM1 = tuple(1 / math.factorial(k) for k in range(13, 0, -1))  # enough up to log(2)/2
_ATANH = tuple(2 / (2 * k + 1) for k in range(10, 0, -1))  # enough up to (√2 − 1)/(√2 + 1)
_VANISHED = -746.0
_BIAS, _FRACTION = 1023, 52  # of a float's exponent field, and the bits below that
_ROUNDER = 1.5 * 2**_FRACTION  # adding it rounds to a whole number, and leaves that in the low bits
_LIFT = 100  # 2^(k + _LIFT) is a normal float even where 2^k is not
_HALF_OCTAVE = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def bits_of(x: float) -> Any:
    return np.float64(x).view(np.int64)


@inline
def from_bits(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@inline
def power_of_two(k: float) -> Any:
    """Return 2^k for a whole k from −1022 to 1023."""
    return from_bits(bits_of(k + (_ROUNDER + _BIAS)) << _FRACTION)


@inline
def shifted(x: float, k: float) -> Any:
    """Return x·2^k for any whole k, where x is 0 or between 2^−900 and 2^900."""
    k = min(max(k, -2044.0), 2046.0)
    half = (k / 2 + _ROUNDER) - _ROUNDER
    return x * power_of_two(k - half) * power_of_two(half)


@inline
def _reduced(x: float) -> tuple[Any, Any]:
    """Return 2^(k + _LIFT) and e^r − 1, where x = k log 2 + r is at most 600."""
    x = max(x, _VANISHED)
    k = (x * (1 / LN2) + _ROUNDER) - _ROUNDER
    r = fma(-k, LN2_LOW, fma(-k, LN2, x))
    return power_of_two(k + _LIFT), r * horner(_EXPM1, r)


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
def _log(x: float, rest: float) -> Any:
    """Return log(x + rest) = k log 2 + 2 atanh s, where x = 2^k (1 + s)/(1 − s)."""
    bits = bits_of(x)
    field = (bits - _HALF_OCTAVE) & ~((1 << _FRACTION) - 1)
    k = from_bits(bits_of(_ROUNDER) + (field >> _FRACTION)) - _ROUNDER
    f = fma(rest, from_bits(bits_of(1.0) - field), from_bits(bits - field) - 1)
    s = f / (2 + f)
    return fma(k, LN2, fma(-s, fma(-s * s, horner(_ATANH, s * s), f), f))


@inline
def log(x: float) -> Any:
    """Return log x, for x between 1e-300 and 1e300."""
    return _log(x, 0.0)


@inline
def log1p(x: float) -> Any:
    """Return log(1 + x), for 1 + x between 1e-300 and 1e300."""
    rounded = 1 + x
    return _log(rounded, x - (rounded - 1))


def sin_minus_x_cos(angle: Any) -> Any:
    """Return sin θ − θ cos θ for real or complex arrays, with |θ| up to 2."""
    return angle**3 * np.polyval(_SINE_LESS, angle**2)
