"""E[φ(f) φ(g)] and E[φ′(f) φ′(g)] in compiled code, for real and complex numbers and vectors."""

import math
from typing import Any

from fastntk._numerics.polynomials import economised, horner
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import like, sqrt
from fastntk.kernels.networks.activations import smooth
from fastntk.kernels.networks.activations.smooth import Mixture

_REACH = 0.172  # tan²(π/8), the largest square of the tangent of a quarter of an angle
_ARCTANGENT = economised([4 * (-_REACH) ** k / (2 * k + 1) for k in range(26)], 12)

_shape_moments = inline(smooth.shape_moments)


@inline
def moments(mix: Mixture, p: Any, q: Any, covariance: Any, determinant: Any) -> tuple[Any, Any]:
    """The determinant pq − Σ² is given, as its caller may know it to more digits."""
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
    return product * (0.5 / math.pi) + mix.offset, slope * (0.5 / math.pi)
