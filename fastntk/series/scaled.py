"""Series whose coefficients may leave float64's range, in two forms with the same operations.

A `Flat` series has one power of two for all its coefficients, and may be very long. A `Steep` one
has a power of two for each, and its products are direct, as no transform keeps the digits of such
terms. In both forms `@` is the product of two series, and the coefficients have one sign.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastntk._numerics.double_double import EXPONENT_OF_ZERO
from fastntk._numerics.elementary import power_of_two
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit_sums
from fastntk._runtime.types import Floats
from fastntk.series import arithmetic, direct

_EXPONENT_OF_ZEROS = -(1 << 40)  # of a flat series that is all zeros; it loses to any other
_TIDY_SHIFT = 30  # powers of two by which a flat series' largest term may stray from 1
_VANISHING_SHIFT = -1100  # 2^this rounds to zero
_NEGLIGIBLE_SHIFT = -1000.0  # 2^this adds nothing to a sum, and is still a normal float
_WIDEST_SPAN = 480  # powers of two that each factor may span, if no product is to underflow
_WORK = 1 << 24  # terms in one compiled call


def _integral(terms: Floats) -> Floats:
    """Return the integral of a series, to the same length."""
    integral = np.empty(len(terms))
    integral[0] = 0.0
    np.divide(terms[:-1], np.arange(1.0, len(terms)), out=integral[1:])
    return integral


def _derivative(terms: Floats) -> Floats:
    """Return the derivative of a series, with a zero for the last term, which is not known."""
    derivative = np.empty(len(terms))
    derivative[-1] = 0.0
    np.multiply(terms[1:], np.arange(1.0, len(terms)), out=derivative[:-1])
    return derivative


@dataclass(slots=True)
class Flat:
    """The series terms·2^exponent."""

    terms: Floats
    exponent: int

    @classmethod
    def line(cls, length: int, mantissa: float, exponent: int) -> Self:
        """Return the series mantissa·2^exponent·z."""
        terms = np.zeros(length)
        terms[1] = mantissa
        return cls(terms, exponent)

    def times(self, mantissa: float, exponent: int = 0) -> Self:
        """Return the series times the number mantissa·2^exponent."""
        fraction, shift = math.frexp(mantissa)
        exponent = self.exponent + exponent + shift if fraction else _EXPONENT_OF_ZEROS
        return type(self)(self.terms * fraction, exponent)

    def tidy(self) -> Self:
        """Return the same series with its largest term near 1."""
        _, shift = math.frexp(self.terms.max())
        if abs(shift) <= _TIDY_SHIFT:
            return self
        return type(self)(self.terms * 2.0**-shift, self.exponent + shift)

    def __add__(self, other: Self) -> Self:
        small, large = (self, other) if self.exponent < other.exponent else (other, self)
        factor = 2.0 ** max(small.exponent - large.exponent, _VANISHING_SHIFT)
        if not factor:
            return large
        return type(self)(large.terms + small.terms * factor, large.exponent)

    def __matmul__(self, other: Self) -> Self:
        if other.terms[2:].any():
            terms = arithmetic.multiply(self.terms, other.terms)
        else:  # a line, as in the first layer
            terms = self.terms * other.terms[0]
            terms[1:] += self.terms[:-1] * other.terms[1]
        return type(self)(terms, self.exponent + other.exponent)

    def derivative(self) -> Self:
        return type(self)(_derivative(self.terms), self.exponent)

    def integral(self) -> Self:
        return type(self)(_integral(self.terms), self.exponent)

    def scaled(self) -> Scaled:
        return Scaled.of(self.terms, float(self.exponent))


@dataclass(slots=True)
class Steep:
    """A series with a power of two for each coefficient. Its methods are those of `Flat`."""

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
        exponents = np.roll(self.terms.exponent, -1)
        return type(self)(Scaled(_derivative(self.terms.mantissa), exponents))

    def integral(self) -> Self:
        exponents = np.roll(self.terms.exponent, 1)
        return type(self)(Scaled(_integral(self.terms.mantissa), exponents))

    def scaled(self) -> Scaled:
        return self.terms


def product(a: Scaled, b: Scaled) -> Scaled:
    """Return the series a·b, for coefficients of one sign and of any size."""
    a = _with_lowest_zeros(a)
    b = _with_lowest_zeros(b)
    if max(_span(a), _span(b)) < _WIDEST_SPAN:
        return _product_in_floats(a, b)
    return _product_term_by_term(a, b)


def _with_lowest_zeros(a: Scaled) -> Scaled:
    """Return a normalised copy in which a zero never has the largest exponent."""
    a = a.normalised()
    return Scaled(a.mantissa, np.where(a.mantissa == 0, EXPONENT_OF_ZERO, a.exponent))


def _span(a: Scaled) -> float:
    """Return the powers of two between the largest and the smallest nonzero coefficient."""
    largest = a.exponent.max()
    return float(largest - a.exponent[a.exponent > EXPONENT_OF_ZERO].min(initial=largest))


def _product_in_floats(a: Scaled, b: Scaled) -> Scaled:
    a_unit = a.exponent.max()
    b_unit = b.exponent.max()
    terms = direct.multiply(
        Scaled.of(a.mantissa, a.exponent - a_unit).value(),
        Scaled.of(b.mantissa, b.exponent - b_unit).value(),
    )
    return Scaled.of(terms, a_unit + b_unit if terms.any() else 0.0)


def _product_term_by_term(a: Scaled, b: Scaled) -> Scaled:
    backward = Scaled(b.mantissa[::-1].copy(), b.exponent[::-1].copy())
    factors = a.mantissa, a.exponent, backward.mantissa, backward.exponent
    c = Scaled.empty(len(a))

    def write(span: slice) -> None:
        _write_terms(*factors, span.start, c.mantissa[span], c.exponent[span])

    threads.for_each(write, threads.spans(0, len(a), _WORK // len(a) + 1))
    return c


@jit_sums
def _write_terms(
    a: Floats,
    a_exponent: Floats,
    b: Floats,
    b_exponent: Floats,
    first: int,
    c: Floats,
    c_exponent: Floats,
) -> None:
    """Write c_n = Σ_j a_j·b_{n−j} from n = first on, each in the unit of its largest term.

    b is given backward, so that both factors are read forward and the sums vectorise.
    """
    for n in range(first, first + len(c)):
        x = a[: n + 1]
        x_exponent = a_exponent[: n + 1]
        y = b[-1 - n :]
        y_exponent = b_exponent[-1 - n :]
        top = 2 * EXPONENT_OF_ZERO
        for j in range(n + 1):
            top = max(top, x_exponent[j] + y_exponent[j])
        total = 0.0
        for j in range(n + 1):
            shift = max(x_exponent[j] + y_exponent[j] - top, _NEGLIGIBLE_SHIFT)
            total += x[j] * y[j] * power_of_two(shift)
        c[n - first] = total
        c_exponent[n - first] = top if total else 0.0
