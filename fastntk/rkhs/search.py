"""The supremum of a ratio of two positive sequences, or of two densities, over an endless range."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Floats

_ZOOM = 9  # points in each narrowing of a bracket, which shrinks fourfold
_WHOLE_BELOW = 2.0**44  # exp(log n) still rounds to n


class Bound(NamedTuple):
    """A supremum, by the logarithms of its size and of its place: inf in the limit, −inf at 0."""

    log: float
    log_place: float
    finite: bool = True  # `log` may be inf all the same, if even it is too large for float64
    refusal: str = ""  # why a finite supremum cannot be given
    parity: int | None = None  # of a peak's place, whose logarithm may be too coarse to tell

    def place(self, whole: bool) -> Any:
        if not self.finite or self.refusal:
            return None
        place = multiprecision.exp(self.log_place)
        if not (whole and place < 2**53):
            return place
        return (
            round(place)
            if self.parity is None
            else 2 * round((place - self.parity) / 2) + self.parity
        )


UNBOUNDED = Bound(math.inf, math.nan, finite=False)


def log_of(places: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(places)


class Ratio(ABC):
    """Logarithms of a ratio: listed at first, then smooth in x = log(place), with a limit.

    There is a curve for each parity. NaN stands for 0/0, which bounds nothing.
    """

    head: Floats  # at the places 0, 1, 2, …
    limits: Floats  # one for each curve
    grid: Floats  # of x: fine enough to show each peak, and beyond its ends there is none
    width = 0.0  # in x, of the features of a curve whose places are not whole
    whole = True  # the places are whole numbers
    noise = 1e-12  # a peak must beat the limit by this much to count as one
    _samples: list[tuple[Floats, Floats]] | None = None

    @abstractmethod
    def curve(self, x: Floats, parity: int) -> Floats:
        """Return the logarithm of the ratio at places that `snap` has given."""

    def snap(self, x: Floats, parity: int) -> Floats:
        """Move each x to the nearest place of this parity, and drop repeats."""
        if self.whole:
            places = np.exp(np.minimum(x, math.log(2 * _WHOLE_BELOW)))
            nearest = 2 * np.round((places - parity) / 2 + 1e-9) + parity
            x = np.where(places < _WHOLE_BELOW, np.log(nearest), x)
        return np.unique(x)

    def _sample(self) -> list[tuple[Floats, Floats]]:
        grids = [self.snap(self.grid, parity) for parity in range(len(self.limits))]
        return [(x, self.curve(x, parity) if len(x) else x) for parity, x in enumerate(grids)]

    def _climb(self, low: float, high: float, sign: int, parity: int) -> Bound:
        while True:
            x = self.snap(np.linspace(low, high, _ZOOM), parity)
            y = np.fmax(sign * self.curve(x, parity), -np.inf)
            top = int(y.argmax())
            around = slice(max(top - 1, 0), top + 2)
            flat = y[top] == -np.inf or y[top] - y[around].min() < self.noise / 100
            if flat or (x[around][0], x[around][-1]) == (low, high):
                return Bound(float(y[top]), float(x[top]), parity=parity)
            low, high = x[around][0], x[around][-1]

    def supremum(self, sign: int) -> Bound:
        """Return that of the ratio if sign = 1, and that of its reciprocal if sign = −1."""
        head, limit = np.fmax(sign * self.head, -np.inf), np.fmax(sign * self.limits, -np.inf).max()
        highest = head.max(initial=-np.inf)
        if max(highest, limit) == np.inf:
            return UNBOUNDED
        best = Bound(float(limit), math.inf)
        if len(head) and highest >= limit - self.noise:
            first = (head >= highest - 1e-14).argmax()  # of equal values, name the first
            best = Bound(float(max(highest, limit)), float(log_of(first)))
        self._samples = self._samples or self._sample()
        for parity, (x, y) in enumerate(self._samples):
            y = np.fmax(sign * y, -np.inf)
            around = np.pad(y, 1, "reflect") if len(y) else np.empty(2)
            higher, lower = np.maximum(around[:-2], around[2:]), np.minimum(around[:-2], around[2:])
            peaks = np.flatnonzero((y >= higher) & (y > -np.inf))
            for i in peaks[np.argsort(-y[peaks])].tolist():
                # Between samples, a smooth peak rises by less than it falls to the lower neighbour.
                if 2 * y[i] - lower[i] > best.log + self.noise:
                    peak = self._climb(x[max(i - 2, 0)], x[min(i + 2, len(x) - 1)], sign, parity)
                    if peak.log > best.log + self.noise:
                        best = peak
        return best
