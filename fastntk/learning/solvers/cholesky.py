"""Cholesky's factorisation C = L·Lᵀ, by bands of rows.

Only the lower triangle is stored, and LAPACK never sees more than one band's square block. That
keeps its 32-bit sizes in range, and avoids OpenBLAS's threaded `dpotrf`, which corrupts the heap
from about 16,000 rows. The errors of the method do not depend on the scale of each row, so the
condition that counts is that of C scaled to a unit diagonal (Higham, Accuracy and Stability of
Numerical Algorithms, section 10.1).
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.gram.data import is_sparse

BAND = 1536  # rows; a multiple of the Gram tiles' side, at which BLAS is near its peak
_INVERSE_ITERATIONS = 3  # which find the least eigenvalue within a factor of about n^(1/6)
_WIDTH = 256  # right-hand sides that are in hand at a time


def memory(count: int) -> int:
    """Return the bytes of a factor of so many rows."""
    return 4 * count * (count + min(count, BAND))


def _rows_of(band: Floats) -> slice:
    height, width = band.shape
    return slice(width - height, width)


def _factorise(bands: list[Floats]) -> bool:
    """Turn C into L, and say whether it is positive definite. Block by block,

    L_ij = (C_ij − Σ_{k<j} L_ik L_jkᵀ) L_jj⁻ᵀ        L_ii L_iiᵀ = C_ii − Σ_{k<i} L_ik L_ikᵀ.
    """
    from scipy.linalg import blas, lapack

    for i, band in enumerate(bands):
        for above in bands[:i]:
            columns = _rows_of(above)
            block = band[:, columns]
            if done := columns.start:
                left, right = band[:, :done], above[:, :done]
                blas.dgemm(-1, left, right, 1, block, trans_b=True, overwrite_c=True)
            blas.dtrsm(1, above[:, columns], block, side=1, lower=True, trans_a=1, overwrite_b=True)
        square = band[:, _rows_of(band)]
        if done := _rows_of(band).start:
            blas.dsyrk(-1, band[:, :done], 1, square, lower=True, overwrite_c=True)
        _, failed = lapack.dpotrf(square, lower=True, overwrite_a=True, clean=True)
        if failed:
            return False
    return True


class Cholesky:
    """The factor of a Gram matrix, given as `lower_bands` that it overwrites, plus a `shift`.

    The shift is a number, which stands for that multiple of I, or a symmetric COO array.
    """

    def __init__(self, bands: list[Floats], shift: Any) -> None:
        self._bands = bands
        self._count = sum(map(len, bands))
        self._roots = np.empty((self._count, 1))  # of C's diagonal
        for band in bands:
            rows = _rows_of(band)
            if is_sparse(shift):
                inside = (
                    (shift.row >= rows.start) & (shift.row < rows.stop) & (shift.col <= shift.row)
                )
                band[shift.row[inside] - rows.start, shift.col[inside]] += shift.data[inside]
            else:
                np.einsum("ii->i", band[:, rows])[:] += shift
            self._roots[rows, 0] = np.sqrt(np.maximum(band[:, rows].diagonal(), 0))
        self.exists = _factorise(bands)

    def _forward(self, turned: Floats, first: int = 0) -> None:
        """Turn bᵀ into (L⁻¹b)ᵀ, where b is zero above the row `first`."""
        from scipy.linalg import blas

        for band in self._bands:
            rows = _rows_of(band)
            if rows.stop <= first:
                continue
            block, known = turned[:, rows], slice(first, rows.start)
            if first < rows.start:
                left, right = turned[:, known], band[:, known]
                blas.dgemm(-1, left, right, 1, block, trans_b=True, overwrite_c=True)
            blas.dtrsm(1, band[:, rows], block, side=1, lower=True, trans_a=1, overwrite_b=True)

    def _backward(self, turned: Floats) -> None:
        """Turn bᵀ into (L⁻ᵀb)ᵀ."""
        from scipy.linalg import blas

        for band in reversed(self._bands):
            rows = _rows_of(band)
            block = turned[:, rows]
            blas.dtrsm(1, band[:, rows], block, side=1, lower=True, overwrite_b=True)
            if rest := rows.start:
                blas.dgemm(-1, block, band[:, :rest], 1, turned[:, :rest], overwrite_c=True)

    def solve(self, columns: Floats) -> Floats:
        """Return C⁻¹·columns."""
        turned = np.array(columns.T, order="F")  # in which each band's share is contiguous
        self._forward(turned)
        self._backward(turned)
        return turned.T

    def inverse_diagonal(self, outer: Any = None) -> Floats:
        """Return the diagonal of B·C⁻¹·Bᵀ, for a dense or sparse B = `outer`, or else for B = I."""
        diagonal = np.zeros(self._count if outer is None else outer.shape[0])
        checks.memory(3 * 8 * _WIDTH * self._count, "the leave-one-out error", "use fewer rows")
        for some in threads.spans(0, len(diagonal), _WIDTH):
            if outer is None:
                turned = np.eye(some.stop - some.start, self._count, some.start, order="F")
            else:
                turned = outer[some].toarray("F") if is_sparse(outer) else outer[some].copy("F")
            if len(used := np.flatnonzero(turned.any(axis=0))):
                self._forward(turned, used[0])
                diagonal[some] = np.einsum("ij,ij->i", turned, turned)
        return diagonal

    @cached
    def condition(self) -> float:
        """An estimate from below of the condition number of C, scaled to a unit diagonal."""
        if not self.exists:
            return math.inf
        if not self._count:
            return 1.0
        column_sums = np.zeros(self._count)
        for band in self._bands:
            rows = _rows_of(band)
            column_sums[: rows.stop] += np.einsum("i,ij->j", 1 / self._roots[rows, 0], band)
        largest = max(
            float(np.mean(column_sums**2)), 1.0
        )  # Rayleigh's quotient of a vector of ones
        vector = np.random.default_rng(0).standard_normal((self._count, 1))
        with np.errstate(all="ignore"):
            for _ in range(_INVERSE_ITERATIONS):
                vector = self._roots * self.solve(self._roots * (vector / np.linalg.norm(vector)))
            estimate = float(largest * np.linalg.norm(vector))
        return estimate if math.isfinite(estimate) else math.inf
