"""The covariance between trained networks' predictions, in little more memory than it takes itself.

On n training rows X, with Θ̃ = Θ_XX + ridge·I, let W = Θ̃⁻¹ (I − e^(−Θ̃t/n)) Θ_XZ be the weights of
each new row of Z. For a network that starts with the covariance K, the result is

    K_ZZ − WᵀH − HᵀW,        H = K_XZ − K_XX W/2

(Lee et al., Wide neural networks of any depth evolve as linear models under gradient descent,
2019). For K = Θ, with noise of the ridge's variance in the labels, it is Θ_ZZ − Θ_ZX W at twice the
time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.learning.solvers import Solver
from fastntk.learning.solvers.interface import WeightMap

_BAND = 1 << 20  # entries of a working array
_WORKING_ARRAYS = 10  # that a solver holds at once, at most
# Entries of Θ_XZ for a band of variances. After each band BLAS's threads spin beside ours for a
# while, so the bands are few.
_VARIANCE_BAND = 1 << 23
_LEAST_WIDTH = 64  # of a band; narrower products wait for memory


def matrices(solver: Solver, prior: GramKernel | None, new_rows: Any, times: Floats) -> Floats:
    """Return the covariance at each time. Without a `prior`, K is the solver's own kernel."""
    weight_map = solver.weight_map()
    kernel = solver.operator.kernel
    rows = solver.operator.rows
    count = rows.shape[0]
    new_count = new_rows.shape[0]
    shape = len(times), new_count, new_count
    if 0 in shape:
        return np.empty(shape)
    if prior is None:
        with np.errstate(over="ignore"):
            times = 2 * times

    # The solver's factor takes memory too, so the check is repeated once that is made.
    _check_memory(count, new_count, len(times), has_prior=prior is not None)
    weight_map(np.zeros((count, 1)), times[0])
    _check_memory(count, new_count, len(times), has_prior=prior is not None)

    covariances = np.empty(shape)
    (kernel if prior is None else prior).gram(new_rows, out=covariances[0])
    covariances[1:] = covariances[0]
    theta_XZ = kernel.gram(rows, new_rows)
    by_time = zip(covariances, _weights_by_time(weight_map, theta_XZ, times), strict=True)
    if prior is None:
        for covariance, W in by_time:
            _subtract(covariance, [(W, theta_XZ)])
        return covariances

    K_XZ = prior.gram(rows, new_rows)
    K_XX = prior.gram(rows)
    H = np.empty_like(theta_XZ)
    for covariance, W in by_time:
        np.matmul(K_XX, W, out=H)
        H *= -0.5
        H += K_XZ
        _subtract(covariance, [(W, H), (H, W)])
    return covariances


def variances(solver: Solver, prior: GramKernel | None, new_rows: Any, times: Floats) -> Floats:
    """Return the diagonals of `matrices`, from a band of new rows at a time."""
    operator = solver.operator
    count = len(operator)
    new_count = new_rows.shape[0]
    width = _VARIANCE_BAND // count + 1
    band_entries = min(width, new_count) * count
    entries = len(times) * new_count + _WORKING_ARRAYS * band_entries
    checks.memory(8 * (entries + count**2 * bool(prior)), "the variance", "use fewer rows or times")
    variances = np.empty((len(times), new_count))
    if not variances.size:
        return variances

    of_prior = operator if prior is None else GramOperator(prior, operator.rows)
    K_XX = None if prior is None else of_prior.whole()
    bands = threads.spans(0, new_count, width)
    for time, at_time in zip(times.tolist(), variances, strict=True):  # which keeps its factor
        for band in track(bands, "rows"):
            rows = new_rows[band]
            theta_XZ = operator.beside(rows, transposed=True)
            if K_XX is None:
                explained = solver.quadratic_forms(theta_XZ, 2 * time)
            else:
                W = solver.weight_map()(theta_XZ, time)
                explained = np.einsum("ij,ij->j", W, 2 * of_prior.beside(rows).T - K_XX @ W)
            at_time[band] = GramOperator(of_prior.kernel, rows).diagonal - explained
    return np.maximum(variances, 0, out=variances)


def _check_memory(count: int, new_count: int, time_count: int, has_prior: bool) -> None:
    entries = time_count * new_count**2  # the result
    entries += 2 * count * new_count  # Θ_XZ and W
    if has_prior:
        entries += 2 * count * new_count + count**2  # K_XZ, H and K_XX
    longer = max(count, new_count)
    entries += _WORKING_ARRAYS * min(max(_BAND, _LEAST_WIDTH * longer), new_count * longer)
    checks.memory(8 * entries, "the covariance", "use fewer rows of Z, or fewer times")


def _bands(count: int, length: int) -> list[slice]:
    """Cut `count` vectors of one length into bands that fit a working array."""
    return threads.spans(0, count, max(_BAND // max(length, 1), _LEAST_WIDTH))


def _weights_by_time(weight_map: WeightMap, theta_XZ: Floats, times: Floats) -> Iterator[Floats]:
    """Yield W for each time, always in the same memory."""
    count, new_count = theta_XZ.shape
    W = np.empty_like(theta_XZ)
    for time in times:
        for band in _bands(new_count, count):
            W[:, band] = weight_map(theta_XZ[:, band], time)
        yield W


def _subtract(covariance: Floats, factors: list[tuple[Floats, Floats]]) -> None:
    """Take Σ AᵀB over the pairs (A, B) from a covariance, in place.

    Only the lower triangle is computed, and then mirrored, so that the result is exactly symmetric.
    A variance that rounding has made negative becomes 0.
    """
    for band in _bands(len(covariance), len(covariance)):
        lower = covariance[band, : band.stop]
        for A, B in factors:
            lower -= A[:, band].T @ B[:, : band.stop]
        triangle = np.tril(covariance[band, band], -1)
        variances = np.maximum(covariance.diagonal()[band], 0)
        covariance[band, band] = triangle + triangle.T + np.diag(variances)
        covariance[: band.start, band] = covariance[band, : band.start].T
