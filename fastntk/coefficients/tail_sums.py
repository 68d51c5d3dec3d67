"""Endless sums over every second order of a tail.

A partition of unity, the *step*, splits such a sum. The terms before it are added as they are.
Those after it are so smooth that their sum is half their integral, which within the step is taken
by Gauss's rule.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.elementary import LN2
from fastntk._numerics.quadrature import log_integrals
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, interpreted, jit, unsigned
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import panels
from fastntk.coefficients.expansion import Expansion
from fastntk.coefficients.interface import FAR
from fastntk.coefficients.laws import Power

LENGTH = 96  # orders; the step is erfc over six widths on either side
_RECENTRED = 16.0  # a larger logarithm is computed again, in a unit that keeps its digits
_HOPELESS = 1e15  # a logarithm so large that no unit would
_WORK = 1 << 22  # terms in one compiled call


@inline
def height(x: float) -> float:
    """Return the step at a distance past its start; it falls from 1 to 0."""
    return math.erfc(x * (12 / LENGTH) - 6) / 2


def falling(x: Floats) -> Floats:
    return np.array(list(map(interpreted(height), x.tolist())))


def _rule() -> tuple[Floats, Floats]:
    """Return distances past the step's start, and weights for what it leaves of the sum there."""
    nodes, weights = np.polynomial.legendre.leggauss(56)
    into = (1 + nodes) * (LENGTH / 2)
    return into, weights * (LENGTH / 4) * falling(LENGTH - into)


NODES, WEIGHTS = _rule()


class Terms(NamedTuple):
    """A(n + direction·x)·e^(−rate·x), times B(x) if there is a `factor`. A and B are panels."""

    rows: Floats
    parity: int
    direction: float
    rate: float
    factor: Floats = panels.NONE.rows
    factor_parity: int = 0


@inline
def nearby(rows: Floats, i: int, n: float) -> int:
    return i if rows[i, panels.START] <= n < panels.end_of(rows, i) else panels.find(rows, n)


@jit
def _dot(
    x: Floats, weights: Floats, powers: Floats, rows: Floats, parity: int, n: Floats, out: Floats
) -> None:
    """Write Σ_k weights[k]·2^powers[k]·A(n + x[k]), as rows of mantissas and exponents."""
    terms, exponents, panel = np.empty(len(x)), np.empty(len(x)), len(rows) - 1
    for i in range(len(n)):
        top, total = -np.inf, 0.0
        for k in range(len(x)):
            panel = nearby(rows, panel, n[i] + x[k])
            value, exponent = panels.flat_value(rows, unsigned(panel), n[i] + x[k], parity)
            terms[k], exponents[k] = value * weights[k], exponent + powers[k]
            top = max(top, exponents[k])
        for k in range(len(x)):
            total += terms[k] * elementary.power_of_two(max(exponents[k] - top, -1000.0))
        out[0, i], out[1, i] = total, top


def dot(x: Floats, weights: Scaled, rows: Floats, parity: int, n: Floats) -> Scaled:
    """Return Σ_k weights[k]·A(n + x[k]) at each n, where the panels `rows` hold A."""
    sums = Scaled(np.empty(len(n)), np.empty(len(n)))

    def add_up(span: slice) -> None:
        found = np.empty((2, span.stop - span.start))
        _dot(x, weights.mantissa, weights.exponent, rows, parity, n[span], found)
        sums[span] = Scaled.of(*found)

    threads.for_each(add_up, threads.spans(0, len(n), _WORK // len(x) + 1))
    return sums


@jit
def _log_terms(n: Floats, units: Floats, x: Floats, *terms: Any) -> Floats:
    """Return the logarithms of `Terms` over 2^unit, for a row of x at each n."""
    rows, parity, direction, rate, factor, factor_parity = terms
    logs, panel, factor_panel = np.empty(x.shape), len(rows) - 1, len(factor) - 1
    for i in range(len(n)):
        for k in range(x.shape[1]):
            order = n[i] + direction * x[i, k]
            panel = nearby(rows, panel, order)
            value, power = panels.flat_value(rows, unsigned(panel), order, parity)
            if len(factor):
                factor_panel = nearby(factor, factor_panel, x[i, k])
                other = panels.flat_value(factor, unsigned(factor_panel), x[i, k], factor_parity)
                value, power = value * other[0], power + other[1]
            logs[i, k] = elementary.log(value) + ((power - units[i]) * LN2 - rate * x[i, k])
    return logs


def completed(
    first: Scaled, terms: Terms, n: Floats, edges: Floats, whole: Scaled | None = None
) -> Scaled:
    """Return whole sums at each n, given their first terms and a row of edges in x for the rest.

    A sum that is a part of some `whole` is needed only as far as it counts beside that.
    """
    units = first.exponent.copy()

    def logs_at(chosen: Integers) -> Floats:
        def in_units(x: Scaled) -> Floats:
            return Scaled(x.mantissa, x.exponent - units)[chosen].log()

        return log_integrals(
            lambda i, x: _log_terms(n[chosen[i]], units[chosen[i]] + 1, x, *terms),
            edges[chosen],
            in_units(first),
            cancelled=abs(units[chosen]) / (1 if whole is None else 4),
            beside=None if whole is None else in_units(whole),
        )

    logs = logs_at(np.arange(len(first)))
    if len(far := np.flatnonzero((logs > _RECENTRED) & (logs < _HOPELESS))):
        units[far] += np.rint(logs[far] / LN2)
        logs[far] = logs_at(far)
    return Scaled.exp(logs) * Scaled(np.ones(len(first)), units)


def _over_logs(
    expansion: Expansion, parity: int, start: float, stop: float, guess: Scaled, rate: float
) -> Scaled:
    """Return half the integral of n·a_n·Rⁿ·e^(−rate·n) over log n."""

    def log_mass(_: Integers, log_n: Floats) -> Floats:
        logs = (expansion.mass(log_n.ravel(), parity) / unit).log().reshape(log_n.shape)
        return logs - rate * np.exp(np.minimum(log_n, 300))

    edges = np.geomspace(start, stop, 3 + int(math.log(stop / start)))
    edges = np.sort(np.append(edges, np.clip(expansion.source.breakpoints(), start, stop)))
    unit = Scaled(np.array(1.0), guess.exponent)
    if _RECENTRED < abs(log := log_integrals(log_mass, edges[None])[0]) < _HOPELESS:
        unit.exponent = unit.exponent + np.rint(log / LN2)
        log = log_integrals(log_mass, edges[None])[0]
    return Scaled.exp(log) * unit / Scaled.of(2.0)


def up_to_far(
    expansion: Expansion, parity: int, start: float, guess: Scaled, rate: float
) -> Scaled:
    """Return Σ a_n·Rⁿ·e^(−rate·n) from the end of a step to FAR. `guess` sets the first unit."""
    return _over_logs(expansion, parity, math.log(start), math.log(FAR), guess, rate)


def past_far(expansion: Expansion, parity: int) -> Scaled:
    """Return Σ a_n·Rⁿ over the orders past FAR, which only a power law leaves."""
    law = expansion.laws[parity]
    if not isinstance(law, Power):
        return Scaled.of(0.0)
    stop = max(law.settled, math.log(FAR) + 1)
    last = law.mass(np.array(stop)) / Scaled.of(-2 * float(law.exponent + 1))
    return _over_logs(expansion, parity, math.log(FAR), stop, last, 0.0) + last
