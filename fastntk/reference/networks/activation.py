"""What the reference's networks need of an activation φ: its Gaussian means, and its symmetry."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference.networks.rectifiers import Rectifier
from fastntk.reference.tools import context

Function = Callable[[Big, Any], Big]  # of a number and a context

_HIGHEST_DEGREE = 16  # of a polynomial that is recognised as one


class Degrees(NamedTuple):
    """The degrees of φ's even and odd part: −1 for zero, and inf if a part is no polynomial."""

    even: float
    odd: float


def _degree(values: list[Big], noise: Big) -> float:
    """Return the degree of evenly spaced values, from the first differences that vanish."""
    for degree in range(-1, _HIGHEST_DEGREE + 1):
        if max(map(abs, values)) <= noise:
            return degree
        values = [b - a for a, b in itertools.pairwise(values)]
    return math.inf


class Activation(ABC):
    kinks: tuple[float, ...] = ()
    goes_past_one = False  # whether its moments go on analytically around the correlations ±1
    rectifier: Rectifier | None = None  # which gives its moments as power series

    def __init__(self, function: Function) -> None:
        self.function = function

    @property
    def has_far_features(self) -> bool:
        """Whether a small variance can leave its first coefficients far below later ones."""
        return any(kink != 0 for kink in self.kinks)

    @abstractmethod
    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        """Return E[φ(f) φ(g)] and E[φ′(f) φ′(g)], where f and g have the variances p and q."""

    def mean_square(self, big: Any, q: Big) -> Big:
        """Return E[φ(f)²], where f has the variance q."""
        of_values, _ = self.moments(big, q, q, q)
        return of_values

    def drift(self, variance: Big) -> float:
        """Return by how many standard deviations φ's growth moves the weight of a mean outward.

        That is the slope of log φ² in z = x/√variance, which is taken between |z| = 8 and 24.
        """
        big = context(10)
        deviation = math.sqrt(variance)

        def size(z: float) -> Big:
            return 1 + max(abs(self.function(big.mpf(x * deviation), big)) for x in (z, -z))

        return max(float(big.ln(size(24) / size(8))) / 8, 0.0)

    @cached
    def degrees(self) -> Degrees:
        return self.sampled_degrees()

    def sampled_degrees(self) -> Degrees:
        """Return the degrees that the differences of a few values show."""
        big = context(100)
        # The points reach past all the kinks, and e and π keep them off any round number.
        step = max([2.0, *map(abs, self.kinks)]) / big.e
        points = [(k - _HIGHEST_DEGREE - 1 / big.pi) * step for k in range(2 * _HIGHEST_DEGREE)]
        right = [big.convert(self.function(x, big)) for x in points]
        left = [big.convert(self.function(-x, big)) for x in points]
        noise = 1e20 * big.eps * max(map(abs, right))
        pairs = list(zip(right, left, strict=True))
        return Degrees(
            even=_degree([a + b for a, b in pairs], noise),
            odd=_degree([a - b for a, b in pairs], noise),
        )
