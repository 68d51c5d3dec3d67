"""The smooth layer on truncated series.

Let `rise` be Σ less its value at a base point, and let `change` be D less its value D₀ there, which
the activation gives. Σ′ is multiplied by D and integrated, so that every term is positive:

    branch = ∫ (D₀ + change)·rise′        N ← gain·branch + (skip + D₀ + change)·N + τ

N is carried in two parts, one without β and one for a β of 1.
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
    """Return the kernel's series, given that of Σ₀ less its constant term."""
    tangent, of_beta = rise.times(network.input.gain), rise.times(0.0)
    for layer, origin in track(list(zip(network.layers, origins, strict=False)), "layers"):
        change, factor = change_of(layer, origin, rise), layer.skip + origin.factor
        branch = rise.times(origin.factor) + (change @ rise.derivative()).integral()
        rise = (branch + rise if layer.skip else branch).tidy()
        if network.tangent:
            inherited = tangent.times(factor) + change.times(origin.tangent, origin.exponent)
            trained = branch if layer.gain == 1 else branch.times(layer.gain)
            tangent = (trained + inherited + change @ tangent).tidy()
        if network.beta:
            inherited = of_beta.times(factor) + change.times(origin.of_beta)
            of_beta = (inherited + change @ of_beta).tidy()
    last = origins[-1]
    series = (tangent if network.tangent else rise).scaled()
    series[0] = Scaled.of(last.tangent if network.tangent else last.covariance, last.exponent)
    if network.beta:
        (mantissa, exponent), part = math.frexp(network.beta), of_beta.scaled()
        part[0] = Scaled.of(last.of_beta)
        series += part * Scaled.of(mantissa**2, 2 * exponent)
    return series


def vanishing_parity(network: Network) -> int | None:
    """Return the parity whose coefficients are zero from order 2 on, if there is one."""
    if network.beta or network.input_bias_var or any(x.bias_var for x in network.layers[:-1]):
        return None
    activations: Any = [layer.activation for layer, _ in network.runs]
    if network.depth == 1:
        return int(bool(activations[0].linear))
    return None if any(x.linear or x.mixture.constant for x in activations) else 0
