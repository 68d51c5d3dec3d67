"""What `fit` computes, straight from its definitions, on a Gram matrix in mpmath.

No ridge stands for the limit of a vanishing one, so a ridge far below float64's reach is added.
"""

from collections.abc import Sequence
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.tools import context

DIGITS = 110  # that the Gram matrix needs, for K(x, x) up to 1e40 apart
_VANISHING = 35  # digits below the least K(x, x), of that ridge


class Regression:
    """Training on the first rows of a Gram matrix, one for each label."""

    def __init__(
        self, gram: Sequence[Sequence[Big]], labels: Sequence[float], ridge: float
    ) -> None:
        big = self._big = context(DIGITS + 10)
        self._gram = big.matrix(gram)
        self._labels = labels
        self._has_ridge = bool(ridge)
        least = min((row[i] for i, row in enumerate(gram) if row[i]), default=1)
        self._ridge = big.mpf(ridge) or big.convert(least) / 10**_VANISHING

    def _block(self, down: Sequence[int], across: Sequence[int]) -> Any:
        return self._big.matrix([[self._gram[i, j] for j in across] for i in down])

    def _system(self, rows: Sequence[int]) -> tuple[Any, Any]:
        matrix = self._block(rows, rows) + self._ridge * self._big.eye(len(rows))
        return matrix, self._big.matrix([self._labels[i] for i in rows])

    def _weights(self, time: float) -> Any:
        big, count = self._big, len(self._labels)
        matrix, labels = self._system(range(count))
        values, vectors = big.eigsy(matrix)
        gains = big.diag([-big.expm1(-x * time / count) / x for x in values])
        return vectors * (gains * (vectors.T * labels))

    def predictions(self, time: float) -> list[Big]:
        """Return those at every row of the Gram matrix, after a time that may be inf."""
        across = self._block(range(self._gram.rows), range(len(self._labels)))
        return list(across * self._weights(time))

    def sizes(self, time: float) -> list[Big]:
        """Return the scale of each prediction: at a new row z, √K(z, z) times the function's norm.

        At a training row it is the largest label, unless the prediction is larger.
        """
        count, predictions = len(self._labels), self.predictions(time)
        norm = self._big.sqrt(abs(self._big.fdot(self._weights(time), predictions[:count])))
        largest = max(map(abs, self._labels))
        new = [norm * self._big.sqrt(self._gram[i, i]) for i in range(count, self._gram.rows)]
        return [max(abs(x), largest) for x in predictions[:count]] + new

    def condition(self, without: int | None = None) -> Big:
        """Return that of the system scaled to a unit diagonal; with no ridge, less its zeros."""
        big = self._big
        trained = [i for i in range(len(self._labels)) if self._gram[i, i] and i != without]
        if not trained:
            return big.one
        matrix, _ = self._system(trained)
        scales = big.diag([1 / big.sqrt(matrix[i, i]) for i in range(len(trained))])
        ridged = big.eigsy(scales * matrix * scales, eigvals_only=True)
        if self._has_ridge:
            return max(ridged) / min(ridged)
        scales = big.diag([1 / big.sqrt(self._gram[i, i]) for i in trained])
        plain = big.eigsy(scales * self._block(trained, trained) * scales, eigvals_only=True)
        zeros = sum(value < big.mpf(10) ** (_VANISHING - DIGITS) for value in plain)
        return max(ridged) / sorted(ridged)[zeros]

    def loo_error(self) -> Big:
        """Return the mean squared error of each row, by fitting all the others anew."""
        squares = []
        for out, label in enumerate(self._labels):
            others = [i for i in range(len(self._labels)) if i != out]
            weights = self._big.lu_solve(*self._system(others))
            squares.append(((self._block([out], others) * weights)[0] - label) ** 2)
        return sum(squares) / len(squares)
