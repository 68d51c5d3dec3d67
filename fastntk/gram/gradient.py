"""Gradients of a kernel in its first row, tile by tile, and their weighted sums.

A kernel of lengths, angles and distances has its gradient in the plane of its two rows. With hats
for unit vectors, and θ for the angle between x and y,

    ∇ₓK = radial·x̂ + across·(ŷ − x̂·cos θ) + toward·(y − x).

Two of these directions would do. But a kernel with a cusp, such as a ReLU NTK or Laplace's, has a
huge factor on a tiny vector where the rows are nearly parallel or equal. Each keeps that vector
as it is, and `weighted_sums` takes it from the rows' differences. At the cusp itself the factor is
0, which is the mean of the gradient over the directions around it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit, jit_sums
from fastntk._runtime.progress import track
from fastntk._runtime.simd import fma
from fastntk._runtime.types import Floats
from fastntk.gram import dense, matrix
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, filled, padded

_NEAR = 1 - 1e-7  # the |cos θ| past which a difference of unit vectors keeps under 12 digits
_COST_OF_SUMS = 4  # nanoseconds for a pair and a set of weights, besides the matrix product


class Gradients(NamedTuple):
    """The kernel and the three factors on a tile. A factor that is 0 throughout may be a number."""

    values: Floats
    radial: Any = 0.0
    across: Any = 0.0
    toward: Any = 0.0

    def times(self, factor: Any) -> "Gradients":
        """Return those of the kernel times a factor that does not depend on x."""
        return Gradients(*(part * factor if np.ndim(part) else part for part in self))

    def plus(self, other: "Gradients") -> "Gradients":
        return Gradients(*map(np.add, self, other))

    def product(self, other: "Gradients") -> "Gradients":
        both = self.times(other.values).plus(other.times(self.values))
        return both._replace(values=self.values * other.values)

    def power(self, exponent: int) -> "Gradients":
        slopes = self.times(exponent * self.values ** (exponent - 1))
        return slopes._replace(values=self.values**exponent)


class GradientEntries(NamedTuple):
    """How a kernel gives its gradients between two sets of rows."""

    of: Callable[[Tile], Gradients]
    cost: float  # of a pair, roughly, in nanoseconds


# Returns the weights of some rows and columns, as [set, row, column]. The rows may be one for all.
Weights: TypeAlias = Callable[[slice, slice], Floats]


def of_distance(values: Floats, by_log_scale: Floats, distances: Floats) -> Gradients:
    """Return the gradients of K(r/σ), given its derivative by log σ, which is −r·dK/dr."""
    with np.errstate(all="ignore"):
        toward = np.where(distances > 0, by_log_scale / distances / distances, 0.0)
    return Gradients(values, toward=toward)


def on_diagonal(points: Rows, entries: GradientEntries) -> Floats:
    """Return the `radial` factor of each row with itself, which is half the slope of K(x, x)."""
    radial = np.empty(len(points))
    for span in points.spans(LANES):
        tile = Tile(points, span, points, span)
        radial[span] = np.broadcast_to(entries.of(tile).radial, tile.shape).diagonal()
    return radial


class _Block(NamedTuple):
    """The rows of one side of a tile."""

    rows: Floats
    norms: Floats
    inverses: Floats  # as in `Rows`
    units: Floats  # the rows over their norms, or zeros


def _block(points: Rows, span: slice) -> _Block:
    rows = points.array(span)
    norms = points.norm[span]
    return _Block(rows, norms, points.inverse[span], rows / np.where(norms > 0, norms, 1)[:, None])


@inline
def _add_near(
    x: _Block, i: int, y: _Block, j: int, across: float, toward: float, out: Floats
) -> None:
    """Add the terms `across` and `toward` of one nearly parallel pair, from exact differences."""
    cosine = 0.0
    for k in range(len(out)):
        cosine += x.units[i, k] * y.units[j, k]
    multiple = cosine * y.norms[j] / x.norms[i]
    along = 0.0  # what the multiple's rounding leaves of x in y − multiple·x
    for k in range(len(out)):
        along += fma(-multiple, x.rows[i, k], y.rows[j, k]) * x.units[i, k]
    for k in range(len(out)):
        perpendicular = fma(-multiple, x.rows[i, k], y.rows[j, k]) - along * x.units[i, k]
        out[k] += across * (perpendicular / y.norms[j]) + toward * (y.rows[j, k] - x.rows[i, k])


@jit_sums
def _far_terms(
    x: _Block,
    i: int,
    y: _Block,
    products: Floats,
    factors: Gradients,
    weights: Floats,
    of_y: Floats,
) -> tuple[float, int]:
    """Write one row's weighted factors of ŷ. Return that of x̂, and the count of its near pairs."""
    of_x = 0.0
    near_pairs = 0
    for j in range(len(y.norms)):
        cosine = products[i, j] * x.inverses[i] * y.inverses[j]
        is_near = abs(cosine) > _NEAR
        across = 0.0 if is_near else factors.across[i, j]
        toward = 0.0 if is_near else factors.toward[i, j]
        of_x += weights[j] * (factors.radial[i, j] - across * cosine - toward * x.norms[i])
        of_y[i, j] = weights[j] * (across + toward * y.norms[j])
        near_pairs += is_near
    return of_x, near_pairs


@jit
def _split(
    x: _Block, y: _Block, products: Floats, factors: Gradients, weights: Floats, sums: Floats
) -> Floats:
    """Return the weighted factors of ŷ, and add all other terms to the sums."""
    of_y = np.empty(products.shape)
    of_y[:, len(y.norms) :] = 0
    for i in range(len(sums)):
        row_weights = weights[min(i, len(weights) - 1)]
        of_x, near_pairs = _far_terms(x, i, y, products, factors, row_weights, of_y)
        for k in range(sums.shape[1]):
            sums[i, k] += of_x * x.units[i, k]
        for j in range(len(y.norms) if near_pairs else 0):
            if abs(products[i, j] * x.inverses[i] * y.inverses[j]) > _NEAR:
                across = row_weights[j] * factors.across[i, j]
                _add_near(x, i, y, j, across, row_weights[j] * factors.toward[i, j], sums[i])
    return of_y


def _add_tile(
    tile: Tile, x: _Block, y: _Block, gradients: Gradients, weights: Floats, out: Floats
) -> None:
    """Add a tile's weighted gradients to the sums [set, row, coordinate]."""
    zeros = np.zeros(tile.shape)
    factors = Gradients(*(part if np.ndim(part) else zeros for part in gradients))
    width = x.rows.shape[1]
    y_transposed = filled(y.units.T)
    along_y = np.empty((tile.height, padded(width)))
    for of_set, sums in zip(weights, out, strict=True):
        of_y = _split(x, y, tile.products, factors, np.require(of_set, float, ["C", "W"]), sums)
        dense.products(of_y, y_transposed, along_y)
        sums += along_y[:, :width]


def weighted_sums(
    left: Rows, right: Rows, entries: GradientEntries, weights: Weights, sets: int
) -> Floats:
    """Return Σ_j w_ij·∇ₓK(x_i, y_j) for each set of weights, as [set, i, coordinate]."""
    shape = sets, len(left), left.width
    checks.memory(8 * math.prod(shape), "the gradient", "use fewer rows at a time")
    sums = np.zeros(shape)
    if not (sums.size and len(right)):
        return sums

    def add(blocks: list[tuple[slice, _Block]], rows: slice) -> None:
        x = _block(left, rows)
        with np.errstate(all="ignore"):
            for columns, y in blocks:
                tile = Tile(left, rows, right, columns)
                _add_tile(tile, x, y, entries.of(tile), weights(rows, columns), sums[:, rows])

    cost = entries.cost + sets * (_COST_OF_SUMS + left.width / matrix.COLUMNS_A_NANOSECOND)
    down, across = matrix.tile_spans(left, right, cost)
    tiles_in_band = int(matrix.TILE_COST / (cost * down[0].stop * across[0].stop)) + 1
    # Each row's sum is one thread's at a time, so that the threads' order changes no bit.
    for band in track(threads.spans(0, len(across), tiles_in_band), "rows"):
        blocks = [(columns, _block(right, columns)) for columns in across[band]]
        threads.for_each(functools.partial(add, blocks), down)

    if not np.isfinite(sums).all() and all(
        np.isfinite(weights(rows, columns)).all() for rows in down for columns in across
    ):
        raise ValueError("the gradient leaves float64's range; bring the rows nearer to size 1")
    return sums
