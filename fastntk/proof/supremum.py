"""The supremum of a_n/b_n over all orders, by branch and bound.

Every ratio, and every limit of ratios, is a lower bound. The best one so far, a little enlarged,
is the *candidate* U for an upper bound. By Theorem 1, with x = 1/n,

    n^(3/2)·(a_n − U·b_n) ≤ Σ_{j<J} e_j(a) x^j + C_J(a) x^J − U·(Σ_{j<I} e_j(b) x^j − C_I(b) x^I).

Where this polynomial is not positive for any x in a stretch of orders, that stretch is done with,
even if it is endless. Other stretches are halved. The single orders that are left are computed,
and any of them that exceeds U takes its place. A larger U only keeps the stretches done with.
"""

import itertools
import math
from typing import NamedTuple

from fastntk.proof import balls
from fastntk.proof.balls import Ball, arb
from fastntk.proof.family import Family

_FIRST_ORDERS = 16  # are always computed, as they often hold the supremum
_FIRST_TERMS = 48  # of each series. Each attempt with twice the bits takes twice the terms.
_MOST_TERMS = 16 * _FIRST_TERMS
_SEED_OCTAVES = 24  # of orders, in which the series are sampled for a first lower bound
# A ratio that is flat at a maximum near the order n takes some 10√n stretches.
_MOST_STRETCHES = 25_000
_LAST_ORDER = 10**30  # if an endless stretch fails even from here, the balls are too wide


class Supremum(NamedTuple):
    lower: Ball
    upper: Ball
    order: float  # at which the ratio is at least `lower`; inf for a limit


class _Stretch(NamedTuple):
    """The orders first, first + 2, …, last. It is endless if `last` is None."""

    first: int
    last: int | None

    def halves(self) -> tuple["_Stretch", "_Stretch"]:
        """Cut it in two. An endless one is cut at twice its first order."""
        length = 2 * self.first if self.last is None else self.last - self.first
        middle = self.first + 2 * (length // 4)
        return _Stretch(self.first, middle), _Stretch(middle + 2, self.last)


def _envelope(family: Family, n: int, sign: int, most_terms: int) -> list[Ball]:
    """Return a polynomial in 1/n above n^(3/2)·a_n, or for the sign −1 below it, in n's parity.

    It holds at every order, and its length suits the orders from n on.
    """
    terms = max(min(family.best_terms(n), most_terms), 2)
    series = family.series(n % 2, most_terms)[:terms]
    zeros = family.first_term(n % 2) or 0
    return [*[arb(0)] * zeros, *series[zeros:], sign * family.remainder_constant(terms)]


def largest_value(polynomial: list[Ball], least: Ball, most: Ball) -> Ball:
    """Bound a polynomial from above for 0 ≤ least ≤ x ≤ most, by Horner's rule on upper bounds."""
    bound = arb(0)
    for term in reversed(polynomial):
        x = most if bound > 0 else least
        bound = (term + bound * x).upper()
        if not bound.is_finite():
            raise balls.TooFewBitsError
    return bound


def _is_unbounded(a: Family, b: Family) -> bool:
    """Say whether b has a zero that a lacks, or falls faster than a in one parity."""
    if any(b.vanishes(n) and not a.vanishes(n) for n in range(_FIRST_ORDERS)):
        return True
    for parity in (0, 1):
        a_first = a.first_term(parity)
        b_first = b.first_term(parity)
        if a_first is not None and b_first is not None and a_first < b_first:
            if not a.series(parity, _FIRST_TERMS)[a_first] > 0:
                raise balls.TooFewBitsError
            return True
    return False


class _Search:
    def __init__(self, a: Family, b: Family, bits: int, working_bits: int) -> None:
        self._a = a
        self._b = b
        self._bits = bits
        self._working_bits = working_bits
        growth = working_bits // (bits + balls.SPARE_BITS)
        self._terms = min(_FIRST_TERMS * growth, _MOST_TERMS)
        self._lower = arb(0)
        self._order = math.inf

    @property
    def result(self) -> Supremum:
        return Supremum(self._lower, self._candidate(), self._order)

    def _candidate(self) -> Ball:
        return (self._lower * (1 + arb(2) ** -self._bits)).upper()

    def _offer(self, ratio: Ball, order: float) -> None:
        if ratio.is_finite() and ratio.lower() > self._lower:
            self._lower = ratio.lower()
            self._order = order

    def _require(self, ratio: Ball) -> None:
        """A ratio that has been offered is below the candidate, unless its ball is too wide."""
        if not ratio <= self._candidate():
            raise balls.TooFewBitsError

    def compute(self, orders: list[int]) -> None:
        """Settle single orders."""
        orders = sorted(n for n in orders if not self._a.vanishes(n))
        numerators = self._a.coefficients(orders, self._working_bits)
        denominators = self._b.coefficients(orders, self._working_bits)
        ratios = [x / y for x, y in zip(numerators, denominators, strict=True)]
        for n, ratio in zip(orders, ratios, strict=True):
            self._offer(ratio, n)
        for ratio in ratios:
            self._require(ratio)

    def take_limit(self, parity: int) -> None:
        first = self._b.first_term(parity)
        if first is not None and first == self._a.first_term(parity):
            limit = (
                self._a.series(parity, self._terms)[first]
                / self._b.series(parity, self._terms)[first]
            )
            self._offer(limit, math.inf)
            self._require(limit)

    def _by_series(self, n: int) -> Ball:
        """Return the ratio at one order, as far as the series give it."""
        numerator = self._a.by_series(n, min(self._a.best_terms(n), self._terms))
        denominator = self._b.by_series(n, min(self._b.best_terms(n), self._terms))
        return numerator / denominator

    def estimate(self, n: int) -> None:
        """Raise the lower bound by what the series say of one order."""
        self._offer(self._by_series(n), n)

    def _require_enough_terms(self, n: int) -> None:
        """An order is left undecided. Start again if longer series would settle it and its like."""
        could_be_longer = min(self._a.best_terms(n), self._b.best_terms(n)) > 4 * self._terms
        if not could_be_longer or balls.is_tight(self._by_series(n), self._bits):
            return
        if self._terms < _MOST_TERMS:
            raise balls.TooFewBitsError
        raise ValueError(
            f"a and b cannot be compared by a proof with series of {_MOST_TERMS} terms; use fewer "
            "digits, or parameters that are nearer to 1"
        )

    def _is_done_with(self, stretch: _Stretch) -> bool:
        above_a = _envelope(self._a, stretch.first, 1, self._terms)
        below_b = _envelope(self._b, stretch.first, -1, self._terms)
        candidate = self._candidate()
        pairs = itertools.zip_longest(above_a, below_b, fillvalue=0)
        excess = [x - candidate * y for x, y in pairs]
        least = arb(0) if stretch.last is None else (1 / arb(stretch.last)).lower()
        return bool(largest_value(excess, least, most=(1 / arb(stretch.first)).upper()) <= 0)

    def undecided(self, first: int) -> list[int]:
        """Return the orders from `first` on, in its parity, that the series do not settle."""
        orders: list[int] = []
        stretches = [_Stretch(first, None)]
        for _ in range(_MOST_STRETCHES):
            if not stretches:
                return orders
            stretch = stretches.pop()
            if self._is_done_with(stretch):
                continue
            if stretch.first > _LAST_ORDER:
                raise balls.TooFewBitsError
            if stretch.first == stretch.last:
                self._require_enough_terms(stretch.first)
                orders.append(stretch.first)
                continue
            lower_half, upper_half = stretch.halves()
            self.estimate(upper_half.first)
            stretches += [lower_half, upper_half]
        raise ValueError(
            "a and b cannot be compared by a proof to so many digits, as their ratio is too flat "
            "at a far maximum; use fewer digits"
        )


def supremum(a: Family, b: Family, bits: int, working_bits: int) -> Supremum | None:
    """Return bounds on sup a_n/b_n that differ by 2^−bits of it, or None if it is infinite."""
    if _is_unbounded(a, b):
        return None
    search = _Search(a, b, bits, working_bits)
    search.compute(list(range(_FIRST_ORDERS)))
    parities = [parity for parity in (0, 1) if a.first_term(parity) is not None]
    for parity in parities:
        search.take_limit(parity)
        for octave in range(_SEED_OCTAVES):
            search.estimate((_FIRST_ORDERS << octave) + parity)
    search.compute([n for parity in parities for n in search.undecided(_FIRST_ORDERS + parity)])
    return search.result
