"""Numbers for users: true `mpmath.mpf` values, whose digits no global precision can take away."""

import functools

import mpmath

from fastntk._runtime.types import Big


def exact(mantissa: int, exponent: int) -> Big:
    """Return mantissa·2^exponent. Users' pickles name this function, so it must stay here."""
    value = mpmath.ldexp(mantissa, exponent)  # which never rounds
    # From mpmath 1.4 on, the class's own method rounds a copy or a pickle to the global precision.
    value.__reduce__ = value.__reduce_ex__ = functools.partial(_recipe, mantissa, exponent)
    return value


def _recipe(mantissa: int, exponent: int, protocol: int = 0) -> tuple[object, tuple[int, int]]:
    return exact, (mantissa, exponent)


def rounded(value: Big, bits: int) -> Big:
    """Return a finite number of any mpmath context, rounded to so many bits."""
    if not mpmath.isfinite(value):
        raise ArithmeticError(f"mpmath gave {value}; please report the call that led here")
    fraction, exponent = mpmath.frexp(mpmath.fadd(value, 0, prec=bits))
    return exact(int(mpmath.ldexp(fraction, bits)), int(exponent) - bits)
