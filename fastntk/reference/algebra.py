"""The models of polynomials, and of the sums, products and normalised forms of other kernels."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.reference import contours, local, tables
from fastntk.reference.local import ONE, Exact, Extent, Local, Singularities
from fastntk.reference.model import ENDLESS, LONGEST_TABLE, Model, from_table
from fastntk.reference.power_series import Series, convolve
from fastntk.reference.settling import context_of_bits
from fastntk.reference.tools import bits_of, context, series_product

_AFFORDABLE_TABLE = 1024  # the last order that a campaign asks of a product that has no contour
_HIGHEST_LAST_DEGREE = 1024  # even; the search for a parity's last degree goes down from here
_PRODUCT_BITS = 24  # which a thousand factors may lose
_MOST_PACKED_BITS = 1 << 30  # of a table that is multiplied as one integer

Factor = TypeVar("Factor")


def _least_radius(parts: tuple[Model, ...]) -> Big | None:
    """Return the least of the parts' radii, or None if any part has none."""
    radii: list[Any] = [part.radius() for part in parts]
    return None if None in radii else min(radii)


def _expansion_of_sum(big: Any, model: Model, point: Exact, extent: Extent) -> Local:
    """Return a model's local expansion from those of its summands."""
    weighted = [(weight, part.local(big, point, extent)) for weight, part in model.summands(big)]
    return local.combination(big, weighted)


@dataclass(frozen=True)
class PolynomialModel(Model):
    """Σ terms[n]·(x·y)ⁿ."""

    terms: tuple[float, ...]

    def _at(self, big: Any, u: Big) -> Big:
        return big.fsum(term * u**n for n, term in enumerate(self.terms) if term)

    def value(self, big: Any, gap: Big) -> Big:
        return self._at(big, 1 - gap)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._at(big, big.fdot(x, y))

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        big = context(digits + 20)
        return [big.mpf(self.terms[n] if n < len(self.terms) else 0) for n in orders]

    def radius(self) -> Big:
        return math.inf

    def vanishes(self, n: int) -> bool:
        return not any(self.terms[n::2])

    def singularities(self) -> Singularities:
        return Singularities()

    def earliest_seam(self) -> int:
        return len(self.terms)

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        """Return the terms of Σ terms[n]·pⁿ·(1 − x)ⁿ, which are exact before they are rounded."""
        scaled = {n: local.exact(term) * point**n for n, term in enumerate(self.terms) if term}
        expansion = {}
        for k in range(min(extent.length, len(self.terms))):
            if total := sum(math.comb(n, k) * term for n, term in scaled.items()):
                expansion[k * ONE] = local.real(big, (-1) ** k * total)
        return expansion


@dataclass(frozen=True)
class SumModel(Model):
    """Σ weights[i]·parts[i]."""

    parts: tuple[Model, ...]
    weights: tuple[Big, ...]

    def _weighted_sum(self, big: Any, values: Sequence[Big]) -> Big:
        return big.fdot(map(big.convert, values), map(big.convert, self.weights))

    def _weighted_sums(self, of_parts: list[list[Big]], digits: int) -> list[Big]:
        """Add up the parts' coefficients, order by order."""
        big = context(digits + 10)
        return [self._weighted_sum(big, values) for values in zip(*of_parts, strict=True)]

    def value(self, big: Any, gap: Big) -> Big:
        return self._weighted_sum(big, [part.value(big, gap) for part in self.parts])

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._weighted_sum(big, [part.entry(big, x, y) for part in self.parts])

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        of_parts = [part.coefficients(orders, digits) for part in self.parts]
        return self._weighted_sums(of_parts, digits)

    def taylor(self, order: int, digits: int) -> list[Big]:
        of_parts = [part.taylor(order, digits) for part in self.parts]
        return self._weighted_sums(of_parts, digits)

    def radius(self) -> Big | None:
        return _least_radius(self.parts)

    def affordable(self) -> float:
        return min(part.affordable() for part in self.parts)

    def vanishes(self, n: int) -> bool:
        return all(part.vanishes(n) for part in self.parts)

    def singularities(self) -> Singularities:
        return Singularities.joined([part.singularities() for part in self.parts])

    def earliest_seam(self) -> int:
        return max(part.earliest_seam() for part in self.parts)

    def summands(self, big: Any) -> list[tuple[Big, Model]]:
        return [
            (big.mpf(weight) * inner_weight, summand)
            for weight, part in zip(self.weights, self.parts, strict=True)
            for inner_weight, summand in part.summands(big)
        ]

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        return _expansion_of_sum(big, self, point, extent)


@dataclass(frozen=True)
class NormalizedModel(Model):
    """K(x, y)/√(K(x, x)·K(y, y)), which on the sphere is K(u)/K(1)."""

    kernel: Model

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def _at_one(self, digits: int) -> Big:
        big = context(2 * digits + 20)  # an inverse cosine at 1 keeps half of them
        return big.re(self.kernel.entry(big, [big.one], [big.one]))

    def value(self, big: Any, gap: Big) -> Big:
        return self.kernel.value(big, gap) / big.convert(self._at_one(big.dps))

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        diagonals = self.kernel.entry(big, x, x) * self.kernel.entry(big, y, y)
        if not diagonals:
            return big.mpf(0)
        return self.kernel.entry(big, x, y) / big.sqrt(diagonals)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        factor = 1 / self._at_one(digits)
        return [factor * value for value in self.kernel.coefficients(orders, digits)]

    def taylor(self, order: int, digits: int) -> list[Big]:
        factor = 1 / self._at_one(digits)
        return [factor * value for value in self.kernel.taylor(order, digits)]

    def radius(self) -> Big | None:
        return self.kernel.radius()

    def affordable(self) -> float:
        return self.kernel.affordable()

    def vanishes(self, n: int) -> bool:
        return self.kernel.vanishes(n)

    def singularities(self) -> Singularities:
        return self.kernel.singularities()

    def earliest_seam(self) -> int:
        return self.kernel.earliest_seam()

    def summands(self, big: Any) -> list[tuple[Big, Model]]:
        top = self.kernel.local(big, ONE, Extent(highest=0 * ONE))[0]
        return [(weight / top, summand) for weight, summand in self.kernel.summands(big)]

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        return _expansion_of_sum(big, self, point, extent)


def _last_degree(model: Model, parity: int) -> float:
    """Return a parity's last degree that does not vanish: inf if it goes on, −inf if it is zero."""
    if not model.vanishes(ENDLESS + parity):
        return math.inf
    for n in range(_HIGHEST_LAST_DEGREE + parity, -1, -2):
        if not model.vanishes(n):
            return n
    return -math.inf


def _last_degrees_of_product(first: list[float], second: list[float]) -> list[float]:
    """Return the last even and the last odd degree of a product, given those of its two factors."""
    last = [-math.inf, -math.inf]
    for i, j in itertools.product(range(2), repeat=2):
        if first[i] >= 0 and second[j] >= 0:
            parity = (i + j) % 2
            last[parity] = max(last[parity], first[i] + second[j])
    return last


def _product_of_tables(big: Any, first: list[Big], second: list[Big]) -> list[Big]:
    """Return the product of two tables with no negative entry, whose sums so cannot cancel.

    It is one product of integers, unless the entries range too widely for that.
    """
    length = len(first)
    sizes = [[big.mag(value) for value in table if value] for table in (first, second)]
    if all(sizes) and length * max(max(x) - min(x) + big.prec for x in sizes) < _MOST_PACKED_BITS:
        a = Series.of(big, first, length)
        b = Series.of(big, second, length)
        mantissas = convolve(a.mantissas, b.mantissas, length)
        return Series(big, mantissas, a.exponent + b.exponent).coefficients()
    if length > LONGEST_TABLE + 1:
        raise tables.HeadTooLong(
            f"order must be at most {LONGEST_TABLE:,} for this product, "
            "as the coefficients of a factor range too widely"
        )
    return series_product(big, first, second)


@dataclass(frozen=True)
class ProductModel(Model):
    """Π parts[i]^powers[i]. Tables are multiplied, and far orders come from rays."""

    parts: tuple[Model, ...]
    powers: tuple[int, ...]

    def _product(self, big: Any, values: list[Big]) -> Big:
        pairs = zip(values, self.powers, strict=True)
        return big.fprod(big.convert(value) ** power for value, power in pairs)

    def value(self, big: Any, gap: Big) -> Big:
        return self._product(big, [part.value(big, gap) for part in self.parts])

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        return self._product(big, [part.entry(big, x, y) for part in self.parts])

    def _multiplied(
        self, of_parts: list[Factor], multiply: Callable[[Factor, Factor], Factor]
    ) -> Factor:
        """Return the product of the parts' tables or expansions, each to its power."""
        factors = []
        for factor, power in zip(of_parts, self.powers, strict=True):
            # A power is the product of factor^(2^bit) over its bits that are set.
            for bit in range(power.bit_length()):
                if bit:
                    factor = multiply(factor, factor)
                if power & (1 << bit):
                    factors.append(factor)
        return functools.reduce(multiply, factors)

    def taylor(self, order: int, digits: int) -> list[Big]:
        big = context(digits + 10)
        of_parts = [list(map(big.convert, part.taylor(order, digits + 4))) for part in self.parts]
        return self._multiplied(of_parts, functools.partial(_product_of_tables, big))

    def head(self, order: int, bits: int) -> list[Big]:
        big = context_of_bits(bits + _PRODUCT_BITS)
        of_parts = [tables.reader(part, order, big.prec)(0, order + 1) for part in self.parts]
        return self._multiplied(of_parts, functools.partial(_product_of_tables, big))

    def earliest_seam(self) -> int:
        """Return the sum over the factors, as orders add in a product."""
        pairs = zip(self.parts, self.powers, strict=True)
        return sum(power * part.earliest_seam() for part, power in pairs)

    def singularities(self) -> Singularities:
        return Singularities.joined([part.singularities() for part in self.parts])

    def local(self, big: Any, point: Exact, extent: Extent) -> Local:
        of_parts = [part.local(big, point, extent) for part in self.parts]
        return self._multiplied(of_parts, functools.partial(local.product, big, extent=extent))

    def _has_branch_points(self) -> bool:
        return self.radius() not in (None, math.inf)

    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        if self._has_branch_points():
            radius = self.radius()

            def scaled_value(big: Any, z: Big) -> Big:
                return self.value(big, 1 - big.convert(radius) * z)

            function = contours.Function(scaled_value, self.vanishes)
            if scaled := contours.on_rays(function, orders, digits):
                return contours.unscaled(context(digits + 40), radius, orders, scaled)
        if orders[-1] > LONGEST_TABLE and tables.has_series(self):
            read = tables.reader(self, orders[-1], bits_of(digits))
            return [read(n, n + 1)[0] for n in orders]
        return from_table(self, orders, digits, "product")

    def radius(self) -> Big | None:
        return _least_radius(self.parts)

    def affordable(self) -> float:
        return math.inf if self._has_branch_points() else _AFFORDABLE_TABLE

    @cached
    def _last_degrees(self) -> list[float]:
        """The last even and the last odd degree that do not vanish."""
        last = [0.0, -math.inf]  # those of the constant 1
        for part, power in zip(self.parts, self.powers, strict=True):
            of_part = [_last_degree(part, parity) for parity in range(2)]
            for _ in range(power):
                last = _last_degrees_of_product(last, of_part)
        return last

    def vanishes(self, n: int) -> bool:
        return n > self._last_degrees[n % 2]
