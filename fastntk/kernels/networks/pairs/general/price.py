"""The outcomes of near pairs, for an activation that is made of straight lines.

Price's theorem (IRE Trans. Inf. Theory 4, 1958) says that the derivative of E[φφ] by cos θ is
σ₁σ₂·E[φ′φ′]. Once more, and it is a sum over each two kinks, of their changes of slope s₁·s₂ times
the normal density at them. Let the kinks lie h and k standard deviations out, and let

    A = (h − k)²/8     B = (h + k)²/8     τ = tan(θ/2)     w(t) = exp(−A(1 + 1/t²) − B(1 + t²))/π.

Integrating from the *aligned* inputs at θ = 0, with integrals over t from 0 to τ,

    E[φ′φ′] = aligned − Σ s₁s₂ ∫ w/(1 + t²) dt
    E[φφ] = aligned − σ₁σ₂·((1 − cos θ)·E[φ′φ′] + 2·Σ s₁s₂ ∫ w·t²/(1 + t²)² dt).

An obtuse angle is an acute one for the mirror image φ(−x) of the second row's function.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev, multiprecision
from fastntk._numerics.elementary import exp
from fastntk._runtime.jit import helper, inline, jit
from fastntk._runtime.simd import fma, horner, lane_sum, load
from fastntk._runtime.types import Flags, Floats
from fastntk.kernels.networks.activations.examination import reach, rules
from fastntk.kernels.networks.activations.examination.panels import density
from fastntk.kernels.networks.activations.examination.shape import Shape
from fastntk.kernels.networks.pairs.general.columns import (
    ABOVE,
    BELOW,
    NORM,
    ROOT,
    SLOPE,
    SLOPE_NORM,
    Near,
)

_TERMS = 16  # in t², which is at most 1/9 for a near pair
_MOST_CANCELLED = 256.0  # the size of the terms of a sum over its own, up to which it is trusted
_ROUNDING = 2.0**-52
_LINE_BITS = 256  # so that a line through 0 misses it by far less than any σ
_LEAST_TANGENT = 1e-150  # stands for a τ of 0

_THIN = 1.0  # a shorter interval of z is integrated by Gauss's rule, as its moments would cancel
_GAUSS_POINTS = 8
_NODES, _WEIGHTS = rules.legendre_in_floats(_GAUSS_POINTS)

_FARTHEST = 6.5  # y, past which e^−y² is below a rounding
_POLE = 3.0  # μ₀ is nearly a polynomial in y/(y + _POLE)
_STRETCH = 2 * (_FARTHEST + _POLE) / _FARTHEST  # which takes that variable to the range 0 to 2


def _first_moment_polynomial() -> tuple[float, ...]:
    """Return μ₀ = 1 − √π·y·e^y²·erfc y for `horner`, in the variable _STRETCH·y/(y + _POLE) − 1."""
    fit = chebyshev.Fit(chebyshev.points(24, 52), 24)
    big = multiprecision.precise()
    y = [_POLE * (big.one + t) / (big.mpf(_STRETCH) - 1 - t) for t in fit.points.tolist()]
    moments = [1 - big.sqrt(big.pi) * x * big.exp(x * x) * big.erfc(x) for x in y]
    return tuple((fit.series(np.array(moments, float)) @ fit.to_powers)[::-1].tolist())


_FIRST_MOMENT = _first_moment_polynomial()


class Lines(NamedTuple):
    """φ(x) = intercepts[n] + slopes[n]·x, between breaks[n] and breaks[n + 1]."""

    breaks: Floats  # −inf, the kinks and 0 in ascending order, and inf
    intercepts: Floats
    slopes: Floats

    def mirrored(self) -> "Lines":
        """Return the lines of φ(−x)."""
        return Lines(-self.breaks[::-1], self.intercepts[::-1].copy(), -self.slopes[::-1])


@functools.lru_cache(maxsize=16)
def lines_of(shape: Shape) -> Lines:
    """Return the lines of a function that is straight between its kinks."""
    big = multiprecision.context(_LINE_BITS)
    inner = np.union1d(shape.kinks, 0.0).tolist()
    intercepts = []
    slopes = []
    for low, high in itertools.pairwise([2 * inner[0] - 1, *inner, 2 * inner[-1] + 1]):
        nearest, farthest = sorted([low, high], key=abs)
        step = big.mpf(farthest - nearest) / 4
        value = shape.function(big, nearest + step)
        slope = (shape.function(big, nearest + 2 * step) - value) / step
        slopes.append(float(slope))
        intercepts.append(float(value - slope * (nearest + step)))
    return Lines(np.array([-np.inf, *inner, np.inf]), np.array(intercepts), np.array(slopes))


# A row's *marks* have the axes [row, break, one of these].
_Z = 0  # the break, in standard deviations
_MASS = 1  # ∫ density, from the break outward
_FIRST = 2  # ∫ |z|·density
_SECOND = 3  # ∫ z²·density
_MARKS = 4


@helper
def _marks(breaks: Floats, summaries: Floats) -> Floats:
    marks = np.empty((len(summaries), len(breaks), _MARKS))
    for i in range(len(summaries)):
        for n in range(len(breaks)):
            z = min(max(breaks[n] / summaries[i, ROOT], -reach.LAST), reach.LAST)
            mass = math.erfc(abs(z) / math.sqrt(2)) / 2
            marks[i, n, _Z] = z
            marks[i, n, _MASS] = mass
            marks[i, n, _FIRST] = density(z)
            marks[i, n, _SECOND] = mass + abs(z) * density(z)
    return marks


class _Mark(NamedTuple):
    z: float
    mass: float
    first: float
    second: float


@inline
def _mark(marks: Floats, i: int, n: int) -> _Mark:
    return _Mark(marks[i, n, _Z], marks[i, n, _MASS], marks[i, n, _FIRST], marks[i, n, _SECOND])


class _Moments(NamedTuple):
    """The integrals over an interval of the normal density times 1, z − centre and its square."""

    centre: float
    mass: float
    first: float
    second: float


@inline
def _moments(low: _Mark, high: _Mark, densities: Floats) -> _Moments:
    """Return the moments between two marks on one side of 0. The array is only a workspace."""
    if high.z - low.z >= _THIN:
        mass = abs(low.mass - high.mass)
        return _Moments(0.0, mass, low.first - high.first, abs(low.second - high.second))
    centre = (low.z + high.z) / 2
    half = (high.z - low.z) / 2
    for n in range(_GAUSS_POINTS):
        densities[n] = density(centre + half * _NODES[n])
    offsets = load(_NODES, 0, _GAUSS_POINTS) * half
    weights = load(_WEIGHTS, 0, _GAUSS_POINTS) * half * load(densities, 0, _GAUSS_POINTS)
    first = weights * offsets
    return _Moments(centre, lane_sum(weights), lane_sum(first), lane_sum(first * offsets))


@inline
def _half_square(value: float, slope: float, moments: _Moments) -> tuple[float, float]:
    """Return half the integral of (value + slope·(z − centre))², and the size of its terms."""
    size = (value * value * moments.mass + slope * slope * moments.second) / 2
    return size + value * slope * moments.first, size


# The rows of the sums that `_write` keeps for each pair. The first three are those of an outcome.
_BELOW_SIZE, _ABOVE_SIZE = 3, 4  # of the terms in the two gaps
_SUMS = 5


@helper
def _aligned(first: Lines, x: Floats, second: Lines, y: Floats, near: Near) -> Floats:
    """Return both gaps and E[φ′φ′] at θ = 0, from the intervals on which both rows are straight."""
    x_marks = _marks(first.breaks, x)
    y_marks = _marks(second.breaks, y)
    densities = np.empty(_GAUSS_POINTS)
    sums = np.zeros((_SUMS, len(near.i)))
    for k in range(len(near.i)):
        i = near.i[k]
        j = near.j[k]
        over_x = 1 / x[i, NORM]
        over_y = 1 / y[j, NORM]
        m = n = 0  # the two lines at hand
        low = _mark(x_marks, i, 0)
        while m < len(first.slopes) and n < len(second.slopes):
            ends_first = x_marks[i, m + 1, _Z] <= y_marks[j, n + 1, _Z]
            high = _mark(x_marks, i, m + 1) if ends_first else _mark(y_marks, j, n + 1)
            if high.z > low.z:
                moments = _moments(low, high, densities)
                x_slope = first.slopes[m] * x[i, ROOT] * over_x
                y_slope = second.slopes[n] * y[j, ROOT] * over_y
                x_value = first.intercepts[m] * over_x + x_slope * moments.centre
                y_value = second.intercepts[n] * over_y + y_slope * moments.centre
                below, below_size = _half_square(x_value - y_value, x_slope - y_slope, moments)
                above, above_size = _half_square(x_value + y_value, x_slope + y_slope, moments)
                sums[BELOW, k] += below
                sums[ABOVE, k] += above
                sums[SLOPE, k] += first.slopes[m] * second.slopes[n] * moments.mass
                sums[_BELOW_SIZE, k] += below_size
                sums[_ABOVE_SIZE, k] += above_size
            low = high
            m += ends_first
            n += not ends_first
    return sums


@inline
def _integrals(h: float, k: float, tangent: float) -> tuple[float, float, float]:
    """Return the module's two integrals for two kinks, and the size of their terms.

    Both are sums of a power series in t² against exp(−A/t²). With y² = A/τ², the integral of
    t^(2m)·exp(−A/t²) is τ^(2m+1)·exp(−y²)·μ_m, where (2m + 1)·μ_m = 1 − 2y²·μ_{m−1}.
    """
    A = (h - k) ** 2 / 8
    B = (h + k) ** 2 / 8
    square = tangent * tangent
    y = abs(h - k) * math.sqrt(1 / 8) / tangent
    front = tangent * exp(-(y * y + A + B)) * (1 / math.pi)
    y = min(y, _FARTHEST)

    moment = horner(_FIRST_MOMENT, _STRETCH * y / (y + _POLE) - 1)
    of_exp = 1.0  # the term in τ^(2m) of exp(−B·τ²)
    of_first = 1.0  # and that of the same over 1 + τ²
    of_second = 0.0  # and times τ²/(1 + τ²)²
    first = moment
    second = 0.0
    for m in range(1, _TERMS):
        moment = fma(-2 * y * y, moment, 1.0) * (1 / (2 * m + 1))
        of_exp *= -B * square * (1 / m)
        of_second = square * (of_first - of_second)
        of_first = fma(-square, of_first, of_exp)
        first = fma(of_first, moment, first)
        second = fma(of_second, moment, second)
    # The series alternate, so what they leave out counts as a rounding of a term of this size.
    left_out = abs(of_first) * (1 + B) * square / (_TERMS * _ROUNDING)
    return front * first, front * second, front * (1 + left_out)


@helper
def _add_kinks(h: Floats, k: Floats, tangents: Floats, changes: float, out: Floats) -> None:
    """Add to three rows the `_integrals` of each pair, times the two changes of slope."""
    firsts = out[0]
    seconds = out[1]
    sizes = out[2]
    for n in range(len(tangents)):
        first, second, size = _integrals(h[n], k[n], tangents[n])
        firsts[n] += changes * first
        seconds[n] += changes * second
        sizes[n] += abs(changes) * size


@helper
def _over_kinks(first: Lines, x: Floats, second: Lines, y: Floats, near: Near) -> Floats:
    """Return rows of the module's two sums, and of the size of their terms."""
    count = len(near.i)
    tangents = np.empty(count)
    over_x = np.empty(count)
    over_y = np.empty(count)
    for n, chord in enumerate(near.chords):
        tangents[n] = max(chord / math.sqrt(2 - chord * chord), _LEAST_TANGENT)
        over_x[n] = 1 / x[near.i[n], ROOT]
        over_y[n] = 1 / y[near.j[n], ROOT]
    h = np.empty(count)
    k = np.empty(count)
    sums = np.zeros((3, count))
    for a in range(1, len(first.slopes)):
        for b in range(1, len(second.slopes)):
            changes = (first.slopes[a] - first.slopes[a - 1]) * (
                second.slopes[b] - second.slopes[b - 1]
            )
            if changes:
                for n in range(count):
                    h[n] = min(max(first.breaks[a] * over_x[n], -reach.LAST), reach.LAST)
                    k[n] = min(max(second.breaks[b] * over_y[n], -reach.LAST), reach.LAST)
                _add_kinks(h, k, tangents, changes, sums)
    return sums


@jit
def _write(
    first: Lines, x: Floats, second: Lines, y: Floats, near: Near, outcomes: Floats
) -> Flags:
    aligned = _aligned(first, x, second, y, near)
    of_kinks = _over_kinks(first, x, second, y, near)
    is_doubtful = np.empty(len(near.i), np.bool_)
    for n, chord in enumerate(near.chords):
        i = near.i[n]
        j = near.j[n]
        slope = aligned[SLOPE, n] - of_kinks[0, n]
        slope_size = of_kinks[2, n]
        slope_norms = x[i, SLOPE_NORM] * y[j, SLOPE_NORM]
        factor = (x[i, ROOT] / x[i, NORM]) * (y[j, ROOT] / y[j, NORM])
        fall = factor * (chord * chord * slope + 2 * of_kinks[1, n])
        fall_size = factor * chord * chord * slope_size
        below = aligned[BELOW, n] + fall
        above = aligned[ABOVE, n] - fall
        outcomes[BELOW, i, j] = below
        outcomes[ABOVE, i, j] = above
        outcomes[SLOPE, i, j] = near.sign * slope / x[i, SLOPE_NORM] / y[j, SLOPE_NORM]
        # An error of a rounding squared in a gap is one of a rounding in its angle.
        is_doubtful[n] = not (
            slope_size <= _MOST_CANCELLED * slope_norms
            and aligned[_BELOW_SIZE, n] + fall_size <= _MOST_CANCELLED * below + _ROUNDING
            and aligned[_ABOVE_SIZE, n] + fall_size <= _MOST_CANCELLED * above + _ROUNDING
        )
    return is_doubtful


def write(lines: Lines, x: Floats, y: Floats, near: Near, outcomes: Floats) -> Near:
    """Write some outcomes of a tile, and return the pairs whose sums have cancelled too far.

    That happens at a large σ, which brings the kinks close together.
    """
    second = lines if near.sign > 0 else lines.mirrored()
    return near.only(_write(lines, x, second, y, near, outcomes))


def is_complete(lines: Lines, largest_root: float) -> bool:
    """Say whether `write` can be expected to return no pairs, for σ up to this."""
    spacing = np.diff(lines.breaks).min()
    return bool((largest_root / spacing) ** 2 < _MOST_CANCELLED)
