"""The Gaussian kernel's coefficients, which are Poisson's probabilities e^−c·cⁿ/n!, at real n.

With δ(n) the error of Stirling's formula for log n!,

    a_n = exp(n − c − n·log(n/c))·e^−δ(n)/√(2πn).

This is the form of Loader ("Fast and accurate computation of binomial probabilities", 2000). The
first exponent may be huge, so it is computed with 31 digits.
"""

import math

from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import stirling_error
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats

_UNDERFLOW = 760.0  # −log of a number that rounds to 0 with room to spare
_LAST_ORDER = 1e15  # on offer; a larger c has its peak beyond it


def underflow(c: float) -> float:
    """Return an order from which every a_n rounds to 0, by the bound exp(n − c − n·log(n/c))."""
    if c > _LAST_ORDER:
        return math.inf
    n = c + _UNDERFLOW + math.sqrt(2 * c * _UNDERFLOW)
    for _ in range(3):  # Newton's iteration on a convex function stays above the root
        n = (n - c + _UNDERFLOW) / (math.log(n) - math.log(c))
    return math.ceil(n) + 2.0


@jit
def _write_coefficients(
    c_high: float, c_low: float, orders: Floats, mantissa: Floats, exponent: Floats
) -> None:
    """Write a_n = exp(n − c − n·log(n/c))·e^−δ(n)/√(2πn) to the rows of both parities."""
    c = Double(c_high, c_low)
    log_c = dd.log(c)
    for i, order in enumerate(orders):
        n = dd.of(order)
        excess = dd.subtract(n, c)
        if 0.5 < order / c_high < 2:  # where log n − log c would cancel
            log_ratio = dd.log1p(dd.divide(excess, c))
        else:
            log_ratio = dd.subtract(dd.log(n), log_c)
        exponential = dd.exp(dd.subtract(excess, dd.multiply(n, log_ratio)))
        factor = math.exp(-stirling_error(order)) / math.sqrt(2 * math.pi * order)
        for parity in range(2):
            mantissa[parity, i] = exponential.high * factor
            exponent[parity, i] = exponential.exponent


def coefficients(c: Double, n: Floats) -> Scaled:
    """Return a_n at real orders of the tail, as two equal rows for the two parities."""
    values = Scaled.empty((2, len(n)))
    _write_coefficients(c.high, c.low, n, values.mantissa, values.exponent)
    return values
