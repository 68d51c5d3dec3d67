"""What `fit` computes, straight from its definitions, on a Gram matrix in mpmath.

With A = K + ridge·I on the n training rows, gradient flow on the labels y has at time t the weights
α = A⁻¹(I − e^(−At/n)) y, and predicts Σ α_i K(x_i, z) at a row z. No ridge stands for the limit of
a vanishing one, so a ridge far below float64's reach is added.
"""

from collections.abc import Sequence
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.tools import context

DIGITS = 110  # that the Gram matrix needs, for K(x, x) up to 1e40 apart
_VANISHING = 35  # the digits by which the vanishing ridge is below the least K(x, x)


class Regression:
    """Training on the first rows of a Gram matrix, one for each label."""

    def __init__(
        self, gram: Sequence[Sequence[Big]], labels: Sequence[float], ridge: float
    ) -> None:
        big = self._big = context(DIGITS + 10)
        self._gram = big.matrix(gram)
        self._labels = labels
        self._training_rows = range(len(labels))
        self._has_ridge = bool(ridge)
        least_diagonal = min((row[i] for i, row in enumerate(gram) if row[i]), default=1)
        self._ridge = big.mpf(ridge) or big.convert(least_diagonal) / 10**_VANISHING

    def _block(self, rows: Sequence[int], columns: Sequence[int]) -> Any:
        return self._big.matrix([[self._gram[i, j] for j in columns] for i in rows])

    def _with_ridge(self, rows: Sequence[int]) -> Any:
        """Return A on some rows."""
        return self._block(rows, rows) + self._ridge * self._big.eye(len(rows))

    def _labels_of(self, rows: Sequence[int]) -> Any:
        return self._big.matrix([self._labels[i] for i in rows])

    def _weights(self, time: float) -> Any:
        """Return α, by the eigenvectors of A."""
        big = self._big
        rows = self._training_rows
        eigenvalues, vectors = big.eigsy(self._with_ridge(rows))
        gains = big.diag([-big.expm1(-x * time / len(rows)) / x for x in eigenvalues])
        return vectors * (gains * (vectors.T * self._labels_of(rows)))

    def predictions(self, time: float) -> list[Big]:
        """Return the prediction at every row of the Gram matrix, after a time that may be inf."""
        against_training = self._block(range(self._gram.rows), self._training_rows)
        return list(against_training * self._weights(time))

    def sizes(self, time: float) -> list[Big]:
        """Return the scale of each prediction: at a new row z, √K(z, z) times the function's norm.

        At a training row it is the largest label, unless the prediction is larger.
        """
        big = self._big
        count = len(self._labels)
        fitted = self.predictions(time)[:count]
        largest_label = max(map(abs, self._labels))
        at_training_rows = [max(abs(value), largest_label) for value in fitted]
        norm = big.sqrt(abs(big.fdot(self._weights(time), fitted)))
        at_new_rows = [norm * big.sqrt(self._gram[i, i]) for i in range(count, self._gram.rows)]
        return at_training_rows + at_new_rows

    def _scaled_eigenvalues(self, matrix: Any) -> list[Big]:
        """Return the ascending eigenvalues of a matrix, after scaling it to a unit diagonal."""
        big = self._big
        scales = big.diag([1 / big.sqrt(matrix[i, i]) for i in range(matrix.rows)])
        return sorted(big.eigsy(scales * matrix * scales, eigvals_only=True))

    def condition(self, without: int | None = None) -> Big:
        """Return the condition number of A scaled to a unit diagonal, perhaps without one row.

        With no ridge, the eigenvalues that are zero in K do not count.
        """
        rows = [i for i in self._training_rows if self._gram[i, i] and i != without]
        if not rows:
            return self._big.one
        eigenvalues = self._scaled_eigenvalues(self._with_ridge(rows))
        nullity = 0
        if not self._has_ridge:
            noise = self._big.mpf(10) ** (_VANISHING - DIGITS)
            nullity = sum(x < noise for x in self._scaled_eigenvalues(self._block(rows, rows)))
        return eigenvalues[-1] / eigenvalues[nullity]

    def loo_error(self) -> Big:
        """Return the mean squared error at a row that is left out, by fitting the others anew."""
        squares = []
        for left_out, label in enumerate(self._labels):
            others = [i for i in self._training_rows if i != left_out]
            weights = self._big.lu_solve(self._with_ridge(others), self._labels_of(others))
            (prediction,) = self._block([left_out], others) * weights
            squares.append((prediction - label) ** 2)
        return sum(squares) / len(squares)
