"""The functions that a kernel can fit, in enough detail to say which rows depend on others.

A Gram matrix in float64 cannot tell an eigenvalue that is zero from one that is tiny. The kernel's
form can: a network without biases has f(2x) = 2f(x), and a polynomial kernel has finitely many
features. So each kernel describes its functions as a union of terms

    f(x) = ρ(‖x‖)·a(x/‖x‖),

with a *radial* part ρ and an *angular* part a. A `Term` stands for all such functions with one ρ,
or with any, where a is any polynomial of one degree, or any function of one parity. A `Space` is a
set of terms, and stands for all sums of their functions.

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
Radial: TypeAlias = frozenset[tuple[Factor, float]]  # ρ, as a product of factors to exponents

EVEN = 0
ODD = 1
_MOST_TERMS = 64  # with more, no Gram matrix in float64 could reach the rank


class Term(NamedTuple):
    """A set of functions ρ(‖x‖)·a(x/‖x‖)."""

    parity: int  # of a, `EVEN` or `ODD`
    degree: float  # of the homogeneous polynomials a, or inf for every function of that parity
    radial: Radial | None  # ρ, or None for every function of ‖x‖


Space: TypeAlias = frozenset[Term]


def _norm(points: Rows) -> Floats:
    return points.norm


def norm_to(power: float) -> Radial:
    """Return ρ = ‖x‖^power."""
    return frozenset({(_norm, power)} if power else ())


def _power_of_norm(radial: Radial | None) -> float | None:
    """Return p if ρ = ‖x‖^p, and else None."""
    if radial is None:
        return None
    power = dict(radial).get(_norm, 0.0)
    return power if radial == norm_to(power) else None


def log_radial(radial: Radial, points: Rows) -> Floats:
    """Return log ρ for each row. Where a factor vanishes, so does ρ, whatever the exponent."""
    logs = np.zeros(len(points))
    for factor, exponent in radial:
        values = factor(points)
        is_positive = values > 0
        logs += np.where(is_positive, exponent * np.log(np.where(is_positive, values, 1)), -np.inf)
    return logs


def monomials(degree: int) -> Term:
    """Return the term of the kernel (x·y)^degree."""
    return Term(parity=degree % 2, degree=degree, radial=norm_to(degree))


def _every_function(parity: int) -> Term:
    return Term(parity, degree=math.inf, radial=None)


CONSTANTS: Space = frozenset({monomials(0)})
LINEAR: Space = frozenset({monomials(1)})
EVERYTHING: Space = frozenset({_every_function(EVEN), _every_function(ODD)})


def _contains(wide: Term, narrow: Term) -> bool:
    """Say whether every function of one term is plainly a function of the other."""
    return (
        wide.parity == narrow.parity
        and wide.degree in (narrow.degree, math.inf)
        and wide.radial in (narrow.radial, None)
    )


def union(*spaces: Iterable[Term]) -> Space:
    """Return the functions of a sum of kernels, without the terms that lie within others."""
    terms = frozenset().union(*spaces)
    if len(terms) > _MOST_TERMS:
        return frozenset(_every_function(term.parity) for term in terms)
    return frozenset(
        term for term in terms if not any(_contains(other, term) for other in terms - {term})
    )


def _radial_product(left: Radial | None, right: Radial | None) -> Radial | None:
    if left is None or right is None:
        return None
    exponents = dict(left)
    for factor, exponent in right:
        exponents[factor] = exponents.get(factor, 0) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def _term_product(left: Term, right: Term) -> Term:
    return Term(
        parity=(left.parity + right.parity) % 2,
        degree=left.degree + right.degree,
        radial=_radial_product(left.radial, right.radial),
    )


def product(left: Space, right: Space) -> Space:
    """Return the functions of a product of kernels."""
    return union(_term_product(first, second) for first in left for second in right)


def scaled(space: Space, factor: Factor, exponent: float) -> Space:
    """Return the functions of `space`, each times factor^exponent."""
    multiplier = Term(EVEN, degree=0, radial=frozenset({(factor, exponent)}))
    return product(space, frozenset({multiplier}))


def with_radial(space: Iterable[Term], radial: Radial | None) -> Space:
    """Return the functions with the same angular parts, and with one ρ in place of their own."""
    return union(term._replace(radial=radial) for term in space)


def homogeneity(space: Space) -> float | None:
    """Return p if every function has f(cx) = c^p·f(x) for c > 0, and else None."""
    powers = {_power_of_norm(term.radial) for term in space}
    return powers.pop() if len(powers) == 1 else None
