"""The series of E = exp(−c (1 − z)^a), from E′ = a·c (1 − z)^(a−1) E.

With E_n = e^−c·a·c·y_n for n ≥ 1, and v the series of z (1 − z)^(a−1),

    n y_n = v_n + a·c Σ_{0 < j < n} y_j v_{n−j}.

Every term is positive. The sums stay direct, because where the coefficients first rise they are
nothing like a power law, and no Fourier transform keeps their digits. They may rise by a factor of
e^c, so y is rescaled by a power of two whenever it grows.
"""

import math

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.series.direct import TILE, add_products, cauchy_term, padded

_BLOCK = 2048  # orders whose sums over earlier blocks are shared out among the threads
_CEILING = 2.0**20  # leaves room for one more factor of c
_FORGOTTEN = 2.0**-500  # a term this far below the newest adds nothing, and would turn subnormal


@jit
def _weights(a: float, length: int) -> Floats:
    v = np.zeros(length)
    v[1] = 1.0
    for j in range(1, length - 1):
        v[j + 1] = v[j] - v[j] * (a / j)
    return v


@jit
def _solve_block(
    y: Floats, v: Floats, known: Floats, rate: float, start: int, first: int, out: Floats
) -> int:
    """Find y_n for one block, given in `known` the sums over all earlier blocks.

    out[:, n] gets y_n and its power of two. Return the first index at which y is still nonzero.
    """
    stop, shift = min(start + len(known), len(y)), out[1, start - 1]
    for tile in range(start, stop, TILE):
        add_products(known[tile - start : tile - start + TILE], tile, y, max(start, first), tile, v)
        for n in range(tile, min(tile + TILE, stop)):
            source = math.ldexp(v[TILE + n], int(-min(shift, 2000)))
            y[n] = source / n + (known[n - start] + cauchy_term(y, v[TILE:], tile, n)) / n * rate
            if y[n] > _CEILING:
                step = math.frexp(y[n])[1]
                factor, shift = math.ldexp(1.0, -step), shift + step
                for j in range(first, n + 1):
                    y[j] *= factor
                for j in range(n - start, len(known)):
                    known[j] *= factor
                while y[first] < _FORGOTTEN:
                    y[first] = 0.0
                    first += 1
            out[0, n], out[1, n] = y[n], shift
    return first


@jit
def _solve_gaussian(rate: float, out: Floats) -> None:
    """The same for a = 1, where the sum is one term and y falls without end."""
    y, shift = 1.0, 0.0
    for n in range(1, out.shape[1]):
        out[0, n], out[1, n] = y, shift
        y, step = math.frexp(y * rate / (n + 1))
        shift += step


def solve(a: float, rate: float, order: int) -> Scaled:
    """Return y_0 … y_order for rate = a·c; y_0 means nothing."""
    out = np.zeros((2, order + 1))
    if a == 1:
        _solve_gaussian(rate, out)
        return Scaled.of(*out)
    y, v, first = np.zeros(order + 1), padded(_weights(a, order + 2 * TILE)), 1
    for block in track(threads.spans(1, order + 1, _BLOCK), "orders"):
        known = np.zeros(-(-(block.stop - block.start) // TILE) * TILE)

        def gather(part: slice, start: int = block.start, first: int = first) -> None:
            add_products(known[part], start + part.start, y, first, start, v)  # noqa: B023

        threads.for_each(gather, threads.spans(0, len(known), _BLOCK // 4), block.start > 1)
        first = _solve_block(y, v, known, rate, block.start, first, out)
    return Scaled.of(*out)
