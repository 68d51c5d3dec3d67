"""The geometry of one tile of a Gram matrix: from inner products to angles or to distances."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from fastntk._numerics import polynomials
from fastntk._numerics.polynomials import LANES, evaluate
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import copysign, load, sqrt, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import pairs
from fastntk.gram.rows import Rows

_CLOSE = 1 / 128  # ‖x − y‖²/(‖x‖² + ‖y‖²); below it, inner products keep under 13 digits of it
_WIDE = 4096  # columns that add one more unit to the rounding error of an inner product


@functools.cache
def _arccos_fit() -> Floats:
    return polynomials.fit(lambda big, u: big.acos(u) / big.sqrt(1 - u), 1.0)


@jit
def _arccos(u: Floats, polynomial: Floats) -> None:
    for at in range(0, len(u), LANES):
        cosine = load(u, at, LANES)
        size = copysign(cosine, 1.0)
        acute = sqrt(copysign(1.0 - size, 1.0)) * evaluate(polynomial, size)
        store(u, at, (math.pi / 2 - copysign(math.pi / 2, cosine)) + copysign(acute, cosine))


@jit
def _to_cosines(products: Floats, x_inverse: Floats, y_inverse: Floats, limit: float) -> int:
    """Scale in place, and count the cosines whose size is past `limit`."""
    count = 0
    for i in range(len(x_inverse)):
        for j in range(len(y_inverse)):
            products[i, j] = products[i, j] * x_inverse[i] * y_inverse[j]
            count += abs(products[i, j]) > limit
    return count


@jit
def _to_distances(cosines: Floats, x_norm: Floats, y_norm: Floats, close: float) -> None:
    """Apply the law of cosines in place, with −1 for the pairs that are too close for it."""
    for i in range(len(x_norm)):
        for j in range(len(y_norm)):
            longer = max(x_norm[i], y_norm[j])
            ratio = min(x_norm[i], y_norm[j]) / max(longer, 5e-324)
            square = 1 + ratio * ratio - 2 * ratio * cosines[i, j]
            cosines[i, j] = longer * math.sqrt(square) if square > close * (1 + ratio**2) else -1.0


def _inverse(length: Floats) -> Floats:
    return 1 / np.where(length > 0, length, 1.0)


@dataclass(frozen=True)
class Tile:
    """Inner products of left[rows] with right[columns], for `angles` or `distances` to use up."""

    left: Rows
    rows: slice
    right: Rows
    columns: slice
    flat: Floats  # from `polynomials.lanes`

    def shaped(self, flat: Floats) -> Floats:
        shape = self.rows.stop - self.rows.start, self.columns.stop - self.columns.start
        return flat[: shape[0] * shape[1]].reshape(shape)

    def norms(self) -> tuple[Floats, Floats]:
        return self.left.norm[self.rows], self.right.norm[self.columns]

    def _roughness(self) -> float:
        """Return how much larger than usual the inner products' rounding errors may be."""
        return 1 + (
            self.left.matrix.shape[1] / _WIDE if self.left.dense and self.right.dense else 0.0
        )

    def _residuals(self, i: Integers, j: Integers, multiples: Floats) -> Floats:
        return pairs.residuals(self.left, self.rows, self.right, self.columns, i, j, multiples)

    def _cosines(self, limit: float = math.inf) -> tuple[Floats, int]:
        x, y = _inverse(self.left.length[self.rows]), _inverse(self.right.length[self.columns])
        cosines = self.shaped(self.flat)
        return cosines, _to_cosines(cosines, x, y, limit)

    def angles(self, near: float) -> Floats:
        """Return the flat angles; those within `near` of 0 or π come from the rows themselves."""
        limit = math.cos(min(near * self._roughness(), 1.0))
        cosines, count = self._cosines(limit)
        if not count:
            _arccos(self.flat, _arccos_fit())
            return self.flat
        i, j = np.divmod(np.flatnonzero(abs(cosines) > limit), cosines.shape[1])
        x, y, u = self.left.length[self.rows][i], self.right.length[self.columns][j], cosines[i, j]
        size, along = self._residuals(i, j, u * x / y)
        # What is left along y is only the error in u; the rest is the part of x across y.
        with np.errstate(under="ignore"):
            acute = np.arcsin(np.sqrt(np.maximum((size / x) ** 2 - (along / y / x) ** 2, 0)))
        _arccos(self.flat, _arccos_fit())
        cosines[i, j] = np.where(u > 0, acute, np.pi - acute)
        return self.flat

    def distances(self) -> Floats:
        """Return the distances, each to its own relative accuracy."""
        distances, _ = self._cosines()
        _to_distances(distances, *self.norms(), min(_CLOSE * self._roughness(), 0.5))
        i, j = np.divmod(np.flatnonzero(distances < 0), distances.shape[1])
        if len(i):
            x, y = self.left.scale[self.rows][i], self.right.scale[self.columns][j]
            distances[i, j] = self._residuals(i, j, y / x)[0] * x
        return distances
