"""The Hermite coefficients and the jets of a function that is a polynomial up to a far kink.

Past that polynomial's degree, the kinks give everything. Let σ be the standard deviation, and let
the k-th derivative of ψ(z) = φ(σz) jump by j_k at z = a. With γ the normal density, let
G_n = γ·He_n = (−1)ⁿγ⁽ⁿ⁾. Integration by parts (see `by_parts`) then leaves only

    √m!·h_m = Σ_a Σ_k j_k·G_{m−1−k}(a).

For n < 0, G_n is a repeated integral of γ from a to infinity. All G_n follow the recurrence
G_{n+1} = a·G_n − n·G_{n−1} (DLMF §18.9 and §7.18).

A kink at a = 600 leaves h_m² near e^−360000, so these are `Scaled` numbers, and nothing cancels.
The even and the odd part of φ go apart, as one may have a kink at 0 and the other none, as in
ReLU6. A piece of φ past a kink is *curved* if a derivative from the second on jumps there.
"""

import functools
import itertools
import math
import operator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Big, Flags, Floats
from fastntk.kernels.networks.activations.examination.kinks import SIDED
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.series import shift

_FAR = 6.0  # standard deviations; floats are enough for a nearer kink
_SHADOWED = 400.0  # a kink adds nothing if its a² exceeds that of the nearest by more than this
_RADIUS = 80.0  # in σ/a; if a piece is analytic so far, its last jump is 1e-16 of its first in h_m
_BITS = 128  # that are left of the G_n after their recurrence has cancelled
_MOST_SHIFTED = 2e9  # the number of h_j² times that of terms, for a shift of a few seconds
_FIRST_TERM = 2  # the first term of the jets; the constant and the line are never faint
_NORMAL_REACH = 9.0  # the reach of a normal density in standard deviations, and its band in radians
_PAST_KINK = 150.0  # in 1/a; so far past a kink, the density has left a curved piece nothing
_BATCH = 32  # gaps that share a rule
_INVISIBLE = -700.0  # the logarithm below which a term is no float


class Kink(NamedTuple):
    place: Big  # a, in standard deviations
    jumps: Floats  # j_k


def _last_jump(jumps: Floats) -> int:
    """Return the order of the highest derivative that jumps."""
    return int(np.flatnonzero(jumps)[-1])


# Hermite coefficients


@jit
def _hermite_polynomials(z: float, mantissa: Floats, exponent: Floats) -> None:
    """Write e_n = He_n(z)/√n!, by e_{n+1} = (z·e_n − √n·e_{n−1})/√(n + 1)."""
    earlier = 0.0
    current = 1.0
    power = 0.0  # of 2, in the unit of those two
    for n in range(len(mantissa)):
        mantissa[n] = current
        exponent[n] = power
        following = (z * current - math.sqrt(n) * earlier) / math.sqrt(n + 1)
        growth = math.frexp(max(abs(following), abs(current)))[1]
        earlier = math.ldexp(current, -growth)
        current = math.ldexp(following, -growth)
        power += growth


def _first_coefficients(kink: Kink) -> Scaled:
    """Return one kink's part of the h_m for m < SIDED, which may need G_n with n < 0.

    Each step of the recurrence toward those cancels by a factor a², so they go through mpmath.
    """
    big = multiprecision.context(_BITS + 2 * SIDED * math.frexp(kink.place)[1], owner="far kinks")
    a = big.mpf(kink.place)
    last = _last_jump(kink.jumps)
    g = {-1: big.ncdf(-a), 0: big.npdf(a)}
    for n in range(SIDED):
        g[n + 1] = a * g[n] - n * g[n - 1]
    for n in range(-1, -last - 1, -1):
        g[n - 1] = (a * g[n] - g[n + 1]) / n
    coefficients = []
    for m in range(SIDED):
        total = big.fsum(float(kink.jumps[k]) * g[m - 1 - k] for k in range(last + 1))
        coefficients.append(total / big.sqrt(big.fac(m)))
    mantissa, exponent = np.array(
        [multiprecision.precise().frexp(h) for h in coefficients], float
    ).T
    return Scaled.of(mantissa, exponent)


def _later_coefficients(kink: Kink, count: int) -> Scaled:
    """Return its part for SIDED ≤ m < count, as γ(a)·Σ_k j_k·e_{m−1−k}(a)·√((m−1−k)!/m!)."""
    m = np.arange(SIDED, max(count, SIDED))
    polynomials = Scaled.of(np.zeros(SIDED + len(m)))
    _hermite_polynomials(float(kink.place), polynomials.mantissa, polynomials.exponent)
    total = Scaled.of(np.zeros(len(m)))
    factors = np.ones(len(m))
    for k in range(_last_jump(kink.jumps) + 1):
        factors /= np.sqrt(m - k)
        total = total + polynomials[m - 1 - k] * Scaled.of(factors) * Scaled.of(kink.jumps[k])
    return total * multiprecision.scaled(multiprecision.precise().npdf(kink.place))


# Jets. As in `by_parts`, term m about c = 1 − gap is the mean of h_m(y)² over the inputs' common
# part y. Here y has the variance c, s² is the gap, and a kink lies x = (a − y)/s from y.


def _coefficients_near(x: Floats, jumps: Floats, gaps: Floats, count: int) -> Floats:
    """Return h_m = Σ_k j_k·s^k·G_{m−1−k}(x)/√m! from m = 2 on, over γ(max(x, 0))."""
    s = np.sqrt(gaps)
    g = {0: np.exp(-(np.minimum(x, 0) ** 2) / 2)}
    g[1] = x * g[0]
    for n in range(1, count - 1):
        g[n + 1] = x * g[n] - n * g[n - 1]

    # For n < 0, g[n] is G_n·s^−n, which stays in range far past the kink.
    lowest = _FIRST_TERM - 1 - _last_jump(jumps)
    if lowest < 0:
        before_kink = special.erfcx(abs(x) / math.sqrt(2))
        past_kink = special.erfc(x / math.sqrt(2))
        g[-1] = math.sqrt(math.pi / 2) * np.where(x > 0, before_kink, past_kink) * s
        for n in range(-1, lowest, -1):
            g[n - 1] = (x * s * g[n] - gaps * g[n + 1]) / n

    h = np.zeros((count, *x.shape))
    for m in range(_FIRST_TERM, count):
        for k in np.flatnonzero(jumps).tolist():
            factor = jumps[k] / math.sqrt(math.factorial(m)) * s ** min(k, m - 1)
            h[m] += factor * g[m - 1 - k]
    return h


def _normal_rule(count: int, longest: float) -> tuple[Floats, Floats]:
    """Return the nodes and steps of a trapezoid rule for γ times a polynomial of degree 2·count.

    If `longest` is not 0, the nodes go on to the right, ever further apart, until they reach it.
    """
    band = 2 * math.sqrt(count) + _NORMAL_REACH  # which is the reach too
    step = 2 * math.pi / band
    if longest:
        step /= 2
    end = band + 2 * math.log(1 + longest)
    evenly = step * np.arange(-math.ceil(band / step), end / step + 1)
    further = np.exp((evenly - band) / 2) if longest else np.zeros(len(evenly))
    return evenly + further, step * (1 + further / 2)


class _Pair:
    """The mean of one kink's h_m(y) times another kink's h_m(sign·y).

    Let the first lie at a, and let b be the place of the second times the sign. The density of y
    times γ((a − y)/s)·γ((b − y)/s) is s² times the bivariate normal density at (a, b), times a
    normal density of y with the mean c·(a + b)/(1 + c) and the variance s²·c/(1 + c). The trapezoid
    rule takes the mean under that last density, whose standardised variable is v.
    """

    def __init__(self, first: Kink, second: Kink, sign: int) -> None:
        self._first = first
        self._second = second
        self._sign = sign
        self._a = float(first.place)
        self._b = sign * float(second.place)
        self._distance = float(first.place - sign * second.place)  # a − b

    def _log_density(self, gaps: Floats, log_units: Floats) -> Floats:
        """Return the exponent −ab/(1 + c) − (a − b)²/(2(1 − c²)) of that density, less log_units.

        Its large part −ab/2 nearly cancels the unit, so it is taken in a high and a low part.
        """
        large = -self._sign * self._first.place * self._second.place / 2
        high = float(large)
        low = float(large - high)
        logs = (high - log_units) + low - self._a * self._b * gaps / (4 - 2 * gaps)
        return logs - self._distance * self._distance / (2 * gaps * (2 - gaps))

    def _normal_means(self, gaps: Floats, count: int) -> Floats:
        """Return the means over v, by m and by gap, for a column of gaps."""
        distance = self._distance
        is_one_kink = not distance

        # Past a curved piece's kink, h_m does not vanish, so the rule goes on until y's own
        # density has.
        longest = 0.0
        if is_one_kink and self._first.jumps[_FIRST_TERM:].any():
            longest = _PAST_KINK / (self._a * math.sqrt(gaps.min()))
        v, steps = _normal_rule(count, longest)

        spread = np.sqrt((1 - gaps) / (2 - gaps))
        divisor = (2 - gaps) * np.sqrt(gaps)
        centre_a = (self._a * gaps + (1 - gaps) * distance) / divisor
        centre_b = (self._b * gaps - (1 - gaps) * distance) / divisor
        x_first = centre_a - spread * v
        x_second = self._sign * (centre_b - spread * v)

        # The weight is γ(v), times γ(max(x, 0))/γ(x) for each kink.
        if is_one_kink:  # x² − v²/2 would cancel past the kink, so it is multiplied out
            past_kink = centre_a * (centre_a - 2 * spread * v) - v * v * gaps / (4 - 2 * gaps)
            exponents = np.where(x_first < 0, past_kink, -v * v / 2)
        else:
            exponents = (np.minimum(x_first, 0) ** 2 + np.minimum(x_second, 0) ** 2 - v * v) / 2
        weights = steps * np.exp(exponents) / math.sqrt(2 * math.pi)

        def coefficients(x: Floats, kink: Kink) -> Floats:
            in_range = np.where(weights > 0, x, 0.0)  # elsewhere the polynomials might overflow
            return _coefficients_near(in_range, kink.jumps, gaps, count)

        h_first = coefficients(x_first, self._first)
        h_second = h_first if is_one_kink else coefficients(x_second, self._second)
        return np.asarray((h_first * h_second * weights).sum(axis=2))

    def terms(self, gaps: Floats, count: int, log_units: Floats) -> Floats:
        """Return the mean over e^log_units, and doubled for the pair's mirror image."""
        logs = self._log_density(gaps, log_units)
        visible = np.flatnonzero(logs > _INVISIBLE)
        terms = np.zeros((count, len(gaps)))
        for span in threads.spans(0, len(visible), _BATCH):
            batch = visible[span]
            means = self._normal_means(gaps[batch, None], count)
            front = np.sqrt(gaps[batch] / (2 - gaps[batch]))  # s²/√(1 − c²)
            terms[:, batch] = means * np.exp(logs[batch]) * front / math.pi
        return terms


class FarKinks:
    """φ's even or odd part at one variance. Its kinks at a > 0 stand for their mirror images."""

    def __init__(self, shape: Shape, part: int, variance: Big) -> None:
        exact_root = multiprecision.precise().sqrt(variance)
        root = float(exact_root)
        self.part = part
        self.degree = shape.central_degrees[part]  # of the polynomial between the kinks
        self.nearest = shape.nearest_kinks[part] / root  # the least a

        places = shape.jumps_by_parity.places
        jumps = shape.jumps_by_parity.jumps[part]
        with np.errstate(under="ignore", over="ignore"):
            powers = root ** np.arange(SIDED)
            jumps_in_z = np.multiply(jumps, powers, where=jumps != 0, out=np.zeros_like(jumps))
        is_kink = (places > 0) & jumps.any(axis=1)
        is_kept = is_kink & ((places / root) ** 2 <= self.nearest**2 + _SHADOWED)
        self._kinks = [
            Kink(float(places[i]) / exact_root, jumps_in_z[i]) for i in np.flatnonzero(is_kept)
        ]

        # `jets` leaves out where the curved pieces past two kinks overlap.
        is_curved = jumps_in_z[is_kept, self.first_term :].any()
        self.has_jets = len(self._kinks) == 1 or not is_curved

    @classmethod
    def of(cls, shape: Shape, part: int, variance: Big) -> Self | None:
        """Return None unless the part is a polynomial up to a far kink, and tame past it."""
        root = math.sqrt(variance)
        kink = shape.nearest_kinks[part]
        if not _FAR * root <= kink < math.inf or shape.central_degrees[part] == math.inf:
            return None
        if not shape.is_piecewise_polynomial:
            end = math.hypot(kink, math.sqrt(_SHADOWED) * root)
            if shape.strip(end, end) < _RADIUS * root * root / kink:
                return None
        return cls(shape, part, variance)

    @property
    def first_term(self) -> int:
        """The first term of the jets that comes from the kinks alone."""
        return int(max(self.degree + 1, _FIRST_TERM))

    def gives(self, count: int) -> Flags:
        """Say which h_j come from the kinks alone."""
        j = np.arange(count)
        return np.asarray((j > self.degree) & (j % 2 == self.part))

    def squares(self, count: int) -> Scaled:
        """Return those h_j², and 0 at the other orders."""
        half = Scaled.of(np.zeros(count))  # the mirror images give as much again
        for kink in self._kinks:
            h = Scaled.join(_first_coefficients(kink), _later_coefficients(kink, count))
            half = half + h[:count]
        return half * half * Scaled.of(4.0 * self.gives(count))

    def jets(self, gaps: Floats, count: int, log_units: Floats) -> Floats:
        """Return the series of the dual about each c = 1 − gap, over e^log_units.

        Only the terms from `first_term` on mean anything.
        """
        terms = np.zeros((count, len(gaps)))
        with np.errstate(under="ignore"):
            for first, second, sign in itertools.product(self._kinks, self._kinks, (1, -1)):
                signs = float(sign) ** (np.arange(count) + self.part)  # a mirror image has those
                terms += signs[:, None] * _Pair(first, second, sign).terms(gaps, count, log_units)
        return terms


def about(
    parts: list[FarKinks], cosine: float, gap: float, count: int, nats: float
) -> Scaled | None:
    """Return what the kinks give the terms of K(cosine + gap·x), or None if that takes too long.

    What is left out is below e^−nats of the terms. Those are about e^(−a²/(1 + c)), whereas the
    h_j² rise to e^(−a²/2), so the h_j² are followed that much further.
    """
    rise = min(kinks.nearest for kinks in parts) ** 2 * gap / (2 + 2 * cosine)
    needed = shift.length(cosine, gap, count, nats + rise)
    if needed * count > _MOST_SHIFTED:
        return None
    squares = functools.reduce(operator.add, [kinks.squares(int(needed)) for kinks in parts])
    return shift.about(squares, cosine, gap, count)
