"""What the smooth engine asks of an activation.

Each is a constant plus an odd function, or else a line plus an even one.
"""

import functools
import math
from abc import abstractmethod
from typing import Any

from fastntk._arguments import limits
from fastntk._runtime.types import Big, Floats
from fastntk.coefficients.laws import Stretched
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.networks.activations.mixture import Mixture

_WIDE = 30.0  # a larger variance is dear to integrate, and layers magnify its errors no further


@functools.lru_cache(maxsize=32)
def _normal_rule(big: Any, density: int) -> list[tuple[Big, Big]]:
    """Return nodes z > 0 and weights for the mean of an even function, at steps of π/density."""
    step, reach = big.pi / density, math.sqrt(2 * math.log(2) * big.prec) + 1
    nodes = [(k + 0.5) * step for k in range(int(reach / step))]
    return [(z, 2 * step * big.npdf(z)) for z in nodes]


class Smooth(Nonlinearity):
    linear: float  # the slope of that line, and 0 for an activation that is odd but for a constant

    @property
    @abstractmethod
    def mixture(self) -> Mixture:
        """φ as a mixture of shapes, whose moments are right to eps at any variance."""

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        return self.mixture.diagonal_moments(big, q)


class Tabled(Smooth):
    """One with poles off the real axis. Its Hermite series gives a table and no tail."""

    deepest, law = limits.TABLED_DEPTH, Stretched
    pole: float  # the distance of the nearest pole from the real axis

    def __init__(self) -> None:
        self.function = Function(lambda x, m: self.value(m, x))

    @abstractmethod
    def value(self, lib: Any, x: Any) -> Any:
        """Return φ(x), with the functions of NumPy or of an mpmath context."""

    @abstractmethod
    def derivative(self, x: Any) -> Any:
        """Return φ′(x) − linear, for a real or complex array."""

    @abstractmethod
    def transform(self, k: Floats) -> Floats:
        """Return e^(pole·k) times the Fourier transform of φ′, or of φ″ if `linear` is not 0.

        It must be positive, and grow no faster than k².
        """

    def mean_square(self, big: Any, q: Big) -> Big:
        """The poles set the step of the trapezoid rule."""
        if q >= _WIDE:
            return super().mean_square(big, q)
        root, log = big.sqrt(q), math.log(2) * big.prec
        density = math.sqrt(2 * log) + log * float(root) / self.pole
        constant, total = self.mixture.constant, 0
        for z, weight in _normal_rule(big, math.ceil(density / 2)):
            line = constant + self.linear * root * z  # the rest of φ has the other parity
            total += weight * ((self.value(big, root * z) - line) ** 2 + line**2)
        return total
