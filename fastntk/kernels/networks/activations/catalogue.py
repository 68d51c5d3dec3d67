"""The activations by name."""

from fastntk.kernels.networks.activations import closed, logistic
from fastntk.kernels.networks.activations.base import Activation
from fastntk.kernels.networks.activations.piecewise import LeakyRelu, PiecewiseLinear

ROWS: dict[str, Activation] = {
    "relu": PiecewiseLinear(0.0),
    "leaky_relu": LeakyRelu(0.01),
    "abs": PiecewiseLinear(-1.0),
    "erf": closed.Erf(),
    "gelu": closed.Gelu(),
    "tanh": logistic.Tanh(),
    "sigmoid": logistic.Sigmoid(),
    "silu": logistic.Silu(),
    "softplus": logistic.Softplus(),
}
