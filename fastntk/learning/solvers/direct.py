"""Training on rows whose Gram matrix Θ can be factorised in memory.

With Θ̃ = Θ + ridge·I on n rows, training for a time t gives labels y the weights

    Θ̃⁻¹ (I − e^(−Θ̃t/n)) y.

At t = ∞ that is `RidgeRegression`. Finite times go by `eigenvectors`, which serve all of them at
once. Where those lack the digits or the memory, `resolvent` stands in.
"""

import math
from collections.abc import Callable

import numpy as np

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import conditioning, eigenvectors, resolvent
from fastntk.learning.solvers.conditioning import WORST
from fastntk.learning.solvers.eigenvectors import Eigenvectors
from fastntk.learning.solvers.reduction import Reductions
from fastntk.learning.solvers.ridge import RidgeRegression

_INSTANT = 1e-290  # t/n; so short a time leaves the weights at zero
_AMPLE = 100  # times the ridge that rows of the typical size would need

_Finish = Callable[[RidgeRegression, Floats], Floats]  # one of its methods


class Direct:
    """Each factorisation is made when it is first needed. Call this under `allowance.for_blas`."""

    def __init__(self, operator: GramOperator, ridge: float) -> None:
        self._operator = operator
        self._ridge = ridge
        self._reductions = Reductions(operator)
        self._shifted: RidgeRegression | None = None  # the last that a finite time needed

    def _solvable(self, ridge: float) -> RidgeRegression | None:
        is_safe = conditioning.is_safe(self._operator, ridge)
        for reduction in self._reductions.worth_trying(ridge):
            regression = RidgeRegression(self._operator, reduction, ridge)
            if regression.factor.exists and (is_safe or regression.factor.condition <= WORST):
                return regression
            del regression  # before the next takes as much memory
        return None

    def _regression(self, ridge: float) -> RidgeRegression:
        if regression := self._solvable(ridge):
            return regression
        diagonal = self._operator.diagonal
        if conditioning.is_graded(diagonal):  # the ridge that the longest row would need is huge
            typical = _AMPLE * conditioning.enough_ridge(float(np.median(diagonal)) * len(diagonal))
            if typical > ridge and self._solvable(0.9 * typical):
                raise conditioning.refusal(self._operator, ridge=typical)
        raise conditioning.refusal(self._operator)

    def _checked(self, regression: RidgeRegression, labels: Floats) -> RidgeRegression:
        self._reductions.check_labels(regression.reduction, regression.ridge, labels)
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
    def _eigenvectors(self) -> Eigenvectors | None:
        is_affordable = eigenvectors.are_affordable(len(self._operator))
        return Eigenvectors(self._operator, self._ridge) if is_affordable else None

    def _by_eigenvectors(
        self, labels: Floats, durations: Floats, fitted: bool, out: Floats
    ) -> Flags:
        """Write the results of the durations that they can give, and mark those."""
        if not (durations < math.inf).any() or (basis := self._eigenvectors) is None:
            return np.zeros(len(durations), bool)
        if (done := basis.are_harmless(durations)).any():
            out[done] = basis.trained(labels, durations[done], 0, fitted)
        if not done.all() and not (reduction := self._reductions.quickest()).conflict(labels):
            zeros = len(labels) - len(reduction.kept)
            if (further := ~done & basis.are_accurate(durations, zeros)).any():
                out[further] = basis.trained(labels, durations[further], zeros, fitted)
            done |= further
        return done

    def _trained(self, labels: Floats, times: Floats, finish: _Finish) -> Floats:
        fitted = finish is RidgeRegression.fitted
        durations = times / len(labels)
        result = np.zeros((len(times), *labels.shape))
        is_left = ~self._by_eigenvectors(labels, durations, fitted, result) & (durations > _INSTANT)
        if (is_converged := is_left & (durations == math.inf)).any():
            result[is_converged] = finish(self._checked(self._converged, labels), labels)
        finite = np.flatnonzero(is_left & ~is_converged)
        shifts = resolvent.shifts(durations[finite])
        for shift in np.unique(shifts).tolist():
            alike = finite[shifts == shift]
            regression = self._checked(self._with_shift(shift, durations[alike].max()), labels)
            others = resolvent.equivalent_labels(regression.solve, shift, labels, durations[alike])
            for place, other in zip(alike, others, strict=True):
                result[place] = finish(regression, other)
            del regression  # before the next takes as much memory
        return result

    def solve(self, labels: Floats, times: Floats) -> Floats:
        """Return α for a matrix of labels, with a leading axis for the times."""
        return self._trained(labels, times, RidgeRegression.solve)

    def weights(self, labels: Floats, times: Floats) -> Floats:
        """Return some that give the same predictions as α, and may be 0 at dependent rows."""
        return self._trained(labels, times, RidgeRegression.weights)

    def fitted(self, labels: Floats, times: Floats) -> Floats:
        """Return Θα, each entry to the rounding of the labels."""
        return self._trained(labels, times, RidgeRegression.fitted)

    def left_out(self, labels: Floats, probes: int = 0) -> Floats:
        """Return each row's residual under the fit to all the others, at t = ∞.

        The last `probes` columns are our own noise, which gives no reason for a refusal.
        """
        own = labels[:, : labels.shape[1] - probes]
        return self._checked(self._converged, own).left_out(labels)
