"""Any number of plain ReLU layers in one step, once the angle θ is small.

The method is Fatou's coordinate at a parabolic fixed point (Milnor, Dynamics in One Complex
Variable, section 10). A layer takes θ to G(θ) = θ − θ²/3π + …. For a Laurent series h, the equation

    S(G(θ)) − S(θ) = h(θ)

has a formal solution in powers of θ and log θ. The sum of h over any stretch of the orbit is then
the difference of S between its ends, so we call S the *orbit sum* of h.

With h = 1 it is Abel's function α, which counts layers: k layers take θ to α⁻¹(α(θ) + k). The NTK's
factors κ₀ multiply up to a ratio of two values of d = sin θ/α′. Hence (N − cos θ − β²)/d grows by
h = (cos θ + β²)/d in each layer, which takes two more orbit sums.

The series diverge, but up to `reach` their terms fall tenfold each until they are below the working
precision. The tests hold this against the plain recursion.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference.tools import circle, context, series_product

# Entry i of an orbit sum is its coefficient of θ^(i − _POLE), but entry _POLE is that of log θ.
_POLE = 4


class _OrbitSums(NamedTuple):
    abel: list[Big]  # for h = 1
    of_cosine: list[Big]  # for h = cos θ/d
    of_one: list[Big]  # for h = 1/d


def reach(big: Any) -> float:
    """Return the widest angle at which the series give a context's digits."""
    return min(0.2, 12 / int(big.dps))


def _maclaurin(big: Any, function: Callable[[Big], Big], order: int) -> list[Big]:
    """Return the series of a function of θ, up to an order."""
    return circle(big, function, big.mpf(1) / 8, 1 << order.bit_length())[: order + 1]


def _layer_factors(big: Any, terms: int) -> dict[int, list[Big]]:
    """Return the series of (G/θ)^m for each power m of an orbit sum, and for m = 0 of log(G/θ).

    Past its constant term, that is what one layer adds to θ^m, over θ^m, or what it adds to log θ.
    """

    def ratio(angle: Big) -> Big:
        """Return G(θ)/θ. The factor θ stands outside the root, which makes it analytic at 0."""
        kappa1 = (big.sin(angle) + (big.pi - angle) * big.cos(angle)) / big.pi
        return 2 * big.asin(angle * big.sqrt((1 - kappa1) / (2 * angle**2))) / angle

    factors = {
        -1: _maclaurin(big, lambda angle: 1 / ratio(angle), terms),
        0: _maclaurin(big, lambda angle: big.ln(ratio(angle)), terms),
        1: _maclaurin(big, ratio, terms),
    }
    for m in range(2, terms):
        needed = terms + 1 - m + _POLE
        factors[m] = series_product(big, factors[m - 1][:needed], factors[1])
    for m in range(2, _POLE + 1):
        factors[-m] = series_product(big, factors[1 - m], factors[-1])
    return factors


@functools.lru_cache(maxsize=32)
def _orbit_sums(big: Any) -> _OrbitSums:
    terms = big.dps + 2 * _POLE
    fine = context(3 * big.dps + 30)
    factors = _layer_factors(fine, terms)

    def solve(h: list[Big]) -> list[Big]:
        """Return the orbit sum of Σ h[i]·θ^(i + 1 − _POLE), by matching one power after another."""
        solution: list[Big] = []
        for i in range(terms):
            known = fine.fdot((c, factors[j - _POLE][i - j + 1]) for j, c in enumerate(solution))
            solution.append((h[i] - known) / factors[i - _POLE][1])
        return solution

    one = [0] * terms
    one[_POLE - 1] = 1
    abel = solve(one)

    # α starts at 1/θ, so θ²α′ is a power series. Then 1/d = θ⁻³·θ²α′·θ/sin θ.
    derivative = [c if i == _POLE else (i - _POLE) * c for i, c in enumerate(abel)]
    slope = derivative[_POLE - 1 :] + [0] * _POLE
    cotangent = _maclaurin(fine, lambda angle: angle / fine.tan(angle), terms)
    cosecant = _maclaurin(fine, lambda angle: angle / fine.sin(angle), terms)
    of_cosine = solve(series_product(fine, slope, cotangent))
    of_one = solve(series_product(fine, slope, cosecant))

    def rounded(series: list[Big]) -> list[Big]:
        return [+big.convert(c) for c in series]

    return _OrbitSums(rounded(abel), rounded(of_cosine), rounded(of_one))


def _basis(big: Any, angle: Big) -> list[Big]:
    """Return θ^−4 … θ^−1, log θ, θ, θ², …, as far as the terms of an orbit sum count."""
    digits_per_term = big.log10(10 * reach(big) / abs(angle))
    powers = [angle**-_POLE]
    for _ in range(int(big.dps / digits_per_term) + 2 * _POLE - 1):
        powers.append(powers[-1] * angle)
    powers[_POLE] = big.ln(angle)
    return powers


def leap(big: Any, angle: Big, ntk: Big, beta_squared: Big, layers: int) -> tuple[Big, Big]:
    """Return cos θ and N after so many more layers, for unit rows and an angle within `reach`."""
    if not angle:
        return big.mpf(1), ntk + layers * (1 + beta_squared)
    sums = _orbit_sums(big)
    times_power = [(i - _POLE) * c for i, c in enumerate(sums.abel)]

    def slope(basis: list[Big]) -> Big:
        """Return θα′."""
        return big.fdot(times_power, basis) + sums.abel[_POLE]

    def orbit_sum(basis: list[Big]) -> Big:
        """Return the orbit sum of (cos θ + β²)/d."""
        return big.fdot(sums.of_cosine, basis) + beta_squared * big.fdot(sums.of_one, basis)

    # The last angle comes from Newton's iteration in 1/θ, in which α is nearly linear.
    at_start = _basis(big, angle)
    target = big.fdot(sums.abel, at_start) + layers
    end = 1 / (1 / angle + layers / (3 * big.pi))
    while True:
        at_end = _basis(big, end)
        step = (big.fdot(sums.abel, at_end) - target) / slope(at_end)
        if abs(step) < 1000 * big.eps:
            break
        end /= 1 + step

    # This is (N − cos θ − β²)/d, at the start and then at the end.
    quotient = (ntk - big.cos(angle) - beta_squared) * slope(at_start) / (angle * big.sin(angle))
    quotient += orbit_sum(at_end) - orbit_sum(at_start)
    cosine = big.cos(end)
    return cosine, cosine + beta_squared + quotient * end * big.sin(end) / slope(at_end)
