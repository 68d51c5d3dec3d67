"""A smooth network, and its variances. The recursion is in `networks.network`."""

from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations import smooth

_STABLE_FROM = 30.0  # a larger variance is magnified no further, and is dear to integrate


class Weights(NamedTuple):
    """The numbers that compiled code takes, which are complex where a derivative is wanted."""

    weight_var: Any
    bias_var: Any
    input_var: Any
    square_beta: Any
    skip: float  # 1 with skip connections, and 0 without
    damping: float


class Network(NamedTuple):
    depth: int
    tangent: bool
    activation: str
    beta: float
    weight_var: float
    bias_var: float
    input_var: float
    skip: float
    damping: float = 1.0  # each layer multiplies the values of N by this, to keep them in range

    @property
    def row(self) -> smooth.Smooth:
        return smooth.ROWS[self.activation]

    @property
    def mixture(self) -> smooth.Mixture:
        return smooth.mixture(self.activation)

    @property
    def weights(self) -> Weights:
        variances = self.weight_var, self.bias_var, self.input_var
        return Weights(*variances, self.beta**2, self.skip, self.damping)

    def vanishing_parity(self) -> int | None:
        """Return the parity whose coefficients are zero from order 2 on, if there is one."""
        if self.bias_var or self.beta:
            return None
        odd = self.row.shape == smooth.STEP
        return int(not odd) if self.depth == 1 or (odd and not self.row.middle) else None


def exact_variances(big: Any, network: Network, square_length: Big, count: int) -> list[Big]:
    """Return q₀ … q_count in mpmath.

    GELU and SiLU have an unstable fixed point, which is where their default `weight_var` puts unit
    rows. There each layer magnifies the rounding errors of those before it.
    """
    variances = [square_length * network.input_var + network.bias_var]
    for _ in range(count):
        q = variances[-1]
        if network.row.is_closed or q < _STABLE_FROM:
            square = smooth.mean_square(big, network.activation, q)
        else:
            square = smooth.mixed_moments(big, network.mixture, q, q, q)[0]
        variances.append(network.skip * q + network.weight_var * square + network.bias_var)
    return variances
