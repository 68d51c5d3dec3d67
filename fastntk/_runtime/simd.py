"""Short vectors for compiled code, where LLVM's own vectoriser leaves speed unused.

A vector of any constant width is legal on every processor: LLVM splits it over the registers that
exist. Its lanes are float64 or complex128. `+`, `-`, `*` and `/` work lane by lane, a scalar stands
for a vector of copies, and a product may fuse with a sum. The functions take scalars too, so a
formula is written once for every kind of number. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastntk._runtime.lanes import Lanes, Parts, shuffle, transposed, widen

Vector: TypeAlias = Any  # exists in compiled code only

REGISTER = 8 if binding.get_host_cpu_features().get("avx512f") else 4  # float64 lanes in one


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, is_complex: bool) -> None:
        self.width, self.is_complex = width, is_complex
        super().__init__(f"{'complex128' if is_complex else 'float64'}x{width}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        part = ir.VectorType(ir.DoubleType(), kind.width)
        super().__init__(manager, kind, ir.ArrayType(part, 2) if kind.is_complex else part)


register_model(_VectorType)(_VectorModel)


def _primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _is_complex(kind: Any) -> bool:
    return kind.is_complex if isinstance(kind, _VectorType) else isinstance(kind, types.Complex)


def _common(*kinds: Any) -> Any:
    """Return the type that is as wide as the widest, and complex if any is."""
    width, is_complex = max(getattr(k, "width", 0) for k in kinds), any(map(_is_complex, kinds))
    if width:
        return _VectorType(width, is_complex)
    return types.complex128 if is_complex else types.float64


def _unpack(context: Any, builder: Any, kind: Any, value: Any, result: Any) -> Parts:
    """Return an operand's parts, as wide as the result."""
    if _is_complex(kind):
        parts = [builder.extract_value(value, i) for i in range(2)]
    elif isinstance(kind, _VectorType):
        parts = [value]
    else:
        parts = [context.cast(builder, value, kind, types.float64)]
    if isinstance(result, _VectorType):
        parts = [widen(builder, part, result.width) for part in parts]
    return Parts(*parts)


def _pack(context: Any, builder: Any, kind: Any, parts: Parts) -> Any:
    if not _is_complex(kind):
        return parts.real
    value = context.get_value_type(kind)(None)
    return builder.insert_value(builder.insert_value(value, parts.real, 0), parts.imag, 1)


def _generator(operation: Callable[..., Parts]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = signature.return_type
        given = zip(signature.args, arguments, strict=True)
        operands = [_unpack(context, builder, kind, value, result) for kind, value in given]
        return _pack(context, builder, result, operation(Lanes(builder), *operands))

    return generate


def _lanewise(operation: Callable[..., Parts], *kinds: Any) -> Any:
    return _common(*kinds)(*kinds), _generator(operation)


def _stored(array: Any, width: int) -> _VectorType:
    """Return the type of an array's vectors. Any other array would be read as garbage."""
    if not (
        isinstance(array, types.Array)
        and array.layout == "C"
        and array.dtype in (types.float64, types.complex128)
    ):
        raise errors.TypingError(f"vectors need a contiguous float64 or complex128 array: {array}")
    return _VectorType(width, array.dtype == types.complex128)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    floats = ir.VectorType(ir.DoubleType(), kind.width * (1 + kind.is_complex))
    return builder.bitcast(builder.gep(data, [arguments[1]]), floats.as_pointer())


@_primitive
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` consecutive values from a flat index of a contiguous array."""
    kind = _stored(array, getattr(width, "literal_value", 0))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = builder.load(_address(context, builder, signature, arguments, kind), align=8)
        if not kind.is_complex:
            return floats
        parts = [shuffle(builder, floats, floats, range(i, 2 * kind.width, 2)) for i in range(2)]
        return _pack(context, builder, kind, Parts(*parts))

    return kind(array, types.intp, width), generate


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index of a contiguous array of its type."""
    if _stored(array, vector.width) != vector or not array.mutable:
        raise errors.TypingError(f"a {vector} cannot be stored in {array}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floats, width = arguments[2], vector.width
        if vector.is_complex:
            real, imag = _unpack(context, builder, vector, floats, vector)
            floats = shuffle(
                builder, real, imag, [i // 2 + i % 2 * width for i in range(2 * width)]
            )
        builder.store(floats, _address(context, builder, signature, arguments, vector), align=8)

    return types.void(array, types.intp, vector), generate


@_primitive
def repeat(_: Any, value: Any, width: Any) -> Any:
    """Return `width` lanes filled with copies of a scalar or of a narrower vector."""
    kind = _VectorType(width.literal_value, _is_complex(value))
    return kind(value, width), _generator(lambda lanes, parts, _: parts)


@_primitive
def like(_: Any, model: Any, value: Any) -> Any:
    """Return a real scalar as a number of the same type as `model`."""
    return _lanewise(Lanes.like, model, value)


@_primitive
def pair(_: Any, real: Any, imag: Any) -> Any:
    """Return the complex vector with these two parts."""
    kind = _VectorType(real.width, True)
    return kind(real, imag), _generator(lambda lanes, x, y: Parts(x.real, y.real))


@_primitive
def parts(_: Any, vector: Any) -> Any:
    """Return the real and the imaginary part of a complex vector."""
    both = types.UniTuple(_VectorType(vector.width, False), 2)
    return both(vector), lambda context, builder, signature, arguments: arguments[0]


@_primitive
def times_i(_: Any, x: Any) -> Any:
    return _lanewise(Lanes.times_i, x)


@_primitive
def transpose(_: Any, rows: Any) -> Any:
    """Return the columns of a tuple of four vectors of four lanes."""
    kind = rows.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0])
        real, imag = zip(*(_unpack(context, builder, kind, x, kind) for x in given), strict=True)
        imag = transposed(builder, *imag) if kind.is_complex else imag
        columns = map(Parts, transposed(builder, *real), imag)
        return context.make_tuple(
            builder, rows, [_pack(context, builder, kind, x) for x in columns]
        )

    return rows(rows), generate


@_primitive
def lane_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of a real vector, whose width is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        while (half := value.type.count // 2) > 0:
            halves = [shuffle(builder, value, value, range(i, i + half)) for i in (0, half)]
            value = builder.fadd(*halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(vector), generate


@_primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c; of real numbers with one rounding, so that every width gives equal bits."""
    return _lanewise(Lanes.fma, a, b, c)


@_primitive
def sqrt(_: Any, x: Any) -> Any:
    """Return the principal root. A real x counts by its size, as rounding may push 0 below 0."""
    return _lanewise(Lanes.sqrt, x)


@_primitive
def choose(_: Any, test: Any, a: Any, b: Any) -> Any:
    """Return a where the real part of `test` is positive, and b elsewhere."""
    return _lanewise(Lanes.choose, test, a, b)


def _define_operator(symbol: Any, operation: Callable[..., Parts]) -> None:
    def typer(a, b):  # type: ignore[no-untyped-def]  # Numba reads this signature
        numbers = all(isinstance(kind, _VectorType | types.Number) for kind in (a, b))
        return _common(a, b) if numbers and _VectorType in (type(a), type(b)) else None

    type_callable(symbol)(lambda context: typer)
    for kinds in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(symbol, *kinds)(_generator(operation))


for _symbol, _in_place, _operation in (
    (operator.add, operator.iadd, Lanes.add),
    (operator.sub, operator.isub, Lanes.subtract),
    (operator.mul, operator.imul, Lanes.multiply),
    (operator.truediv, operator.itruediv, Lanes.divide),
):
    _define_operator(_symbol, _operation)
    _define_operator(_in_place, _operation)
