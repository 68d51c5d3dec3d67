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
from fastntk._runtime.simd import Vector, load, pair, parts, repeat, store, times_i, transpose
from fastntk._runtime.types import Floats

SHORTEST = 16  # the last pass works on four groups of four values
_EIGHTH_TURN = math.sqrt(0.5)  # both parts of √i

Four: TypeAlias = Vector  # of four complex numbers
Quarters: TypeAlias = tuple[Four, Four, Four, Four]
Powers: TypeAlias = tuple[Four, Four, Four]  # ρ, ρ², ρ³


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
    return pair(load(values, at, 4), load(values, at + 4, 4))


@inline
def write(values: Floats, at: int, x: Four) -> None:
    real, imag = parts(x)
    store(values, at, real)
    store(values, at + 4, imag)


@inline
def _times_conjugate(x: Four, y: Four) -> Four:
    real, imag = parts(y)
    return x * real - times_i(x * imag)


@inline
def _butterfly(a: Four, b: Four, c: Four, d: Four) -> Quarters:
    """Return a + b·w + c·w² + d·w³ for w = 1, i, −1, −i."""
    p, q, r, s = a + c, a - c, b + d, times_i(b - d)
    return p + r, q + s, p - r, q - s


@inline
def _split(quarters: Quarters, powers: Powers) -> Quarters:
    (a, b, c, d), (rho, square, cube) = quarters, powers
    return _butterfly(a, b * rho, c * square, d * cube)


@inline
def _join(quarters: Quarters, powers: Powers) -> Quarters:
    """Undo `_split`, but for a factor of four."""
    (a, d, c, b), (rho, square, cube) = _butterfly(*quarters), powers
    return a, _times_conjugate(b, rho), _times_conjugate(c, square), _times_conjugate(d, cube)


@inline
def _read_quarters(x: Floats, at: int, step: int) -> Quarters:
    return read(x, at), read(x, at + step), read(x, at + 2 * step), read(x, at + 3 * step)


@inline
def _write_quarters(x: Floats, at: int, step: int, quarters: Quarters) -> None:
    a, b, c, d = quarters
    write(x, at, a)
    write(x, at + step, b)
    write(x, at + 2 * step, c)
    write(x, at + 3 * step, d)


@inline
def _powers_of_one(roots: Floats, k: int) -> Powers:
    """Return those of modulus k, in every lane."""
    return (
        pair(repeat(roots[0, k], 4), repeat(roots[1, k], 4)),
        pair(repeat(roots[2, k], 4), repeat(roots[3, k], 4)),
        pair(repeat(roots[4, k], 4), repeat(roots[5, k], 4)),
    )


@inline
def _powers_of_four(roots: Floats, k: int) -> Powers:
    """Return those of the moduli k … k + 3, one to a lane."""
    row = roots.shape[1]
    return (
        pair(load(roots, k, 4), load(roots, row + k, 4)),
        pair(load(roots, 2 * row + k, 4), load(roots, 3 * row + k, 4)),
        pair(load(roots, 4 * row + k, 4), load(roots, 5 * row + k, 4)),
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
            write(values, 2 * j, pair(low + high, high))
            write(values, length + 2 * j, pair(low - high, 0.0 - high))
    else:
        for j in range(0, length, 4):
            write(values, 2 * j, pair(load(block, j, 4), repeat(0.0, 4)))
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
        x = transpose(_read_quarters(values, at, size))
        _write_quarters(values, at, size, _split(x, _powers_of_four(roots, k + at // 8)))


@jit
def inverse(values: Floats, block: Floats, roots: Floats) -> None:
    """Write the real part of the inverse transform to `block`, using up values[:2L]."""
    length = len(block)
    size, k = plain(8), roots.shape[1] - length // 4
    for at in range(0, 2 * length, 32):
        x = _join(_read_quarters(values, at, size), _powers_of_four(roots, k + at // 8))
        _write_quarters(values, at, size, transpose(x))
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
            (low, _), (real, imag) = parts(p + q), parts(p - q)
            store(block, j, low * scale)
            store(block, length // 2 + j, (real + imag) * (_EIGHTH_TURN * scale))
    else:
        for j in range(0, length, 4):
            store(block, j, load(values, 2 * j, 4) * scale)
