"""The functions that a network's kernel can fit; `gram.space` says what that is for.

By Mehler's formula E[φφ] = Σ_j h_j(q) h_j(q′) Σ^j, where q is the variance at x. The sum has the
even j up to the degree of φ's even part, and the odd j up to that of its odd part. Each h_j(q) is
some function of ‖x‖. It is a constant for the last j of a parity, and a power of q if φ is
homogeneous. The recursion of `network` then takes these terms through the layers.
"""

import functools
import math
from typing import NamedTuple

from fastntk._numerics import multiprecision
from fastntk.gram import space
from fastntk.gram.space import CONSTANTS, EVEN, LINEAR, ODD, Space, Term
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.kernels.networks.layers.network import Network

_NOTHING: Space = frozenset()
_SCALES = [2.0**k for k in range(-6, 7)]  # at which homogeneity is tried
_HIGHEST_POWER = 16
_ROUNDING = 1e-25  # of the values in `multiprecision.precise`, with some digits to spare


class _Form(NamedTuple):
    """What matters here of an activation."""

    degrees: tuple[float, float]  # of its even and odd parts: inf if no polynomial, −inf if zero
    power: float | None  # p, if φ(cx) = c^p·φ(x) for c > 0

    def derivative(self) -> "_Form":
        even, odd = self.degrees
        return _Form((odd - 1, even - 1), None if self.power is None else self.power - 1)


def _homogeneity(activation: Nonlinearity) -> int | None:
    big = multiprecision.precise()
    points = [sign / big.pi for sign in (1, -1)]
    values = {(x, c): activation.function(big, c * x) for x in points for c in _SCALES}
    for power in range(_HIGHEST_POWER + 1):
        misses = (
            (value - big.mpf(c) ** power * values[x, 1], value) for (x, c), value in values.items()
        )
        if all(abs(miss) <= _ROUNDING * abs(value) for miss, value in misses):
            return power
    return None


def _form(activation: Nonlinearity) -> _Form:
    if isinstance(activation, PiecewiseLinear):
        return _Form((math.inf, -math.inf if activation.left_slope == -1 else 1), 1)
    if isinstance(activation, Smooth) and activation.linear:
        return _Form((math.inf, 1), None)
    if isinstance(activation, Smooth):
        return _Form((0 if activation.mixture.constant else -math.inf, math.inf), None)
    return _Form(activation.shape.degrees, _homogeneity(activation))


def _expectation(form: _Form, covariance: Space) -> Space:
    """Return the functions of E[φφ]."""
    parities = {term.parity for term in covariance}
    terms: list[Term] = []
    for parity, last in zip((EVEN, ODD), form.degrees, strict=True):
        if last == math.inf:
            reached = {EVEN} if parity == EVEN and len(parities) == 1 else parities
            terms += [Term(each, math.inf, None) for each in reached]
        elif last >= 0:
            for j in range(parity, int(last) + 1, 2):
                power = functools.reduce(space.product, [covariance] * j, CONSTANTS)
                terms += power if j == last else space.with_radial(power, None)
    inner_power = space.homogeneity(covariance)
    if form.power is None or inner_power is None:
        return space.union(terms)
    return space.with_radial(terms, space.norm_to(form.power * inner_power))


def _normalised(functions: Space, covariance: Space, norm_eps: float) -> Space:
    """Return the functions after dividing by √(q + ε)."""
    power = space.homogeneity(covariance)
    if norm_eps or power is None:
        return space.with_radial(functions, None)
    return space.product(functions, frozenset({Term(EVEN, 0, space.norm_to(-power))}))


def _through_layers(network: Network) -> Space:
    beta = CONSTANTS if network.beta else _NOTHING
    covariance = space.union(LINEAR, CONSTANTS if network.input_bias_var else _NOTHING)
    tangent = space.union(covariance, beta)
    for layer, length in network.runs:
        form = _form(layer.activation)
        bias = CONSTANTS if layer.bias_var else _NOTHING
        for _ in range(length):
            before = covariance, tangent
            if network.norm_eps is not None:
                tangent = _normalised(tangent, covariance, network.norm_eps)
                covariance = _normalised(covariance, covariance, network.norm_eps)
            block = space.union(_expectation(form, covariance), bias)
            carried = space.product(_expectation(form.derivative(), covariance), tangent)
            tangent = space.union(block, beta, carried, tangent if layer.skip else _NOTHING)
            covariance = space.union(block, covariance if layer.skip else _NOTHING)
            if (covariance, tangent) == before:
                break
    return tangent if network.tangent else covariance


def of(network: Network, diagonal: space.Factor) -> Space:
    """Return the functions of a network's kernel, whose K(x, x) is a multiple of `diagonal`."""
    if network.norm_eps:
        # Normalising the layers of a homogeneous network only multiplies each f(x) by one factor.
        plain = _through_layers(network._replace(norm_eps=None))
        if space.homogeneity(plain) is not None:
            return space.with_radial(plain, frozenset({(diagonal, 0.5)}))
    return _through_layers(network)
