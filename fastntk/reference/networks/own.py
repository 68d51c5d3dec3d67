"""Gaussian means of a user's activation: by its Hermite series, or near ±1 by a double integral."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.features import Features
from fastntk.reference.networks.smooth import BySeries, Smooth
from fastntk.reference.tools import context, gauss_legendre

_LONGEST_SERIES = 4096
_SMOOTH_TO = 100.0  # |x|, within which a function for the trapezoid rule has no narrow feature
_LAST_PEAK = 40  # standard deviations, up to which the weight of a mean is looked for


def _checked_degrees(degrees: list[float], features: Features) -> list[float]:
    """A few samples of a function may miss what keeps it from being odd, even or a polynomial."""
    return [
        degree if degree < math.inf and features.has_degree(sign, int(degree)) else math.inf
        for sign, degree in zip((1, -1), degrees, strict=True)
    ]


class ByPanels(BySeries):
    """A function with kinks or narrow features, which is analytic between its kinks."""

    def __init__(
        self, function: Callable[[Big, Any], Big], kinks: Sequence[float], features: Features
    ) -> None:
        super().__init__(function)
        self.kinks = tuple(kinks)
        self._features = features

    @cached
    def degrees(self) -> list[float]:
        return _checked_degrees(self.sampled_degrees(), self._features)

    @property
    def has_far_features(self) -> bool:
        return any(self.kinks) or bool(self._features.marks(_SMOOTH_TO))

    def terms(self, variance: float, bits: int) -> float:
        return math.inf

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _peak(self, variance: Big) -> tuple[Big, float]:
        """Return roughly the largest φ² times the density, and its |z|."""
        big, root = context(30), math.sqrt(variance)
        places = [way * (k + 1 / math.pi) for k in range(_LAST_PEAK) for way in (1, -1)]
        places += [x / root + 1e-9 for x in self._features.marks(_LAST_PEAK * root)]
        return max(
            (big.convert(self.function(big.mpf(root * z), big)) ** 2 * big.npdf(z), abs(z))
            for z in places
        )

    def least_size(self, variance: Big) -> Big:
        return min(variance, self._peak(variance)[0] or 1)

    def _reach(self, variance: Big, deviations: float) -> float:
        """Return how far a mean must go, if so many deviations would do for a constant."""
        return math.hypot(deviations, self._peak(variance)[1]) + self.drift(variance)

    def _marks(self, big: Any, root: Big, reach: float) -> list[Big]:
        """Return where panels end in z."""
        return [x / root for x in self._features.edges(big, float(root) * reach)]

    def _panels(
        self, big: Any, marks: list[Big], low: Big, high: Big, band: float
    ) -> list[tuple[Big, Big]]:
        rule, found = gauss_legendre(big), []
        for a, b in itertools.pairwise(sorted({low, high, *(x for x in marks if low < x < high)})):
            pieces = math.ceil(float(b - a) * band / len(rule) * 2) or 1
            half = (b - a) / (2 * pieces)
            found += [
                (a + half * (2 * k + 1 + x), half * w) for k in range(pieces) for x, w in rule
            ]
        return found

    def rule(self, big: Any, variance: Big, bits: int, count: int) -> list[tuple[Big, Big]]:
        variance = variance or big.eps
        reach = self._reach(variance, (2 if count else 1.5) * math.sqrt(bits * math.log(2)))
        marks = [abs(z) for z in self._marks(big, big.sqrt(variance), reach)]
        return self._panels(big, marks, big.zero, big.mpf(reach), math.sqrt(count) + reach / 3)

    def _both(self, big: Any, x: Big) -> tuple[Big, Big]:
        """Return φ and φ′, by a difference."""
        fine, step = context(2 * big.dps), big.eps
        value, further = (fine.convert(self.function(fine.convert(x) + h, fine)) for h in (0, step))
        return big.convert(value), big.convert((further - value) / step)

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        c = covariance / (p if p == q else big.sqrt(p * q)) if p and q else 0
        if big.im(c) or abs(c) < 1 - big.prec / _LONGEST_SERIES:
            return super().moments(big, p, q, covariance)
        a, b, c = big.sqrt(p), big.sqrt(q), max(min(big.re(c), big.one), -big.one)
        sine = big.sqrt((1 - c) * (1 + c))
        reach = max(self._reach(x, 1.2 * math.sqrt(big.prec)) for x in (p, q))
        ends = big.mpf(-reach), big.mpf(reach), reach / 3
        of_g = self._marks(big, b, 1.5 * reach)
        marks = self._marks(big, a, reach)
        marks += [(kink / b + k * sine) / c for kink in self.kinks for k in (-8, -4, 0, 4, 8)]
        # The inner mean blurs what is narrower than the sine, so those marks move onto a lattice.
        marks += [(big.nint(v / sine / 2) * 2 * sine if sine else v) / c for v in of_g]
        value = slope = big.zero
        for u, weight in self._panels(big, marks, *ends):
            inner = self._panels(big, [(v - c * u) / sine for v in of_g], *ends) if sine else []
            nodes = [(c * u + sine * z, w * big.npdf(z)) for z, w in inner] or [(c * u, 1)]
            values, slopes = zip(*(self._both(big, b * v) for v, _ in nodes), strict=True)
            own, weights = self._both(big, a * u), [w * weight * big.npdf(u) for _, w in nodes]
            value += own[0] * big.fdot(values, weights)
            slope += own[1] * big.fdot(slopes, weights)
        return value, slope


class OwnSmooth(Smooth):
    """One for which the trapezoid rule is quicker."""

    def __init__(self, function: Callable[[Big, Any], Big], features: Features) -> None:
        super().__init__(function)
        self._features = features

    @cached
    def degrees(self) -> list[float]:
        return _checked_degrees(self.sampled_degrees(), self._features)


def of(function: Callable[[Big, Any], Big], kinks: Sequence[float]) -> Activation:
    features = Features(function, kinks)
    if kinks or features.marks(_SMOOTH_TO):
        return ByPanels(function, kinks, features)
    return OwnSmooth(function, features)
