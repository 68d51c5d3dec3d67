"""The loop that takes a tile of pairs through the layers of `step`.

It takes a strip of LANES columns at a time, and all the tile's rows through one layer before the
next. Their steps are independent, so the processor can overlap them, and a strip's states stay in
the cache.
"""

import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.tiny import COMPLEX_STEP
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import load, store
from fastntk._runtime.types import Floats
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise.block import Blocks
from fastntk.kernels.networks.layers.piecewise.walk import ROWS, read, write
from fastntk.kernels.networks.layers.variation import Variation
from fastntk.kernels.networks.pairs.driver import Pairs, lengths_of
from fastntk.kernels.networks.pairs.piecewise import step
from fastntk.kernels.networks.pairs.piecewise.plan import PiecewisePlan, plan_for
from fastntk.kernels.networks.pairs.piecewise.step import Shares

_SHARES = len(Shares._fields)
_HIGH, _LOW = range(2)  # the rows of an array of lengths

# The nanoseconds that one pair takes.
_COST_OF_GAP = 5
_COST_OF_LAYER = 4
_COST_OF_COMPLEX_LAYER = 16


@inline
def _write_shares(layer: Any, lengths: Any, out: Any) -> None:
    """Write the shares of rows of these lengths, as out[field, row]."""
    for i in range(0, len(lengths), LANES):
        for field, values in enumerate(step.shares(layer, load(lengths, i, LANES))):
            store(out[field], i, values)


@inline
def _read_shares(fields: Any, i: int) -> Shares:
    """Return the shares of row i, from what `_write_shares` wrote."""
    return Shares(
        fields[0, i],
        fields[1, i],
        fields[2, i],
        fields[3, i],
        fields[4, i],
        fields[5, i],
        fields[6, i],
        fields[7, i],
    )


@jit
def _walk(
    layers: Any, left: Any, right: Any, with_tangent: bool, first_biased: int, gaps: Any
) -> None:
    """Turn a tile of signed gaps into the results of `step`.

    `left` and `right` have the lengths of the rows and of the columns. Before the layer
    `first_biased`, a row of zeros counts as orthogonal to every row.
    """
    height, width = gaps.shape
    x = left[_HIGH]
    x_low = left[_LOW]
    states = np.empty((ROWS, height * LANES), x.dtype)
    row_shares = np.empty((_SHARES, len(x)), x.dtype)
    for j in range(0, width, LANES):
        y = load(right, _HIGH * width + j, LANES)
        y_low = load(right, _LOW * width + j, LANES)
        for k in range(len(layers)):
            layer = layers[k]
            _write_shares(layer, x, row_shares)
            of_y = step.shares(layer, y)
            for i in range(height):
                of_x = _read_shares(row_shares, i)
                square_difference = ((x[i] - y) + (x_low[i] - y_low)) * (x[i] + y)
                if k == 0:
                    gap = load(gaps, i * width + j, LANES)
                    state = step.start(layer, of_x, of_y, square_difference, gap)
                else:
                    state = read(states, i * LANES)
                    state = step.advance(layer, of_x, of_y, square_difference, state, with_tangent)
                if k < first_biased:
                    state = step.orthogonal_if_zero(state, x[i], y)
                write(states, i * LANES, state)
        for i in range(height):
            store(gaps, i * width + j, step.result(read(states, i * LANES), with_tangent))


def _root_of_unit(plan: PiecewisePlan, unit: int) -> Any:
    """Return the square root of the plan's last unit over 4^unit."""
    total, error = plan.log_unit
    if not unit:
        return np.exp((total + error) / 2)
    big = multiprecision.precise()  # as the two logarithms nearly cancel
    return np.exp(float((big.mpf(total) + error) / 2 - unit * big.ln2))


def _lengths(points: Rows, number: type) -> Any:
    lengths = lengths_of(points)
    return np.array([lengths.high, lengths.low], number)


class PiecewiseWalk:
    """The entries between two sets of rows over 4^unit, or their derivatives along a variation."""

    def __init__(
        self,
        network: Network,
        blocks: Blocks,
        unit: int,
        left: Rows,
        right: Rows,
        variation: Variation | None,
    ) -> None:
        self._with_tangent = network.is_ntk
        self._is_derivative = variation is not None
        number = complex if self._is_derivative else float
        self._left = _lengths(left, number)
        self._right = self._left if right is left else _lengths(right, number)

        plan = plan_for(network, blocks, variation)
        self._layers = plan.layers
        has_zeros = not (left.norm.all() and right.norm.all())
        self._first_biased = int((plan.layers["bias"] != 0).argmax()) if has_zeros else 0
        gain = plan.largest_gain if network.is_ntk else 1
        with np.errstate(under="ignore", over="ignore"):
            self._root_of_unit = _root_of_unit(plan, unit) * math.sqrt(gain)

        cost_of_layer = _COST_OF_COMPLEX_LAYER if self._is_derivative else _COST_OF_LAYER
        self.cost: float = _COST_OF_GAP + cost_of_layer * network.depth

    def _sizes(self, lengths: Floats) -> Any:
        """Return each row's factor of an entry: √(Γ·M) in the last layer, or for Σ √p."""
        last = self._layers[-1]
        if self._with_tangent:
            constant = last["earlier_sources"] + last["source"]
        else:
            constant = last["earlier_biases"] + last["bias"]
        return self._root_of_unit * np.sqrt((lengths * last["amplitude"]) ** 2 + constant)

    def entries(self, pairs: Pairs) -> Floats:
        left = filled(self._left[:, pairs.rows])
        right = filled(self._right[:, pairs.columns])
        values = pairs.gaps.astype(left.dtype, copy=False)
        _walk(self._layers, left, right, self._with_tangent, self._first_biased, values)
        with np.errstate(under="ignore"):
            values *= self._sizes(left[_HIGH, : len(values)].real)[:, None]
            values *= self._sizes(right[_HIGH].real)
        entries: Floats = values.imag / COMPLEX_STEP if self._is_derivative else values
        return entries
