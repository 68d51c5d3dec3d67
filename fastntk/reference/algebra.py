"""Polynomials, and the sums, products and normalised forms of other models."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference import contours
from fastntk.reference.model import Model
from fastntk.reference.tools import context

_LISTED = 10**4  # the last order that a product takes from its factors' tables
_DENSE = 1024
_ENDLESS = 1 << 20  # a parity that has not vanished by this degree never does


def _least_radius(parts: tuple[Model, ...]) -> Big | None:
    radii = [part.radius() for part in parts]
    return None if None in radii else min(radii)  # type: ignore[type-var]


def _last_degree(model: Model, parity: int) -> float:
    """Return this parity's last degree that does not vanish, which may be ±inf."""
    if not model.vanishes(_ENDLESS + parity):
        return math.inf
    live = (n for n in range(_DENSE + parity, -1, -2) if not model.vanishes(n))
    return next(live, -math.inf)


@dataclass(frozen=True)
class Polynomial(Model):
    terms: tuple[float, ...]

    def value(self, big: Any, gap: Big) -> Big:
        return big.fsum(term * (1 - gap) ** n for n, term in enumerate(self.terms) if term)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        product = big.fdot(x, y)
        return big.fsum(term * product**n for n, term in enumerate(self.terms) if term)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        return [
            context(digits + 20).mpf(self.terms[n] if n < len(self.terms) else 0) for n in orders
        ]

    def radius(self) -> Big:
        return math.inf

    def vanishes(self, n: int) -> bool:
        return not any(self.terms[n::2])


@dataclass(frozen=True)
class Sum(Model):
    parts: tuple[Model, ...]
    weights: tuple[Big, ...]

    def _total(self, big: Any, values: Any) -> Big:
        return big.fdot(map(big.convert, values), map(big.convert, self.weights))

    def value(self, big: Any, gap: Big) -> Big:
        return self._total(big, [part.value(big, gap) for part in self.parts])

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._total(big, [part.entry(big, x, y) for part in self.parts])

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        columns = zip(*(part.coefficients(orders, digits) for part in self.parts), strict=True)
        return [self._total(context(digits + 10), column) for column in columns]

    def taylor(self, order: int, digits: int) -> list[Big]:
        columns = zip(*(part.taylor(order, digits) for part in self.parts), strict=True)
        return [self._total(context(digits + 10), column) for column in columns]

    def radius(self) -> Big | None:
        return _least_radius(self.parts)

    def affordable(self) -> float:
        return min(part.affordable() for part in self.parts)

    def vanishes(self, n: int) -> bool:
        return all(part.vanishes(n) for part in self.parts)


@dataclass(frozen=True)
class Normalized(Model):
    kernel: Model

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _top(self, digits: int) -> Big:
        big = context(2 * digits + 20)  # an inverse cosine at 1 keeps half of them
        return big.re(self.kernel.value(big, big.mpf(0)))

    def value(self, big: Any, gap: Big) -> Big:
        return self.kernel.value(big, gap) / big.convert(self._top(big.dps))

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        size = self.kernel.entry(big, x, x) * self.kernel.entry(big, y, y)
        return self.kernel.entry(big, x, y) / big.sqrt(size) if size else big.mpf(0)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        return [1 / self._top(digits) * x for x in self.kernel.coefficients(orders, digits)]

    def taylor(self, order: int, digits: int) -> list[Big]:
        return [1 / self._top(digits) * x for x in self.kernel.taylor(order, digits)]

    def radius(self) -> Big | None:
        return self.kernel.radius()

    def affordable(self) -> float:
        return self.kernel.affordable()

    def vanishes(self, n: int) -> bool:
        return self.kernel.vanishes(n)


@dataclass(frozen=True)
class Product(Model):
    """Tables are multiplied term by term, and far orders come from a contour."""

    parts: tuple[Model, ...]
    powers: tuple[int, ...]

    def _product(self, big: Any, values: list[Big]) -> Big:
        return big.fprod(big.convert(x) ** m for x, m in zip(values, self.powers, strict=True))

    def value(self, big: Any, gap: Big) -> Big:
        return self._product(big, [part.value(big, gap) for part in self.parts])

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._product(big, [part.entry(big, x, y) for part in self.parts])

    def taylor(self, order: int, digits: int) -> list[Big]:
        big = context(digits + 10)

        def times(a: list[Big], b: list[Big]) -> list[Big]:
            return [big.fdot(a[: n + 1], b[n::-1]) for n in track(range(order + 1), "mpmath")]

        factors = []
        for part, power in zip(self.parts, self.powers, strict=True):
            square = list(map(big.convert, part.taylor(order, digits + 4)))
            for bit in range(power.bit_length()):
                square = times(square, square) if bit else square
                factors += [square] * (power >> bit & 1)
        return functools.reduce(times, factors)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        radius, big = self.radius(), context(digits + 40)
        if radius is not None and radius < math.inf:
            function = contours.Function(
                lambda big, z: self.value(big, 1 - big.convert(radius) * z),
                self.vanishes,
                lambda big: big.mpf(1),
                lambda n: 6 + 2 * math.log10(n + 1),
            )
            if far := contours.on_rays(function, orders, digits):
                return [
                    big.convert(x) / big.convert(radius) ** n
                    for n, x in zip(orders, far, strict=True)
                ]
        if max(orders) > _LISTED:
            raise ValueError("n must be at most 10,000 for the reference of this product")
        table = self.taylor(max(orders), digits)
        return [table[n] for n in orders]

    def radius(self) -> Big | None:
        return _least_radius(self.parts)

    def affordable(self) -> float:
        return _DENSE if self.radius() in (None, math.inf) else math.inf

    @functools.cached_property
    def _last_degrees(self) -> list[float]:
        lasts = [0.0, -math.inf]
        for part, power in zip(self.parts, self.powers, strict=True):
            own = [_last_degree(part, parity) for parity in range(2)]
            for _ in range(power):
                pairs = [[(lasts[q], own[p ^ q]) for q in range(2)] for p in range(2)]
                lasts = [
                    max((x + y for x, y in row if min(x, y) >= 0), default=-math.inf)
                    for row in pairs
                ]
        return lasts

    def vanishes(self, n: int) -> bool:
        return n > self._last_degrees[n % 2]
