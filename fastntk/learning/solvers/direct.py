"""The solver for a Gram matrix Θ that can be factorised in memory.

It counts time as the *duration* τ = t/n, so that α = Θ̃⁻¹ (I − e^(−Θ̃τ)) y with Θ̃ = Θ + ridge·I.
Each duration takes one of three ways:

- τ = ∞ is a `RidgeRegression`, by Cholesky's factor.
- Finite durations go by `Eigenvectors`, which serve all of them at once, and τ = ∞ too if it is
  asked for along with them.
- Where the eigenvectors lack the digits or the memory, the series of `resolvent` stands in.

See "Solvers" in docs/methods.md.
"""

import enum
import math
from typing import Any

import numpy as np

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import conditioning, eigenvectors, resolvent
from fastntk.learning.solvers.eigenvectors import Eigenvectors
from fastntk.learning.solvers.interface import Solver, WeightMap
from fastntk.learning.solvers.ridge import RidgeRegression

_INSTANT = 1e-290  # a duration so short that it leaves the weights at zero
_AMPLE = 100  # times the ridge that rows of the typical size would need


class _Wanted(enum.Enum):
    """The results that training can give."""

    ALPHA = enum.auto()  # α itself
    WEIGHTS = enum.auto()  # any weights that predict as α does
    FITTED = enum.auto()  # Θα


def _result(regression: RidgeRegression, labels: Floats, wanted: _Wanted) -> Floats:
    if wanted is _Wanted.FITTED:
        return regression.fitted(labels)
    if wanted is _Wanted.WEIGHTS:
        return regression.weights(labels)
    return regression.solve(labels)


class Direct(Solver):
    """A solver that makes each factorisation when it is first needed, and then keeps it."""

    def __init__(
        self, operator: GramOperator, ridge: float, labels: Floats, weights: Floats | None = None
    ) -> None:
        super().__init__(operator, ridge, labels)
        self._known_weights = weights
        self._shifted: RidgeRegression | None = None  # the last one that `resolvent` needed

    def weights(self, times: Floats) -> Floats:
        if np.isinf(times).all():
            return np.tile(self._final_weights, (len(times), 1, 1))
        return self._trained(self.labels, times, _Wanted.WEIGHTS)

    def fitted(self, times: Floats) -> Floats:
        return self._trained(self.labels, times, _Wanted.FITTED)

    def left_out_residuals(self, probes: Floats | None = None) -> Floats:
        """Return each row's residual under the fit to all the other rows, at t = ∞.

        `probes` are further columns of labels, whose residuals follow. They are the caller's own
        noise, so unlike the user's labels they give no reason for a refusal.
        """
        regression = self._converged_for(self.labels)
        columns = self.labels if probes is None else np.hstack([self.labels, probes])
        return regression.left_out_residuals(columns)

    def weight_map(self) -> WeightMap:
        def alpha(labels: Floats, time: float) -> Floats:
            return np.asarray(self._trained(labels, np.array([time]), _Wanted.ALPHA)[0])

        return alpha

    def alpha(self) -> Floats:
        return self._converged_for(self.labels).alpha(self.labels)

    def quadratic_forms(self, columns: Floats, time: float) -> Floats:
        if time == math.inf:  # where half of a solution is enough
            return self._converged_for(columns).quadratic_forms(columns)
        return np.asarray(np.einsum("ij,ij->j", columns, self.weight_map()(columns, time)))

    def log_density(self, labels: Floats) -> float:
        return self._converged_for(labels).log_density(labels)

    def state(self) -> dict[str, Any]:
        """Keep the weights at t = ∞ if they are known, as the matrix may have taken days."""
        return {"steps": None, "_weights": self._known_weights}

    @property
    def _final_weights(self) -> Floats:
        if self._known_weights is None:
            self._known_weights = self._converged_for(self.labels).weights(self.labels)
        return self._known_weights

    def _trained(self, labels: Floats, times: Floats, wanted: _Wanted) -> Floats:
        """Return the wanted result with a leading axis for the times, each by its own way."""
        durations = times / len(labels)
        results = np.zeros((len(times), *labels.shape))
        is_done = self._by_eigenvectors(labels, durations, wanted, results)
        is_pending = ~is_done & (durations > _INSTANT)

        is_endless = is_pending & (durations == math.inf)
        if is_endless.any():
            results[is_endless] = _result(self._converged_for(labels), labels, wanted)

        self._by_resolvent(labels, durations, is_pending & ~is_endless, wanted, results)
        return results

    def _by_eigenvectors(
        self, labels: Floats, durations: Floats, wanted: _Wanted, out: Floats
    ) -> Flags:
        """Write the results at the durations for which eigenvectors will do, and mark those."""
        if (durations == math.inf).all() or self._eigenvectors is None:
            return np.zeros(len(durations), bool)
        basis = self._eigenvectors
        train = basis.fitted if wanted is _Wanted.FITTED else basis.weights

        is_harmless = basis.are_harmless(durations)
        if is_harmless.any():
            out[is_harmless] = train(labels, durations[is_harmless], nullity=0)
        if is_harmless.all():
            return is_harmless

        # Longer durations would magnify the rounding of the eigenvalues that are really 0.
        reduction = self.reductions.quickest()
        if reduction.conflict(labels):
            return is_harmless
        nullity = len(labels) - len(reduction.kept)
        is_accurate = ~is_harmless & basis.are_accurate(durations, nullity)
        if is_accurate.any():
            out[is_accurate] = train(labels, durations[is_accurate], nullity)
        return is_harmless | is_accurate

    def _by_resolvent(
        self, labels: Floats, durations: Floats, is_chosen: Flags, wanted: _Wanted, out: Floats
    ) -> None:
        """Write the results at the chosen durations. Those with one shift share their factor."""
        chosen = np.flatnonzero(is_chosen)
        shifts = resolvent.shifts(durations[chosen])
        for shift in np.unique(shifts).tolist():
            group = chosen[shifts == shift]
            regression = self._shifted_by(shift, longest=durations[group].max())
            self.reductions.check_labels(regression.reduction, regression.ridge, labels)
            stand_ins = resolvent.equivalent_labels(
                regression.solve, shift, labels, durations[group]
            )
            for index, stand_in in zip(group, stand_ins, strict=True):
                out[index] = _result(regression, stand_in, wanted)
            del regression  # before the next takes as much memory

    @cached
    def _eigenvectors(self) -> Eigenvectors | None:
        if not eigenvectors.are_affordable(len(self.operator), eigenvectors.MOST_ROWS):
            return None
        return Eigenvectors(self.operator, self.ridge)

    @cached
    def _converged(self) -> RidgeRegression:
        return self._regression(self.ridge)

    def _converged_for(self, labels: Floats) -> RidgeRegression:
        """Return the regression at t = ∞, unless these labels need a direction that it dropped."""
        self.reductions.check_labels(self._converged.reduction, self.ridge, labels)
        return self._converged

    def _shifted_by(self, shift: float, longest: float) -> RidgeRegression:
        """Return the regression at the ridge + shift, unless rounding shows by the longest τ."""
        ridge = self.ridge + shift
        if self._shifted is not None and self._shifted.ridge != ridge:
            self._shifted = None  # before the next takes as much memory
        regression = self._shifted or self._regression(ridge)
        self._shifted = regression

        # The series magnifies the errors as much as a ridge of 1/τ in place of the shift would.
        effective_ridge = self.ridge + 1 / longest
        is_safe = conditioning.is_safe(self.operator, effective_ridge)
        if not is_safe and regression.factor.condition * shift * longest > conditioning.WORST:
            self._regression(effective_ridge)  # which refuses, if that is too ill-conditioned
        return regression

    def _regression(self, ridge: float) -> RidgeRegression:
        """Return the regression at a ridge, or refuse it and name a ridge that would do."""
        regression = self._first_solvable(ridge)
        if regression is None:
            raise self._refusal(ridge)
        return regression

    def _first_solvable(self, ridge: float) -> RidgeRegression | None:
        """Return the regression by the first reduction that leaves a tolerable condition."""
        is_safe = conditioning.is_safe(self.operator, ridge)
        for reduction in self.reductions.worth_trying(ridge):
            regression = RidgeRegression(self.operator, reduction, ridge)
            if regression.factor.exists and (
                is_safe or regression.factor.condition <= conditioning.WORST
            ):
                return regression
            del regression  # before the next takes as much memory
        return None

    def _refusal(self, ridge: float) -> ValueError:
        """Return the error for a ridge that is too small.

        One long row makes the surely safe ridge huge, so a ridge for the typical row is tried.
        """
        diagonal = self.operator.diagonal
        if conditioning.is_graded(diagonal):
            typical_trace = float(np.median(diagonal)) * len(diagonal)
            typical_ridge = _AMPLE * conditioning.safe_ridge(typical_trace)
            if typical_ridge > ridge and self._first_solvable(conditioning.MARGIN * typical_ridge):
                return conditioning.refusal(self.operator, ridge=typical_ridge)
        return conditioning.refusal(self.operator)
