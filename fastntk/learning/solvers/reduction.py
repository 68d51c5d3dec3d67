"""A regression on dependent rows, as one on the independent rows alone.

Let every function's values at all rows be A times those at the kept rows, so that Θ = A·G·Aᵀ. With
M = AᵀA, the part of (Θ + ridge·I)⁻¹y that predictions depend on is

    A M⁻¹ (G + ridge·M⁻¹)⁻¹ ȳ,        ȳ = M⁻¹Aᵀy.

That holds for no ridge too. For m equal rows it says to fit their mean with an m-th of the ridge.
The rows of A are I at the kept rows and T at the others, so M = I + TᵀT.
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
_FITTED = 1e-5  # of the largest label; float32 leaves less than this


def _quickest(matrix: Any) -> Any:
    """Return a sparse array as CSR, or as a dense one if that is quicker."""
    return matrix.toarray() if matrix.nnz > _DENSE * np.prod(matrix.shape) else matrix.tocsr()


def _inverse_of_one_plus(square: Any) -> Any:
    """Return (I + square)⁻¹, for a CSR array that falls apart into blocks."""
    from scipy import linalg, sparse

    _, blocks = sparse.csgraph.connected_components(square, directed=False)
    is_alone = np.bincount(blocks)[blocks] == 1
    alone, joined = np.flatnonzero(is_alone), np.flatnonzero(~is_alone)
    rows, columns, values = [alone], [alone], [1 / (1 + square.diagonal()[alone])]
    joined = joined[np.argsort(blocks[joined], kind="stable")]
    for members in (
        np.split(joined, np.flatnonzero(np.diff(blocks[joined])) + 1) if len(joined) else ()
    ):
        identity = np.eye(len(members))
        factor = linalg.cho_factor(identity + square[members][:, members].toarray())
        rows.append(np.repeat(members, len(members)))
        columns.append(np.tile(members, len(members)))
        values.append(linalg.cho_solve(factor, identity).ravel())
    places = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.concatenate(values), places), square.shape)


def _row_sums(matrix: Any) -> Floats:
    return np.asarray(matrix.sum(axis=1)).ravel()


class Reduction:
    """That of rows which are all kept. It changes nothing."""

    def __init__(self, dependencies: Dependencies) -> None:
        self.kept = dependencies.kept
        self._merged = dependencies.merged
        self._is_approximate = dependencies.is_approximate

    def shift(self, ridge: float) -> Any:
        """Return ridge·M⁻¹, as `Cholesky` takes it."""
        return ridge

    def times_inverse(self, columns: Floats) -> Floats:
        """Return M⁻¹·columns."""
        return columns

    def inverse_diagonal(self) -> Floats:
        return np.ones(len(self.kept))

    def means(self, labels: Floats) -> Floats:
        """Return ȳ, the kept rows' values of the functions that come closest to the labels."""
        return labels

    def extended(self, values: Floats) -> Floats:
        """Return A·values."""
        return values

    def weights_matrix(self) -> Any:
        """Return A·M⁻¹, or None for I."""
        return None

    def unfitted(self, labels: Floats) -> tuple[Floats, Floats]:
        """Return P·labels and the diagonal of P, the projection on what no function can fit."""
        return np.zeros_like(labels), np.zeros(len(labels))

    def conflict(self, labels: Floats) -> str | None:
        """Return why the labels need a direction that this has taken for rounding, if they do."""
        sizes = abs(labels).max(axis=0)
        if self._is_approximate and (abs(self.unfitted(labels)[0]) > _FITTED * sizes).any():
            return "its columns are nearly dependent, and the labels are not"
        differences = abs(labels[self._merged[:, 0]] - labels[self._merged[:, 1]])
        if (differ := (differences > _AGREEMENT * sizes).any(axis=1)).any():
            first, second = self._merged[differ.argmax()]
            return f"the rows {first} and {second} are equal but for rounding, unlike their labels"
        return None


class _OfDependentRows(Reduction):
    def __init__(self, dependencies: Dependencies) -> None:
        from scipy import sparse
        from scipy.sparse import csgraph  # noqa: F401  (which older releases do not load)

        super().__init__(dependencies)
        self._count = dependencies.combinations.shape[0]
        self._others = np.setdiff1d(np.arange(self._count), self.kept)
        self._T = _quickest(dependencies.combinations[self._others])
        self._square = sparse.csr_array(self._T.T @ self._T)
        self._sparse_inverse = (
            _inverse_of_one_plus(self._square) if len(self.kept) else self._square
        )
        self._inverse = _quickest(self._sparse_inverse)
        self._A = dependencies.combinations

    def shift(self, ridge: float) -> Any:
        return (ridge * self._sparse_inverse).tocoo() if ridge else 0.0

    def times_inverse(self, columns: Floats) -> Floats:
        return np.asarray(self._inverse @ columns)

    def inverse_diagonal(self) -> Floats:
        return np.asarray(self._inverse.diagonal())

    def means(self, labels: Floats) -> Floats:
        # As a correction to the kept rows' labels, this is exact for labels that can be fitted.
        own = labels[self.kept]
        return own + self.times_inverse(self._T.T @ (labels[self._others] - self._T @ own))

    def extended(self, values: Floats) -> Floats:
        extended = np.empty((self._count, values.shape[1]))
        extended[self.kept] = values
        extended[self._others] = self._T @ values
        return extended

    def weights_matrix(self) -> Any:
        if is_sparse(self._inverse):
            return (self._A @ self._inverse).tocsr()
        return self.extended(self._inverse)

    @cached
    def _unfitted_diagonal(self) -> Floats:
        diagonal = np.empty(self._count)
        # At the kept rows it is that of I − M⁻¹ = TᵀT·M⁻¹, which must not be formed by subtracting.
        diagonal[self.kept] = _row_sums(self._square * self._sparse_inverse)
        diagonal[self._others] = 1 - _row_sums(self._T * (self._T @ self._inverse))
        return diagonal

    def unfitted(self, labels: Floats) -> tuple[Floats, Floats]:
        residuals = np.empty_like(labels)
        residuals[self._others] = labels[self._others] - self._T @ self.means(labels)
        residuals[self.kept] = -(self._T.T @ residuals[self._others])  # as Aᵀ·residuals = 0
        return residuals, self._unfitted_diagonal


def _of(known: Dependencies) -> Reduction:
    return Reduction(known) if known.combinations is None else _OfDependentRows(known)


class Reductions:
    """Those of one operator, each found when it is first needed."""

    def __init__(self, operator: GramOperator) -> None:
        self._operator = operator

    @memoised
    def _by(self, search: dependencies.Search) -> Reduction:
        return _of(dependencies.find(self._operator, search))

    def quickest(self) -> Reduction:
        return self._by(dependencies.SEARCHES[0])

    def check_labels(self, reduction: Reduction, ridge: float, labels: Floats) -> None:
        """Refuse those that conflict with a reduction, unless the ridge makes that harmless."""
        if not conditioning.is_safe(self._operator, ridge) and (
            cause := reduction.conflict(labels)
        ):
            raise conditioning.refusal(self._operator, cause)

    def worth_trying(self, ridge: float) -> Iterator[Reduction]:
        """Yield different ones, the likeliest to give a well-conditioned system first."""
        count = len(self._operator)
        if ridge * conditioning.HARMLESS <= self._operator.trace:
            least = count + 1
            for search in dependencies.SEARCHES:
                if len((reduction := self._by(search)).kept) < least:
                    least = len(reduction.kept)
                    yield reduction
            if not ridge or len(self.quickest().kept) == count:
                return
        yield Reduction(dependencies.none(count))
