"""Eigenvalues as the means that define them, with as many digits as those cancel."""

import math
from collections.abc import Callable
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.tools import context, trapezoid

_GUARD = 22
_SPAN = 30  # in x; the narrowest kernels have their weight out at v = 1e9


def _integrals(
    big: Any, value: Callable[[Any, Big], Big], dim: int, degree: int, digits: int
) -> list[Big]:
    """Return E|K| and E[K·P_ℓ]. With u = tanh v, the measure is sech^(d−1) v dv, and v ∝ sinh x."""
    scale = min(2, 2 * big.sqrt(big.mpf(big.dps) / dim))
    area = big.beta(0.5, big.mpf(dim - 1) / 2)
    steps = [
        (big.mpf(2 * k + dim - 2) / (k + dim - 2), big.mpf(k) / (k + dim - 2))
        for k in range(1, degree)
    ]

    def integrand(x: Big) -> list[Big]:
        v = scale * big.sinh(x)
        gap = 2 / (1 + big.exp(2 * v))
        u, term = 1 - gap, value(big, gap) * big.cosh(v) ** (1 - dim) * scale * big.cosh(x) / area
        terms = [abs(term), term, term * u]
        for rise, fall in steps:  # Gegenbauer's recurrence, with P_ℓ(1) = 1
            terms.append(rise * u * terms[-1] - fall * terms[-2])
        return terms[: degree + 2]

    return trapezoid(big, integrand, -_SPAN, _SPAN, digits + 1)


def _on_cube(big: Any, value: Callable[[Any, Big], Big], dim: int, degree: int) -> list[Big]:
    """Return E|K| and E[K·P_k] over the corners, where j signs differ from the first corner's."""
    sums = [big.zero] * (degree + 2)
    for j in range(dim + 1):
        signs = [0, 1]  # Krawtchouk's recurrence, for C(d, k)·P_k
        for k in range(degree):
            signs.append(((dim - 2 * j) * signs[-1] - (dim - k + 1) * signs[-2]) // (k + 1))
        term = big.ldexp(value(big, big.mpf(2 * j) / dim) * math.comb(dim, j), -dim)
        sums[0] += abs(term)
        for k, sign in enumerate(signs[1:]):
            sums[k + 1] += term * sign / math.comb(dim, k)
    return sums


def eigenvalues(
    value: Callable[[Any, Big], Big],
    zeros: list[bool],
    dim: int,
    digits: int,
    on_cube: bool = False,
) -> list[Big]:
    """Return λ_ℓ for each entry of `zeros`, which says whether it is known to vanish."""
    degree = len(zeros) - 1
    # A first guess: λ_ℓ is about 1/multiplicity. The integrals then show what they did cancel.
    lost = math.log10(math.comb(degree + dim - 1, degree)) + 2 * math.log10(degree + 1)
    while True:
        big = context(digits + lost + _GUARD)
        size, *integrals = (
            _on_cube(big, value, dim, degree)
            if on_cube
            else _integrals(big, value, dim, degree, digits)
        )
        results = [big.mpf(0) if zero else x for zero, x in zip(zeros, integrals, strict=True)]
        live = [abs(x) for zero, x in zip(zeros, results, strict=True) if not zero]
        lost = float(big.log10(size / max(min(live, default=size), size * big.eps)))
        if digits + lost + _GUARD / 2 < big.dps:
            return results
        if lost + _GUARD / 2 > big.dps:  # nothing was left, so the true loss is still unknown
            lost *= 2
