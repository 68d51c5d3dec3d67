"""Users' arrays and tables as float64 matrices that hold the same numbers."""

import math
import numbers
import sys
from typing import Any

import numpy as np

from fastntk._arguments import checks

_WHOLE = 2.0**53  # float64 holds every integer up to here


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # whoever holds a sparse matrix has imported it
    return sparse is not None and sparse.issparse(data)


def _columns(table: Any) -> Any:
    """Yield those of pandas, Polars or Arrow."""
    if hasattr(table, "iloc"):
        return (column for _, column in table.items())
    return table.iter_columns() if hasattr(table, "iter_columns") else iter(table.columns)


def _first_rounded(integers: Any) -> int | None:
    """Return an entry of an array of whole numbers that float64 would round."""
    chunks: Any = np.nditer(integers, ["buffered", "external_loop"])
    for some in chunks:
        sizes = abs(some).astype(np.uint64)
        odd_parts = sizes // np.maximum(sizes & -sizes, 1)
        if len(rounded := some[odd_parts >= np.uint64(_WHOLE)]):
            return int(rounded[0])
    return None


def _first_rounded_among(objects: Any) -> int | None:
    integers = (int(x) for x in objects if isinstance(x, numbers.Integral))
    return next((x for x in integers if int(float(x)) != x), None)


def _numbers(name: str, given: Any) -> Any:
    """Return an array of a real type, whose integers float64 does not round."""
    array = checks.numeric(name, given, booleans=True)
    were_floats = getattr(getattr(given, "dtype", None), "kind", "") == "f"
    if were_floats or not array.size or max(float(array.max()), -float(array.min())) < _WHOLE:
        return array
    if array.dtype.kind in "iu":
        rounded = _first_rounded(array)
    else:  # a mixture, whose integers the conversion has hidden
        originals = np.array(
            given if isinstance(given, list | tuple) else np.asarray(given), object
        )
        rounded = _first_rounded_among(originals[abs(array.astype(np.float64)) >= _WHOLE])
    if rounded is not None:
        raise ValueError(
            f"{name} holds the integer {checks.shown(rounded)}, which float64 would round; "
            "subtract an offset, or convert it to float yourself"
        )
    return array


def empty(name: str, shape: tuple[int, ...]) -> Any:
    """Return room for a copy of some rows."""
    checks.memory(8 * math.prod(shape), f"a float64 copy of {name}", "pass fewer rows at a time")
    return np.empty(shape)


def checked_copy(name: str, data: Any) -> Any:
    """Return a table of real numbers as a new float64 matrix, dense or CSR."""
    if hasattr(data, "shape") and hasattr(data, "columns"):
        # As a whole, a table would be cast to one type, in which even dates are numbers.
        matrix = empty(name, data.shape)
        for j, column in enumerate(_columns(data)):
            matrix[:, j] = _numbers(name, column)
        return matrix
    if not is_sparse(data):
        data = _numbers(name, data)
        if data.shape == (0,):
            data = data.reshape(0, 0)
    if data.ndim != 2:
        hint = "; for a single point use reshape(1, -1)" if data.ndim == 1 else ""
        raise ValueError(f"{name} must have 2 axes, one point to a row, not {data.ndim}{hint}")
    if isinstance(data, np.ndarray):
        matrix = empty(name, data.shape)
        with np.errstate(over="ignore"):
            matrix[:] = data
        return matrix
    checks.numeric(name, np.empty(0, data.dtype), booleans=True)
    matrix = sys.modules["scipy.sparse"].csr_array(data, copy=True)
    matrix.sum_duplicates()  # in the given type, as `toarray` does: True and True make True
    _numbers(name, matrix.data)
    return matrix.astype(np.float64, copy=False)
