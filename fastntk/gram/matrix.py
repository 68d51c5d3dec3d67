"""A whole Gram matrix, or its product with some columns, from its tiles.

This is the one loop over tiles: a kernel only says how to fill one of them, as `Entries`. Tiles go
to threads, and of a symmetric matrix only those in the lower half are computed.
"""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import allowance, progress, threads
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import store
from fastntk._runtime.types import Floats
from fastntk.gram import dense
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, padded

_SIDE = 192  # of a tile; its products and its entries then stay near the L2 cache
TILE_COST = 1 << 26  # nanoseconds for one tile, at most, so that Ctrl-C is heard
COLUMNS_A_NANOSECOND = 16  # in an inner product
_BATCH_TILES = 1024  # between steps of the progress bar, at most
_BATCH_COST = 16 * TILE_COST  # the same in nanoseconds
_LONG = 1e9  # nanoseconds for a matrix, below which a progress bar is not worth its import
_BAR = "Gram matrix: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
_STRIPS_A_THREAD = 4  # partial products in hand at a time
_TYPES = (np.float64, np.float32)


class Entries(NamedTuple):
    """How a kernel fills a matrix."""

    of: Callable[[Tile], Floats]  # returns a C-ordered array, of the tile's shape
    cost: float  # of an entry, roughly, in nanoseconds
    own_side: int | None = (
        None  # of the tiles of a kernel that shares each among the threads itself
    )


def _checked_dtype(dtype: Any) -> np.dtype[Any]:
    complaint = f"dtype must be float64 or float32, not {checks.shown(dtype)}"
    try:
        checked: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        raise TypeError(complaint) from None
    if checked not in _TYPES:
        raise TypeError(complaint)
    return checked


def result_type(out: Any, dtype: Any) -> np.dtype[Any]:
    """Return the type of the result, which `out` and `dtype` may each name."""
    if out is None or isinstance(out, str | os.PathLike):
        return np.dtype(np.float64) if dtype is None else _checked_dtype(dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(
            f"out must be a float64 or float32 array, or a path, not {type(out).__name__}"
        )
    if out.dtype not in _TYPES:
        raise TypeError(f"out must be a float64 or float32 array, not {out.dtype}")
    if dtype is not None and _checked_dtype(dtype) == np.float32 and out.dtype == np.float64:
        raise TypeError("out must be a float32 array if dtype is float32, not float64")
    return np.dtype(out.dtype)


def result(out: Any, dtype: np.dtype[Any], shape: tuple[int, int], inputs: tuple[Any, Any]) -> Any:
    """Return the array to write into."""
    if out is None:
        height, width = shape
        remedy = "pass a file's path as out=, or the rows as a Dask array"
        checks.memory(dtype.itemsize * height * width, f"a {height} × {width} Gram matrix", remedy)
        return np.empty(shape, dtype)
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out must be writable")
    if any(isinstance(data, np.ndarray) and np.shares_memory(out, data) for data in inputs):
        raise ValueError("out must not overlap X or Y")
    return out


@jit
def _transposed(values: Floats) -> Floats:
    """Return the transpose of a tile's array, with its rows filled up to a multiple of four."""
    height, width = values.shape
    out = np.empty((width, -(-height // 4) * 4))
    for i in range(0, height, 4):
        for j in range(0, width, 4):
            for step, column in enumerate(dense.four_columns(values, i, j)):
                store(out, (j + step) * out.shape[1] + i, column)
    return out


@jit
def mirror(square: Floats) -> None:
    """Copy the lower triangle onto the upper one."""
    for i in range(len(square)):
        for j in range(i):
            square[j, i] = square[i, j]


def _entry_cost(left: Rows, right: Rows, entries: Entries) -> float:
    """Return the nanoseconds for an entry, with its inner product."""
    if left.dense and right.dense:
        return entries.cost + left.width / COLUMNS_A_NANOSECOND
    return entries.cost


def _side(entry_cost: float) -> int:
    """Return the side of a square tile, which is a multiple of LANES."""
    affordable = math.isqrt(int(TILE_COST / entry_cost))
    return min(_SIDE, max(affordable // LANES, 1) * LANES)


def _even_length(count: int, most: int) -> int:
    """Return a length of at most about `most` that cuts so many rows into spans of one size."""
    spans = math.ceil(count / most)
    if spans > 3 and spans % 2:  # two cores share them evenly, if the matrix is one tile wide
        spans += 1
    return padded(math.ceil(count / spans))


def _spans(rows: Rows, others: Rows, side: int) -> list[slice]:
    """Cut the rows for tiles of about side² entries, which are longer if the others are few."""
    breadth = min(max(len(others), LANES), side)
    return rows.spans(_even_length(len(rows), side * side // breadth))


def tile_spans(left: Rows, right: Rows, entry_cost: float) -> tuple[list[slice], list[slice]]:
    """Return the rows and the columns of a matrix's tiles."""
    side = _side(entry_cost)
    down = _spans(left, right, side)
    return down, down if right is left else _spans(right, left, side)


class Tiling:
    """The tiles of a matrix, row by row. Their order depends only on the rows and the cost."""

    def __init__(self, left: Rows, right: Rows, entries: Entries) -> None:
        self._left = left
        self._right = right
        self._entries = entries
        self._is_symmetric = right is left
        entry_cost = _entry_cost(left, right, entries)
        if entries.own_side:
            self._down = left.spans(entries.own_side)
            self._across = right.spans(entries.own_side)
            self._batch = 1
        else:
            self._down, self._across = tile_spans(left, right, entry_cost)
            affordable = _BATCH_COST / (entry_cost * _side(entry_cost) ** 2)
            self._batch = max(int(min(_BATCH_TILES, affordable)), 2 * allowance.threads())
        self._is_long = entry_cost * len(left) * len(right) > _LONG

    def __len__(self) -> int:
        count = len(self._down)
        return count * (count + 1) // 2 if self._is_symmetric else count * len(self._across)

    def _spans(self) -> Iterator[tuple[slice, slice]]:
        for i, rows in enumerate(self._down):
            for columns in self._across[: i + 1] if self._is_symmetric else self._across:
                yield rows, columns

    def _write(self, target: Any, span_pair: tuple[slice, slice]) -> None:
        rows, columns = span_pair
        tile = Tile(self._left, rows, self._right, columns)
        values = self._entries.of(tile)
        with np.errstate(under="ignore"):
            if tile.is_diagonal():
                mirror(values)
            elif self._is_symmetric:
                target[columns, rows] = _transposed(values)[: tile.width, : tile.height]
            target[rows, columns] = values[:, : tile.width]

    def fill(self, out: Any, done: int = 0, report: Callable[[int], object] | None = None) -> None:
        """Write the tiles after those that are done, and `report` that number as it grows."""
        write = functools.partial(self._write, np.asarray(out))  # as slicing a memmap is slow
        spans = itertools.islice(self._spans(), done, None)
        with contextlib.ExitStack() as stack:
            bar = (
                stack.enter_context(progress.bar(len(self), _BAR, done)) if self._is_long else None
            )
            while batch := list(itertools.islice(spans, self._batch)):
                threads.for_each(write, batch)
                done += len(batch)
                if report:
                    report(done)
                if bar is not None:
                    bar.update(len(batch))


def fill(out: Any, left: Rows, right: Rows, entries: Entries) -> None:
    """Write the entries of all pairs of rows, computed in float64 and rounded once."""
    Tiling(left, right, entries).fill(out)


def lower_bands(points: Rows, entries: Entries, height: int) -> list[Floats]:
    """Return the lower triangle in bands of about so many rows, in Fortran's order.

    A band ends with its square block on the diagonal, whose upper triangle means nothing.
    """

    def write(transposed_band: Floats, first_row: int, span_pair: tuple[slice, slice]) -> None:
        rows, columns = span_pair
        tile = Tile(points, columns, points, rows)
        within_band = slice(rows.start - first_row, rows.stop - first_row)
        transposed_band[columns, within_band] = entries.of(tile)[:, : tile.width]

    spans = _spans(points, points, _side(_entry_cost(points, points, entries)))
    bands = []
    for _, group in itertools.groupby(spans, lambda span: span.start // height):
        band_spans = list(group)
        first_row = band_spans[0].start
        stop_row = band_spans[-1].stop
        transposed_band = np.zeros((stop_row, stop_row - first_row))
        span_pairs = [
            (rows, columns)
            for rows in band_spans
            for columns in spans
            if columns.start <= rows.start
        ]
        threads.for_each(functools.partial(write, transposed_band, first_row), span_pairs)
        bands.append(transposed_band.T)
    return bands


def _tile_times(values: Floats, vectors: Floats) -> Floats:
    """Return vectors·valuesᵀ. BLAS would start threads of its own inside ours."""
    out = np.empty((len(values), padded(len(vectors))))
    filled_vectors = np.zeros((len(vectors), values.shape[1]))
    filled_vectors[:, : vectors.shape[1]] = vectors
    dense.products(values, filled_vectors, out)
    return out[:, : len(vectors)].T


def times(points: Rows, entries: Entries, columns: Floats) -> Floats:
    """Return the Gram matrix times some columns, from tiles that are not kept.

    A *strip* is what one row of tiles in the lower half and its mirror image add to the product.
    """
    spans = points.spans(_side(_entry_cost(points, points, entries)))
    vectors = np.ascontiguousarray(columns.T)
    strips: dict[int, Floats] = {}

    def compute_strip(i: int) -> None:
        rows = spans[i]
        strip = np.zeros_like(vectors[:, : rows.stop])
        for others in spans[: i + 1]:
            tile = Tile(points, rows, points, others)
            values = entries.of(tile)
            values[:, tile.width :] = 0
            strip[:, rows] += _tile_times(values, vectors[:, others])
            if not tile.is_diagonal():
                mirrored = _transposed(values)[: tile.width]
                strip[:, others] += _tile_times(mirrored, vectors[:, rows])
        strips[i] = strip

    total = np.zeros_like(vectors)
    for batch in threads.spans(0, len(spans), _STRIPS_A_THREAD * allowance.threads()):
        longest_first = reversed(range(batch.start, batch.stop))
        threads.for_each(compute_strip, longest_first)
        for i in sorted(strips):  # so that the threads' order changes no bit
            total[:, : spans[i].stop] += strips.pop(i)
    return total.T
