"""`fit`, and the `Model` that it returns.

A model checks the user's arguments and shapes the results. All that it computes it asks of a
`Solver`, without knowing which one it has.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks
from fastntk._runtime import allowance
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.gram import labels, lazy, rows
from fastntk.gram.operator import DaskOperator, GramOperator
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.learning import covariance, inputs, solvers
from fastntk.learning.prediction import Predictor

# The attributes that a pickle holds, beside the solver's `state`. These names are a stored format.
_STORED = ("kernel", "ridge", "_rows", "_header", "_labels", "_units", "_columns")


class Model:
    """The infinitely wide network, trained from f = 0 by gradient flow on the loss

        Σ (f(x_i) − y_i)²/2n + ridge·‖f‖²/2n.

    Attributes
    ----------
    kernel : GramKernel
    ridge : float
    steps : int or None
        The steps that conjugate gradients took, or None if the Gram matrix is factorised.
    """

    def __init__(self, kernel: GramKernel, X: Any, y: Any, ridge: float) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self._rows = inputs.points("X", X)
        self._header = labels.header(X)
        self._labels = inputs.labels(y, self._rows.shape[0], self._header)

        # Each output is counted in a power of two near its size, so that its weights stay in range.
        columns = self._labels.reshape(len(self._labels), -1)
        _, exponents = np.frexp(abs(columns).max(axis=0))
        self._units: Any = np.ldexp(1.0, exponents)
        self._columns = columns / self._units

        operator = GramOperator(kernel, self._rows)
        operator.check_rows()
        if lazy.is_lazy(X):
            operator = DaskOperator(kernel, self._rows, kernel.gram(X))
        self._solver = solvers.choose(operator, ridge, self._columns)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the factorisations, which are far larger than the data."""
        return {name: getattr(self, name) for name in _STORED} | self._solver.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"_units": 1.0} | state  # release 0.3.0 did not scale the labels
        for name in _STORED:
            setattr(self, name, state[name])
        operator = GramOperator(self.kernel, self._rows)
        self._solver = solvers.restore(operator, self.ridge, self._columns, state)

    def __repr__(self) -> str:
        return f"<Model of {self.kernel!r} on {len(self._labels):,} rows, ridge = {self.ridge:g}>"

    @property
    def steps(self) -> int | None:
        return self._solver.steps

    def predict(self, Z: Any, time: ArrayLike = math.inf) -> Floats:
        """Return the predictions at the rows of Z, after training for some time.

        Parameters
        ----------
        Z : array_like
            Whatever `gram` takes.
        time : float or array_like
            From 0 to inf: the learning rate times the steps, on half the mean squared error. With
            PyTorch's `nn.MSELoss()` on m outputs it is 2/m times that. The shape of an array comes
            first in the result's.

        Examples
        --------
        >>> model = fastntk.fit(fastntk.NTK(2, beta=1), [[0.0], [1.0]], [3.0, 5.0])
        >>> model.predict([[1.0], [2.0]], time=[0, 1, 1000]).round(3)[:, 0]
        array([0.   , 5.023, 5.   ])
        """
        new_rows = self._checked_rows(Z)
        times = checks.reals("time", time, 0, math.inf)
        with allowance.for_blas(), _naming_bad_rows(new_rows, self.kernel):
            predictions = self._predictor.at(new_rows, times.ravel())
        predictions *= self._units
        return predictions.reshape(*times.shape, new_rows.shape[0], *self._labels.shape[1:])

    def covariance(
        self, Z: Any, time: ArrayLike = math.inf, prior: GramKernel | None = None
    ) -> Floats:
        """Return the covariance between the predictions at the rows of Z, for each output alike.

        Parameters
        ----------
        Z : array_like
        time : float or array_like
        prior : GramKernel, optional
            The covariance of the network before training; `k.nngp()` gives that of an ensemble of
            trained networks. By default it is the kernel itself, which at time = inf gives the
            posterior of a Gaussian process whose noise is the ridge.

        Examples
        --------
        >>> k = fastntk.NTK(2, beta=1)
        >>> model = fastntk.fit(k, [[0.0], [1.0]], [3.0, 5.0])
        >>> model.covariance([[1.0], [2.0]], time=0, prior=k.nngp()).round(6)
        array([[1., 2.],
               [2., 4.]])
        """
        new_rows = self._checked_rows(Z)
        times = checks.reals("time", time, 0, math.inf)
        kernels = [self.kernel]
        if prior is not None:
            kernels.append(check_gram_kernel("prior", prior))
        with allowance.for_blas(), _naming_bad_rows(new_rows, *kernels):
            matrices = covariance.matrices(self._solver, prior, new_rows, times.ravel())
        return matrices.reshape(*times.shape, *matrices.shape[1:])

    @cached
    def loo_error(self) -> float:
        """The mean squared error at time = inf of each row, under the fit to all the others."""
        with allowance.for_blas():
            residuals = self._solver.left_out_residuals() * self._units
        return float(np.mean(residuals**2))

    @cached
    def _predictor(self) -> Predictor:
        return Predictor(self._solver)

    def _checked_rows(self, Z: Any) -> Any:
        """Return the rows of Z in memory, if they have the columns of X."""
        labels.check(self._header, Z, "Z")
        new_rows = inputs.points("Z", Z)
        width = self._rows.shape[1]
        if new_rows.shape[1] != width and new_rows.shape != (0, 0):
            raise ValueError(f"Z must have the {width} columns of X, not {new_rows.shape[1]}")
        return new_rows


@contextlib.contextmanager
def _naming_bad_rows(new_rows: Any, *kernels: GramKernel) -> Iterator[None]:
    """If the block fails and a kernel refuses one of the new rows, blame that row of Z.

    `gram` would call it a row of X or of Y, and count from the start of a band.
    """
    try:
        yield
    except ValueError:
        for kernel in kernels:
            kernel._checked_diagonal(rows.named("Z", new_rows), np.dtype(np.float64))
        raise


def fit(kernel: GramKernel, X: Any, y: Any, ridge: float = 0) -> Model:
    """Return what training on some data does, at any time.

    The Gram matrix is factorised when a result is first asked for. If it would take over half of
    the free memory, or X is a Dask array, conjugate gradients solve for time = inf at once.

    Parameters
    ----------
    kernel : GramKernel
    X : array_like
        Whatever `gram` takes.
    y : array_like
        A label for each row, or a row of several outputs.
    ridge : float
        At time = inf the weights solve (K + ridge·I)α = y, so this is scikit-learn's `alpha`.

    Examples
    --------
    >>> fastntk.fit(fastntk.Laplace(), [[0.0], [1.0]], [3.0, 5.0]).predict([[1.0]]).round(6)
    array([5.])
    """
    return Model(check_gram_kernel("kernel", kernel), X, y, checks.amount("ridge", ridge))
