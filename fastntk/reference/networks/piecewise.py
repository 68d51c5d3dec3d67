"""The networks' kernels from their plain closed form, and coefficients as its contour integrals."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model
from fastntk.reference.networks import kinked, layered, leap, own, smooth
from fastntk.reference.networks.activation import Activation
from fastntk.reference.rational import for_mpmath
from fastntk.reference.tools import context

_SLOPES = {"relu": 0.0, "abs": -1.0, "leaky_relu": 0.01}


def _arc_cosines(big: Any, c: Big) -> tuple[Big, Big, Big]:
    """Return θ, κ₀ and κ₁ at c = cos θ."""
    if not big.im(c):
        c = max(min(big.re(c), big.mpf(1)), big.mpf(-1))
    sine = big.sqrt((1 - c) * (1 + c))
    angle = -1j * big.ln(c + 1j * sine) if big.im(c) else big.acos(c)
    kappa0 = 1 - angle / big.pi
    return angle, kappa0, c * kappa0 + sine / big.pi


@dataclass(frozen=True)
class Network(Model):
    """N_depth if `tangent`, and else Σ_depth, for φ(x) = max(x, 0) + slope·min(x, 0)."""

    depth: int
    beta: float
    tangent: bool
    slope: float = 0.0
    weight_var: float = 2.0
    bias_var: float = 0.0
    input_var: float = 1.0
    residual: bool = False

    _room = 12  # other branch points may lie off the axis, not far from −R

    def _recursion(self, big: Any, product: Big, xx: Big, yy: Big) -> Big:
        """Return K(x, y) from x·y, x·x and y·y."""
        w = big.mpf(self.weight_var)
        s = big.mpf(self.slope)
        b = self.bias_var
        skip = int(self.residual)
        sigma, p, q = (self.input_var * x + b for x in (product, xx, yy))
        bias = big.mpf(self.beta) ** 2
        kink = w * (1 - s) ** 2 / 2
        growth = w * (1 + s * s) / 2 + skip
        n, linear = sigma + bias, w * s
        for _ in range(self.depth):
            size = p if xx == yy else big.sqrt(p * q)
            _, kappa0, kappa1 = _arc_cosines(big, sigma / size if size else big.mpf(0))
            branch = linear * sigma + kink * size * kappa1 + b
            n = branch + (skip + linear + kink * kappa0) * n + bias
            sigma, p, q = skip * sigma + branch, growth * p + b, growth * q + b
        return n if self.tangent else sigma

    def _flatness(self) -> float:
        """Return the digits by which the biases bring the last layer's correlation nearer to 1."""
        if not self.bias_var:
            return 0.0
        shrinking = -math.log10(min(self.weight_var * (1 + self.slope**2) / 2 + self.residual, 1))
        biases = math.log10(self.bias_var / self.input_var * (self.depth + 1))
        return max(biases + self.depth * shrinking, 0.0)

    def _on_sphere(self, big: Any, u: Big) -> Big:
        """An inverse cosine near 1 loses half of the digits by which it is near."""
        fine = context(big.dps + self._flatness() / 2)
        return big.convert(self._recursion(fine, fine.convert(u), fine.mpf(1), fine.mpf(1)))

    def value(self, big: Any, gap: Big) -> Big:
        return self._on_sphere(big, 1 - gap)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._recursion(big, big.fdot(x, y), big.fdot(x, x), big.fdot(y, y))

    def vanishes(self, n: int) -> bool:
        if self.depth == 0:
            return n > 1 or (n == 0 and not (self.beta or self.bias_var))
        even = self.slope == -1 and not self.residual
        symmetric = even or (self.depth == 1 and n > 1)
        return symmetric and n % 2 == 1 and not (self.beta or self.bias_var)

    def radius(self) -> Big:
        return 1 if self.depth else math.inf

    def _smallness(self, n: int) -> float:
        by_depth = (0.5 if self.tangent else 3) * math.log10(self.depth + 1)
        return 3 + 1.5 * math.log10(n + 1) + by_depth + self._flatness() / (1 + self.tangent)

    def _function(self) -> contours.Function:
        def left(big: Any) -> Big:
            return 1 + 2 * big.mpf(self.bias_var) / self.input_var

        return contours.Function(self._on_sphere, self.vanishes, left, self._smallness)

    def taylor(self, order: int, digits: int) -> list[Big]:
        return contours.taylor(self._function(), order, digits)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        return contours.coefficients(self._function(), orders, digits, self._room)


@dataclass(frozen=True)
class PlainRelu(Network):
    """The network of Chen and Xu, which has short cuts for one layer and for very many."""

    _room = 3

    def _recursion(self, big: Any, product: Big, xx: Big, yy: Big) -> Big:
        bias, norms = big.mpf(self.beta) ** 2, big.sqrt(xx * yy)
        if not norms:
            return bias * (2 - big.ldexp(1, -self.depth))
        u, n = product / norms, product + bias
        worth_leaping = 100 + big.dps**2 // 100  # layers that cost as much as the leap
        for left in range(self.depth, 0, -1):
            angle, kappa0, u = _arc_cosines(big, u)
            if left > worth_leaping and abs(angle) < leap.reach(big):
                u, n = leap.leap(big, angle, n / norms, bias / norms, left)
                n *= norms
                break
            n = norms * u + n * kappa0 + bias
        return n if self.tangent else norms * u

    def _shallow(self, big: Any, n: int) -> Big:
        """Return a_n for depth 0 or 1, from the binomial series of arcsin u and of √(1 − u²)."""
        bias = big.mpf(self.beta) ** 2
        if self.depth == 0:
            return bias if n == 0 else big.mpf(n == 1)

        def kappa0(m: int) -> Big:
            if m % 2 == 0 or m < 0:
                return big.mpf(m == 0) / 2
            return abs(big.binomial(-0.5, m // 2)) / (m * big.pi)

        root = 0 if n % 2 else (-1) ** (n // 2) * big.binomial(0.5, n // 2) / big.pi
        kappa1 = kappa0(n - 1) + root
        return kappa1 + kappa0(n - 1) + bias * (kappa0(n) + (n == 0)) if self.tangent else kappa1

    def taylor(self, order: int, digits: int) -> list[Big]:
        if self.depth < 2:
            return self.coefficients(list(range(order + 1)), digits)
        return super().taylor(order, digits)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        if self.depth < 2:
            return [self._shallow(context(digits + 50), n) for n in orders]
        return super().coefficients(orders, digits)


def _activation(given: Any, slope: float | None) -> Activation:
    """Take a name, or a user's function with its kinks."""
    if not isinstance(given, str):
        return _own(given)
    if given in _SLOPES:
        return kinked.leaky_relu(_SLOPES[given] if given != "leaky_relu" else slope or 0.0)
    return (smooth.BY_NAME | kinked.BY_NAME)[given]


@functools.lru_cache(maxsize=16)
def _own(given: Any) -> Activation:
    return own.of(given.f, list(map(for_mpmath, given.kinks)))


def tangent_kernel(
    depth: int,
    beta: float,
    activation: Any,
    slope: Any,
    layer_norm: bool,
    norm_eps: float,
    parameterization: str,
    width: Any,
    tangent: bool = True,
    **block: Any,
) -> Model:
    is_uniform = not any(isinstance(x, tuple) for x in (activation, slope, *block.values()))
    is_standard = parameterization == "standard"
    if is_uniform and not (layer_norm or is_standard) and (activation in _SLOPES or not depth):
        slope = _SLOPES.get(activation, 0.0) if slope is None else slope
        network = Network(depth, beta, tangent, slope, **block)
        is_plain = network == Network(depth, beta, tangent)
        return PlainRelu(depth, beta, tangent) if is_plain else network

    def each(value: Any, count: int = depth) -> tuple[Any, ...]:
        return value if isinstance(value, tuple) else (value,) * count

    first_bias, *biases = each(block["bias_var"], depth + 1)
    activations = map(_activation, each(activation), each(slope))
    dense = each(block["weight_var"]), biases, each(block["residual"]), each(width)
    layers = tuple(map(layered.Layer, activations, *dense))
    if not depth:
        variances = (
            (1.0, float(bool(first_bias)))
            if is_standard and tangent
            else (block["input_var"], first_bias)
        )
        return Network(0, beta, tangent, input_var=variances[0], bias_var=variances[1])
    eps = norm_eps if layer_norm else None
    return layered.Network(layers, block["input_var"], first_bias, beta, tangent, is_standard, eps)


def process_kernel(**parameters: Any) -> Model:
    return tangent_kernel(beta=0.0, tangent=False, **parameters)
