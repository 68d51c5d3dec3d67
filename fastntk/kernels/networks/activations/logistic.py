"""tanh, sigmoid, SiLU and softplus.

The logistic function is E[Φ(x/2K)], where Φ is the normal distribution function and K has
Kolmogorov's distribution (Stefanski, Statist. Probab. Lett. 11, 1991). So each of the four is a
`mixture` over K, and a Gauss rule makes that a finite one.
"""

import functools
import math
from typing import Any

import numpy as np

from fastntk._numerics.quadrature import gauss_rule
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.kernels.networks.activations.mixture import GATE, RAMP, STEP, Mixture
from fastntk.kernels.networks.activations.smooth import Tabled

_NODES = 18  # of the Gauss rule in log K, for an error near eps at any variance
_LOG_K = np.arange(-2.2, 2.0, 1 / 128)  # a fine grid, outside which K's density is below 1e-39
_THETA_TERMS = 11  # of either series for that density, which is ample on its own side of K = 1


@functools.cache
def _kolmogorov_rule() -> tuple[Floats, Floats]:
    """Return the nodes K and the weights of Gauss's rule in log K.

    The density of log K is K times the derivative of Kolmogorov's distribution function,

        1 − 2·Σ (−1)^(j−1)·exp(−2j²K²)  =  (√(2π)/K)·Σ exp(−π²(j − 1/2)²/2K²)        j = 1, 2, ….
    """
    k = np.exp(_LOG_K)
    j = np.arange(1.0, _THETA_TERMS + 1)[:, None]
    rates = (math.pi * (j - 0.5)) ** 2
    with np.errstate(under="ignore"):
        for_large = 8 * k**2 * (-1) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2)
        for_small = math.sqrt(2 * math.pi) / k * (rates / k**2 - 1) * np.exp(-rates / (2 * k**2))
    density = np.where(k < 1, for_small.sum(axis=0), for_large.sum(axis=0))
    log_nodes, weights = gauss_rule(_LOG_K, density, _NODES)
    return np.exp(log_nodes), weights


def _mixture(template: int, width: float, height: float = 1.0, constant: float = 0.0) -> Mixture:
    """Return constant + height·(the mean of a template whose width is width·K)."""
    nodes, weights = _kolmogorov_rule()
    return Mixture(template, (width * nodes) ** 2, height * weights, constant)


def _over_sinh(x: Floats) -> Floats:
    """Return e^x·x/sinh x. At x = πk, x/sinh x is the Fourier transform of the sigmoid's slope."""
    return -2 * x / np.expm1(-2 * x)


class Tanh(Tabled):
    """tanh x = 2·sigmoid(2x) − 1."""

    linear = 0.0
    pole = math.pi / 2

    @cached
    def mixture(self) -> Mixture:
        return _mixture(STEP, width=1.0)

    def value(self, lib: Any, x: Any) -> Any:
        return lib.tanh(x)

    def derivative(self, x: Any) -> Any:
        return 1 - np.tanh(x) ** 2

    def transform(self, k: Floats) -> Floats:
        return 2 * _over_sinh(self.pole * k)


class Sigmoid(Tabled):
    """The logistic function 1/(1 + e^−x)."""

    linear = 0.0
    pole = math.pi

    @cached
    def mixture(self) -> Mixture:
        return _mixture(STEP, width=2.0, height=0.5, constant=0.5)

    def value(self, lib: Any, x: Any) -> Any:
        return (1 + lib.tanh(x / 2)) / 2

    def derivative(self, x: Any) -> Any:
        return (1 - np.tanh(x / 2) ** 2) / 4

    def transform(self, k: Floats) -> Floats:
        return _over_sinh(self.pole * k)


class Silu(Tabled):
    """x·sigmoid(x)."""

    linear = 0.5
    pole = math.pi

    @cached
    def mixture(self) -> Mixture:
        return _mixture(GATE, width=2.0)

    def value(self, lib: Any, x: Any) -> Any:
        return x * (1 + lib.tanh(x / 2)) / 2

    def derivative(self, x: Any) -> Any:
        tanh = np.tanh(x / 2)
        return tanh / 2 + x * (1 - tanh * tanh) / 4

    def transform(self, k: Floats) -> Floats:
        x = self.pole * k
        return _over_sinh(x) * x / np.tanh(x)


class Softplus(Tabled):
    """log(1 + e^x), whose derivative is the sigmoid."""

    linear = 0.5
    pole = math.pi

    @cached
    def mixture(self) -> Mixture:
        return _mixture(RAMP, width=2.0)

    def value(self, lib: Any, x: Any) -> Any:
        return x / 2 + lib.log(2 * lib.cosh(x / 2))

    def derivative(self, x: Any) -> Any:
        return np.tanh(x / 2) / 2

    def transform(self, k: Floats) -> Floats:
        return _over_sinh(self.pole * k)
