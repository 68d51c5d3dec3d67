"""The coefficients of exp(−c (1 − z)^a), which form the discrete stable distribution."""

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

_GAUSSIAN_SEAM = 512  # its recurrence is one term, and for σ near 1 all the rest underflows
# The recurrence's errors grow with c, and hardly with n. Up to these it is as good as the steepest
# descent, and far quicker.
_MODEST_C, _LATEST_SEAM = 32.0, 4096


@jit
def _height(a: float, sigma: float) -> tuple[float, float, float, float]:
    """Return c = 2^a/σ as a `Double`, and the mantissa and exponent of e^−c."""
    power = dd.add(dd.expm1(dd.multiply(dd.of(a), dd.LN2)), dd.of(1.0))
    c = dd.divide(power if a < 1 else dd.of(2.0), dd.of(sigma))
    first = dd.exp(Double(-c.high, -c.low))
    return c.high, c.low, first.high, first.exponent


class ExpPowerCoefficients(Coefficients):
    may_overflow = False

    def __init__(self, gamma: float, sigma: float) -> None:
        self._a = a = gamma / 2
        self._sigma = sigma
        high, low, *self._first = _height(a, sigma)
        self._c = Double(high, low)
        if a == 1:
            self.seam, self.underflow = _GAUSSIAN_SEAM, poisson.underflow(high)
            return
        self._gentle = cut.first_order(a, high)
        if high <= _MODEST_C and self._gentle > self.seam:
            self.seam = int(min(self._gentle, _LATEST_SEAM))

    def series(self, order: int) -> Scaled:
        return recurrence.solve(self._a, self._c, self._first, order)

    def stage(self, first: int, stop: int) -> int:
        return stop

    def tail(self, n: Floats) -> Scaled:
        if self._a == 1:
            return poisson.coefficients(self._c, n)
        if self._gentle <= self.seam or (gentle := n >= self._gentle).all():
            return cut.coefficients(self._a, self._c, n)
        values = Scaled.of(np.zeros((2, len(n))))
        values[:, ~gentle] = descent.coefficients(self._a, self._c, n[~gentle])
        if gentle.any():
            values[:, gentle] = cut.coefficients(self._a, self._c, n[gentle])
        return values

    def far(self, log_n: Floats, law: Law) -> Scaled:
        if self._a == 1:
            return law.mass(log_n)
        # t = n/c^(1/a), with no rounding of log c, which the density's logarithm would magnify
        t = Scaled.exp(log_n) * stable.scale(self._a, self._sigma) / Scaled.of(2.0)
        return stable.mass_density(self._a, t)

    def log_radii(self) -> Floats:
        return panels.ZERO_LOG_RADII

    def laws(self) -> tuple[Law, Law]:
        a, c = self._a, self._c.high
        if a == 1:
            law: Law = Factorial(Scaled.of(*self._first), c)
        else:
            constant = Scaled.of(a / math.gamma(1 - a)) * Scaled.of(c)  # c/(−Γ(−a))
            settled = max(math.log(c) + 40, 40) / a  # the corrections are c·n^−a and 1/n
            law = Power(constant, -1 - Fraction(a), settled)
        return law, law

    def breakpoints(self) -> Floats:
        """Near a = 1 the bulk is a bump at n = c^(1/a), as narrow as Poisson's or as 1 − a."""
        a, c = self._a, self._c.high
        if a < 0.75 or c < 16:
            return np.empty(0)
        width = max(c**-0.5, 1 - a)
        offsets = width * 2.0 ** np.arange(0, 1 - math.log2(width), 0.5)
        return math.log(c) / a + np.concatenate([-offsets[::-1], [0], offsets])
