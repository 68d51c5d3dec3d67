"""The plan of a network for `step`: the numbers of each layer that are the same for all rows.

A piecewise linear block multiplies every variance by its growth, and then adds its bias. So in a
unit of the layer's own, a row's variance p and its majorant M are

    p = (length·amplitude)² + earlier_biases + bias
    M = (length·amplitude)² + earlier_sources + source.

The unit takes up the growths, so that these stay within float64. But it never falls below 1, or
the biases would overflow in it. A growth that would take it there shrinks the earlier terms
instead.

For a derivative the plan is complex, and each number of the network has a complex step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.tiny import COMPLEX_STEP, NOT_ZERO
from fastntk._runtime.jit import inline, jit
from fastntk.kernels.networks.layers.network import Input, Network
from fastntk.kernels.networks.layers.piecewise.block import Blocks
from fastntk.kernels.networks.layers.variation import Variation

# The fields of a layer. Layer 0 is the input, whose share and kink are 0.
_MOVING_FIELDS = [
    "amplitude",
    "earlier_biases",
    "earlier_sources",
    "bias",  # b
    "source",  # m = b·max(bias_gain/Γ, 1) + beta_gain·β²/Γ
    "share",
    "kink",
]
_REAL_FIELDS = [
    "kink_low",
    "gain",  # over Γ
    "constant",  # τ/(Γm). It is 1 at gains of 1, and only those have derivatives here
]


def _record(number: type) -> np.dtype[Any]:
    moving = [(name, number) for name in _MOVING_FIELDS]
    real = [(name, float) for name in _REAL_FIELDS]
    return np.dtype([*moving, *real])


_REAL_LAYER = _record(float)
_COMPLEX_LAYER = _record(complex)


class PiecewisePlan(NamedTuple):
    layers: Any  # an array of records
    largest_gain: float  # Γ
    log_unit: Compensated  # of the last layer


class _Totals(NamedTuple):
    """What the layers so far have made of the unit and of the earlier terms."""

    log_unit: Compensated
    log_shrinkage: Compensated  # the growths that the unit has not taken up
    biases: Compensated  # in the unit
    sources: Compensated


@inline
def _shrunk(x: Compensated, change: Any, log_factor: Any) -> Compensated:
    """Return x times the factor 1 + change, by an increment while that is small."""
    if change.real > -0.5:
        return add(Compensated(x.total, x.error * (1 + change)), x.total * change)
    return Compensated((x.total + x.error) * np.exp(log_factor), 0 * change)


@inline
def _grown(totals: _Totals, log_growth: float, share: float, weight_step: Any) -> _Totals:
    """Return the totals times a growth, of which `share` moves with the step in weight_var."""
    log_factor = log_growth + share * weight_step
    if (totals.log_unit.total + log_factor).real >= 0:
        log_unit = add(totals.log_unit, log_factor)
        return _Totals(log_unit, totals.log_shrinkage, totals.biases, totals.sources)
    change = math.expm1(log_growth) + math.exp(log_growth) * share * weight_step
    return _Totals(
        totals.log_unit,
        add(totals.log_shrinkage, log_factor),
        _shrunk(totals.biases, change, log_factor),
        _shrunk(totals.sources, change, log_factor),
    )


@inline
def _add_layer(
    layer: Any,
    dense: Any,
    totals: _Totals,
    amplitude: Any,
    largest_gain: float,
    of_beta: Any,
    bias_step: Any,
) -> _Totals:
    """Write all that comes from a dense layer, and return the totals with its bias and source.

    `amplitude` is √input_var, and `of_beta` is β²/Γ.
    """
    bias = dense.bias_var * (1 + bias_step)
    source = bias * max(dense.bias_gain / largest_gain, 1) + dense.beta_gain * of_beta
    constant = bias * dense.bias_gain / largest_gain + dense.beta_gain * of_beta  # τ/Γ
    over_unit = np.exp(-totals.log_unit.total) * (1 - totals.log_unit.error)
    log_shrinkage = totals.log_shrinkage
    root_of_shrinkage = np.exp(log_shrinkage.total / 2) * (1 + log_shrinkage.error / 2)

    layer.amplitude = amplitude * root_of_shrinkage
    layer.earlier_biases = totals.biases.total + totals.biases.error
    layer.earlier_sources = totals.sources.total + totals.sources.error
    layer.bias = bias * over_unit
    layer.source = source * over_unit
    layer.gain = dense.gain / largest_gain
    layer.constant = (constant / (source + NOT_ZERO)).real

    biases = add(totals.biases, layer.bias)
    sources = add(totals.sources, layer.source)
    return _Totals(totals.log_unit, log_shrinkage, biases, sources)


@jit
def _lay_out(
    layers: Any,
    input_fields: Any,
    blocks: Blocks,
    largest_gain: float,
    square_beta: float,
    step_fields: Any,
) -> Any:
    """Fill layers of zeros, and return the two parts of the last unit's logarithm.

    The `Input` and the `Variation` of steps come as plain tuples, whose types Numba finds sooner.
    """
    first = Input(*input_fields)
    steps = Variation(*step_fields)
    amplitude = math.sqrt(first.weight_var) * (1 + steps.input_var / 2)
    of_beta = square_beta / largest_gain * (1 + 2 * steps.beta)

    zero = Compensated(0 * steps.beta, 0 * steps.beta)  # real or complex, like the steps
    totals = _Totals(zero, zero, zero, zero)
    totals = _add_layer(layers[0], first, totals, amplitude, largest_gain, of_beta, steps.bias_var)
    k = 0
    for run in range(len(blocks)):
        block = blocks[run]
        log_growth = math.log(block.growth) + block.growth_low / block.growth
        moved = 1 + steps.weight_var * (1 - block.share)  # share and kink go like weight_var/growth
        for _ in range(int(block.length)):
            k += 1
            layer = layers[k]
            layer.share = block.share * moved
            layer.kink = block.kink * moved
            layer.kink_low = block.kink_low
            totals = _grown(totals, log_growth, block.share, steps.weight_var)
            totals = _add_layer(
                layer, block, totals, amplitude, largest_gain, of_beta, steps.bias_var
            )
    return totals.log_unit.total, totals.log_unit.error


def plan_for(network: Network, blocks: Blocks, variation: Variation | None) -> PiecewisePlan:
    """Return the layers of a network, with complex steps along a variation if there is one."""
    steps: tuple[complex, ...]
    if variation is None:
        layers = np.zeros(network.depth + 1, _REAL_LAYER)
        steps = tuple(Variation())
    else:
        layers = np.zeros(network.depth + 1, _COMPLEX_LAYER)
        steps = tuple([1j * COMPLEX_STEP * rate for rate in variation])
    largest_gain = blocks["gain"].max(initial=network.input.gain)
    square_beta = float(network.beta**2)
    log_unit = _lay_out(layers, tuple(network.input), blocks, largest_gain, square_beta, steps)
    return PiecewisePlan(layers, largest_gain, Compensated(*log_unit))
