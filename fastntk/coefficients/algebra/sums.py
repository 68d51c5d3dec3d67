"""The coefficients of a sum of kernels, each with a positive weight."""

import functools
import operator
from collections.abc import Callable
from typing import cast

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients, Expansion, bounds, caps, laws, panels
from fastntk.coefficients.interface import OVERLAP
from fastntk.coefficients.laws import Law
from fastntk.series.jets import Jets


class Combined(Coefficients):
    """What the coefficients of sums and of products have in common."""

    hides_peaks = True

    def __init__(self, parts: list[Expansion]) -> None:
        self._parts = parts
        shortest = min((part.source for part in parts), key=lambda source: source.last)
        self.last, self.why_no_further = shortest.last, shortest.why_no_further
        self.swings = any(part.source.swings for part in parts)
        self.passes = sum(part.source.passes for part in parts)

    def require(self, purpose: str) -> None:
        for part in set(self._parts):
            part.source.require(purpose)

    def seconds(self, length: int) -> float:
        own = 1e-9 * length**2
        return own + sum(x.source.seconds(length) for x in set(self._parts) if x.by_table)

    def check_series(self, order: int) -> int:
        for part in self._parts:
            part.source.check_series(order)
        return super().check_series(order)

    @cached
    def _has_radii(self) -> bool:
        return any(np.count_nonzero(part.source.log_radii()) for part in self._parts)

    def log_radii(self) -> Floats:
        return super().log_radii() if self._has_radii else panels.ZERO_LOG_RADII

    def _merged(self, marks: list[Floats]) -> Floats:
        return np.unique(np.concatenate(marks)) if any(map(len, marks)) else marks[0]

    @memoised
    def breakpoints(self) -> Floats:
        return self._merged([part.source.breakpoints() for part in self._parts])

    def _faded(self, part: Expansion, log_n: Floats, parity: int, law: Law) -> Scaled:
        """Return a part's n·a_n past FAR, times the power of this law's radius."""
        own = part.laws[parity]
        mass = part.source.far(log_n, own)
        return mass * Scaled.exp(-laws.log_radius_ratio(own, law) * np.exp(np.minimum(log_n, 600)))

    def _parity_of(self, law: Law) -> int:
        return self.laws().index(law)


class SumCoefficients(Combined):
    def __init__(self, parts: list[Expansion], weights: list[Scaled | None]) -> None:
        """A weight of None stands for 1."""
        super().__init__(parts)
        self._terms = list(zip(parts, weights, strict=True))
        self.seam = max(part.source.seam for part in parts)
        self.has_dear_tail = any(part.source.has_dear_tail for part in parts)
        self.last_by_series = min(part.source.last_by_series for part in parts)
        self.noise = max(part.source.noise for part in parts)

    def _total(self, of: Callable[[Expansion], Scaled]) -> Scaled:
        terms = (of(part) if weight is None else of(part) * weight for part, weight in self._terms)
        return functools.reduce(operator.add, terms)

    def _first(self, part: Expansion, count: int) -> Scaled:
        if part.has_tail and count > self.seam + OVERLAP:  # which only the method "series" asks
            return part.source.series(count - 1)
        return part.head(count)[:count] if part.source.seam == self.seam else part.first(count)

    def series(self, order: int) -> Scaled:
        return self._total(lambda part: self._first(part, order + 1))

    def stage(self, first: int, stop: int) -> int:
        return stop

    def _tail_of(self, part: Expansion, n: Floats) -> Scaled:
        rows = part.source.tail(n)
        if self._has_radii:
            for parity, gap in enumerate(part.source.log_radii() - self.log_radii()):
                rows[parity] = rows[parity] * Scaled.falling(n, gap)
        return rows

    def tail(self, n: Floats) -> Scaled:
        return self._total(lambda part: self._tail_of(part, n))

    @memoised
    def laws(self) -> tuple[Law, Law]:
        even, odd = (
            [laws.multiple(x.laws[p], weight) for x, weight in self._terms] for p in range(2)
        )
        return laws.total(even), laws.total(odd)

    def far(self, log_n: Floats, law: Law) -> Scaled:
        parity = self._parity_of(law)
        return self._total(lambda part: self._faded(part, log_n, parity, law))

    def _log_total(self, of: Callable[[Expansion], Floats]) -> Floats:
        logs = [of(part) + (0 if weight is None else weight.log()) for part, weight in self._terms]
        return functools.reduce(np.logaddexp, logs)

    def log_rests(self, stop: int) -> Floats:
        return self._log_total(lambda part: bounds.log_rests(part, stop))

    def log_range(self, stop: int, n: Floats) -> Floats:
        with np.errstate(under="ignore"):
            return self._log_total(lambda part: bounds.log_range(part, stop, n))

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        found = [caps.jets_of(part, t, counts) for part in self._parts]
        if not all(found):
            return None
        parts = dict(zip(self._parts, cast(list[Jets], found), strict=True))
        unit = self._total(lambda part: parts[part].unit)
        right = left = np.zeros((counts.max(), len(t)))
        for part, weight in self._terms:
            share = (
                parts[part].unit * (Scaled.of(1.0) if weight is None else weight) / unit
            ).value()
            right, left = right + share * parts[part].right, left + share * parts[part].left
        return Jets(right, left, unit, max(x.floor for x in parts.values()))

    def ends(self, parity: int) -> bool:
        return all(part.source.ends(parity) for part in self._parts)

    def bound(self, n: int, method: str) -> float:
        return max(part.source.bound(n, method) for part in self._parts) + 1e-15
