"""The LLVM instructions behind `simd`: real and complex arithmetic on scalars or vectors.

A *lane* is one of the numbers in a vector. Nothing here computes: each function runs at compile
time, takes LLVM values, appends instructions to an llvmlite `builder`, and returns the LLVM value
that will hold the result. A complex vector is two real ones. A part that is known to be zero is
`None` and costs no instruction, so the complex formulas serve real and mixed operands too.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba.core import cgutils

Builder: TypeAlias = Any  # an llvmlite.ir.IRBuilder
Value: TypeAlias = Any  # an llvmlite.ir.Value: a float64, or a vector of them

LANE_INDEX = ir.IntType(32)
_MAY_FUSE = ("contract",)  # lets LLVM turn a product and a sum into one fused multiply-add
_SMALLEST_NORMAL = 2.0**-1022  # added to a divisor, it keeps 0/0 away and changes nothing else


class Parts(NamedTuple):
    """A real or complex operand. A real one has no imaginary part."""

    real: Value
    imag: Value = None


def shuffle(builder: Builder, first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """Return a vector of the chosen lanes, numbered through `first` and on through `second`."""
    lanes = list(lanes)
    mask = ir.VectorType(LANE_INDEX, len(lanes))(lanes)
    return builder.shuffle_vector(first, second, mask)


def select_lanes(builder: Builder, vector: Value, lanes: Iterable[int]) -> Value:
    """Return a vector of the chosen lanes of one vector."""
    return shuffle(builder, vector, vector, lanes)


def widen(builder: Builder, value: Value, width: int) -> Value:
    """Repeat a scalar, or a narrower vector, until it fills `width` lanes."""
    if not isinstance(value.type, ir.VectorType):
        one_lane = ir.VectorType(value.type, 1)(None)
        value = builder.insert_element(one_lane, value, LANE_INDEX(0))
    if value.type.count == width:
        return value
    return select_lanes(builder, value, [lane % value.type.count for lane in range(width)])


def interleave(builder: Builder, x: Parts) -> Value:
    """Return a complex vector as it lies in memory: real, imaginary, real, imaginary and so on."""
    width = x.real.type.count
    lanes = [start + lane for lane in range(width) for start in (0, width)]
    return shuffle(builder, x.real, x.imag, lanes)


def deinterleave(builder: Builder, floats: Value) -> Parts:
    """Undo `interleave`."""
    count = floats.type.count
    real = select_lanes(builder, floats, range(0, count, 2))
    imag = select_lanes(builder, floats, range(1, count, 2))
    return Parts(real, imag)


def transposed(builder: Builder, a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    """Return the four columns of the 4 × 4 matrix whose rows are a, b, c and d."""
    even = [0, 4, 2, 6]  # takes a and b to (a0, b0, a2, b2)
    odd = [1, 5, 3, 7]  # takes them to (a1, b1, a3, b3)
    first_halves = [0, 1, 4, 5]
    second_halves = [2, 3, 6, 7]
    columns = []
    for halves in (first_halves, second_halves):
        for parity in (even, odd):
            top = shuffle(builder, a, b, parity)
            bottom = shuffle(builder, c, d, parity)
            columns.append(shuffle(builder, top, bottom, halves))
    return columns


def sum_of_lanes(builder: Builder, vector: Value) -> Value:
    """Add the upper half of a real vector to the lower half, until one lane is left."""
    while vector.type.count > 1:
        half = vector.type.count // 2
        lower = select_lanes(builder, vector, range(half))
        upper = select_lanes(builder, vector, range(half, 2 * half))
        vector = builder.fadd(lower, upper)
    return builder.extract_element(vector, LANE_INDEX(0))


def _constant(model: Value, number: float) -> Value:
    """Return a number as a scalar or a vector, whichever `model` is."""
    if isinstance(model.type, ir.VectorType):
        return model.type([number] * model.type.count)
    return model.type(number)


def _imag_or_zero(x: Parts) -> Value:
    return _constant(x.real, 0.0) if x.imag is None else x.imag


class Lanes:
    """Emits arithmetic, lane by lane, on operands of equal width."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    # Operations on single parts. In the first three, None stands for zero.

    def _plus(self, a: Value, b: Value) -> Value:
        if a is None:
            return b
        if b is None:
            return a
        return self._builder.fadd(a, b, flags=_MAY_FUSE)

    def _minus(self, a: Value, b: Value) -> Value:
        if b is None:
            return a
        if a is None:
            return self._builder.fneg(b)
        return self._builder.fsub(a, b, flags=_MAY_FUSE)

    def _times(self, a: Value, b: Value) -> Value:
        if a is None or b is None:
            return None
        return self._builder.fmul(a, b, flags=_MAY_FUSE)

    def _intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call one of LLVM's own functions, such as llvm.sqrt.v4f64, at the arguments' width."""
        llvm_type = arguments[0].type
        suffix = f"v{llvm_type.count}f64" if isinstance(llvm_type, ir.VectorType) else "f64"
        signature = ir.FunctionType(llvm_type, [llvm_type] * len(arguments))
        module = self._builder.module
        function = cgutils.get_or_insert_function(module, signature, f"llvm.{name}.{suffix}")
        return self._builder.call(function, arguments)

    # Operations on whole operands. `simd` documents those that it offers by name.

    def like(self, model: Parts, value: Parts) -> Parts:
        return Parts(value.real, _imag_or_zero(value))

    def times_i(self, x: Parts) -> Parts:
        return Parts(self._builder.fneg(x.imag), x.real)

    def add(self, x: Parts, y: Parts) -> Parts:
        return Parts(self._plus(x.real, y.real), self._plus(x.imag, y.imag))

    def subtract(self, x: Parts, y: Parts) -> Parts:
        return Parts(self._minus(x.real, y.real), self._minus(x.imag, y.imag))

    def multiply(self, x: Parts, y: Parts) -> Parts:
        return self._multiply_add(x, y, Parts(None, None))

    def _multiply_add(self, x: Parts, y: Parts, z: Parts) -> Parts:
        """Return x·y + z, in an order that lets each product fuse with a sum."""
        real = self._plus(self._times(x.real, y.real), z.real)
        imag = self._plus(self._times(x.real, y.imag), z.imag)
        real = self._minus(real, self._times(x.imag, y.imag))
        imag = self._plus(imag, self._times(x.imag, y.real))
        return Parts(real, imag)

    def fma(self, x: Parts, y: Parts, z: Parts) -> Parts:
        if x.imag is None and y.imag is None and z.imag is None:
            return Parts(self._intrinsic("fma", x.real, y.real, z.real))
        return self._multiply_add(x, y, z)

    def divide(self, x: Parts, y: Parts) -> Parts:
        """Return x/y. A complex y must lie nearer to the real axis than to the imaginary one.

        With y = c + id and the slope s = d/c, x/y = x·(1 − is)/(c + d·s). This is one branch of
        Smith's division (Algorithm 116, Communications of the ACM, 1962). It squares nothing, so it
        does not overflow early.
        """
        divisor = y.real
        if y.imag is not None:
            slope = self._builder.fdiv(y.imag, y.real)
            x = self.multiply(x, Parts(_constant(slope, 1.0), self._builder.fneg(slope)))
            divisor = self._plus(y.real, self._times(y.imag, slope))
        real = self._builder.fdiv(x.real, divisor)
        if x.imag is None:
            return Parts(real)
        return Parts(real, self._builder.fdiv(x.imag, divisor))

    def choose(self, test: Parts, x: Parts, y: Parts) -> Parts:
        is_positive = self._builder.fcmp_ordered(">", test.real, _constant(test.real, 0.0))
        real = self._builder.select(is_positive, x.real, y.real)
        imag = self._builder.select(is_positive, _imag_or_zero(x), _imag_or_zero(y))
        return Parts(real, imag)

    def sqrt(self, x: Parts) -> Parts:
        """Return the principal root of a complex x, or the root of |x| for a real one.

        With x = a + ib, the root's larger part is √((|x| + |a|)/2), and its smaller part is |b|/2
        over that. The larger is the real part if a > 0, and the imaginary part has the sign of b.
        Nothing cancels, so for |x| between 1e-150 and 1e150 each part is right to its own size.
        """
        abs_real = self._intrinsic("fabs", x.real)
        if x.imag is None:
            return Parts(self._intrinsic("sqrt", abs_real))
        half = _constant(abs_real, 0.5)
        square = self._plus(self._times(abs_real, abs_real), self._times(x.imag, x.imag))
        modulus = self._intrinsic("sqrt", square)
        larger = self._intrinsic("sqrt", self._times(self._plus(modulus, abs_real), half))
        divisor = self._plus(larger, _constant(abs_real, _SMALLEST_NORMAL))
        abs_imag = self._intrinsic("fabs", x.imag)
        smaller = self._builder.fdiv(self._times(abs_imag, half), divisor)
        root = self.choose(x, Parts(larger, smaller), Parts(smaller, larger))
        return Parts(root.real, self._intrinsic("copysign", root.imag, x.imag))
