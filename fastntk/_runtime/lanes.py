"""The LLVM instructions behind `simd`: real and complex arithmetic on scalars or vectors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

_INDEX = ir.IntType(32)
_FUSING = ("contract",)
_SMALLEST = 2.0**-1022


class Parts(NamedTuple):
    real: Any
    imag: Any = None  # of a real number


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def widen(builder: Any, value: Any, width: int) -> Any:
    """Repeat a scalar, or a narrower vector, until it fills `width` lanes."""
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INDEX(0))
    if value.type.count == width:
        return value
    return shuffle(builder, value, value, [lane % value.type.count for lane in range(width)])


def transposed(builder: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    return tuple(
        shuffle(builder, shuffle(builder, a, b, mix), shuffle(builder, c, d, mix), half)
        for half in ([0, 1, 4, 5], [2, 3, 6, 7])
        for mix in ([0, 4, 2, 6], [1, 5, 3, 7])
    )


class Lanes:
    """Emits operations on operands of equal width."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def _constant(self, model: Any, value: float) -> Any:
        vector = isinstance(model.type, ir.VectorType)
        return model.type([value] * model.type.count if vector else value)

    def _imag(self, x: Parts) -> Any:
        return self._constant(x.real, 0.0) if x.imag is None else x.imag

    def _call(self, name: str, *arguments: Any) -> Any:
        kind = arguments[0].type
        suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
        signature, module = ir.FunctionType(kind, [kind] * len(arguments)), self._builder.module
        function = cgutils.get_or_insert_function(module, signature, f"llvm.{name}.{suffix}")
        return self._builder.call(function, arguments)

    def _plus(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return self._builder.fadd(a, b, flags=_FUSING)

    def _minus(self, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return a if b is None else self._builder.fneg(b)
        return self._builder.fsub(a, b, flags=_FUSING)

    def _times(self, a: Any, b: Any) -> Any:
        return None if a is None or b is None else self._builder.fmul(a, b, flags=_FUSING)

    def like(self, model: Parts, value: Parts) -> Parts:
        return Parts(value.real, self._imag(value))

    def times_i(self, x: Parts) -> Parts:
        return Parts(self._builder.fneg(x.imag), x.real)

    def add(self, x: Parts, y: Parts) -> Parts:
        return Parts(self._plus(x.real, y.real), self._plus(x.imag, y.imag))

    def subtract(self, x: Parts, y: Parts) -> Parts:
        return Parts(self._minus(x.real, y.real), self._minus(x.imag, y.imag))

    def multiply(self, x: Parts, y: Parts) -> Parts:
        return self._multiply_add(x, y, Parts(None))

    def _multiply_add(self, x: Parts, y: Parts, z: Parts) -> Parts:
        real = self._plus(self._times(x.real, y.real), z.real)
        imag = self._plus(self._times(x.real, y.imag), z.imag)
        return Parts(
            self._minus(real, self._times(x.imag, y.imag)),
            self._plus(imag, self._times(x.imag, y.real)),
        )

    def fma(self, x: Parts, y: Parts, z: Parts) -> Parts:
        if x.imag is None and y.imag is None and z.imag is None:
            return Parts(self._call("fma", x.real, y.real, z.real))
        return self._multiply_add(x, y, z)

    def divide(self, x: Parts, y: Parts) -> Parts:
        """A complex divisor must lie nearer to the real axis than to the imaginary one."""
        divisor = y.real
        if y.imag is not None:
            slope = self._builder.fdiv(y.imag, y.real)
            x = self.multiply(x, Parts(self._constant(slope, 1.0), self._builder.fneg(slope)))
            divisor = self._plus(y.real, self._times(y.imag, slope))
        return Parts(*(self._builder.fdiv(part, divisor) for part in x if part is not None))

    def choose(self, test: Parts, x: Parts, y: Parts) -> Parts:
        positive = self._builder.fcmp_ordered(">", test.real, self._constant(test.real, 0.0))
        return Parts(
            self._builder.select(positive, x.real, y.real),
            self._builder.select(positive, self._imag(x), self._imag(y)),
        )

    def sqrt(self, x: Parts) -> Parts:
        """Of a complex number between 1e-150 and 1e150, each part is right to its own size."""
        size = self._call("fabs", x.real)
        if x.imag is None:
            return Parts(self._call("sqrt", size))
        square = self._plus(self._times(size, size), self._times(x.imag, x.imag))
        total, half = self._plus(self._call("sqrt", square), size), self._constant(size, 0.5)
        large = self._call("sqrt", self._times(total, half))
        nonzero = self._plus(large, self._constant(size, _SMALLEST))
        small = self._builder.fdiv(self._times(self._call("fabs", x.imag), half), nonzero)
        real, imag = self.choose(x, Parts(large, small), Parts(small, large))
        return Parts(real, self._call("copysign", imag, x.imag))
