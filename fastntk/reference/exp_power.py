"""K = exp(−c (1 − z)^a) and its coefficients, by expanding the exponential or along a ray."""

import math
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.model import Model
from fastntk.reference.tools import context, trapezoid


@dataclass(frozen=True)
class Exponential(Model):
    gamma: float = 1.0
    sigma: float = 1.0

    def _parameters(self, big: Any) -> tuple[Big, Big]:
        a = big.mpf(self.gamma) / 2
        return a, 2**a / self.sigma

    def _context(self, digits: float, order: int = 0) -> Any:
        """Return a context in which an exponent as large as c or n·log n keeps so many digits.

        So does 1 − a, to which the far coefficients are proportional.
        """
        return context(digits + 12 + math.log10(1 + order + 2 / self.sigma) + self._nearness())

    def _nearness(self) -> float:
        """Return the digits that γ shares with 2, unless it is 2."""
        top, bottom = (2 - self.gamma).as_integer_ratio()
        return max(math.log10(bottom) - math.log10(top), 0.0) if top else 0.0

    def value(self, big: Any, gap: Big) -> Big:
        """Return K(1 − gap)."""
        return big.exp(-((2 * gap) ** (big.mpf(self.gamma) / 2)) / self.sigma)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self.value(big, big.fsum((p - q) ** 2 for p, q in zip(x, y, strict=True)) / 2)

    def radius(self) -> Big:
        return math.inf if self.gamma == 2 else 1

    def taylor(self, order: int, digits: int) -> list[Big]:
        """With S = 1 − (1 − z)^a, K = e^−c Σ_k (cS)^k/k!, and (1 − z) S′ = a (1 − S).

        So U_{n,k} = [zⁿ](cS)^k/k! obeys (n + 1) U_{n+1,k} = (n − ak) U_{n,k} + a·c·U_{n,k−1}.
        """
        if self.gamma == 2:
            return self.coefficients(list(range(order + 1)), digits)
        big = self._context(digits, order)
        a, c = self._parameters(big)
        # U_{n,k} ≤ c^k/k! and U_{n,1} ≥ a(1 − a)c/n², so later k add nothing.
        least, width, term = a * (1 - a) * c / (order + 1) ** 2 / 10 ** (digits + 4), 1, c
        while width < order and (width < 2 * c or term > least):
            width += 1
            term *= c / width
        row, rate, table = [big.mpf(1)], a * c, [big.mpf(1)]
        multiples = [a * k for k in range(width + 1)]
        for n in track(range(order), "mpmath"):
            triples = zip(multiples, [*row, 0], [0, *row], strict=False)
            row = [((n - ak) * same + rate * fewer) / (n + 1) for ak, same, fewer in triples]
            table.append(big.fsum(row))
        return [total * big.exp(-c) for total in table]

    def _by_powers(self, n: int, digits: int, level: float) -> Big:
        """Sum (−c)^j/j!·[zⁿ](1 − z)^(aj), whose terms rise to e^level for a sum near e^−level."""
        big = self._context(digits + level + 16, n)
        a, c = self._parameters(big)
        total, factor, j = big.mpf(0), big.mpf(1), 0
        while True:
            j += 1
            factor *= -c / j
            bound = factor * big.gamma(a * j + 1) * big.gammaprod([n - a * j], [n + 1])
            total -= bound * big.sinpi(a * j) / big.pi
            if j > 2 * level and abs(bound) * min(1, 4 * a * j) < abs(total) / 10 ** (digits + 4):
                return total

    def _on_ray(self, n: int, digits: int, level: Big) -> Big:
        """Integrate e^Φ, Φ = ns − c (1 − e^−s)^a, from beside its real minimum, at angle 5π/8."""
        cancelled = self._nearness() - math.log10(float(min(1, level * self.gamma / 2)) / 2)
        big = self._context(digits + cancelled + math.log10(n) + 8, n)
        a, c = self._parameters(big)

        def phi(s: Big) -> Big:
            return n * s - c * (-big.expm1(-s)) ** a

        def crossing(rising: Any) -> Big:
            low, high = big.mpf(-200), big.mpf(7)
            for _ in range(90):
                middle = (low + high) / 2
                low, high = (low, middle) if rising(big.exp(middle)) else (middle, high)
            return big.exp(high)

        saddle = crossing(lambda s: n > a * c * big.exp(-s) * (-big.expm1(-s)) ** (a - 1))
        start = crossing(lambda s: s > saddle and phi(s) > phi(saddle) + 1)
        top, way = phi(start), (start - saddle) * big.expjpi(big.mpf(5) / 8)

        def integrand(x: Big) -> list[Big]:
            offset = way * big.exp(x - big.exp(-x))
            if big.im(offset) > big.pi:  # the upper half of the circle ends here
                return [big.mpf(0)] * 2
            term = big.exp(phi(start + offset) - top) * offset * (1 + big.exp(-x))
            return [abs(term), big.im(term)]

        span = int(math.log(big.dps)) + 3
        return trapezoid(big, integrand, -span, 2 * span, digits + 2)[1] * big.exp(top) / big.pi

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big = self._context(digits, max(orders))
        a, c = self._parameters(big)
        if a == 1:
            return [big.exp(-c) * c**n / big.factorial(n) for n in orders]
        if min(orders) < 8 * digits + 200:  # both methods below neglect terms that are small in n
            table = self.taylor(max(orders), digits)
            return [table[n] for n in orders]
        levels = [c * big.mpf(n) ** -a for n in orders]
        return [
            self._by_powers(n, digits, float(level))
            if a * level < 0.05 and level < 300
            else self._on_ray(n, digits, level)
            for n, level in zip(orders, levels, strict=True)
        ]
