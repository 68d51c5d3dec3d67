"""Sums over one parity of a kernel's coefficients, against a power or against another's tail.

The step of `tail_sums` starts past the seam, so all up to its end is one list of places and
weights, and the rest is an integral.
"""

import numpy as np

from fastntk._numerics.double_double import Double
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, bounds, caps, tail_sums

_EDGES = np.exp([0.0, 4, 12, 28, 60])  # first guesses, of orders over the step's end
_SPARE = 1 + 1e-9  # rounding may take a node just past the end of its range
_TRUSTED = 3e-13  # the error of a total
_LOG_NEGLIGIBLE = -35.0  # of a rest, over a total


class Half:
    """The even or the odd coefficients of one kernel."""

    def __init__(self, expansion: Expansion, parity: int) -> None:
        self.expansion, self.parity, source = expansion, parity, expansion.source
        self.end, self.log_radius = source.seam + tail_sums.LENGTH, source.log_radii()[parity]
        orders, nodes = np.arange(parity, self.end, 2.0), source.seam + tail_sums.NODES
        listed = expansion.first(self.end)[parity::2] * Scaled.of(
            tail_sums.falling(orders - source.seam)
        )
        weights = Scaled.join(listed, expansion.tail(nodes)[parity] * Scaled.of(tail_sums.WEIGHTS))
        live = weights.mantissa != 0
        self._places, self._weights = np.append(orders, nodes)[live], weights[live]
        self.ends = not live[-1]

    def _times_power(self, log_radius: Floats) -> Scaled:
        return self._weights * Scaled.falling(self._places, -log_radius)

    def _rows_of(self, other: "Half", n: Floats) -> Floats:
        first = max(n.min() / 2 / _SPARE - self.end, other.expansion.source.seam)
        return other.expansion.covering(first, n.max()).rows

    def listed_against(self, other: "Half", n: Floats) -> Scaled:
        """Return Rⁿ·Σ a_j b_{n−j}, with b's radius R, over the j up to the end of a's step."""
        if other.ends or not len(self._places):
            return Scaled.of(np.zeros(len(n)))
        weights = self._times_power(other.log_radius)
        return tail_sums.dot(-self._places, weights, self._rows_of(other, n), other.parity, n)

    def against(self, other: "Half", n: Floats, listed: Scaled, whole: Scaled) -> Scaled:
        """Go on over the j nearer to a's start, as far as they count beside some of the `whole`."""
        if other.ends or self.ends:
            return listed
        middle = (n[:, None] + (self.end - other.end)) / 2
        own = self.expansion.covering(self.end - 1, middle.max() * _SPARE).rows
        ours, theirs = (
            np.exp(np.minimum(x.expansion.source.breakpoints()[::2], 200)) for x in (self, other)
        )
        marks = np.tile(np.append(self.end * _EDGES, ours), (len(n), 1))
        edges = np.sort(np.clip(np.hstack([marks, n[:, None] - theirs, middle]), self.end, middle))
        rate = float((self.log_radius - other.log_radius).sum())
        terms = tail_sums.Terms(self._rows_of(other, n), other.parity, -1.0, rate, own, self.parity)
        return tail_sums.completed(listed, terms, n, edges, whole)

    @memoised
    def total(self, logarithm: Double) -> tuple[Scaled, Scaled]:
        """Return Σ a_j·R^j over the orders up to FAR, and over the rest, given log R."""
        log_radius = np.array(logarithm)
        listed = self._times_power(log_radius).sum()
        if self.ends:
            return listed, Scaled.of(0.0)
        rate = float((self.log_radius - log_radius).sum())
        near = tail_sums.up_to_far(self.expansion, self.parity, self.end, listed, rate)
        far = Scaled.of(0.0) if rate else tail_sums.past_far(self.expansion, self.parity)
        return listed + near, far


def table_total(expansion: Expansion, parity: int, log_radius: Floats) -> Scaled:
    """Return Σ a_j·R^j over one parity of a kernel that has no tail."""
    for stop in bounds.lengths(expansion):
        powers = Scaled.falling(np.arange(parity, stop, 2.0), -log_radius)
        total, n = (expansion.first(stop)[parity::2] * powers).sum(), bounds.ladder(stop)
        rests = bounds.log_rests(expansion, stop)[parity] + log_radius[0] * np.append(n[1:], n[-1])
        if rests[n >= stop].max() <= total.log() + _LOG_NEGLIGIBLE:
            return total
        if not log_radius[0] and (rest := caps.missing_mass(expansion, stop, float(total.log()))):
            whole = (total / rest.unit).value() + rest.values[parity]
            if rest.errors[parity] <= _TRUSTED * whole:
                return Scaled.of(whole) * rest.unit
    raise ValueError(
        "the law of this product needs the sum of a factor's coefficients, which the orders past "
        f"its table may change; {expansion.source.why_no_further}"
    )
