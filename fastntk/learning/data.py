"""`data_curve`, and the `DataCurve` that it returns.

The shuffled rows are cut into blocks of n + 1, and each row is left out of its block. That measures
the error at n samples exactly, at the cost of one factorisation for each block. Sizes past the rows
at hand are left to `extrapolation`.

Each block also fits *decoys*: further columns of labels that are nothing but noise. They show how
much noise a fit passes on, and how far the rows' residuals depend on each other.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._runtime import allowance
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import kept
from fastntk.gram.operator import GramOperator
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.learning import inputs, shapes
from fastntk.learning.extrapolation import Estimate, Measurement, extrapolate
from fastntk.learning.solvers import Direct

_FURTHEST = 4  # times the rows at hand; the extrapolation is checked up to there
_FEWEST_ROWS = 8  # from which slopes are taken
_MOST_BLOCKS = 1000  # for one size; further rows would only cost time
_WORTH_KEEPING = 2  # a costly matrix is computed whole, if it has at most so many largest blocks
_DECOYS = 64  # columns of noise; they give the scatter of a mean to a tenth
_ROWS_FOR_A_SLOPE = 600  # fewer rows are shuffled again, until about so many have been left out
_MOST_SHUFFLES = 8  # past that, the choice of the rows counts for more than their arrangement


@dataclass(frozen=True, eq=False)
class DataCurve:
    """Each attribute is a number, or an array of the shape of `samples`.

    Attributes
    ----------
    samples
        The sizes of the training set.
    error, stderr
        The mean squared error on a new row, over the outputs, and its standard error. Errors
        scatter further up than down, and `stderr` describes the upper side.
    extrapolated
        Whether it is not measured, as there are not `samples` + 1 rows.
    """

    samples: Any
    error: Any
    stderr: Any
    extrapolated: Any


class _LeaveOneOut:
    """The errors on one shuffled set of rows, with their labels and their decoys."""

    def __init__(
        self, kernel: GramKernel, rows: Any, labels: Floats, seed: int, largest: int
    ) -> None:
        """Keep only the rows that the blocks of the `largest` size will use."""
        random = np.random.default_rng(seed)
        used = random.permutation(len(labels))[: _MOST_BLOCKS * (largest + 1)]
        count = len(used)
        self._operator = GramOperator(kernel, rows[used])
        if _WORTH_KEEPING * largest >= count:
            self._operator = kept.if_costly(self._operator)
        self._labels = labels[used]
        self._decoys = random.standard_normal((count, _DECOYS))
        further_shuffles = min(_ROWS_FOR_A_SLOPE // count, _MOST_SHUFFLES) - 1
        self._shuffles = [np.arange(count)]
        self._shuffles += [random.permutation(count) for _ in range(further_shuffles)]

    def measure(self, n: int, ridge: float, reshuffle: bool = False) -> Measurement:
        """Return the error at n samples. To `reshuffle` a few rows makes a slope steadier."""
        has_several_blocks = n + 1 < len(self._labels)
        shuffles = self._shuffles if reshuffle and has_several_blocks else self._shuffles[:1]
        with allowance.for_blas():
            residuals = np.array([self._residuals(shuffle, n, ridge) for shuffle in shuffles])
        outputs = self._labels.shape[1]
        squares = np.mean(residuals**2, axis=0)
        estimate = _mean_with_scatter(squares[:, :outputs].mean(axis=1), squares[:, outputs:])

        decoys = self._decoys[: len(squares)]
        predicted_decoys = decoys - residuals[..., outputs:]
        noise_gain = np.mean(predicted_decoys**2) / np.mean(decoys**2)
        return Measurement(n, estimate, float(noise_gain))

    def _residuals(self, shuffle: Integers, n: int, ridge: float) -> Floats:
        """Return each row's residuals when it is left out of a block of n + 1, labels first."""
        size = n + 1
        count = min(len(shuffle), _MOST_BLOCKS * size)
        residuals = np.empty((count, self._labels.shape[1] + _DECOYS))
        for start in range(0, count, size):
            overlap = max(start + size - count, 0)  # the last block is filled from the one before
            block = shuffle[start - overlap : start - overlap + size]
            solver = Direct(self._operator.selected(block), ridge, self._labels[block])
            residuals[block[overlap:]] = solver.left_out_residuals(self._decoys[block])[overlap:]
        return residuals


def _mean_with_scatter(squares: Floats, decoy_squares: Floats) -> Estimate:
    """Return the mean of the rows' squared residuals, with its scatter.

    Rows predict each other, so their residuals are not independent. The decoys show by how much
    that widens the variance of a mean: the design effect (Kish, Survey Sampling, 1965).
    """
    mean = float(squares.mean())
    if not mean:
        return Estimate(error=0.0, log_deviation=0.0)
    count = len(squares)
    variance_if_independent = decoy_squares.var(axis=0, ddof=1).mean() / count
    observed_variance = decoy_squares.mean(axis=0).var(ddof=1)
    design_effect = 1
    if variance_if_independent:
        design_effect = min(max(observed_variance / variance_if_independent, 1), count)
    relative_variance = (squares / mean).var(ddof=1) * design_effect / count
    return Estimate(error=mean, log_deviation=math.sqrt(relative_variance))


def _checked_sizes(samples: ArrayLike, count: int) -> Integers:
    """Return the sizes of the training set, if `count` rows can tell of them."""
    checks.whole("the number of rows of X", count, 2, limits.SAMPLES)
    sizes = checks.wholes("samples", samples, limits.SAMPLES).astype(np.int64)
    most = _FURTHEST * count if count >= _FEWEST_ROWS else count - 1
    for size in sizes.ravel().tolist():
        checks.whole("samples", size, 1, most, past=f"; X has only {count:,} rows")
    return sizes


def _estimates(
    kernel: GramKernel, rows: Any, labels: Floats, sizes: list[int], ridge: float, seed: int
) -> list[Estimate]:
    """Return the error at each size, measured where there are enough rows."""
    count = len(labels)
    leave_one_out = _LeaveOneOut(kernel, rows, labels, seed, largest=max(sizes, default=1))
    measure_for_slope = functools.cache(functools.partial(leave_one_out.measure, reshuffle=True))
    by_size = {}
    for n in track(sorted(set(sizes)), "sizes"):
        if n < count:
            by_size[n] = leave_one_out.measure(n, ridge).estimate
        else:
            by_size[n] = extrapolate(measure_for_slope, count, n, ridge)
    return [by_size[n] for n in sizes]


def data_curve(
    kernel: GramKernel, X: Any, y: Any, samples: ArrayLike, ridge: float = 0, *, seed: int = 0
) -> DataCurve:
    """Measure how the error on your own data falls with more rows, by exact leave-one-out.

    From the m rows at hand to 4m it extrapolates, allowing for the labels' noise and for an
    interpolation peak that is past. It refuses to look across a peak that is still ahead.

    Parameters
    ----------
    kernel, X, y, ridge
        As for `fit`.
    samples : int or array_like
        Sizes of the training set, from 1 to four times the rows; with fewer than 8 rows, to one
        less than their number.
    seed : int
        The seed of the shuffle.

    Examples
    --------
    >>> X = numpy.linspace(0, 6, 100)[:, None]
    >>> curve = fastntk.data_curve(fastntk.Laplace(), X, numpy.sin(X), [10, 99, 200])
    >>> bool(curve.error[0] > 100 * curve.error[1]), curve.extrapolated
    (True, array([False, False,  True]))
    """
    kernel = check_gram_kernel("kernel", kernel)
    ridge = checks.amount("ridge", ridge)
    seed = checks.whole("seed", seed, 0, 2**63)
    X = kernel._flattened("X", X)
    rows = inputs.points("X", X)
    count = rows.shape[0]
    labels = inputs.labels(y, count, X).reshape(count, -1)
    sizes = _checked_sizes(samples, count)
    GramOperator(kernel, rows).check_rows()  # which names a bad row before they are shuffled

    _, exponent = math.frexp(abs(labels).max())
    scaled_labels = np.ldexp(labels, -exponent)  # near 1, which keeps all squares in range
    estimates = _estimates(kernel, rows, scaled_labels, sizes.ravel().tolist(), ridge, seed)
    scaled_errors = np.array([estimate.error for estimate in estimates])
    log_deviations = np.array([estimate.log_deviation for estimate in estimates])
    with np.errstate(over="ignore", under="ignore"):
        error = np.ldexp(scaled_errors, 2 * exponent)
        # Two `stderr` reach as far up as two deviations of the logarithm do.
        stderr = np.ldexp(scaled_errors * np.expm1(2 * log_deviations) / 2, 2 * exponent)
    if np.isinf(np.maximum(error, stderr)).any():
        raise ValueError("the error overflows float64; use a larger ridge, or smaller labels")
    return DataCurve(
        samples=shapes.like(sizes, sizes),
        error=shapes.like(sizes, error),
        stderr=shapes.like(sizes, stderr),
        extrapolated=shapes.like(sizes, sizes >= count),
    )
