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
from typing import Any, NamedTuple, Self

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Complexes, Floats, Integers
from fastntk.kernels.networks.activations.smooth import STEP
from fastntk.kernels.networks.smooth.network import Network
from fastntk.kernels.networks.smooth.radius import Edge, Singularity

_MU, _TILT, _STEP = 2.0, 0.4, 1 / 32
_ANGLES = 1j * _STEP * np.arange(162) - _TILT  # as far as e^s counts
_NODES = _MU * (1 + np.sin(_ANGLES))
_WEIGHTS = 1j * _MU * _STEP * np.cos(_ANGLES) * np.where(_ANGLES.imag, 1.0, 0.5)
_LINEAR = 1e-100  # layers magnify nothing of a Σ this small
_COARSE = 1e-6  # the error of every other node alone; that of all is about its square
_CANCELLED = 1000.0  # the most that the terms' sizes may add up to, over their sum
_GAIN = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(13, -1, -1)]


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


class _Jet(NamedTuple):
    """A function and its first two derivatives; the derivatives share a unit with all others."""

    value: Halves
    first: Halves
    second: Halves


def _gain(angle: Any) -> Any:
    """Return sin θ − θ cos θ."""
    return angle**3 * np.polyval(_GAIN, angle**2)


def _activate(
    is_step: bool, edge: Edge, rho: Halves, offset: Complexes
) -> tuple[list[Halves], Complexes]:
    """Return 2π times E[φφ], E[φ′φ′] and its two derivatives by ρ; and how far the first lies below
    its value at R, where ρ lies `offset` below its own."""
    size, below = edge.size, edge.slack + offset
    right = np.sqrt(below) * np.sqrt(2 - below)
    left = np.sqrt(below + 2 * rho.even) * np.sqrt(below + 2 * rho.odd)
    cosine = Halves((right + left) / 2, -2 * rho.even * rho.odd / (right + left))
    r = Halves(cosine.even, -cosine.odd) * (1 / (right * left))
    angle = Halves(np.arctan(rho.even / cosine.even), np.arctan(rho.odd / cosine.even))
    at_radius = math.sqrt(edge.slack * (1 + edge.rho))
    half_turn = np.arctan(offset / (at_radius + right))
    square, rho_square = r * r, rho * rho
    cube = r * square
    steeper = (rho_square * 2 + 1) * cube * square
    if is_step:
        scale = 4 / size
        return [angle * 4, r * scale, rho * cube * scale, steeper * scale], 8 * half_turn
    turned = angle + math.pi / 2
    product = rho * turned * size + (cosine * edge.variance**2 + rho_square * r) * (1 / size)
    slope = turned + rho * (r * (2 / size) + cube * size**-2)
    first = r + cube * (2 / size) + steeper * size**-2
    second = rho * cube * (square * (square * (rho_square * 6 + 9) * size**-2 + 6 / size) + 1)
    if not at_radius:  # then this is the last layer
        return [product, slope, first, second], offset
    middle = math.atan2(at_radius, edge.rho) + half_turn
    gain = 2 * (np.cos(middle) * _gain(half_turn) + middle * np.sin(middle) * np.sin(half_turn))
    widening = offset * (2 * edge.rho - offset) / (at_radius + right)
    fall = size * (math.pi * offset - gain) + widening * (2 + 1 / (size * at_radius * right))
    return [product, slope, first, second], fall


def _times(jet: _Jet, factor: _Jet, unit: Floats) -> _Jet:
    cross = factor.first * jet.first * (2 * unit)
    return _Jet(
        factor.value * jet.value,
        factor.value * jet.first + factor.first * jet.value,
        factor.value * jet.second + cross + factor.second * jet.value,
    )


def _plus(a: _Jet, b: _Jet) -> _Jet:
    return _Jet(a.value + b.value, a.first + b.first, a.second + b.second)


def _rescaled(jet: _Jet, factor: Floats) -> _Jet:
    return _Jet(jet.value, jet.first * factor, jet.second * factor)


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
    w, b, skip = network.weight_var / (2 * math.pi), network.bias_var, network.skip
    scale, s = network.input_var * float(singularity.radius), _NODES * 2.0 ** -octaves[:, None]
    zero, offset, exponent = Halves(0 * s, 0 * s), -scale * np.expm1(-s), -octaves[:, None]
    sigma = tangent = _Jet(Halves(b + 0 * s, scale - offset), zero + scale, zero)
    of_beta = _Jet(zero + 1.0, zero, zero)
    for edge in track(singularity.edges, "layers"):
        unit = np.ldexp(1.0, exponent)
        sigma = sigma._replace(value=_anchored(sigma.value, edge.size * edge.rho, offset))
        rho, rho_first, rho_second = (x * (1 / edge.size) for x in sigma)
        parts, fall = _activate(network.row.shape == STEP, edge, rho, offset / edge.size)
        product, slope, first, second = (part * w for part in parts)
        factor = _Jet(
            slope + skip,
            first * rho_first,
            second * unit * rho_first * rho_first + first * rho_second,
        )
        curvature = slope * sigma.second + factor.first * unit * sigma.first
        branch = _Jet(product + b, slope * sigma.first, curvature)
        sigma, offset = _plus(branch, sigma) if skip else branch, skip * offset + w * fall
        tangent = _plus(branch, _times(tangent, factor, unit)) if network.tangent else sigma
        if network.beta:
            of_beta = _plus(_Jet(zero + 1.0, zero, zero), _times(of_beta, factor, unit))
        shift = np.frexp(abs(sigma.first.even + sigma.first.odd).max(axis=1, keepdims=True))[1]
        sigma, tangent, of_beta = (
            _rescaled(jet, np.ldexp(1.0, -shift)) for jet in (sigma, tangent, of_beta)
        )
        exponent = exponent + shift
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
