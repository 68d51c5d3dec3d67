"""The jets of any kernel near ±1, which `series/jets.py` defines.

A kernel that goes by its table supplies its own jets. Those of any other are sums over its head and
its tail, and so are those of a table alone.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients.expansion import Expansion
from fastntk.series import jets, shift
from fastntk.series.jets import Jets

_MOST_SAMPLES = 10**5  # of a tail; one with a peak so narrow that it needs more has no jets


class _Terms(NamedTuple):
    """The function Σ values·u^orders, which is the even or the odd part of a kernel."""

    orders: Floats
    values: Scaled

    def jets_at(self, t: Floats, count: int, unit: Scaled) -> Floats:
        return shift.about_many(self.orders, (self.values / unit).value(), t, count)


def of_table(table: Scaled, t: Floats, count: int, unit: Scaled) -> Floats:
    """Return `count` terms of the jets of a table's even and odd part, over a unit."""
    orders = np.arange(float(len(table)))
    parts = [_Terms(orders[parity::2], table[parity::2]) for parity in range(2)]
    return np.array([part.jets_at(t, count, unit) for part in parts])


def _by_tail(expansion: Expansion, t: Floats, count: int) -> Jets | None:
    """Return the jets from the head, and from the tail at the nodes of a stretched rule."""
    seam = expansion.source.seam
    reach = max(law.reach(count) for law in expansion.laws)
    last_order = min(shift.GONE / t[-1], reach + 1)
    # The rule has two nodes between any two breakpoints.
    log_step = np.diff(expansion.source.breakpoints()).min(initial=2 * jets.STEP) / 2
    if math.log(last_order + 1) > log_step * _MOST_SAMPLES:
        return None
    nodes, weights = jets.stretched_rule(last_order, log_step)

    head = expansion.first(seam)
    parts = []
    for parity in range(2):
        n = seam + parity + 2 * nodes
        orders = np.append(np.arange(parity, seam, 2.0), n)
        tail = expansion.tail(n)[parity] * Scaled.of(weights)
        parts.append(_Terms(orders, Scaled.join(head[parity::2], tail)))

    unit = Scaled.join(*(part.values for part in parts)).sum()
    even, odd = (part.jets_at(t, count, unit) for part in parts)
    return Jets(right=even + odd, left=even - odd, unit=unit, parts=np.array([even, odd]))


def of_kernel(expansion: Expansion, t: Floats, counts: Integers) -> Jets | None:
    """Return a kernel's jets at descending t, or None if it has none.

    Of the jet at t[k], only counts[k] terms need be right. The last answer is kept, as the factors
    of a power of one kernel ask the same question again and again.
    """
    last_t, result = expansion.last_jets
    if last_t is not t:
        if expansion.by_table:
            result = expansion.source.jets(t, counts)
        else:
            result = _by_tail(expansion, t, int(counts.max()))
        expansion.last_jets = t, result
    return result
