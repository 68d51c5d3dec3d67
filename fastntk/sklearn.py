"""The kernels for scikit-learn, with analytic gradients. They need the `sklearn` extra.

They serve `GaussianProcessRegressor` and `GaussianProcessClassifier`, and as the `kernel` of `SVC`
and `KernelRidge`, which call them once for a whole matrix. As everywhere in scikit-learn, gradients
are with respect to the logarithms of the hyperparameters, and bounds of "fixed" hold one still.
"""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from fastntk import kernels
from fastntk._runtime import extras
from fastntk._runtime.types import Floats

if TYPE_CHECKING:
    from sklearn.gaussian_process import kernels as base
else:
    base = extras.require("sklearn.gaussian_process.kernels", "sklearn")

__all__ = ["NNGP", "NTK", "ExpPower", "Laplace"]

Bounds = tuple[float, float] | str


class _Adapter(base.Kernel):  # type: ignore[misc]
    @property
    @abstractmethod
    def kernel(self) -> Any:
        """The fastntk kernel with the present parameters."""

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        if not eval_gradient:
            return self.kernel.gram(X, Y)
        if Y is not None:
            raise ValueError("Y must be None when eval_gradient is True")
        names = [parameter.name for parameter in self.hyperparameters if not parameter.fixed]
        matrix: Floats = self.kernel.gram(X)
        gradient = np.empty((len(names), *matrix.shape))
        for name, out in zip(names, gradient, strict=True):
            self.kernel._gram(X, None, out, name)
        return matrix, np.moveaxis(gradient, 0, -1)

    def diag(self, X: Any) -> Any:
        return self.kernel.diag(X)

    def is_stationary(self) -> bool:
        return isinstance(self.kernel, kernels.ExpPower)

    def __repr__(self) -> str:
        shown = {k: v for k, v in self.get_params().items() if not k.endswith("_bounds")}
        values = (f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items())
        return f"{type(self).__name__}({', '.join(values)})"


class NTK(_Adapter):
    """`fastntk.NTK`. A β of 0 has no logarithm and stays fixed, so start above 0 to tune it.

    Examples
    --------
    >>> from sklearn.gaussian_process import GaussianProcessRegressor
    >>> model = GaussianProcessRegressor(fastntk.sklearn.NTK(depth=2, beta=1.0), optimizer=None)
    >>> model.fit([[0.0], [1.0]], [3.0, 5.0]).predict([[1.0]]).round(6)
    array([5.])
    """

    def __init__(
        self, depth: int = 1, beta: float = 0.0, beta_bounds: Bounds = (1e-5, 1e5)
    ) -> None:
        self.depth, self.beta, self.beta_bounds = depth, beta, beta_bounds

    @property
    def kernel(self) -> kernels.NTK:
        return kernels.NTK(self.depth, self.beta)

    @property
    def hyperparameter_beta(self) -> Any:
        if self.kernel.beta < 0:
            raise ValueError(
                f"beta must not be negative here, as its logarithm is tuned: {self.beta}"
            )
        return base.Hyperparameter("beta", "numeric", self.beta_bounds if self.beta else "fixed")


class NNGP(_Adapter):
    """`fastntk.NNGP`, which has nothing continuous to tune."""

    def __init__(self, depth: int = 1) -> None:
        self.depth = depth

    @property
    def kernel(self) -> kernels.NNGP:
        return kernels.NNGP(self.depth)


class Laplace(_Adapter):
    """`fastntk.Laplace`, with σ to tune."""

    def __init__(self, sigma: float = 1.0, sigma_bounds: Bounds = (1e-5, 1e5)) -> None:
        self.sigma, self.sigma_bounds = sigma, sigma_bounds

    @property
    def kernel(self) -> kernels.ExpPower:
        return kernels.Laplace(self.sigma)

    @property
    def hyperparameter_sigma(self) -> Any:
        return base.Hyperparameter("sigma", "numeric", self.sigma_bounds)


class ExpPower(_Adapter):
    """`fastntk.ExpPower`, with γ and σ to tune."""

    def __init__(
        self,
        gamma: float = 1.0,
        sigma: float = 1.0,
        gamma_bounds: Bounds = (1e-2, 2.0),
        sigma_bounds: Bounds = (1e-5, 1e5),
    ) -> None:
        self.gamma, self.sigma = gamma, sigma
        self.gamma_bounds, self.sigma_bounds = gamma_bounds, sigma_bounds

    @property
    def kernel(self) -> kernels.ExpPower:
        at_bound = self.gamma == math.nextafter(2, 3)  # as exp(log 2) may round
        return kernels.ExpPower(2.0 if at_bound else self.gamma, self.sigma)

    @property
    def hyperparameter_gamma(self) -> Any:
        return base.Hyperparameter("gamma", "numeric", self.gamma_bounds)

    hyperparameter_sigma = Laplace.hyperparameter_sigma
