"""The step of a layer in q ∓ Σ, for two inputs that share the variance q.

Near ±1 a correlation has no digits left, and a chaotic network magnifies what it lacks. So the
covariance Σ is carried as its distances from the two ends of its range: `below` = q − Σ is the
deficit, and `above` = q + Σ is that of −Σ. With a layer's variances w and b,

    below ← skip·below + w·(E[φ²] − E[φφ])        above ← skip·above + w·(E[φ²] + E[φφ]) + 2b.

An activation gives both brackets as sums of positive terms, so nothing cancels.
"""

from typing import Any, NamedTuple

from fastntk._runtime.types import Floats
from fastntk.kernels.networks.layers.network import Layer, Network


class Local(NamedTuple):
    """What an activation makes of correlations c, in one layer."""

    below: Floats  # E[φ²] − E[φφ]
    above: Floats  # E[φ²] + E[φφ]
    slope: Floats  # the series of E[φ′φ′] in x, where |c| grows by (1 − |c|)·x; a row for each term

    @property
    def deficits(self) -> "Deficits":
        return Deficits(self.below, self.above)


class Deficits(NamedTuple):
    """A covariance as q − Σ and q + Σ, which may be real or complex numbers or arrays."""

    below: Any
    above: Any

    @property
    def covariance(self) -> Any:
        return (self.above - self.below) / 2


def at_input(network: Network, to_one: Any, to_minus_one: Any) -> Deficits:
    """Return the deficits of Σ₀ on the unit sphere, given 1 − u and 1 + u."""
    return Deficits(
        below=network.input_var * to_one,
        above=network.input_var * to_minus_one + 2 * network.input_bias_var,
    )


def advance(layer: Layer, earlier: Deficits, activated: Deficits) -> Deficits:
    """Return the deficits of Σ_k, given those of Σ_{k−1} and those of E[φφ]."""
    return Deficits(
        below=layer.skip * earlier.below + layer.weight_var * activated.below,
        above=layer.skip * earlier.above + layer.weight_var * activated.above + 2 * layer.bias_var,
    )
