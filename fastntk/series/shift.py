"""A series of positive terms s_j c^j, expanded about another point.

With c = c₀ + (1 − c₀)·x, the binomial distribution shares each s_j out among the terms

    d_m = Σ_j s_j C(j, m) (1 − c₀)^m c₀^(j−m).
"""

import math

import numpy as np

from fastntk._numerics.elementary import power_of_two
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit_sums
from fastntk._runtime.types import Floats

_RESCALED = 8  # steps, in which no term grows by more than 1e60
_DEEPEST = 800  # bits below its unit, at which a term still has all its digits
_ROUNDED_GAP = 1 / 64  # from here on, a gap may be moved to make 1 − gap a float
_ABSENT = -1e300  # the exponent of a zero


def length(cosine: float, gap: float, count: int, log: float) -> float:
    """Return from which j on the share of the first `count` terms is below e^−log (Chernoff)."""
    if not cosine:
        return count
    j = count / gap * (1 + np.geomspace(1e-3, 1e6, 400))
    share = count / j
    log_cosine = math.log(cosine) if cosine < gap else math.log1p(-gap)
    divergence = share * np.log(share / gap) + (1 - share) * (np.log1p(-share) - log_cosine)
    return float(np.ceil(j[j * divergence > log].min(initial=np.inf)))


@jit_sums
def _binomial_sums(
    mantissa: Floats, exponent: Floats, stride: int, sums: Floats, powers: Floats
) -> None:
    """Write Σ_j t_j C(j, m), and use the t_j up. Their unit changes every `stride` steps."""
    units, top = np.empty(len(mantissa)), 0.0
    for m in range(len(sums)):
        terms, own, unit = mantissa[m:], exponent[m:], units[m:]
        if m % stride == 0:
            top = _ABSENT
            for i in range(len(terms)):
                terms[i], shift = math.frexp(terms[i])
                own[i] = own[i] + shift if terms[i] else _ABSENT
                top = max(top, own[i])
            for i in range(len(terms)):
                unit[i] = power_of_two(max(own[i] - top, -1000.0))
        total = 0.0
        for i in range(len(terms)):
            total += terms[i] * unit[i]
            terms[i] = terms[i] * i / (m + 1)
        sums[m], powers[m] = total, top if total else 0.0


def _stride(terms: Scaled) -> int:
    """Return for how many steps one unit serves, as the largest terms drop out one by one."""
    exponents = np.where(terms.mantissa != 0, terms.exponent, _ABSENT)
    largest = np.maximum.accumulate(exponents[::-1])[::-1]
    largest = largest[largest > _ABSENT]
    fall = (largest[:-1] - largest[1:]).max(initial=0)
    return _RESCALED if fall * _RESCALED < _DEEPEST else 1


def about(terms: Scaled, cosine: float, gap: float, count: int) -> Scaled:
    """Return d_0 … d_{count−1}. The j-th powers would magnify any error in cosine + gap."""
    terms = Scaled.join(terms, Scaled.of(np.zeros(max(count - len(terms), 0))))
    if not cosine:
        return terms[:count]
    lack = 0.0
    if gap > _ROUNDED_GAP:
        cosine = cosine if cosine < gap else 1 - gap
        gap = 1 - cosine
        lack = ((1 - gap) - cosine) / gap
    weighted, sums = terms * Scaled.powers(cosine, len(terms) - 1), Scaled.of(np.zeros(count))
    _binomial_sums(
        weighted.mantissa, weighted.exponent, _stride(weighted), sums.mantissa, sums.exponent
    )
    odds = Scaled.powers(gap, count - 1) / Scaled.powers(cosine, count - 1)
    return Scaled.of(sums.mantissa * (1 + lack * np.arange(count)), sums.exponent) * odds
