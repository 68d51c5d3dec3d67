"""Users' training data, checked once for all that learns from it."""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.types import Floats
from fastntk.gram import labels as column_labels
from fastntk.gram import lazy
from fastntk.gram.data import checked_copy, is_sparse

_LARGEST = 1e150  # label, whose square must fit


def points(name: str, given: Any) -> Any:
    """Return rows in memory, as a finite float64 matrix that is dense or CSR."""
    column_labels.check_rows(name, given)
    matrix = checked_copy(name, given.compute() if lazy.is_lazy(given) else given)
    bad = np.flatnonzero(~np.isfinite(matrix.data if is_sparse(matrix) else matrix))
    if len(bad):
        row = (
            matrix.indptr.searchsorted(bad[0], "right") - 1
            if is_sparse(matrix)
            else bad[0] // matrix.shape[1]
        )
        raise ValueError(f"{name} must be finite, but row {row} is not")
    return matrix


def labels(y: Any, count: int, X: Any = None) -> Floats:
    """Return a vector, or a matrix with a column for each output. X may be its `header`."""
    column_labels.check_outputs(X, y)
    y = y.compute() if lazy.is_lazy(y) else y
    values = checked_copy("y", y) if hasattr(y, "columns") else y.toarray() if is_sparse(y) else y
    found: Floats = checks.numeric("y", values, booleans=True).astype(np.float64)
    if found.ndim not in (1, 2) or len(found) != count or not found.size:
        raise ValueError(
            f"y must have a label or a row of labels for each of the {count} rows of X, of which "
            f"there must be some, not the shape {found.shape}"
        )
    if not (fits := (abs(found) <= _LARGEST).reshape(count, -1).all(axis=1)).all():
        raise ValueError(f"y must be finite and below 1e150, but row {fits.argmin()} is not")
    return found
