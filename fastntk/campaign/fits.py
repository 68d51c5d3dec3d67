"""`fit` on rows of very different scale and on dependent rows, held against mpmath."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk import reference
from fastntk._runtime import allowance
from fastntk._runtime.types import Floats
from fastntk.campaign.families import Random, log_length_scale, longest_row, on_sphere_only
from fastntk.kernels.base import Kernel
from fastntk.learning.model import fit
from fastntk.reference import regression
from fastntk.validation import Check, summarise

_NEW_ROWS = 2
_WIDEST = 1e40  # ratio of two K(x, x) that the reference's digits allow
_ENTRY = 1e-12  # the bound of the Gram entries, which the condition number magnifies
_LEAST = 1e-9  # what the quicker methods may lose where the system is benign
_MOST = 1e-3  # what a system that is not refused may lose
_ORDINARY = 1e9  # a condition number up to which a refusal is a fault
_MOST_PASSES = 30  # over a series; deeper kernels take the reference too long at its digits


class _Task(NamedTuple):
    rows: Floats  # the training rows, and then some new ones
    labels: Floats
    ridge: float
    time: float


def _rows(kernel: Kernel, draws: Random, count: int) -> Floats:
    """Draw rows among which some are far longer or shorter, equal, proportional or opposite."""
    width = draws.randrange(1, 5)
    # So few bits that the multiples below are exact, as the reference would see their rounding.
    rows = np.array(
        [[draws.randrange(-999, 1000) / 512 for _ in range(width)] for _ in range(count)]
    )
    if on_sphere_only(kernel):
        rows = np.column_stack([rows, np.ones(count)])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    for _ in range(draws.randrange(4)):
        changed, source = draws.sample(range(count - _NEW_ROWS), 2)
        size = 2.0 ** draws.randrange(-30, 31)
        if draws.random() < 0.4:
            rows[changed, draws.randrange(width)] *= size
        else:
            rows[changed] = rows[source] * draws.choice([1, -1, 3, size, 0])
    scale = 10 ** min(max(log_length_scale(kernel) or 0.0, -50), 50)
    scale = min(scale, longest_row(kernel) / np.linalg.norm(rows, axis=1).max())
    return np.asarray(rows * 2.0 ** math.floor(math.log2(scale)))


def _task(kernel: Kernel, draws: Random) -> _Task | None:
    count = draws.randrange(3, 8)
    rows = _rows(kernel, draws, count + _NEW_ROWS)
    try:
        diagonal = kernel.diag(rows)
    except ValueError:  # as where K(x, x) leaves float64
        return None
    sizes = diagonal[diagonal > 0]
    if not len(sizes) or sizes.max() / _WIDEST > sizes.min():
        return None
    typical = float(np.median(sizes))
    labels = np.array([draws.gauss() for _ in range(count)])
    ridge = draws.choice([0, 0, typical * draws.spread(1e-9, 1)])
    return _Task(rows, labels, ridge, draws.spread(0.1, 1e6) / typical)


def _bound(condition: float) -> float:
    return min(_LEAST + _ENTRY * condition, _MOST)


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check the predictions at a finite time and at the end, and the leave-one-out error."""
    is_quick = kernel._expansion.has_tail and longest_row(kernel) >= 10
    if not is_quick or kernel._expansion.source.passes > _MOST_PASSES:
        return
    if not (task := _task(kernel, draws)):
        return
    gram = reference.gram(kernel, task.rows, regression.DIGITS)
    exact = regression.Regression(gram, task.labels.tolist(), task.ridge)
    condition = float(exact.condition())
    times = [task.time, math.inf]
    try:
        with allowance.fixed(1):  # as the last bits from BLAS depend on its threads
            model = fit(kernel, task.rows[:-_NEW_ROWS], task.labels, task.ridge)
            predictions, loo_error = model.predict(task.rows, times), model.loo_error
    except ValueError:
        if condition < _ORDINARY:
            raise
        return
    errors, places = [], []
    for time, predicted in zip(times, predictions, strict=True):
        for row, (value, size) in enumerate(
            zip(exact.predictions(time), exact.sizes(time), strict=True)
        ):
            errors.append((predicted[row] - value) / size if size else predicted[row])
            places.append([f"{time:.3g}", row])
    yield summarise("predictions", errors, _bound(condition), places)
    # Where leaving a row out makes the rest nearly dependent, their features' condition counts.
    hardest = max(float(exact.condition(without=row)) for row in range(len(task.labels)))
    bound = 10 * _bound(max(condition, math.sqrt(hardest)))
    error = loo_error / exact.loo_error() - 1
    yield summarise("leave-one-out errors", [error], bound, [task.ridge])
