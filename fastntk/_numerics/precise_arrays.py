"""Arrays of double-double or of mpmath numbers, so that one NumPy formula serves for both.

Both kinds of array have the four operators, indexing and `sum`. An `Arithmetic` supplies the
functions that a formula needs besides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

# One compiled loop takes the operation as a code, which saves compiling six.
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _SQRT, _ATAN = range(6)
_HIGH, _LOW = range(2)  # the rows of that loop's arrays


class Arithmetic(NamedTuple):
    """The functions for one kind of precise array."""

    array: Callable[[Any], Any]  # makes one from floats
    floats: Callable[[Any], Floats]  # rounds one to floats
    sqrt: Callable[[Any], Any]
    atan: Callable[[Any], Any]
    pi: Any


@jit
def _apply_to_columns(operation: int, a: Floats, b: Floats, out: Floats) -> None:
    for i in range(out.shape[1]):
        x = Double(a[_HIGH, i], a[_LOW, i])
        y = Double(b[_HIGH, i], b[_LOW, i])
        if operation == _ADD:
            z = dd.add(x, y)
        elif operation == _SUBTRACT:
            z = dd.subtract(x, y)
        elif operation == _MULTIPLY:
            z = dd.multiply(x, y)
        elif operation == _DIVIDE:
            z = dd.divide(x, y)
        elif operation == _SQRT:
            z = dd.sqrt(x)
        else:
            z = dd.atan(x)
        out[_HIGH, i] = z.high
        out[_LOW, i] = z.low


def _apply(operation: int, first: Any, second: Any = 0.0) -> "Doubles":
    """Apply an operation to `Doubles` or floats, which broadcast. A function ignores `second`."""
    x = Doubles.of(first)
    y = Doubles.of(second)
    parts = np.array(np.broadcast_arrays(x.high, x.low, y.high, y.low))
    x_rows, y_rows = parts.reshape(2, 2, -1)
    out = np.empty_like(parts[:2])
    _apply_to_columns(operation, x_rows, y_rows, out.reshape(2, -1))
    return Doubles(out[_HIGH], out[_LOW])


@dataclass(slots=True)
class Doubles:
    """An array of double-double numbers, high + low."""

    high: Any
    low: Any

    __array_ufunc__ = None  # so that an operator with a NumPy array on its left comes here

    @classmethod
    def of(cls, x: Any) -> "Doubles":
        if isinstance(x, Doubles):
            return x
        return cls(np.asarray(x, float), np.zeros(np.shape(x)))

    def __add__(self, other: Any) -> "Doubles":
        return _apply(_ADD, self, other)

    def __sub__(self, other: Any) -> "Doubles":
        return _apply(_SUBTRACT, self, other)

    def __rsub__(self, other: Any) -> "Doubles":
        return _apply(_SUBTRACT, other, self)

    def __mul__(self, other: Any) -> "Doubles":
        return _apply(_MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> "Doubles":
        return _apply(_DIVIDE, self, other)

    def __rtruediv__(self, other: Any) -> "Doubles":
        return _apply(_DIVIDE, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __getitem__(self, index: Any) -> "Doubles":
        return Doubles(self.high[index], self.low[index])

    def sum(self, axis: int) -> "Doubles":
        """Add along the first axis, by halves. `axis` must be 0; NumPy's arrays need it said."""
        half, is_odd = divmod(len(self.high), 2)
        if not half:
            return self[0]
        total = (self[:half] + self[half : 2 * half]).sum(axis)
        return total + self[-1] if is_odd else total


DOUBLE_DOUBLE = Arithmetic(
    array=Doubles.of,
    floats=lambda x: x.high,
    sqrt=lambda x: _apply(_SQRT, x),
    atan=lambda x: _apply(_ATAN, x),
    pi=Doubles(np.array(np.pi), np.array(np.sin(np.pi))),  # the sine is what that float lacks of π
)


def of_mpmath(big: Any) -> Arithmetic:
    """Return the arithmetic of object arrays that hold the numbers of an mpmath context."""
    return Arithmetic(
        array=np.frompyfunc(big.convert, 1, 1),
        floats=lambda x: np.array(x, float),
        sqrt=np.frompyfunc(big.sqrt, 1, 1),
        atan=np.frompyfunc(big.atan, 1, 1),
        pi=+big.pi,  # the plus turns mpmath's lazy constant into a number
    )
