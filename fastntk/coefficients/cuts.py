"""Coefficients from the jump of a function across its branch cuts.

Cauchy's contour, wrapped around the cut from 1, gives (docs/methods.md, "Far coefficients")

    a_n = (1/π) ∫₀^∞ J(t) e^(−nt) dt,        where J(t) = Im K(e^t + i0) is the *jump*.

In log t the trapezoid rule converges like exp(−π²/step) (Trefethen and Weideman, "The exponentially
convergent trapezoidal rule", 2014). A family supplies only its jump. It is integrated in one of two
ways, which differ in their nodes.

`integrate` is for a jump like a low power of t, and takes microseconds. All n of one octave
[2^e, 2^(e+1)) use the nodes t_j = 2^(−j/3) from j = 3e − REACH on. So the weights are the same for
every kernel and octave, and a value does not depend on which others are asked for with it.

A second cut, from −1 − ρ, adds (−1)ⁿ times the like integral. With u = −(e^t + ρ) it has the same
nodes, and the further factor e^(−(n + 1)·lag), where lag = log(1 + ρ e^−t). That factor less 1
comes from `expm1`, so the two cuts may cancel as far as they like.

A `Rule` has any nodes, for a jump that is steeper or has branch points of its own. It gives the
*mass* n·a_n, which stays within float64's range to far higher orders than a_n does.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.scaled import Scaled
from fastntk._runtime import threads
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, repeat
from fastntk._runtime.types import Floats
from fastntk.coefficients import fitting
from fastntk.coefficients.panels import TERMS

PER_OCTAVE = 3  # nodes of `integrate`, for an error of exp(−42)
REACH = 17  # nodes above t = 2^−e; the largest has exp(−nt) < exp(−50)
SECOND_CUT_GONE = 50.0  # n·lag, from which the second cut adds nothing
_STEP = math.log(2) / PER_OCTAVE
_FIRST_NODES = (1.0, 2 ** (-1 / 3), 2 ** (-2 / 3))  # all others are these, times powers of two
_LANES = 16  # nodes that are summed at once
_PANEL_POINTS = fitting.points_of_an_octave()  # panels ask for these orders, times powers of two

# The rows of a table of jumps. Each of the first three names a pair of rows, for the even and the
# odd orders. A table has only the first pair, or one row for both parities, unless ρ > 0.
BOTH = 0  # the first cut's jump plus (−1)ⁿ times the second's
FIRST = 2  # the first cut's jump alone
SECOND = 4  # (−1)ⁿ times the second's
LAG = 6

STEEP_DEPTH = 60  # octaves below t = 1/n that `steep_masses` takes
_STEEP_PER_OCTAVE = 16  # its nodes for a jump like t^α, which are enough for an α of 200
_LARGEST_POWER = 900  # the exponent of two that t^α may reach at those nodes
_MOST_WEIGHTS = 1 << 16  # orders times nodes that a `Rule` holds at once


@inline
def octave(n: float) -> int:
    """Return the e for which 2^e ≤ n < 2^(e+1), from the float's exponent field."""
    return int((elementary.bits_of(n) >> 52) - 1023)


@jit
def octave_range(n: Floats) -> tuple[int, int]:
    """Return the octave of the least order, and that of the greatest."""
    lowest = highest = octave(n[0])
    for i in range(len(n)):
        lowest = min(lowest, octave(n[i]))
        highest = max(highest, octave(n[i]))
    return lowest, highest


@inline
def node(j: int) -> float:
    """Return t_j = 2^(−j/3)."""
    return float(_FIRST_NODES[j % PER_OCTAVE] * elementary.power_of_two(-float(j // PER_OCTAVE)))


def first_node(e: int) -> int:
    """Return the j of the largest node that the orders of octave e use."""
    return PER_OCTAVE * e - REACH


def node_count(halvings: float) -> int:
    """Return how many nodes of an octave reach down to t = 2^−halvings/n, in whole vectors."""
    return math.ceil((REACH + PER_OCTAVE * (halvings + 1)) / _LANES) * _LANES


@jit
def set_lags(lags: Floats, first: int, rho: float) -> None:
    """Write log(1 + ρ e^−t) at the nodes from the `first` on."""
    for j in range(len(lags)):
        lags[j] = math.log1p(rho * math.exp(-node(first + j)))


@jit
def _set_weights(reduced: float, t: Floats, weights: Floats) -> None:
    """Write t·e^(−nt)·step/π, for the order n = reduced and the nodes t of octave 0."""
    for j in range(len(t)):
        weights[j] = t[j] * elementary.exp(-reduced * t[j]) * (_STEP / math.pi)


@functools.lru_cache(maxsize=32)
def _panel_weights(count: int) -> Floats:
    """Return a row of `count` weights for each of the panels' points."""
    halvings, thirds = np.divmod(np.arange(count) - REACH, PER_OCTAVE)
    t = np.ldexp(np.take(_FIRST_NODES, thirds), -halvings)
    weights = np.empty((len(_PANEL_POINTS), count))
    for reduced, row in zip(_PANEL_POINTS.tolist(), weights, strict=True):
        _set_weights(reduced, t, row)
    return weights


@helper
def _set_lag_weights(n: float, lags: Floats, weights: Floats, out: Floats) -> None:
    """Write weights·(e^(−(n + 1)·lag) − 1), by which the second cut's differ from the first's."""
    for j in range(len(out)):
        out[j] = weights[j] * elementary.expm1(-(n + 1) * lags[j])


@inline
def _dot(jumps: Floats, row: int, column: int, weights: Floats) -> float:
    """Return Σ_j jumps[row, column + j]·weights[j], from the small terms at the end."""
    start = row * jumps.shape[1] + column
    total = repeat(0.0, _LANES)
    for j in range(len(weights) - _LANES, -1, -_LANES):
        total = fma(load(jumps, start + j, _LANES), load(weights, j, _LANES), total)
    return float(lane_sum(total))


@jit
def _integrate(
    n: Floats,
    jumps: Floats,
    origin: int,
    stride: int,
    panel_weights: Floats,
    units: tuple[float, float],
    sums: Floats,
    exponents: Floats,
) -> None:
    """Write a_n = 2^−e·Σ_j J(t_j)·weight_j, for n = reduced·2^e and the weights of octave 0."""
    count = panel_weights.shape[1]
    fresh_weights = np.empty(count)
    lag_weights = np.empty(count)
    t = np.empty(count)
    for j in range(count):
        t[j] = node(j - REACH)
    has_lags = len(jumps) > LAG

    for i in range(len(n)):
        e = octave(n[i])
        reduced = n[i] * elementary.power_of_two(-float(e))
        column = origin + stride * e

        # Panels ask for their points in order, so only one of the stored rows can be the right one.
        point = int((reduced - 1) * fitting.PER_OCTAVE) * TERMS + i % TERMS
        weights = panel_weights[point]
        if reduced != _PANEL_POINTS[point]:
            weights = fresh_weights
            _set_weights(reduced, t, weights)

        is_lagging = has_lags and n[i] * jumps[LAG, column + count - 1] < SECOND_CUT_GONE
        if is_lagging:
            _set_lag_weights(n[i], jumps[LAG, column:], weights, lag_weights)
        pair = FIRST if has_lags and not is_lagging else BOTH
        for parity in range(2):
            sums[parity, i] = _dot(jumps, (pair + parity) % len(jumps), column, weights)
            if is_lagging:
                sums[parity, i] += _dot(jumps, SECOND + parity, column, lag_weights)
            exponents[parity, i] = units[parity] - e


def integrate(
    n: Floats,
    jumps: Floats,
    origin: int,
    stride: int,
    count: int,
    units: tuple[float, float] = (0.0, 0.0),
) -> Scaled:
    """Return a_n in two rows, as if all the orders were even and as if all were odd.

    The `count` columns of `jumps` from origin + stride·e on hold the jumps at the nodes of octave
    e. The `units` are the powers of two by which its even and its odd rows are to be multiplied.
    """
    sums = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
    _integrate(n, jumps, origin, stride, _panel_weights(count), units, sums.mantissa, sums.exponent)
    return sums


class Rule(NamedTuple):
    """A quadrature for (1/π) ∫ … dt along a cut."""

    t: Floats
    weights: Floats

    def masses(self, n: Floats, jumps: Floats) -> Floats:
        """Return n·a_n = Σ_j J(t_j)·n·weight_j·e^(−n·t_j), with a row for each row of jumps."""
        masses = np.empty((len(jumps), len(n)))
        for span in threads.spans(0, len(n), _MOST_WEIGHTS // len(self.t) + 1):
            weights = np.exp(-np.outer(n[span], self.t)) * np.outer(n[span], self.weights)
            masses[:, span] = (jumps[:, None] * weights).sum(axis=2)
        return masses


def trapezoid_rule(start: float, stop: float, logs: Floats, step: float) -> Rule:
    """Return a rule from `start` to `stop`, whose nodes crowd toward both; `stop` may be inf.

    It is the trapezoid rule at the `logs` s, which are `step` apart, after the change of variable

        t = start + 1/(e^−s + 1/(stop − start)).
    """
    offsets = 1 / (np.exp(-logs) + 1 / (stop - start))
    return Rule(start + offsets, step * offsets * offsets * np.exp(-logs) / math.pi)


def steep_reach(alpha: float) -> float:
    """Return the n·t past which the integrand is negligible, for a jump like t^α."""
    return 48 + 2.5 * alpha


def steep_masses(
    profile: Callable[[Floats], Floats], alpha: float, reduced: Floats, octaves: Floats
) -> Scaled:
    """Return n·a_n at n = reduced·2^octave, for the jump t^α·profile(−log₂ t) with any α.

    Each octave e is moved to octave 0, which takes the factor 2^(−e·α) out of its jump. If t^α
    would overflow there, a further factor 2^(k·α) is taken out.
    """
    first = -_STEEP_PER_OCTAVE * STEEP_DEPTH
    stop = _STEEP_PER_OCTAVE * math.log2(steep_reach(alpha))
    log2_t = np.arange(first, stop) / _STEEP_PER_OCTAVE
    t = 2.0**log2_t
    rule = Rule(t, t * (math.log(2) / _STEEP_PER_OCTAVE / math.pi))
    k = max(math.ceil(log2_t[-1] - _LARGEST_POWER / alpha), 0)

    masses = Scaled(np.empty(len(reduced)), np.empty(len(reduced)))
    for e in np.unique(octaves).tolist():
        chosen = octaves == e
        with np.errstate(under="ignore"):
            jumps = profile(e - log2_t) * (t / 2**k) ** alpha
            (sums,) = rule.masses(reduced[chosen], jumps[None])
        whole, fraction = divmod((k - Fraction(e)) * Fraction(alpha), 1)
        masses[chosen] = Scaled.of(sums * 2 ** float(fraction), whole)
    return masses
