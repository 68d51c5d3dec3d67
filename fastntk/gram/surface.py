"""A kernel's values at points, as something that can be added, multiplied and normalised.

A *surface* is the four functions by which a kernel gives values. Surfaces combine tile by tile, so
a sum or a product of kernels never holds a whole matrix for each part.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Flags, Floats
from fastntk.gram import gradient
from fastntk.gram.direction import Direction
from fastntk.gram.gradient import GradientEntries, Gradients
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile

# The range in which K(x, x), and a product of two inverse roots of it, have all their digits.
_LEAST = 1e-290
_MOST = 1e308


class Surface(NamedTuple):
    values: Callable[[Floats], Floats]  # at cosines, which it may overwrite
    diagonal: Callable[[Rows], Floats]
    entries: Callable[[Rows, Rows, Direction | None], Entries]
    gradients: Callable[[Rows, Rows], GradientEntries]


def _combined(
    parts: Sequence[Surface],
    combine: Callable[[Iterable[Floats]], Floats],
    combine_gradients: Callable[[Iterable[Gradients]], Gradients],
) -> Surface:
    """Return the surface whose arrays are `combine` of the parts' arrays, and so for gradients."""

    def quietly(arrays: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return combine(arrays)

    def values(u: Floats) -> Floats:
        return quietly(part.values(u.copy()) for part in parts)

    def diagonal(points: Rows) -> Floats:
        return quietly(part.diagonal(points) for part in parts)

    def entries(left: Rows, right: Rows, direction: Direction | None) -> Entries:
        of_parts = [part.entries(left, right, direction) for part in parts]

        def of(tile: Tile) -> Floats:
            return quietly(part.of(tile) for part in of_parts)

        own_side = min(filter(None, (part.own_side for part in of_parts)), default=None)
        return Entries(of, sum(part.cost for part in of_parts), own_side)

    def gradients(left: Rows, right: Rows) -> GradientEntries:
        of_parts = [part.gradients(left, right) for part in parts]

        def of(tile: Tile) -> Gradients:
            return combine_gradients(part.of(tile) for part in of_parts)

        return GradientEntries(of, cost=sum(part.cost for part in of_parts))

    return Surface(values, diagonal, entries, gradients)


def weighted(parts: Sequence[Surface], weights: Sequence[float]) -> Surface:
    """Return Σ weight·part."""

    def total(arrays: Iterable[Floats]) -> Floats:
        result: Floats = functools.reduce(operator.iadd, map(operator.mul, arrays, weights))
        return result

    def total_gradient(of_parts: Iterable[Gradients]) -> Gradients:
        return functools.reduce(Gradients.plus, map(Gradients.times, of_parts, weights))

    return _combined(parts, total, total_gradient)


def multiplied(parts: Sequence[Surface], powers: Sequence[int]) -> Surface:
    """Return Π part^power."""

    def product(arrays: Iterable[Floats]) -> Floats:
        result: Floats = functools.reduce(operator.imul, map(operator.pow, arrays, powers))
        return result

    def product_rule(of_parts: Iterable[Gradients]) -> Gradients:
        return functools.reduce(Gradients.product, map(Gradients.power, of_parts, powers))

    return _combined(parts, product, product_rule)


def normalised(kernel: Surface, may_vanish: Callable[[Rows], Flags]) -> Surface:
    """Return K(x, y)/√(K(x, x) K(y, y)). A function of the cosine passes K/K(1) for K.

    The result is 0 at a row where K(x, x) = 0, if `may_vanish` says that this is no underflow.
    """

    def inverse_roots(points: Rows) -> Floats:
        """Return 1/√K(x, x), and 0 where the kernel vanishes."""
        squares = kernel.diagonal(points)
        vanishes = squares == 0
        if vanishes.any():
            vanishes &= may_vanish(points)
        fits = vanishes | ((squares > _LEAST) & (squares <= _MOST))
        if not fits.all():
            raise ValueError(
                f"row {fits.argmin()} of {points.name} is too long or too short to be normalised, "
                "as K(x, x) leaves float64's range there, even as a share of K(1) if it has one; "
                "bring its length nearer to 1, or normalise the parts of a sum"
            )
        return np.divide(1.0, np.sqrt(squares), out=np.zeros(len(points)), where=~vanishes)

    def diagonal(points: Rows) -> Floats:
        return np.sign(inverse_roots(points))

    def entries(left: Rows, right: Rows, direction: Direction | None) -> Entries:
        plain = kernel.entries(left, right, direction)
        left_factors = inverse_roots(left)
        right_factors = left_factors if right is left else inverse_roots(right)

        def of(tile: Tile) -> Floats:
            values = plain.of(tile)
            with np.errstate(all="ignore"):  # the columns past the last hold anything
                values *= left_factors[tile.rows, None]
                values *= tile.across(right_factors)
            np.clip(values, -1, 1, out=values)
            if tile.is_diagonal():
                np.fill_diagonal(values, np.sign(left_factors[tile.rows]))
            return values

        return plain._replace(of=of, cost=plain.cost + 2)

    def gradients(left: Rows, right: Rows) -> GradientEntries:
        plain = kernel.gradients(left, right)
        left_factors = inverse_roots(left)
        right_factors = inverse_roots(right)
        # The slopes of log √K(x, x) along x
        slopes = gradient.on_diagonal(left, kernel.gradients(left, left)) * left_factors**2

        def of(tile: Tile) -> Gradients:
            factors = left_factors[tile.rows, None] * tile.across(right_factors)
            scaled = plain.of(tile).times(factors)
            return scaled._replace(radial=scaled.radial - scaled.values * slopes[tile.rows, None])

        return GradientEntries(of, plain.cost + 4)

    return Surface(kernel.values, diagonal, entries, gradients)
