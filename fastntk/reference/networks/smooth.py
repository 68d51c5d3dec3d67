"""Gaussian means of smooth activations: erf, GELU and sin in closed form, others by Hermite series.

The Hermite coefficients come from the trapezoid rule on the real line, in fixed point with as many
bits as it takes.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation
from fastntk.reference.tools import context

_MOST_TERMS = 1 << 17


def fixed(big: Any, values: Iterable[Big], bits: int) -> Any:
    return np.array([int(big.ldexp(x, bits)) for x in values], object)


class BySeries(Activation):
    """Its moments are Σ h_j(p) h_j(q) c^j, and the derivative of that by the covariance."""

    @abstractmethod
    def terms(self, variance: float, bits: int) -> float:
        """Return how many Hermite coefficients count at c = 1."""

    @abstractmethod
    def rule(self, big: Any, variance: Big, bits: int, count: int) -> list[tuple[Big, Big]]:
        """Return nodes z > 0 and their weights, for ∫ φ(±√variance·z) He_j(z) e^(−z²/2) dz."""

    def least_size(self, variance: Big) -> Big:
        """Return roughly the least of the variance and E[φ²], which fixed point must resolve."""
        return variance

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _hermite(self, variance: Big, bits: int, count: int) -> Any:
        """Return h_j·2^bits as integers, where φ(√variance·z) = Σ h_j He_j(z)/√j!."""
        big = context(bits / 3.3 + 10)
        root, (nodes, weights) = (
            big.sqrt(variance),
            zip(*self.rule(big, variance, bits, count), strict=True),
        )
        halves = [big.exp(-z * z / 4) for z in nodes]
        scales = [g * w / big.sqrt(2 * big.pi) for g, w in zip(halves, weights, strict=True)]
        right, left = (
            np.array([self.function(sign * root * z, big) for z in nodes], object)
            for sign in (1, -1)
        )
        parts, z = (
            [fixed(big, (right + sign * left) * scales, bits) for sign in (1, -1)],
            fixed(big, nodes, bits),
        )
        earlier, current, found, root = 0 * z, fixed(big, halves, bits), [], 0
        for j in track(range(count), "mpmath"):
            found.append(parts[j % 2].dot(current) >> bits)
            following = math.isqrt((j + 1) << 2 * bits)
            inverse, rest = (1 << 2 * bits) // following, z * current - root * earlier >> bits
            earlier, current, root = current, rest * inverse >> bits, following
        return np.array(found, object)

    @functools.lru_cache(maxsize=512)  # noqa: B019
    def _products(self, p: Big, q: Big, bits: int, count: int) -> list[int]:
        return list(self._hermite(p, bits, count) * self._hermite(q, bits, count) >> bits)

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        is_silent = not (p and q) and not self.function(big.mpf(0), big)  # one is 0 for sure
        p, q = (x or big.eps**2 for x in (p, q))
        least = min(self.least_size(p), self.least_size(q))
        bits = 32 * math.ceil((big.prec + 16 + max(-float(big.log(least, 2)), 0)) / 32)
        size = big.sqrt(p * q)
        cosine, full = covariance / size, self.terms(float(max(p, q)), bits)
        needed = min(
            full, bits * math.log(2) / max(-float(big.ln(abs(cosine) + big.eps)), 1e-9) + 8
        )
        if needed > _MOST_TERMS:
            raise ValueError(
                f"the reference cannot take this function at a variance of {float(max(p, q)):.3g} "
                f"to {big.dps} digits; use shorter rows, smaller variances or fewer layers"
            )
        count = int(min(1 << math.ceil(math.log2(needed)), full + 1))
        x, y = (int(big.ldexp(part(cosine), bits)) for part in (big.re, big.im))
        real = imag = slope_real = slope_imag = 0
        for term in reversed(self._products(p, q, bits, count)[: int(needed) + 1]):
            slope_real, slope_imag = (
                (slope_real * x - slope_imag * y >> bits) + real,
                (slope_real * y + slope_imag * x >> bits) + imag,
            )
            real, imag = (real * x - imag * y >> bits) + term, real * y + imag * x >> bits
        value, slope = (
            big.mpc(a, b) if y else big.mpf(a) for a, b in ((real, imag), (slope_real, slope_imag))
        )
        return 0 * value if is_silent else value / 2**bits, slope / 2**bits / size

    def mean_square(self, big: Any, q: Big) -> Big:
        root = big.sqrt(q)
        return big.fsum(
            big.convert(self.function(sign * root * z, big)) ** 2 * big.npdf(z) * weight
            for z, weight in self.rule(big, q, big.prec, 0)
            for sign in (1, -1)
        )


class Smooth(BySeries):
    """`pole` is the distance from the real axis up to which φ is analytic."""

    def __init__(self, function: Callable[[Big, Any], Big], pole: float | None = None) -> None:
        super().__init__(function)
        self._pole = pole or self._measured_pole()

    def _measured_pole(self) -> float:
        """The trapezoid rule errs by e^(−2π·pole/step), here for φ times a wide Gaussian."""
        big, step, earlier = context(60), 0.5, math.inf

        def integral(shift: float) -> Big:
            nodes = (big.mpf(step) * (k + shift) for k in range(-int(64 / step), int(64 / step)))
            return step * big.fsum(
                self.function(x, big) * big.exp(-((x - 0.3) ** 2) / 12) for x in nodes
            )

        while (error := abs(integral(0.125) - integral(0.625)) + big.eps) > 1e-30 or earlier > 1e-9:
            step, earlier = step / 2, error
        return (
            min(0.8 * step * float(big.ln(earlier / error)) / math.pi, 3.0)
            if error > 1e-50
            else 14 * step
        )

    def terms(self, variance: float, bits: int) -> float:
        return variance * (bits * math.log(2) / (2 * self._pole)) ** 2 + bits

    def rule(self, big: Any, variance: Big, bits: int, count: int) -> list[tuple[Big, Big]]:
        log, own = bits * math.log(2), 2 * math.sqrt(self.terms(float(variance), bits))
        step = big.mpf(2 * math.pi / (math.sqrt(count) + math.sqrt(2 * log) + own))
        reach = (2 if count else 1.7) * math.sqrt(log) + self.drift(variance)
        return [((k + 0.5) * step, step) for k in range(int(reach / step) + 1)]


class Closed(Activation):
    """Its forms hold for a complex covariance too, up to a branch point at q + `square_width`."""

    square_width: float


class Erf(Closed):
    """This is the form of Williams (1997)."""

    square_width = 0.5

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        size = big.sqrt((p + 0.5) * (q + 0.5))
        rho = covariance / size
        root = size * big.sqrt(1 - rho) * big.sqrt(1 + rho)
        return 2 * big.asin(rho) / big.pi, 2 / (big.pi * root)


class Gelu(Closed):
    """This is the form of Tsuchida et al. (2021)."""

    square_width = 1.0

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        square = (p + 1) * (q + 1)
        rho = covariance / big.sqrt(square)
        root = big.sqrt(square) * big.sqrt(1 - rho) * big.sqrt(1 + rho)
        quarter = big.mpf(1) / 4 + big.asin(rho) / (2 * big.pi)
        value = covariance * quarter + (covariance**2 + p * q * root**2) / (
            2 * big.pi * square * root
        )
        return value, quarter + covariance * ((p + q + 2) / square + 1 / root**2) / (
            2 * big.pi * root
        )


class Sine(Activation):
    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        level = big.exp(-(p + q) / 2)
        return level * big.sinh(covariance), level * big.cosh(covariance)


def _gelu_tanh(x: Big, m: Any) -> Big:
    return x / (1 + m.exp(-m.sqrt(8 / m.pi) * x * (1 + m.mpf("0.044715") * x * x)))


BY_NAME = {
    "erf": Erf(lambda x, m: m.erf(x)),
    "gelu": Gelu(lambda x, m: x * m.ncdf(x)),
    "sin": Sine(lambda x, m: m.sin(x)),
    "tanh": Smooth(lambda x, m: m.tanh(x), math.pi / 2),
    "sigmoid": Smooth(lambda x, m: 1 / (1 + m.exp(-x)), math.pi),
    "silu": Smooth(lambda x, m: x / (1 + m.exp(-x)), math.pi),
    "softplus": Smooth(lambda x, m: m.log1p(m.exp(x)), math.pi),
    "mish": Smooth(lambda x, m: x - 2 * x / (1 + (1 + m.exp(x)) ** 2), 3 * math.pi / 4),
    "gelu_tanh": Smooth(_gelu_tanh, 1.9),
}
