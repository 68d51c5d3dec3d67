"""exp(−x/σ) on a vector, written so that it vectorises; NumPy's does so only with AVX-512."""

import math
from typing import Any

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.simd import fma
from fastntk._runtime.types import Floats

_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))  # enough up to log(2)/2
_LN2, _LN2_REST = math.log(2), 2.3190468138462996e-17
_VANISHED = -746.0
# Adding this rounds to a whole number k, and leaves the exponent field of 2^(k + 100) in the low
# bits. That power is a normal float even where 2^k is not.
_ROUNDER, _UNDO = 1.5 * 2**52 + 1023 + 100, 2.0**-100


@jit
def decay(x: Floats, sigma: float) -> None:
    """Replace x ≥ 0 by exp(−x/σ) = 2^k·exp(r), with |r| ≤ log(2)/2."""
    for i in range(len(x)):
        exponent = max(-x[i] / sigma, _VANISHED)
        rounded: Any = np.float64(exponent * (1 / _LN2) + _ROUNDER)
        k = rounded - _ROUNDER
        r = fma(-k, _LN2_REST, fma(-k, _LN2, exponent))
        total = 0.0
        for coefficient in _SERIES:
            total = fma(total, r, coefficient)
        x[i] = total * np.int64(rounded.view(np.int64) << 52).view(np.float64) * _UNDO
