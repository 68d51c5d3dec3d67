"""Mixtures of a shape whose moments have closed forms. With Φ the normal distribution function,

STEP   2Φ(x/s) − 1          RAMP   E relu(x + s·z)          GATE   x·Φ(x/s).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics.chebyshev import economised, horner
from fastntk._numerics.precise_arrays import Arithmetic, of_mpmath
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import like, sqrt
from fastntk._runtime.types import Big, Floats

STEP, RAMP, GATE = range(3)
_REACH = 0.172  # tan²(π/8), the largest square of the tangent of a quarter of an angle
_ARCTANGENT = economised([4 * (-_REACH) ** k / (2 * k + 1) for k in range(26)], 12)


class Mixture(NamedTuple):
    """φ(x) = constant + Σ_a weights[a]·shape(x) at the widths s_a. Compiled code takes this."""

    shape: int
    squares: Floats  # s², of which the least comes first
    weights: Floats
    constant: float = 0.0  # with steps only

    def precise_moments(self, lib: Arithmetic, p: Any, q: Any, covariance: Any) -> tuple[Any, Any]:
        """Return what `moments` does, for vectors of more precise numbers."""
        count = len(self.squares)
        a, b = np.triu_indices(count) if p is q else np.indices((count, count)).reshape(2, -1)
        weights = self.weights[a] * self.weights[b] * (1 + (p is q) * (a != b))  # which pair off
        s, t, weights = (lib.array(x[:, None]) for x in (self.squares[a], self.squares[b], weights))
        root = lib.sqrt((p * q - covariance * covariance) + p * t + s * (q + t))
        angle = lib.atan(covariance / root)
        terms = shape_moments(self.shape, p, q, s, t, covariance, root, angle, lib.pi / 2)
        product, slope = ((x * weights).sum(axis=0) / (2 * lib.pi) for x in terms)
        return product + self.constant**2, slope

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        """Return E[φ²] and E[φ′²] in an mpmath context."""
        variances = np.array([q], object)
        product, slope = self.precise_moments(of_mpmath(big), variances, variances, variances)
        return product[0], slope[0]


def shape_moments(
    shape: int, p: Any, q: Any, s: Any, t: Any, covariance: Any, root: Any, angle: Any, right: Any
) -> tuple[Any, Any]:
    """Return 2π·E[φφ] and 2π·E[φ′φ′] for one shape at the squared widths s and t.

    With P = p + s and Q = q + t, `root` is √(PQ − Σ²), `angle` is asin(Σ/√(PQ)), and `right` is
    π/2. This serves for every kind of number, compiled or not.
    """
    if shape == STEP:
        return 4.0 * angle, 4.0 / root
    turned = angle + right
    if shape == RAMP:
        return root + covariance * turned, turned
    inverse, ratio = 1.0 / ((p + s) * (q + t)), covariance / root
    product = covariance * turned + inverse * (root * p * q + s * t * covariance * ratio)
    return product, turned + ratio * (inverse * (s * (q + t) + t * (p + s)) + s * t / (root * root))


_shape_moments = inline(shape_moments)


@inline
def _angle(opposite: Any, adjacent: Any) -> Any:
    """Return atan2 for an adjacent side that is not negative, from a quarter of the angle."""
    size = sqrt(adjacent * adjacent + opposite * opposite)
    tangent = opposite / (size + adjacent + sqrt(2.0 * size * (size + adjacent)))
    return tangent * horner(_ARCTANGENT, tangent * tangent * (1 / _REACH))


@inline
def _sums(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any, whole: bool) -> Any:
    product = slope = like(covariance, 0.0)
    for a in range(len(mix.squares)):
        s, products, slopes = mix.squares[a], like(covariance, 0.0), like(covariance, 0.0)
        for b in range(len(mix.squares)):
            t = mix.squares[b]
            root = sqrt(determinant + (p * t + s * (q + t)))
            angle = _angle(covariance, root) if whole else 0.0 - _angle(root, covariance)
            right = math.pi / 2 * whole
            one, other = _shape_moments(mix.shape, p, q, s, t, covariance, root, angle, right)
            products, slopes = products + mix.weights[b] * one, slopes + mix.weights[b] * other
        product, slope = product + mix.weights[a] * products, slope + mix.weights[a] * slopes
    return product * (0.5 / math.pi), slope * (0.5 / math.pi)


@inline
def moments(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return E[φ(f) φ(g)] and E[φ′(f) φ′(g)], for real and complex numbers and vectors.

    The determinant pq − Σ² is given, as the caller may know it to more digits.
    """
    product, slope = _sums(mix, p, q, covariance, determinant, True)
    return product + mix.constant**2, slope


@inline
def excesses(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return the moments of ramps or gates at Σ ≥ 0, less ReLU's at an angle of 0.

    At a large variance these are small, and the moments themselves would round them away.
    """
    product, slope = _sums(mix, p, q, covariance, determinant, False)
    return product, slope


@inline
def distance(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> Any:
    """Return E(φ(f) − φ(g))² of steps at Σ > 0, from differences of arcsines as single angles."""
    total, apart = like(covariance, 0.0), p - q
    for a in range(len(mix.squares)):
        for b in range(len(mix.squares)):
            s, t = mix.squares[a], mix.squares[b]
            root = sqrt(determinant + (p * t + s * (q + t)))
            at_p, at_q = sqrt(p * (s + t) + s * t), sqrt(q * (s + t) + s * t)
            from_p = (
                (p + s) * (determinant * (p + t) + t * p * apart) / (p * root + covariance * at_p)
            )
            from_q = (
                (q + t) * (determinant * (q + s) - s * q * apart) / (q * root + covariance * at_q)
            )
            both = _angle(from_p, at_p * root + p * covariance) + _angle(
                from_q, at_q * root + q * covariance
            )
            total = total + mix.weights[a] * mix.weights[b] * both
    return total * (2 / math.pi)


@inline
def curvature(mix: Mixture, p: Any, q: Any, determinant: Any, slope: Any) -> tuple[Any, Any]:
    """Return about the largest d E[φ′φ′]/dΣ, and the root of the shape that has most weight."""
    s = mix.squares[np.argmax(mix.weights)]
    root = sqrt(determinant + s * (p + q + s))
    if mix.shape == STEP:
        return slope * sqrt(p) * sqrt(q) / (root * root), root
    widths = s * (p + q + s) / (root * root)  # a gate bends more where its width makes the root
    return (1.0 + 2.75 * (mix.shape == GATE) * widths) / (2 * math.pi * root), root


@jit
def mean_square(mix: Mixture, q: Any) -> Any:
    """Return E[φ²] at a real or complex variance."""
    return moments(mix, q, q, q, like(q, 0.0))[0]
