"""One layer's results for many pairs of rows, from Chebyshev series in (log σ₁, log σ₂, θ).

A box is fitted if enough pairs lie in it, and halved where the fit has not converged. A pair whose
gap is far below the largest in its box goes on to a smaller one too, as it would lose its digits.
What is left goes by quadrature, pair by pair.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, repeat, store
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.pairs.general import pairs
from fastntk.kernels.networks.pairs.general.pairs import ABOVE, BELOW, SLOPE, Range

_ANGLES = 32  # terms in θ
_MOST_ROOTS = 22  # and in log σ
_CONVERGED = 1e-14  # the last terms, over the largest value
_NOISE = 1e-15  # of the root of a gap
_SPAN = 256  # by which a gap may lie below the largest of its box
_PAIRS_A_SAMPLE = 3.0  # that a fit must spare, for each σ₂ and θ that it takes
_BREAKS_A_PAIR = 8  # kinks that add as much work as one pair
_CLEARANCE = 0.4  # of a box, over its width, from θ = 0 and σ₁ = σ₂, where moving kinks meet
_BATCH = 32  # pairs by quadrature in one compiled call
_NARROW = 1e-15  # a range of log σ that is one value

Span = tuple[float, float]


class Box(NamedTuple):
    down: Span  # log σ₁
    across: Span  # log σ₂
    angles: Span  # from 0, or from π


class Group(NamedTuple):
    """Rows whose σ are of about one size."""

    scale: Range
    span: Span  # of log σ


class Wanted(NamedTuple):
    """The pairs rows[i] with columns[j]. The whole matrix has `repeats` times as many."""

    rows: Floats
    i: Integers
    columns: Floats
    j: Integers
    points: Floats  # a row for each axis of a box
    repeats: float


class Patch(NamedTuple):
    series: Floats  # [σ₁, σ₂, the gap and then the slope, θ]
    side: int  # BELOW or ABOVE, whichever gap was fitted
    least: float  # gap that has its digits
    worst: int | None  # the axis on which the series has not converged


def _count(span: Span) -> int:
    """The results are analytic in log σ, to about 3/4 from the real axis."""
    width = span[1] - span[0]
    if width <= _NARROW:
        return 1
    return min(math.ceil(36 / math.asinh(1.5 / width)) + 2, _MOST_ROOTS)


@inline
def _place(value: float, span: Span) -> float:
    return (2 * value - (span[0] + span[1])) / max(span[1] - span[0], 1e-300)


@inline
def _chebyshev(x: float, out: Floats) -> None:
    earlier, current = x, 1.0
    for k in range(len(out)):
        out[k] = current
        earlier, current = current, 2 * x * current - earlier


@jit
def _evaluate(
    series: Floats,
    side: int,
    least: float,
    box: Box,
    points: Floats,
    chosen: Integers,
    found: Floats,
) -> Integers:
    """Write the results of the chosen pairs, and return those whose gap is too small for that.

    The sum over σ₁ is done once for each run of pairs that share it.
    """
    down, across = series.shape[:2]
    size, count, last = across * 2 * _ANGLES, 0, np.nan
    row, again = np.empty(size), np.empty(len(chosen), np.int64)
    of_x, of_y, of_angle = np.empty(down), np.empty(across), np.empty(_ANGLES)
    for k in chosen:
        if points[0, k] != last:
            last = points[0, k]
            _chebyshev(_place(last, box.down), of_x)
            for at in range(0, size, _ANGLES):
                total = repeat(0.0, _ANGLES)
                for a in range(down - 1, -1, -1):
                    total = fma(load(series, a * size + at, _ANGLES), of_x[a], total)
                store(row, at, total)
        _chebyshev(_place(points[1, k], box.across), of_y)
        _chebyshev(_place(points[2, k], box.angles), of_angle)
        gaps = slopes = repeat(0.0, _ANGLES)
        for b in range(across - 1, -1, -1):
            gaps = fma(load(row, 2 * b * _ANGLES, _ANGLES), of_y[b], gaps)
            slopes = fma(load(row, (2 * b + 1) * _ANGLES, _ANGLES), of_y[b], slopes)
        gap = lane_sum(gaps * load(of_angle, 0, _ANGLES))
        found[k, side], found[k, BELOW + ABOVE - side] = gap, 2 - gap
        found[k, SLOPE] = lane_sum(slopes * load(of_angle, 0, _ANGLES))
        again[count] = k
        count += min(gap, 2 - gap) < least
    return again[:count]


class Patches:
    """For pairs from two ranges of σ, whose angle is near 0, or else near π."""

    def __init__(self, first: Group, second: Group, is_far: bool) -> None:
        self._first, self._second = first.scale, second.scale
        self._whole = Box(first.span, second.span, (0.0, math.pi / 2))
        self._sign = -1.0 if is_far else 1.0
        self._known: dict[Box, Patch] = {}
        self._begun: dict[Box, tuple[Iterator[int], dict[int, Floats]]] = {}

    def _by_quadrature(self, rows: Floats, columns: Floats, angles: Floats) -> Floats:
        cosines, sines = self._sign * np.cos(angles), np.sin(angles)
        return pairs.moments(self._first, rows, self._second, columns, cosines, sines)

    def _samples(self, box: Box, down: Floats, across: Floats, angles: Floats) -> Floats:
        """Return [σ₂, θ, σ₁, result]. Threads that want the same box share out its σ₂."""
        rows = np.tile(pairs.with_norms(self._first, np.exp(down)), (_ANGLES, 1, 1))
        columns = pairs.with_norms(self._second, np.exp(across))
        turns, found = self._begun.setdefault(box, (itertools.count(), {}))

        def sample(k: int) -> None:
            if k < len(columns) and k not in found:
                found[k] = self._by_quadrature(rows, np.tile(columns[k], (_ANGLES, 1)), angles)

        threads.for_each(lambda _: sample(next(turns)), range(len(columns)))
        for k in range(len(columns)):  # another thread may not be done with its last
            sample(k)
        return np.array([found[k] for k in range(len(columns))])

    def _fit(self, box: Box) -> Patch:
        fits = [chebyshev.Fit(chebyshev.points(n, 52), n) for n in (*map(_count, box[:2]), _ANGLES)]
        down, across, angles = (
            (low + high + (high - low) * fit.points) / 2
            for fit, (low, high) in zip(fits, box, strict=True)
        )
        found = self._samples(box, down, across, angles)
        side = BELOW if found[..., BELOW].min() <= found[..., ABOVE].min() else ABOVE
        series = values = found.transpose(2, 0, 3, 1)[:, :, [side, SLOPE]]
        for fit, axis in zip(fits, (0, 1, 3), strict=True):
            terms, middle = fit(np.moveaxis(series, axis, -1))
            terms[..., 0] += middle
            series = np.moveaxis(terms, -1, axis)
        largest = values[:, :, 0].max()
        allowed = np.c_[[_CONVERGED * largest + _NOISE * math.sqrt(largest) + 1e-300, _CONVERGED]]
        excess = abs(series) / allowed
        last = [np.moveaxis(excess, axis, 0)[1:][-2:].max(initial=0) for axis in (0, 1, 3)]
        worst = int(np.argmax(last)) if max(last) > 1 else None
        return Patch(np.ascontiguousarray(series), side, largest / _SPAN, worst)

    def _patch(self, box: Box) -> Patch:
        if box not in self._known:
            self._known[box] = self._fit(box)
            self._begun.pop(box, None)
        return self._known[box]

    def _cost(self, box: Box) -> float:
        """Return how many pairs by quadrature a fit must spare. Each σ₁ moves the kinks."""
        breaks = np.count_nonzero(self._first.kinks) * (_count(box.down) - 1)
        return _count(box.across) * _ANGLES * (_PAIRS_A_SAMPLE + breaks / _BREAKS_A_PAIR)

    def _hopeless(self, box: Box, angles: Floats, enough: float) -> int | None:
        """Return an axis on which to halve a box without fitting it, if that is better."""
        upper, widths = np.count_nonzero(angles > sum(box.angles) / 2), np.diff(box)[:, 0]
        if min(upper, len(angles) - upper) < enough and box.angles[0] < _NOISE < box.angles[1]:
            return 2
        apart = max(box.down[0] - box.across[1], box.across[0] - box.down[1], 0)
        is_near = math.hypot(box.angles[0], apart) < _CLEARANCE * widths[:2].max()
        return int(widths.argmax()) if is_near and self._first.kinks.any() else None

    def write(self, wanted: Wanted, chosen: Integers, found: Floats) -> None:
        """Write the three results of the chosen pairs."""
        todo, angles, left_over = [(self._whole, chosen)], wanted.points[2], [chosen[:0]]
        while todo:
            box, chosen = todo.pop()
            enough = self._cost(box) / wanted.repeats
            if len(chosen) < enough or np.diff(box).max() <= _NARROW:
                left_over.append(chosen)
                continue
            if (axis := self._hopeless(box, angles[chosen], enough)) is None:
                series, side, least, axis = self._patch(box)
                if axis is None:
                    chosen = _evaluate(series, side, least, box, wanted.points, chosen, found)
                    axis = int(np.diff(box).argmax())
            low, middle, high = box[axis][0], sum(box[axis]) / 2, box[axis][1]
            is_upper = wanted.points[axis][chosen] > middle
            for half, inside in (((low, middle), ~is_upper), ((middle, high), is_upper)):
                if inside.any():
                    todo.append((box._replace(**{box._fields[axis]: half}), chosen[inside]))
        rest = np.concatenate(left_over)

        def integrate(span: slice) -> None:
            k = rest[span]
            rows, columns = wanted.rows[wanted.i[k], None], wanted.columns[wanted.j[k]]
            found[k] = self._by_quadrature(rows, columns, angles[k])[:, 0]

        threads.for_each(integrate, threads.spans(0, len(rest), _BATCH))
