"""Networks with a smooth activation: erf and GELU in closed form, the others by Hermite series.

The Hermite coefficients come from the trapezoid rule on the real line, in fixed point with as many
bits as it takes.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model
from fastntk.reference.tools import context

CLOSED = ("erf", "gelu")
FUNCTIONS = {
    "tanh": lambda big, x: big.tanh(x),
    "sigmoid": lambda big, x: 1 / (1 + big.exp(-x)),
    "silu": lambda big, x: x / (1 + big.exp(-x)),
    "softplus": lambda big, x: big.log1p(big.exp(x)),
}
POLES = {"tanh": math.pi / 2}  # their distance from the real axis, if it is less than π
_ODD = ("erf", "tanh", "sigmoid")  # but for a constant
_MOST_TERMS = 1 << 17


def _terms(name: str, variance: float, bits: int) -> float:
    """Return how many Hermite coefficients count, from the distance of the activation's poles."""
    return variance * (bits * math.log(2) / (2 * POLES.get(name, math.pi))) ** 2 + bits


@functools.lru_cache(maxsize=512)
def _hermite(name: str, variance: Big, bits: int, count: int) -> Any:
    """Return h_j·2^bits as integers, where φ(√variance·z) = Σ h_j He_j(z)/√j!."""
    big, log = context(bits / 3.3 + 10), bits * math.log(2)
    band = (
        math.sqrt(count) + math.sqrt(2 * log) + 2 * math.sqrt(_terms(name, float(variance), bits))
    )
    step, root = big.mpf(2 * math.pi / band), big.sqrt(variance)
    nodes = [(k + 0.5) * step for k in range(int(2 * math.sqrt(log) / step) + 1)]

    def fixed(values: Any) -> Any:
        return np.array([int(big.ldexp(x, bits)) for x in values], object)

    halves = [big.exp(-z * z / 4) for z in nodes]
    right, left = ([FUNCTIONS[name](big, sign * root * z) for z in nodes] for sign in (1, -1))
    scale, z = step / big.sqrt(2 * big.pi), fixed(nodes)
    weights = [
        fixed((x + sign * y) * g * scale for x, y, g in zip(right, left, halves, strict=True))
        for sign in (1, -1)
    ]
    earlier, current, found, root = 0 * z, fixed(halves), [], 0
    for j in track(range(count), "mpmath"):
        found.append(weights[j % 2].dot(current) >> bits)
        following = math.isqrt((j + 1) << 2 * bits)
        inverse, rest = (1 << 2 * bits) // following, z * current - root * earlier >> bits
        earlier, current, root = current, rest * inverse >> bits, following
    return np.array(found, object)


@functools.lru_cache(maxsize=512)
def _products(name: str, p: Big, q: Big, bits: int, count: int) -> list[int]:
    return list(_hermite(name, p, bits, count) * _hermite(name, q, bits, count) >> bits)


def _by_series(big: Any, name: str, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
    """Return Σ h_j(p) h_j(q) c^j, and its derivative by the covariance."""
    is_silent = not (p and q) and not FUNCTIONS[name](big, big.mpf(0))  # one of them is 0 for sure
    p, q = (x or big.eps**2 for x in (p, q))
    bits = 32 * math.ceil((big.prec + 16 + max(-float(big.log(min(p, q), 2)), 0)) / 32)
    size = big.sqrt(p * q)
    cosine, full = covariance / size, _terms(name, float(max(p, q)), bits)
    needed = min(full, bits * math.log(2) / max(-float(big.ln(abs(cosine) + big.eps)), 1e-9) + 8)
    if needed > _MOST_TERMS:
        raise ValueError(
            f"the reference cannot take {name} at a variance of {float(max(p, q)):.3g} to "
            f"{big.dps} digits; use shorter rows, smaller variances or fewer layers"
        )
    count = 1 << math.ceil(math.log2(needed))
    x, y = (int(big.ldexp(part(cosine), bits)) for part in (big.re, big.im))
    real = imag = slope_real = slope_imag = 0
    for term in reversed(_products(name, p, q, bits, min(count, int(full) + 1))[: int(needed) + 1]):
        slope_real, slope_imag = (
            (slope_real * x - slope_imag * y >> bits) + real,
            (slope_real * y + slope_imag * x >> bits) + imag,
        )
        real, imag = (real * x - imag * y >> bits) + term, real * y + imag * x >> bits
    value, slope = (
        big.mpc(a, b) if y else big.mpf(a) for a, b in ((real, imag), (slope_real, slope_imag))
    )
    return 0 * value if is_silent else value / 2**bits, slope / 2**bits / size


def _mean_square(big: Any, name: str, variance: Big) -> Big:
    log, root = big.prec * math.log(2), big.sqrt(variance)
    step = big.mpf(
        2 * math.pi / (math.sqrt(2 * log) + 2 * math.sqrt(_terms(name, float(variance), big.prec)))
    )
    nodes = [(k + 0.5) * step for k in range(int(1.2 * math.sqrt(2 * log) / step))]
    terms = (
        FUNCTIONS[name](big, sign * root * z) ** 2 * big.npdf(z) for z in nodes for sign in (1, -1)
    )
    return step * big.fsum(terms)


def _in_closed_form(big: Any, name: str, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
    """These are the forms of Williams (1997) and of Tsuchida et al. (2021)."""
    if name == "erf":
        size = big.sqrt((p + 0.5) * (q + 0.5))
        rho = covariance / size
        return 2 * big.asin(rho) / big.pi, 2 / (
            big.pi * size * big.sqrt(1 - rho) * big.sqrt(1 + rho)
        )
    square = (p + 1) * (q + 1)
    rho = covariance / big.sqrt(square)
    root = big.sqrt(square) * big.sqrt(1 - rho) * big.sqrt(1 + rho)
    quarter = big.mpf(1) / 4 + big.asin(rho) / (2 * big.pi)
    value = covariance * quarter + (covariance**2 + p * q * root**2) / (2 * big.pi * square * root)
    return value, quarter + covariance * ((p + q + 2) / square + 1 / root**2) / (2 * big.pi * root)


@dataclass(frozen=True)
class Network(Model):
    depth: int
    beta: float
    tangent: bool
    activation: str
    weight_var: float
    bias_var: float
    input_var: float
    residual: bool

    def _moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        method = _in_closed_form if self.activation in CLOSED else _by_series
        return method(big, self.activation, p, q, covariance)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _variances(self, big: Any, square: Big) -> list[Big]:
        variances = [self.input_var * square + self.bias_var]
        for _ in range(self.depth - 1):
            q = variances[-1]
            closed = self.activation in CLOSED
            square = (
                self._moments(big, q, q, q)[0] if closed else _mean_square(big, self.activation, q)
            )
            variances.append(self.residual * q + self.weight_var * square + self.bias_var)
        return variances

    def _finer(self, big: Any) -> Any:
        """A layer may magnify errors, by a chaotic correlation, an unstable or a large variance."""
        growth = math.log10(1 + self.weight_var + self.residual)
        return context(
            big.dps + min(growth * self.depth, 100 + self.depth) + 10 * (self.activation in CLOSED)
        )

    def _recursion(self, big: Any, product: Big, xx: Big, yy: Big, checking: bool = False) -> Any:
        """Return K(x, y); if `checking`, None where a real argument is past a singularity."""
        fine, w, b, skip = self._finer(big), self.weight_var, self.bias_var, int(self.residual)
        sigma, bias = self.input_var * fine.convert(product) + b, fine.mpf(self.beta) ** 2
        n, down, across = sigma + bias, *(self._variances(fine, fine.convert(x)) for x in (xx, yy))
        for p, q in zip(down, across, strict=True):
            if checking and sigma >= p + (0.5 if self.activation == "erf" else 1):
                return None
            value, slope = self._moments(fine, p, q, sigma)
            n = w * value + b + (skip + w * slope) * n + bias
            sigma = skip * sigma + w * value + b
        return big.convert(n if self.tangent else sigma)

    def value(self, big: Any, gap: Big) -> Big:
        return self._recursion(big, 1 - gap, 1, 1)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        coarse = big if self.activation in CLOSED else context(big.dps / 2)  # it takes no arccos
        return self._recursion(coarse, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y))

    def vanishes(self, n: int) -> bool:
        if self.bias_var or self.beta:
            return False
        if self.activation in ("erf", "tanh"):
            return n % 2 == 0
        return self.depth == 1 and n > 1 and n % 2 != (self.activation in _ODD)

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _radius(self) -> Big:
        """Return a lower bound on the radius of convergence, within 1e-20 for a closed form."""
        big, low, high = context(30), 0.0, 70.0
        for _ in range(75 * (self.activation in CLOSED)):
            middle = (big.mpf(low) + high) / 2
            inside = self._recursion(big, big.exp(middle), 1, 1, checking=True) is not None
            low, high = (middle, high) if inside else (low, middle)
        return big.exp(low)

    def radius(self) -> Big | None:
        return self._radius() if self.activation in CLOSED else None

    def _function(self, radius: Big) -> contours.Function:
        def value(big: Any, z: Big) -> Big:
            rough = z == 1 and self.activation not in CLOSED  # only its size is wanted there
            return big.convert(
                self._recursion(context(10) if rough else big, big.convert(radius) * z, 1, 1)
            )

        def smallness(n: int) -> float:
            return 6 + (2 * math.log10(n + 1) if self.activation in CLOSED else 1.5 * math.sqrt(n))

        return contours.Function(value, self.vanishes, lambda big: big.mpf(1), smallness)

    def taylor(self, order: int, digits: int) -> list[Big]:
        big, radius = context(digits + 20), self._radius()
        radius *= 1 - 1 / (8 * order + 64) if self.activation in CLOSED else 1
        table = contours.taylor(self._function(radius), order, digits)
        return [big.convert(x) / big.convert(radius) ** n for n, x in enumerate(table)]

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big, radius = context(digits + 40), self._radius()
        far = self.activation in CLOSED and contours.on_rays(self._function(radius), orders, digits)
        if far:
            return [
                big.convert(x) / big.convert(radius) ** n for n, x in zip(orders, far, strict=True)
            ]
        if max(orders) > 10**4:
            raise ValueError(f"n must be at most 10,000 for the reference of {self.activation}")
        table = self.taylor(max(orders), digits)
        return [table[n] for n in orders]
