"""The functions that a kernel can fit, in enough detail to say which rows depend on others.

A Gram matrix in float64 cannot tell an eigenvalue that is zero from one that is tiny. The kernel's
form can: a network without biases has f(2x) = 2f(x), and a polynomial kernel has finitely many
features. So each kernel describes its functions as a union of terms

    f(x) = ρ(‖x‖)·a(x/‖x‖).

The functions of a sum of kernels are the union of the parts', and those of a product are the
products of the parts'. A description may always be too large. Then a solver finds fewer
dependencies than there are, and refuses the singular matrix that is left.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.gram.rows import Rows

Factor: TypeAlias = Callable[[Rows], Floats]  # a function of ‖x‖ that is never negative
Radial: TypeAlias = frozenset[tuple[Factor, float]]  # the product of factors to these exponents

EVEN, ODD = 0, 1
_MOST_TERMS = 64  # with more, no Gram matrix in float64 could reach the rank


class Term(NamedTuple):
    parity: int  # of a
    degree: float  # of the homogeneous polynomials a, or inf for every function of that parity
    radial: Radial | None  # ρ, or None for every function of ‖x‖


Space: TypeAlias = frozenset[Term]


def _norm(points: Rows) -> Floats:
    return points.norm


def norm_to(power: float) -> Radial:
    return frozenset({(_norm, power)} if power else ())


def power_of(radial: Radial | None) -> float | None:
    """Return p if ρ = ‖x‖^p."""
    if radial is None:
        return None
    power = dict(radial).get(_norm, 0.0)
    return power if radial == norm_to(power) else None


def log_radial(radial: Radial, points: Rows) -> Floats:
    """Return log ρ for each row. Where a factor vanishes, so does ρ, whatever the exponent."""
    logs = np.zeros(len(points))
    for factor, exponent in radial:
        values = factor(points)
        logs += np.where(values > 0, exponent * np.log(values + (values == 0)), -np.inf)
    return logs


def monomials(degree: int) -> Term:
    """Return the term of the kernel (x·y)^degree."""
    return Term(degree % 2, degree, norm_to(degree))


CONSTANTS: Space = frozenset({monomials(0)})
LINEAR: Space = frozenset({monomials(1)})
EVERYTHING: Space = frozenset({Term(EVEN, math.inf, None), Term(ODD, math.inf, None)})


def _contains(wide: Term, narrow: Term) -> bool:
    return (
        wide.parity == narrow.parity
        and wide.degree in (narrow.degree, math.inf)
        and wide.radial in (narrow.radial, None)
    )


def union(*spaces: Iterable[Term]) -> Space:
    """Return the functions of a sum of kernels, without the terms that lie within others."""
    terms = frozenset().union(*spaces)
    if len(terms) > _MOST_TERMS:
        return frozenset(Term(term.parity, math.inf, None) for term in terms)
    return frozenset(
        term for term in terms if not any(_contains(other, term) for other in terms - {term})
    )


def _radial_product(a: Radial | None, b: Radial | None) -> Radial | None:
    if a is None or b is None:
        return None
    exponents = dict(a)
    for factor, exponent in b:
        exponents[factor] = exponents.get(factor, 0) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def product(left: Space, right: Space) -> Space:
    """Return the functions of a product of kernels."""
    return union(
        Term(a.parity ^ b.parity, a.degree + b.degree, _radial_product(a.radial, b.radial))
        for a in left
        for b in right
    )


def scaled(space: Space, factor: Factor, exponent: float) -> Space:
    """Return the functions of `space`, each times factor^exponent."""
    return product(space, frozenset({Term(EVEN, 0, frozenset({(factor, exponent)}))}))


def with_radial(space: Iterable[Term], radial: Radial | None) -> Space:
    return union(term._replace(radial=radial) for term in space)


def homogeneity(space: Space) -> float | None:
    """Return p if every function has f(cx) = c^p·f(x) for c > 0."""
    powers = {power_of(term.radial) for term in space}
    return powers.pop() if len(powers) == 1 else None
