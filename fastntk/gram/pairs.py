"""Angles and distances of single pairs of rows, from their differences.

These are for the pairs so close that their inner product has lost the digits.
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import fma
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.rows import Rows, Storage

_WORK = 1 << 26  # entries between returns to Python
_RUN = 4096  # terms in a partial sum, so that rounding errors do not pile up in long rows
_UNDERFLOWING = 1e-280


@inline
def _extent(rows: Storage, i: int) -> tuple[int, int]:
    return (i * rows[3], (i + 1) * rows[3]) if rows[3] else (rows[2][i], rows[2][i + 1])


@jit
def _align(left: Storage, i: int, right: Storage, j: int, room: Floats) -> tuple[Floats, Floats]:
    """Return two rows over the same columns, less those where neither stores an entry."""
    (p, p_stop), (q, q_stop) = _extent(left, i), _extent(right, j)
    if left[3] and right[3]:
        return left[0][p:p_stop], right[0][q:q_stop]
    count, past = 0, np.iinfo(np.int64).max
    while p < p_stop or q < q_stop:
        x_column = past if p == p_stop else p - i * left[3] if left[3] else left[1][p]
        y_column = past if q == q_stop else q - j * right[3] if right[3] else right[1][q]
        room[0, count] = left[0][p] if x_column <= y_column else 0.0
        room[1, count] = right[0][q] if y_column <= x_column else 0.0
        p, q, count = p + (x_column <= y_column), q + (y_column <= x_column), count + 1
    return room[0, :count], room[1, :count]


@jit_sums
def _residual(x: Floats, y: Floats, multiple: float, stretch: float) -> tuple[float, float]:
    """Return d·d and d·y for d = stretch·(x − multiple·y), each d_k with one rounding."""
    square, along = 0.0, 0.0
    for start in range(0, len(x), _RUN):
        run = 0.0
        for k in range(unsigned(start), unsigned(min(start + _RUN, len(x)))):
            difference = fma(-multiple, y[k], x[k]) * stretch
            run += difference * difference
            along += difference * y[k]
        square += run
    return square, along


@jit
def _measure(
    left: Storage, right: Storage, i: Integers, j: Integers, multiples: Floats, longest: int
) -> Floats:
    """Return rows ‖d‖ and d·y, for d = x_i − multiple·y_j."""
    out, room = np.empty((2, len(i))), np.empty((2, longest))
    for k in range(len(i)):
        x, y = _align(left, i[k], right, j[k], room)
        square, out[1, k] = _residual(x, y, multiples[k], 1.0)
        out[0, k] = math.sqrt(square)
        if square < _UNDERFLOWING:
            out[0, k] = math.sqrt(_residual(x, y, multiples[k], 2.0**600)[0]) * 2.0**-600
    return out


def residuals(
    left: Rows,
    rows: slice,
    right: Rows,
    columns: slice,
    i: Integers,
    j: Integers,
    multiples: Floats,
) -> Floats:
    """Return rows ‖d‖ and d·y, for y = right[columns][j] and d = left[rows][i] − multiple·y."""
    x, y = left.storage(rows), right.storage(columns)
    longest = sum(side[3] or int(np.diff(side[2]).max(initial=0)) for side in (x, y))
    return np.hstack(
        [
            _measure(x, y, i[part], j[part], multiples[part], longest)
            for part in spans(0, len(i), 1 + _WORK // (longest + 1))
        ]
    )
