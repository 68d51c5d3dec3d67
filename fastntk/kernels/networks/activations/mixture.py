"""Mixtures of a shape whose moments have closed forms. With Φ the normal distribution function,

STEP   2Φ(x/s) − 1          RAMP   E relu(x + s·z)          GATE   x·Φ(x/s).
"""

import math
from typing import Any, NamedTuple

from fastntk._numerics.chebyshev import economised, horner
from fastntk._runtime.jit import inline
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

    def exact_moments(self, lib: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        """Return what `moments` does, in an mpmath context."""
        product, slope, right = 2 * lib.pi * self.constant**2, 0, lib.pi / 2
        terms = list(zip(self.squares.tolist(), self.weights.tolist(), strict=True))
        for a, (s, first) in enumerate(terms):
            # With equal variances the terms pair off.
            others = [terms[a], *((t, 2 * weight) for t, weight in terms[:a])] if p == q else terms
            for t, second in others:
                root = lib.sqrt((p * q - covariance * covariance) + p * t + s * (q + lib.mpf(t)))
                angle = lib.atan(covariance / root)
                pair = shape_moments(
                    self.shape, p, q, lib.mpf(s), t, covariance, root, angle, right
                )
                product += pair[0] * first * second
                slope += pair[1] * first * second
        return product / (2 * lib.pi), slope / (2 * lib.pi)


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
def moments(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """Return E[φ(f) φ(g)] and E[φ′(f) φ′(g)], for real and complex numbers and vectors.

    The determinant pq − Σ² is given, as the caller may know it to more digits.
    """
    product = slope = like(covariance, 0.0)
    for a in range(len(mix.squares)):
        s, products, slopes = mix.squares[a], like(covariance, 0.0), like(covariance, 0.0)
        for b in range(len(mix.squares)):
            t = mix.squares[b]
            root = sqrt(determinant + (p * t + s * (q + t)))
            size = sqrt(root * root + covariance * covariance)  # so that roundings do not add up
            tangent = covariance / (size + root + sqrt(2.0 * size * (size + root)))
            angle = tangent * horner(_ARCTANGENT, tangent * tangent * (1 / _REACH))
            one, other = _shape_moments(mix.shape, p, q, s, t, covariance, root, angle, math.pi / 2)
            products, slopes = products + mix.weights[b] * one, slopes + mix.weights[b] * other
        product, slope = product + mix.weights[a] * products, slope + mix.weights[a] * slopes
    return product * (0.5 / math.pi) + mix.constant**2, slope * (0.5 / math.pi)
