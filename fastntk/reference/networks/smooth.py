"""The named smooth activations: erf, GELU and sin in closed form, the others by their series."""

import math
from typing import Any

from fastntk._runtime.types import Big
from fastntk.reference.networks.activation import Activation
from fastntk.reference.networks.hermite import Smooth


class ClosedForm(Activation):
    """An activation whose moments hold for a complex covariance too.

    For two equal variances q, their branch points are at the covariances ±(q + `square_width`).
    """

    square_width: float


class Erf(ClosedForm):
    """The moments of Williams (1997), in ρ = covariance/√((p + 1/2)(q + 1/2))."""

    square_width = 0.5

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        scale = big.sqrt((p + 0.5) * (q + 0.5))
        rho = covariance / scale
        root = scale * big.sqrt(1 - rho) * big.sqrt(1 + rho)
        return 2 * big.asin(rho) / big.pi, 2 / (big.pi * root)


class Gelu(ClosedForm):
    """The moments of Tsuchida et al. (2021), in ρ = covariance/√((p + 1)(q + 1))."""

    square_width = 1.0

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        square = (p + 1) * (q + 1)
        rho = covariance / big.sqrt(square)
        root = big.sqrt(square) * big.sqrt(1 - rho) * big.sqrt(1 + rho)
        of_gates = big.mpf(1) / 4 + big.asin(rho) / (2 * big.pi)  # E[Φ(f) Φ(g)]
        in_values = (covariance**2 + p * q * root**2) / (2 * big.pi * square * root)
        in_slopes = covariance * ((p + q + 2) / square + 1 / root**2) / (2 * big.pi * root)
        return covariance * of_gates + in_values, of_gates + in_slopes


class Sine(Activation):
    """The moments follow from E[cos X] = exp(−Var X/2), for X = f ± g."""

    def moments(self, big: Any, p: Big, q: Big, covariance: Big) -> tuple[Big, Big]:
        damping = big.exp(-(p + q) / 2)
        return damping * big.sinh(covariance), damping * big.cosh(covariance)


def _gelu_tanh(x: Big, m: Any) -> Big:
    return x / (1 + m.exp(-m.sqrt(8 / m.pi) * x * (1 + m.mpf("0.044715") * x * x)))


BY_NAME = {
    "erf": Erf(lambda x, m: m.erf(x)),
    "gelu": Gelu(lambda x, m: x * m.ncdf(x)),
    "sin": Sine(lambda x, m: m.sin(x)),
    "tanh": Smooth(lambda x, m: m.tanh(x), pole=math.pi / 2),
    "sigmoid": Smooth(lambda x, m: 1 / (1 + m.exp(-x)), pole=math.pi),
    "silu": Smooth(lambda x, m: x / (1 + m.exp(-x)), pole=math.pi),
    "softplus": Smooth(lambda x, m: m.log1p(m.exp(x)), pole=math.pi),
    "mish": Smooth(lambda x, m: x - 2 * x / (1 + (1 + m.exp(x)) ** 2), pole=3 * math.pi / 4),
    "gelu_tanh": Smooth(_gelu_tanh, pole=1.9),
}
