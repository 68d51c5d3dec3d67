"""The loop that takes a tile of pairs through the layers of a network of any activation.

All the pairs go through one layer before the next. A pair's state is its two chords, and its
*entry*, which is N for a tangent kernel and else Σ.
"""

import math
from typing import Any

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.simd import choose, load, load_fields, sqrt, store
from fastntk._runtime.types import Floats, Integers, named
from fastntk.gram.matrix import mirror
from fastntk.gram.pairs import sines
from fastntk.gram.tile import LANES, Tile
from fastntk.kernels.networks.layers.network import Input, compiled_advance
from fastntk.kernels.networks.pairs.driver import Pairs
from fastntk.kernels.networks.pairs.general import step
from fastntk.kernels.networks.pairs.general.columns import ABOVE, BELOW, OUTCOME, SLOPE
from fastntk.kernels.networks.pairs.general.integrals import Integrals
from fastntk.kernels.networks.pairs.general.side import Constants, Factors, GeneralSide
from fastntk.kernels.networks.pairs.general.step import Gaps, InputRow, Parts

_FIELDS = 5  # of an `InputRow`, and of `Factors`
_COST_OF_LAYER = 10.0  # nanoseconds for a pair, set low to keep the tiles large
_BLURRED = 1e-12  # the chord below which a tile's gap has lost digits
_PARALLEL = 1e-20  # and that below which it is only rounding


@jit
def _shorter_chords(signed_gaps: Floats, out: Floats) -> None:
    for at in range(0, signed_gaps.size, LANES):
        chord = sqrt(load(signed_gaps, at, LANES))
        store(out, at, choose(chord - _PARALLEL, chord, 0.0))


@jit
def _start(
    layers: Any,
    square_beta: float,
    is_ntk: bool,
    rows: Floats,
    columns: Floats,
    chords: Floats,
    entries: Floats,
) -> None:
    """Take a tile through the input layer. Its entries come as signed gaps, with their chords."""
    height, width = entries.shape
    size = entries.size
    for i in range(height):
        x = InputRow(*load_fields(rows, i, _FIELDS, 1))
        for j in range(0, width, LANES):
            at = i * width + j
            y = InputRow(*load_fields(columns, j, _FIELDS, LANES))
            signed_gap = load(entries, at, LANES)
            below, above = step.start(x, y, signed_gap, load(chords, BELOW * size + at, LANES))
            store(chords, BELOW * size + at, below)
            store(chords, ABOVE * size + at, above)
            product = x.length * y.length * (choose(signed_gap, 1.0, -1.0) - signed_gap)
            covariance, tangent = compiled_advance(
                layers[0], (product, 0.0), 0.0, 0.0, square_beta, 1.0
            )
            store(entries, at, tangent if is_ntk else covariance)


@jit
def _through_dense(
    layers: Any,
    k: int,
    square_beta: float,
    is_ntk: bool,
    rows: Floats,
    columns: Floats,
    outcomes: Floats,
    chords: Floats,
    entries: Floats,
) -> None:
    """Take a tile through the dense part of layer k, given the outcomes of its activation."""
    height, width = entries.shape
    size = entries.size
    for i in range(height):
        x = Factors(*load_fields(rows, i, _FIELDS, 1))
        for j in range(0, width, LANES):
            at = i * width + j
            y = Factors(*load_fields(columns, j, _FIELDS, LANES))
            activated = Gaps(
                load(outcomes, BELOW * size + at, LANES), load(outcomes, ABOVE * size + at, LANES)
            )
            below = load(chords, BELOW * size + at, LANES)
            above = load(chords, ABOVE * size + at, LANES)
            gaps = step.advance(
                Parts(x.skipped, x.activated, x.bias),
                Parts(y.skipped, y.activated, y.bias),
                Gaps(below * below, above * above),
                activated,
            )
            store(chords, BELOW * size + at, sqrt(gaps.below))
            store(chords, ABOVE * size + at, sqrt(gaps.above))

            product = x.norm * y.norm * ((activated.above - activated.below) * 0.5)
            slope = x.slope_norm * y.slope_norm * load(outcomes, SLOPE * size + at, LANES)
            entry = load(entries, at, LANES)
            covariance, tangent = compiled_advance(
                layers[k], (product, slope), entry, entry, square_beta, 1.0
            )
            store(entries, at, tangent if is_ntk else covariance)


def _mend_tiny_chords(tile: Tile, signed_gaps: Floats, chords: Floats) -> None:
    """Take the smallest chords from exact products of the rows' entries."""
    i, j = np.nonzero(abs(signed_gaps[:, : tile.width]) < _BLURRED**2)
    if len(i):
        chords[i, j] = sines(tile.left, tile.rows, tile.right, tile.columns, i, j) / math.sqrt(2)


def _write_constants(
    left: Constants, rows: Integers, right: Constants, columns: Integers, outcomes: Floats
) -> None:
    """Write the outcomes of the pairs in which φ is a constant on either side."""
    is_constant = left.is_constant[rows, None] | right.is_constant[columns]
    cosines = np.outer(left.means[rows], right.means[columns]).clip(-1, 1)
    slopes = np.outer(left.mean_slopes[rows], right.mean_slopes[columns])
    np.copyto(outcomes, [1 - cosines, 1 + cosines, slopes], where=is_constant)


class GeneralWalk:
    """The entries between two sides, in a matrix of about `pair_count` distinct pairs."""

    def __init__(self, left: GeneralSide, right: GeneralSide, pair_count: float) -> None:
        net = left.network
        self._left = left
        self._right = right
        self._square_beta = float(net.beta**2)
        self._is_ntk = net.is_ntk
        dense = [
            [getattr(layer, name) for name in Input._fields] for layer in (net.input, *net.layers)
        ]
        self._layers = named(np.array(dense, float), Input._fields)
        self.cost = _COST_OF_LAYER * net.depth

        # Each jump of φ takes another root of a small angle, so then none is too small to count.
        self._has_jumps = any(run.layer.activation.jump() is not None for run in net.runs)
        # A few rows against many are as a rule a prediction, whose fit has paid for the tables.
        job_size = max(pair_count, len(left.diagonal) ** 2 / 2, len(right.diagonal) ** 2 / 2)
        self._integrals = {}
        self._with_constants = set()
        for k, (x, y) in enumerate(zip(left.stages, right.stages, strict=True)):
            if x.activated.closed_forms is None:
                self._integrals[k] = Integrals(
                    x.activated, y.activated, job_size, net.depth, self._has_jumps
                )
            if x.constants.is_constant.any() or y.constants.is_constant.any():
                self._with_constants.add(k)

    def entries(self, pairs: Pairs) -> Floats:
        entries = pairs.gaps
        rows = pairs.row_indices()
        columns = pairs.filled_column_indices()
        width = pairs.width
        is_symmetric = pairs.tile is not None and pairs.tile.is_diagonal()

        chords = np.empty((2, *entries.shape))
        _shorter_chords(entries, chords[BELOW])
        if self._has_jumps and pairs.tile is not None:
            _mend_tiny_chords(pairs.tile, entries, chords[BELOW])
        x_inputs = self._left.inputs.take(rows, axis=1)
        y_inputs = self._right.inputs.take(columns, axis=1)
        _start(self._layers, self._square_beta, self._is_ntk, x_inputs, y_inputs, chords, entries)

        outcomes = np.zeros((OUTCOME, *entries.shape))
        for k, (x, y) in enumerate(zip(self._left.stages, self._right.stages, strict=True)):
            if x.activated.closed_forms is None:
                with np.errstate(under="ignore", over="ignore"):
                    self._integrals[k].write(rows, columns, width, is_symmetric, chords, outcomes)
            else:
                x_summaries = x.activated.summaries.take(rows, axis=0)
                y_summaries = y.activated.summaries.take(columns, axis=0)
                x.activated.closed_forms.write(x_summaries, y_summaries, chords, outcomes)
            if k in self._with_constants:
                _write_constants(x.constants, rows, y.constants, columns, outcomes)
            x_factors = x.factors.take(rows, axis=1)
            y_factors = y.factors.take(columns, axis=1)
            numbers = self._layers, k + 1, self._square_beta, self._is_ntk
            _through_dense(*numbers, x_factors, y_factors, outcomes, chords, entries)

        entries[:, width:] = 0.0
        if is_symmetric:
            mirror(entries)
        if not math.isfinite(entries.max()):
            raise ArithmeticError("a Gram entry is not finite; please report this call")
        return entries
