"""From a kernel's local expansions to the series of its coefficients or eigenvalues in powers.

A term (1 ∓ u)^α has the coefficients and, on the sphere of R^d, the eigenvalues

    a_n = (±1)ⁿ/Γ(−α) · Γ(n − α)/Γ(n + 1)
    λ_n = (±1)ⁿ/Γ(−α) · 2^(α+d−2) Γ(d/2) Γ(α + (d−1)/2)/√π · Γ(n − α)/Γ(n + α + d − 1).

Either ratio of gamma functions is a power of n times a series in 1/n, whose coefficients are exact
rationals. A singular point beyond −1 adds only what falls geometrically, so it leaves the series.
"""

import collections
import functools
import heapq
import math
from typing import Any, NamedTuple

import gmpy2
import mpmath

from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact, Extent, Local, NoSeries
from fastntk.reference.model import Model
from fastntk.reference.settling import settled

_LOSS = 40  # a first guess, in bits
_LOSS_PER_TERM = 3


class Term(NamedTuple):
    """(even or odd)·n^−power."""

    power: Exact
    even: Big
    odd: Big


@functools.cache
def _bernoulli(k: int) -> Exact:
    return gmpy2.mpq(*mpmath.bernfrac(k))


def _gamma_ratio(p: Exact, q: Exact, length: int) -> list[Exact]:
    """Return the c_k in Γ(n + p)/Γ(n + q) ~ n^(p−q)·Σ c_k·n^−k.

    By DLMF 5.11.8 the sum is exp Σ_{k≥1} (−1)^(k+1)·(B_{k+1}(p) − B_{k+1}(q))/(k(k + 1))·n^−k.
    """
    differences = [p**j - q**j for j in range(length + 1)]
    slopes = []  # k times the exponent's coefficient, from k = 1
    for m in range(2, length + 1):
        of_bernoulli = sum(
            math.comb(m, j) * _bernoulli(m - j) * differences[j] for j in range(m + 1)
        )
        slopes.append((-1) ** m * of_bernoulli / m)
    series = [ONE]
    for k in range(1, length):
        series.append(sum(slopes[j] * series[k - 1 - j] for j in range(k)) / k)
    return series


def _divided(series: list[Exact], shift: Exact) -> list[Exact]:
    """Return a series in 1/n over 1 + shift/n."""
    quotient = [series[0]]
    for value in series[1:]:
        quotient.append(value - shift * quotient[-1])
    return quotient


class _Transfer:
    """The map from terms x^α, with α from `lowest` to `highest`, to powers of n."""

    def __init__(self, dim: int | None, lowest: Exact, highest: Exact) -> None:
        self._dim = dim
        self._last_power = self._first_power(highest)
        self._length = int(self._last_power - self._first_power(lowest)) + 1
        self._ratios: dict[Exact, list[Exact]] = {}

    def _shift_below(self, alpha: Exact) -> Exact:
        """Return the q in the ratio Γ(n − α)/Γ(n + q)."""
        return ONE if self._dim is None else alpha + self._dim - 1

    def _first_power(self, alpha: Exact) -> Exact:
        return alpha + self._shift_below(alpha)

    def _ratio(self, alpha: Exact) -> list[Exact]:
        """Return the series of the ratio of gamma functions, if possible from that of α − 1."""
        if alpha not in self._ratios:
            if alpha - 1 in self._ratios:
                series = _divided(self._ratios[alpha - 1], -alpha)
                if self._dim is not None:
                    series = _divided(series, self._shift_below(alpha - 1))
            else:
                length = min(self._length, int(self._last_power - self._first_power(alpha)) + 1)
                series = _gamma_ratio(-alpha, self._shift_below(alpha), length)
            self._ratios[alpha] = series
        return self._ratios[alpha]

    def _factor(self, big: Any, alpha: Exact) -> Big:
        """Return what stands before the ratio of gamma functions."""
        factor = local.inverse_gamma(big, alpha)
        if self._dim is None:
            return factor
        d = self._dim
        gammas = big.gamma(big.mpf(d) / 2) * big.gamma(local.real(big, alpha + (d - ONE) / 2))
        return factor * big.ldexp(2 ** local.real(big, alpha), d - 2) * gammas / big.sqrt(big.pi)

    def __call__(self, big: Any, expansion: Local) -> dict[Exact, Big]:
        """Return the constant of each power of 1/n that an expansion's singular terms give."""
        pairs = collections.defaultdict(list)
        for alpha, value in sorted(local.singular(expansion).items()):
            amplitude = value * self._factor(big, alpha)
            for k, rational in enumerate(self._ratio(alpha)):
                power = self._first_power(alpha) + k
                if power > self._last_power:
                    break
                if rational:
                    pairs[power].append((amplitude, local.real(big, rational)))
        return {power: big.fdot(factors) for power, factors in pairs.items()}


def _highest(generators: frozenset[Exact], count: int) -> Exact:
    """Return the least exponent up to which a kernel could have so many singular terms."""
    waiting = sorted(generators)
    seen = set(waiting)
    while True:
        alpha = heapq.heappop(waiting)
        if alpha.denominator != 1:
            count -= 1
            if not count:
                return alpha
        for later in {alpha + step for step in (*generators, ONE)} - seen:
            seen.add(later)
            heapq.heappush(waiting, later)


def _constants(
    big: Any, model: Model, transfer: _Transfer, extent: Extent
) -> dict[tuple[Exact, int], Big]:
    """Return the constants by their power and parity, without those that vanish by structure.

    Each summand is transferred alone, lest one that is even should drown the odd terms of another.
    """
    constants: dict[tuple[Exact, int], Big] = collections.defaultdict(int)
    for weight, part in model.summands(big):
        singularities = part.singularities()
        if not singularities.generators:
            continue
        right = transfer(big, part.local(big, ONE, extent))
        left = (
            transfer(big, part.local(big, -ONE, extent)) if singularities.left_radius == 1 else {}
        )
        for parity in part.endless_parities():
            both = local.combination(big, [(weight, right), (weight * (-1) ** parity, left)])
            for power, value in both.items():
                constants[power, parity] += value
    return constants


def _terms_within(
    model: Model, dim: int | None, highest: Exact, most: int, bits: int
) -> list[Term]:
    """Return the terms that the exponents up to `highest` decide, from at most so many powers."""
    transfer = _Transfer(dim, min(model.singularities().generators), highest)
    keys: list[tuple[Exact, int]] = []

    def compute(big: Any) -> list[Big]:
        constants = _constants(big, model, transfer, Extent(highest))
        last_power = sorted({power for power, _ in constants})[:most][-1]
        keys[:] = sorted(key for key in constants if key[0] <= last_power)
        return [constants[key] for key in keys]

    values = settled(compute, bits, _LOSS + _LOSS_PER_TERM * most, may_vanish=True)
    constants = dict(zip(keys, values, strict=True))
    powers = sorted({power for (power, _), value in constants.items() if value})
    return [Term(p, constants.get((p, 0), 0), constants.get((p, 1), 0)) for p in powers]


def first_terms(model: Model, count: int, dim: int | None, bits: int) -> list[Term]:
    """Return so many terms of the series, none of which is zero in both parities."""
    generators = model.singularities().generators
    if not generators:
        raise NoSeries("it is a polynomial")
    # Past the circle, each exponent of an expansion brings two powers of the degree.
    exponents = count if dim in (None, 2) else count // 2 + 1
    powers = count
    while True:
        terms = _terms_within(model, dim, _highest(generators, exponents), powers, bits)
        if len(terms) >= count:
            return terms[:count]
        exponents *= 2
        powers += count - len(terms)
