"""The far coefficients of an erf or GELU network, from Cauchy's integral around R and −R.

Other layers' branch points crowd just beyond R, and GELU has some up to 53° off the axis, so the
contour keeps away from the cut. It is a hyperbola, on which the trapezoid rule converges
geometrically (Weideman and Trefethen, "Parabolic and hyperbolic contours for computing the Bromwich
integral", 2007). The orders from n₀ = 2^e to 2n₀ share one, u = R·e^(−s/n₀), and

    a_n Rⁿ = 2n₀/(π n (n − 1)) · Im ∫₀^∞ J(s) e^(s (n − 2)/n₀) ds,        s = μ (1 + sin(iθ − a)),

where J is the even or the odd part of (R/n₀)² K″(u). The second derivative is singular enough that
no smooth part of K cancels in the integral.

Everything is carried as its even and its odd part, so a part that a tiny bias or a tiny β leaves is
never the difference of two large numbers. Each layer's Σ is also carried as its *offset*
Σ(R) − Σ(u), which keeps the digits of 1 − ρ. `radius` defines ρ and the size P.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Complexes, Floats, Integers
from fastntk.kernels.networks.activations.closed import Chord, Closed, Point
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.sphere.smooth.radius import AtRadius, Singularity

_MU = 2.0  # the hyperbola's scale, which keeps e^s moderate where it crosses the axis
_TILT = 0.4  # a; its arms then leave at 67° to the cut, clear of GELU's branch points
_STEP = 1 / 32  # in θ
_COUNT = 162  # nodes, which reach as far as e^s counts
_ANGLES = 1j * _STEP * np.arange(_COUNT) - _TILT
_NODES = _MU * (1 + np.sin(_ANGLES))
_WEIGHTS = 1j * _MU * _STEP * np.cos(_ANGLES) * np.where(_ANGLES.imag, 1.0, 0.5)

_LINEAR = 1e-100  # layers magnify no error in a Σ this small
_MOST_COARSE_ERROR = 1e-6  # of every other node alone; that of all nodes is about its square
_MOST_CANCELLED = 1000.0  # the most that the terms' sizes may add up to, over their sum


@dataclass(slots=True)
class _Halves:
    """A function at u and at −u, as its even and its odd part (f(u) ± f(−u))/2.

    An operand that is not such a pair counts as an even function.
    """

    even: Any
    odd: Any

    def __add__(self, other: Self | float) -> Self:
        if isinstance(other, _Halves):
            return type(self)(self.even + other.even, self.odd + other.odd)
        return type(self)(self.even + other, self.odd)

    def __mul__(self, other: Any) -> Self:
        if isinstance(other, _Halves):
            even = self.even * other.even + self.odd * other.odd
            odd = self.even * other.odd + self.odd * other.even
            return type(self)(even, odd)
        return type(self)(self.even * other, self.odd * other)


@dataclass(slots=True)
class _Jet:
    """A function with its first two derivatives by n₀·u/R.

    Those are first·unit and second·unit. All jets share the unit, which keeps them within float64.
    """

    value: _Halves
    first: _Halves
    second: _Halves
    unit: Floats

    def __add__(self, other: "_Jet | float") -> "_Jet":
        if not isinstance(other, _Jet):
            return _Jet(self.value + other, self.first, self.second, self.unit)
        first = self.first + other.first
        second = self.second + other.second
        return _Jet(self.value + other.value, first, second, self.unit)

    def __mul__(self, other: "_Jet | float") -> "_Jet":
        if not isinstance(other, _Jet):
            return _Jet(self.value * other, self.first * other, self.second * other, self.unit)
        first = self.value * other.first + self.first * other.value
        cross = self.first * other.first * (2 * self.unit)
        second = self.value * other.second + cross + self.second * other.value
        return _Jet(self.value * other.value, first, second, self.unit)

    def chain(self, value: _Halves, first: _Halves, second: _Halves) -> "_Jet":
        """Return the jet of f(self) by the chain rule, given f, f′ and f″ at this jet's value."""
        curvature = second * self.unit * self.first * self.first + first * self.second
        return _Jet(value, first * self.first, curvature, self.unit)

    def in_unit(self, unit: Floats, old_over_new: Floats) -> "_Jet":
        """Return the same jet in a new unit. The ratio is given, as the units may underflow."""
        return _Jet(self.value, self.first * old_over_new, self.second * old_over_new, unit)


def _point(rho: _Halves, complement: Complexes, cosine_right: Complexes) -> Point:
    """Return ρ with √(1 − ρ²), its reciprocal and asin ρ, given 1 − ρ(u) and √(1 − ρ(u)²).

    The two parts of the angle come from tan((α ± β)/2) = (sin α ± sin β)/(cos α + cos β).
    """
    cosine_left = np.sqrt(complement + 2 * rho.even) * np.sqrt(complement + 2 * rho.odd)
    both = cosine_right + cosine_left
    cosine = _Halves(both / 2, -2 * rho.even * rho.odd / both)
    reciprocal = _Halves(cosine.even, -cosine.odd) * (1 / (cosine_right * cosine_left))
    angle = _Halves(np.arctan(rho.even / cosine.even), np.arctan(rho.odd / cosine.even))
    return Point(rho, cosine, reciprocal, angle)


def _fall(activation: Closed, at_radius: AtRadius, rho_offset: Complexes, cosine: Complexes) -> Any:
    """Return E[φφ] at R less its value at u, given ρ(R) − ρ(u) and √(1 − ρ(u)²)."""
    cosine_at_radius = math.sqrt(at_radius.complement * (1 + at_radius.rho))
    if not cosine_at_radius and activation.largest_product == math.inf:
        return rho_offset  # The fall is infinite, so this is the last layer, and it is not read.
    half_turn = np.arctan(rho_offset / (cosine_at_radius + cosine))
    chord = Chord(at_radius.rho, rho_offset, (cosine_at_radius, cosine), half_turn)
    return activation.fall(at_radius.size, chord) / (2 * math.pi)


def _moments(
    activation: Closed, at_radius: AtRadius, sigma: _Jet, offset: Complexes
) -> tuple[tuple[_Jet, _Jet], Complexes]:
    """Return the jets of E[φφ] and E[φ′φ′], and the offset of E[φφ]."""
    size = at_radius.size
    rho_offset = offset / size
    complement = at_radius.complement + rho_offset  # 1 − ρ(u)
    cosine = np.sqrt(complement) * np.sqrt(2 - complement)
    point = _point(sigma.value * (1 / size), complement, cosine)

    # The activation gives its moments times 2π, and their derivatives by ρ and not by Σ.
    product, slope, first, second = activation.derivatives(at_radius.variance, point)
    product = product * (1 / (2 * math.pi))
    slope = slope * (1 / (2 * math.pi))
    first = first * (size**-1 / (2 * math.pi))
    second = second * (size**-2 / (2 * math.pi))
    moments = sigma.chain(product, slope, first), sigma.chain(slope, first, second)
    return moments, _fall(activation, at_radius, rho_offset, cosine)


def _anchored(sigma: _Halves, sigma_at_radius: float, offset: Complexes) -> _Halves:
    """Take Σ from its offset while that is small, as layers magnify both it and Σ's rounding."""
    is_near = (abs(offset) < sigma_at_radius / 4) & (sigma_at_radius > _LINEAR)
    correction = np.ones_like(offset)
    np.divide(sigma_at_radius - offset, sigma.even + sigma.odd, out=correction, where=is_near)
    return sigma * correction


class Integrand(NamedTuple):
    """J at the nodes of one octave's contour."""

    values: Complexes  # [part, parity, node]; the parts are K at β = 0, and what a β of 1 adds
    exponent: int  # J is the values times 2^exponent
    octave: int


def integrands(network: Network, singularity: Singularity, octaves: Integers) -> list[Integrand]:
    """Return J in each octave. On the way, arrays have octaves in rows and nodes in columns."""
    exponent = -octaves[:, None]  # of the jets' unit
    unit = np.ldexp(1.0, exponent)
    s = _NODES * 2.0**exponent
    zero = _Halves(0 * s, 0 * s)

    scale = network.input_var * float(singularity.radius)
    gain = network.input.gain
    offset = -scale * np.expm1(-s)
    line = scale - offset  # input_var·u
    sigma = _Jet(_Halves(network.input_bias_var + 0 * s, line), zero + scale, zero, unit)
    first_tangent = _Halves(network.input_tangent(0 * s, square_beta=0.0), gain * line)
    tangent = _Jet(first_tangent, zero + gain * scale, zero, unit)
    of_beta = _Jet(zero + network.input.beta_gain, zero, zero, unit)

    layers: Any = list(zip(network.layers, singularity.layers, strict=True))
    for layer, at_radius in track(layers, "layers"):
        sigma.value = _anchored(sigma.value, at_radius.size * at_radius.rho, offset)
        moments, fall = _moments(layer.activation, at_radius, sigma, offset)
        offset = layer.skip * offset + layer.weight_var * fall
        if network.beta:
            _, of_beta = advance(
                layer, moments, sigma, of_beta, square_beta=1.0, weights_factor=0.0
            )
        sigma, tangent = advance(layer, moments, sigma, tangent)

        # The new unit brings the largest Σ′ of each octave near 1.
        _, shift = np.frexp(abs(sigma.first.even + sigma.first.odd).max(axis=1, keepdims=True))
        exponent = exponent + shift
        unit = np.ldexp(1.0, exponent)
        old_over_new = np.ldexp(1.0, -shift)
        sigma = sigma.in_unit(unit, old_over_new)
        of_beta = of_beta.in_unit(unit, old_over_new)
        tangent = tangent.in_unit(unit, old_over_new) if network.is_ntk else sigma

    values = np.array([[part.second.even, part.second.odd] for part in (tangent, of_beta)])
    return [
        Integrand(values[:, :, row], int(exponent[row, 0]), octave)
        for row, octave in enumerate(octaves.tolist())
    ]


def _with_beta(parts: Floats, beta: float) -> Scaled:
    """Return the first part plus β² times the second, where β² need not be a float."""
    without_beta, of_beta = parts
    mantissa, exponent = math.frexp(beta)
    return Scaled.of(without_beta) + Scaled.of(of_beta * mantissa**2, 2 * exponent)


def integrate(integrand: Integrand, beta: float, n: Floats) -> Scaled:
    """Return the even and the odd a_n·Rⁿ, at real orders of the integrand's octave."""
    values, exponent, octave = integrand
    weights = np.exp(np.outer((n - 2) * 2.0**-octave, _NODES)) * _WEIGHTS
    sums = np.einsum("pqk,nk->pqn", values, weights).imag
    total = _with_beta(sums, beta)

    coarse_sums = 2 * np.einsum("pqk,nk->pqn", values[..., ::2], weights[:, ::2]).imag
    sizes = np.einsum("pqk,nk->pqn", abs(values), abs(weights))
    least_sums = abs(sums - coarse_sums) / _MOST_COARSE_ERROR + sizes / _MOST_CANCELLED
    least_total = _with_beta(least_sums, beta)  # that can be trusted
    with np.errstate(invalid="ignore", divide="ignore"):
        is_large_enough = (total.mantissa > 0) & ((least_total / total).value() <= 1)
    if not (is_large_enough | (least_total.mantissa == 0)).all():
        raise ArithmeticError(
            f"the contour integral for the orders near {2.0**octave:.3g} does not reach its bound; "
            "the method series may, and please report this kernel"
        )
    return total * Scaled.of(2 / math.pi * 2.0**octave / n / (n - 1), exponent)
