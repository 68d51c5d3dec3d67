"""[zⁿ] exp(−c (1 − z)^a) for a < 1, from the jump across the cut, where that hardly oscillates.

In the octave from 2^e on, let λ = c/2^(ea) and ω = 2^e (e^t − 1). The jump is

    exp(−λω^a cos πa) sin(λω^a sin πa).
"""

import math

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics import elementary
from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import cuts
from fastntk.coefficients.interface import FAR

# The trapezoid rule's error comes from |ω| near 28, so λ·28^a must be small. If a is small, it is
# enough for a·λ to be.
_ERROR_AT, _MOST_THERE, _MOST_SLOPE = 28.0, 2.5, 0.05


def first_order(a: float, c: float) -> float:
    """Return the power of two from which on this method keeps its digits."""
    most = max(_MOST_THERE / _ERROR_AT**a, _MOST_SLOPE / a)
    octave = max(math.log2(c) - math.log2(most), 0) / a
    return 2.0 ** math.ceil(octave) if octave < math.log2(FAR) else math.inf


@jit
def _jumps(
    a: float, c: tuple[float, float], n: Floats, low: int, jumps: Floats, units: Floats
) -> None:
    """Fill the row of each octave that n visits. The factor e^−λ·λ·sin πa, which may be beyond
    float64's range, goes to `units`, as a mantissa and an exponent."""
    sine, versine = math.sin(math.pi * min(a, 1 - a)), 2 * math.sin(math.pi * a / 2) ** 2
    for order in n:
        e = cuts.octave(order)
        row, unit = jumps[e - low], units[e - low]
        if unit[0]:
            continue
        log_shrink = dd.multiply(dd.multiply(dd.of(-a), dd.of(float(e))), dd.LN2)
        wide_level = dd.times(dd.wide(Double(*c), 0.0), dd.exp(log_shrink))
        level = dd.narrow(wide_level, 0.0)
        factor = dd.times(wide_level, dd.exp(Double(-level.high, -level.low)))
        unit[0], _, unit[1] = dd.times(factor, dd.wide(dd.of(sine), 0.0))
        for j in range(len(row)):
            row[j] = cuts.node(cuts.PER_OCTAVE * e - cuts.REACH + j)
        for j in range(len(row)):
            omega = elementary.expm1(row[j]) * elementary.power_of_two(float(e))
            row[j] = a * elementary.log(omega)
        for j in range(len(row)):
            power = elementary.exp(row[j])
            lift, phase = versine * power - elementary.expm1(row[j]), level.high * sine * power
            sinc = math.sin(phase) / phase if phase > 1e-9 else 1.0
            row[j] = elementary.exp(level.high * lift) * power * sinc


@jit
def _apply(units: Floats, n: Floats, low: int, mantissa: Floats, exponent: Floats) -> None:
    for i, order in enumerate(n):
        unit = units[cuts.octave(order) - low]
        for parity in range(2):
            mantissa[parity, i] *= unit[0]
            exponent[parity, i] += unit[1]


def coefficients(a: float, c: Double, n: Floats) -> Scaled:
    """Return equal rows of a_n, at real orders from `first_order` on."""
    low, high = ((node + cuts.REACH) // cuts.PER_OCTAVE for node in cuts.node_range(n))
    count = cuts.node_count(62 / (1 + a))  # toward t = 0 the integrand falls like t^(1 + a)
    jumps, units = np.empty((high - low + 1, count)), np.zeros((high - low + 1, 2))
    _jumps(a, (c.high, c.low), n, low, jumps, units)
    sums = cuts.integrate(n, jumps.reshape(1, -1), -low * count, count, count)
    _apply(units, n, low, sums.mantissa, sums.exponent)
    return sums
