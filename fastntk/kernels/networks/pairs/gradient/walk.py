"""The loop that takes a tile of pairs through the layers of `step`, and its results as gradients.

It takes a block of LANES × LANES pairs at a time, whose states stay in the first cache, and all of
them through one layer before the next. The rows' own steps are repeated for each block, which costs
little and needs no memory that grows with the depth.
"""

from typing import Any

import numpy as np

from fastntk._runtime.jit import inline, jit, uncounted
from fastntk._runtime.simd import choose, load, load_fields, store, store_fields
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
_DOWN = 0  # where the rows of a block start, in an array that has its columns too
_ACROSS = LANES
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


@inline
def _advance_rows(plan: GradientPlan, layer: Any, rows: Floats, stages: Floats) -> None:
    """Take a block's rows and columns through a layer, and write their stages.

    Both arrays have the axes [field, row or column].
    """
    for at in (_DOWN, _ACROSS):
        row = Row(*load_fields(rows, at, _ROW, LANES))
        variance = row.variance * step.square_scale(plan.norm_eps, row)
        if layer.template == KINKED:
            entering = activated.kinked_row(layer.left_slope, variance)
        else:
            entering = activated.smooth_row(_mixture(plan, layer), variance)
        stage, row = step.advance_row(layer, plan.norm_eps, row, entering)
        store_fields(stages, at, stage)
        store_fields(rows, at, row)


@uncounted
def _advance_kinked(layer: Any, stages: Floats, pairs: Floats, height: int) -> None:
    """Take a block's pairs, which have the axes [row, field, column], through a layer."""
    for i in range(height):
        x = Stage(*load_fields(stages, _DOWN + i, _STAGE, 1))
        y = Stage(*load_fields(stages, _ACROSS, _STAGE, LANES))
        pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
        gaps = Gaps(pair.below, pair.above)
        outcome = activated.kinked(layer.left_slope, gaps, x.is_alive * y.is_alive)
        store_fields(pairs, i * _PAIR * LANES, step.advance(layer, x, y, pair, outcome))


@uncounted
def _advance_smooth(layer: Any, mix: Mixture, stages: Floats, pairs: Floats, height: int) -> None:
    """Do the same for a smooth activation."""
    for i in range(height):
        x = Stage(*load_fields(stages, _DOWN + i, _STAGE, 1))
        y = Stage(*load_fields(stages, _ACROSS, _STAGE, LANES))
        pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
        of_x = Entering(x.variance, x.norm, x.power)
        of_y = Entering(y.variance, y.norm, y.power)
        outcome = activated.smooth(mix, of_x, of_y, Gaps(pair.below, pair.above))
        store_fields(pairs, i * _PAIR * LANES, step.advance(layer, x, y, pair, outcome))


@jit
def _walk(plan: GradientPlan, left: Floats, right: Floats, gaps: Floats) -> Floats:
    """Turn a tile of signed gaps into the factors `across`, given the lengths on either side.

    Return the entries and the factors `radial`, of which those that are in doubt are NaN.
    """
    height, width = gaps.shape
    first = plan.layers[0]
    results = np.empty((2, height, width))
    pairs = np.empty((LANES, _PAIR, LANES))
    rows = np.empty((_ROW, 2 * LANES))
    stages = np.empty((_STAGE, 2 * LANES))
    for top in range(0, height, LANES):
        count = min(LANES, height - top)
        x, _, x_is_nonzero = load_fields(left, top, 3, LANES)
        for j in range(0, width, LANES):
            y, y_low, y_is_nonzero = load_fields(right, j, 3, LANES)
            store_fields(rows, _DOWN, step.start_row(first, x, x_is_nonzero))
            store_fields(rows, _ACROSS, step.start_row(first, y, y_is_nonzero))
            of_y = step.input_row(first, y, y_low)
            for i in range(count):
                of_x = step.input_row(first, left[_HIGH, top + i], left[_LOW, top + i])
                gap = load(gaps, (top + i) * width + j, LANES)
                store_fields(pairs, i * _PAIR * LANES, step.start(first, of_x, of_y, gap))

            for k in range(1, len(plan.layers)):
                layer = plan.layers[k]
                _advance_rows(plan, layer, rows, stages)
                if layer.template == KINKED:
                    _advance_kinked(layer, stages, pairs, count)
                else:
                    _advance_smooth(layer, _mixture(plan, layer), stages, pairs, count)

            for i in range(count):
                pair = Pair(*load_fields(pairs, i * _PAIR * LANES, _PAIR, LANES))
                at = (top + i) * width + j
                over_length = 1 / left[_HIGH, top + i]
                radial = choose(_TRUSTED - pair.doubt, pair.radial * over_length, np.nan)
                store(results, at, pair.entry)
                store(results, gaps.size + at, radial)
                store(gaps, at, pair.angular * over_length)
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
        across = tile.gaps(_NEAR)
        entries, radial = _walk(plan, x, y, across)
        if np.isnan(radial.max()):
            i, j = np.nonzero(np.isnan(radial[:, : tile.width]))
            precise.check_work(len(i) * closed_forms)
            gaps = tile.gaps(_NEAR)[i, j]
            radial[i, j], across[i, j] = precise.derivatives(network, unit, x[:, i], y[:, j], gaps)
        return Gradients(entries, radial, across)

    return GradientEntries(of, _COST_OF_GAP + _COST_OF_CLOSED_FORM * closed_forms)
