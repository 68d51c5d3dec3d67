"""Inner products of a tile of sparse rows with sparse or dense ones.

SciPy's product adds a row's terms one after another, which loses a digit for each tenfold in their
number, and it needs memory for every column, stored or not. Here short partial sums go into a
compensated sum, and only stored entries cost anything.
"""

from typing import NamedTuple

import numpy as np

from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime.jit import jit, unsigned
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.rows import Rows, Storage

_PARTIAL_SUM = 32  # terms that are added plainly


class _Partners(NamedTuple):
    """The right rows, arranged so that a stored entry of the left ones finds its partners.

    Dense rows have a width, and keep their `entries` as they are. Sparse rows have the width 0, and
    their entries are sorted by column: left entry p shares its column with first[p] ≤ q < stop[p].
    """

    entries: Floats
    width: int
    rows: Integers  # of each sparse entry
    first: Integers
    stop: Integers


def _partners(left: Storage, right: Storage, is_dense: bool) -> _Partners:
    if is_dense:
        nothing = np.empty(0, np.int64)
        return _Partners(right.entries, right.width, rows=nothing, first=nothing, stop=nothing)
    by_column = right.columns.argsort()
    columns = right.columns[by_column]
    rows = np.repeat(np.arange(len(right.starts) - 1), np.diff(right.starts))
    return _Partners(
        right.entries[by_column],
        width=0,
        rows=rows[by_column],
        first=columns.searchsorted(left.columns, "left"),
        stop=columns.searchsorted(left.columns, "right"),
    )


@jit
def _products(left: Storage, right: _Partners, out: Floats) -> None:
    """Set out[i, j] = Σ_k x[i, k]·y[j, k], over the columns k that row i of x stores."""
    x = left.entries
    y = right.entries
    count = out.shape[1]
    partial = np.zeros(count)
    errors = np.empty(count)
    for i in range(len(out)):
        out[i] = 0.0
        errors[:] = 0.0
        row_stop = left.starts[i + 1]
        for start in range(left.starts[i], row_stop, _PARTIAL_SUM):
            for p in range(start, min(start + _PARTIAL_SUM, row_stop)):
                if right.width:
                    for j in range(count):
                        partial[j] += x[p] * y[unsigned(j * right.width + left.columns[p])]
                else:
                    for q in range(unsigned(right.first[p]), unsigned(right.stop[p])):
                        partial[unsigned(right.rows[q])] += x[p] * y[q]
            for j in range(count):
                out[i, j], errors[j] = add(Compensated(out[i, j], errors[j]), partial[j])
                partial[j] = 0.0


def products(left: Rows, rows: slice, right: Rows, columns: slice) -> Floats:
    """Return left[rows]·right[columns]ᵀ, where at least one of the two is sparse."""
    if left.dense:
        return products(right, columns, left, rows).T
    stored = left.storage(rows)
    out = np.empty((rows.stop - rows.start, columns.stop - columns.start))
    _products(stored, _partners(stored, right.storage(columns), right.dense), out)
    return out
