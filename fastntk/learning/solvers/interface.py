"""What a model asks of a solver.

With Θ̃ = Θ + ridge·I on n rows, gradient flow for a time t gives the labels y the weights

    α = Θ̃⁻¹ (I − e^(−Θ̃t/n)) y,

and the predictions at new rows Z are Θ_ZX·α. At t = ∞ that is kernel ridge regression. See
"Solvers" in docs/methods.md.
"""

import abc
from collections.abc import Callable
from typing import Any, TypeAlias

from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers.reduction import Reductions

WeightMap: TypeAlias = Callable[[Floats, float], Floats]  # from any labels and a time to α


class Solver(abc.ABC):
    """The training of one matrix of labels, with a row for each of the operator's rows.

    A solver raises a `ValueError` for what it cannot give. Call its methods under
    `allowance.for_blas`.
    """

    steps: int | None = None  # that an iterative method took

    def __init__(self, operator: GramOperator, ridge: float, labels: Floats) -> None:
        self.operator = operator
        self.ridge = ridge
        self.labels = labels

    @abc.abstractmethod
    def weights(self, times: Floats) -> Floats:
        """Return weights that give the same predictions as α, with a leading axis for the times.

        Unlike α they may be 0 at the rows that depend on others.
        """

    @abc.abstractmethod
    def fitted(self, times: Floats) -> Floats:
        """Return the fitted values Θα, with a leading axis for the times.

        They do not come from that product, whose terms can be far larger than their sum.
        """

    @abc.abstractmethod
    def left_out_residuals(self) -> Floats:
        """Return each row's residual under the fit to all the other rows, at t = ∞."""

    @abc.abstractmethod
    def weight_map(self) -> WeightMap:
        """Return the function that gives α for any other labels, which a covariance needs."""

    @abc.abstractmethod
    def alpha(self) -> Floats:
        """Return α at t = ∞. With no ridge it is the shortest solution of least squares."""

    @abc.abstractmethod
    def quadratic_forms(self, columns: Floats, time: float) -> Floats:
        """Return kᵀα for each column k of Θ_XZ, where α has the labels k. It may overwrite k."""

    @abc.abstractmethod
    def log_density(self, labels: Floats) -> float:
        """Return the logarithm of the density of N(0, Θ̃), summed over some columns of labels."""

    @cached
    def reductions(self) -> Reductions:
        return Reductions(self.operator)

    @abc.abstractmethod
    def state(self) -> dict[str, Any]:
        """Return what a pickle keeps for `restore`, which is never a factorisation.

        It has only numbers and arrays, so that pickles do not name the solvers' modules.
        """
