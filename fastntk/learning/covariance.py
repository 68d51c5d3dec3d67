"""The covariance between trained networks' predictions, in little more memory than it takes itself.

Let W = Θ̃⁻¹ (I − e^(−Θ̃t/n)) Θ_XZ be the weights of each new row. For a network that starts with
the covariance K, the result is

    K_ZZ − WᵀH − HᵀW,        H = K_XZ − K_XX W/2.

For K = Θ, with noise of the ridge's variance in the labels, it is Θ_ZZ − Θ_ZX W at twice the time.
"""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.types import Floats
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.learning.solvers import Direct

_BAND = 1 << 20  # entries of a working array
_WORKING_ARRAYS = 10  # that a solver holds at once, at most
_LEAST_WIDTH = 64  # of a band; narrower products wait for memory


def _bands(count: int, length: int) -> list[slice]:
    return threads.spans(0, count, max(_BAND // max(length, 1), _LEAST_WIDTH))


def _subtract(matrix: Floats, pairs: list[tuple[Floats, Floats]]) -> None:
    """Take Σ aᵀb from a covariance, keeping it symmetric and its variances at 0 or more."""
    for band in _bands(len(matrix), len(matrix)):
        lower = matrix[band, : band.stop]
        for a, b in pairs:
            lower -= a[:, band].T @ b[:, : band.stop]
        square = np.tril(matrix[band, band], -1)
        matrix[band, band] = square + square.T + np.diag(np.maximum(matrix.diagonal()[band], 0))
        matrix[: band.start, band] = matrix[band, : band.start].T


def of(
    solver: Direct, kernel: GramKernel, prior: GramKernel | None, rows: Any, new: Any, times: Floats
) -> Floats:
    """Return a matrix for each time."""
    count, size = rows.shape[0], new.shape[0]
    entries = len(times) * size**2 + 2 * count * size
    if prior is not None:
        entries += 2 * count * size + count**2
    longer = max(count, size)
    entries += _WORKING_ARRAYS * min(max(_BAND, _LEAST_WIDTH * longer), size * longer)
    if not (len(times) and size):
        return np.empty((len(times), size, size))
    with np.errstate(over="ignore"):
        solved_at = 2 * times if prior is None else times
    remedy = "use fewer rows of Z, or fewer times"
    checks.memory(8 * entries, "the covariance", remedy)
    solver.solve(np.zeros((count, 1)), solved_at[:1])  # whose factor takes memory too
    checks.memory(8 * entries, "the covariance", remedy)
    matrices = np.empty((len(times), size, size))
    (kernel if prior is None else prior).gram(new, out=matrices[0])
    matrices[1:] = matrices[0]
    across = kernel.gram(rows, new)
    weights = np.empty_like(across)
    if prior is not None:
        between, within, half = prior.gram(rows, new), prior.gram(rows), np.empty_like(across)
    for matrix, time in zip(matrices, solved_at, strict=True):
        for band in _bands(size, count):
            weights[:, band] = solver.solve(across[:, band], np.array([time]))[0]
        if prior is None:
            _subtract(matrix, [(weights, across)])
        else:
            np.matmul(within, weights, out=half)
            half *= -0.5
            half += between
            _subtract(matrix, [(weights, half), (half, weights)])
    return matrices
