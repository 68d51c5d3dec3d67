"""Each layer's values at u = 0 and u = 1, on which its series is built."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, jit
from fastntk.kernels.networks.activations.mixture import Mixture, moments
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.layers.variances import exact_orbit

_LINEAR, _LIFT = 2.0**-200, 100  # a variance below the first is carried so many octaves higher
_MAGNIFIED = 4.0  # the factor by which float64 will do for rounding errors in the variances
_HUGE = 500  # N(1) is carried so many octaves lower whenever it passes 2^_HUGE
_NUDGE = 2.0**-20
_NODES, _WEIGHTS = (np.array(x) / 2 for x in np.polynomial.legendre.leggauss(14))


class BasePoint(NamedTuple):
    """Σ_k and N_k at one u. A network whose variance dies away is linear there, so that all but
    `of_beta` and `factor` can be carried in the unit 2^exponent."""

    variance: float  # Σ(1)
    covariance: float  # Σ(u)
    deficit: Scaled  # Σ(1) − Σ(0)
    tangent: float  # N(u) at β = 0
    of_beta: float  # what a β of 1 adds to N(u)
    exponent: int
    factor: float  # D(u) of the next layer


class BasePoints(NamedTuple):
    """Those of Σ₀ … Σ_depth. The last N at u = 1 has the further unit 2^excess."""

    at_zero: list[BasePoint]
    at_one: list[BasePoint]
    excess: int


@helper
def _at(mix: Mixture, q: float, covariance: float, gap: float) -> tuple[float, float]:
    return moments(mix, q, q, covariance, gap * (q + covariance))


@jit
def _step(mix: Mixture, q: float, covariance: float, gap: float) -> Any:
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
    change = (_at(mix, nudged, nudged, 0.0)[0] - square) / (q * _NUDGE)
    return square, top_slope, product, slope, mean, change


def _walk(network: Network, exact: list[float] | None) -> BasePoints | None:
    """Without the `exact` variances, give up once the layers magnify their rounding errors."""
    layers: Any = network.layers
    covariance, tangent = network.input_bias_var, network.first_tangent(0.0)
    q, top = network.input_var + covariance, network.first_tangent(1.0)
    gap, gap_exponent = math.frexp(network.input_var)
    of_beta = top_of_beta = network.input.beta_gain
    magnified = 1.0
    at_zero, at_one, exponent, excess = [], [], 0, 0
    for k, layer in enumerate([*layers, layers[-1]]):
        if not q <= limits.SMOOTH_VARIANCE:
            raise ValueError(
                f"the variance must stay below {limits.SMOOTH_VARIANCE:.0e} for this activation, "
                f"but reaches {q:.3g} in layer {k}; use a smaller weight_var, bias_var, input_var "
                "or depth"
            )
        found = _step(layer.activation.mixture, q, covariance, math.ldexp(gap, gap_exponent))
        ones, zeros, (mean, change), w = found[:2], found[2:4], found[4:], layer.weight_var
        gaps = Scaled(np.array(gap), np.array(float(gap_exponent)))
        at_zero.append(BasePoint(q, covariance, gaps, tangent, of_beta, exponent, w * zeros[1]))
        at_one.append(BasePoint(q, q, gaps, top, top_of_beta, exponent, w * ones[1]))
        if k == len(layers):
            break
        earlier, unit = q, math.ldexp(1.0, -excess)
        covariance, tangent = advance(layer, zeros, covariance, tangent)
        q, top = advance(layer, ones, q, top, signal=unit)
        of_beta = advance(layer, zeros, 0.0, of_beta, source=1.0, signal=0.0)[1]
        top_of_beta = advance(layer, ones, 0.0, top_of_beta, source=unit, signal=0.0)[1]
        if max(top_of_beta, top) > 2.0**_HUGE:
            top, top_of_beta, excess = top / 2.0**_HUGE, top_of_beta / 2.0**_HUGE, excess + _HUGE
        gap, shift = math.frexp(gap * (layer.skip + w * mean))
        gap_exponent += shift
        magnified = max(1.0, magnified * (layer.skip + w * change) * earlier / q)
        if magnified > _MAGNIFIED and not exact:
            return None
        if exact and not exponent:
            ratio, q = exact[k + 1] / q, exact[k + 1]
            gap, covariance = gap * ratio, covariance * ratio
        if 2 * covariance > q:  # the two would drift apart, so the smaller one gives the other
            covariance = q - math.ldexp(gap, gap_exponent)
        while q < _LINEAR:
            q, covariance, tangent, top = (x * 2.0**_LIFT for x in (q, covariance, tangent, top))
            gap_exponent, exponent = gap_exponent + _LIFT, exponent - _LIFT
    return BasePoints(at_zero, at_one, excess)


def base_points(network: Network) -> BasePoints:
    """Return them, or refuse a network whose variance passes its limit."""
    found = _walk(network, None)
    while found is None:
        found = _walk(network, exact_orbit(network, 1.0, 0.0)[0].tolist())
    return found
