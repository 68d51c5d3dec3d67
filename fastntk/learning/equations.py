"""The equation for κ, the eigenvalue that n samples learn half of, given a spectrum.

A *mode* is an entry of the spectrum: m harmonics with the eigenvalue λ. Each is learned to the
share L = λ/(λ + κ). With R for the ridge plus the trace of the degrees that are left out,

    n = Σ m L + R/κ.

Where nearly all of n is in modes that are nearly learned, that sum would cancel. So the modes are
sorted by falling λ, and split where the count C of the harmonics before comes nearest to n. Then

    (n − C) + Σ_before m (1 − L) = Σ_after m L + R/κ,

and the *surplus* n − C goes to the side where it is positive. Newton's method solves the logarithm
of that for t = log κ. See "Remainders and learning curves" in docs/methods.md.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, jit, jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.spectrum.record import Spectrum

_LOG_MOST_COUNT = 600.0  # counts are clipped here, as so many harmonics are never learned
_SETTLED = 1e-12  # a step in log κ after which the next would be below rounding
_ROUNDING = 4 * 2.0**-52  # of log κ, which counts where that is large
_MOST_STEPS = 200  # more than bisection alone would need
_LOG_BELOW_ALL = 80.0  # this far below every eigenvalue, L rounds to 1
_MODES_PER_CALL = 1 << 20  # for each step of one compiled call, so that Ctrl-C need not wait
_SIZES_PER_CALL = 50  # at most, so that all threads get some

# The rows of the array of terms:
_SIDE = 0  # m (1 − L) before the split, and m L after it
_SQUARES = 1  # m L²
_SPREAD = 2  # m L (1 − L)


class Solution(NamedTuple):
    """Each field has a value for each n."""

    log_kappa: Floats
    squares: Floats  # Σ m L²
    slack: Floats  # n − Σ m L², computed as Σ m L (1 − L) + R/κ
    spread: Floats  # Σ m L (1 − L), also over the degrees that are left out


class _Modes(NamedTuple):
    """The modes with λ > 0, by falling λ."""

    logs: Floats  # log λ
    log_counts: Floats  # log m
    log_R: float


class _Starts(NamedTuple):
    """For each n, where the modes are split, and where the search for log κ begins."""

    splits: Integers  # the number of modes before the split
    surpluses: Floats  # n − C
    lower: Floats
    guesses: Floats
    upper: Floats


class _Roots(NamedTuple):
    """For each n, log κ and two sums over the modes."""

    log_kappa: Floats
    squares: Floats  # Σ m L²
    spread: Floats  # Σ m L (1 − L)


class _Sums(NamedTuple):
    """The sums over the modes on one side of the split."""

    side: float  # Σ m (1 − L) before the split, and Σ m L after it
    squares: float  # Σ m L²
    spread: float  # Σ m L (1 − L), which is also the size of the side's derivative by t


@jit
def _write_terms(logs: Floats, log_counts: Floats, t: float, is_before: bool, out: Floats) -> None:
    """Write the terms of `_Sums` at κ = e^t.

    With x = log λ − t, the larger of L and 1 − L is 1/(1 + e^−|x|), and the smaller is e^−|x| times
    that. The larger is L where x > 0. A huge m meets a tiny e^−|x| in the exponent.
    """
    for i in range(len(logs)):
        x = logs[i] - t
        larger = 1 / (1 + elementary.exp(-abs(x)))
        smaller = elementary.exp(-abs(x)) * larger
        m_smaller = elementary.exp(min(log_counts[i] - abs(x), _LOG_MOST_COUNT)) * larger
        m_larger = elementary.exp(min(log_counts[i], _LOG_MOST_COUNT)) * larger
        is_mostly_learned = x > 0
        out[_SIDE, i] = m_smaller if is_mostly_learned == is_before else m_larger
        out[_SQUARES, i] = m_larger * larger if is_mostly_learned else m_smaller * smaller
        out[_SPREAD, i] = m_smaller * larger


@jit_sums
def _add_up(terms: Floats, count: int) -> _Sums:
    """Add the terms up. This is apart from `_write_terms`, as only sums may be reordered."""
    side = 0.0
    squares = 0.0
    spread = 0.0
    for i in range(count):
        side += terms[_SIDE, i]
        squares += terms[_SQUARES, i]
        spread += terms[_SPREAD, i]
    return _Sums(side, squares, spread)


@helper
def _find_root(modes: _Modes, starts: _Starts, i: int, out: _Roots) -> None:
    """Solve for the i-th n, by Newton's method within a bracket. If that fails, write NaN.

    The left side rises with t, and the right side falls, so log(right/left) has the derivative

        −Σ_before m L (1 − L)/left − (Σ_after m L (1 − L) + R/κ)/right.
    """
    logs, log_counts, log_R = modes
    split = starts.splits[i]
    surplus = starts.surpluses[i]
    lower = starts.lower[i]
    upper = starts.upper[i]
    t = starts.guesses[i]
    terms = np.empty((3, len(logs)))
    is_before: Any = np.bool_(True)  # for a literal, Numba would compile the callee twice
    for _ in range(_MOST_STEPS):
        _write_terms(logs[:split], log_counts[:split], t, is_before, terms)
        before = _add_up(terms, split)
        _write_terms(logs[split:], log_counts[split:], t, not is_before, terms)
        after = _add_up(terms, len(logs) - split)
        R_over_kappa = math.exp(log_R - t)
        left = before.side + max(surplus, 0.0)
        right = after.side + R_over_kappa + max(-surplus, 0.0)
        descent = before.spread / left + (after.spread + R_over_kappa) / right
        step = np.log(right / left) / descent
        if abs(step) <= _SETTLED + _ROUNDING * abs(t):
            out.log_kappa[i] = t + step
            out.squares[i] = before.squares + after.squares
            out.spread[i] = before.spread + after.spread
            return
        if right > left:
            lower = t
        else:
            upper = t
        t = t + step if lower < t + step < upper else (lower + upper) / 2
    out.log_kappa[i] = out.squares[i] = out.spread[i] = np.nan


@jit
def _find_roots(modes: _Modes, starts: _Starts, chosen: Integers, out: _Roots) -> None:
    for i in chosen:
        _find_root(modes, starts, i, out)


def _starts(modes: _Modes, cumulative_counts: Floats, n: Floats) -> _Starts:
    """Split the modes for each n, and bracket log κ.

    As 0 ≤ L ≤ λ/κ, κ lies between R/n and (R + Σ m λ)/n, and the bracket is wider by a factor e.
    The guess is that upper bound with only the modes after the split.
    """
    midpoints = (cumulative_counts[:-1] + cumulative_counts[1:]) / 2
    splits = midpoints.searchsorted(n)
    log_traces = np.append(modes.logs + modes.log_counts, modes.log_R)
    log_later_traces = np.logaddexp.accumulate(log_traces[::-1])[::-1]
    log_n = np.log(n)
    if modes.log_R > -np.inf:
        lower = modes.log_R - log_n - 1
    else:
        lower = np.full(len(n), modes.logs[-1] - _LOG_BELOW_ALL)
    return _Starts(
        splits=splits,
        surpluses=n - cumulative_counts[splits],
        lower=lower,
        guesses=np.maximum(log_later_traces[splits] - log_n, lower + 1),
        upper=log_later_traces[0] - log_n + 1,
    )


def _over_kappa(log_value: float, log_kappa: Floats) -> Floats:
    """Return value/κ, which is 0 where both vanish."""
    with np.errstate(invalid="ignore", under="ignore"):
        return np.asarray(np.nan_to_num(np.exp(log_value - log_kappa)))


def solve(spectrum: Spectrum, log_ridge: float, n: Floats) -> Solution:
    """Solve for each n. Where n reaches the rank and R = 0, all is learned, and κ is 0."""
    by_size = np.argsort(-spectrum.logs)[: np.isfinite(spectrum.logs).sum()]
    log_R = float(np.logaddexp(log_ridge, spectrum.log_remainder))
    modes = _Modes(spectrum.logs[by_size], spectrum.log_counts[by_size], log_R)
    counts = np.exp(np.minimum(modes.log_counts, _LOG_MOST_COUNT))
    counts = np.where(spectrum.whole[by_size], np.rint(counts), counts)  # so that n − C is exact
    cumulative_counts = np.append(0, np.cumsum(counts))
    starts = _starts(modes, cumulative_counts, n)

    # These are the values at κ = 0. The search overwrites them wherever κ > 0.
    roots = _Roots(
        log_kappa=np.full(len(n), -np.inf),
        squares=cumulative_counts[starts.splits],
        spread=np.zeros(len(n)),
    )
    searched = np.flatnonzero((n < cumulative_counts[-1]) | (log_R > -np.inf))
    sizes_per_call = 1 + min(_MODES_PER_CALL // (len(by_size) + 1), _SIZES_PER_CALL)
    threads.for_each(
        lambda span: _find_roots(modes, starts, searched[span], roots),
        threads.spans(0, len(searched), sizes_per_call),
    )

    slack = roots.spread + _over_kappa(log_R, roots.log_kappa)
    return Solution(
        log_kappa=roots.log_kappa,
        squares=roots.squares,
        slack=np.where(roots.log_kappa == -np.inf, starts.surpluses, slack),
        spread=roots.spread + _over_kappa(spectrum.log_remainder, roots.log_kappa),
    )
