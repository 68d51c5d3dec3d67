"""The activations by name. docs/code.md says how to add one, under "Adding an activation"."""

from typing import Any

from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Entire, Stretched
from fastntk.kernels.networks.activations import closed, logistic
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.general import General, Sine, Step
from fastntk.kernels.networks.activations.piecewise import LeakyRelu, PiecewiseLinear

# SELU's constants, rounded to floats as PyTorch has them
_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


def _elu(x: Big, m: Any, alpha: float = 1) -> Big:
    return x if x > 0 else alpha * m.expm1(x)


def _mish(x: Big, m: Any) -> Big:
    """Return x·tanh(log(1 + e^x)), with one exponential in place of three such functions."""
    power = m.exp(x)
    excess = power * (power + 2)  # (1 + e^x)² − 1
    return x * excess / (excess + 2)


def _gelu_tanh(x: Big, m: Any) -> Big:
    """Return Hendrycks and Gimpel's approximation to GELU (2016), with an exact 0.044715."""
    return x * (1 + m.tanh(m.sqrt(2 / m.pi) * (x + 44715 * x**3 / 10**6))) / 2


BY_NAME: dict[str, Nonlinearity] = {
    "relu": PiecewiseLinear(0.0),
    "leaky_relu": LeakyRelu(0.01),
    "abs": PiecewiseLinear(-1.0),
    "erf": closed.Erf(),
    "gelu": closed.Gelu(),
    "tanh": logistic.Tanh(),
    "sigmoid": logistic.Sigmoid(),
    "silu": logistic.Silu(),
    "softplus": logistic.Softplus(),
    "elu": General(_elu, kinks=[0]),
    "selu": General(lambda x, m: _SELU_SCALE * _elu(x, m, _SELU_ALPHA), kinks=[0]),
    "relu2": General(lambda x, m: max(x, 0) ** 2, kinks=[0]),
    "step": Step(lambda x, m: x > 0, kinks=[0]),
    "hard_tanh": General(lambda x, m: min(max(x, -1), 1), kinks=[-1, 1]),
    "relu6": General(lambda x, m: min(max(x, 0), 6), kinks=[0, 6]),
    "sin": Sine(lambda x, m: m.sin(x), law=Entire),
    "mish": General(_mish, law=Stretched),
    "gelu_tanh": General(_gelu_tanh, law=Stretched),
}
