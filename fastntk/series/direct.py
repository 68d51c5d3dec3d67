"""Series arithmetic by the schoolbook sums, in O(n²).

Where the terms of each sum share a sign, as they do for every kernel here, each coefficient keeps
its relative accuracy. The work goes by *tiles* of TILE consecutive coefficients, which stay in
registers, and all of it goes through `add_tile`. Series are `padded` with zeros, so that a tile may
read past their ends.
"""

import math

import numpy as np

from fastntk._runtime.jit import helper, jit, jit_or_helper, plain
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats

TILE = 32  # outputs held in registers: eight independent sums hide the latency of an AVX2 FMA
_SWEEP = 1024  # values of j in one sweep over the outputs, so that both factors stay in L1 cache


@helper
def add_tile(
    out: Floats, at: int, a: Floats, first: int, stop: int, b: Floats, origin: int
) -> None:
    """Add Σ_{first ≤ j < stop} a[j]·b[origin + i − j] to out[at + i], for 0 ≤ i < TILE."""
    total = load(out, at, TILE)
    grouped_stop = first + (stop - first) // 16 * 16
    # Values of j four apart see the same registers of b, shifted by one register. So the four lines
    # below take 11 loads for 32 multiply-adds.
    for group in range(first, grouped_stop, 16):
        for j in range(group, group + 4):
            window = origin - j
            total += load(a, j, 1) * load(b, window, TILE)
            total += load(a, j + 4, 1) * load(b, window - 4, TILE)
            total += load(a, j + 8, 1) * load(b, window - 8, TILE)
            total += load(a, j + 12, 1) * load(b, window - 12, TILE)
    for j in range(grouped_stop, stop):
        total += load(a, j, 1) * load(b, origin - j, TILE)
    store(out, at, total)


@helper
def _zero_tiles(length: int) -> Floats:
    """Return zeros in whole tiles, so that the order of the additions never depends on a length."""
    zeros = np.empty(-(-length // TILE) * TILE)
    for at in range(0, length, TILE):
        store(zeros, at, repeat(0.0, TILE))
    return zeros


@jit_or_helper
def padded(series: Floats) -> Floats:
    """Return a copy with TILE zeros on either side, so that order n is at index TILE + n."""
    copy = _zero_tiles(len(series) + 2 * TILE)
    for n in range(len(series)):
        copy[TILE + n] = series[n]
    return copy


@jit_or_helper
def add_products(
    out: Floats, start: int, a: Floats, first: int, stop: int, padded_b: Floats
) -> None:
    """Add Σ_{first ≤ j < stop} a_j·b_{n−j} to out[n − start], which holds whole tiles."""
    for sweep in range(first, stop, _SWEEP):
        for at in range(0, len(out), TILE):
            end = min(sweep + _SWEEP, stop, start + at + TILE)  # no j beyond the tile's last n
            if end > sweep:
                add_tile(out, at, a, sweep, end, padded_b, TILE + start + at)


@jit
def multiply(a: Floats, b: Floats) -> Floats:
    """Return c with c_n = Σ_{j ≤ n} a_j·b_{n−j}."""
    c = _zero_tiles(len(a))
    add_products(c, plain(0), padded(a)[TILE:], plain(0), len(c), padded(b))
    return c[: len(a)]


@helper
def _write_square_tile(out: Floats, start: int, padded_a: Floats, middle: Floats) -> None:
    """Set the tile of zeros at out[start] to that tile of a².

    With m = start/2, each pair that has a factor below order m comes twice, and the other pairs are
    the square of the tile from m on. `middle` is room for that tile, after a tile of zeros.
    """
    m = start // 2
    a = padded_a[TILE:]
    add_tile(out, start, a, plain(0), m, padded_a, TILE + start)
    store(out, start, load(out, start, TILE) * 2.0)
    store(middle, TILE, load(a, m, TILE))
    add_tile(out, start, a, m, m + TILE, middle, TILE + m)


@jit
def square(a: Floats) -> Floats:
    """Return a², with half the work of `multiply`."""
    c = _zero_tiles(len(a))
    padded_a = padded(a)
    middle = _zero_tiles(plain(2 * TILE))
    for start in range(0, len(a), TILE):
        _write_square_tile(c, start, padded_a, middle)
    return c[: len(a)]


@helper
def _reciprocal_tile(padded_b: Floats) -> Floats:
    """Return a tile of zeros and then the first tile of 1/b, by long division."""
    reciprocal = _zero_tiles(plain(2 * TILE))
    residual = _zero_tiles(plain(2 * TILE))
    residual[0] = 1.0
    for n in range(TILE):
        term = residual[n] / padded_b[TILE]
        reciprocal[TILE + n] = term
        store(residual, n, load(residual, n, TILE) - term * load(padded_b, TILE, TILE))
    return reciprocal


@jit
def divide(a: Floats, b: Floats) -> Floats:
    """Return q = a/b. Each tile of q is 1/b times the residual a − q·b of the earlier tiles."""
    q = _zero_tiles(len(a))
    residual = _zero_tiles(len(a))
    padded_a = padded(a)
    padded_b = padded(b)
    reciprocal = _reciprocal_tile(padded_b)
    for start in range(0, len(a), TILE):
        add_tile(residual, start, q, plain(0), start, padded_b, TILE + start)
        store(residual, start, load(padded_a, TILE + start, TILE) - load(residual, start, TILE))
        add_tile(q, start, residual, start, start + TILE, reciprocal, TILE + start)
    return q[: len(a)]


@jit
def square_root(a: Floats) -> Floats:
    """Return s = √a. Each tile of s is 1/(2s) times the residual a − s² of the earlier tiles.

    The first tile comes from 2·s_0·s_n = a_n − Σ_{0 < j < n} s_j·s_{n−j}.
    """
    padded_a = padded(a)
    residual = _zero_tiles(len(a))
    middle = _zero_tiles(plain(2 * TILE))
    padded_s = _zero_tiles(len(a) + 2 * TILE)
    s = padded_s[TILE:]

    s[0] = math.sqrt(a[0])
    for n in range(1, TILE):
        inner_terms = 0.0
        for j in range(1, n):
            inner_terms += s[j] * s[n - j]
        s[n] = (padded_a[TILE + n] - inner_terms) / (2 * s[0])

    reciprocal = _reciprocal_tile(padded_s)
    for start in range(TILE, len(a), TILE):
        _write_square_tile(residual, start, padded_s, middle)  # while this tile of s is still zero
        difference = load(padded_a, TILE + start, TILE) - load(residual, start, TILE)
        store(residual, start, difference * 0.5)
        add_tile(s, start, residual, start, start + TILE, reciprocal, TILE + start)
    return s[: len(a)]
