"""`data_curve`, and what it returns."""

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
from fastntk.gram.operator import GramOperator
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.learning import inputs
from fastntk.learning.extrapolation import Estimate, Measurement, extrapolate
from fastntk.learning.solvers import Direct

_FURTHEST = 4  # times the rows at hand; the extrapolation is checked up to there
_FEWEST = 8  # rows, from which slopes are taken
_MOST_BLOCKS = 1000
_PROBES = 64  # columns of noise; they give the scatter of a mean to a tenth
_ROWS_FOR_A_SLOPE = 600  # fewer rows are shuffled again, until about so many have been left out
_MOST_SHUFFLES = 8  # past that, the choice of the rows counts for more than their order


@dataclass(frozen=True, eq=False)
class DataCurve:
    """Each attribute is a number, or an array of the shape of `samples`.

    Attributes
    ----------
    samples
        The sizes of the training set.
    error, stderr
        The mean squared error on a new row, over the outputs, and its standard error. Errors
        scatter further up than down, and `stderr` is that of the upper side.
    extrapolated
        Whether it is not measured, as there are not `samples` + 1 rows.
    """

    samples: Any
    error: Any
    stderr: Any
    extrapolated: Any


class _LeaveOneOut:
    """Errors on the user's labels, beside those on probes: labels that are nothing but noise."""

    def __init__(
        self, kernel: GramKernel, rows: Any, labels: Floats, seed: int, largest: int
    ) -> None:
        """Keep only the rows that the blocks of the `largest` size will use."""
        random = np.random.default_rng(seed)
        used = random.permutation(len(labels))[: _MOST_BLOCKS * (largest + 1)]
        count = len(used)
        self._kernel = kernel
        self._rows = rows[used]
        self._outputs = labels.shape[1]
        self._columns = np.hstack([labels[used], random.standard_normal((count, _PROBES))])
        shuffles = min(_ROWS_FOR_A_SLOPE // count, _MOST_SHUFFLES)
        self._orders = [np.arange(count), *(random.permutation(count) for _ in range(shuffles - 1))]

    def _residuals(self, order: Integers, n: int, ridge: float) -> Floats:
        """Leave each row out of a block of n + 1. The last block overlaps, so that all count."""
        count = min(len(order), _MOST_BLOCKS * (n + 1))
        residuals = np.empty((count, self._columns.shape[1]))
        for start in range(0, count, n + 1):
            first = min(start, count - n - 1)
            block = order[first : first + n + 1]
            solver = Direct(GramOperator(self._kernel, self._rows[block]), ridge)
            left_out = solver.left_out(self._columns[block], probes=_PROBES)
            residuals[block[start - first :]] = left_out[start - first :]
        return residuals

    def measure(self, n: int, ridge: float, reshuffle: bool = False) -> Measurement:
        """Return the error at n samples; to `reshuffle` few rows steadies a slope."""
        orders = self._orders if reshuffle and n + 1 < len(self._columns) else self._orders[:1]
        with allowance.for_blas():
            residuals = np.array([self._residuals(order, n, ridge) for order in orders])
        squares = np.mean(residuals**2, axis=0)
        probes = self._columns[: len(squares), self._outputs :]
        noise_gain = np.mean((probes - residuals[..., self._outputs :]) ** 2) / np.mean(probes**2)
        by_row = squares[:, : self._outputs].mean(axis=1)
        estimate = _mean(by_row, squares[:, self._outputs :])
        return Measurement(n, estimate, float(noise_gain))


def _mean(squares: Floats, of_probes: Floats) -> Estimate:
    """Return the mean of the rows' squared residuals, with its scatter.

    Rows predict each other, so their residuals are not independent. The probes show by how much
    that widens the scatter of a mean: the design effect.
    """
    mean = float(squares.mean())
    if not mean:
        return Estimate(0.0, 0.0)
    count = len(squares)
    if_independent = of_probes.var(axis=0, ddof=1).mean() / count
    observed = of_probes.mean(axis=0).var(ddof=1)
    design_effect = min(max(observed / if_independent, 1), count) if if_independent else 1
    return Estimate(mean, math.sqrt((squares / mean).var(ddof=1) * design_effect / count))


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
        That of the shuffle.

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
    rows = inputs.points("X", X)
    count = rows.shape[0]
    labels = inputs.labels(y, count, X).reshape(count, -1)
    checks.whole("the number of rows of X", count, 2, limits.SAMPLES)
    sizes = checks.wholes("samples", samples, limits.SAMPLES).astype(np.int64)
    wanted = sizes.ravel().tolist()
    most = _FURTHEST * count if count >= _FEWEST else count - 1
    for size in wanted:
        checks.whole("samples", size, 1, most, past=f"; X has only {count:,} rows")
    GramOperator(kernel, rows).check_rows()  # which names a bad row before they are shuffled

    exponent = math.frexp(abs(labels).max())[1]  # labels near 1 keep all squares in range
    trials = _LeaveOneOut(kernel, rows, np.ldexp(labels, -exponent), seed, max(wanted, default=1))
    steadied = functools.cache(functools.partial(trials.measure, reshuffle=True))
    estimates = {
        n: trials.measure(n, ridge).estimate
        if n < count
        else extrapolate(steadied, count, n, ridge)
        for n in track(sorted(set(wanted)), "sizes")
    }
    means = np.reshape([estimates[n].error for n in wanted], sizes.shape)
    log_deviations = np.reshape([estimates[n].log_deviation for n in wanted], sizes.shape)
    with np.errstate(over="ignore", under="ignore"):
        error = np.ldexp(means, 2 * exponent)
        stderr = np.ldexp(means * np.expm1(2 * log_deviations) / 2, 2 * exponent)
    if np.isinf(np.maximum(error, stderr)).any():
        raise ValueError("the error overflows float64; use a larger ridge, or smaller labels")

    def shaped(values: Any) -> Any:
        return values if sizes.ndim else values.item()

    return DataCurve(shaped(sizes), shaped(error), shaped(stderr), shaped(sizes >= count))
