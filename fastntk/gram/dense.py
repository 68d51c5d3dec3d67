"""Inner products of a tile of dense rows.

BLAS would be no faster, and its threads would compete with ours. This way a tile is multiplied,
turned into entries and written out by one thread, while it is in that core's cache, and its bits
do not depend on the number of threads.
"""

import numpy as np

from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.simd import REGISTER, Vector, load, repeat, store, transpose
from fastntk._runtime.types import Floats

_WIDTH = 2 * REGISTER  # six rows of this many sums leave just enough registers for the factors
_RUN = 256  # terms added in registers; so many columns of _WIDTH rows stay in the L1 cache
_FEW, _LONG = 4, 64  # so few rows of so many columns would leave most of a panel's lanes idle


@inline
def _pack(y: Floats, first: int, start: int, stop: int, panel: Floats) -> None:
    """Set the panel to y[first:][:_WIDTH, start:stop], transposed; the last row fills any gap."""
    whole, width = (stop - start) // 4 * 4, y.shape[1]
    for j in range(0, _WIDTH, 4):
        a, b = min(first + j, len(y) - 1) * width, min(first + j + 1, len(y) - 1) * width
        c, d = min(first + j + 2, len(y) - 1) * width, min(first + j + 3, len(y) - 1) * width
        for k in range(start, start + whole, 4):
            rows = load(y, a + k, 4), load(y, b + k, 4), load(y, c + k, 4), load(y, d + k, 4)
            for step, column in enumerate(transpose(rows)):
                store(panel, (k - start + step) * _WIDTH + j, column)
    for k in range(start + whole, stop):
        for j in range(_WIDTH):
            panel[k - start, j] = y[unsigned(min(first + j, len(y) - 1)), unsigned(k)]


@inline
def _put(out: Floats, i: int, j: int, sums: Vector, onto_earlier: bool) -> None:
    if i < len(out):
        at = i * out.shape[1] + j
        store(out, at, sums + load(out, at, _WIDTH) if onto_earlier else sums)


@jit
def _by_panels(x: Floats, y: Floats, out: Floats) -> None:
    width, last, panel = x.shape[1], len(x) - 1, np.empty((_RUN, _WIDTH))
    runs = max(-(-width // _RUN), 1)
    for run in range(runs):
        start, stop = width * run // runs, width * (run + 1) // runs
        for j in range(0, out.shape[1], _WIDTH):
            _pack(y, j, start, stop, panel)
            for i in range(0, len(x), 6):
                at0, at1 = i * width + start, min(i + 1, last) * width + start
                at2, at3 = min(i + 2, last) * width + start, min(i + 3, last) * width + start
                at4, at5 = min(i + 4, last) * width + start, min(i + 5, last) * width + start
                sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = repeat(0.0, _WIDTH)
                for k in range(stop - start):
                    column = load(panel, k * _WIDTH, _WIDTH)
                    sum0 += load(x, at0 + k, 1) * column
                    sum1 += load(x, at1 + k, 1) * column
                    sum2 += load(x, at2 + k, 1) * column
                    sum3 += load(x, at3 + k, 1) * column
                    sum4 += load(x, at4 + k, 1) * column
                    sum5 += load(x, at5 + k, 1) * column
                _put(out, i, j, sum0, run > 0)
                _put(out, i + 1, j, sum1, run > 0)
                _put(out, i + 2, j, sum2, run > 0)
                _put(out, i + 3, j, sum3, run > 0)
                _put(out, i + 4, j, sum4, run > 0)
                _put(out, i + 5, j, sum5, run > 0)


@jit_sums
def _by_rows(x: Floats, y: Floats, out: Floats) -> None:
    """Read x once and in order, four rows at a time, as memory sets the pace."""
    out[:], last = 0.0, len(x) - 1
    for i in range(0, len(x), 4):
        a, b, c, d = x[i], x[min(i + 1, last)], x[min(i + 2, last)], x[min(i + 3, last)]
        for j in range(len(y)):
            for start in range(0, len(a), 4 * _RUN):
                sum0 = sum1 = sum2 = sum3 = 0.0
                for k in range(unsigned(start), unsigned(min(start + 4 * _RUN, len(a)))):
                    sum0 += a[k] * y[j, k]
                    sum1 += b[k] * y[j, k]
                    sum2 += c[k] * y[j, k]
                    sum3 += d[k] * y[j, k]
                sums = sum0, sum1, sum2, sum3
                for step in range(min(4, len(x) - i)):
                    out[i + step, j] += sums[step]


def products(x: Floats, y: Floats, out: Floats) -> None:
    """Set out = x·yᵀ. Its rows are whole vectors, and what fills them up is finite."""
    is_thin = len(y) <= _FEW and y.shape[1] >= _LONG
    (_by_rows if is_thin else _by_panels)(x, y, out)
