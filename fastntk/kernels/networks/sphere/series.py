"""A network's Taylor series, layer by layer, for smooth activations and for any activation.

The *rise* is the series of Σ less its value at a base point. A layer's factor D = w·E[φ′φ′] has the
value D₀ there, and its engine gives the *change* D − D₀ as a series. By Price's theorem (1958), the
layer's *branch* w·E[φφ] has the derivative D·Σ′. So, less their constant terms,

    branch = ∫ (D₀ + change)·rise′
    rise  ←  branch + skip·rise
    N     ←  gain·branch + (skip + D₀)·N + change·(N₀ + N),

where N₀ is the constant term of N. Every term is positive, so nothing cancels. As at the base
points, N is carried in two parts: one without β, and one for a β of 1.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.sphere.base_point import BasePoint
from fastntk.series.scaled import Flat, Steep

# The lengths to which `Steep` series are composed. They are few, as the cost is length^2.5.
STAGES = (128, 1024, 3072, limits.TABLED_ORDER + 1)

Series = TypeVar("Series", Flat, Steep)


def compose(
    network: Network,
    origins: list[BasePoint],
    rise: Series,
    change_of: Callable[[Any, BasePoint, Series], Series],
) -> Scaled:
    """Return the kernel's series, given the base points of Σ₀ … Σ_depth and the rise of Σ₀.

    `change_of` takes a layer, and the base point and the rise that enter it. In the code, `@` is
    the product of two series, and `times` that with a number.
    """
    tangent = rise.times(network.input.gain)
    of_beta = rise.times(0.0)
    for layer, origin in track(list(zip(network.layers, origins, strict=False)), "layers"):
        change = change_of(layer, origin, rise)
        branch = rise.times(origin.factor) + (change @ rise.derivative()).integral()
        rise = (branch + rise.times(layer.skip) if layer.skip else branch).tidy()
        factor = layer.skip + origin.factor
        if network.is_ntk:
            trained = branch if layer.gain == 1 else branch.times(layer.gain)
            inherited = tangent.times(factor) + change.times(origin.tangent, origin.exponent)
            tangent = (trained + inherited + change @ tangent).tidy()
        if network.beta:
            inherited = of_beta.times(factor) + change.times(origin.of_beta)
            of_beta = (inherited + change @ of_beta).tidy()

    last = origins[-1]
    if network.is_ntk:
        total = _with_constant(tangent, last.tangent, last.exponent)
    else:
        total = _with_constant(rise, last.covariance, last.exponent)
    if network.beta:
        mantissa, exponent = math.frexp(network.beta)  # as β² may not be a float
        total += _with_constant(of_beta, last.of_beta) * Scaled.of(mantissa**2, 2 * exponent)
    return total


def _with_constant(series: Flat | Steep, constant: float, exponent: int = 0) -> Scaled:
    """Return the terms of a series, with constant·2^exponent as the first."""
    terms = series.scaled()
    terms[0] = Scaled.of(constant, exponent)
    return terms
