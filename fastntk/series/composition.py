"""General composition of series with positive coefficients, by baby steps and giant steps.

With k near √(length/3), f(g) = Σ_i G^i·Σ_{j<k} f_{ik+j} g^j for G = g^k. The powers g^j are k
products, and Horner's rule in G takes the rest, on ever shorter series, since G starts at order k.
That is O(n^2.5) in all (Brent and Kung, J. ACM 25, 1978).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.series import direct, scaled

_SAFE = 1e-270  # a sum this large has lost nothing to the terms that underflowed


def _steps(
    outer: Any,
    inner: Any,
    one: Any,
    product: Callable[[Any, Any], Any],
    combiner: Callable[[Any], Any],
) -> Any:
    length, k = len(inner), max(math.isqrt(len(outer) // 3), 1)
    powers = [one, inner]
    for _ in range(k - 1):
        powers.append(product(powers[-1], inner))
    giant, combine, total = powers.pop(), combiner(powers), None
    for start in track(range((len(outer) - 1) // k * k, -1, -k), "giant steps"):
        block = combine(outer[start : start + k], length - start)
        if total is not None:
            block[k:] = block[k:] + product(total, giant[k : length - start])
        total = block
    return total


def _combining_floats(powers: list[Floats]) -> Callable[[Floats, int], Any]:
    rows = np.array(powers)
    return lambda weights, length: np.einsum("j,jn->n", weights, rows[: len(weights), :length])


def _combining_scaled(powers: list[Scaled]) -> Callable[[Scaled, int], Scaled]:
    def combine(weights: Scaled, length: int) -> Scaled:
        total = powers[0][:length] * weights[0]
        for j in range(1, len(weights)):
            total += powers[j][:length] * weights[j]
        return total

    return combine


def compose(outer: Scaled, inner: Scaled) -> Scaled:
    """Return outer(inner(z)), as long as `inner`, which starts with 0 and adds up to at most 1.

    `outer` starts with 0 too, and is no longer. Floats are tried first.
    """
    unit = float((outer.exponent + np.frexp(outer.mantissa)[1])[outer.mantissa > 0].max())
    one, weights = np.eye(1, len(inner))[0], Scaled(outer.mantissa, outer.exponent - unit)
    terms = _steps(weights.value(), inner.value(), one, direct.multiply, _combining_floats)
    live = terms[1:]  # but for the true zeros that a function of an odd series may have
    for parity in range(2):
        if not (inner.mantissa[::2].any() or outer.mantissa[parity::2].any()):
            live = terms[1 + parity :: 2]
    if live.min() > _SAFE:
        return Scaled.of(terms, unit)
    return compose_scaled(outer, inner)


def compose_scaled(outer: Scaled, inner: Scaled) -> Scaled:
    """Return the same for coefficients of any size."""
    if len(outer) == len(inner) and not inner.mantissa[2:].any():  # a line
        powers = Scaled.powers(float(inner.mantissa[1]), len(outer) - 1)
        return outer * Scaled(
            powers.mantissa, powers.exponent + inner.exponent[1] * np.arange(len(outer))
        )
    one = Scaled.of(np.eye(1, len(inner))[0])
    result: Scaled = _steps(outer, inner, one, scaled.product, _combining_scaled)
    return result
