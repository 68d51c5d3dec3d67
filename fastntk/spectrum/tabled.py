"""Eigenvalues from a table: its sum, and either a bound on the later orders or their part.

That part comes from the caps. By Rodrigues's formula, λ_ℓ of K in dimension d is λ_{ℓ−m} of K⁽ᵐ⁾ in
dimension d + 2m, over 2^m (d/2)_m. So with P the Gegenbauer polynomial there, and S_m the jet of
the part of K − T_N that has the parity of ℓ, it is

    2·m! Γ(d/2)/(2^m √π Γ(m + h)) ∫ S_m·P_{ℓ−m}(1 − g)·g^h (2 − g)^(m + h − 1) d log g,

where h = (d − 1)/2. Up to degree 16, m is ℓ, and the integrand is positive. Degree 0 is
integrated by parts to m = 2, as K's constant or its line may be far larger than all the rest.
"""

import itertools
import math

import numpy as np

from fastntk._numerics.stirling import stirling_errors
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.coefficients import Expansion, bounds, caps
from fastntk.series import jets
from fastntk.spectrum.weights import any_log_weight, log_sum, log_weighted_sum, peak_of_weight

_CONVERGED = 1e-12  # the bound on the rest of a table's sum, over the sum
_TRUSTED = 5e-12  # the error of the caps' part, likewise
_SLACK = 30.0  # the logarithm by which the bound on the later orders may overstate them
_UNDERFLOWING = 1e-290  # of the jets' unit; then the error has underflowed too
_LARGEST_DIM = 1000  # in more dimensions, the caps are too small to count
_LONGEST = 1 << 14  # table; the caps of a longer one would take many seconds
_WORK = 1 << 24  # terms of the table's sums at a time
_REACH = 8.0  # the last degree for the caps, over the root of the table's length


@jit
def _table_sums(head: Floats, degrees: Floats, half_dim: float) -> Floats:
    sums = np.empty(len(degrees))
    for i, degree in enumerate(degrees):
        terms = head[min(int(degree), len(head)) :: 2].copy()
        sums[i] = log_weighted_sum(terms, degree, half_dim)
    return sums


@jit
def _table_rests(ladder: Floats, rests: Floats, degrees: Floats, half_dim: float) -> Floats:
    """Bound what the orders from ladder[0] on add: each rung's rest, by the largest W it meets."""
    sums, terms = np.empty(len(degrees)), np.empty(len(ladder))
    for i, degree in enumerate(degrees):
        peak = peak_of_weight(degree, half_dim)
        for k in range(len(ladder)):
            high = (ladder[k + 1] - degree) / 2 if k + 1 < len(ladder) else np.inf
            s = max(min(peak, high), (ladder[k] - degree) / 2, 0.0)
            terms[k] = rests[int(degree) & 1, k] + any_log_weight(degree, s, half_dim)
        sums[i] = log_sum(terms)
    return sums


def log_sums(expansion: Expansion, stop: int, dim: int, degrees: Floats) -> Floats:
    """Return log λ_ℓ of the polynomial T_N."""
    head, sums = expansion.first(stop).log(), np.empty(len(degrees))

    def add_up(span: slice) -> None:
        sums[span] = _table_sums(head, degrees[span], dim / 2)

    threads.for_each(add_up, threads.spans(0, len(degrees), 1 + (1 << 22) // stop))
    return sums


def _log_left_out(expansion: Expansion, stop: int, dim: int, degrees: Floats) -> Floats:
    past = bounds.ladder(stop) >= stop
    rests = np.ascontiguousarray(bounds.log_rests(expansion, stop)[:, past])
    return _table_rests(bounds.ladder(stop)[past], rests, degrees, dim / 2)


def _gegenbauer(dim: int, last: int, gaps: Floats) -> Floats:
    """Return P_0 … P_last at 1 − gaps, by their differences, which keep their digits near 1."""
    values, change = np.ones((last + 1, len(gaps))), -gaps
    for k in range(1, last + 1):
        values[k] = values[k - 1] + change
        change = (k * change - (2 * k + dim - 2) * gaps * values[k]) / (k + dim - 2)
    return values


def _twice_integrated(power: float, gaps: Floats) -> Floats:
    """Return ₂F₁(2h + 1, 2; h + 2; g/2), which takes the place of P for degree 0 at m = 2."""
    k = np.arange(80 + 16 * math.sqrt(power))[:, None]
    ratios = (2 * power + 1 + k) * (2 + k) / ((power + 2 + k) * (1 + k)) * gaps / 2
    return np.asarray(1 + np.cumprod(ratios, axis=0).sum(axis=0))


def jet_terms(degrees: Floats) -> Integers:
    """Return the m that each degree takes."""
    whole = degrees.astype(np.int64)
    return np.where(whole, np.minimum(whole, jets.MOST - 1), 2)


def _log_front(dim: int, m: int) -> float:
    """Γ(d/2)/Γ(m + h) goes by Stirling's formula, as their logarithms would cancel."""
    power, step = (dim - 1) / 2, m - 0.5
    above, below = stirling_errors(np.array([dim / 2, m + power])).tolist()
    ratio = step * (1 - math.log(m + power)) - power * math.log1p(2 * step / dim) + above - below
    return float(math.lgamma(m + 1) + ratio + (power * math.log(2) - math.log(math.pi) / 2))


def rodrigues(dim: int, degrees: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """Return what multiplies S_m in each degree's integral, as a logarithm and a polynomial."""
    whole, terms, power = degrees.astype(np.int64), jet_terms(degrees), (dim - 1) / 2
    fronts = np.c_[[_log_front(dim, m) for m in terms.tolist()]]
    logs = fronts + power * np.log(gaps) + (terms[:, None] + power - 1) * np.log1p(-gaps / 2)
    excess = np.maximum(whole - terms, 0)
    polynomials = _gegenbauer(dim + 2 * (jets.MOST - 1), excess.max(), gaps)[excess]
    if not whole.all():
        polynomials[whole == 0] = _twice_integrated(power, gaps)
    return logs, polynomials


def of_caps(
    expansion: Expansion, stop: int, dim: int, degrees: Floats, log_least: Floats
) -> caps.Sum | None:
    """Return what the orders from `stop` on add to each λ_ℓ, as that counts beside e^least."""
    whole = degrees.astype(np.int64)
    terms, power = jet_terms(degrees), (dim - 1) / 2
    depths, unknown = np.zeros(terms.max() + 1), np.zeros(len(degrees))
    for m in np.unique(terms).tolist():
        left_out = caps.log_depths(expansion, stop, m)
        left_out += _log_front(dim, m) + power * caps.DEPTHS + math.log(2)
        enough = (left_out < log_least[terms == m].min() + math.log(caps.NEGLIGIBLE)).tolist()
        last = [*enough[:-1], True].index(True)
        depths[m], unknown[terms == m] = caps.DEPTHS[last], left_out[last]
    nodes = caps.Caps(stop, terms.max() + power, whole.max() * (whole > terms).any(), depths)
    if (rests := nodes.rests(expansion)) is None:
        return None
    logs, polynomials = rodrigues(dim, degrees, nodes.gaps)
    weights = np.exp(logs) * nodes.weights * polynomials
    values = (rests.values[whole % 2, terms] * weights).sum(axis=1)
    errors = (rests.errors[whole % 2, terms] * abs(weights)).sum(axis=1) + np.exp(
        unknown - rests.unit.log()
    )
    return caps.Sum(values, errors, rests.unit)


def reaches(stop: int, dim: int, degrees: Floats) -> Flags:
    """Say for which degrees the caps of a table may serve."""
    return np.asarray(
        (degrees < min(_REACH * math.sqrt(stop), stop / 2))
        & (dim <= _LARGEST_DIM and stop <= _LONGEST)
    )


def _with_caps(
    expansion: Expansion, stop: int, dim: int, degrees: Floats, sums: Floats, least: Floats
) -> Floats:
    if (found := of_caps(expansion, stop, dim, degrees, least)) is None:
        return sums * np.nan
    totals = np.exp(sums - found.unit.log()) + found.values
    good = (found.errors <= _TRUSTED * totals) & (totals > _UNDERFLOWING)
    return np.log(np.where(good, totals, np.nan)) + found.unit.log()


def _from_table(expansion: Expansion, stop: int, dim: int, degrees: Floats, slack: float) -> Floats:
    sums = log_sums(expansion, stop, dim, degrees)
    most = _log_left_out(expansion, stop, dim, degrees)
    found = np.where(most <= sums + math.log(_CONVERGED), sums, np.nan)
    if (near := np.isnan(found) & reaches(stop, dim, degrees)).any():
        least = np.maximum(sums[near], most[near] - slack)
        with np.errstate(under="ignore"):
            found[near] = _with_caps(expansion, stop, dim, degrees[near], sums[near], least)
    return found


def logs(expansion: Expansion, dim: int, degrees: Floats, slack: float = _SLACK) -> Floats:
    """Return log λ_ℓ from ever longer tables, or NaN where none is enough."""
    found = np.full(len(degrees), np.nan)
    for parity in filter(expansion.source.ends, range(2)):
        stop, chosen = int(expansion.laws[parity].reach(0)) + 1, degrees % 2 == parity
        found[chosen] = log_sums(expansion, stop, dim, degrees[chosen])
    if (is_open := np.isnan(found)).any():
        found[is_open] = expansion.source.faint_eigenvalues(dim, degrees[is_open])
    lengths = itertools.chain(expansion.source.short_tables(), bounds.lengths(expansion))
    while np.isnan(found).any() and (stop := next(lengths, 0)):
        todo = np.flatnonzero(np.isnan(found) & (degrees < stop))
        for span in threads.spans(0, len(todo), max(_WORK // stop, 16)):
            found[todo[span]] = batch = _from_table(
                expansion, stop, dim, degrees[todo[span]], slack
            )
            if np.isnan(batch[-2:]).any():  # and the higher degrees need a longer table still
                break
    return found
