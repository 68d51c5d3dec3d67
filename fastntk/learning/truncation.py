"""How many degrees the equations need.

Past a last degree, each harmonic has L ≈ λ/κ, so those degrees add their trace T to the ridge. No
eigenvalue there is above the last ones, λ, so that is off by at most T·λ/κ² in either sum.
Where a table ends too soon for that, their Σ m λ² goes in too, which leaves a further factor λ/κ.
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._runtime.types import Floats
from fastntk.learning import equations
from fastntk.learning.equations import Solution
from fastntk.spectrum import multiplicity
from fastntk.spectrum.eigenvalues import DegreeError
from fastntk.spectrum.record import Spectra, Spectrum

_LEFT_OUT = 2e-10  # of either sum, for the degrees past the last
_INHERITED = 2e-9  # of log κ, for the error in a trace that is found by subtraction
_SLIGHT = 1e-12  # of n; a smaller Σ m L² is not needed to its own relative accuracy
_LARGEST_LOG = 1e6  # of κ; float64 keeps too few digits of a larger one
_LEAST_SLACK = 1e-290
_SQUARES_ERROR = 3e-11  # of Σ m λ²
_LISTED = 63
_LADDER = np.unique(np.geomspace(1, limits.ORDER, 400).round())


def _first_guess(spectra: Spectra, n: float) -> int:
    """Under a power law, T·λ falls by a known power from the degree that n harmonics reach."""
    if spectra.exponent is None:
        return _LISTED
    log_counts = multiplicity.log_monomials(spectra.dim, _LADDER) + math.log(2)
    reached = _LADDER[log_counts.searchsorted(math.log(n))]
    power = spectra.dim - 1 - 4 * (spectra.exponent + 1)
    return int(min(max(reached * (_LEFT_OUT / 4) ** (-1 / power), _LISTED), limits.ORDER))


def _solve(spectra: Spectra, last: int, n: Floats, log_ridge: float) -> tuple[Solution, Spectrum]:
    """T comes from subtraction where that will do."""
    spectrum = spectra.up_to(last)
    if log_ridge > -np.inf or spectrum.log_remainder > spectrum.log_remainder_error:
        found = equations.solve(spectrum, log_ridge, n)
        if (
            spectrum.log_remainder_error <= found.log_kappa + np.log(_INHERITED * found.slack)
        ).all():
            return found, spectrum
    spectrum = spectrum._replace(
        log_remainder=spectra.log_remainder(last), log_remainder_error=-np.inf
    )
    return equations.solve(spectrum, log_ridge, n), spectrum


def _is_enough(found: Solution, log_left_out: Any, n: Floats) -> bool:
    """Say whether T·λ, whose logarithm is given, is negligible."""
    if not ((abs(found.log_kappa) < _LARGEST_LOG) & (found.slack > _LEAST_SLACK)).all(
        where=found.log_kappa != -np.inf
    ):
        raise ValueError(
            "the eigenvalues fall too steeply for float64 to solve the equations; use a larger "
            "ridge, or fewer samples"
        )
    least = np.minimum(found.slack, np.maximum(found.squares, _SLIGHT * n))
    return bool((log_left_out <= 2 * found.log_kappa + np.log(_LEFT_OUT * least)).all())


def _with_squares(spectrum: Spectrum, log_whole: float) -> tuple[Spectrum, float]:
    """Give the later degrees' Σ m λ² to harmonics at the last λ; return the log of that sum too."""
    share = 1 - np.exp(2 * spectrum.logs + spectrum.log_counts - log_whole).sum()
    top = spectrum.ceiling()
    log_trace = min(np.log(max(share, 0.0)) + log_whole - top, spectrum.log_remainder)
    degrees, logs, log_counts, whole = map(np.append, spectrum[:4], (0, top, log_trace - top, 0))
    log_remainder = spectrum.log_remainder + np.log(-np.expm1(log_trace - spectrum.log_remainder))
    return Spectrum(degrees, logs, log_counts, whole, log_remainder), log_trace + top


def _tried(
    spectra: Spectra, last: int, n: Floats, log_ridge: float
) -> tuple[Solution, Spectrum] | None:
    found, spectrum = _solve(spectra, last, n, log_ridge)
    log_remainder = np.logaddexp(spectrum.log_remainder, spectrum.log_remainder_error)
    if _is_enough(found, log_remainder + spectrum.ceiling(), n):
        return found, spectrum
    if (log_whole := spectra.log_squares()) == math.inf:
        return None
    spectrum, log_squares = _with_squares(spectrum, log_whole)
    found = equations.solve(spectrum, log_ridge, n)
    log_cubes = log_squares + spectrum.ceiling() - found.log_kappa + math.log(2)
    log_error = np.logaddexp(log_cubes, log_whole + math.log(_SQUARES_ERROR))
    return (found, spectrum) if _is_enough(found, log_error, n) else None


def solve(spectra: Spectra, n: Floats, log_ridge: float) -> tuple[Solution, Spectrum]:
    """Return the solution over all degrees, and the spectrum that it took."""
    last, highest = _first_guess(spectra, n.max()), limits.ORDER
    reason = "that is the last degree on offer"
    while last > 0:
        try:
            with np.errstate(divide="ignore", under="ignore"):
                if found := _tried(spectra, last, n, log_ridge):
                    return found
        except DegreeError as error:
            last = highest = min(error.highest, last - 1)
            reason = error.reason
            continue
        if last == highest:
            break
        last = min(4 * last, highest)
    raise ValueError(
        f"samples = {n.max():g} needs degrees past {max(last, 0):,} at dim = {spectra.dim}, but "
        f"{reason}; use fewer samples, or a larger ridge"
    )


def eigenvalues_at(
    spectra: Spectra, wanted: Floats, spectrum: Spectrum, log_kappa: float
) -> Floats:
    """Return log λ_ℓ at a target's degrees, or −inf where they are too small to be learned."""
    top, last = int(wanted.max(initial=0)), int(spectrum.degrees.max())
    if spectrum.ceiling() < log_kappa + math.log(_LEFT_OUT):
        top = min(top, last)
    at_hand = top <= min(last, _LISTED)  # a spectrum begins with the lowest degrees, in order
    logs = spectrum.logs[: top + 1] if at_hand else spectra.logs(top)
    return np.append(logs, -np.inf)[np.minimum(wanted, top + 1).astype(np.int64)]
