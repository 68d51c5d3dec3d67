"""The far coefficients of a table, summed from the singular terms of the local expansions.

A term k·x^α at the point ±R adds k·(±R)^−n·b(α, n) to a_n, where b(α, n) = [uⁿ](1 − u)^α. Terms
whose exponents differ by whole numbers make a *chain*. As

    b(α, n) = b(α + 1, n)·(α + 1 − n)/(α + 1),

a chain's sum is its last b times a polynomial in n. Scaled to integers, that polynomial is
tabulated exactly by adding up its differences, and b follows a recurrence in n. So an order costs
one addition for each term that counts there, and three products.
"""

import collections
import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import gmpy2

from fastntk._runtime.types import Big
from fastntk.reference import local
from fastntk.reference.local import ONE, Exact, Extent, Local
from fastntk.reference.model import Model
from fastntk.reference.power_series import Integer, to_integer
from fastntk.reference.settling import Unresolved

_ROUNDING_BITS = 12  # which the roundings and the dropped terms of a sum may spoil
_GAMMA_BITS = 64  # that Γ(n − α) and Rⁿ may lose to the rounding of their arguments
_PLAIN_POWER = 10**9  # from this order on, logarithms of Γ cancel and a power of n is nearer
_LAST_EXPONENTS = 2  # the terms within so much of the highest stand for those that were left out
_SEAM_STEP = 1.03  # the ratio to which the seam is found


class Batch(NamedTuple):
    """Some coefficients, which are mantissas[i]·2^exponent."""

    mantissas: list[Integer]
    exponent: int


def _log2(value: Big) -> float:
    """Return log₂|value|, also far outside float64's range."""
    _, mantissa, exponent, _ = value._mpf_
    return math.log2(int(mantissa)) + int(exponent) if mantissa else -math.inf


def _log_gamma_ratio(n: int, alpha: float) -> float:
    """Return about log(Γ(n − α)/Γ(n + 1))."""
    if n >= _PLAIN_POWER:
        return -(alpha + 1) * math.log(n)
    return math.lgamma(n - alpha) - math.lgamma(n + 1)


def _continued(values: list[Integer], count: int) -> list[Integer]:
    """Return so many values of the polynomial of least degree that starts with these."""
    first_differences = []
    while values:
        first_differences.append(values[0])
        values = list(map(operator.sub, values[1:], values))
    column: Iterable[Integer] = itertools.repeat(first_differences.pop(), count)
    for difference in reversed(first_differences):
        column = itertools.accumulate(column, initial=difference)
    return list(itertools.islice(column, count))


class _Chain:
    """The sum R^−n·Σ_j constants[j]·b(α + j, n), at the orders of one parity."""

    def __init__(self, big: Any, radius: Exact, alpha: Exact, constants: list[Big]) -> None:
        self._big = big
        self._radius = radius
        self._alpha = alpha
        self._constants = constants
        self._log_radius = math.log1p(radius - 1)
        self._inverse_gamma = local.inverse_gamma(big, alpha)
        self.exponents = [float(alpha) + j for j in range(len(constants))]
        log_inverse_gamma = _log2(self._inverse_gamma)
        self._log_amplitudes = []  # log₂|constant/Γ(−α − j)|
        for constant, exponent in zip(constants, self.exponents, strict=True):
            self._log_amplitudes.append(_log2(constant) + log_inverse_gamma)
            log_inverse_gamma += math.log2(exponent + 1)

    def sizes(self, n: int) -> list[float]:
        """Return log₂ of each term's size at an order past the exponents."""
        damping = n * self._log_radius
        return [
            amplitude + (_log_gamma_ratio(n, exponent) - damping) / math.log(2)
            for amplitude, exponent in zip(self._log_amplitudes, self.exponents, strict=True)
        ]

    def _first_binomial(self, n: int) -> Big:
        """Return R^−n·b(α, n)."""
        big = self._big
        with big.extraprec(_GAMMA_BITS):
            ratio = big.gamma(local.real(big, n - self._alpha)) / big.gamma(n + 1)
            return self._inverse_gamma * ratio / local.real(big, self._radius) ** n

    def values(self, orders: range, exponent: int) -> list[Integer]:
        """Return the sums in units of 2^exponent, or no list if no term reaches that unit.

        With α = p/q and the J terms after the first that count, a sum is P(n)·C(n), where

            P(n) = Σ_j K_j·Π_{j<i≤J} (p + iq − nq)        K_j = constants[j]·Π_{0<i≤j} (p + iq)
            C(n) = R^−n·b(α, n)/Π_{0<i≤J} (p + iq − nq).
        """
        counting = [j for j, size in enumerate(self.sizes(orders[0])) if size > exponent]
        if not counting:
            return []
        big = self._big
        p = self._alpha.numerator
        q = self._alpha.denominator
        rungs = [p + i * q for i in range(1, counting[-1] + 1)]
        binomial = self._first_binomial(orders[0])

        unit = exponent - big.mag(binomial)  # of P, in which an error of 1 is one of the sum
        products = itertools.accumulate(rungs, operator.mul, initial=1)
        first, *later = [
            to_integer(constant * int(product), unit)
            for constant, product in zip(self._constants, products, strict=False)
        ]

        def polynomial(n: int) -> Integer:
            nq = n * q
            total = first
            for rung, constant in zip(rungs, later, strict=True):
                total = total * (rung - nq) + constant
            return total

        of_p = _continued(list(map(polynomial, orders[: len(rungs) + 1])), len(orders))

        # C is rounded at each order, so it has more bits after the point than P has before it.
        shift = max(map(abs, of_p)).bit_length() + len(orders).bit_length()
        first_c = binomial / int(math.prod(rung - orders[0] * q for rung in rungs))
        c = to_integer(first_c, exponent - unit - shift)
        last_rung = p + len(rungs) * q
        square_radius = self._radius**2
        above = square_radius.denominator
        below = square_radius.numerator * q * q
        sums = []
        for n, value in zip(orders, of_p, strict=True):
            sums.append(value * c >> shift)
            distance = n * q - last_rung
            c = c * (distance * (distance + q) * above) // ((n + 1) * (n + 2) * below)
        return sums


def _chains(big: Any, radius: Exact, expansion: Local) -> list[_Chain]:
    """Sort singular terms into chains."""
    by_fraction = collections.defaultdict(list)
    for alpha in expansion:
        by_fraction[alpha % 1].append(alpha)
    chains = []
    for exponents in by_fraction.values():
        lowest = min(exponents)
        steps = range(int(max(exponents) - lowest) + 1)
        constants = [expansion.get(lowest + j, big.zero) for j in steps]
        chains.append(_Chain(big, radius, lowest, constants))
    return chains


class Tail:
    """A kernel's singular terms up to an exponent. Whether they suffice, only a head can show."""

    def __init__(self, big: Any, model: Model, highest: Exact) -> None:
        self._big = big
        self._highest = highest
        self.earliest = 2 * int(highest) + 16  # an order well past all of the exponents
        extent = Extent(highest, is_for_table=True)
        right = local.singular(model.local(big, ONE, extent))
        radius = model.singularities().left_radius
        # A point just beyond −1, as a tiny bias makes it, counts up to a far order.
        is_left_felt = self.earliest * math.log2(radius) < 2 * big.prec
        left = local.singular(model.local(big, -radius, extent)) if is_left_felt else {}

        self._by_parity: dict[int, list[_Chain]] = {}
        for parity in model.endless_parities():
            sign = (-1) ** parity
            if radius == 1:
                chains = _chains(big, ONE, local.combination(big, [(1, right), (sign, left)]))
            else:
                signed = local.combination(big, [(sign, left)])
                chains = _chains(big, ONE, right) + _chains(big, radius, signed)
            self._by_parity[parity] = chains

    def _seems_exact(self, n: int, bits: int) -> bool:
        """Say whether in both parities the last terms lie so many bits below the largest."""
        first_of_last = float(self._highest - _LAST_EXPONENTS)
        for chains in self._by_parity.values():
            terms = [pair for x in chains for pair in zip(x.exponents, x.sizes(n), strict=True)]
            last = max((size for alpha, size in terms if alpha > first_of_last), default=-math.inf)
            if last > max(size for _, size in terms) - bits:
                return False
        return True

    def guess_seam(self, bits: int, latest: int) -> int:
        """Return the order from which the sum may have so many bits, or at most `latest`."""
        lower = self.earliest
        upper = latest
        while upper > _SEAM_STEP * lower + 1:
            middle = math.isqrt(lower * upper)
            if self._seems_exact(middle, bits):
                upper = middle
            else:
                lower = middle + 1
        return upper

    def batch(self, orders: range, bits: int) -> Batch:
        """Return the sums at every other order of a range, each rounded to at least so many bits.

        The last order should be at most a few times the first, as they share their terms and unit.
        """
        chains = self._by_parity.get(orders[0] % 2)
        zeros = [gmpy2.mpz(0)] * len(orders)
        if chains is None:
            return Batch(zeros, 0)
        largest = max(max(chain.sizes(orders[-1])) for chain in chains)
        if largest == -math.inf:
            raise Unresolved
        cancelled = 4
        while cancelled < 2 * self._big.prec:
            exponent = math.floor(largest) - bits - _ROUNDING_BITS - cancelled
            columns = [x for chain in chains if (x := chain.values(orders, exponent))]
            sums = columns[0] if len(columns) == 1 else list(map(sum, zip(*columns, strict=True)))
            missing = bits + _ROUNDING_BITS - min(map(abs, sums)).bit_length()
            if missing <= 0:
                return Batch(sums, exponent)
            cancelled += missing + 1
        raise Unresolved

    def at(self, orders: Iterable[int]) -> list[Big]:
        """Return the sums at those of some orders whose parity does not end, to full precision."""
        big = self._big
        batches = [
            self.batch(range(n, n + 1), big.prec) for n in orders if n % 2 in self._by_parity
        ]
        return [big.mpf((int(batch.mantissas[0]), batch.exponent)) for batch in batches]
