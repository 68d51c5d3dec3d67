"""The coefficients of exp(−c (1 − z)^a), which form the discrete stable distribution."""

import math

import numpy as np

from fastntk import stable
from fastntk._numerics.scaled import Scaled, precise
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.exp_power import descent, recurrence
from fastntk.tail import FACTORIAL, POWER, SEAM, Coefficients, Decay, cuts

_CUT_BELOW = 0.05  # a·c·n^−a; above it the integrand on the cut oscillates or grows
_HALVINGS = 60  # for small a the integrand falls hardly faster than t
_PRECISE_ABOVE = 2.0  # c·n^−a; its exponential needs digits that float64 does not have


class ExpPowerCoefficients(Coefficients):
    def __init__(self, gamma: float, sigma: float) -> None:
        self.a = gamma / 2
        self.exact_c = precise().mpf(2) ** self.a / sigma
        self.c = float(self.exact_c)

    def _series(self, order: int) -> Scaled:
        y = recurrence.solve(self.a, float(self.a * self.exact_c), order)
        y = y * Scaled.of(self.a) * Scaled.of(self.c)
        y[0] = Scaled.of(1.0)
        return y * Scaled.exp_precisely([-self.exact_c])

    def series(self, order: int) -> Floats:
        return self._series(order).value()

    def head(self) -> Scaled:
        return self._series(SEAM - 1)

    def _poisson(self, n: Floats) -> Scaled:
        big, c = precise(), self.exact_c
        log_c = big.ln(c)
        return Scaled.exp_precisely(
            x * log_c - c - big.loggamma(big.mpf(x) + 1) for x in n.tolist()
        )

    def _along_cut(self, n: Floats, octaves: Integers) -> Scaled:
        """The jump is exp(−λω^a cos πa) sin(λω^a sin πa), with ω = 2^e (e^t − 1), λ = c/2^ea."""
        a, count = self.a, cuts.node_count(_HALVINGS)
        distinct, rows = np.unique(octaves, return_inverse=True)
        shrink = (2.0**distinct) ** -a
        t = cuts.nodes(cuts.first_node(distinct)[:, None] + np.arange(count))
        log_power = a * np.log(np.expm1(t) * 2.0 ** distinct[:, None])
        power, sine = np.exp(log_power), math.sin(math.pi * min(a, 1 - a))
        with np.errstate(under="ignore"):
            level = self.c * shrink
            # The factors e^−λ and λ sin πa are left out, as either may be beyond float64's range.
            lift = 2 * math.sin(math.pi * a / 2) ** 2 * power - np.expm1(log_power)
            sinc = np.sinc(np.outer(level, sine / math.pi) * power)
            jumps = np.exp(level[:, None] * lift) * power * sinc
        factors = Scaled.exp(-level)
        steep = level > _PRECISE_ABOVE
        factors[steep] = Scaled.exp_precisely(
            -self.exact_c * precise().ldexp(1, e) ** -a for e in distinct[steep].tolist()
        )
        factors = factors * Scaled.of(self.c) * Scaled.of(sine) * Scaled.of(shrink, -distinct)
        sums = cuts.integrate(n, jumps.reshape(1, -1), rows * count, count)[0]
        return Scaled.of(sums) * factors[rows]

    def tail(self, n: Floats) -> Scaled:
        values = Scaled.of(np.zeros((2, len(n))))
        if self.a == 1:
            values[:] = self._poisson(n)
            return values
        octaves = cuts.octave(n)
        gentle = octaves * self.a >= math.log2(self.a) + math.log2(self.c / _CUT_BELOW)
        if gentle.any():
            values[:, gentle] = self._along_cut(n[gentle], octaves[gentle])
        if not gentle.all():
            values[:, ~gentle] = descent.coefficients(self.a, self.exact_c, n[~gentle])
        return values

    def far(self, log_n: Floats) -> Scaled:
        if self.a == 1:
            mass = Scaled.exp(-np.exp(np.minimum(log_n, 690)) * (log_n - math.log(self.c) - 1))
        else:
            mass = stable.mass_density(self.a, Scaled.exp(log_n - math.log(self.c) / self.a))
        return mass * Scaled.of(np.ones((2, 1)))

    def decay(self) -> tuple[Decay, Decay]:
        decay = Decay(FACTORIAL, self.c) if self.a == 1 else Decay(POWER, -self.a)
        return decay, decay

    def constants(self) -> Scaled:
        """c/(−Γ(−a)), twice."""
        return Scaled.of(np.full(2, self.a / math.gamma(1 - self.a))) * Scaled.of(self.c)

    def settled(self) -> float:
        return max(math.log(self.c) + 40, 40) / self.a  # the corrections are c·n^−a and 1/n

    def landmarks(self) -> Floats:
        """Near a = 1 the bulk is a bump at n = c^(1/a), as narrow as Poisson's or as 1 − a."""
        if self.a < 0.75 or self.c < SEAM / 4:
            return np.empty(0)
        width = max(self.c**-0.5, 1 - self.a)
        offsets = width * 2.0 ** np.arange(0, 1 - math.log2(width), 0.5)
        return math.log(self.c) / self.a + np.concatenate([-offsets[::-1], [0], offsets])
