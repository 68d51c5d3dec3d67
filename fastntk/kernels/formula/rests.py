"""What a formula has past its table: its values near ±1 less the table's, in high precision.

For r just below 1, the m-th difference of f at 1, r, r², … is Σ a_j (1 − r^j)^m, whose weights
rise like j^m. With the table's part taken off, that bounds each rest by Markov's inequality.
"""

import itertools
import math
from typing import Any

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.formula.circle import Table
from fastntk.kernels.formula.function import Function, context, log2

_STEP = 200  # 1 − r is 2^−_STEP, so that the weights rise all along the ladder
_DIFFERENCES = 12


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
