"""Eigenvalues as the means that define them, with as many digits as those means cancel.

By the Funk–Hecke formula λ_ℓ = E[K(u)·P_ℓ(u)], where u is the cosine between a fixed and a random
point, and P_ℓ is the domain's orthogonal polynomial with P_ℓ(1) = 1. That is Gegenbauer's on the
sphere, and Krawtchouk's on the cube (DLMF 18.3 and 18.19).
"""

import math
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.model import Model
from fastntk.reference.tools import context, digits_below, trapezoid

_GUARD = 22  # spare digits, of which a guess that is too low may use up half
_SPAN = 30  # in x; the narrowest kernels have their weight out at v = 1e9


def _means_on_sphere(big: Any, model: Model, dim: int, degree: int, digits: int) -> list[Big]:
    """Return E|K|, and then E[K·P_ℓ] for ℓ = 0 … degree.

    With u = tanh v, the measure is sech^(dim−1)(v) dv/B(1/2, (dim − 1)/2). The trapezoid rule is in
    x, where v = scale·sinh x.
    """
    scale = min(2, 2 * big.sqrt(big.mpf(big.dps) / dim))  # the measure narrows as dim grows
    area = big.beta(0.5, big.mpf(dim - 1) / 2)
    # Gegenbauer's recurrence is P_{k+1} = A_k·u·P_k − C_k·P_{k−1}.
    recurrence = [
        (big.mpf(2 * k + dim - 2) / (k + dim - 2), big.mpf(k) / (k + dim - 2))
        for k in range(1, degree)
    ]

    def integrand(x: Big) -> list[Big]:
        v = scale * big.sinh(x)
        gap = 2 / (1 + big.exp(2 * v))
        u = 1 - gap
        weighted = model.value(big, gap) * big.cosh(v) ** (1 - dim) * scale * big.cosh(x) / area
        terms = [weighted, weighted * u]
        for a_k, c_k in recurrence:
            terms.append(a_k * u * terms[-1] - c_k * terms[-2])
        return [abs(weighted), *terms[: degree + 1]]

    return trapezoid(big, integrand, -_SPAN, _SPAN, digits + 1)


def _krawtchouk(dim: int, degree: int, flips: int) -> list[int]:
    """Return the whole numbers C(dim, k)·P_k for k = 0 … degree, at u = 1 − 2·flips/dim."""
    values = [0, 1]  # for k = −1 and k = 0
    for k in range(degree):
        values.append(((dim - 2 * flips) * values[-1] - (dim - k + 1) * values[-2]) // (k + 1))
    return values[1:]


def _means_on_cube(big: Any, model: Model, dim: int, degree: int) -> list[Big]:
    """Return E|K|, and then E[K·P_k] for k = 0 … degree.

    The corners are grouped by how many of their signs are flipped from those of a fixed corner.
    """
    size = big.zero
    means = [big.zero] * (degree + 1)
    for flips in range(dim + 1):
        value = model.value(big, big.mpf(2 * flips) / dim)
        weighted = big.ldexp(value * math.comb(dim, flips), -dim)
        size += abs(weighted)
        for k, polynomial in enumerate(_krawtchouk(dim, degree, flips)):
            means[k] += weighted * polynomial / math.comb(dim, k)
    return [size, *means]


def eigenvalues(model: Model, dim: int, degree: int, digits: int, domain: str) -> list[Big]:
    """Return λ_0 … λ_degree on the "sphere" or on the "cube"."""
    nonzero = {k for k in range(degree + 1) if not model.vanishes(k)}
    # A first guess of the digits lost: λ_ℓ is about 1/multiplicity.
    lost = math.log10(math.comb(degree + dim - 1, degree)) + 2 * math.log10(degree + 1)
    while True:
        big = context(digits + lost + _GUARD)
        if domain == "cube":
            size, *means = _means_on_cube(big, model, dim, degree)
        else:
            size, *means = _means_on_sphere(big, model, dim, degree, digits)
        lost = digits_below(big, size, [means[k] for k in nonzero])
        if digits + lost + _GUARD / 2 < big.dps:
            return [mean if k in nonzero else big.mpf(0) for k, mean in enumerate(means)]
        if lost + _GUARD / 2 > big.dps:  # nothing was left, so the true loss is still unknown
            lost *= 2
