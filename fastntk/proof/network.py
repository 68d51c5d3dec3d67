"""N_k and Σ_k of the paper's ReLU network, in balls.

A coefficient comes by the cheapest of three ways: the asymptotic series if its bound is tight
enough, a table of all lower orders, or Cauchy's integral. Each way is a proof by itself.
"""

from fractions import Fraction

from fastntk.proof import contours, layers
from fastntk.proof.balls import Ball, arb, ball
from fastntk.proof.family import LOCAL_RADIUS, Domain, Family
from fastntk.proof.layers import Network

_WIDEST = Fraction(1, 2)  # h, which then shrinks by this factor until Theorem 1 applies:
_SHRINKING = Fraction(7, 8)
_ORDERS_AN_INTEGRAL = 16  # for each bit; a table of so many orders costs as much as one integral


class ReluNetwork(Family):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self._network = network
        self._table: list[Ball] = []

    def _has_beta(self) -> bool:
        return self._network.is_tangent and self._network.beta_squared > 0

    def vanishes(self, n: int) -> bool:
        """Σ₀ is u, and the only odd term of Σ₁, or of N₁ without β, is u/2 or u."""
        if n == 0:
            return self._network.depth == 0 and not self._has_beta()
        return n > 1 and self.first_term(n % 2) is None

    def first_term(self, parity: int) -> int | None:
        """Σ_k has no term in s at ±1, so its series starts with n^(−5/2)."""
        depth = self._network.depth
        if depth == 0 or (depth == 1 and parity == 1 and not self._has_beta()):
            return None
        return 0 if self._network.is_tangent else 1

    def _domain(self) -> Domain:
        h = _WIDEST
        while True:
            near_ends = layers.local_bound(self._network, LOCAL_RADIUS * h)
            if near_ends is not None:
                elsewhere = contours.region_bound(self._network, reach=h, bottom=h, slope=0)
                if elsewhere is not None:
                    return Domain(h, near_ends.max(elsewhere).upper())
            h *= _SHRINKING

    def _local_terms(self, sign: int, count: int) -> list[Ball]:
        return layers.local_terms(self._network, sign, count)

    def _from_table(self, n: int) -> Ball:
        """Return a_n from a table. The highest order is asked for first, so one table serves."""
        if n >= len(self._table):
            self._table = layers.table(self._network, n)
        return self._table[n]

    def coefficients(self, orders: list[int], bits: int) -> list[Ball]:
        values = {n: arb(0) for n in orders if self.vanishes(n)}
        too_low = []  # for the series
        for n in orders:
            if n in values:
                continue
            terms = self._terms_for(n, bits)
            if terms is None:
                too_low.append(n)
            else:
                values[n] = self.by_series(n, terms)
        while too_low:
            n = too_low.pop()
            value = None
            if n >= max(len(self._table), _ORDERS_AN_INTEGRAL * bits * (len(too_low) + 1)):
                value = contours.coefficient(self._network, n, bits + _decay_bits(n))
            values[n] = self._from_table(n) if value is None else value
        return [values[n] for n in orders]

    def _terms_for(self, n: int, bits: int) -> int | None:
        """Return the terms of the series that give a_n, unless it is too low or in the table."""
        if n < max(len(self._table), bits):  # the bound is no less than e^(−nh), and h ≤ 1/2
            return None
        scale = 1 + ball(self._network.beta_squared)
        return self.terms_needed(n, tolerance=scale * arb(2) ** -(bits + _decay_bits(n)))


def _decay_bits(n: int) -> int:
    """Return about how many bits a_n lies below K(1). If it is more, the caller tries again."""
    return 5 * n.bit_length() // 2
