"""A regression on dependent rows, as one on the independent rows alone.

Let every function's values at all rows be A times those at the kept rows, so that Θ = A·G·Aᵀ for
the Gram matrix G of the kept rows. With M = AᵀA, the part of (Θ + ridge·I)⁻¹y that predictions
depend on is

    A M⁻¹ (G + ridge·M⁻¹)⁻¹ ȳ,        ȳ = M⁻¹Aᵀy.

That holds for no ridge too. For m equal rows it says to fit their mean with an m-th of the ridge.
The rows of A are I at the kept rows and T at the dependent ones, so M = I + TᵀT. What no function
can fit is P·y, for the projection P = I − A M⁻¹Aᵀ. See "Solvers" in docs/methods.md.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Floats
from fastntk.gram.data import is_sparse
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import conditioning, dependencies
from fastntk.learning.solvers.dependencies import Dependencies

_DENSE = 0.05  # the share of stored entries from which BLAS beats sparse products
_AGREEMENT = 1e-8  # of the largest label, between rows that count as equal
_FITTED = 1e-5  # of the largest label; float32's rounding leaves less than this unfitted


class Reduction:
    """The operations with A, M and P. This base class keeps every row, so that A = M = I."""

    def __init__(self, count: int) -> None:
        self.kept = np.arange(count)

    def shift(self, ridge: float) -> Any:
        """Return ridge·M⁻¹, as `Cholesky` takes it."""
        return ridge

    def inverse_product(self, columns: Floats) -> Floats:
        """Return M⁻¹·columns."""
        return columns

    def inverse_diagonal(self) -> Floats:
        """Return the diagonal of M⁻¹."""
        return np.ones(len(self.kept))

    def reduced_labels(self, labels: Floats) -> Floats:
        """Return ȳ, the kept rows' values of the functions that come closest to the labels."""
        return labels

    def extended(self, values: Floats) -> Floats:
        """Return A·values."""
        return values

    def weights_matrix(self) -> Any:
        """Return A·M⁻¹ as a dense or sparse matrix, or None for I."""
        return None

    def unfitted(self, labels: Floats) -> Floats:
        """Return P·labels."""
        return np.zeros_like(labels)

    def unfitted_diagonal(self) -> Floats:
        """Return the diagonal of P."""
        return np.zeros(len(self.kept))

    def log_determinant(self) -> float:
        """Return log det M."""
        return 0.0

    def alpha(self, kept_weights: Floats, labels: Floats, ridge: float) -> Floats:
        """Return (Θ + ridge·I)⁻¹y, given (G + ridge·M⁻¹)⁻¹ȳ. With no ridge it is Θ⁺y."""
        alpha = self.extended(self.inverse_product(kept_weights))
        return alpha + self.unfitted(labels) / ridge if ridge else alpha

    def left_out_residuals(
        self, labels: Floats, ridge: float, solution: Floats, inverse_diagonal: Floats
    ) -> Floats:
        """Return each row's residual under the fit to all the others.

        Let S = B (G + ridge·M⁻¹)⁻¹ Bᵀ for B = A M⁻¹. This takes S·y and the diagonal of S. The
        residuals of the whole fit are R·y, for R = P + ridge·S, and leaving row i out divides its
        residual by R_ii. Where P_ii = 0 the ridge cancels, so 1 stands for it, and a ridge of 0 is
        no obstacle.
        """
        projection_diagonal = self.unfitted_diagonal()
        ridges = np.where(projection_diagonal > 0, ridge, 1.0)
        residuals = self.unfitted(labels) + ridges[:, None] * solution
        residual_diagonal = projection_diagonal + ridges * inverse_diagonal
        return np.asarray(residuals / residual_diagonal[:, None])

    def conflict(self, labels: Floats) -> str | None:
        """Return why the labels need a direction that was taken for rounding, if they do."""
        return None


class _WithDependentRows(Reduction):
    """The same operations where some rows are dropped."""

    def __init__(self, known: Dependencies) -> None:
        from scipy import sparse

        self.kept = known.kept
        self._known = known
        self._A = known.combinations
        self._count = self._A.shape[0]
        self._dependent = np.setdiff1d(np.arange(self._count), self.kept)
        self._T = _in_quickest_form(self._A[self._dependent])
        self._T_squared = sparse.csr_array(self._T.T @ self._T)  # TᵀT
        self._sparse_inverse = _inverse_of_one_plus(self._T_squared)  # M⁻¹
        self._inverse = _in_quickest_form(self._sparse_inverse)

    def shift(self, ridge: float) -> Any:
        return (ridge * self._sparse_inverse).tocoo() if ridge else 0.0

    def inverse_product(self, columns: Floats) -> Floats:
        return np.asarray(self._inverse @ columns)

    def inverse_diagonal(self) -> Floats:
        return np.asarray(self._inverse.diagonal())

    def reduced_labels(self, labels: Floats) -> Floats:
        # As a correction to the kept rows' labels, this is exact for labels that can be fitted.
        kept_labels = labels[self.kept]
        misses = labels[self._dependent] - self._T @ kept_labels
        return kept_labels + self.inverse_product(self._T.T @ misses)

    def extended(self, values: Floats) -> Floats:
        extended = np.empty((self._count, values.shape[1]))
        extended[self.kept] = values
        extended[self._dependent] = self._T @ values
        return extended

    def weights_matrix(self) -> Any:
        if is_sparse(self._inverse):
            return (self._A @ self._inverse).tocsr()
        return self.extended(self._inverse)

    def unfitted(self, labels: Floats) -> Floats:
        residuals = np.empty_like(labels)
        residuals[self._dependent] = labels[self._dependent] - self._T @ self.reduced_labels(labels)
        residuals[self.kept] = -(self._T.T @ residuals[self._dependent])  # as Aᵀ·residuals = 0
        return residuals

    def unfitted_diagonal(self) -> Floats:
        diagonal = np.empty(self._count)
        # At the kept rows P is I − M⁻¹ = TᵀT·M⁻¹, which would lose its digits by subtraction.
        diagonal[self.kept] = _row_sums(self._T_squared * self._sparse_inverse)
        diagonal[self._dependent] = 1 - _row_sums(self._T * (self._T @ self._inverse))
        return diagonal

    def log_determinant(self) -> float:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        if not len(self.kept):
            return 0.0
        M = sparse.csc_matrix(self._T_squared + sparse.identity(len(self.kept)))
        return float(np.log(abs(splu(M).U.diagonal())).sum())

    def conflict(self, labels: Floats) -> str | None:
        sizes = abs(labels).max(axis=0)
        if self._known.is_approximate and (abs(self.unfitted(labels)) > _FITTED * sizes).any():
            return "its columns are nearly dependent, and the labels are not"
        firsts, seconds = self._known.merged.T
        differences = abs(labels[firsts] - labels[seconds])
        disagrees = (differences > _AGREEMENT * sizes).any(axis=1)
        if disagrees.any():
            first, second = self._known.merged[disagrees.argmax()]
            return f"the rows {first} and {second} are equal but for rounding, unlike their labels"
        return None


def _in_quickest_form(matrix: Any) -> Any:
    """Return a sparse array as CSR, or as a dense one if its products are quicker that way."""
    if matrix.nnz > _DENSE * np.prod(matrix.shape):
        return matrix.toarray()
    return matrix.tocsr()


def _row_sums(matrix: Any) -> Floats:
    return np.asarray(matrix.sum(axis=1)).ravel()


def _inverse_of_one_plus(square: Any) -> Any:
    """Return (I + square)⁻¹, for a semidefinite CSR array that falls apart into small blocks."""
    from scipy import linalg, sparse
    from scipy.sparse import csgraph

    if not square.shape[0]:
        return square
    _, block_numbers = csgraph.connected_components(square, directed=False)
    alone = np.flatnonzero(np.bincount(block_numbers)[block_numbers] == 1)
    rows = [alone]
    columns = [alone]
    values = [1 / (1 + square.diagonal()[alone])]
    for members in dependencies.groups_of_several(block_numbers):
        identity = np.eye(len(members))
        factor = linalg.cho_factor(identity + square[members][:, members].toarray())
        rows.append(np.repeat(members, len(members)))
        columns.append(np.tile(members, len(members)))
        values.append(linalg.cho_solve(factor, identity).ravel())
    coordinates = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.concatenate(values), coordinates), square.shape)


class Reductions:
    """The reductions of one operator by ever harder searches, each made when first needed."""

    def __init__(self, operator: GramOperator) -> None:
        self._operator = operator

    @memoised
    def _by(self, search: dependencies.Search) -> Reduction:
        known = dependencies.find(self._operator, search)
        return self._trivial if known is None else _WithDependentRows(known)

    @cached
    def _trivial(self) -> Reduction:
        return Reduction(len(self._operator))

    def quickest(self) -> Reduction:
        """Return the reduction by the cheapest search."""
        return self._by(dependencies.SEARCHES[0])

    def rank(self) -> int:
        """Return the rank of Θ, as far as the kernel's form shows it in exact arithmetic."""
        return len(self._by(dependencies.Search()).kept)

    def worth_trying(self, ridge: float) -> Iterator[Reduction]:
        """Yield different reductions, the likeliest to give a well-conditioned system first."""
        if ridge * conditioning.HARMLESS > self._operator.trace:
            yield self._trivial
            return
        fewest_kept = len(self._operator) + 1
        for search in dependencies.SEARCHES:
            reduction = self._by(search)
            if len(reduction.kept) < fewest_kept:
                fewest_kept = len(reduction.kept)
                yield reduction
        if ridge and self.quickest() is not self._trivial:
            yield self._trivial  # in which the ridge alone may do

    def check_labels(self, reduction: Reduction, ridge: float, labels: Floats) -> None:
        """Refuse labels that conflict with a reduction, unless the ridge makes that harmless."""
        if conditioning.is_safe(self._operator, ridge):
            return
        cause = reduction.conflict(labels)
        if cause:
            raise conditioning.refusal(self._operator, cause)
