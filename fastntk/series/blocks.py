"""Series arithmetic on a few long blocks, by Fourier transforms, in O(n log n).

One transform of a whole series would spread the rounding errors of its large first terms over its
small last ones. Cut into blocks of length L, with A_j the transform of block j of a, block k of a·b
is the real part of the inverse transform of

    Σ_{j ≤ k} (A_j − i·A_{j−1})·B_{k−j}.

From k = 2 on, every term has a factor other than block 0, and such a block of a series that follows
a power law is nearly flat. The rounding errors are then a few eps of the coefficients that they
land on. Blocks 0 and 1, the head, are the caller's: a shorter problem of the same kind.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import fma, pair, repeat, store, times_i
from fastntk._runtime.types import Floats
from fastntk.series import cutoffs
from fastntk.series.transform import forward, inverse, read, twiddles, write

_STAGGER = 72  # floats between transforms, so that equal frequencies fall in different cache sets
_LINE = 8  # floats in a cache line
_STRIP = 128  # floats of each transform that `_convolve_all` keeps in the L1 cache together

_kept: ContextVar[dict[str, Floats]] = ContextVar("kept")


def _share_out(
    work: Callable[[int, int], object], start: int, stop: int, size: int, length: int
) -> None:
    """Call `work` on the whole range at once, or for long blocks on runs of `size`, in threads."""
    if length < cutoffs.THREADED_BLOCK:
        work(start, stop)
    else:
        threads.for_each(lambda span: work(span.start, span.stop), threads.spans(start, stop, size))


@contextlib.contextmanager
def keeping_memory() -> Iterator[None]:
    """Let the operations inside share working memory; new pages cost as much as a transform."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _room(use: str, count: int, length: int) -> Floats:
    """Return room for transforms, on a cache line, until the next call for the same use."""
    size, kept = count * (2 * length + _STAGGER), _kept.get({})
    if len(kept.get(use, ())) < size:
        room = np.empty(size + _LINE)
        misalignment = room.ctypes.data // room.itemsize % _LINE
        kept[use] = room[_LINE - misalignment :]
    return kept[use][:size].reshape(count, -1)


@jit
def _forward_all(series: Floats, values: Floats, roots: Floats, first: int, stop: int) -> None:
    length = (values.shape[1] - _STAGGER) // 2
    for k in range(first, stop):
        block = series[k * length : (k + 1) * length]
        if len(block) < length:
            filled = np.zeros(length)
            for n in range(len(block)):
                filled[n] = block[n]
            block = filled
        forward(block, values[k], roots)


@jit
def _inverse_all(values: Floats, blocks: Floats, roots: Floats, first: int, stop: int) -> None:
    for k in range(first, stop):
        inverse(values[k], blocks[k], roots)


def _transform(use: str, series: Floats, length: int, count: int) -> Floats:
    """Return room for `count` transforms, the first ones being those of the series' blocks."""
    values = _room(use, count, length)
    work = functools.partial(_forward_all, series, values, twiddles(length))
    _share_out(work, 0, -(-len(series) // length), 1, length)
    return values


@jit
def _convolve(a: Floats, b: Floats, k: int, out: Floats, start: int, stop: int) -> None:
    """Set out = Σ_{j ≤ k} (A_j − i·A_{j−1})·B_{k−j} on the floats start … stop."""
    row = a.shape[1]
    for at in range(start, stop, 8):
        total = previous = pair(repeat(0.0, 4), repeat(0.0, 4))
        for j in range(k + 1):
            current = read(a, j * row + at)
            total = fma(current - times_i(previous), read(b, (k - j) * row + at), total)
            previous = current
        write(out, at, total)


@jit
def _convolve_all(a: Floats, b: Floats, start: int, stop: int) -> None:
    """Replace each B_k, from k = 2 on, by the transform that gives block k of the product."""
    for strip in range(start, stop, _STRIP):
        for k in range(len(b) - 1, 1, -1):
            _convolve(a, b, k, b[k], strip, min(strip + _STRIP, stop))


def multiply(a: Floats, b: Floats, head: Floats) -> Floats:
    """Return a·b, given its first two blocks."""
    length = len(head) // 2
    count = -(-len(a) // length)
    left = _transform("left", a, length, count)
    right = left if b is a else _transform("right", b, length, count)
    _share_out(
        functools.partial(_convolve_all, left, right), 0, 2 * length, cutoffs.THREADED_BLOCK, length
    )
    product = np.empty((count, length))
    product[:2] = head.reshape(2, length)
    _share_out(
        functools.partial(_inverse_all, right, product, twiddles(length)), 2, count, 1, length
    )
    return product.ravel()[: len(a)]


@jit
def _newton_step(
    target: Floats, known: Floats, slope: Floats, block: Floats, values: Floats, roots: Floats
) -> None:
    """Set block = (target − known)·slope mod z^L, and `values` to its transform.

    `known` and `slope` are transforms, and `known` is used up.
    """
    inverse(known, block, roots)
    for n in range(len(target)):
        block[n] = target[n] - block[n]
    for n in range(len(target), len(block)):
        block[n] = 0.0
    forward(block, known, roots)
    for at in range(0, 2 * len(block), 8):
        write(known, at, read(known, at) * read(slope, at))
    inverse(known, block, roots)
    forward(block, values, roots)


@jit
def _gather(other: Floats, unknown: Floats, k: int, known: Floats, start: int, stop: int) -> None:
    """Set `known` to what the blocks of x before the k-th give to that block of the equation."""
    for at in range(start, stop, 8):
        store(unknown[k], at, repeat(0.0, 8))
    _convolve(other, unknown, k, known, start, stop)


def solve(a: Floats, factor: Floats | None, head: Floats, slope: Floats) -> Floats:
    """Return x with factor·x = a, or with x² = a if there is no factor, given its first two blocks.

    Each block is one step of Newton's iteration, which needs only the first block of the reciprocal
    of the equation's derivative: `slope` is that block of 1/factor, or of 1/(2x).
    """
    length = len(slope)
    x, roots = np.empty((-(-len(a) // length), length)), twiddles(length)
    x[:2] = head.reshape(2, length)
    unknown = _transform("right", head, length, len(x))
    other = unknown if factor is None else _transform("left", factor, length, len(x))
    slope_values, known = _transform("step", slope, length, 2)
    size = max(length // 2, cutoffs.THREADED_BLOCK)
    for k in range(2, len(x)):
        _share_out(
            functools.partial(_gather, other, unknown, k, known), 0, 2 * length, size, length
        )
        _newton_step(a[k * length : (k + 1) * length], known, slope_values, x[k], unknown[k], roots)
    return x.ravel()[: len(a)]
