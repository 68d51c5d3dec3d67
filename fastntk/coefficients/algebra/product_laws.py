"""The law of a convolution c_n = Σ a_j·b_{n−j} of two halves, from the laws of those halves.

Far out, the terms that count are mostly those near one end. If a follows a power law with the
radius R, and the total Σ b_j·R^j is finite, the terms with a small order of b add up to

    a_n·Σ b_j·R^j.

That is a *lead* of the convolution, and each of the two ends may give one. There is none where both
halves diverge at their radius, or where both are factorial: then the middle terms count.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Expansion, laws
from fastntk.coefficients.algebra.halves import Half
from fastntk.coefficients.laws import LOG_ROUNDED_AWAY, Factorial, Finite, Law, Power


class Lead(NamedTuple):
    """The coefficients of a half, times the total of the one that it is convolved with."""

    half: Half
    factor: Scaled


class Limit(NamedTuple):
    """How one parity of a product ends: its law, and the leads that give it before that settles."""

    law: Law
    leads: list[Lead]


def limit_of(pairs: Sequence[tuple[Half, Half]], factors: Sequence[Expansion]) -> Limit:
    """Return the limit of the sum of some convolutions, of halves of two factors."""
    terms: list[Law] = []
    leads: list[Lead] = []
    for a, b in pairs:
        if laws.slower(a.law, b.law) is b.law:
            a, b = b, a
        if _is_zero(a, b):
            continue
        law = _law_without_leads(a, b)
        if law is not None:
            terms.append(law)
            continue
        for lead in _leads(a, b):
            leads.append(lead)
            terms.append(laws.multiple(lead.half.law, lead.factor))

    law = laws.total(terms)
    if not law.vanishes:
        law.parts = tuple(laws.total(factor.laws) for factor in factors)
        law.settled = _log_settled(law)
    return Limit(law, leads)


def _is_zero(a: Half, b: Half) -> bool:
    return any(half.law.vanishes and half.last_term() is None for half in (b, a))


def _law_without_leads(slow: Half, fast: Half) -> Law | None:
    """Return the law of a convolution that is not zero, or None if that is the sum of its leads."""
    a = slow.law
    b = fast.law
    last_of_b = fast.last_term() if b.vanishes else None
    last_of_a = slow.last_term() if a.vanishes else None
    if last_of_a and last_of_b:
        return Finite(last_of_a.order + last_of_b.order)
    if isinstance(a, Factorial) and last_of_b:  # a_{n−k} is about a_n·(n/rate)^k
        k = last_of_b.order
        constant = a.constant * last_of_b.value / Scaled.powers(a.rate, k)[k]
        return Factorial(constant, a.rate, a.exponent + k)
    if isinstance(a, Factorial) and isinstance(b, Factorial):
        return _both_factorial(a, b)
    if not isinstance(a, Power):
        return a
    if isinstance(b, Power) and not _converges(b, at=a):
        return _both_divergent(a, b)
    return None


def _leads(slow: Half, fast: Half) -> list[Lead]:
    return [
        Lead(half, other.total(half.law.log_radius))
        for half, other in ((slow, fast), (fast, slow))
        if isinstance(half.law, Power) and _converges(other.law, at=half.law)
    ]


def _converges(law: Law, at: Law) -> bool:
    """Say whether a sequence has a total at the radius of a power law."""
    if isinstance(law, Power) and not laws.log_radius_ratio(law, at):
        return law.exponent < -1
    return laws.slower(at, law) is at


def _both_factorial(a: Factorial, b: Factorial) -> Law:
    """By the binomial theorem the rates add up, and the terms near j = n·a.rate/rate count.

    Only every second j is in the sum, which halves the constant.
    """
    rate = a.rate + b.rate
    powers = Scaled.exp(a.exponent * math.log(a.rate / rate) + b.exponent * math.log(b.rate / rate))
    constant = a.constant * b.constant * powers / Scaled.of(2.0)
    law = Factorial(constant, rate, a.exponent + b.exponent)
    law.settled += math.log(LOG_ROUNDED_AWAY * rate / min(a.rate, b.rate))
    return law


def _both_divergent(a: Power, b: Power) -> Law:
    """At their common radius neither half has a total, and the sum is half a beta integral:

    Σ j^(x−1)·(n − j)^(y−1) ~ (1/2)·Γ(x)·Γ(y)/Γ(x + y)·n^(x+y−1).
    """
    x = float(a.exponent + 1)
    y = float(b.exponent + 1)
    half_beta = Scaled.exp(math.lgamma(x) + math.lgamma(y) - math.lgamma(x + y) - math.log(2))
    law = laws.with_constant(a, a.constant * b.constant * half_beta)
    law.exponent = a.exponent + b.exponent + 1
    return law


def _log_settled(law: Law) -> float:
    """Return the log n from which a product follows its law, whose parts are its factors' laws."""
    settled = max(law.settled, *(part.horizon(law) + 1 for part in law.parts))
    if isinstance(law, Power):  # the totals are reached as slowly as the factors' rests fall
        powers = [abs(float(part.exponent + 1)) for part in law.parts if isinstance(part, Power)]
        settled = max(settled, LOG_ROUNDED_AWAY / min(1, *powers))
    return settled
