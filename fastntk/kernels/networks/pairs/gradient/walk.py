"""The loop that takes a tile of pairs through the layers of `step`, and its results as gradients.

It takes a strip of LANES columns at a time, and all the tile's rows through one layer before the
next. The rows' own steps are repeated for each strip, which costs little and needs no memory that
grows with the depth.
"""

from typing import Any

import numpy as np

from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import load, load_fields, store, store_fields
from fastntk._runtime.types import Floats
from fastntk.gram.gradient import GradientEntries, Gradients
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile, padded
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.pairs.driver import lengths_of
from fastntk.kernels.networks.pairs.general.step import Gaps
from fastntk.kernels.networks.pairs.gradient import activated, precise, step
from fastntk.kernels.networks.pairs.gradient.activated import Entering
from fastntk.kernels.networks.pairs.gradient.plan import KINKED, GradientPlan, plan_for
from fastntk.kernels.networks.pairs.gradient.step import Pair, Row, Stage

_HIGH, _LOW, _IS_NONZERO = range(3)  # the rows of an array of lengths
_ENTRY, _RADIAL, _ANGULAR, _DOUBT = range(4)  # the results of `_walk`
_ROW = len(Row._fields)
_STAGE = len(Stage._fields)
_PAIR = len(Pair._fields)

_NEAR = 0.02  # past this angle from 0 and π, a rounded cosine leaves its gap 12 digits
_TRUSTED = 2e-11  # the largest doubt that is accepted, well within the bound of 1e-9
_FOR_ZERO = 2.0**-100  # times the shortest row, this is the length that stands for 0
_COST_OF_GAP = 6  # nanoseconds
_COST_OF_CLOSED_FORM = 4


@inline
def _mixture(plan: GradientPlan, layer: Any) -> Mixture:
    span = slice(int(layer.first), int(layer.stop))
    return Mixture(int(layer.template), plan.square_widths[span], plan.weights[span], layer.offset)


@helper
def _advance_rows(plan: GradientPlan, k: int, rows: Floats, stages: Floats) -> None:
    """Take rows [field, row] through layer k, and write their stages."""
    layer = plan.layers[k]
    mix = _mixture(plan, layer)
    for i in range(0, rows.shape[1], LANES):
        row = Row(*load_fields(rows, i, _ROW, LANES))
        variance = row.variance * step.square_scale(plan.norm_eps, row)
        if layer.template == KINKED:
            entering = activated.kinked_row(layer.left_slope, variance)
        else:
            entering = activated.smooth_row(mix, variance)
        stage, row = step.advance_row(layer, plan.norm_eps, row, entering)
        store_fields(stages, i, stage)
        store_fields(rows, i, row)


@helper
def _start_rows(first: Any, lengths: Floats, start: int, rows: Floats) -> None:
    """Write rows [field, row] after the input layer, from the lengths at `start` on."""
    for i in range(0, rows.shape[1], LANES):
        length, _, is_nonzero = load_fields(lengths, start + i, 3, LANES)
        store_fields(rows, i, step.start_row(first, length, is_nonzero))


@helper
def _advance_kinked(layer: Any, rows: Floats, columns: Floats, pairs: Floats) -> None:
    """Take a strip's pairs [row, field, lane] through a layer, given the stages of both sides."""
    y = Stage(*load_fields(columns, 0, _STAGE, LANES))
    for i in range(len(pairs)):
        x = Stage(*load_fields(rows, i, _STAGE, 1))
        pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
        gaps = Gaps(pair.below, pair.above)
        outcome = activated.kinked(layer.left_slope, gaps, x.is_alive * y.is_alive)
        store_fields(pairs, i * _PAIR * LANES, step.advance(layer, x, y, pair, outcome))


@helper
def _advance_smooth(layer: Any, mix: Mixture, rows: Floats, columns: Floats, pairs: Floats) -> None:
    """Do the same for a smooth activation."""
    y = Stage(*load_fields(columns, 0, _STAGE, LANES))
    of_y = Entering(y.variance, y.norm, y.power)
    for i in range(len(pairs)):
        x = Stage(*load_fields(rows, i, _STAGE, 1))
        pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
        of_x = Entering(x.variance, x.norm, x.power)
        outcome = activated.smooth(mix, of_x, of_y, Gaps(pair.below, pair.above))
        store_fields(pairs, i * _PAIR * LANES, step.advance(layer, x, y, pair, outcome))


@jit
def _walk(plan: GradientPlan, left: Floats, right: Floats, gaps: Floats) -> Floats:
    """Return the results of a tile of signed gaps, given the lengths of its rows and columns."""
    height, width = gaps.shape
    first = plan.layers[0]
    results = np.empty((4, height, width))
    pairs = np.empty((height, _PAIR, LANES))
    rows = np.empty((_ROW, left.shape[1]))
    row_stages = np.empty((_STAGE, left.shape[1]))
    columns = np.empty((_ROW, LANES))
    column_stages = np.empty((_STAGE, LANES))
    for j in range(0, width, LANES):
        _start_rows(first, left, 0, rows)
        _start_rows(first, right, j, columns)
        y, y_low = load_fields(right, j, 2, LANES)
        for i in range(height):
            gap = load(gaps, i * width + j, LANES)
            pair = step.start(first, left[_HIGH, i], left[_LOW, i], y, y_low, gap)
            store_fields(pairs, i * _PAIR * LANES, pair)
        for k in range(1, len(plan.layers)):
            layer = plan.layers[k]
            _advance_rows(plan, k, rows, row_stages)
            _advance_rows(plan, k, columns, column_stages)
            if layer.template == KINKED:
                _advance_kinked(layer, row_stages, column_stages, pairs)
            else:
                _advance_smooth(layer, _mixture(plan, layer), row_stages, column_stages, pairs)
        for i in range(height):
            pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
            at = i * width + j
            over_length = 1 / left[_HIGH, i]
            store(results, _ENTRY * gaps.size + at, pair.entry)
            store(results, _RADIAL * gaps.size + at, pair.radial * over_length)
            store(results, _ANGULAR * gaps.size + at, pair.angular * over_length)
            store(results, _DOUBT * gaps.size + at, pair.doubt)
    return results


def _lengths(points: Rows, for_zero: float) -> Floats:
    _, high, low = lengths_of(points)
    return np.array([np.where(high > 0, high, for_zero), low, high > 0])


def _filled(lengths: Floats, span: slice) -> Floats:
    """Return some lengths, filled up to whole vectors with copies of the last."""
    count = span.stop - span.start
    return lengths[:, span].take(np.arange(padded(count)), axis=1, mode="clip")


def gradients(network: Network, unit: int, left: Rows, right: Rows) -> GradientEntries:
    """Return the gradients of a network's kernel over 4^unit."""
    plan = plan_for(network, unit)
    norms = np.append(left.norm, right.norm)
    for_zero = _FOR_ZERO * norms.min(initial=1.0, where=norms > 0)
    left_lengths = _lengths(left, for_zero)
    right_lengths = left_lengths if right is left else _lengths(right, for_zero)
    closed_forms = np.maximum((plan.layers["stop"] - plan.layers["first"]) ** 2, 1).sum()

    def of(tile: Tile) -> Gradients:
        x = _filled(left_lengths, tile.rows)
        y = _filled(right_lengths, tile.columns)
        gaps = tile.gaps(_NEAR)
        entries, radial, angular, doubts = _walk(plan, x, y, gaps)
        if not doubts[:, : tile.width].max() <= _TRUSTED:
            i, j = np.nonzero(~(doubts[:, : tile.width] <= _TRUSTED))
            precise.check_work(len(i) * closed_forms)
            radial[i, j], angular[i, j] = precise.derivatives(
                network, unit, x[:, i], y[:, j], gaps[i, j]
            )
        return Gradients(entries, radial=radial, across=angular)

    return GradientEntries(of, _COST_OF_GAP + _COST_OF_CLOSED_FORM * closed_forms)
