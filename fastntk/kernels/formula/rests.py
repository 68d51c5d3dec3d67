"""What a formula has past its table, from differences of its values near ±1 in high precision.

For r just below 1, the m-th difference of f at 1, r, r², … is Σ a_j (1 − r^j)^m, which is
(1 − r)^m times the moment Σ a_j j^m. With the table's part taken off, that moment over n^m bounds
the rest from order n on, by Markov's inequality. See docs/methods.md, "Past the table".
"""

import itertools
import math
from typing import Any

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats, Integers
from fastntk.kernels.formula.circle import Table
from fastntk.kernels.formula.function import Function, context, log2
from fastntk.series.jets import Jets

_STEP_BITS = 200  # 1 − r is 2^−200, so that 1 − r^j is j·(1 − r) at every order that is asked for
_LAST_MOMENT = 12
_GUARD_BITS = 256  # that the formula itself may cancel in a moment

_JET_STEP_BITS = 64  # a jet's differences are over 2^−64 of its gap
_JET_BITS = 192  # below K(1), that a jet's terms keep
_JET_GUARD_BITS = 64  # that the formula itself may cancel in a jet


def _differences(values: list[Big]) -> list[Big]:
    """Return Σ_k (−1)^k C(m, k) values[k] for each m."""
    differences = []
    while values:
        differences.append(values[0])
        values = [x - y for x, y in itertools.pairwise(values)]
    return differences


def _log_rests_of_parity(
    big: Any, table: Table, parity: int, r: Big, values: list[Big], n: Floats
) -> Floats:
    """Return the least bound that any moment gives, from that parity's part of f at 1, r, r², …."""
    count = len(table.terms)
    weights = [1 - r**j for j in range(parity, count, 2)]
    weighted_terms = table.terms[parity::2]  # a_j (1 − r^j)^m
    logs = np.full(len(n), np.inf)
    for m, difference in enumerate(_differences(values)):
        moment = abs(difference - big.fsum(weighted_terms)) * big.ldexp(1, _STEP_BITS * m)
        error = big.ldexp(count ** (m + 1), table.floor)  # from the errors of the table's terms
        if m == 0 and moment <= error and not weighted_terms[-1]:
            return np.full(len(n), -np.inf)  # the parity has ended, as `circle` counts zeros
        log_moment = (log2(moment + error) + 1) * math.log(2)
        logs = np.minimum(logs, log_moment - m * np.log(np.maximum(n, 1)))
        weighted_terms = [x * weight for x, weight in zip(weighted_terms, weights, strict=True)]
    return logs


def log_rests(function: Function, table: Table, n: Floats) -> Floats:
    """Return bounds on the logarithms of the even and the odd rests, from the table's end on."""
    function.check_unchanged()
    bits = log2(function.top) - table.floor + _STEP_BITS * _LAST_MOMENT + _GUARD_BITS
    top = function.end(1, bits)
    bottom = function.end(-1, bits)
    big = context(bits)
    r = 1 - big.ldexp(1, -_STEP_BITS)
    points = [r**k for k in range(1, _LAST_MOMENT + 1)]
    right = [big.re(top), *(big.re(function(big, u)) for u in points)]
    left = [big.re(bottom), *(big.re(function(big, -u)) for u in points)]
    rows = []
    for parity, sign in enumerate((1, -1)):
        values = [(x + sign * y) / 2 for x, y in zip(right, left, strict=True)]
        rows.append(_log_rests_of_parity(big, table, parity, r, values, n))
    return np.array(rows)


def _jet(function: Function, sign: int, t: float, count: int) -> list[Big]:
    """Return so many terms of the jet of f(sign·u)/f(1) at u = e^−t, by backward differences."""
    for_gap = -2 * math.log2(min(t, 1))
    big = context(_JET_STEP_BITS * count + _JET_BITS + _JET_GUARD_BITS + for_gap)
    gap = -big.expm1(-big.mpf(t))
    points = [1 - gap - big.ldexp(gap * i, -_JET_STEP_BITS) for i in range(count)]
    values = [big.re(function(big, sign * u)) / function.top.real for u in points]
    return [
        big.ldexp(difference, _JET_STEP_BITS * m) / math.factorial(m)
        for m, difference in enumerate(_differences(values))
    ]


def jets(function: Function, t: Floats, counts: Integers) -> Jets:
    """Return the formula's jets at each t, with so many terms."""
    function.check_unchanged()
    right = np.zeros((counts.max(), len(t)))
    left = np.zeros_like(right)
    for k, count in enumerate(track(counts.tolist(), "mpmath")):
        right[:count, k] = _jet(function, 1, t[k], count)
        left[:count, k] = _jet(function, -1, t[k], count)
    return Jets(right, left, multiprecision.scaled(function.top.real), floor=2.0**-_JET_BITS)
