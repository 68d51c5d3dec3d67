"""The Taylor shift of a series of positive terms: its expansion about another point.

Let c₀ lie in [0, 1), with the gap g = 1 − c₀. At c = c₀ + g·x the series Σ s_j c^j is Σ d_m x^m,

    d_m = Σ_j s_j C(j, m) g^m c₀^(j−m).

So the binomial distribution shares each s_j out among the d_m, and nothing cancels. The shares of
all j go from one m to the next together, by C(j, m + 1) = C(j, m)·(j − m)/(m + 1). The *orders* j
need not be whole, so that the nodes of a quadrature may stand for a long series.

`about` gives thousands of terms at one point, for which each share needs an exponent of its own.
`about_many` gives a few terms at hundreds of points, for which floats are enough, and far quicker.
"""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit, jit_sums
from fastntk._runtime.types import Floats

GONE = 130.0  # j·t for c₀ = e^−t, past which s_j has no share in the few terms of `about_many`
_LARGEST_T = 36.0  # a c₀ below e^−36 is as good as 0
_RESCALE_EVERY = 8  # steps, in which no share of an order below 1e15 grows by more than 1e120
_DEEPEST = 800  # bits below the common unit, at which a share still has all its digits
_LOWEST_UNIT = -1000.0  # the exponent that stands for any lower one, as such a share adds nothing
_WIDE_GAP = 1 / 64  # from here on, a gap may be moved by a rounding to make 1 − gap a float
_ABSENT = -1e300  # the exponent of a zero


@jit_sums
def _sum_and_step(
    orders: Floats, shares: Floats, units: Floats | None, m: int, odds: float
) -> float:
    """Return Σ shares·units, and multiply each share by odds·(j − m)/(m + 1) for its order j."""
    total = 0.0
    factor = odds / (m + 1)
    for i in range(len(shares)):
        total += shares[i] if units is None else shares[i] * units[i]
        shares[i] *= (orders[i] - m) * factor
    return total


@jit
def _about_many(orders: Floats, terms: Floats, t: Floats, out: Floats) -> None:
    """Write d_m = Σ_j s_j c₀^j·C(j, m)·(g/c₀)^m to out[m, k], for c₀ = e^(−t_k)."""
    work = np.empty(len(orders))
    for k in range(len(t)):
        rate = min(t[k], _LARGEST_T)
        shares = work[: np.searchsorted(orders, len(out) + GONE / rate)]
        for i in range(len(shares)):
            shares[i] = terms[i] * elementary.exp(-orders[i] * rate)
        odds = math.expm1(rate)
        for m in range(len(out)):
            out[m, k] = _sum_and_step(orders, shares, None, m, odds)


def about_many(orders: Floats, terms: Floats, t: Floats, count: int) -> Floats:
    """Return d_0 … d_{count−1} in rows, with a column for each c₀ = e^−t. The orders ascend."""
    shifted = np.empty((count, len(t)))
    _about_many(np.ascontiguousarray(orders), np.ascontiguousarray(terms), t, shifted)
    return shifted


@jit
def _rescale(shares: Floats, exponents: Floats, units: Floats) -> float:
    """Bring each share back near 1, and return the largest exponent.

    Each unit is set to its share's power of two over the largest.
    """
    top = _ABSENT
    for i in range(len(shares)):
        shares[i], change = math.frexp(shares[i])
        exponents[i] = exponents[i] + change if shares[i] else _ABSENT
        top = max(top, exponents[i])
    for i in range(len(shares)):
        units[i] = elementary.power_of_two(max(exponents[i] - top, _LOWEST_UNIT))
    return top


@jit
def _binomial_sums(
    orders: Floats,
    shares: Floats,
    exponents: Floats,
    rescale_every: int,
    sums: Floats,
    sum_exponents: Floats,
) -> None:
    """Write Σ_j t_j C(j, m) for each m, where t_j = shares·2^exponents. The t_j are used up."""
    units = np.empty(len(shares))
    top = 0.0
    for m in range(len(sums)):
        first = np.searchsorted(orders, m - 0.5)  # earlier orders have C(j, m) = 0
        if m % rescale_every == 0:
            top = _rescale(shares[first:], exponents[first:], units[first:])
        sums[m] = _sum_and_step(orders[first:], shares[first:], units[first:], m, 1.0)
        sum_exponents[m] = top if sums[m] else 0.0


def _steps_of_one_unit(terms: Scaled) -> int:
    """Return for how many steps one unit serves, as the largest terms drop out one by one."""
    exponents = np.where(terms.mantissa != 0, terms.exponent, _ABSENT)
    largest_from = np.maximum.accumulate(exponents[::-1])[::-1]
    largest_from = largest_from[largest_from > _ABSENT]
    steepest_fall = (largest_from[:-1] - largest_from[1:]).max(initial=0)
    return _RESCALE_EVERY if steepest_fall * _RESCALE_EVERY < _DEEPEST else 1


def binomial_sums(orders: Floats, terms: Scaled, count: int) -> Scaled:
    """Return Σ_j t_j C(j, m) for m < count. The orders ascend, and are whole below `count`."""
    sums = Scaled(np.empty(count), np.empty(count))
    _binomial_sums(
        orders,
        terms.mantissa.copy(),
        terms.exponent.copy(),
        _steps_of_one_unit(terms),
        sums.mantissa,
        sums.exponent,
    )
    return sums


def about(terms: Scaled, cosine: float, gap: float, count: int) -> Scaled:
    """Return d_0 … d_{count−1} about c₀ = cosine, for the terms s_0, s_1, …."""
    padding = Scaled.of(np.zeros(max(count - len(terms), 0)))
    terms = Scaled.join(terms, padding)
    if not cosine:
        return terms[:count]

    # The j-th powers would magnify any error in cosine + gap = 1. So the smaller of the two gives
    # the other, and what rounding takes from the gap is put back in its m-th power.
    gap_error = 0.0
    if gap > _WIDE_GAP:
        if cosine >= gap:
            cosine = 1 - gap
        gap = 1 - cosine
        gap_error = ((1 - gap) - cosine) / gap

    weighted = terms * Scaled.powers(cosine, len(terms) - 1)
    sums = binomial_sums(np.arange(float(len(terms))), weighted, count)
    corrected = Scaled.of(sums.mantissa * (1 + gap_error * np.arange(count)), sums.exponent)
    return corrected * (Scaled.powers(gap, count - 1) / Scaled.powers(cosine, count - 1))


def length(cosine: float, gap: float, count: int, log: float) -> float:
    """Return the order from which on s_j gives the first `count` terms less than e^−log of itself.

    By Chernoff's bound (1952) that share is at most e^(−j·D), where D is the Kullback–Leibler
    divergence between coins with the biases count/j and g.
    """
    if not cosine:
        return count
    j = count / gap * (1 + np.geomspace(1e-3, 1e6, 400))  # candidates, 5% apart
    bias = count / j
    log_cosine = math.log(cosine) if cosine < gap else math.log1p(-gap)
    divergence = bias * np.log(bias / gap) + (1 - bias) * (np.log1p(-bias) - log_cosine)
    return float(np.ceil(j[j * divergence > log].min(initial=np.inf)))


def log_binomials(orders: Floats, count: int) -> Floats:
    """Return log C(j, m), with a row for each m from 1 to count − 1 and a column for each order."""
    m = np.arange(1.0, count)[:, None]
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(orders - m + 1, 0) / m).cumsum(axis=0))
