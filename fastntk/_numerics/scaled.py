"""Numbers beyond float64's range, and the few steps that need more than its digits."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastntk._runtime.types import Big, Floats

LN2 = math.log(2)
_LOG_SMALLEST, _LOG_LARGEST = -708.39, 709.78  # of the normal floats
_BEYOND = 4000  # a power of two that takes any mantissa out of range
_EXACT = 2.0**52  # up to here an exponent is exact, and the mantissa means something


@functools.cache
def precise() -> Any:
    """Return a private mpmath context of fixed precision.

    exp(−700) is right to one eps only if the 700 is right to twenty digits. Exponents of that kind
    are formed here, once for a whole integral.
    """
    import mpmath

    context = mpmath.MPContext()
    context.prec = 160
    return context


@dataclass(frozen=True)
class Scaled:
    """An array of non-negative numbers mantissa·2^exponent, the exponents being whole floats."""

    mantissa: Floats
    exponent: Floats

    @classmethod
    def of(cls, values: Any, exponent: Any = 0.0) -> Self:
        """Return values·2^exponent, with mantissas in [1/2, 1) or zero."""
        mantissa, shift = np.frexp(values)
        return cls(mantissa, shift + np.asarray(exponent, np.float64))

    @classmethod
    def exp(cls, logs: Floats) -> Self:
        exponent = np.floor(np.maximum(logs, -1e307) / LN2)
        return cls(np.exp(np.where(abs(exponent) < _EXACT, logs - exponent * LN2, 0)), exponent)

    @classmethod
    def exp_precisely(cls, logs: Iterable[Big]) -> Self:
        """Return the exponentials of numbers of the `precise` context, each right to one eps."""
        parts = []
        for log in logs:
            exponent = float(math.floor(max(float(log), -1e307) / LN2))
            rest = log - precise().ln2 * exponent if abs(exponent) < _EXACT else 0
            parts.append((math.exp(rest), exponent))
        return cls(*np.array(parts).reshape(-1, 2).T.copy())

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, other: Self) -> None:
        self.mantissa[index], self.exponent[index] = other.mantissa, other.exponent

    def __mul__(self, other: Self) -> Self:
        return self.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Self) -> Self:
        return self.of(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def __add__(self, other: Self) -> Self:
        exponent = np.maximum(  # the exponent of a zero means nothing
            np.where(self.mantissa == 0, other.exponent, self.exponent),
            np.where(other.mantissa == 0, self.exponent, other.exponent),
        )
        return self.of(self.value(-exponent) + other.value(-exponent), exponent)

    def value(self, shift: Any = 0.0) -> Floats:
        """Return the numbers times 2^shift as floats: 0.0 below the range, inf above."""
        exponent = np.minimum(np.maximum(self.exponent + shift, -_BEYOND), _BEYOND)
        with np.errstate(over="ignore", under="ignore"):
            values: Floats = np.ldexp(self.mantissa, exponent.astype(np.int32))
        return values

    def log(self) -> Floats:
        """Return the natural logarithms, −inf for zeros."""
        near = np.where(abs(self.exponent) < 4, self.exponent, 0)  # or log 1.001 would cancel
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(self.mantissa * 2.0**near) + (self.exponent - near) * LN2
        return logs


def exp_beyond_range(log: float) -> Any:
    """Return e^log as a float, or as an `mpmath.mpf` if no normal float holds it."""
    if math.isinf(log) or _LOG_SMALLEST < log < _LOG_LARGEST:
        return math.exp(log)
    from fastntk._runtime import mpf

    return mpf.rounded(precise().exp(log), 53)


def text(log: float, digits: int) -> str:
    """Return e^log in decimal, however large or small."""
    value = exp_beyond_range(log)
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if abs(log) > 1e20:  # the exponent would fill the line
        return f"exp({log:.{digits}g})"
    return str(precise().nstr(precise().exp(log), digits))
