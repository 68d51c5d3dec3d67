"""Rows that are equal, or that lie on one line through the origin.

Each row gets a key that alike rows nearly share. Sorting the keys leaves few pairs to compare.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.gram import rows as gram_rows
from fastntk.gram.data import is_sparse

ROUNDING = 1e-13  # of a row's length; the most that counts as rounding
_ULPS = 2.0**-50  # of a row's length, or of a typical entry; what a few operations leave in data
_CLOSE = 1e-10  # of a row's length; nearer rows may seem dependent though they are not
_COMPARED = 512  # pairs of rows in hand at a time
_LOOKED_UP = 4096  # new rows in hand at a time
_SAMPLED_ROWS = 255  # from which each column's typical size is taken
_SPARSE_COPIES = 8  # of the stored entries, that balancing their columns takes
_MOST_OCTAVES = 332  # by which a column is rescaled
_LARGEST = 1e299  # entry that `gram.rows` takes

Comparison: TypeAlias = Callable[[Integers, Integers], Flags]


def _first_alike(keys: Floats, are_alike: Comparison, within: float = ROUNDING) -> Integers:
    """Return for each row the first that is like it; such rows are `within` so much of it."""
    first = np.arange(len(keys))
    order = np.argsort(keys)
    ascending = keys[order]
    is_new = np.diff(ascending) > 4 * within * (1 + abs(ascending[1:]))
    if is_new.all():
        return first
    clusters = np.empty(len(keys), np.int64)
    clusters[order] = np.append(0, np.cumsum(is_new))
    waiting = np.arange(len(keys))
    while len(waiting):
        _, starts, members = np.unique(clusters[waiting], return_index=True, return_inverse=True)
        leaders = waiting[starts[members]]
        follows = waiting != leaders
        waiting, leaders = waiting[follows], leaders[follows]
        alike = np.zeros(len(waiting), bool)
        for some in threads.spans(0, len(waiting), _COMPARED):
            alike[some] = are_alike(waiting[some], leaders[some])
        first[waiting[alike]] = leaders[alike]
        waiting = waiting[~alike]
    return first


def _scaled_rows(matrix: Any, factors: Floats) -> Any:
    scaled = matrix * factors[:, None]
    return scaled.tocsr() if is_sparse(scaled) else scaled


def _lengths(matrix: Any) -> Floats:
    return np.asarray(np.sqrt((matrix * matrix).sum(axis=1)))


def _used_columns(matrix: Any) -> Any:
    """Return a CSR array without its empty columns, of which there may be billions."""
    used, columns = np.unique(matrix.indices, return_inverse=True)
    return type(matrix)((matrix.data, columns, matrix.indptr), (matrix.shape[0], max(len(used), 1)))


def _dense_sizes(matrix: Floats, by_largest: bool) -> Floats:
    """Return the largest size in each column, or else the median of those that are not 0."""
    if by_largest:
        return np.asarray(np.maximum(matrix.max(axis=0), -matrix.min(axis=0)))
    sizes = np.sort(abs(matrix[:: len(matrix) // _SAMPLED_ROWS + 1]), axis=0)
    zeros = np.count_nonzero(sizes == 0, axis=0)
    return np.asarray(sizes[(zeros + len(sizes) - 1) // 2, np.arange(matrix.shape[1])])


def _sparse_sizes(matrix: Any, by_largest: bool) -> Floats:
    """Return the same for a CSR array, with the geometric mean in place of the median."""
    sizes, columns, width = abs(matrix.data), matrix.indices, matrix.shape[1]
    if by_largest:
        largest = np.zeros(width)
        np.maximum.at(largest, columns, sizes)
        return largest
    logs = np.bincount(columns, np.log(np.where(sizes > 0, sizes, 1)), width)
    return np.exp(logs / np.maximum(np.bincount(columns, sizes > 0, width), 1))


def _in_units(values: Floats, sizes: Floats) -> Floats:
    """Divide by a power of two near each size, which rounds nothing."""
    _, exponents = np.frexp(sizes)
    with np.errstate(over="ignore", under="ignore"):
        scaled: Floats = np.ldexp(values, -np.clip(exponents, -_MOST_OCTAVES, _MOST_OCTAVES))
    return np.clip(scaled, -_LARGEST, _LARGEST, out=scaled)


def _balanced(matrix: Any, by_largest: bool) -> Any:
    """Return the rows with each column near 1 in size, lest one in large units hide the others."""
    if not is_sparse(matrix):
        return _in_units(matrix, _dense_sizes(matrix, by_largest))
    balanced = _used_columns(matrix)
    balanced.data = _in_units(balanced.data, _sparse_sizes(balanced, by_largest)[balanced.indices])
    return balanced


class Coincidences:
    """Each method returns, for each row, the first row that is like it.

    Rounding is judged with each column in units of its typical entry, or else of its largest.
    """

    def __init__(self, rows: Any, by_largest: bool = False) -> None:
        copies = _SPARSE_COPIES if is_sparse(rows) else 1
        stored = rows.size + 2 * min(rows.size, _COMPARED * rows.shape[1])
        checks.memory(8 * copies * stored, "the search for equal rows", "use fewer rows")
        self._rows = rows
        self.by_largest = by_largest
        self._points, _ = gram_rows.read(_balanced(rows, by_largest))
        self.width: int = self._points.matrix.shape[1]
        self.norms = self._points.norm  # of the rows with balanced columns

    def projections(self, axes: Floats, chosen: Any = slice(None)) -> Floats:
        """Return the inner products of some rows' directions with the columns of `axes`."""
        return np.asarray(self._points.matrix[chosen] @ axes * self._points.inverse[chosen, None])

    @cached
    def _along_axis(self) -> Floats:
        axis = np.random.default_rng(0).standard_normal((self.width, 1))
        return self.projections(axis / np.linalg.norm(axis))[:, 0]

    def least_spread(self) -> float:
        """Return the least range of a column over its size, of those that vary beyond rounding."""
        matrix = _used_columns(self._rows) if is_sparse(self._rows) else self._rows
        low, high = (
            np.ravel(end.toarray()) if is_sparse(end) else end
            for end in (matrix.min(axis=0), matrix.max(axis=0))
        )
        spreads = (high - low) / np.maximum(np.maximum(high, -low), sys.float_info.min)
        return float(spreads.min(initial=1, where=spreads > _ULPS))

    def signs(self, rows: Integers, leaders: Integers) -> Floats:
        """Return −1 for the rows that point away from their leaders, and else 1."""
        matrix = self._points.matrix
        products = np.asarray((matrix[rows] * matrix[leaders]).sum(axis=1))
        return np.where(products < 0, -1.0, 1.0)

    def _rounding(self, rows: Integers, leaders: Integers) -> Floats:
        """Return its share of their length. A short row, as of a grid, has that of longer ones."""
        shorter = np.minimum(self.norms[rows], self.norms[leaders])
        return np.minimum(_ULPS * (2 + 1 / np.maximum(shorter, _ULPS)), ROUNDING)

    def _angles(self, rows: Integers, leaders: Integers, signs: Any = 1.0) -> Floats:
        matrix, inverse = self._points.matrix, self._points.inverse
        ours = _scaled_rows(matrix[rows], inverse[rows] * signs)
        theirs = _scaled_rows(matrix[leaders], inverse[leaders])
        return _lengths(ours - theirs)

    def _are_equally_long(self, rows: Integers, leaders: Integers, within: Any) -> Flags:
        return np.asarray(abs(self.norms[rows] - self.norms[leaders]) <= within * self.norms[rows])

    def _are_within(self, rows: Integers, leaders: Integers, within: Any) -> Flags:
        are_parallel: Flags = self._angles(rows, leaders) <= within
        return are_parallel & self._are_equally_long(rows, leaders, within)

    @cached
    def _log_norms(self) -> Floats:
        return np.log(np.where(self.norms > 0, self.norms, 1.0))

    def equal(self) -> Integers:
        def are_equal(rows: Integers, leaders: Integers) -> Flags:
            return np.asarray((self._rows[rows] != self._rows[leaders]).sum(axis=1) == 0)

        return _first_alike(self._along_axis + self._log_norms, are_equal)

    def equal_but_for_rounding(self) -> Integers:
        def are_alike(rows: Integers, leaders: Integers) -> Flags:
            return self._are_within(rows, leaders, self._rounding(rows, leaders))

        return _first_alike(self._along_axis + self._log_norms, are_alike)

    def close(self) -> Integers:
        are_close = functools.partial(self._are_within, within=_CLOSE)
        return _first_alike(self._along_axis + self._log_norms, are_close, _CLOSE)

    def equally_long(self, chosen: Integers) -> Integers:
        """This one numbers the rows by their places in `chosen`."""

        def are_alike(places: Integers, first_places: Integers) -> Flags:
            rows, leaders = chosen[places], chosen[first_places]
            return self._are_equally_long(rows, leaders, self._rounding(rows, leaders))

        return _first_alike(self._log_norms[chosen], are_alike)

    def on_one_line(self) -> Integers:
        def are_alike(rows: Integers, leaders: Integers) -> Flags:
            angles = self._angles(rows, leaders, self.signs(rows, leaders))
            return angles <= self._rounding(rows, leaders)

        return _first_alike(abs(self._along_axis), are_alike)


def _largest_entries(matrix: Any) -> Floats:
    if is_sparse(matrix):
        return np.asarray(abs(_used_columns(matrix)).max(axis=1).toarray()).ravel()
    return np.asarray(np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0)))


class Index:
    """A way to look rows up. Only those with the same largest entry need to be compared."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows
        self._keys = _largest_entries(rows)

    def places(self, others: Any) -> Integers:
        """Return for each of some other rows the first that equals it, or else −1."""
        from scipy import sparse

        keys, places = _largest_entries(others), np.full(others.shape[0], -1)
        candidates = np.flatnonzero(np.isin(keys, self._keys))
        for some in threads.spans(0, len(candidates), _LOOKED_UP):
            theirs = candidates[some]
            ours = np.flatnonzero(np.isin(self._keys, keys[theirs]))
            parts = [self._rows[ours], others[theirs]]
            if any(map(is_sparse, parts)):
                both = sparse.csr_array(sparse.vstack(list(map(sparse.csr_array, parts))))
            else:
                both = np.vstack(parts)
            first = Coincidences(both).equal()[len(ours) :]
            places[theirs[first < len(ours)]] = ours[first[first < len(ours)]]
        return places
