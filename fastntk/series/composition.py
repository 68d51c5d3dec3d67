"""General composition f(g) of series with positive coefficients, by baby steps and giant steps.

With k near √(length/3) and G = g^k,

    f(g) = Σ_i G^i·B_i        B_i = Σ_{j<k} f_{ik+j}·g^j.

The baby steps are the k products that give the powers g^j. The giant steps are Horner's rule in G,
on ever shorter series, since G starts at order k. That is O(n^2.5) in all (Brent and Kung, Fast
algorithms for manipulating formal power series, J. ACM 25, 1978).

The steps are written once for two kinds of series: arrays of floats, and `Scaled` ones.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.series import direct, scaled

_SAFE = 1e-270  # a sum this large has lost nothing to the terms that underflowed

Series: TypeAlias = Any  # of floats, or `Scaled`
Product: TypeAlias = Callable[[Series, Series], Series]


def _one(length: int) -> Floats:
    one = np.zeros(length)
    one[0] = 1.0
    return one


def _baby_steps(f: Series, g: Series, one: Series, product: Product) -> list[Series]:
    """Return the powers g⁰ … g^k."""
    k = max(math.isqrt(len(f) // 3), 1)
    powers = [one, g]
    for _ in range(k - 1):
        powers.append(product(powers[-1], g))
    return powers


def _giant_steps(
    f: Series, giant: Series, k: int, product: Product, combine: Callable[[Series, int], Series]
) -> Series:
    """Return Σ_i G^i·B_i, where combine(weights, length) is Σ_j weights[j]·g^j to that length."""
    total = None
    last_start = (len(f) - 1) // k * k
    for start in track(range(last_start, -1, -k), "giant steps"):
        length = len(giant) - start  # the factors G that are still to come push the others out
        block = combine(f[start : start + k], length)
        if total is not None:
            block[k:] = block[k:] + product(total, giant[k:length])
        total = block
    return total


def _compose_floats(f: Floats, g: Floats) -> Floats:
    *powers, giant = _baby_steps(f, g, _one(len(g)), direct.multiply)
    rows = np.array(powers)

    def combine(weights: Floats, length: int) -> Any:
        return np.einsum("j,jn->n", weights, rows[: len(weights), :length])

    terms: Floats = _giant_steps(f, giant, len(powers), direct.multiply, combine)
    return terms


def _nonzero_orders(outer: Scaled, inner: Scaled) -> slice:
    """Return the orders of outer(inner) that are not zero by symmetry, nor by starting with 0."""
    if not inner.mantissa[::2].any():  # an odd series keeps the parity of each power
        if not outer.mantissa[1::2].any():
            return slice(2, None, 2)
        if not outer.mantissa[::2].any():
            return slice(1, None, 2)
    return slice(1, None)


def compose(outer: Scaled, inner: Scaled) -> Scaled:
    """Return outer(inner(z)), as long as `inner`, which starts with 0 and adds up to at most 1.

    `outer` starts with 0 too, and is no longer. Floats are tried first, as they are far quicker.
    """
    unit = float(outer.normalised().exponent[outer.mantissa > 0].max())
    weights = Scaled(outer.mantissa, outer.exponent - unit)
    terms = _compose_floats(weights.value(), inner.value())
    if terms[_nonzero_orders(outer, inner)].min() > _SAFE:
        return Scaled.of(terms, unit)
    return compose_scaled(outer, inner)


def compose_scaled(outer: Scaled, inner: Scaled) -> Scaled:
    """Return outer(inner(z)) as `compose` does, for coefficients of any size."""
    if len(outer) == len(inner) and not inner.mantissa[2:].any():  # f(c·z) has the terms f_n·cⁿ
        of_mantissa = Scaled.powers(float(inner.mantissa[1]), len(outer) - 1)
        exponents = of_mantissa.exponent + inner.exponent[1] * np.arange(len(outer))
        return outer * Scaled(of_mantissa.mantissa, exponents)

    *powers, giant = _baby_steps(outer, inner, Scaled.of(_one(len(inner))), scaled.product)

    def combine(weights: Scaled, length: int) -> Any:
        total = powers[0][:length] * weights[0]
        for j in range(1, len(weights)):
            total += powers[j][:length] * weights[j]
        return total

    result: Scaled = _giant_steps(outer, giant, len(powers), scaled.product, combine)
    return result
