"""Numbers for users: true `mpmath.mpf` values, whose digits no global precision can take away.

We compute in private contexts, whose numbers are no instances of `mpmath.mpf`, and lose their
digits in a pickle. So a result is rebuilt from its mantissa and exponent before it is returned.
"""

import functools

import mpmath

from fastntk._runtime.types import Big


def exact(mantissa: int, exponent: int) -> Big:
    """Return mantissa·2^exponent. Users' pickles name this function, so it must stay here."""
    value = mpmath.ldexp(mantissa, exponent)  # which never rounds
    # From mpmath 1.4 on, the class's own method rounds a copy or a pickle to the global precision.
    value.__reduce__ = value.__reduce_ex__ = functools.partial(_reduce, mantissa, exponent)
    return value


def _reduce(mantissa: int, exponent: int, protocol: int = 0) -> tuple[object, tuple[int, int]]:
    """Tell `pickle` and `copy` to rebuild a number by calling `exact`."""
    return exact, (mantissa, exponent)


def rounded(value: Big, bits: int) -> Big:
    """Return a finite number of any mpmath context, rounded to so many bits."""
    if not mpmath.isfinite(value):
        raise ArithmeticError(f"mpmath gave {value}; please report the call that led here")
    nearest = mpmath.fadd(value, 0, prec=bits)
    fraction, exponent = mpmath.frexp(nearest)  # with 1/2 ≤ |fraction| < 1, or 0
    mantissa = int(mpmath.ldexp(fraction, bits))
    return exact(mantissa, int(exponent) - bits)
