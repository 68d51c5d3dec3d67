"""The leading singular terms of a network's kernel at u = ±1, for kinks anywhere.

By Price's theorem (1958), a jump J of φ⁽ᵏ⁾ at the kink a puts a term of the power k + 1/2 into the
dual at c = 1 − g:

    (−1)^(k+1) · q^k J² e^(−a²/2q) · g^(k+1/2)/(√(8π) Γ(k + 3/2)).

At c = −1 + g the even part of φ gives the same, and the odd part gives it with the other sign. Near
an end, Σ and N are their values there plus sums of terms A·t^α, for t = 1 − |u|. Those go through
each layer to first order. A layer adds terms of its own only if the correlation that enters it is
±1 at that end, which always holds at u = 1.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big
from fastntk.kernels.networks.layers import deficits
from fastntk.kernels.networks.layers.deficits import Deficits
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.sphere.general.dual import Dual
from fastntk.kernels.networks.sphere.general.sphere import Sphere

Terms = dict[Fraction, Big]  # the sum of A·t^α, as A by α

_KEPT = 4  # terms of a sum, as the first may be whole powers, or cancel between the two ends


class Term(NamedTuple):
    """size·t^power."""

    power: Fraction
    size: Big


class End(NamedTuple):
    """The kernel near one end."""

    terms: Terms  # of K less its value at the end
    gaps: list[Term]  # the leading term of 1 − |c|, for each layer that has c = ±1 there


class _Moments(NamedTuple):
    """A layer's E[φφ] and E[φ′φ′] near an end. With δ for the terms of Σ, they are

    E[φφ]   = its value + slope·δ + product_terms
    E[φ′φ′] = slope + curvature·δ + slope_terms.
    """

    deficits: Deficits  # E[φ²] ∓ E[φφ] at the end
    slope: float
    curvature: float
    product_terms: Terms
    slope_terms: Terms


def _combination(*weighted: tuple[Any, Terms]) -> Terms:
    """Return the first terms of Σ weight·terms."""
    total: Terms = {}
    for weight, terms in weighted:
        for power, size in terms.items():
            total[power] = total.get(power, 0) + weight * size
    powers = sorted(power for power, size in total.items() if size)
    return {power: total[power] for power in powers[:_KEPT]}


def _kink_terms(dual: Dual, side: int, gap: Term) -> tuple[Terms, Terms]:
    """Return the leading singular terms of E[φφ] and of E[φ′φ′], at c = side·(1 − gap)."""
    big = multiprecision.precise()
    q = dual.exact_variance
    g = gap.size
    kinks, jumps_of_parts = dual.shape.jumps_by_parity
    products = []
    slopes = []
    for sign, jumps in zip((1, side), jumps_of_parts, strict=True):
        if not jumps.any():
            continue
        k = int(jumps.any(axis=0).argmax())  # the first derivative of this part that jumps
        strength = big.fsum(
            big.mpf(jump) ** 2 * big.exp(-(big.mpf(a) ** 2) / (2 * q))
            for a, jump in zip(kinks.tolist(), jumps[:, k].tolist(), strict=True)
        )
        size = strength * (-sign * (-q * g) ** k * big.sqrt(g / (8 * big.pi)) / big.gamma(k + 1.5))
        power = k + Fraction(1, 2)
        products.append((size, {gap.power * power: 1}))
        # E[φ′φ′] is the derivative of E[φφ] by Σ = side·q·(1 − g).
        slopes.append((-side * size * (k + 0.5) / (q * g), {gap.power * (power - 1): 1}))
    return _combination(*products), _combination(*slopes)


def _moments_inside(dual: Dual, entering: Deficits, side: int) -> _Moments:
    """Return the moments about a correlation between −1 and 1, where they are smooth."""
    local = dual.local(np.array([entering.below]), np.array([entering.above]), 2)
    slope, by_share = local.slope[:, 0].tolist()  # the share of the way to the nearer end
    activated = Deficits(local.below.item(), local.above.item())
    return _Moments(activated, slope, side * by_share / min(entering), {}, {})


def _moments_at_end(dual: Dual, side: int, gap: Term) -> _Moments:
    """Return the moments about the correlation side = ±1."""
    even, odd = dual.mean_squares[:, :3].tolist()  # of each part's value and first two derivatives
    if side > 0:
        activated = Deficits(0, 2 * (even[0] + odd[0]))
    else:
        activated = Deficits(2 * odd[0], 2 * even[0])
    slope = side * even[1] + odd[1]
    curvature = even[2] + side * odd[2]
    return _Moments(activated, slope, curvature, *_kink_terms(dual, side, gap))


def end(sphere: Sphere, sign: int) -> End:
    """Return the kernel's leading terms near u = sign."""
    network = sphere.network
    big = multiprecision.precise()
    square_beta = big.mpf(network.beta) ** 2
    entering = deficits.at_input(network, 1 - sign, 1 + sign)
    tangent_at_end = network.input_tangent(sign, square_beta)
    covariance = {Fraction(1): -sign * big.mpf(network.input_var)}
    tangent = _combination((network.input.gain, covariance))
    gaps = []
    for layer, dual in sphere.layers:
        side = 1 if entering.below <= entering.above else -1
        if min(entering):
            moments = _moments_inside(dual, entering, side)
        else:
            power = min(covariance)
            gaps.append(Term(power, abs(covariance[power]) / dual.exact_variance))
            moments = _moments_at_end(dual, side, gaps[-1])

        w = layer.weight_var
        branch = _combination((w * moments.slope, covariance), (w, moments.product_terms))
        factor = _combination((w * moments.curvature, covariance), (w, moments.slope_terms))
        factor_at_end = layer.skip + w * moments.slope
        tangent = _combination(
            (layer.gain, branch), (factor_at_end, tangent), (tangent_at_end, factor)
        )
        covariance = _combination((layer.skip, covariance), (1, branch))

        at_end = moments.deficits.covariance, moments.slope
        _, tangent_at_end = advance(layer, at_end, 0, tangent_at_end, square_beta)
        entering = deficits.advance(layer, entering, moments.deficits)
    return End(tangent if network.is_ntk else covariance, gaps)
