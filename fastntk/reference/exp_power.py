"""The model of the exponential power kernel, K(z) = exp(−c (1 − z)^a) with a = γ/2 and c = 2^a/σ.

A table comes from expanding the exponential. At a far order n the method depends on the *level*
c·n^−a, which is the size of the exponent at z = 1 − 1/n: a series in powers of (1 − z)^a while the
level is low, and else Cauchy's integral along a ray. At a = 1 the coefficients are Poisson's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact, Extent, Local, NoSeries, Singularities
from fastntk.reference.matern import extend_by_recurrence
from fastntk.reference.model import LONGEST_TABLE, StationaryModel
from fastntk.reference.power_series import Series, solve
from fastntk.reference.settling import settled
from fastntk.reference.tools import context, digits_of, trapezoid

_HIGHEST_LEVEL = 300  # for the series in powers, which cancels about so many digits
_HIGHEST_SLOPE = 0.05  # a·level; below it that series' terms fall long before a·j reaches n
_LEVEL_OF_TAIL = 20  # above it a tail has so many terms that a head is quicker
_NEARLY_GAUSSIAN = 1.5  # the γ from which the coefficients have a narrow peak
_LEAST_SIGMA = 2e-4  # for a head on integers, which grow from e^−c by up to 3/σ bits


def _first_point(big: Any, is_past: Callable[[Big], bool]) -> Big:
    """Return the least s > 0 from which on a condition holds, by bisection in log s."""
    lower = big.mpf(-200)
    upper = big.mpf(7)
    for _ in range(90):
        middle = (lower + upper) / 2
        if is_past(big.exp(middle)):
            upper = middle
        else:
            lower = middle
    return big.exp(upper)


@dataclass(frozen=True)
class ExpPowerModel(StationaryModel):
    gamma: float = 1.0
    sigma: float = 1.0

    def _a_and_c(self, big: Any) -> tuple[Big, Big]:
        a = big.mpf(self.gamma) / 2
        return a, 2**a / self.sigma

    def _digits_shared_with_two(self) -> float:
        """Return the digits that 2 − γ cancels, or 0 if γ is 2."""
        numerator, denominator = (2 - self.gamma).as_integer_ratio()
        if not numerator:
            return 0.0
        return max(math.log10(denominator) - math.log10(numerator), 0.0)

    def _context(self, digits: float, order: int) -> Any:
        """Return a context in which an exponent as large as c or n·log n keeps so many digits.

        So does 1 − a, to which the far coefficients are proportional.
        """
        for_exponent = math.log10(1 + order + 2 / self.sigma)
        return context(digits + 12 + for_exponent + self._digits_shared_with_two())

    def value(self, big: Any, gap: Big) -> Big:
        return big.exp(-((2 * gap) ** (big.mpf(self.gamma) / 2)) / self.sigma)

    def radius(self) -> Big:
        return math.inf if self.gamma == 2 else 1

    def taylor(self, order: int, digits: int) -> list[Big]:
        """Return a_0 … a_order, from K = e^−c Σ_k (cS)^k/k! with S = 1 − (1 − z)^a.

        As (1 − z) S′ = a (1 − S), the coefficients U_{n,k} = [zⁿ](cS)^k/k! obey

            (n + 1) U_{n+1,k} = (n − ak) U_{n,k} + a·c·U_{n,k−1}.
        """
        if self.gamma == 2:
            return self.coefficients(list(range(order + 1)), digits)
        big = self._context(digits, order)
        a, c = self._a_and_c(big)

        # U_{n,k} ≤ c^k/k! and U_{n,1} ≥ a(1 − a)c/n², so the k past some last one add nothing.
        negligible = a * (1 - a) * c / (order + 1) ** 2 / 10 ** (digits + 4)
        last_k = 1
        bound = c
        while last_k < order and (last_k < 2 * c or bound > negligible):
            last_k += 1
            bound *= c / last_k

        multiples_of_a = [a * k for k in range(last_k + 1)]
        ac = a * c
        row = [big.mpf(1)]  # U_{n,k} for each k
        sums = [big.mpf(1)]
        for n in track(range(order), "mpmath"):
            columns = zip(multiples_of_a, [*row, 0], [0, *row], strict=False)
            row = [((n - ak) * same_k + ac * lower_k) / (n + 1) for ak, same_k, lower_k in columns]
            sums.append(big.fsum(row))
        return [total * big.exp(-c) for total in sums]

    def _by_powers(self, n: int, digits: int, level: float) -> Big:
        """Return a_n = Σ_j (−c)^j/j!·[zⁿ](1 − z)^(aj).

        Here [zⁿ](1 − z)^p = −Γ(p + 1)·Γ(n − p)/n!·sin(πp)/π. The terms rise to about e^level, for a
        sum near e^−level.
        """
        big = self._context(digits + level + 16, n)
        a, c = self._a_and_c(big)
        total = big.mpf(0)
        factor = big.mpf(1)  # (−c)^j/j!
        j = 0
        while True:
            j += 1
            factor *= -c / j
            amplitude = factor * big.gamma(a * j + 1) * big.gammaprod([n - a * j], [n + 1])
            total -= amplitude * big.sinpi(a * j) / big.pi
            term_bound = abs(amplitude) * min(1, 4 * a * j)  # as the sine may chance to be 0
            if j > 2 * level and term_bound < abs(total) / 10 ** (digits + 4):
                return total

    def _on_ray(self, n: int, digits: int, level: Big) -> Big:
        """Return a_n = (1/π) Im ∫ e^Φ ds, where z = e^−s and Φ = ns − c (1 − e^−s)^a.

        On the real axis Φ has a minimum, the saddle. The ray starts to the right of it, where Φ has
        risen by 1, and leaves at an angle of 5π/8. The distance along it is a multiple of
        exp(x − e^−x), so that the integrand falls double exponentially at both ends in x.
        """
        slope = float(min(1, level * self.gamma / 2))
        cancelled = self._digits_shared_with_two() - math.log10(slope / 2)
        big = self._context(digits + cancelled + math.log10(n) + 8, n)
        a, c = self._a_and_c(big)

        def phi(s: Big) -> Big:
            return n * s - c * (-big.expm1(-s)) ** a

        def is_rising(s: Big) -> Any:
            return n > a * c * big.exp(-s) * (-big.expm1(-s)) ** (a - 1)

        saddle = _first_point(big, is_rising)
        start = _first_point(big, lambda s: s > saddle and phi(s) > phi(saddle) + 1)
        phi_at_start = phi(start)
        direction = (start - saddle) * big.expjpi(big.mpf(5) / 8)

        def integrand(x: Big) -> list[Big]:
            offset = direction * big.exp(x - big.exp(-x))
            if big.im(offset) > big.pi:  # z has gone half way round the origin
                return [big.mpf(0)] * 2
            term = big.exp(phi(start + offset) - phi_at_start) * offset * (1 + big.exp(-x))
            return [abs(term), big.im(term)]

        span = int(math.log(big.dps)) + 3
        _, integral = trapezoid(big, integrand, -span, 2 * span, digits + 2)
        return integral * big.exp(phi_at_start) / big.pi

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big = self._context(digits, max(orders))
        a, c = self._a_and_c(big)
        if a == 1:
            return [big.exp(-c) * c**n / big.factorial(n) for n in orders]
        if min(orders) < 8 * digits + 200:  # both far methods neglect terms that fall with n
            table = self.taylor(max(orders), digits)
            return [table[n] for n in orders]
        values = []
        for n in orders:
            level = c * big.mpf(n) ** -a
            if a * level < _HIGHEST_SLOPE and level < _HIGHEST_LEVEL:
                values.append(self._by_powers(n, digits, float(level)))
            else:
                values.append(self._on_ray(n, digits, level))
        return values

    def singularities(self) -> Singularities:
        if self.gamma == 2:
            raise NoSeries("the coefficients of a Gaussian kernel fall faster than any power")
        return Singularities(frozenset([local.exact(self.gamma) / 2]))

    def _exponential(self, big: Any, c: Big, length: int) -> list[Big]:
        """Return the series of y = exp(−c·(1 − z)^a), which has y′ = a·c·(1 − z)^(a−1)·y."""
        a = local.exact(self.gamma) / 2
        rate = [local.real(big, a) * c]
        for k in range(1, length):
            rate.append(rate[-1] * local.real(big, 1 - a / k))
        return solve(Series.of(big, rate, length), None, big.exp(-c)).coefficients()[:length]

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        """Return Σ (−c)^m/m!·x^(am) at 1. Elsewhere the gap is (1 − p)·(1 − z), z = p·x/(p − 1)."""
        a = local.exact(self.gamma) / 2
        if point != 1:
            with big.extraprec(max(big.mag(1 / big.mpf(self.sigma)), 0)):  # for e^−c
                c = local.real(big, 2 * (1 - point)) ** local.real(big, a) / self.sigma
                in_z = self._exponential(big, c, extent.length)
            ratio = local.real(big, point / (point - 1))
            return local.regular(value * ratio**k for k, value in enumerate(in_z))

        _, c = self._a_and_c(big)
        expansion = {0 * ONE: big.one}
        term = big.one
        for m in range(1, int(extent.highest / a) + 1):
            term *= -c / m
            expansion[a * m] = term
            if extent.is_for_table:
                # The coefficients of x^(am) are at most m times those of x^a.
                if m > 2 * c and m * abs(term) < big.eps * c * big.exp(-c):
                    break
                if m > local.MOST_TERMS:
                    raise local.TooManyTerms
        return expansion

    def head(self, order: int, bits: int) -> list[Big]:
        if self.gamma == 1:  # Laplace is the Matérn kernel of ν = 1/2
            big = self._context(digits_of(bits), order)
            _, c = self._a_and_c(big)
            return extend_by_recurrence(big, [big.exp(-c), big.exp(-c) * c / 2], 0.5, c / 2, order)
        if self.sigma < _LEAST_SIGMA:
            return self.taylor(order, digits_of(bits))

        def compute(big: Any) -> list[Big]:
            return self._exponential(big, self._a_and_c(big)[1], order + 1)

        return settled(compute, bits, 8 + 2 * order.bit_length())

    def earliest_seam(self) -> int:
        """Return the order from which the level is low enough for a tail to pay.

        Near γ = 2 that must be the peak, at level 1, as every term of the series is small there.
        """
        big = context(15)
        a, c = self._a_and_c(big)
        if self.gamma > _NEARLY_GAUSSIAN:
            return int(big.ceil(c ** (1 / a)))
        return int(big.ceil(min((c / _LEVEL_OF_TAIL) ** (1 / a), LONGEST_TABLE)))

    def head_cost(self, bits: int) -> float:
        if self.gamma == 1:
            return 1.0
        # Each order of `taylor` has as many terms as the table has orders.
        return 1e6 if self.sigma < _LEAST_SIGMA else 2 + 6 / (float(self.sigma) * bits)
