"""Each layer's values at u = 0 and u = 1, on which its series is built."""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.jit import helper, jit
from fastntk.kernels.networks.activations.smooth import Mixture
from fastntk.kernels.networks.smooth.moments import moments
from fastntk.kernels.networks.smooth.network import Network, exact_variances

_LINEAR, _LIFT = 2.0**-200, 100  # a variance below the first is carried so many octaves higher
_MAGNIFIED = 4.0  # the factor by which float64 will do for rounding errors in the variances
_NUDGE = 2.0**-20
_NODES, _WEIGHTS = (np.array(x) / 2 for x in np.polynomial.legendre.leggauss(14))


class Origin(NamedTuple):
    """Σ_k and N_k. A network whose variance dies away is linear there, so that the variances, the
    gap and the part of N that does not come from β can be carried in the unit 2^exponent."""

    variance: float  # Σ(1)
    covariance: float  # Σ(0)
    gap: tuple[float, int]  # Σ(1) − Σ(0), as a mantissa and a further exponent
    tangent: float  # N(0) at β = 0
    of_beta: float  # what a β of 1 adds to N(0)
    top: tuple[float, float]  # the next layer's B at u = 1, and the factor that it gives N(1)
    exponent: int
    factor: float  # w·E[φ′φ′] at u = 0, for the next layer

    @property
    def float_gap(self) -> float:
        return math.ldexp(*self.gap)


@helper
def _at(mix: Mixture, q: float, covariance: float, gap: float) -> tuple[float, float]:
    return moments(mix, q, q, covariance, gap * (q + covariance))


@jit
def _step(mix: Mixture, q: float, covariance: float, gap: float) -> tuple[float, ...]:
    """Return the moments at u = 1 and at u = 0, the mean of E[φ′φ′] between, and d E[φ²]/dq.

    The gap times that mean is the next gap, with none of the cancellation of a difference.
    """
    square, top_slope = _at(mix, q, q, 0.0)
    product, slope = _at(mix, q, covariance, gap)
    width, mean = mix.squares[0], 0.0
    span = math.log1p(gap / width)
    pieces = math.ceil(span + 1e-300)
    for piece in range(pieces):
        for k in range(len(_NODES)):
            below = width * math.expm1((piece + 0.5 + _NODES[k]) * span / pieces)
            mean += _WEIGHTS[k] * _at(mix, q, q - below, below)[1] * (1 + below / width) / pieces
    mean *= span / (gap / width) if gap > 1e-100 else 1.0
    nudged = q * (1 + _NUDGE)
    return (
        square,
        top_slope,
        product,
        slope,
        mean,
        (_at(mix, nudged, nudged, 0.0)[0] - square) / (q * _NUDGE),
    )


def _walk(network: Network, exact: list[float] | None) -> tuple[list[Origin], float]:
    """Return the origins, and by how much the layers magnify an error in a variance."""
    (w, b, input_var, _, skip, _), mix = network.weights, network.mixture
    q, covariance, gap, tangent, of_beta, exponent = (
        input_var + b,
        b,
        math.frexp(input_var),
        b,
        1.0,
        0,
    )
    origins, magnified, most = [], 1.0, 1.0
    limit = limits.SMOOTH_VARIANCE
    for k in range(network.depth + 1):
        if not q <= limit:
            raise ValueError(
                f"the variance must stay below {limit:.0e} for {network.activation}, but reaches "
                f"{q:.3g} in layer {k}; use a smaller weight_var, bias_var, input_var or depth"
            )
        square, top_slope, product, slope, mean, change = _step(
            mix, q, covariance, math.ldexp(*gap)
        )
        branch, top_branch, factor = w * product + b, w * square + b, skip + w * slope
        top = top_branch, skip + w * top_slope
        origins.append(Origin(q, covariance, gap, tangent, of_beta, top, exponent, w * slope))
        tangent, of_beta = branch + factor * tangent, 1 + factor * of_beta
        mantissa, shift = math.frexp(gap[0] * (skip + w * mean))
        gap, covariance, earlier, q = (
            (mantissa, gap[1] + shift),
            skip * covariance + branch,
            q,
            skip * q + top_branch,
        )
        magnified = max(1.0, magnified * (skip + w * change) * earlier / q)
        most = max(most, magnified)
        if most > _MAGNIFIED and not exact:  # from here on, rounding may send q either way
            break
        if exact and k < network.depth and not exponent:
            ratio, q = exact[k + 1] / q, exact[k + 1]
            gap, covariance = (gap[0] * ratio, gap[1]), covariance * ratio
        if 2 * covariance > q:  # the two would drift apart, so the smaller one gives the other
            covariance = q - math.ldexp(*gap)
        while q < _LINEAR:
            q, covariance, tangent = (x * 2.0**_LIFT for x in (q, covariance, tangent))
            gap, exponent = (gap[0], gap[1] + _LIFT), exponent - _LIFT
    return origins, most


def origins(network: Network) -> list[Origin]:
    """Return those of Σ₀ … Σ_depth, or refuse a network whose variance passes its limit."""
    found, magnified = _walk(network, None)
    if magnified > _MAGNIFIED:
        big = multiprecision.precise()
        exact = exact_variances(big, network, big.mpf(1), network.depth)
        found, _ = _walk(network, list(map(float, exact)))
    return found


def at_one(network: Network, found: list[Origin]) -> list[Origin]:
    """Return the same about u = 1, where the covariance is the variance."""
    tops, tangent, of_beta, exponent = [], network.input_var + network.bias_var, 1.0, 0
    for origin in found:
        branch, growth = origin.top
        tangent, exponent = tangent * 2.0 ** (exponent - origin.exponent), origin.exponent
        tops.append(
            origin._replace(
                covariance=origin.variance,
                tangent=tangent,
                of_beta=of_beta,
                factor=growth - network.skip,
            )
        )
        tangent, of_beta = branch + growth * tangent, 1 + growth * of_beta
    return tops
