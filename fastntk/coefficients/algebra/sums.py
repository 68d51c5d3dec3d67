"""The coefficients of a sum of kernels, each with a positive weight.

Nearly everything about them is the weighted sum of the same thing about the parts. The parts' tails
have their own geometric factors taken out, so they are first brought to the radius of the slowest.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion, bounds, kernel_jets, laws
from fastntk.coefficients.algebra.combined import Combined, far_at_radius
from fastntk.coefficients.interface import OVERLAP
from fastntk.coefficients.laws import Law
from fastntk.series.jets import Jets

_ROUNDING = 1e-15  # what weighting and adding put on top of the parts' relative errors


class SumCoefficients(Combined):
    """The coefficients of Σ weight·part. A weight of None stands for 1, and spares a product."""

    def __init__(self, parts: list[Expansion], weights: list[Scaled | None]) -> None:
        super().__init__(parts)
        self._terms = list(zip(parts, weights, strict=True))
        self.seam = max(part.source.seam for part in parts)
        self.has_dear_tail = any(part.source.has_dear_tail for part in parts)
        self.last_by_series = min(part.source.last_by_series for part in parts)
        self.noise = max(part.source.noise for part in parts)

    def _weighted_sum(self, values_of: Callable[[Expansion], Scaled]) -> Scaled:
        """Return Σ weight·values_of(part)."""
        terms = (
            values_of(part) if weight is None else values_of(part) * weight
            for part, weight in self._terms
        )
        return functools.reduce(operator.add, terms)

    def _log_weighted_sum(self, logs_of: Callable[[Expansion], Floats]) -> Floats:
        """Return log Σ weight·exp(logs_of(part))."""
        terms = (
            logs_of(part) if weight is None else logs_of(part) + weight.log()
            for part, weight in self._terms
        )
        return functools.reduce(np.logaddexp, terms)

    def series(self, order: int) -> Scaled:
        return self._weighted_sum(lambda part: self._series_of(part, order + 1))

    def _series_of(self, part: Expansion, count: int) -> Scaled:
        if part.has_tail and count > self.seam + OVERLAP:  # which only the method "series" asks
            return part.source.series(count - 1)
        if part.source.seam == self.seam:  # the overlap must come from the head, to check the tail
            return part.head(count)[:count]
        return part.first(count)

    def stage(self, first: int, stop: int) -> int:
        """Any length will do, as each part gives an order the same bits at every length."""
        return stop

    def tail(self, n: Floats) -> Scaled:
        return self._weighted_sum(lambda part: self._tail_of(part, n))

    def _tail_of(self, part: Expansion, n: Floats) -> Scaled:
        """Return a part's a_n·Rⁿ, where R is the radius of the sum."""
        values = part.source.tail(n)
        if self._has_radii:
            for parity, log_ratio in enumerate(part.source.log_radii() - self.log_radii()):
                values[parity] = values[parity] * Scaled.falling(n, log_ratio)
        return values

    def far(self, log_n: Floats, law: Law) -> Scaled:
        parity = self._parity_of(law)
        return self._weighted_sum(lambda part: far_at_radius(part, log_n, parity, law))

    @memoised
    def laws(self) -> tuple[Law, Law]:
        return self._law(0), self._law(1)

    def _law(self, parity: int) -> Law:
        terms = [laws.multiple(part.laws[parity], weight) for part, weight in self._terms]
        return laws.total(terms)

    def ends(self, parity: int) -> bool:
        return all(part.source.ends(parity) for part in self._parts)

    def log_rests(self, stop: int) -> Floats:
        return self._log_weighted_sum(lambda part: bounds.log_rests(part, stop))

    def log_range(self, stop: int, n: Floats) -> Floats:
        with np.errstate(under="ignore"):
            return self._log_weighted_sum(lambda part: bounds.log_range(part, stop, n))

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        jets_of = {}
        for part in self._parts:
            part_jets = kernel_jets.of_kernel(part, t, counts)
            if part_jets is None:
                return None
            jets_of[part] = part_jets

        unit = self._weighted_sum(lambda part: jets_of[part].unit)
        right = left = np.zeros((counts.max(), len(t)))
        for part, weight in self._terms:
            part_jets = jets_of[part]
            size = part_jets.unit if weight is None else part_jets.unit * weight
            share = (size / unit).value()
            right = right + share * part_jets.right
            left = left + share * part_jets.left
        return Jets(right, left, unit, floor=max(x.floor for x in jets_of.values()))

    def bound(self, n: int, method: str) -> float:
        return max(part.source.bound(n, method) for part in self._parts) + _ROUNDING
