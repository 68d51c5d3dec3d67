"""Smooth activations as mixtures of one *template* at several widths, so that moments are sums.

With Φ the normal distribution function and z standard normal, the templates of width w are

    STEP   2Φ(x/w) − 1          RAMP   E[relu(x + w·z)]          GATE   x·Φ(x/w).

Let f and g be Gaussian with the variances p and q and the covariance Σ. A width adds its square to
a variance. So for a template of squared width s at f, and one of squared width t at g, let

    P = p + s        Q = q + t        root = √(PQ − Σ²)        angle = asin(Σ/√(PQ)).

Then the moments E[φφ] and E[φ′φ′] are the closed forms in `template_moments`: the arcsine kernel
for steps (Williams, 1997), and the arc-cosine kernel for ramps (Cho and Saul, 2009). See "Smooth
activations" in docs/methods.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.chebyshev import economised
from fastntk._numerics.precise_arrays import Arithmetic, of_mpmath
from fastntk._runtime.jit import inline, jit, uncounted
from fastntk._runtime.simd import horner, like, sqrt
from fastntk._runtime.types import Big, Floats

STEP, RAMP, GATE = range(3)

_LARGEST_SQUARE = (
    0.172  # tan²(π/8): the largest T², where T is the tangent of a quarter of an angle
)
_TAYLOR_TERMS = 26  # of atan(T)/T, which reach eps there
_ECONOMISED_TERMS = 12  # that do the same after Chebyshev's economisation
_ARCTANGENT = economised(  # 4·atan(T)/T, as a polynomial in T²/_LARGEST_SQUARE
    [4 * (-_LARGEST_SQUARE) ** k / (2 * k + 1) for k in range(_TAYLOR_TERMS)], _ECONOMISED_TERMS
)
_GATE_BEND = 2.75  # a gate's curvature over a ramp's, at Σ = q and a large variance


class Mixture(NamedTuple):
    """φ(x) = constant + Σ_a weights[a]·(the template at the width w_a), for compiled code."""

    template: int
    square_widths: Floats  # of which the least comes first
    weights: Floats
    constant: float = 0.0  # with steps only

    def precise_moments(self, lib: Arithmetic, p: Any, q: Any, covariance: Any) -> tuple[Any, Any]:
        """Return what `moments` does, for vectors of more precise numbers."""
        count = len(self.square_widths)
        if p is q:  # then the pairs of widths (a, b) and (b, a) give the same
            a, b = np.triu_indices(count)
            multiplicities = np.where(a == b, 1, 2)
        else:
            a, b = np.indices((count, count)).reshape(2, -1)
            multiplicities = np.ones(len(a), int)
        weights = lib.array((self.weights[a] * self.weights[b] * multiplicities)[:, None])
        s = lib.array(self.square_widths[a, None])
        t = lib.array(self.square_widths[b, None])
        root = lib.sqrt((p * q - covariance * covariance) + p * t + s * (q + t))
        angle = lib.atan(covariance / root)
        terms = template_moments(self.template, p, q, s, t, covariance, root, angle, lib.pi / 2)
        product, slope = ((term * weights).sum(axis=0) / (2 * lib.pi) for term in terms)
        return product + self.constant**2, slope

    def moments_in(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        """Return E[φφ] and E[φ′φ′] in an mpmath context."""
        of_p = np.array([p], object)
        of_q = of_p if q == p else np.array([q], object)
        covariances = np.array([covariance], object)
        product, slope = self.precise_moments(of_mpmath(big), of_p, of_q, covariances)
        return product[0], slope[0]


def template_moments(
    template: int,
    p: Any,
    q: Any,
    s: Any,
    t: Any,
    covariance: Any,
    root: Any,
    angle: Any,
    right_angle: Any,
) -> tuple[Any, Any]:
    """Return 2π·E[φφ] and 2π·E[φ′φ′] of one template at the squared widths s and t.

    With A = π/2 + angle, they are

        STEP    4·angle                               4/root
        RAMP    root + Σ·A                            A
        GATE    Σ·A + (root·pq + stΣ²/root)/PQ        A + (Σ/root)·(s/P + t/Q + st/root²).

    This serves for every kind of number, compiled or not, so the caller gives π/2 in its own kind.
    """
    if template == STEP:
        return 4.0 * angle, 4.0 / root
    turned = angle + right_angle
    if template == RAMP:
        return root + covariance * turned, turned
    inverse = 1.0 / ((p + s) * (q + t))
    tangent = covariance / root
    product = covariance * turned + inverse * (root * p * q + s * t * covariance * tangent)
    slope = turned + tangent * (inverse * (s * (q + t) + t * (p + s)) + s * t / (root * root))
    return product, slope


_template_moments = inline(template_moments)


@inline
def _angle(opposite: Any, adjacent: Any) -> Any:
    """Return atan2(opposite, adjacent) for adjacent ≥ 0, without a branch, so as to vectorise."""
    return _angle_of_triangle(opposite, adjacent, sqrt(adjacent * adjacent + opposite * opposite))


@inline
def _angle_of_triangle(opposite: Any, adjacent: Any, hypotenuse: Any) -> Any:
    """Two halvings of the angle leave a tangent that is small enough for a short polynomial."""
    halved = hypotenuse + adjacent  # the adjacent side of half the angle
    tangent = opposite / (halved + sqrt(2.0 * hypotenuse * halved))
    return tangent * horner(_ARCTANGENT, tangent * tangent * (1 / _LARGEST_SQUARE))


@inline
def _root(p: Any, q: Any, s: float, t: float, determinant: Any) -> Any:
    """Return √(PQ − Σ²) from positive terms, given the determinant pq − Σ²."""
    return sqrt(determinant + (p * t + s * (q + t)))


@uncounted
def _sums(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any, is_excess: bool) -> Any:
    """Return the weighted sums over all pairs of widths. For excesses, π is left out of A."""
    product = slope = like(covariance, 0.0)
    for a in range(len(mix.square_widths)):
        s = mix.square_widths[a]
        row_product = row_slope = like(covariance, 0.0)
        for b in range(len(mix.square_widths)):
            t = mix.square_widths[b]
            root = _root(p, q, s, t, determinant)
            if is_excess:  # A − π is minus the complement of the angle, which keeps its digits
                angle = 0.0 - _angle(root, covariance)
                right_angle = 0.0
            else:
                angle = _angle(covariance, root)
                right_angle = math.pi / 2
            pair_product, pair_slope = _template_moments(
                mix.template, p, q, s, t, covariance, root, angle, right_angle
            )
            row_product = row_product + mix.weights[b] * pair_product
            row_slope = row_slope + mix.weights[b] * pair_slope
        product = product + mix.weights[a] * row_product
        slope = slope + mix.weights[a] * row_slope
    return product * (0.5 / math.pi), slope * (0.5 / math.pi)


@uncounted
def moments(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return E[φ(f) φ(g)] and E[φ′(f) φ′(g)], for real and complex numbers and vectors.

    The caller gives the determinant pq − Σ², as it may know that to more digits.
    """
    product, slope = _sums(mix, p, q, covariance, determinant, False)
    return product + mix.constant**2, slope


@uncounted
def excesses(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return E[φφ] − Σ/2 and E[φ′φ′] − 1/2, for ramps or gates at Σ ≥ 0.

    These *excesses* over ReLU's moments at an angle of 0 are small at a large variance, where the
    moments themselves would round them away.
    """
    product, slope = _sums(mix, p, q, covariance, determinant, True)
    return product, slope


class WithRates(NamedTuple):
    """The two moments and their derivatives. A *rate* is that by log √p, at a fixed correlation."""

    product: Any  # E[φφ]
    slope: Any  # E[φ′φ′]
    product_rate: Any
    slope_rate: Any
    bend: Any  # the derivative of E[φ′φ′] by Σ


@inline
def _template_rates(
    template: int,
    p: Any,
    q: Any,
    s: float,
    t: float,
    covariance: Any,
    determinant: Any,
    root: Any,
    turned: Any,
) -> tuple[Any, Any, Any]:
    """Return the last three of `WithRates` for `template_moments`, whose A is `turned`.

    With T = Σ/root, the angle has the rate T·s/P, and log T the rate sQ/root². The logarithm of the
    root has 1 less that. By Σ, the angle has the derivative 1/root, and the root −T.
    """
    over_root = 1.0 / root
    over_P = 1.0 / (p + s)
    tangent = covariance * over_root
    angle_rate = tangent * (s * over_P)
    root_rate = (determinant + p * t) * over_root * over_root
    if template == STEP:
        return 4.0 * angle_rate, -4.0 * over_root * root_rate, 4.0 * tangent * over_root * over_root
    if template == RAMP:
        return covariance * turned + root * (p * over_P), angle_rate, over_root

    over_Q = 1.0 / (q + t)
    of_widths = s * t * over_root * over_root
    tangent_rate = s * (q + t) * over_root * over_root
    of_root = root * p * q * (root_rate + 2.0 * s * over_P)
    of_tangent = s * t * covariance * tangent * (1.0 + tangent_rate - 2.0 * p * over_P)
    product_rate = covariance * (turned + angle_rate) + (of_root + of_tangent) * over_P * over_Q
    bracket = s * over_P + t * over_Q + of_widths
    bracket_rate = -2.0 * (p * s * over_P * over_P + of_widths * root_rate)
    slope_rate = angle_rate + tangent * (tangent_rate * bracket + bracket_rate)
    square = tangent * tangent
    bend = over_root * (1.0 + (1.0 + square) * bracket + 2.0 * square * of_widths)
    return product_rate, slope_rate, bend


@uncounted
def with_rates(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> WithRates:
    """Return what `moments` does, and the derivatives that a gradient in the inputs needs."""
    product = slope = product_rate = slope_rate = bend = like(covariance, 0.0)
    for a in range(len(mix.square_widths)):
        s = mix.square_widths[a]
        for b in range(len(mix.square_widths)):
            t = mix.square_widths[b]
            weight = mix.weights[a] * mix.weights[b] * (0.5 / math.pi)
            root = _root(p, q, s, t, determinant)
            angle = _angle(covariance, root)
            terms = _template_moments(
                mix.template, p, q, s, t, covariance, root, angle, math.pi / 2
            )
            turned = angle + math.pi / 2
            rates = _template_rates(mix.template, p, q, s, t, covariance, determinant, root, turned)
            product += weight * terms[0]
            slope += weight * terms[1]
            product_rate += weight * rates[0]
            slope_rate += weight * rates[1]
            bend += weight * rates[2]
    return WithRates(product + mix.constant**2, slope, product_rate, slope_rate, bend)


@inline
def _angle_to_diagonal(
    p: Any, s: float, t: float, covariance: Any, determinant: Any, root: Any, widening: Any
) -> Any:
    """Return the angle of f with itself less that of f with g, as one small angle.

    The two have the tangents p/R and Σ/root, where R² = (p + s)(p + t) − p². So their difference
    has the tangent (p·root − Σ·R)/(R·root + p·Σ). That numerator would cancel, so it is taken from

        p²·root² − Σ²·R² = (p + s)·((pq − Σ²)·(p + t) + widening),      widening = t·p·(p − q).
    """
    own_root = sqrt(p * (s + t) + s * t)
    opposite = (p + s) * (determinant * (p + t) + widening) / (p * root + covariance * own_root)
    return _angle(opposite, own_root * root + p * covariance)


@inline
def step_moments(p: Any, q: Any, s: float, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return what `moments` does for a single step of the squared width s, such as erf."""
    root = _root(p, q, s, s, determinant)
    hypotenuse = sqrt((p + s) * (q + s))  # which need not wait for the root
    angle = _angle_of_triangle(covariance, root, hypotenuse)
    product, slope = _template_moments(STEP, p, q, s, s, covariance, root, angle, math.pi / 2)
    return product * (0.5 / math.pi), slope * (0.5 / math.pi)


@inline
def step_distance(p: Any, q: Any, s: float, t: float, covariance: Any, determinant: Any) -> Any:
    """Return what two steps of the squared widths s and t give to `distance`."""
    root = _root(p, q, s, t, determinant)
    of_f = _angle_to_diagonal(p, s, t, covariance, determinant, root, t * p * (p - q))
    of_g = _angle_to_diagonal(q, t, s, covariance, determinant, root, s * q * (q - p))
    return (of_f + of_g) * (2 / math.pi)


@inline
def distance(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> Any:
    """Return E[(φ(f) − φ(g))²] for steps at Σ > 0, to its own relative accuracy.

    It is E[φ(f)²] − E[φ(f) φ(g)] plus the same for g, and each is a sum of differences of angles.
    """
    total = like(covariance, 0.0)
    for a in range(len(mix.square_widths)):
        s = mix.square_widths[a]
        for b in range(len(mix.square_widths)):
            t = mix.square_widths[b]
            weight = mix.weights[a] * mix.weights[b]
            total = total + weight * step_distance(p, q, s, t, covariance, determinant)
    return total


@inline
def curvature(mix: Mixture, p: Any, q: Any, determinant: Any, slope: Any) -> tuple[Any, Any]:
    """Return an estimate of the largest d E[φ′φ′]/dΣ, given E[φ′φ′], and the `root` that it took.

    The width that has the most weight stands for all.
    """
    s = mix.square_widths[np.argmax(mix.weights)]
    from_widths = s * (p + q + s)
    root = sqrt(determinant + from_widths)
    if mix.template == STEP:
        return slope * sqrt(p) * sqrt(q) / (root * root), root
    if mix.template == RAMP:
        return 1.0 / (2 * math.pi * root), root
    share = from_widths / (root * root)  # a gate bends more where its width makes up the root
    return (1.0 + _GATE_BEND * share) / (2 * math.pi * root), root


@jit
def mean_square(mix: Mixture, q: Any) -> Any:
    """Return E[φ²] at a real or complex variance."""
    square, _ = moments(mix, q, q, q, like(q, 0.0))
    return square
