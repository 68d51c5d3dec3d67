"""The model of a user's formula.

Tables come from a circle, and far orders from rays that keep away from the cuts. Nothing says
beforehand which coefficients are zero, so one counts as zero if it is `_ZERO_DIGITS` below the last
that was not.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model, from_table
from fastntk.reference.tools import circle, context

_ZERO_DIGITS = 350
_PROBED_FROM = 64  # a parity that is zero from this order up to the next is taken to have ended
_PROBED_TO = 127


def _is_resolved(table: list[Big], top: Big, floor: Big, digits: int) -> bool:
    """Say whether each coefficient either has its digits above a floor of errors, or is zero.

    `top` is the function's size, which stands for the last coefficient before the first.
    """
    last_nonzero = top
    for value in table:
        if abs(value) > floor:
            last_nonzero = abs(value)
            needed = digits + 2
        else:
            needed = _ZERO_DIGITS
        if last_nonzero <= floor * 10**needed:
            return False
    return True


@dataclass(frozen=True)
class FormulaModel(Model):
    f: Callable[[Any, Any], Any]
    samples: tuple[str, ...]  # of f's values, so that the caches tell two states of one f apart

    def _call(self, big: Any, u: Big) -> Big:
        """Return f(u), computed in this context."""
        return big.convert(self.f(u, big))

    def _at(self, big: Any, u: Big) -> Big:
        """Return f(u), computed with twice the digits, as the formula may cancel."""
        fine = context(2 * big.dps)
        value = self._call(fine, fine.convert(u))
        return big.convert(value if fine.im(u) else fine.re(value))

    def _limit(self, big: Any, u: Big) -> Big:
        """Return f(u) where the formula is 0/0 or 0·∞, by its value a tiny step inside the disc."""
        fine = context(8 * big.dps)
        step = fine.convert(big.eps) ** 4  # as f may be a fourth root of the distance
        u = fine.convert(u)
        return self._at(fine, u - step if fine.re(u) > 0 else u + step)

    def value(self, big: Any, gap: Big) -> Big:
        is_at_one = abs(gap) < big.eps  # where each square root of a rounding halves the digits
        fine = context(8 * big.dps if is_at_one else 2 * big.dps)
        u = 1 - fine.convert(gap)
        try:
            value = self._at(fine if is_at_one else big, u)
        except (ZeroDivisionError, ValueError):
            value = big.nan
        return big.convert(value if big.isfinite(value) else self._limit(big, u))

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        if x == y:  # the gap would be a rounding error, which a branch point magnifies
            return self.value(big, big.mpf(0))
        return super().entry(big, x, y)

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def taylor(self, order: int, digits: int) -> list[Big]:
        """Return a_0 … a_order, from a circle on which the aliases are damped by 10^−damping."""
        points = max(64, 2 << order.bit_length())
        top = abs(self.value(context(20), 0))
        damping = digits + 20
        while True:
            big = context(1.5 * damping + 40)  # dividing by radius^order costs up to damping/2
            radius = big.mpf(10) ** (-damping / big.mpf(points))
            table = circle(big, functools.partial(self._call, big), radius, points)[: order + 1]
            floor = top * big.mpf(10) ** (3 - damping)
            if _is_resolved(table, top, floor, digits):
                return [value if abs(value) > floor else big.mpf(0) for value in table]
            damping = max(2 * damping, _ZERO_DIGITS + 40)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        if self.radius():
            function = contours.Function(self._at, self.vanishes)
            if values := contours.on_rays(function, orders, digits):
                return values
        return from_table(self, orders, digits, "formula")

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def radius(self) -> Big | None:
        """Return 1 if there is a branch point at 1 or −1, and else None.

        Just beyond a branch point, Im f does not shrink as u comes down to the real axis.
        """
        big = context(1000)
        beyond = 1 + big.ldexp(1, -24)
        for u in (beyond, -beyond):
            near = big.im(self._call(big, big.mpc(u, big.ldexp(1, -2900))))
            nearer = big.im(self._call(big, big.mpc(u, big.ldexp(1, -3000))))
            if nearer and abs(near / nearer - 1) < 0.5:
                return 1
        return None

    def vanishes(self, n: int) -> bool:
        start = min(n, _PROBED_FROM + n % 2)
        return not any(self.taylor(_PROBED_TO, 5)[start::2])
