"""The series of E = exp(−c (1 − z)^a), from E′ = a·c (1 − z)^(a−1) E.

With E_n = e^−c·a·c·y_n for n ≥ 1, and v the series of z (1 − z)^(a−1),

    n y_n = v_n + a·c Σ_{0 < j < n} y_j v_{n−j}.

Every term is positive. The sums stay direct, because where the coefficients first rise they are
nothing like a power law, and no Fourier transform keeps their digits. They may rise by a factor of
e^c, so y is rescaled by a power of two whenever it grows.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.double_double import Double
from fastntk._numerics.elementary import shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import jit, jit_sums, unsigned
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.series.direct import TILE, add_products, padded

_BLOCK = 2048  # orders whose sums over earlier blocks are shared out among the threads
_MANTISSA, _EXPONENT = 0, 1  # the rows of a result
_CEILING = 2.0**20  # leaves room for one more factor of c
_FORGOTTEN = 2.0**-500  # a term this far below the newest adds nothing, and would turn subnormal


@jit
def _weights(a: float, length: int) -> Floats:
    """Return v, `padded`."""
    v, weight = np.zeros(length), Compensated(1.0, 0.0)
    for j in range(1, length):
        v[j] = weight.total
        weight = add(weight, -weight.total * (a / j))
    return padded(v)


@jit_sums
def _within_tile(y: Floats, v: Floats, first: int, n: int) -> float:
    """Return Σ_{first ≤ j < n} y[j]·v[n − j]."""
    total = 0.0
    for j in range(first, n):
        total += y[unsigned(j)] * v[unsigned(n - j)]
    return total


@jit
def _solve_block(
    y: Floats, v: Floats, known: Floats, rate: float, start: int, first: int, out: Floats
) -> int:
    """Find y_n for one block, given in `known` the sums over all earlier blocks.

    out[:, n] gets y_n and its power of two. Return the first index at which y is still nonzero.
    """
    stop, shift = min(start + len(known), len(y)), out[_EXPONENT, start - 1]
    for tile in range(start, stop, TILE):
        add_products(known[tile - start : tile - start + TILE], tile, y, max(start, first), tile, v)
        for n in range(tile, min(tile + TILE, stop)):
            source = shifted(v[TILE + n], -shift)
            y[n] = source / n + (known[n - start] + _within_tile(y, v[TILE:], tile, n)) / n * rate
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
            out[_MANTISSA, n], out[_EXPONENT, n] = y[n], shift
    return first


@jit
def _solve_gaussian(c: float, c_rest: float, out: Floats) -> None:
    """The same for a = 1, where the sum is one term and y falls without end."""
    (fraction, power), y, shift = math.frexp(c), 1.0, 0.0
    for n in range(1, out.shape[1]):
        out[_MANTISSA, n], out[_EXPONENT, n] = y + y * ((n - 1) * (c_rest / c)), shift
        y, shift = y * fraction / (n + 1), shift + power
        if y < 1 / _CEILING:
            y, step = math.frexp(y)
            shift += step


@jit
def _to_coefficients(out: Floats, a: float, c: float, mantissa: float, exponent: float) -> None:
    """Multiply y by a·c·e^−c, given the last factor, which is also E_0."""
    (a_fraction, a_power), (c_fraction, c_power) = math.frexp(a), math.frexp(c)
    for n in range(1, out.shape[1]):
        out[_MANTISSA, n] *= a_fraction * c_fraction * mantissa
        out[_EXPONENT, n] = (out[_EXPONENT, n] + a_power + c_power) + exponent
    out[_MANTISSA, 0], out[_EXPONENT, 0] = mantissa, exponent


def _solve_in_blocks(a: float, rate: float, out: Floats) -> None:
    length = out.shape[1]
    y, v, first = np.zeros(length), _weights(a, length + 2 * TILE), 1
    for block in track(threads.spans(1, length, _BLOCK), "orders"):
        known = np.zeros(-(-(block.stop - block.start) // TILE) * TILE)

        def gather(part: slice, start: int = block.start, first: int = first) -> None:
            add_products(known[part], start + part.start, y, first, start, v)  # noqa: B023

        if block.start > 1:
            threads.for_each(gather, threads.spans(0, len(known), _BLOCK // 4))
        first = _solve_block(y, v, known, rate, block.start, first, out)


def solve(a: float, c: Double, constant_term: Sequence[float], order: int) -> Scaled:
    """Return E_0 … E_order, given the mantissa and exponent of e^−c."""
    out = np.zeros((2, order + 1))
    if a == 1:
        _solve_gaussian(c.high, c.low, out)
    else:
        _solve_in_blocks(a, a * c.high, out)
    _to_coefficients(out, a, c.high, *constant_term)
    return Scaled(out[_MANTISSA], out[_EXPONENT])
