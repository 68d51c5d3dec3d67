"""Training for any time by the eigenvectors of Θ, and the times for which they have the digits.

In the duration τ = t/n, the labels' component along an eigenvector with the eigenvalue λ is
multiplied by the gain

    (1 − e^(−(λ + ridge)τ))/(λ + ridge).

The errors of the eigenvalues are a rounding of the largest one. Those of Cholesky's factor are a
rounding of each row's own size, which for rows of very different length can be far less.

Some of the least eigenvalues may be known to be 0, as rows depend on others. The methods take their
number as the `nullity`, and leave their directions out, as no prediction depends on those.
"""

import math

import numpy as np

from fastntk._runtime import machine, threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers.conditioning import HARMLESS, WORST

MOST_ROWS = 10_000  # more take far longer than resolvents, and `dsyevd` overflows at 32,767
_BYTES_PER_ENTRY = 32  # three matrices in `dsyevd`, and one to spare
_BAND = 512  # rows of the eigenvectors that are squared at a time
_SLACK = 1e3  # the bound of a Gram entry, over the rounding of a float and a few steps
_TINY = 1e-290  # stands for λ + ridge = 0, at which the gain is τ


def are_affordable(count: int, most_rows: int) -> bool:
    """Say whether there is the time and the memory for the eigenvectors of so many rows."""
    return count <= most_rows and machine.has_room(_BYTES_PER_ENTRY * count**2)


class Eigenvectors:
    """The eigenvalues of a Gram matrix in ascending order, and their eigenvectors."""

    def __init__(self, operator: GramOperator, ridge: float) -> None:
        from scipy.linalg import eigh

        matrix = operator.whole().T  # in Fortran's order, so that LAPACK works in place
        driver = "evd" if len(matrix) > 1 else "ev"  # SciPy 1.12's "evd" fails on one row
        values, self._vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver=driver)
        self._values: Floats = np.maximum(values, 0)
        self._diagonal = operator.diagonal + ridge
        self._ridge = ridge

    def weights(self, labels: Floats, durations: Floats, nullity: int) -> Floats:
        """Return α, with a leading axis for the durations."""
        return self._filtered(labels, self._gains(durations, nullity), nullity)

    def fitted(self, labels: Floats, durations: Floats, nullity: int) -> Floats:
        """Return Θα, with a leading axis for the durations."""
        gains = self._gains(durations, nullity) * self._values[nullity:, None]
        return self._filtered(labels, gains, nullity)

    def at_ridges(self, labels: Floats, ridges: Floats, nullity: int) -> tuple[Floats, Floats]:
        """Return S·labels and the diagonal of S = (Θ + ridge·I)⁻¹, with a first axis of ridges."""
        gains = 1 / (self._values[nullity:, None] + ridges)
        diagonals = np.empty((len(labels), len(ridges)))
        for band in threads.spans(0, len(labels), _BAND):
            diagonals[band] = self._vectors[band, nullity:] ** 2 @ gains
        return self._filtered(labels, gains, nullity), diagonals.T

    def _gains(self, durations: Floats, nullity: int) -> Floats:
        """Return the gains, with a row for each eigenvalue and a column for each duration."""
        rates = np.maximum(self._values[nullity:, None] + self._ridge, _TINY)
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(-np.expm1(-rates * durations) / rates)

    def _filtered(self, labels: Floats, gains: Floats, nullity: int) -> Floats:
        """Return V·diag(g)·Vᵀ·labels for each column g of `gains`, where V has the eigenvectors."""
        vectors = self._vectors[:, nullity:]
        components = vectors.T @ labels
        scaled = gains[:, :, None] * components[:, None, :]  # by eigenvalue, duration and output
        return np.moveaxis(np.tensordot(vectors, scaled, 1), 1, 0)

    def are_harmless(self, durations: Floats) -> Flags:
        """Mark the durations so well conditioned that nothing needs to be known of the matrix."""
        return self._conditions(durations, nullity=0) <= HARMLESS

    def are_accurate(self, durations: Floats, nullity: int) -> Flags:
        """Mark the durations at which the results keep the bound that Cholesky's factor gives."""
        # Rounding mixes the null directions with the next ones, unless those stand clear of 0.
        if nullity and not self._conditions(np.array([math.inf]), nullity)[0] <= WORST:
            return np.zeros(len(durations), bool)
        limit = WORST if self._benefit_of_scaling <= _SLACK else HARMLESS
        return self._conditions(durations, nullity) <= limit

    def _conditions(self, durations: Floats, nullity: int) -> Floats:
        """Return the condition number at each τ. Stopping then acts like a further ridge of 1/τ."""
        least_value = self._values[min(nullity, len(self._values) - 1)]
        with np.errstate(all="ignore"):
            least = least_value + self._ridge + 1 / durations
            return np.asarray((self._values[-1] + self._ridge) / least)

    @cached
    def _benefit_of_scaling(self) -> float:
        """About how many times a unit diagonal would lower the condition number, at most.

        Scaling raises the least eigenvalue by at most 1/min Θ̃_ii. The largest one after scaling is
        at least 1, and at least Rayleigh's quotient of a vector of ones.
        """
        is_positive = self._diagonal > 0
        inverse_roots = is_positive / np.sqrt(np.where(is_positive, self._diagonal, 1))
        least_diagonal = self._diagonal.min(initial=math.inf, where=is_positive)
        largest = self._values[-1]
        with np.errstate(all="ignore"):
            above_rounding = np.maximum(self._values - largest / WORST, 0)
            quotient = above_rounding @ (inverse_roots @ self._vectors) ** 2 / len(is_positive)
            return float(largest / (max(quotient, 1) * least_diagonal))
