"""What the reference needs of a family. It is made from a kernel's parameters, and nothing else."""

import math
from abc import ABC, abstractmethod
from typing import Any

from fastntk._runtime.types import Big


class Model(ABC):
    """`big` is an mpmath context of the precision that the caller wants."""

    @abstractmethod
    def value(self, big: Any, gap: Big) -> Big:
        """Return K(1 − gap)."""

    @abstractmethod
    def coefficients(self, orders: list[int], digits: int) -> list[Big]:
        """Return a_n at ascending orders that are close together."""

    def taylor(self, order: int, digits: int) -> list[Big]:
        return self.coefficients(list(range(order + 1)), digits)

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        """Return K(x, y); unless a family says otherwise, that of the rows' directions."""
        return self.value(big, 1 - big.fdot(x, y) / big.sqrt(big.fdot(x, x) * big.fdot(y, y)))

    def radius(self) -> Big | None:
        """Return where `value` has its branch points, ±radius, if a contour may go around them.

        It is inf for an entire function, and None if `value` holds in the unit disc alone.
        """
        return None

    def affordable(self) -> float:
        """Return the last order that a campaign may ask for."""
        return math.inf

    def vanishes(self, n: int) -> bool:
        """Say whether the eigenvalue of degree n is exactly zero."""
        return False
