"""The geometry of one tile of a Gram matrix: from inner products to angles or to distances.

An angle is held as its *gap*, 1 − |cos θ| with the sign of the cosine, which keeps its digits both
near 0 and near π.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastntk._runtime.cached import cached
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import dense, pairs, sparse
from fastntk.gram.rows import Rows

Entry = TypeVar("Entry", bound=np.generic)

# The rows of a tile's arrays are filled up to a multiple of this. So many independent sums hide the
# latency of Horner's rule.
LANES = 16
NEAR = 0.25  # past this angle from 0 and π, a rounded cosine is good enough for any kernel
_CLOSE = 1 / 128  # ‖x − y‖²/(‖x‖² + ‖y‖²); below it, inner products keep under 13 digits of it
_LEAST_GAP = 1e-100  # as good as 0, but with a sign that a comparison sees
_WIDE = 4096  # columns that add one more unit to the rounding error of an inner product


@jit
def _to_gaps(
    products: Floats, x_inverse: Floats, y_inverse: Floats, near: float, out: Floats
) -> int:
    """Write the gaps, and count those that are smaller than `near`."""
    count = 0
    for i in range(len(x_inverse)):
        for j in range(len(y_inverse)):
            cosine = products[i, j] * x_inverse[i] * y_inverse[j]
            out[i, j] = math.copysign(1 - abs(cosine), cosine)
            count += 1 - abs(cosine) < near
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
    """Apply the law of cosines; mark with −1, and count, the pairs that are too close for it."""
    count = 0
    for i in range(len(x_norm)):
        for j in range(len(y_norm)):
            longer = max(x_norm[i], y_norm[j])
            ratio = min(x_norm[i], y_norm[j]) / max(longer, 5e-324)
            square = 1 + ratio * ratio - 2 * ratio * (products[i, j] * x_inverse[i] * y_inverse[j])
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
            dense.products(self.left.matrix[self.rows], self.right.matrix[self.columns], products)
            return products
        products[:, : self.width] = self._unpadded_products()
        products[:, self.width :] = 0
        return products

    def _unpadded_products(self) -> Floats:
        if not self._is_dense():
            return sparse.products(self.left, self.rows, self.right, self.columns)
        # The second factor of a dense product is repacked, so the few rows take that part.
        transposed = np.empty((self.width, LANES))
        dense.products(self.right.matrix[self.columns], self.left.matrix[self.rows], transposed)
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
        both_dense = self.left.dense and self.right.dense
        return 1 + (self.left.matrix.shape[1] / _WIDE if both_dense else 0.0)

    def _residuals(self, i: Integers, j: Integers, multiples: Floats) -> Floats:
        return pairs.residuals(self.left, self.rows, self.right, self.columns, i, j, multiples)

    def gaps(self, near: float = NEAR) -> Floats:
        """Return the gaps; those of angles within `near` of 0 or π come from the rows."""
        limit, gaps = 1 - math.cos(min(near * self._roughness(), 1.0)), np.empty_like(self.products)
        count = _to_gaps(self.products, *self._inverses(), limit, gaps)
        if self.is_diagonal() and count == np.count_nonzero(live := self.left.length[self.rows]):
            np.fill_diagonal(gaps, np.where(live, _LEAST_GAP / 2, 1.0))  # each row against itself
            return gaps
        if not count:
            return gaps
        i, j = np.divmod(np.flatnonzero(abs(gaps) < limit), gaps.shape[1])
        x, y = self.left.length[self.rows][i], self.right.length[self.columns][j]
        size, along = self._residuals(i, j, self.products[i, j] / y / y)
        # What is left along y is only the error in the product; the rest is the part of x across y.
        with np.errstate(under="ignore"):
            square_sine = np.maximum((size / x) ** 2 - (along / y / x) ** 2, _LEAST_GAP)
        gaps[i, j] = np.copysign(square_sine / (1 + np.sqrt(1 - square_sine)), gaps[i, j])
        return gaps

    def cosines(self) -> Floats:
        """Return the cosines, rounded once where they are near ±1."""
        gaps = self.gaps()
        return np.copysign(1.0, gaps) - gaps

    def distances(self) -> Floats:
        """Return the distances, each to its own relative accuracy."""
        close, distances = min(_CLOSE * self._roughness(), 0.5), np.empty_like(self.products)
        count = _to_distances(self.products, *self._inverses(), *self.norms(), close, distances)
        if self.is_diagonal() and count == np.count_nonzero(self.left.length[self.rows]):
            np.fill_diagonal(distances, 0.0)
        elif count:
            i, j = np.divmod(np.flatnonzero(distances < 0), distances.shape[1])
            x, y = self.left.scale[self.rows][i], self.right.scale[self.columns][j]
            size, _ = self._residuals(i, j, y / x)
            distances[i, j] = size * x
        return distances
