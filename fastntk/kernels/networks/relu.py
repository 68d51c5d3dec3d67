"""What is particular to ReLU: the pair (κ₁, κ₀), with branch points at ±1, in θ = arccos u.

    κ₀ = 1 − θ/π        κ₁ = cos θ + (sin θ − θ cos θ)/π

Deep layers crowd u against 1, where it has no digits left; θ keeps them. A layer takes θ to
arccos κ₁, and is written as the small amount by which θ shrinks.
"""

import math
from typing import TypeVar

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.types import Big, Floats

Angle = TypeVar("Angle", float, complex)

_SMALL = 0.25  # angles that the Taylor series of the shrinkage takes; its radius is 2
_TINY = 0.01  # all angles from layer 1,000 on, for which a few terms of each series do


def _shrinkage_series(terms: int) -> tuple[float, ...]:
    """Return the series of (θ − G)/θ², highest power first, from G′ sin G = κ₀ sin θ."""

    def product(a: list[float], b: list[float], n: int) -> float:
        return math.fsum(a[j] * b[n - j] for j in range(n + 1) if j < len(a) and n - j < len(b))

    size = terms + 3
    cosine = [(1, 0, -1, 0)[n % 4] / math.factorial(n) for n in range(size)]
    sinc = [cosine[n] / (n + 1) for n in range(size)]
    slope = [product([1, -1 / math.pi], sinc, n) for n in range(size)]  # κ₀ sin θ/θ = −κ₁′/θ
    kappa = [1.0, 0.0] + [-slope[n] / (n + 2) for n in range(size)]
    sine, derivative = [1.0], [1.0]  # sin G/θ and G′
    for n in range(1, terms + 1):
        sine.append(-(product(kappa, kappa, n + 2) + product(sine, sine, n)) / 2)
        derivative.append(slope[n] - product(derivative, sine, n))
    return tuple(-derivative[n] / (n + 1) for n in range(terms, 0, -1))


_SHRINKAGE = _shrinkage_series(18)
_VERSINE = tuple((-1) ** k / math.factorial(2 * k + 2) for k in range(10, -1, -1))
_GAIN = tuple((-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(10, -1, -1))
_TINY_SHRINKAGE, _TINY_VERSINE = _SHRINKAGE[-7:], _VERSINE[-4:]


@inline
def _horner(coefficients: tuple[float, ...], x: Angle) -> Angle:
    total = 0 * x
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inline
def versine(angle: Angle) -> Angle:
    """Return 1 − cos θ, for |θ| < 2."""
    if angle.real**2 + angle.imag**2 < _TINY**2:
        return angle * angle * _horner(_TINY_VERSINE, angle * angle)
    return angle * angle * _horner(_VERSINE, angle * angle)


@inline
def gain(angle: Angle) -> Angle:
    """Return κ₁(u) − u = (sin θ − θ cos θ)/π, which is also κ₁(−u), for |θ| < 2."""
    return angle * angle * angle * _horner(_GAIN, angle * angle) / math.pi


@inline
def shrinkage(angle: Angle) -> Angle:
    """Return θ − G, where G = arccos κ₁(cos θ) and |θ| < 2, to its own relative accuracy."""
    if angle.real**2 + angle.imag**2 < _TINY**2:
        return angle * angle * _horner(_TINY_SHRINKAGE, angle)
    if angle.real**2 + angle.imag**2 < _SMALL**2:
        return angle * angle * _horner(_SHRINKAGE, angle)
    # cos G − cos θ = 2 sin((θ + G)/2) sin((θ − G)/2), and the first sine is a sum of two roots.
    before, rise = versine(angle), gain(angle)
    after = before - rise
    change: Angle = np.arcsin(
        rise / (np.sqrt(before * (2 - after)) + np.sqrt(after * (2 - before)))
    )
    return 2 * change


def shrinkage_precisely(context: Big, angle: Big) -> Big:
    """Return the same in an mpmath context, for fitting polynomials to."""
    sine, cosine = context.sin(angle), context.cos(angle)
    return angle - context.acos(cosine + (sine - angle * cosine) / context.pi)


@jit
def kappa0_series(kappa0: Floats) -> None:
    """Write the coefficients of κ₀ = κ₁′ = 1/2 + arcsin(u)/π into an array of zeros."""
    kappa0[0] = 0.5
    central = 1 / math.pi  # [u^(n−1)] (1 − u²)^(−1/2)/π
    for n in range(1, len(kappa0), 2):
        kappa0[n] = central / n
        central -= central / (n + 1)
