"""Series arithmetic on a few long blocks, by Fourier transforms, in O(n log n).

One transform of a whole series would spread the rounding errors of its large first terms over its
small last ones. So a series is cut into blocks of length L. With A_j the transform of block j of a,
block k of a·b is the real part of the inverse transform of

    C_k = Σ_{j ≤ k} (A_j − i·A_{j−1})·B_{k−j},

since `transform` gives the upper half of a product of blocks as the imaginary part.

From k = 2 on, every term has a factor other than block 0, and such a block of a series that follows
a power law is nearly flat. The rounding errors are then a few eps of the coefficients that they
land on. Blocks 0 and 1 are the caller's: they are a shorter problem of the same kind.

Quotients and roots reuse the blocks' transforms as in Harvey, Faster algorithms for the square root
and reciprocal of power series, 2011. An array of *transforms* has a row for each block.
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
from fastntk.series.transform import GROUP, forward, inverse, read, twiddles, write

_STAGGER = 72  # floats between transforms, so that equal frequencies fall in different cache sets
_CACHE_LINE = 8  # floats
_STRIP = 128  # floats of each transform that `_convolve_in_place` keeps in the L1 cache together

_buffers: ContextVar[dict[str, Floats]] = ContextVar("buffers")


@contextlib.contextmanager
def keeping_memory() -> Iterator[None]:
    """Let the operations inside share working memory; new pages cost as much as a transform."""
    token = _buffers.set({})
    try:
        yield
    finally:
        _buffers.reset(token)


def _room(buffer: str, count: int, length: int) -> Floats:
    """Return room for `count` transforms, on a cache line, until that buffer is asked for again."""
    size = count * (2 * length + _STAGGER)
    buffers = _buffers.get({})
    if len(buffers.get(buffer, ())) < size:
        room = np.empty(size + _CACHE_LINE)
        misalignment = room.ctypes.data // room.itemsize % _CACHE_LINE
        buffers[buffer] = room[_CACHE_LINE - misalignment :]
    return buffers[buffer][:size].reshape(count, -1)


def _share_out(
    work: Callable[[int, int], object], start: int, stop: int, length: int, chunk: int = 1
) -> None:
    """Call work(start, stop). If blocks of this length are worth threads, do so chunk by chunk."""
    if length < cutoffs.THREADED_BLOCK:
        work(start, stop)
    else:
        chunks = threads.spans(start, stop, chunk)
        threads.for_each(lambda span: work(span.start, span.stop), chunks)


def _count_blocks(series: Floats, length: int) -> int:
    return -(-len(series) // length)


@jit
def _forward_blocks(
    series: Floats, transforms: Floats, roots: Floats, start: int, stop: int
) -> None:
    """Write the transforms of the blocks from `start` to `stop`. The last one may be short."""
    length = (transforms.shape[1] - _STAGGER) // 2
    for k in range(start, stop):
        block = series[k * length : (k + 1) * length]
        if len(block) < length:
            padded = np.zeros(length)
            for n in range(len(block)):
                padded[n] = block[n]
            block = padded
        forward(block, transforms[k], roots)


@jit
def _inverse_blocks(
    transforms: Floats, blocks: Floats, roots: Floats, start: int, stop: int
) -> None:
    for k in range(start, stop):
        inverse(transforms[k], blocks[k], roots)


def _transformed(series: Floats, length: int, count: int, buffer: str) -> Floats:
    """Return room for `count` transforms, the first ones being those of the series' blocks."""
    transforms = _room(buffer, count, length)
    work = functools.partial(_forward_blocks, series, transforms, twiddles(length))
    _share_out(work, 0, _count_blocks(series, length), length)
    return transforms


@jit
def _convolve(a: Floats, b: Floats, k: int, out: Floats, start: int, stop: int) -> None:
    """Write C_k = Σ_{j ≤ k} (A_j − i·A_{j−1})·B_{k−j} to the floats out[start:stop]."""
    row = a.shape[1]
    for at in range(start, stop, GROUP):
        total = previous = pair(repeat(0.0, 4), repeat(0.0, 4))
        for j in range(k + 1):
            current = read(a, j * row + at)
            total = fma(current - times_i(previous), read(b, (k - j) * row + at), total)
            previous = current
        write(out, at, total)


@jit
def _convolve_in_place(a: Floats, b: Floats, start: int, stop: int) -> None:
    """Replace each B_k by C_k, from k = 2 on. Going backward overwrites no B that is needed."""
    for strip in range(start, stop, _STRIP):
        for k in range(len(b) - 1, 1, -1):
            _convolve(a, b, k, b[k], strip, min(strip + _STRIP, stop))


def multiply(a: Floats, b: Floats, first_blocks: Floats) -> Floats:
    """Return a·b, given its first two blocks."""
    length = len(first_blocks) // 2
    count = _count_blocks(a, length)
    left = _transformed(a, length, count, "left")
    right = left if b is a else _transformed(b, length, count, "right")

    convolve = functools.partial(_convolve_in_place, left, right)
    _share_out(convolve, 0, 2 * length, length, chunk=cutoffs.THREADED_BLOCK)

    product = np.empty((count, length))
    product[:2] = first_blocks.reshape(2, length)
    invert = functools.partial(_inverse_blocks, right, product, twiddles(length))
    _share_out(invert, 2, count, length)
    return product.ravel()[: len(a)]


@jit
def _convolve_earlier(f: Floats, x: Floats, k: int, out: Floats, start: int, stop: int) -> None:
    """Write C_k of f·x with X_k = 0, which is what the earlier blocks of x give to block k."""
    for at in range(start, stop, GROUP):
        store(x[k], at, repeat(0.0, GROUP))
    _convolve(f, x, k, out, start, stop)


@jit
def _newton_step(
    target: Floats, earlier: Floats, reciprocal: Floats, block: Floats, out: Floats, roots: Floats
) -> None:
    """Set block = (target − earlier)·reciprocal mod z^L, and write its transform to `out`.

    `earlier` and `reciprocal` are given as transforms, and `earlier` is used up.
    """
    inverse(earlier, block, roots)
    for n in range(len(target)):
        block[n] = target[n] - block[n]
    for n in range(len(target), len(block)):  # past the end of the series
        block[n] = 0.0

    residual = earlier  # its room is free
    forward(block, residual, roots)
    for at in range(0, 2 * len(block), GROUP):
        write(residual, at, read(residual, at) * read(reciprocal, at))
    inverse(residual, block, roots)
    forward(block, out, roots)


def solve(a: Floats, f: Floats | None, first_blocks: Floats, reciprocal: Floats) -> Floats:
    """Return x with f·x = a, or with x² = a if f is None, given its first two blocks.

    Each further block is one step of Newton's iteration. That needs only the first block of the
    `reciprocal` of the equation's derivative, which is 1/f or 1/(2x).
    """
    length = len(reciprocal)
    count = _count_blocks(a, length)
    roots = twiddles(length)
    x = np.empty((count, length))
    x[:2] = first_blocks.reshape(2, length)
    x_transforms = _transformed(first_blocks, length, count, "right")
    f_transforms = x_transforms if f is None else _transformed(f, length, count, "left")
    reciprocal_transform, earlier = _transformed(reciprocal, length, 2, "step")

    chunk = max(length // 2, cutoffs.THREADED_BLOCK)
    for k in range(2, count):
        convolve = functools.partial(_convolve_earlier, f_transforms, x_transforms, k, earlier)
        _share_out(convolve, 0, 2 * length, length, chunk)
        target = a[k * length : (k + 1) * length]
        _newton_step(target, earlier, reciprocal_transform, x[k], x_transforms[k], roots)
    return x.ravel()[: len(a)]
