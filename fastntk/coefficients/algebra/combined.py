"""What the coefficients of sums and of products of kernels have in common."""

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached, memoised
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, Expansion, panels
from fastntk.coefficients.laws import Law, log_radius_ratio

_SECONDS_PER_PAIR = 1e-9  # of terms, in a direct product of two tables
_LARGEST_LOG_ORDER = 600  # at which a geometric factor is computed; it has long been nothing


class Combined(Coefficients):
    """Coefficients that are made from those of some *parts*. The most limited part limits them."""

    hides_peaks = True

    def __init__(self, parts: list[Expansion]) -> None:
        self._parts = parts
        shortest = min((part.source for part in parts), key=lambda source: source.last)
        self.last = shortest.last
        self.why_no_further = shortest.why_no_further
        self.swings = any(part.source.swings for part in parts)
        self.passes = sum(part.source.passes for part in parts)

    def require(self, purpose: str) -> None:
        for part in set(self._parts):
            part.source.require(purpose)

    def seconds(self, length: int) -> float:
        for_parts = sum(part.source.seconds(length) for part in set(self._parts) if part.by_table)
        return _SECONDS_PER_PAIR * length**2 + for_parts

    def check_series(self, order: int) -> int:
        for part in self._parts:
            part.source.check_series(order)
        return super().check_series(order)

    @cached
    def _has_radii(self) -> bool:
        """Whether any part falls geometrically."""
        return any(np.count_nonzero(part.source.log_radii()) for part in self._parts)

    def log_radii(self) -> Floats:
        return super().log_radii() if self._has_radii else panels.ZERO_LOG_RADII

    @memoised
    def breakpoints(self) -> Floats:
        return self._merge_breakpoints([part.source.breakpoints() for part in self._parts])

    def _merge_breakpoints(self, of_parts: list[Floats]) -> Floats:
        if not any(map(len, of_parts)):
            return of_parts[0]
        return np.unique(np.concatenate(of_parts))

    def _parity_of(self, law: Law) -> int:
        """Return the parity whose law this is."""
        return self.laws().index(law)


def far_at_radius(part: Expansion, log_n: Floats, parity: int, law: Law) -> Scaled:
    """Return n·a_n·Rⁿ past FAR, where the a_n are a part's, and R is the radius of another law."""
    law_of_part = part.laws[parity]
    n = np.exp(np.minimum(log_n, _LARGEST_LOG_ORDER))
    return part.source.far(log_n, law_of_part) * Scaled.exp(-log_radius_ratio(law_of_part, law) * n)
