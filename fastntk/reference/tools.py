"""The quadrature rules that the reference stands on, and its numbers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from fastntk._runtime import contexts, mpf
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big


def context(digits: float) -> Any:
    """Return a private mpmath context with at least so many digits."""
    return contexts.context(round((10 * math.ceil(digits / 10) + 1) * math.log2(10)))


def export(value: Big, digits: int) -> Big:
    """Return a true `mpmath.mpf` that keeps the digits, whatever the global precision."""
    return mpf.rounded(value, math.ceil((digits + 2) * math.log2(10)))


def _fourier(values: list[Big], roots: list[Big]) -> list[Big]:
    if len(values) == 1:
        return values
    even, odd = _fourier(values[::2], roots[::2]), _fourier(values[1::2], roots[::2])
    turned = [root * value for root, value in zip(roots, odd, strict=False)]
    pairs = list(zip(even, turned, strict=True))
    return [x + y for x, y in pairs] + [x - y for x, y in pairs]


def circle(big: Any, function: Callable[[Big], Big], radius: Big, points: int) -> list[Big]:
    """Return Maclaurin coefficients by Cauchy's integral on a power of two of points.

    The function is real on the real axis. a_n comes out as a_n + a_{n+points}·radius^points + ….
    """
    roots = [big.expjpi(big.mpf(2 * j) / points) for j in range(points // 2 + 1)]
    upper = [function(radius * root) for root in track(roots, "mpmath")]
    sums = _fourier([big.conj(value) for value in upper] + upper[-2:0:-1], roots[:-1])
    return [big.re(total) / (points * radius**n) for n, total in enumerate(sums)]


def trapezoid(
    big: Any, function: Callable[[Big], Sequence[Big]], low: int, high: int, digits: int
) -> list[Big]:
    """Integrate several functions that vanish toward both ends, halving the step until they settle.

    The first value of `function` bounds the size of the others, and has one hump. The results are
    right to `digits`, or else to the working precision times the integral of that bound.
    """
    step, floor = big.mpf(1), big.mpf(10) ** (8 - big.dps)
    samples = [(big.mpf(x), function(big.mpf(x))) for x in range(low, high + 1)]
    previous: list[Big] = []
    while True:
        level = max(values[0] for _, values in samples) * big.eps
        alive = [i for i, (_, values) in enumerate(samples) if values[0] > level]
        samples = samples[max(alive[0] - 1, 0) : alive[-1] + 2]
        columns = zip(*(values for _, values in samples), strict=True)
        totals = [big.fsum(column) * step for column in columns]
        if previous and all(
            abs(new - old) <= abs(new) / 10**digits + floor * totals[0]
            for new, old in zip(totals[1:], previous[1:], strict=True)
        ):
            return totals
        previous, step = totals, step / 2
        between = [(x + step, function(x + step)) for x, _ in track(samples[:-1], "mpmath")]
        samples = sorted(samples + between, key=lambda sample: sample[0])


@functools.lru_cache(maxsize=16)
def gauss_legendre(big: Any) -> list[tuple[Big, Big]]:
    """Return nodes and weights on [−1, 1], with about as many nodes as the context has digits."""
    nodes, weights = big.gauss_quadrature(big.dps, "legendre")
    return list(zip(nodes, weights, strict=True))
