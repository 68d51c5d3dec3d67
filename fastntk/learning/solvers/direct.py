"""Training on rows whose Gram matrix Θ can be factorised in memory.

With Θ̃ = Θ + ridge·I on n rows, training for a time t gives labels y the weights

    Θ̃⁻¹ (I − e^(−Θ̃t/n)) y.

At t = ∞ that is `RidgeRegression`. Finite times go by the eigenvectors, which serve all of them at
once. But their errors are a share of the largest eigenvalue, which one long row can make far larger
than all that matters, and they take several matrices of memory. Then `resolvent` stands in.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import conditioning, resolvent
from fastntk.learning.solvers.conditioning import HARMLESS, WORST
from fastntk.learning.solvers.reduction import Reductions
from fastntk.learning.solvers.ridge import RidgeRegression

_MOST_EIGENVECTORS = 10_000  # more take far longer than resolvents; `dsyevd` overflows at 32,767
_EIGENVECTOR_BYTES = 32  # for each entry: three matrices in `dsyevd`, and one to spare
_INSTANT = 1e-290  # t/n; so short a time leaves the weights at zero


class _Eigensystem(NamedTuple):
    values: Floats  # ascending
    vectors: Floats


class Direct:
    """Each factorisation is made when it is first needed. Call this under `allowance.for_blas`."""

    def __init__(self, operator: GramOperator, ridge: float) -> None:
        self._operator = operator
        self._ridge = ridge
        self._reductions = Reductions(operator)
        self._shifted: RidgeRegression | None = None  # the last that a finite time needed

    def _regression(self, ridge: float) -> RidgeRegression:
        is_safe = conditioning.is_safe(self._operator, ridge)
        for reduction in self._reductions.worth_trying(ridge):
            regression = RidgeRegression(self._operator, reduction, ridge)
            if regression.factor.exists and (is_safe or regression.factor.condition <= WORST):
                return regression
            del regression  # before the next takes as much memory
        raise conditioning.refusal(self._operator)

    def _checked(self, regression: RidgeRegression, labels: Floats) -> RidgeRegression:
        merged = regression.reduction.merged
        conditioning.check_labels(self._operator, merged, regression.ridge, labels)
        return regression

    @cached
    def _converged(self) -> RidgeRegression:
        return self._regression(self._ridge)

    def _with_shift(self, shift: float, longest: float) -> RidgeRegression:
        """Return the regression for times up to n·longest, unless rounding would show by then."""
        regression = self._shifted
        if regression is None or regression.ridge != self._ridge + shift:
            self._shifted = regression = None
            self._shifted = regression = self._regression(self._ridge + shift)
        # The series magnifies the errors as much as a ridge of 1/τ in place of the shift would.
        least = self._ridge + 1 / longest
        is_safe = conditioning.is_safe(self._operator, least)
        if not is_safe and regression.factor.condition * shift * longest > WORST:
            self._regression(least)
        return regression

    @cached
    def _eigensystem(self) -> _Eigensystem | None:
        from scipy.linalg import eigh

        count = len(self._operator)
        if count > _MOST_EIGENVECTORS or not machine.has_room(_EIGENVECTOR_BYTES * count**2):
            return None
        matrix = self._operator.whole().T  # in Fortran's order, so that LAPACK works in place
        values, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
        return _Eigensystem(np.maximum(values, 0) + self._ridge, vectors)

    def _suits_eigenvectors(self, durations: Floats) -> Flags:
        is_finite = durations < math.inf
        if not is_finite.any() or self._eigensystem is None:
            return np.zeros(len(durations), bool)
        values = self._eigensystem.values
        with np.errstate(all="ignore"):
            conditions: Floats = values[-1] / (values[0] + 1 / durations)
        if (conditions[is_finite] > HARMLESS).any():
            has_zeros = self._reductions.has_dependent_rows()
            if not (has_zeros or conditioning.is_graded(self._operator.diagonal)):
                return is_finite & (conditions <= WORST)
        return conditions <= HARMLESS

    def _by_eigenvectors(self, labels: Floats, durations: Floats, fitted: bool) -> Floats:
        assert self._eigensystem is not None
        values, vectors = self._eigensystem
        values = np.maximum(values, _INSTANT)
        with np.errstate(over="ignore", under="ignore"):
            gains = -np.expm1(-np.outer(values, durations)) / values[:, None]
        if fitted:
            gains *= values[:, None] - self._ridge
        along = gains[:, :, None] * (vectors.T @ labels)[:, None, :]
        return np.moveaxis(np.tensordot(vectors, along, 1), 1, 0)

    def _trained(self, labels: Floats, times: Floats, fitted: bool) -> Floats:
        finish: Callable[[RidgeRegression, Floats], Floats]
        finish = RidgeRegression.fitted if fitted else RidgeRegression.weights
        durations = times / len(labels)
        result = np.zeros((len(times), *labels.shape))
        if (by_eigenvectors := self._suits_eigenvectors(durations)).any():
            result[by_eigenvectors] = self._by_eigenvectors(
                labels, durations[by_eigenvectors], fitted
            )
        if (is_converged := ~by_eigenvectors & (durations == math.inf)).any():
            result[is_converged] = finish(self._checked(self._converged, labels), labels)
        left = np.flatnonzero(~by_eigenvectors & ~is_converged & (durations > _INSTANT))
        shifts = resolvent.shifts(durations[left])
        for shift in np.unique(shifts).tolist():
            alike = left[shifts == shift]
            regression = self._checked(self._with_shift(shift, durations[alike].max()), labels)
            others = resolvent.equivalent_labels(
                regression.weights, shift, labels, durations[alike]
            )
            for place, other in zip(alike, others, strict=True):
                result[place] = finish(regression, other)
            del regression
        return result

    def weights(self, labels: Floats, times: Floats) -> Floats:
        """Return α for a matrix of labels, with a leading axis for the times."""
        return self._trained(labels, times, fitted=False)

    def fitted(self, labels: Floats, times: Floats) -> Floats:
        """Return Θα likewise, each entry to the rounding of the labels."""
        return self._trained(labels, times, fitted=True)

    def left_out(self, labels: Floats, probes: int = 0) -> Floats:
        """Return each row's residual under the fit to all the others, at t = ∞.

        The last `probes` columns are our own noise, which gives no reason for a refusal.
        """
        return self._checked(self._converged, labels[:, : labels.shape[1] - probes]).left_out(
            labels
        )
