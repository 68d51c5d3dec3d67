"""The bivariate normal distribution on a quadrant, for a correlation that may be complex.

The mass of a quadrant comes from Nicholson's V function (Biometrika 33, 1943), as in Owen (Ann.
Math. Statist. 27, 1956). Its first moments then follow by parts.
"""

import functools
import itertools
from typing import Any

from fastntk._runtime.types import Big


def clipped(big: Any, c: Big) -> Big:
    """Return a correlation. If it is real, a rounding that took it past ±1 is undone."""
    if big.im(c):
        return c
    return max(min(big.re(c), big.one), -big.one)


def _distribution(big: Any, x: Big) -> Big:
    """Return the normal distribution function Φ(x)."""
    if abs(x) >= 1e100:  # where mpmath's erfc would overflow
        return big.one if big.re(x) > 0 else big.zero
    return big.erfc(-x / big.sqrt(2)) / 2


def triangle(big: Any, h: Big, b: Big) -> Big:
    """Return Nicholson's V(h, b), the normal measure of the triangle (0, 0), (h, 0), (h, b).

    For |b| ≤ |h| it is Owen's series, in which N has Poisson's distribution with mean x = h²/2:

        V = (1/2π) Σ_{j ≥ 1} (−1)^(j−1) (b/h)^(2j−1)/(2j − 1)·P(N ≥ j).
    """
    if not (h and b):
        return big.zero
    if abs(b) > abs(h):
        rectangle = big.erf(h / big.sqrt(2)) * big.erf(b / big.sqrt(2)) / 4
        return rectangle - triangle(big, b, h)
    x = h * h / 2
    density_on_far_side = big.exp(max(big.re(-b * b / 2), 0) - big.re(x))
    if density_on_far_side < big.eps:  # the triangle is as good as its whole sector
        return big.atan(b / h) / (2 * big.pi)
    with big.extraprec(int(1.5 * (abs(x) - big.re(x)))):  # Poisson's terms cancel if x is complex
        power = b / h
        ratio = -power * power
        poisson = big.exp(-x)  # P(N = j − 1)
        survival = -big.expm1(-x)  # P(N ≥ j)
        falling_from = 2 * abs(x)  # from this j on, `poisson` bounds `survival`
        negligible = min(big.mag(x) + big.mag(power), 0) - big.prec  # as a power of two
        total = big.zero
        for j in itertools.count(1):
            total += power * survival / (2 * j - 1)
            power *= ratio
            poisson = poisson * x / j
            survival -= poisson
            next_bound = power * poisson if j > falling_from else power
            if big.mag(next_bound) < negligible:
                break
        return total / (2 * big.pi)


class Quadrants:
    """Means over U > −h and V > −k, for standard normal U and V with the correlation ±c."""

    def __init__(self, big: Any, c: Big) -> None:
        self._big = big
        self.c = c = clipped(big, c)
        self.sine = big.sqrt((1 - c) * (1 + c)) or big.eps  # which `mean` divides by
        if big.im(c):
            self.arcsine = big.pi / 2 + 1j * big.ln(c + 1j * self.sine)
        else:
            self.arcsine = big.asin(c)
        # The quadrants of one activation share their corners.
        self._triangle = functools.cache(functools.partial(triangle, big))
        self._distribution = functools.cache(functools.partial(_distribution, big))
        self._density = functools.cache(lambda x: big.exp(-x * x / 2) / big.sqrt(2 * big.pi))

    def _signed_triangle(self, h: Big, b: Big) -> Big:
        """Return V(h, b), which is odd in each argument."""
        sign_h = -1 if self._big.re(h) < 0 else 1
        sign_b = -1 if self._big.re(b) < 0 else 1
        return sign_h * sign_b * self._triangle(sign_h * h, sign_b * b)

    def mean(self, h: Big, k: Big, sign: int, i: int, j: int) -> Big:
        """Return E[(U + h)^i (V + k)^j] on the quadrant, for i, j ≤ 1 and correlation sign·c."""
        c = sign * self.c
        distribution = self._distribution
        density = self._density
        # Along the edge U = −h the quadrant begins so many deviations below the mean of V.
        along_h = (k - c * h) / self.sine
        along_k = (h - c * k) / self.sine

        mass = (distribution(h) + distribution(k)) / 2 - 0.25
        mass += sign * self.arcsine / (2 * self._big.pi)
        mass += self._signed_triangle(h, along_h) + self._signed_triangle(k, along_k)
        if not (i or j):
            return mass

        edge_h = density(h) * distribution(along_h)  # the density integrated along that edge
        edge_k = density(k) * distribution(along_k)
        if i and j:
            corner = self.sine * density(h) * density(along_h)
            return (c + h * k) * mass + k * edge_h + h * edge_k + corner
        if i:
            return h * mass + edge_h + c * edge_k
        return k * mass + edge_k + c * edge_h
