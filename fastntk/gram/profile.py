"""Two functions of the angle, as piecewise polynomials that are fitted when first needed.

A kernel that is ‖x‖‖y‖·A(θ) + B(θ) then costs the same for each pair, however dear A and B are.
The pieces are thirty-seconds of octaves in the gap (see `tile`). So the bits of a gap name its
piece, and a branch point at or near θ = 0 or π is resolved at every scale.
"""

from collections.abc import Callable

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._numerics.elementary import bits_of, from_bits
from fastntk._runtime.jit import inline, jit, unsigned
from fastntk._runtime.simd import Vector, fma, load, repeat, store, transpose
from fastntk._runtime.types import Flags, Floats, Integers

_TERMS = 8  # with a singularity at gap 0, Chebyshev coefficients fall 130-fold each
_SAMPLES = 16  # on each piece; fitting twice as many as there are terms evens out their rounding
_WITHIN = 47  # bits of a gap that give its place within a piece
_FIRST = (1023 - 160) << (52 - _WITHIN)  # a gap below 2^−160 is as good as 0 at any depth
_PIECES = 2 * ((1024 << (52 - _WITHIN)) - _FIRST)  # up to a gap of 2, for either sign
_RESOLVED = 1e-13  # what the last term may be of the functions' size

_FIT = chebyshev.Fit(chebyshev.points(_SAMPLES, bits=20), _TERMS)
_MANTISSA = 52  # bits


@inline
def _piece(gap: float) -> int:
    bits = bits_of(gap)
    return unsigned(2 * max(((bits >> _WITHIN) & 0xFFFF) - _FIRST, 0) + (bits < 0))


@inline
def _halves(table: Floats, gap: float) -> Vector:
    """Return the even and the odd half of A, and then those of B, at one gap."""
    place = bits_of(gap) & ((1 << _WITHIN) - 1)
    x = from_bits(bits_of(2.0) | place << (_MANTISSA - _WITHIN)) - 3.0  # from −1 to 1
    at, square = _piece(gap) * unsigned(2 * _TERMS), x * x
    total = fma(load(table, at + 12, 4), square, load(table, at + 8, 4))
    total = fma(fma(total, square, load(table, at + 4, 4)), square, load(table, at, 4))
    return total * fma(load(_ODD, 0, 4), x, load(_EVEN, 0, 4))


_EVEN, _ODD = np.array([1.0, 0, 1, 0]), np.array([0.0, 1, 0, 1])


@jit
def _missing(gaps: Floats, known: Flags, wanted: Flags) -> bool:
    """Say whether any gap lies on a piece that is not known, and if so mark all such pieces."""
    flat, complete = gaps.reshape(-1), True
    for k in range(len(flat)):
        complete &= known[_piece(flat[k])]
    if not complete:
        for k in range(len(flat)):
            wanted[_piece(flat[k])] = not known[_piece(flat[k])]
    return not complete


@jit
def _evaluate(
    table: Floats, gaps: Floats, x: Floats, y: Floats, top_a: float, top_b: float
) -> None:
    for i in range(len(x)):
        for j in range(0, len(y), 4):
            row, at = gaps[i], unsigned(j)
            four = (
                _halves(table, row[at]),
                _halves(table, row[at + unsigned(1)]),
                _halves(table, row[at + unsigned(2)]),
                _halves(table, row[at + unsigned(3)]),
            )
            a_even, a_odd, b_even, b_odd = transpose(four)
            a, b = top_a - (a_even + a_odd), top_b - (b_even + b_odd)
            store(row, j, fma(load(y, j, 4) * repeat(x[i], 4), a, b))


class Profile:
    """A and B, given as their values at θ = 0 and a function that returns by how much each falls
    short of that, as two rows, for a vector of gaps whose length is a multiple of 16.

    Their errors count against those values, unless `sizes` gives others. Threads share a profile
    with no lock: two that fit one piece write the same bits.
    """

    def __init__(
        self,
        tops: tuple[float, float],
        shortfalls: Callable[[Floats], Floats],
        sizes: tuple[float, float] | None = None,
    ) -> None:
        self._tops, self._shortfalls, self._sizes = tops, shortfalls, np.abs(sizes or tops)
        self._table, self._known = np.empty((_PIECES, _TERMS // 2, 2, 2)), np.zeros(_PIECES, bool)

    def _fit(self, pieces: Integers) -> None:
        starts = (pieces // 2 + _FIRST) << _WITHIN
        low, high = starts.view(np.float64), (starts + (1 << _WITHIN)).view(np.float64)
        gaps = (low + high)[:, None] / 2 + np.outer((high - low) / 2, _FIT.points)
        gaps[pieces % 2 == 1] *= -1
        samples = self._shortfalls(gaps.ravel()).reshape(2, len(pieces), _SAMPLES)
        series, middle = _FIT(samples)
        if not (abs(series[..., -1]).max(axis=1) <= _RESOLVED * self._sizes + 1e-300).all():
            raise ArithmeticError("no polynomial fits the kernel's values; please report this call")
        powers = np.einsum("fpk,kl->pfl", series, _FIT.to_powers)
        powers[..., 0] += middle.T
        self._table[pieces] = powers.reshape(len(pieces), 2, _TERMS // 2, 2).swapaxes(1, 2)
        self._known[pieces] = True

    def values(self, gaps: Floats) -> Floats:
        """Turn a tile of gaps into A + B, in place."""
        return self.evaluate(gaps, np.ones(len(gaps)), np.ones(gaps.shape[1]))

    def evaluate(self, gaps: Floats, x: Floats, y: Floats) -> Floats:
        """Turn a tile of gaps into x_i·y_j·A + B, in place."""
        wanted = np.zeros(_PIECES, bool)
        if _missing(gaps, self._known, wanted) and len(pieces := np.flatnonzero(wanted)):
            self._fit(pieces)
        _evaluate(self._table, gaps, x, y, *self._tops)
        return gaps
