"""Truncated power series, as float64 arrays of equal length.

Each function picks between `direct` and `blocks`. Called from compiled code, it is always direct.
"""

import numpy as np

from fastntk._runtime.jit import when_compiled
from fastntk._runtime.types import Floats
from fastntk.series import blocks, cutoffs, direct, transform


def _block_length(length: int) -> int:
    return max(1 << ((length - 1) // cutoffs.BLOCKS).bit_length(), transform.SHORTEST)


def _reciprocal(a: Floats) -> Floats:
    return divide(np.eye(1, len(a))[0], a)


@when_compiled(direct.multiply)
def multiply(a: Floats, b: Floats) -> Floats:
    """Return a·b."""
    if len(a) <= cutoffs.DIRECT:
        return direct.multiply(a, b)
    head = 2 * _block_length(len(a))
    start = a[:head]
    return blocks.multiply(a, b, multiply(start, start if b is a else b[:head]))


@when_compiled(direct.divide)
def divide(a: Floats, b: Floats) -> Floats:
    """Return a/b, where b_0 ≠ 0."""
    if len(a) <= cutoffs.DIRECT:
        return direct.divide(a, b)
    length = _block_length(len(a))
    return blocks.solve(a, b, divide(a[: 2 * length], b[: 2 * length]), _reciprocal(b[:length]))


@when_compiled(direct.square_root)
def square_root(a: Floats) -> Floats:
    """Return √a, where a_0 > 0."""
    if len(a) <= cutoffs.DIRECT:
        return direct.square_root(a)
    length = _block_length(len(a))
    head = square_root(a[: 2 * length])
    return blocks.solve(a, None, head, _reciprocal(2 * head[:length]))
