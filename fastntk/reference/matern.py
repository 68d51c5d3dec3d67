"""The model of the Matérn kernel, by modified Bessel functions.

The kernel is 2/Γ(ν)·(x/2)^ν·K_ν(x) at x = 2√(ν·gap)/σ. Differentiating it n times (DLMF 10.29.4)
gives, with z = 2√ν/σ,

    a_n = 2/Γ(ν)·(z/2)^(n+ν)·K_{n−ν}(z)/n!
"""

import math
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact, Extent, Local, NoSeries, Singularities
from fastntk.reference.model import StationaryModel
from fastntk.reference.tools import context, digits_of


def _bessel_k(big: Any, order: Big, z: Big) -> Big:
    """Return K_order(z).

    mpmath is slow at a high order. There only the part of the series with z^−order counts:

        K = Γ(order)/(2 (z/2)^order)·Σ_k (−z²/4)^k/(k!·(order − 1)⋯(order − k)).
    """
    if order < 2 * z + big.dps + 50 or z * z > 20 * order:
        return big.besselk(order, z)
    total = big.mpf(0)
    term = big.mpf(1)
    k = 0
    while abs(term) > big.eps:
        total += term
        k += 1
        term *= -z * z / (4 * k * (order - k))
    return total * big.gamma(order) / (2 * (z / 2) ** order)


def extend_by_recurrence(
    big: Any, table: list[Big], nu: float, half_z: Big, order: int
) -> list[Big]:
    """Return a table of coefficients that goes past ν, carried on to an order.

    DLMF 10.29.1 gives (n + 1)·a_{n+1} = (n − ν)·a_n + (z/2)²·a_{n−1}/n, whose terms are positive.
    """
    table = list(map(big.convert, table))
    smoothness = big.mpf(nu)
    square = half_z**2
    for n in track(range(len(table) - 1, order), "mpmath"):
        table.append(((n - smoothness) * table[n] + square * table[n - 1] / n) / (n + 1))
    return table[: order + 1]


@dataclass(frozen=True)
class MaternModel(StationaryModel):
    nu: float
    sigma: float

    def value(self, big: Any, gap: Big) -> Big:
        nu = big.mpf(self.nu)
        half_x = big.sqrt(nu * gap) / self.sigma
        if not half_x:
            return big.mpf(1)
        return 2 * half_x**nu * big.besselk(nu, 2 * half_x) / big.gamma(nu)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        return self._coefficients(context(digits + 40), orders, ONE)

    def _coefficients(self, big: Any, orders: list[int], gap: Exact) -> list[Big]:
        """Return some coefficients in z of the kernel at the gap `gap`·(1 − z)."""
        nu = big.mpf(self.nu)
        half_z = big.sqrt(nu * local.real(big, gap)) / self.sigma
        bessel: dict[int, Big] = {}  # K_{n−ν}(z), by n
        for n in track(orders, "mpmath"):
            if n > nu + 2 and n - 1 in bessel and n - 2 in bessel:
                # DLMF 10.29.1, whose terms are positive at these orders
                bessel[n] = bessel[n - 2] + (n - 1 - nu) / half_z * bessel[n - 1]
            else:
                bessel[n] = _bessel_k(big, n - nu, 2 * half_z)
        return [
            2 * half_z ** (n + nu) * bessel[n] / (big.gamma(nu) * big.factorial(n)) for n in orders
        ]

    def radius(self) -> Big:
        return 1

    def singularities(self) -> Singularities:
        nu = local.exact(self.nu)
        if nu.denominator == 1:
            raise NoSeries("the expansion of a Matérn kernel has logarithms if nu is whole")
        return Singularities(frozenset([nu]))

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        """Return the expansion in y = ν·x/σ² at 1, by DLMF 10.27.4 and 10.25.2:

            Σ y^k/(k!·(1 − ν)_k) + Γ(−ν)/Γ(ν)·Σ y^(ν+k)/(k!·(1 + ν)_k).

        Elsewhere the gap is (1 − p)·(1 − z), with z = p·x/(p − 1).
        """
        if point != 1:
            in_z = self._coefficients(context(big.dps + 40), list(range(extent.length)), 1 - point)
            ratio = local.real(big, point / (point - 1))
            return local.regular(ratio**k * value for k, value in enumerate(in_z))

        nu = local.exact(self.nu)
        rate = local.real(big, nu / local.exact(self.sigma) ** 2)  # y/x
        gammas = local.inverse_gamma(big, nu) * big.gamma(local.real(big, nu))
        expansion = {}
        for alpha, term in ((0 * ONE, big.one), (nu, rate ** local.real(big, nu) / gammas)):
            while alpha <= extent.highest:
                expansion[alpha] = term
                alpha += 1
                term *= rate / local.real(big, alpha * (alpha - nu))
        return expansion

    def earliest_seam(self) -> int:
        """Return the peak of n^−(ν+1)·exp(−ν/(σ²n)), which a_n follows if σ is small."""
        nu = local.exact(self.nu)
        return 1 + int(nu / (nu + 1) / local.exact(self.sigma) ** 2)

    def head(self, order: int, bits: int) -> list[Big]:
        big = context(digits_of(bits) + 10)
        first = self.taylor(min(order, math.ceil(self.nu) + 1), big.dps)
        return extend_by_recurrence(big, first, self.nu, big.sqrt(self.nu) / self.sigma, order)
