"""Where the series of an erf or GELU network stops converging, and its singularity there.

With the *size* P = q + s², for the activation's width s, a layer is a function of ρ = Σ/P that is
singular at ρ = 1. So the radius R is the least u at which some layer has ρ = 1: the *singular*
layer. It is found backward. The most that Σ_k may be is P_k, or else what makes Σ_{k+1} its own
most. That direction is stable, however closely the layers' radii crowd.

By Darboux's method (DLMF §2.10(iv)), a term c·(1 − u/R)^−ν of the kernel gives the coefficients
c/Γ(ν)·n^(ν−1)·R^−n. The later layers are smooth there, so they only multiply c by their factors.
"""

import math
from typing import Any, NamedTuple

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Geometric
from fastntk.kernels.networks.activations.closed import FLOATS
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.layers.variances import exact_variances
from fastntk.kernels.networks.sphere.base_point import State

_BITS = 600  # 1 − ρ may be 1e-60, and an unstable variance may cost 40 digits more
_MOST_STEPS = 4 * _BITS  # of the search for one layer's ρ, which bisection alone would not need
_NEAREST = 1e-75  # R − 1; a smaller one changes no coefficient on offer
_MODERATE = 1e5  # a variance, over 1 or a smaller input_var, up to which floats give a rough R
_SETTLED = 80  # log n, from which corrections of size n^(−1/2) are below eps


class AtRadius(NamedTuple):
    """One layer at u = R."""

    variance: float
    size: float  # P
    rho: float
    complement: float  # 1 − ρ, to its own relative accuracy


class Singularity(NamedTuple):
    radius: Big
    layers: list[AtRadius]
    laws: tuple[Geometric, Geometric]


class _LayerMap:
    """One layer, as a function of x = ρ/√(1 − ρ²), which is well scaled near ρ = 1.

    An x of None stands for ρ = 1. The arithmetic `lib` is an mpmath context, or `FLOATS`.
    """

    def __init__(self, lib: Any, layer: Any, variance: Big) -> None:
        self._lib = lib
        self.layer = layer
        self.variance = variance
        self.size = variance + layer.activation.square_width
        largest_moments = layer.activation.largest_product, 0
        self.largest_output, _ = advance(layer, largest_moments, self.size, 0, weights_factor=0)

    def covariance(self, x: Big | None) -> Big:
        """Return the Σ_k that enters the layer."""
        return self.size if x is None else self.size * x / self._lib.sqrt(1 + x * x)

    def moments(self, x: Big) -> list[Big]:
        """Return E[φφ] and E[φ′φ′]."""
        root = self.size / self._lib.sqrt(1 + x * x)
        moments = self.layer.activation.moments_at(self._lib, self.variance, root, x)
        return [moment / (2 * self._lib.pi) for moment in moments]

    def at_radius(self, covariance: Big) -> AtRadius:
        rho = covariance / self.size
        return AtRadius(float(self.variance), float(self.size), float(rho), float(1 - rho))

    def solve(self, target: Big, x: Big) -> Big | None:
        """Return the x at which Σ_{k+1} is the target, or None if it stays below that.

        Newton's method starts from the given x, and gives way to bisection if it leaves a bracket.
        """
        if self.largest_output <= target:
            return None
        lower = 0.0
        upper = math.inf
        for _ in range(_MOST_STEPS):
            # A tangent of 1, with nothing added to it, comes out as dΣ_{k+1}/dΣ_k.
            output, factor = advance(
                self.layer, self.moments(x), self.covariance(x), 1, weights_factor=0
            )
            miss = output - target
            if miss < 0:
                lower = x
            else:
                upper = x
            step = miss * self._lib.sqrt(1 + x * x) ** 3 / (factor * self.size)
            if abs(miss) <= 8 * self._lib.eps * target or abs(step) <= self._lib.eps * x:
                break
            furthest = 16 * x * max(x, 1)
            if lower < x - step < min(upper, furthest):
                x -= step
            elif upper == math.inf:
                x = furthest
            else:
                x = (lower + upper) / 2
        return x


class _Thresholds(NamedTuple):
    """What the backward search finds."""

    maps: list[_LayerMap]
    largest_x: list[Any]  # for each layer; the first None marks the singular one
    radius: Big


def _search_backward(lib: Any, network: Network, variances: list[Big]) -> _Thresholds:
    maps = [_LayerMap(lib, layer, q) for layer, q in zip(network.layers, variances, strict=False)]
    largest_x: list[Any] = [None] * len(maps)
    largest_covariance = maps[-1].size
    guess = lib.sqrt(1 + maps[-1].variance)
    for k in reversed(range(len(maps) - 1)):
        largest_x[k] = maps[k].solve(largest_covariance, guess)
        largest_covariance = maps[k].covariance(largest_x[k])
        guess = largest_x[k] or guess
    radius = (largest_covariance - network.input_bias_var) / network.input_var
    return _Thresholds(maps, largest_x, radius)


def rough_radius(network: Network, variances: list[float]) -> float | None:
    """Return R to the digits that make the series flat, or None if float64 might not give them."""
    if max(variances) > _MODERATE * min(network.input_var, 1):
        return None
    return max(float(_search_backward(FLOATS, network, variances).radius), 1.0)


def _hand_on(later: list[_LayerMap], covariance: Big) -> tuple[Big, list[AtRadius]]:
    """Take Σ through the layers after the singular one.

    Return the factor by which they multiply a singular term, and each one's values on the way.
    """
    factor = 1
    layers = []
    for layer_map in later:
        layers.append(layer_map.at_radius(covariance))
        rho = covariance / layer_map.size
        moments = layer_map.moments(rho / (1 - rho * rho) ** 0.5)
        covariance, factor = advance(layer_map.layer, moments, covariance, factor, weights_factor=0)
    return factor, layers


def _through_branch(big: Any, network: Network, maps: list[_LayerMap], covariance: Big) -> Big:
    """Return the derivative of the last N by the Σ that leaves the singular layer, at a value.

    No N may enter that layer, which is the first of the `maps`. The later ones are smooth there, so
    a difference quotient has far more digits than are needed.
    """
    singular, *later = maps
    square_beta = big.mpf(network.beta) ** 2
    skipped = singular.layer.skip * singular.size * big.sign(covariance - singular.layer.bias_var)

    def last_tangent(sigma: Big) -> Big:
        product = (sigma - skipped - singular.layer.bias_var) / singular.layer.weight_var
        _, tangent = advance(singular.layer, (product, 0), 0, 0, square_beta)
        for layer_map in later:
            rho = sigma / layer_map.size
            moments = layer_map.moments(rho / big.sqrt(1 - rho * rho))
            sigma, tangent = advance(layer_map.layer, moments, sigma, tangent, square_beta)
        return tangent

    step = big.ldexp(singular.largest_output, -_BITS // 2)
    return (last_tangent(covariance + step) - last_tangent(covariance)) / step


def _is_singular_on_the_left(network: Network, earlier: list[_LayerMap], singular: Any) -> bool:
    """Say whether the singular layer has ρ = −1 at u = −R, as the Σ that enters it is odd."""
    if network.input_bias_var or any(layer_map.layer.bias_var for layer_map in earlier):
        return False
    return not (earlier and singular.activation.linear)


def _settled(big: Any, network: Network, kappa: Big) -> float:
    """Return a log n past which the laws hold. A faint bias puts a singularity just beyond −R."""
    biases = [network.input_bias_var, *(run.layer.bias_var for run in network.runs)]
    least_bias = min([1, *filter(None, biases)])
    return _SETTLED + max(float(big.ln(kappa / least_bias)), 0.0)


def singularity(network: Network) -> Singularity:
    """Return R, each layer's values there, and the laws of the even and the odd coefficients.

    With the activation's A and ν, and κ = R·dρ/du, the singular layer has the factor

        w·E[φ′φ′] ≈ w·A/2π·(2κ(1 − u/R))^−ν.

    That multiplies the N that enters the layer, and it multiplies Σ′.
    """
    big = multiprecision.context(_BITS)
    variances = exact_variances(big, network, big.mpf(1))
    maps, largest_x, radius = _search_backward(big, network, variances)
    radius = max(radius, 1 + big.mpf(_NEAREST))
    index = largest_x.index(None)
    earlier = maps[:index]
    singular = maps[index]
    later = maps[index + 1 :]

    # Up to the singular layer, each Σ is the one that the backward search found.
    state = State.at_input(network, radius)
    derivative = radius * network.input_var  # R·dΣ/du
    layers = []
    for layer_map, x in zip(earlier, largest_x, strict=False):
        layers.append(layer_map.at_radius(layer_map.covariance(x)))
        moments = layer_map.moments(x)
        state = state.after(layer_map.layer, *moments)
        _, derivative = advance(layer_map.layer, moments, 0, derivative, weights_factor=0)
    layers.append(singular.at_radius(singular.size))

    nu, height = singular.layer.activation.singularity(singular.size)
    kappa = derivative / singular.size
    strength = singular.layer.weight_var * height / (2 * big.pi * (2 * kappa) ** nu * big.gamma(nu))
    ends = [singular.largest_output]  # the Σ that leaves the singular layer, at R and at −R
    if _is_singular_on_the_left(network, earlier, singular.layer):
        ends.append(2 * singular.layer.bias_var - singular.largest_output)
    _, later_layers = _hand_on(later, singular.largest_output)

    # After frozen layers there is no N for the singular factor to multiply, as in an NNGP.
    has_tangent = network.is_ntk and bool(state.tangent)
    without_beta = strength * (state.tangent if has_tangent else derivative)
    of_beta = strength * state.of_beta * big.mpf(network.beta) ** 2
    if network.is_ntk and not has_tangent:
        factors = [_through_branch(big, network, maps[index:], end) for end in ends]
    else:
        factors = [_hand_on(later, end)[0] for end in ends]
    right = factors[0]
    left = sum(factors[1:])

    # The term without β has the parity of the activation's curved part, and β's has the other.
    same_parity = without_beta * (right + left) + of_beta * (right - left)
    other_parity = without_beta * (right - left) + of_beta * (right + left)
    if singular.layer.activation.linear:
        constants = same_parity, other_parity
    else:
        constants = other_parity, same_parity
    exponent = nu - (1 if has_tangent else 2)
    settled = _settled(big, network, kappa)
    even, odd = (Geometric(multiprecision.scaled(c), exponent, radius, settled) for c in constants)
    return Singularity(radius, layers + later_layers, (even, odd))
