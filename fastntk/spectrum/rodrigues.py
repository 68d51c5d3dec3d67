"""The part of an eigenvalue that the orders past a table give, from the kernel's jets on the caps.

By Rodrigues's formula (DLMF 18.5(ii)), λ_ℓ of K in dimension d is λ_{ℓ−m} of K⁽ᵐ⁾ in dimension
d + 2m, over 2^m·(d/2)_m. Let P be the Gegenbauer polynomials of that dimension, with P(1) = 1, and
S_m the jet of the part of K − T_N that has the parity of ℓ, as in `coefficients/caps.py`. Then with
h = (d − 1)/2, the missing part of λ_ℓ is

    C_m ∫ S_m·P_{ℓ−m}(1 − g)·g^h·(1 − g/2)^(m + h − 1) d log g,
    C_m = 2^h·m!·Γ(d/2)/(√π·Γ(m + h)).

Up to degree 16, m is ℓ, and the integrand is positive. Degrees 0 and 1 are integrated by parts to
m = ℓ + 2, as K's constant or its line may be far larger than all its other terms. That leaves out
the orders 0 and 1, which K − T_N does not have.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.stirling import stirling_errors
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.coefficients import Expansion, caps
from fastntk.series import jets

_HIGHEST_TERM = jets.MOST - 1  # the highest m that a jet has
_LARGEST_DIM = 1000  # in more dimensions, the caps are too small to count
_LONGEST_TABLE = 1 << 14  # the caps of a longer one would take many seconds
_REACH = 8.0  # the last degree, over the root of the table's length; past it the integrand cancels


def serves(stop: int, dim: int, degrees: Floats) -> Flags:
    """Say for which degrees the caps of a table are worth trying."""
    is_low = degrees < min(_REACH * math.sqrt(stop), stop / 2)
    return is_low & (dim <= _LARGEST_DIM and stop <= _LONGEST_TABLE)


def jet_terms(degrees: Floats) -> Integers:
    """Return the m that each degree takes."""
    whole = degrees.astype(np.int64)
    return np.where(whole < 2, whole + 2, np.minimum(whole, _HIGHEST_TERM))


def _log_constant(dim: int, m: int) -> float:
    """Return log C_m. The two gamma functions go by Stirling's formula, or they would cancel."""
    h = (dim - 1) / 2
    shift = m - 0.5  # from d/2 to m + h
    upper_error, lower_error = stirling_errors(np.array([dim / 2, m + h])).tolist()
    main_terms = shift * (1 - math.log(m + h)) - h * math.log1p(2 * shift / dim)
    log_gamma_ratio = main_terms + upper_error - lower_error
    return float(math.lgamma(m + 1) + log_gamma_ratio + (h * math.log(2) - math.log(math.pi) / 2))


def _gegenbauer(dim: int, last: int, gaps: Floats) -> Floats:
    """Return P_0 … P_last at 1 − g, by their differences, which keep their digits near 1.

    With D_k = P_k − P_{k−1}, the recurrence is (k + d − 2)·D_{k+1} = k·D_k − (2k + d − 2)·g·P_k.
    """
    values = np.ones((last + 1, len(gaps)))
    difference = -gaps
    for k in range(1, last + 1):
        values[k] = values[k - 1] + difference
        difference = (k * difference - (2 * k + dim - 2) * gaps * values[k]) / (k + dim - 2)
    return values


def _twice_integrated(h: float, gaps: Floats) -> Floats:
    """Return ₂F₁(2h + 1, 2; h + 2; g/2), which takes the place of P for degree 0 at m = 2.

    Degree 1 is degree 0 of K′ in dimension d + 2, so at m = 3 it takes this with h + 1 for h.
    """
    k = np.arange(80 + 16 * math.sqrt(h))[:, None]  # enough terms for any g up to 1
    ratios = (2 * h + 1 + k) * (2 + k) / ((h + 2 + k) * (1 + k)) * gaps / 2
    return np.asarray(1 + np.cumprod(ratios, axis=0).sum(axis=0))


class Weights(NamedTuple):
    """What multiplies S_m in the integrals: e^logs·polynomials, by degree and gap."""

    logs: Floats
    polynomials: Floats


def weights(dim: int, degrees: Floats, gaps: Floats) -> Weights:
    """Return what multiplies S_m in each degree's integral."""
    whole = degrees.astype(np.int64)
    terms = jet_terms(degrees)
    h = (dim - 1) / 2
    log_constants = np.array([[_log_constant(dim, m)] for m in terms.tolist()])
    logs = log_constants + h * np.log(gaps) + (terms[:, None] + h - 1) * np.log1p(-gaps / 2)

    lowered = np.maximum(whole - terms, 0)  # ℓ − m, which is 0 unless m is the highest term
    polynomials = _gegenbauer(dim + 2 * _HIGHEST_TERM, lowered.max(), gaps)[lowered]
    for i in np.flatnonzero(whole < 2):
        polynomials[i] = _twice_integrated(h + whole[i], gaps)
    return Weights(logs, polynomials)


class _Cutoffs(NamedTuple):
    log_gaps: Floats  # by m: the log g at which its integrals are cut off
    log_errors: Floats  # by degree: a bound on what that leaves out


def _cutoffs(
    expansion: Expansion, stop: int, dim: int, terms: Integers, log_beside: Floats
) -> _Cutoffs:
    """Return for each m the widest gap that leaves out nothing, or else the narrowest there is."""
    h = (dim - 1) / 2
    cutoffs = _Cutoffs(np.zeros(terms.max() + 1), np.zeros(len(terms)))
    for m in np.unique(terms).tolist():
        log_largest_weights = _log_constant(dim, m) + h * caps.LOG_GAPS + math.log(2)
        log_errors = caps.log_cutoff_errors(expansion, stop, m) + log_largest_weights
        is_enough = log_errors < log_beside[terms == m].min() + math.log(caps.NEGLIGIBLE)
        chosen = is_enough.argmax() if is_enough.any() else -1
        cutoffs.log_gaps[m] = caps.LOG_GAPS[chosen]
        cutoffs.log_errors[terms == m] = log_errors[chosen]
    return cutoffs


def missing_parts(
    expansion: Expansion, stop: int, dim: int, degrees: Floats, log_beside: Floats
) -> caps.Estimate | None:
    """Return what the orders from `stop` on add to each λ_ℓ, or None if the kernel has no jets.

    Each part is computed as far as it counts beside e^log_beside.
    """
    whole = degrees.astype(np.int64)
    terms = jet_terms(degrees)
    cutoffs = _cutoffs(expansion, stop, dim, terms, log_beside)
    oscillation = whole.max() if (whole > terms).any() else 0  # P_0 has none
    rule = caps.Caps(stop, terms.max() + (dim - 1) / 2, oscillation, cutoffs.log_gaps)
    missing = rule.missing_jets(expansion)
    if missing is None:
        return None

    logs, polynomials = weights(dim, degrees, rule.gaps)
    factors = np.exp(logs) * rule.weights * polynomials
    parities = whole % 2
    values = (missing.values[parities, terms] * factors).sum(axis=1)
    rounding_errors = (missing.errors[parities, terms] * abs(factors)).sum(axis=1)
    cutoff_errors = np.exp(cutoffs.log_errors - missing.unit.log())
    return caps.Estimate(values, rounding_errors + cutoff_errors, missing.unit)
