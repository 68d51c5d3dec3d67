"""Eigenvalues from a table: the sum λ_ℓ = Σ_s a_{ℓ+2s}·W(ℓ, s) as far as the table goes.

The later orders are bounded, by their rests. If the bound is negligible, the sum is the answer.
If not, `rodrigues` computes their part, with an estimate of its error. If that is too large as
well, a longer table is tried. See "Past the table" in docs/methods.md.
"""

import itertools
import math

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, bounds
from fastntk.spectrum import rodrigues
from fastntk.spectrum.weights import any_log_weight, log_sum, log_weighted_sum, peak_of_weight

_CONVERGED = 1e-12  # the bound on the later orders' part, over the table's sum, if it is ignored
_TRUSTED = 5e-12  # the error of that part, over the eigenvalue, if it is computed
_SLACK = 30.0  # the logarithm by which the bound on the later orders may overstate them
_UNDERFLOWING = 1e-290  # of the jets' unit; then the error has underflowed too
_TERMS_IN_A_CALL = 1 << 22  # of compiled code
_TERMS_IN_A_BATCH = 1 << 24  # after which it is seen whether the table is long enough
_SMALLEST_BATCH = 16  # degrees


@jit
def _log_table_sums(log_table: Floats, degrees: Floats, half_dim: float) -> Floats:
    """Return log Σ_s a_{ℓ+2s}·W(ℓ, s) over a table, for each degree ℓ."""
    sums = np.empty(len(degrees))
    for i, degree in enumerate(degrees):
        logs = log_table[min(int(degree), len(log_table)) :: 2].copy()
        sums[i] = log_weighted_sum(logs, degree, half_dim)
    return sums


def log_sums(expansion: Expansion, stop: int, dim: int, degrees: Floats) -> Floats:
    """Return log λ_ℓ of the polynomial that the orders below `stop` make."""
    log_table = expansion.first(stop).log()
    sums = np.empty(len(degrees))

    def add_up(span: slice) -> None:
        sums[span] = _log_table_sums(log_table, degrees[span], dim / 2)

    threads.for_each(add_up, threads.spans(0, len(degrees), 1 + _TERMS_IN_A_CALL // stop))
    return sums


@jit
def _log_rung_sums(rungs: Floats, log_rests: Floats, degrees: Floats, half_dim: float) -> Floats:
    """Return log Σ_k (the rest at rung k)·(the largest W up to the next rung), for each degree."""
    sums = np.empty(len(degrees))
    logs = np.empty(len(rungs))
    for i, degree in enumerate(degrees):
        peak = peak_of_weight(degree, half_dim)
        for k in range(len(rungs)):
            lowest = (rungs[k] - degree) / 2
            highest = (rungs[k + 1] - degree) / 2 if k + 1 < len(rungs) else np.inf
            s = max(min(peak, highest), lowest, 0.0)  # as near to the peak as the rung allows
            logs[k] = log_rests[int(degree) & 1, k] + any_log_weight(degree, s, half_dim)
        sums[i] = log_sum(logs)
    return sums


def _log_most_left_out(expansion: Expansion, stop: int, dim: int, degrees: Floats) -> Floats:
    """Return bounds on what the orders from `stop` on add to each λ_ℓ."""
    rungs = bounds.ladder(stop)
    is_past = rungs >= stop
    log_rests = np.ascontiguousarray(bounds.log_rests(expansion, stop)[:, is_past])
    return _log_rung_sums(rungs[is_past], log_rests, degrees, dim / 2)


def _with_caps(
    expansion: Expansion, stop: int, dim: int, degrees: Floats, of_table: Floats, log_least: Floats
) -> Floats:
    """Add the later orders to the logarithms of a table's sums, or give NaN if that is unsure."""
    missing = rodrigues.missing_parts(expansion, stop, dim, degrees, log_least)
    if missing is None:
        return np.full(len(degrees), np.nan)
    log_unit = missing.unit.log()
    totals = np.exp(of_table - log_unit) + missing.values
    is_trusted = (missing.errors <= _TRUSTED * totals) & (totals > _UNDERFLOWING)
    return np.log(np.where(is_trusted, totals, np.nan)) + log_unit


def _by_one_table(
    expansion: Expansion, stop: int, dim: int, degrees: Floats, slack: float
) -> Floats:
    """Return log λ_ℓ, or NaN where the later orders count and are not known well enough."""
    of_table = log_sums(expansion, stop, dim, degrees)
    log_left_out = _log_most_left_out(expansion, stop, dim, degrees)
    has_converged = log_left_out <= of_table + math.log(_CONVERGED)
    result = np.where(has_converged, of_table, np.nan)

    by_caps = ~has_converged & rodrigues.serves(stop, dim, degrees)
    if by_caps.any():
        log_least = np.maximum(of_table, log_left_out - slack)  # that each eigenvalue may be
        with np.errstate(under="ignore"):
            result[by_caps] = _with_caps(
                expansion, stop, dim, degrees[by_caps], of_table[by_caps], log_least[by_caps]
            )
    return result


def _without_search(expansion: Expansion, dim: int, degrees: Floats) -> Floats:
    """Return log λ_ℓ where a parity ends or the family knows it, and NaN at other degrees."""
    result = np.full(len(degrees), np.nan)
    for parity in range(2):
        if expansion.source.ends(parity):
            stop = int(expansion.laws[parity].reach(0)) + 1
            chosen = degrees % 2 == parity
            result[chosen] = log_sums(expansion, stop, dim, degrees[chosen])
    is_open = np.isnan(result)
    if is_open.any():
        result[is_open] = expansion.source.faint_eigenvalues(dim, degrees[is_open])
    return result


def logs(expansion: Expansion, dim: int, degrees: Floats, slack: float = _SLACK) -> Floats:
    """Return log λ_ℓ at ascending degrees from ever longer tables, or NaN where none is enough.

    `slack` is the logarithm of the factor by which the bounds on the rests may be too large.
    """
    result = _without_search(expansion, dim, degrees)
    if not np.isnan(result).any():
        return result
    for stop in itertools.chain(expansion.source.short_tables(), bounds.lengths(expansion)):
        still_open = np.flatnonzero(np.isnan(result) & (degrees < stop))
        batch_size = max(_TERMS_IN_A_BATCH // stop, _SMALLEST_BATCH)
        for span in threads.spans(0, len(still_open), batch_size):
            batch = still_open[span]
            result[batch] = _by_one_table(expansion, stop, dim, degrees[batch], slack)
            if np.isnan(result[batch[-2:]]).any():
                break  # as the higher degrees need a longer table too
        if not np.isnan(result).any():
            break
    return result
