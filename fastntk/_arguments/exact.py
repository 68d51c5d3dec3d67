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


def _as_fraction(number: Any) -> Fraction:
    """Return a rational number, a long double or an `mpf` with all its digits."""
    if isinstance(number, numbers.Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if isinstance(number, np.longdouble):
        return Fraction(*number.as_integer_ratio())
    is_negative, mantissa, exponent, _ = number._mpf_
    size = int(mantissa) * Fraction(2) ** int(exponent)
    return -size if is_negative else size


def _rounded(number: Fraction | Decimal | int) -> Rounded:
    rounded = Rounded(float(number) + 0.0)  # never −0.0
    rounded.exact = number
    return rounded


def nearest(number: Any) -> float:
    """Return a number within float64's range as a float, which is `Rounded` if it was exact."""
    if isinstance(number, Rounded):
        return number
    if isinstance(number, numbers.Integral):
        whole = int(number)
        return float(whole) if float(whole) == whole else _rounded(whole)
    if isinstance(number, Decimal):
        return _rounded(number)
    if isinstance(number, numbers.Rational | np.longdouble) or hasattr(number, "_mpf_"):
        return _rounded(_as_fraction(number))
    return float(number) + 0.0  # never −0.0


def value(parameter: Any) -> Any:
    """Return the number that a parameter stands for, or a tuple of them for a tuple."""
    if type(parameter) is Rounded:
        return parameter.exact
    if type(parameter) is tuple and Rounded in map(type, parameter):
        return tuple(map(value, parameter))
    return parameter


def combined(operation: Callable[[Any, Any], Any], a: float, b: float) -> Any:
    """Return operation(a, b) for two parameters. It is exact unless both are plain floats."""
    if type(a) is Rounded or type(b) is Rounded:
        return operation(Fraction(value(a)), Fraction(value(b)))
    return operation(a, b)


def text(number: Fraction | Decimal | int) -> str:
    """Return the text from which the command reads this very number.

    That is the nearest float's own text if it will do, such as 0.1, or else a decimal with all its
    digits. If they never end, it is fraction(1,3) or the like.
    """
    shortest = repr(float(number))
    if Decimal(shortest) == number:
        return shortest.removesuffix(".0")
    numerator, denominator = number.as_integer_ratio()
    # The digits end if the denominator is 2^i·5^j, after max(i, j) places. It has more bits.
    places = denominator.bit_length()
    scaled, left_over = divmod(numerator * 10**places, denominator)
    if left_over:
        # Python refuses to print a very long int, but it prints any Decimal.
        return f"fraction({Decimal(numerator)},{Decimal(denominator)})"
    sign, digits, _ = Decimal(scaled).as_tuple()
    decimal = Decimal((sign, digits, -places))  # a division would round it
    return f"{decimal:f}".rstrip("0").removesuffix(".")
