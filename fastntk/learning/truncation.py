"""How many degrees the equations need.

Past a last degree, each harmonic has L ≈ λ/κ, so those degrees add their trace T to the ridge. No
eigenvalue there is above the last ones, λ, so that is off by at most T·λ/κ² in either sum.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._runtime.types import Floats
from fastntk.coefficients import laws
from fastntk.kernels.base import Kernel
from fastntk.learning import equations
from fastntk.learning.equations import Solution
from fastntk.spectrum import interpolation, multiplicity
from fastntk.spectrum.eigenvalues import DegreeError
from fastntk.spectrum.record import Modes

_LEFT_OUT = 2e-10  # of either sum, for the degrees past the last
_INHERITED = 2e-9  # of log κ, for the error in a trace that is found by subtraction
_SLIGHT = 1e-12  # of n; a smaller Σ m L² is not needed to its own relative accuracy
_LARGEST_LOG = 1e6  # of κ; float64 keeps too few digits of a larger one
_LEAST_SLACK = 1e-290
_LISTED = 63
_LADDER = np.unique(np.geomspace(1, limits.ORDER, 400).round())


class Found(NamedTuple):
    solution: Solution
    modes: Modes  # that it took
    log_rest: float  # a bound on log T


def _first_guess(kernel: Kernel, dim: int, n: float) -> int:
    """Under a power law, T·λ falls by a known power from the degree that n harmonics reach."""
    law = laws.slower(*kernel.expansion.laws)
    if not (kernel.expansion.has_tail and isinstance(law, laws.Power)) or law.log_radius.high:
        return _LISTED
    reached = _LADDER[
        (multiplicity.log_monomials(dim, _LADDER) + math.log(2)).searchsorted(math.log(n))
    ]
    power = dim - 1 - 4 * float(law.exponent + 1)
    return int(min(max(reached * (_LEFT_OUT / 4) ** (-1 / power), _LISTED), limits.ORDER))


def _solve(
    kernel: Kernel, dim: int, modes: Modes, last: int, n: Floats, ridge: float
) -> tuple[Solution, float]:
    """Return the solution and a bound on log T. T comes from subtraction where that will do."""
    log_ridge, log_trace = math.log(ridge) if ridge else -math.inf, kernel.log_trace()
    shares = np.exp(modes.logs + modes.log_counts - log_trace)
    error = shares @ interpolation.bound(dim, modes.degrees) + 1e-14 * (1 + abs(log_trace))
    share = max(1 - shares.sum(), 0.0)
    if ridge or share > error:
        found = equations.solve(modes, np.logaddexp(log_ridge, log_trace + np.log(share)), n)
        bearable = found.log_kappa + np.log(_INHERITED * found.slack)
        if (log_trace + math.log(error) <= bearable).all():
            return found, log_trace + math.log(share + error)
    log_rest = kernel.log_remainders(np.array([float(last)]), dim)[0]
    return equations.solve(modes, np.logaddexp(log_ridge, log_rest), n), log_rest


def _is_enough(found: Solution, log_left_out: float, n: Floats) -> bool:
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


def solve(kernel: Kernel, dim: int, n: Floats, ridge: float) -> Found:
    """Return the solution over all degrees."""
    last, highest, reason = (
        _first_guess(kernel, dim, n.max()),
        limits.ORDER,
        "that is the last degree on offer",
    )
    while last > 0:
        try:
            modes = kernel.modes(dim, last)
            with np.errstate(divide="ignore", under="ignore"):
                found, log_rest = _solve(kernel, dim, modes, last, n, ridge)
                if _is_enough(found, log_rest + modes.ceiling(), n):
                    return Found(found, modes, log_rest)
        except DegreeError as error:
            last = highest = min(error.highest, last - 1)
            reason = error.reason
            continue
        if last == highest:
            break
        last = min(4 * last, highest)
    raise ValueError(
        f"samples = {n.max():g} needs degrees past {max(last, 0):,} at dim = {dim}, but {reason}; "
        "use fewer samples, or a larger ridge"
    )


def eigenvalues_at(
    kernel: Kernel, dim: int, wanted: Floats, modes: Modes, log_kappa: float
) -> Floats:
    """Return log λ_ℓ at a target's degrees, or −inf where they are too small to be learned."""
    top, last = int(wanted.max(initial=0)), int(modes.degrees.max())
    if modes.ceiling() < log_kappa + math.log(_LEFT_OUT):
        top = min(top, last)
    at_hand = top <= min(last, _LISTED)  # the modes begin with the lowest degrees, in order
    logs = modes.logs[: top + 1] if at_hand else kernel.eigenvalues(dim, top, log=True)
    return np.append(logs, -np.inf)[np.minimum(wanted, top + 1).astype(np.int64)]
