"""Kernel ridge regression at one ridge, by Cholesky's factor of the independent rows' matrix.

The letters are those of `reduction`: G is the Gram matrix of the kept rows, A extends a function's
values from those to all rows, M = AᵀA, and ȳ = M⁻¹Aᵀy. The matrix that is factorised is

    C = G + ridge·M⁻¹.

If every row is kept, then A = M = I, and C = Θ + ridge·I.
"""

import functools
import math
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

    def alpha(self, labels: Floats) -> Floats:
        """Return all of (Θ + ridge·I)⁻¹y, with the part that no prediction depends on."""
        return self.reduction.alpha(self._kept_weights(labels), labels, self.ridge)

    def left_out_residuals(self, labels: Floats) -> Floats:
        """Return each row's residual under the fit to all the others."""
        diagonal = self.factor.inverse_diagonal(self.reduction.weights_matrix())
        return self.reduction.left_out_residuals(labels, self.ridge, self.solve(labels), diagonal)

    def quadratic_forms(self, columns: Floats) -> Floats:
        """Return kᵀ(Θ + ridge·I)⁻¹k for each column k of a function's values, which is k̄ᵀC⁻¹k̄."""
        return self.factor.quadratic_forms(self.reduction.reduced_labels(columns))

    def log_density(self, labels: Floats) -> float:
        """Return the logarithm of the density of N(0, Θ + ridge·I), summed over the columns.

        With d dependent rows, det(Θ + ridge·I) = ridge^d·det M·det C.
        """
        reduction = self.reduction
        count, outputs = labels.shape
        dependent_count = count - len(reduction.kept)
        if dependent_count and not self.ridge:
            raise ValueError(
                f"log_marginal_likelihood needs a ridge above 0 here, as the {count:,} rows have "
                f"only the rank {len(reduction.kept):,}, and labels without noise have no density"
            )
        log_determinant = self.factor.log_determinant() + reduction.log_determinant()
        with np.errstate(over="ignore"):
            misfit = np.sum(reduction.reduced_labels(labels) * self._kept_weights(labels))
            if dependent_count:
                log_determinant += dependent_count * math.log(self.ridge)
                misfit += np.sum(reduction.unfitted(labels) ** 2) / self.ridge
        return float(-(misfit + outputs * (log_determinant + count * math.log(math.tau))) / 2)
