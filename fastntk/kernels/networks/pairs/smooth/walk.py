"""The loops that take a tile of pairs through the layers of a smooth network.

Most networks go by `step`. A chaotic one, or one at a large variance, would magnify the rounding of
a correlation near ±1 past the bound; the sides' doubts tell. Such a *delicate* network goes by
`near_step`, and the few entries that even that leaves in doubt go by `precise`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.tiny import COMPLEX_STEP
from fastntk._runtime.jit import helper, inline, jit, unsigned
from fastntk._runtime.simd import load, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.tile import LANES
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.driver import Pairs
from fastntk.kernels.networks.pairs.smooth import hermite, near_step, precise, step
from fastntk.kernels.networks.pairs.smooth.side import TRUSTED, SmoothSide
from fastntk.kernels.networks.pairs.smooth.step import Terms, Variances
from fastntk.kernels.networks.pairs.smooth.terms import TermTable, term_counts, term_table

_KEPT_TERMS = 1 << 24  # for one side; more are computed for each tile
_NEGLIGIBLE = 1e-290  # a doubt that does not count, even in an entry of 0

# The work on one pair in one layer.
_COST_OF_CLOSED_FORM = 5  # nanoseconds
_TERMS_A_NANOSECOND = 20
_COST_OF_COMPLEX = 5  # over the cost of `step` in real numbers
_COST_OF_NEAR_STEP = 3  # likewise


class _Edge(NamedTuple):
    """The rows of a tile, or its columns filled up to LANES, as the loops take them."""

    lengths: Any
    variances: Any  # [layer, row]
    terms: Any  # as in `TermTable`
    starts: Integers
    counts: Integers


@inline
def _variances(rows: _Edge, i: int, columns: _Edge, j: int, k: int) -> Variances:
    width = len(columns.lengths)
    return Variances(rows.variances[k, i], load(columns.variances, k * width + j, LANES))


class _Strip(NamedTuple):
    """The terms of LANES columns, side by side. Zeros follow those of a column that has fewer.

    In a layer in which one of the columns has no terms, none has.
    """

    terms: Any  # [term, lane]
    starts: Integers  # of each layer, and the end of the last


@helper
def _strip(columns: _Edge, j: int) -> _Strip:
    depth = len(columns.counts)
    starts = np.zeros(depth + 1, np.int64)
    for k in range(depth):
        least = most = columns.counts[k, j]
        for lane in range(LANES):
            least = min(least, columns.counts[k, j + lane])
            most = max(most, columns.counts[k, j + lane])
        starts[k + 1] = starts[k] + (most if least else 0)
    terms = np.zeros((starts[depth], LANES), columns.terms.dtype)
    for k in range(depth):
        for lane in range(LANES):
            first = columns.starts[k, j + lane]
            for n in range(min(columns.counts[k, j + lane], starts[k + 1] - starts[k])):
                terms[unsigned(starts[k] + n), lane] = columns.terms[unsigned(first + n)]
    return _Strip(terms, starts)


@inline
def _length(rows: _Edge, i: int, strip: _Strip, k: int) -> int:
    return int(min(rows.counts[k, i], strip.starts[k + 1] - strip.starts[k]))


# The loops call this only in the branches that read terms. Numba counts the references to each
# array that a step is handed, and for erf or GELU that would take as long as the step itself.
@inline
def _terms(rows: _Edge, i: int, strip: _Strip, k: int) -> Terms:
    length = _length(rows, i, strip, k)
    return Terms(rows.terms, rows.starts[k, i], strip.terms, strip.starts[k], length)


@jit
def _walk(
    mix: Mixture,
    linear: float,
    layers: Any,
    rows: _Edge,
    columns: _Edge,
    with_tangent: bool,
    gaps: Any,
) -> None:
    """Turn a tile of signed gaps into entries."""
    height, width = gaps.shape
    for j in range(0, width, LANES):
        y = load(columns.lengths, j, LANES)
        strip = _strip(columns, j)
        has_terms = len(strip.terms) > 0  # erf and GELU have none
        for i in range(height):
            pair = step.start(layers[0], rows.lengths[i], y, load(gaps, i * width + j, LANES))
            for k in range(len(layers) - 1):
                before = _variances(rows, i, columns, j, k)
                after = _variances(rows, i, columns, j, k + 1)
                if has_terms and _length(rows, i, strip, k) > 1:
                    terms = _terms(rows, i, strip, k)
                    product, slope = step.series_moments(linear, terms, before, pair)
                else:
                    p, q = before
                    product, slope = mixture.moments(mix, p, q, pair.covariance, pair.determinant)
                pair = step.advance(layers[k + 1], (product, slope), after, pair)
            store(gaps, i * width + j, pair.tangent if with_tangent else pair.covariance)


@jit
def _near_walk(
    mix: Mixture,
    linear: float,
    layers: Any,
    rows: _Edge,
    columns: _Edge,
    with_tangent: bool,
    gaps: Floats,
) -> Floats:
    """Do the same by `near_step`, and return the entries' doubts."""
    height, width = gaps.shape
    doubts = np.empty(gaps.shape)
    for j in range(0, width, LANES):
        y = load(columns.lengths, j, LANES)
        strip = _strip(columns, j)
        has_terms = len(strip.terms) > 0  # erf and GELU have none
        for i in range(height):
            state = near_step.start(layers[0], rows.lengths[i], y, load(gaps, i * width + j, LANES))
            for k in range(len(layers) - 1):
                layer = layers[k + 1]
                before = _variances(rows, i, columns, j, k)
                after = _variances(rows, i, columns, j, k + 1)
                pair = state.pair
                if has_terms and _length(rows, i, strip, k) > 1:
                    terms = _terms(rows, i, strip, k)
                    activated = near_step.by_series(mix, linear, layer, terms, before, after, pair)
                elif linear:
                    excesses = step.term(_terms(rows, i, strip, k), 0)
                    activated = near_step.by_excess(mix, linear, layer, excesses, before, pair)
                else:
                    activated = near_step.by_steps(mix, layer, before, after, pair)
                state = near_step.advance(layer, activated, after, state)
            entry = state.pair.tangent if with_tangent else state.pair.covariance
            doubt = state.doubts.tangent if with_tangent else state.doubts.covariance
            store(gaps, i * width + j, entry)
            store(doubts, i * width + j, state.lost + doubt)
    return doubts


class _Operand(NamedTuple):
    """A side in the numbers of a walk, which are complex for a derivative."""

    lengths: Floats
    variances: Any  # [layer, row]
    terms: TermTable | None  # or None if they are too many to keep


class SmoothWalk:
    """The entries between two sides, or their derivatives along a variation."""

    def __init__(self, left: SmoothSide, right: SmoothSide, variation: Variation | None) -> None:
        plan = left.plan
        self._plan = plan
        self._left = left
        self._right = right
        self._is_derivative = variation is not None
        self._layers = plan.layers if variation is None else plan.varied_layers(variation)

        # The bound on an entry grows like the square of the depth, past that of tabled networks.
        self._most_error = TRUSTED * max(1, plan.network.depth / limits.TABLED_DEPTH) ** 2
        is_safe = left.is_within(self._most_error) and right.is_within(self._most_error)
        self._is_delicate = not is_safe and not self._is_derivative

        variances = np.hstack([left.variances, right.variances])[:-1]
        counts = [hermite.count(plan.activation, q, not self._is_delicate) for q in variances]
        self._counts = tuple(counts)
        self._of_left = self._operand(left)
        self._of_right = self._of_left if right is left else self._operand(right)
        self.cost = self._cost()

    def _cost(self) -> float:
        of_mixture = _COST_OF_CLOSED_FORM * self._plan.closed_forms
        plain = sum(count / _TERMS_A_NANOSECOND if count else of_mixture for count in self._counts)
        if self._is_derivative:
            return _COST_OF_COMPLEX * plain
        return _COST_OF_NEAR_STEP * plain if self._is_delicate else plain

    def _operand(self, side: SmoothSide) -> _Operand:
        variances: Any = side.variances
        if self._is_derivative:  # the side's own real parts may be more exact
            variances = variances + 1j * side.variances_in(self._layers).imag
        # A side keeps its last table, which serves a fitted model's next prediction.
        key = self._counts, self._is_delicate
        table = None if self._is_derivative else side.term_table.get(key)
        if table is None and term_counts(self._plan, side.variances[:-1], *key).sum() < _KEPT_TERMS:
            table = term_table(self._plan, variances, *key)
            if not self._is_derivative:
                side.term_table = {key: table}
        return _Operand(side.lengths.high, variances, table)

    def _edge(self, operand: _Operand, chosen: Integers) -> _Edge:
        variances = operand.variances.take(chosen, axis=1)
        lengths = operand.lengths[chosen].astype(variances.dtype)
        if operand.terms is None:
            table = term_table(self._plan, variances, self._counts, self._is_delicate)
            return _Edge(lengths, variances, *table)
        terms, starts, counts = operand.terms
        return _Edge(lengths, variances, terms, starts.take(chosen, 1), counts.take(chosen, 1))

    def entries(self, pairs: Pairs) -> Floats:
        rows = self._edge(self._of_left, pairs.row_indices())
        columns = self._edge(self._of_right, pairs.filled_column_indices())
        values = pairs.gaps.astype(rows.lengths.dtype)
        plan = self._plan
        network = plan.mixture, plan.activation.linear, self._layers
        if self._is_delicate:
            doubts = _near_walk(*network, rows, columns, plan.network.is_ntk, values)
            self._mend(pairs, doubts, values)
        else:
            _walk(*network, rows, columns, plan.network.is_ntk, values)
        entries: Floats = values.imag / COMPLEX_STEP if self._is_derivative else values
        return entries

    def _mend(self, pairs: Pairs, doubts: Floats, values: Floats) -> None:
        """Give equal rows the diagonal's value, and compute the doubtful entries again."""
        left = self._left
        right = self._right
        rows = pairs.row_indices()
        columns = pairs.filled_column_indices()[: pairs.width]
        gaps = pairs.gaps[:, : len(columns)]

        x = left.lengths.high[rows, None]
        is_as_long = x == right.lengths.high[columns]
        is_as_long &= left.lengths.low[rows, None] == right.lengths.low[columns]
        is_parallel = (abs(gaps) < precise.PARALLEL) & ~np.signbit(gaps)
        is_equal = is_as_long & (is_parallel | (x == 0))
        np.copyto(values[:, : len(columns)], left.diagonal[rows, None], where=is_equal)

        sizes = np.outer(np.sqrt(left.diagonal[rows]), np.sqrt(right.diagonal[columns]))
        is_trusted = doubts[:, : len(columns)] <= self._most_error * sizes + _NEGLIGIBLE
        i, j = np.nonzero(~is_equal & ~is_trusted)
        if len(i):
            values[i, j] = precise.entries(
                left, rows[i], right, columns[j], gaps[i, j], self._most_error
            )
