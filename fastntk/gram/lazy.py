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


def _dask_array() -> Any:
    return extras.require("dask.array", "dask")


def _float_frame(name: str, frame: Any) -> Any:
    """Return a DataFrame whose partitions go through the checks of any other table."""
    for label, dtype in frame.dtypes.items():
        if dtype.kind not in "biufO" or str(dtype).startswith("str"):
            raise TypeError(f"{name} must hold real numbers, not {dtype} in column {label!r}")

    def as_floats(partition: Any) -> Any:
        return type(partition)(checked_copy(name, partition), partition.index)

    column_types = dict.fromkeys(range(len(frame.columns)), np.float64)
    return frame.map_partitions(as_floats, meta=column_types)


def _in_row_chunks(name: str, data: Any, height: Any = "auto") -> Any:
    """Return a Dask array whose chunks are whole rows. Data in memory is cut to a height."""
    if not is_lazy(data):
        return _dask_array().from_array(checked_copy(name, data), (height, -1), asarray=False)
    if hasattr(data, "to_dask_array"):  # a DataFrame or a Series
        if data.ndim == 2:
            data = _float_frame(name, data)
        data = data.to_dask_array(lengths=True)
    data = _dask_array().asanyarray(data)
    checked_copy(name, np.zeros((1,) * data.ndim, data.dtype))  # refuses its axes and type
    if np.isnan(data.shape).any():
        raise ValueError(f"{name} must have known chunk sizes; call compute_chunk_sizes() on it")
    return data.rechunk({1: -1})


def _heights(array: Any) -> tuple[int, ...]:
    """Return the number of rows in each chunk."""
    return tuple(array.chunks[0])


def _starts(array: Any) -> Any:
    """Return the number of each chunk's first row, as a Dask array with one number to a chunk."""
    return _dask_array().from_array(np.cumsum((0, *_heights(array)[:-1])), 1)


def _block(
    x_chunks: Any, x_start: Any, y_chunks: Any, y_start: Any, gram: Any, symmetric: bool
) -> Any:
    """Return one block. Above the diagonal it is its mirror image's transpose, to the bit."""
    (x,) = x_chunks  # Dask lists the chunks along a row, and a row is never cut
    (y,) = y_chunks
    try:
        with allowance.fixed(1):  # Dask decides how many blocks are computed at once
            if symmetric and x_start == y_start and x.shape == y.shape:
                return gram(x)
            if symmetric and x_start < y_start:
                return gram(y, x).T
            return gram(x, y)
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
    # A side that is in memory is cut like the lazy one.
    lazy_side = _in_row_chunks("X", x) if is_lazy(x) else _in_row_chunks("Y", y)
    height = max(1, *_heights(lazy_side))
    left = _in_row_chunks("X", x, height)
    right = left if symmetric else _in_row_chunks("Y", y, height)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"X and Y must be equally wide, not {left.shape[1]} and {right.shape[1]} columns"
        )
    return _dask_array().blockwise(
        _block,
        "ij",
        *(left, "ik"),
        *(_starts(left), "i"),
        *(right, "jl"),
        *(_starts(right), "j"),
        adjust_chunks={"i": _heights(left), "j": _heights(right)},
        align_arrays=False,
        meta=np.empty((0, 0), dtype),
        token="gram",
        gram=_shared(gram),
        symmetric=symmetric,
    )


def diagonal(diag: Callable[[Any], Any], x: Any) -> Any:
    """Return `diag` of each chunk, as a Dask array."""
    return _in_row_chunks("X", x).map_blocks(
        _diagonal, diag=_shared(diag), drop_axis=1, meta=np.empty(0)
    )
