"""The coefficients of the product of two kernels, c_n = Σ a_j b_{n−j}, and their law.

Each parity of c is the sum of two convolutions, of one parity of a with one of b. Far out, such a
convolution is the slower sequence times the total of the faster.
"""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion, bounds, caps, laws, tail_sums
from fastntk.coefficients.algebra.convolution import Half, table_total
from fastntk.coefficients.algebra.sums import Combined
from fastntk.coefficients.interface import OVERLAP, seam_from
from fastntk.coefficients.laws import Factorial, Finite, Law, Power
from fastntk.series import jets, scaled
from fastntk.series.jets import Jets

_LONGEST_HEAD = 1 << 17  # its time grows with the square
_LAST_WITHOUT_TAIL = 50_000
_ROUNDED_AWAY = 40.0  # a logarithm
_HEAVY, _SLIGHT = 1e-3, 1e-12  # of a factor's total, past FAR

Side = tuple[Expansion, int]  # a factor and a parity


def _last_term(side: Side) -> tuple[int, Scaled] | None:
    """Return the order and the value of the last term of a parity that ends, if it has any."""
    expansion, parity = side
    terms = expansion.first(int(expansion.laws[parity].reach(0)) + 2)[parity::2]
    live = np.flatnonzero(terms.mantissa)
    return (2 * int(live[-1]) + parity, terms[live[-1]]) if len(live) else None


def _both_factorial(a: Factorial, b: Factorial) -> Law:
    rate = a.rate + b.rate
    shares = Scaled.exp(a.exponent * math.log(a.rate / rate) + b.exponent * math.log(b.rate / rate))
    law = Factorial(
        a.constant * b.constant * shares / Scaled.of(2.0), rate, a.exponent + b.exponent
    )
    law.settled += math.log(_ROUNDED_AWAY * rate / min(a.rate, b.rate))
    return law


def _both_divergent(a: Power, b: Power) -> Law:
    """At their common radius neither sequence adds up, and the convolution is a beta integral."""
    x, y = float(a.exponent + 1), float(b.exponent + 1)
    beta = Scaled.exp(math.lgamma(x) + math.lgamma(y) - math.lgamma(x + y) - math.log(2))
    law: Any = laws.with_constant(a, a.constant * b.constant * beta)
    law.exponent = a.exponent + b.exponent + 1
    result: Law = law
    return result


def _adds_up(law: Law, beside: Law) -> bool:
    """Say whether a sequence has a total at the radius of a power law."""
    if isinstance(law, Power) and not laws.log_radius_ratio(law, beside):
        return law.exponent < -1
    return laws.slower(beside, law) is beside


class ProductCoefficients(Combined):
    noise, last_by_series, has_dear_tail = 1e-15, _LONGEST_HEAD, True

    def __init__(self, a: Expansion, b: Expansion) -> None:
        super().__init__([a, b])
        self.seam = seam_from(a.source.seam + b.source.seam + 2 * tail_sums.LENGTH)
        if self.seam > _LONGEST_HEAD and self.last > _LAST_WITHOUT_TAIL:
            self.last = _LAST_WITHOUT_TAIL
            self.why_no_further = "a product whose factors' tails begin so late has no tail"
        self._leads: tuple[list[tuple[Side, Scaled]], ...] = [], []  # for `far`, by parity
        self._fars: dict[int, tuple[Floats, Scaled]] = {}  # its last question and answer

    def _pairs(self, parity: int) -> list[tuple[Side, Side]]:
        a, b = self._parts
        return [((a, q), (b, parity ^ q)) for q in range(2)]

    @memoised
    def _half(self, side: Side) -> Half:
        return Half(*side)

    def series(self, order: int) -> Scaled:
        composing = order >= self.seam + OVERLAP  # which only the method "series" asks
        a, b = (x.source.series(order) if composing else x.first(order + 1) for x in self._parts)
        return scaled.product(a, b)

    def stage(self, first: int, stop: int) -> int:
        length = 128
        while length <= first:
            length *= 4
        return min(length, super().stage(first, stop))

    def _tail_of(self, parity: int, n: Floats) -> Scaled:
        """Each convolution is summed from both ends, at the radius of the factor at the far one."""
        pairs = [tuple(map(self._half, pair)) for pair in self._pairs(parity)]
        pairs += [pair[::-1] for pair in pairs]
        listed = [start.listed_against(end, n) for start, end in pairs]
        scales = [Scaled.falling(n, end.log_radius - self.log_radii()[parity]) for _, end in pairs]

        def total(terms: Iterable[Scaled]) -> Scaled:
            return functools.reduce(Scaled.__add__, map(Scaled.__mul__, terms, scales))

        least = total(listed)
        return total(
            start.against(end, n, first, least / scale)
            for (start, end), first, scale in zip(pairs, listed, scales, strict=True)
        )

    def tail(self, n: Floats) -> Scaled:
        def convolve(parity: int) -> None:
            rows[parity] = self._tail_of(parity, n)

        for part in self._parts:  # or each thread would fit these for itself
            part.covering(part.source.seam, n.max())
            for parity in range(2):
                self._half((part, parity))
        rows = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
        threads.for_each(convolve, range(2))
        return rows

    def _merged(self, marks: list[Floats]) -> Floats:
        """Two narrow peaks make one at the sum of their orders."""
        (a, b), own = marks, super()._merged(marks)
        if not (len(a) and len(b)):
            return own
        places = np.linspace(0, 1, min(len(a), len(b)))
        return np.union1d(own, np.logaddexp(np.quantile(a, places), np.quantile(b, places)))

    def _total(self, side: Side, log_radius: Double) -> Scaled:
        if not side[0].has_tail:
            return table_total(*side, np.array(log_radius))
        near, rest = self._half(side).total(log_radius)
        return near + rest

    def _convolved(self, first: Side, second: Side, leads: list[tuple[Side, Scaled]]) -> list[Law]:
        """Return the laws whose sum is that of one convolution."""
        a, b = (expansion.laws[parity] for expansion, parity in (first, second))
        if laws.slower(a, b) is b:
            (a, first), (b, second) = (b, second), (a, first)
        if b.vanishes:
            if not (last := _last_term(second)):
                return []
            order, value = last
            if a.vanishes:
                return [Finite(order + own[0])] if (own := _last_term(first)) else []
            if isinstance(a, Factorial):
                constant = a.constant * value / Scaled.powers(a.rate, order)[order]
                return [Factorial(constant, a.rate, a.exponent + order)]
        if isinstance(a, Factorial) and isinstance(b, Factorial):
            return [_both_factorial(a, b)]
        if not isinstance(a, Power):
            return [a]
        if isinstance(b, Power) and not _adds_up(b, a):
            return [_both_divergent(a, b)]
        found = []
        for (law, side), (other, beside) in (((a, first), (b, second)), ((b, second), (a, first))):
            if isinstance(law, Power) and _adds_up(other, law):
                leads.append((side, total := self._total(beside, law.log_radius)))
                found.append(laws.multiple(law, total))
        return found

    def _law(self, parity: int, leads: list[tuple[Side, Scaled]]) -> Law:
        law = laws.total([x for a, b in self._pairs(parity) for x in self._convolved(a, b, leads)])
        if not law.vanishes:
            law.parts = tuple(laws.total(part.laws) for part in self._parts)
            law.settled = max(law.settled, *(part.horizon(law) + 1 for part in law.parts))
            if isinstance(law, Power):  # the totals are reached as slowly as the laws fall
                powers = [abs(float(x.exponent + 1)) for x in law.parts if isinstance(x, Power)]
                law.settled = max(law.settled, _ROUNDED_AWAY / min(1, *powers))
        return law

    @memoised
    def laws(self) -> tuple[Law, Law]:
        leads: tuple[list[tuple[Side, Scaled]], ...] = [], []
        found = self._law(0, leads[0]), self._law(1, leads[1])
        self._leads = leads
        return found

    def far(self, log_n: Floats, law: Law) -> Scaled:
        if law.log_radius.high or not isinstance(law, Power):
            return law.mass(log_n)
        own = self._parity_of(law)
        asked, masses = self._fars.get(own, (None, Scaled.of(0.0)))
        if asked is not log_n:  # both parities of a product that has this factor ask for it
            terms = (self._faded(x, log_n, parity, law) * t for (x, parity), t in self._leads[own])
            _, masses = self._fars[own] = log_n, functools.reduce(operator.add, terms)
        return masses

    @memoised
    def require(self, purpose: str) -> None:
        """`far` holds if both factors have nearly added up by FAR, and to all digits if one has."""

        def share(part: Expansion) -> float:
            if not part.has_tail or max(law.settled for law in part.laws) < 100:
                return 0.0
            (even, even_rest), (odd, odd_rest) = (
                self._half((part, q)).total(Double(0.0, 0.0)) for q in range(2)
            )
            return float(((even_rest + odd_rest) / (even + odd + even_rest + odd_rest)).value())

        super().require(purpose)
        shares = list(map(share, self._parts))
        if max(shares) > _HEAVY or (purpose != "eigenvalues" and min(shares) > _SLIGHT):
            raise ValueError(
                f"the factors' coefficients fall too slowly for the {purpose} of their product, as "
                "they have weight past order 1e60"
            )

    def log_rests(self, stop: int) -> Floats:
        """What a has up to each rung needs the rest of b from n less that rung."""
        n, (a, b) = bounds.ladder(stop), (bounds.log_rests(part, stop) for part in self._parts)
        lacking = np.maximum(n[:, None] - np.append(n[1:] - 1, np.inf), 0)
        pairs = bounds.masses(a)[:, None, None] + b[:, n.searchsorted(lacking, "right") - 1]
        rests = np.logaddexp.reduce(pairs, axis=-1)  # by the parities of a and of b
        return np.asarray(np.logaddexp(rests[0], rests[1, ::-1]))

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        a, b = (caps.jets_of(part, t, counts) for part in self._parts)
        if a is None or b is None:
            return None
        right, left = jets.product(a.right, b.right), jets.product(a.left, b.left)
        return Jets(right, left, a.unit * b.unit, a.floor + b.floor)

    @memoised
    def ends(self, parity: int) -> bool:
        def convolution_ends(sides: tuple[Side, Side]) -> bool:
            ending = [side for side in sides if side[0].source.ends(side[1])]
            return len(ending) == 2 or any(_last_term(side) is None for side in ending)

        return all(map(convolution_ends, self._pairs(parity)))

    @memoised
    def bound(self, n: int, method: str) -> float:
        a, b = (part.source.bound(n, method) for part in self._parts)
        return a + b + 1e-12
