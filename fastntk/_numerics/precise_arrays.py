"""Arrays of double-double or of mpmath numbers, so that one NumPy formula serves for both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _SQRT, _ATAN = range(6)


class Arithmetic(NamedTuple):
    array: Callable[[Any], Any]  # from floats
    floats: Callable[[Any], Floats]
    sqrt: Callable[[Any], Any]
    atan: Callable[[Any], Any]
    pi: Any


@jit
def _apply(operation: int, a: Floats, b: Floats, out: Floats) -> None:
    for i in range(out.shape[1]):
        x, y = Double(a[0, i], a[1, i]), Double(b[0, i], b[1, i])
        if operation <= _SUBTRACT:
            z = dd.add(x, y) if operation == _ADD else dd.subtract(x, y)
        elif operation <= _DIVIDE:
            z = dd.multiply(x, y) if operation == _MULTIPLY else dd.divide(x, y)
        else:
            z = dd.sqrt(x) if operation == _SQRT else dd.atan(x)
        out[0, i], out[1, i] = z


@dataclass(slots=True)
class Doubles:
    high: Any
    low: Any

    __array_ufunc__ = None

    @classmethod
    def of(cls, x: Any) -> "Doubles":
        return x if isinstance(x, Doubles) else cls(np.asarray(x, float), np.zeros(np.shape(x)))

    def apply(self, operation: int, other: Any = 0.0, swap: bool = False) -> "Doubles":
        x, y = (self.of(other), self) if swap else (self, self.of(other))
        parts = np.array(np.broadcast_arrays(x.high, x.low, y.high, y.low))
        rows, out = parts.reshape(4, -1), np.empty_like(parts[:2])
        _apply(operation, rows[:2], rows[2:], out.reshape(2, -1))
        return Doubles(*out)

    __add__ = __radd__ = partialmethod(apply, _ADD)
    __mul__ = __rmul__ = partialmethod(apply, _MULTIPLY)
    __sub__, __rsub__ = partialmethod(apply, _SUBTRACT), partialmethod(apply, _SUBTRACT, swap=True)
    __truediv__ = partialmethod(apply, _DIVIDE)
    __rtruediv__ = partialmethod(apply, _DIVIDE, swap=True)

    def __getitem__(self, index: Any) -> "Doubles":
        return Doubles(self.high[index], self.low[index])

    def sum(self, axis: int) -> "Doubles":
        """Add along the first axis, by halves."""
        half, odd = divmod(len(self.high), 2)
        if not half:
            return self[0]
        total: Doubles = (self[:half] + self[half : 2 * half]).sum(axis)
        return total + self[-1] if odd else total


DOUBLE_DOUBLE = Arithmetic(
    Doubles.of,
    lambda x: x.high,
    lambda x: x.apply(_SQRT),
    lambda x: x.apply(_ATAN),
    Doubles(np.array(np.pi), np.array(np.sin(np.pi))),  # which is what that float lacks of π
)


def of_mpmath(big: Any) -> Arithmetic:
    array, sqrt, atan = (np.frompyfunc(f, 1, 1) for f in (big.convert, big.sqrt, big.atan))
    return Arithmetic(array, lambda x: np.array(x, float), sqrt, atan, +big.pi)
