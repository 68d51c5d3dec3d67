"""Gram matrices: BLAS writes inner products into the result, and tiles turn them into entries.

The two take turns on bands of rows, so that BLAS's threads and ours do not compete. Of a symmetric
matrix only the lower half is computed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._numerics import polynomials
from fastntk._runtime import threads
from fastntk._runtime.jit import jit, unsigned
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.gram import sparse
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile

_SIDE = 256  # of a tile: it and its companion stay near the L2 cache
_TILE_WORK = 1 << 26  # entries times their cost in one tile, about a tenth of a second
_PANEL = 512  # rows in one call to BLAS
_PRODUCT_WORK = 1 << 32  # multiply-adds in one call to BLAS, so that Ctrl-C is heard
_BAND = 1 << 25  # entries in a band


def _result(out: Any, shape: tuple[int, int], inputs: tuple[Any, Any]) -> Floats:
    if out is None:
        remedy = "pass a numpy.memmap as out="
        checks.memory(8 * shape[0] * shape[1], f"a {shape[0]} × {shape[1]} Gram matrix", remedy)
        return np.empty(shape)
    if not isinstance(out, np.ndarray) or out.dtype != np.float64:
        raise TypeError(f"out must be a float64 array, not {getattr(out, 'dtype', type(out))}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out must be writable")
    if any(isinstance(data, np.ndarray) and np.shares_memory(out, data) for data in inputs):
        raise ValueError("out must not overlap X or Y")
    return out


@jit
def _copy_transposed(tile: Floats, out: Floats) -> None:
    for first in range(0, tile.shape[0], 8):  # a cache line of each row of `out`
        for j in range(tile.shape[1]):
            for i in range(unsigned(first), unsigned(min(first + 8, tile.shape[0]))):
                out[j, i] = tile[i, j]


def _multiply(left: Rows, band: slice, right: Rows, out: Floats) -> None:
    x, y = left.matrix, right.matrix
    work = _PRODUCT_WORK // max(x.shape[1], 1)
    side = max(1, min(_PANEL, math.isqrt(work)))
    for rows in threads.spans(band.start, band.stop, side):
        blocks = threads.spans(0, rows.start if right is left else len(right), work // side)
        if right is left:
            blocks.append(rows)  # NumPy sees that this one is symmetric
        for columns in blocks:
            with np.errstate(under="ignore"):
                np.matmul(x[rows], y[columns].T, out=out[rows, columns])


def matrix(
    left: Rows,
    right: Rows,
    entries: Callable[[Tile], Floats],
    cost: int,
    out: Any,
    inputs: tuple[Any, Any],
) -> Floats:
    """Return the matrix of `entries`, each of which takes about `cost` nanoseconds."""
    result = _result(out, (len(left), len(right)), inputs)
    if not result.size:
        return result
    target, symmetric, dense = np.asarray(result), right is left, left.dense and right.dense
    side = max(1, min(_SIDE, math.isqrt(_TILE_WORK // cost)))
    above = np.triu(np.ones((min(side, len(left)),) * 2, bool), 1)

    def mirror(square: Floats) -> None:
        np.copyto(square, square.T, where=above[: len(square), : len(square)])

    def finish(place: tuple[slice, slice]) -> None:
        rows, columns = place
        tile = Tile(left, rows, right, columns, polynomials.lanes(target[place].size))
        products = target[place] if dense else sparse.products(left, rows, right, columns)
        tile.shaped(tile.flat)[:] = products
        if symmetric and rows == columns:  # BLAS may have filled only the lower half
            mirror(tile.shaped(tile.flat))
        values = entries(tile)
        if symmetric and rows == columns:
            mirror(values)
        elif symmetric:
            _copy_transposed(values, target[columns, rows])
        target[place] = values

    down, across = left.spans(side), right.spans(side)
    height = max(1, min(_BAND, 8 * _TILE_WORK // cost) // (len(right) * side))
    for band in track(threads.spans(0, len(down), height), "rows"):
        if dense:
            _multiply(left, slice(down[band.start].start, down[band.stop - 1].stop), right, target)
        places = [
            (rows, columns)
            for i, rows in enumerate(down[band], band.start)
            for columns in (across[: i + 1] if symmetric else across)
        ]
        threads.for_each(finish, places)
    return result
