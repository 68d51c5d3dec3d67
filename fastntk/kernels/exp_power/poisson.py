"""The Gaussian kernel's coefficients, a_n = e^−c·cⁿ/n!, at real n."""

import math

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import stirling_error
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

_UNDERFLOW = 760.0  # −log a_n


def underflow(c: float) -> float:
    """Return an order from which a_n ≤ exp(−(n log(n/c) − n + c)) rounds to 0."""
    if c > 1e15:
        return math.inf
    n = c + _UNDERFLOW + math.sqrt(2 * c * _UNDERFLOW)
    for _ in range(3):  # Newton's iteration on a convex function stays above the root
        n = (n - c + _UNDERFLOW) / (math.log(n) - math.log(c))
    return math.ceil(n) + 2.0


@jit
def _fill(c: tuple[float, float], orders: Floats, mantissa: Floats, exponent: Floats) -> None:
    log_c = dd.log(Double(*c))
    for i, order in enumerate(orders):
        n = dd.of(order)
        if 0.5 < order / c[0] < 2:
            log_ratio = dd.log1p(dd.divide(dd.subtract(n, Double(*c)), Double(*c)))
        else:
            log_ratio = dd.subtract(dd.log(n), log_c)
        log = dd.subtract(dd.subtract(n, Double(*c)), dd.multiply(n, log_ratio))
        peak = dd.exp(log)
        shape = math.exp(-stirling_error(order)) / math.sqrt(2 * math.pi * order)
        for parity in range(2):
            mantissa[parity, i], exponent[parity, i] = peak.high * shape, peak.exponent


def coefficients(c: Double, n: Floats) -> Scaled:
    """Return equal rows of a_n."""
    values = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
    _fill((c.high, c.low), n, values.mantissa, values.exponent)
    return values
