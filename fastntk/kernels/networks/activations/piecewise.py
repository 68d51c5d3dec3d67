"""The activations φ(x) = max(x, 0) + s·min(x, 0): ReLU at s = 0, and abs at s = −1."""

from fractions import Fraction
from typing import Any, Self

from fastntk._arguments import limits
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.function import Function


class PiecewiseLinear(Nonlinearity):
    """The activation whose `left_slope` is s."""

    deepest = limits.DEPTH

    def __init__(self, left_slope: float) -> None:
        self.left_slope = left_slope
        self.function = Function(lambda x, m: x if x > 0 else left_slope * x, kinks=[0])

    @cached
    def instability(self) -> float:
        """Exactly 1, as E[φ²] is proportional to the variance."""
        return 1.0

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        gain = (1 + big.mpf(self.left_slope) ** 2) / 2
        return gain * q, gain

    @cached
    def variance_preserving_weight(self) -> float:
        return float(2 / (1 + Fraction(self.left_slope) ** 2))


class LeakyRelu(PiecewiseLinear):
    """The one whose left slope users may set, by the parameter `slope`."""

    def __init__(self, slope: float) -> None:
        super().__init__(slope)
        self.slope = slope

    def with_slope(self, slope: float) -> Self:
        return type(self)(slope)
