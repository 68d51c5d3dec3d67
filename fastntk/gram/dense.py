"""Inner products of a tile of dense rows.

BLAS would be no faster, and its threads would compete with ours. This way a tile is multiplied,
turned into entries and written out by one thread, while it is in that core's cache, and its bits
do not depend on the number of threads.

The method is that of Goto and van de Geijn, "Anatomy of high-performance matrix multiplication"
(2008). A few rows of the second factor are packed, transposed, into a buffer that stays in the L1
cache, and six rows of the first factor at a time are multiplied with it in registers. Past the last
row of either factor, that row is read again, which spares the inner loops a test.
"""

import numpy as np

from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import REGISTER, Vector, load, repeat, store, transpose
from fastntk._runtime.types import Floats

_PACKED_ROWS = 2 * REGISTER  # six vectors of so many sums leave just enough registers for factors
_PACKED_COLUMNS = 256  # so many stay in the L1 cache; they are also the terms of a partial sum
_PARTIAL_SUM = 1024  # terms that `_by_rows` adds before they join the total, to keep its digits
# A second factor of so few rows and so many columns would leave most lanes of the buffer idle.
_FEW_ROWS = 4
_MANY_COLUMNS = 64


@inline
def row_start(matrix: Floats, i: int) -> int:
    """Return where row i starts in the matrix's memory, or the last row if there is no row i."""
    return int(min(i, len(matrix) - 1) * matrix.shape[1])


@inline
def four_columns(matrix: Floats, i: int, j: int) -> tuple[Vector, ...]:
    """Return the columns of the 4 × 4 block whose first entry is matrix[i, j]."""
    rows = (
        load(matrix, row_start(matrix, i) + j, 4),
        load(matrix, row_start(matrix, i + 1) + j, 4),
        load(matrix, row_start(matrix, i + 2) + j, 4),
        load(matrix, row_start(matrix, i + 3) + j, 4),
    )
    columns: tuple[Vector, ...] = transpose(rows)
    return columns


@inline
def _pack(y: Floats, first: int, start: int, stop: int, packed: Floats) -> None:
    """Set packed[k − start, j] = y[first + j, k], for the columns start ≤ k < stop."""
    blocks_stop = start + (stop - start) // 4 * 4
    for j in range(0, _PACKED_ROWS, 4):
        for k in range(start, blocks_stop, 4):
            for step, column in enumerate(four_columns(y, first + j, k)):
                store(packed, (k - start + step) * _PACKED_ROWS + j, column)
    for k in range(blocks_stop, stop):
        for j in range(_PACKED_ROWS):
            row = min(first + j, len(y) - 1)
            packed[k - start, j] = y[unsigned(row), unsigned(k)]


@inline
def _write(out: Floats, i: int, j: int, sums: Vector, accumulate: bool) -> None:
    """Write a vector to out[i, j:], or add it to what is there, if there is a row i."""
    if i < len(out):
        start = i * out.shape[1] + j
        store(out, start, sums + load(out, start, _PACKED_ROWS) if accumulate else sums)


@jit
def _by_packing(x: Floats, y: Floats, out: Floats) -> None:
    """Set out[i, j] = Σ_k x[i, k]·y[j, k], as a sum of partial sums over equal stretches of k."""
    width = x.shape[1]
    packed = np.empty((_PACKED_COLUMNS, _PACKED_ROWS))
    stretches = max(-(-width // _PACKED_COLUMNS), 1)
    for stretch in range(stretches):
        start = width * stretch // stretches
        stop = width * (stretch + 1) // stretches
        accumulate = stretch > 0
        for j in range(0, out.shape[1], _PACKED_ROWS):
            _pack(y, j, start, stop, packed)
            for i in range(0, len(x), 6):
                row0 = row_start(x, i) + start
                row1 = row_start(x, i + 1) + start
                row2 = row_start(x, i + 2) + start
                row3 = row_start(x, i + 3) + start
                row4 = row_start(x, i + 4) + start
                row5 = row_start(x, i + 5) + start
                sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = repeat(0.0, _PACKED_ROWS)
                for k in range(stop - start):
                    column = load(packed, k * _PACKED_ROWS, _PACKED_ROWS)
                    sum0 += load(x, row0 + k, 1) * column
                    sum1 += load(x, row1 + k, 1) * column
                    sum2 += load(x, row2 + k, 1) * column
                    sum3 += load(x, row3 + k, 1) * column
                    sum4 += load(x, row4 + k, 1) * column
                    sum5 += load(x, row5 + k, 1) * column
                _write(out, i, j, sum0, accumulate)
                _write(out, i + 1, j, sum1, accumulate)
                _write(out, i + 2, j, sum2, accumulate)
                _write(out, i + 3, j, sum3, accumulate)
                _write(out, i + 4, j, sum4, accumulate)
                _write(out, i + 5, j, sum5, accumulate)


@jit_sums
def _by_rows(x: Floats, y: Floats, out: Floats) -> None:
    """Set out[i, j] = Σ_k x[i, k]·y[j, k], for a y of few rows.

    Memory sets the pace, so x is read once and in order, four rows at a time.
    """
    out[:] = 0.0
    last = len(x) - 1
    width = x.shape[1]
    for i in range(0, len(x), 4):
        row0 = x[i]
        row1 = x[min(i + 1, last)]
        row2 = x[min(i + 2, last)]
        row3 = x[min(i + 3, last)]
        for j in range(len(y)):
            for start in range(0, width, _PARTIAL_SUM):
                stop = min(start + _PARTIAL_SUM, width)
                sum0 = sum1 = sum2 = sum3 = 0.0
                for k in range(unsigned(start), unsigned(stop)):
                    sum0 += row0[k] * y[j, k]
                    sum1 += row1[k] * y[j, k]
                    sum2 += row2[k] * y[j, k]
                    sum3 += row3[k] * y[j, k]
                sums = sum0, sum1, sum2, sum3
                for step in range(min(4, len(x) - i)):
                    out[i + step, j] += sums[step]


def products(x: Floats, y: Floats, out: Floats) -> None:
    """Set out = x·yᵀ. The rows of `out` are whole vectors, and what fills them up is finite."""
    if len(y) <= _FEW_ROWS and y.shape[1] >= _MANY_COLUMNS:
        _by_rows(x, y, out)
    else:
        _by_packing(x, y, out)
