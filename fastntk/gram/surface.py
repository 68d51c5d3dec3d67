"""A kernel's values at points, as something that can be added, multiplied and normalised."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile

_LEAST, _MOST = 1e-290, 1e308  # of a K(x, x) that has all its digits


class Surface(NamedTuple):
    values: Callable[[Floats], Floats]  # at cosines, which it may overwrite
    diagonal: Callable[[Rows], Floats]
    entries: Callable[[Rows, Rows, Direction | None], Entries]


def _combined(parts: Sequence[Surface], combine: Callable[[Iterable[Floats]], Floats]) -> Surface:
    def quietly(arrays: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return combine(arrays)

    def entries(left: Rows, right: Rows, direction: Direction | None) -> Entries:
        found = [part.entries(left, right, direction) for part in parts]
        return Entries(
            lambda tile: quietly(each.of(tile) for each in found), sum(each.cost for each in found)
        )

    return Surface(
        lambda u: quietly(part.values(u.copy()) for part in parts),
        lambda points: quietly(part.diagonal(points) for part in parts),
        entries,
    )


def weighted(parts: Sequence[Surface], weights: Sequence[float]) -> Surface:
    return _combined(
        parts, lambda arrays: functools.reduce(operator.iadd, map(operator.mul, arrays, weights))
    )


def multiplied(parts: Sequence[Surface], powers: Sequence[int]) -> Surface:
    return _combined(
        parts, lambda arrays: functools.reduce(operator.imul, map(operator.pow, arrays, powers))
    )


def _inverse_roots(surface: Surface, points: Rows) -> Floats:
    """Return 1/√K(x, x), and 0 for a row of zeros at which the kernel vanishes."""
    diagonal = surface.diagonal(points)
    vanishes = (diagonal == 0) & (points.norm == 0)
    if not (fits := vanishes | (diagonal > _LEAST) & (diagonal <= _MOST)).all():
        raise ValueError(
            f"row {fits.argmin()} of {points.name} is too long or too short to be normalised, as "
            "K(x, x)/K(1) leaves float64's range there; bring its length nearer to 1"
        )
    return np.where(vanishes, 0.0, 1 / np.sqrt(diagonal + vanishes))


def normalised(over_trace: Surface) -> Surface:
    """Return K(x, y)/√(K(x, x) K(y, y)), given K/K(1)."""

    def entries(left: Rows, right: Rows, direction: Direction | None) -> Entries:
        found, x = over_trace.entries(left, right, direction), _inverse_roots(over_trace, left)
        y = x if right is left else _inverse_roots(over_trace, right)

        def of(tile: Tile) -> Floats:
            values = found.of(tile)
            with np.errstate(all="ignore"):  # the columns past the last hold anything
                values *= x[tile.rows, None]
                values *= tile.across(y)
            np.clip(values, -1, 1, out=values)
            if tile.is_diagonal():
                np.fill_diagonal(values, np.sign(x[tile.rows]))
            return values

        return Entries(of, found.cost + 2)

    return Surface(
        over_trace.values, lambda points: np.sign(_inverse_roots(over_trace, points)), entries
    )
