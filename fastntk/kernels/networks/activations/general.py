"""Activations of which only the function is known, for the engine in `general/`."""

from collections.abc import Sequence
from typing import Any

from fastntk._arguments import limits
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Law, Rapid
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.samples import InMpmath


class General(Nonlinearity):
    deepest = limits.TABLED_DEPTH

    def __init__(
        self, f: InMpmath, kinks: Sequence[float] = (), law: type[Law] = Rapid, is_own: bool = False
    ) -> None:
        self.function = Function(f, kinks, is_own)
        self.law = law

    def mean_square(self, big: Any, q: Big) -> Big:
        from fastntk.kernels.networks.activations.examination import precise

        return big.convert(precise.mean_and_mean_square(self.shape, q)[1])

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        from fastntk.kernels.networks.activations.examination import precise

        return self.mean_square(big, q), big.convert(precise.mean_square_slope(self.shape, q))

    def jump(self) -> float | None:
        return self.shape.jump if self.function.kinks else None


class Step(General):
    """1 for x > 0, and else 0. Its Gram entries have a closed form."""


class Sine(General):
    """Its moments have closed forms, which serve at any variance."""

    def mean_square(self, big: Any, q: Big) -> Big:
        return -big.expm1(-2 * q) / 2

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        return self.mean_square(big, q), 1 - self.mean_square(big, q)
