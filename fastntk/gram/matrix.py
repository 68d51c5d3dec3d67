"""A whole Gram matrix from its tiles. Of a symmetric one only the lower half is computed."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import allowance, threads
from fastntk._runtime.jit import jit
from fastntk._runtime.progress import track
from fastntk._runtime.simd import load, store, transpose
from fastntk._runtime.types import Floats
from fastntk.gram import dense
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile

_SIDE = 192  # of a tile: it and its companion stay near the L2 cache
_TILE_WORK = 1 << 26  # nanoseconds for one tile, at most, so that Ctrl-C is heard
_COLUMNS_A_NANOSECOND = 16
_BAND = 1024  # tiles between steps of the progress bar, if they are quick
_STRIPS_A_THREAD = 4  # partial products in hand at a time


class Entries(NamedTuple):
    """How a kernel fills a matrix."""

    of: Callable[[Tile], Floats]  # returns a C-ordered array, shaped like the tile's products
    cost: float  # of an entry, roughly, in nanoseconds


def result_type(out: Any, dtype: Any) -> np.dtype[Any]:
    """Return the type of the result, which `out` and `dtype` may each name."""
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a float64 or float32 array, not {type(out).__name__}")
    if out is not None and out.dtype not in (np.float64, np.float32):
        raise TypeError(f"out must be a float64 or float32 array, not {out.dtype}")
    try:
        kind: np.dtype[Any] = np.dtype(
            getattr(out, "dtype", np.float64) if dtype is None else dtype
        )
    except TypeError:
        kind = np.dtype(object)
    if kind not in (np.float64, np.float32):
        raise TypeError(f"dtype must be float64 or float32, not {checks.shown(dtype)}")
    if out is not None and out.dtype != kind == np.float32:
        raise TypeError("out must be a float32 array if dtype is float32, not float64")
    return kind if out is None else out.dtype


def result(out: Any, kind: np.dtype[Any], shape: tuple[int, int], inputs: tuple[Any, Any]) -> Any:
    """Return the array to write into."""
    if out is None:
        remedy = "pass a numpy.memmap as out=, or the rows as a Dask array"
        what = f"a {shape[0]} × {shape[1]} Gram matrix"
        checks.memory(kind.itemsize * shape[0] * shape[1], what, remedy)
        return np.empty(shape, kind)
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out must be writable")
    if any(isinstance(data, np.ndarray) and np.shares_memory(out, data) for data in inputs):
        raise ValueError("out must not overlap X or Y")
    return out


@jit
def _transposed(tile: Floats) -> Floats:
    """Return the transpose, with its rows filled up to a multiple of four."""
    (height, width), last = tile.shape, len(tile) - 1
    out = np.empty((width, -(-height // 4) * 4))
    for i in range(0, height, 4):
        a, b = i * width, min(i + 1, last) * width
        c, d = min(i + 2, last) * width, min(i + 3, last) * width
        for j in range(0, width, 4):
            rows = (
                load(tile, a + j, 4),
                load(tile, b + j, 4),
                load(tile, c + j, 4),
                load(tile, d + j, 4),
            )
            for step, column in enumerate(transpose(rows)):
                store(out, (j + step) * out.shape[1] + i, column)
    return out


@jit
def _mirror(square: Floats) -> None:
    for i in range(len(square)):
        for j in range(i):
            square[j, i] = square[i, j]


def _tiling(left: Rows, right: Rows, entries: Entries) -> tuple[int, float]:
    """Return the side of a tile, and the cost of an entry with its product."""
    is_dense = left.dense and right.dense
    cost = entries.cost + is_dense * left.matrix.shape[1] / _COLUMNS_A_NANOSECOND
    return min(_SIDE, max(math.isqrt(int(_TILE_WORK / cost)) // LANES, 1) * LANES), cost


def _spans(rows: Rows, others: Rows, side: int) -> list[slice]:
    """Cut the rows for tiles of about side² entries, which are longer if the others are few."""
    breadth = min(max(len(others), LANES), side)
    return rows.spans(_even(len(rows), side * side // breadth))


def _even(count: int, most: int) -> int:
    """Return a side of at most about `most` that cuts so many rows into tiles of one size."""
    tiles = math.ceil(count / most)
    tiles += tiles > 3 and tiles % 2  # for two cores, as a thin matrix has just one row of tiles
    return math.ceil(count / tiles / LANES) * LANES


def _tile_times(tile: Floats, vectors: Floats) -> Floats:
    """Return vectors·tileᵀ. BLAS would start threads of its own inside ours."""
    out = np.empty((len(tile), -(-len(vectors) // LANES) * LANES))
    padded = np.zeros((len(vectors), tile.shape[1]))
    padded[:, : vectors.shape[1]] = vectors
    dense.products(tile, padded, out)
    return out[:, : len(vectors)].T


def times(points: Rows, entries: Entries, columns: Floats) -> Floats:
    """Return the Gram matrix times some columns, from tiles that are not kept."""
    spans = points.spans(_tiling(points, points, entries)[0])
    vectors = np.ascontiguousarray(columns.T)
    strips: dict[int, Floats] = {}  # what each row of tiles, with its mirror image, adds

    def multiply(i: int) -> None:
        own = spans[i]
        strip = np.zeros_like(vectors[:, : own.stop])
        for other in spans[: i + 1]:
            values = entries.of(Tile(points, own, points, other))
            width = other.stop - other.start
            values[:, width:] = 0
            strip[:, own] += _tile_times(values, vectors[:, other])
            if other != own:
                strip[:, other] += _tile_times(_transposed(values)[:width], vectors[:, own])
        strips[i] = strip

    total = np.zeros_like(vectors)
    for some in threads.spans(0, len(spans), _STRIPS_A_THREAD * allowance.threads()):
        threads.for_each(multiply, reversed(range(some.start, some.stop)))
        for i in sorted(strips):  # so that the threads' order changes no bit
            total[:, : spans[i].stop] += strips.pop(i)
    return total.T


def lower_bands(points: Rows, entries: Entries, height: int) -> list[Floats]:
    """Return the lower triangle in bands of about so many rows, in Fortran's order.

    A band ends with its square block on the diagonal, whose upper triangle means nothing.
    """
    spans = _spans(points, points, _tiling(points, points, entries)[0])
    bands = []
    for _, grouped in itertools.groupby(spans, lambda span: span.start // height):
        own = list(grouped)
        first = own[0].start
        turned = np.zeros((own[-1].stop, own[-1].stop - first))

        def finish(place: tuple[slice, slice], first: int = first, out: Floats = turned) -> None:
            other, span = place
            values = entries.of(Tile(points, other, points, span))
            out[other, span.start - first : span.stop - first] = values[:, : span.stop - span.start]

        places = [(other, span) for span in own for other in spans if other.start <= span.start]
        threads.for_each(finish, places)
        bands.append(turned.T)
    return bands


def fill(out: Any, left: Rows, right: Rows, entries: Entries) -> None:
    """Write the entries of all pairs of rows, computed in float64 and rounded once."""
    target, symmetric = np.asarray(out), right is left
    side, cost = _tiling(left, right, entries)

    def finish(place: tuple[slice, slice]) -> None:
        rows, columns = place
        height, width = rows.stop - rows.start, columns.stop - columns.start
        values = entries.of(Tile(left, rows, right, columns))
        with np.errstate(under="ignore"):
            if symmetric and rows == columns:
                _mirror(values)
            elif symmetric:
                target[columns, rows] = _transposed(values)[:width, :height]
            target[rows, columns] = values[:, :width]

    down = _spans(left, right, side)
    across = down if symmetric else _spans(right, left, side)
    tiles = min(_BAND, 16 * _TILE_WORK / (cost * side * side))
    for band in track(threads.spans(0, len(down), int(tiles / max(len(across), 1)) + 1), "rows"):
        places = [
            (rows, columns)
            for i, rows in enumerate(down[band], band.start)
            for columns in (across[: i + 1] if symmetric else across)
        ]
        threads.for_each(finish, places)
