"""The networks' kernels from their plain closed form, and coefficients as its contour integrals."""

import math
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import leap
from fastntk.reference.model import Model
from fastntk.reference.tools import circle, context


@dataclass(frozen=True)
class Network(Model):
    """N_depth if `tangent`, and else Σ_depth."""

    depth: int
    beta: float
    tangent: bool

    def _recursion(self, big: Any, u: Big, norms: Big) -> Big:
        bias = big.mpf(self.beta) ** 2
        n = norms * u + bias
        worth_leaping = 100 + big.dps**2 // 100  # layers that cost as much as the leap
        for left in range(self.depth, 0, -1):
            sine = big.sqrt((1 - u) * (1 + u))
            angle = -1j * big.ln(u + 1j * sine) if big.im(u) else big.acos(u)
            if left > worth_leaping and abs(angle) < leap.reach(big):
                u, n = leap.leap(big, angle, n / norms, bias / norms, left)
                n *= norms
                break
            kappa0 = 1 - angle / big.pi
            u = u * kappa0 + sine / big.pi
            if not big.im(u):
                u = min(big.re(u), big.mpf(1))
            n = norms * u + n * kappa0 + bias
        return n if self.tangent else norms * u

    def value(self, big: Any, gap: Big) -> Big:
        """Return K(1 − gap)."""
        return self._recursion(big, 1 - gap, 1)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        norms = big.sqrt(big.fdot(x, x) * big.fdot(y, y))
        if not norms:
            return big.mpf(self.beta) ** 2 * big.fsum(
                big.ldexp(1, -k) for k in range(min(self.depth, 999) + 1)
            )
        return self._recursion(
            big, max(min(big.fdot(x, y) / norms, big.mpf(1)), big.mpf(-1)), norms
        )

    def vanishes(self, n: int) -> bool:
        """Say whether a_n, and with it the eigenvalue of degree n, is exactly zero."""
        return self.depth < 2 and not self._shallow(context(20), n)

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

    def _smallness(self, n: int) -> float:
        """Return how many digits n·a_n may lie below K(1)."""
        return (
            3 + 1.5 * math.log10(n + 1) + (0.5 if self.tangent else 3) * math.log10(self.depth + 1)
        )

    def taylor(self, order: int, digits: int) -> list[Big]:
        if self.depth < 2:
            return [self._shallow(context(digits + 20), n) for n in range(order + 1)]
        points, aliasing = max(64, 1 << order.bit_length()), digits + 4
        big = context(aliasing * (1 + order / points) + self._smallness(order) + 14)
        radius = big.mpf(10) ** (-aliasing / big.mpf(points))
        return circle(big, lambda z: self._recursion(big, z, 1), radius, points)[: order + 1]

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        """Return a_n at orders that are close together, on one contour.

        It is a parabola around each branch point, z = ±e^−s with n·s = μ(1 + iv)², and the
        trapezoid rule has the parameters of Weideman and Trefethen (Math. Comp. 76, 2007).
        """
        n = min(orders)
        if self.depth < 2:
            return [self._shallow(context(digits + 50), m) for m in orders]
        accuracy = digits + 2 + self._smallness(n)
        count = math.ceil(accuracy * math.log(10) / (2 * math.pi / 3))
        if n < 3 * count:  # the parabola would stray too far from the unit circle
            table = self.taylor(max(orders), digits)
            return [table[m] for m in orders]
        big = context(1.15 * accuracy + math.log10(n) + 10)
        mu, step = big.pi * count / 12, big.mpf(3) / count
        totals = [big.mpf(0)] * len(orders)
        for k in track(range(count), "mpmath"):
            root = big.mpc(1, (k + 0.5) * step)
            s = mu * root**2 / n
            right, left = (self._recursion(big, sign * big.exp(-s), 1) for sign in (1, -1))
            for i, m in enumerate(orders):
                totals[i] += big.re((right + (-1) ** m * left) * big.exp(m * s) * root)
        return [total * 2 * mu * step / (big.pi * n) for total in totals]


def tangent_kernel(depth: int, beta: float) -> Network:
    return Network(depth, beta, tangent=True)


def process_kernel(depth: int) -> Network:
    return Network(depth, 0.0, tangent=False)
