"""The model of the Matérn kernel, by modified Bessel functions.

The kernel is 2/Γ(ν)·(x/2)^ν·K_ν(x) at x = 2√(ν·gap)/σ. Differentiating it n times (DLMF 10.29.4)
gives, with z = 2√ν/σ,

    a_n = 2/Γ(ν)·(z/2)^(n+ν)·K_{n−ν}(z)/n!
"""

from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.model import StationaryModel
from fastntk.reference.tools import context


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
        big = context(digits + 40)
        nu = big.mpf(self.nu)
        half_z = big.sqrt(nu) / self.sigma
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
