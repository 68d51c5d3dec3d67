"""Numbers for users: true `mpmath.mpf` values, whose digits no global precision can take away.

We compute in private contexts, whose numbers are no instances of `mpmath.mpf`, and lose their
digits in a pickle. So a result is rebuilt from its *parts* before it is returned. Those are the
form that mpmath gives a number: its sign, its odd mantissa, its exponent and the mantissa's bits.
"""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from types import MethodType
from typing import Any, TypeAlias

import mpmath
from mpmath import libmp

from fastntk._runtime.types import Big

_Parts: TypeAlias = tuple[int, Any, int, int]


def _reduce(parts: _Parts, protocol: int = 0) -> tuple[object, tuple[int, int]]:
    """Tell `pickle` and `copy` to rebuild a number by calling `exact` on plain integers."""
    is_negative, size, exponent, _ = parts
    return exact, (-int(size) if is_negative else int(size), int(exponent))


def _from_parts(parts: _Parts) -> Big:
    value = object.__new__(mpmath.mpf)
    value._mpf_ = parts
    # From mpmath 1.4 on, the class's own method rounds a copy or a pickle to the global precision.
    value.__reduce_ex__ = MethodType(_reduce, parts)
    return value


def exact(mantissa: int, exponent: int) -> Big:
    """Return mantissa·2^exponent. Users' pickles name this function, so it must stay here."""
    return _from_parts(libmp.from_man_exp(libmp.MPZ(mantissa), exponent))


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Put off the garbage collector, whose rounds would double the time to make many numbers."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def approximations(mantissas: Iterable[Any], exponent: int) -> list[Big]:
    """Return each mantissa·2^exponent quickly, by making a positive mantissa's last bit a 1."""
    one = libmp.MPZ(1)
    values = []
    for mantissa in mantissas if libmp.BACKEND == "gmpy" else map(libmp.MPZ, mantissas):
        if mantissa > 0:
            odd = mantissa | one
            values.append(_from_parts((0, odd, exponent, odd.bit_length())))
        else:
            values.append(exact(mantissa, exponent))
    return values


def rounded(value: Big, bits: int) -> Big:
    """Return a finite number of any mpmath context, rounded to so many bits."""
    parts = (value if hasattr(value, "_mpf_") else mpmath.fadd(value, 0, prec=bits))._mpf_
    if parts in (libmp.finf, libmp.fninf, libmp.fnan):
        raise ArithmeticError(f"mpmath gave {value}; please report the call that led here")
    is_negative, size, exponent, _ = parts
    mantissa = -size if is_negative else size
    return _from_parts(libmp.from_man_exp(mantissa, exponent, bits, libmp.round_nearest))
