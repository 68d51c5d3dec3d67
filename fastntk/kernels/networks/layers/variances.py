"""A row's variances in mpmath, for networks that magnify float64's rounding of them.

The variance of one input follows q_k = skip·q_{k−1} + w E[φ²] + b, and the sequence q₀ … q_depth is
its *orbit*. GELU and SiLU have an unstable fixed point, which is where their default `weight_var`
puts unit rows. There each layer magnifies the rounding errors of those before it.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._numerics.tiny import COMPLEX_STEP, NOT_ZERO
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.mixture import mean_square
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.kernels.networks.layers.network import Layer, Network, advance

_BITS = 128  # as a variance may be within a float's rounding of an unstable point
_MOST_MOVED = 1e-6  # the part of K(1) by which the rounding of the default weight_var may move it


class Orbit(NamedTuple):
    """A row's variances in every layer, correctly rounded."""

    variances: Floats
    slopes: Floats  # their derivatives by the logarithm of the row's length


def check_rows(name: str, fits: Flags) -> None:
    """Refuse the first row whose variance does not fit."""
    if not fits.all():
        raise ValueError(
            f"{name} must have rows whose variance stays below {limits.SMOOTH_VARIANCE:.0e} in "
            f"every layer, but row {fits.argmin()} does not; use shorter rows, a smaller "
            "weight_var, or layer_norm=True"
        )


def exact_variances(big: Any, network: Network, square_length: Big) -> list[Big]:
    """Return q₀ … q_depth for a row of that squared length, in an mpmath context."""
    variances = [square_length * network.input_var + network.input_bias_var]
    for layer in network.layers:
        q = variances[-1]
        moments = layer.activation.mean_square(big, q), 0
        variances.append(advance(layer, moments, q, 0).covariance)
    return variances


@functools.lru_cache(maxsize=16)
def exact_orbit(network: Network, length: float, length_low: float) -> Orbit:
    """Return the orbit of a row in a smooth network. Its length is given in two parts."""
    big = multiprecision.context(_BITS)
    square_length = (big.mpf(length) + length_low) ** 2
    variances = np.array(exact_variances(big, network, square_length), float)

    slopes = [2 * length**2 * network.input_var]
    for layer, q in zip(network.layers, variances[:-1].tolist(), strict=True):
        mixture = cast(Smooth, layer.activation).mixture
        change = mean_square(mixture, q * (1 + 1j * COMPLEX_STEP)).imag
        magnification = layer.skip + layer.weight_var * change / (q * COMPLEX_STEP + NOT_ZERO)
        slopes.append(slopes[-1] * magnification)
    return Orbit(variances, np.array(slopes))


def _traces(big: Any, network: Network, layers: list[Layer]) -> Iterator[Big]:
    """Yield K(1) after each of these layers, until the variance is too large to go on."""
    square_beta = big.mpf(network.beta) ** 2
    q = big.mpf(network.input_var) + network.input_bias_var
    tangent = network.input_tangent(big.one, square_beta)
    for layer in layers:
        if q >= limits.SMOOTH_VARIANCE:
            return
        moments = layer.activation.diagonal_moments(big, q)
        q, tangent = advance(layer, moments, q, tangent, square_beta)
        yield tangent if network.is_ntk else q


@functools.lru_cache(maxsize=64)
def deepest_with_default(network: Network) -> int:
    """Return how many of a network's layers leave K(1) as the unrounded default weight_var would.

    The network must have the default, 1/E[φ(z)²], rounded to a float.
    """
    big = multiprecision.precise()
    activations = {run.layer.activation for run in network.runs}
    weights = {activation: 1 / activation.mean_square(big, big.one) for activation in activations}
    rounded_layers = network.layers
    exact_layers = [
        layer._replace(weight_var=weights[layer.activation]) for layer in rounded_layers
    ]
    exact_traces = _traces(big, network, exact_layers)
    rounded_traces = _traces(big, network, rounded_layers)
    for depth, (exact, rounded) in enumerate(zip(exact_traces, rounded_traces, strict=False)):
        if abs(rounded / exact - 1) > _MOST_MOVED:
            return depth
    return network.depth
