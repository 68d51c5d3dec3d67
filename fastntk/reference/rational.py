"""The type in which a model gets an exact parameter."""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any


def _exactly(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    """Return the method of `Rational` for an operation, which takes a float at its exact value."""

    def method(self: Fraction, other: Any) -> Any:
        if not isinstance(other, int | float | complex | Fraction):
            return NotImplemented  # an mpmath number then rounds `self` to its own precision
        if isinstance(other, float) and math.isfinite(other):
            other = Fraction(other)
        plain = Fraction(self)
        result = operation(other, plain) if reflected else operation(plain, other)
        return Rational(result) if isinstance(result, Fraction) else result

    return method


class Rational(Fraction):
    """A fraction that can stand wherever a float does in a formula for mpmath.

    A plain `Fraction` cannot: a float beside it rounds it, and mpmath 1.3 refuses it in `mpf(x)`
    and left of a division.
    """

    __add__ = __radd__ = _exactly(operator.add)
    __mul__ = __rmul__ = _exactly(operator.mul)
    __sub__ = _exactly(operator.sub)
    __rsub__ = _exactly(operator.sub, reflected=True)
    __truediv__ = _exactly(operator.truediv)
    __rtruediv__ = _exactly(operator.truediv, reflected=True)
    __pow__ = _exactly(operator.pow)

    def __neg__(self) -> "Rational":
        return Rational(-self.numerator, self.denominator)

    def __abs__(self) -> "Rational":
        return Rational(abs(self.numerator), self.denominator)

    def _mpmath_(self, bits: int, rounding: str) -> Fraction:
        """mpmath asks this of a type that it does not know, and converts the answer."""
        return Fraction(self)


def for_mpmath(value: Any) -> Any:
    """Return a `Fraction` or a `Decimal` as a `Rational`, and anything else as it is."""
    return Rational(value) if isinstance(value, Fraction | Decimal) else value
