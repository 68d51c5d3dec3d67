"""The equation for κ, given a spectrum.

With L = λ/(λ + κ) for each of the harmonics, and the ridge and the trace left out in `rest`,

    n = Σ m L + rest/κ.

Where nearly all of n is in harmonics that are nearly learned, that sum would cancel. So the modes
are sorted, and split where their count C comes nearest to n. Then

    (n − C) + Σ_before m (1 − L) = Σ_after m L + rest/κ,

and n − C goes to the side where it is positive. Newton's method solves the logarithm of that.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, jit, jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.spectrum.record import Spectrum

_HUGE = 600.0  # a logarithm; counts are clipped here, and so many harmonics are never learned
_SETTLED, _EPS = 1e-12, 2.0**-52  # a step in log κ
_STEPS = 200  # more than bisection alone would need
_BELOW_ALL = 80.0  # a logarithm; this far below every eigenvalue, L rounds to 1
_WORK = 1 << 20  # modes in one compiled call, for each step


class Solution(NamedTuple):
    """Each field has a value for each n."""

    log_kappa: Floats
    squares: Floats  # Σ m L²
    slack: Floats  # n − Σ m L², computed as Σ m L (1 − L) + rest/κ
    spread: Floats  # Σ m L (1 − L), also over the degrees that are left out


@jit
def _terms(logs: Floats, log_counts: Floats, t: float, before: bool, out: Floats) -> None:
    """Write rows of m(1 − L) or else of m·L, of m·L², and of m·L(1 − L), at κ = e^t."""
    for i in range(len(logs)):
        x = logs[i] - t
        larger = 1 / (1 + elementary.exp(-abs(x)))  # of L and 1 − L
        smaller = elementary.exp(-abs(x)) * larger
        less = elementary.exp(min(log_counts[i] - abs(x), _HUGE)) * larger
        more = elementary.exp(min(log_counts[i], _HUGE)) * larger
        out[0, i] = less if (x > 0) == before else more
        out[1, i] = more * larger if x > 0 else less * smaller
        out[2, i] = less * larger


@jit_sums
def _totals(rows: Floats, count: int) -> tuple[float, float, float]:
    first = second = third = 0.0
    for i in range(count):
        first, second, third = first + rows[0, i], second + rows[1, i], third + rows[2, i]
    return first, second, third


@helper
def _root(
    logs: Floats, log_counts: Floats, log_remainder: float, split: int, gap: float, search: Floats
) -> tuple[float, float, float]:
    """Return log κ, Σ m L² and Σ m L (1 − L), or NaN. `search` is low, guess and high."""
    (low, t, high), work = search, np.empty((3, len(logs)))
    for _ in range(_STEPS):
        _terms(logs[:split], log_counts[:split], t, np.bool_(True), work)  # type: ignore[arg-type]
        left, squares, rise = _totals(work, split)
        _terms(logs[split:], log_counts[split:], t, np.bool_(False), work)  # type: ignore[arg-type]
        right, later_squares, fall = _totals(work, len(logs) - split)
        rest = math.exp(log_remainder - t)
        left, right = left + max(gap, 0.0), right + rest + max(-gap, 0.0)
        step = np.log(right / left) / (rise / left + (fall + rest) / right)
        if abs(step) <= _SETTLED + 4 * _EPS * abs(t):
            return t + step, squares + later_squares, rise + fall
        low, high = (t, high) if right > left else (low, t)
        t = t + step if low < t + step < high else (low + high) / 2
    return np.nan, np.nan, np.nan


@jit
def _roots(
    logs: Floats,
    log_counts: Floats,
    log_remainder: float,
    splits: Integers,
    gaps: Floats,
    searches: Floats,
    out: Floats,
) -> None:
    for i in range(len(out)):
        found = _root(logs, log_counts, log_remainder, splits[i], gaps[i], searches[i])
        out[i, 0], out[i, 1], out[i, 2] = found


def solve(spectrum: Spectrum, log_ridge: float, n: Floats) -> Solution:
    """Solve for each n. Where no κ > 0 does, as all is learned and nothing is left, κ is 0."""
    log_remainder = np.logaddexp(log_ridge, spectrum.log_remainder)
    order = np.argsort(-spectrum.logs)[: np.isfinite(spectrum.logs).sum()]
    logs, log_counts = spectrum.logs[order], spectrum.log_counts[order]
    counts = np.exp(np.minimum(log_counts, _HUGE))
    totals = np.append(0, np.cumsum(np.where(spectrum.whole[order], np.rint(counts), counts)))
    splits = ((totals[:-1] + totals[1:]) / 2).searchsorted(n)
    traces = np.logaddexp.accumulate(np.append(log_remainder, (logs + log_counts)[::-1]))[::-1]
    low = (
        log_remainder - np.log(n) - 1
        if log_remainder > -np.inf
        else np.full(len(n), logs[-1] - _BELOW_ALL)
    )
    guess, high = np.maximum(traces[splits] - np.log(n), low + 1), traces[0] - np.log(n) + 1
    searches, gaps = np.column_stack([low, guess, high]), n - totals[splits]
    found = np.column_stack([np.full(len(n), -np.inf), totals[splits], 0 * gaps])
    todo = np.flatnonzero((n < totals[-1]) | (log_remainder > -np.inf))

    def search(span: slice) -> None:
        chosen, out = todo[span], np.empty((span.stop - span.start, 3))
        _roots(logs, log_counts, log_remainder, splits[chosen], gaps[chosen], searches[chosen], out)
        found[chosen] = out

    threads.for_each(search, threads.spans(0, len(todo), 1 + min(_WORK // (len(logs) + 1), 50)))
    log_kappa, squares, spread = found.T
    with np.errstate(invalid="ignore", under="ignore"):
        rest, left_out = np.nan_to_num(
            np.exp([[log_remainder], [spectrum.log_remainder]] - log_kappa)
        )
    slack = np.where(log_kappa == -np.inf, gaps, spread + rest)
    return Solution(log_kappa, squares, slack, spread + left_out)
