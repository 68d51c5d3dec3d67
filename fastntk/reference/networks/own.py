"""Gaussian means of a user's activation: by its Hermite series, or near ±1 by a double integral."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation, Degrees, Function
from fastntk.reference.networks.bivariate import clipped
from fastntk.reference.networks.features import Features
from fastntk.reference.networks.hermite import BySeries, Smooth
from fastntk.reference.tools import Rule, context, gauss_legendre

_LONGEST_SERIES = 4096  # a real correlation that needs more terms takes the double integral
_SMOOTH_TO = 100.0  # |x|, within which a function for the midpoint rule has no narrow feature
_LAST_PEAK = 40  # standard deviations, up to which the weight of a mean is looked for
_AROUND_KINK = (-8, -4, 0, 4, 8)  # sines, at which panels end around a kink that is blurred


def examine(function: Function, kinks: Sequence[float]) -> Activation:
    """Return a user's function as an activation, with the rule of integration that suits it."""
    features = Features(function, kinks)
    if kinks or features.marks(_SMOOTH_TO):
        return ByPanels(function, kinks, features)
    return OwnSmooth(function, features)


def _checked_degrees(sampled: Degrees, features: Features) -> Degrees:
    """Return the degrees that hold on all the grids.

    A few samples of a function may miss what keeps it from being odd, even or a polynomial.
    """

    def checked(sign: int, degree: float) -> float:
        holds = degree < math.inf and features.has_degree(sign, int(degree))
        return degree if holds else math.inf

    return Degrees(even=checked(1, sampled.even), odd=checked(-1, sampled.odd))


class OwnSmooth(Smooth):
    """A function with no kinks or narrow features, for which the midpoint rule is quicker."""

    def __init__(self, function: Function, features: Features) -> None:
        super().__init__(function)
        self._features = features

    @cached
    def degrees(self) -> Degrees:
        return _checked_degrees(self.sampled_degrees(), self._features)


def _gauss_on_panels(big: Any, marks: list[Big], lower: Big, upper: Big, frequency: float) -> Rule:
    """Return Gauss's rule from `lower` to `upper`, on panels that end at the marks.

    A long stretch between two marks is cut further, to resolve the integrand's frequency.
    """
    gauss = gauss_legendre(big)
    edges = sorted({lower, upper, *(x for x in marks if lower < x < upper)})
    rule = []
    for start, stop in itertools.pairwise(edges):
        count = math.ceil(float(stop - start) * frequency / len(gauss) * 2) or 1
        half = (stop - start) / (2 * count)
        for k in range(count):
            rule += [(start + half * (2 * k + 1 + x), half * weight) for x, weight in gauss]
    return rule


class _Peak(NamedTuple):
    """Roughly the largest value of φ(√variance·z)² times the normal density."""

    height: Big
    distance: float  # |z|


class ByPanels(BySeries):
    """A function with kinks or narrow features, which is analytic between its kinks."""

    def __init__(self, function: Function, kinks: Sequence[float], features: Features) -> None:
        super().__init__(function)
        self.kinks = tuple(kinks)
        self._features = features

    @cached
    def degrees(self) -> Degrees:
        return _checked_degrees(self.sampled_degrees(), self._features)

    @property
    def has_far_features(self) -> bool:
        return super().has_far_features or bool(self._features.marks(_SMOOTH_TO))

    def terms_at_one(self, variance: float, bits: int) -> float:
        return math.inf

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _peak(self, variance: Big) -> _Peak:
        big = context(30)
        deviation = math.sqrt(variance)
        # The points keep off round numbers and marks, where the function may be 0/0.
        points = [sign * (k + 1 / math.pi) for k in range(_LAST_PEAK) for sign in (1, -1)]
        points += [x / deviation + 1e-9 for x in self._features.marks(_LAST_PEAK * deviation)]

        def height(z: float) -> Big:
            return big.convert(self.function(big.mpf(deviation * z), big)) ** 2 * big.npdf(z)

        return max(_Peak(height(z), abs(z)) for z in points)

    def least_size(self, variance: Big) -> Big:
        return min(variance, self._peak(variance).height or 1)

    def _reach(self, variance: Big, deviations: float) -> float:
        """Return how far in z a mean must go, if so many deviations would do for a constant."""
        return math.hypot(deviations, self._peak(variance).distance) + self.drift(variance)

    def _edges(self, big: Any, deviation: Big, reach: float) -> list[Big]:
        """Return where panels end in z = x/deviation, within ±reach."""
        return [x / deviation for x in self._features.edges(big, float(deviation) * reach)]

    def rule(self, big: Any, variance: Big, bits: int, count: int) -> Rule:
        variance = variance or big.eps
        # With polynomials, only e^(−z²/4) is left to end the integrand.
        reach = self._reach(variance, (2 if count else 1.5) * math.sqrt(bits * math.log(2)))
        marks = [abs(z) for z in self._edges(big, big.sqrt(variance), reach)]
        frequency = math.sqrt(count) + reach / 3  # of the polynomials and of the Gaussian
        return _gauss_on_panels(big, marks, big.zero, big.mpf(reach), frequency)

    def _value_and_slope(self, big: Any, x: Big) -> tuple[Big, Big]:
        """Return φ(x) and φ′(x), the latter by a difference with twice the digits."""
        fine = context(2 * big.dps)
        value = fine.convert(self.function(+fine.convert(x), fine))
        further = fine.convert(self.function(fine.convert(x) + big.eps, fine))
        return big.convert(value), big.convert((further - value) / big.eps)

    def _double_integral(self, big: Any, p: Big, q: Big, c: Big) -> tuple[Big, Big]:
        """Return the moments for a real correlation c near ±1.

        They are means over independent standard normal U and Z, with f = aU, g = bV, and
        V = cU + sine·Z. The inner mean, over Z, blurs φ(bV) on the scale of the sine.
        """
        a = big.sqrt(p)
        b = big.sqrt(q)
        sine = big.sqrt((1 - c) * (1 + c))
        reach = max(self._reach(variance, 1.2 * math.sqrt(big.prec)) for variance in (p, q))
        edges_in_v = self._edges(big, b, 1.5 * reach)

        def rule(marks: list[Big]) -> Rule:
            return _gauss_on_panels(big, marks, big.mpf(-reach), big.mpf(reach), reach / 3)

        def blurred(v: Big) -> Big:
            """Move an edge onto a lattice, so that those within a sine or so become one."""
            return big.nint(v / sine / 2) * 2 * sine if sine else v

        def inner_rule(u: Big) -> Rule:
            """Return nodes in V for a given U, with the density of Z in their weights."""
            if not sine:
                return [(c * u, 1)]
            in_z = rule([(v - c * u) / sine for v in edges_in_v])
            return [(c * u + sine * z, weight * big.npdf(z)) for z, weight in in_z]

        marks_in_u = self._edges(big, a, reach)
        marks_in_u += [(kink / b + k * sine) / c for kink in self.kinks for k in _AROUND_KINK]
        marks_in_u += [blurred(v) / c for v in edges_in_v]

        of_values = of_slopes = big.zero
        for u, outer_weight in rule(marks_in_u):
            inner = inner_rule(u)
            density = big.npdf(u)
            weights = [weight * outer_weight * density for _, weight in inner]
            at_g = [self._value_and_slope(big, b * v) for v, _ in inner]
            values_at_g, slopes_at_g = zip(*at_g, strict=True)
            value_at_f, slope_at_f = self._value_and_slope(big, a * u)
            of_values += value_at_f * big.fdot(values_at_g, weights)
            of_slopes += slope_at_f * big.fdot(slopes_at_g, weights)
        return of_values, of_slopes

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        if p and q:
            c = covariance / (p if p == q else big.sqrt(p * q))
            if not big.im(c) and abs(c) >= 1 - big.prec / _LONGEST_SERIES:
                return self._double_integral(big, p, q, clipped(big, c))
        return super().moments(big, p, q, covariance)
