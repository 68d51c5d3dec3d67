"""The numbers of each layer, as the gradients' compiled step takes them.

A layer of any network, for either of its kernels, is

    Σ ← skip·Σ + weight_var·E[φφ] + bias_var
    K ← of_product·E[φφ] + constant + (of_skip + of_slope·E[φ′φ′])·K.

K is to come out in the unit 4^unit. It gets there by even steps, so that it overflows in no layer
on the way. If all activations are homogeneous, Σ goes with it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, named
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.mixture import RAMP
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.kernels.networks.layers.network import Input, Network

KINKED = -1  # in place of a mixture's template
NOT_NORMALISED = -1.0  # in place of `norm_eps`


class _Form(NamedTuple):
    """A layer's activation. Its mixture is a range of the plan's widths and weights."""

    template: int = KINKED
    left_slope: float = 0.0
    first: int = 0
    stop: int = 0
    offset: float = 0.0  # the mixture's constant
    revives: bool = False  # whether φ(0) is not 0


class GradientPlan(NamedTuple):
    layers: Any  # an array of records, with the input layer first
    square_widths: Floats
    weights: Floats
    norm_eps: float


def has_gradients(activation: Nonlinearity) -> bool:
    return isinstance(activation, PiecewiseLinear | Smooth)


def _form(activation: Any, square_widths: list[float], weights: list[float]) -> _Form:
    """Return the form of an activation, and append any mixture to the two lists."""
    if isinstance(activation, PiecewiseLinear):
        return _Form(left_slope=activation.left_slope)
    mix = activation.mixture
    first = len(weights)
    square_widths.extend(mix.square_widths)
    weights.extend(mix.weights)
    revives = bool(mix.constant) or mix.template == RAMP
    return _Form(mix.template, 0.0, first, len(weights), mix.constant, revives)


def plan_for(network: Network, unit: int) -> GradientPlan:
    """Return the plan of a network's kernel over 4^unit."""
    square_widths: list[float] = []
    weights: list[float] = []
    by_run: list[tuple[float, ...]] = [(*network.input, *_Form())]
    for layer, _ in network.runs:
        dense = [getattr(layer, field) for field in Input._fields]
        by_run.append((*dense, *_form(layer.activation, square_widths, weights)))
    lengths = [1, *(run.length for run in network.runs)]
    columns = np.repeat(np.array(by_run, float), lengths, axis=0).T
    w, b, skip, gain, bias_gain, beta_gain = columns[: len(Input._fields)]

    count = network.depth + 1
    exponents = -2 * unit * np.arange(1, count + 1) // count  # of the factor on each layer's K
    is_homogeneous = not weights and network.norm_eps is None
    of_variances = exponents * is_homogeneous
    earlier_of_variances = np.append(0, of_variances[:-1])
    steps = np.diff(exponents, prepend=0)
    variance_steps = of_variances - earlier_of_variances
    with np.errstate(under="ignore"):
        constant = np.ldexp(bias_gain * b + beta_gain * network.beta**2, exponents)
        fields = {
            "skip": np.ldexp(skip, variance_steps),
            "weight_var": np.ldexp(w, variance_steps),
            "bias_var": np.ldexp(b, of_variances),
            "of_product": np.ldexp(gain * w, exponents - earlier_of_variances),
            "constant": constant,
            "of_skip": np.ldexp(skip, steps),
            "of_slope": np.ldexp(w * network.is_ntk, steps),
        }
    fields |= zip(_Form._fields, columns[len(Input._fields) :], strict=True)
    return GradientPlan(
        named(np.column_stack(list(fields.values())), tuple(fields)),
        np.array(square_widths, float),
        np.array(weights, float),
        NOT_NORMALISED if network.norm_eps is None else float(network.norm_eps),
    )
