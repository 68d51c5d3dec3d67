"""Gaussian means of the named activations that have kinks.

They are sums of steps, ramps and exponentials on half-lines, and have closed forms in
the bivariate normal distribution.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation
from fastntk.reference.tools import context


class Piece(NamedTuple):
    """factor·e^(rate·x)·(way·(x − start))^power where way·(x − start) > 0, and else 0."""

    factor: float
    way: int
    start: float = 0.0
    power: int = 0  # or 1
    rate: float = 0.0


def _normal_below(big: Any, x: Big) -> Big:
    """mpmath's erfc overflows far out on the real line."""
    return big.erfc(-x / big.sqrt(2)) / 2 if abs(x) < 1e100 else big.mpf(big.re(x) > 0)


def _triangle(big: Any, h: Big, b: Big) -> Big:
    """Return Nicholson's V(h, b), the normal measure of the triangle (0, 0), (h, 0), (h, b)."""
    if not (h and b):
        return big.zero
    if abs(b) > abs(h):
        return big.erf(h / big.sqrt(2)) * big.erf(b / big.sqrt(2)) / 4 - _triangle(big, b, h)
    x = h * h / 2
    if big.exp(max(big.re(-b * b / 2), 0) - big.re(x)) < big.eps:
        return big.atan(b / h) / (2 * big.pi)
    with big.extraprec(int(1.5 * (abs(x) - big.re(x)))):  # Poisson's terms cancel if x is complex
        power, total, last = b / h, big.zero, 2 * abs(x)
        square, poisson, rest = -power * power, big.exp(-x), -big.expm1(-x)
        least = min(big.mag(x) + big.mag(power), 0) - big.prec
        for j in itertools.count(1):
            total += power * rest / (2 * j - 1)
            power, poisson = power * square, poisson * x / j
            rest -= poisson
            if big.mag(power * (poisson if j > last else 1)) < least:
                return total / (2 * big.pi)


class _Quadrants:
    """Means over U > −h and V > −k, for standard normal U and V with the correlation ±c."""

    def __init__(self, big: Any, c: Big) -> None:
        if not big.im(c):
            c = max(min(big.re(c), big.one), -big.one)
        self.c, self.sine = c, big.sqrt((1 - c) * (1 + c)) or big.eps
        self.arcsine = big.pi / 2 + 1j * big.ln(c + 1j * self.sine) if big.im(c) else big.asin(c)
        self._big, self._triangle = big, functools.cache(functools.partial(_triangle, big))
        self._below = functools.cache(functools.partial(_normal_below, big))
        self._density = functools.cache(lambda x: big.exp(-x * x / 2) / big.sqrt(2 * big.pi))

    def _odd_triangle(self, h: Big, b: Big) -> Big:
        signs = [-1 if self._big.re(x) < 0 else 1 for x in (h, b)]
        return signs[0] * signs[1] * self._triangle(signs[0] * h, signs[1] * b)

    def mean(self, h: Big, k: Big, sign: int, powers: tuple[int, int]) -> Big:
        """Return that of (U + h)^i (V + k)^j, for the `powers` i and j."""
        c, below, density = sign * self.c, self._below, self._density
        past_h, past_k = (k - c * h) / self.sine, (h - c * k) / self.sine
        mass = (below(h) + below(k)) / 2 - 0.25 + sign * self.arcsine / (2 * self._big.pi)
        mass += self._odd_triangle(h, past_h) + self._odd_triangle(k, past_k)
        if not any(powers):
            return mass
        on_h, on_k = density(h) * below(past_h), density(k) * below(past_k)
        if all(powers):
            return (
                (c + h * k) * mass + k * on_h + h * on_k + self.sine * density(h) * density(past_h)
            )
        return h * mass + on_h + c * on_k if powers[0] else k * mass + on_k + c * on_h


class Pieces(Activation):
    """`scale` times the sum of some pieces, and of others for the derivative."""

    def __init__(
        self, values: Sequence[Piece], slopes: Sequence[Piece], scale: float = 1.0
    ) -> None:
        super().__init__(lambda x, m: scale * m.fsum(self._at(piece, x, m) for piece in values))
        self._values, self._slopes, self._scale = values, slopes, scale
        self.kinks = tuple(sorted({piece.start for piece in values}))
        self.goes_past_one = not any(self.kinks)

    @staticmethod
    def _at(piece: Piece, x: Big, big: Any) -> Big:
        past = piece.way * (x - piece.start)
        return piece.factor * big.exp(piece.rate * x) * past**piece.power if past > 0 else 0

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        is_silent, (p, q) = not (p and q), (x or big.eps**2 for x in (p, q))
        rate = max(piece.rate for piece in self._values)
        cancelled = rate**2 * float(p + q) + max(-float(big.log10(min(p, q))), 0) * bool(
            rate or any(self.kinks)
        )
        fine = context(big.dps + 10 + cancelled)
        a, b = fine.sqrt(p), fine.sqrt(q)
        quadrants = _Quadrants(
            fine, fine.convert(covariance) / (fine.convert(p) if p == q else a * b)
        )

        def mean(one: Piece, other: Piece) -> Big:
            """An exponential shifts the Gaussian."""
            s, t, c = one.rate * a, other.rate * b, quadrants.c
            h, k = one.way * (s + c * t - one.start / a), other.way * (t + c * s - other.start / b)
            front = fine.exp((s * s + t * t) / 2 + c * s * t) * a**one.power * b**other.power
            found = quadrants.mean(h, k, one.way * other.way, (one.power, other.power))
            return found * front * one.factor * other.factor

        value, slope = (
            big.convert(
                fine.fsum(itertools.starmap(mean, itertools.product(x, x)))
                * self._scale
                * self._scale
            )
            for x in (self._values, self._slopes)
        )
        return 0 * value if is_silent else value, slope


class SquaredRelu(Activation):
    """These are the arc-cosine kernels of Cho and Saul (2009), of degrees 2 and 1."""

    kinks, goes_past_one = (0.0,), True

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        size = p if p == q else big.sqrt(p * q)
        at = _Quadrants(big, covariance / size if size else big.zero)
        turned = big.pi / 2 + at.arcsine
        value = p * q * (3 * at.sine * at.c + turned * (1 + 2 * at.c**2))
        return value / (2 * big.pi), 2 * size * (at.sine + turned * at.c) / big.pi


@functools.lru_cache(maxsize=64)
def leaky_relu(slope: float) -> Pieces:
    return Pieces(
        [Piece(1, 1, power=1), Piece(-slope, -1, power=1)], [Piece(1, 1), Piece(slope, -1)]
    )


def _elu(scale: float = 1.0, alpha: float = 1.0) -> Pieces:
    exponential = Piece(alpha, -1, rate=1.0)
    return Pieces(
        [Piece(1, 1, power=1), exponential, Piece(-alpha, -1)], [Piece(1, 1), exponential], scale
    )


def _clipped(low: float, high: float) -> Pieces:
    ramps = [Piece(1, 1, low, power=1), Piece(-1, 1, high, power=1)]
    constant = [Piece(low, 1, low), Piece(low, -1, low)] if low else []
    return Pieces(ramps + constant, [Piece(1, 1, low), Piece(-1, 1, high)])


BY_NAME = {
    "elu": _elu(),
    "selu": _elu(1.0507009873554805, 1.6732632423543772),
    "relu2": SquaredRelu(lambda x, m: x * x if x > 0 else 0),
    "step": Pieces([Piece(1, 1)], []),
    "hard_tanh": _clipped(-1, 1),
    "relu6": _clipped(0, 6),
}
