"""From the parameters of `NTK` and `NNGP` to the simplest model that covers them."""

import functools
from typing import Any

from fastntk.reference.model import Model
from fastntk.reference.networks import kinked, own, smooth
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.layered import Layer, LayeredNetwork
from fastntk.reference.networks.piecewise import PiecewiseNetwork, PlainRelu
from fastntk.reference.rational import for_mpmath

_SLOPES = {"relu": 0.0, "abs": -1.0, "leaky_relu": 0.01}  # left of 0; the last is a default


@functools.lru_cache(maxsize=16)
def _examined(activation: Any) -> Activation:
    """Return the reference's form of a user's `Activation`."""
    return own.examine(activation.f, [for_mpmath(kink) for kink in activation.kinks])


def _activation(activation: Any, slope: float | None) -> Activation:
    """Return the reference's form of an activation, which is a name or a user's function."""
    if not isinstance(activation, str):
        return _examined(activation)
    if activation == "leaky_relu":
        return kinked.leaky_relu(slope or 0.0)
    if activation in _SLOPES:
        return kinked.leaky_relu(_SLOPES[activation])
    return (smooth.BY_NAME | kinked.BY_NAME)[activation]


def _per_layer(parameter: Any, count: int) -> tuple[Any, ...]:
    """Return a parameter's value in each layer, whether it has one value or a tuple of them."""
    return parameter if isinstance(parameter, tuple) else (parameter,) * count


def tangent_kernel(
    depth: int,
    beta: float,
    activation: Any,
    slope: Any,
    weight_var: Any,
    bias_var: Any,
    input_var: float,
    residual: Any,
    layer_norm: bool,
    norm_eps: float,
    parameterization: str,
    width: Any,
    trainable: Any = True,
    is_tangent: bool = True,
) -> Model:
    """Return the model of an `NTK`, or of an `NNGP` unless `is_tangent`."""
    is_standard = parameterization == "standard"
    input_bias_var, *bias_vars = _per_layer(bias_var, depth + 1)
    is_input_trained, *are_trained = _per_layer(trainable, depth + 1)
    has_equal_layers = not any(
        isinstance(parameter, tuple)
        for parameter in (activation, slope, weight_var, bias_var, residual, trainable)
    )
    is_piecewise = activation in _SLOPES or not depth
    if has_equal_layers and is_piecewise and not (layer_norm or is_standard):
        if slope is None:
            slope = _SLOPES.get(activation, 0.0)
        network = PiecewiseNetwork(
            depth, beta, is_tangent, slope, weight_var, bias_var, input_var, residual
        )
        has_defaults = network == PiecewiseNetwork(depth, beta, is_tangent)
        return PlainRelu(depth, beta, is_tangent) if has_defaults else network

    if not depth:
        if is_standard and is_tangent:  # the variances then scale no gradient
            input_var = 1.0
            input_bias_var = 1.0 if input_bias_var else 0.0
        return PiecewiseNetwork(0, beta, is_tangent, input_var=input_var, bias_var=input_bias_var)

    layers = map(
        Layer,
        map(_activation, _per_layer(activation, depth), _per_layer(slope, depth)),
        _per_layer(weight_var, depth),
        bias_vars,
        _per_layer(residual, depth),
        _per_layer(width, depth),
        are_trained,
    )
    return LayeredNetwork(
        layers=tuple(layers),
        input_var=input_var,
        input_bias_var=input_bias_var,
        beta=beta,
        is_tangent=is_tangent,
        is_standard=is_standard,
        norm_eps=norm_eps if layer_norm else None,
        is_input_trained=is_input_trained,
    )


def process_kernel(**parameters: Any) -> Model:
    """Return the model of an `NNGP`."""
    return tangent_kernel(beta=0.0, is_tangent=False, **parameters)
