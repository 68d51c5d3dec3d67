"""The walk through a smooth network's layers at u = 0 and at u = 1.

Deep layers crowd Σ(0) against q = Σ(1), so the deficit q − Σ(0) is carried by itself. By Price's
theorem (1958) the derivative of E[φφ] by Σ is E[φ′φ′], so a layer multiplies the deficit by

    skip + w·(the mean of E[φ′φ′] over the covariances from Σ(0) to q),

which has none of the cancellation of a difference. The walk is in floats. If the layers magnify the
rounding of the variances, it starts again, and takes those from mpmath.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, jit
from fastntk.kernels.networks.activations.mixture import Mixture, moments
from fastntk.kernels.networks.layers.network import Layer, Network
from fastntk.kernels.networks.layers.variances import exact_orbit
from fastntk.kernels.networks.sphere.base_point import BasePoint, State

_LINEAR = 2.0**-200  # a variance below which a layer is linear, so that the unit does not matter
_FAINTEST = 1e-200  # N(1) over Σ(1)
_LIFT = 100  # octaves by which such a variance is raised at a time
_HUGE = 500  # N(1) is carried so many octaves lower whenever it passes 2^_HUGE
_MOST_MAGNIFIED = 4.0  # the factor on the variances' rounding errors up to which floats will do
_NUDGE = 2.0**-20  # of a variance, for a rough derivative by it
_TINY_DEFICIT = 1e-100  # below which the change of variable in `_mean_slope` is linear

# Gauss's rule on [−1/2, 1/2], which reaches eps if the nearest singularity is an e-fold away.
_NODES, _WEIGHTS = (x / 2 for x in np.polynomial.legendre.leggauss(14))


class BasePoints(NamedTuple):
    """The base points of Σ₀ … Σ_depth."""

    at_zero: list[BasePoint]
    at_one: list[BasePoint]
    excess: int  # both parts of the last N(1) have the further unit 2^excess


class _Moments(NamedTuple):
    """What one layer's activation gives the walk."""

    square: float  # E[φ²]
    slope_square: float  # E[φ′²]
    product: float  # E[φφ] at u = 0
    slope: float  # E[φ′φ′] at u = 0
    mean_slope: float  # the mean of E[φ′φ′] from there to u = 1
    square_rate: float  # d E[φ²]/dq, to a few digits


@helper
def _moments_at(mix: Mixture, q: float, covariance: float, deficit: float) -> tuple[float, float]:
    """Return E[φφ] and E[φ′φ′], with the determinant q² − Σ² as a product."""
    return moments(mix, q, q, covariance, deficit * (q + covariance))


@helper
def _mean_slope(mix: Mixture, q: float, deficit: float) -> float:
    """Return the mean of E[φ′φ′] over the covariances q − d, for d from 0 to the deficit.

    That is singular at d = −s², for the mixture's least width s. So the integral is taken in
    y = log(1 + d/s²), by Gauss's rule on pieces no longer than 1.
    """
    square_width = mix.square_widths[0]
    length = math.log1p(deficit / square_width)
    pieces = max(math.ceil(length), 1)
    mean = 0.0
    for piece in range(pieces):
        for k in range(len(_NODES)):
            d = square_width * math.expm1((piece + 0.5 + _NODES[k]) * length / pieces)
            _, slope = _moments_at(mix, q, q - d, d)
            mean += _WEIGHTS[k] * slope * (1 + d / square_width) / pieces
    if deficit > _TINY_DEFICIT:
        mean *= length / (deficit / square_width)
    return mean


@jit
def _layer_moments(mix: Mixture, q: float, covariance: float, deficit: float) -> tuple[float, ...]:
    """Return the fields of `_Moments`, as a plain tuple, which reaches Python far more quickly."""
    square, slope_square = _moments_at(mix, q, q, 0.0)
    product, slope = _moments_at(mix, q, covariance, deficit)
    nudged = q * (1 + _NUDGE)
    nudged_square, _ = _moments_at(mix, nudged, nudged, 0.0)
    square_rate = (nudged_square - square) / (q * _NUDGE)
    return square, slope_square, product, slope, _mean_slope(mix, q, deficit), square_rate


class _Walk:
    """The values at both points, on their way through the layers, and their units."""

    def __init__(self, network: Network) -> None:
        self.at_zero = State.at_input(network, 0.0)
        self.at_one = State.at_input(network, 1.0)
        self.deficit_mantissa, self.deficit_exponent = math.frexp(network.input_var)
        self.exponent = 0  # as in `BasePoint`
        self.excess = 0  # as in `BasePoints`
        self.magnification = 1.0  # of the worst rounding error in a variance so far

    def deficit(self) -> float:
        return math.ldexp(self.deficit_mantissa, self.deficit_exponent)

    def moments(self, layer: Any) -> _Moments:
        mix = layer.activation.mixture
        q = self.at_one.covariance
        return _Moments._make(_layer_moments(mix, q, self.at_zero.covariance, self.deficit()))

    def base_points(self, layer: Layer, means: _Moments) -> tuple[BasePoint, BasePoint]:
        """Return the base points at u = 0 and at u = 1 that enter a layer."""
        deficit = Scaled(np.array(self.deficit_mantissa), np.array(float(self.deficit_exponent)))
        q, tangent_at_one, of_beta_at_one = self.at_one
        covariance, tangent, of_beta = self.at_zero
        factor = layer.weight_var * means.slope
        factor_at_one = layer.weight_var * means.slope_square
        return (
            BasePoint(q, covariance, deficit, tangent, of_beta, self.exponent, factor),
            BasePoint(q, q, deficit, tangent_at_one, of_beta_at_one, self.exponent, factor_at_one),
        )

    def advance(self, layer: Layer, means: _Moments) -> None:
        earlier_variance = self.at_one.covariance
        scale = math.ldexp(1.0, -self.excess)
        self.at_zero = self.at_zero.after(layer, means.product, means.slope)
        self.at_one = self.at_one.after(layer, means.square, means.slope_square, scale)

        deficit_factor = layer.skip + layer.weight_var * means.mean_slope
        self.deficit_mantissa, shift = math.frexp(self.deficit_mantissa * deficit_factor)
        self.deficit_exponent += shift

        variance_rate = layer.skip + layer.weight_var * means.square_rate
        relative_rate = variance_rate * earlier_variance / self.at_one.covariance
        self.magnification = max(1.0, self.magnification * relative_rate)

    def set_variance(self, variance: float) -> None:
        """Put a more precise variance in place of the walk's own, and keep the correlation."""
        ratio = variance / self.at_one.covariance
        self.at_one = self.at_one._replace(covariance=variance)
        self.at_zero = self.at_zero._replace(covariance=self.at_zero.covariance * ratio)
        self.deficit_mantissa *= ratio

    def reconcile(self) -> None:
        """Take Σ(0) from the deficit if that is the smaller, or the two would drift apart."""
        q = self.at_one.covariance
        covariance, tangent, of_beta = self.at_zero
        if 2 * covariance > q:
            self.at_zero = State(q - self.deficit(), tangent, of_beta)

    def keep_in_range(self) -> None:
        """Change the units if N(1) is about to overflow, or the variance to underflow."""
        q, tangent, of_beta = self.at_one
        if max(tangent, of_beta) > 2.0**_HUGE:
            self.at_one = State(q, tangent / 2.0**_HUGE, of_beta / 2.0**_HUGE)
            self.excess += _HUGE
        while self.at_one.covariance < _LINEAR:
            self.at_zero = _lifted(self.at_zero)
            self.at_one = _lifted(self.at_one)
            self.deficit_exponent += _LIFT
            self.exponent -= _LIFT


def _lifted(state: State) -> State:
    return State(state.covariance * 2.0**_LIFT, state.tangent * 2.0**_LIFT, state.of_beta)


def _check_variance(variance: float, layer: int) -> None:
    if not variance <= limits.SMOOTH_VARIANCE:
        raise ValueError(
            f"the variance must stay below {limits.SMOOTH_VARIANCE:.0e} for this activation, but "
            f"reaches {variance:.3g} in layer {layer}; use a smaller weight_var, bias_var, "
            "input_var or depth"
        )


def _check_tangent(at_one: State, had_tangent: bool, layer: int) -> None:
    """Refuse an N that frozen layers have shrunk until it is about to underflow."""
    if had_tangent and not at_one.tangent > _FAINTEST * at_one.covariance:
        raise ValueError(
            f"the frozen layers up to layer {layer} pass on less than {_FAINTEST:.0e} of the "
            "gradient; train a later layer, or use fewer layers or a larger weight_var"
        )


def _walk_layers(network: Network, exact_variances: list[float] | None) -> BasePoints | None:
    """Return the base points. Without exact variances, return None if floats will not do."""
    walk = _Walk(network)
    points_at_zero = []
    points_at_one = []
    layers = network.layers
    for k, layer in enumerate([*layers, layers[-1]]):  # no layer follows the last point
        _check_variance(walk.at_one.covariance, k)
        means = walk.moments(layer)
        at_zero, at_one = walk.base_points(layer, means)
        points_at_zero.append(at_zero)
        points_at_one.append(at_one)
        if k == len(layers):
            break
        had_tangent = network.is_ntk and not layer.gain and walk.at_one.tangent > 0
        walk.advance(layer, means)
        _check_tangent(walk.at_one, had_tangent, k + 1)
        if exact_variances is None:
            if walk.magnification > _MOST_MAGNIFIED:
                return None
        elif not walk.exponent:
            walk.set_variance(exact_variances[k + 1])
        walk.reconcile()
        walk.keep_in_range()
    return BasePoints(points_at_zero, points_at_one, walk.excess)


def base_points(network: Network) -> BasePoints:
    """Return the base points of all layers, or refuse a network whose variance passes its limit."""
    points = _walk_layers(network, None)
    if points is None:
        variances, _ = exact_orbit(network, 1.0, 0.0)
        points = _walk_layers(network, variances.tolist())
    assert points is not None
    return points
