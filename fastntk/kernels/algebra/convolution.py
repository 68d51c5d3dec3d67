"""Sums over one parity of a kernel's coefficients, against a power or against another's tail.

A smooth step past the seam splits such a sum. The terms before it are added as they are. Those
after it are so smooth that their sum is half their integral, which within the step is taken by
Gauss's rule. So all up to the step's end is one list of places and weights.
"""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.elementary import LN2
from fastntk._numerics.quadrature import log_integrals
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit, unsigned
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion, panels
from fastntk.coefficients.interface import FAR
from fastntk.coefficients.laws import Power

STEP = 96  # orders; the step is erfc over six widths on either side
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(56)
_EDGES = np.exp([0.0, 4, 12, 28, 60])  # first guesses, of orders over the step's end
_RECENTRED = 16.0  # a larger logarithm is computed again, in a unit that keeps its digits
_SPARE = 1 + 1e-9  # rounding may take a node just past the end of its range
_CONVERGED = 1e-17
_WORK = 1 << 22  # terms in one compiled call


def _step(x: Floats) -> Floats:
    """Return the step at distances past the seam; it falls from 1 to 0."""
    return np.array([math.erfc(z) / 2 for z in (x * (12 / STEP) - 6).tolist()])


@inline
def _nearby(rows: Floats, i: int, n: float) -> int:
    return i if rows[i, panels.START] <= n < panels.end_of(rows, i) else panels.find(rows, n)


@jit
def _dot(
    x: Floats, weights: Floats, powers: Floats, rows: Floats, parity: int, n: Floats, out: Floats
) -> None:
    """Write Σ_k weights[k]·2^powers[k]·B(n − x[k]), as rows of mantissas and exponents."""
    terms, exponents, panel = np.empty(len(x)), np.empty(len(x)), len(rows) - 1
    for i in range(len(n)):
        top, total = -np.inf, 0.0
        for k in range(len(x)):
            panel = _nearby(rows, panel, n[i] - x[k])
            value, exponent = panels.flat_value(rows, unsigned(panel), n[i] - x[k], parity)
            terms[k], exponents[k] = value * weights[k], exponent + powers[k]
            top = max(top, exponents[k])
        for k in range(len(x)):
            total += terms[k] * elementary.power_of_two(max(exponents[k] - top, -1000.0))
        out[0, i], out[1, i] = total, top


@jit
def _log_terms(
    a: Floats,
    b: Floats,
    parities: tuple[int, int],
    rate: float,
    n: Floats,
    units: Floats,
    x: Floats,
) -> Floats:
    """Return log(A(x)·B(n − x)·e^(−rate·x)/2^unit), for a row of x at each n."""
    logs, first, second = np.empty(x.shape), len(a) - 1, len(b) - 1
    for i in range(len(n)):
        for k in range(x.shape[1]):
            first, second = _nearby(a, first, x[i, k]), _nearby(b, second, n[i] - x[i, k])
            left, left_power = panels.flat_value(a, unsigned(first), x[i, k], parities[0])
            right, right_power = panels.flat_value(b, unsigned(second), n[i] - x[i, k], parities[1])
            power = left_power + right_power - units[i]
            logs[i, k] = elementary.log(left * right) + (power * LN2 - rate * x[i, k])
    return logs


class Half:
    """The even or the odd coefficients of one kernel."""

    def __init__(self, expansion: Expansion, parity: int) -> None:
        self.expansion, self.parity, source = expansion, parity, expansion.source
        self.end, self.log_radius = source.seam + STEP, source.log_radii()[parity]
        orders = np.arange(parity, self.end, 2.0)
        listed = expansion.first(self.end)[parity::2] * Scaled.of(_step(orders - source.seam))
        into = (1 + _NODES) * (STEP / 2)
        rising = Scaled.of(_WEIGHTS * (STEP / 4) * _step(STEP - into))
        weights = Scaled.join(listed, expansion.tail(source.seam + into)[parity] * rising)
        live = weights.mantissa != 0
        self._places, self._weights = np.append(orders, source.seam + into)[live], weights[live]
        self.ends = not live[-1]

    def _times_power(self, log_radius: Floats) -> Scaled:
        return self._weights * Scaled.falling(self._places, -log_radius)

    def against(self, other: "Half", n: Floats) -> Scaled:
        """Return Rⁿ·Σ a_j b_{n−j}, with b's radius R, over the j nearer to a's start."""
        if other.ends or not len(self._places):
            return Scaled.of(np.zeros(len(n)))
        seam, weights = other.expansion.source.seam, self._times_power(other.log_radius)
        rows = other.expansion.covering(max(n.min() / 2 / _SPARE - self.end, seam), n.max()).rows

        def listed(span: slice) -> None:
            found = np.empty((2, span.stop - span.start))
            _dot(
                self._places, weights.mantissa, weights.exponent, rows, other.parity, n[span], found
            )
            first[span] = Scaled.of(*found)

        first = Scaled(np.empty(len(n)), np.empty(len(n)))
        threads.for_each(listed, threads.spans(0, len(n), _WORK // len(self._places) + 1))
        if self.ends:
            return first
        units = first.exponent.copy()
        logs = self._integrals(other, rows, n, first, units)
        if (far := (logs > _RECENTRED) & (logs < 1e15)).any():
            units[far] += np.rint(logs[far] / LN2)
            logs[far] = self._integrals(other, rows, n[far], first[far], units[far])
        return Scaled.exp(logs) * Scaled(np.ones(len(n)), units)

    def _integrals(
        self, other: "Half", rows: Floats, n: Floats, first: Scaled, units: Floats
    ) -> Floats:
        """Return the logarithms of the whole sums in these units, given their first terms."""
        middle = (n[:, None] + (self.end - other.end)) / 2
        own = self.expansion.covering(self.end - 1, middle.max() * _SPARE).rows
        ours, theirs = (
            np.exp(np.minimum(x.expansion.source.landmarks()[::2], 200)) for x in (self, other)
        )
        marks = np.tile(np.append(self.end * _EDGES, ours), (len(n), 1))
        edges = np.sort(np.clip(np.hstack([marks, n[:, None] - theirs, middle]), self.end, middle))
        rate, parities = (
            float((self.log_radius - other.log_radius).sum()),
            (self.parity, other.parity),
        )
        return log_integrals(
            lambda i, x: _log_terms(own, rows, parities, rate, n[i], units[i] + 1, x),
            edges,
            beside=Scaled(first.mantissa, first.exponent - units).log(),
            sizes=abs(units),
        )

    def total(self, log_radius: Floats) -> tuple[Scaled, Scaled]:
        """Return Σ a_j·R^j over the orders up to FAR, and over the rest."""
        listed, nothing = self._times_power(log_radius).sum(), Scaled.of(0.0)
        if self.ends:
            return listed, nothing
        expansion, rate = self.expansion, float((self.log_radius - log_radius).sum())
        unit, law = Scaled(np.array(2.0), listed.exponent), expansion.laws[self.parity]

        def log_mass(_: Integers | None, log_n: Floats) -> Floats:
            logs = (expansion.mass(log_n.ravel(), self.parity) / unit).log().reshape(log_n.shape)
            return logs - rate * np.exp(np.minimum(log_n, 300))

        def integral(start: float, stop: float) -> Scaled:
            edges = np.geomspace(start, stop, 3 + int(math.log(stop / start)))
            edges = np.sort(np.append(edges, np.clip(expansion.source.landmarks(), start, stop)))
            return Scaled.exp(log_integrals(log_mass, edges[None])[0]) * Scaled(
                np.array(1.0), listed.exponent
            )

        near = listed + integral(math.log(self.end), math.log(FAR))
        if rate or not isinstance(law, Power):
            return near, nothing
        stop = max(law.settled, math.log(FAR) + 1)
        last = law.mass(np.array(stop)) / Scaled.of(-2 * float(law.exponent + 1))
        return near, integral(math.log(FAR), stop) + last


def table_total(expansion: Expansion, parity: int, log_radius: Floats) -> Scaled:
    """Return Σ a_j·R^j over one parity of a table, if that is seen to converge."""
    for most in (128, 1024, expansion.source.last + 1):
        count = min(most, expansion.source.last + 1)
        terms = expansion.first(count)[parity::2] * Scaled.falling(
            np.arange(parity, count, 2.0), -log_radius
        )
        total, rest = terms.sum(), terms[3 * len(terms) // 4 :].sum()
        if not rest.mantissa or (rest / total).value() < _CONVERGED:
            return total
    raise ValueError(
        "the law of this product needs the sum of a factor's coefficients, which does not converge "
        f"within its table; {expansion.source.why_no_further}"
    )
