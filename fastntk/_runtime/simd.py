"""Short vectors of float64 for compiled code, where LLVM's own vectoriser leaves speed unused.

A vector of any constant width is legal on every processor: LLVM splits it over the registers that
exist. `+`, `-` and `*` work lane by lane, a scalar stands for a vector of copies, and a product may
fuse with a sum. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from fastntk._runtime.jit import named

Vector: TypeAlias = Any  # exists in compiled code only

_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float64x{width}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


register_model(_VectorType)(_VectorModel)


def _primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _widen(builder: Any, value: Any, width: int) -> Any:
    """Repeat a scalar, or a narrower vector, until it fills `width` lanes."""
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INDEX(0))
    return _shuffle(builder, value, value, [lane % value.type.count for lane in range(width)])


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = context.get_value_type(kind).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@_primitive
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` consecutive values from a flat index of a contiguous array."""
    kind = _VectorType(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, kind), align=8)

    return kind(array, types.intp, width), generate


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector)
        builder.store(arguments[2], address, align=8)

    return types.void(array, types.intp, vector), generate


@_primitive
def repeat(_: Any, value: Any, width: Any) -> Any:
    """Return `width` lanes filled with copies of a scalar or of a narrower vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(builder, arguments[0], width.literal_value)

    return _VectorType(width.literal_value)(value, width), generate


@_primitive
def transpose(_: Any, rows: Any) -> Any:
    """Return the columns of a tuple of four vectors of four lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = cgutils.unpack_tuple(builder, arguments[0])
        columns = [
            _shuffle(builder, _shuffle(builder, a, b, mix), _shuffle(builder, c, d, mix), half)
            for half in ([0, 1, 4, 5], [2, 3, 6, 7])
            for mix in ([0, 4, 2, 6], [1, 5, 3, 7])
        ]
        return context.make_tuple(builder, rows, columns)

    return rows(rows), generate


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Type an operation whose result is as wide as its widest operand."""
    kind = max(operands, key=lambda operand: getattr(operand, "width", 0))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(kind, _VectorType):
            arguments = [_widen(builder, argument, kind.width) for argument in arguments]
        return emit(builder, *arguments)

    return kind(*operands), generate


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *arguments: Any) -> Any:
        kind = arguments[0].type
        suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
        signature = ir.FunctionType(kind, [kind] * len(arguments))
        function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}")
        return builder.call(function, arguments)

    return emit


@_primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c with one rounding, so that scalars and vectors give the same bits."""
    return _lanewise(_call("llvm.fma"), a, b, c)


@_primitive
def sqrt(_: Any, x: Any) -> Any:
    return _lanewise(_call("llvm.sqrt"), x)


@_primitive
def copysign(_: Any, size: Any, sign: Any) -> Any:
    return _lanewise(_call("llvm.copysign"), size, sign)


def _define_operator(symbols: tuple[Any, Any], instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    apply = _primitive(lambda _, a, b: _lanewise(emit, a, b))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the signature of the lambda
        if isinstance(a, _VectorType) or isinstance(b, _VectorType):
            return named(instruction, lambda a, b: apply(a, b))
        return None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
