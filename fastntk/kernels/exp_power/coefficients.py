"""The coefficients of K(z) = exp(−c (1 − z)^a), where a = γ/2 and c = 2^a/σ.

They form the discrete stable distribution (Steutel and van Harn, Ann. Probab. 7, 1979). This file
only chooses the method:

    the head                                  `recurrence`
    the tail at a = 1, the Gaussian kernel    `poisson`
    the tail while c·n^−a is large            `descent`
    the tail from there on                    `cut`
    past the order FAR                        the stable density, which is their limit

See docs/methods.md, "Far coefficients and long tables".
"""

import math
from fractions import Fraction

import numpy as np

from fastntk import stable
from fastntk._numerics import double_double as dd
from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, panels
from fastntk.coefficients.laws import Factorial, Law, Power
from fastntk.kernels.exp_power import cut, descent, poisson, recurrence

_GAUSSIAN_SEAM = 512  # its recurrence has one term, and for σ near 1 all later orders underflow
# The recurrence's errors grow with c, and hardly with n. Up to this c it is as good as the steepest
# descent, and so far quicker that the head takes over the descent's orders.
_MODEST_C = 32.0
_LATEST_SEAM = 4096  # as the recurrence takes a time in proportion to n²
_NEGLIGIBLE = 40  # −log of a relative correction that float64 does not show
# From this a and this c on, the coefficients' bulk is a bump much narrower than an octave.
_NARROW_A = 0.75
_NARROW_C = 16


@jit
def _c_of(a: float, sigma: float) -> tuple[float, float]:
    """Return the high and the low part of c = 2^a/σ."""
    power = dd.of(2.0)
    if a < 1:
        power = dd.add(dd.expm1(dd.multiply(dd.of(a), dd.LN2)), dd.of(1.0))
    c = dd.divide(power, dd.of(sigma))
    return c.high, c.low


@jit
def _constant_term(c_high: float, c_low: float) -> tuple[float, float]:
    """Return the mantissa and the exponent of a_0 = e^−c."""
    value = dd.exp(Double(-c_high, -c_low))
    return value.high, value.exponent


class ExpPowerCoefficients(Coefficients):
    may_overflow = False  # they add up to 1

    def __init__(self, gamma: float, sigma: float) -> None:
        self._a = gamma / 2
        self._sigma = sigma
        self._c = c = Double(*_c_of(self._a, sigma))
        self._constant_term = _constant_term(c.high, c.low)
        self._is_gaussian = self._a == 1
        if self._is_gaussian:
            self.seam = _GAUSSIAN_SEAM
            self.underflow = poisson.underflow(c.high)
            return
        self._first_on_cut = cut.first_order(self._a, c.high)
        if c.high <= _MODEST_C and self._first_on_cut > self.seam:
            self.seam = int(min(self._first_on_cut, _LATEST_SEAM))

    def series(self, order: int) -> Scaled:
        return recurrence.solve(self._a, self._c, self._constant_term, order)

    def stage(self, first: int, stop: int) -> int:
        return stop  # the recurrence gives an order the same bits in a series of any length

    def tail(self, n: Floats) -> Scaled:
        if self._is_gaussian:
            return poisson.coefficients(self._c, n)
        if self._first_on_cut <= self.seam or n.min(initial=math.inf) >= self._first_on_cut:
            return cut.coefficients(self._a, self._c, n)
        on_cut = n >= self._first_on_cut
        values = Scaled.zeros((2, len(n)))
        values[:, ~on_cut] = descent.coefficients(self._a, self._c, n[~on_cut])
        if on_cut.any():
            values[:, on_cut] = cut.coefficients(self._a, self._c, n[on_cut])
        return values

    def far(self, log_n: Floats, law: Law) -> Scaled:
        if self._is_gaussian:
            return law.mass(log_n)
        # t = n/c^(1/a), with no rounding of log c, which the density's logarithm would magnify
        t = Scaled.exp(log_n) * stable.scale(self._a, self._sigma) / Scaled.of(2.0)
        return stable.mass_density(self._a, t)

    def log_radii(self) -> Floats:
        return panels.ZERO_LOG_RADII

    def laws(self) -> tuple[Law, Law]:
        """Return a_n = e^−c·cⁿ/n! for a = 1, and else a_n ~ a·c/Γ(1 − a)·n^(−1−a)."""
        a = self._a
        c = self._c.high
        law: Law
        if self._is_gaussian:
            law = Factorial(Scaled.of(*self._constant_term), c)
        else:
            constant = Scaled.of(a / math.gamma(1 - a)) * Scaled.of(c)
            # From this log n on, the corrections c·n^−a and 1/n are both negligible.
            settled = max(math.log(c) + _NEGLIGIBLE, _NEGLIGIBLE) / a
            law = Power(constant, -1 - Fraction(a), settled)
        return law, law

    def breakpoints(self) -> Floats:
        """Return values of log n around the bulk, which near a = 1 is a bump at n = c^(1/a)."""
        a = self._a
        c = self._c.high
        if a < _NARROW_A or c < _NARROW_C:
            return np.empty(0)
        width = max(c**-0.5, 1 - a)  # in log n; the first is that of Poisson's distribution
        offsets = width * 2.0 ** np.arange(0, 1 - math.log2(width), 0.5)
        return math.log(c) / a + np.concatenate([-offsets[::-1], [0], offsets])
