"""The far coefficients of an erf or GELU network, from a hyperbola around R and −R.

Other layers' branch points crowd just beyond R, and GELU has some up to 53° off the axis, so the
contour keeps away from the cut. The orders from n₀ = 2^e to 2n₀ share one, u = R·e^(−s/n₀), and

    a_n Rⁿ = 2n₀/(π n (n − 1)) · Im ∫₀^∞ J(s) e^(s (n − 2)/n₀) ds,        s = μ (1 + sin(iθ − a)),

where J is the even or the odd part of (R/n₀)² K″(u). The second derivative is singular enough that
no smooth part of K cancels in the integral.

Everything is carried as its even and its odd part, so a part that a tiny bias or a tiny β leaves is
never the difference of two large numbers. Each layer's ρ is also carried as its distance from its
value at R, which keeps the digits of 1 − ρ.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Complexes, Floats, Integers
from fastntk.kernels.networks.activations.closed import Chord, Closed, Point
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.sphere.smooth.radius import Edge, Singularity

_MU, _TILT, _STEP = 2.0, 0.4, 1 / 32
_ANGLES = 1j * _STEP * np.arange(162) - _TILT  # as far as e^s counts
_NODES = _MU * (1 + np.sin(_ANGLES))
_WEIGHTS = 1j * _MU * _STEP * np.cos(_ANGLES) * np.where(_ANGLES.imag, 1.0, 0.5)
_LINEAR = 1e-100  # layers magnify nothing of a Σ this small
_COARSE = 1e-6  # the error of every other node alone; that of all is about its square
_CANCELLED = 1000.0  # the most that the terms' sizes may add up to, over their sum


@dataclass(slots=True)
class Halves:
    """A function at u and at −u, as (f(u) ± f(−u))/2."""

    even: Any
    odd: Any

    def __add__(self, other: Self | float) -> Self:
        if isinstance(other, Halves):
            return type(self)(self.even + other.even, self.odd + other.odd)
        return type(self)(self.even + other, self.odd)

    def __mul__(self, other: Any) -> Self:
        if isinstance(other, Halves):
            even = self.even * other.even + self.odd * other.odd
            return type(self)(even, self.even * other.odd + self.odd * other.even)
        return type(self)(self.even * other, self.odd * other)


@dataclass(slots=True)
class _Jet:
    """A function and its first two derivatives, which are in a unit that all jets share."""

    value: Halves
    first: Halves
    second: Halves
    unit: Floats

    def __add__(self, other: "_Jet | float") -> "_Jet":
        if not isinstance(other, _Jet):
            return _Jet(self.value + other, self.first, self.second, self.unit)
        derivatives = self.first + other.first, self.second + other.second
        return _Jet(self.value + other.value, *derivatives, self.unit)

    def __mul__(self, other: "_Jet | float") -> "_Jet":
        if not isinstance(other, _Jet):
            return _Jet(self.value * other, self.first * other, self.second * other, self.unit)
        cross = self.first * other.first * (2 * self.unit)
        first = self.value * other.first + self.first * other.value
        second = self.value * other.second + cross + self.second * other.value
        return _Jet(self.value * other.value, first, second, self.unit)

    def of(self, value: Halves, first: Halves, second: Halves) -> "_Jet":
        """Return a function of this one, given its value and derivatives there."""
        curvature = second * self.unit * self.first * self.first + first * self.second
        return _Jet(value, first * self.first, curvature, self.unit)

    def rescaled(self, factor: Floats, unit: Floats) -> "_Jet":
        return _Jet(self.value, self.first * factor, self.second * factor, unit)


def _moments(activation: Closed, edge: Edge, sigma: _Jet, offset: Complexes) -> tuple[Any, Any]:
    """Return E[φφ] and E[φ′φ′], and how far the first lies below its value at R, where Σ lies
    `offset` below its own."""
    rho, offset = sigma.value * (1 / edge.size), offset / edge.size
    below = edge.slack + offset
    right = np.sqrt(below) * np.sqrt(2 - below)
    left = np.sqrt(below + 2 * rho.even) * np.sqrt(below + 2 * rho.odd)
    cosine = Halves((right + left) / 2, -2 * rho.even * rho.odd / (right + left))
    r = Halves(cosine.even, -cosine.odd) * (1 / (right * left))
    angle = Halves(np.arctan(rho.even / cosine.even), np.arctan(rho.odd / cosine.even))
    found = activation.derivatives(edge.variance, Point(rho, cosine, r, angle))
    product, slope, first, second = (
        x * (edge.size**-k / (2 * math.pi)) for x, k in zip(found, (0, 0, 1, 2), strict=True)
    )
    moments = sigma.of(product, slope, first), sigma.of(slope, first, second)
    at_radius = math.sqrt(edge.slack * (1 + edge.rho))
    if not at_radius and activation.largest_product == math.inf:  # then this is the last layer
        return moments, offset
    chord = Chord(edge.rho, offset, (at_radius, right), np.arctan(offset / (at_radius + right)))
    return moments, activation.fall(edge.size, chord) / (2 * math.pi)


def _anchored(sigma: Halves, at_radius: float, offset: Complexes) -> Halves:
    """Take Σ from its offset while that is small, as layers magnify both it and Σ's rounding."""
    is_near, factor = (abs(offset) < at_radius / 4) & (at_radius > _LINEAR), np.ones_like(offset)
    np.divide(at_radius - offset, sigma.even + sigma.odd, out=factor, where=is_near)
    return sigma * factor


def integrands(
    network: Network, singularity: Singularity, octaves: Integers
) -> tuple[Complexes, Integers]:
    """Return J as [octave, part, parity, node], and its power of two in each octave.

    The parts are the kernel at β = 0, and what a β of 1 adds.
    """
    scale, s = network.input_var * float(singularity.radius), _NODES * 2.0 ** -octaves[:, None]
    zero, offset, exponent = Halves(0 * s, 0 * s), -scale * np.expm1(-s), -octaves[:, None]
    line, unit = Halves(network.input_bias_var + 0 * s, scale - offset), np.ldexp(1.0, exponent)
    sigma, gain = _Jet(line, zero + scale, zero, unit), network.input.gain
    trained = Halves(network.first_tangent(0 * s), gain * line.odd)
    tangent = _Jet(trained, zero + gain * scale, zero, unit)
    of_beta = _Jet(zero + network.input.beta_gain, zero, zero, unit)
    stages: Any = list(zip(network.layers, singularity.edges, strict=True))
    for layer, edge in track(stages, "layers"):
        sigma.value = _anchored(sigma.value, edge.size * edge.rho, offset)
        moments, fall = _moments(layer.activation, edge, sigma, offset)
        offset = layer.skip * offset + layer.weight_var * fall
        if network.beta:
            of_beta = advance(layer, moments, sigma, of_beta, source=1.0, signal=0.0)[1]
        sigma, tangent = advance(layer, moments, sigma, tangent)
        shift = np.frexp(abs(sigma.first.even + sigma.first.odd).max(axis=1, keepdims=True))[1]
        exponent = exponent + shift
        units = np.ldexp(1.0, -shift), np.ldexp(1.0, exponent)
        sigma, of_beta = sigma.rescaled(*units), of_beta.rescaled(*units)
        tangent = tangent.rescaled(*units) if network.tangent else sigma
    seconds = [tangent.second, of_beta.second]
    return np.array([[x.even, x.odd] for x in seconds]).transpose(2, 0, 1, 3), exponent[:, 0]


def integrate(beta: float, integrand: Complexes, exponent: int, n: Floats, octave: int) -> Scaled:
    """Return the even and the odd a_n·Rⁿ at real orders of one octave, from its integrand."""
    kernel = np.exp(np.outer((n - 2) * 2.0**-octave, _NODES)) * _WEIGHTS
    sums = np.einsum("pqk,nk->pqn", integrand, kernel).imag
    coarse = 2 * np.einsum("pqk,nk->pqn", integrand[..., ::2], kernel[:, ::2]).imag
    sizes = np.einsum("pqk,nk->pqn", abs(integrand), abs(kernel))
    mantissa, power = math.frexp(beta)

    def combined(parts: Floats) -> Scaled:
        return Scaled.of(parts[0]) + Scaled.of(parts[1] * mantissa**2, 2 * power)

    total, doubt = combined(sums), combined(abs(sums - coarse) / _COARSE + sizes / _CANCELLED)
    with np.errstate(invalid="ignore", divide="ignore"):
        sound = (doubt.mantissa == 0) | ((total.mantissa > 0) & ((doubt / total).value() <= 1))
    if not sound.all():
        raise ArithmeticError(
            f"the contour integral for the orders near {2.0**octave:.3g} does not reach its bound; "
            "the method series may, and please report this kernel"
        )
    return total * Scaled.of(2 / math.pi * 2.0**octave / n / (n - 1), exponent)
