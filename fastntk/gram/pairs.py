"""Angles and distances of single pairs of rows, from their differences.

These are for the pairs so close that their inner product has lost the digits.
"""

import math

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import fma
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.rows import Rows, Storage

_WORK = 1 << 26  # entries between returns to Python
_RUN = 4096  # terms in a partial sum, so that rounding errors do not pile up in long rows
_UNDERFLOWING = 1e-280
_PAST = np.iinfo(np.int64).max  # the column after a row's last


@inline
def _extent(rows: Storage, i: int) -> tuple[int, int]:
    if not len(rows.starts):
        return i * rows.width, (i + 1) * rows.width
    return rows.starts[i], rows.starts[i + 1]


@inline
def _column(rows: Storage, at: int, stop: int) -> int:
    if at == stop:
        return _PAST
    return int(at % rows.width if rows.width else rows.columns[at])


@jit
def _align(left: Storage, i: int, right: Storage, j: int, room: Floats) -> tuple[Floats, Floats]:
    """Return two rows over the same columns, less those where neither stores an entry."""
    (p, p_stop), (q, q_stop) = _extent(left, i), _extent(right, j)
    if left.width and right.width:
        return left.entries[p:p_stop], right.entries[q:q_stop]
    x, y, count = room[0], room[1], 0
    while p < p_stop or q < q_stop:
        x_column, y_column = _column(left, p, p_stop), _column(right, q, q_stop)
        in_x, in_y = x_column <= y_column, y_column <= x_column
        x[count] = left.entries[p] if in_x else 0.0
        y[count] = right.entries[q] if in_y else 0.0
        p, q, count = p + in_x, q + in_y, count + 1
    return x[:count], y[:count]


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


@jit
def _length_errors(rows: Storage, lengths: Floats) -> Floats:
    errors = np.zeros(len(lengths))
    for i, length in enumerate(lengths):
        excess = dd.multiply(dd.of(length), dd.of(-length))
        start, stop = _extent(rows, i)
        for at in range(start, stop):
            entry = dd.of(rows.entries[at])
            excess = dd.add(excess, dd.multiply(entry, entry))
        if length:
            errors[i] = excess.high / (2 * length)
    return errors


def norm_errors(points: Rows) -> Floats:
    """Return what rounding has left out of each row's norm."""
    storage = points.storage(slice(0, len(points)))
    return _length_errors(storage, points.length) * points.scale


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
    longest = sum(side.width or int(np.diff(side.starts).max(initial=0)) for side in (x, y))
    return np.hstack(
        [
            _measure(x, y, i[part], j[part], multiples[part], longest)
            for part in spans(0, len(i), 1 + _WORK // (longest + 1))
        ]
    )


@inline
def _across(x: Floats, y: Floats, out: Floats) -> float:
    """Return the length of the part of x across y, to its own relative accuracy.

    With y_p the largest entry, each x_k·y_p − y_k·x_p is a difference of exact products. Those make
    a vector with no p-th entry, so taking away its part along y cancels little.
    """
    pivot = 0
    for k in range(len(y)):
        pivot = k if abs(y[k]) > abs(y[pivot]) else pivot
    along = square = largest = 0.0
    for k in range(len(y)):
        product = y[k] * x[pivot]
        out[k] = (fma(x[k], y[pivot], -product) - fma(y[k], x[pivot], -product)) / y[pivot]
        along += out[k] * y[k]
        square += y[k] * y[k]
        largest = max(largest, abs(out[k]))
    if not largest:
        return 0.0
    total = 0.0
    for k in range(len(y)):
        total += (out[k] / largest - along / largest / square * y[k]) ** 2
    return largest * math.sqrt(total)


@jit
def _measure_across(
    left: Storage, right: Storage, i: Integers, j: Integers, longest: int
) -> Floats:
    lengths, room = np.empty(len(i)), np.empty((3, longest))
    for k in range(len(i)):
        x, y = _align(left, i[k], right, j[k], room)
        lengths[k] = _across(x, y, room[2])
    return lengths


def sines(left: Rows, rows: slice, right: Rows, columns: slice, i: Integers, j: Integers) -> Floats:
    """Return those of the angles between left[rows][i] and right[columns][j], however small.

    They are 0 for parallel rows. No row may be zero.
    """
    x, y = left.storage(rows), right.storage(columns)
    longest = sum(side.width or int(np.diff(side.starts).max(initial=0)) for side in (x, y))
    parts = spans(0, len(i), 1 + _WORK // (longest + 1))
    lengths = np.hstack([_measure_across(x, y, i[part], j[part], longest) for part in parts])
    return np.asarray(lengths * left.inverse[rows][i])
