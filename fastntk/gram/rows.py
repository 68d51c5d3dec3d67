"""Users' data as checked float64 rows: the one copy of the input that a Gram matrix needs."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk import _checks, _threads
from fastntk._types import Floats

_SAFE = 2.0**400  # rows whose length is within this factor of 1 can be multiplied as they are
_LONGEST = 1e300
_BLOCK = 1 << 17  # entries that are squared at a time


@dataclass(frozen=True)
class Rows:
    """Row i of the data is scale[i]·matrix[i], less an origin that the caller chose."""

    name: str
    matrix: Any  # a C-ordered ndarray, or a SciPy CSR array with sorted indices
    length: Floats  # of each row of `matrix`
    scale: Floats  # powers of two, nearly always 1
    norm: Floats  # length·scale

    def __len__(self) -> int:
        return len(self.length)

    @property
    def dense(self) -> bool:
        return isinstance(self.matrix, np.ndarray)


def _is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # whoever holds a sparse matrix has imported it
    return sparse is not None and sparse.issparse(data)


def _copy(name: str, data: Any) -> Any:
    if not _is_sparse(data):
        data = _checks.numeric(name, data, booleans=True)
        if data.shape == (0,):
            data = data.reshape(0, 0)
    if data.ndim != 2:
        hint = "; for a single point use reshape(1, -1)" if data.ndim == 1 else ""
        raise ValueError(f"{name} must have 2 axes, one point to a row, not {data.ndim}{hint}")
    if isinstance(data, np.ndarray):
        with np.errstate(over="ignore"):
            return np.array(data, np.float64, order="C")
    _checks.numeric(name, np.empty(0, data.dtype), booleans=True)
    matrix = sys.modules["scipy.sparse"].csr_array(data.astype(np.float64))
    matrix.sum_duplicates()
    return matrix


def _centre(matrices: list[Floats]) -> None:
    """Move the origin into the data along each axis where Sterbenz's lemma makes it exact."""
    low = np.min([matrix.min(axis=0, initial=np.inf) for matrix in matrices], axis=0)
    high = np.max([matrix.max(axis=0, initial=-np.inf) for matrix in matrices], axis=0)
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        exact = np.isfinite(middle) & (abs(high - low) <= abs(middle) / 2)
    if exact.any():
        for matrix in matrices:
            matrix -= np.where(exact, middle, 0.0)


def _entries(matrix: Any, i: int) -> Floats:
    """Return a view of the stored entries of one row."""
    dense = isinstance(matrix, np.ndarray)
    row: Floats = matrix[i] if dense else matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]]
    return row


def _measure(name: str, matrix: Any) -> Rows:
    count = matrix.shape[0]
    length, scale = np.empty(count), np.ones(count)
    with np.errstate(all="ignore"):
        for span in _threads.spans(0, count, max(1, _BLOCK * count // max(matrix.size, 1))):
            length[span] = np.sqrt((matrix[span] * matrix[span]).sum(axis=1))
        for i in np.flatnonzero(~((length > 1 / _SAFE) & (length < _SAFE))).tolist():
            row = _entries(matrix, i)
            largest = abs(row).max(initial=0.0)
            if not np.isfinite(largest):
                raise ValueError(f"{name} must be finite, but row {i} holds NaN or inf")
            if largest:
                scale[i] = np.ldexp(0.5, np.frexp(largest)[1])
                row /= scale[i]
                length[i] = np.sqrt((row * row).sum())
            if length[i] * scale[i] > _LONGEST:
                raise ValueError(f"{name} must have rows shorter than 1e300, but row {i} is not")
        return Rows(name, matrix, length, scale, length * scale)


def read(x: Any, y: Any = None, centre: bool = False) -> tuple[Rows, Rows]:
    """Return the rows of X and of Y, which are one object if there is no Y."""
    matrices = {"X": _copy("X", x)}
    if y is not None and y is not x:
        matrices["Y"] = _copy("Y", y)
        (x_count, x_width), (y_count, y_width) = (matrix.shape for matrix in matrices.values())
        if x_width != y_width and (x_count or x_width) and (y_count or y_width):
            raise ValueError(f"X and Y must be equally wide, not {x_width} and {y_width} columns")
        x_names, y_names = (list(getattr(data, "columns", ())) for data in (x, y))
        if x_names != y_names and set(x_names) == set(y_names):
            raise ValueError("X and Y must have their columns in one order; use Y[X.columns]")
    if centre and all(isinstance(m, np.ndarray) and len(m) for m in matrices.values()):
        _centre(list(matrices.values()))
    rows = [_measure(name, matrix) for name, matrix in matrices.items()]
    return rows[0], rows[-1]
