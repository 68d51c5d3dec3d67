"""Arrays of numbers beyond float64's range."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.elementary import LN2, LN2_LOW, shifted
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats


@jit
def _shift(mantissa: Floats, exponent: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = shifted(mantissa[i], exponent[i])


@jit
def _add(
    x: Floats, x_power: Floats, y: Floats, y_power: Floats, out: Floats, power: Floats
) -> None:
    for i in range(len(out)):
        first, second = x_power[i] if x[i] else y_power[i], y_power[i] if y[i] else x_power[i]
        top = max(first, second)  # the exponent of a zero means nothing
        out[i], shift = math.frexp(shifted(x[i], first - top) + shifted(y[i], second - top))
        power[i] = top + shift


@jit
def _powers(base: float, mantissa: Floats, exponent: Floats) -> None:
    factor, power = dd.wide(dd.of(base), 0.0), dd.wide(dd.of(1.0), 0.0)
    for n in range(len(mantissa)):
        mantissa[n], exponent[n] = power.high, power.exponent
        power = dd.times(power, factor)


@jit
def _falling(n: Floats, high: float, low: float, mantissa: Floats, exponent: Floats) -> None:
    for i in range(len(n)):
        fall = dd.multiply(dd.of(-n[i]), dd.Double(high, low))
        mantissa[i], _, exponent[i] = dd.exp(fall)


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
    def exp(cls, logs: Any) -> Self:
        exponent = np.rint(np.maximum(logs, -1e307) / LN2)
        mantissa = np.exp(np.where(abs(exponent) < dd.EXACT, logs - exponent * LN2, 0))
        return cls(mantissa * (logs > -np.inf), exponent)

    @classmethod
    def powers(cls, base: float, order: int) -> Self:
        """Return base⁰ … base^order, each right to one eps."""
        powers = cls(np.empty(order + 1), np.empty(order + 1))
        _powers(base, powers.mantissa, powers.exponent)
        return powers

    @classmethod
    def falling(cls, n: Floats, rate: Floats) -> Self:
        """Return exp(−n·rate), right to one eps, for a rate given as a high and a low part."""
        values = cls(np.ones(len(n)), np.zeros(len(n)))
        if rate.any():
            _falling(n, rate[0], rate[1], values.mantissa, values.exponent)
        return values

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """Return the parts end to end."""
        mantissa = np.concatenate([part.mantissa for part in parts], axis=-1)
        return cls(mantissa, np.concatenate([part.exponent for part in parts], axis=-1))

    def __len__(self) -> int:
        return len(self.mantissa)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, other: Self) -> None:
        self.mantissa[index], self.exponent[index] = other.mantissa, other.exponent

    def _tidy(self) -> Self:
        return self.of(self.mantissa, self.exponent)

    def __mul__(self, other: Self) -> Self:
        other = other._tidy()
        return self.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Self) -> Self:
        other = other._tidy()
        return self.of(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def __add__(self, other: Self) -> Self:
        parts = [self.mantissa, self.exponent, other.mantissa, other.exponent]
        if not parts[0].shape == parts[1].shape == parts[2].shape == parts[3].shape:
            parts = [part.copy() for part in np.broadcast_arrays(*parts)]
        total = type(self)(np.empty(parts[0].shape), np.empty(parts[0].shape))
        x, x_power, y, y_power = (part.ravel() for part in parts)
        _add(x, x_power, y, y_power, total.mantissa.ravel(), total.exponent.ravel())
        return total

    def sum(self) -> Self:
        """Return the total of all the numbers."""
        tidy = self._tidy()
        top = tidy.exponent[tidy.mantissa != 0].max(initial=-1e307)
        total = type(self)(tidy.mantissa, tidy.exponent - top).value().sum()
        return self.of(total, top if total else 0.0)

    def value(self) -> Floats:
        """Return the numbers as floats: 0.0 below the range, and inf above it."""
        mantissa, exponent = self.mantissa, self.exponent
        if mantissa.shape != exponent.shape:
            mantissa, exponent = (x.copy() for x in np.broadcast_arrays(mantissa, exponent))
        values = np.empty(mantissa.shape)
        _shift(mantissa.ravel(), exponent.ravel(), values.ravel())
        return values

    def log(self) -> Floats:
        """Return the natural logarithms, −inf for zeros."""
        tidy = self._tidy()
        near = np.where(abs(tidy.exponent) < 4, tidy.exponent, 0)  # or log 1.001 would cancel
        far = tidy.exponent - near
        with np.errstate(divide="ignore"):
            logs: Floats = (np.log(tidy.mantissa * 2.0**near) + far * LN2_LOW) + far * LN2
        return logs
