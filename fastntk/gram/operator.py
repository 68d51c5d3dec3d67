"""A Gram matrix that need not exist: it offers its diagonal, its blocks and its product."""

import sys
from typing import Any, Protocol

import numpy as np

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import matrix
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows, read
from fastntk.gram.space import Space


class Source(Protocol):
    """What an operator asks of a kernel."""

    @property
    def stationary(self) -> bool: ...

    def gram(self, X: Any, Y: Any = None) -> Any: ...

    def _checked_diagonal(self, points: Rows, kind: np.dtype[Any]) -> Floats: ...

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries: ...

    def _space(self) -> Space: ...


class GramOperator:
    """The Gram matrix of some rows in memory, which are a float64 array or a CSR array."""

    def __init__(self, kernel: Source, rows: Any) -> None:
        self.kernel = kernel
        self.rows = rows

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @cached
    def diagonal(self) -> Floats:
        """It refuses the rows that `gram` would, so a zero in it is a true one."""
        return self.kernel._checked_diagonal(read(self.rows)[0], np.dtype(np.float64))

    def check_rows(self) -> None:
        """Refuse them now, and not when the diagonal is first needed."""
        _ = self.diagonal

    @cached
    def trace(self) -> float:
        """The sum of the diagonal, or the largest float if that overflows."""
        with np.errstate(over="ignore"):
            return min(float(self.diagonal.sum()), sys.float_info.max)

    def space(self) -> Space:
        return self.kernel._space()

    def restricted(self, kept: Integers) -> "GramOperator":
        """Return the operator of some of the rows, which are named in ascending order."""
        return self if len(kept) == len(self) else GramOperator(self.kernel, self.rows[kept])

    def block(self, down: Integers, across: Integers | None = None) -> Floats:
        """Return some rows of the matrix, whole or in some of the columns."""
        others = self.rows if across is None else self.rows[across]
        return np.asarray(self.kernel.gram(self.rows[down], others))

    def whole(self) -> Floats:
        return np.asarray(self.kernel.gram(self.rows))

    @cached
    def _tiles(self) -> tuple[Rows, Entries]:
        points, _ = read(self.rows, centre=self.kernel.stationary)
        return points, self.kernel._entries(points, points, None)

    def lower_bands(self, height: int) -> list[Floats]:
        """Return the lower triangle, as `matrix.lower_bands` cuts it."""
        return matrix.lower_bands(*self._tiles, height) if len(self) else []

    def times(self, columns: Floats) -> Floats:
        return matrix.times(*self._tiles, columns)


class DaskOperator(GramOperator):
    """One whose products are left to Dask, which is given their graph as a lazy matrix."""

    def __init__(self, kernel: Source, rows: Any, lazy_matrix: Any, places: Integers) -> None:
        super().__init__(kernel, rows)
        self._lazy_matrix = lazy_matrix
        self._places = places  # of the rows, in that matrix

    def restricted(self, kept: Integers) -> GramOperator:
        if len(kept) == len(self):
            return self
        return DaskOperator(self.kernel, self.rows[kept], self._lazy_matrix, self._places[kept])

    def times(self, columns: Floats) -> Floats:
        padded = np.zeros((len(self._lazy_matrix), columns.shape[1]))
        padded[self._places] = columns
        return np.asarray((self._lazy_matrix @ padded).compute()[self._places])
