"""[zⁿ] exp(−c (1 − z)^a) for a < 1, from the jump across the cut, where that hardly oscillates.

`coefficients.cuts` takes the integral. For the orders of the octave from 2^e on, let λ = c/2^(ea)
and ω = 2^e (e^t − 1). The jump at z = e^t is

    exp(−λω^a cos πa) sin(λω^a sin πa) = unit·shape,

    unit = λ e^−λ sin πa        shape = exp(λ (1 − ω^a cos πa))·ω^a·sinc(λω^a sin πa).

The unit may lie beyond float64's range, and needs λ to more digits than a float has. The shape is
moderate.
"""

import math

import numpy as np

from fastntk._numerics import double_double as dd
from fastntk._numerics import elementary
from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import cuts
from fastntk.coefficients.interface import FAR

_ERROR_OMEGA = 28.0  # the |ω| from which the trapezoid rule's error comes
_MOST_PHASE = 2.5  # λ·|ω|^a there, up to which that error stays below a rounding
_MOST_SLOPE = 0.05  # a·λ, up to which it does so too, as ω^a then hardly changes
_SMALL_PHASE = 1e-9  # below which the sinc is 1 to a rounding
_DEPTH = 62  # octaves by which the integrand has fallen at the last node


def first_order(a: float, c: float) -> float:
    """Return the power of two from which on this method keeps its digits, or inf."""
    largest_lambda = max(_MOST_PHASE / _ERROR_OMEGA**a, _MOST_SLOPE / a)
    octave = max(math.log2(c) - math.log2(largest_lambda), 0) / a
    return 2.0 ** math.ceil(octave) if octave < math.log2(FAR) else math.inf


@inline
def _lambda_and_unit(a: float, c: Double, sine: float, e: int) -> tuple[float, dd.Wide]:
    """Return λ = c/2^(ea), and the unit λ e^−λ sin πa."""
    log_shrink = dd.multiply(dd.multiply(dd.of(-a), dd.of(float(e))), dd.LN2)
    wide_lambda = dd.times(dd.wide(c, 0.0), dd.exp(log_shrink))
    lam = dd.narrow(wide_lambda, 0.0)
    damped = dd.times(wide_lambda, dd.exp(Double(-lam.high, -lam.low)))
    return lam.high, dd.times(damped, dd.wide(dd.of(sine), 0.0))


@inline
def _set_shape(a: float, lam: float, sine: float, versine: float, e: int, out: Floats) -> None:
    """Write the shape at the nodes of octave e. The loops are apart so that the second vectorises.

    With the versine 1 − cos πa, the bracket 1 − ω^a cos πa is versine·ω^a − (ω^a − 1).
    """
    for j in range(len(out)):
        out[j] = cuts.node(cuts.PER_OCTAVE * e - cuts.REACH + j)
    for j in range(len(out)):
        omega = elementary.expm1(out[j]) * elementary.power_of_two(float(e))
        out[j] = a * elementary.log(omega)
    for j in range(len(out)):
        log_power = out[j]
        power = elementary.exp(log_power)  # ω^a
        bracket = versine * power - elementary.expm1(log_power)
        phase = lam * sine * power
        sinc = math.sin(phase) / phase if phase > _SMALL_PHASE else 1.0
        out[j] = elementary.exp(lam * bracket) * power * sinc


@jit
def _set_jumps(
    a: float,
    c: tuple[float, float],
    n: Floats,
    lowest: int,
    shapes: Floats,
    unit_mantissas: Floats,
    unit_exponents: Floats,
) -> None:
    """Write the jump of each octave e that n visits to row e − lowest. The units start as zeros."""
    sine = math.sin(math.pi * min(a, 1 - a))
    versine = 2 * math.sin(math.pi * a / 2) ** 2
    for order in n:
        e = cuts.octave(order)
        row = e - lowest
        if not unit_mantissas[row]:
            lam, unit = _lambda_and_unit(a, Double(*c), sine, e)
            unit_mantissas[row] = unit.high
            unit_exponents[row] = unit.exponent
            _set_shape(a, lam, sine, versine, e, shapes[row])


@jit
def _multiply_by_units(
    n: Floats,
    lowest: int,
    unit_mantissas: Floats,
    unit_exponents: Floats,
    mantissa: Floats,
    exponent: Floats,
) -> None:
    """Multiply both parities of each order by the unit of its octave."""
    for i, order in enumerate(n):
        row = cuts.octave(order) - lowest
        for parity in range(2):
            mantissa[parity, i] *= unit_mantissas[row]
            exponent[parity, i] += unit_exponents[row]


def coefficients(a: float, c: Double, n: Floats) -> Scaled:
    """Return a_n in two equal rows, one for each parity, at real orders from `first_order` on."""
    lowest, highest = cuts.octave_range(n)
    rows = highest - lowest + 1
    count = cuts.node_count(_DEPTH / (1 + a))  # toward t = 0 the integrand falls like t^(1 + a)
    shapes = np.empty((rows, count))
    units = Scaled(np.zeros(rows), np.zeros(rows))
    _set_jumps(a, (c.high, c.low), n, lowest, shapes, units.mantissa, units.exponent)
    # The octaves share no jumps, so their rows go end to end.
    sums = cuts.integrate(n, shapes.reshape(1, -1), -lowest * count, stride=count, count=count)
    _multiply_by_units(n, lowest, units.mantissa, units.exponent, sums.mantissa, sums.exponent)
    return sums
