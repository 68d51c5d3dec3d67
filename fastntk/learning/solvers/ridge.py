"""Kernel ridge regression at one ridge, by Cholesky's factor of the independent rows' matrix."""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import cholesky
from fastntk.learning.solvers.reduction import Reduction


class RidgeRegression:
    """The names are those of `reduction`, with C = G + ridge·M⁻¹."""

    def __init__(self, operator: GramOperator, reduction: Reduction, ridge: float) -> None:
        self.reduction = reduction
        self.ridge = ridge
        checks.memory(
            cholesky.memory(len(reduction.kept)), "the Gram matrix's factor", "use fewer rows"
        )
        bands = operator.restricted(reduction.kept).lower_bands(cholesky.BAND)
        self.factor = cholesky.Cholesky(bands, reduction.shift(ridge))

    def solve(self, labels: Floats) -> Floats:
        """Return α = A M⁻¹ C⁻¹ ȳ."""
        solved = self.factor.solve(self.reduction.means(labels))
        return self.reduction.extended(self.reduction.times_inverse(solved))

    def weights(self, labels: Floats) -> Floats:
        """Return those of the same function on the kept rows alone, which magnify no error of A."""
        weights = np.zeros_like(labels)
        weights[self.reduction.kept] = self.factor.solve(self.reduction.means(labels))
        return weights

    def fitted(self, labels: Floats) -> Floats:
        """Return Θα, as A·ȳ − ridge·α, in which no large terms cancel."""
        closest = self.reduction.extended(self.reduction.means(labels))
        return closest - self.ridge * self.solve(labels) if self.ridge else closest

    def left_out(self, labels: Floats) -> Floats:
        """Return each row's residual under the fit to all the others.

        That is its residual under the whole fit, over the diagonal of the map from labels to
        residuals, P + ridge·B C⁻¹ Bᵀ with B = A M⁻¹. Where P is 0 the ridge cancels.
        """
        unfitted, shares = self.reduction.unfitted(labels)
        ridges: Any = np.where(shares > 0, self.ridge, 1.0)
        diagonal = self.factor.inverse_diagonal(self.reduction.weights_matrix())
        residuals = unfitted + ridges[:, None] * self.solve(labels)
        return np.asarray(residuals / (shares + ridges * diagonal)[:, None])
