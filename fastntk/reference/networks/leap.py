"""Any number of layers in one step, once the angle θ is small: Fatou's coordinate.

A layer takes θ to G(θ) = θ − θ²/3π + …. For a Laurent series h, the equation S(G(θ)) − S(θ) = h(θ)
has a formal solution in powers of θ and log θ, and S sums h along the orbit. With h = 1 it is
Abel's function α, and k layers take θ to α⁻¹(α(θ) + k). The factors κ₀ multiply up to a ratio of
two d = sin θ/α′, so that (N − cos θ − β²)/d grows by h = (cos θ + β²)/d in each layer.

The series diverge, but up to `reach` their terms fall tenfold each until they are below the working
precision. The tests hold this against the plain recursion.
"""

import functools
from collections.abc import Callable
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.tools import circle, context

_POLE = 4  # the series of S start at θ^−4; place _POLE holds the coefficient of log θ


def reach(big: Any) -> float:
    return min(0.2, 12 / int(big.dps))


def _product(big: Any, a: list[Big], b: list[Big]) -> list[Big]:
    return [big.fdot(a[: n + 1], b[n::-1]) for n in range(len(a))]


@functools.lru_cache(maxsize=32)
def _sums(big: Any) -> tuple[list[Big], ...]:
    """Return the series of α, of the sum of cos θ/d, and of the sum of 1/d."""
    terms, fine = big.dps + 2 * _POLE, context(3 * big.dps + 30)

    def series(function: Callable[[Big], Big]) -> list[Big]:
        return circle(fine, function, fine.mpf(1) / 8, 1 << terms.bit_length())[: terms + 1]

    def ratio(angle: Big) -> Big:  # G(θ)/θ
        kappa1 = (fine.sin(angle) + (fine.pi - angle) * fine.cos(angle)) / fine.pi
        return 2 * fine.asin(angle * fine.sqrt((1 - kappa1) / (2 * angle**2))) / angle

    # changes[m] is what one layer adds to θ^m, or to log θ, over θ^m.
    g, inverse = series(ratio), series(lambda angle: 1 / ratio(angle))
    changes = {0: series(lambda angle: fine.ln(ratio(angle))), 1: g, -1: inverse}
    for m in range(2, terms):
        changes[m] = _product(fine, changes[m - 1][: terms + 1 - m + _POLE], g)
    for m in range(2, _POLE + 1):
        changes[-m] = _product(fine, changes[1 - m], inverse)

    def solve(h: list[Big]) -> list[Big]:
        """h[i] is the coefficient of θ^(i + 1 − _POLE)."""
        solution: list[Big] = []
        for i in range(terms):
            known = fine.fdot((c, changes[j - _POLE][i - j + 1]) for j, c in enumerate(solution))
            solution.append((h[i] - known) / changes[i - _POLE][1])
        return solution

    abel = solve([int(i == _POLE - 1) for i in range(terms + 1)])
    slope = [(i - _POLE or 1) * c for i, c in enumerate(abel)][_POLE - 1 :] + [0] * _POLE  # θ²α′
    cotangent = _product(fine, slope, series(lambda angle: angle / fine.tan(angle)))
    cosecant = _product(fine, slope, series(lambda angle: angle / fine.sin(angle)))
    return tuple([+big.convert(c) for c in s] for s in (abel, solve(cotangent), solve(cosecant)))


def _basis(big: Any, angle: Big) -> list[Big]:
    """Return θ^−4 … θ^−1, log θ, θ, θ², …, as far as the terms count."""
    digits_per_term = big.log10(10 * reach(big) / abs(angle))
    powers = [angle**-_POLE]
    for _ in range(int(big.dps / digits_per_term) + 2 * _POLE - 1):
        powers.append(powers[-1] * angle)
    powers[_POLE] = big.ln(angle)
    return powers


def leap(big: Any, angle: Big, tangent: Big, bias: Big, layers: int) -> tuple[Big, Big]:
    """Return Σ and N after `layers` more layers, from an angle within `reach` and N = tangent."""
    if not angle:
        return big.mpf(1), tangent + layers * (1 + bias)
    abel, with_cosine, with_one = _sums(big)
    weighted = [(i - _POLE) * c for i, c in enumerate(abel)]

    def slope(basis: list[Big]) -> Big:  # θα′
        return big.fdot(weighted, basis) + abel[_POLE]

    def orbit_sum(basis: list[Big]) -> Big:
        return big.fdot(with_cosine, basis) + bias * big.fdot(with_one, basis)

    start = _basis(big, angle)
    target, end = big.fdot(abel, start) + layers, 1 / (1 / angle + layers / (3 * big.pi))
    while True:  # Newton's iteration in 1/θ, in which α is nearly linear
        basis = _basis(big, end)
        step = (big.fdot(abel, basis) - target) / slope(basis)
        if abs(step) < 1000 * big.eps:
            break
        end /= 1 + step
    rest = (tangent - big.cos(angle) - bias) * slope(start) / (angle * big.sin(angle))
    rest += orbit_sum(basis) - orbit_sum(start)
    return big.cos(end), big.cos(end) + bias + rest * end * big.sin(end) / slope(basis)
