"""`fit`, and what it returns."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks
from fastntk._runtime import allowance, machine, threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.gram import labels, lazy, rows
from fastntk.gram.operator import DaskOperator, GramOperator
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.learning import covariance, inputs
from fastntk.learning.solvers import Direct, coincidences, conditioning, iterative

_BAND = 1 << 22  # entries between new rows and the training rows, in hand at a time
_WEIGHT_COPIES = 4  # that a solver holds at once
_CONVERGED = np.array([math.inf])
_NOT_STORED = ("_direct", "_operator", "_index", "_final_weights", "loo_error")  # but made again


class Model:
    """The infinitely wide network, trained from f = 0 by gradient flow on the loss

        Σ (f(x_i) − y_i)²/2n + ridge·‖f‖²/2n.

    Attributes
    ----------
    kernel : GramKernel
    ridge : float
    steps : int or None
        Those of conjugate gradients, or None if the Gram matrix is factorised.
    """

    def __init__(self, kernel: GramKernel, X: Any, y: Any, ridge: float) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.steps: int | None = None
        self._rows = inputs.points("X", X)
        self._header = labels.header(X)
        self._labels = inputs.labels(y, self._rows.shape[0], self._header)
        columns = self._labels.reshape(len(self._labels), -1)
        # Each output is counted in a power of two near its size, so that its weights stay in range.
        self._units: Any = np.ldexp(1.0, np.frexp(abs(columns).max(axis=0))[1])
        self._columns = columns / self._units
        self._fitted: Floats | None = None  # the predictions at X, if conjugate gradients ran
        self._operator.check_rows()
        if lazy.is_lazy(X):
            each = np.arange(len(self._labels))
            self._iterate(DaskOperator(kernel, self._rows, kernel.gram(X), each))
        elif not self._fits_in_memory():
            self._iterate(self._operator)

    def _fits_in_memory(self) -> bool:
        """Say whether the whole Gram matrix would take at most half of the free memory."""
        return machine.has_room(2 * 8 * len(self._labels) ** 2)

    def _iterate(self, operator: GramOperator) -> None:
        """Solve by conjugate gradients. If they stall, a factorisation may still succeed."""
        with allowance.for_blas():
            solution = iterative.solve(operator, self.ridge, self._columns)
        if solution is not None:
            self._weights, self._fitted, self.steps = solution
            return
        if self._fits_in_memory():
            with contextlib.suppress(ValueError):
                self._weights_at(_CONVERGED)
                return
        raise iterative.refusal(operator, self.ridge)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the factorisations, which are far larger than the data."""
        return {name: value for name, value in vars(self).items() if name not in _NOT_STORED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Supply what a pickle of release 0.3.0 lacks."""
        vars(self).update({"_units": 1.0, "_fitted": None})
        vars(self).update({name: state[name] for name in state if name not in _NOT_STORED})

    def __repr__(self) -> str:
        return f"<Model of {self.kernel!r} on {len(self._labels):,} rows, ridge = {self.ridge:g}>"

    @cached
    def _operator(self) -> GramOperator:
        return GramOperator(self.kernel, self._rows)

    @cached
    def _direct(self) -> Direct:
        return Direct(self._operator, self.ridge)

    def _in_memory(self, what: str) -> Direct:
        if self.steps is not None:
            raise ValueError(
                f"{what} needs the Gram matrix in memory, and this model was solved by conjugate "
                "gradients; fit fewer rows, as a NumPy array"
            )
        return self._direct

    def _new_rows(self, Z: Any) -> Any:
        labels.check(self._header, Z, "Z")
        new = inputs.points("Z", Z)
        width = self._rows.shape[1]
        if new.shape[1] != width and new.shape != (0, 0):
            raise ValueError(f"Z must have the {width} columns of X, not {new.shape[1]}")
        return new

    @contextlib.contextmanager
    def _naming_bad_rows(self, new: Any, *kernels: GramKernel) -> Iterator[None]:
        """`gram` would call a row that it refuses one of X or Y, and count within a band."""
        try:
            yield
        except ValueError:
            for kernel in kernels:
                kernel._checked_diagonal(rows.named("Z", new), np.dtype(np.float64))
            raise

    @cached
    def _final_weights(self) -> Floats:
        if self.steps is not None:
            return self._weights
        with allowance.for_blas():
            return np.asarray(self._direct.weights(self._columns, _CONVERGED)[0])

    def _weights_at(self, times: Floats) -> Floats:
        """Return the weights as a matrix, with the outputs of each time side by side."""
        if np.isinf(times).all():
            return np.tile(self._final_weights, len(times))
        weights = self._in_memory("a finite time").weights(self._columns, times)
        return np.moveaxis(weights, 0, 1).reshape(len(self._labels), -1)

    @cached
    def _index(self) -> coincidences.Index | None:
        """That of the rows, if their scales differ so much that it is needed."""
        is_graded = conditioning.is_graded(self._operator.diagonal)
        return coincidences.Index(self._rows) if is_graded else None

    def _mend_training_rows(self, new: Any, times: Floats, predictions: Floats) -> None:
        """Take the predictions at rows of X from the solver.

        At a row far longer than others, the terms of Θ_ZX·α are far larger than their sum.
        """
        if self._index is None or not predictions.size:
            return
        places = self._index.places(new)
        is_known = places >= 0
        if is_known.any() and self.steps is None:
            fitted = self._direct.fitted(self._columns, times)
            predictions[:, is_known] = fitted[:, places[is_known]]
        elif self._fitted is not None:
            predictions[:, is_known] = self._fitted[places[is_known]]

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
        new = self._new_rows(Z)
        times = checks.reals("time", time, 0, math.inf)
        count, outputs = self._columns.shape
        columns = times.size * outputs
        in_bands = min(_BAND, new.shape[0] * max(count, columns))
        size = 8 * (columns * (new.shape[0] + _WEIGHT_COPIES * count) + 2 * in_bands)
        checks.memory(size, "the prediction", "use fewer rows of Z, or fewer times")
        predictions = np.empty((times.size, new.shape[0], outputs))
        with allowance.for_blas(), self._naming_bad_rows(new, self.kernel):
            weights = self._weights_at(times.ravel())
            for band in threads.spans(0, new.shape[0], _BAND // max(count, columns) + 1):
                values = self.kernel.gram(new[band], self._rows) @ weights
                by_row = values.reshape(len(values), times.size, outputs)
                predictions[:, band] = by_row.swapaxes(0, 1)
            self._mend_training_rows(new, times.ravel(), predictions)
        predictions *= self._units
        return predictions.reshape(*times.shape, new.shape[0], *self._labels.shape[1:])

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
        new = self._new_rows(Z)
        times = checks.reals("time", time, 0, math.inf)
        solver = self._in_memory("the covariance")
        before = self.kernel if prior is None else check_gram_kernel("prior", prior)
        with allowance.for_blas(), self._naming_bad_rows(new, self.kernel, before):
            matrices = covariance.of(solver, self.kernel, prior, self._rows, new, times.ravel())
        return matrices.reshape(*times.shape, *matrices.shape[1:])

    @cached
    def loo_error(self) -> float:
        """The mean squared error at time = inf of each row, under the fit to all the others."""
        with allowance.for_blas():
            residuals = self._in_memory("loo_error").left_out(self._columns) * self._units
        return float(np.mean(residuals**2))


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
