"""The layers of the paper's ReLU network, on balls, on series and on discs.

    Σ₀ = u            Σ_k = κ₁(Σ_{k−1})                       κ₀(c) = 1 − arccos(c)/π
    N₀ = u + β²       N_k = Σ_k + N_{k−1}·κ₀(Σ_{k−1}) + β²    κ₁(c) = c·κ₀(c) + √(1 − c²)/π

The arc-cosine kernels are those of Cho and Saul (2009), and the recursion is that of Chen and Xu
(arXiv 2009.10683). Both κ are analytic off the *cuts* (−∞, −1] and [1, ∞), where κ₁′ = κ₀ and
κ₀′ = 1/(π√(1 − c²)).
"""

from fractions import Fraction
from typing import Any, NamedTuple

from fastntk.proof import balls
from fastntk.proof.balls import Ball, Series, arb, ball


class Network(NamedTuple):
    depth: int
    beta_squared: Fraction
    is_tangent: bool  # whether the kernel is N_depth, and not Σ_depth


class Layer(NamedTuple):
    """Σ_k and N_k, as numbers or as series."""

    covariance: Any
    tangent: Any


def _first(network: Network, u: Any) -> Layer:
    return Layer(u, u + ball(network.beta_squared))


def _next(network: Network, layer: Layer, kappa0: Any, kappa1: Any) -> Layer:
    """Return the layer after this one, given κ₀ and κ₁ of its covariance."""
    if not network.is_tangent:
        return Layer(kappa1, tangent=None)
    return Layer(kappa1, kappa1 + layer.tangent * kappa0 + ball(network.beta_squared))


def _kernel(network: Network, layer: Layer) -> Any:
    return layer.tangent if network.is_tangent else layer.covariance


def _kappas(c: Ball) -> tuple[Ball, Ball]:
    """Return κ₀(c) and κ₁(c), on their principal branches."""
    pi = arb.pi()
    kappa0 = 1 - c.acos() / pi
    return kappa0, c * kappa0 + (1 - c * c).sqrt() / pi


def value(network: Network, u: Ball) -> Ball:
    """Return K(u) on the principal branches."""
    layer = _first(network, u)
    for _ in range(network.depth):
        layer = _next(network, layer, *_kappas(layer.covariance))
    return _kernel(network, layer)


# Series.


def _kappas_of_series(c: Series) -> tuple[Series, Series]:
    """Return κ₀(c) and κ₁(c) for a series that starts inside (−1, 1).

    They are taken as integrals, κ₀ = κ₀(c₀) + ∫c′/(π√(1 − c²)) and κ₁ = κ₁(c₀) + ∫κ₀c′, in which
    the radii grow far more slowly than in the closed forms.
    """
    start = c[0]
    if not abs(start) < 1:
        raise balls.TooFewBitsError
    kappa0_start, kappa1_start = _kappas(start)
    slope = c.derivative()
    kappa0 = (slope * (1 - c * c).rsqrt()).integral() / arb.pi() + kappa0_start
    return kappa0, (kappa0 * slope).integral() + kappa1_start


def _through_layers(network: Network, layer: Layer, count: int) -> Series:
    """Return the kernel after so many more layers, for a series that starts inside (−1, 1)."""
    for _ in range(count):
        layer = _next(network, layer, *_kappas_of_series(layer.covariance))
    return _kernel(network, layer)


def table(network: Network, order: int) -> list[Ball]:
    """Return a_0 … a_order."""
    with balls.series_length(order + 2):
        layer = _first(network, balls.series([0, 1]))
        return balls.terms_of(_through_layers(network, layer, network.depth), order + 1)


def _angle(w: Series, count: int) -> Series:
    """Return the θ(s) with θ(0) = 0 and cos θ = 1 − gap, where gap′ = s·w and gap(0) = 0.

    Write gap = s²d, so that d_k = w_k/(k + 2). Then s cancels from θ′ = gap′/sin θ, which leaves

        θ′ = w/√(d·(2 − s²d)).
    """
    d = balls.series([term / (k + 2) for k, term in enumerate(balls.terms_of(w, count))])
    return (w * (d * (2 - balls.series([0, 0, 1]) * d)).rsqrt()).integral()


def local_terms(network: Network, sign: int, count: int) -> list[Ball]:
    """Return the first Maclaurin coefficients of k(s) = K(sign·exp(−s²)), for a depth ≥ 1."""
    with balls.series_length(count):
        s = balls.series([0, 1])
        size = (-s * s).exp()
        layer = _first(network, sign * size)
        w = 2 * size  # the derivative of the gap 1 − |u|, over s
        if sign < 0:  # the first layer takes −1 to 0, so the others meet no branch point
            kappa0 = _angle(w, count) / arb.pi()
            layer = _next(network, layer, kappa0, kappa1=(kappa0 * s * w).integral())
            return balls.terms_of(_through_layers(network, layer, network.depth - 1), count)
        for _ in range(network.depth):
            kappa0 = 1 - _angle(w, count) / arb.pi()
            w = kappa0 * w
            layer = _next(network, layer, kappa0, kappa1=1 - (s * w).integral())
        return balls.terms_of(_kernel(network, layer), count)


# Bounds.


def local_bound(network: Network, radius: Fraction) -> Ball | None:
    """Bound both k± in |s|² ≤ radius, or return None if they cannot be shown analytic there.

    This is Lemma 2. It follows a bound r on |sin(θ/2)| through the layers, where Σ_k = cos θ:

        θ = 2 asin r,    g = (sin θ − θ cos θ)/(2πr²),    r ← r√(1 + g),
        |κ₀| ≤ 1 + θ/π,    |κ₁| ≤ 1 + 2r² for the new r.
    """
    pi = arb.pi()
    r = (ball(radius).expm1() / 2).sqrt().upper()
    sizes = _first(network, ball(radius).exp())
    for _ in range(network.depth):
        if not r < 1:
            return None
        angle = 2 * r.asin()
        g = (angle.sin() - angle * angle.cos()) / (2 * pi * r * r)
        r = (r * (1 + g).sqrt()).upper()
        sizes = _next(network, sizes, kappa0=1 + angle / pi, kappa1=1 + 2 * r * r)
    return _kernel(network, sizes).upper()


def disc_bound(network: Network, centre: Ball, radius: Ball) -> Ball | None:
    """Bound |K| on a disc, or return None if some layer's image of it may touch a cut.

    This is Lemma 3. If the disc |z − c| ≤ r keeps the distances p and q from 1 and −1, then on it

        |κ₀| ≤ S = |κ₀(c)| + r/(π√(pq)),    and so    |κ₁ − κ₁(c)| ≤ r·S.
    """
    sizes = _first(network, abs(centre) + radius)
    for _ in range(network.depth):
        r = (radius + centre.real.rad() + centre.imag.rad()).upper()  # as the centre is a ball too
        c = centre.mid()
        p = abs(1 - c) - r
        q = abs(1 + c) - r
        passes_the_cuts = abs(c.imag) > r or abs(c.real) < 1
        if not (p > 0 and q > 0 and passes_the_cuts):
            return None
        kappa0, centre = _kappas(c)
        largest_kappa0 = abs(kappa0) + r / (arb.pi() * (p * q).sqrt())
        radius = r * largest_kappa0
        sizes = _next(network, sizes, largest_kappa0, kappa1=abs(centre) + radius)
    bound = _kernel(network, sizes)
    return bound.upper() if bound.is_finite() else None
