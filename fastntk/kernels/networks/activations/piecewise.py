"""The activations φ(x) = max(x, 0) + s·min(x, 0): ReLU at s = 0, and abs at s = −1.

    gain = kink·(sin θ − θ cos θ)/π        loss = kink·θ/π

The kink is (1 − s)²/(1 + s²) times the branch's `share`. In w = 1 − |c| both are √w times a
function that is analytic for |w| < 2, so a layer needs one square root and two polynomials. The
left half follows by reflection, as gain(−c) = gain(c) + kink·c.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple, Self

from fastntk import series
from fastntk._numerics import double_double as dd
from fastntk._numerics.compensated import Sum
from fastntk._numerics.polynomials import economised, horner
from fastntk._runtime.jit import jit, jit_or_helper
from fastntk._runtime.simd import choose, sqrt
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.interface import Bend

_TERMS = 21  # on [0, 1], their Chebyshev coefficients fall 5.8-fold each
_ARCSINE = [math.comb(2 * k, k) / 8**k / (2 * k + 1) * math.sqrt(2) / math.pi for k in range(60)]
_ANGLE = economised(_ARCSINE, _TERMS)  # θ/(π√w)
_GAIN = economised([c / (k + 1.5) for k, c in enumerate(_ARCSINE)], _TERMS - 2)  # over w√w


@jit
def _constants(slope: float, weight_var: float, skip: float) -> tuple[float, ...]:
    s, one, half = dd.of(slope), dd.of(1.0), dd.of(weight_var / 2)
    branch = dd.multiply(half, dd.add(one, dd.multiply(s, s)))
    growth, apart = dd.add(branch, dd.of(skip)), dd.subtract(one, s)
    kink = dd.divide(dd.multiply(half, dd.multiply(apart, apart)), growth)
    orthogonal = (skip + weight_var * (1 + slope) ** 2 / 4) / growth.high
    return growth.high, growth.low, branch.high / growth.high, kink.high, kink.low, orthogonal


@jit_or_helper
def _square_sine(rise: Floats, square: Floats, gap: float, cosine: float, scale: float) -> Floats:
    """Turn rise² into (1 − c²)/scale."""
    for n in range(1, len(square)):
        square[n] = -(2 * cosine * rise[n] + scale * square[n])
    square[0] = gap * (1 + cosine)
    return square


@jit_or_helper
def _times(terms: Floats, factor: float) -> Floats:
    for n in range(len(terms)):
        terms[n] *= factor
    return terms


class Piecewise(NamedTuple):
    """An `Activation`."""

    growth: Any
    growth_rest: float
    share: Any
    kink: Any
    kink_rest: float
    orthogonal_factor: float  # 1 − kink/2, to its own relative accuracy

    @classmethod
    def of(cls, slope: float, weight_var: float, residual: bool) -> Self:
        return cls(*_constants(slope, weight_var, float(residual)))

    @property
    def is_even(self) -> bool:
        return bool(self.orthogonal_factor == 0)

    @property
    def clearance(self) -> float:
        return float(min(self.kink, 2 * self.orthogonal_factor))

    def orthogonal_growth(self) -> Fraction:
        kink = Fraction(self.kink) + Fraction(self.kink_rest)
        return (Fraction(self.growth) + Fraction(self.growth_rest)) * (1 - kink / 2)

    def perturbed(self, step: complex) -> Self:
        change = step * (1 - self.share)
        return self._replace(
            growth=self.growth * (1 + step * self.share),
            share=self.share * (1 + change),
            kink=self.kink * (1 + change),
        )

    def bend(self, gap: Sum, scale: float, root: float) -> Bend:
        obtuse = scale * gap.total - 1.0
        near = choose(obtuse, (2 / scale - gap.total) - gap.error, gap.total)  # w/scale
        w, radical = scale * near, sqrt(near)
        angle, gain = radical * horner(_ANGLE, w), (root * near) * radical * horner(_GAIN, w)
        return Bend(
            loss=self.kink * choose(obtuse, 1 / root - angle, angle),
            coarse_gain=choose(obtuse, self.kink / scale, 0.0),
            fine_gain=self.kink * choose(obtuse, gain - near, gain)
            + choose(obtuse, self.kink_rest / scale, 0.0),
        )

    def first_factor(self, cosine: float, gap: float, out: Floats) -> None:
        """Here sin θ ∝ √((1 − u)(R + u)), and with p = 1 − 1/R its reciprocal has the series

        (n + 1) y_{n+1} = p (n + ½) y_n + (1 − p) n y_{n−1}.
        """
        sine, p = math.sqrt(gap * (1 + cosine)), 2 * cosine / (1 + cosine)
        out[0] = self.orthogonal_factor + self.kink * math.atan2(cosine, sine) / math.pi
        earlier, y = 0.0, self.kink / math.pi * gap / sine
        for n in range(1, len(out)):
            inverse, mixed = 1 / n, earlier + p * (y - earlier)
            out[n] = y * inverse
            earlier, y = y, mixed - (mixed - p / 2 * y) * inverse

    def recovery(
        self, rise: Floats, slope: Floats, gap: float, cosine: float, scale: float
    ) -> Floats:
        """−θ′ = c′/√(1 − c²)."""
        sine = series.square_root(_square_sine(rise, series.square(rise), gap, cosine, scale))
        return _times(series.divide(slope, sine), self.kink / math.pi)
