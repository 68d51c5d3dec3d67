"""Training for any time by the eigenvectors of Θ, and the times for which they have the digits.

Their errors are a rounding of the largest eigenvalue. Those of Cholesky's factor are a rounding of
each row's own size, which for rows of very different length can be far less.
"""

import math

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers.conditioning import HARMLESS, WORST

MOST_ROWS = 10_000  # more take far longer than resolvents, and `dsyevd` overflows at 32,767
_BYTES = 32  # for each entry: three matrices in `dsyevd`, and one to spare
_SLACK = 1e3  # the bound of a Gram entry, over the rounding of a float and a few steps
_TINY = 1e-290  # stands for an eigenvalue of 0


def are_affordable(count: int) -> bool:
    return count <= MOST_ROWS and machine.has_room(_BYTES * count**2)


class Eigenvectors:
    """A `duration` is a time over the number of rows. The least `zeros` eigenvalues are known to
    be 0, so that no prediction depends on their directions."""

    def __init__(self, operator: GramOperator, ridge: float) -> None:
        from scipy.linalg import eigh

        matrix = operator.whole().T  # in Fortran's order, so that LAPACK works in place
        values, self._vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
        self._values: Floats = np.maximum(values, 0)
        self._diagonal = operator.diagonal + ridge
        self._ridge = ridge

    def _conditions(self, durations: Floats, zeros: int) -> Floats:
        """Stopping at a time acts like a further ridge of 1/duration."""
        with np.errstate(all="ignore"):
            least = self._values[min(zeros, len(self._values) - 1)] + self._ridge + 1 / durations
            return np.asarray((self._values[-1] + self._ridge) / least)

    @cached
    def _gain_of_scaling(self) -> float:
        """About how many times a unit diagonal would lower the condition number, at most."""
        live = self._diagonal > 0
        inverse_roots = live / np.sqrt(np.where(live, self._diagonal, 1))
        with np.errstate(all="ignore"):
            # Rayleigh's quotient of a vector of ones, less what the eigenvalues' rounding may add.
            certain = np.maximum(self._values - self._values[-1] / WORST, 0)
            largest = max(certain @ (inverse_roots @ self._vectors) ** 2 / len(live), 1)
            return float(
                self._values[-1] / (largest * self._diagonal.min(initial=math.inf, where=live))
            )

    def are_harmless(self, durations: Floats) -> Flags:
        """Mark those at which nothing needs to be known of the matrix."""
        return self._conditions(durations, zeros=0) <= HARMLESS

    def are_accurate(self, durations: Floats, zeros: int) -> Flags:
        """Mark those at which the results keep the bound that Cholesky's factor would give."""
        conditions = self._conditions(durations, zeros)
        # The directions that are left out take some of the labels along, by the gap's rounding.
        is_parted = not zeros or self._conditions(np.array([math.inf]), zeros)[0] <= WORST
        limit = WORST if self._gain_of_scaling <= _SLACK else HARMLESS
        return np.asarray(is_parted & (conditions <= limit))

    def trained(self, labels: Floats, durations: Floats, zeros: int, fitted: bool) -> Floats:
        """Return α, or Θα if `fitted`, with a leading axis for the durations."""
        values, vectors = self._values[zeros:, None], self._vectors[:, zeros:]
        rates = np.maximum(values + self._ridge, _TINY)
        with np.errstate(over="ignore", under="ignore"):
            gains = -np.expm1(-rates * durations) / rates
        if fitted:
            gains *= values
        along = gains[:, :, None] * (vectors.T @ labels)[:, None, :]
        return np.moveaxis(np.tensordot(vectors, along, 1), 1, 0)
