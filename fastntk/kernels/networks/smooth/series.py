"""The smooth layer on truncated series.

Let `rise` be Σ less its value at u = 0, and let `change` be D less its value there, which the
activation gives. Σ′ is multiplied by D and integrated, so that every term is positive:

    branch = ∫ (D(0) + change)·rise′        N ← branch + (skip + D(0) + change)·N + β²

N is carried in two parts, one without β and one for a β of 1.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk.kernels.networks.smooth.base_point import Origin
from fastntk.kernels.networks.smooth.network import Network
from fastntk.series.scaled import Flat, Steep

Series = TypeVar("Series", Flat, Steep)


def compose(
    network: Network,
    origins: list[Origin],
    rise: Series,
    change_of: Callable[[Origin, Series], Series],
) -> Scaled:
    """Return the kernel's series, given that of Σ₀ less its constant term."""
    tangent, of_beta = rise, rise.times(0.0)
    for origin in track(origins[:-1], "layers"):
        change, factor = change_of(origin, rise), network.skip + origin.factor
        branch = rise.times(origin.factor) + (change @ rise.derivative()).integral()
        rise = (branch + rise if network.skip else branch).tidy()
        if network.tangent:
            inherited = tangent.times(factor) + change.times(origin.tangent, origin.exponent)
            tangent = (branch + inherited + change @ tangent).tidy()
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
