"""The four operations, each of which picks between `direct` and `blocks`.

Called from compiled code, they are always direct.

A transform spreads the rounding errors of one parity over the other. Where the result's even
coefficients dwarf its odd ones, or the reverse, the smaller ones are therefore computed again from
the halves a = E(z²) + z·O(z²), in sums that hold no larger term. Exact zeros come out that way too.
"""

import numpy as np

from fastntk._runtime.jit import when_compiled
from fastntk._runtime.types import Floats
from fastntk.series import blocks, cutoffs, direct, transform

_EVEN, _ODD = 0, 1
_LOPSIDED = 16  # between neighbouring coefficients; less than this costs under one digit


def _block_length(length: int) -> int:
    return max(1 << ((length - 1) // cutoffs.BLOCKS).bit_length(), transform.SHORTEST)


def _product(a: Floats, b: Floats) -> Floats:
    if len(a) <= cutoffs.DIRECT:
        return direct.square(a) if b is a else direct.multiply(a, b)
    head = 2 * _block_length(len(a))
    start = a[:head]
    return blocks.multiply(a, b, _product(start, start if b is a else b[:head]))


def _reciprocal(a: Floats) -> Floats:
    one = np.zeros(len(a))
    one[0] = 1.0
    return _quotient(one, a)


def _quotient(a: Floats, b: Floats) -> Floats:
    if len(a) <= cutoffs.DIRECT:
        return direct.divide(a, b)
    length = _block_length(len(a))
    return blocks.solve(a, b, _quotient(a[: 2 * length], b[: 2 * length]), _reciprocal(b[:length]))


def _root(a: Floats) -> Floats:
    if len(a) <= cutoffs.DIRECT:
        return direct.square_root(a)
    length = _block_length(len(a))
    head = _root(a[: 2 * length])
    return blocks.solve(a, None, head, _reciprocal(2 * head[:length]))


def _dwarfed(x: Floats) -> int | None:
    """Return the parity that is far the smaller at the start or at the end of the transforms."""
    if len(x) > cutoffs.DIRECT:
        for n in (cutoffs.DIRECT // 8, len(x) - 2):
            here, following = abs(x.item(n)), abs(x.item(n + 1))
            if max(here, following) > _LOPSIDED * min(here, following):
                return n % 2 if here < following else (n + 1) % 2
    return None


def _half(a: Floats, parity: int, length: int) -> Floats:
    half, terms = np.zeros(length), a[parity::2][:length]
    half[: len(terms)] = terms
    return half


def _times_odd(a: Floats, b: Floats, parity: int, length: int) -> Floats:
    """Return one parity of the product of a with the odd terms of b."""
    terms = _product(_half(a, 1 - parity, length), _half(b, _ODD, length))
    return terms if parity == _ODD else np.append(0.0, terms[:-1])


@when_compiled(direct.multiply)
def multiply(a: Floats, b: Floats) -> Floats:
    """Return a·b."""
    c = _product(a, b)
    if (parity := _dwarfed(c)) is not None:
        length = len(c[parity::2])
        times_even = _product(_half(a, parity, length), _half(b, _EVEN, length))
        c[parity::2] = times_even + _times_odd(a, b, parity, length)
    return c


@when_compiled(direct.square)
def square(a: Floats) -> Floats:
    """Return a²."""
    return multiply(a, a)


@when_compiled(direct.divide)
def divide(a: Floats, b: Floats) -> Floats:
    """Return a/b, where b_0 ≠ 0."""
    q = _quotient(a, b)
    if (parity := _dwarfed(q)) is not None:
        length = len(q[parity::2])
        rest = a[parity::2] - _times_odd(q, b, parity, length)
        q[parity::2] = _quotient(rest, _half(b, _EVEN, length))
    return q


@when_compiled(direct.square_root)
def square_root(a: Floats) -> Floats:
    """Return √a, where a_0 > 0."""
    s = _root(a)
    if _dwarfed(s) == _ODD:
        length = len(s) // 2
        s[1::2] = _quotient(_half(a, _ODD, length), 2 * _half(s, _EVEN, length))
    return s
