"""Predictions Θ_ZX·α at new rows Z, from any solver's weights α.

Θ_ZX is computed a band of rows at a time, and never kept. At a training row that is far longer than
others, the terms of that product are far larger than their sum. So where the rows differ much in
scale, a new row that equals a training row takes the solver's fitted value.
"""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.learning.lookup import RowIndex
from fastntk.learning.solvers import Solver, conditioning

_BAND = 1 << 22  # entries of Θ_ZX, or of its product, in hand at a time
_WEIGHT_COPIES = 4  # that a solver holds at once


class Predictor:
    """The predictions of one solver. Call `at` under `allowance.for_blas`."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._operator = solver.operator

    def at(self, new_rows: Any, times: Floats) -> Floats:
        """Return the predictions by time, new row and output."""
        new_count = new_rows.shape[0]
        count, outputs = self._solver.labels.shape
        columns = len(times) * outputs
        _check_memory(new_count, count, columns)

        predictions = np.empty((len(times), new_count, outputs))
        # With the outputs of all times side by side, one product serves them all.
        weights = self._solver.weights(times).swapaxes(0, 1).reshape(count, columns)
        for band in threads.spans(0, new_count, _BAND // max(count, columns) + 1):
            values = self._operator.beside(new_rows[band]) @ weights
            predictions[:, band] = values.reshape(len(values), len(times), outputs).swapaxes(0, 1)

        if self._training_rows is not None and predictions.size:
            matches = self._training_rows.find(new_rows)
            is_known = matches >= 0
            if is_known.any():
                predictions[:, is_known] = self._solver.fitted(times)[:, matches[is_known]]
        return predictions

    @cached
    def _training_rows(self) -> RowIndex | None:
        """An index of the training rows, if their scales differ so much that it is needed."""
        if not conditioning.is_graded(self._operator.diagonal):
            return None
        return RowIndex(self._operator.rows)


def gradients(kernel: GramKernel, solver: Solver, new_rows: Any, times: Floats) -> Floats:
    """Return the predictions' gradients by time, new row, output and coordinate."""
    count, outputs = solver.labels.shape
    shape = len(times), outputs, new_rows.shape[0], solver.operator.rows.shape[1]
    if 0 in shape:
        return np.empty(shape).swapaxes(1, 2)
    sets = solver.weights(times).swapaxes(1, 2).reshape(-1, 1, count)

    def weights(rows: slice, columns: slice) -> Floats:
        return sets[:, :, columns]

    sums = kernel._gradient_sums(new_rows, solver.operator.rows, weights, len(sets))
    return sums.reshape(shape).swapaxes(1, 2)


def _check_memory(new_count: int, count: int, columns: int) -> None:
    """Refuse if there is no room for the result, the weights, and a band with its product."""
    band = min(_BAND, new_count * max(count, columns))
    entries = columns * new_count + _WEIGHT_COPIES * columns * count + 2 * band
    checks.memory(8 * entries, "the prediction", "use fewer rows of Z, or fewer times")
