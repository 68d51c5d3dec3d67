"""Short Taylor series at many points near ±1 at once.

At u = e^−t, with the gap g = 1 − u, the *jet* of K(u) = Σ a_n uⁿ is its series in x at u + g·x,

    S_m = K⁽ᵐ⁾(u)·g^m/m! = Σ_n a_n C(n, m) g^m u^(n−m).

Each a_n is shared out by the binomial distribution, so the S_m are positive and add up to K(1).
They show the coefficients near n = m/g to their own relative accuracy, however far out that is.
Arrays have a row for each m, and a column for each t.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit, jit_sums
from fastntk._runtime.types import Floats

MOST = 17  # terms of a jet
GONE = 130.0  # n·t, past which a_n has no share in them
STEP = 0.13  # in log n, of a trapezoid rule that sums those shares to eps
_WIDEST = 36.0  # t; a smaller u is as good as 0
_ONSET, _ONSET_WIDTH = 56, 10  # nodes


class Jets(NamedTuple):
    """Those of K(u) and of K(−u), over a `unit` of about K(1)."""

    right: Floats
    left: Floats
    unit: Scaled
    floor: float = 1e-290  # of the terms' absolute errors
    parts: Floats | None = None  # those of K's even and odd part, if each has its own digits


def stretched_rule(last: float, step: float = STEP) -> tuple[Floats, Floats]:
    """Return nodes and weights for f(0) + f(1) + …, where f is smooth in log n, and gone at `last`.

    A sum is a trapezoid rule already. Its nodes start as the whole numbers, and then move apart.
    """
    i = np.arange(_ONSET + 2 * _ONSET_WIDTH + math.log(last + 1) / step)
    onset = np.exp((_ONSET - i) / _ONSET_WIDTH)
    further = np.exp(step * (i - _ONSET) - onset)
    return i + further, 1 + further * (step + onset / _ONSET_WIDTH)


@jit_sums
def _shared_out(orders: Floats, terms: Floats, t: Floats, out: Floats) -> None:
    work = np.empty(len(orders))
    for k in range(len(t)):
        rate = min(t[k], _WIDEST)
        shares = work[: np.searchsorted(orders, len(out) + GONE / rate)]
        for i in range(len(shares)):
            shares[i] = terms[i] * elementary.exp(-orders[i] * rate)
        for m in range(len(out)):
            total, odds = 0.0, math.expm1(rate) / (m + 1)
            for i in range(len(shares)):
                total += shares[i]
                shares[i] *= (orders[i] - m) * odds
            out[m, k] = total


def of_terms(orders: Floats, terms: Floats, t: Floats, count: int) -> Floats:
    """Return the jets of Σ terms·u^orders, for orders that ascend."""
    out = np.empty((count, len(t)))
    _shared_out(np.ascontiguousarray(orders), np.ascontiguousarray(terms), t, out)
    return out


@jit
def product(a: Floats, b: Floats) -> Floats:
    """Return as many terms as `a` has."""
    out = np.zeros(a.shape)
    for m in range(len(a)):
        for j in range(m + 1):
            x, y, total = a[j], b[m - j], out[m]
            for k in range(len(total)):
                total[k] += x[k] * y[k]
    return out


def compose(outer: Floats, inner: Floats) -> Floats:
    """Return outer(inner(x)) by Horner's rule. The constant term of `inner` counts as 0."""
    total = outer[-1:]
    for m in range(len(outer) - 2, -1, -1):
        total = np.vstack([outer[m], product(total, inner[1:])])
    return total
