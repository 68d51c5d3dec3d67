"""Coefficients from the jump of a function across its branch cuts.

    a_n = (1/π) ∫₀^∞ Im K(e^t + i0) e^(−nt) dt

The trapezoid rule in log t converges like exp(−π²/step). All n of one octave [2^e, 2^(e+1)) use the
nodes t_j = 2^(−j/3) from j = 3e − REACH on, so a value does not depend on which others are asked
for with it.

A second cut, from −1 − ρ, adds (−1)ⁿ times the like integral. With u = −(e^t + ρ) it has the same
nodes, and the further factor e^(−(n + 1)·lag), where lag = log(1 + ρ e^−t). That factor less 1
comes from `expm1`, so the two cuts may cancel as far as they like.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, repeat
from fastntk._runtime.types import Floats
from fastntk.coefficients import fitting
from fastntk.coefficients.panels import TERMS

PER_OCTAVE = 3  # nodes, for an error of exp(−42)
REACH = 17  # nodes above t = 2^−e; the largest has exp(−nt) < exp(−50)
_STEP = math.log(2) / PER_OCTAVE
_LANES = 16
_THIRDS = (1.0, 2 ** (-1 / 3), 2 ** (-2 / 3))
_USUAL = fitting.points_of_an_octave()  # a table's points are these, times powers of two
_STEEP_PER_OCTAVE = 16  # nodes for a jump like t^α, which is enough for an α of 200
STEEP_DEPTH = 60  # octaves of those below t = 1/n
_GONE = 50.0  # n·lag; the second cut adds nothing from here on

# The rows of a table of jumps come in pairs, for the even and the odd orders: both cuts' jumps
# together; then, if ρ > 0, the first's and the second's alone. The last row is then the lag.
BOTH, FIRST, SECOND, LAG = 0, 2, 4, 6


@inline
def octave(n: float) -> int:
    return int((elementary.bits_of(n) >> 52) - 1023)


@inline
def node(j: int) -> float:
    """Return t_j."""
    return float(_THIRDS[j % PER_OCTAVE] * elementary.power_of_two(-float(j // PER_OCTAVE)))


@jit
def node_range(n: Floats) -> tuple[int, int]:
    """Return the first node of the least order, and that of the greatest."""
    low = high = octave(n[0])
    for i in range(len(n)):
        low, high = min(low, octave(n[i])), max(high, octave(n[i]))
    return PER_OCTAVE * low - REACH, PER_OCTAVE * high - REACH


def node_count(halvings: float) -> int:
    """Return how many nodes reach down to t = 2^−halvings/n."""
    return math.ceil((REACH + PER_OCTAVE * (halvings + 1)) / _LANES) * _LANES


@jit
def set_lags(lags: Floats, first: int, lead: float) -> None:
    """Write the lags at the nodes from `first` on, for ρ = lead."""
    for j in range(len(lags)):
        lags[j] = math.log1p(lead * math.exp(-node(first + j)))


@jit
def _set_weights(reduced: float, t: Floats, weights: Floats) -> None:
    for j in range(len(t)):
        weights[j] = t[j] * elementary.exp(-reduced * t[j]) * (_STEP / math.pi)


@functools.lru_cache(maxsize=32)
def _usual_weights(count: int) -> Floats:
    """Return a row of weights for each of the usual points; no kernel has a say in them."""
    third, rest = np.divmod(np.arange(count) - REACH, PER_OCTAVE)
    t = np.ldexp(np.take(_THIRDS, rest), -third)
    weights = np.empty((len(_USUAL), count))
    for reduced, row in zip(_USUAL.tolist(), weights, strict=True):
        _set_weights(reduced, t, row)
    return weights


@helper
def _set_shortfall(n: float, lag: Floats, weights: Floats, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = weights[j] * elementary.expm1(-(n + 1) * lag[j])


@inline
def _dot(jumps: Floats, row: int, start: int, weights: Floats) -> float:
    at, total = row * jumps.shape[1] + start, repeat(0.0, _LANES)
    for j in range(len(weights) - _LANES, -1, -_LANES):
        total = fma(load(jumps, at + j, _LANES), load(weights, j, _LANES), total)
    return float(lane_sum(total))


@jit
def _sums(
    n: Floats,
    jumps: Floats,
    origin: int,
    stride: int,
    usual: Floats,
    units: tuple[float, float],
    sums: Floats,
    exponents: Floats,
) -> None:
    count = usual.shape[1]
    t, shortfall, unusual = np.empty(count), np.empty(count), np.empty(count)
    for j in range(count):
        t[j] = node(j - REACH)
    for i in range(len(n)):
        e = octave(n[i])
        reduced, start = n[i] * elementary.power_of_two(-float(e)), origin + stride * e
        place = int((reduced - 1) * fitting.PER_OCTAVE) * TERMS + i % TERMS
        weights = usual[place]
        if reduced != _USUAL[place]:
            weights = unusual
            _set_weights(reduced, t, weights)
        two_cuts = len(jumps) > LAG
        lagging = two_cuts and n[i] * jumps[LAG, start + count - 1] < _GONE
        if lagging:
            _set_shortfall(n[i], jumps[LAG, start:], weights, shortfall)
        for parity in range(2):
            row = FIRST if two_cuts and not lagging else BOTH
            sums[parity, i] = _dot(jumps, (row + parity) % len(jumps), start, weights)
            if lagging:
                sums[parity, i] += _dot(jumps, SECOND + parity, start, shortfall)
            exponents[parity, i] = units[parity] - e


def integrate(
    n: Floats,
    jumps: Floats,
    origin: int,
    stride: int,
    count: int,
    even: float = 0.0,
    odd: float = 0.0,
) -> Scaled:
    """Return the even and the odd a_n. A single row of jumps serves for both.

    The `count` columns from origin + stride·e on hold the jumps at the nodes of octave e. The
    even and the odd rows are in units of 2^even and 2^odd.
    """
    sums = Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
    _sums(
        n, jumps, origin, stride, _usual_weights(count), (even, odd), sums.mantissa, sums.exponent
    )
    return sums


def steep_reach(alpha: float) -> float:
    """Return the n·t past which the integrand is negligible, for a jump like t^α."""
    return 48 + 2.5 * alpha


def steep_masses(
    profile: Callable[[Floats], Floats], alpha: float, reduced: Floats, octaves: Floats
) -> Scaled:
    """Return n·a_n at n = reduced·2^octave, for the jump t^α·profile(−log₂ t) with any α."""
    masses, count = Scaled(np.empty(len(reduced)), np.empty(len(reduced))), _STEEP_PER_OCTAVE
    logs = np.arange(-count * STEEP_DEPTH, count * math.log2(steep_reach(alpha))) / count
    for e in np.unique(octaves).tolist():
        chosen, t, (whole, rest) = (
            octaves == e,
            2.0**logs,
            divmod(-Fraction(e) * Fraction(alpha), 1),
        )
        weights = profile(e - logs) * (math.log(2) / count / math.pi)
        with np.errstate(under="ignore"):
            terms = np.exp(-np.outer(reduced[chosen], t)) * (weights * t * t**alpha)
        masses[chosen] = Scaled.of(terms.sum(axis=1) * reduced[chosen] * 2 ** float(rest), whole)
    return masses
