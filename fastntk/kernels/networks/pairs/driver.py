"""The one driver of all engines: from rows or cosines to tiles of pairs, and back to entries.

A network sees two rows only through their lengths and the angle between them. So its work has two
parts. What depends on one row alone is done once for all the rows of X, and once for those of Y;
the result is a *side*. A *walk* then takes the pairs of a tile through the layers, given their gaps
and the two sides.
"""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.matrix import Entries
from fastntk.gram.pairs import norm_errors
from fastntk.gram.rows import Rows
from fastntk.gram.tile import NEAR, Tile, gaps_of
from fastntk.kernels.networks.layers.variation import Variation

_LEAST_GAP = 1e-100  # as good as 0, but with a sign that a comparison sees

Selection: TypeAlias = slice | Integers


class Lengths(NamedTuple):
    """The lengths of some rows. Nearly equal rows need more digits of them than one float has."""

    name: str  # of the rows, for messages
    high: Floats
    low: Floats


def lengths_of(points: Rows) -> Lengths:
    return Lengths(points.name, points.norm, norm_errors(points))


class Pairs(NamedTuple):
    """Some rows of the left side, each with some rows of the right side."""

    gaps: Floats  # signed and filled up, as in a `Tile`; a walk may overwrite them
    rows: Selection  # of the left side
    columns: Selection  # of the right side
    tile: Tile | None  # which the gaps came from, or None if they came from cosines

    @property
    def width(self) -> int:
        """The number of columns, before they are filled up."""
        return len(_indices(self.columns))

    def row_indices(self) -> Integers:
        return _indices(self.rows)

    def filled_column_indices(self) -> Integers:
        """Return an index for each column of the gaps. The last true one fills them up."""
        return _indices(self.columns).take(np.arange(self.gaps.shape[1]), mode="clip")


def _indices(chosen: Selection) -> Integers:
    return np.arange(chosen.start, chosen.stop) if isinstance(chosen, slice) else chosen


class Side(Protocol):
    diagonal: Floats  # K(x, x) for each row


class Walk(Protocol):
    cost: float  # of an entry, roughly, in nanoseconds

    def entries(self, pairs: Pairs) -> Floats:
        """Return an entry for each gap. Several threads may call this at once."""


def by_tiles(walk: Walk, near: float = NEAR) -> Entries:
    """Return the entries of a walk's matrix. `near` is as in `Tile.gaps`."""

    def of_tile(tile: Tile) -> Floats:
        return walk.entries(Pairs(tile.gaps(near), tile.rows, tile.columns, tile))

    return Entries(of_tile, walk.cost)


AnySide = TypeVar("AnySide", bound=Side)


class Driver(ABC, Generic[AnySide]):
    """A network's values, diagonal and entries, for an engine that has sides and walks."""

    @abstractmethod
    def make_side(self, lengths: Lengths) -> AnySide:
        """Take rows of these lengths through the layers, each by itself."""

    @abstractmethod
    def make_walk(
        self, left: AnySide, right: AnySide, variation: Variation | None, pair_count: float
    ) -> Walk:
        """Return the walk between two sides, which will be asked for about so many pairs."""

    @abstractmethod
    def batch_size(self, walk: Walk) -> int:
        """Return how many cosines a walk should be handed at a time."""

    def side(self, points: Rows) -> AnySide:
        """Return the side of some rows. It is made once, and kept with them."""
        if self not in points.known:
            points.known[self] = self.make_side(lengths_of(points))
        side: AnySide = points.known[self]
        return side

    def diagonal(self, points: Rows) -> Floats:
        return self.side(points).diagonal if len(points) else np.empty(0)

    def entries(self, left: Rows, right: Rows, variation: Variation | None) -> Entries:
        pair_count: float = len(left) * len(right)
        if right is left:  # only the lower half is computed
            pair_count /= 2
        return by_tiles(self.make_walk(self.side(left), self.side(right), variation, pair_count))

    def values(self, u: Floats) -> Floats:
        """Overwrite cosines with the values. Each is the angle between two copies of a unit row."""
        unit_row = self.make_side(Lengths("the sphere", np.ones(1), np.zeros(1)))
        walk = self.make_walk(unit_row, unit_row, None, len(u))

        def evaluate(span: slice) -> None:
            count = span.stop - span.start
            gaps = gaps_of(u[span])
            gaps[gaps == 0] = np.copysign(_LEAST_GAP, gaps[gaps == 0])
            pairs = Pairs(gaps, slice(0, 1), np.zeros(count, np.int64), None)
            u[span] = walk.entries(pairs)[0, :count]

        threads.for_each(evaluate, threads.spans(0, len(u), self.batch_size(walk)))
        return u
