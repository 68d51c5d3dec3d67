"""One layer's outcomes for many pairs of rows, from Chebyshev series in (log σ₁, log σ₂, θ).

Those three numbers are a pair's *point*, and a *patch* is a series that is fitted on a box of
points. A box is fitted if enough pairs lie in it to pay for that, and is halved where the fit has
not converged. A pair whose gap is far below the largest in its box goes on to a smaller box too, as
it would lose its digits. What is left goes by `quadrature`, pair by pair.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.pairs.general import quadrature
from fastntk.kernels.networks.pairs.general.columns import ABOVE, BELOW, SLOPE
from fastntk.kernels.networks.pairs.general.quadrature import Integrand

FIRST, SECOND, ANGLE = range(3)  # the axes of a point: log σ₁, log σ₂ and θ

# A patch's series has the axes [σ₁, σ₂, function, θ], and these two functions.
_SERIES_AXES = (0, 1, 3)  # for FIRST, SECOND and ANGLE
_GAP, _SLOPE = range(2)

_ANGLE_TERMS = 32  # which are one vector
_MOST_ROOT_TERMS = 22  # in log σ
_ANALYTIC = 0.75  # the outcomes are analytic in log σ to about this far from the real axis
_LOG_ACCURACY = 36  # by which a series must fall; that is about float64's rounding
_POINT_BITS = 52  # to which the Chebyshev points are rounded

_CONVERGED = 1e-14  # the last terms, over the largest value
_NOISE = 1e-15  # the error of quadrature, in an angle or in the root of a gap
_GAP_RATIO = 256  # by which a gap may lie below the largest of its box
_NARROW = 1e-15  # a span that is one value

_PAIRS_A_SAMPLE = 3.0  # that a fit must spare, for each σ₂ and θ that it takes
_BREAKS_A_PAIR = 8  # kinks that add as much work as one pair
_CLEARANCE = 0.4  # of a box, over its width, from θ = 0 and σ₁ = σ₂, where moving kinks meet
_BATCH = 32  # pairs by quadrature in one compiled call

Span = tuple[float, float]


class Box(NamedTuple):
    first: Span  # of log σ₁
    second: Span  # of log σ₂
    angles: Span  # from 0, or from π

    @property
    def widths(self) -> list[float]:
        return [high - low for low, high in self]

    @property
    def widest_axis(self) -> int:
        return int(np.argmax(self.widths))


class Group(NamedTuple):
    """Rows whose σ are of about one size."""

    integrand: Integrand
    span: Span  # of log σ


class Wanted(NamedTuple):
    """The pairs of the summaries rows[i] with the summaries columns[j]."""

    rows: Floats
    i: Integers
    columns: Floats
    j: Integers
    points: Floats  # [axis, pair]
    repeats: float  # the whole matrix has so many times as many pairs

    def summaries(self, chosen: Integers) -> tuple[Floats, Floats]:
        """Return the two summaries of some of the pairs."""
        return self.rows[self.i[chosen]], self.columns[self.j[chosen]]


class _Patch(NamedTuple):
    series: Floats
    gap_column: int  # BELOW or ABOVE, whichever comes nearer to 0 and so was fitted
    least_gap: float  # that has its digits
    unconverged_axis: int | None


class _Sampling(NamedTuple):
    """The samples of a box, which the threads that want it share out by σ₂."""

    turns: Iterator[int]
    done: dict[int, Floats]


def _root_terms(span: Span) -> int:
    """Return how many terms a span of log σ needs, from its Bernstein ellipse."""
    low, high = span
    if high - low <= _NARROW:
        return 1
    log_ellipse = math.asinh(2 * _ANALYTIC / (high - low))
    return min(math.ceil(_LOG_ACCURACY / log_ellipse) + 2, _MOST_ROOT_TERMS)


@inline
def _polynomials(value: float, span: Span, out: Floats) -> None:
    """Write the Chebyshev polynomials of a span at a value, by T_{k+1} = 2x·T_k − T_{k−1}."""
    low, high = span
    x = (2 * value - (low + high)) / max(high - low, NOT_ZERO)
    earlier = x  # T_{−1}
    current = 1.0
    for k in range(len(out)):
        out[k] = current
        earlier, current = current, 2 * x * current - earlier


@inline
def _sum_over_first(series: Floats, polynomials: Floats, out: Floats) -> None:
    """Write the series in σ₂ and θ that is left at one σ₁."""
    size = len(out)
    for at in range(0, size, _ANGLE_TERMS):
        total = repeat(0.0, _ANGLE_TERMS)
        for n in range(len(polynomials) - 1, -1, -1):
            total = fma(load(series, n * size + at, _ANGLE_TERMS), polynomials[n], total)
        store(out, at, total)


@inline
def _sum_over_others(series: Floats, of_second: Floats, of_angle: Floats) -> tuple[float, float]:
    """Return the gap and the slope, from a flat series with the axes [σ₂, function, θ]."""
    gap = repeat(0.0, _ANGLE_TERMS)
    slope = repeat(0.0, _ANGLE_TERMS)
    for n in range(len(of_second) - 1, -1, -1):
        gap = fma(load(series, (2 * n + _GAP) * _ANGLE_TERMS, _ANGLE_TERMS), of_second[n], gap)
        slope = fma(
            load(series, (2 * n + _SLOPE) * _ANGLE_TERMS, _ANGLE_TERMS), of_second[n], slope
        )
    polynomials = load(of_angle, 0, _ANGLE_TERMS)
    return lane_sum(gap * polynomials), lane_sum(slope * polynomials)


@jit
def _evaluate(
    series: Floats,
    gap_column: int,
    least_gap: float,
    box: Box,
    points: Floats,
    chosen: Integers,
    outcomes: Floats,
) -> Integers:
    """Write a patch's outcomes of the chosen pairs, and return those whose gap is too small for it.

    The sum over σ₁ is done once for all pairs in a row that share it.
    """
    of_first = np.empty(series.shape[FIRST])
    of_second = np.empty(series.shape[SECOND])
    of_angle = np.empty(_ANGLE_TERMS)
    at_first = np.empty(len(of_second) * 2 * _ANGLE_TERMS)
    other_column = ABOVE if gap_column == BELOW else BELOW
    too_small = np.empty(len(chosen), np.int64)
    count = 0
    first = np.nan
    for k in chosen:
        if points[FIRST, k] != first:
            first = points[FIRST, k]
            _polynomials(first, box.first, of_first)
            _sum_over_first(series, of_first, at_first)
        _polynomials(points[SECOND, k], box.second, of_second)
        _polynomials(points[ANGLE, k], box.angles, of_angle)
        gap, slope = _sum_over_others(at_first, of_second, of_angle)
        outcomes[k, gap_column] = gap
        outcomes[k, other_column] = 2 - gap
        outcomes[k, SLOPE] = slope
        if min(gap, 2 - gap) < least_gap:
            too_small[count] = k
            count += 1
    return too_small[:count]


def _unconverged_axis(series: Floats, largest_gap: float) -> int | None:
    """Return the axis whose last two terms are furthest above what is allowed, if any are."""
    allowed = np.empty((2, 1))
    allowed[_GAP] = _CONVERGED * largest_gap + _NOISE * math.sqrt(largest_gap) + NOT_ZERO
    allowed[_SLOPE] = _CONVERGED
    ratios = abs(series) / allowed
    worst = []
    for axis in _SERIES_AXES:
        not_constant = np.moveaxis(ratios, axis, 0)[1:]
        worst.append(not_constant[-2:].max(initial=0))
    return int(np.argmax(worst)) if max(worst) > 1 else None


def _halves(box: Box, axis: int, points: Floats, chosen: Integers) -> list[tuple[Box, Integers]]:
    """Return each half of a box that holds some of the chosen pairs, with those pairs."""
    low, high = box[axis]
    middle = (low + high) / 2
    name = Box._fields[axis]
    is_upper = points[axis][chosen] > middle
    lower = box._replace(**{name: (low, middle)}), chosen[~is_upper]
    upper = box._replace(**{name: (middle, high)}), chosen[is_upper]
    return [(half, inside) for half, inside in (lower, upper) if len(inside)]


class Patches:
    """The patches for pairs from two groups, whose angles are all acute or all obtuse."""

    def __init__(self, first: Group, second: Group, is_obtuse: bool) -> None:
        self._first = first.integrand
        self._second = second.integrand
        self._whole = Box(first.span, second.span, (0.0, math.pi / 2))
        self._sign = -1.0 if is_obtuse else 1.0
        self._fitted: dict[Box, _Patch] = {}
        self._samplings: dict[Box, _Sampling] = {}

    def write(self, wanted: Wanted, chosen: Integers, outcomes: Floats) -> None:
        """Write the outcomes of the chosen pairs."""
        todo = [(self._whole, chosen)]
        left_over = []
        while todo:
            box, inside = todo.pop()
            enough = self._cost(box) / wanted.repeats
            if len(inside) < enough or max(box.widths) <= _NARROW:
                left_over.append(inside)
                continue
            axis = self._axis_to_halve_unfitted(box, wanted.points[ANGLE][inside], enough)
            if axis is None:
                axis = self._patch(box).unconverged_axis
            if axis is None:
                series, gap_column, least_gap, _ = self._patch(box)
                inside = _evaluate(
                    series, gap_column, least_gap, box, wanted.points, inside, outcomes
                )
                axis = box.widest_axis
            todo += _halves(box, axis, wanted.points, inside)
        if left_over:
            self._write_one_by_one(wanted, np.concatenate(left_over), outcomes)

    def _write_one_by_one(self, wanted: Wanted, chosen: Integers, outcomes: Floats) -> None:
        def integrate(span: slice) -> None:
            batch = chosen[span]
            rows, columns = wanted.summaries(batch)
            angles = wanted.points[ANGLE][batch]
            outcomes[batch] = self._by_quadrature(rows[:, None], columns, angles)[:, 0]

        threads.for_each(integrate, threads.spans(0, len(chosen), _BATCH))

    def _by_quadrature(self, rows: Floats, columns: Floats, angles: Floats) -> Floats:
        cosines = self._sign * np.cos(angles)
        sines = np.sin(angles)
        return quadrature.outcomes(self._first, rows, self._second, columns, cosines, sines)

    def _cost(self, box: Box) -> float:
        """Return how many pairs by quadrature a fit must spare. Each σ₁ moves the kinks."""
        breaks = np.count_nonzero(self._first.kinks) * (_root_terms(box.first) - 1)
        samples = _root_terms(box.second) * _ANGLE_TERMS
        return samples * (_PAIRS_A_SAMPLE + breaks / _BREAKS_A_PAIR)

    def _axis_to_halve_unfitted(self, box: Box, angles: Floats, enough: float) -> int | None:
        """Return an axis on which to halve a box without fitting it, if that is better."""
        # A box that reaches θ = 0 has gaps of all sizes, so it is halved if one half is sparse.
        least_angle, most_angle = box.angles
        upper = np.count_nonzero(angles > (least_angle + most_angle) / 2)
        if min(upper, len(angles) - upper) < enough and least_angle < _NOISE < most_angle:
            return ANGLE

        # Kinks away from 0 move with σ, and no series converges near where those of f and g meet.
        if not self._first.kinks.any():
            return None
        first_low, first_high = box.first
        second_low, second_high = box.second
        separation = max(first_low - second_high, second_low - first_high, 0)
        width = max(first_high - first_low, second_high - second_low)
        is_near = math.hypot(least_angle, separation) < _CLEARANCE * width
        return box.widest_axis if is_near else None

    def _patch(self, box: Box) -> _Patch:
        if box not in self._fitted:
            self._fitted[box] = self._fit(box)
            self._samplings.pop(box, None)
        return self._fitted[box]

    def _fit(self, box: Box) -> _Patch:
        counts = _root_terms(box.first), _root_terms(box.second), _ANGLE_TERMS
        fits = [chebyshev.Fit(chebyshev.points(count, _POINT_BITS), count) for count in counts]
        grids = [
            (low + high + (high - low) * fit.points) / 2
            for fit, (low, high) in zip(fits, box, strict=True)
        ]
        samples = self._samples(box, *grids)
        gap_column = BELOW if samples[:, :, BELOW].min() <= samples[:, :, ABOVE].min() else ABOVE
        largest_gap = samples[:, :, gap_column].max()

        series = samples[:, :, [gap_column, SLOPE]]
        for fit, axis in zip(fits, _SERIES_AXES, strict=True):
            terms, middle = fit(np.moveaxis(series, axis, -1))
            terms[..., 0] += middle
            series = np.moveaxis(terms, -1, axis)
        return _Patch(
            np.ascontiguousarray(series),
            gap_column,
            largest_gap / _GAP_RATIO,
            _unconverged_axis(series, largest_gap),
        )

    def _samples(self, box: Box, first: Floats, second: Floats, angles: Floats) -> Floats:
        """Return the outcomes on a box's grid, with the axes [σ₁, σ₂, column, θ]."""
        rows = np.tile(quadrature.summaries(self._first, np.exp(first)), (len(angles), 1, 1))
        columns = quadrature.summaries(self._second, np.exp(second))
        turns, done = self._samplings.setdefault(box, _Sampling(itertools.count(), {}))

        def sample(k: int) -> None:
            if k < len(columns) and k not in done:
                done[k] = self._by_quadrature(rows, np.tile(columns[k], (len(angles), 1)), angles)

        threads.for_each(lambda _: sample(next(turns)), range(len(columns)))
        for k in range(len(columns)):  # another thread may not be done with its last
            sample(k)
        by_second = np.array([done[k] for k in range(len(columns))])  # [σ₂, θ, σ₁, column]
        return by_second.transpose(2, 0, 3, 1)
