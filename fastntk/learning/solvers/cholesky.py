"""Cholesky's factorisation C = L·Lᵀ, by bands of rows.

A *band* is some consecutive rows of the lower triangle, from the first column to the end of their
square block on the diagonal. Only the bands are stored, and LAPACK never sees more than one square
block. That keeps its 32-bit sizes in range, and avoids OpenBLAS's threaded `dpotrf`, which corrupts
the heap from about 16,000 rows.

The errors of the method do not depend on the scale of each row, so the condition that counts is
that of C scaled to a unit diagonal (Higham, Accuracy and Stability of Numerical Algorithms,
section 10.1). That matrix is called S.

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


def rows_of(band: Floats) -> slice:
    """Return the rows of the matrix that a band holds, which are also its square's columns."""
    height, width = band.shape
    return slice(width - height, width)


def add_shift(bands: list[Floats], shift: Any) -> None:
    """Add to a matrix a multiple of I, given as that number, or a symmetric COO array."""
    for band in bands:
        rows = rows_of(band)
        if is_sparse(shift):
            is_inside = (shift.row >= rows.start) & (shift.row < rows.stop)
            is_inside &= shift.col <= shift.row
            band[shift.row[is_inside] - rows.start, shift.col[is_inside]] += shift.data[is_inside]
        else:
            diagonal = np.einsum("ii->i", band[:, rows])  # a view that can be written to
            diagonal += shift


def diagonal_roots(bands: list[Floats]) -> Floats:
    """Return the roots of a matrix's diagonal, as a column."""
    diagonal = np.concatenate([np.empty(0), *(band[:, rows_of(band)].diagonal() for band in bands)])
    return np.asarray(np.sqrt(np.maximum(diagonal, 0))[:, None])


def _routine(name: str, band: Floats) -> Any:
    """Return a routine of BLAS, for a band's type of float."""
    from scipy import linalg

    return linalg.get_blas_funcs(name, dtype=band.dtype)


def product(bands: list[Floats], columns: Floats) -> Floats:
    """Return a symmetric matrix times some columns."""
    from scipy.linalg import blas

    total = np.zeros_like(columns)
    for band in bands:
        rows = rows_of(band)
        total[rows] += blas.dsymm(1, band[:, rows], columns[rows], lower=True)
        if rows.start:
            earlier = slice(rows.start)
            total[rows] += blas.dgemm(1, band[:, earlier], columns[earlier])
            total[earlier] += blas.dgemm(1, band[:, earlier], columns[rows], trans_a=True)
    return total


def _substitute(transposed: Floats, band: Floats, first: int = 0) -> None:
    """Take one band's step of forward substitution, in place.

    The band is row j of the blocks of L. With x = (L⁻¹b)ᵀ known in the blocks before j, and 0 in
    the columns before `first`,

        x_j = (b_jᵀ − Σ_{k<j} x_k L_jkᵀ) L_jj⁻ᵀ.
    """
    gemm = _routine("gemm", band)
    trsm = _routine("trsm", band)
    rows = rows_of(band)
    block = transposed[:, rows]
    if first < rows.start:
        known = slice(first, rows.start)
        gemm(-1, transposed[:, known], band[:, known], 1, block, trans_b=True, overwrite_c=True)
    trsm(1, band[:, rows], block, side=1, lower=True, trans_a=1, overwrite_b=True)


def _factorise(band: Floats, bands_above: list[Floats]) -> bool:
    """Turn a band of C into one of L in place, and say whether C is positive definite so far.

    The blocks left of the diagonal come from forward substitution. Block by block,

        L_ij = (C_ij − Σ_{k<j} L_ik L_jkᵀ) L_jj⁻ᵀ        L_ii L_iiᵀ = C_ii − Σ_{k<i} L_ik L_ikᵀ.
    """
    from scipy import linalg

    syrk = _routine("syrk", band)
    potrf = linalg.get_lapack_funcs("potrf", dtype=band.dtype)
    for band_above in bands_above:
        _substitute(band, band_above)
    rows = rows_of(band)
    square = band[:, rows]
    if rows.start:
        syrk(-1, band[:, : rows.start], 1, square, lower=True, overwrite_c=True)
    _, has_failed = potrf(square, lower=True, overwrite_a=True, clean=True)
    return not has_failed


class Cholesky:
    """The factor of C, made in the memory of its bands, and in their type of float.

    If C is not positive definite in that type, or its pivots show a condition number past `worst`,
    then `exists` is False, and nothing else may be used.
    """

    def __init__(self, bands: list[Floats], worst: float = math.inf) -> None:
        self._bands = bands
        self._count = sum(map(len, bands))
        self._roots = diagonal_roots(bands)
        self._column_sums = np.zeros(self._count)  # of the factor of S
        self.exists = all(self._add_band(i, worst) for i in range(len(bands)))

    def _add_band(self, i: int, worst: float) -> bool:
        band = self._bands[i]
        if not _factorise(band, self._bands[:i]):
            return False
        rows = rows_of(band)
        over_roots = 1 / self._roots[rows, 0]
        self._column_sums[: rows.stop] += _routine("gemv", band)(1, band, over_roots, trans=True)
        least_pivot = (band[:, rows].diagonal() * over_roots).min()
        return bool(self.largest_eigenvalue / worst <= least_pivot**2)

    @property
    def largest_eigenvalue(self) -> float:
        """A bound from below on that of S, by 1 and by Rayleigh's quotient of a vector of ones."""
        return max(float(np.mean(self._column_sums**2)), 1.0)

    def solve(self, columns: Floats) -> Floats:
        """Return C⁻¹·columns."""
        transposed = np.array(columns.T, self._bands[0].dtype if self._bands else float, order="F")
        self._forward(transposed)
        self._backward(transposed)
        return transposed.T

    def _forward(self, transposed: Floats, first: int = 0) -> None:
        """Turn bᵀ into (L⁻¹b)ᵀ, where b is zero above the row `first`."""
        for band in self._bands:
            if rows_of(band).stop > first:
                _substitute(transposed, band, first)

    def _backward(self, transposed: Floats) -> None:
        """Turn bᵀ into (L⁻ᵀb)ᵀ. Each block is solved, and then taken from those before it."""
        for band in reversed(self._bands):
            gemm = _routine("gemm", band)
            trsm = _routine("trsm", band)
            rows = rows_of(band)
            block = transposed[:, rows]
            trsm(1, band[:, rows], block, side=1, lower=True, overwrite_b=True)
            if rows.start:
                earlier = slice(rows.start)
                gemm(-1, block, band[:, earlier], 1, transposed[:, earlier], overwrite_c=True)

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

    def quadratic_forms(self, columns: Floats) -> Floats:
        """Return bᵀC⁻¹b = ‖L⁻¹b‖² for each column b, which may be overwritten."""
        transposed = np.asfortranarray(columns.T)
        self._forward(transposed)
        return np.asarray(np.einsum("ij,ij->i", transposed, transposed))

    def _copied_rows(self, outer: Any, span: slice) -> Floats:
        """Return some rows of a dense or sparse matrix, or of I for None, in Fortran's order."""
        if outer is None:
            return np.eye(span.stop - span.start, self._count, span.start, order="F")
        if is_sparse(outer):
            return np.asarray(outer[span].toarray("F"))
        return np.array(outer[span], order="F")

    def log_determinant(self) -> float:
        """Return log det C."""
        return 2 * math.fsum(
            np.log(band[:, rows_of(band)].diagonal()).sum() for band in self._bands
        )

    @cached
    def condition(self) -> float:
        """An estimate from below of the condition number of S."""
        if not self._count:
            return 1.0
        with np.errstate(all="ignore"):
            estimate = self.largest_eigenvalue * self._norm_of_inverse()
        return estimate if math.isfinite(estimate) else math.inf

    def _norm_of_inverse(self) -> float:
        """Bound ‖S⁻¹‖ from below, by inverse iteration from a random vector."""
        vector = np.random.default_rng(0).standard_normal((self._count, 1))
        for _ in range(_INVERSE_ITERATIONS):
            unit_vector = vector / np.linalg.norm(vector)
            vector = self._roots * self.solve(self._roots * unit_vector)
        return float(np.linalg.norm(vector))
