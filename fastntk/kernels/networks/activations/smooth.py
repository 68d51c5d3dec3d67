"""What the smooth engine asks of an activation.

Each is a constant plus an odd function, as tanh and the sigmoid are, or else a line plus an even
function, as GELU and softplus are. So past the first, its Hermite coefficients have one parity. See
"Smooth activations" in docs/methods.md.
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
def _normal_rule(big: Any, half_band: int) -> list[tuple[Big, Big]]:
    """Return nodes z > 0 and weights for the mean of an even function, at steps of π/half_band."""
    step = big.pi / half_band
    reach = math.sqrt(2 * math.log(2) * big.prec) + 1
    nodes = [(k + 0.5) * step for k in range(int(reach / step))]
    return [(z, 2 * step * big.npdf(z)) for z in nodes]


class Smooth(Nonlinearity):
    """An activation of either of those two forms."""

    linear: float  # the slope of the line, or 0 for an activation that is odd but for a constant

    @property
    @abstractmethod
    def mixture(self) -> Mixture:
        """φ as a mixture of templates, whose moments are right to eps at any variance."""

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        return self.mixture.moments_in(big, q, q, q)


class Tabled(Smooth):
    """A smooth activation with poles off the real axis. Its networks have a table and no tail."""

    deepest = limits.TABLED_DEPTH
    law = Stretched
    pole: float  # the distance of the nearest pole from the real axis

    def __init__(self) -> None:
        self.function = Function(lambda x, m: self.value(m, x))

    @abstractmethod
    def value(self, lib: Any, x: Any) -> Any:
        """Return φ(x), with the functions of `lib`, which is NumPy or an mpmath context."""

    @abstractmethod
    def derivative(self, x: Any) -> Any:
        """Return φ′(x) − linear, for a real or complex array."""

    @abstractmethod
    def transform(self, k: Floats) -> Floats:
        """Return e^(pole·k) times the Fourier transform of φ′, or of φ″ if `linear` is not 0.

        It must be positive, and grow no faster than k².
        """

    def mean_square(self, big: Any, q: Big) -> Big:
        """Return E[φ²] by the trapezoid rule, as the mixture has only the digits of a float.

        The rule's error is the integrand's spectrum at its band. That of the density falls like
        exp(−k²/2), and that of φ(√q·z) like exp(−k·pole/√q).
        """
        if q >= _WIDE:
            return super().mean_square(big, q)
        root = big.sqrt(q)
        nats = math.log(2) * big.prec
        band = math.sqrt(2 * nats) + nats * float(root) / self.pole
        constant = self.mixture.constant
        total = 0
        for z, weight in _normal_rule(big, math.ceil(band / 2)):
            line = constant + self.linear * root * z
            curve = self.value(big, root * z) - line  # has the other parity, so no cross term
            total += weight * (curve**2 + line**2)
        return total
