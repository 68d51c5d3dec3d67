"""A network's values at one point u, on which a series about that point is built.

The smooth engine and that of any activation both take a `State` from layer to layer, and record a
`BasePoint` at each. They differ in where a layer's moments come from, and in the kind of number:
the first has closed forms in floats, and the second has series in mpmath. The piecewise linear
engine has a walk of its own in `piecewise.series`, which is compiled and keeps compensated sums, as
it may have a million layers.
"""

from typing import Any, NamedTuple

from fastntk._numerics.scaled import Scaled
from fastntk.kernels.networks.layers.network import Layer, Network, advance


class State(NamedTuple):
    """Σ_k and N_k at one u, in any kind of number.

    N is linear in β². Its two parts go apart, as either may be lost in the rounding of the other.
    """

    covariance: Any  # Σ(u)
    tangent: Any  # N(u) at β = 0
    of_beta: Any  # what a β of 1 adds to N(u)

    @classmethod
    def at_input(cls, network: Network, u: Any) -> "State":
        """Return Σ₀ and N₀."""
        covariance = network.input_var * u + network.input_bias_var
        return cls(covariance, network.input_tangent(u, square_beta=0.0), network.input.beta_gain)

    def after(self, layer: Layer, product: Any, slope: Any, scale: float = 1.0) -> "State":
        """Return the state one layer on, given E[φφ] and E[φ′φ′]. N is carried times `scale`."""
        covariance, tangent = advance(
            layer, (product, slope), self.covariance, self.tangent, weights_factor=scale
        )
        _, of_beta = advance(
            layer, (0.0, slope), 0.0, self.of_beta, square_beta=scale, weights_factor=0.0
        )
        return State(covariance, tangent, of_beta)


class BasePoint(NamedTuple):
    """What the series of one layer needs of u = 0, or of u = 1.

    Values too small for a float are given in the unit 2^exponent. In a smooth network whose
    variance dies away, those are the first four. With any activation, they are the covariance and
    the tangent.
    """

    variance: float  # Σ(1)
    covariance: float  # Σ(u)
    deficit: Scaled  # Σ(1) − Σ(0)
    tangent: float  # N(u) at β = 0
    of_beta: float  # what a β of 1 adds to N(u)
    exponent: int
    factor: float  # w·E[φ′φ′] of the next layer, at u
