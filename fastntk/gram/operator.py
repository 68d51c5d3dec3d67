"""A Gram matrix that need not exist: it offers its diagonal, its blocks and its product.

That is all that an iterative solver needs, and none of it takes the memory of the whole matrix. A
solver that factorises asks for the matrix in memory as well, either `whole` or as `lower_bands`.

`GramOperator` computes a product from tiles that it does not keep, and `DaskOperator` leaves it to
Dask. Both keep the rows themselves in this process. `kept` has an operator for costly kernels.
"""

import itertools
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

_COSTLY = 500  # nanoseconds for an entry


class Source(Protocol):
    """What an operator asks of a kernel."""

    @property
    def stationary(self) -> bool: ...

    def gram(self, X: Any, Y: Any = None, *, out: Any = None) -> Any: ...

    def _checked_diagonal(self, points: Rows, dtype: np.dtype[Any]) -> Floats: ...

    def _check_rows(self, points: Rows, dtype: np.dtype[Any]) -> None: ...

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries: ...

    def _space(self) -> Space: ...


class GramOperator:
    """The Gram matrix Θ of a kernel on some rows, which are a float64 array or a CSR array."""

    is_distributed = False  # whether the products are computed outside this process's control

    def __init__(self, kernel: Source, rows: Any) -> None:
        self.kernel = kernel
        self.rows = rows

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @cached
    def diagonal(self) -> Floats:
        """K(x, x) at each row. A row at which it underflows is refused, so a zero is a true one."""
        points = read(self.rows)[0] if self.kernel.stationary else self._points
        return self.kernel._checked_diagonal(points, np.dtype(np.float64))

    def beside(self, new_rows: Any, transposed: bool = False) -> Floats:
        """Return the kernel between new rows and these, with what it has already made of these.

        The result is in C's order, also if it is to be `transposed`.
        """
        sides = slice(None, None, -1 if transposed else 1)
        if self.kernel.stationary:  # which centres the two sets of rows together
            return np.asarray(self.kernel.gram(*[new_rows, self.rows][sides]))
        points, _ = read(new_rows)
        self.kernel._check_rows(points, np.dtype(np.float64))
        left, right = [points, self._points][sides]
        values = np.empty((len(left), len(right)))
        matrix.fill(values, left, right, self.kernel._entries(left, right, None))
        return values

    def block(self, down: Integers, across: Integers | None = None) -> Floats:
        """Return the rows `down` of Θ, in the columns `across` or else in all of them."""
        others = self.rows if across is None else self.rows[across]
        return np.asarray(self.kernel.gram(self.rows[down], others))

    def product(self, columns: Floats) -> Floats:
        """Return Θ·columns."""
        return matrix.times(self._points, self._entries, columns)

    def whole(self) -> Floats:
        """Return Θ in memory."""
        return np.asarray(self.kernel.gram(self.rows))

    def fill(self, out: Any) -> None:
        """Write Θ into an array."""
        matrix.fill(out, self._points, self._points, self._entries)

    def lower_bands(self, height: int) -> list[Floats]:
        """Return the lower triangle of Θ in memory, as `matrix.lower_bands` cuts it."""
        if not len(self):
            return []
        return matrix.lower_bands(self._points, self._entries, height)

    def check_rows(self) -> None:
        """Refuse the rows that `gram` would, without waiting until the diagonal is needed."""
        points = read(self.rows)[0] if self.kernel.stationary else self._points
        self.kernel._check_rows(points, np.dtype(np.float64))

    @property
    def is_costly(self) -> bool:
        """Whether an entry takes far longer to compute than to read from a disk."""
        return len(self) > 1 and self._entries.cost > _COSTLY

    @cached
    def trace(self) -> float:
        """The sum of the diagonal, or the largest float if that overflows."""
        with np.errstate(over="ignore"):
            return min(float(self.diagonal.sum()), sys.float_info.max)

    def space(self) -> Space:
        """Return the functions that the kernel can fit."""
        return self.kernel._space()

    def restricted(self, kept: Integers) -> "GramOperator":
        """Return the operator of some of the rows, whose indices are in ascending order."""
        return self if len(kept) == len(self) else self.selected(kept)

    def selected(self, indices: Integers) -> "GramOperator":
        """Return the operator of some of the rows, in any order."""
        return GramOperator(self.kernel, self.rows[indices])

    def local(self) -> "GramOperator":
        """Return an operator of the same matrix that keeps nothing alive outside this process."""
        return self

    @cached
    def _points(self) -> Rows:
        points, _ = read(self.rows, centre=self.kernel.stationary)
        return points

    @cached
    def _entries(self) -> Entries:
        return self.kernel._entries(self._points, self._points, None)


class DaskOperator(GramOperator):
    """A Gram matrix whose products Dask computes, block by block.

    `lazy_matrix` is a Gram matrix as a Dask array. If it has more rows than `rows`, then `indices`
    says which of them those are.
    """

    is_distributed = True

    def __init__(
        self, kernel: Source, rows: Any, lazy_matrix: Any, indices: Integers | None = None
    ) -> None:
        super().__init__(kernel, rows)
        self._lazy_matrix = lazy_matrix
        self._indices = np.arange(len(self)) if indices is None else indices

    def product(self, columns: Floats) -> Floats:
        padded = np.zeros((len(self._lazy_matrix), columns.shape[1]))
        padded[self._indices] = columns
        products = (self._lazy_matrix @ padded).compute()
        return np.asarray(products[self._indices])

    def selected(self, indices: Integers) -> GramOperator:
        rows = self.rows[indices]
        return DaskOperator(self.kernel, rows, self._lazy_matrix, self._indices[indices])

    def fill(self, out: Any) -> None:
        """Compute the lower half by bands of chunks, and mirror it. It must have all its rows."""
        for start, stop in itertools.pairwise(np.cumsum([0, *self._lazy_matrix.chunks[0]])):
            band = self._lazy_matrix[start:stop, :stop].compute()
            out[:stop, start:stop] = band.T
            out[start:stop, :stop] = band

    def local(self) -> GramOperator:
        return GramOperator(self.kernel, self.rows)
