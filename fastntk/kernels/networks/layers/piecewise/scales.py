"""The numbers that each layer needs on the sphere, where all inputs share one variance q_k.

Kernels grow or shrink like G_k, the product of the growths, and in an ordered network all that
depends on u shrinks geometrically beside the rest. Such scales leave float64, so they are carried
here, in `Wide` numbers, and the walks through the layers see only moderate ones:

    Σ_k(u) = Σ_k(1) − G_k·q₀·gap            N_k(u) = N_k(1) − G_k·2^σ·shortfall

N_k(0) is carried too, as G_k·2^τ·at_zero. The units 2^σ and 2^τ change from layer to layer by
powers of two, which round nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double, Wide, narrow, plus, times, wide
from fastntk._numerics.elementary import shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise.block import Block

_FIELDS = [
    "share",  # these three are the block's
    "kink",
    "kink_low",
    "scale",  # (1 − c)/gap on entering the layer
    "root",  # of that
    "retained",  # the part of q_k that came from the layer before; in row 0, from the input
    "fresh",  # and the part that is this layer's bias
    "keep",  # the shortfall's earlier unit over its new one
    "ceiling",  # root·N_{k−1}(1), in the shortfall's unit
    "weight",  # what a gap adds to the shortfall
    "at_zero_keep",  # at_zero's earlier unit over its new one
    "variance",  # gain·q_{k−1}, in at_zero's unit
    "bias",  # τ, in at_zero's unit
    "coupling",  # root times at_zero's earlier unit, in the shortfall's unit
]
_LAYER = np.dtype([(name, np.float64) for name in _FIELDS])
_ORTHOGONAL = Block._fields.index("orthogonal_factor")


class Sources(NamedTuple):
    """N is linear in what its recursion adds, so a part of N is named by the terms it keeps."""

    signal: float  # 1 with Σ₀ and every B, and 0 without
    first_beta: float  # the β of N₀, before its gain
    later_beta: float


class Plan(NamedTuple):
    """The input is row 0 of `layers`. The units are those after the last layer."""

    layers: Any
    orthogonal_factor: float  # of the first block
    top: Scaled  # K(1)
    unit: Scaled  # of the shortfall, or for Σ of the gap
    origin_unit: Scaled  # of at_zero, or for Σ of the correlation


@inline
def _of(x: float) -> Wide:
    return wide(dd.of(x), 0.0)


@helper
def _in_unit(x: Wide, exponent: float) -> float:
    return narrow(x, exponent).high


@helper
def _ratio(x: Wide, y: Wide) -> float:
    return float(shifted(x.high / y.high, x.exponent - y.exponent))


@helper
def _inverse(x: Wide) -> Wide:
    return wide(dd.divide(dd.of(1.0), Double(x.high, x.low)), -x.exponent)


@helper
def _constant(of_bias: float, beta: float, beta_gain: float) -> Wide:
    """Return τ."""
    return plus(_of(of_bias), times(times(_of(beta), _of(beta)), _of(beta_gain)))


@jit
def _lay_out(
    layers: Any,
    blocks: Floats,
    line: tuple[float, float, float, float, float, float],
    sources: tuple[float, float, float],
    tangent: bool,
    out: Floats,
) -> None:
    """Fill the rows, and write the three units to `out`. All else is over G_k."""
    (input_var, bias_var, _, gain, bias_gain, beta_gain), (signal, first_beta, later_beta) = (
        line,
        sources,
    )
    start = variance = plus(_of(input_var), _of(bias_var))
    bias, own = _of(bias_var), _of(signal * gain)
    first = _constant(signal * bias_gain * bias_var, first_beta, beta_gain)
    ceiling, signal_start = plus(times(own, _of(input_var)), first), times(own, start)
    power = step = back = source = _of(1.0)
    run, left, share, kink, kink_low = 0, 0.0, 0.0, 0.0, 0.0
    sigma, tau = signal_start.exponent if signal else ceiling.exponent, ceiling.exponent
    row = layers[0]
    row["retained"], row["fresh"] = _ratio(_of(input_var), start), _ratio(bias, start)
    row["weight"], row["bias"] = _in_unit(signal_start, sigma), _in_unit(first, tau)
    for k in range(1, len(layers)):
        if not left:
            growth, growth_low, share, kink, kink_low, _, bias_var = blocks[run, :7]
            gain, bias_gain, beta_gain, left = blocks[run, 7:]
            own = _of(signal * gain)
            signal_start = times(own, start)
            step, run = wide(Double(growth, growth_low), 0.0), run + 1
            back, inverse = _inverse(step), _inverse(power)
            source = _constant(signal * bias_gain * bias_var, later_beta, beta_gain)
            bias, source = times(_of(bias_var), inverse), times(source, inverse)
        row, left = layers[k], left - 1
        row["share"], row["kink"], row["kink_low"] = share, kink, kink_low
        power, bias, source = times(power, step), times(bias, back), times(source, back)
        earlier, variance = variance, plus(variance, bias)
        halvings = (earlier.exponent - start.exponent) // 2
        root = math.sqrt(_ratio(start, Wide(earlier.high, 0.0, earlier.exponent - 2 * halvings)))
        row["scale"], row["root"] = _ratio(start, earlier), shifted(root, -halvings)
        row["retained"], row["fresh"] = _ratio(earlier, variance), _ratio(bias, variance)

        unit = max(sigma, ceiling.exponent - halvings)
        row["keep"], row["weight"] = shifted(1.0, sigma - unit), _in_unit(signal_start, unit)
        row["ceiling"] = root * _in_unit(ceiling, unit + halvings)
        row["coupling"] = shifted(root, tau - halvings - unit)

        through_weights = times(own, earlier)
        ceiling = plus(ceiling, plus(times(through_weights, _of(share)), source))
        row["at_zero_keep"] = shifted(1.0, tau - ceiling.exponent)
        sigma, tau = unit, ceiling.exponent
        row["variance"], row["bias"] = _in_unit(through_weights, tau), _in_unit(source, tau)
    units = (variance, start, variance)
    if tangent:
        units = (ceiling, Wide(1.0, 0.0, sigma), Wide(1.0, 0.0, tau))
    for i, relative in enumerate(units):
        out[0, i], _, out[1, i] = times(relative, power)


def plan_for(network: Network, blocks: Floats, sources: Sources | None = None) -> Plan:
    """Return the plan of the kernel, or of the part of it that some `Sources` give."""
    layers, units = np.empty(network.depth + 1, _LAYER), np.empty((2, 3))
    signal, first_beta, later_beta = sources or (1.0, network.beta, network.beta)
    _lay_out(
        layers, blocks, (*network.input,), (signal, first_beta, later_beta), network.tangent, units
    )
    top, unit, origin_unit = map(Scaled, units[0], units[1])
    return Plan(
        layers,
        blocks.item(0, _ORTHOGONAL) if len(blocks) else 0.0,
        top,
        unit,
        origin_unit,
    )
