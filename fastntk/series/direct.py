"""Series arithmetic by the schoolbook sums, in O(n²).

Where the terms of each sum share a sign, as they do for every kernel here, each coefficient keeps
its relative accuracy. All the work goes through `add_tile`.
"""

import math

import numpy as np

from fastntk._runtime.jit import helper, jit, jit_or_helper, plain
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats

TILE = 32  # outputs held in registers: eight independent sums hide the latency of an AVX2 FMA
_PAGE = 1024  # taps per sweep over the outputs, so that both factors stay in the L1 cache


@helper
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


@helper
def _tiles(length: int) -> Floats:
    """Return zeros in whole tiles, so that the order of the additions never depends on a length."""
    zeros = np.empty(-(-length // TILE) * TILE)
    for at in range(0, length, TILE):
        store(zeros, at, repeat(0.0, TILE))
    return zeros


@jit_or_helper
def padded(series: Floats) -> Floats:
    """Return a copy with TILE zeros on either side, so that no tile reads out of bounds."""
    copy = _tiles(len(series) + 2 * TILE)
    for n in range(len(series)):
        copy[TILE + n] = series[n]
    return copy


@jit_or_helper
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
    c = _tiles(len(a))
    add_products(c, plain(0), padded(a)[TILE:], plain(0), len(c), padded(b))
    return c[: len(a)]


@helper
def _square_tile(out: Floats, start: int, frame: Floats, middle: Floats) -> None:
    """Set a tile of zeros in `out` to that of a², where `frame` is `padded(a)`.

    With m = start/2, each pair that has a factor below m comes twice, and the other pairs are the
    square of the tile from m on. `middle` is two tiles of room, the first of them zeros.
    """
    m, a = start // 2, frame[TILE:]
    add_tile(out, start, a, plain(0), m, frame, TILE + start)
    store(out, start, load(out, start, TILE) * 2.0)
    store(middle, TILE, load(a, m, TILE))
    add_tile(out, start, a, m, m + TILE, middle, TILE + m)


@jit
def square(a: Floats) -> Floats:
    """Return a², with half the work of `multiply`."""
    c, frame, middle = _tiles(len(a)), padded(a), _tiles(plain(2 * TILE))
    for start in range(0, len(a), TILE):
        _square_tile(c, start, frame, middle)
    return c[: len(a)]


@helper
def _reciprocal_tile(frame: Floats) -> Floats:
    """Return a tile of zeros and then the first tile of 1/b, where `frame` is `padded(b)`."""
    reciprocal, known = _tiles(plain(2 * TILE)), _tiles(plain(2 * TILE))
    known[0] = 1.0
    for n in range(TILE):
        reciprocal[TILE + n] = term = known[n] / frame[TILE]
        store(known, n, load(known, n, TILE) - term * load(frame, TILE, TILE))
    return reciprocal


@jit
def divide(a: Floats, b: Floats) -> Floats:
    """Return q = a/b. Each tile of q is 1/b times what the earlier tiles leave of a."""
    q, rest, target, frame = _tiles(len(a)), _tiles(len(a)), padded(a), padded(b)
    reciprocal = _reciprocal_tile(frame)
    for start in range(0, len(a), TILE):
        add_tile(rest, start, q, plain(0), start, frame, TILE + start)
        store(rest, start, load(target, TILE + start, TILE) - load(rest, start, TILE))
        add_tile(q, start, rest, start, start + TILE, reciprocal, TILE + start)
    return q[: len(a)]


@jit
def square_root(a: Floats) -> Floats:
    """Return s = √a. Each tile of s is 1/(2s) times what the earlier tiles leave of a."""
    target, rest, middle = padded(a), _tiles(len(a)), _tiles(plain(2 * TILE))
    frame = _tiles(len(a) + 2 * TILE)
    s = frame[TILE:]
    s[0] = math.sqrt(a[0])
    for n in range(1, TILE):  # 2 s_0 s_n = a_n − Σ_{0 < j < n} s_j s_{n−j}
        known = 0.0
        for j in range(1, n):
            known += s[j] * s[n - j]
        s[n] = (target[TILE + n] - known) / (2 * s[0])
    reciprocal = _reciprocal_tile(frame)
    for start in range(TILE, len(a), TILE):
        _square_tile(rest, start, frame, middle)  # while this tile of s is still zero
        store(rest, start, (load(target, TILE + start, TILE) - load(rest, start, TILE)) * 0.5)
        add_tile(s, start, rest, start, start + TILE, reciprocal, TILE + start)
    return s[: len(a)]
