"""Truncated power series whose coefficients are long integers, times one shared power of two.

A product is one multiplication of two integers into which the coefficients are packed (Kronecker
substitution), so GMP does nearly all of the work. The inverse root is Newton's iteration (Brent and
Kung, J. ACM 25, 1978).

A series keeps its context's precision in its *first* coefficients. Later ones that are larger take
more bits, which costs time. Later ones that are smaller keep fewer, and nothing here says so: each
computation with these series must have its loss measured, which `settling` does.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import gmpy2
from mpmath import libmp

from fastntk._runtime.types import Big
from fastntk.reference.settling import Unresolved

Integer: TypeAlias = Any  # a gmpy2.mpz

_ZERO = gmpy2.mpz(0)
_LEADING = 3  # so many first coefficients set the scale, as a deficit may start at its third
_RECURRENCE_FOR_ROOT = 8  # up to this length a plain recurrence is quicker than Newton's step
_RECURRENCE_FOR_EQUATION = 24  # and up to this one, than halving


def _bits(integers: Sequence[Integer]) -> int:
    """Return the length in bits of the largest."""
    return int(max(map(gmpy2.bit_length, integers)))


def _without_last_zeros(integers: list[Integer]) -> list[Integer]:
    end = len(integers)
    while end and not integers[end - 1]:
        end -= 1
    return integers[:end]


def _scaled(integers: list[Integer], shift: int) -> list[Integer]:
    """Return each integer times 2^shift, rounded down."""
    if shift >= 0:
        # A zero's exponent means nothing, so its shift may be too long for GMP.
        return [x and x << shift for x in integers] if shift else integers
    dropped = -shift
    return [x >> dropped for x in integers]


def to_integer(value: Big, exponent: int) -> Integer:
    """Return value/2^exponent, rounded toward zero."""
    is_negative, mantissa, own_exponent, _ = value._mpf_
    (size,) = _scaled([gmpy2.mpz(mantissa)], own_exponent - exponent)
    return -size if is_negative else size


def convolve(
    a: list[Integer], b: list[Integer], stop: int, start: int = 0, dropped: int = 0
) -> list[Integer]:
    """Return Σ_j a[j]·b[k − j] for start ≤ k < stop, exactly but for the last `dropped` bits."""
    is_square = a is b
    a = _without_last_zeros(a[:stop])
    b = a if is_square else _without_last_zeros(b[:stop])
    if not (a and b):
        return [_ZERO] * (stop - start)
    width = _bits(a) + _bits(b) + stop.bit_length() + 1
    offset = gmpy2.mpz(1) << (width - 1)  # GMP packs no negative numbers
    offsets = gmpy2.pack([offset] * stop, width)

    def packed(integers: list[Integer]) -> Integer:
        raised = gmpy2.pack([x + offset for x in integers], width)
        return raised - gmpy2.f_mod_2exp(offsets, width * len(integers))

    first = packed(a)
    product = first * (first if is_square else packed(b))
    slots = gmpy2.unpack(gmpy2.f_mod_2exp(product + offsets, width * stop), width)
    return [(x - offset) >> dropped for x in slots[start:]]


def _inverse_root(a: list[Integer], length: int, bits: int) -> list[Integer]:
    """Return y = 1/√a, where both have so many bits after the point.

    A short series follows 2k·a_0·y_k = −Σ_{j≥1} (2k − j)·a_j·y_{k−j}. A long one comes from its
    first half by y ← y − y·(a·y² − 1)/2.
    """
    a = _without_last_zeros(a[:length])
    if len(a) <= _RECURRENCE_FOR_ROOT:
        y = [gmpy2.isqrt((gmpy2.mpz(1) << 3 * bits) // a[0])]
        for k in range(1, length):
            total = sum([(2 * k - j) * a[j] * y[k - j] for j in range(1, min(k + 1, len(a)))])
            y.append(-total // (2 * k * a[0]))
        return y
    half = (length + 1) // 2
    y = _inverse_root(a, half, bits)
    square = convolve(y, y, length, dropped=bits)
    excess = convolve(a, square, length, start=half, dropped=bits)
    return y + [-x for x in convolve(y, excess, length - half, dropped=bits + 1)]


@dataclass(frozen=True, slots=True)
class Series:
    """Σ mantissas[k]·2^exponent·x^k, of which no later term is known.

    The operators take two series or a series and a number, which stands on the right.
    """

    big: Any
    mantissas: list[Integer]
    exponent: int

    @classmethod
    def of(cls, big: Any, coefficients: Sequence[Big], length: int) -> "Series":
        """Return so many terms of a polynomial that is not zero."""
        values = [big.mpf(value) for value in coefficients[:length]]
        exponent = min(big.mag(value) for value in values if value) - big.prec
        mantissas = [to_integer(value, exponent) for value in values]
        return cls(big, mantissas + [_ZERO] * (length - len(values)), exponent)

    def _rounded(self, mantissas: list[Integer], exponent: int) -> "Series":
        """Return a series whose first coefficients have just the context's precision."""
        leading = _bits(mantissas[:_LEADING]) or next(filter(None, mantissas), _ZERO).bit_length()
        excess = leading - self.big.prec
        return Series(self.big, _scaled(mantissas, -excess), exponent + excess)

    def __len__(self) -> int:
        return len(self.mantissas)

    def __getitem__(self, k: int) -> Big:
        return self.big.mpf((int(self.mantissas[k]), self.exponent))

    def coefficients(self) -> list[Big]:
        """Return the coefficients as they are, which may be with more bits than the context's."""
        make = self.big.make_mpf
        return [make(libmp.from_man_exp(libmp.MPZ(x), self.exponent)) for x in self.mantissas]

    def __neg__(self) -> "Series":
        return Series(self.big, [-x for x in self.mantissas], self.exponent)

    def _plus(self, number: Big) -> "Series":
        if not number:
            return self
        constant = self.big.mpf(number)
        exponent = self.big.mag(constant) - self.big.prec
        if any(self.mantissas):
            exponent = max(exponent, self.exponent)
        first, *later = _scaled(self.mantissas, self.exponent - exponent)
        return Series(self.big, [first + to_integer(constant, exponent), *later], exponent)

    def __add__(self, other: "Series | Big") -> "Series":
        if not isinstance(other, Series):
            return self._plus(other)
        # The exponent of a series of zeros means nothing.
        exponent = max((x.exponent for x in (self, other) if any(x.mantissas)), default=0)
        first = _scaled(self.mantissas, self.exponent - exponent)
        second = _scaled(other.mantissas, other.exponent - exponent)
        return Series(self.big, list(map(operator.add, first, second)), exponent)

    def __sub__(self, other: "Series | Big") -> "Series":
        return self + -other

    def __mul__(self, other: "Series | Big") -> "Series":
        if isinstance(other, Series):
            mantissas = convolve(self.mantissas, other.mantissas, min(len(self), len(other)))
            return self._rounded(mantissas, self.exponent + other.exponent)
        is_negative, size, exponent, _ = self.big.mpf(other)._mpf_
        if size == 1 and not is_negative:
            return Series(self.big, self.mantissas, self.exponent + exponent)
        factor = -size if is_negative else size
        return self._rounded([x * factor for x in self.mantissas], self.exponent + exponent)

    def shifted(self, power: int) -> "Series":
        """Return the series times x^power. If that is negative, the first terms must be zero."""
        mantissas = [_ZERO] * max(power, 0) + self.mantissas[max(-power, 0) :]
        return Series(self.big, mantissas, self.exponent)

    def derivative(self) -> "Series":
        return Series(self.big, [k * x for k, x in enumerate(self.mantissas[1:], 1)], self.exponent)

    def integral(self, constant: Big) -> "Series":
        mantissas = [x // k for k, x in enumerate(self.mantissas, 1)]
        return Series(self.big, [_ZERO, *mantissas], self.exponent)._plus(constant)

    def inverse_root(self) -> "Series":
        """Return 1/√self. The constant term is positive, unless rounding has swamped it."""
        if self.mantissas[0] <= 0:
            raise Unresolved
        bits = self.mantissas[0].bit_length()
        bits += (bits + self.exponent) % 2
        mantissas = _inverse_root(self.mantissas, len(self), bits)
        return Series(self.big, mantissas, -bits - (bits + self.exponent) // 2)


def solve(rate: Series, source: Series | None, start: Big) -> Series:
    """Return the y with y′ = rate·y + source and y(0) = start.

    That is the recurrence (k + 1)·y_{k+1} = Σ_j rate_{k−j}·y_j + source_k. What the first half of a
    range of y adds to the sums of the second half is one product.
    """
    big = rate.big
    if source is None:
        source = Series(big, [_ZERO] * len(rate), 0)
    count = min(len(rate), len(source))
    exponents = [big.mag(start) - big.prec] if start else []
    if any(source.mantissas):
        exponents.append(source.exponent)
    exponent = max(exponents, default=0)

    dropped = max(-rate.exponent, 0)
    rates = _scaled(rate.mantissas, rate.exponent + dropped)
    sums = _scaled(source.mantissas[:count], source.exponent - exponent + dropped)
    y = [to_integer(big.mpf(start), exponent)]

    def extend(first: int, stop: int) -> None:
        """Append y_{k+1} for k in a range, whose sums already hold the y_j before that range."""
        if stop - first <= _RECURRENCE_FOR_EQUATION:
            for k in range(first, stop):
                total = sum(map(operator.mul, rates, reversed(y[first:])), sums[k])
                y.append((total >> dropped) // (k + 1))
            return
        middle = (first + stop) // 2
        extend(first, middle)
        shares = convolve(y[first:middle], rates, stop - first, start=middle - first)
        sums[middle:stop] = map(operator.add, sums[middle:stop], shares)
        extend(middle, stop)

    extend(0, count)
    return Series(big, y, exponent)
