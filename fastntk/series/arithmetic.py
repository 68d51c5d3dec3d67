"""The four operations on series, each of which picks between `direct` and `blocks`.

A short series takes the schoolbook sums of `direct`, and so does any call from compiled code. A
long one goes to `blocks`, which needs the first two blocks of the result. Those are a shorter
problem of the same kind, so each operation is a recursion.

A transform spreads the rounding errors of one parity over the other. Where the result's even
coefficients dwarf its odd ones, or the reverse, the smaller ones are therefore computed again from
the *halves* E and O of a = E(z²) + z·O(z²), in sums that hold no larger term. Exact zeros come out
that way too. With w = z², the halves of a·b are

    even: E_a·E_b + w·O_a·O_b        odd: O_a·E_b + E_a·O_b.

See "Series composition" in docs/methods.md.
"""

import numpy as np

from fastntk._runtime.jit import when_compiled
from fastntk._runtime.types import Floats
from fastntk.series import blocks, cutoffs, direct, transform

_EVEN = 0
_ODD = 1
_LOPSIDED = 16  # the ratio of neighbouring coefficients; less than this costs under one digit


def _block_length(length: int) -> int:
    """Return the least power of two that cuts a series into at most `cutoffs.BLOCKS` blocks."""
    return max(1 << ((length - 1) // cutoffs.BLOCKS).bit_length(), transform.SHORTEST)


def _product(a: Floats, b: Floats) -> Floats:
    """Return a·b. A square, which is half the work, shows by `b is a`."""
    if len(a) <= cutoffs.DIRECT:
        return direct.square(a) if b is a else direct.multiply(a, b)
    stop = 2 * _block_length(len(a))
    a_start = a[:stop]
    b_start = a_start if b is a else b[:stop]
    return blocks.multiply(a, b, _product(a_start, b_start))


def _reciprocal(a: Floats) -> Floats:
    one = np.zeros(len(a))
    one[0] = 1.0
    return _quotient(one, a)


def _quotient(a: Floats, b: Floats) -> Floats:
    if len(a) <= cutoffs.DIRECT:
        return direct.divide(a, b)
    length = _block_length(len(a))
    start = _quotient(a[: 2 * length], b[: 2 * length])
    return blocks.solve(a, b, start, _reciprocal(b[:length]))


def _root(a: Floats) -> Floats:
    if len(a) <= cutoffs.DIRECT:
        return direct.square_root(a)
    length = _block_length(len(a))
    start = _root(a[: 2 * length])
    return blocks.solve(a, None, start, _reciprocal(2 * start[:length]))


def _dwarfed_parity(result: Floats) -> int | None:
    """Return the parity that is far the smaller in a result that took transforms, if one is."""
    if len(result) <= cutoffs.DIRECT:
        return None
    earliest_transformed = cutoffs.DIRECT // 8  # two blocks of sixteen
    for n in (earliest_transformed, len(result) - 2):
        here = abs(result.item(n))
        following = abs(result.item(n + 1))
        if following > _LOPSIDED * here:
            return n % 2
        if here > _LOPSIDED * following:
            return (n + 1) % 2
    return None


def _half(a: Floats, parity: int, length: int) -> Floats:
    """Return E or O, cut or padded with zeros to a length."""
    terms = a[parity::2][:length]
    half = np.zeros(length)
    half[: len(terms)] = terms
    return half


def _times_odd_half(a: Floats, b: Floats, parity: int, length: int) -> Floats:
    """Return the term with O_b in one half of a·b: w·O_a·O_b or E_a·O_b."""
    terms = _product(_half(a, 1 - parity, length), _half(b, _ODD, length))
    return terms if parity == _ODD else np.append(0.0, terms[:-1])


@when_compiled(direct.multiply)
def multiply(a: Floats, b: Floats) -> Floats:
    """Return a·b."""
    product = _product(a, b)
    parity = _dwarfed_parity(product)
    if parity is not None:
        length = len(product[parity::2])
        times_even_half = _product(_half(a, parity, length), _half(b, _EVEN, length))
        product[parity::2] = times_even_half + _times_odd_half(a, b, parity, length)
    return product


@when_compiled(direct.square)
def square(a: Floats) -> Floats:
    """Return a²."""
    return multiply(a, a)


@when_compiled(direct.divide)
def divide(a: Floats, b: Floats) -> Floats:
    """Return a/b, where b_0 ≠ 0."""
    quotient = _quotient(a, b)
    parity = _dwarfed_parity(quotient)
    if parity is not None:  # solve that half of quotient·b = a, in which the other half is known
        length = len(quotient[parity::2])
        residual = a[parity::2] - _times_odd_half(quotient, b, parity, length)
        quotient[parity::2] = _quotient(residual, _half(b, _EVEN, length))
    return quotient


@when_compiled(direct.square_root)
def square_root(a: Floats) -> Floats:
    """Return √a, where a_0 > 0."""
    root = _root(a)
    if _dwarfed_parity(root) == _ODD:  # O_a = 2·E_root·O_root
        length = len(root) // 2
        root[1::2] = _quotient(_half(a, _ODD, length), 2 * _half(root, _EVEN, length))
    return root
