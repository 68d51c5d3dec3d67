"""Series arithmetic by the schoolbook sums, in O(n²).

Where the terms of each sum share a sign, as they do for every kernel here, each coefficient keeps
its relative accuracy. The work goes by *bundles* of BUNDLE consecutive coefficients, which stay in
registers, and all of it goes through `add_bundle`. Series are `padded` with zeros, so that a bundle
may read past their ends.
"""

import math

import numpy as np

from fastntk._runtime.jit import helper, jit, jit_or_helper, plain
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats

BUNDLE = 32  # outputs held in registers: eight independent sums hide the latency of an AVX2 FMA
_SWEEP = 1024  # values of j in one sweep over the outputs, so that both factors stay in L1 cache


@helper
def add_bundle(
    out: Floats, at: int, a: Floats, first: int, stop: int, b: Floats, origin: int
) -> None:
    """Add Σ_{first ≤ j < stop} a[j]·b[origin + i − j] to out[at + i], for 0 ≤ i < BUNDLE."""
    total = load(out, at, BUNDLE)
    grouped_stop = first + (stop - first) // 16 * 16
    # Values of j four apart see the same registers of b, shifted by one register. So the four lines
    # below take 11 loads for 32 multiply-adds.
    for group in range(first, grouped_stop, 16):
        for j in range(group, group + 4):
            window = origin - j
            total += load(a, j, 1) * load(b, window, BUNDLE)
            total += load(a, j + 4, 1) * load(b, window - 4, BUNDLE)
            total += load(a, j + 8, 1) * load(b, window - 8, BUNDLE)
            total += load(a, j + 12, 1) * load(b, window - 12, BUNDLE)
    for j in range(grouped_stop, stop):
        total += load(a, j, 1) * load(b, origin - j, BUNDLE)
    store(out, at, total)


@helper
def _zero_bundles(length: int) -> Floats:
    """Return zeros in whole bundles, so that no length changes the order of the additions."""
    zeros = np.empty(-(-length // BUNDLE) * BUNDLE)
    for at in range(0, length, BUNDLE):
        store(zeros, at, repeat(0.0, BUNDLE))
    return zeros


@jit_or_helper
def padded(series: Floats) -> Floats:
    """Return a copy with BUNDLE zeros on either side, so that order n is at index BUNDLE + n."""
    copy = _zero_bundles(len(series) + 2 * BUNDLE)
    for n in range(len(series)):
        copy[BUNDLE + n] = series[n]
    return copy


@jit_or_helper
def add_products(
    out: Floats, start: int, a: Floats, first: int, stop: int, padded_b: Floats
) -> None:
    """Add Σ_{first ≤ j < stop} a_j·b_{n−j} to out[n − start], which holds whole bundles."""
    for sweep in range(first, stop, _SWEEP):
        for at in range(0, len(out), BUNDLE):
            end = min(sweep + _SWEEP, stop, start + at + BUNDLE)  # no j beyond the bundle's last n
            if end > sweep:
                add_bundle(out, at, a, sweep, end, padded_b, BUNDLE + start + at)


@jit
def multiply(a: Floats, b: Floats) -> Floats:
    """Return c with c_n = Σ_{j ≤ n} a_j·b_{n−j}."""
    c = _zero_bundles(len(a))
    add_products(c, plain(0), padded(a)[BUNDLE:], plain(0), len(c), padded(b))
    return c[: len(a)]


@helper
def _write_square_bundle(out: Floats, start: int, padded_a: Floats, middle: Floats) -> None:
    """Set the bundle of zeros at out[start] to that bundle of a².

    With m = start/2, each pair that has a factor below order m comes twice, and the other pairs are
    the square of the bundle from m on. `middle` is room for that bundle, after a bundle of zeros.
    """
    m = start // 2
    a = padded_a[BUNDLE:]
    add_bundle(out, start, a, plain(0), m, padded_a, BUNDLE + start)
    store(out, start, load(out, start, BUNDLE) * 2.0)
    store(middle, BUNDLE, load(a, m, BUNDLE))
    add_bundle(out, start, a, m, m + BUNDLE, middle, BUNDLE + m)


@jit
def square(a: Floats) -> Floats:
    """Return a², with half the work of `multiply`."""
    c = _zero_bundles(len(a))
    padded_a = padded(a)
    middle = _zero_bundles(plain(2 * BUNDLE))
    for start in range(0, len(a), BUNDLE):
        _write_square_bundle(c, start, padded_a, middle)
    return c[: len(a)]


@helper
def _reciprocal_bundle(padded_b: Floats) -> Floats:
    """Return a bundle of zeros and then the first bundle of 1/b, by long division."""
    reciprocal = _zero_bundles(plain(2 * BUNDLE))
    residual = _zero_bundles(plain(2 * BUNDLE))
    residual[0] = 1.0
    for n in range(BUNDLE):
        term = residual[n] / padded_b[BUNDLE]
        reciprocal[BUNDLE + n] = term
        store(residual, n, load(residual, n, BUNDLE) - term * load(padded_b, BUNDLE, BUNDLE))
    return reciprocal


@jit
def divide(a: Floats, b: Floats) -> Floats:
    """Return q = a/b. Each bundle of q is 1/b times the residual a − q·b of the earlier bundles."""
    q = _zero_bundles(len(a))
    residual = _zero_bundles(len(a))
    padded_a = padded(a)
    padded_b = padded(b)
    reciprocal = _reciprocal_bundle(padded_b)
    for start in range(0, len(a), BUNDLE):
        add_bundle(residual, start, q, plain(0), start, padded_b, BUNDLE + start)
        store(
            residual, start, load(padded_a, BUNDLE + start, BUNDLE) - load(residual, start, BUNDLE)
        )
        add_bundle(q, start, residual, start, start + BUNDLE, reciprocal, BUNDLE + start)
    return q[: len(a)]


@jit
def square_root(a: Floats) -> Floats:
    """Return s = √a. Each bundle of s is 1/(2s) times the residual a − s² of the earlier bundles.

    The first bundle comes from 2·s_0·s_n = a_n − Σ_{0 < j < n} s_j·s_{n−j}.
    """
    padded_a = padded(a)
    residual = _zero_bundles(len(a))
    middle = _zero_bundles(plain(2 * BUNDLE))
    padded_s = _zero_bundles(len(a) + 2 * BUNDLE)
    s = padded_s[BUNDLE:]

    s[0] = math.sqrt(a[0])
    for n in range(1, BUNDLE):
        inner_terms = 0.0
        for j in range(1, n):
            inner_terms += s[j] * s[n - j]
        s[n] = (padded_a[BUNDLE + n] - inner_terms) / (2 * s[0])

    reciprocal = _reciprocal_bundle(padded_s)
    for start in range(BUNDLE, len(a), BUNDLE):
        _write_square_bundle(
            residual, start, padded_s, middle
        )  # while this bundle of s is still zero
        difference = load(padded_a, BUNDLE + start, BUNDLE) - load(residual, start, BUNDLE)
        store(residual, start, difference * 0.5)
        add_bundle(s, start, residual, start, start + BUNDLE, reciprocal, BUNDLE + start)
    return s[: len(a)]
