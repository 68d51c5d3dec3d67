"""Cholesky's factorisation C = L·Lᵀ, by bands of rows.

A *band* is some consecutive rows of the lower triangle, from the first column to the end of their
square block on the diagonal. Only the bands are stored, and LAPACK never sees more than one square
block. That keeps its 32-bit sizes in range, and avoids OpenBLAS's threaded `dpotrf`, which corrupts
the heap from about 16,000 rows.

The errors of the method do not depend on the scale of each row, so the condition that counts is
that of C scaled to a unit diagonal (Higham, Accuracy and Stability of Numerical Algorithms,
section 10.1).

Bands are in Fortran's order, and so are right-hand sides, which are stored transposed. Any range of
columns is then contiguous, and BLAS works on it in place.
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
_WORKING_COPIES = 3  # of those right-hand sides


def memory(count: int) -> int:
    """Return the bytes of a factor of so many rows: a triangle, and half of each square block."""
    return 4 * count * (count + min(count, BAND))


def _rows_of(band: Floats) -> slice:
    """Return the rows of the matrix that a band holds, which are also its square's columns."""
    height, width = band.shape
    return slice(width - height, width)


def _add_shift(band: Floats, shift: Any) -> None:
    """Add to a band its part of a multiple of I, or of a symmetric COO array."""
    rows = _rows_of(band)
    if is_sparse(shift):
        is_inside = (shift.row >= rows.start) & (shift.row < rows.stop) & (shift.col <= shift.row)
        band[shift.row[is_inside] - rows.start, shift.col[is_inside]] += shift.data[is_inside]
    else:
        diagonal = np.einsum("ii->i", band[:, rows])  # a view that can be written to
        diagonal += shift


def _substitute(transposed: Floats, band: Floats, first: int = 0) -> None:
    """Take one band's step of forward substitution, in place.

    The band is row j of the blocks of L. With x = (L⁻¹b)ᵀ known in the blocks before j, and 0 in
    the columns before `first`,

        x_j = (b_jᵀ − Σ_{k<j} x_k L_jkᵀ) L_jj⁻ᵀ.
    """
    from scipy.linalg import blas

    rows = _rows_of(band)
    block = transposed[:, rows]
    if first < rows.start:
        known = slice(first, rows.start)
        blas.dgemm(
            -1, transposed[:, known], band[:, known], 1, block, trans_b=True, overwrite_c=True
        )
    blas.dtrsm(1, band[:, rows], block, side=1, lower=True, trans_a=1, overwrite_b=True)


def _factorise(bands: list[Floats]) -> bool:
    """Turn C into L in place, and say whether it is positive definite.

    The blocks left of the diagonal come from forward substitution. Block by block,

        L_ij = (C_ij − Σ_{k<j} L_ik L_jkᵀ) L_jj⁻ᵀ        L_ii L_iiᵀ = C_ii − Σ_{k<i} L_ik L_ikᵀ.
    """
    from scipy.linalg import blas, lapack

    for i, band in enumerate(bands):
        for band_above in bands[:i]:
            _substitute(band, band_above)
        rows = _rows_of(band)
        square = band[:, rows]
        if rows.start:
            blas.dsyrk(-1, band[:, : rows.start], 1, square, lower=True, overwrite_c=True)
        _, has_failed = lapack.dpotrf(square, lower=True, overwrite_a=True, clean=True)
        if has_failed:
            return False
    return True


class Cholesky:
    """The factor of C = G + shift, made in the memory of the `lower_bands` of a Gram matrix G.

    The shift is a number, which stands for that multiple of I, or a symmetric COO array. If C is
    not positive definite in float64, then `exists` is False, and nothing else may be used.
    """

    def __init__(self, bands: list[Floats], shift: Any) -> None:
        self._bands = bands
        self._count = sum(map(len, bands))
        self._roots = np.empty((self._count, 1))  # of C's diagonal
        for band in bands:
            _add_shift(band, shift)
            rows = _rows_of(band)
            self._roots[rows, 0] = np.sqrt(np.maximum(band[:, rows].diagonal(), 0))
        self.exists = _factorise(bands)

    def solve(self, columns: Floats) -> Floats:
        """Return C⁻¹·columns."""
        transposed = np.array(columns.T, order="F")
        self._forward(transposed)
        self._backward(transposed)
        return transposed.T

    def _forward(self, transposed: Floats, first: int = 0) -> None:
        """Turn bᵀ into (L⁻¹b)ᵀ, where b is zero above the row `first`."""
        for band in self._bands:
            if _rows_of(band).stop > first:
                _substitute(transposed, band, first)

    def _backward(self, transposed: Floats) -> None:
        """Turn bᵀ into (L⁻ᵀb)ᵀ. Each block is solved, and then taken from those before it."""
        from scipy.linalg import blas

        for band in reversed(self._bands):
            rows = _rows_of(band)
            block = transposed[:, rows]
            blas.dtrsm(1, band[:, rows], block, side=1, lower=True, overwrite_b=True)
            if rows.start:
                earlier = slice(rows.start)
                blas.dgemm(-1, block, band[:, earlier], 1, transposed[:, earlier], overwrite_c=True)

    def inverse_diagonal(self, outer: Any = None) -> Floats:
        """Return the diagonal of B·C⁻¹·Bᵀ, for a dense or sparse B = `outer`, or else for B = I.

        Its entry for the row b of B is ‖L⁻¹b‖².
        """
        diagonal = np.zeros(self._count if outer is None else outer.shape[0])
        working_bytes = _WORKING_COPIES * 8 * _WIDTH * self._count
        checks.memory(working_bytes, "the leave-one-out error", "use fewer rows")
        for span in threads.spans(0, len(diagonal), _WIDTH):
            transposed = self._copied_rows(outer, span)
            used_columns = np.flatnonzero(transposed.any(axis=0))
            if len(used_columns):
                self._forward(transposed, first=used_columns[0])
                diagonal[span] = np.einsum("ij,ij->i", transposed, transposed)
        return diagonal

    def _copied_rows(self, outer: Any, span: slice) -> Floats:
        """Return some rows of a dense or sparse matrix, or of I for None, in Fortran's order."""
        if outer is None:
            return np.eye(span.stop - span.start, self._count, span.start, order="F")
        if is_sparse(outer):
            return np.asarray(outer[span].toarray("F"))
        return np.array(outer[span], order="F")

    @cached
    def condition(self) -> float:
        """An estimate from below of the condition number of S, which is C with a unit diagonal."""
        if not self._count:
            return 1.0
        largest = self._largest_eigenvalue()
        with np.errstate(all="ignore"):
            estimate = largest * self._norm_of_inverse()
        return estimate if math.isfinite(estimate) else math.inf

    def _largest_eigenvalue(self) -> float:
        """Bound that of S from below, by 1 and by Rayleigh's quotient of a vector of ones."""
        column_sums = np.zeros(self._count)  # of the factor of S
        for band in self._bands:
            rows = _rows_of(band)
            column_sums[: rows.stop] += np.einsum("i,ij->j", 1 / self._roots[rows, 0], band)
        return max(float(np.mean(column_sums**2)), 1.0)

    def _norm_of_inverse(self) -> float:
        """Bound ‖S⁻¹‖ from below, by inverse iteration from a random vector."""
        vector = np.random.default_rng(0).standard_normal((self._count, 1))
        for _ in range(_INVERSE_ITERATIONS):
            unit_vector = vector / np.linalg.norm(vector)
            vector = self._roots * self.solve(self._roots * unit_vector)
        return float(np.linalg.norm(vector))
