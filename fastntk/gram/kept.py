"""A Gram matrix so costly that it is computed once and kept, in memory or else in a temporary file.

Every factorisation, and every step of conjugate gradients, then only reads it.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from fastntk._runtime import disk, machine, threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.operator import GramOperator

_MATRICES_IN_MEMORY = 6  # the kept one, and room for its eigenvectors and a factor


class _Store:
    """The matrix of an operator, from when it is first needed."""

    def __init__(self, source: GramOperator) -> None:
        self._source = source
        self._count = len(source)

    def _empty(self) -> Any:
        size = 8 * self._count**2
        if machine.has_room(_MATRICES_IN_MEMORY * size):
            return np.empty((self._count, self._count))
        folder = Path(tempfile.gettempdir())
        disk.check_room(size, folder, "set TMPDIR to a folder on a larger disk, or use fewer rows")
        with tempfile.TemporaryFile() as file:  # which lasts as long as its map
            return np.memmap(file, np.float64, "w+", shape=(self._count, self._count))

    @property
    def is_filled(self) -> bool:
        return "matrix" in vars(self)

    @cached
    def matrix(self) -> Floats:
        matrix = self._empty()
        self._source.fill(matrix)
        return np.asarray(matrix)


class KeptOperator(GramOperator):
    """Some rows of a kept matrix."""

    def __init__(self, kernel: Any, rows: Any, store: _Store, indices: Integers) -> None:
        super().__init__(kernel, rows)
        self._store = store
        self._indices = indices

    @cached
    def diagonal(self) -> Floats:
        """The matrix's. A model that has its weights from a pickle may never need the rest."""
        if self._store.is_filled:
            return np.asarray(self._store.matrix.diagonal()[self._indices])
        return super().diagonal

    def block(self, down: Integers, across: Integers | None = None) -> Floats:
        columns = self._indices if across is None else self._indices[across]
        return np.asarray(self._store.matrix[np.ix_(self._indices[down], columns)])

    def product(self, columns: Floats) -> Floats:
        padded = np.zeros((len(self._store.matrix), columns.shape[1]))
        padded[self._indices] = columns
        return np.asarray((self._store.matrix @ padded)[self._indices])

    def whole(self) -> Floats:
        return self.block(np.arange(len(self)))

    def lower_bands(self, height: int) -> list[Floats]:
        spans = threads.spans(0, len(self), height)
        return [self.block(np.arange(x.stop), np.arange(x.start, x.stop)).T for x in spans]

    def selected(self, indices: Integers) -> GramOperator:
        return KeptOperator(self.kernel, self.rows[indices], self._store, self._indices[indices])


def if_costly(operator: GramOperator) -> GramOperator:
    """Return an operator that computes no entry twice, unless entries are cheap."""
    if not operator.is_costly:
        return operator
    return KeptOperator(operator.kernel, operator.rows, _Store(operator), np.arange(len(operator)))
