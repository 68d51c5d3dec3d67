"""A network's variances in mpmath, and their limits.

GELU and SiLU have an unstable fixed point, which is where their default `weight_var` puts unit
rows. There each layer magnifies the rounding errors of those before it.
"""

import functools
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.mixture import mean_square
from fastntk.kernels.networks.layers.network import COMPLEX_STEP, NOT_ZERO, Network, advance

_BITS = 128  # as a variance may be within a float's rounding of an unstable point
_MOVED = 1e-6  # of K(1), by the rounding of the default weight_var


def check_rows(name: str, fits: Flags) -> None:
    if not fits.all():
        raise ValueError(
            f"{name} must have rows whose variance stays below {limits.SMOOTH_VARIANCE:.0e} in "
            f"every layer, but row {fits.argmin()} does not; use shorter rows, or a smaller "
            "weight_var"
        )


def exact_variances(big: Any, network: Network, square_length: Big) -> list[Big]:
    """Return q₀ … q_depth."""
    layers: Any = network.layers
    variances = [square_length * network.input_var + network.input_bias_var]
    for layer in layers:
        square = layer.activation.mean_square(big, variances[-1])
        variances.append(advance(layer, (square, 0), variances[-1], 0)[0])
    return variances


@functools.lru_cache(maxsize=16)
def exact_orbit(network: Network, length: float, error: float) -> tuple[Floats, Floats]:
    """Return a row's variances, and their derivatives by the log of its length."""
    big, layers = multiprecision.context(_BITS), cast(list[Any], network.layers)
    orbit = np.array(exact_variances(big, network, (big.mpf(length) + error) ** 2), float)
    slopes = [2 * length**2 * network.input_var]
    for layer, q in zip(layers, orbit.tolist(), strict=False):
        change = mean_square(layer.activation.mixture, q * (1 + 1j * COMPLEX_STEP)).imag
        slopes.append(
            slopes[-1] * (layer.skip + layer.weight_var * change / (q * COMPLEX_STEP + NOT_ZERO))
        )
    return orbit, np.array(slopes)


@functools.lru_cache(maxsize=64)
def deepest_with_default(network: Network) -> int:
    """Return the depth, up to its own, to which the default weight_var's rounding leaves K(1)."""
    big = multiprecision.precise()
    square_beta = big.mpf(network.beta) ** 2

    def traces(layers: list[Any]) -> Iterator[Big]:
        q = big.mpf(network.input_var) + network.input_bias_var
        tangent = network.first_tangent(big.one, square_beta)
        for layer in layers:
            if q >= limits.SMOOTH_VARIANCE:
                return
            moments = layer.activation.diagonal_moments(big, q)
            q, tangent = advance(layer, moments, q, tangent, square_beta)
            yield tangent if network.tangent else q

    rounded = network.layers
    weights = {
        x: 1 / x.mean_square(big, big.one) for x in {run.layer.activation for run in network.runs}
    }
    exact = [layer._replace(weight_var=weights[layer.activation]) for layer in rounded]
    pairs = zip(range(network.depth), traces(exact), traces(rounded), strict=False)
    return next((k for k, x, y in pairs if abs(y / x - 1) > _MOVED), network.depth)
