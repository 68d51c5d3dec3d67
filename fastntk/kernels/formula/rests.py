"""What a formula has past its table, from differences of its values near ±1 in high precision.

For r just below 1, the m-th difference of f at 1, r, r², … is Σ a_j (1 − r^j)^m, whose weights
rise like j^m. With the table's part taken off, that bounds each rest by Markov's inequality.
"""

import itertools
import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.formula.circle import Table
from fastntk.kernels.formula.function import Function, context, log2
from fastntk.series.jets import Jets

_STEP = 200  # 1 − r is 2^−_STEP, so that the weights rise all along the ladder
_DIFFERENCES = 12
_TINY = 64  # a jet's step is 2^−_TINY of its gap
_GUARD = 192  # bits below K(1) that its terms keep, with 64 more for the formula to cancel


def _differences(values: list[Any]) -> list[Any]:
    """Return Σ_k (−1)^k C(m, k) values[k] for each m."""
    found = []
    while values:
        found.append(values[0])
        values = [x - y for x, y in itertools.pairwise(values)]
    return found


def log_rests(function: Function, table: Table, n: Floats) -> Floats:
    """Return bounds on the even and the odd rests, at orders n from the table's end on."""
    function.check_unchanged()
    count, rests = len(table.terms), np.full((2, len(n)), np.inf)
    bits = log2(function.top) - table.floor + _STEP * _DIFFERENCES + 256
    ends = [function.end(sign, bits) for sign in (1, -1)]
    big = context(bits)
    r = 1 - big.ldexp(1, -_STEP)
    right, left = (
        [big.re(end), *(big.re(function(big, sign * r**k)) for k in range(1, _DIFFERENCES + 1))]
        for sign, end in zip((1, -1), ends, strict=True)
    )
    for parity in range(2):
        terms = table.terms[parity::2]
        halves = [(x + (-1) ** parity * y) / 2 for x, y in zip(right, left, strict=True)]
        weights = [1 - r**j for j in range(parity, count, 2)]
        for m, difference in enumerate(_differences(halves)):
            rest = abs(difference - big.fsum(terms)) * big.ldexp(1, _STEP * m)
            error = big.ldexp(count ** (m + 1), table.floor)
            if m == 0 and rest <= error and not terms[-1]:  # zero, as `circle` counts it
                rests[parity] = -np.inf
                break
            log = (log2(rest + error) + 1) * math.log(2)
            rests[parity] = np.minimum(rests[parity], log - m * np.log(np.maximum(n, 1)))
            terms = [x * weight for x, weight in zip(terms, weights, strict=True)]
    return rests


def jets(function: Function, t: Floats, counts: Integers) -> Jets:
    """Return the jets, by differences over a tiny part of each gap."""
    function.check_unchanged()
    terms, top = np.zeros((2, counts.max(), len(t))), function.top.real
    for k, count in enumerate(track(counts.tolist(), "mpmath")):
        big = context(_TINY * count + _GUARD + 64 - 2 * math.log2(min(t[k], 1)))
        gap = -big.expm1(-big.mpf(t[k]))
        for side, sign in enumerate((1, -1)):
            places = (sign * (1 - gap - big.ldexp(gap * i, -_TINY)) for i in range(count))
            found = _differences([big.re(function(big, u)) / top for u in places])
            terms[side, :count, k] = [
                big.ldexp(x, _TINY * m) / math.factorial(m) for m, x in enumerate(found)
            ]
    return Jets(terms[0], terms[1], multiprecision.scaled(top), floor=2.0**-_GUARD)
