"""What every activation φ says of itself."""

from abc import ABC, abstractmethod
from typing import Self


class Activation(ABC):
    deepest: int  # the most layers that are allowed
    slope: float | None = None  # the parameter of that name, if users may set it

    @property
    @abstractmethod
    def variance_preserving_weight(self) -> float:
        """1/E[φ(z)²] for standard normal z, correctly rounded."""

    @property
    def instability(self) -> float:
        """The factor by which a layer with that weight magnifies an error in a variance of 1."""
        return 1.0

    def with_slope(self, slope: float) -> Self:
        raise ValueError("slope needs activation='leaky_relu'")
