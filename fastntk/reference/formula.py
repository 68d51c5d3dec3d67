"""A user's formula: tables from a circle, and far orders from rays that keep away from the cuts."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model
from fastntk.reference.tools import circle, context

_ZERO = 350  # digits below the coefficient before it, at which one counts as zero
_LISTED = 10**4
_SAMPLE = 127  # the orders that show whether a parity ends


@dataclass(frozen=True)
class Formula(Model):
    f: Callable[[Any, Any], Any]
    samples: tuple[str, ...]  # of f's values, which tell two states of one function apart

    def _at(self, big: Any, u: Big) -> Big:
        fine = context(2 * big.dps)  # the formula may cancel
        value = fine.convert(self.f(fine.convert(u), fine))
        return big.convert(value if fine.im(u) else fine.re(value))

    def value(self, big: Any, gap: Big) -> Big:
        fine = context(8 * big.dps if abs(gap) < big.eps else 2 * big.dps)
        try:
            value = (
                self._at(fine, 1 - fine.convert(gap))
                if abs(gap) < big.eps
                else self._at(big, 1 - fine.convert(gap))
            )
        except (ZeroDivisionError, ValueError):
            value = big.nan
        return big.convert(value if big.isfinite(value) else self._at(fine, 1 - big.eps**4))

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self.value(big, big.mpf(0)) if x == y else super().entry(big, x, y)

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def taylor(self, order: int, digits: int) -> list[Big]:
        points, depth = max(64, 2 << order.bit_length()), digits + 20
        while True:
            big = context(1.5 * depth + 40)
            floor = abs(self.value(context(20), 0)) * big.mpf(10) ** (3 - depth)
            radius = big.mpf(10) ** (-depth / big.mpf(points))
            table = circle(big, functools.partial(self._plain, big), radius, points)[: order + 1]
            last, settled = floor * 10 ** (depth - 3), True
            for x in table:
                last = abs(x) if abs(x) > floor else last
                settled &= last > floor * 10 ** (digits + 2 if abs(x) > floor else _ZERO)
            if settled:
                return [x if abs(x) > floor else big.mpf(0) for x in table]
            depth = max(2 * depth, _ZERO + 40)

    def _plain(self, big: Any, u: Big) -> Big:
        return big.convert(self.f(u, big))

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        if self.radius():
            function = contours.Function(
                self._at, self.vanishes, lambda big: big.mpf(1), lambda n: 6 + 2 * math.log10(n + 1)
            )
            if far := contours.on_rays(function, orders, digits):
                return far
        if max(orders) > _LISTED:
            raise ValueError("n must be at most 10,000 for the reference of this formula")
        table = self.taylor(max(orders), digits)
        return [table[n] for n in orders]

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def radius(self) -> Big | None:
        """A branch point at 1 or −1 leaves a jump beyond it, which no nearer approach shrinks."""
        big = context(1000)
        for u in (1 + big.ldexp(1, -24), -1 - big.ldexp(1, -24)):
            near, nearer = (
                big.im(self._plain(big, big.mpc(u, big.ldexp(1, -k)))) for k in (2900, 3000)
            )
            if nearer and abs(near / nearer - 1) < 0.5:
                return 1
        return None

    def vanishes(self, n: int) -> bool:
        start = min(n, _SAMPLE // 2 + 1 + n % 2)
        return not any(self.taylor(_SAMPLE, 5)[start::2])
