"""Two functions of the angle, as piecewise polynomials that are fitted when first needed.

A kernel that is ‖x‖‖y‖·A(θ) + B(θ) then costs the same for each pair, however dear A and B are.
Such a pair of functions is a *profile*.

Each octave of the gap (see `tile`) is cut into 32 *pieces*. So a branch point at or near θ = 0 or π
is resolved at every scale, and the bits of a gap are all that a look-up needs:

    sign | exponent (11 bits) | first 5 bits of the mantissa | other 47 bits
           \\_________ the piece, with the sign ____________/   the place x within it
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
_RESOLVED = 1e-13  # what the last term may be of the functions' size
_FIT = chebyshev.Fit(chebyshev.points(_SAMPLES, bits=20), _TERMS)

_EXPONENT_BIAS = 1023  # of float64
_OCTAVE_BITS = 5
_PLACE_BITS = 52 - _OCTAVE_BITS
_PLACE_MASK = (1 << _PLACE_BITS) - 1
_PIECE_MASK = (1 << (11 + _OCTAVE_BITS)) - 1
_FIRST_PIECE = (_EXPONENT_BIAS - 160) << _OCTAVE_BITS  # a gap below 2^−160 is as good as 0
_STOP_PIECE = (_EXPONENT_BIAS + 1) << _OCTAVE_BITS  # no gap reaches 2
_PIECES = 2 * (_STOP_PIECE - _FIRST_PIECE)  # those of negative gaps have the odd numbers

# A vector holds the even and the odd part of A, and then those of B. These mark its lanes.
_EVEN_LANES = np.array([1.0, 0, 1, 0])
_ODD_LANES = np.array([0.0, 1, 0, 1])


@inline
def _piece(gap: float) -> int:
    """Return the number of the piece on which a gap lies."""
    bits = bits_of(gap)
    leading = (bits >> _PLACE_BITS) & _PIECE_MASK
    is_negative = bits < 0
    return unsigned(2 * max(leading - _FIRST_PIECE, 0) + is_negative)


@inline
def _parts(table: Floats, gap: float) -> Vector:
    """Return the even and the odd part of the polynomial for A, and then those for B, at a gap.

    Each is c₀ + c₁x² + c₂x⁴ + c₃x⁶, times x for an odd part, where x runs from −1 to 1 on a piece.
    """
    place = bits_of(gap) & _PLACE_MASK
    x = from_bits(bits_of(2.0) | place << _OCTAVE_BITS) - 3.0  # as a mantissa, it gives 2 to 4
    square = x * x
    start = _piece(gap) * unsigned(2 * _TERMS)
    total = load(table, start + 12, 4)
    total = fma(total, square, load(table, start + 8, 4))
    total = fma(total, square, load(table, start + 4, 4))
    total = fma(total, square, load(table, start, 4))
    return total * fma(load(_ODD_LANES, 0, 4), x, load(_EVEN_LANES, 0, 4))


@jit
def _mark_missing(gaps: Floats, is_fitted: Flags, is_missing: Flags) -> bool:
    """Mark the unfitted pieces on which a gap lies, and say whether there are any."""
    flat = gaps.reshape(-1)
    is_complete = True
    for k in range(len(flat)):  # this pass only reads, and nearly always suffices
        is_complete &= is_fitted[_piece(flat[k])]
    if is_complete:
        return False
    for k in range(len(flat)):
        piece = _piece(flat[k])
        is_missing[piece] = not is_fitted[piece]
    return True


@jit
def _evaluate(
    table: Floats, gaps: Floats, x: Floats, y: Floats, top_a: float, top_b: float
) -> None:
    """Replace gaps[i, j] by x_i·y_j·A + B, where A and B are their tops less the polynomials."""
    for i in range(len(x)):
        for j in range(0, len(y), 4):
            row = gaps[i]
            first = unsigned(j)
            by_gap = (
                _parts(table, row[first]),
                _parts(table, row[first + unsigned(1)]),
                _parts(table, row[first + unsigned(2)]),
                _parts(table, row[first + unsigned(3)]),
            )
            a_even, a_odd, b_even, b_odd = transpose(by_gap)
            a = top_a - (a_even + a_odd)
            b = top_b - (b_even + b_odd)
            store(row, j, fma(load(y, j, 4) * repeat(x[i], 4), a, b))


def _sample_gaps(pieces: Integers) -> Floats:
    """Return the gaps at which each piece is sampled, a row for each."""
    first_bits = (pieces // 2 + _FIRST_PIECE) << _PLACE_BITS
    start = first_bits.view(np.float64)
    stop = (first_bits + (1 << _PLACE_BITS)).view(np.float64)
    gaps: Floats = (start + stop)[:, None] / 2 + np.outer((stop - start) / 2, _FIT.points)
    gaps[pieces % 2 == 1] *= -1
    return gaps


class Profile:
    """The functions A and B. Threads share one with no lock: two that fit a piece write like bits.

    Parameters
    ----------
    tops
        The values of A and B at θ = 0.
    shortfalls
        Returns by how much A and B fall short of their tops, as two rows, at a vector of gaps whose
        length is a multiple of 16.
    sizes
        Against these the errors of A and B count. By default they are the tops.
    """

    def __init__(
        self,
        tops: tuple[float, float],
        shortfalls: Callable[[Floats], Floats],
        sizes: tuple[float, float] | None = None,
    ) -> None:
        self._tops = tops
        self._shortfalls = shortfalls
        self._tolerances = _RESOLVED * np.abs(sizes or tops) + 1e-300
        # Its axes are the piece, the power of x², the function, and the parity.
        self._table = np.empty((_PIECES, _TERMS // 2, 2, 2))
        self._is_fitted = np.zeros(_PIECES, bool)

    def _fit(self, pieces: Integers) -> None:
        samples = self._shortfalls(_sample_gaps(pieces).ravel())
        series, middle = _FIT(samples.reshape(2, len(pieces), _SAMPLES))
        last_terms = abs(series[..., -1]).max(axis=1)
        if not (last_terms <= self._tolerances).all():
            raise ArithmeticError("no polynomial fits the kernel's values; please report this call")
        powers = np.einsum("fpk,kl->pfl", series, _FIT.to_powers)  # by piece, function and power
        powers[..., 0] += middle.T
        self._table[pieces] = powers.reshape(len(pieces), 2, _TERMS // 2, 2).swapaxes(1, 2)
        self._is_fitted[pieces] = True

    def values(self, gaps: Floats) -> Floats:
        """Turn a tile of gaps into A + B, in place."""
        return self.evaluate(gaps, np.ones(len(gaps)), np.ones(gaps.shape[1]))

    def evaluate(self, gaps: Floats, x: Floats, y: Floats) -> Floats:
        """Turn a tile of gaps into x_i·y_j·A + B, in place."""
        is_missing = np.zeros(_PIECES, bool)
        # Another thread may fit the pieces between the two passes that mark them.
        if _mark_missing(gaps, self._is_fitted, is_missing) and is_missing.any():
            self._fit(np.flatnonzero(is_missing))
        _evaluate(self._table, gaps, x, y, *self._tops)
        return gaps
