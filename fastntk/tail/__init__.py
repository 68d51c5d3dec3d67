"""A kernel's coefficients at any order: a composed head, and a tail that is smooth in n."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.tail import panels

SEAM = 64  # the first order of the tail: composition is still good to 4e-14, and e^(45/n) is near 1
OVERLAP = 4  # orders from the seam on that both methods compute
FAR = 2.0**200  # from here on, a_n is its limiting form to far more digits than float64 has
_AGREEMENT = 2e-13  # the two methods' error bounds together


class Decay(NamedTuple):
    """How one parity's coefficients end. Of two such tuples, the larger decays more slowly."""

    family: int  # one of the three below
    rate: float  # c in c^n/n!, or −a in n^(−1−a)


VANISHING, FACTORIAL, POWER = range(3)


class Coefficients(ABC):
    """What a family of kernels knows of its coefficients, and what follows from that alone."""

    @abstractmethod
    def series(self, order: int) -> Floats:
        """Return a_0 … a_order by composition."""

    @abstractmethod
    def head(self) -> Scaled:
        """Return the coefficients below the seam, also where they underflow."""

    @abstractmethod
    def tail(self, n: Floats) -> Scaled:
        """Return rows for even and odd orders, at real n from the seam to FAR."""

    @abstractmethod
    def decay(self) -> tuple[Decay, Decay]:
        """Return how the even and the odd coefficients end."""

    @abstractmethod
    def constants(self) -> Scaled:
        """Return the even and the odd constant of the power law."""

    @abstractmethod
    def settled(self) -> float:
        """Return a log n past which the coefficients follow their `decay` to every digit."""

    def far(self, log_n: Floats) -> Scaled:
        """Return rows of n·a_n, for n past FAR."""
        return self.constants()[:, None] * Scaled.exp(self.decay()[0].rate * log_n)

    def landmarks(self) -> Floats:
        """Return values of log n that resolve any feature much narrower than an octave."""
        return np.empty(0)

    def mass(self, log_n: Floats) -> Scaled:
        """Return rows of n·a_n, for any n from the seam on. The factor n keeps the digits of two
        such values comparable when log n is itself huge."""
        near = log_n < math.log(FAR)
        mass = Scaled.of(np.zeros((2, len(log_n))))
        if near.any():
            n = np.maximum(np.exp(log_n[near]), SEAM)
            mass[:, near] = self.tail(n) * Scaled.of(n)
        if not near.all():
            mass[:, ~near] = self.far(log_n[~near])
        return mass

    def at(self, orders: Floats) -> Floats:
        """Return the coefficients at a vector of whole orders."""
        values, early = np.empty(len(orders)), orders < SEAM
        if early.any():
            values[early] = self.series(SEAM - 1)[orders[early].astype(np.int64)]
        if len(late := orders[~early]):
            ascending = np.sort(late)
            values[~early] = panels.fit(self.tail, ascending, ascending).look_up(late)
        return values

    def table(self, start: int, order: int) -> Callable[[int, int], Floats]:
        """Return `rows(first, stop)`, which gives any run of a_start … a_order.

        The head and the tail are compared before any table that has a tail is handed out.
        """
        head = self.series(SEAM + OVERLAP - 1 if order >= SEAM else order)
        if order >= SEAM:
            last = SEAM + OVERLAP - 1.0
            ranges = np.array([[SEAM, max(start, SEAM)], [last, max(order, last)]], np.float64)
            tail, overlap = panels.fit(self.tail, *ranges), np.empty(OVERLAP)
            tail.fill(SEAM, overlap)
            _check_overlap(head[SEAM:], overlap)

        def rows(first: int, stop: int) -> Floats:
            out, early = np.empty(stop - first), max(min(SEAM, stop) - first, 0)
            out[:early] = head[first : first + early]
            if stop > SEAM:
                tail.fill(first + early, out[early:])
            return out

        return rows


def _check_overlap(composed: Floats, integrated: Floats) -> None:
    for n, (x, y) in enumerate(zip(composed.tolist(), integrated.tolist(), strict=True), SEAM):
        if not abs(x - y) <= _AGREEMENT * x + 2 * math.ulp(0):
            raise ArithmeticError(
                f"composition gives {x!r} at order {n} and the integral {y!r}; "
                "please report this kernel"
            )
