"""The Laplace kernel K(u) = exp(−c√(1 − u)), with c = √2/σ, in balls.

Its coefficients are reverse Bessel polynomials (Carlitz, "A note on the Bessel polynomials", 1957).
For n ≥ 1 and m = n − 1,

    a_n = c·e^(−c)/(2ⁿ n!) · Σ_{k=0}^{m} t_k,    t_k = (2m − k)! c^k / (k! (m − k)! 2^(m−k)).

All terms are positive and their ratio falls with k, so the sum ends on geometric bounds on both
sides of its peak, after some √c terms however large n is.
"""

import bisect
from collections.abc import Iterable
from fractions import Fraction

from fastntk.proof import balls
from fastntk.proof.balls import Ball, arb, ball
from fastntk.proof.family import LOCAL_RADIUS, Domain, Family

_WIDEST = Fraction(1, 2)  # h
# For a narrow kernel h is this times σ². A larger h would serve lower orders, but M grows as
# exp(√(3h)/σ), which takes more terms of the series to overcome.
_H_OVER_SIGMA_SQUARED = 200


class Laplace(Family):
    def __init__(self, sigma: Fraction) -> None:
        super().__init__()
        self._sigma = sigma

    def _rate(self) -> Ball:
        """Return c."""
        return arb(2).sqrt() / ball(self._sigma)

    def _domain(self) -> Domain:
        """This is Lemma 4. The bound is on K − 1, which is small if the kernel is wide."""
        h = min(_WIDEST, _H_OVER_SIGMA_SQUARED * self._sigma**2)
        c = self._rate()
        near_one = (c * ball(LOCAL_RADIUS * h).expm1().sqrt()).expm1()
        off_the_cut = 2 * c.min(arb(1))
        return Domain(h, bound=near_one.max(off_the_cut).upper())

    def _local_terms(self, sign: int, count: int) -> list[Ball]:
        with balls.series_length(count + 2):
            s = balls.series([0, 1])
            gap = 1 - sign * (-s * s).exp()
            if sign > 0:  # the gap starts at s², which the root must not see
                root = s * balls.series(balls.terms_of(gap, count + 2)[2:]).sqrt()
            else:
                root = gap.sqrt()
            return balls.terms_of((-self._rate() * root).exp(), count)

    def coefficients(self, orders: list[int], bits: int) -> list[Ball]:
        c = self._rate()
        return [_coefficient(c, n, bits) for n in orders]


def _factorial(n: int) -> Ball:
    return arb(n + 1).gamma()


def _coefficient(c: Ball, n: int, bits: int) -> Ball:
    if n == 0:
        return (-c).exp()
    m = n - 1

    def ratio(k: int) -> Ball:
        """Return t_{k+1}/t_k."""
        return c * (2 * (m - k)) / ((k + 1) * (2 * m - k))

    peak = bisect.bisect_left(range(m), True, key=lambda k: bool(ratio(k) < 1))
    after = _falling_sum(map(ratio, range(peak, m)), bits)
    before = _falling_sum((1 / ratio(k) for k in reversed(range(peak))), bits)
    largest = _factorial(2 * m - peak) * c**peak / (_factorial(peak) * _factorial(m - peak))
    return (
        c * (-c).exp() / (arb(2) ** (n + m - peak) * _factorial(n)) * largest * (1 + before + after)
    )


def _falling_sum(ratios: Iterable[Ball], bits: int) -> Ball:
    """Return r₀ + r₀r₁ + r₀r₁r₂ + … to about 2^−bits, for positive ratios that never rise."""
    negligible = arb(2) ** -bits
    total = arb(0)
    term = arb(1)
    for ratio in ratios:
        term *= ratio
        if term < negligible and ratio < 1:
            later_terms = term / (1 - ratio)  # bounds this term and all that follow it
            if later_terms < negligible:
                return total + balls.within(later_terms)
        total += term
    return total
