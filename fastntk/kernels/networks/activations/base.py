"""What every activation φ says of itself, whichever engine takes it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from fastntk._numerics import multiprecision
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Big
from fastntk.coefficients.laws import Law, Rapid
from fastntk.kernels.networks.activations.examination.function import Function

if TYPE_CHECKING:
    from fastntk.kernels.networks.activations.examination.shape import Shape

_NUDGE = 2.0**-40  # the step of a difference quotient, far above the rounding of the weight


class Nonlinearity(ABC):
    """The base of all activations. `Activation` is the public wrapper for a user's own."""

    deepest: int  # the most layers that are allowed
    slope: float | None = None  # the parameter of that name, if users may set it
    function: Function  # φ in mpmath, by which the general engine can take any activation
    law: type[Law] = Rapid  # what is known of the coefficients, if φ has no kink

    @cached
    def shape(self) -> "Shape":
        """What examining the function finds. The import is late, as most kernels never ask."""
        from fastntk.kernels.networks.activations.examination.shape import Shape

        return Shape(self.function)

    @abstractmethod
    def diagonal_moments(self, big: Any, q: Big) -> tuple[Big, Big]:
        """Return E[φ²] and E[φ′²] at the variance q, in the mpmath context `big`."""

    def mean_square(self, big: Any, q: Big) -> Big:
        """Return E[φ²] at the variance q. A class overrides this if it has a better way."""
        square, _ = self.diagonal_moments(big, q)
        return square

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
        """Return a place at which φ is not continuous, or None."""
        return None

    def with_slope(self, slope: float) -> Self:
        """Return this activation with another `slope`, or itself if it has none."""
        return self
