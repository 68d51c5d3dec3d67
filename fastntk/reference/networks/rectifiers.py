"""The activations that are kinked at 0 alone, with their Gaussian means as power series.

The inputs f and g have the variance q and the covariance q·cos θ = q − D, where the deficit D is a
series. A *rectifier* gives the deficits of its two means, which are again series:

    V = E[φ(f)²] − E[φ(f) φ(g)]        S = E[φ′(f)²] − E[φ′(f) φ′(g)].

Price's theorem (IRE Trans. Inf. Theory 4, 1958) says that dV/dD = E[φ′(f) φ′(g)], and likewise for
any other mean. So each series is an integral, and only its constant term needs a closed form.
"""

import enum
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact
from fastntk.reference.networks.bivariate import triangle
from fastntk.reference.power_series import Series, solve
from fastntk.reference.tools import context, trapezoid

_GUARD_DIGITS = 10


class Start(enum.Enum):
    """The correlation cos θ where the series' variable is 0. Only structure can tell it."""

    PLUS_ONE = 1
    MINUS_ONE = -1
    BETWEEN = 0


class Angle:
    """The angle θ between a layer's inputs, as a series.

    It has θ′ = gap′/sin θ with sin²θ = gap·(2 − gap). If cos θ starts at ±1, the variable x is the
    root of the distance from there, and a factor x cancels from that quotient.
    """

    def __init__(self, q: Big, deficit: Series, start: Start) -> None:
        self.big = big = deficit.big
        self.q = q
        self.deficit_slope = deficit.derivative()
        gap = deficit * (1 / q)
        if start is Start.BETWEEN:
            self._cancelled = 0
            self.first_gap = min(gap[0], big.mpf(2))
            distance = gap
        else:  # the gap's own constant term is only near to 0 or 2
            self._cancelled = 1
            self.first_gap = big.mpf(1 - start.value)
            distance = gap.shifted(-1).shifted(1) * start.value  # of cos θ from ±1
        self._square_sine: Series = (distance * 2 - distance * distance).shifted(
            -2 * self._cancelled
        )
        self._cosecant: Series = self._square_sine.inverse_root()
        self.slope = gap.derivative().shifted(-self._cancelled) * self._cosecant  # θ′

    def first(self, big: Any) -> tuple[Big, Big, Big]:
        """Return θ, cos θ and sin θ where the variable is 0, in a context."""
        gap = big.convert(self.first_gap)
        sine = big.sqrt(gap * (2 - gap))
        return big.atan2(sine, 1 - gap), 1 - gap, sine

    @cached
    def sine(self) -> Series:
        return (self._square_sine * self._cosecant).shifted(self._cancelled)

    def finer_context(self, digits: float = 0) -> Any:
        """Return a context in which a mean's deficit survives the subtraction, with more digits."""
        nearness = -float(self.big.log10(self.first_gap)) if self.first_gap else 0
        return context(self.big.dps + _GUARD_DIGITS + max(nearness, 0) + digits)


class Means(NamedTuple):
    """What a layer needs of its activation."""

    square: Big  # E[φ(f)²]
    square_slope: Big  # E[φ′(f)²]
    deficit: Series  # V
    slope_deficit: Series  # S


def _means(
    angle: Angle, square: Big, square_slope: Big, first: Big, slope_deficit: Series
) -> Means:
    """Complete the means by Price's theorem, given the constant term of V."""
    slope = angle.deficit_slope * (-slope_deficit + square_slope)
    big = angle.big
    return Means(big.mpf(square), big.mpf(square_slope), slope.integral(first), slope_deficit)


class Rectifier(ABC):
    cost = 1  # of its means, beside those of ReLU

    @property
    def is_even(self) -> bool:
        return False

    @property
    @abstractmethod
    def smoothness(self) -> Exact:
        """The first exponent of S in powers of D that is not whole."""

    @abstractmethod
    def means(self, angle: Angle) -> Means: ...


@dataclass(frozen=True)
class Ramp(Rectifier):
    """x right of 0, and s·x left of it. It has S = (1 − s)²·θ/2π."""

    s: Exact

    @property
    def is_even(self) -> bool:
        return bool(self.s == -1)

    @property
    def smoothness(self) -> Exact:
        return ONE / 2

    def means(self, angle: Angle) -> Means:
        big = angle.big
        kink = local.real(big, (1 - self.s) ** 2) / (2 * big.pi)
        square_slope = local.real(big, (1 + self.s**2) / 2)
        theta, _, _ = angle.first(big)
        bend = theta**3 / 3 * big.hyp0f1(2.5, -(theta**2) / 4)  # sin θ − θ·cos θ, uncancelled
        first = angle.q * (square_slope * angle.first_gap - kink * bend)
        slope_deficit = angle.slope.integral(theta) * kink
        return _means(angle, angle.q * square_slope, square_slope, first, slope_deficit)


class SquaredRamp(Rectifier):
    """x² right of 0. Its slope is twice ReLU, and its mean an arc-cosine kernel of degree 2."""

    @property
    def smoothness(self) -> Exact:
        return 3 * ONE / 2

    def means(self, angle: Angle) -> Means:
        q = angle.q
        fine = angle.finer_context()
        theta, c, sine = angle.first(fine)
        first = sine**2 + (theta * (1 + 2 * c**2) - 3 * sine * c) / (2 * fine.pi)  # V/q²
        slope_deficit = Ramp(0 * ONE).means(angle).deficit * 4
        return _means(angle, 1.5 * q**2, 2 * q, q**2 * first, slope_deficit)


def _mills(big: Any, x: Big) -> Big:
    """Return M(x) = e^(x²/2)·Φ(−x), which has M′ = x·M − 1/√(2π)."""
    return big.exp(x * x / 2) * big.erfc(x / big.sqrt(2)) / 2


def _wedge(big: Any, h: Big, b: Big) -> Big:
    """Return W(h, b) = (1/π) ∫ e^((b² − x²)/2)·h/(h² + x²) dx over x > b, for h, b ≥ 0.

    It is a multiple of the normal measure of a wedge, and so of a sector less a triangle. Far from
    the origin those two cancel, and the integral itself is cheaper.
    """
    if not (h and b):
        return _mills(big, h) if h else big.zero
    exponent = (h * h + b * b) / 2
    if exponent < 2 * big.dps:
        fine = context(big.dps + float(exponent) / math.log(10))
        h = fine.convert(h)
        b = fine.convert(b)
        sector = fine.erfc(h / fine.sqrt(2)) / 2 - fine.atan2(b, h) / fine.pi
        return big.mpf(fine.exp((h * h + b * b) / 2) * (sector + 2 * triangle(fine, h, b)))

    def integrand(z: Big) -> list[Big]:
        y = big.exp(z - big.exp(-z)) / (1 + b)  # x − b
        value = big.exp(-y * (b + y / 2)) * h / (h * h + (b + y) ** 2) * y * (1 + big.exp(-z))
        return [value, value]

    span = int(math.log(big.dps)) + 3
    _, integral = trapezoid(big, integrand, -span, span, big.dps)
    return integral / big.pi


class _EluMeans(NamedTuple):
    """Some means of `Elu` at one angle, before its scale."""

    of_values: Big
    of_slopes: Big
    of_exponentials: Big  # F


@dataclass(frozen=True)
class Elu(Rectifier):
    """`scale` times the activation that is x right of 0, and α(e^x − 1) left of it.

    Let ψ be e^x left of 0, and H the step. Then φ′ = H + αψ and ψ′ = ψ − δ. In the means

        F = E[ψ(f) ψ(g)]      G = E[ψ(f) H(g)]      A = E[ψ(f) δ(g)] = M(√q·sin θ)/√(2πq),

    Price's theorem reads

        dF = (2A − F)·dD − dθ/2π        dS = (2α(1 − α)·A + α²F)·dD + (1 − α)²·dθ/2π.
    """

    scale: float
    alpha: float

    cost = 4

    @property
    def smoothness(self) -> Exact:
        return 3 * ONE / 2 if self.alpha == 1 else ONE / 2

    def _at(self, big: Any, q: Big, theta: Big, c: Big, sine: Big) -> _EluMeans:
        alpha = big.mpf(self.alpha)
        deviation = big.sqrt(q)
        density = 1 / big.sqrt(2 * big.pi * q)  # at 0
        of_psi = _mills(big, deviation)  # E[ψ]
        f = _wedge(big, deviation * (1 + c), deviation * sine)
        g = (of_psi - big.sign(c) * _wedge(big, deviation * abs(c), deviation * sine)) / 2
        a = density * _mills(big, deviation * sine)
        of_steps = (1 - theta / big.pi) / 2

        of_ramps = q * (c * of_steps + sine / (2 * big.pi))
        of_ramp_and_psi = q * (a + c * (g - density / 2))  # by parts
        of_ramp_and_left_step = q * density * (1 - c) / 2
        of_left_halves = f - 2 * (of_psi - g) + of_steps
        of_values = of_ramps + 2 * alpha * (of_ramp_and_psi - of_ramp_and_left_step)
        of_values += alpha**2 * of_left_halves
        return _EluMeans(of_values, of_steps + 2 * alpha * g + alpha**2 * f, f)

    def means(self, angle: Angle) -> Means:
        big = angle.big
        # Means of size 1 cancel down to q if that is small, and exponents are as large as q.
        fine = angle.finer_context(2 * abs(float(big.log10(angle.q))))
        q = fine.convert(angle.q)
        theta, c, sine = angle.first(fine)
        diagonal = self._at(fine, q, fine.zero, fine.one, fine.zero)
        first = self._at(fine, q, theta, c, sine)

        spread = angle.sine * big.sqrt(q)
        spread_slope = spread.derivative()
        source = spread_slope * (-1 / big.sqrt(2 * big.pi))
        mills = solve(spread * spread_slope, source, _mills(fine, fine.sqrt(q) * sine))
        twice_a = mills * big.sqrt(2 / (big.pi * q))
        turning = angle.slope * (1 / (2 * big.pi))
        source = twice_a * angle.deficit_slope - turning
        f = solve(-angle.deficit_slope, source, first.of_exponentials)

        alpha = big.mpf(self.alpha)
        smooth = (twice_a * (alpha * (1 - alpha)) + f * alpha**2) * angle.deficit_slope
        slope = smooth + turning * (1 - alpha) ** 2
        square_scale = big.mpf(self.scale) ** 2
        return _means(
            angle,
            square_scale * diagonal.of_values,
            square_scale * diagonal.of_slopes,
            square_scale * (diagonal.of_values - first.of_values),
            slope.integral(diagonal.of_slopes - first.of_slopes) * square_scale,
        )
