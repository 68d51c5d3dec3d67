"""Endless sums over every second order of a tail.

A partition of unity splits such a sum. Its *taper* h(x) falls smoothly from 1 to 0 as x goes from 0
to TAPER_LENGTH, and

    Σ f(x) = Σ h(x)·f(x) + (1/2) ∫ (1 − h(x))·f(x) dx.

The sum on the right is finite, and its terms are added as they are. The other terms are so smooth
that, by Poisson's summation formula, their sum is half their integral. Within the taper that
integral is taken by Gauss's rule, and past it adaptively. See "Eigenvalues" in docs/methods.md.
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

TAPER_LENGTH = 96  # orders
_TAPER_REACH = 6  # the taper is erfc/2 from −6 to 6, where it is within 1e-17 of 1 and of 0
_GAUSS_NODES = 56  # within the taper
_LARGEST_KEPT_LOG = 16.0  # a larger logarithm is computed again, in a unit that keeps its digits
_HOPELESS_LOG = 1e15  # a logarithm so large that no unit would
_NEGLIGIBLE_SHIFT = -1000.0  # 2^this adds nothing to a sum, and is still a normal float
_LARGEST_LOG_ORDER = 300  # at which e^(−rate·n) is still computed; it has long been nothing
_WORK = 1 << 22  # terms in one compiled call


@inline
def taper(x: float) -> float:
    """Return h(x). By its symmetry, 1 − h(x) is h(TAPER_LENGTH − x)."""
    return math.erfc(x * (2 * _TAPER_REACH / TAPER_LENGTH) - _TAPER_REACH) / 2


def tapers(x: Floats) -> Floats:
    """Return h(x) at a vector of x."""
    return np.array(list(map(interpreted(taper), x.tolist())))


def _rule_within_taper() -> tuple[Floats, Floats]:
    """Return the nodes x and the weights that give (1/2) ∫ (1 − h(x))·f(x) dx over the taper."""
    nodes, weights = np.polynomial.legendre.leggauss(_GAUSS_NODES)
    x = (1 + nodes) * (TAPER_LENGTH / 2)
    return x, weights * (TAPER_LENGTH / 4) * tapers(TAPER_LENGTH - x)


NODES, WEIGHTS = _rule_within_taper()


@jit
def _write_weighted_sums(
    x: Floats,
    weight_mantissa: Floats,
    weight_exponent: Floats,
    rows: Floats,
    parity: int,
    n: Floats,
    mantissa: Floats,
    exponent: Floats,
) -> None:
    """Write Σ_k weight[k]·A(n + x[k]) at each n, in the unit of its largest term."""
    terms = np.empty(len(x))
    term_exponents = np.empty(len(x))
    panel = len(rows) - 1
    for i in range(len(n)):
        top = -np.inf
        for k in range(len(x)):
            order = n[i] + x[k]
            panel = panels.find_from(rows, panel, order)
            value, shift = panels.scaled_value(rows, unsigned(panel), order, parity)
            terms[k] = value * weight_mantissa[k]
            term_exponents[k] = shift + weight_exponent[k]
            top = max(top, term_exponents[k])
        total = 0.0
        for k in range(len(x)):
            shift = max(term_exponents[k] - top, _NEGLIGIBLE_SHIFT)
            total += terms[k] * elementary.power_of_two(shift)
        mantissa[i] = total
        exponent[i] = top


def weighted_sums(x: Floats, weights: Scaled, rows: Floats, parity: int, n: Floats) -> Scaled:
    """Return Σ_k weights[k]·A(n + x[k]) at each n, where A(n) = a_n·Rⁿ is on the panels `rows`."""
    sums = Scaled.empty(len(n))

    def add_up(span: slice) -> None:
        out = sums.mantissa[span], sums.exponent[span]
        _write_weighted_sums(x, weights.mantissa, weights.exponent, rows, parity, n[span], *out)

    threads.for_each(add_up, threads.spans(0, len(n), _WORK // len(x) + 1))
    return sums.normalised()


class Terms(NamedTuple):
    """The terms f(x) = A(n + direction·x)·e^(−rate·x)·F(x) of a sum over x, for each n.

    A and the *factor* F are tails with their geometric decay taken out. Each is one parity of some
    panels, and F is 1 if it has no panels.
    """

    rows: Floats
    parity: int
    direction: float
    rate: float
    factor_rows: Floats = panels.NONE.rows
    factor_parity: int = 0


@jit
def _log_terms(n: Floats, units: Floats, x: Floats, *terms: Any) -> Floats:
    """Return log(f(x)/2^unit), for a row of x at each n, given the fields of a `Terms`."""
    rows, parity, direction, rate, factor_rows, factor_parity = terms
    logs = np.empty(x.shape)
    panel = len(rows) - 1
    factor_panel = len(factor_rows) - 1
    for i in range(len(n)):
        for k in range(x.shape[1]):
            order = n[i] + direction * x[i, k]
            panel = panels.find_from(rows, panel, order)
            value, exponent = panels.scaled_value(rows, unsigned(panel), order, parity)
            if len(factor_rows):
                factor_panel = panels.find_from(factor_rows, factor_panel, x[i, k])
                factor, shift = panels.scaled_value(
                    factor_rows, unsigned(factor_panel), x[i, k], factor_parity
                )
                value *= factor
                exponent += shift
            logs[i, k] = elementary.log(value) + ((exponent - units[i]) * LN2 - rate * x[i, k])
    return logs


def completed(
    first: Scaled, terms: Terms, n: Floats, edges: Floats, beside: Scaled | None = None
) -> Scaled:
    """Return first + (1/2) ∫ f(x) dx at each n, where `first` is a sum up to the taper's end.

    Each n has a row of `edges` in x, from there to the end of the sum. A sum that will be added to
    something is needed only as far as it counts `beside` that.
    """
    units = first.exponent.copy()  # each sum is taken over 2^unit, so its logarithm is small
    # The terms' logarithms have the noise of the unit that has cancelled in them. Less of it is
    # allowed for in a sum that is only one part of a value.
    noise_divisor = 1 if beside is None else 4

    def log_sums(chosen: Integers) -> Floats:
        def log_in_units(values: Scaled) -> Floats:
            return Scaled(values.mantissa, values.exponent - units)[chosen].log()

        def log_half_terms(i: Integers, x: Floats) -> Floats:
            return _log_terms(n[chosen[i]], units[chosen[i]] + 1, x, *terms)

        return log_integrals(
            log_half_terms,
            edges[chosen],
            added=log_in_units(first),
            beside=None if beside is None else log_in_units(beside),
            cancelled=abs(units[chosen]) / noise_divisor,
        )

    logs = log_sums(np.arange(len(first)))
    too_large = np.flatnonzero((logs > _LARGEST_KEPT_LOG) & (logs < _HOPELESS_LOG))
    if len(too_large):
        units[too_large] += np.rint(logs[too_large] / LN2)
        logs[too_large] = log_sums(too_large)
    return Scaled.exp(logs) * Scaled(np.ones(len(first)), units)


def _half_integral_of_mass(
    expansion: Expansion, parity: int, start: float, stop: float, guess: Scaled, rate: float
) -> Scaled:
    """Return (1/2) ∫ n·a_n·Rⁿ·e^(−rate·n) d log n, for log n from `start` to `stop`.

    It is taken in the unit of the guess, and again in its own if that turns out to be far off.
    """
    edges = np.geomspace(start, stop, 3 + int(math.log(stop / start)))
    edges = np.sort(np.append(edges, np.clip(expansion.source.breakpoints(), start, stop)))

    def log_integral(unit: Scaled) -> Any:
        def log_integrand(_: Integers, log_n: Floats) -> Floats:
            logs = (expansion.mass(log_n.ravel(), parity) / unit).log().reshape(log_n.shape)
            return logs - rate * np.exp(np.minimum(log_n, _LARGEST_LOG_ORDER))

        return log_integrals(log_integrand, edges[None])[0]

    unit = Scaled(np.array(1.0), guess.exponent)
    log = log_integral(unit)
    if _LARGEST_KEPT_LOG < abs(log) < _HOPELESS_LOG:
        unit = Scaled(unit.mantissa, unit.exponent + np.rint(log / LN2))
        log = log_integral(unit)
    return Scaled.exp(log) * unit / Scaled.of(2.0)


def up_to_far(
    expansion: Expansion, parity: int, start: float, guess: Scaled, rate: float
) -> Scaled:
    """Return Σ a_n·Rⁿ·e^(−rate·n) from `start`, the end of a taper, to FAR, given a rough guess."""
    return _half_integral_of_mass(expansion, parity, math.log(start), math.log(FAR), guess, rate)


def past_far(expansion: Expansion, parity: int) -> Scaled:
    """Return Σ a_n·Rⁿ over the orders past FAR, which only a power law leaves."""
    law = expansion.laws[parity]
    if not isinstance(law, Power):
        return Scaled.of(0.0)
    # Once the law has settled, the integral of the power is in closed form.
    settled = max(law.settled, math.log(FAR) + 1)
    by_law = law.mass(np.array(settled)) / Scaled.of(-2 * float(law.exponent + 1))
    return _half_integral_of_mass(expansion, parity, math.log(FAR), settled, by_law, 0.0) + by_law
