"""Activations of which only the function is known, for the general engine.

The examination is imported late, so that a kernel of another activation does not wait for it.
"""

from collections.abc import Sequence
from typing import Any

from fastntk._arguments import limits
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Law, Rapid
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination.function import Function
from fastntk.kernels.samples import InMpmath


class General(Nonlinearity):
    """Any function. Its means are integrals over its cells."""

    deepest = limits.TABLED_DEPTH

    def __init__(
        self, f: InMpmath, kinks: Sequence[float] = (), law: type[Law] = Rapid, is_own: bool = False
    ) -> None:
        self.function = Function(f, kinks, is_own)
        self.law = law

    def mean_square(self, big: Any, q: Big) -> Big:
        from fastntk.kernels.networks.activations.examination import precise

        return big.convert(precise.means(self.shape, q).square)

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        from fastntk.kernels.networks.activations.examination import precise

        return self.mean_square(big, q), big.convert(precise.mean_square_slope(self.shape, q))

    def jump(self) -> float | None:
        if not self.function.kinks:  # which spares the examination
            return None
        return self.shape.jump


class Step(General):
    """φ is 1 for x > 0, and else 0. The class marks that its Gram entries have a closed form."""


class Sine(General):
    """φ = sin, whose closed form E[sin²] = (1 − e^−2q)/2 serves at any variance."""

    def mean_square(self, big: Any, q: Big) -> Big:
        return -big.expm1(-2 * q) / 2

    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        square = self.mean_square(big, q)
        return square, 1 - square
