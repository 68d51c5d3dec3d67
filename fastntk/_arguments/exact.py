"""Parameters that are exact: a `Fraction`, a `Decimal`, an `mpf`, or an int too long for a float.

A kernel holds each as the nearest float, so that the float64 code needs to know nothing of them.
That float remembers the number, for the reference and for all that says which kernel this is:
equality, hashes, words and pickles.
"""

import numbers
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np


class Rounded(float):
    """The float nearest to `exact`. It computes and compares as any float does."""

    exact: Fraction | Decimal | int


def _fraction(number: Any) -> Fraction:
    if isinstance(number, numbers.Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if isinstance(number, np.longdouble):
        return Fraction(*number.as_integer_ratio())
    sign, mantissa, exponent, _ = number._mpf_
    return Fraction(-int(mantissa) if sign else int(mantissa)) * Fraction(2) ** int(exponent)


def nearest(number: Any) -> float:
    """Return a number within float64's range as a float, which is `Rounded` if it was exact."""
    if isinstance(number, Rounded):
        return number
    if isinstance(number, numbers.Integral):
        number = int(number)
        if float(number) == number:
            return float(number)
    elif isinstance(number, numbers.Rational | np.longdouble) or hasattr(number, "_mpf_"):
        number = _fraction(number)
    elif not isinstance(number, Decimal):
        return float(number) + 0.0  # never −0.0
    rounded = Rounded(float(number) + 0.0)
    rounded.exact = number
    return rounded


def value(held: Any) -> Any:
    """Return what a parameter, or a tuple of them, stands for."""
    if type(held) is Rounded:
        return held.exact
    if type(held) is tuple and Rounded in map(type, held):
        return tuple(map(value, held))
    return held


def combined(operation: Callable[[Any, Any], Any], a: float, b: float) -> Any:
    """Return the result of two parameters, which is exact unless both are plain floats."""
    if type(a) is Rounded or type(b) is Rounded:
        return operation(Fraction(value(a)), Fraction(value(b)))
    return operation(a, b)


def text(number: Fraction | Decimal | int) -> str:
    """Return a word for a number: a float's own if that is exact, and else all its digits."""
    short = repr(float(number))
    if Decimal(short) == number:
        return short.removesuffix(".0")
    top, bottom = number.as_integer_ratio()
    places = bottom.bit_length()  # no power of 2 or of 5 in it is higher
    scaled, remainder = divmod(top * 10**places, bottom)
    if remainder:
        return f"fraction({Decimal(top)},{Decimal(bottom)})"  # an int's own text has a limit
    sign, digits, _ = Decimal(scaled).as_tuple()
    return f"{Decimal((sign, digits, -places)):f}".rstrip("0").removesuffix(".")
