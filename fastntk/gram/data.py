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


def _numbers(name: str, given: Any) -> Any:
    """Return an array of a real type, whose integers float64 does not round."""
    array = checks.numeric(name, given, booleans=True)
    were_floats = getattr(getattr(given, "dtype", None), "kind", "") == "f"
    if not were_floats and array.size and max(float(array.max()), -float(array.min())) >= _WHOLE:
        large = abs(array.astype(np.float64)) >= _WHOLE
        listed = given if isinstance(given, list | tuple) else np.asarray(given)
        originals = np.array(listed, object)
        for x in originals[large]:
            if isinstance(x, numbers.Integral) and int(float(x)) != int(x):
                raise ValueError(
                    f"{name} holds the integer {checks.shown(x)}, which float64 would round; "
                    "subtract an offset, or convert it to float yourself"
                )
    return array


def _empty(name: str, shape: tuple[int, ...]) -> Any:
    checks.memory(8 * math.prod(shape), f"a float64 copy of {name}", "pass fewer rows at a time")
    return np.empty(shape)


def checked_copy(name: str, data: Any) -> Any:
    """Return a table of real numbers as a new float64 matrix, dense or CSR."""
    if hasattr(data, "shape") and hasattr(data, "columns"):
        # As a whole, a table would be cast to one type, in which even dates are numbers.
        matrix = _empty(name, data.shape)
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
        matrix = _empty(name, data.shape)
        with np.errstate(over="ignore"):
            matrix[:] = data
        return matrix
    checks.numeric(name, np.empty(0, data.dtype), booleans=True)
    matrix = sys.modules["scipy.sparse"].csr_array(data, copy=True)
    matrix.sum_duplicates()  # in the given type, as `toarray` does: True and True make True
    _numbers(name, matrix.data)
    return matrix.astype(np.float64, copy=False)
