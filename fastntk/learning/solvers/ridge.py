"""Kernel ridge regression at one ridge, by Cholesky's factor of the independent rows' matrix.

The letters are those of `reduction`: G is the Gram matrix of the kept rows, A extends a function's
values from those to all rows, M = AᵀA, and ȳ = M⁻¹Aᵀy. The matrix that is factorised is

    C = G + ridge·M⁻¹.

If every row is kept, then A = M = I, and C = Θ + ridge·I.
"""

import functools
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import cholesky
from fastntk.learning.solvers.reduction import Reduction
from fastntk.learning.solvers.refinement import Refined


def _bands(operator: GramOperator, shift: Any) -> list[Floats]:
    bands = operator.lower_bands(cholesky.BAND)
    cholesky.add_shift(bands, shift)
    return bands


class RidgeRegression:
    """The factor of C, and the results that it gives for any labels."""

    def __init__(self, operator: GramOperator, reduction: Reduction, ridge: float) -> None:
        self.reduction = reduction
        self.ridge = ridge
        factor_bytes = cholesky.memory(len(reduction.kept))
        checks.memory(factor_bytes, "the Gram matrix's factor", "use fewer rows")
        kept_operator = operator.restricted(reduction.kept)
        self.factor = Refined(functools.partial(_bands, kept_operator, reduction.shift(ridge)))

    def _kept_weights(self, labels: Floats) -> Floats:
        """Return C⁻¹ȳ."""
        return self.factor.solve(self.reduction.reduced_labels(labels))

    def solve(self, labels: Floats) -> Floats:
        """Return α = A M⁻¹ C⁻¹ ȳ."""
        return self.reduction.extended(self.reduction.inverse_product(self._kept_weights(labels)))

    def weights(self, labels: Floats) -> Floats:
        """Return C⁻¹ȳ at the kept rows and 0 at the others.

        These weights give the same function as α, and magnify no error of A.
        """
        weights = np.zeros_like(labels)
        weights[self.reduction.kept] = self._kept_weights(labels)
        return weights

    def fitted(self, labels: Floats) -> Floats:
        """Return Θα, as A·ȳ − ridge·α, in which no large terms cancel."""
        least_squares = self.reduction.extended(self.reduction.reduced_labels(labels))
        if not self.ridge:
            return least_squares
        return least_squares - self.ridge * self.solve(labels)

    def left_out_residuals(self, labels: Floats) -> Floats:
        """Return each row's residual under the fit to all the others.

        The residuals of the whole fit are R·y = P·y + ridge·α, where P projects on what no function
        can fit, R = P + ridge·B C⁻¹ Bᵀ and B = A M⁻¹. Leaving row i out divides its residual by
        R_ii. Where P_ii = 0 the ridge cancels, so 1 stands for it, and a ridge of 0 is no obstacle.
        """
        projection_diagonal = self.reduction.unfitted_diagonal()
        ridges = np.where(projection_diagonal > 0, self.ridge, 1.0)
        inverse_diagonal = self.factor.inverse_diagonal(self.reduction.weights_matrix())
        residuals = self.reduction.unfitted(labels) + ridges[:, None] * self.solve(labels)
        residual_diagonal = projection_diagonal + ridges * inverse_diagonal
        return np.asarray(residuals / residual_diagonal[:, None])
