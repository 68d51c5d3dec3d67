"""The loops that take a tile of pairs through the layers of a smooth network.

Most networks go by `step`. A chaotic one, or one at a large variance, would magnify the rounding of
a correlation near ±1 past the bound; the sides' doubts tell. Such a *delicate* network goes by
`near_step`, and the few entries that even that leaves in doubt go by `precise`.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.tiny import COMPLEX_STEP
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import like, load, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.driver import Pairs, Selection
from fastntk.kernels.networks.pairs.smooth import hermite, near_step, precise, step
from fastntk.kernels.networks.pairs.smooth.side import TRUSTED, SmoothSide
from fastntk.kernels.networks.pairs.smooth.step import Terms, Variances

_CACHED_TERMS = 1 << 22  # so many terms are computed once, and more are computed for each tile
_NEGLIGIBLE = 1e-290  # a doubt that does not count, even in an entry of 0

# The work on one pair in one layer.
_COST_OF_CLOSED_FORM = 5  # nanoseconds
_TERMS_A_NANOSECOND = 5
_COST_OF_COMPLEX = 5  # over the cost of `step` in real numbers
_COST_OF_NEAR_STEP = 3  # likewise


class _Edge(NamedTuple):
    """The rows of a tile, or its columns, as the loops take them.

    For the rows, the first index of each array is the row. For the columns, the last is the column,
    and it is filled up to a multiple of LANES.
    """

    lengths: Any
    variances: Any  # in each layer
    terms: Any  # of all layers


@inline
def _variances(rows: _Edge, i: int, columns: _Edge, j: int, k: int) -> Variances:
    width = len(columns.lengths)
    return Variances(rows.variances[i, k], load(columns.variances, k * width + j, LANES))


@inline
def _has_series(starts: Integers, k: int) -> bool:
    return bool(starts[k + 1] - starts[k] > 1)


# The loops call this only in the branches that read terms. Numba counts the references to each
# array that a step is handed, and for erf or GELU that would take as long as the step itself.
@inline
def _terms(rows: _Edge, i: int, columns: _Edge, j: int, starts: Integers, k: int) -> Terms:
    return Terms(rows.terms, columns.terms, i, j, starts[k], starts[k + 1] - starts[k])


@jit
def _walk(
    mix: Mixture,
    linear: float,
    layers: Any,
    starts: Integers,
    rows: _Edge,
    columns: _Edge,
    with_tangent: bool,
    gaps: Any,
) -> None:
    """Turn a tile of signed gaps into entries. The terms of variance k begin at starts[k]."""
    height, width = gaps.shape
    for j in range(0, width, LANES):
        y = load(columns.lengths, j, LANES)
        for i in range(height):
            pair = step.start(layers[0], rows.lengths[i], y, load(gaps, i * width + j, LANES))
            for k in range(len(layers) - 1):
                before = _variances(rows, i, columns, j, k)
                after = _variances(rows, i, columns, j, k + 1)
                if _has_series(starts, k):
                    terms = _terms(rows, i, columns, j, starts, k)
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
    starts: Integers,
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
        for i in range(height):
            state = near_step.start(layers[0], rows.lengths[i], y, load(gaps, i * width + j, LANES))
            for k in range(len(layers) - 1):
                layer = layers[k + 1]
                before = _variances(rows, i, columns, j, k)
                after = _variances(rows, i, columns, j, k + 1)
                pair = state.pair
                if _has_series(starts, k):
                    terms = _terms(rows, i, columns, j, starts, k)
                    activated = near_step.by_series(mix, linear, layer, terms, before, after, pair)
                elif linear:
                    excesses = step.term(_terms(rows, i, columns, j, starts, k), 0)
                    activated = near_step.by_excess(mix, linear, layer, excesses, before, pair)
                else:
                    activated = near_step.by_steps(mix, layer, before, after, pair)
                state = near_step.advance(layer, activated, after, state)
            entry = state.pair.tangent if with_tangent else state.pair.covariance
            doubt = state.doubts.tangent if with_tangent else state.doubts.covariance
            store(gaps, i * width + j, entry)
            store(doubts, i * width + j, state.lost + doubt)
    return doubts


@jit
def _excesses(mix: Mixture, variances: Floats) -> Floats:
    """Return E[φ²] less ReLU's, for ramps or gates at a multiple of LANES of variances."""
    excesses = np.empty(len(variances))
    for j in range(0, len(variances), LANES):
        q = load(variances, j, LANES)
        excess, _ = mixture.excesses(mix, q, q, q, like(q, 0.0))
        store(excesses, j, excess)
    return excesses


class _Operand(NamedTuple):
    """A side in the numbers of a walk, which are complex for a derivative."""

    lengths: Floats
    variances: Any  # [layer, row]
    terms: Any  # [term, row], or None if they are too many to keep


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

        # A layer has a mean and a series, or else the one excess that `near_step` may need.
        largest = np.maximum(left.variances.max(axis=1), right.variances.max(axis=1))
        self._counts = [hermite.count(plan.activation, q) for q in largest[:-1].tolist()]
        self._has_excesses = self._is_delicate and plan.activation.linear != 0
        sizes = [count + 1 if count else int(self._has_excesses) for count in self._counts]
        self._starts = np.cumsum([0, *sizes])

        keeps_terms = sum(sizes) * (len(left.diagonal) + len(right.diagonal)) < _CACHED_TERMS
        self._of_left = self._operand(left, keeps_terms)
        self._of_right = self._of_left if right is left else self._operand(right, keeps_terms)
        self.cost = self._cost()

    def _cost(self) -> float:
        of_mixture = _COST_OF_CLOSED_FORM * self._plan.closed_forms
        plain = sum(count / _TERMS_A_NANOSECOND if count else of_mixture for count in self._counts)
        if self._is_derivative:
            return _COST_OF_COMPLEX * plain
        return _COST_OF_NEAR_STEP * plain if self._is_delicate else plain

    def _operand(self, side: SmoothSide, keeps_terms: bool) -> _Operand:
        variances: Any = side.variances
        if self._is_derivative:  # the side's own real parts may be more exact
            variances = variances + 1j * side.variances_in(self._layers).imag
        terms = self._terms(variances) if keeps_terms else None
        return _Operand(side.lengths.high, variances, terms)

    def _terms(self, variances: Any) -> Any:
        """Return the terms of all layers, [term, row], for rows that have these variances."""
        terms = [variances[:0]]
        for q, count in zip(variances[:-1], self._counts, strict=True):
            if count:
                terms.append(hermite.coefficients(cast(Tabled, self._plan.activation), q, count))
            elif self._has_excesses:
                terms.append(_excesses(self._plan.mixture, filled(q))[: len(q)])
        return np.vstack(terms)

    def _arrays(self, operand: _Operand, chosen: Selection) -> list[Any]:
        """Return the fields of an `_Edge` for some rows of a side, with the row as last index."""
        variances = operand.variances[:, chosen]
        terms = self._terms(variances) if operand.terms is None else operand.terms[:, chosen]
        return [operand.lengths[chosen].astype(variances.dtype), variances, terms]

    def entries(self, pairs: Pairs) -> Floats:
        rows = _Edge(*[array.T.copy() for array in self._arrays(self._of_left, pairs.rows)])
        columns = _Edge(*[filled(array) for array in self._arrays(self._of_right, pairs.columns)])
        values = pairs.gaps.astype(rows.lengths.dtype)
        plan = self._plan
        network = plan.mixture, plan.activation.linear, self._layers, self._starts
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
        rows = np.r_[pairs.rows]
        columns = np.r_[pairs.columns]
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
