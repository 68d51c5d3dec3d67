"""The Fourier transform of a block of L real coefficients: its values at the roots of z^L = i.

Modulo z^L − i, the product of two real blocks has its lower half as real part and its upper half as
imaginary part, so there is no zero padding and no separate real transform. Each pass splits every
modulus z^m − ρ⁴ into the four z^(m/4) − ρ·i^k. The values come out in an order that only `inverse`
needs to know, stored as four real parts, then their four imaginary parts.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from fastntk._runtime.jit import inline, jit, plain, unsigned
from fastntk._runtime.simd import Vector, load, repeat, store, transpose
from fastntk._runtime.types import Floats

SHORTEST = 16  # the last pass works on four groups of four values
_EIGHTH_TURN = math.sqrt(0.5)  # both parts of √i

Four: TypeAlias = tuple[Vector, Vector]  # real and imaginary parts of four numbers


@functools.lru_cache(maxsize=16)
def twiddles(length: int) -> Floats:
    """Return rows Re ρ, Im ρ, Re ρ², … Im ρ³, with a column for each modulus of each pass."""
    turns = np.array([1 / 4] if length.bit_length() % 2 else [1 / 8, 5 / 8])  # arguments of ρ⁴
    passes = []
    while len(turns) < length:
        passes.append(turns / 4)
        turns = np.add.outer(turns / 4, np.arange(4) / 4).ravel()
    angles = 2 * np.pi * np.concatenate(passes)
    return np.array([part(power * angles) for power in (1, 2, 3) for part in (np.cos, np.sin)])


@inline
def read(values: Floats, at: int) -> Four:
    return load(values, at, 4), load(values, at + 4, 4)


@inline
def write(values: Floats, at: int, x: Four) -> None:
    store(values, at, x[0])
    store(values, at + 4, x[1])


@inline
def times(x: Four, y: Four) -> Four:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


@inline
def _times_conjugate(x: Four, y: Four) -> Four:
    return x[0] * y[0] + x[1] * y[1], x[1] * y[0] - x[0] * y[1]


@inline
def _butterfly(a: Four, b: Four, c: Four, d: Four) -> tuple[Four, ...]:
    """Return a + b·w + c·w² + d·w³ for w = 1, i, −1, −i."""
    p, q = (a[0] + c[0], a[1] + c[1]), (a[0] - c[0], a[1] - c[1])
    r, s = (b[0] + d[0], b[1] + d[1]), (b[0] - d[0], b[1] - d[1])
    return (
        (p[0] + r[0], p[1] + r[1]),
        (q[0] - s[1], q[1] + s[0]),
        (p[0] - r[0], p[1] - r[1]),
        (q[0] + s[1], q[1] - s[0]),
    )


@inline
def _split(x: tuple[Four, ...], rho: tuple[Four, ...]) -> tuple[Four, ...]:
    return _butterfly(x[0], times(x[1], rho[0]), times(x[2], rho[1]), times(x[3], rho[2]))


@inline
def _join(y: tuple[Four, ...], rho: tuple[Four, ...]) -> tuple[Four, ...]:
    """Undo `_split`, but for a factor of four."""
    a, d, c, b = _butterfly(y[0], y[1], y[2], y[3])
    return a, _times_conjugate(b, rho[0]), _times_conjugate(c, rho[1]), _times_conjugate(d, rho[2])


@inline
def _read_quarters(x: Floats, at: int, step: int) -> tuple[Four, ...]:
    return read(x, at), read(x, at + step), read(x, at + 2 * step), read(x, at + 3 * step)


@inline
def _write_quarters(x: Floats, at: int, step: int, quarters: tuple[Four, ...]) -> None:
    write(x, at, quarters[0])
    write(x, at + step, quarters[1])
    write(x, at + 2 * step, quarters[2])
    write(x, at + 3 * step, quarters[3])


@inline
def _transposed(x: tuple[Four, ...]) -> tuple[Four, ...]:
    real = transpose((x[0][0], x[1][0], x[2][0], x[3][0]))
    imag = transpose((x[0][1], x[1][1], x[2][1], x[3][1]))
    return (real[0], imag[0]), (real[1], imag[1]), (real[2], imag[2]), (real[3], imag[3])


@inline
def _powers_of_one(roots: Floats, k: int) -> tuple[Four, ...]:
    """Return ρ, ρ², ρ³ of modulus k, in every lane."""
    return (
        (repeat(roots[0, k], 4), repeat(roots[1, k], 4)),
        (repeat(roots[2, k], 4), repeat(roots[3, k], 4)),
        (repeat(roots[4, k], 4), repeat(roots[5, k], 4)),
    )


@inline
def _powers_of_four(roots: Floats, k: int) -> tuple[Four, ...]:
    """Return ρ, ρ², ρ³ of moduli k … k + 3, one to a lane."""
    row = roots.shape[1]
    return (
        (load(roots, k, 4), load(roots, row + k, 4)),
        (load(roots, 2 * row + k, 4), load(roots, 3 * row + k, 4)),
        (load(roots, 4 * row + k, 4), load(roots, 5 * row + k, 4)),
    )


@inline
def _starts_with_halving(length: int) -> bool:
    return length & 0x5555555555555555 == 0  # not a power of four


@jit
def forward(block: Floats, values: Floats, roots: Floats) -> None:
    """Write the transform of `block` to values[:2L]."""
    length = len(block)
    size = 2 * length  # floats that one modulus takes up
    if _starts_with_halving(length):  # into z^(L/2) ∓ √i
        size = length
        for j in range(0, length // 2, 4):
            low, high = load(block, j, 4), load(block, length // 2 + j, 4) * _EIGHTH_TURN
            write(values, 2 * j, (low + high, high))
            write(values, length + 2 * j, (low - high, 0.0 - high))
    else:
        for j in range(0, length, 4):
            write(values, 2 * j, (load(block, j, 4), repeat(0.0, 4)))
    k = 0
    while size > 8:
        step = size // 4
        for start in range(0, 2 * length, size):
            rho = _powers_of_one(roots, unsigned(k))
            for at in range(start, start + step, 8):
                _write_quarters(values, at, step, _split(_read_quarters(values, at, step), rho))
            k += 1
        size = step
    for at in range(0, 2 * length, 32):
        x = _transposed(_read_quarters(values, at, size))
        _write_quarters(values, at, size, _split(x, _powers_of_four(roots, k + at // 8)))


@jit
def inverse(values: Floats, block: Floats, roots: Floats) -> None:
    """Write the real part of the inverse transform to `block`, using up values[:2L]."""
    length = len(block)
    size, k = plain(8), roots.shape[1] - length // 4
    for at in range(0, 2 * length, 32):
        x = _join(_read_quarters(values, at, size), _powers_of_four(roots, k + at // 8))
        _write_quarters(values, at, size, _transposed(x))
    while 4 * size <= 2 * length:
        step, size = size, 4 * size
        k -= 2 * length // size
        for modulus in range(2 * length // size):
            rho = _powers_of_one(roots, unsigned(k + modulus))
            for at in range(modulus * size, modulus * size + step, 8):
                _write_quarters(values, at, step, _join(_read_quarters(values, at, step), rho))
    scale = 1 / length
    if _starts_with_halving(length):
        for j in range(0, length // 2, 4):
            p, q = read(values, 2 * j), read(values, length + 2 * j)
            store(block, j, (p[0] + q[0]) * scale)
            store(block, length // 2 + j, ((p[0] - q[0]) + (p[1] - q[1])) * (_EIGHTH_TURN * scale))
    else:
        for j in range(0, length, 4):
            store(block, j, load(values, 2 * j, 4) * scale)
