"""The leave-one-out errors at many ridges, from one set of eigenvectors.

With Θ = VΛVᵀ, a ridge only changes the diagonal matrix in (Θ + ridge·I)⁻¹ = V(Λ + ridge·I)⁻¹Vᵀ. So
each further one costs a product with a vector (Rifkin and Lippert, Notes on regularized least
squares, 2007). A ridge at which the eigenvectors lack the digits gets a factorisation of its own.
"""

import math

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import cholesky, eigenvectors
from fastntk.learning.solvers.direct import Direct
from fastntk.learning.solvers.eigenvectors import Eigenvectors
from fastntk.learning.solvers.reduction import Reduction, Reductions

_FEWEST_RIDGES = 6  # with fewer, a factorisation for each is quicker than the eigenvectors
_MOST_ROWS = 32_000  # LAPACK's `dsyevd` counts its workspace in 32 bits
_AUTOMATIC = 10.0 ** (np.arange(-44, 5) / 4)  # times the trace; the least is surely solvable


def automatic_ridges(operator: GramOperator) -> Floats:
    """Return ridges from next to none up to one that fits nothing, in the kernel's own scale.

    The median stands for the diagonal, so that an outlying row does not move them.
    """
    positive = operator.diagonal[operator.diagonal > 0]
    typical = float(np.median(positive)) if len(positive) else 1.0
    with np.errstate(over="ignore"):
        ridges = typical * (len(operator) * _AUTOMATIC)
    return ridges[np.isfinite(ridges)]


def _mean_square(residuals: Floats, units: Floats) -> float:
    return float(np.mean((residuals * units) ** 2))


def _by_eigenvectors(
    operator: GramOperator, ridges: Floats, labels: Floats, units: Floats
) -> Floats:
    """Return the errors at the ridges for which eigenvectors have the digits, and else NaN."""
    errors = np.full(len(ridges), np.nan)
    basis = Eigenvectors(operator, ridge=0.0)
    with np.errstate(divide="ignore", over="ignore"):
        durations = 1 / ridges  # stopping at τ gives the condition that a ridge of 1/τ does

    # Without the directions that are known to be null, small ridges keep more digits.
    quickest = Reductions(operator).quickest()
    for reduction in (quickest, Reduction(len(operator))):
        if reduction.conflict(labels):
            continue
        nullity = len(operator) - len(reduction.kept)
        chosen = np.flatnonzero(np.isnan(errors) & basis.are_accurate(durations, nullity))
        solutions, diagonals = basis.at_ridges(labels, ridges[chosen], nullity)
        for i, solution, diagonal in zip(chosen, solutions, diagonals, strict=True):
            residuals = reduction.left_out_residuals(labels, ridges[i], solution, diagonal)
            errors[i] = _mean_square(residuals, units)
    return errors


def left_out_errors(
    operator: GramOperator, ridges: Floats, labels: Floats, units: Floats
) -> Floats:
    """Return the mean squared error at each ridge, for labels whose columns have these units.

    It is inf at a ridge that is too small to be solved. If all are, the largest is refused.
    """
    count = len(operator)
    if not machine.has_room(2 * cholesky.memory(count)):
        raise MemoryError(
            f"choosing the ridge needs the Gram matrix of all {count:,} rows in memory; choose it "
            "on fewer rows, and give that number as the ridge"
        )
    errors = np.full(len(ridges), np.nan)
    if len(ridges) >= _FEWEST_RIDGES and eigenvectors.are_affordable(count, _MOST_ROWS):
        errors = _by_eigenvectors(operator, ridges, labels, units)

    largest_first = [i for i in np.argsort(-ridges).tolist() if math.isnan(errors[i])]
    for i in track(largest_first, "ridges"):
        try:
            residuals = Direct(operator, float(ridges[i]), labels).left_out_residuals()
        except ValueError:
            if not np.isfinite(errors).any():
                raise
            errors[i] = math.inf
        else:
            errors[i] = _mean_square(residuals, units)
    return errors
