"""Training on rows whose Gram matrix Θ fits in memory.

With Θ̃ = Θ + ridge·I on n rows, training for a time t gives labels b the weights

    Θ̃⁻¹ (I − e^(−Θ̃t/n)) b.

Cholesky's factor serves for t = ∞, and the eigenvectors for all else. Eigenvalues that are nothing
but rounding, and lie far below all others, are zeros, as of equal rows or of a finite rank. No
prediction depends on those directions, and leaving them out is the limit of a vanishing ridge.
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel

_WORST = 1e12  # condition number; it leaves the weights four digits, and predictions more
_ROUNDING = 1e-15  # of the eigenvalues, over the largest and over √n
_APART = 1e-9  # of the largest; the least eigenvalue beside which roundings count as zeros
_IN_NULL_SPACE = 1e-9  # the share of a row that is enough to make it depend on the others


class Direct:
    def __init__(self, kernel: Kernel, rows: Any, ridge: float) -> None:
        self._kernel, self._rows, self._ridge, self._count = kernel, rows, ridge, rows.shape[0]

    def _matrix(self) -> Floats:
        """Return Θ̃ in Fortran's order, so that LAPACK works in place."""
        matrix: Floats = self._kernel.gram(self._rows).T
        matrix[np.diag_indices(self._count)] += self._ridge
        return matrix

    @cached
    def _cholesky(self) -> Floats | None:
        """The lower factor, unless Θ̃ is too near to singular."""
        from scipy.linalg import lapack

        matrix = self._matrix()
        roots = np.sqrt(matrix.diagonal())
        factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
        most = roots.max() * roots.sum()  # of the 1-norm, as |Θ_ij| ≤ √(Θ_ii Θ_jj)
        if failed or lapack.dpocon(factor, most, uplo="L")[0] * _WORST < 1:
            return None
        return np.asarray(factor)

    @cached
    def _eigen(self) -> tuple[Floats, Floats]:
        from scipy.linalg import eigh

        checks.memory(
            24 * self._count**2, "the eigenvectors", "use fewer rows, or time=inf and a ridge"
        )
        values, vectors = eigh(self._matrix(), overwrite_a=True, check_finite=False, driver="evd")
        return np.maximum(values, 0), vectors

    def _is_null(self, longest: float) -> Any:
        """Mark the zeros among the eigenvalues; refuse a time at which rounding would count."""
        values = self._eigen[0]
        is_null, top = values <= _ROUNDING * math.sqrt(self._count) * values[-1], values[-1]
        least = values[~is_null].min(initial=top)
        if least >= top * (_APART if is_null.any() else 1 / _WORST):
            return is_null
        if longest > (latest := _WORST * self._count / top):
            raise ValueError(
                "the Gram matrix is too ill-conditioned for float64; use ridge = "
                f"{2.2 * top / _WORST:.1e} or more, or a time up to {0.9 * latest:.1e}"
            )
        return np.zeros_like(is_null)

    def weights(self, labels: Floats, times: Floats) -> Floats:
        """Return them for a matrix of labels, with a leading axis for the times."""
        from scipy.linalg import cho_solve

        if np.isinf(times).all() and self._cholesky is not None:
            solved = cho_solve((self._cholesky, True), labels, check_finite=False)
            return np.broadcast_to(solved, (len(times), *labels.shape))
        (values, vectors), kept = self._eigen, ~self._is_null(times.max(initial=0))
        values, gains = np.maximum(values[kept], 1e-300), np.zeros((len(times), self._count, 1))
        with np.errstate(over="ignore", under="ignore"):
            gains[:, kept, 0] = -np.expm1(-np.outer(times / self._count, values)) / values
        along = np.moveaxis(gains * (vectors.T @ labels), 0, 1)
        return np.moveaxis(np.tensordot(vectors, along, 1), 1, 0)

    def left_out(self, labels: Floats) -> Floats:
        """Return each row's residual under the fit to all others: (Θ̃⁻¹b)_i/(Θ̃⁻¹)_ii."""
        from scipy.linalg import lapack

        weights = self.weights(labels, np.array([np.inf]))[0]
        if self._cholesky is not None:
            checks.memory(8 * self._count**2, "the leave-one-out error", "use fewer rows")
            inverse, _ = lapack.dpotri(self._cholesky, lower=True)
            return np.asarray(weights / inverse.diagonal()[:, None])
        (values, vectors), is_null = self._eigen, self._is_null(np.inf)
        null, diagonal = vectors[:, is_null], vectors[:, ~is_null] ** 2 @ (1 / values[~is_null])
        shares = (null**2).sum(axis=1)
        depends = (
            shares > _IN_NULL_SPACE
        )  # there the term null·nullᵀ/ridge of Θ̃⁻¹ outgrows the rest
        residuals = np.where(depends[:, None], null @ (null.T @ labels), weights)
        return np.asarray(residuals / np.where(depends, shares, diagonal)[:, None])
