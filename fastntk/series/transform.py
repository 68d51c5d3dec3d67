"""The Fourier transform of a block of L real coefficients: its values at the roots of z^L = i.

Modulo z^L − i, the product of two real blocks has its lower half as real part and its upper half as
imaginary part, so there is no zero padding and no separate real transform. This is the right-angle
convolution of Crandall and Fagin, Discrete weighted transforms and large-integer arithmetic, 1994.

The transform reduces the block by ever smaller *moduli*. Each pass splits every modulus z^4m − ρ⁴
into the four z^m − ρ·i^k. If a, b, c and d are the quarters of a residue, lowest first, the four
new residues are

    a + (ρ·b)·w + (ρ²·c)·w² + (ρ³·d)·w³        for w = 1, i, −1, −i.

Where L is not a power of four, a first pass halves z^L − i into z^(L/2) ∓ √i. The values come out
in an order that only `inverse` needs to know. They are stored in *groups* of four real parts and
then their four imaginary parts.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from fastntk._runtime.jit import inline, jit, plain, unsigned
from fastntk._runtime.simd import Vector, load, pair, parts, repeat, store, times_i, transpose
from fastntk._runtime.types import Floats

GROUP = 8  # floats, which hold four complex values
SHORTEST = 16  # values, as the last pass works on four groups at once
_EIGHTH_TURN = math.sqrt(0.5)  # both parts of √i
_POWERS_OF_FOUR = 0x5555555555555555  # has the bit of each

Four: TypeAlias = Vector  # of four complex numbers
Quarters: TypeAlias = tuple[Four, Four, Four, Four]
Powers: TypeAlias = tuple[Four, Four, Four]  # ρ, ρ², ρ³


@functools.lru_cache(maxsize=16)
def twiddles(length: int) -> Floats:
    """Return rows Re ρ, Im ρ, Re ρ², … Im ρ³, with a column for each modulus of each pass."""
    # `turns` are the arguments of ρ⁴ over 2π, at first of i or of ±√i.
    turns = np.array([1 / 4] if length & _POWERS_OF_FOUR else [1 / 8, 5 / 8])
    passes = []
    while len(turns) < length:
        passes.append(turns / 4)
        turns = np.add.outer(turns / 4, np.arange(4) / 4).ravel()
    angles = 2 * np.pi * np.concatenate(passes)
    return np.array([part(power * angles) for power in (1, 2, 3) for part in (np.cos, np.sin)])


@inline
def read(values: Floats, at: int) -> Four:
    """Return the group that starts at a flat index."""
    return pair(load(values, at, 4), load(values, at + 4, 4))


@inline
def write(values: Floats, at: int, x: Four) -> None:
    """Store a group at a flat index."""
    real, imag = parts(x)
    store(values, at, real)
    store(values, at + 4, imag)


@inline
def _times_conjugate(x: Four, y: Four) -> Four:
    """Return x times the conjugate of y."""
    real, imag = parts(y)
    return x * real - times_i(x * imag)


@inline
def _butterfly(a: Four, b: Four, c: Four, d: Four) -> Quarters:
    """Return a + b·w + c·w² + d·w³ for w = 1, i, −1, −i."""
    even_sum = a + c
    even_difference = a - c
    odd_sum = b + d
    odd_difference = times_i(b - d)
    return (
        even_sum + odd_sum,
        even_difference + odd_difference,
        even_sum - odd_sum,
        even_difference - odd_difference,
    )


@inline
def _split(quarters: Quarters, powers: Powers) -> Quarters:
    """Return the four new residues, by the module's formula."""
    a, b, c, d = quarters
    rho, square, cube = powers
    return _butterfly(a, b * rho, c * square, d * cube)


@inline
def _join(residues: Quarters, powers: Powers) -> Quarters:
    """Undo `_split`, but for a factor of four."""
    a, d, c, b = _butterfly(*residues)  # the inverse butterfly has w and 1/w exchanged
    rho, square, cube = powers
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
def _powers_of_one_modulus(roots: Floats, k: int) -> Powers:
    """Return the powers of ρ for modulus k, the same in every lane."""
    return (
        pair(repeat(roots[0, k], 4), repeat(roots[1, k], 4)),
        pair(repeat(roots[2, k], 4), repeat(roots[3, k], 4)),
        pair(repeat(roots[4, k], 4), repeat(roots[5, k], 4)),
    )


@inline
def _powers_of_four_moduli(roots: Floats, k: int) -> Powers:
    """Return the powers of ρ for the moduli k … k + 3, one modulus to a lane."""
    row = roots.shape[1]
    return (
        pair(load(roots, k, 4), load(roots, row + k, 4)),
        pair(load(roots, 2 * row + k, 4), load(roots, 3 * row + k, 4)),
        pair(load(roots, 4 * row + k, 4), load(roots, 5 * row + k, 4)),
    )


@inline
def _starts_with_halving(length: int) -> bool:
    return length & _POWERS_OF_FOUR == 0


@jit
def forward(block: Floats, values: Floats, roots: Floats) -> None:
    """Write the transform of `block` to values[:2L], given roots = twiddles(L)."""
    length = len(block)
    if _starts_with_halving(length):  # the two residues are lower ± √i·upper
        size = length  # floats that one residue takes up
        for j in range(0, length // 2, 4):
            lower = load(block, j, 4)
            upper = load(block, length // 2 + j, 4) * _EIGHTH_TURN
            write(values, 2 * j, pair(lower + upper, upper))
            write(values, length + 2 * j, pair(lower - upper, 0.0 - upper))
    else:
        size = 2 * length
        for j in range(0, length, 4):
            write(values, 2 * j, pair(load(block, j, 4), repeat(0.0, 4)))

    k = 0  # the column of `roots`
    while size > GROUP:
        step = size // 4
        for start in range(0, 2 * length, size):
            powers = _powers_of_one_modulus(roots, unsigned(k))
            for at in range(start, start + step, GROUP):
                _write_quarters(values, at, step, _split(_read_quarters(values, at, step), powers))
            k += 1
        size = step

    # In the last pass a residue is one group. Four are transposed, to have one in each lane.
    for at in range(0, 2 * length, 4 * GROUP):
        quarters = transpose(_read_quarters(values, at, size))
        powers = _powers_of_four_moduli(roots, k + at // GROUP)
        _write_quarters(values, at, size, _split(quarters, powers))


@jit
def inverse(values: Floats, block: Floats, roots: Floats) -> None:
    """Write the real part of the inverse transform to `block`, using up values[:2L].

    It undoes the passes of `forward`, the last one first.
    """
    length = len(block)
    size = plain(GROUP)
    k = roots.shape[1] - length // 4  # the pass's first column of `roots`
    for at in range(0, 2 * length, 4 * GROUP):
        residues = _read_quarters(values, at, size)
        quarters = _join(residues, _powers_of_four_moduli(roots, k + at // GROUP))
        _write_quarters(values, at, size, transpose(quarters))

    while 4 * size <= 2 * length:
        step = size
        size = 4 * step
        moduli = 2 * length // size
        k -= moduli
        for modulus in range(moduli):
            powers = _powers_of_one_modulus(roots, unsigned(k + modulus))
            for at in range(modulus * size, modulus * size + step, GROUP):
                _write_quarters(values, at, step, _join(_read_quarters(values, at, step), powers))

    scale = 1 / length  # for the factors that each pass has left in
    if _starts_with_halving(length):
        for j in range(0, length // 2, 4):
            first = read(values, 2 * j)
            second = read(values, length + 2 * j)
            lower, _ = parts(first + second)
            real, imag = parts(first - second)  # of √i·upper
            store(block, j, lower * scale)
            store(block, length // 2 + j, (real + imag) * (_EIGHTH_TURN * scale))
    else:
        for j in range(0, length, 4):
            store(block, j, load(values, 2 * j, 4) * scale)
