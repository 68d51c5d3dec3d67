"""The sums of a kernel's later coefficients of one parity, b_n = a_{n+2} + a_{n+4} + ….

They are coefficients themselves, with a head and a tail. So panels give them at any order, and
`spectrum` can sum over them.
"""

import math

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.elementary import shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import tail_sums
from fastntk.coefficients.expansion import Expansion
from fastntk.coefficients.interface import FAR, OVERLAP, Coefficients
from fastntk.coefficients.laws import Finite, Law, Power, Unknown

_OFFSETS = np.arange(0.0, tail_sums.LENGTH, 2)
_PLACES = 2 + np.append(_OFFSETS, tail_sums.NODES)  # past n, up to the step's end
_WEIGHTS = np.append(tail_sums.falling(_OFFSETS), tail_sums.WEIGHTS)
_EDGES = np.exp([-3.0, 0, 3, 9, 22, 50])  # first guesses, of distances past n over n
_NOISE, _NOISE_OF_A_BUMP = 1e-15, 1e-13  # rounded nodes move along a narrow peak
_SPARE = 1 + 1e-13  # rounding may take a node just past the end of its range
_LAST = FAR / _SPARE**2
_UNSEEN = 1e-14  # of the weight at the last order, for that at FAR if no law gives the rest


@jit
def _accumulate(mantissa: Floats, exponent: Floats) -> None:
    """Add to each number every second one of those after it."""
    for n in range(len(mantissa) - 3, -1, -1):
        if mantissa[n + 2]:
            top = max(exponent[n], exponent[n + 2]) if mantissa[n] else exponent[n + 2]
            own = shifted(mantissa[n], exponent[n] - top)
            mantissa[n], exponent[n] = own + shifted(mantissa[n + 2], exponent[n + 2] - top), top


def _backward(terms: Scaled, ends: Scaled) -> Scaled:
    """Return b_0 … b_m, given a_0 … a_m and the last two b."""
    sums = Scaled.join(terms[2:], ends)
    sums = Scaled.of(sums.mantissa, sums.exponent)
    _accumulate(sums.mantissa, sums.exponent)
    return sums


class TailRemainders(Coefficients):
    """Those of a kernel with a tail."""

    hides_peaks = True

    def __init__(self, expansion: Expansion) -> None:
        self._of, source = expansion, expansion.source
        self.seam = source.seam
        self.noise = max(source.noise, _NOISE_OF_A_BUMP if len(source.breakpoints()) else _NOISE)

    @cached
    def _past_far(self) -> list[Scaled]:
        """What each parity has past FAR."""
        rests = []
        for parity, law in enumerate(self._of.laws):
            if isinstance(law, Unknown):
                last, far = self._of.log_mass(np.log([limits.ORDER, FAR / 2]), parity)
                if far > last + math.log(_UNSEEN):
                    raise ValueError(
                        "the remainders are unknown, as the coefficients have weight past order "
                        f"1e60 and {law.words}"
                    )
            endless = isinstance(law, Power) and not law.log_radius.high
            rests.append(tail_sums.past_far(self._of, parity) if endless else Scaled.of(0.0))
        return rests

    def series(self, order: int) -> Scaled:
        count = self.seam + OVERLAP
        ends = Expansion(self).tail(np.arange(count - 2.0, count))[[0, 1], [0, 1]]
        return _backward(self._of.steadied(count), ends)[: order + 1]

    def _sums(self, parity: int, n: Floats) -> Scaled:
        """Return b_n·Rⁿ."""
        law, log_radius = self._of.laws[parity], self.log_radii()[parity]
        if law.vanishes:
            return Scaled.of(np.zeros(len(n)))
        start, rate = 2.0 + tail_sums.LENGTH, float(log_radius.sum())
        marks = np.exp(np.minimum(self.breakpoints()[::2], 200))
        ends = np.minimum([law.reach(x + start) for x in n.tolist()], _LAST)
        rows, column = self._of.covering(n.min(), ends.max() * _SPARE).rows, n[:, None]
        stop = ends[:, None] - column
        edges = np.hstack([0 * column, column * _EDGES, marks - column, stop])
        edges = np.sort(np.clip(edges, start, stop))
        weights = Scaled.of(_WEIGHTS) * Scaled.falling(_PLACES, log_radius)
        first = tail_sums.dot(_PLACES, weights, rows, parity, n) + self._past_far[parity]
        return tail_sums.completed(first, tail_sums.Terms(rows, parity, 1.0, rate), n, edges)

    def tail(self, n: Floats) -> Scaled:
        rows = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
        for parity in range(2):
            rows[parity] = self._sums(parity, n)
        return rows

    def laws(self) -> tuple[Law, Law]:
        """The kernel's own say how far a sum over these must reach, and nothing else is asked."""
        return self._of.laws

    def far(self, log_n: Floats, law: Law) -> Scaled:
        """Only eigenvalues ask, and as b_n never rises, the orders so far out add nothing."""
        return Scaled.of(np.zeros(len(log_n)))

    def log_radii(self) -> Floats:
        return self._of.source.log_radii()

    def breakpoints(self) -> Floats:
        return self._of.source.breakpoints()

    def bound(self, n: int, method: str) -> float:
        return 1e-11


class TableRemainders(Coefficients):
    """Those of the polynomial that a table makes."""

    def __init__(self, table: Scaled) -> None:
        self._table, self.last, self.seam = table, len(table) - 1, 2 * len(table)

    def series(self, order: int) -> Scaled:
        return _backward(self._table, Scaled.of(np.zeros(2)))[: order + 1]

    def laws(self) -> tuple[Law, Law]:
        return Finite(self.last), Finite(self.last)
