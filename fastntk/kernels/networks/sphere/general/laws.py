"""The laws of a network's coefficients, from the leading singular terms at u = ±1.

A jump J of φ⁽ᵏ⁾ at the kink a puts a term of order k + 1/2 into the dual at c = 1 − g:

    (−1)^(k+1) · q^k J² e^(−a²/2q) · g^(k+1/2)/(√(8π) Γ(k + 3/2)).

At c = −1 + g the odd part of φ gives that with the other sign. Sums of such terms in t = 1 − |u| go
through the layers, and A·t^α stands for the coefficients A·n^(−1−α)/Γ(−α). Kinks in two places add
terms that swing, which the law leaves out.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.coefficients.interface import FAR
from fastntk.coefficients.laws import Factorial, Finite, Law, Power, slower
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.layers.network import Network, advance
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sine import SineDual
from fastntk.kernels.networks.sphere.general.sphere import Sphere

Terms = dict[Fraction, Big]  # A by α
Degrees = tuple[float, float]  # of an even and an odd part; −inf for zero

_KEPT = 4  # terms
_CANCELLED = 1e-13
_SETTLED = 80  # α·log n, past which a term of order 2α is gone
_ZERO = -math.inf, -math.inf


def _constant(value: float) -> Degrees:
    return (0.0, -math.inf) if value else _ZERO


def _plus(*parts: Degrees) -> Degrees:
    return max(part[0] for part in parts), max(part[1] for part in parts)


def _times(a: Degrees, b: Degrees) -> Degrees:
    def total(x: float, y: float) -> float:
        return x + y if min(x, y) > -math.inf else -math.inf

    return _plus((total(a[0], b[0]), total(a[0], b[1])), (total(a[1], b[1]), total(a[1], b[0])))


def _composed(outer: Degrees, inner: Degrees) -> Degrees:
    def power(parity: int) -> Degrees:
        if outer[parity] < 0:
            return _ZERO
        if outer[parity] < math.inf:
            return functools.reduce(_times, [inner] * int(outer[parity]), _constant(1))
        even, odd = functools.reduce(_times, [inner] * (2 + parity))
        return math.inf if even >= 0 else even, math.inf if odd >= 0 else odd

    return _plus(power(0), power(1))


def degrees(network: Network, of_shape: Callable[[Shape], Degrees]) -> Degrees:
    """Return bounds on those of the kernel's even and odd part, given those of its activations."""
    covariance = _plus(_constant(network.input_bias_var), (-math.inf, 1.0))
    tangent = _plus(covariance, _constant(network.beta))
    layers: Any = network.layers
    for layer in layers:
        even, odd = of_shape(layer.activation.shape)
        branch = _plus(_composed((even, odd), covariance), _constant(layer.bias_var))
        factor = _plus(_composed((odd - 1, even - 1), covariance), _constant(layer.skip))
        tangent = _plus(branch, _constant(network.beta), _times(factor, tangent))
        covariance = _plus(branch, _times(_constant(layer.skip), covariance))
    return tangent if network.tangent else covariance


def _sum(*scaled: tuple[Any, Terms]) -> Terms:
    total: Terms = {}
    for factor, terms in scaled:
        for order, size in terms.items():
            total[order] = total.get(order, 0) + factor * size
    return {order: total[order] for order in sorted(x for x in total if total[x])[:_KEPT]}


def _singular(dual: Dual, side: int, order: Fraction, gap: Big) -> tuple[Terms, Terms]:
    """Return the terms of E[φφ] and E[φ′φ′] at c = side·(1 − gap·t^order)."""
    big, q = multiprecision.precise(), dual.exact_variance
    places, parts = dual.shape.jumps_by_parity
    products, slopes = [], []
    for sign, jumps in zip((1, side), parts, strict=True):
        for k in np.flatnonzero(jumps.any(axis=0))[:1].tolist():
            size = big.fsum(
                big.mpf(jump) ** 2 * big.exp(-(big.mpf(a) ** 2) / (2 * q))
                for a, jump in zip(places.tolist(), jumps[:, k].tolist(), strict=True)
            )
            size *= -sign * (-q * gap) ** k * big.sqrt(gap / (8 * big.pi)) / big.gamma(k + 1.5)
            power = k + Fraction(1, 2)
            products.append((size, {order * power: 1}))
            slopes.append((-side * size * (k + 0.5) / (q * gap), {order * (power - 1): 1}))
    return _sum(*products), _sum(*slopes)


class End(NamedTuple):
    """The kernel at one end, and the leading term of each layer's gap while that vanishes there."""

    terms: Terms
    gaps: list[tuple[Fraction, Big]]


def end(sphere: Sphere, sign: int) -> End:
    network, big = sphere.network, multiprecision.precise()
    below = network.input_var * (1 - sign)
    above = network.input_var * (1 + sign) + 2 * network.input_bias_var
    source = big.mpf(network.beta) ** 2
    value, gaps = network.first_tangent(sign, source), []  # of N
    covariance = {Fraction(1): -sign * big.mpf(network.input_var)}
    tangent = _sum((network.input.gain, covariance))
    own: tuple[Terms, Terms]
    for layer, dual in sphere.layers:
        side, nearer = (1 if below <= above else -1), min(below, above)
        if nearer:
            found = dual.local(np.array([below]), np.array([above]), 2)
            under, over, slope = found.below.item(), found.above.item(), found.slope[0].item()
            bend, own = side * found.slope[1].item() / nearer, ({}, {})
        else:
            even, odd = dual.mean_squares[:, :3].tolist()
            under, over = (0, 2 * (even[0] + odd[0])) if side > 0 else (2 * odd[0], 2 * even[0])
            slope, bend = side * even[1] + odd[1], even[2] + side * odd[2]
            order = min(covariance)
            gaps.append((order, abs(covariance[order]) / dual.exact_variance))
            own = _singular(dual, side, *gaps[-1])
        w, skip = layer.weight_var, layer.skip
        branch = _sum((w * slope, covariance), (w, own[0]))
        factor = _sum((w * bend, covariance), (w, own[1]))
        tangent = _sum((layer.gain, branch), (skip + w * slope, tangent), (value, factor))
        covariance = _sum((skip, covariance), (1, branch))
        value = advance(layer, ((over - under) / 2, slope), 0, value, source)[1]
        below, above = skip * below + w * under, skip * above + w * over + 2 * layer.bias_var
    return End(tangent if network.tangent else covariance, gaps)


def power_law(order: Fraction, size: Big) -> Power:
    big = multiprecision.precise()
    constant = size / big.gamma(-big.mpf(order.numerator) / order.denominator)
    settled = max(math.log(FAR), _SETTLED / float(order))
    return Power(multiprecision.scaled(constant), -1 - order, settled)


def _without_kinks(sphere: Sphere, parity: int) -> Law:
    network, (layer, dual) = sphere.network, sphere.layers[0]
    if not (network.depth == 1 and isinstance(dual, SineDual)):
        return functools.reduce(slower, [dual.activation.law() for _, dual in sphere.layers])
    # K = w·e^−q·sinh Σ₀, and in N the leading term is N₀·w·e^−q·cosh Σ₀.
    big, first = multiprecision.precise(), network.input
    front = layer.weight_var * big.exp(-dual.exact_variance)
    if size := (big.cosh if parity else big.sinh)(first.bias_var):
        size *= first.gain if network.tangent else 1
        return Factorial(multiprecision.scaled(front * size), first.weight_var, network.tangent)
    size = big.mpf(network.beta) ** 2 * first.beta_gain
    return Factorial(multiprecision.scaled(front * size), first.weight_var)


def laws(sphere: Sphere, last: int) -> tuple[Law, Law]:
    """Return them for a table that ends at the order `last`."""
    has_kinks = any(len(dual.shape.kinks) for _, dual in sphere.layers)
    right, left = (end(sphere, sign).terms if has_kinks else {} for sign in (1, -1))

    def law(parity: int, degree: float) -> Law:
        if degree <= last:
            return Finite(int(max(degree, 1)))
        for order in sorted({*right, *left}):
            first, second = right.get(order, 0), (-1) ** parity * left.get(order, 0)
            if order.denominator > 1 and abs(first + second) > _CANCELLED * abs(first):
                return power_law(order, first + second)
        return _without_kinks(sphere, parity)

    even, odd = degrees(sphere.network, lambda shape: shape.degrees)
    return law(0, even), law(1, odd)
