"""Series whose coefficients may leave float64's range, in two forms with the same operations.

A `Flat` series has one power of two for all its coefficients, and may be very long. A `Steep` one
has a power of two for each, and its products are direct, as no transform keeps the digits of such
terms.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastntk._numerics.elementary import power_of_two
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit_sums
from fastntk._runtime.types import Floats
from fastntk.series import arithmetic, direct

_ABSENT = -(1 << 40)  # the exponent of a flat series of zeros
_NOTHING = -1e307  # and that of a single zero
_SPAN = 480  # powers of two that each factor of a product of floats may span
_WORK = 1 << 24  # terms in one compiled call


def _divided_by_order(terms: Floats) -> Floats:
    """Return the integral of a series."""
    integral = np.empty(len(terms))
    integral[0] = 0.0
    np.divide(terms[:-1], np.arange(1.0, len(terms)), out=integral[1:])
    return integral


def _times_order(terms: Floats) -> Floats:
    """Return the derivative, with a zero for the term that is not known."""
    derivative = np.empty(len(terms))
    derivative[-1] = 0.0
    np.multiply(terms[1:], np.arange(1.0, len(terms)), out=derivative[:-1])
    return derivative


@dataclass(slots=True)
class Flat:
    """terms·2^exponent."""

    terms: Floats
    exponent: int

    @classmethod
    def line(cls, length: int, mantissa: float, exponent: int) -> Self:
        terms = np.zeros(length)
        terms[1] = mantissa
        return cls(terms, exponent)

    def times(self, mantissa: float, exponent: int = 0) -> Self:
        fraction, shift = math.frexp(mantissa)
        return type(self)(
            self.terms * fraction, self.exponent + exponent + shift if fraction else _ABSENT
        )

    def tidy(self) -> Self:
        """Bring the largest term near 1."""
        shift = math.frexp(self.terms.max())[1]
        return (
            type(self)(self.terms * 2.0**-shift, self.exponent + shift) if abs(shift) > 30 else self
        )

    def __add__(self, other: Self) -> Self:
        small, large = (self, other) if self.exponent < other.exponent else (other, self)
        factor = 2.0 ** max(small.exponent - large.exponent, -1100)
        return type(self)(large.terms + small.terms * factor, large.exponent) if factor else large

    def __matmul__(self, other: Self) -> Self:
        if other.terms[2:].any():
            product = arithmetic.multiply(self.terms, other.terms)
        else:  # a line, as in the first layer
            product = self.terms * other.terms[0]
            product[1:] += self.terms[:-1] * other.terms[1]
        return type(self)(product, self.exponent + other.exponent)

    def derivative(self) -> Self:
        return type(self)(_times_order(self.terms), self.exponent)

    def integral(self) -> Self:
        return type(self)(_divided_by_order(self.terms), self.exponent)

    def scaled(self) -> Scaled:
        return Scaled.of(self.terms, float(self.exponent))


@jit_sums
def _careful_terms(
    a: Floats,
    a_power: Floats,
    b: Floats,
    b_power: Floats,
    first: int,
    c: Floats,
    c_power: Floats,
) -> None:
    """Write the terms of a·b from `first` on, where b is given backward."""
    for n in range(first, first + len(c)):
        x, x_power, y, y_power = a[: n + 1], a_power[: n + 1], b[-1 - n :], b_power[-1 - n :]
        top, total = 2 * _NOTHING, 0.0
        for j in range(n + 1):
            top = max(top, x_power[j] + y_power[j])
        for j in range(n + 1):
            total += x[j] * y[j] * power_of_two(max(x_power[j] + y_power[j] - top, -1000.0))
        c[n - first], c_power[n - first] = total, top if total else 0.0


def _parts(a: Scaled) -> tuple[Floats, Floats]:
    a = Scaled.of(a.mantissa, a.exponent)
    return a.mantissa, np.where(a.mantissa == 0, _NOTHING, a.exponent)


def _span(powers: Floats) -> float:
    return float(powers.max() - powers[powers > _NOTHING].min(initial=powers.max()))


def product(a: Scaled, b: Scaled) -> Scaled:
    """Return a·b for coefficients of one sign and of any size: in floats if those can hold it."""
    (x, x_power), (y, y_power), length = _parts(a), _parts(b), len(a)
    if max(_span(x_power), _span(y_power)) < _SPAN:
        x_top, y_top = x_power.max(), y_power.max()
        x, y = Scaled.of(x, x_power - x_top).value(), Scaled.of(y, y_power - y_top).value()
        terms = direct.multiply(x, y)
        return Scaled.of(terms, x_top + y_top if terms.any() else 0.0)
    c, y, y_power = Scaled(np.empty(length), np.empty(length)), y[::-1].copy(), y_power[::-1].copy()

    def add_up(span: slice) -> None:
        _careful_terms(x, x_power, y, y_power, span.start, c.mantissa[span], c.exponent[span])

    threads.for_each(add_up, threads.spans(0, length, _WORK // length + 1))
    return c


@dataclass(slots=True)
class Steep:
    terms: Scaled

    @classmethod
    def line(cls, length: int, mantissa: float, exponent: int) -> Self:
        return cls(Flat.line(length, mantissa, exponent).scaled())

    def times(self, mantissa: float, exponent: int = 0) -> Self:
        return type(self)(self.terms * Scaled.of(mantissa, exponent))

    def tidy(self) -> Self:
        return self

    def __add__(self, other: Self) -> Self:
        return type(self)(self.terms + other.terms)

    def __matmul__(self, other: Self) -> Self:
        return type(self)(product(self.terms, other.terms))

    def derivative(self) -> Self:
        return type(self)(
            Scaled(_times_order(self.terms.mantissa), np.roll(self.terms.exponent, -1))
        )

    def integral(self) -> Self:
        return type(self)(
            Scaled(_divided_by_order(self.terms.mantissa), np.roll(self.terms.exponent, 1))
        )

    def scaled(self) -> Scaled:
        return self.terms
