"""Local expansions: a kernel near a point p of the real axis, as Σ k_α·x^α with u = p·(1 − x).

The exponents α are exact rationals. Those that are not whole make the *singular* terms, and by
Darboux's method these alone decide the far coefficients (Flajolet and Sedgewick, Analytic
Combinatorics, chapter VI):

    a_n ~ Σ_p p^−n Σ_α k_α·[uⁿ](1 − u)^α.

The points are p = 1 and p = −R, the nearest singular point on the left. A term that is absent from
an expansion is zero by structure. One that is present and zero may have been lost to rounding.
"""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import gmpy2

from fastntk._runtime.types import Big

Exact: TypeAlias = Any  # a gmpy2.mpq
Local: TypeAlias = dict[Exact, Big]  # k_α by α

ONE = gmpy2.mpq(1)
MOST_TERMS = 4000  # of an expansion for a table; with more, a head all the way is quicker


class NoSeries(ValueError):
    """A kernel has no asymptotic series in powers. The message is the reason, as a clause."""


class TooManyTerms(Exception):
    """An expansion for a table would have more than `MOST_TERMS`."""


class Singularities(NamedTuple):
    """What is known of a kernel's expansions before any is computed."""

    # Each exponent is a sum of these and of ones. A polynomial has none.
    generators: frozenset[Exact] = frozenset()
    left_radius: Exact = math.inf  # R

    @classmethod
    def joined(cls, parts: Sequence["Singularities"]) -> "Singularities":
        """Return those of a sum or a product."""
        generators = frozenset().union(*(part.generators for part in parts))
        return cls(generators, min(part.left_radius for part in parts))


class Extent(NamedTuple):
    """Which terms of an expansion are wanted."""

    highest: Exact  # the highest exponent
    is_for_table: bool = False  # if so, terms that are negligible at every order may be left out

    @property
    def length(self) -> int:
        """The count of the whole exponents."""
        return int(self.highest) + 1


def exact(number: Any) -> Exact:
    """Return a parameter as the rational that it is."""
    return gmpy2.mpq(*number.as_integer_ratio())


def real(big: Any, number: Exact) -> Big:
    """Return a rational in a context."""
    return big.fdiv(int(number.numerator), int(number.denominator))


def regular(coefficients: Iterable[Big]) -> Local:
    """Return the expansion of a plain power series."""
    return {gmpy2.mpq(k): value for k, value in enumerate(coefficients)}


def singular(local: Local) -> Local:
    """Return the terms whose exponents are not whole."""
    return {alpha: value for alpha, value in local.items() if alpha.denominator != 1}


def combination(big: Any, weighted: Iterable[tuple[Big, Local]]) -> Local:
    """Return Σ weight·expansion."""
    pairs = collections.defaultdict(list)
    for weight, local in weighted:
        for alpha, value in local.items():
            pairs[alpha].append((weight, value))
    return {alpha: big.fdot(factors) for alpha, factors in pairs.items()}


def product(big: Any, first: Local, second: Local, extent: Extent) -> Local:
    """Return the product of two expansions, as far as both are known."""
    pairs = collections.defaultdict(list)
    ascending = sorted(second.items())
    for alpha, value in first.items():
        for beta, other in ascending:
            if alpha + beta > extent.highest:
                break
            pairs[alpha + beta].append((value, other))
        if extent.is_for_table and len(pairs) > MOST_TERMS:
            raise TooManyTerms
    return {alpha: big.fdot(factors) for alpha, factors in pairs.items()}


def inverse_gamma(big: Any, alpha: Exact) -> Big:
    """Return 1/Γ(−α) = −Γ(α + 1)·sin(πα)/π, with all its digits however near α is to a whole."""
    whole = int(alpha + ONE / 2)
    sine = (-1) ** whole * big.sinpi(real(big, alpha - whole))
    return -big.gamma(real(big, alpha + 1)) * sine / big.pi
