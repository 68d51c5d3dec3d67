"""What a proof needs to know of a kernel, and the asymptotic series that follows from it.

With u = ±exp(−s²), each kernel here is an analytic function k±(s) near s = 0. Its odd terms give

    n^(3/2)·a_n = Σ_{j<J} e_j n^(−j) + R,    e_j = (k⁺_{2j+1} + (−1)ⁿ k⁻_{2j+1}) / Γ(−j − 1/2),

and Theorem 1 of docs/proof.md bounds the remainder by |R| ≤ C_J n^(−J), for all n ≥ 1 and J ≥ 0.
"""

from abc import ABC, abstractmethod
from fractions import Fraction
from typing import NamedTuple

from fastntk._runtime.cached import cached, memoised
from fastntk.proof.balls import Ball, arb, ball, precision, within

# The disc |s|² ≤ LOCAL_RADIUS·h holds the corner h + ih of the theorem's contour, as 3/2 > √2.
LOCAL_RADIUS = Fraction(3, 2)
BOUND_BITS = 128  # for bounds whose own digits do not matter


class Domain(NamedTuple):
    """The hypothesis of Theorem 1, once it is proven: K goes on past the unit circle.

    Each k± is analytic in |s|² ≤ 3h/2, and K(±e^z) in 0 ≤ Re z ≤ h ≤ Im z ≤ π/2.
    """

    h: Fraction
    bound: Ball  # M, which bounds all four functions there, less any one constant


class Family(ABC):
    """A kernel in balls. It keeps what it has computed, so it serves one precision only."""

    def __init__(self) -> None:
        self._series: tuple[list[Ball], list[Ball]] = ([], [])  # e_j, for even and for odd n

    @abstractmethod
    def coefficients(self, orders: list[int], bits: int) -> list[Ball]:
        """Return balls around a_n, at ascending orders. More bits make them tighter."""

    @abstractmethod
    def _domain(self) -> Domain:
        """Prove the hypothesis of Theorem 1."""

    @abstractmethod
    def _local_terms(self, sign: int, count: int) -> list[Ball]:
        """Return the first Maclaurin coefficients of k(s) = K(sign·exp(−s²))."""

    def vanishes(self, n: int) -> bool:
        """Say whether a_n = 0. Every other coefficient is positive."""
        return False

    def first_term(self, parity: int) -> int | None:
        """Return the j before which the e_j of a parity are known to vanish.

        It is None if the coefficients of that parity vanish past order 1.
        """
        return 0

    @cached
    def domain(self) -> Domain:
        with precision(BOUND_BITS):
            return self._domain()

    def series(self, parity: int, count: int) -> list[Ball]:
        """Return e_j for j < count."""
        if len(self._series[parity]) < count:
            self._series = self._both_series(count)
        return self._series[parity][:count]

    def _both_series(self, count: int) -> tuple[list[Ball], list[Ball]]:
        at_plus_one = self._local_terms(1, 2 * count)[1::2]
        at_minus_one = self._local_terms(-1, 2 * count)[1::2]
        even = []
        odd = []
        for j, (plus, minus) in enumerate(zip(at_plus_one, at_minus_one, strict=True)):
            inverse_gamma = ball(Fraction(-2 * j - 1, 2)).rgamma()
            even.append((plus + minus) * inverse_gamma)
            odd.append((plus - minus) * inverse_gamma)
        return even, odd

    @memoised
    def remainder_constant(self, terms: int) -> Ball:
        """Return C_J = M·(6 Γ(p)/(π h^(p−1)) + (p/(e h))^p), for p = J + 3/2, rounded up."""
        with precision(BOUND_BITS):
            h = ball(self.domain.h)
            p = ball(terms + Fraction(3, 2))
            along_cuts = 6 * p.gamma() / (arb.pi() * h ** (p - 1))
            around_circle = (p / (arb.const_e() * h)) ** p
            return (self.domain.bound * (along_cuts + around_circle)).upper()

    def best_terms(self, n: int) -> int:
        """Return about the J at which the bound C_J n^(−J) is least."""
        return max(int(n * self.domain.h) - 1, 0)

    def terms_needed(self, n: int, tolerance: Ball) -> int | None:
        """Return the least J at which the series gives a_n within a tolerance, if there is one."""
        with precision(BOUND_BITS):
            allowed = tolerance * n * arb(n).sqrt()  # of the remainder, times n^J
            for terms in range(self.best_terms(n) + 1):
                if self.remainder_constant(terms) <= allowed:
                    return terms
                allowed *= n
        return None

    def by_series(self, n: int, terms: int) -> Ball:
        """Return a ball around a_n from so many terms of its series, for n ≥ 1."""
        total = within(self.remainder_constant(terms))
        for term in reversed(self.series(n % 2, terms)):
            total = total / n + term
        return total / (n * arb(n).sqrt())
