"""python-flint's balls: their precision, and the ways into them and out of them.

A ball is a midpoint and a radius. Each operation returns a ball that holds its result for every
number in its operands, and a comparison is true only if it is true of them all (Johansson, "Arb:
efficient arbitrary-precision midpoint-radius interval arithmetic", 2017).
"""

import contextlib
import threading
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from fastntk._runtime import extras, mpf
from fastntk._runtime.types import Big

flint = extras.require("flint", "proof", package="python-flint")

arb = flint.arb  # a real ball
acb = flint.acb  # a complex one
Ball: TypeAlias = Any
Series: TypeAlias = Any  # a power series of real balls, with a known number of terms

SPARE_BITS = 12  # by which the methods aim past the bits that are wanted

_LOCK = threading.RLock()  # python-flint has one precision for all threads


class TooFewBitsError(Exception):
    """The balls have grown too wide. The caller starts again with more bits."""


@contextlib.contextmanager
def precision(bits: int, terms: int | None = None) -> Iterator[None]:
    """Compute with so many bits, and so many terms in a series, and restore both afterwards."""
    settings = flint.ctx
    with _LOCK:
        earlier_bits = settings.prec
        earlier_terms = settings.cap
        settings.prec = bits
        settings.cap = terms or earlier_terms
        try:
            yield
        finally:
            settings.prec = earlier_bits
            settings.cap = earlier_terms


def series_length(terms: int) -> contextlib.AbstractContextManager[None]:
    """Keep the precision, and compute with so many terms in a series."""
    return precision(flint.ctx.prec, terms)


def ball(number: Fraction | Decimal | float) -> Ball:
    """Return a ball around an exact number. A float is the binary number that it is."""
    return arb(flint.fmpq(*number.as_integer_ratio()))


def within(radius: Ball) -> Ball:
    """Return a ball that holds every real number of at most this size."""
    return radius * arb(0, 1)


def series(terms: list[Any]) -> Series:
    """Return the polynomial with these terms, as a series of the present length."""
    return flint.arb_series(terms, prec=flint.ctx.cap)


def terms_of(power_series: Series, count: int) -> list[Ball]:
    """Return the first terms of a series, with the zeros that python-flint leaves off its end."""
    if power_series.prec < count:
        raise ArithmeticError("a series has too few terms; please report the call that led here")
    terms = power_series.coeffs()[:count]
    return [*terms, *[arb(0)] * (count - len(terms))]


def is_tight(value: Ball, bits: int) -> bool:
    """Say whether a ball's radius is at most 2^−bits of each number in it."""
    return bool(value.rad() * arb(2) ** bits <= value.abs_lower())


def to_mpf(point: Ball) -> Big:
    """Return a ball of radius 0 as an `mpmath.mpf`, with all its bits."""
    mantissa, exponent = point.man_exp()
    return mpf.exact(int(mantissa), int(exponent))
