"""What the whole reference stands on: its numbers, and three rules of quadrature.

The trapezoid rule converges geometrically for an analytic function, both on a circle and on the
real line (Trefethen and Weideman, SIAM Review 56, 2014). Gauss's rule serves between kinks.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastntk._runtime import contexts, mpf
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big

Rule = list[tuple[Big, Big]]  # nodes, each with its weight

_NOISY_DIGITS = 8  # the last digits of a context, which an integrand's roundings may have spoilt


def context(digits: float) -> Any:
    """Return a private mpmath context with at least so many digits."""
    rounded_up = 10 * math.ceil(digits / 10)  # a context is dear to make, so they are shared
    return contexts.context(round((rounded_up + 1) * math.log2(10)))


def bits_of(digits: int) -> int:
    """Return the bits that a result of so many digits keeps, which hold two digits more."""
    return math.ceil((digits + 2) * math.log2(10))


def digits_of(bits: int) -> int:
    """Return the digits that hold so many bits."""
    return math.ceil(bits / math.log2(10))


def export(value: Big, digits: int) -> Big:
    """Return a true `mpmath.mpf` that keeps the digits, whatever the global precision."""
    return mpf.rounded(value, bits_of(digits))


def digits_below(big: Any, size: Big, values: Sequence[Big]) -> float:
    """Return by how many digits the smallest of some values lies below a size.

    If the values are sums of terms of that size, those are the digits that have cancelled. The
    result is at most the context's digits, as smaller values are only noise.
    """
    smallest = min(map(abs, values), default=size)
    return float(big.log10(size / max(smallest, size * big.eps)))


def series_product(big: Any, a: list[Big], b: list[Big]) -> list[Big]:
    """Return the product of two power series, to as many terms as `a` has."""
    return [big.fdot(a[: n + 1], b[n::-1]) for n in track(range(len(a)), "mpmath")]


def _fourier(values: list[Big], roots: list[Big]) -> list[Big]:
    """Return Σ_j values[j]·ω^(jn) for each n, by Cooley and Tukey's recursion.

    The count of the values is a power of two, and ω is that root of unity. `roots` holds the first
    half of its powers.
    """
    if len(values) == 1:
        return values
    even = _fourier(values[::2], roots[::2])
    odd = _fourier(values[1::2], roots[::2])
    turned = [root * value for root, value in zip(roots, odd, strict=False)]
    pairs = list(zip(even, turned, strict=True))
    return [x + y for x, y in pairs] + [x - y for x, y in pairs]


def circle(big: Any, function: Callable[[Big], Big], radius: Big, points: int) -> list[Big]:
    """Return Maclaurin coefficients by Cauchy's integral on a circle of so many points.

    The function is real on the real axis, and `points` is a power of two. In place of a_n comes
    a_n + a_{n+points}·radius^points + …, whose later terms are called the *aliases* of a_n.
    """
    roots = [big.expjpi(big.mpf(2 * j) / points) for j in range(points // 2 + 1)]
    upper_half = [function(radius * root) for root in track(roots, "mpmath")]
    clockwise = [big.conj(value) for value in upper_half] + upper_half[-2:0:-1]
    sums = _fourier(clockwise, roots[:-1])
    return [big.re(total) / (points * radius**n) for n, total in enumerate(sums)]


class _Sample(NamedTuple):
    x: Big
    values: Sequence[Big]


def _without_negligible_ends(big: Any, samples: list[_Sample]) -> list[_Sample]:
    """Keep the samples whose first value counts beside the largest, and one more on each side."""
    sizes = [sample.values[0] for sample in samples]
    negligible = max(sizes) * big.eps
    counting = [i for i, size in enumerate(sizes) if size > negligible]
    return samples[max(counting[0] - 1, 0) : counting[-1] + 2]


def trapezoid(
    big: Any, function: Callable[[Big], Sequence[Big]], lower: int, upper: int, digits: int
) -> list[Big]:
    """Integrate several functions that vanish toward both ends, halving the step until they settle.

    The first value of `function` bounds the size of the others, and has one hump. The results are
    right to `digits`, or else to the working precision times the integral of that bound.
    """
    noise = big.mpf(10) ** (_NOISY_DIGITS - big.dps)
    step = big.mpf(1)
    samples = [_Sample(big.mpf(x), function(big.mpf(x))) for x in range(lower, upper + 1)]
    previous: list[Big] = []
    while True:
        samples = _without_negligible_ends(big, samples)
        columns = zip(*(sample.values for sample in samples), strict=True)
        size, *integrals = [big.fsum(column) * step for column in columns]
        if previous and all(
            abs(new - old) <= abs(new) / 10**digits + noise * size
            for new, old in zip(integrals, previous, strict=True)
        ):
            return [size, *integrals]
        previous = integrals
        step /= 2
        midpoints = [sample.x + step for sample in samples[:-1]]
        samples += [_Sample(x, function(x)) for x in track(midpoints, "mpmath")]
        samples.sort(key=lambda sample: sample.x)


@functools.lru_cache(maxsize=16)
def gauss_legendre(big: Any) -> Rule:
    """Return nodes and weights on [−1, 1], with about as many nodes as the context has digits."""
    nodes, weights = big.gauss_quadrature(big.dps, "legendre")
    return list(zip(nodes, weights, strict=True))
