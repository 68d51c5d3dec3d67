"""A smooth network, and its variances. The recursion is in `networks.network`."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations import smooth

_STABLE_FROM = 30.0  # a larger variance is magnified no further, and is dear to integrate
_NUDGE = 2.0**-40
_MOVED = 1e-6  # of K(1), by the rounding of the default weight_var
_HARMLESS = 1e8  # a magnification that cannot bring a rounding near that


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


@functools.cache
def _multiplier(name: str) -> float:
    """Return the factor by which a layer with the default weights magnifies an error in q = 1."""
    big = multiprecision.precise()
    level, moved = (smooth.mean_square(big, name, 1 + big.mpf(x)) for x in (0, _NUDGE))
    return float((moved / level - 1) / _NUDGE)


@functools.lru_cache(maxsize=64)
def deepest_with_default(network: Network) -> int:
    """Return the depth, up to its own, to which the default weight_var's rounding leaves K(1)."""
    if network.depth * math.log(_multiplier(network.activation)) < math.log(_HARMLESS):
        return network.depth
    big, b, skip = multiprecision.precise(), network.bias_var, network.skip
    square_beta = big.mpf(network.beta) ** 2

    def traces(w: Big) -> Iterator[Big]:
        q = big.mpf(network.input_var) + b
        tangent = q + square_beta
        while q < limits.SMOOTH_VARIANCE:
            square, slope = smooth.mixed_moments(big, network.mixture, q, q, q)
            tangent = w * square + b + (skip + w * slope) * tangent + square_beta
            q = skip * q + w * square + b
            yield tangent if network.tangent else q

    exact = 1 / smooth.mean_square(big, network.activation, big.mpf(1))
    pairs = zip(range(network.depth), traces(exact), traces(network.weight_var), strict=False)
    return next((k for k, x, y in pairs if abs(y / x - 1) > _MOVED), network.depth)
