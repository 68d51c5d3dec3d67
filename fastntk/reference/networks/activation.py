"""What the reference's networks need of an activation."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference.tools import context

_HIGHEST_DEGREE = 16


class Activation(ABC):
    kinks: tuple[float, ...] = ()
    goes_past_one = False  # whether its moments go on analytically around c = ±1

    def __init__(self, function: Callable[[Big, Any], Big]) -> None:
        self.function = function

    @property
    def has_far_features(self) -> bool:
        """Whether a small variance can leave its first coefficients far below later ones."""
        return any(self.kinks)

    @abstractmethod
    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        """Return E[φ(f) φ(g)] and E[φ′(f) φ′(g)], where f and g have the variances p and q."""

    def mean_square(self, big: Any, q: Big) -> Big:
        return self.moments(big, q, q, q)[0]

    def drift(self, variance: Big) -> float:
        """Return by how many standard deviations φ's growth moves the weight of a mean outward."""
        big, root = context(10), math.sqrt(variance)
        near, far = (
            1 + max(abs(self.function(big.mpf(sign * z * root), big)) for sign in (1, -1))
            for z in (8, 24)
        )
        return max(float(big.ln(far / near)) / 8, 0.0)

    @cached
    def degrees(self) -> list[float]:
        """Those of φ's even and odd parts; −1 for zero, inf for no polynomial."""
        return self.sampled_degrees()

    def sampled_degrees(self) -> list[float]:
        """Return those that the differences of a few values show."""
        big, found = context(100), []
        step = max([2.0, *map(abs, self.kinks)]) / big.e
        places = [(k - _HIGHEST_DEGREE - 1 / big.pi) * step for k in range(2 * _HIGHEST_DEGREE)]
        right, left = (
            [big.convert(self.function(sign * x, big)) for x in places] for sign in (1, -1)
        )
        noise = 1e20 * big.eps * max(map(abs, right))
        for sign in (1, -1):
            values, degree = [a + sign * b for a, b in zip(right, left, strict=True)], -1
            while degree <= _HIGHEST_DEGREE and max(map(abs, values)) > noise:
                values, degree = [b - a for a, b in itertools.pairwise(values)], degree + 1
            found.append(degree if degree <= _HIGHEST_DEGREE else math.inf)
        return found
