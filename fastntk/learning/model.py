"""`fit`, and what it returns."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks
from fastntk._runtime import machine, threads
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.gram import labels, lazy, matrix, rows
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.learning import inputs, iterative
from fastntk.learning.direct import Direct

_BAND = 1 << 23  # entries between new rows and the training rows, in hand at a time


class Model:
    """The infinitely wide network, trained from f = 0 by gradient flow on the loss

        Σ (f(x_i) − y_i)²/2n + ridge·‖f‖²/2n.

    Attributes
    ----------
    kernel : Kernel
    ridge : float
    steps : int or None
        Those of conjugate gradients, or None if the Gram matrix is factorised.
    """

    def __init__(self, kernel: Kernel, X: Any, y: Any, ridge: float) -> None:
        self.kernel, self.ridge = kernel, ridge
        self.steps: int | None = None
        self._rows, self._header = inputs.points("X", X), labels.header(X)
        self._labels = inputs.labels(y, self._rows.shape[0])
        self._columns = self._labels.reshape(len(self._labels), -1)
        kernel.diag(self._rows)  # which refuses the rows that it cannot take
        if lazy.is_lazy(X) or 16 * len(self._labels) ** 2 > machine.free_memory():
            times = self._on_cluster(X) if lazy.is_lazy(X) else self._by_tiles()
            self._weights, self.steps = iterative.solve(
                kernel, self._rows, self._columns, ridge, times
            )

    def _on_cluster(self, X: Any) -> iterative.Operator:
        gram = self.kernel.gram(X)
        return lambda vectors: (gram @ vectors).compute()

    def _by_tiles(self) -> iterative.Operator:
        points, _ = rows.read(self._rows, centre=self.kernel.stationary)
        entries = self.kernel._entries(points, points, None)
        return lambda vectors: matrix.times(points, entries, vectors)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the factorisations, which are far larger than the data."""
        return {name: value for name, value in vars(self).items() if name != "_direct"}

    def __repr__(self) -> str:
        return f"<Model of {self.kernel!r} on {len(self._labels):,} rows, ridge = {self.ridge:g}>"

    @cached
    def _direct(self) -> Direct:
        return Direct(self.kernel, self._rows, self.ridge)

    def _in_memory(self, what: str) -> Direct:
        if self.steps is not None:
            raise ValueError(
                f"{what} needs the Gram matrix in memory, and this model was solved by conjugate "
                "gradients; fit fewer rows, as a NumPy array"
            )
        return self._direct

    def _checked(self, Z: Any, time: ArrayLike) -> tuple[Any, Floats]:
        new, times = inputs.points("Z", Z), checks.reals("time", time, 0, math.inf)
        width = self._rows.shape[1]
        if new.shape[1] != width and new.shape != (0, 0):
            raise ValueError(f"Z must have the {width} columns of X, not {new.shape[1]}")
        labels.check(self._header, Z, "Z")
        return new, times

    def predict(self, Z: Any, time: ArrayLike = math.inf) -> Floats:
        """Return the predictions at the rows of Z, after training for some time.

        Parameters
        ----------
        Z : array_like
            Whatever `gram` takes.
        time : float or array_like
            From 0 to inf. The shape of an array comes first in the result's.

        Examples
        --------
        >>> model = fastntk.fit(fastntk.NTK(2, beta=1), [[0.0], [1.0]], [3.0, 5.0])
        >>> model.predict([[1.0], [2.0]], time=[0, 1, 1000]).round(3)[:, 0]
        array([0.   , 5.023, 5.   ])
        """
        new, times = self._checked(Z, time)
        if self.steps is not None and np.isinf(times).all():
            weights = np.broadcast_to(self._weights, (times.size, *self._weights.shape))
        else:
            weights = self._in_memory("a finite time").weights(self._columns, times.ravel())
        found = np.empty((times.size, new.shape[0], self._columns.shape[1]))
        for span in threads.spans(0, new.shape[0], _BAND // len(self._labels) + 1):
            found[:, span] = self.kernel.gram(new[span], self._rows) @ weights
        return found.reshape(*times.shape, new.shape[0], *self._labels.shape[1:])

    def covariance(self, Z: Any, time: ArrayLike = math.inf, prior: Kernel | None = None) -> Floats:
        """Return the covariance between the predictions at the rows of Z, for each output alike.

        Parameters
        ----------
        Z : array_like
        time : float or array_like
        prior : Kernel, optional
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
        (new, times), direct = self._checked(Z, time), self._in_memory("the covariance")
        kernel = self.kernel if prior is None else check_kernel("prior", prior)
        checks.memory(8 * times.size * new.shape[0] ** 2, "the covariance", "use fewer rows of Z")
        across, own = self.kernel.gram(self._rows, new), kernel.gram(new)
        if prior is not None:
            between, within = kernel.gram(self._rows, new), kernel.gram(self._rows)
        found = np.empty((times.size, *own.shape))
        for out, t in zip(found, times.ravel().tolist(), strict=True):
            if prior is None:
                half = across.T @ direct.weights(across, np.array([2 * t]))[0] / 2
            else:
                weights = direct.weights(across, np.array([t]))[0]
                half = weights.T @ (between - within @ weights / 2)
            out[:] = own - (half + half.T)
            np.fill_diagonal(out, np.maximum(out.diagonal(), 0))  # as rounding may take it below
        return found.reshape(*times.shape, *own.shape)

    @cached
    def loo_error(self) -> float:
        """The mean squared error at time = inf of each row, under the fit to all the others."""
        return float(np.mean(self._in_memory("loo_error").left_out(self._columns) ** 2))


def fit(kernel: Kernel, X: Any, y: Any, ridge: float = 0) -> Model:
    """Return what training on some data does, at any time.

    The Gram matrix is factorised when a result is first asked for. If it would take over half of
    the free memory, or X is a Dask array, conjugate gradients solve for time = inf at once.

    Parameters
    ----------
    kernel : Kernel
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
    return Model(check_kernel("kernel", kernel), X, y, checks.amount("ridge", ridge))
