"""tanh, sigmoid, SiLU and softplus.

The logistic function is E Φ(x/2K), where K has Kolmogorov's distribution (Stefanski, Statist.
Probab. Lett. 11, 1991), so each of them is a mixture over K.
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


@functools.cache
def _kolmogorov_rule() -> tuple[Floats, Floats]:
    """Return Gauss's nodes K and weights in log K."""
    x, j = np.arange(-2.2, 2.0, 1 / 128), np.arange(1.0, 12)[:, None]
    k, odd = np.exp(x), (math.pi * (j - 0.5)) ** 2
    with np.errstate(under="ignore"):
        large = (8 * k**2 * (-1) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2)).sum(axis=0)
        terms = math.sqrt(2 * math.pi) / k * (odd / k**2 - 1) * np.exp(-odd / (2 * k**2))
    nodes, weights = gauss_rule(x, np.where(k < 1, terms.sum(axis=0), large), _NODES)
    return np.exp(nodes), weights


def _mixture(shape: int, width: float, height: float = 1.0, constant: float = 0.0) -> Mixture:
    nodes, weights = _kolmogorov_rule()
    return Mixture(shape, (width * nodes) ** 2, height * weights, constant)


def _over_sinh(x: Floats) -> Floats:
    """Return e^x·x/sinh x."""
    return -2 * x / np.expm1(-2 * x)


class Tanh(Tabled):
    linear, pole = 0.0, math.pi / 2
    mixture = cached(lambda _: _mixture(STEP, 1.0))

    def value(self, lib: Any, x: Any) -> Any:
        return lib.tanh(x)

    def derivative(self, x: Any) -> Any:
        return 1 - np.tanh(x) ** 2

    def transform(self, k: Floats) -> Floats:
        return 2 * _over_sinh(self.pole * k)


class Sigmoid(Tabled):
    linear, pole = 0.0, math.pi
    mixture = cached(lambda _: _mixture(STEP, 2.0, height=0.5, constant=0.5))

    def value(self, lib: Any, x: Any) -> Any:
        return (1 + lib.tanh(x / 2)) / 2

    def derivative(self, x: Any) -> Any:
        return (1 - np.tanh(x / 2) ** 2) / 4

    def transform(self, k: Floats) -> Floats:
        return _over_sinh(self.pole * k)


class Silu(Tabled):
    linear, pole = 0.5, math.pi
    mixture = cached(lambda _: _mixture(GATE, 2.0))

    def value(self, lib: Any, x: Any) -> Any:
        return x * (1 + lib.tanh(x / 2)) / 2

    def derivative(self, x: Any) -> Any:
        tanh = np.tanh(x / 2)
        return tanh / 2 + x * (1 - tanh * tanh) / 4

    def transform(self, k: Floats) -> Floats:
        x = self.pole * k
        return _over_sinh(x) * x / np.tanh(x)


class Softplus(Tabled):
    linear, pole = 0.5, math.pi
    mixture = cached(lambda _: _mixture(RAMP, 2.0))

    def value(self, lib: Any, x: Any) -> Any:
        return x / 2 + lib.log(2 * lib.cosh(x / 2))

    def derivative(self, x: Any) -> Any:
        return np.tanh(x / 2) / 2

    def transform(self, k: Floats) -> Floats:
        return _over_sinh(self.pole * k)
