"""Angles and distances of single pairs of rows, from their differences.

These are for the pairs so close that their inner product has lost the digits. A difference
x − m·y is formed with one fused multiply-add for each entry, so it keeps its own relative accuracy
however much cancels.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import fma
from fastntk._runtime.threads import spans
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.rows import Rows, Storage

_ENTRIES_A_CALL = 1 << 26  # between returns to Python, so that Ctrl-C is heard
_ENTRIES_AT_ONCE = 1 << 20  # of dense rows, which may have to be converted
_PARTIAL_SUM = 4096  # terms, so that rounding errors do not pile up in long rows
_UNDERFLOWING = 1e-280  # a smaller sum of squares may have lost terms
_MAGNIFIED = 2.0**600  # by this the differences are then multiplied, which is exact
_NO_COLUMN = np.iinfo(np.int64).max  # comes after a row's last


class Residuals(NamedTuple):
    """What is known of d = x − multiple·y, for each of some pairs of rows x and y."""

    length: Floats  # ‖d‖
    along: Floats  # d·y


@inline
def _extent(rows: Storage, i: int) -> tuple[int, int]:
    """Return where the entries of row i start and stop."""
    is_dense = len(rows.starts) == 0
    if is_dense:
        return i * rows.width, (i + 1) * rows.width
    return rows.starts[i], rows.starts[i + 1]


@inline
def _column(rows: Storage, entry: int, stop: int) -> int:
    """Return the column of a stored entry, in a row whose entries end before `stop`."""
    if entry == stop:
        return _NO_COLUMN
    if rows.width:
        return int(entry % rows.width)
    return int(rows.columns[entry])


@jit
def _align(
    left: Storage, i: int, right: Storage, j: int, x: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """Return two rows over the same columns, less those where neither stores an entry.

    Unless both rows are dense, they are merged into the buffers x and y.
    """
    p, p_stop = _extent(left, i)
    q, q_stop = _extent(right, j)
    if left.width and right.width:
        return left.entries[p:p_stop], right.entries[q:q_stop]
    count = 0
    while p < p_stop or q < q_stop:
        x_column = _column(left, p, p_stop)
        y_column = _column(right, q, q_stop)
        x[count] = 0.0
        y[count] = 0.0
        if x_column <= y_column:
            x[count] = left.entries[p]
            p += 1
        if y_column <= x_column:
            y[count] = right.entries[q]
            q += 1
        count += 1
    return x[:count], y[:count]


def _longest_pair(left: Storage, right: Storage) -> int:
    """Return the most columns in which a pair of rows can store entries."""
    return sum(side.width or int(np.diff(side.starts).max(initial=0)) for side in (left, right))


def _batches(pairs: int, longest: int) -> list[slice]:
    return spans(0, pairs, 1 + _ENTRIES_A_CALL // (longest + 1))


@jit_sums
def _residual(x: Floats, y: Floats, multiple: float, scale: float) -> tuple[float, float]:
    """Return d·d and d·y for d = scale·(x − multiple·y), each d_k with one rounding."""
    square = 0.0
    along = 0.0
    for start in range(0, len(x), _PARTIAL_SUM):
        partial = 0.0
        for k in range(unsigned(start), unsigned(min(start + _PARTIAL_SUM, len(x)))):
            difference = fma(-multiple, y[k], x[k]) * scale
            partial += difference * difference
            along += difference * y[k]
        square += partial
    return square, along


@jit
def _write_residuals(
    left: Storage,
    right: Storage,
    i: Integers,
    j: Integers,
    multiples: Floats,
    longest: int,
    out: Residuals,
) -> None:
    """Write ‖d‖ and d·y for d = x − multiples[k]·y, with x = left[i[k]] and y = right[j[k]]."""
    x_buffer = np.empty(longest)
    y_buffer = np.empty(longest)
    for k in range(len(i)):
        x, y = _align(left, i[k], right, j[k], x_buffer, y_buffer)
        square, out.along[k] = _residual(x, y, multiples[k], 1.0)
        out.length[k] = math.sqrt(square)
        if square < _UNDERFLOWING:
            square, _ = _residual(x, y, multiples[k], _MAGNIFIED)
            out.length[k] = math.sqrt(square) / _MAGNIFIED


def residuals(
    left: Storage, right: Storage, i: Integers, j: Integers, multiples: Floats
) -> Residuals:
    """Return the residuals of the rows left[i] against multiples of the rows right[j]."""
    longest = _longest_pair(left, right)
    out = Residuals(length=np.empty(len(i)), along=np.empty(len(i)))
    for batch in _batches(len(i), longest):
        share = Residuals(out.length[batch], out.along[batch])
        _write_residuals(left, right, i[batch], j[batch], multiples[batch], longest, share)
    return out


@jit
def _length_errors(rows: Storage, lengths: Floats) -> Floats:
    """Return ‖x‖ − length ≈ (Σ x_k² − length²)/(2·length), with the sum in double-doubles."""
    errors = np.zeros(len(lengths))
    for i, length in enumerate(lengths):
        excess = dd.multiply(dd.of(length), dd.of(-length))
        start, stop = _extent(rows, i)
        for k in range(start, stop):
            entry = dd.of(rows.entries[k])
            excess = dd.add(excess, dd.multiply(entry, entry))
        if length:
            errors[i] = excess.high / (2 * length)
    return errors


def norm_errors(points: Rows) -> Floats:
    """Return what rounding has left out of each row's norm."""
    errors = np.empty(len(points))
    height = _ENTRIES_AT_ONCE // (points.width + 1) if points.dense else len(points)
    for span in points.spans(height + 1):
        errors[span] = _length_errors(points.storage(span), points.length[span])
    return errors * points.scale


@inline
def _length_across(x: Floats, y: Floats, d: Floats) -> float:
    """Return the length of the part of x across y, to its own relative accuracy.

    Let y_p be the largest entry of y. The buffer d gets x − (x_p/y_p)·y, which has the same part
    across y. Each d_k = (x_k·y_p − y_k·x_p)/y_p is a difference of exact products, by Kahan's
    method for 2 × 2 determinants. As d_p = 0, taking away its part along y then cancels little:

        length = ‖d − (d·y / y·y)·y‖.
    """
    p = 0
    for k in range(len(y)):
        if abs(y[k]) > abs(y[p]):
            p = k
    along = 0.0
    square = 0.0
    largest = 0.0  # of the d_k, by which they are divided so that no square underflows
    for k in range(len(y)):
        product = y[k] * x[p]
        d[k] = (fma(x[k], y[p], -product) - fma(y[k], x[p], -product)) / y[p]
        along += d[k] * y[k]
        square += y[k] * y[k]
        largest = max(largest, abs(d[k]))
    if not largest:
        return 0.0
    total = 0.0
    for k in range(len(y)):
        total += (d[k] / largest - along / largest / square * y[k]) ** 2
    return largest * math.sqrt(total)


@jit
def _lengths_across(
    left: Storage, right: Storage, i: Integers, j: Integers, longest: int
) -> Floats:
    """Return the length of the part of left[i[k]] across right[j[k]], for each k."""
    lengths = np.empty(len(i))
    x_buffer = np.empty(longest)
    y_buffer = np.empty(longest)
    d_buffer = np.empty(longest)
    for k in range(len(i)):
        x, y = _align(left, i[k], right, j[k], x_buffer, y_buffer)
        lengths[k] = _length_across(x, y, d_buffer)
    return lengths


def sines(left: Rows, rows: slice, right: Rows, columns: slice, i: Integers, j: Integers) -> Floats:
    """Return the sines of the angles between left[rows][i] and right[columns][j], however small.

    They are 0 for parallel rows. No row may be zero.
    """
    x = left.storage(rows)
    y = right.storage(columns)
    longest = _longest_pair(x, y)
    lengths = np.empty(len(i))
    for batch in _batches(len(i), longest):
        lengths[batch] = _lengths_across(x, y, i[batch], j[batch], longest)
    return np.asarray(lengths * left.inverse[rows][i])
