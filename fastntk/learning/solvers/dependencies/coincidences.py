"""Rows that are equal, or that lie on one line through the origin.

Comparing all pairs would cost as much as the Gram matrix. So each row gets a number as its key,
which alike rows nearly share, and sorting the keys leaves few pairs to compare.

The answer to each question is an array of *leaders*: for each row, the index of the first row that
is like it. A row that is like no earlier one is its own leader.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.gram import rows as gram_rows
from fastntk.gram.data import is_sparse
from fastntk.learning.solvers.dependencies import balance
from fastntk.learning.solvers.dependencies.balance import ULPS

ROUNDING = 1e-13  # of a row's length; the most that counts as rounding
_CLOSE = 1e-10  # of a row's length; nearer rows may seem dependent though they are not
_KEY_SLACK = 4  # the most that keys differ by, in units of their rows' relative distance
_COMPARED = 512  # pairs of rows in hand at a time
_SPARSE_COPIES = 8  # of the stored entries, that balancing their columns takes

# From two equally long arrays of rows' indices, to whether the rows of each pair are alike.
Comparison: TypeAlias = Callable[[Integers, Integers], Flags]


def groups_of_several(keys: Integers) -> list[Integers]:
    """Return the indices that share a key, for each key that occurs more than once."""
    repeated = np.flatnonzero(np.bincount(keys)[keys] > 1)
    if not len(repeated):
        return []
    by_key = repeated[np.argsort(keys[repeated], kind="stable")]
    starts = np.flatnonzero(np.diff(keys[by_key])) + 1
    return np.split(by_key, starts)


def _leaders(keys: Floats, are_alike: Comparison, tolerance: float = ROUNDING) -> Integers:
    """Return each row's leader. Alike rows must be within the relative `tolerance` of each other.

    The sorted keys fall into clusters, and only rows of one cluster can be alike. In each round the
    first row left in a cluster leads those that are like it, and the others wait for the next.
    """
    leaders = np.arange(len(keys))
    by_key = np.argsort(keys)
    ascending = keys[by_key]
    starts_cluster = np.diff(ascending) > _KEY_SLACK * tolerance * (1 + abs(ascending[1:]))
    if starts_cluster.all():
        return leaders
    clusters = np.empty(len(keys), np.int64)
    clusters[by_key] = np.append(0, np.cumsum(starts_cluster))

    waiting = np.arange(len(keys))
    while len(waiting):
        _, firsts, cluster_of = np.unique(clusters[waiting], return_index=True, return_inverse=True)
        candidates = waiting[firsts[cluster_of]]  # the first waiting row of each row's cluster
        is_follower = waiting != candidates
        waiting = waiting[is_follower]
        candidates = candidates[is_follower]
        is_alike = np.zeros(len(waiting), bool)
        for span in threads.spans(0, len(waiting), _COMPARED):
            is_alike[span] = are_alike(waiting[span], candidates[span])
        leaders[waiting[is_alike]] = candidates[is_alike]
        waiting = waiting[~is_alike]
    return leaders


def _scaled_rows(matrix: Any, factors: Floats) -> Any:
    scaled = matrix * factors[:, None]
    return scaled.tocsr() if is_sparse(scaled) else scaled


class Coincidences:
    """The questions that can be asked of one set of dense or CSR rows.

    Rounding is judged with each column in units of its typical entry, or `by_largest`, of its
    largest. The `norms`, the `width` and all directions are those of the rows so balanced.
    """

    def __init__(self, rows: Any, by_largest: bool = False) -> None:
        copies = _SPARSE_COPIES if is_sparse(rows) else 1
        compared_entries = 2 * min(rows.size, _COMPARED * rows.shape[1])
        working_bytes = 8 * copies * (rows.size + compared_entries)
        checks.memory(working_bytes, "the search for equal rows", "use fewer rows")
        self._rows = rows
        self._points, _ = gram_rows.read(balance.balanced(rows, by_largest))
        self.by_largest = by_largest
        self.width: int = self._points.matrix.shape[1]
        self.norms = self._points.norm

    def equal(self) -> Integers:
        """Return the leaders among rows that are exactly equal."""

        def are_equal(rows: Integers, others: Integers) -> Flags:
            return np.asarray((self._rows[rows] != self._rows[others]).sum(axis=1) == 0)

        return _leaders(self._keys, are_equal)

    def equal_but_for_rounding(self) -> Integers:
        """Return the leaders among rows that differ by no more than a few roundings."""

        def are_alike(rows: Integers, others: Integers) -> Flags:
            return self._are_within(rows, others, self._rounding(rows, others))

        return _leaders(self._keys, are_alike)

    def close(self) -> Integers:
        """Return the leaders among rows that are close enough to seem dependent."""
        are_close = functools.partial(self._are_within, tolerance=_CLOSE)
        return _leaders(self._keys, are_close, _CLOSE)

    def on_one_line(self) -> Integers:
        """Return the leaders among rows that are parallel or opposite, but for rounding."""

        def are_alike(rows: Integers, others: Integers) -> Flags:
            angles = self._angles(rows, others, self.signs(rows, others))
            return angles <= self._rounding(rows, others)

        return _leaders(abs(self._along_random_axis), are_alike)

    def equally_long(self, chosen: Integers) -> Integers:
        """Return the leaders by length alone among the chosen rows, as positions in `chosen`."""

        def are_alike(positions: Integers, other_positions: Integers) -> Flags:
            rows = chosen[positions]
            others = chosen[other_positions]
            return self._are_equally_long(rows, others, self._rounding(rows, others))

        return _leaders(self._log_norms[chosen], are_alike)

    def projections(self, axes: Floats, chosen: Any = slice(None)) -> Floats:
        """Return the inner products of some rows' directions with the columns of `axes`."""
        return np.asarray(self._points.matrix[chosen] @ axes * self._points.inverse[chosen, None])

    def signs(self, rows: Integers, others: Integers) -> Floats:
        """Return −1 for each pair of rows that point away from each other, and else 1."""
        matrix = self._points.matrix
        products = np.asarray((matrix[rows] * matrix[others]).sum(axis=1))
        return np.where(products < 0, -1.0, 1.0)

    @cached
    def _along_random_axis(self) -> Floats:
        """A key for each row's direction."""
        axis = np.random.default_rng(0).standard_normal((self.width, 1))
        return self.projections(axis / np.linalg.norm(axis))[:, 0]

    @cached
    def _log_norms(self) -> Floats:
        """A key for each row's length."""
        return np.log(np.where(self.norms > 0, self.norms, 1.0))

    @cached
    def _keys(self) -> Floats:
        """A key for each row's direction and length together."""
        return self._along_random_axis + self._log_norms

    def _rounding(self, rows: Integers, others: Integers) -> Floats:
        """Return the share of each pair's length by which rounding may have parted them.

        Each row has its own rounding. A short row, as near the middle of a grid, also has that of
        the typical entries from which it was computed, whose size is 1.
        """
        shorter = np.minimum(self.norms[rows], self.norms[others])
        return np.minimum(ULPS * (2 + 1 / np.maximum(shorter, ULPS)), ROUNDING)

    def _angles(self, rows: Integers, others: Integers, signs: Any = 1.0) -> Floats:
        """Return ‖sign·x/‖x‖ − y/‖y‖‖ for each pair, which is their angle where that is small."""
        matrix = self._points.matrix
        inverse_lengths = self._points.inverse
        directions = _scaled_rows(matrix[rows], inverse_lengths[rows] * signs)
        other_directions = _scaled_rows(matrix[others], inverse_lengths[others])
        differences = directions - other_directions
        return np.asarray(np.sqrt((differences * differences).sum(axis=1)))

    def _are_equally_long(self, rows: Integers, others: Integers, tolerance: Any) -> Flags:
        differences = abs(self.norms[rows] - self.norms[others])
        return np.asarray(differences <= tolerance * self.norms[rows])

    def _are_within(self, rows: Integers, others: Integers, tolerance: Any) -> Flags:
        are_parallel: Flags = self._angles(rows, others) <= tolerance
        return are_parallel & self._are_equally_long(rows, others, tolerance)
