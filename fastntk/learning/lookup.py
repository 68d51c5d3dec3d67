"""Finding which new rows are training rows, without comparing every pair.

Equal rows have the same largest entry, and few others do. So only the rows that agree in that are
searched for equal ones.
"""

from typing import Any

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.data import is_sparse
from fastntk.learning.solvers.dependencies.balance import without_empty_columns
from fastntk.learning.solvers.dependencies.coincidences import Coincidences

_LOOKED_UP = 4096  # new rows in hand at a time


def _largest_entries(matrix: Any) -> Floats:
    """Return the largest absolute value in each row."""
    if is_sparse(matrix):
        return np.asarray(abs(without_empty_columns(matrix)).max(axis=1).toarray()).ravel()
    return np.asarray(np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0)))


def _stacked(upper: Any, lower: Any) -> Any:
    """Return the rows of two matrices as one, which is CSR if either is."""
    if not (is_sparse(upper) or is_sparse(lower)):
        return np.vstack([upper, lower])
    from scipy import sparse

    return sparse.csr_array(sparse.vstack([sparse.csr_array(upper), sparse.csr_array(lower)]))


def distinct_count(rows: Any) -> int:
    """Return how many rows differ by more than rounding."""
    return len(np.unique(Coincidences(rows).equal_but_for_rounding()))


class RowIndex:
    """Some dense or CSR rows, among which others can be looked up."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows
        self._keys = _largest_entries(rows)

    def find(self, new_rows: Any) -> Integers:
        """Return for each new row the index of the first row that equals it, or else −1."""
        new_keys = _largest_entries(new_rows)
        matches = np.full(new_rows.shape[0], -1)
        candidates = np.flatnonzero(np.isin(new_keys, self._keys))
        for span in threads.spans(0, len(candidates), _LOOKED_UP):
            new = candidates[span]
            old = np.flatnonzero(np.isin(self._keys, new_keys[new]))
            both = _stacked(self._rows[old], new_rows[new])
            first_equal = Coincidences(both).equal()[len(old) :]
            is_old = first_equal < len(old)
            matches[new[is_old]] = old[first_equal[is_old]]
        return matches
