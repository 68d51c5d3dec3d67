"""Inner products of a tile of sparse rows with sparse or dense ones.

SciPy's product adds a row's terms one after another, which loses a digit for each tenfold in their
number, and it needs memory for every column, stored or not. Here short runs of terms go into a
compensated sum, and only stored entries cost anything.
"""

import numpy as np

from fastntk._numerics.compensated import Compensated, add
from fastntk._runtime.jit import jit, unsigned
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.rows import Rows, Storage

_RUN = 32  # terms that are added plainly


@jit
def _products(left: Storage, right: Storage, first: Integers, last: Integers, out: Floats) -> None:
    """If `right` is sparse it is stored by columns: entry p of `left` meets first[p] … last[p]."""
    x, columns, starts = left.entries, left.columns, left.starts
    y, owners, width = right.entries, right.columns, right.width
    count = out.shape[1]
    run, error = np.zeros(count), np.empty(count)
    for i in range(len(out)):
        out[i] = error[:] = 0.0
        for start in range(starts[i], starts[i + 1], _RUN):
            for p in range(start, min(start + _RUN, starts[i + 1])):
                if width:
                    for j in range(count):
                        run[j] += x[p] * y[unsigned(j * width + columns[p])]
                else:
                    for q in range(unsigned(first[p]), unsigned(last[p])):
                        run[unsigned(owners[q])] += x[p] * y[q]
            for j in range(count):
                out[i, j], error[j] = add(Compensated(out[i, j], error[j]), run[j])
                run[j] = 0.0


def products(left: Rows, rows: slice, right: Rows, columns: slice) -> Floats:
    """Return left[rows]·right[columns]ᵀ, where at least one of the two is sparse."""
    if left.dense:
        return products(right, columns, left, rows).T
    x, y = left.storage(rows), right.storage(columns)
    out = np.empty((rows.stop - rows.start, columns.stop - columns.start))
    first = last = y.columns
    if not right.dense:
        order = y.columns.argsort()
        keys, owners = y.columns[order], np.repeat(np.arange(out.shape[1]), np.diff(y.starts))
        first, last = keys.searchsorted(x.columns, "left"), keys.searchsorted(x.columns, "right")
        y = y._replace(entries=y.entries[order], columns=owners[order])
    _products(x, y, first, last, out)
    return out
