"""Users' data as checked float64 rows: the input itself if that will do, and else one copy."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import labels
from fastntk.gram.data import checked_copy, empty, is_sparse

_SAFE = 2.0**400  # rows whose length is within this factor of 1 can be multiplied as they are
_LARGEST = 1e300
_BLOCK, _UNCOPIED = 1 << 17, 1 << 20  # entries in hand at a time, with and without a copy
_PLAIN_SUM = 1024  # squares; more are added by halves, to keep their digits


class Storage(NamedTuple):
    """Rows as compiled code takes them: dense ones have a width, and sparse ones are as in CSR."""

    entries: Floats
    columns: Integers
    starts: Integers
    width: int


@dataclass(frozen=True)
class Rows:
    """Row i of the data is scale[i]·matrix[i], less an origin that the caller chose."""

    name: str
    matrix: Any  # a C-ordered ndarray, or a SciPy CSR array with sorted indices
    length: Floats  # of each row of `matrix`
    inverse: Floats  # 1/length, and 0 for a row of zeros
    scale: Floats  # powers of two, nearly always 1
    norm: Floats  # length·scale
    known: dict[Any, Any] = field(default_factory=dict)  # what kernels have made of the rows

    def __len__(self) -> int:
        return len(self.length)

    @property
    def dense(self) -> bool:
        return isinstance(self.matrix, np.ndarray)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def array(self, span: slice) -> Floats:
        """Return some rows as a new dense array, with their scales put back."""
        stored = self.matrix[span]
        block = empty(self.name, stored.shape)
        if self.dense:
            block[:] = stored
        else:
            stored.toarray(out=block)
        block *= self.scale[span, None]
        return np.asarray(block)

    def storage(self, span: slice) -> Storage:
        """Return some rows in the form that compiled code takes."""
        if self.dense:
            block, nothing = self.matrix[span], np.empty(0, np.int64)
            return Storage(block.ravel(), nothing, nothing, block.shape[1])
        starts = self.matrix.indptr[span.start : span.stop + 1].astype(np.int64)
        stored = slice(starts[0], starts[-1])
        columns = self.matrix.indices[stored].astype(np.int64)
        return Storage(self.matrix.data[stored], columns, starts - starts[0], 0)

    def spans(self, most: int) -> list[slice]:
        """Cut the rows into runs of at most so many, and fewer where they store many entries."""
        if self.dense:
            return threads.spans(0, len(self), most)
        return _blocks(self.matrix, most, _BLOCK)


def _blocks(matrix: Any, most: int, entries: int) -> list[slice]:
    """Cut the rows into runs of at most so many rows and, unless a row is longer, entries."""
    count, width = matrix.shape
    if not is_sparse(matrix):
        return threads.spans(0, count, max(1, min(most, entries // max(width, 1))))
    blocks, start, ends = [], 0, matrix.indptr.astype(np.int64)
    while start < count:
        stop = int(ends.searchsorted(ends[start] + entries, "right")) - 1
        blocks.append(slice(start, min(max(stop, start + 1), start + most)))
        start = blocks[-1].stop
    return blocks


def _centre(matrices: list[Floats]) -> Floats:
    """Return an origin in the data along each axis where Sterbenz's lemma makes that exact."""
    low = np.min([matrix.min(axis=0, initial=np.inf) for matrix in matrices], axis=0)
    high = np.max([matrix.max(axis=0, initial=-np.inf) for matrix in matrices], axis=0)
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        exact = np.isfinite(middle) & (abs(high - low) <= abs(middle) / 2)
    return np.where(exact, middle, 0.0)


def _entries(matrix: Any, i: int) -> Floats:
    """Return a view of the stored entries of one row."""
    dense = isinstance(matrix, np.ndarray)
    row: Floats = matrix[i] if dense else matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]]
    return row


def _rescale(name: str, i: int, row: Floats) -> float:
    """Divide a row by the power of two that brings it just into the safe range, and return that."""
    largest = abs(row).max()
    if not np.isfinite(largest):
        raise ValueError(f"{name} must be finite, but row {i} holds NaN or inf")
    scale = float(np.ldexp(0.5 / _SAFE if largest > 1 else 0.5, np.frexp(largest)[1]))
    if largest > _LARGEST or (row / scale * scale != row).any():
        raise ValueError(
            f"{name} must have entries below 1e300, and within a factor of 1e400 of the others in "
            f"their row, but row {i} does not"
        )
    row /= scale
    return scale


def _is_plain(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray) and matrix.shape[1] <= _PLAIN_SUM


def _lengths(matrix: Any) -> Floats:
    if _is_plain(matrix):
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))
    return np.asarray(np.sqrt((matrix * matrix).sum(axis=1)))


def _measure(name: str, matrix: Any, is_ours: bool) -> Rows:
    count = matrix.shape[0]
    length, scale = np.empty(count), np.ones(count)

    def measure(span: slice) -> None:
        with np.errstate(all="ignore"):
            length[span] = _lengths(matrix[span])

    blocks = _blocks(matrix, count, _UNCOPIED if _is_plain(matrix) else _BLOCK)
    threads.for_each(measure, blocks)
    with np.errstate(all="ignore"):
        for i in np.flatnonzero(~((length > 1 / _SAFE) & (length < _SAFE))).tolist():
            if _entries(matrix, i).any():
                matrix, is_ours = matrix if is_ours else matrix.copy(), True
                scale[i] = _rescale(name, i, _entries(matrix, i))
                length[i] = _lengths(matrix[i : i + 1])[0]
        inverse = np.divide(1.0, length, out=np.zeros(count), where=length > 0)
        return Rows(name, matrix, length, inverse, scale, length * scale)


def _matrix(name: str, data: Any) -> Any:
    """Return the data itself if compiled code can take it as it is."""
    is_ready = type(data) is np.ndarray and data.dtype == np.float64 and data.ndim == 2
    return data if is_ready and data.flags.carray else checked_copy(name, data)


def named(name: str, data: Any) -> Rows:
    """Return the rows of one table, which errors will call by this name."""
    matrix = _matrix(name, data)
    return _measure(name, matrix, matrix is not data)


def read(x: Any, y: Any = None, centre: bool = False) -> tuple[Rows, Rows]:
    """Return the rows of X and of Y, which are one object if there is no Y."""
    matrices = {"X": _matrix("X", x)}
    if y is not None and y is not x:
        matrices["Y"] = _matrix("Y", y)
        (x_count, x_width), (y_count, y_width) = (matrix.shape for matrix in matrices.values())
        if x_width != y_width and (x_count or x_width) and (y_count or y_width):
            raise ValueError(f"X and Y must be equally wide, not {x_width} and {y_width} columns")
    labels.check(x, y)
    is_dense = centre and all(isinstance(m, np.ndarray) and len(m) for m in matrices.values())
    if is_dense and (origin := _centre(list(matrices.values()))).any():
        for name, m in matrices.items():
            out = empty(name, m.shape) if m is x or m is y else m
            matrices[name] = np.subtract(m, origin, out=out)
    rows = [_measure(name, m, m is not x and m is not y) for name, m in matrices.items()]
    return rows[0], rows[-1]
