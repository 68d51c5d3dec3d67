"""What every activation φ says of itself."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from fastntk._numerics import multiprecision
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Law, Rapid
from fastntk.kernels.networks.activations.examination.function import Function

if TYPE_CHECKING:
    from fastntk.kernels.networks.activations.examination.shape import Shape

_NUDGE = 2.0**-40


class Nonlinearity(ABC):
    deepest: int  # the most layers that are allowed
    slope: float | None = None  # the parameter of that name, if users may set it
    function: Function  # by which the engine of any activation can take it too
    law: type[Law] = Rapid  # what is known of the coefficients, if φ has no kink

    @cached
    def shape(self) -> "Shape":
        """What examining the function has found."""
        from fastntk.kernels.networks.activations.examination.shape import Shape

        return Shape(self.function)

    @abstractmethod
    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        """Return E[φ²] and E[φ′²] at the variance q, in an mpmath context."""

    def mean_square(self, big: Any, q: Big) -> Big:
        """Return the first of those, to at least 100 bits."""
        return self.diagonal_moments(big, q)[0]

    @cached
    def variance_preserving_weight(self) -> float:
        """1/E[φ(z)²] for standard normal z, correctly rounded."""
        big = multiprecision.precise()
        return float(1 / self.mean_square(big, big.mpf(1)))

    @cached
    def instability(self) -> float:
        """The factor by which a layer with that weight magnifies an error in a variance of 1."""
        big = multiprecision.precise()
        moved = self.mean_square(big, 1 + big.mpf(_NUDGE)) * self.variance_preserving_weight
        return abs(float((moved - 1) / _NUDGE))

    def jump(self) -> float | None:
        """Return a place at which φ is not continuous, if there is one."""
        return None

    def with_slope(self, slope: float) -> Self:
        """Return it with another `slope`, if it has one."""
        return self
