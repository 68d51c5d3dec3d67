"""Gram matrices of Dask arrays: a graph of blocks, which Dask schedules as it sees fit."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk._runtime import allowance, extras
from fastntk.gram import labels
from fastntk.gram.data import checked_copy


def is_lazy(data: object) -> bool:
    """Say whether this is a Dask array or DataFrame; whoever holds one has imported Dask."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(data)


def _of_floats(name: str, frame: Any) -> Any:
    """Return a DataFrame whose partitions have been through the checks of any other table."""
    for label, dtype in frame.dtypes.items():
        if dtype.kind not in "biufO" or str(dtype).startswith("str"):
            raise TypeError(f"{name} must hold real numbers, not {dtype} in column {label!r}")

    def floats(part: Any) -> Any:
        return type(part)(checked_copy(name, part), part.index)

    return frame.map_partitions(floats, meta=dict.fromkeys(range(len(frame.columns)), np.float64))


def _in_row_blocks(name: str, data: Any, most: Any = "auto") -> Any:
    """Return a Dask array whose chunks are whole rows. Data in memory gets `most` to a chunk."""
    array = extras.require("dask.array", "dask")
    if not is_lazy(data):
        return array.from_array(checked_copy(name, data), (most, -1), asarray=False)
    if hasattr(data, "to_dask_array"):
        data = (_of_floats(name, data) if data.ndim == 2 else data).to_dask_array(lengths=True)
    data = array.asanyarray(data)
    checked_copy(name, np.zeros((1,) * data.ndim, data.dtype))  # refuses its axes and type
    if np.isnan(data.shape).any():
        raise ValueError(f"{name} must have known chunk sizes; call compute_chunk_sizes() on it")
    return data.rechunk({1: -1})


def _starts(data: Any) -> Any:
    """Return the number of each chunk's first row, one to a chunk."""
    starts = np.cumsum((0, *data.chunks[0][:-1]))
    return extras.require("dask.array", "dask").from_array(starts, 1)


def _block(xs: Any, x_start: Any, ys: Any, y_start: Any, gram: Any, symmetric: bool) -> Any:
    """Each block above the diagonal is its mirror image's transpose, so symmetry stays exact."""
    (x,), (y,) = xs, ys  # the chunks of a row, which is never cut
    try:
        with allowance.fixed(1):  # Dask decides how many blocks are computed at once
            if symmetric and x_start == y_start and x.shape == y.shape:
                return gram(x)
            return gram(y, x).T if symmetric and x_start < y_start else gram(x, y)
    except ValueError as error:
        starts = " and ".join(map(str, dict.fromkeys([*x_start, *y_start])))
        raise ValueError(f"in the chunks that start at rows {starts}: {error}") from None


def _diagonal(x: Any, diag: Any) -> Any:
    with allowance.fixed(1):
        return diag(x)


def _shared(method: Callable[..., Any]) -> Any:
    """Return a task of its own, so that a worker has one copy of the kernel for all its blocks."""
    return extras.require("dask", "dask").delayed(method, traverse=False)


def matrix(gram: Callable[..., Any], x: Any, y: Any, dtype: np.dtype[Any]) -> Any:
    """Return `gram` of each pair of chunks, as a Dask array."""
    labels.check(x, y)
    symmetric = y is None or y is x
    most = max(max(_in_row_blocks(*(("X", x) if is_lazy(x) else ("Y", y))).chunks[0]), 1)
    left = _in_row_blocks("X", x, most)
    right = left if symmetric else _in_row_blocks("Y", y, most)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"X and Y must be equally wide, not {left.shape[1]} and {right.shape[1]} columns"
        )
    return extras.require("dask.array", "dask").blockwise(
        _block,
        "ij",
        *(left, "ik", _starts(left), "i", right, "jl", _starts(right), "j"),
        adjust_chunks={"i": left.chunks[0], "j": right.chunks[0]},
        align_arrays=False,
        meta=np.empty((0, 0), dtype),
        token="gram",
        gram=_shared(gram),
        symmetric=symmetric,
    )


def diagonal(diag: Callable[[Any], Any], x: Any) -> Any:
    """Return `diag` of each chunk, as a Dask array."""
    return _in_row_blocks("X", x).map_blocks(
        _diagonal, diag=_shared(diag), drop_axis=1, meta=np.empty(0)
    )
