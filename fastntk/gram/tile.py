"""The geometry of one tile of a Gram matrix: from inner products to angles or to distances.

An angle is held as its *gap*, 1 − |cos θ| with the sign of the cosine, which keeps its digits both
near 0 and near π. Most pairs take it from their inner product. That leaves too few digits for rows
that are nearly parallel or nearly equal, so those few pairs are measured again by `pairs`.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastntk._runtime.cached import cached
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.gram import dense, pairs, sparse
from fastntk.gram.rows import Rows

Entry = TypeVar("Entry", bound=np.generic)

# The rows of a tile's arrays are filled up to a multiple of this. So many independent sums hide the
# latency of Horner's rule.
LANES = 16
NEAR = 0.25  # past this angle from 0 and π, a rounded cosine is good enough for any kernel
_CLOSE = 1 / 128  # ‖x − y‖²/(‖x‖² + ‖y‖²); below it, inner products keep under 13 digits of it
_LEAST_GAP = 1e-100  # as good as 0, but with a sign that a comparison sees
_LEAST_FLOAT = 5e-324
_WIDE = 4096  # columns that add one more unit to the rounding error of an inner product


@jit
def _to_gaps(
    products: Floats, x_inverse: Floats, y_inverse: Floats, limit: float, out: Floats
) -> int:
    """Write the gaps of cos θ = x·y/‖x‖‖y‖, and count those whose size is below a limit."""
    count = 0
    for i in range(len(x_inverse)):
        for j in range(len(y_inverse)):
            cosine = products[i, j] * x_inverse[i] * y_inverse[j]
            size = 1 - abs(cosine)
            out[i, j] = math.copysign(size, cosine)
            count += size < limit
    return count


@jit
def _to_distances(
    products: Floats,
    x_inverse: Floats,
    y_inverse: Floats,
    x_norm: Floats,
    y_norm: Floats,
    close: float,
    out: Floats,
) -> int:
    """Write ‖x − y‖ = longer·√(1 + ratio² − 2·ratio·cos θ), where ratio = shorter/longer.

    In this form the law of cosines cannot overflow. Pairs that are too close for it are marked with
    −1, and counted.
    """
    count = 0
    for i in range(len(x_norm)):
        for j in range(len(y_norm)):
            longer = max(x_norm[i], y_norm[j])
            ratio = min(x_norm[i], y_norm[j]) / max(longer, _LEAST_FLOAT)
            cosine = products[i, j] * x_inverse[i] * y_inverse[j]
            square = 1 + ratio * ratio - 2 * ratio * cosine
            too_close = square <= close * (1 + ratio * ratio)
            out[i, j] = -1.0 if too_close else longer * math.sqrt(square)
            count += too_close
    return count


def padded(count: int) -> int:
    """Return the next multiple of LANES."""
    return -(-count // LANES) * LANES


def filled(values: NDArray[Entry]) -> NDArray[Entry]:
    """Return a copy whose rows are filled up with zeros, to a multiple of LANES."""
    *outer, width = values.shape
    whole = np.zeros((*outer, padded(width)), values.dtype)
    whole[..., :width] = values
    return whole


def gaps_of(cosines: Floats) -> Floats:
    """Return the gaps of a vector of cosines, as one row of a tile."""
    gaps = np.ones((1, padded(len(cosines))))
    np.copysign(1 - abs(cosines), cosines, out=gaps[0, : len(cosines)])
    return gaps


@dataclass
class Tile:
    """The pairs of left[rows] with right[columns].

    Its arrays have a row for each of the first. Their columns past the last of the second fill up
    a vector, and mean nothing.
    """

    left: Rows
    rows: slice
    right: Rows
    columns: slice

    @property
    def height(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the tile's arrays."""
        return self.height, padded(self.width)

    @cached
    def products(self) -> Floats:
        """The inner products of the rows as they are stored, which is without their `scale`."""
        products = np.empty(self.shape)
        if self._is_dense() and not self.height <= LANES < self.width:
            dense.products(self.left.stored(self.rows), self.right.stored(self.columns), products)
            return products
        products[:, : self.width] = self._unpadded_products()
        products[:, self.width :] = 0
        return products

    def _unpadded_products(self) -> Floats:
        if not self._is_dense():
            return sparse.products(self.left, self.rows, self.right, self.columns)
        # The second factor of a dense product is repacked, so the few rows take that part.
        transposed = np.empty((self.width, LANES))
        dense.products(self.right.stored(self.columns), self.left.stored(self.rows), transposed)
        return transposed.T[: self.height]

    def _is_dense(self) -> bool:
        return self.left.dense and self.right.dense

    def across(self, values: Floats) -> Floats:
        """Return this tile's share of values of the right rows, filled up with zeros."""
        share = values[self.columns]
        return filled(share) if len(share) % LANES else share

    def norms(self) -> tuple[Floats, Floats]:
        return self.left.norm[self.rows], self.across(self.right.norm)

    def _inverses(self) -> tuple[Floats, Floats]:
        return self.left.inverse[self.rows], self.across(self.right.inverse)

    def is_diagonal(self) -> bool:
        return self.right is self.left and self.rows == self.columns

    def _roughness(self) -> float:
        """Return how much larger than usual the inner products' rounding errors may be."""
        if not self._is_dense():  # the sums of sparse rows are compensated
            return 1.0
        return 1 + self.left.width / _WIDE

    def _where(self, is_chosen: Flags) -> tuple[Integers, Integers]:
        """Return the row and the column of each chosen pair; `np.nonzero` takes far longer."""
        return np.divmod(np.flatnonzero(is_chosen), is_chosen.shape[1])

    def _only_rows_with_themselves(self, close_pairs: int) -> bool:
        """Say whether so many close pairs are just the diagonal's, which need no measuring."""
        return self.is_diagonal() and close_pairs == np.count_nonzero(self.left.length[self.rows])

    def _residuals(self, i: Integers, j: Integers, multiples: Floats) -> pairs.Residuals:
        x = self.left.storage(self.rows)
        y = self.right.storage(self.columns)
        return pairs.residuals(x, y, i, j, multiples)

    def gaps(self, near: float = NEAR) -> Floats:
        """Return the gaps. Those of angles within `near` of 0 or π come from the rows."""
        limit = 1 - math.cos(min(near * self._roughness(), 1.0))
        gaps = np.empty_like(self.products)
        near_pairs = _to_gaps(self.products, *self._inverses(), limit, gaps)
        if self._only_rows_with_themselves(near_pairs):
            is_zero_row = self.left.length[self.rows] == 0
            np.fill_diagonal(gaps, np.where(is_zero_row, 1.0, _LEAST_GAP / 2))
        elif near_pairs:
            i, j = self._where(abs(gaps) < limit)
            gaps[i, j] = np.copysign(self._small_gaps(i, j), gaps[i, j])
        return gaps

    def _small_gaps(self, i: Integers, j: Integers) -> Floats:
        """Return 1 − |cos θ| = sin²θ/(1 + |cos θ|), where ‖x‖·sin θ is the part of x across y."""
        x_length = self.left.length[self.rows][i]
        y_length = self.right.length[self.columns][j]
        residuals = self._residuals(i, j, multiples=self.products[i, j] / y_length / y_length)
        # A residual still has a part along y, from the error in the product. It is taken away.
        with np.errstate(under="ignore"):
            whole = residuals.length / x_length
            along = residuals.along / y_length / x_length
            square_sine = np.maximum(whole**2 - along**2, _LEAST_GAP)
        return np.asarray(square_sine / (1 + np.sqrt(1 - square_sine)))

    def cosines(self) -> Floats:
        """Return the cosines, rounded once where they are near ±1."""
        gaps = self.gaps()
        return np.copysign(1.0, gaps) - gaps

    def distances(self) -> Floats:
        """Return the distances, each to its own relative accuracy."""
        close = min(_CLOSE * self._roughness(), 0.5)
        distances = np.empty_like(self.products)
        close_pairs = _to_distances(
            self.products, *self._inverses(), *self.norms(), close, distances
        )
        if self._only_rows_with_themselves(close_pairs):
            np.fill_diagonal(distances, 0.0)
        elif close_pairs:
            i, j = self._where(distances < 0)
            x_scale = self.left.scale[self.rows][i]
            y_scale = self.right.scale[self.columns][j]
            distances[i, j] = self._residuals(i, j, multiples=y_scale / x_scale).length * x_scale
        return distances
