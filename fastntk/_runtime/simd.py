"""Short vectors for compiled code, where LLVM's own vectoriser leaves speed unused.

A vector of any constant width is legal on every processor: LLVM splits it over the registers that
exist. Its lanes are float64 or complex128. `+`, `-`, `*` and `/` work lane by lane, a scalar stands
for a vector of copies, and a product may fuse with a sum. The functions take scalars too, so a
formula is written once for every type of number. Nothing here checks bounds. For example::

    for i in range(0, len(x), 8):
        store(y, i, fma(a, load(x, i, 8), load(y, i, 8)))  # y += a·x, eight entries at a time

Each public function is a Numba *intrinsic*. Its docstring says what compiled code sees. Its body
runs at compile time, and is handed the *types* of the arguments. It returns the signature of the
call, and a function `generate` that emits the instructions, which come from `lanes`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastntk._runtime import lanes
from fastntk._runtime.lanes import Builder, Lanes, Parts, Value

Vector: TypeAlias = Any  # exists in compiled code only
_Type: TypeAlias = Any  # a Numba type

REGISTER = 8 if binding.get_host_cpu_features().get("avx512f") else 4  # float64 lanes in one
_ALIGNMENT = 8  # bytes; a vector may start at any entry of an array


# The type of a vector.


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, is_complex: bool) -> None:
        self.width = width
        self.is_complex = is_complex
        lane = "complex128" if is_complex else "float64"
        super().__init__(f"{lane}x{width}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """To LLVM a real vector is one of its own vectors, and a complex vector is an array of two."""

    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        llvm_type = ir.VectorType(ir.DoubleType(), vector_type.width)
        if vector_type.is_complex:
            llvm_type = ir.ArrayType(llvm_type, 2)
        super().__init__(manager, vector_type, llvm_type)


register_model(_VectorType)(_VectorModel)


def _is_complex(number_type: _Type) -> bool:
    if isinstance(number_type, _VectorType):
        return number_type.is_complex
    return isinstance(number_type, types.Complex)


def _result_type(*operand_types: _Type) -> _Type:
    """Return the type that is as wide as the widest operand, and complex if any operand is."""
    is_complex = any(map(_is_complex, operand_types))
    widths = [operand.width for operand in operand_types if isinstance(operand, _VectorType)]
    if widths:
        return _VectorType(max(widths), is_complex)
    return types.complex128 if is_complex else types.float64


# Between Numba's values and the `Parts` that `lanes` works on.


def _unpack(context: Any, builder: Builder, value: Value, value_type: _Type, to: _Type) -> Parts:
    """Return the parts of a scalar or a vector, each as wide as the type `to`."""
    if _is_complex(value_type):
        values = [builder.extract_value(value, 0), builder.extract_value(value, 1)]
    elif isinstance(value_type, _VectorType):
        values = [value]
    else:
        values = [context.cast(builder, value, value_type, types.float64)]
    if isinstance(to, _VectorType):
        values = [lanes.widen(builder, part, to.width) for part in values]
    return Parts(*values)


def _pack(context: Any, builder: Builder, x: Parts, value_type: _Type) -> Value:
    """Return parts as one value of the given type."""
    if not _is_complex(value_type):
        return x.real
    value = context.get_value_type(value_type)(None)
    value = builder.insert_value(value, x.real, 0)
    return builder.insert_value(value, x.imag, 1)


def _generator(operation: Callable[..., Parts]) -> Callable[..., Value]:
    """Return the `generate` that widens the arguments, and applies a method of `Lanes` to them."""

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        result_type = signature.return_type
        operands = [
            _unpack(context, builder, value, value_type, to=result_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return _pack(context, builder, operation(Lanes(builder), *operands), result_type)

    return generate


def _lanewise(operation: Callable[..., Parts], *operand_types: _Type) -> Any:
    """Return the signature and the `generate` of an intrinsic that works lane by lane."""
    signature = _result_type(*operand_types)(*operand_types)
    return signature, _generator(operation)


def _primitive(definition: Callable[..., Any]) -> Any:
    """Make an intrinsic whose body can read a constant width from the type of that argument."""
    return intrinsic(prefer_literal=True)(definition)


_typed_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic  # for which no literal counts


def _constant_width(width: _Type) -> int:
    if not isinstance(width, types.IntegerLiteral):
        raise errors.TypingError(f"the width of a vector must be a constant, and not any {width}")
    return int(width.literal_value)


# Reading and writing arrays.


def _vector_type_in(array: _Type, width: int) -> _VectorType:
    """Return the type of an array's vectors, and refuse an array that would be misread."""
    is_contiguous = isinstance(array, types.Array) and array.layout == "C"
    if not is_contiguous or array.dtype not in (types.float64, types.complex128):
        raise errors.TypingError(f"vectors need a contiguous float64 or complex128 array: {array}")
    return _VectorType(width, array.dtype == types.complex128)


def _address(
    context: Any, builder: Builder, array_type: _Type, array: Value, index: Value, width: int
) -> Value:
    """Return a pointer to the floats of `width` entries from a flat index; a complex has two."""
    first_entry = context.make_array(array_type)(context, builder, array).data
    float_count = 2 * width if _is_complex(array_type.dtype) else width
    pointer_type = ir.VectorType(ir.DoubleType(), float_count).as_pointer()
    return builder.bitcast(builder.gep(first_entry, [index]), pointer_type)


@_primitive
def load(_: Any, array: _Type, index: _Type, width: _Type) -> Any:
    """Return `width` consecutive values from a flat index of a contiguous array."""
    vector = _vector_type_in(array, _constant_width(width))

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        array_value, index_value, _ = arguments
        address = _address(context, builder, array, array_value, index_value, vector.width)
        floats = builder.load(address, align=_ALIGNMENT)
        if vector.is_complex:
            return _pack(context, builder, lanes.deinterleave(builder, floats), vector)
        return floats

    return vector(array, types.intp, width), generate


@_primitive
def store(_: Any, array: _Type, index: _Type, vector: _Type) -> Any:
    """Write a vector at a flat index of a contiguous array of its type."""
    if _vector_type_in(array, vector.width) != vector or not array.mutable:
        raise errors.TypingError(f"a {vector} cannot be stored in {array}")

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        array_value, index_value, floats = arguments
        if vector.is_complex:
            floats = lanes.interleave(builder, _unpack(context, builder, floats, vector, to=vector))
        address = _address(context, builder, array, array_value, index_value, vector.width)
        builder.store(floats, address, align=_ALIGNMENT)

    return types.void(array, types.intp, vector), generate


def _field_address(
    context: Any,
    builder: Builder,
    array_type: _Type,
    array: Value,
    index: Value,
    field: int,
    width: int,
) -> Value:
    """Return the address that is so many rows of the last axis past a flat index."""
    shape = context.make_array(array_type)(context, builder, array).shape
    row_length = builder.extract_value(shape, array_type.ndim - 1)
    offset = builder.add(index, builder.mul(row_length, row_length.type(field)))
    return _address(context, builder, array_type, array, offset, width)


@_primitive
def load_fields(_: Any, array: _Type, index: _Type, count: _Type, width: _Type) -> Any:
    """Return a tuple of `count` real vectors: that at a flat index, and those in the rows below."""
    vector = _vector_type_in(array, _constant_width(width))
    vectors = types.UniTuple(vector, _constant_width(count))

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        addresses = [
            _field_address(context, builder, array, arguments[0], arguments[1], field, vector.width)
            for field in range(vectors.count)
        ]
        loaded = [builder.load(address, align=_ALIGNMENT) for address in addresses]
        return context.make_tuple(builder, vectors, loaded)

    return vectors(array, types.intp, count, width), generate


@_primitive
def store_fields(_: Any, array: _Type, index: _Type, vectors: _Type) -> Any:
    """Write a tuple of real vectors of one width, as `load_fields` reads it."""
    vector = _vector_type_in(array, vectors[0].width)
    if any(field != vector for field in vectors):
        raise errors.TypingError(f"a {vectors} cannot be stored in {array}")

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        start = arguments[0], arguments[1]
        for field, value in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            address = _field_address(context, builder, array, *start, field, vector.width)
            builder.store(value, address, align=_ALIGNMENT)

    return types.void(array, types.intp, vectors), generate


# Making vectors, and taking them apart.


@_primitive
def repeat(_: Any, value: _Type, width: _Type) -> Any:
    """Return `width` lanes filled with copies of a scalar or of a narrower vector."""
    vector = _VectorType(_constant_width(width), _is_complex(value))
    return vector(value, width), _generator(lambda _lanes, widened, _width: widened)


@_primitive
def like(_: Any, model: _Type, value: _Type) -> Any:
    """Return a real scalar as a number of the same type as `model`."""
    return _lanewise(Lanes.like, model, value)


@_primitive
def pair(_: Any, real: _Type, imag: _Type) -> Any:
    """Return the complex vector with these two parts."""
    vector = _VectorType(real.width, is_complex=True)
    return vector(real, imag), _generator(lambda _lanes, x, y: Parts(x.real, y.real))


@_primitive
def parts(_: Any, vector: _Type) -> Any:
    """Return the real and the imaginary part of a complex vector."""
    two_vectors = types.UniTuple(_VectorType(vector.width, is_complex=False), 2)

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        return arguments[0]  # to LLVM, such a tuple and a complex vector are the same array of two

    return two_vectors(vector), generate


@_primitive
def transpose(_: Any, rows: _Type) -> Any:
    """Return the columns of a tuple of four vectors of four lanes."""
    vector = rows.dtype

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        row_parts = [
            _unpack(context, builder, row, vector, to=vector)
            for row in cgutils.unpack_tuple(builder, arguments[0])
        ]
        imag = [None] * len(row_parts)
        if vector.is_complex:
            imag = lanes.transposed(builder, *(row.imag for row in row_parts))
        real = lanes.transposed(builder, *(row.real for row in row_parts))
        columns = [_pack(context, builder, column, vector) for column in map(Parts, real, imag)]
        return context.make_tuple(builder, rows, columns)

    return rows(rows), generate


@_primitive
def lane_sum(_: Any, vector: _Type) -> Any:
    """Return the sum of the lanes of a real vector, whose width is a power of two."""

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        return lanes.sum_of_lanes(builder, arguments[0])

    return types.float64(vector), generate


# Arithmetic.


@_primitive
def times_i(_: Any, x: _Type) -> Any:
    """Return i·x for a complex x, without a multiplication."""
    return _lanewise(Lanes.times_i, x)


@_primitive
def fma(_: Any, a: _Type, b: _Type, c: _Type) -> Any:
    """Return a·b + c. Real numbers are rounded just once, so every width gives the same bits."""
    return _lanewise(Lanes.fma, a, b, c)


@_typed_intrinsic
def horner(_: Any, coefficients: _Type, x: _Type) -> Any:
    """Return a polynomial, given as a tuple with the highest power first, by Horner's rule.

    Its steps are written out, as LLVM would keep a loop, and then could not overlap two of them.
    """
    number = _result_type(x)

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Value:
        arithmetic = Lanes(builder)
        point = _unpack(context, builder, arguments[1], x, to=number)
        first, *others = (
            _unpack(context, builder, value, coefficients.dtype, to=number)
            for value in cgutils.unpack_tuple(builder, arguments[0])
        )
        total = arithmetic.like(point, first)
        for coefficient in others:
            total = arithmetic.fma(total, point, coefficient)
        return _pack(context, builder, total, number)

    return number(coefficients, x), generate


@_primitive
def sqrt(_: Any, x: _Type) -> Any:
    """Return the principal root. A real x counts as |x|, since rounding may push 0 below 0."""
    return _lanewise(Lanes.sqrt, x)


@_primitive
def choose(_: Any, test: _Type, a: _Type, b: _Type) -> Any:
    """Return a where the real part of `test` is positive, and b elsewhere."""
    return _lanewise(Lanes.choose, test, a, b)


def _operator_type(a, b):  # type: ignore[no-untyped-def]  # Numba reads this signature
    """Return the type of a + b and its like if either is a vector, or None to leave it to Numba."""
    are_numbers = all(isinstance(operand, _VectorType | types.Number) for operand in (a, b))
    has_vector = any(isinstance(operand, _VectorType) for operand in (a, b))
    return _result_type(a, b) if are_numbers and has_vector else None


def _define_operators(operation: Callable[..., Parts], *symbols: Any) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda context: _operator_type)
        lower_builtin(symbol, _VectorType, _VectorType)(_generator(operation))
        lower_builtin(symbol, _VectorType, types.Number)(_generator(operation))
        lower_builtin(symbol, types.Number, _VectorType)(_generator(operation))


_define_operators(Lanes.add, operator.add, operator.iadd)
_define_operators(Lanes.subtract, operator.sub, operator.isub)
_define_operators(Lanes.multiply, operator.mul, operator.imul)
_define_operators(Lanes.divide, operator.truediv, operator.itruediv)
