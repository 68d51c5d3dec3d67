"""What the operators of a kernel do. Sums of sums and products of products are flattened."""

import collections
import operator
from collections.abc import Callable
from typing import Any

from fastntk._arguments import checks, exact, limits
from fastntk.kernels.base import Kernel
from fastntk.kernels.combinations import Normalized, Product, Size, Sum, size_of
from fastntk.kernels.polynomial import ONE

_LEAST, _MOST = 1e-300, 1e300
_POSITIVE = "a positive number, from 1e-300 to 1e300, or the result need not be a kernel"


def _number(name: str, value: object) -> float:
    return checks.parameter(name, value, _LEAST, _MOST, _POSITIVE)


def _weight(operation: Callable[[Any, Any], Any], a: float, b: float) -> float:
    return _number("a kernel's multiple", exact.combined(operation, a, b))


def _limited(kernel: Kernel) -> Kernel:
    size = size_of(kernel)
    for found, most, what in (
        (size.degree, limits.POWER, "its degree, with 1 for each kernel that is no polynomial,"),
        (size.terms, limits.TERMS, "the number of its kernels, when it is written out,"),
        (size.nesting, limits.NESTING, "the depth of its sums, products and normalisations"),
    ):
        if found > most:
            raise ValueError(
                f"this expression is too large: {what} must be at most {most:,}, not {found:,}"
            )
    return kernel


def _terms(x: Any) -> dict[Kernel, float]:
    if isinstance(x, Sum):
        return x._by_part
    if isinstance(x, Kernel):
        return {x: 1.0}
    return {} if checks.scalar(x) == 0 else {ONE: _number("a constant that is added", x)}


def _sum(weights: dict[Kernel, float], size: Size | None = None) -> Kernel:
    """A sum that grows by one term knows its size, so that no step walks through all of them."""
    if len(weights) == 1 and exact.value(*weights.values()) == 1:
        return next(iter(weights))
    total = Sum(tuple(weights), tuple(weights.values()))
    total.__dict__.update(_by_part=weights, _size=size or size_of(total))
    return _limited(total)


def _scaled(a: Kernel, operation: Callable[[Any, Any], Any], number: float) -> Kernel:
    return _sum({part: _weight(operation, weight, number) for part, weight in _terms(a).items()})


def _factors(x: Kernel) -> list[tuple[Kernel, int]]:
    return list(zip(x.parts, x.powers, strict=True)) if isinstance(x, Product) else [(x, 1)]


def _product(factors: list[tuple[Kernel, int]]) -> Kernel:
    powers: dict[Kernel, int] = collections.defaultdict(int)
    for part, count in factors:
        powers[part] = checks.whole("a kernel's power", powers[part] + count, 1, limits.POWER)
    if list(powers.values()) == [1]:
        return next(iter(powers))
    return _limited(Product(tuple(powers), tuple(powers.values())))


def add(a: Any, b: Any) -> Kernel:
    weights, size = dict(_terms(a)), size_of(a) if isinstance(a, Sum) else None
    for part, weight in _terms(b).items():
        if size and part not in weights:
            new = size_of(part)
            size = Size(
                max(size.nesting, new.nesting + 1),
                size.terms + new.terms,
                max(size.degree, new.degree),
            )
        weights[part] = _weight(operator.add, weights[part], weight) if part in weights else weight
    return _sum(weights, size)


def multiply(a: Kernel, b: Any) -> Kernel:
    if isinstance(b, Kernel):
        return _product(_factors(a) + _factors(b))
    return _scaled(a, operator.mul, _number("a kernel's multiple", b))


def divide(a: Kernel, b: Any) -> Kernel:
    return _scaled(a, operator.truediv, _number("a kernel's divisor", b))


def power(a: Kernel, m: Any) -> Kernel:
    m = checks.whole("a kernel's power", m, 1, limits.POWER)
    return _product([(part, count * m) for part, count in _factors(a)])


def normalize(a: Kernel) -> Kernel:
    return a if isinstance(a, Normalized) else _limited(Normalized(a))


def _direction(kernel: Kernel) -> Any:
    """Return what a kernel shares with its multiples on the sphere, as far as its form shows."""
    if isinstance(kernel, Normalized) or (isinstance(kernel, Sum) and len(kernel.parts) == 1):
        return _direction(kernel.parts[0])
    if isinstance(kernel, Product):
        powers: dict[Any, int] = collections.Counter()
        for part, count in _factors(kernel):
            powers[_direction(part)] += count
        return Product, frozenset(powers.items())
    if isinstance(kernel, Sum):  # a multiple's weights are rounded
        shares = (f"{weight / max(kernel.weights):.13g}" for weight in kernel.weights)
        return Sum, frozenset(zip(kernel.parts, shares, strict=True))
    return kernel


def are_proportional(a: Kernel, b: Kernel) -> bool:
    return bool(_direction(a._in_floats()) == _direction(b._in_floats()))
