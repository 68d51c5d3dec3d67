"""Endless sums over every second order of a tail, as a few terms and an integral.

A partition of unity splits a sum over x = 0, 2, 4, …. Its *taper* h(x) falls smoothly from 1 to 0
as x goes from 0 to TAPER_LENGTH, and

    Σ f(x) = Σ h(x)·f(x) + (1/2) ∫ (1 − h(x))·f(x) dx.

The sum on the right is finite. The other terms lie 2 apart, hence the 1/2. They are so smooth that
their sum equals that integral to all digits, by Poisson's summation formula. A sum has three parts:

1. the terms times `taper`, which the caller adds up;
2. the integral within the taper, which the caller adds too, by the Gauss rule NODES and WEIGHTS;
3. the integral past the taper, which this module takes adaptively.

Throughout, R is the radius of a parity's law, so a_n·Rⁿ has no geometric decay. A *unit* is a power
of two by which a sum is divided, so that its logarithm is small and keeps its digits.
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
    panel_rows: Floats,
    parity: int,
    n: Floats,
    mantissa: Floats,
    exponent: Floats,
) -> None:
    """Write Σ_k weight[k]·A(n + x[k]) at each n, in the unit of its largest term."""
    terms = np.empty(len(x))
    term_exponents = np.empty(len(x))
    panel = len(panel_rows) - 1
    for i in range(len(n)):
        top = -np.inf
        for k in range(len(x)):
            order = n[i] + x[k]
            panel = panels.find_from(panel_rows, panel, order)
            value, shift = panels.scaled_value(panel_rows, unsigned(panel), order, parity)
            terms[k] = value * weight_mantissa[k]
            term_exponents[k] = shift + weight_exponent[k]
            top = max(top, term_exponents[k])
        total = 0.0
        for k in range(len(x)):
            shift = max(term_exponents[k] - top, _NEGLIGIBLE_SHIFT)
            total += terms[k] * elementary.power_of_two(shift)
        mantissa[i] = total
        exponent[i] = top


def weighted_sums(x: Floats, weights: Scaled, panel_rows: Floats, parity: int, n: Floats) -> Scaled:
    """Return Σ_k weights[k]·A(n + x[k]) at each n, where A(n) = a_n·Rⁿ is on some panels."""
    sums = Scaled.empty(len(n))

    def add_up(span: slice) -> None:
        out = sums.mantissa[span], sums.exponent[span]
        _write_weighted_sums(
            x, weights.mantissa, weights.exponent, panel_rows, parity, n[span], *out
        )

    threads.for_each(add_up, threads.spans(0, len(n), _WORK // len(x) + 1))
    return sums.normalised()


class Terms(NamedTuple):
    """The terms f(x) = A(n + sign·x)·e^(−rate·x)·F(x) of a sum over x, for each n.

    A and the *factor* F are tails with their geometric decay taken out. Each is one parity of some
    panels, and F is 1 if it has no panels. The rest past order n has the sign 1, the rate log R and
    no factor. In a convolution the sign is −1, F is the other kernel, and the rate is the
    difference of their log R.
    """

    panel_rows: Floats
    parity: int
    sign: float
    rate: float
    factor_rows: Floats = panels.NONE.rows
    factor_parity: int = 0


@jit
def _log_terms(n: Floats, unit_exponents: Floats, x: Floats, *terms: Any) -> Floats:
    """Return log(f(x)/2^unit), for a row of x at each n, given the fields of a `Terms`."""
    panel_rows, parity, sign, rate, factor_rows, factor_parity = terms
    logs = np.empty(x.shape)
    panel = len(panel_rows) - 1
    factor_panel = len(factor_rows) - 1
    for i in range(len(n)):
        for k in range(x.shape[1]):
            order = n[i] + sign * x[i, k]
            panel = panels.find_from(panel_rows, panel, order)
            value, exponent = panels.scaled_value(panel_rows, unsigned(panel), order, parity)
            if len(factor_rows):
                factor_panel = panels.find_from(factor_rows, factor_panel, x[i, k])
                factor, shift = panels.scaled_value(
                    factor_rows, unsigned(factor_panel), x[i, k], factor_parity
                )
                value *= factor
                exponent += shift
            logs[i, k] = elementary.log(value) + (
                (exponent - unit_exponents[i]) * LN2 - rate * x[i, k]
            )
    return logs


def add_integral_past_taper(
    known_part: Scaled, terms: Terms, n: Floats, edges: Floats, beside: Scaled | None = None
) -> Scaled:
    """Return known_part + (1/2) ∫ f(x) dx at each n, over that n's row of `edges` in x.

    The edges start at the taper's end, so `known_part` must hold parts 1 and 2 of the sum. If the
    result will be added to `beside`, what is negligible against that is skipped; it is not added.
    """
    unit_exponents = known_part.exponent.copy()
    # A term's logarithm is a difference from the unit's, and has the rounding of that size. The
    # quadrature must not chase it, so it is told the size: the exponent stands for that, roughly.
    # A sum that is one of several parts of a value is held to a fourth of it, as errors add up.
    noise_divisor = 1 if beside is None else 4

    def log_sums(chosen: Integers) -> Floats:
        def log_in_units(values: Scaled) -> Floats:
            return Scaled(values.mantissa, values.exponent - unit_exponents)[chosen].log()

        def log_half_terms(i: Integers, x: Floats) -> Floats:
            return _log_terms(n[chosen[i]], unit_exponents[chosen[i]] + 1, x, *terms)

        return log_integrals(
            log_half_terms,
            edges[chosen],
            added=log_in_units(known_part),
            beside=None if beside is None else log_in_units(beside),
            cancelled=abs(unit_exponents[chosen]) / noise_divisor,
        )

    logs = log_sums(np.arange(len(known_part)))
    too_large = np.flatnonzero((logs > _LARGEST_KEPT_LOG) & (logs < _HOPELESS_LOG))
    if len(too_large):
        unit_exponents[too_large] += np.rint(logs[too_large] / LN2)
        logs[too_large] = log_sums(too_large)
    return Scaled.exp(logs) * Scaled(np.ones(len(known_part)), unit_exponents)


def _half_integral_of_mass(
    expansion: Expansion, parity: int, log_start: float, log_stop: float, guess: Scaled, rate: float
) -> Scaled:
    """Return (1/2) ∫ n·a_n·Rⁿ·e^(−rate·n) d log n, for log n from `log_start` to `log_stop`.

    It is taken in the unit of the guess, and again in its own if that turns out to be far off.
    """
    edges = np.geomspace(log_start, log_stop, 3 + int(math.log(log_stop / log_start)))
    edges = np.sort(np.append(edges, np.clip(expansion.source.breakpoints(), log_start, log_stop)))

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
    """Return (1/2) ∫ a_n·Rⁿ·e^(−rate·n) dn from the order `start` to FAR, given a rough guess.

    If a taper ends at `start`, that is part 3 of the sum.
    """
    return _half_integral_of_mass(expansion, parity, math.log(start), math.log(FAR), guess, rate)


def past_far(expansion: Expansion, parity: int) -> Scaled:
    """Return Σ a_n·Rⁿ over the orders past FAR. It is 0 unless a_n·Rⁿ falls like a power.

    That is so for a `Power` law and for its subclass `Geometric`. The caller must have seen that
    the exponent is below −1, so that the sum converges.
    """
    law = expansion.laws[parity]
    if not isinstance(law, Power):
        return Scaled.of(0.0)
    # Once the law has settled, the integral of the power is in closed form.
    log_settled = max(law.settled, math.log(FAR) + 1)
    by_law = law.mass(np.array(log_settled)) / Scaled.of(-2 * float(law.exponent + 1))
    return (
        _half_integral_of_mass(expansion, parity, math.log(FAR), log_settled, by_law, 0.0) + by_law
    )
