"""`data_curve`, and what it returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.learning import inputs
from fastntk.learning.solvers import Direct

_FURTHEST = 4  # times the rows at hand; beyond, a power law misses real curves by up to half
_FEWEST = 8  # rows, from which a power law is drawn
_DOUBT = 0.07  # of the error, for each doubling past the rows: about the law's median miss
_MOST_BLOCKS = 1000


@dataclass(frozen=True, eq=False)
class DataCurve:
    """Each attribute is a number, or an array of the shape of `samples`.

    Attributes
    ----------
    samples
        The sizes of the training set.
    error, stderr
        The mean squared error on a new row, over the outputs, and its standard error.
    extrapolated
        Whether it comes from a power law, as there are not `samples` + 1 rows.
    """

    samples: Any
    error: Any
    stderr: Any
    extrapolated: Any


def _measured(
    kernel: Kernel, rows: Any, labels: Floats, ridge: float, n: int
) -> tuple[float, float]:
    """Leave each row out of a block of n + 1. The last block overlaps, so that all rows count."""
    count = min(len(labels), _MOST_BLOCKS * (n + 1))
    squares = np.empty(count)
    for start in range(0, count, n + 1):
        block = slice(first := min(start, count - n - 1), first + n + 1)
        residuals = Direct(GramOperator(kernel, rows[block]), ridge).left_out(labels[block])
        squares[start : block.stop] = np.mean(residuals[start - first :] ** 2, axis=1)
    return float(squares.mean()), float(squares.std(ddof=1)) / math.sqrt(count)


def data_curve(
    kernel: Kernel, X: Any, y: Any, samples: ArrayLike, ridge: float = 0, *, seed: int = 0
) -> DataCurve:
    """Measure how the error on your own data falls with more rows, by exact leave-one-out.

    From the m rows at hand to 4m, it follows the power law through its values at m/4 and m − 1.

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
    kernel, ridge = check_kernel("kernel", kernel), checks.amount("ridge", ridge)
    rows, sizes = inputs.points("X", X), checks.wholes("samples", samples, limits.SAMPLES)
    count = rows.shape[0]
    labels = inputs.labels(y, count, X).reshape(count, -1)
    checks.whole("the number of rows of X", count, 2, limits.SAMPLES)
    most = _FURTHEST * count if count >= _FEWEST else count - 1
    for size in sizes.ravel().tolist():
        checks.whole("samples", int(size), 1, most, past=f"; X has only {count:,} rows")
    kernel.diag(rows)  # which names a bad row before they are shuffled
    order = np.random.default_rng(checks.whole("seed", seed, 0, 2**63)).permutation(count)
    rows, labels, is_past = rows[order], labels[order], sizes >= count
    anchors = [count // _FURTHEST, count - 1] if is_past.any() else []
    wanted = sorted({*sizes[~is_past].astype(int).tolist(), *anchors})
    found = {n: _measured(kernel, rows, labels, ridge, n) for n in track(wanted, "sizes")}

    def at(n: float) -> tuple[float, float]:
        if n < count:
            return found[int(n)]
        (early, early_doubt), (late, late_doubt) = (found[anchor] for anchor in anchors)
        if not (early and late):
            return late, late_doubt
        steps = math.log(n / anchors[1]) / math.log(anchors[1] / anchors[0])
        doubts = steps * early_doubt / early, (1 + steps) * late_doubt / late
        error = late * (late / early) ** steps
        return error, error * math.hypot(*doubts, _DOUBT * math.log2(n / anchors[1]))

    error, stderr = np.array([*map(at, sizes.ravel().tolist())]).reshape(-1, 2).T
    columns = (x.reshape(sizes.shape) for x in (sizes.astype(np.int64), error, stderr, is_past))
    return DataCurve(*(x if x.ndim else x.item() for x in columns))
