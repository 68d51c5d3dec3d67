"""What the operators of a kernel do. Sums of sums and products of products are flattened."""

import collections
from typing import Any

from fastntk._arguments import checks, limits
from fastntk.kernels.algebra.kernels import Normalized, Product, Sum
from fastntk.kernels.base import Kernel
from fastntk.kernels.polynomial import ONE

_LEAST, _MOST = 1e-300, 1e300
_POSITIVE = "a positive number, from 1e-300 to 1e300, or the result need not be a kernel"


def _number(name: str, value: object) -> float:
    return checks.real(name, value, _LEAST, _MOST, _POSITIVE)


def _terms(x: Any) -> list[tuple[Kernel, float]]:
    if isinstance(x, Sum):
        return list(zip(x.parts, x.weights, strict=True))
    if isinstance(x, Kernel):
        return [(x, 1.0)]
    return [] if checks.scalar(x) == 0 else [(ONE, _number("a constant that is added", x))]


def _sum(terms: list[tuple[Kernel, float]]) -> Kernel:
    weights: dict[Kernel, float] = {}
    for part, weight in terms:
        weights[part] = _number("a kernel's multiple", weights.get(part, 0) + weight)
    if list(weights.values()) == [1]:
        return next(iter(weights))
    return Sum(tuple(weights), tuple(weights.values()))


def _factors(x: Kernel) -> list[tuple[Kernel, int]]:
    return list(zip(x.parts, x.powers, strict=True)) if isinstance(x, Product) else [(x, 1)]


def _product(factors: list[tuple[Kernel, int]]) -> Kernel:
    powers: dict[Kernel, int] = collections.defaultdict(int)
    for part, count in factors:
        powers[part] = checks.whole("a kernel's power", powers[part] + count, 1, limits.POWER)
    if list(powers.values()) == [1]:
        return next(iter(powers))
    return Product(tuple(powers), tuple(powers.values()))


def add(a: Any, b: Any) -> Kernel:
    return _sum(_terms(a) + _terms(b))


def multiply(a: Kernel, b: Any) -> Kernel:
    if isinstance(b, Kernel):
        return _product(_factors(a) + _factors(b))
    factor = _number("a kernel's multiple", b)
    return _sum([(part, weight * factor) for part, weight in _terms(a)])


def divide(a: Kernel, b: Any) -> Kernel:
    divisor = _number("a kernel's divisor", b)
    return _sum([(part, weight / divisor) for part, weight in _terms(a)])


def power(a: Kernel, m: Any) -> Kernel:
    m = checks.whole("a kernel's power", m, 1, limits.POWER)
    return _product([(part, count * m) for part, count in _factors(a)])


def normalize(a: Kernel) -> Kernel:
    return a if isinstance(a, Normalized) else Normalized(a)
