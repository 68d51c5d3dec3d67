"""`fit` on rows of very different scale and on dependent rows, held against mpmath.

A fit may lose as many digits as its system's condition number takes from the Gram entries. It may
refuse a system that is nearly singular, but not an ordinary one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk import reference
from fastntk._arguments import limits
from fastntk._runtime import allowance
from fastntk._runtime.types import Floats
from fastntk.campaign import rows
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.learning.model import fit
from fastntk.reference import regression
from fastntk.reference.tools import context
from fastntk.validation import Check, summarise

_NEW_ROWS = 2  # that are predicted besides the training rows
_WIDEST_RATIO = 1e40  # of two K(x, x), that the reference's digits allow
_MOST_PASSES = 30  # over a series; deeper kernels take the reference too long at its digits
_QUICK_LENGTH = 10  # a kernel that is held to shorter rows than this has a slow reference

_ENTRY_BOUND = 1e-12  # of the Gram entries, which the condition number magnifies
_LEAST_BOUND = 1e-9  # what the quicker methods may lose where the system is benign
_GREATEST_BOUND = 1e-3  # what a system that is not refused may lose
_ORDINARY_CONDITION = 1e9  # up to this condition number a refusal is a fault
_SPARE_DIGITS = 20  # that the eigenvalues of a Gram matrix in mpmath may lose


class _Task(NamedTuple):
    rows: Floats  # the training rows, and then the new ones
    labels: Floats
    ridge: float
    time: float


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check the predictions at a finite time and at the end, and the leave-one-out error."""
    task = _task(kernel, draws) if _is_affordable(kernel) else None
    if task is None:
        return
    gram = reference.gram(kernel, task.rows, regression.DIGITS)
    exact = regression.Regression(gram, task.labels.tolist(), task.ridge)
    condition = float(exact.condition())
    times = [task.time, math.inf]
    try:
        with allowance.fixed(1):  # as the last bits from BLAS depend on its threads
            model = fit(kernel, task.rows[:-_NEW_ROWS], task.labels, task.ridge)
            predictions = model.predict(task.rows, times)
            loo_error = model.loo_error
    except ValueError:
        if condition < _ORDINARY_CONDITION and not _has_faint_direction(kernel, task):
            raise
        return
    yield _check_predictions(predictions, exact, times, _bound(condition))
    # Where leaving a row out makes the others nearly dependent, their features' condition counts.
    # That is the square root of their Gram matrix's.
    hardest = max(float(exact.condition(without=row)) for row in range(len(task.labels)))
    bound = 10 * _bound(max(condition, math.sqrt(hardest)))
    error = loo_error / exact.loo_error() - 1
    yield summarise("leave-one-out errors", [error], bound, [task.ridge])


def _has_faint_direction(kernel: Kernel, task: _Task) -> bool:
    """Say whether a system is ill-conditioned by an eigenvalue that the reference takes for 0."""
    if task.ridge:
        return False
    digits = limits.REFERENCE_DIGITS
    big = context(digits)
    gram = big.matrix(reference.gram(kernel, task.rows[:-_NEW_ROWS], digits))
    scales = big.diag([1 / big.sqrt(gram[i, i] or 1) for i in range(gram.rows)])
    eigenvalues = big.eigsy(scales * gram * scales, eigvals_only=True)
    noise = big.mpf(10) ** (_SPARE_DIGITS - digits)
    return any(noise < eigenvalue < 1 / _ORDINARY_CONDITION for eigenvalue in eigenvalues)


def _is_affordable(kernel: Kernel) -> bool:
    return (
        kernel._expansion.has_tail
        and kernel._expansion.source.passes <= _MOST_PASSES
        and rows.greatest_length(kernel) >= _QUICK_LENGTH
    )


def _task(kernel: Kernel, draws: Random) -> _Task | None:
    """Draw a regression, with a ridge and a time at the scale of the typical K(x, x)."""
    count = draws.randrange(3, 8)
    points = rows.for_fit(draws, kernel, count, _NEW_ROWS)
    try:
        diagonal = kernel.diag(points)
    except ValueError:  # as where K(x, x) leaves float64
        return None
    sizes = diagonal[diagonal > 0]
    if not len(sizes) or sizes.max() / _WIDEST_RATIO > sizes.min():
        return None
    typical = float(np.median(sizes))
    labels = np.array([draws.gauss() for _ in range(count)])
    ridge = draws.choice([0, 0, typical * draws.log_uniform(1e-9, 1)])
    time = draws.log_uniform(0.1, 1e6) / typical
    return _Task(points, labels, ridge, time)


def _bound(condition: float) -> float:
    return min(_LEAST_BOUND + _ENTRY_BOUND * condition, _GREATEST_BOUND)


def _check_predictions(
    predictions: Floats, exact: regression.Regression, times: list[float], bound: float
) -> Check:
    """Hold each prediction to the size that the reference states for it, or to 0 if that is 0."""
    errors = []
    places = []
    for time, predicted in zip(times, predictions, strict=True):
        true_values = exact.predictions(time)
        for row, size in enumerate(exact.sizes(time)):
            errors.append((predicted[row] - true_values[row]) / size if size else predicted[row])
            places.append([f"{time:.3g}", row])
    return summarise("predictions", errors, bound, places)
