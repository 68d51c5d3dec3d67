"""Numbers for users: true `mpmath.mpf` values, whose digits no global precision can take away."""

import functools

import mpmath

from fastntk._runtime.types import Big


def exact(mantissa: int, exponent: int) -> Big:
    """Return mantissa·2^exponent. Users' pickles name this function, so it must stay here."""
    value = mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(mantissa, exponent))
    # From mpmath 1.4 on, the class's own method rounds a copy or a pickle to the global precision.
    value.__reduce__ = value.__reduce_ex__ = functools.partial(_recipe, mantissa, exponent)
    return value


def _recipe(mantissa: int, exponent: int, protocol: int = 0) -> tuple[object, tuple[int, int]]:
    return exact, (mantissa, exponent)


def rounded(value: Big, bits: int) -> Big:
    """Return a finite number of any mpmath context, rounded to so many bits."""
    sign, mantissa, exponent, _ = mpmath.libmp.mpf_pos(value._mpf_, bits, "n")
    if exponent and not mantissa:  # how mpmath marks inf and NaN
        raise ArithmeticError(f"mpmath gave {value}; please report the call that led here")
    return exact(int(-mantissa if sign else mantissa), int(exponent))
