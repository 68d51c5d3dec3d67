"""Arrays of numbers beyond float64's range, each a mantissa times a power of two.

A logarithm would have the range too, but one of size 700 has lost three of the number's digits.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.elementary import LN2, LN2_LOW, shifted
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

_SMALL_EXPONENT = 4  # a smaller one stays with its mantissa in `log`, or log 1.001 would cancel


@jit
def _write_values(mantissa: Floats, exponent: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = shifted(mantissa[i], exponent[i])


@jit
def _write_sums(
    x: Floats, x_exponent: Floats, y: Floats, y_exponent: Floats, mantissa: Floats, exponent: Floats
) -> None:
    """Write x·2^x_exponent + y·2^y_exponent."""
    for i in range(len(mantissa)):
        # The exponent of a zero means nothing, so it takes the other's.
        x_shift = x_exponent[i] if x[i] else y_exponent[i]
        y_shift = y_exponent[i] if y[i] else x_exponent[i]
        top = max(x_shift, y_shift)
        mantissa[i], shift = math.frexp(shifted(x[i], x_shift - top) + shifted(y[i], y_shift - top))
        exponent[i] = top + shift


@jit
def _write_powers(base: float, mantissa: Floats, exponent: Floats) -> None:
    """Write baseⁿ, from a running product of 31 digits."""
    factor = dd.wide(dd.of(base), 0.0)
    power = dd.wide(dd.of(1.0), 0.0)
    for n in range(len(mantissa)):
        mantissa[n] = power.high
        exponent[n] = power.exponent
        power = dd.times(power, factor)


@jit
def _write_decays(
    n: Floats, rate_high: float, rate_low: float, mantissa: Floats, exponent: Floats
) -> None:
    """Write exp(−n·rate), with 31 digits in the product."""
    for i in range(len(n)):
        decay = dd.exp(dd.multiply(dd.of(-n[i]), dd.Double(rate_high, rate_low)))
        mantissa[i] = decay.high
        exponent[i] = decay.exponent


@dataclass(slots=True)
class Scaled:
    """Non-negative numbers mantissa·2^exponent, as two arrays of one shape.

    The exponents are whole floats. A mantissa is 0 or between 1e-250 and 1e250, and arithmetic
    brings it into [1/2, 1).
    """

    mantissa: Floats
    exponent: Floats

    @classmethod
    def of(cls, values: Any, exponent: Any = 0.0) -> Self:
        """Return values·2^exponent."""
        mantissa, shift = np.frexp(values)
        return cls(mantissa, shift + np.asarray(exponent, np.float64))

    @classmethod
    def empty(cls, shape: int | tuple[int, ...]) -> Self:
        """Return room for numbers that are yet to be written."""
        return cls(np.empty(shape), np.empty(shape))

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.zeros(shape))

    @classmethod
    def exp(cls, logs: Any) -> Self:
        """Return e^logs, which is 0 for −inf."""
        exponent = np.rint(np.maximum(logs, dd.EXPONENT_OF_ZERO) / LN2)
        reduced = np.where(abs(exponent) < dd.LARGEST_EXACT, logs - exponent * LN2, 0)
        return cls(np.exp(reduced) * (logs > -np.inf), exponent)

    @classmethod
    def powers(cls, base: float, order: int) -> Self:
        """Return base⁰ … base^order, each right to one eps."""
        powers = cls.empty(order + 1)
        _write_powers(base, powers.mantissa, powers.exponent)
        return powers

    @classmethod
    def falling(cls, n: Floats, rate: Floats) -> Self:
        """Return exp(−n·rate), right to one eps, for a rate given as a high and a low part."""
        values = cls(np.ones(len(n)), np.zeros(len(n)))
        if rate.any():
            _write_decays(n, rate[0], rate[1], values.mantissa, values.exponent)
        return values

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """Return the parts end to end."""
        mantissa = np.concatenate([part.mantissa for part in parts], axis=-1)
        exponent = np.concatenate([part.exponent for part in parts], axis=-1)
        return cls(mantissa, exponent)

    def __len__(self) -> int:
        return len(self.mantissa)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, other: Self) -> None:
        self.mantissa[index] = other.mantissa
        self.exponent[index] = other.exponent

    def normalised(self) -> Self:
        """Return a copy whose mantissas are 0 or in [1/2, 1)."""
        return self.of(self.mantissa, self.exponent)

    def __mul__(self, other: Self) -> Self:
        other = other.normalised()  # two extreme mantissas would leave the range
        return self.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Self) -> Self:
        other = other.normalised()
        return self.of(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def __add__(self, other: Self) -> Self:
        arrays = [self.mantissa, self.exponent, other.mantissa, other.exponent]
        if not arrays[0].shape == arrays[1].shape == arrays[2].shape == arrays[3].shape:
            arrays = [array.copy() for array in np.broadcast_arrays(*arrays)]
        total = self.empty(arrays[0].shape)
        x, x_exponent, y, y_exponent = (array.ravel() for array in arrays)
        _write_sums(x, x_exponent, y, y_exponent, total.mantissa.ravel(), total.exponent.ravel())
        return total

    def sum(self) -> Self:
        """Return the total of all the numbers."""
        terms = self.normalised()
        top = terms.exponent[terms.mantissa != 0].max(initial=dd.EXPONENT_OF_ZERO)
        total = type(self)(terms.mantissa, terms.exponent - top).value().sum()
        return self.of(total, top if total else 0.0)

    def value(self) -> Floats:
        """Return the numbers as floats: 0.0 below the range, and inf above it."""
        mantissa = self.mantissa
        exponent = self.exponent
        if mantissa.shape != exponent.shape:
            mantissa, exponent = (x.copy() for x in np.broadcast_arrays(mantissa, exponent))
        values = np.empty(mantissa.shape)
        _write_values(mantissa.ravel(), exponent.ravel(), values.ravel())
        return values

    def log(self) -> Floats:
        """Return the natural logarithms, −inf for zeros."""
        numbers = self.normalised()
        small = np.where(abs(numbers.exponent) < _SMALL_EXPONENT, numbers.exponent, 0)
        large = numbers.exponent - small
        with np.errstate(divide="ignore"):
            logs: Floats = (np.log(numbers.mantissa * 2.0**small) + large * LN2_LOW) + large * LN2
        return logs
