"""Series arithmetic by the schoolbook sums, in O(n²).

Where the terms of each sum share a sign, as they do for every kernel here, each coefficient keeps
its relative accuracy. All the work goes through `add_tile`.
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit, jit_sums, plain, unsigned
from fastntk._runtime.simd import load, store
from fastntk._runtime.types import Floats

TILE = 32  # outputs held in registers: eight independent sums hide the latency of an AVX2 FMA
_PAGE = 1024  # taps per sweep over the outputs, so that both factors stay in the L1 cache


@inline
def add_tile(
    out: Floats, at: int, a: Floats, first: int, last: int, b: Floats, origin: int
) -> None:
    """Add Σ_{first ≤ j < last} a[j]·b[origin + i − j] to out[at + i], for 0 ≤ i < TILE."""
    total = load(out, at, TILE)
    whole = first + (last - first) // 16 * 16
    # Taps four apart see the same registers of b, shifted by one: 11 loads feed 32 multiply-adds.
    for group in range(first, whole, 16):
        for j in range(group, group + 4):
            window = origin - j
            total += load(a, j, 1) * load(b, window, TILE)
            total += load(a, j + 4, 1) * load(b, window - 4, TILE)
            total += load(a, j + 8, 1) * load(b, window - 8, TILE)
            total += load(a, j + 12, 1) * load(b, window - 12, TILE)
    for j in range(whole, last):
        total += load(a, j, 1) * load(b, origin - j, TILE)
    store(out, at, total)


@jit
def padded(series: Floats) -> Floats:
    """Return a copy with TILE zeros on either side, so that no tile reads out of bounds."""
    copy = np.zeros(len(series) + 2 * TILE)
    for n in range(len(series)):
        copy[TILE + n] = series[n]
    return copy


@jit
def add_products(out: Floats, start: int, a: Floats, first: int, last: int, b: Floats) -> None:
    """Add the taps first ≤ j < last of (a·b)_n to out[n − start]; b is `padded`.

    `out` holds a whole number of tiles.
    """
    for page in range(first, last, _PAGE):
        for at in range(0, len(out), TILE):
            stop = min(page + _PAGE, last, start + at + TILE)
            if stop > page:
                add_tile(out, at, a, page, stop, b, TILE + start + at)


@jit
def multiply(a: Floats, b: Floats) -> Floats:
    """Return c with c_n = Σ_{j ≤ n} a_j b_{n−j}."""
    # Whole tiles of taps, so that the order of the additions does not depend on the length.
    c = np.zeros(-(-len(a) // TILE) * TILE)
    add_products(c, plain(0), padded(a)[TILE:], plain(0), len(c), padded(b))
    return c[: len(a)]


@jit_sums
def cauchy_term(a: Floats, b: Floats, first: int, n: int) -> float:
    """Return Σ_{first ≤ j < n} a[j]·b[n − j], the part of a sum that no tile could take."""
    total = 0.0
    for j in range(first, n):
        total += a[unsigned(j)] * b[unsigned(n - j)]
    return total


@jit
def divide(a: Floats, b: Floats) -> Floats:
    """Return q = a/b, from b_0 q_n = a_n − Σ_{j < n} q_j b_{n−j}."""
    length = len(a)
    q, known, divisor = np.zeros(length), np.zeros(length + TILE), padded(b)
    for start in range(0, length, TILE):
        add_products(known[start : start + TILE], start, q, plain(0), start, divisor)
        for n in range(start, min(start + TILE, length)):
            q[n] = (a[n] - (known[n] + cauchy_term(q, b, start, n))) / b[0]
    return q


@jit
def square_root(a: Floats) -> Floats:
    """Return s = √a, from 2 s_0 s_n = a_n − Σ_{0 < j < n} s_j s_{n−j}."""
    length = len(a)
    frame, known = np.zeros(length + 2 * TILE), np.zeros(length + TILE)
    s = frame[TILE : TILE + length]
    s[0] = math.sqrt(a[0])
    for n in range(1, min(TILE, length)):
        s[n] = (a[n] - cauchy_term(s, s, plain(1), n)) / (2 * s[0])
    for start in range(TILE, length, TILE):
        # The tile's own coefficients are still zero, so this takes the pairs of earlier ones.
        add_products(known[start : start + TILE], start, s, plain(0), start, frame)
        for n in range(start, min(start + TILE, length)):
            s[n] = (a[n] - (known[n] + 2 * cauchy_term(s, s, start, n))) / (2 * s[0])
    return s
