"""The Matérn kernel by Bessel functions. With z = 2√ν/σ,

a_n = 2/Γ(ν)·(z/2)^(n+ν)·K_{n−ν}(z)/n!
"""

from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.model import Model
from fastntk.reference.tools import context


def _bessel(big: Any, order: Big, z: Big) -> Big:
    """Return K. At a high order the half of its series that has z^order is negligible."""
    if order < 2 * z + big.dps + 50 or z * z > 20 * order:
        return big.besselk(order, z)
    total, term, k = big.mpf(0), big.mpf(1), 0
    while abs(term) > big.eps:
        total, k = total + term, k + 1
        term *= -z * z / (4 * k * (order - k))
    return total * big.gamma(order) / (2 * (z / 2) ** order)


@dataclass(frozen=True)
class Matern(Model):
    nu: float
    sigma: float

    def value(self, big: Any, gap: Big) -> Big:
        nu = big.mpf(self.nu)
        half = big.sqrt(nu * gap) / self.sigma
        return 2 * half**nu * big.besselk(nu, 2 * half) / big.gamma(nu) if half else big.mpf(1)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self.value(big, big.fsum((p - q) ** 2 for p, q in zip(x, y, strict=True)) / 2)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big = context(digits + 40)
        nu = big.mpf(self.nu)
        half = big.sqrt(nu) / self.sigma
        found: dict[int, Big] = {}
        for n in track(orders, "mpmath"):
            if n > nu + 2 and n - 1 in found and n - 2 in found:  # upward, K is stable
                found[n] = found[n - 2] + (n - 1 - nu) / half * found[n - 1]
            else:
                found[n] = _bessel(big, n - nu, 2 * half)
        return [
            2 * half ** (n + nu) * found[n] / (big.gamma(nu) * big.factorial(n)) for n in orders
        ]

    def radius(self) -> Big:
        return 1
