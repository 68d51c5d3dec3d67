"""Coefficients as Cauchy's integral, of a function with branch points at 1 and at −R.

Each integral shows how many digits it has cancelled, and is repeated with more if that is too many.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.tools import circle, context, trapezoid

_GUARD = 14


class Function(NamedTuple):
    value: Callable[[Any, Big], Big]  # in a context, at a complex point
    vanishes: Callable[[int], bool]  # whether a coefficient is exactly zero
    left: Callable[[Any], Big]  # R
    smallness: Callable[[int], float]  # a first guess of the digits by which n·a_n is below K(1)
    may_rise: bool = False  # whether a far feature can make later coefficients far larger


def _below(big: Any, size: Big, values: list[Big]) -> float:
    """Return by how many digits the smallest of some values lies below a size."""
    least = min(map(abs, values), default=size)
    return float(big.log10(size / max(least, size * big.eps)))


def _rises(table: list[Big], function: Function) -> bool:
    """Say whether the last coefficient of a parity is far above an earlier one."""
    live = (
        [abs(x) for n, x in enumerate(table) if n % 2 == k and not function.vanishes(n)]
        for k in (0, 1)
    )
    return any(sizes[-1] > 1e4 * min(sizes) for sizes in live if sizes)


def taylor(function: Function, order: int, digits: int) -> list[Big]:
    """Return a_0 … a_order, from a circle."""
    points, aliasing, lost = max(64, 1 << order.bit_length()), digits + 8, function.smallness(order)
    while True:
        big = context(aliasing * (1 + order / points) + lost + _GUARD)
        radius = big.mpf(10) ** (-aliasing / big.mpf(points))
        table = circle(big, functools.partial(function.value, big), radius, points)[: order + 1]
        table[0] = big.re(function.value(big, big.zero))  # which may be far below its alias
        live = [value for n, value in enumerate(table) if not function.vanishes(n)]
        found = _below(big, abs(function.value(big, big.mpf(1))), live)
        has_large_aliases = function.may_rise or _rises(table, function)
        if has_large_aliases and aliasing < digits + 4 + found:
            aliasing = digits + 8 + math.ceil(found)
        elif found <= lost + _GUARD / 2:
            return [big.mpf(0) if function.vanishes(n) else x for n, x in enumerate(table)]
        lost = max(found if found < lost + digits else 2 * found, lost)


def _parabolas(
    big: Any, function: Function, orders: list[int], count: int
) -> tuple[list[Big], Big]:
    """Return n·a_n for each order, and the size of what was integrated for them."""
    n, size, totals = min(orders), big.mpf(0), [big.mpf(0)] * len(orders)
    mu, step, left = big.pi * count / 12, big.mpf(3) / count, function.left(big)
    for centre in (big.mpf(1), -left)[: 1 + (n * big.log10(left) < 2 * big.dps + 50)]:
        constant, weights = function.value(big, centre), [centre**-m for m in orders]
        for k in track(range(count), "mpmath"):
            root = big.mpc(1, (k + 0.5) * step)
            s = mu * root**2 / n
            change = function.value(big, centre * big.exp(-s)) - constant
            size = max(size, abs(change * weights[0]))
            for i, m in enumerate(orders):
                totals[i] += weights[i] * big.re(change * big.exp(m * s) * root)
    return [total * 2 * mu * step / big.pi for total in totals], size


def coefficients(function: Function, orders: list[int], digits: int, room: int) -> list[Big]:
    """Return a_n at orders that are close together, on one contour.

    It is a parabola around each branch point, z = e^−s or −R·e^−s with n·s = μ(1 + iv)², and the
    trapezoid rule has the parameters of Weideman and Trefethen (Math. Comp. 76, 2007). Below `room`
    orders to a node it would stray too far from the unit circle, and the circle serves.
    """
    n, live = min(orders), [m for m in orders if not function.vanishes(m)]
    lost, cancelled = function.smallness(n), 6.0
    while live:
        accuracy = digits + 4 + cancelled
        count = math.ceil(accuracy * math.log(10) / (2 * math.pi / 3))
        if n < room * count:
            table = taylor(function, max(orders), digits)
            return [table[m] for m in orders]
        big = context(digits + lost + 0.15 * accuracy + math.log10(n) + _GUARD)
        totals, size = _parabolas(big, function, live, count)
        found = _below(big, abs(function.value(big, big.mpf(1))), totals)
        short = _below(big, size, totals) if size else math.inf
        if found <= lost + _GUARD / 2 and short <= cancelled:
            known = {m: total / min(live) for m, total in zip(live, totals, strict=True)}
            return [known.get(m, big.mpf(0)) for m in orders]
        if found > lost + _GUARD / 2:
            lost = found if found < lost + digits else 2 * found
        else:
            cancelled = short + 1 if short < cancelled + digits else 2 * short
    return [context(digits).mpf(0)] * len(orders)


def on_rays(function: Function, orders: list[int], digits: int) -> list[Big] | None:
    """Return a_n at orders that are close together, or None if they are too low for this.

    The contour is z = ±e^−s, where s leaves 3/n at an angle of 108°. Unlike a parabola, it goes
    around branch points that lie far off the real axis.
    """
    n, lost = min(orders), function.smallness(min(orders))
    while n > 8 * (big := context(digits + lost + _GUARD)).dps:
        way = big.expjpi(big.mpf(3) / 5)

        def integrand(x: Big, big: Any = big, way: Big = way) -> list[Big]:
            offset = way * big.exp(x - big.exp(-x))
            if big.re(offset) < -2.4 * big.dps:
                return [big.mpf(0)] * (1 + len(orders))
            s, weight = (3 + offset) / n, offset * (1 + big.exp(-x))
            right, left = (function.value(big, sign * big.exp(-s)) for sign in (1, -1))
            terms = [(right + (-1) ** m * left) * big.exp(m * s) * weight for m in orders]
            return [(abs(right) + abs(left)) * abs(big.exp(n * s) * weight), *map(big.im, terms)]

        span = int(math.log(big.dps)) + 3
        size, *totals = trapezoid(big, integrand, -span, span + 1, digits + 2)
        pairs = list(zip(orders, totals, strict=True))
        found = _below(big, size, [total for m, total in pairs if not function.vanishes(m)])
        if found <= lost + 2:
            return [big.mpf(0) if function.vanishes(m) else x / (n * big.pi) for m, x in pairs]
        lost = found if found < lost + digits else 2 * found
    return None
