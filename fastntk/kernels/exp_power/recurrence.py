"""The series of K = exp(−c (1 − z)^a), from the equation K′ = a·c (1 − z)^(a−1) K.

Write its coefficients from order 1 on as a·c·e^−c·y_n, and let v be the series of z (1 − z)^(a−1).
Then

    n y_n = v_n + a·c Σ_{0 < j < n} y_j v_{n−j}.

Every term is positive. The sums stay direct, because where the coefficients first rise they are
nothing like a power law, and no Fourier transform keeps their digits. They may rise by a factor of
e^c, so the array of y is divided by a power of two whenever it grows.

For speed each sum has three parts: the j of earlier blocks, which threads share out; the j of
earlier bundles in the block, which are vectorised over n; and the few j of n's own bundle.
"""

import functools
import math

import numpy as np

from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.double_double import Double
from fastntk._numerics.elementary import shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit, jit_sums, unsigned
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.series.direct import BUNDLE, add_products, padded

_BLOCK = 2048  # orders whose sums over earlier blocks are shared out among the threads
_SHARE = _BLOCK // 4  # orders in one thread's call
_CEILING = 2.0**20  # y is rescaled past this, which leaves room for one more factor of c
_FORGOTTEN = 2.0**-500  # a term this far below the newest adds nothing, and would turn subnormal


@jit
def _padded_v(a: float, length: int) -> Floats:
    """Return v, `padded`, from v_1 = 1 and v_{j+1} = v_j − v_j·a/j."""
    v = np.zeros(length)
    term = Compensated(1.0, 0.0)
    for j in range(1, length):
        v[j] = term.total
        term = add(term, -term.total * (a / j))
    return padded(v)


@jit_sums
def _sum_within_bundle(y: Floats, v: Floats, bundle: int, n: int) -> float:
    """Return Σ_{bundle ≤ j < n} y[j]·v[n − j]."""
    total = 0.0
    for j in range(bundle, n):
        total += y[unsigned(j)] * v[unsigned(n - j)]
    return total


@inline
def _rescale(values: Floats, start: int, stop: int, factor: float) -> None:
    for j in range(start, stop):
        values[j] *= factor


@jit
def _solve_block(
    y: Floats,
    padded_v: Floats,
    sums: Floats,
    ac: float,
    start: int,
    first_nonzero: int,
    mantissa: Floats,
    exponent: Floats,
) -> int:
    """Find y_n = (v_n + a·c Σ y_j v_{n−j})/n for the block of orders from `start` on.

    `sums` comes with the part of each sum that earlier blocks give. The array `y` holds y_n/2^shift
    for one shift that grows, so each y_n is also written out, with the shift of its own time.
    Return the first index at which the array is still not zero.
    """
    v = padded_v[BUNDLE:]
    stop = min(start + len(sums), len(y))
    shift = exponent[start - 1]
    for bundle in range(start, stop, BUNDLE):
        sums_of_bundle = sums[bundle - start : bundle - start + BUNDLE]
        add_products(sums_of_bundle, bundle, y, max(start, first_nonzero), bundle, padded_v)
        for n in range(bundle, min(bundle + BUNDLE, stop)):
            total = sums[n - start] + _sum_within_bundle(y, v, bundle, n)
            y[n] = shifted(v[n], -shift) / n + total / n * ac
            if y[n] > _CEILING:
                _, step = math.frexp(y[n])
                shift += step
                factor = math.ldexp(1.0, -step)
                _rescale(y, first_nonzero, n + 1, factor)
                _rescale(sums, n - start, len(sums), factor)
                while y[first_nonzero] < _FORGOTTEN:
                    y[first_nonzero] = 0.0
                    first_nonzero += 1
            mantissa[n] = y[n]
            exponent[n] = shift
    return first_nonzero


def _add_earlier_blocks(
    y: Floats, padded_v: Floats, sums: Floats, start: int, first_nonzero: int, share: slice
) -> None:
    """Add Σ_{j < start} y_j v_{n−j} to sums[n − start], for one thread's share of a block."""
    add_products(sums[share], start + share.start, y, first_nonzero, start, padded_v)


def _solve_in_blocks(a: float, ac: float, mantissa: Floats, exponent: Floats) -> None:
    """Write y_n for a < 1."""
    length = len(mantissa)
    y = np.zeros(length)
    padded_v = _padded_v(a, length + 2 * BUNDLE)
    first_nonzero = 1
    for block in track(threads.spans(1, length, _BLOCK), "orders"):
        start = block.start
        bundles = math.ceil((block.stop - start) / BUNDLE)
        sums = np.zeros(bundles * BUNDLE)
        if start > 1:
            work = functools.partial(_add_earlier_blocks, y, padded_v, sums, start, first_nonzero)
            threads.for_each(work, threads.spans(0, len(sums), _SHARE))
        first_nonzero = _solve_block(
            y, padded_v, sums, ac, start, first_nonzero, mantissa, exponent
        )


@jit
def _solve_gaussian(c_high: float, c_low: float, mantissa: Floats, exponent: Floats) -> None:
    """Write y_n = c^(n−1)/n!, which is the solution for a = 1.

    The running product takes only the high part of c. The low part multiplies y_n by
    1 + (n − 1)·low/high.
    """
    c_mantissa, c_exponent = math.frexp(c_high)
    y = 1.0
    shift = 0.0
    for n in range(1, len(mantissa)):
        mantissa[n] = y + y * ((n - 1) * (c_low / c_high))
        exponent[n] = shift
        y = y * c_mantissa / (n + 1)
        shift += c_exponent
        if y < 1 / _CEILING:
            y, step = math.frexp(y)
            shift += step


@jit
def _to_coefficients(
    mantissa: Floats, exponent: Floats, a: float, c: float, a0_mantissa: float, a0_exponent: float
) -> None:
    """Turn each y_n into a_n = a·c·a_0·y_n, and write a_0."""
    a_mantissa, a_exponent = math.frexp(a)
    c_mantissa, c_exponent = math.frexp(c)
    for n in range(1, len(mantissa)):
        mantissa[n] *= a_mantissa * c_mantissa * a0_mantissa
        exponent[n] = (exponent[n] + a_exponent + c_exponent) + a0_exponent
    mantissa[0] = a0_mantissa
    exponent[0] = a0_exponent


def solve(a: float, c: Double, constant_term: tuple[float, float], order: int) -> Scaled:
    """Return a_0 … a_order, given the mantissa and the exponent of a_0 = e^−c."""
    mantissa = np.zeros(order + 1)
    exponent = np.zeros(order + 1)
    if a == 1:
        _solve_gaussian(c.high, c.low, mantissa, exponent)
    else:
        _solve_in_blocks(a, a * c.high, mantissa, exponent)
    _to_coefficients(mantissa, exponent, a, c.high, *constant_term)
    return Scaled(mantissa, exponent)
